#include "fs/bucket/rows.h"

#include <inttypes.h>

#include "fs/bucket/remote.h"
#include "fs/store/content/chunk.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

#define SELECT_PLACE                                                                               \
	"SELECT c.id, tenant, size, p.codec, p.stored_size, offset, xxh3, sha256, p.pack"          \
	" FROM remote_place p CROSS JOIN chunk c ON c.id = p.chunk WHERE "
#define IS_IN_USE "EXISTS (SELECT 1 FROM remote_use u WHERE u.pack = p.pack AND NOT is_doubted)"

static int find_place(struct store *store, const char *sql, const struct db_value *args,
                      struct remote_place_row *out_place, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query, sql, args, err);
	if (rc <= 0)
		return rc;
	sqlite3_stmt *row = query.row;
	struct remote_place_row place = {
		.chunk = { .id = sqlite3_column_int64(row, 0),
		           .tenant = sqlite3_column_int64(row, 1),
		           .size = db_column_count(row, 2),
		           .codec = sqlite3_column_int(row, 3),
		           .stored_size = db_column_count(row, 4) },
		.offset = db_column_count(row, 5),
	};
	if (sqlite3_column_bytes(row, 6) != XXH3_BYTES ||
	    sqlite3_column_bytes(row, 7) != SHA256_BYTES ||
	    !pack_name_parse(db_column_text(row, 8), &place.pack) || place.chunk.size > CHUNK_MAX ||
	    place.chunk.stored_size > CHUNK_MAX)
		return error_msg(err, EIO,
		                 "the store is damaged: chunk %" PRId64 " has a malformed place",
		                 place.chunk.id);
	memcpy(place.chunk.hash, sqlite3_column_blob(row, 6), XXH3_BYTES);
	memcpy(place.sha256, sqlite3_column_blob(row, 7), SHA256_BYTES);
	*out_place = place;
	return 1;
}

int remote_place_row_get(struct store *store, int64_t chunk, int64_t skipped,
                         struct remote_place_row *out_place, struct error *err)
{
	return find_place(store,
	                  SELECT_PLACE "p.chunk = ? ORDER BY " IS_IN_USE
	                               " DESC, p.pack DESC LIMIT 1 OFFSET ?",
	                  DB_ARGS(db_int(chunk), db_int(skipped)), out_place, err);
}

int remote_place_row_reusable(struct store *store, int64_t chunk,
                              struct remote_place_row *out_place, struct error *err)
{
	return find_place(store, SELECT_PLACE "p.chunk = ? AND is_proven AND " IS_IN_USE,
	                  DB_ARGS(db_int(chunk)), out_place, err);
}

int remote_place_row_find_duplicate(struct store *store, const struct remote_place_row *like,
                                    struct remote_place_row *out_place, struct error *err)
{
	return find_place(store,
	                  SELECT_PLACE
	                  "substr(sha256, 1, 8) = substr(?1, 1, 8) AND sha256 = ?1 AND tenant = ?2"
	                  " AND size = ?3 AND is_proven AND " IS_IN_USE,
	                  DB_ARGS(db_bytes(like->sha256, SHA256_BYTES), db_int(like->chunk.tenant),
	                          db_count(like->chunk.size)),
	                  out_place, err);
}

void remote_place_row_put(struct batch *batch, const struct remote_place_row *place, bool is_proven)
{
	batch_add(batch,
	          "INSERT OR REPLACE INTO remote_place SELECT id, ?, ?, ?, ?, ?, ? FROM chunk "
	          "WHERE id = ?",
	          DB_ARGS(db_text(place->pack.text), db_count(place->offset),
	                  db_int(place->chunk.codec), db_count(place->chunk.stored_size),
	                  db_bytes(place->sha256, SHA256_BYTES), db_int(is_proven),
	                  db_int(place->chunk.id)));
}

void remote_use_row_put(struct batch *batch, const struct pack_name *pack, int64_t job)
{
	batch_add(batch,
	          "INSERT OR REPLACE INTO remote_use SELECT ?, volume, 0 FROM job WHERE volume = ?",
	          DB_ARGS(db_text(pack->text), db_int(job)));
}

void remote_held_row_put(struct batch *batch, int64_t chunk)
{
	batch_add(batch,
	          "INSERT OR REPLACE INTO remote_held (chunk, bytes) SELECT id, stored_size FROM "
	          "chunk c WHERE id = ? AND " CHUNK_IS_LOCAL,
	          DB_ARGS(db_int(chunk)));
}

int remote_use_rows_mark_doubted(struct store *store, const struct pack_name *pack,
                                 struct error *err)
{
	struct batch batch = { 0 };
	batch_add(&batch, "UPDATE remote_use SET is_doubted = 1 WHERE pack = ?",
	          DB_ARGS(db_text(pack->text)));
	return batch_commit_now(store, &batch, err);
}

int remote_held_rows_measure(struct store *store, uint64_t *out_bytes, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc =
		store_query_first(store, &query, "SELECT total(bytes) FROM remote_held", NULL, err);
	if (rc > 0)
		*out_bytes = db_column_count(query.row, 0);
	return MIN(rc, 0);
}

#define SELECT_REMOTE_JOB                                                                          \
	"SELECT uid, stamp, job, is_own, is_withdrawn FROM remote_job r CROSS JOIN job j "         \
	"ON j.volume = r.job"

static struct remote_job_row read_remote_job(sqlite3_stmt *row)
{
	struct remote_job_row job = {
		.job_key.stamp = sqlite3_column_int64(row, 1),
		.job = sqlite3_column_int64(row, 2),
		.is_own = sqlite3_column_int(row, 3),
		.is_withdrawn = sqlite3_column_int(row, 4),
	};
	(void)snprintf(job.job_key.uid.text, sizeof(job.job_key.uid.text), "%s",
	               db_column_text(row, 0) ?: "");
	return job;
}

int remote_job_row_get(struct store *store, const struct global_job_id *uid,
                       struct remote_job_row *out_row, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query,
	                           SELECT_REMOTE_JOB
	                           " WHERE uid = ?1 UNION ALL SELECT uid, stamp, 0, 0, "
	                           "1 FROM remote_removal WHERE uid = ?1",
	                           DB_ARGS(db_text(uid->text)), err);
	if (rc > 0)
		*out_row = read_remote_job(query.row);
	return rc;
}

int remote_job_rows_missing(struct store *store, const struct job_listing *listing,
                            struct buffer *out_rows, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		store, &query, SELECT_REMOTE_JOB " WHERE pushed AND NOT is_withdrawn", NULL, err);
	for (; rc > 0; rc = db_next(query.row, err)) {
		struct remote_job_row job = read_remote_job(query.row);
		if (!job_listing_has_manifest(listing, &job.job_key))
			buffer_append(out_rows, &job, sizeof(job));
	}
	if (rc < 0)
		return rc;
	return out_rows->failed ? error_oom(err) : 0;
}

int remote_rows_count_waiting(struct store *store, struct remote_status *status, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		store, &query,
		"SELECT count(*), total(bytes), (SELECT count(*) FROM remote_removal "
		"WHERE NOT is_sent)"
		" FROM job j CROSS JOIN volume v ON v.id = j.volume WHERE NOT pushed "
		"AND finished_at AND NOT EXISTS"
		" (SELECT 1 FROM remote_job WHERE job = j.volume AND is_withdrawn)",
		NULL, err);
	if (rc <= 0)
		return rc;
	status->waiting_jobs = db_column_count(query.row, 0);
	status->waiting_bytes = db_column_count(query.row, 1);
	status->waiting_removals = db_column_count(query.row, 2);
	return 0;
}
