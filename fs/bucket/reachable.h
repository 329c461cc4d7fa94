/* reachable.h - the lists and chunks that some blobs are made of, as of one commit. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/store/db.h"
#include "fs/store/store.h"

/* Both buffers hold int64_t ids, each once and in rising order. Start it zeroed. */
struct reachable {
	struct buffer lists, chunks;
};

/* Finds all that is reachable from the blobs that the caller has put in `lists`, and from those
 * that `sql` selects unless it is NULL. */
MUST_CHECK int reachable_query(struct store *store, const char *sql, const struct db_value *args,
                               struct reachable *reachable, struct error *err);
void reachable_free(struct reachable *reachable);

#define AUTO_REACHABLE CLEANUP(reachable_free)

void ids_sort_unique(struct buffer *ids);
bool ids_contain(const struct buffer *sorted, int64_t id);
