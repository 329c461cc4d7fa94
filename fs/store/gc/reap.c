/* Reaping: deleting the lists and chunks that nothing refers to. See gc.h. */
#include "fs/store/gc/gc.h"

#include "fs/store/content/blob.h"
#include "fs/store/content/pins.h"
#include "fs/store/internal.h"

enum {
	/* Rows of a table in one transaction, which an fsync may have to wait for. */
	ROWS_AT_ONCE = 1024,
	/* Each item of a list is a row to update too, and takes about this much. */
	ITEM_BYTES = 8,
	/* The items in the lists that a commit deletes in passing: a few fragmented spans' worth.
	 */
	REPLACED_ITEMS = 4096,
	/* Few enough that the pages which they change fit in the reserve. */
	ROWS_ON_FULL_DISK = 8,
	/* A blob leaves its spans unused, and they their chunks. Beside a job that makes garbage
	 * there would always be more, so the number is fixed. */
	PASSES = 3,
};

#define UNUSED_LISTS                                                                               \
	"SELECT id, length(items) FROM list WHERE refs = 0 AND id > ? ORDER BY id LIMIT ?"

struct reap_round {
	struct store *store;
	int64_t limit;
	struct buffer lists, chunks; /* ids that are claimed for deletion */
	bool more;
};

static int claim_unused(struct reap_round *round, const char *sql, int64_t *cursor,
                        struct buffer *claimed, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int64_t seen = 0;
	int rc = db_first(round->store->writer, sql, DB_ARGS(db_int(*cursor), db_int(round->limit)),
	                  &row, err);
	for (; rc > 0 && seen < round->limit; rc = db_next(row, err)) {
		*cursor = sqlite3_column_int64(row, 0);
		seen += 1 + sqlite3_column_int64(row, 1) / ITEM_BYTES;
		pins_claim_for_delete(round->store->pins, *cursor, claimed);
	}
	round->more |= seen >= round->limit;
	return MIN(rc, 0);
}

static int delete_lists(struct db *db, const struct buffer *ids, struct ref_deltas *ref_deltas,
                        struct error *err)
{
	BUFFER_EACH (int64_t, id, ids) {
		int rc = list_delete(db, *id, ref_deltas, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int delete_claimed(struct db *db, void *context, struct error *err)
{
	struct reap_round *round = context;
	CLEANUP(ref_deltas_free) struct ref_deltas ref_deltas = { 0 };
	int rc = delete_lists(db, &round->lists, &ref_deltas, err);
	if (rc < 0)
		return rc;
	rc = ref_deltas_write(&ref_deltas, OBJECT_LIST, db, err);
	if (rc < 0)
		return rc;
	rc = ref_deltas_write(&ref_deltas, OBJECT_CHUNK, db, err);
	BUFFER_EACH (int64_t, id, &round->chunks)
		rc = rc ?: db_run(db, "DELETE FROM chunk WHERE id = ?", DB_ARGS(db_int(*id)), err);
	return rc;
}

static int delete_unused(struct reap_round *round, struct reaper *reaper, struct error *err)
{
	struct store *store = round->store;
	int rc = claim_unused(round, UNUSED_LISTS, &reaper->after_list, &round->lists, err);
	if (rc == 0)
		rc = claim_unused(
			round,
			"SELECT id, 0 FROM chunk WHERE refs = 0 AND id > ? ORDER BY id LIMIT ?",
			&reaper->after_chunk, &round->chunks, err);
	bool found = round->lists.size + round->chunks.size > 0;
	if (rc == 0 && found) {
		rc = db_transaction(store->writer, delete_claimed, round, err);
		collector_wake(store->collector);
	}
	reaper->left_unused |= round->lists.size > 0;
	pins_release(store->pins, &round->lists);
	pins_release(store->pins, &round->chunks);
	return rc;
}

/* Returns whether another pass follows. */
static bool end_pass(struct reaper *reaper)
{
	bool again = reaper->left_unused && reaper->passes + 1 < PASSES;
	reaper->after_list = reaper->after_chunk = 0;
	reaper->passes = again ? reaper->passes + 1 : 0;
	reaper->left_unused = false;
	return again;
}

/* Each call does some pruning and some deleting, so that neither waits for ever for the other to
 * run out. */
int reap_some(struct store *store, struct reaper *reaper, struct error *err)
{
	int64_t limit = reaper->is_disk_full ? ROWS_ON_FULL_DISK : ROWS_AT_ONCE;
	struct reap_round round = { .store = store, .limit = limit };
	int rc = prune_some(store->writer, &reaper->pruner, round.limit, err);
	bool pruned = rc > 0;
	if (pruned) {
		reaper->passes = 0;
		reaper->left_unused = true;
	}
	if (rc >= 0)
		rc = delete_unused(&round, reaper, err);
	if (rc < 0) {
		*reaper = (struct reaper){ .is_disk_full = rc == -ENOSPC };
		return rc;
	}
	bool more = round.more || end_pass(reaper) || pruned;
	reaper->is_disk_full &= more;
	return more;
}

int reap_replaced(struct store *store, struct ref_deltas *ref_deltas, struct buffer *claimed,
                  struct error *err)
{
	struct reap_round round = { .store = store, .limit = REPLACED_ITEMS };
	int rc = ref_deltas_write(ref_deltas, OBJECT_LIST, store->writer, err);
	for (int depth = 1; rc == 0 && depth >= 0; depth--) {
		rc = claim_unused(&round, UNUSED_LISTS, &(int64_t){ 0 }, &round.lists, err);
		rc = rc ?: delete_lists(store->writer, &round.lists, ref_deltas, err);
		pins_move(claimed, &round.lists);
		rc = rc ?: ref_deltas_write(ref_deltas, OBJECT_LIST, store->writer, err);
	}
	return rc ?: ref_deltas_write(ref_deltas, OBJECT_CHUNK, store->writer, err);
}
