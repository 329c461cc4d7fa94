#include "fs/store/tree_rows.h"

#include <inttypes.h>
#include <string.h>

#include "fs/store/batch.h"
#include "fs/store/committer.h"
#include "fs/store/internal.h"
#include "fs/store/pins.h"
#include "fs/store/workbench.h"

#define INODE_COLUMNS                                                                              \
	"i.ino, i.parent, mode, uid, gid, nlink, size, allocated, atime, mtime, ctime, blob,"      \
	" state, cut, target, by_host, device, (SELECT data FROM xattrs x"                         \
	" WHERE x.volume = i.volume AND x.ino = i.ino ORDER BY x.epoch DESC LIMIT 1)"
enum {
	INODE_COLUMN_COUNT = 18
};

static struct db_value db_count(uint64_t number)
{
	return db_int((int64_t)number);
}

static struct db_value db_owner(uint32_t id)
{
	return db_int(id == JOB_OWNER ? -1 : (int64_t)id);
}

/* Names needn't be UTF-8, so they aren't TEXT. */
static struct db_value db_name(const char *name)
{
	return db_bytes(name, name ? strlen(name) : 0);
}

static uint64_t column_count(sqlite3_stmt *row, int column)
{
	return (uint64_t)sqlite3_column_int64(row, column);
}

void volume_row_put(struct batch *batch, const struct volume_row *volume)
{
	batch_add(batch,
	          "INSERT INTO volume (id, tenant, kind, epoch, next_id, bytes, files, name_bytes,"
	          " max_bytes, max_file_bytes, max_files)"
	          " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT DO UPDATE SET"
	          " (epoch, next_id, bytes, files, name_bytes) = (?4, ?5, ?6, ?7, ?8)",
	          DB_ARGS(db_int(volume->id), db_int(volume->tenant), db_int(volume->kind),
	                  db_int(volume->epoch), db_count(volume->next_id), db_count(volume->bytes),
	                  db_count(volume->files), db_count(volume->name_bytes),
	                  db_count(volume->quotas.bytes), db_count(volume->quotas.file_bytes),
	                  db_count(volume->quotas.files)));
}

#define DROP_VOLUME "UPDATE volume SET dead = 1 WHERE id = ?"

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
	committer_add(store->committer,
	              "UPDATE volume SET dead = 1 WHERE id <= ? AND id NOT IN"
	              " (SELECT volume FROM job UNION SELECT logs FROM job UNION SELECT volume "
	              "FROM space)",
	              DB_ARGS(db_int(last_id)));
}

/* An upsert, since REPLACE wouldn't fire the trigger that counts a blob's references. */
void inode_row_put(struct batch *batch, const struct volume_row *volume,
                   const struct inode_row *inode)
{
	batch_add(batch,
	          "INSERT INTO inode VALUES (?1, ?2, ?3, 0, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12,"
	          " ?13, ?14, ?15, ?16, ?17, ?18, ?19) ON CONFLICT DO UPDATE SET"
	          " (parent, mode, uid, gid, nlink, size, allocated, atime, mtime, ctime, blob,"
	          " state, cut, by_host) ="
	          " (?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?18)",
	          DB_ARGS(db_int(volume->id), db_count(inode->ino), db_int(volume->epoch),
	                  db_count(inode->parent), db_int(inode->mode), db_owner(inode->uid),
	                  db_owner(inode->gid), db_int(inode->nlink), db_count(inode->size),
	                  db_count(inode->allocated), db_int(inode->atime), db_int(inode->mtime),
	                  db_int(inode->ctime), db_id(inode->blob), db_int(inode->state),
	                  db_int(inode->cut), db_name(inode->target), db_int(inode->by_host),
	                  db_int(inode->device)));
}

void inode_row_put_xattrs(struct batch *batch, const struct volume_row *volume,
                          const struct inode_row *inode)
{
	batch_add(batch, "INSERT OR REPLACE INTO xattrs VALUES (?, ?, ?, ?)",
	          DB_ARGS(db_int(volume->id), db_count(inode->ino), db_int(volume->epoch),
	                  db_bytes(inode->xattrs, inode->xattrs_size)));
}

void inode_row_drop(struct batch *batch, const struct volume_row *volume, uint64_t ino)
{
	batch_add(batch, "DELETE FROM inode WHERE volume = ? AND ino = ? AND epoch = ?",
	          DB_ARGS(db_int(volume->id), db_count(ino), db_int(volume->epoch)));
}

void inode_rows_drop_unlinked(struct batch *batch, const struct volume_row *volume)
{
	batch_add(batch, "DELETE FROM inode WHERE volume = ? AND nlink = 0",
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
	          "DELETE FROM entry WHERE volume = ? AND parent = ? AND id = ? AND epoch = ?",
	          DB_ARGS(db_int(volume->id), db_count(entry->parent), db_count(entry->id),
	                  db_int(volume->epoch)));
	batch_add(batch,
	          entry->ino ? "DELETE FROM folder WHERE volume = ? AND ino = ? AND epoch = ?"
	                     : "DELETE FROM record WHERE volume = ? AND entry = ? AND epoch = ?",
	          DB_ARGS(db_int(volume->id), db_count(entry->ino ?: entry->id),
	                  db_int(volume->epoch)));
}

void folder_row_put(struct batch *batch, const struct volume_row *volume, uint64_t ino,
                    const struct shown_name *path)
{
	batch_add(batch, "INSERT OR REPLACE INTO folder VALUES (?, ?, ?, 0, ?, ?, ?)",
	          DB_ARGS(db_int(volume->id), db_count(ino), db_int(volume->epoch),
	                  db_text(path->text), db_name(path->exact), db_int(path->key)));
}

