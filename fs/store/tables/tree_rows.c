#include "fs/store/tables/tree_rows.h"

#include <inttypes.h>
#include <stdio.h>

#include "fs/store/committer.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

/* A file that was being written has the size of the content that it is known to have had.
 * Format 1 kept no birth time, but reading never moves `atime`: that is the birth unless it was
 * set. */
#define INODE_COLUMNS                                                                              \
	"i.ino, i.parent, mode, uid, gid, nlink,"                                                  \
	" iif(state = 1, ifnull((SELECT size FROM list WHERE id = blob), 0), size),"               \
	" allocated, atime, mtime, ctime, blob, state, cut, target, by_host, device, author,"      \
	" (SELECT data FROM latest_xattrs x WHERE x.viewer = i.viewer AND x.ino = i.ino),"         \
	" ifnull(btime, min(atime, ctime))"
enum {
	INODE_COLUMN_COUNT = 20
};

static struct db_value db_owner(uint32_t id)
{
	return db_int(id == JOB_OWNER ? -1 : (int64_t)id);
}

/* Whether the id dates from an earlier epoch. If not, no earlier row exists that a tombstone would
 * have to hide. */
static bool is_from_earlier(const struct volume_row *volume, uint64_t id)
{
	return id < volume->first_id;
}

void volume_row_put(struct batch *batch, const struct volume_row *volume)
{
	batch_add(batch,
	          "INSERT INTO volume VALUES (?1, ?2, ?3, 0, 0, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11,"
	          " ?12, ?13, ?14, ?15, ?16, ?17) ON CONFLICT DO UPDATE SET (epoch, first_id,"
	          " next_id, exact, bytes, files, name_bytes, file_names, cut_names, history_bytes,"
	          " artifacts_dir) = (?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?17)",
	          DB_ARGS(db_int(volume->id), db_int(volume->tenant), db_int(volume->kind),
	                  db_int(volume->epoch), db_count(volume->first_id),
	                  db_count(volume->next_id), db_int(volume->exact), db_count(volume->bytes),
	                  db_count(volume->files), db_count(volume->name_bytes),
	                  db_count(volume->file_names), db_count(volume->incomplete_names),
	                  db_count(volume->history_bytes), db_count(volume->quotas.bytes),
	                  db_count(volume->quotas.file_bytes), db_count(volume->quotas.files),
	                  db_text(*volume->artifacts_dir ? volume->artifacts_dir : NULL)));
}

#define DROP_VOLUME "UPDATE volume SET dead = 1 WHERE id = ? AND NOT dead"

void volume_row_drop(struct batch *batch, int64_t volume)
{
	batch_add(batch, DROP_VOLUME, DB_ARGS(db_int(volume)));
}

int volume_row_drop_now(struct store *store, int64_t volume, struct error *err)
{
	return committer_delete_now(store->committer, DROP_VOLUME, volume, err);
}

void volume_rows_drop_unowned(struct store *store, int64_t last_id)
{
	committer_add(
		store->committer,
		"UPDATE volume SET dead = 1 WHERE id <= ? AND NOT dead AND id NOT IN"
		" (SELECT volume FROM job UNION SELECT logs FROM job UNION SELECT volume FROM space"
		" UNION SELECT root FROM job WHERE root UNION SELECT volume FROM image_layer"
		" UNION SELECT volume FROM checkpoint WHERE volume"
		" UNION SELECT root FROM checkpoint WHERE root)",
		DB_ARGS(db_int(last_id)));
}

/* An upsert, since REPLACE wouldn't fire the trigger that counts a blob's references. */
void inode_row_put(struct batch *batch, const struct volume_row *volume,
                   const struct inode_row *inode)
{
	batch_add(batch,
	          "INSERT INTO inode VALUES (?1, ?2, ?3, 0, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12,"
	          " ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21) ON CONFLICT DO UPDATE SET"
	          " (parent, mode, uid, gid, nlink, size, allocated, atime, mtime, ctime, blob,"
	          " state, cut, by_host, author, btime) ="
	          " (?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?18, ?20, ?21)",
	          DB_ARGS(db_int(volume->id), db_count(inode->ino), db_int(volume->epoch),
	                  db_count(inode->parent), db_int(inode->mode), db_owner(inode->uid),
	                  db_owner(inode->gid), db_int(inode->nlink), db_count(inode->size),
	                  db_count(inode->allocated), db_int(inode->atime), db_int(inode->mtime),
	                  db_int(inode->ctime), db_id(inode->blob), db_int(inode->state),
	                  db_int(inode->incomplete), db_name(inode->target), db_int(inode->by_host),
	                  db_int(inode->device), db_id(inode->author), db_id(inode->btime)));
}

