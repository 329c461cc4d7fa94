#include "fs/store/tables/space_rows.h"

#include "fs/store/committer.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

void space_row_put(struct store *store, const struct space_row *space)
{
	committer_add(
		store->committer, "INSERT OR REPLACE INTO space VALUES (?, ?, ?)",
		DB_ARGS(db_int(space->volume), db_text(space->name), db_int(space->created_at)));
}

void space_row_drop(struct store *store, int64_t volume)
{
	committer_add(store->committer, "DELETE FROM space WHERE volume = ?",
	              DB_ARGS(db_int(volume)));
}

int space_rows_each(struct store *store, space_visitor *visit, void *context, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query,
	                           "SELECT volume, created_at, name,"
	                           " ifnull((SELECT tenant FROM volume v WHERE v.id = s.volume), ?)"
	                           " FROM space s ORDER BY volume",
	                           DB_ARGS(db_int(DEFAULT_TENANT)), err);
	while (rc > 0) {
		struct space_row space = { sqlite3_column_int64(query.row, 0),
			                   sqlite3_column_int64(query.row, 1),
			                   db_column_text(query.row, 2),
			                   sqlite3_column_int64(query.row, 3) };
		rc = visit(context, &space, err);
		if (rc >= 0)
			rc = db_next(query.row, err);
	}
	return rc;
}
