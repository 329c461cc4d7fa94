#include "fs/store/tables/tenant_rows.h"

#include <inttypes.h>

#include "fs/store/committer.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

int tenant_row_find(struct store *store, const char *name, int64_t *out_id, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query, "SELECT id FROM tenant WHERE name = ?",
	                           DB_ARGS(db_text(name)), err);
	if (rc < 0)
		return rc;
	*out_id = rc > 0 ? sqlite3_column_int64(query.row, 0) : NO_TENANT;
	return 0;
}

static int insert_tenant(struct db *db, void *name, struct error *err)
{
	return db_run(db, "INSERT INTO tenant (name) VALUES (?) ON CONFLICT DO NOTHING",
	              DB_ARGS(db_text(name)), err);
}

int tenant_row_add_now(struct store *store, const char *name, int64_t *out_id, struct error *err)
{
	int rc = tenant_row_find(store, name, out_id, err);
	if (rc < 0 || *out_id != NO_TENANT)
		return rc;
	rc = committer_run(store->committer, insert_tenant, (char *)name, err);
	return rc ?: tenant_row_find(store, name, out_id, err);
}

struct new_key {
	const struct key_row *row;
	const unsigned char *hash;
	struct key_purge purge;
};

static int purge_keys(struct db *db, int64_t dead_before, int64_t *out_left, struct error *err)
{
	int rc = db_run(db, "DELETE FROM key WHERE expires_at < ?1 OR revoked_at < ?1",
	                DB_ARGS(db_int(dead_before)), err);
	return rc ?: db_integer(db, "SELECT count(*) FROM key", NULL, out_left, err);
}

static int insert_key(struct db *db, void *context, struct error *err)
{
	const struct new_key *key = context;
	const struct key_row *row = key->row;
	int64_t count = 0;
	int rc = purge_keys(db, key->purge.dead_before, &count, err);
	if (rc == 0 && count >= key->purge.most)
		rc = purge_keys(db, row->created_at, &count, err);
	if (rc < 0)
		return rc;
	if (count >= key->purge.most)
		return error_msg(err, EDQUOT, "a store may have %" PRId64 " keys: revoke one",
		                 key->purge.most);
	rc = insert_tenant(db, (char *)row->tenant, err);
	if (rc < 0)
		return rc;
	return db_run(db,
	              "INSERT INTO key (id, sha256, tenant, note, created_at, expires_at,"
	              " is_sign_in)"
	              " VALUES (?, ?, (SELECT id FROM tenant WHERE name = ?), ?, ?, ?, ?)",
	              DB_ARGS(db_text(row->id), db_bytes(key->hash, KEY_HASH_BYTES),
	                      db_text(row->tenant), db_text(row->note), db_int(row->created_at),
	                      db_id(row->expires_at), db_int(row->is_sign_in)),
	              err);
}

static int add_key(struct db *db, void *key, struct error *err)
{
	return db_transaction(db, insert_key, key, err);
}

int key_row_add_now(struct store *store, const struct key_row *key,
                    const unsigned char hash[KEY_HASH_BYTES], struct key_purge purge,
                    struct error *err)
{
	return committer_run(store->committer, add_key, &(struct new_key){ key, hash, purge }, err);
}

static int revoke_key(struct db *db, void *context, struct error *err)
{
	const struct key_row *key = context;
	int rc = db_run(db, "UPDATE key SET revoked_at = ifnull(revoked_at, ?) WHERE id = ?",
	                DB_ARGS(db_int(key->revoked_at), db_text(key->id)), err);
	return rc ?: sqlite3_changes(db_handle(db));
}

int key_row_revoke_now(struct store *store, const char *id, int64_t time, struct error *err)
{
	return committer_run(store->committer, revoke_key,
	                     &(struct key_row){ .id = id, .revoked_at = time }, err);
}

#define SELECT_KEYS                                                                                \
	"SELECT k.id, t.name, note, created_at, expires_at, revoked_at, is_sign_in"                \
	" FROM key k CROSS JOIN tenant t ON t.id = k.tenant"

/* `rc` is what the query's first step gave. */
static int visit_keys(struct store_query *query, int rc, key_visitor *visit, void *context,
                      struct error *err)
{
	while (rc > 0) {
		struct key_row key = {
			.id = db_column_text(query->row, 0),
			.tenant = db_column_text(query->row, 1),
			.note = db_column_text(query->row, 2),
			.created_at = sqlite3_column_int64(query->row, 3),
			.expires_at = sqlite3_column_int64(query->row, 4),
			.revoked_at = sqlite3_column_int64(query->row, 5),
			.is_sign_in = sqlite3_column_int(query->row, 6),
		};
		rc = visit(context, &key, err);
		if (rc >= 0)
			rc = db_next(query->row, err);
	}
	return rc;
}

int key_rows_each(struct store *store, const unsigned char *hash, key_visitor *visit, void *context,
                  struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc;
	if (hash)
		rc = store_query_first(store, &query, SELECT_KEYS " WHERE sha256 = ?",
		                       DB_ARGS(db_bytes(hash, KEY_HASH_BYTES)), err);
	else
		rc = store_query_first(store, &query, SELECT_KEYS " ORDER BY k.rowid", NULL, err);
	return visit_keys(&query, rc, visit, context, err);
}

int key_row_visit(struct store *store, const char *id, key_visitor *visit, void *context,
                  struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query, SELECT_KEYS " WHERE k.id = ?",
	                           DB_ARGS(db_text(id)), err);
	return visit_keys(&query, rc, visit, context, err);
}
