/* job_log.h - one of a job's two logs, to which all its commands append. A log that has reached its
 * limit stops growing. Output that the store refuses leaves a gap, which a line marks once the
 * store takes writes again.
 *
 * Ownership: start with a zeroed log. job_log_close() ends it, and may be repeated.
 * Locking:   any thread may call that is free to wait for the disk.
 */
#pragma once

#include <pthread.h>

#include "fs/base/lock.h"
#include "fs/tree/tree.h"

struct job_log {
	MUTEX(RANK_JOB_LOG) lock;
	struct handle *handle; /* NULL once the log is closed. */
	_Atomic uint64_t size;
	uint64_t size_max;
	uint64_t gap_bytes; /* Refused since the last write that succeeded. */
};

MUST_CHECK int job_log_open(struct job_log *log, struct volume *logs, const char *name,
                            struct error *err);
void job_log_append(struct job_log *log, const char *bytes, size_t size);
/* Marks a gap now, if the store has room, so that the next output starts at job_log_size(). */
void job_log_mark_gap(struct job_log *log);
uint64_t job_log_size(const struct job_log *log); /* Never waits. */
void job_log_close(struct job_log *log);
