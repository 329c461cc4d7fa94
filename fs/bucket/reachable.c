#include "fs/bucket/reachable.h"

#include "fs/store/content/blob.h"
#include "fs/store/reader_pool.h"

/* Versions of a file repeat most ids, so duplicates are removed on the way. */
#define DEDUPLICATE_FROM MIB

static int compare_ids(const void *one, const void *other)
{
	int64_t a = *(const int64_t *)one, b = *(const int64_t *)other;
	return (a > b) - (a < b);
}

void ids_sort_unique(struct buffer *ids)
{
	int64_t *all = BUFFER_ITEMS(ids, int64_t);
	size_t kept = 0;
	BUFFER_SORT(ids, int64_t, compare_ids);
	for (size_t at = 0; at < BUFFER_COUNT(ids, int64_t); at++)
		if (kept == 0 || all[at] != all[kept - 1])
			all[kept++] = all[at];
	ids->size = kept * sizeof(int64_t);
}

bool ids_contain(const struct buffer *sorted, int64_t id)
{
	return BUFFER_FIND(sorted, int64_t, &id, compare_ids);
}

static int add_blobs(struct db *db, const char *sql, const struct db_value *args,
                     struct buffer *lists, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc = db_first(db, sql, args, &row, err);
	for (; rc > 0; rc = db_next(row, err))
		buffer_append(lists, &(int64_t){ sqlite3_column_int64(row, 0) }, sizeof(int64_t));
	return rc;
}

/* Appends the ids that the lists name to found[0] if they are chunks, and to found[1] if they are
 * lists. */
static int follow_lists(struct db *db, struct buffer *lists, struct buffer *const found[2],
                        struct error *err)
{
	size_t unique_bytes[2] = { 0 };
	ids_sort_unique(lists);
	BUFFER_EACH (int64_t, id, lists) {
		AUTO_BUFFER struct buffer items = { 0 };
		int depth = list_read_items(db, *id, &items, err);
		if (depth < 0)
			return depth;
		BUFFER_EACH (struct list_item, item, &items)
			buffer_append(found[depth], &item->id, sizeof(item->id));
		if (found[depth]->size > 2 * unique_bytes[depth] + DEDUPLICATE_FROM) {
			ids_sort_unique(found[depth]);
			unique_bytes[depth] = found[depth]->size;
		}
	}
	return 0;
}

static int find_reachable(struct db *db, const char *sql, const struct db_value *args,
                          struct reachable *reachable, struct error *err)
{
	AUTO_BUFFER struct buffer spans = { 0 }, deeper = { 0 };
	int rc = sql ? add_blobs(db, sql, args, &reachable->lists, err) : 0;
	if (rc < 0)
		return rc;
	rc = follow_lists(db, &reachable->lists, (struct buffer *[]){ &reachable->chunks, &spans },
	                  err);
	if (rc < 0)
		return rc;
	rc = follow_lists(db, &spans, (struct buffer *[]){ &reachable->chunks, &deeper }, err);
	if (rc < 0)
		return rc;
	buffer_append(&reachable->lists, spans.data, spans.size);
	if (reachable->lists.failed || reachable->chunks.failed || spans.failed)
		return error_oom(err);
	return 0;
}

int reachable_query(struct store *store, const char *sql, const struct db_value *args,
                    struct reachable *reachable, struct error *err)
{
	AUTO_STORE_READER struct store_reader *reader = NULL;
	int rc = store_reader_acquire(store, &reader, err);
	if (rc != 0)
		return rc;
	rc = db_script(reader->db, "BEGIN", err);
	rc = rc ?: find_reachable(reader->db, sql, args, reachable, err);
	db_roll_back(reader->db);
	ids_sort_unique(&reachable->lists);
	ids_sort_unique(&reachable->chunks);
	return rc;
}

void reachable_free(struct reachable *reachable)
{
	buffer_free(&reachable->lists);
	buffer_free(&reachable->chunks);
}
