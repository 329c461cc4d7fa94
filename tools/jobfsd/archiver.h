/* archiver.h - a selection as a tar or zip archive, written by libarchive.
 *
 * Locking: any thread may call that is free to wait.
 */
#pragma once

#include <locale.h>

#include "tools/jobfsd/selection.h"

struct archive_format;

/* "tar", "tar.gz", "tar.zst" or "zip"; NULL for any other name. */
const struct archive_format *archive_format_named(const char *name);
bool archive_format_has_hard_links(const struct archive_format *format);

struct archive_order {
	const struct archive_format *format;
	uid_t uid; /* of every entry */
	gid_t gid;
	locale_t utf8; /* the thread's, which is changed meanwhile and then set to this again */

	/* Gets the archive in order; after a failure, nothing that would end it. */
	block_taker *take;
	void *context;
};

MUST_CHECK int archiver_write(struct selection *selection, const struct archive_order *order,
                              struct error *err);
