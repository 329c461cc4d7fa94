#include "fs/tree/tree_snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "fs/tree/freeze.h"
#include "fs/tree/internal.h"

struct tree_snapshot {
	struct store *store;
	int64_t tenant;
	struct buffer items, pins;
	/* Indexes (size_t) of items whose size may be newer than their blob. */
	struct buffer unsealed;
	enum link_targets targets;
	bool failed;
};

static void add_item(struct volume *volume, struct dir_entry *entry, size_t path_size,
                     void *context)
{
	struct tree_snapshot *snapshot = context;
	const struct inode_row *row = &entry->node->row;
	if (!S_ISREG(row->mode) && !S_ISDIR(row->mode) && !S_ISLNK(row->mode))
		return;
	struct buffer path = { 0 }, target = { 0 };
	entry_path(entry, &path);
	if (S_ISLNK(row->mode) && snapshot->targets == LINKS_AS_WRITTEN)
		buffer_printf(&target, "%s", row->target);
	else if (S_ISLNK(row->mode))
		link_target_in_copy(volume, entry->node, entry->parent->row.ino, &target);
	if (row->state == FILE_WRITING)
		buffer_append(&snapshot->unsealed, &(size_t){ tree_snapshot_count(snapshot) },
		              sizeof(size_t));

	struct tree_snapshot_item item = {
		.path = buffer_take(&path),
		.ino = row->ino,
		.mode = row->mode,
		.nlink = row->nlink,
		.atime = row->atime,
		.mtime = row->mtime,
		.size = S_ISREG(row->mode) ? row->size : 0,
		.blob = row->blob,
		.incomplete = row->incomplete,
		.target = S_ISLNK(row->mode) ? buffer_take(&target) : NULL,
	};
	if (!item.path || (S_ISLNK(row->mode) && !item.target) ||
	    blob_pin(snapshot->store, row->blob, &snapshot->pins, NULL) < 0 ||
	    !buffer_append(&snapshot->items, &item, sizeof(item))) {
		free(item.path);
		free(item.target);
		snapshot->failed = true;
	}
}

static int add_paths(struct volume *volume, const struct buffer *paths,
                     struct tree_snapshot *snapshot, struct error *err)
{
	for (const char *path = NULL; (path = buffer_next_string(paths, path));) {
		struct dir_entry *entry;
		int rc = directory_find_path(volume, path, &entry, err);
		if (rc < 0)
			return rc;
		if (entry)
			add_item(volume, entry, strlen(path), snapshot);
	}
	return 0;
}

static int add_items(struct volume *volume, const struct buffer *paths,
                     struct tree_snapshot *snapshot, struct error *err)
{
	HOLD(&volume->lock);
	if (volume->discarded)
		return error_msg(err, ENOENT, "it was removed");
	struct node *root;
	int rc = directory_get(volume, volume_top(volume), &root, err);
	if (rc < 0)
		return rc;
	if (paths)
		rc = add_paths(volume, paths, snapshot, err);
	else
		rc = directory_walk(volume, root, add_item, snapshot, err);
	if (rc < 0)
		return rc;
	return snapshot->failed || snapshot->unsealed.failed ? error_oom(err) : 0;
}

/* If a blob can't be opened, the error is left for its reader to meet. */
static void take_sizes_from_blobs(struct tree_snapshot *snapshot)
{
	BUFFER_EACH (size_t, index, &snapshot->unsealed) {
		struct tree_snapshot_item *item =
			&BUFFER_ITEMS(&snapshot->items, struct tree_snapshot_item)[*index];
		struct content *content = NULL;
		if (tree_snapshot_open(snapshot, item, &content, NULL) == 0)
			item->size = content_size(content);
		content_close(content);
	}
}

int tree_snapshot_take(struct volume *volume, enum link_targets targets,
                       struct tree_snapshot **out_snapshot, struct error *err)
{
	return tree_snapshot_take_paths(volume, targets, NULL, out_snapshot, err);
}

int tree_snapshot_take_paths(struct volume *volume, enum link_targets targets,
                             const struct buffer *paths, struct tree_snapshot **out_snapshot,
                             struct error *err)
{
	struct tree_snapshot *snapshot = calloc(1, sizeof(*snapshot));
	if (!snapshot)
		return error_oom(err);
	snapshot->store = volume->tree->store;
	snapshot->tenant = volume->row.tenant;
	snapshot->targets = targets;
	int rc = volume_seal(volume, err) ?: add_items(volume, paths, snapshot, err);
	if (rc < 0) {
		tree_snapshot_free(snapshot);
		return rc;
	}
	take_sizes_from_blobs(snapshot);
	*out_snapshot = snapshot;
	return 0;
}

void tree_snapshot_free(struct tree_snapshot *snapshot)
{
	if (!snapshot)
		return;
	BUFFER_EACH (struct tree_snapshot_item, item, &snapshot->items) {
		free(item->path);
		free(item->target);
	}
	buffer_free(&snapshot->items);
	buffer_free(&snapshot->unsealed);
	blob_unpin_all(snapshot->store, &snapshot->pins);
	free(snapshot);
}

size_t tree_snapshot_count(const struct tree_snapshot *snapshot)
{
	return BUFFER_COUNT(&snapshot->items, struct tree_snapshot_item);
}

const struct tree_snapshot_item *tree_snapshot_at(const struct tree_snapshot *snapshot,
                                                  size_t index)
{
	return &BUFFER_ITEMS(&snapshot->items, struct tree_snapshot_item)[index];
}

int tree_snapshot_open(struct tree_snapshot *snapshot, const struct tree_snapshot_item *item,
                       struct content **out_content, struct error *err)
{
	return content_open(snapshot->store, snapshot->tenant, item->blob, out_content, err);
}