void inode_row_put_xattrs(struct batch *batch, const struct volume_row *volume,
                          const struct inode_row *inode)
{
	batch_add(batch,
	          inode->xattrs || is_from_earlier(volume, inode->ino)
	                  ? "INSERT OR REPLACE INTO xattrs VALUES (?1, ?2, ?3, ?4 IS NULL, ?4)"
	                  : "DELETE FROM xattrs WHERE volume = ? AND ino = ? AND epoch = ? AND ? "
	                    "IS NULL",
	          DB_ARGS(db_int(volume->id), db_count(inode->ino), db_int(volume->epoch),
	                  db_bytes(inode->xattrs, inode->xattrs_size)));
}

#define INSERT_TOMBSTONES "INSERT INTO inode (volume, ino, epoch, gone) "
#define IF_IT_HAS_A_ROW                                                                            \
	" ON CONFLICT DO UPDATE SET (gone, nlink, blob, state) = (1, NULL, NULL, NULL)"

void inode_row_drop(struct batch *batch, const struct volume_row *volume, uint64_t ino)
{
	batch_add(batch,
	          is_from_earlier(volume, ino)
	                  ? INSERT_TOMBSTONES "VALUES (?, ?, ?, 1)" IF_IT_HAS_A_ROW
	                  : "DELETE FROM inode WHERE volume = ? AND ino = ? AND epoch = ?",
	          DB_ARGS(db_int(volume->id), db_count(ino), db_int(volume->epoch)));
}

void inode_rows_drop_unlinked(struct batch *batch, const struct volume_row *volume)
{
	const struct db_value *args = DB_ARGS(db_int(volume->id), db_int(volume->epoch));
	batch_add(batch,
	          "INSERT OR REPLACE INTO xattrs SELECT ?1, ino, ?2, 1, NULL FROM latest_inode"
	          " WHERE viewer = ?1 AND nlink = 0",
	          args);
	batch_add(batch,
	          INSERT_TOMBSTONES "SELECT ?1, ino, ?2, 1 FROM latest_inode"
	                            " WHERE viewer = ?1 AND nlink = 0" IF_IT_HAS_A_ROW,
	          args);
	batch_add(batch, "UPDATE volume SET stale = stale + 1 WHERE id = ? AND changes() > 0",
	          DB_ARGS(db_int(volume->id)));
}

void entry_row_put(struct batch *batch, const struct volume_row *volume,
                   const struct entry_row *entry)
{
	batch_add(batch, "INSERT OR REPLACE INTO entry VALUES (?, ?, ?, ?, 0, ?, ?)",
	          DB_ARGS(db_int(volume->id), db_count(entry->parent), db_count(entry->id),
	                  db_int(volume->epoch), db_name(entry->name), db_count(entry->ino)));
}

void entry_row_drop(struct batch *batch, const struct volume_row *volume,
                    const struct entry_row *entry)
{
	batch_add(batch,
	          is_from_earlier(volume, entry->id)
	                  ? "INSERT OR REPLACE INTO entry VALUES (?, ?, ?, ?, 1, NULL, NULL)"
	                  : "DELETE FROM entry WHERE volume = ? AND parent = ? AND id = ? AND "
	                    "epoch = ?",
	          DB_ARGS(db_int(volume->id), db_count(entry->parent), db_count(entry->id),
	                  db_int(volume->epoch)));
}

int volume_row_last_id(struct store *store, int64_t *out_id, struct error *err)
{
	AUTO_STORE_READER struct store_reader *reader = NULL;
	int rc = store_reader_acquire(store, &reader, err);
	if (rc != 0)
		return rc;
	return db_integer(reader->db, "SELECT max(id) FROM volume", NULL, out_id, err);
}

int volume_row_has_unfinalized(struct store *store, int64_t volume, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	return store_query_first(store, &query,
	                         "SELECT 1 FROM inode INDEXED BY inode_unsettled"
	                         " WHERE volume = ? AND (state != 0 OR nlink = 0)",
	                         DB_ARGS(db_int(volume)), err);
}

int volume_row_had_xattrs(struct store *store, int64_t volume, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	return store_query_first(store, &query,
	                         "SELECT 1 FROM layer l CROSS JOIN xattrs x ON x.volume = l.source"
	                         " WHERE l.volume = ?",
	                         DB_ARGS(db_int(volume)), err);
}

/* Selects the named inodes of the volume ?1 that meet the condition of a partial index. */
#define SELECT_INOS(index, condition)                                                              \
	"SELECT ino FROM latest_inode WHERE viewer = ?1 AND +(" condition ") AND nlink > 0"        \
	" AND ino IN (SELECT ino FROM layer l CROSS JOIN inode i INDEXED BY " index                \
	" ON i.volume = l.source WHERE l.volume = ?1 AND (" condition "))"

int inode_rows_unfinalized(struct store *store, int64_t volume, struct buffer *out_inos,
                           struct error *err)
{
	return rows_collect(store, SELECT_INOS("inode_unsettled", "state != 0 OR nlink = 0"),
	                    DB_ARGS(db_int(volume)), out_inos, err);
}

