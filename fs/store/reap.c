#include "fs/store/reap.h"

#include "fs/store/blob.h"
#include "fs/store/internal.h"
#include "fs/store/pins.h"

/* Rows looked at in one transaction, which an fsync may have to wait for. */
enum {
	LISTS_AT_ONCE = 512,
	CHUNKS_AT_ONCE = 2048
};

struct round {
	struct store *store;
	struct buffer lists, chunks; /* doomed */
	bool more;
};

static int doom_unused(struct round *round, const char *sql, int64_t *cursor, int64_t limit,
                       struct buffer *doomed, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int64_t seen = 0;
	int rc = db_first(round->store->writer, sql, DB_ARGS(db_int(*cursor), db_int(limit)), &row,
	                  err);
	for (; rc > 0; rc = db_next(row, err), seen++) {
		*cursor = sqlite3_column_int64(row, 0);
		pins_doom(round->store->pins, *cursor, doomed);
	}
	round->more |= seen == limit;
	return rc;
}

static int delete_doomed(struct db *db, void *context, struct error *err)
{
	struct round *round = context;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < BUFFER_COUNT(&round->lists, int64_t); i++)
		rc = list_delete(db, BUFFER_ITEMS(&round->lists, int64_t)[i], err);
	for (size_t i = 0; rc == 0 && i < BUFFER_COUNT(&round->chunks, int64_t); i++)
		rc = db_run(db, "DELETE FROM chunk WHERE id = ?",
		            DB_ARGS(db_int(BUFFER_ITEMS(&round->chunks, int64_t)[i])), err);
	return rc;
}

int reap_some(struct store *store, struct reaper *reaper, struct error *err)
{
	struct round round = { .store = store };
	int rc = doom_unused(&round,
	                     "SELECT id FROM list WHERE refs = 0 AND id > ? ORDER BY id LIMIT ?",
	                     &reaper->after_list, LISTS_AT_ONCE, &round.lists, err);
	if (rc == 0)
		rc = doom_unused(
			&round,
			"SELECT id FROM chunk WHERE refs = 0 AND id > ? ORDER BY id LIMIT ?",
			&reaper->after_chunk, CHUNKS_AT_ONCE, &round.chunks, err);
	reaper->deleted |= round.lists.size > 0;
	if (rc == 0 && round.lists.size + round.chunks.size > 0)
		rc = db_transaction(store->writer, delete_doomed, &round, err);
	pins_release(store->pins, &round.lists);
	pins_release(store->pins, &round.chunks);
	if (rc == 0 && round.more)
		return 1;

	bool again = reaper->deleted;
	*reaper = (struct reaper){ 0 };
	return rc < 0 ? rc : again;
}
