#include "fs/tree/spaces.h"

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"
#include "fs/store/tables/space_rows.h"
#include "fs/tree/freeze.h"
#include "fs/tree/history.h"
#include "fs/tree/internal.h"
#include "fs/tree/quota.h"

/* The number is limited, since each space stays in memory and has a quota of its own. */
enum {
	SPACES_MAX = 10000
};

struct spaces {
	struct tree *tree;
	struct quotas quotas;
	MUTEX(RANK_SPACES) lock; /* Serializes changes of the catalog. */
	struct catalog *catalog;
};

static int add_to_catalog(struct spaces *spaces, const struct space_row *row, struct error *err)
{
	struct catalog_entry entry = { .volume = row->volume,
		                       .created_at = row->created_at,
		                       .tenant = row->tenant };
	(void)snprintf(entry.name, sizeof(entry.name), "%s", row->name);
	return catalog_add(spaces->catalog, &entry) < 0 ? error_oom(err) : 0;
}

/* Damage to one space mustn't keep the rest of the store from being served. */
static int load_space(void *context, const struct space_row *row, struct error *err)
{
	struct spaces *spaces = context;
	struct error why;
	AUTO_VOLUME struct volume *volume = NULL;
	int rc = volume_get(spaces->tree, row->volume, &volume, &why);
	if (rc == 0) {
		volume_set_quotas(volume, spaces->quotas);
		rc = volume_row_has_unfinalized(spaces->tree->store, row->volume, &why);
	}
	if (rc > 0)
		rc = volume_recover(volume, &why);
	if (rc < 0)
		log_line("open the space %s: %s", row->name, why.text);
	return add_to_catalog(spaces, row, err);
}

int spaces_open(struct tree *tree, struct quotas quotas, struct spaces **out_spaces,
                struct error *err)
{
	AUTO_FREE struct spaces *spaces = malloc(sizeof(*spaces));
	if (!spaces)
		return error_oom(err);
	*spaces = (struct spaces){ .tree = tree, .quotas = quotas, .catalog = catalog_new() };
	if (!spaces->catalog)
		return error_oom(err);
	int rc = space_rows_each(tree->store, load_space, spaces, err);
	if (rc < 0) {
		catalog_free(spaces->catalog);
		return rc;
	}
	*out_spaces = TAKE(spaces);
	return 0;
}

int spaces_close(struct spaces *spaces, struct error *err)
{
	if (!spaces)
		return 0;
	int result = 0;
	for (struct catalog_entry space = { 0 };
	     catalog_next(spaces->catalog, space.volume, &space);) {
		AUTO_VOLUME struct volume *volume = volume_get_cached(spaces->tree, space.volume);
		int rc = volume ? volume_seal(volume, result == 0 ? err : NULL) : 0;
		result = result ?: rc;
	}
	catalog_free(spaces->catalog);
	free(spaces);
	return result;
}

struct catalog *spaces_catalog(struct spaces *spaces)
{
	return spaces->catalog;
}

static void forget_lookups(struct volume *volume)
{
	HOLD(&volume->lock);
	for (struct node *node = node_walk(volume, NULL), *next; node; node = next) {
		next = node_walk(volume, node);
		node->lookups = 0;
		node_end_if_unused(volume, node);
	}
}

void spaces_forget_lookups(struct spaces *spaces)
{
	for (struct catalog_entry space = { 0 };
	     catalog_next(spaces->catalog, space.volume, &space);) {
		AUTO_VOLUME struct volume *volume = volume_get_cached(spaces->tree, space.volume);
		if (volume)
			forget_lookups(volume);
	}
}

static int check_free(struct spaces *spaces, const char *name, struct error *err)
{
	if (catalog_find(spaces->catalog, name, &(struct catalog_entry){ 0 }))
		return error_msg(err, EEXIST, "the space '%s' exists", name);
	return id_check("name for a space", name, err);
}

static int make_space(struct spaces *spaces, int64_t tenant, const char *name, mode_t mode,
                      struct volume **out_volume, struct error *err)
{
	struct store *store = spaces->tree->store;
	if (catalog_count(spaces->catalog) >= SPACES_MAX)
		return error_msg(err, ENOSPC, "a store may have %d spaces: remove one", SPACES_MAX);
	AUTO_VOLUME struct volume *volume = NULL;
	int rc = check_free(spaces, name, err) ?: store_admit(store, 0, err);
	if (rc == 0)
		rc = volume_create(spaces->tree, tenant, VOLUME_SPACE, spaces->quotas, &volume,
		                   err);
	if (rc != 0)
		return rc == -EDQUOT ? -ENOSPC : rc;

