#include "fs/store/tables/record_rows.h"

#include <string.h>

#include "fs/store/committer.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

void record_row_put(struct batch *batch, const struct volume_row *volume,
                    const struct record_row *record)
{
	batch_add(
		batch,
		"INSERT OR REPLACE INTO record VALUES"
		" (?, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		DB_ARGS(db_int(volume->id), db_name(record->path), db_int(volume->epoch),
	                db_text(record->shown), db_count(record->key), db_count(record->ino),
	                db_int(record->mode), db_count(record->size),
	                db_bytes(record->hashed ? record->sha256 : NULL, sizeof(record->sha256)),
	                db_text(record->status), db_text(record->kind), db_text(record->mime_type),
	                db_text(record->title), db_text(record->caption), db_int(record->is_inline),
	                db_int(record->created_at), db_id(record->author), db_text(record->sources),
	                db_int(record->event_digest), db_int(record->was_published)));
}

void record_row_drop(struct batch *batch, const struct volume_row *volume, const char *path,
                     bool hides)
{
	batch_add(batch,
	          hides ? "INSERT OR REPLACE INTO record (volume, path, epoch, gone) VALUES (?, ?, "
	                  "?, 1)"
	                : "DELETE FROM record WHERE volume = ? AND path = ? AND epoch = ?",
	          DB_ARGS(db_int(volume->id), db_name(path), db_int(volume->epoch)));
}

#define STRINGS_OF(row)                                                                            \
	{                                                                                          \
		&(row)->status, &(row)->kind, &(row)->mime_type, &(row)->title, &(row)->caption,   \
			&(row)->sources                                                            \
	}

bool record_rows_equal(const struct record_row *one, const struct record_row *other)
{
	const char *const *ones[] = STRINGS_OF(one), *const * others[] = STRINGS_OF(other);
	for (size_t i = 0; i < ARRAY_SIZE(ones); i++)
		if (*ones[i] && *others[i] ? strcmp(*ones[i], *others[i]) != 0
		                           : *ones[i] != *others[i])
			return false;
	return one->ino == other->ino && one->mode == other->mode && one->size == other->size &&
	       one->hashed == other->hashed &&
	       memcmp(one->sha256, other->sha256, sizeof(one->sha256)) == 0 &&
	       one->is_inline == other->is_inline && one->was_published == other->was_published &&
	       one->created_at == other->created_at && one->author == other->author &&
	       one->event_digest == other->event_digest;
}

bool stored_record_set(struct stored_record *record, int64_t epoch, const struct record_row *row)
{
	*record = (struct stored_record){ .exists = row, .epoch = epoch };
	if (!row)
		return true;
	record->row = *row;
	record->row.path = record->row.shown = NULL;
	const char **strings[] = STRINGS_OF(&record->row);
	size_t size = 0;
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		size += *strings[i] ? strlen(*strings[i]) + 1 : 0;
	if (!buffer_reserve(&record->strings, size))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
		const char *text = *strings[i];
		if (!text)
			continue;
		*strings[i] = record->strings.data + record->strings.size;
		buffer_add_string(&record->strings, text);
	}
	return true;
}

