/* Which rows have changed, and handing them to a commit. A node that changes a thousand times
 * between two commits is written once, and one that lives and dies between them never. */
#include <string.h>

#include "fs/tree/internal.h"

void volume_mark_changed(struct volume *volume)
{
	struct tree *tree = volume->tree;
	if (volume->changed)
		return;
	volume->changed = true;
	pthread_mutex_lock(&tree->lock);
	volume->refs++;
	list_push(&tree->changed, &volume->changed_link);
	pthread_mutex_unlock(&tree->lock);
	store_changed(tree->store);
}

void node_mark_dirty(struct volume *volume, struct node *node)
{
	if (list_empty(&node->dirty_link))
		list_push(&volume->dirty_nodes, &node->dirty_link);
	volume_mark_changed(volume);
}

void entry_mark_dirty(struct volume *volume, struct entry *entry)
{
	if (list_empty(&entry->dirty_link))
		list_push(&volume->dirty_entries, &entry->dirty_link);
	volume_mark_changed(volume);
}

void entry_mark_dropped(struct volume *volume, struct entry *entry)
{
	struct entry_row row = { .parent = entry->parent->row.ino, .id = entry->id };
	if (entry->stored)
		buffer_append(&volume->dropped_entries, &row, sizeof(row));
	entry->stored = false;
	list_remove(&entry->dirty_link);
	volume_mark_changed(volume);
}

void volume_discard(struct volume *volume)
{
	HOLD(&volume->lock);
	volume->discarded = true;
	volume_mark_changed(volume);
}

static void take_dropped(struct volume *volume, struct batch *batch)
{
	if (volume->dropped_entries.failed || volume->dropped_inos.failed)
		batch_spoil(batch);
	for (size_t i = 0; i < BUFFER_COUNT(&volume->dropped_entries, struct entry_row); i++) {
		const struct entry_row *row =
			&BUFFER_ITEMS(&volume->dropped_entries, struct entry_row)[i];
		entry_row_drop(batch, &volume->row, row->parent, row->id);
	}
	for (size_t i = 0; i < BUFFER_COUNT(&volume->dropped_inos, uint64_t); i++)
		inode_row_drop(batch, &volume->row,
		               BUFFER_ITEMS(&volume->dropped_inos, uint64_t)[i]);
	if (volume->drop_unlinked)
		inode_rows_drop_unlinked(batch, &volume->row);
	volume->drop_unlinked = false;
	buffer_free(&volume->dropped_entries);
	buffer_free(&volume->dropped_inos);
}

static void take_record(struct volume *volume, const struct entry *entry, struct batch *batch)
{
	AUTO_BUFFER struct buffer path = { 0 };
	directory_path(entry->parent, &path);
	struct record_row record = {
		.entry = entry->id,
		.ino = entry->node->row.ino,
		.created_at = entry->node->row.ctime,
	};
	if (buffer_append(&path, entry->name, strlen(entry->name)))
		volume->tree->hooks.write_record(batch, &volume->row, &record, path.data);
	else
		batch_spoil(batch);
}

static void take_entry(struct volume *volume, struct entry *entry, struct batch *batch)
{
	struct entry_row row = { entry->parent->row.ino, entry->id, entry->node->row.ino,
		                 entry->name };
	if (!entry->stored) /* otherwise only its path is new */
		entry_row_put(batch, &volume->row, &row);
	entry->stored = true;
	if (volume->row.kind == VOLUME_ARTIFACTS && S_ISREG(entry->node->row.mode))
		take_record(volume, entry, batch);
}

static void take_volume(struct volume *volume, struct batch *batch)
{
	HOLD(&volume->lock);
	volume->changed = false;
	volume_row_put(batch, &volume->row);
	take_dropped(volume, batch);
	for (struct list *link; (link = list_pop(&volume->dirty_nodes));) {
		struct node *node = CONTAINER_OF(link, struct node, dirty_link);
		inode_row_put(batch, &volume->row, &node->row);
		node->stored = true;
	}
	for (struct list *link; (link = list_pop(&volume->dirty_entries));)
		take_entry(volume, CONTAINER_OF(link, struct entry, dirty_link), batch);
	if (volume->discarded)
		volume_rows_drop(batch, volume->row.id);
	batch_take_pins(batch, &volume->pins);
}

void tree_snapshot(void *context, struct batch *batch)
{
	struct tree *tree = context;
	struct list changed;
	list_init(&changed);
	pthread_mutex_lock(&tree->lock);
	list_splice(&changed, &tree->changed);
	pthread_mutex_unlock(&tree->lock);

	/* Nobody else touches a volume's link until take_volume() has cleared `changed`. */
	for (struct list *link; (link = list_pop(&changed));) {
		AUTO_VOLUME struct volume *volume = CONTAINER_OF(link, struct volume, changed_link);
		take_volume(volume, batch);
	}
}
