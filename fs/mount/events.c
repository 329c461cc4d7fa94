/* A job's events.jsonl, read from the last commit. It only grows, so `tail -f` follows it. */
#include <string.h>

#include "fs/mount/internal.h"
#include "fs/store/event_rows.h"

int events_measure(struct mount *mount, int64_t job, struct stat *stat, struct error *err)
{
	struct event_mark end = { 0 };
	int rc = event_rows_end(mount->config.store, job, &end, err);
	stat->st_size = (off_t)end.offset;
	stat->st_blocks = (stat->st_size + S_BLKSIZE - 1) / S_BLKSIZE;
	return rc;
}

/* Direct, because it may have grown since the kernel was last told its size. */
void events_open(fuse_req_t request, struct fuse_file_info *info)
{
	info->direct_io = true;
	reply_open_bare(request, info);
}

int events_read(struct mount *mount, int64_t job, uint64_t offset, char *out, size_t size,
                struct error *err)
{
	size_t done = 0;
	while (done < size) {
		AUTO_BUFFER struct buffer run = { 0 };
		struct event_mark end;
		int rc = event_rows_past_offset(mount->config.store, job, offset + done, &run, &end,
		                                err);
		if (rc <= 0)
			return done > 0 ? (int)done : rc;
		uint64_t left = end.offset - (offset + done);
		if (left > run.size)
			return error_say(err, EIO, "the store is damaged: some events are missing");
		size_t part = MIN(left, size - done);
		memcpy(out + done, run.data + run.size - left, part);
		done += part;
	}
	return (int)done;
}
