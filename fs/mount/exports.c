/* The volumes that are shown to overlayfs: jobs' roots in ROOTS_NAME of the mount, and layers at
 * the top of their own mounts. Neither directory lists its names, each of which holds a secret, and
 * only the daemon's user may enter them.
 *
 * Jobs with the same user share the export of a layer. It outlasts them for as long as the kernel
 * knows its name, so that the next job finds the same nodes, and their pages, in the kernel's
 * cache.
 */
#include <inttypes.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"

/* Numbers take the place of volumes' ids in a layer's node ids and st_ino. Overlayfs's `xino` needs
 * the top four bits of the latter. */
#define NUMBER_MAX (((uint32_t)1 << (60 - INO_BITS)) - 1)

enum {
	EXPORT_NAME_SIZE = 40
};

struct export_slot {
	struct map_link volume_link, number_link;
	struct mount *mount;
	struct exported_volume shown;
	char name[EXPORT_NAME_SIZE]; /* The volume's id, a hyphen and the secret. */
	size_t users;
	uint64_t lookups; /* Counted only for a layer. */
};

struct root_export {
	struct mount *mounts[MOUNT_KINDS]; /* NULL for one that it doesn't need. */
	struct export_slot *root;
	char *root_path;
	struct buffer layers;      /* struct export_slot * */
	struct buffer layer_paths; /* char *, and a NULL after the last. */
};

static struct export_slot *entry_at(struct map_link *volume_link)
{
	return CONTAINER_OF(volume_link, struct export_slot, volume_link);
}

static struct export_slot *find_number(struct export_table *table, uint32_t number)
{
	struct map_link *link = map_find(&table->by_number, number);
	return link ? CONTAINER_OF(link, struct export_slot, number_link) : NULL;
}

bool export_find_name(struct mount *mount, const char *name, struct exported_volume *out_export)
{
	HOLD(&mount->exports.lock);
	struct map_link *link = map_find(&mount->exports.by_volume, strtoull(name, NULL, 10));
	for (; link; link = map_find_next(link)) {
		struct export_slot *entry = entry_at(link);
		if (entry->users == 0 || strcmp(entry->name, name) != 0)
			continue;
		entry->lookups += serves_layers(mount);
		*out_export = entry->shown;
		return true;
	}
	return false;
}

bool export_find_number(struct mount *mount, uint32_t number, struct exported_volume *out_export)
{
	HOLD(&mount->exports.lock);
	const struct export_slot *entry = find_number(&mount->exports, number);
	if (entry)
		*out_export = entry->shown;
	return entry;
}

bool export_find_volume(struct mount *mount, int64_t volume, struct exported_volume *out_export)
{
	HOLD(&mount->exports.lock);
	struct map_link *link = map_find(&mount->exports.by_volume, (uint64_t)volume);
	if (link)
		*out_export = entry_at(link)->shown;
	return link;
}

static void remove_if_unused(struct export_table *table, struct export_slot *entry)
{
	ASSERT_HELD(&table->lock);
	if (entry->users > 0 || entry->lookups > 0)
		return;
	map_remove(&table->by_volume, &entry->volume_link);
	map_remove(&table->by_number, &entry->number_link);
	free(entry);
}

void export_forget(struct mount *mount, uint32_t number, uint64_t lookups)
{
	HOLD(&mount->exports.lock);
	struct export_slot *entry = find_number(&mount->exports, number);
	if (!entry)
		return;
	entry->lookups -= MIN(lookups, entry->lookups);
	remove_if_unused(&mount->exports, entry);
}

void exports_free(struct mount *mount)
{
	map_free(&mount->exports.by_number);
	map_drain(&mount->exports.by_volume, map_free_link);
}

/* NULL for no memory. */
static struct export_slot *add_entry(struct export_table *table, int64_t volume,
                                     struct sandbox_owner user)
{
	ASSERT_HELD(&table->lock);
	struct export_slot *entry = calloc(1, sizeof(*entry));
	if (!entry)
		return NULL;
	do
		table->last_number = table->last_number % NUMBER_MAX + 1;
	while (find_number(table, table->last_number));
	entry->shown = (struct exported_volume){ volume, user, table->last_number };
	uint64_t secret;
	arc4random_buf(&secret, sizeof(secret));
	(void)snprintf(entry->name, sizeof(entry->name), "%" PRId64 "-%016" PRIx64, volume, secret);
	map_add(&table->by_volume, &entry->volume_link, (uint64_t)volume);
	map_add(&table->by_number, &entry->number_link, entry->shown.number);
	return entry;
}

/* A root has one export at a time: the kernel only warns when an upper directory is mounted twice,
 * and the files are then damaged. */
static int acquire(struct mount *mount, int64_t volume, struct sandbox_owner user,
                   struct export_slot **out_entry, struct error *err)
{
	HOLD(&mount->exports.lock);
	struct export_slot *entry = NULL;
	struct map_link *link = map_find(&mount->exports.by_volume, (uint64_t)volume);
	for (; link; link = map_find_next(link)) {
		if (!serves_layers(mount))
			return error_msg(err, EBUSY, "the job's root is in use by another sandbox");
		if (entry_at(link)->shown.user.uid == user.uid &&
		    entry_at(link)->shown.user.gid == user.gid)
			entry = entry_at(link);
	}
	entry = entry ?: add_entry(&mount->exports, volume, user);
	if (!entry)
		return error_oom(err);
	entry->mount = mount;
	entry->users++;
	*out_entry = entry;
	return 0;
}