int record_row_get(struct store *store, int64_t volume, const char *path, int64_t last_epoch,
                   struct stored_record *out_record, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		store, &query,
		"SELECT status, kind, mime_type, title, caption, sources, key, ino, mode, size, "
		"sha256,"
		" inline, offered, created_at, author, told, gone, max(epoch) FROM layer l"
		" CROSS JOIN record r ON r.volume = l.source AND r.path = ?2 AND r.epoch = (SELECT"
		" max(epoch) FROM record WHERE volume = l.source AND path = ?2 AND epoch <= "
		"min(l.upto, ?3))"
		" WHERE l.volume = ?1",
		DB_ARGS(db_int(volume), db_name(path), db_int(last_epoch)), err);
	if (rc <= 0)
		return rc;
	sqlite3_stmt *row = query.row;
	struct record_row record = {
		.status = db_column_text(row, 0),
		.kind = db_column_text(row, 1),
		.mime_type = db_column_text(row, 2),
		.title = db_column_text(row, 3),
		.caption = db_column_text(row, 4),
		.sources = db_column_text(row, 5),
		.key = db_column_count(row, 6),
		.ino = db_column_count(row, 7),
		.mode = (uint32_t)db_column_count(row, 8),
		.size = db_column_count(row, 9),
		.hashed = sqlite3_column_bytes(row, 10) == sizeof(record.sha256),
		.is_inline = sqlite3_column_int(row, 11),
		.was_published = sqlite3_column_int(row, 12),
		.created_at = sqlite3_column_int64(row, 13),
		.author = sqlite3_column_int64(row, 14),
		.event_digest = sqlite3_column_int64(row, 15),
	};
	if (record.hashed)
		memcpy(record.sha256, sqlite3_column_blob(row, 10), sizeof(record.sha256));
	int64_t epoch = sqlite3_column_int64(row, 17);
	bool exists = epoch && !sqlite3_column_int(row, 16);
	return stored_record_set(out_record, epoch, exists ? &record : NULL) ? 0 : error_oom(err);
}

void stored_record_free(struct stored_record *record)
{
	buffer_free(&record->strings);
}

/* Without statistics SQLite would rather scan the primary key, which holds every column. */
#define PATHS_OF_INODE                                                                             \
	"SELECT r.path FROM layer l CROSS JOIN record r INDEXED BY record_by_ino"                  \
	" ON r.volume = l.source AND r.ino = ?2 WHERE l.volume = ?1"

int record_paths(struct store *store, int64_t volume, uint64_t ino, struct buffer *out_paths,
                 struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		store, &query,
		ino ? "SELECT path FROM latest_record WHERE viewer = ?1 AND +ino = ?2"
		      " AND path IN (" PATHS_OF_INODE ")"
		    : "SELECT path FROM latest_record WHERE viewer = ? AND gone = ?",
		DB_ARGS(db_int(volume), db_count(ino)), err);
	for (; rc > 0; rc = db_next(query.row, err)) {
		const char *path = db_column_text(query.row, 0) ?: "";
		buffer_add_string(out_paths, path);
	}
	if (rc < 0)
		return rc;
	return out_paths->failed ? error_oom(err) : 0;
}

void command_row_put(struct store *store, int64_t volume, int64_t id, const char *text)
{
	committer_add(store->committer, "INSERT OR REPLACE INTO command VALUES (?, ?, ?)",
	              DB_ARGS(db_int(volume), db_int(id), db_text(text)));
}

int command_row_get(struct store *store, int64_t volume, int64_t id, struct buffer *out_text,
                    struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		store, &query,
		"SELECT text FROM layer l CROSS JOIN command c ON c.volume = l.source"
		" AND c.id = ?2 WHERE l.volume = ?1",
		DB_ARGS(db_int(volume), db_int(id)), err);
	if (rc <= 0)
		return rc;
	const char *text = db_column_text(query.row, 0) ?: "";
	return buffer_printf(out_text, "%s", text) ? 0 : error_oom(err);
}

#define SELECT_ARTIFACTS                                                                           \
	"SELECT artifact_id, mime_type, sha256, status, job_id, path, kind, iif(shown IS NULL, "   \
	"NULL, exact_path),"                                                                       \
	" size_bytes, title, caption, inline, created_at, command, sources FROM artifact_detail"

