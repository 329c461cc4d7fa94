#include "fs/store/tables/history_rows.h"

#include "fs/store/committer.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

/* Every read looks in every layer. So a fork that would have more than LAYERS_MAX copies the rows
 * of all but the oldest LAYERS_KEPT, which costs what its ancestors have changed since those. */
enum {
	LAYERS_MAX = 8,
	LAYERS_KEPT = 4
};

void checkpoint_volume_row_put(struct batch *batch, const struct volume_row *view, int64_t source)
{
	volume_row_put(batch, view);
	batch_add(batch,
	          "INSERT INTO layer SELECT ?, source, min(upto, ?) FROM layer WHERE volume = ?",
	          DB_ARGS(db_int(view->id), db_int(view->epoch), db_int(source)));
}

void checkpoint_row_put(struct batch *batch, const struct checkpoint_row *checkpoint)
{
	batch_add(batch, "INSERT OR REPLACE INTO checkpoint VALUES (?, ?, ?, ?, ?)",
	          DB_ARGS(db_int(checkpoint->job), db_int(checkpoint->number),
	                  db_id(checkpoint->volume), db_int(checkpoint->previous),
	                  db_id(checkpoint->root)));
}

void checkpoint_row_drop(struct batch *batch, int64_t job, uint32_t number)
{
	batch_add(batch,
	          number == 0 ? "UPDATE checkpoint SET (volume, root) = (NULL, NULL)"
	                        " WHERE job = ? AND number = ?"
	                      : "DELETE FROM checkpoint WHERE job = ? AND number = ?",
	          DB_ARGS(db_int(job), db_int(number)));
}

#define SELECT_CHECKPOINT "SELECT job, number, previous, volume, root FROM checkpoint WHERE "

static int find_checkpoint(struct store *store, const char *sql, const struct db_value *args,
                           struct checkpoint_row *out_row, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query, sql, args, err);
	if (rc > 0)
		*out_row = (struct checkpoint_row){ sqlite3_column_int64(query.row, 0),
			                            (uint32_t)db_column_count(query.row, 1),
			                            (uint32_t)db_column_count(query.row, 2),
			                            sqlite3_column_int64(query.row, 3),
			                            sqlite3_column_int64(query.row, 4) };
	return rc;
}

int checkpoint_row_from(struct store *store, int64_t job, int64_t number,
                        struct checkpoint_row *out_row, struct error *err)
{
	int rc = checkpoint_row_any_from(store, job, number, out_row, err);
	return rc > 0 && out_row->number & CHECKPOINT_AT_START ? 0 : rc;
}

int checkpoint_row_any_from(struct store *store, int64_t job, int64_t number,
                            struct checkpoint_row *out_row, struct error *err)
{
	return find_checkpoint(store, SELECT_CHECKPOINT "job = ? AND number >= ? ORDER BY number",
	                       DB_ARGS(db_int(job), db_int(number)), out_row, err);
}

int checkpoint_row_newest(struct store *store, int64_t job, struct checkpoint_row *out_row,
                          struct error *err)
{
	return find_checkpoint(
		store, SELECT_CHECKPOINT "job = ? AND number < ? ORDER BY +volume DESC LIMIT 1",
		DB_ARGS(db_int(job), db_int(CHECKPOINT_AT_START)), out_row, err);
}

int checkpoint_row_of(struct store *store, int64_t volume, struct checkpoint_row *out_row,
                      struct error *err)
{
	return find_checkpoint(store, SELECT_CHECKPOINT "volume = ?", DB_ARGS(db_int(volume)),
	                       out_row, err);
}

void command_paths_put(struct batch *batch, int64_t job, uint32_t number,
                       const struct buffer *hashes)
{
	if (hashes->failed)
		batch_set_failed(batch);
	batch_add(
		batch, "INSERT OR REPLACE INTO command_paths VALUES (?, ?, ?)",
		DB_ARGS(db_int(job), db_int(number), db_bytes(buffer_text(hashes), hashes->size)));
}

