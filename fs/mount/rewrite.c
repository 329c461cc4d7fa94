/* Requests that libfuse 3.14 doesn't know. Each is rewritten into an older request whose arguments
 * it starts with, so that libfuse passes it to a handler.
 *
 * TMPFILE (Linux 6.1) has the arguments and the reply of CREATE. STATX (Linux 6.6) starts as
 * GETATTR does, and has a reply of its own.
 */
#include <linux/fuse.h>
#include <sys/sysmacros.h>

#include "fs/base/clock.h"
#include "fs/mount/internal.h"

/* The headers of Linux 6.1 have neither this number nor the reply. */
enum {
	OPCODE_STATX = 52
};

/* The kernel's `struct fuse_statx_out`. Its `struct fuse_statx` is laid out as `struct statx`. */
struct statx_reply {
	uint64_t attr_valid;
	uint32_t attr_valid_nsec, flags;
	uint64_t spare[2];
	struct statx stat;
};

/* The file handle that marks a GETATTR as a STATX. No open file has this number. */
#define STATX_HANDLE UINT64_MAX

void rewrite_request(const struct fuse_buf *request)
{
	struct fuse_in_header *header = request->mem;
	if (header->opcode == FUSE_TMPFILE) {
		header->opcode = FUSE_CREATE;
	} else if (header->opcode == OPCODE_STATX) {
		header->opcode = FUSE_GETATTR;
		*(struct fuse_getattr_in *)(header + 1) =
			(struct fuse_getattr_in){ FUSE_GETATTR_FH, .fh = STATX_HANDLE };
	}
}

bool getattr_is_statx(const struct fuse_file_info *info)
{
	return info && info->fh == STATX_HANDLE;
}

static struct statx_timestamp statx_time(struct timespec time)
{
	return (struct statx_timestamp){ time.tv_sec, (uint32_t)time.tv_nsec };
}

void reply_statx(fuse_req_t request, const struct fuse_entry_param *entry, int64_t btime)
{
	const struct stat *attr = &entry->attr;
	struct statx_reply reply = { .attr_valid = (uint64_t)entry->attr_timeout };
	reply.stat = (struct statx){
		.stx_mask = STATX_BASIC_STATS | STATX_BTIME,
		.stx_blksize = (uint32_t)attr->st_blksize,
		.stx_nlink = (uint32_t)attr->st_nlink,
		.stx_uid = attr->st_uid,
		.stx_gid = attr->st_gid,
		.stx_mode = (uint16_t)attr->st_mode,
		.stx_ino = attr->st_ino,
		.stx_size = (uint64_t)attr->st_size,
		.stx_blocks = (uint64_t)attr->st_blocks,
		.stx_atime = statx_time(attr->st_atim),
		.stx_btime = statx_time(clock_timespec(btime)),
		.stx_ctime = statx_time(attr->st_ctim),
		.stx_mtime = statx_time(attr->st_mtim),
		.stx_rdev_major = major(attr->st_rdev),
		.stx_rdev_minor = minor(attr->st_rdev),
	};
	fuse_reply_buf(request, (const char *)&reply, sizeof(reply));
}

void reply_getattr(fuse_req_t request, const struct fuse_file_info *info, struct volume *volume,
                   const struct fuse_entry_param *entry)
{
	if (!getattr_is_statx(info)) {
		fuse_reply_attr(request, &entry->attr, entry->attr_timeout);
		return;
	}
	struct error err;
	int64_t btime = 0;
	int rc = volume_birth_time(volume, ino_of(entry->ino), &btime, &err);
	if (rc == 0)
		reply_statx(request, entry, btime);
	else
		reply_status(request, rc, &err);
}
