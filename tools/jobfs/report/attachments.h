/* attachments.h - the artifacts that go with a report: their copies, and how each is shown.
 *
 * Ownership: start it zeroed but for the first three members, which it borrows, and end it with
 *            attachments_free().
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/report/lookup.h"
#include "tools/jobfs/report/output_dir.h"

struct attachments {
	const char *store;
	struct output_dir *output_dir;
	const char *folder;  /* in the bundle */
	json_t *files;       /* from an artifact's id to the name of its copy in the bundle */
	json_t *name_counts; /* from a name in lower case to how many wanted it */
	uint64_t copied, embedded;
};

void attachments_free(struct attachments *attachments);

/* Copies the artifact, unless that was done, and gives the answer that a struct report_page takes.
 * -E2BIG says that there is no room for this one, which harms no other. */
MUST_CHECK int attachments_add(struct attachments *attachments, const json_t *record, bool is_image,
                               json_t **out_answer, struct error *err);

/* Hands an artifact's bytes to `take`, a part at a time. It fails unless they are as many as its
 * record says. */
typedef int attachment_data_fn(void *context, const void *bytes, size_t size, struct error *err);
MUST_CHECK int attachments_fetch_artifact(const char *store, const json_t *record,
                                          attachment_data_fn *take, void *context,
                                          struct error *err);

/* Appends a name that means nothing to a shell, a URL or any file system, and hides no file. */
const char *attachments_safe_name(struct buffer *out, const char *name);

uint64_t attachments_record_size(const json_t *record);

/* A report's HTML file: the body from jobfs-markdown, with its files inside. */

struct report_page {
	const char *title, *body;
	/* As in runner/report/markdown_protocol.h. One that is embedded also has `mime_type`, and
	 * `file`, the name of its copy in `dir`. */
	const json_t *answers;
	int dir;
};

/* A output_dir_write_fn, of a struct report_page. */
MUST_CHECK int report_page_write(void *page, int fd, struct error *err);

/* A report's references, looked up in the records that the daemon lists. */

MUST_CHECK int attachments_load_lookup(struct report_lookup *lookup, const char *store,
                                       const char *job, struct error *err);
