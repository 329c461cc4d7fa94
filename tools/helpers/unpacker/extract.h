/* extract.h - unpacks a hostile tarball into an empty directory.
 *
 * 1. Nothing is written outside that directory: no path has "..", and no link is followed.
 * 2. The directory gets only directories, files and links, all the daemon's own, which everyone may
 *    read and nobody else write. So a job sees the same under root as rootless.
 * 3. An entry is counted against the limits before any of it is written.
 */
#pragma once

#include "fs/base/error.h"

/* After a failure, what was written stays in `root`. */
MUST_CHECK int extract_tarball(int tarball, int root, struct error *err);

/* parse.c turns the tarball into plain records, in a confined process that can open nothing. Each
 * record is followed by `length` bytes. The reader of the records trusts none of them. */

#define TAR_RECORD_BYTES_MAX (256 * KIB)

enum tar_record_kind {
	/* The first five kinds are followed by a path, a NUL, and a link's target. */
	TAR_RECORD_DIRECTORY,
	TAR_RECORD_FILE,
	TAR_RECORD_LINK,
	TAR_RECORD_HARD_LINK,
	TAR_RECORD_SPECIAL, /* a device or a FIFO */
	TAR_RECORD_DATA,    /* of the last file, at `offset` */
	TAR_RECORD_FAILURE, /* followed by the reason */
	TAR_RECORD_END,
};

struct tar_record {
	uint64_t kind, length;
	uint64_t mode, size, offset;
	int64_t mtime;
};

/* Confines the calling process, and turns the tarball on stdin into records on stdout. */
_Noreturn void parse_tarball(void);
