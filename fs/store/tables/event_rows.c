#include "fs/store/tables/event_rows.h"

#include "fs/base/cleanup.h"
#include "fs/store/reader_pool.h"

/* Shorter runs aren't compressed, since a line or two have too little in common. */
#define COMPRESS_FROM (2 * KIB)
/* A guard against a damaged row, far above any run that is written. */
#define RUN_BYTES_MAX (256 * MIB)

void event_rows_put(struct batch *batch, int64_t job, const struct buffer *lines,
                    struct event_position end)
{
	AUTO_FREE void *packed = lines->size >= COMPRESS_FROM ? malloc(lines->size) : NULL;
	size_t size = 0;
	if (packed)
		size = ZSTD_compress(packed, lines->size - 1, lines->data, lines->size, 1);
	bool is_packed = packed && !ZSTD_isError(size);
	batch_add(batch, "INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?, ?)",
	          DB_ARGS(db_int(job), db_count(end.id), db_count(end.offset - lines->size),
	                  db_count(end.offset),
	                  is_packed ? db_bytes(packed, size) : db_bytes(lines->data, lines->size)));
}

static struct event_position read_position(sqlite3_stmt *row)
{
	return (struct event_position){ db_column_count(row, 0), db_column_count(row, 1) };
}

int event_rows_end(struct store *store, int64_t job, struct event_position *out_end,
                   struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		store, &query,
		"SELECT last_id, stop FROM events WHERE job = ? ORDER BY last_id DESC",
		DB_ARGS(db_int(job)), err);
	if (rc >= 0)
		*out_end = rc > 0 ? read_position(query.row) : (struct event_position){ 0 };
	return MIN(rc, 0);
}

static int unpack(const struct store_query *query, struct buffer *out, struct error *err)
{
	uint64_t size = db_column_count(query->row, 2);
	const void *data = sqlite3_column_blob(query->row, 3);
	size_t stored = (size_t)sqlite3_column_bytes(query->row, 3);
	if (stored == size)
		return buffer_append(out, data, size) ? 0 : error_oom(err);
	if (size <= RUN_BYTES_MAX && !buffer_reserve(out, size))
		return error_oom(err);
	if (size > RUN_BYTES_MAX ||
	    ZSTD_decompressDCtx(query->reader->decompressor, out->data + out->size, size, data,
	                        stored) != size)
		return error_msg(err, EIO, "the store is damaged: some events can't be read");
	out->size += size;
	out->data[out->size] = '\0';
	return 0;
}

int event_rows_past_id(struct store *store, int64_t job, uint64_t id, struct buffer *out,
                       struct event_position *out_end, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query,
	                           "SELECT last_id, stop, stop - start, data FROM events"
	                           " WHERE job = ? AND last_id > ? ORDER BY last_id",
	                           DB_ARGS(db_int(job), db_count(MIN(id, INT64_MAX))), err);
	if (rc <= 0)
		return rc;
	*out_end = read_position(query.row);
	return unpack(&query, out, err) ?: 1;
}
