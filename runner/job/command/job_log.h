/* job_log.h - one of a job's two logs, to which all its commands append. One that has reached
 * its limit stops growing. Output that the store refuses leaves a gap, which a line marks once the
 * store takes writes again.
 *
 * Ownership: start with a zeroed transcript; transcript_close() ends it, and may be repeated.
 * Locking:   any thread may call that is free to wait for the disk.
 */
#pragma once

#include <pthread.h>

#include "fs/tree/tree.h"

struct transcript {
	pthread_mutex_t lock;
	struct handle *handle; /* NULL once it is closed */
	_Atomic uint64_t size;
	uint64_t size_max;
	uint64_t gap_bytes; /* refused since the last write that succeeded */
};

MUST_CHECK int transcript_open(struct transcript *log, struct volume *logs, const char *name,
                               struct error *err);
void transcript_append(struct transcript *log, const char *bytes, size_t size);
/* Marks a gap now, if the store has room, so that the next output starts at transcript_size(). */
void transcript_mark_gap(struct transcript *log);
uint64_t transcript_size(const struct transcript *log); /* which never waits */
void transcript_close(struct transcript *log);
