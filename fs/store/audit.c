/* Measuring the whole store, and checking that jobs.db is consistent. See maintenance.h. */
#include <xxhash.h>

#include "fs/store/content/blob.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/pack.h"
#include "fs/store/internal.h"
#include "fs/store/maintenance.h"
#include "fs/store/reader_pool.h"

int store_measure(struct store *store, struct store_sizes *out_sizes, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		store, &query,
		"SELECT * FROM (SELECT total(size), total(allocated) FROM volume v"
		"  CROSS JOIN latest_inode i ON i.viewer = v.id"
		"  WHERE NOT dead AND kind NOT IN (3, 5) AND blob IS NOT NULL AND nlink > 0),"
		" (SELECT total(history_bytes) FROM volume WHERE NOT dead),"
		" (SELECT total(size), total(stored_size) FROM chunk WHERE refs > 0)",
		NULL, err);
	if (rc < 0)
		return rc;
	/* Chunks outlast a removed job by a moment, and may hold bytes that were overwritten. */
	struct store_sizes sizes = { .logical = db_column_count(query.row, 0),
		                     .history = db_column_count(query.row, 2),
		                     .on_disk = store_usage(store).on_disk };
	sizes.allocated = MIN(db_column_count(query.row, 1), sizes.logical);
	sizes.unique = MIN(db_column_count(query.row, 3), sizes.allocated + sizes.history);
	sizes.compressed = MIN(db_column_count(query.row, 4), sizes.unique);
	*out_sizes = sizes;
	return 0;
}

static int check_pages(struct db *db, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc = db_first(db, "PRAGMA integrity_check(1)", NULL, &row, err);
	if (rc > 0 && strcmp(db_column_text(row, 0) ?: "", "ok") != 0)
		return error_msg(err, EIO, "jobs.db is damaged: %s", db_column_text(row, 0));
	return MIN(rc, 0);
}

static uint64_t weight_of(int64_t id)
{
	return XXH3_64bits(&id, sizeof(id));
}

static int subtract_items(struct db *db, uint64_t *balance, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc = db_first(db, "SELECT id FROM list", NULL, &row, err);
	for (; rc > 0; rc = db_next(row, err)) {
		AUTO_BUFFER struct buffer items = { 0 };
		rc = list_read_items(db, sqlite3_column_int64(row, 0), &items, err);
		if (rc < 0)
			return rc;
		BUFFER_EACH (struct list_item, item, &items)
			*balance -= weight_of(item->id);
	}
	return rc;
}

/* Each id has a pseudo-random weight. Reference counts add the weight and references subtract it.
 * So a sum of zero shows, in constant memory, that every count is right and no reference dangles.
 */
static int check_references(struct db *db, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	uint64_t balance = 0;
	int rc = db_first(db,
	                  "SELECT id, refs FROM chunk UNION ALL SELECT id, refs FROM list"
	                  " UNION ALL SELECT blob, -1 FROM inode WHERE blob IS NOT NULL",
	                  NULL, &row, err);
	for (; rc > 0; rc = db_next(row, err))
		balance += weight_of(sqlite3_column_int64(row, 0)) *
		           (uint64_t)sqlite3_column_int64(row, 1);
	rc = rc ?: subtract_items(db, &balance, err);
	if (rc == 0 && balance != 0)
		return error_msg(err, EIO,
		                 "jobs.db is damaged: its counts of references are wrong");
	return rc;
}

int store_check_index(struct store *store, struct error *err)
{
	chunk_cache_clear(store->cache);
	packs_drop_caches(store->packs);
	reader_pool_drop_idle(store->reader_pool);

	AUTO_STORE_READER struct store_reader *reader = NULL;
	int rc = store_reader_acquire(store, &reader, err);
	if (rc != 0)
		return rc;
	rc = db_script(reader->db, "BEGIN", err);
	if (rc < 0)
		return rc;
	rc = check_pages(reader->db, err) ?: check_references(reader->db, err);
	db_roll_back(reader->db);
	return rc;
}
