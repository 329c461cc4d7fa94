#include "fs/store/store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/store/capacity.h"
#include "fs/store/committer.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/pack.h"
#include "fs/store/content/pins.h"
#include "fs/store/content/staging.h"
#include "fs/store/gc/gc.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

static int name_database(const char *store_path, char **out_path, struct error *err)
{
	char *path;
	if (asprintf(&path, "%s/jobs.db", store_path) < 0)
		return error_oom(err);
	*out_path = path;
	return 0;
}

/* In a new jobs.db no row would point into the packs, and the collector would remove them all. */
static int check_not_lost(const struct store *store, const char *path, struct error *err)
{
	struct stat file;
	if (stat(store->db_path, &file) == 0 && file.st_size > 0)
		return 0;
	AUTO_BUFFER struct buffer packs = { 0 };
	if (!buffer_printf(&packs, "%s/packs", path))
		return error_oom(err);
	if (rmdir(packs.data) < 0 && errno == ENOTEMPTY)
		return error_msg(
			err, ENOENT,
			"'%s' is missing or empty, but the store has packs: restore it, or move "
			"the store away to start anew",
			store->db_path);
	return 0;
}

static int open_database(struct store *store, const char *path, struct error *err)
{
	int rc = check_not_lost(store, path, err);
	rc = rc ?: schema_open(store->db_path, &store->writer, err);
	if (rc == -ENOSPC && capacity_release_reserve(store->capacity))
		rc = schema_open(store->db_path, &store->writer, err);
	return rc;
}

static int open_files(struct store *store, const char *path, uint64_t max_bytes, struct error *err)
{
	store->dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->dir_fd < 0)
		return error_set(err, errno, "open '%s'", path);
	int rc = name_database(path, &store->db_path, err);
	if (rc < 0)
		return rc;
	rc = capacity_open(path, max_bytes, &store->capacity, err);
	if (rc < 0)
		return rc;
	rc = open_database(store, path, err) ?: instance_open(store, err);
	if (rc < 0)
		return rc;
	int64_t last_pack = 0;
	rc = db_integer(store->writer, "SELECT max(id) FROM pack", NULL, &last_pack, err);
	return rc ?: packs_open(path, last_pack, store->capacity, &store->packs, err);
}

static int start_threads(struct store *store, struct error *err)
{
	int rc = packer_start(store, &store->packer, err);
	if (rc < 0)
		return rc;
	rc = collector_start(store, &store->collector, err);
	if (rc < 0)
		return rc;
	rc = committer_start(store, &store->committer, err);
	if (rc < 0) {
		collector_stop(store->collector);
		return rc;
	}
	collector_wake(store->collector); /* A crash may have left garbage. */
	return 0;
}

static int open_parts(struct store *store, const char *path, uint64_t max_bytes, struct error *err)
{
	int rc = open_files(store, path, max_bytes, err);
	if (rc < 0)
		return rc;
	int64_t last_id = 0;
	rc = db_integer(store->writer,
	                "SELECT max((SELECT ifnull(max(id), 0) FROM chunk),"
	                "           (SELECT ifnull(max(id), 0) FROM list))",
	                NULL, &last_id, err);
	if (rc < 0)
		return rc;

	capacity_measure_database(store->capacity, store->writer);
	store->reader_pool = reader_pool_new(store->db_path);
	store->pins = pin_table_new();
	store->staging = staging_new(store, last_id);
	store->cache = chunk_cache_new();
	if (!store->reader_pool || !store->pins || !store->staging || !store->cache)
		return error_oom(err);
	capacity_restore_reserve(store->capacity);
	capacity_create_write_reserve(store->capacity);
	return start_threads(store, err);
}

static void free_parts(struct store *store)
{
	collector_free(store->collector);
	packer_stop(store->packer);
	chunk_cache_free(store->cache);
	staging_free(store->staging);
	pin_table_free(store->pins);
	packs_close(store->packs);
	reader_pool_free(store->reader_pool);
	db_close(store->writer); /* last, as the last connection folds the log into the file */
	capacity_close(store->capacity);
	close_fd(&store->dir_fd);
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
	collector_stop(store->collector);
	int rc = store_sync(store, err);
	if (rc == 0)
		collector_finish(store->collector);
	committer_stop(store->committer);
	free_parts(store);
	return rc;
}

int store_probe(const char *path, uint64_t *out_available, struct error *err)
{
	AUTO_FREE char *db_path = NULL;
	struct store store = { 0 };
	int rc = name_database(path, &db_path, err) ?: schema_check(db_path, err);
	if (rc < 0)
		return rc;
	rc = capacity_open(path, INT64_MAX, &store.capacity, err);
	if (rc < 0)
		return rc;
	rc = store_check_capacity(&store, 0, err);
	if (rc == 0)
		*out_available = store_usage(&store).available;
	capacity_close(store.capacity);
	return rc;
}

struct store_flush {
	struct store *store;
	struct completion then;
};

static void sync_drained(void *argument, int result)
{
	AUTO_FREE struct store_flush *flush = argument;
	store_sync_then(flush->store, flush->then);
}

void store_flush_then(struct store *store, struct completion then)
{
	struct store_flush *flush = malloc(sizeof(*flush));
	if (flush) {
		*flush = (struct store_flush){ store, then };
		store_drain_then(store, (struct completion){ sync_drained, flush }, 0);
	} else {
		store_sync_then(store, then);
	}
}
