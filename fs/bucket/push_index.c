/* Writing a job's index. It gets the rows that the job or one of its checkpoints shows, and nothing
 * else of the jobs that it started from. */
#include <endian.h>

#include "fs/bucket/push.h"
#include "fs/store/content/blob.h"
#include "fs/store/reader_pool.h"
#include "fs/store/tables/event_rows.h"

/* Selects first the epoch at which the row is replaced, and then the index's values. */
#define SELECT_VERSIONS(table, same, columns)                                                      \
	"SELECT (SELECT min((SELECT min(epoch) FROM " table                                        \
	" n WHERE n.volume = m.source AND " same                                                   \
	" AND n.epoch > r.epoch AND n.epoch <= m.upto)) FROM layer m WHERE m.volume = l.volume),"  \
	" l.volume = ?2, epoch, gone, " columns " FROM layer l CROSS JOIN " table                  \
	" r ON r.volume = l.source AND r.epoch <= l.upto WHERE l.volume IN (?1, ?2)"

static const char *const versions[INDEX_KINDS] = {
	[INDEX_INODE] = SELECT_VERSIONS(
		"inode", "n.ino = r.ino",
		"ino, parent, mode, nlink, atime, mtime, ctime, iif(nlink, blob, NULL),"
		" state, cut, target, author, btime"),
	[INDEX_XATTRS] = SELECT_VERSIONS("xattrs", "n.ino = r.ino", "ino, data"),
	[INDEX_ENTRY] = SELECT_VERSIONS("entry", "n.parent = r.parent AND n.id = r.id",
	                                "parent, id, name, ino"),
	[INDEX_RECORD] = SELECT_VERSIONS(
		"record", "n.path = r.path",
		"path, key, ino, mode, size, sha256, status, kind, mime_type, title,"
		" caption, inline, created_at, author, sources, told, offered"),
};

typedef void version_visitor(void *context, enum index_kind kind, const struct db_value *values);

static void read_values(sqlite3_stmt *row, int first, struct db_value *values)
{
	for (int column = first; column < sqlite3_column_count(row); column++) {
		int type = sqlite3_column_type(row, column);
		if (type == SQLITE_NULL || type == SQLITE_INTEGER) {
			*values++ = (struct db_value){ type == SQLITE_NULL ? DB_NULL : DB_INTEGER,
				                       sqlite3_column_int64(row, column) };
		} else {
			const void *bytes = sqlite3_column_blob(row, column);
			*values++ =
				db_bytes(bytes ?: "", (size_t)sqlite3_column_bytes(row, column));
		}
	}
	*values = (struct db_value){ DB_END };
}

/* Whether the job, or one of its checkpoints, shows this version of a row. */
static bool is_shown(const struct job_push *job_push, sqlite3_stmt *row)
{
	const int64_t *epochs = BUFFER_ITEMS(&job_push->epochs, int64_t);
	size_t count = BUFFER_COUNT(&job_push->epochs, int64_t);
	size_t first =
		LOWER_BOUND(at, count, epochs[at] < sqlite3_column_int64(row, 1 + ROW_EPOCH));
	return sqlite3_column_type(row, 0) == SQLITE_NULL ||
	       (first < count && epochs[first] < sqlite3_column_int64(row, 0));
}

static int visit_versions(const struct job_push *job_push, enum index_kind kind,
                          version_visitor *visit, void *context, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	struct db_value values[INDEX_VALUES_MAX];
	int rc = store_query_first(job_push->remote->store, &query, versions[kind],
	                           DB_ARGS(db_int(job_push->job), db_int(job_push->logs)), err);
	for (; rc > 0; rc = db_next(query.row, err)) {
		if (!is_shown(job_push, query.row))
			continue;
		read_values(query.row, 1, values);
		visit(context, kind, values);
	}
	return rc;
}

static void add_id(struct buffer *ids, const struct db_value *value)
{
	if (value->number)
		buffer_append(ids, &value->number, sizeof(int64_t));
}

static void add_references(void *context, enum index_kind kind, const struct db_value *values)
{
	struct job_push *job_push = context;
	add_id(&job_push->authors, &values[kind == INDEX_INODE ? INODE_AUTHOR : RECORD_AUTHOR]);
	if (kind == INDEX_INODE)
		add_id(&job_push->reachable.lists, &values[INODE_BLOB]);
}

int job_push_scan(struct job_push *job_push, struct error *err)
{
	struct store *store = job_push->remote->store;
	int rc = rows_collect(store,
	                      "SELECT epoch FROM checkpoint c CROSS JOIN volume v ON v.id = "
	                      "c.volume WHERE job = ?",
	                      DB_ARGS(db_int(job_push->job)), &job_push->epochs, err);
	ids_sort_unique(&job_push->epochs);
	if (rc < 0)
		return rc;
	rc = visit_versions(job_push, INDEX_INODE, add_references, job_push, err);
	rc = rc ?: visit_versions(job_push, INDEX_RECORD, add_references, job_push, err);
	ids_sort_unique(&job_push->authors);
	if (rc < 0)
		return rc;
	if (job_push->authors.failed)
		return error_oom(err);
	return reachable_query(store, NULL, NULL, &job_push->reachable, err);
}

void job_push_free(struct job_push *job_push)
{
	buffer_free(&job_push->epochs);
	buffer_free(&job_push->authors);
	reachable_free(&job_push->reachable);
	buffer_free(&job_push->places);
	buffer_free(&job_push->packs);
	buffer_free(&job_push->reused);
}

static void put_row(void *writer, enum index_kind kind, const struct db_value *values)
{
	index_put(writer, kind, values);
}