int inode_rows_sandbox_owned(struct store *store, int64_t volume, struct buffer *out_inos,
                             struct error *err)
{
	return rows_collect(
		store,
		SELECT_INOS("inode_sandbox_owned", "uid >> 16 = 0xfffe OR gid >> 16 = 0xfffe"),
		DB_ARGS(db_int(volume)), out_inos, err);
}

int volume_row_get(struct store *store, int64_t id, struct volume_row *out_volume,
                   struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		store, &query,
		"SELECT tenant, kind, epoch, first_id, next_id, exact, bytes, files, name_bytes,"
		" file_names, cut_names, history_bytes, max_bytes, max_file_bytes, max_files,"
		" artifacts_dir FROM volume WHERE id = ? AND NOT dead",
		DB_ARGS(db_int(id)), err);
	if (rc <= 0)
		return rc < 0 ? rc : error_msg(err, ESTALE, "the store has no volume %" PRId64, id);
	*out_volume = (struct volume_row){
		.id = id,
		.tenant = sqlite3_column_int64(query.row, 0),
		.kind = sqlite3_column_int(query.row, 1),
		.epoch = sqlite3_column_int64(query.row, 2),
		.first_id = db_column_count(query.row, 3),
		.next_id = db_column_count(query.row, 4),
		.exact = db_column_count(query.row, 5),
		.bytes = db_column_count(query.row, 6),
		.files = db_column_count(query.row, 7),
		.name_bytes = db_column_count(query.row, 8),
		.file_names = db_column_count(query.row, 9),
		.incomplete_names = db_column_count(query.row, 10),
		.history_bytes = db_column_count(query.row, 11),
		.quotas = { db_column_count(query.row, 12), db_column_count(query.row, 13),
		            db_column_count(query.row, 14) },
	};
	(void)snprintf(out_volume->artifacts_dir, sizeof(out_volume->artifacts_dir), "%s",
	               db_column_text(query.row, 15) ?: "");
	return 0;
}

static int visit_row(sqlite3_stmt *row, inode_visitor *visit, void *context, struct error *err)
{
	struct inode_row inode = {
		.ino = db_column_count(row, 0),
		.parent = db_column_count(row, 1),
		.mode = (uint32_t)db_column_count(row, 2),
		.uid = (uint32_t)db_column_count(row, 3),
		.gid = (uint32_t)db_column_count(row, 4),
		.nlink = (uint32_t)db_column_count(row, 5),
		.size = db_column_count(row, 6),
		.allocated = db_column_count(row, 7),
		.atime = sqlite3_column_int64(row, 8),
		.mtime = sqlite3_column_int64(row, 9),
		.ctime = sqlite3_column_int64(row, 10),
		.blob = sqlite3_column_int64(row, 11),
		.state = sqlite3_column_int(row, 12),
		.incomplete = sqlite3_column_int(row, 13),
		.target = (char *)db_column_text(row, 14),
		.by_host = sqlite3_column_int(row, 15),
		.device = (uint32_t)db_column_count(row, 16),
		.author = sqlite3_column_int64(row, 17),
		.xattrs = (char *)sqlite3_column_blob(row, 18),
		.xattrs_size = (uint32_t)sqlite3_column_bytes(row, 18),
		.btime = sqlite3_column_int64(row, 19),
	};
	if (sqlite3_column_count(row) == INODE_COLUMN_COUNT)
		return visit(context, NULL, &inode, err);
	struct entry_row entry = {
		.parent = db_column_count(row, INODE_COLUMN_COUNT),
		.id = db_column_count(row, INODE_COLUMN_COUNT + 1),
		.name = db_column_text(row, INODE_COLUMN_COUNT + 2),
		.ino = inode.ino,
	};
	if (!entry.name)
		return error_msg(err, EIO, "the store is damaged: an entry has no name");
	return visit(context, &entry, &inode, err);
}

static int visit_rows(struct store *store, const char *sql, const struct db_value *args,
                      inode_visitor *visit, void *context, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query, sql, args, err);
	while (rc > 0 && (rc = visit_row(query.row, visit, context, err)) >= 0)
		rc = db_next(query.row, err);
	return rc;
}

int inode_row_get(struct store *store, int64_t volume, uint64_t ino, inode_visitor *visit,
                  void *context, struct error *err)
{
	return visit_rows(store,
	                  "SELECT " INODE_COLUMNS
	                  " FROM latest_inode i WHERE viewer = ? AND ino = ? AND NOT gone",
	                  DB_ARGS(db_int(volume), db_count(ino)), visit, context, err);
}

int inode_rows_in(struct store *store, int64_t volume, uint64_t directory, inode_visitor *visit,
                  void *context, struct error *err)
{
	return visit_rows(store,
	                  "SELECT " INODE_COLUMNS ", e.parent, e.id, e.name FROM latest_entry e"
	                  " CROSS JOIN latest_inode i USING (viewer, ino)"
	                  " WHERE viewer = ? AND e.parent = ? AND NOT i.gone ORDER BY e.id",
	                  DB_ARGS(db_int(volume), db_count(directory)), visit, context, err);
}