static void release(struct export_slot *entry)
{
	struct mount *mount = entry->mount;
	HOLD(&mount->exports.lock);
	entry->users--;
	remove_if_unused(&mount->exports, entry);
}

static int get_mount_for(struct root_export *export, int64_t layer, struct mount **out_mount,
                         struct error *err)
{
	struct mount *store_mount = export->mounts[MOUNT_OF_STORE];
	int rc = volume_row_had_xattrs(store_mount->config.store, layer, err);
	if (rc < 0)
		return rc;
	enum mount_kind kind = rc > 0 ? MOUNT_OF_XATTR_LAYERS : MOUNT_OF_LAYERS;
	rc = export->mounts[kind] ? 0
	                          : mount_get_layers(store_mount, kind, &export->mounts[kind], err);
	*out_mount = export->mounts[kind];
	return rc;
}

static int add_layer(struct root_export *export, int64_t layer, struct sandbox_owner user,
                     struct error *err)
{
	struct mount *mount = NULL;
	int rc = get_mount_for(export, layer, &mount, err);
	if (rc != 0)
		return rc;
	AUTO_VOLUME struct volume *volume = NULL;
	rc = volume_get(mount->config.tree, layer, &volume, err);
	if (rc != 0)
		return rc;
	if (!volume_is_frozen(volume))
		return error_msg(err, EBUSY, "a layer of the image is still being written");
	struct export_slot *entry = NULL;
	rc = acquire(mount, layer, user, &entry, err);
	if (rc != 0)
		return rc;
	if (!buffer_append(&export->layers, &entry, sizeof(struct export_slot *))) {
		release(entry);
		return error_oom(err);
	}

	AUTO_BUFFER struct buffer path = { 0 };
	if (!buffer_printf(&path, "%s/%s", mount->config.path, entry->name) ||
	    !buffer_append(&export->layer_paths, &path.data, sizeof(char *)))
		return error_oom(err);
	path = (struct buffer){ 0 };
	return 0;
}

static int add_layers(struct root_export *export, const struct root_export_config *config,
                      struct sandbox_owner user, struct error *err)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < config->layer_count; i++)
		rc = add_layer(export, config->layers[i], user, err);
	if (rc == 0 && !buffer_append(&export->layer_paths, &(char *){ NULL }, sizeof(char *)))
		return error_oom(err);
	return rc;
}

static int add_root(struct root_export *export, const struct volume *root,
                    struct sandbox_owner user, struct error *err)
{
	struct mount *mount = export->mounts[MOUNT_OF_STORE];
	int rc = acquire(mount, volume_id(root), user, &export->root, err);
	if (rc != 0)
		return rc;
	struct buffer path = { 0 };
	buffer_printf(&path, "%s/" ROOTS_NAME "/%s", mount->config.path, export->root->name);
	export->root_path = buffer_take(&path);
	return export->root_path ? 0 : error_oom(err);
}

int mount_export_root(struct mount *mount, const struct root_export_config *config,
                      struct root_export **out_export, struct error *err)
{
	struct root_export *export = calloc(1, sizeof(*export));
	if (!export)
		return error_oom(err);
	export->mounts[MOUNT_OF_STORE] = mount;
	/* With one id every user is shown the same, and what it makes is stored as root's. */
	struct sandbox_owner user = { 0 };
	if (mount->config.id_range)
		user = (struct sandbox_owner){ config->uid, config->gid, true };

	int rc = config->layer_count > 0 ? add_layers(export, config, user, err) : 0;
	if (rc == 0 && config->root)
		rc = add_root(export, config->root, user, err);
	if (rc < 0) {
		root_export_end(export);
		return rc;
	}
	*out_export = export;
	return 0;
}

const char *const *root_export_layers(const struct root_export *export)
{
	return BUFFER_ITEMS(&export->layer_paths, const char *);
}

const char *root_export_writable(const struct root_export *export)
{
	return export->root_path;
}

struct ended_root {
	struct work work;
	char name[EXPORT_NAME_SIZE];
};

/* Frees the kernel's nodes and pages of a root, which nobody can reach any more. */
static void forget_root(struct mount *mount, struct work *work)
{
	const char *name = CONTAINER_OF(work, struct ended_root, work)->name;
	fuse_lowlevel_notify_inval_entry(mount->session, VIRTUAL_ROOTS, name, strlen(name));
}

static void release_root(struct mount *mount, struct export_slot *entry)
{
	struct ended_root ended = { .work.run = forget_root };
	memcpy(ended.name, entry->name, sizeof(ended.name));
	release(entry);
	IGNORE_RESULT(work_add_copy(mount, QUEUE_INVALIDATE, &ended.work, sizeof(ended)));
}

void root_export_end(struct root_export *export)
{
	if (!export)
		return;
	if (export->root)
		release_root(export->mounts[MOUNT_OF_STORE], export->root);
	BUFFER_EACH (struct export_slot *, entry, &export->layers)
		release(*entry);
	BUFFER_EACH (char *, path, &export->layer_paths)
		free(*path);
	buffer_free(&export->layers);
	buffer_free(&export->layer_paths);
	free(export->root_path);
	free(export);
}
