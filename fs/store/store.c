#include "fs/store/store.h"

#include "fs/base/cleanup.h"
#include "fs/store/chunk.h"
#include "fs/store/committer.h"
#include "fs/store/internal.h"
#include "fs/store/pack.h"
#include "fs/store/packer.h"
#include "fs/store/pins.h"
#include "fs/store/room.h"
#include "fs/store/schema.h"
#include "fs/store/staging.h"
#include "fs/store/workbench.h"

static int name_database(const char *store_path, char **out_path, struct error *err)
{
	char *path;
	if (asprintf(&path, "%s/jobs.db", store_path) < 0)
		return error_oom(err);
	*out_path = path;
	return 0;
}

static int open_parts(struct store *store, const char *path, uint64_t max_bytes, struct error *err)
{
	int64_t last_id = 0, last_pack = 0;
	int rc = name_database(path, &store->db_path, err);
	if (rc == 0)
		rc = schema_open(store->db_path, &store->writer, err);
	if (rc == 0)
		rc = db_integer(store->writer,
		                "SELECT max((SELECT ifnull(max(id), 0) FROM chunk),"
		                "           (SELECT ifnull(max(id), 0) FROM list))",
		                NULL, &last_id, err);
	if (rc == 0)
		rc = db_integer(store->writer, "SELECT max(id) FROM pack", NULL, &last_pack, err);
	if (rc == 0)
		rc = room_open(path, max_bytes, &store->room, err);
	if (rc == 0)
		rc = packs_open(path, last_pack, store->room, &store->packs, err);
	if (rc < 0)
		return rc;

	room_measure_database(store->room, store->writer);
	store->workbenches = workbenches_new(store->db_path);
	store->pins = pin_table_new();
	store->staging = staging_new(store, last_id);
	store->cache = chunk_cache_new();
	if (!store->workbenches || !store->pins || !store->staging || !store->cache)
		return error_oom(err);
	rc = packer_start(store, &store->packer, err);
	return rc < 0 ? rc : committer_start(store, &store->committer, err);
}

static void free_parts(struct store *store)
{
	packer_stop(store->packer);
	chunk_cache_free(store->cache);
	staging_free(store->staging);
	pin_table_free(store->pins);
	packs_close(store->packs);
	workbenches_free(store->workbenches);
	db_close(store->writer); /* last, as the last connection folds the log into the file */
	room_close(store->room);
	free(store->db_path);
	free(store);
}

int store_open(const char *path, uint64_t max_bytes, struct store **out_store, struct error *err)
{
	struct store *store = calloc(1, sizeof(*store));
	if (!store)
		return error_oom(err);
	int rc = open_parts(store, path, max_bytes, err);
	if (rc < 0) {
		free_parts(store);
		return rc;
	}
	*out_store = store;
	return 0;
}

int store_close(struct store *store, struct error *err)
{
	if (!store)
		return 0;
	int rc = store_sync(store, err);
	committer_stop(store->committer);
	free_parts(store);
	return rc;
}

int store_examine(const char *path, uint64_t *out_room, struct error *err)
{
	AUTO_FREE char *db_path = NULL;
	struct store store = { 0 };
	int rc = name_database(path, &db_path, err);
	if (rc == 0)
		rc = schema_check(db_path, err);
	if (rc == 0)
		rc = room_open(path, INT64_MAX, &store.room, err);
	if (rc == 0)
		rc = store_admit(&store, 0, err);
	if (rc == 0)
		*out_room = store_usage(&store).room;
	room_close(store.room);
	return rc;
}
