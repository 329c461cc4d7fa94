/* attachments.h - copies the artifacts that a report refers to, and decides how each is shown.
 *
 * Ownership: start the struct zeroed but for its first three members, which it borrows, and free it
 *            with attachments_free().
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/report/lookup.h"
#include "tools/jobfs/report/output_dir.h"

struct attachments {
	const char *store;
	struct output_dir *output_dir;
	const char *folder;  /* for the copies, in the output directory */
	json_t *files;       /* from an artifact's id to its copy's path in output_dir */
	json_t *name_counts; /* from a lower-case name to how many copies wanted it */
	uint64_t copied, embedded;
};

void attachments_free(struct attachments *attachments);

/* Copies the artifact once, and returns its item for the `answers` of a struct report_page. -E2BIG
 * means that this artifact doesn't fit; others may still be added. */
MUST_CHECK int attachments_add(struct attachments *attachments, const json_t *record, bool is_image,
                               json_t **out_answer, struct error *err);

/* Passes an artifact's bytes to `consume` in parts. Fails if their size differs from the record's.
 */
typedef int attachment_data_fn(void *context, const void *bytes, size_t size, struct error *err);
MUST_CHECK int attachments_fetch_artifact(const char *store, const json_t *record,
                                          attachment_data_fn *consume, void *context,
                                          struct error *err);

/* Appends `name` in a form that has no special meaning to a shell, a URL or any file system, and
 * isn't a hidden name. */
const char *attachments_safe_name(struct buffer *out, const char *name);

uint64_t attachments_record_size(const json_t *record);

/* page.c: writes a report's HTML file, which is the body from jobfs-markdown with files embedded.
 */

struct report_page {
	const char *title, *body;
	/* The answers of runner/report/markdown_protocol.h. An embedded file's answer also has
	 * `mime_type`, and `file`, the name of its copy in `dir`. */
	const json_t *answers;
	int dir;
};

/* An output_dir_write_fn whose context is a struct report_page. */
MUST_CHECK int report_page_write(void *page, int fd, struct error *err);

/* Resolves the lookup's references against the job's artifact records. */
MUST_CHECK int attachments_load_lookup(struct report_lookup *lookup, const char *store,
                                       const char *job, struct error *err);
