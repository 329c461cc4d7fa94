/* listing.h - a job's artifacts as users see them, from the last commit.
 *
 * Locking: any thread may call. No snapshot of the store is open while `emit` runs, so it may wait.
 */
#pragma once

#include <jansson.h>

#include "fs/base/buffer.h"
#include "fs/store/store.h"

/* Borrows the record. A negative result ends the listing, which returns it. */
typedef int record_emitter(void *context, json_t *record, struct error *err);

/* Lists the artifacts in the byte order of their paths, in bounded memory. */
MUST_CHECK int artifacts_list(struct store *store, int64_t volume, record_emitter *emit,
                              void *context, struct error *err);

enum {
	ARTIFACT_SEARCH_MAX = 256 /* In characters. */
};

struct artifact_page {
	size_t limit;       /* The most records in a page. A page of very long records has fewer. */
	const char *search; /* Text to find in a path or a title, in any letter case, or NULL. */

	/* The exact path that the page starts after; empty for the first page. The call sets it for
	 * the next page, or empties it after the last. */
	struct buffer cursor;
};

/* Lists one page, in the order of artifacts_list(). Without a search its cost depends on the page's
 * size, not the job's. */
MUST_CHECK int artifacts_list_page(struct store *store, int64_t volume, struct artifact_page *page,
                                   record_emitter *emit, void *context, struct error *err);

/* Gives the record with this id, for the caller to free, or NULL if there is none. */
MUST_CHECK int artifact_find(struct store *store, int64_t volume, const char *artifact_id,
                             json_t **out_record, struct error *err);

/* The exact path of the artifact with this id, to free; NULL if there is none. -EPERM for one that
 * was rejected. */
MUST_CHECK int artifact_find_path(struct store *store, int64_t volume, const char *artifact_id,
                                  char **out_path, struct error *err);