	struct space_row row = { volume_id(volume), clock_wall(), name, tenant };
	struct stat root;
	rc = volume_set_attrs(volume, ROOT_INO, &(struct attr_change){ .mode = &mode }, &root, err);
	if (rc == 0)
		rc = add_to_catalog(spaces, &row, err);
	if (rc < 0) {
		volume_discard(volume);
		return rc;
	}
	space_row_put(store, &row);
	*out_volume = TAKE(volume);
	return 0;
}

int spaces_make(struct spaces *spaces, const char *name, mode_t mode, struct volume **out_volume,
                struct error *err)
{
	HOLD(&spaces->lock);
	return make_space(spaces, DEFAULT_TENANT, name, mode, out_volume, err);
}

static int find_space(struct spaces *spaces, const char *name, struct catalog_entry *out_space,
                      struct volume **out_volume, struct error *err)
{
	if (!catalog_find(spaces->catalog, name, out_space))
		return error_msg(err, ENOENT, "there is no space '%.100s'", name);
	return volume_get(spaces->tree, out_space->volume, out_volume, err);
}

static int check_unused(struct volume *volume, struct error *err)
{
	HOLD(&volume->lock);
	return volume->users > 0 ? error_msg(err, EBUSY, "a running job has the space") : 0;
}

/* The kernel holds the directory's lock during an rmdir, so nothing is made in it meanwhile. */
static int check_empty(struct volume *volume, struct error *err)
{
	HOLD(&volume->lock);
	struct node *root;
	int rc = node_get(volume, ROOT_INO, &root, err);
	return rc ?: name_check_removable(volume, root, true, err);
}

int spaces_remove(struct spaces *spaces, const char *name, struct error *err)
{
	HOLD(&spaces->lock);
	struct catalog_entry space;
	AUTO_VOLUME struct volume *volume = NULL;
	int rc = find_space(spaces, name, &space, &volume, err);
	if (rc != 0)
		return rc;
	rc = check_unused(volume, err) ?: check_empty(volume, err);
	if (rc != 0)
		return rc;
	catalog_remove(spaces->catalog, space.volume);
	space_row_drop(spaces->tree->store, space.volume);
	volume_discard(volume);
	return 0;
}

int spaces_rename(struct spaces *spaces, const char *name, const char *new_name, struct error *err)
{
	HOLD(&spaces->lock);
	struct catalog_entry space;
	AUTO_VOLUME struct volume *volume = NULL;
	int rc = find_space(spaces, name, &space, &volume, err);
	if (rc != 0)
		return rc;
	rc = check_free(spaces, new_name, err) ?: check_unused(volume, err);
	if (rc != 0)
		return rc;
	catalog_rename(spaces->catalog, space.volume, new_name);
	space_row_put(spaces->tree->store, &(struct space_row){ space.volume, space.created_at,
	                                                        new_name, space.tenant });
	return 0;
}

int spaces_check_acquirable(struct spaces *spaces, int64_t tenant, const char *name,
                            bool make_if_missing, struct error *err)
{
	struct catalog_entry space;
	bool exists = catalog_find(spaces->catalog, name, &space);
	if (exists && space.tenant == tenant)
		return 0;
	if (!make_if_missing)
		return error_msg(err, ENOENT,
		                 "there is no space '%.100s' of the job's tenant: a job that may "
		                 "write to it makes it",
		                 name);
	if (exists)
		return error_msg(err, EEXIST,
		                 "the space name '%s' is taken by another tenant: choose another",
		                 name);
	return 0;
}

int spaces_acquire(struct spaces *spaces, int64_t tenant, const char *name, bool make_if_missing,
                   struct volume **out_volume, struct error *err)
{
	HOLD(&spaces->lock);
	struct volume *volume = NULL;
	struct catalog_entry space;
	int rc = spaces_check_acquirable(spaces, tenant, name, make_if_missing, err);
	if (rc != 0)
		return rc;
	if (catalog_find(spaces->catalog, name, &space))
		rc = volume_get(spaces->tree, space.volume, &volume, err);
	else
		rc = make_space(spaces, tenant, name, 0755, &volume, err);
	if (rc != 0)
		return rc;
	HOLD(&volume->lock);
	volume->users++;
	*out_volume = volume;
	return 0;
}

void spaces_release(struct volume **volume)
{
	volume_release(volume);
}
