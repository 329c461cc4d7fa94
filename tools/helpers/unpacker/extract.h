/* extract.h - a hostile tarball into an empty directory.
 *
 * 1. Nothing is written outside that directory: no path has "..", and no link is followed.
 * 2. It gets only directories, files and links, all the daemon's own, which everyone may read and
 *    nobody else write. So a job sees the same under root as rootless.
 * 3. An entry is counted against the limits before any of it is written.
 */
#pragma once

#include "fs/base/error.h"
#include "fs/base/macros.h"

/* Leaves what it has written if it fails. */
MUST_CHECK int extract_tarball(int tarball, int root, struct error *err);

/* A tarball as plain records, from a confined process that can open nothing.
 *
 * Each record is followed by `length` bytes. Whoever reads them trusts none.
 */

#define TAR_RECORD_BYTES_MAX (256 * KIB)

enum tar_record_kind {
	TAR_RECORD_DIRECTORY, /* these five are followed by a path, a NUL, and the target of a link
	                       */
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

/* In a process of its own: from stdin to stdout. */
_Noreturn void parse_tarball(void);
