/* attachments.h - the artifacts that go with a report: their copies, and how each is shown.
 *
 * Ownership: start it zeroed but for the first three members, which it borrows, and end it with
 *            enclosures_free().
 */
#pragma once

#include "tools/jobfs/report/output_dir.h"
#include "fs/base/wire.h"
#include "runner/report/lookup.h"

struct enclosures {
	const char *store;
	struct bundle *bundle;
	const char *folder; /* in the bundle */
	json_t *files;      /* from an artifact's id to the name of its copy in the bundle */
	json_t *taken;      /* from a name in lower case to how many wanted it */
	uint64_t copied, embedded;
};

void enclosures_free(struct enclosures *enclosures);

/* Copies the artifact, unless that was done, and gives the answer that a struct page takes. -E2BIG
 * says that there is no room for this one, which harms no other. */
MUST_CHECK int enclosures_add(struct enclosures *enclosures, const json_t *record, bool is_image,
                              json_t **out_answer, struct error *err);

/* Hands an artifact's bytes to `take`, a part at a time. It fails unless they are as many as its
 * record says. */
typedef int bytes_taker(void *context, const void *bytes, size_t size, struct error *err);
MUST_CHECK int artifact_fetch(const char *store, const json_t *record, bytes_taker *take,
                              void *context, struct error *err);

/* Appends a name that means nothing to a shell, a URL or any file system, and hides no file. */
const char *plain_name(struct buffer *out, const char *name);

uint64_t record_size(const json_t *record);

/* A report's HTML file: the body from jobfs-markdown, with its files inside. */

struct page {
	const char *title, *body;
	/* As in runner/report/markdown_protocol.h. One that is embedded also has `mime_type`, and `file`,
	 * the name of its copy in `dir`. */
	const json_t *answers;
	int dir;
};

/* A bundle_filler, of a struct page. */
MUST_CHECK int page_write(void *page, int fd, struct error *err);

/* A report's references, looked up in the records that the daemon lists. */

MUST_CHECK int lookup_load(struct lookup *lookup, const char *store, const char *job,
                           struct error *err);