int command_paths_get(struct store *store, int64_t job, uint32_t number, struct buffer *out_hashes,
                      struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query,
	                           "SELECT hashes FROM command_paths WHERE job = ? AND number = ?",
	                           DB_ARGS(db_int(job), db_int(number)), err);
	if (rc <= 0)
		return rc;
	const void *hashes = sqlite3_column_blob(query.row, 0);
	size_t size = (size_t)sqlite3_column_bytes(query.row, 0);
	return buffer_append(out_hashes, hashes ?: "", size) ? 1 : error_oom(err);
}

int history_blobs(struct store *store, int64_t volume, struct buffer *out_blobs, struct error *err)
{
	return rows_collect(store,
	                    "SELECT blob FROM layer l CROSS JOIN inode i ON i.volume = l.source"
	                    " WHERE l.volume = ?1 AND i.epoch <= l.upto AND blob IS NOT NULL"
	                    " EXCEPT SELECT blob FROM latest_inode WHERE viewer = ?1",
	                    DB_ARGS(db_int(volume)), out_blobs, err);
}

/* The layers of the fork ?1 beyond its oldest ?2. A volume's id is higher than those of the volumes
 * that it came from. */
#define NEWER_LAYERS                                                                               \
	"(SELECT source FROM layer WHERE volume = ?1 AND source != ?1 ORDER BY source LIMIT -1 "   \
	"OFFSET ?2)"
#define COPY_ROWS(table, columns)                                                                  \
	"INSERT INTO " table " SELECT ?1, " columns " FROM latest_" table                          \
	" WHERE viewer = ?1 AND volume IN " NEWER_LAYERS

static int merge_layers(struct db *db, int64_t fork, struct error *err)
{
	static const char *const steps[] = {
		COPY_ROWS("inode",
		          "ino, epoch, gone, parent, mode, uid, gid, nlink, size, allocated,"
		          " atime, mtime, ctime, blob, state, cut, target, by_host, device, author,"
		          " btime"),
		COPY_ROWS("xattrs", "ino, epoch, gone, data"),
		COPY_ROWS("entry", "parent, id, epoch, gone, name, ino"),
		COPY_ROWS("record",
		          "path, epoch, gone, shown, key, ino, mode, size, sha256, status, kind,"
		          " mime_type, title, caption, inline, created_at, author, sources, told, "
		          "offered"),
		"INSERT OR IGNORE INTO command SELECT ?1, id, text FROM command WHERE volume "
		"IN " NEWER_LAYERS " AND id IN (SELECT author FROM inode WHERE volume = ?1"
		" UNION SELECT author FROM record WHERE volume = ?1)",
		"DELETE FROM layer WHERE volume = ?1 AND source IN " NEWER_LAYERS,
		"UPDATE volume SET stale = 1 WHERE id = ?1 AND ?2", /* for the tombstones */
	};
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(steps); i++)
		rc = db_run(db, steps[i], DB_ARGS(db_int(fork), db_int(LAYERS_KEPT)), err);
	return rc;
}

struct fork_args {
	const struct volume_row *fork;
	int64_t source;
};

static int insert_fork(struct db *db, void *context, struct error *err)
{
	const struct fork_args *fork_args = context;
	struct volume_row view = *fork_args->fork;
	view.epoch--; /* until its first commit, it is in its source's last epoch */
	struct batch batch = { 0 };
	checkpoint_volume_row_put(&batch, &view, fork_args->source);
	int rc = batch_run(&batch, db, err);
	buffer_free(&batch.statements);
	if (rc < 0)
		return rc;
	int layers = sqlite3_changes(db_handle(db));
	if (layers == 0)
		return error_msg(err, ENOENT, "it was removed");
	return layers < LAYERS_MAX ? 0 : merge_layers(db, view.id, err);
}

static int commit_fork(struct db *db, void *context, struct error *err)
{
	return db_transaction_unsynced(db, insert_fork, context, err);
}

int fork_row_put_now(struct store *store, const struct volume_row *fork, int64_t source,
                     struct error *err)
{
	return committer_run(store->committer, commit_fork, &(struct fork_args){ fork, source },
	                     err);
}
