/* export.h - the part of a job's artifacts that an export takes, and the reading of its files.
 *
 * Ownership: start one zeroed but for `progress`, and end it with selection_free().
 * Locking:   one thread at a time, and one that is free to wait.
 */
#pragma once

#include "runner/service/maintenance.h"
#include <locale.h>
#include <stdbool.h>

/* One name in the export. */
struct member {
	const struct inventory_item *item;
	mode_t mode;                   /* the item's, without set-id bits */
	const struct member *original; /* an earlier name of the same regular file, or NULL */
};

struct selection {
	struct progress progress;
	struct inventory *inventory;
	struct member *members; /* a directory comes before what it holds */
	size_t count;
	uint64_t done, total; /* bytes, holes included */
	char *block;
};

/* Takes what the NULL-terminated `globs` cover and the directories above that; with no globs,
 * everything. A glob that covers nothing is a failure. Without `hard_links`, each name of a file is
 * an original. */
MUST_CHECK int selection_make(struct selection *selection, struct jobs *jobs,
                              const struct catalog_entry *job, char *const *globs, bool hard_links,
                              struct error *err);
void selection_free(struct selection *selection);

/* Whether it is a regular file's first name. */
bool member_has_content(const struct member *member);

/* A stretch of a file between its holes. */
struct extent {
	uint64_t offset, size;
};

/* A member's content while it is read. Start one zeroed, and end it with reading_close(). */
struct reading {
	struct selection *selection;
	const struct member *member;
	struct content *content;
	struct buffer extents; /* in order */
};

MUST_CHECK int reading_open(struct reading *reading, struct selection *selection,
                            const struct member *member, struct error *err);
void reading_close(struct reading *reading);

typedef int block_taker(void *context, uint64_t offset, const void *bytes, size_t size,
                        struct error *err);

/* Hands `take` the bytes of the extents, a block at a time, and reports the progress. */
MUST_CHECK int reading_copy(struct reading *reading, block_taker *take, void *context,
                            struct error *err);

/* Reports that the work has got this far into the file. */
MUST_CHECK int reading_report(const struct reading *reading, uint64_t offset, struct error *err);

/* A selection as a tar or zip archive, written by libarchive.
 *
 * Locking: any thread may call that is free to wait.
 */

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

/* The patterns of `export --include`, which are much like those of a .gitignore. */

/* Whether the glob matches `path`, which is relative to the artifacts, or a directory above it.
 * A glob that has no slash, but for one at its end, matches at any depth. */
bool glob_covers(const char *glob, const char *path);