/* SQLite gives NULL for the columns that a statement doesn't have. */
static int visit_artifacts(struct store *store, const char *sql, const struct db_value *args,
                           artifact_visitor *visit, void *context, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query, sql, args, err);
	while (rc > 0) {
		struct artifact_row artifact = {
			.artifact_id = db_column_text(query.row, 0),
			.mime_type = db_column_text(query.row, 1),
			.sha256 = db_column_text(query.row, 2),
			.status = db_column_text(query.row, 3),
			.job_id = db_column_text(query.row, 4),
			.path = db_column_text(query.row, 5),
			.kind = db_column_text(query.row, 6),
			.exact_path = db_column_text(query.row, 7),
			.size_bytes = sqlite3_column_int64(query.row, 8),
			.title = db_column_text(query.row, 9),
			.caption = db_column_text(query.row, 10),
			.is_inline = sqlite3_column_int(query.row, 11),
			.created_at = db_column_text(query.row, 12),
			.command = db_column_text(query.row, 13),
			.sources = db_column_text(query.row, 14),
		};
		rc = visit(context, &artifact, err);
		if (rc >= 0)
			rc = db_next(query.row, err);
	}
	return rc;
}

/* Layers are sorted together, so a page ends where the first of them has given a page's worth. */
static int find_page_end(struct store *store, const struct artifact_walk *walk,
                         const struct buffer *cursor, struct buffer *out_end, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		store, &query,
		"SELECT min((SELECT path FROM record WHERE volume = source AND path > ?2"
		" ORDER BY path LIMIT 1 OFFSET ?3)), max((SELECT max(path) FROM record"
		" WHERE volume = source AND path > ?2)) FROM layer WHERE volume = ?1",
		DB_ARGS(db_int(walk->job), db_name(buffer_text(cursor)), db_count(walk->stride)),
		err);
	if (rc <= 0)
		return rc;
	const char *end = db_column_text(query.row, 0) ?: db_column_text(query.row, 1);
	if (!end)
		return 0;
	return buffer_append(out_end, end, strlen(end)) ? 1 : error_oom(err);
}

int artifact_rows_next(struct store *store, const struct artifact_walk *walk, struct buffer *cursor,
                       artifact_visitor *visit, void *context, struct error *err)
{
	AUTO_BUFFER struct buffer after = *cursor;
	*cursor = (struct buffer){ 0 };
	int rc = find_page_end(store, walk, &after, cursor, err);
	if (rc <= 0)
		return rc;
	rc = visit_artifacts(
		store,
		SELECT_ARTIFACTS
		" WHERE viewer = ? AND exact_path > ? AND exact_path <= ?"
		" AND (?4 IS NULL OR path GLOB ?4 OR title GLOB ?4) ORDER BY exact_path",
		DB_ARGS(db_int(walk->job), db_name(buffer_text(&after)), db_name(cursor->data),
	                db_text(walk->glob)),
		visit, context, err);
	return rc ?: 1;
}

int artifact_row_get(struct store *store, int64_t job, const char *artifact_id, uint64_t key,
                     artifact_visitor *visit, void *context, struct error *err)
{
	return visit_artifacts(
		store,
		SELECT_ARTIFACTS
		" WHERE viewer = ?1 AND artifact_id = ?2 AND exact_path IN (SELECT r.path"
		" FROM layer l CROSS JOIN record r INDEXED BY record_by_key"
		" ON r.volume = l.source AND r.key = ?3 WHERE l.volume = ?1) LIMIT 1",
		DB_ARGS(db_int(job), db_text(artifact_id), db_count(key)), visit, context, err);
}

int artifact_row_of_inode(struct store *store, int64_t volume, uint64_t ino,
                          artifact_visitor *visit, void *context, struct error *err)
{
	return visit_artifacts(
		store,
		"SELECT 'art_' || nonce || printf('%016x', key), mime_type, lower(hex(sha256)), "
		"r.status"
		" FROM job j CROSS JOIN latest_record r WHERE viewer = ?1 AND +ino = ?2"
		" AND path IN (" PATHS_OF_INODE ")"
		" AND j.volume = ifnull((SELECT job FROM checkpoint WHERE volume = ?1), ?1) LIMIT "
		"1",
		DB_ARGS(db_int(volume), db_count(ino)), visit, context, err);
}
