#include "fs/tree/tree_snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "fs/tree/freeze.h"
#include "fs/tree/internal.h"

struct inventory {
	struct store *store;
	int64_t tenant;
	struct buffer items, pins;
	struct buffer unsealed; /* of size_t: items whose size may be newer than their blob */
	enum link_targets targets;
	bool failed;
};

static void add_item(struct volume *volume, struct entry *entry, size_t path_size, void *context)
{
	struct inventory *inventory = context;
	const struct inode_row *row = &entry->node->row;
	if (!S_ISREG(row->mode) && !S_ISDIR(row->mode) && !S_ISLNK(row->mode))
		return;
	struct buffer path = { 0 }, target = { 0 };
	entry_path(entry, &path);
	if (S_ISLNK(row->mode) && inventory->targets == LINKS_AS_WRITTEN)
		buffer_printf(&target, "%s", row->target);
	else if (S_ISLNK(row->mode))
		link_target_in_copy(volume, entry->node, entry->parent->row.ino, &target);
	if (row->state == FILE_WRITING)
		buffer_append(&inventory->unsealed, &(size_t){ inventory_count(inventory) },
		              sizeof(size_t));

	struct inventory_item item = {
		.path = buffer_take(&path),
		.ino = row->ino,
		.mode = row->mode,
		.nlink = row->nlink,
		.atime = row->atime,
		.mtime = row->mtime,
		.size = S_ISREG(row->mode) ? row->size : 0,
		.blob = row->blob,
		.cut = row->cut,
		.target = S_ISLNK(row->mode) ? buffer_take(&target) : NULL,
	};
	if (!item.path || (S_ISLNK(row->mode) && !item.target) ||
	    blob_pin(inventory->store, row->blob, &inventory->pins, NULL) < 0 ||
	    !buffer_append(&inventory->items, &item, sizeof(item))) {
		free(item.path);
		free(item.target);
		inventory->failed = true;
	}
}

static int add_paths(struct volume *volume, const struct buffer *paths, struct inventory *inventory,
                     struct error *err)
{
	for (const char *path = NULL; (path = buffer_next_string(paths, path));) {
		struct entry *entry;
		int rc = directory_find_path(volume, path, &entry, err);
		if (rc < 0)
			return rc;
		if (entry)
			add_item(volume, entry, strlen(path), inventory);
	}
	return 0;
}

static int fill(struct volume *volume, const struct buffer *paths, struct inventory *inventory,
                struct error *err)
{
	HOLD(&volume->lock);
	struct node *root;
	int rc = volume->discarded ? error_say(err, ENOENT, "it was removed")
	                           : directory_get(volume, ROOT_INO, &root, err);
	if (rc == 0)
		rc = paths ? add_paths(volume, paths, inventory, err)
		           : directory_walk(volume, root, add_item, inventory, err);
	return rc ?: inventory->failed || inventory->unsealed.failed ? error_oom(err) : 0;
}

/* A blob that can't be opened is left for whoever reads it to find. */
static void take_sizes_from_blobs(struct inventory *inventory)
{
	BUFFER_EACH (size_t, index, &inventory->unsealed) {
		struct inventory_item *item =
			&BUFFER_ITEMS(&inventory->items, struct inventory_item)[*index];
		struct content *content = NULL;
		if (inventory_open(inventory, item, &content, NULL) == 0)
			item->size = content_size(content);
		content_close(content);
	}
}

int inventory_take(struct volume *volume, enum link_targets targets,
                   struct inventory **out_inventory, struct error *err)
{
	return inventory_take_paths(volume, targets, NULL, out_inventory, err);
}

int inventory_take_paths(struct volume *volume, enum link_targets targets,
                         const struct buffer *paths, struct inventory **out_inventory,
                         struct error *err)
{
	struct inventory *inventory = calloc(1, sizeof(*inventory));
	if (!inventory)
		return error_oom(err);
	inventory->store = volume->tree->store;
	inventory->tenant = volume->row.tenant;
	inventory->targets = targets;
	int rc = volume_seal(volume, err) ?: fill(volume, paths, inventory, err);
	if (rc < 0) {
		inventory_free(inventory);
		return rc;
	}
	take_sizes_from_blobs(inventory);
	*out_inventory = inventory;
	return 0;
}

void inventory_free(struct inventory *inventory)
{
	if (!inventory)
		return;
	BUFFER_EACH (struct inventory_item, item, &inventory->items) {
		free(item->path);
		free(item->target);
	}
	buffer_free(&inventory->items);
	buffer_free(&inventory->unsealed);
	blob_unpin_all(inventory->store, &inventory->pins);
	free(inventory);
}

size_t inventory_count(const struct inventory *inventory)
{
	return BUFFER_COUNT(&inventory->items, struct inventory_item);
}

const struct inventory_item *inventory_at(const struct inventory *inventory, size_t index)
{
	return &BUFFER_ITEMS(&inventory->items, struct inventory_item)[index];
}

int inventory_open(struct inventory *inventory, const struct inventory_item *item,
                   struct content **out_content, struct error *err)
{
	return content_open(inventory->store, inventory->tenant, item->blob, out_content, err);
}