static int put_selected(struct store *store, struct index_writer *writer, enum index_kind kind,
                        const char *sql, const struct db_value *args, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	struct db_value values[INDEX_VALUES_MAX];
	int rc = store_query_first(store, &query, sql, args, err);
	for (; rc > 0; rc = db_next(query.row, err)) {
		read_values(query.row, 0, values);
		index_put(writer, kind, values);
	}
	return rc;
}

#define INDEX_VOLUME_COLUMNS                                                                       \
	"epoch, next_id, bytes, files, name_bytes, file_names, cut_names, history_bytes,"          \
	" max_bytes, max_file_bytes, max_files, NULL, artifacts_dir"

static int put_job(const struct job_push *job_push, struct index_writer *writer, struct error *err)
{
	struct store *store = job_push->remote->store;
	const struct db_value *job = DB_ARGS(db_int(job_push->job));
	int rc = put_selected(
		store, writer, INDEX_JOB,
		"SELECT j.name, nonce, token, t.name, status, end_reason, error, exit_code, "
		"created_at,"
		" finished_at, policy_hash, command, labels, usage, policy, image_name, template"
		" FROM job j"
		" CROSS JOIN volume v ON v.id = j.volume CROSS JOIN tenant t ON t.id = v.tenant"
		" WHERE j.volume = ?",
		job, err);
	if (rc < 0)
		return rc;
	rc = put_selected(store, writer, INDEX_VOLUME,
	                  "SELECT kind, NULL, NULL, " INDEX_VOLUME_COLUMNS
	                  " FROM volume WHERE id IN (?, ?) ORDER BY kind",
	                  DB_ARGS(db_int(job_push->job), db_int(job_push->logs)), err);
	if (rc < 0)
		return rc;
	return put_selected(store, writer, INDEX_VOLUME,
	                    "SELECT 3, number, previous, " INDEX_VOLUME_COLUMNS " FROM checkpoint c"
	                    " LEFT JOIN volume v ON v.id = c.volume WHERE job = ? ORDER "
	                    "BY c.volume",
	                    job, err);
}

static void put_chunks(const struct job_push *job_push, struct index_writer *writer)
{
	BUFFER_EACH (struct remote_place_row, place, &job_push->places) {
		const struct pack_name *pack = BUFFER_FIND(&job_push->packs, struct pack_name,
		                                           &place->pack, pack_name_compare);
		index_put(writer, INDEX_CHUNK,
		          DB_ARGS(db_int(place->chunk.id), db_bytes(place->sha256, SHA256_BYTES),
		                  db_bytes(place->chunk.hash, XXH3_BYTES),
		                  db_count(place->chunk.size), db_int(place->chunk.codec),
		                  db_count(place->chunk.stored_size),
		                  db_int(pack - BUFFER_ITEMS(&job_push->packs, struct pack_name)),
		                  db_count(place->offset)));
	}
}

static int put_list(struct store *store, struct index_writer *writer, int64_t id, struct error *err)
{
	AUTO_BUFFER struct buffer items = { 0 }, encoded = { 0 };
	struct object list;
	int rc = list_get(store, id, &list, &items, err);
	if (rc < 0)
		return rc;
	BUFFER_EACH (struct list_item, item, &items) {
		uint32_t numbers[] = { htole32(item->start), htole32(item->size),
			               htole32(item->skip) };
		buffer_append(&encoded, numbers, sizeof(numbers));
		buffer_append(&encoded, &(uint64_t){ htole64((uint64_t)item->id) },
		              sizeof(uint64_t));
	}
	index_put(writer, INDEX_LIST,
	          DB_ARGS(db_int(id), db_int(list.depth), db_count(list.size),
	                  db_bytes(list.hashed ? list.hash : NULL, SHA256_BYTES),
	                  db_bytes(buffer_text(&encoded), encoded.size)));
	return encoded.failed ? error_oom(err) : 0;
}

static int put_events(struct store *store, struct index_writer *writer, int64_t job,
                      struct error *err)
{
	for (struct event_position end = { 0 };;) {
		AUTO_BUFFER struct buffer lines = { 0 };
		int rc = event_rows_past_id(store, job, end.id, &lines, &end, err);
		if (rc <= 0)
			return rc;
		index_put(writer, INDEX_EVENTS, DB_ARGS(db_bytes(buffer_text(&lines), lines.size)));
	}
}

static int put_command(const struct job_push *job_push, struct index_writer *writer, int64_t id,
                       struct error *err)
{
	return put_selected(
		job_push->remote->store, writer, INDEX_COMMAND,
		"SELECT id, text FROM layer l CROSS JOIN command c ON c.volume = l.source"
		" AND c.id = ?2 WHERE l.volume = ?1 LIMIT 1",
		DB_ARGS(db_int(job_push->job), db_int(id)), err);
}

int job_push_write_index(const struct job_push *job_push, struct index_writer *writer,
                         struct error *err)
{
	struct store *store = job_push->remote->store;
	int rc = put_job(job_push, writer, err);
	if (rc < 0)
		return rc;
	put_chunks(job_push, writer);
	BUFFER_EACH (int64_t, list, &job_push->reachable.lists)
		rc = rc ?: put_list(store, writer, *list, err);
	BUFFER_EACH (int64_t, author, &job_push->authors)
		rc = rc ?: put_command(job_push, writer, *author, err);
	for (enum index_kind kind = INDEX_INODE; kind <= INDEX_RECORD; kind++)
		rc = rc ?: visit_versions(job_push, kind, put_row, writer, err);
	if (rc < 0)
		return rc;
	rc = put_events(store, writer, job_push->job, err);
	if (rc < 0)
		return rc;
	rc = put_selected(store, writer, INDEX_COMMAND_PATHS,
	                  "SELECT number, hashes FROM command_paths WHERE job = ?",
	                  DB_ARGS(db_int(job_push->job)), err);
	return rc ?: index_finish(writer, err);
}
