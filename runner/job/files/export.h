/* export.h - the part of a job's artifacts that an export takes, and the reading of its files.
 *
 * Ownership: start with a selection that is zeroed except for `progress`, and end it with
 *            export_selection_free().
 * Locking:   one thread at a time, and calls may block.
 */
#pragma once

#include <locale.h>
#include <stdbool.h>

#include "fs/store/maintenance.h"
#include "fs/tree/tree_snapshot.h"
#include "runner/job/records/query.h"

/* How much of a file an export reads or writes at a time. */
#define EXPORT_BLOCK_SIZE (256 * KIB)

/* Takes a snapshot of the job's artifacts as they are now. */
MUST_CHECK int jobs_snapshot_artifacts(struct jobs *jobs, const struct catalog_entry *job,
                                       struct tree_snapshot **out_snapshot, struct error *err);

/* One name in the export. */
struct export_entry {
	const struct tree_snapshot_item *item;
	mode_t mode; /* the item's, without set-id bits */
		     /* An earlier name of the same regular file, or NULL. */
	const struct export_entry *hard_link_target;
};

struct export_selection {
	struct progress progress;
	struct tree_snapshot *snapshot;
	struct export_entry *entries; /* a directory comes before what it holds */
	size_t count;
	uint64_t done, total; /* bytes, holes included */
	char *block;
};

/* Selects what the NULL-terminated `globs` match, and the directories above it; with no globs,
 * everything. A glob that matches nothing is a failure. Without `hard_links`, each name of a file
 * is exported with its content. */
MUST_CHECK int export_selection_init(struct export_selection *selection, struct jobs *jobs,
                                     const struct catalog_entry *job, char *const *globs,
                                     bool hard_links, struct error *err);
void export_selection_free(struct export_selection *selection);

/* Whether the entry is a regular file's first name. */
bool export_entry_has_content(const struct export_entry *entry);

/* A stretch of a file between its holes. */
struct export_extent {
	uint64_t offset, size;
};

/* An entry's content while it is read. Start with a zeroed reader, and end it with
 * export_reader_close(). */
struct export_reader {
	struct export_selection *selection;
	const struct export_entry *entry;
	struct content *content;
	struct buffer extents; /* in order */
};

MUST_CHECK int export_reader_open(struct export_reader *reader, struct export_selection *selection,
                                  const struct export_entry *entry, struct error *err);
void export_reader_close(struct export_reader *reader);

typedef int export_block_fn(void *context, uint64_t offset, const void *bytes, size_t size,
                            struct error *err);

/* Hands `on_block` the bytes of the extents, a block at a time, and reports the progress. */
MUST_CHECK int export_reader_copy(struct export_reader *reader, export_block_fn *on_block,
                                  void *context, struct error *err);

/* Reports that the work has got this far into the file. */
MUST_CHECK int export_reader_report_progress(const struct export_reader *reader, uint64_t offset,
                                             struct error *err);

/* export_archive.c: a selection as a tar or zip archive, written by libarchive. */

struct export_format;

/* "tar", "tar.gz", "tar.zst" or "zip"; NULL for any other name. */
const struct export_format *export_format_from_name(const char *name);
bool export_format_has_hard_links(const struct export_format *format);

struct export_archive_params {
	const struct export_format *format;
	uid_t uid; /* of every entry */
	gid_t gid;
	/* The calling thread's locale. The writer switches away from it for some names, and
	 * back. */
	locale_t utf8;

	/* Receives the archive in order. After a failure it gets nothing that would make the
	 * archive look complete. */
	export_block_fn *write_block;
	void *context;
};

MUST_CHECK int export_archive_write(struct export_selection *selection,
                                    const struct export_archive_params *params, struct error *err);

/* export_glob.c: the patterns of `export --include`, which are much like those of a .gitignore. */

/* Whether the glob matches `path`, which is relative to the artifacts, or a directory above it. A
 * glob that has no slash, except for one at its end, matches at any depth. */
bool export_glob_matches(const char *glob, const char *path);
