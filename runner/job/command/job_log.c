#include "runner/job/command/job_log.h"

#include <inttypes.h>

#include "fs/base/buffer.h"
#include "fs/base/cleanup.h"
#include "fs/base/lock.h"
#include "fs/store/completion.h"
#include "fs/tree/handle.h"
#include "fs/tree/quota.h"
#include "fs/tree/volume.h"

int job_log_open(struct job_log *log, struct volume *logs, const char *name, struct error *err)
{
	struct stat stat;
	struct node_spec creation = { S_IFREG | 0444, JOB_OWNER, JOB_OWNER };
	log->size_max = volume_usage(logs).quotas.file_bytes;
	int rc = volume_make(logs, ROOT_INO, name, &creation, &stat, err);
	return rc < 0 ? rc : handle_open(logs, stat.st_ino, true, &log->handle, err);
}

static bool write_at_end(struct job_log *log, const char *bytes, size_t size)
{
	ASSERT_HELD(&log->lock);
	struct latch latch;
	handle_write(log->handle, log->size, bytes, size, latch_arm(&latch));
	if (latch_wait(&latch) < 0)
		return false;
	log->size += size;
	return true;
}

/* Returns false if the store refused the bytes. Bytes that pass the log's limit fill it to the last
 * byte. The rest are offered too, since that refusal is how the volume learns why. */
static bool write_up_to_limit(struct job_log *log, const char *bytes, size_t size)
{
	size_t fits = MIN(size, log->size_max - log->size);
	if (fits > 0 && !write_at_end(log, bytes, fits))
		return false;
	if (fits < size)
		write_at_end(log, bytes + fits, size - fits);
	return true;
}

/* The marker and the bytes after it are one write, or a store with room for the marker alone would
 * get a marker for each block that it refuses. */
static bool write_after_gap(struct job_log *log, const char *bytes, size_t size)
{
	AUTO_BUFFER struct buffer marked = { 0 };
	buffer_printf(&marked,
	              "\n[jobfs: %" PRIu64
	              " bytes are missing here: the store couldn't take them]\n",
	              log->gap_bytes);
	return buffer_append(&marked, bytes, size) &&
	       write_up_to_limit(log, marked.data, marked.size);
}

void job_log_append(struct job_log *log, const char *bytes, size_t size)
{
	HOLD(&log->lock);
	if (!log->handle)
		return;
	bool written = log->gap_bytes > 0 ? write_after_gap(log, bytes, size)
	                                  : write_up_to_limit(log, bytes, size);
	log->gap_bytes = written ? 0 : log->gap_bytes + size;
}

void job_log_mark_gap(struct job_log *log)
{
	job_log_append(log, "", 0);
}

void job_log_close(struct job_log *log)
{
	job_log_mark_gap(log);
	HOLD(&log->lock);
	handle_close(TAKE(log->handle));
}

uint64_t job_log_size(const struct job_log *log)
{
	return log->size;
}