void record_row_put(struct batch *batch, const struct volume_row *volume,
                    const struct record_row *record)
{
	batch_add(batch,
	          "INSERT OR REPLACE INTO record VALUES (?, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?)",
	          DB_ARGS(db_int(volume->id), db_count(record->entry), db_int(volume->epoch),
	                  db_count(record->folder), db_count(record->ino),
	                  db_text(record->name.text), db_name(record->name.exact),
	                  db_int(record->name.key), db_text(record->kind),
	                  db_text(record->mime_type), db_int(record->created_at)));
}

void batch_spoil(struct batch *batch)
{
	batch->statements.failed = true;
}

void batch_take_pins(struct batch *batch, struct buffer *pins)
{
	pins_move(&batch->pins, pins);
}

int volume_row_last_id(struct store *store, int64_t *out_id, struct error *err)
{
	AUTO_RETURN struct workbench *bench = NULL;
	int rc = workbench_borrow(store, &bench, err);
	return rc < 0 ? rc : db_integer(bench->db, "SELECT max(id) FROM volume", NULL, out_id, err);
}

int volume_row_is_unsettled(struct store *store, int64_t volume, struct error *err)
{
	AUTO_QUERY struct query query = { 0 };
	return query_first(store, &query,
	                   "SELECT 1 FROM inode INDEXED BY inode_unsettled"
	                   " WHERE volume = ? AND (state != 0 OR nlink = 0)",
	                   DB_ARGS(db_int(volume)), err);
}

int volume_row_get(struct store *store, int64_t id, struct volume_row *out_volume,
                   struct error *err)
{
	AUTO_QUERY struct query query = { 0 };
	int rc = query_first(
		store, &query,
		"SELECT tenant, kind, epoch, next_id, bytes, files, name_bytes, max_bytes,"
		" max_file_bytes, max_files FROM volume WHERE id = ? AND NOT dead",
		DB_ARGS(db_int(id)), err);
	if (rc <= 0)
		return rc < 0 ? rc : error_say(err, ESTALE, "the store has no volume %" PRId64, id);
	*out_volume = (struct volume_row){
		.id = id,
		.tenant = sqlite3_column_int64(query.row, 0),
		.kind = sqlite3_column_int(query.row, 1),
		.epoch = sqlite3_column_int64(query.row, 2),
		.next_id = column_count(query.row, 3),
		.bytes = column_count(query.row, 4),
		.files = column_count(query.row, 5),
		.name_bytes = column_count(query.row, 6),
		.quotas = { column_count(query.row, 7), column_count(query.row, 8),
		            column_count(query.row, 9) },
	};
	return 0;
}

static int visit_row(sqlite3_stmt *row, inode_visitor *visit, void *context, struct error *err)
{
	struct inode_row inode = {
		.ino = column_count(row, 0),
		.parent = column_count(row, 1),
		.mode = (uint32_t)column_count(row, 2),
		.uid = (uint32_t)column_count(row, 3),
		.gid = (uint32_t)column_count(row, 4),
		.nlink = (uint32_t)column_count(row, 5),
		.size = column_count(row, 6),
		.allocated = column_count(row, 7),
		.atime = sqlite3_column_int64(row, 8),
		.mtime = sqlite3_column_int64(row, 9),
		.ctime = sqlite3_column_int64(row, 10),
		.blob = sqlite3_column_int64(row, 11),
		.state = sqlite3_column_int(row, 12),
		.cut = sqlite3_column_int(row, 13),
		.target = (char *)db_column_text(row, 14),
		.by_host = sqlite3_column_int(row, 15),
		.device = (uint32_t)column_count(row, 16),
		.xattrs = (char *)sqlite3_column_blob(row, 17),
		.xattrs_size = (uint32_t)sqlite3_column_bytes(row, 17),
	};
	if (sqlite3_column_count(row) == INODE_COLUMN_COUNT)
		return visit(context, NULL, &inode, err);
	struct entry_row entry = {
		.parent = column_count(row, INODE_COLUMN_COUNT),
		.id = column_count(row, INODE_COLUMN_COUNT + 1),
		.name = db_column_text(row, INODE_COLUMN_COUNT + 2),
		.ino = inode.ino,
	};
	if (!entry.name)
		return error_say(err, EIO, "the store is damaged: an entry has no name");
	return visit(context, &entry, &inode, err);
}

static int visit_rows(struct store *store, const char *sql, const struct db_value *args,
                      inode_visitor *visit, void *context, struct error *err)
{
	AUTO_QUERY struct query query = { 0 };
	int rc = query_first(store, &query, sql, args, err);
	while (rc > 0 && (rc = visit_row(query.row, visit, context, err)) >= 0)
		rc = db_next(query.row, err);
	return rc;
}

int inode_row_get(struct store *store, int64_t volume, uint64_t ino, inode_visitor *visit,
                  void *context, struct error *err)
{
	return visit_rows(
		store, "SELECT " INODE_COLUMNS " FROM current_inode i WHERE volume = ? AND ino = ?",
		DB_ARGS(db_int(volume), db_count(ino)), visit, context, err);
}

int inode_rows_in(struct store *store, int64_t volume, uint64_t directory, inode_visitor *visit,
                  void *context, struct error *err)
{
	return visit_rows(store,
	                  "SELECT " INODE_COLUMNS ", e.parent, e.id, e.name FROM current_entry e"
	                  " CROSS JOIN current_inode i USING (volume, ino)"
	                  " WHERE e.volume = ? AND e.parent = ? ORDER BY e.id",
	                  DB_ARGS(db_int(volume), db_count(directory)), visit, context, err);
}
