#include "fs/store/tables/image_rows.h"

#include "fs/store/committer.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

void image_row_put(struct batch *batch, const struct image_row *image)
{
	batch_add(batch,
	          "UPDATE image SET name = NULL, is_shared = 0 WHERE tenant = ? AND name = ?",
	          DB_ARGS(db_int(image->tenant), db_text(image->name)));
	batch_add(batch, "INSERT INTO image VALUES (?, ?, ?, ?, ?, ?, ?)",
	          DB_ARGS(db_int(image->id), db_int(image->tenant), db_text(image->name),
	                  db_text(image->source), db_int(image->is_shared),
	                  db_int(image->created_at), db_text(image->config)));
	for (size_t i = 0; i < image->layer_count; i++)
		batch_add(batch, "INSERT INTO image_layer VALUES (?, ?, ?)",
		          DB_ARGS(db_int(image->id), db_count(i), db_int(image->layers[i])));
}

void image_row_put_name(struct batch *batch, int64_t id, const char *name, bool is_shared)
{
	batch_add(batch, "UPDATE image SET name = ?, is_shared = ? WHERE id = ?",
	          DB_ARGS(db_text(name), db_int(is_shared), db_int(id)));
}

int image_row_drop_name_now(struct store *store, int64_t id, struct error *err)
{
	return committer_delete_now(store->committer,
	                            "UPDATE image SET name = NULL, is_shared = 0 WHERE id = ?", id,
	                            err);
}

#define DROP_OWN_LAYERS                                                                            \
	"UPDATE volume SET dead = 1 WHERE NOT dead AND id IN"                                      \
	" (SELECT volume FROM image_layer WHERE image = ?1"                                        \
	"  EXCEPT SELECT volume FROM image_layer WHERE image != ?1)"

void image_row_drop(struct batch *batch, int64_t id)
{
	batch_add(batch, DROP_OWN_LAYERS, DB_ARGS(db_int(id)));
	batch_add(batch, "DELETE FROM image WHERE id = ?", DB_ARGS(db_int(id)));
}

int image_row_drop_now(struct store *store, int64_t id, struct error *err)
{
	struct batch batch = { 0 };
	image_row_drop(&batch, id);
	return batch_commit_now(store, &batch, err);
}

static int visit_row(struct store *store, sqlite3_stmt *row, image_visitor *visit, void *context,
                     struct error *err)
{
	struct image_row image = { .id = sqlite3_column_int64(row, 0),
		                   .tenant = sqlite3_column_int64(row, 1),
		                   .name = db_column_text(row, 2),
		                   .source = db_column_text(row, 3),
		                   .is_shared = sqlite3_column_int(row, 4),
		                   .created_at = sqlite3_column_int64(row, 5),
		                   .config = db_column_text(row, 6) };
	AUTO_BUFFER struct buffer layers = { 0 };
	int rc = rows_collect(store,
	                      "SELECT volume FROM image_layer WHERE image = ? ORDER BY position",
	                      DB_ARGS(db_int(image.id)), &layers, err);
	image.layers = BUFFER_ITEMS(&layers, int64_t);
	image.layer_count = BUFFER_COUNT(&layers, int64_t);
	return rc ?: visit(context, &image, err);
}

int image_rows_each(struct store *store, image_visitor *visit, void *context, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query,
	                           "SELECT id, tenant, name, source, is_shared, created_at, config"
	                           " FROM image ORDER BY id",
	                           NULL, err);
	while (rc > 0) {
		rc = visit_row(store, query.row, visit, context, err);
		if (rc >= 0)
			rc = db_next(query.row, err);
	}
	return rc;
}

int image_rows_unused(struct store *store, struct buffer *out_ids, struct error *err)
{
	return rows_collect(store,
	                    "SELECT id FROM image i WHERE name IS NULL"
	                    " AND NOT EXISTS (SELECT 1 FROM job WHERE image = i.id)",
	                    NULL, out_ids, err);
}

int image_tenant_name(struct store *store, int64_t tenant, struct buffer *out_name,
                      struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query, "SELECT name FROM tenant WHERE id = ?",
	                           DB_ARGS(db_int(tenant)), err);
	if (rc < 0)
		return rc;
	return buffer_printf(out_name, "%s", rc > 0 ? db_column_text(query.row, 0) : "")
	               ? 0
	               : error_oom(err);
}
