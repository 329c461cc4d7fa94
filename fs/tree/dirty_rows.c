/* Tracks which rows have changed, and hands them to a commit. A node that changes a thousand times
 * between two commits is written once, and one that is made and removed between them is never
 * written. */
#include "fs/base/log.h"
#include "fs/store/content/content.h"
#include "fs/tree/internal.h"

void volume_mark_changed(struct volume *volume)
{
	ASSERT_HELD(&volume->lock);
	struct tree *tree = volume->tree;
	if (volume->changed)
		return;
	volume->changed = true;
	mutex_lock(&tree->lock);
	volume->refs++;
	list_push(&tree->changed, &volume->changed_link);
	mutex_unlock(&tree->lock);
	store_changed(tree->store);
}

void node_mark_dirty(struct volume *volume, struct node *node)
{
	ASSERT_HELD(&volume->lock);
	history_charge_row(volume, node);
	if (list_empty(&node->dirty_link)) {
		list_push(&volume->dirty_nodes, &node->dirty_link);
		volume->backlog += node->row.target ? 2 * node->row.size : 0;
	}
	volume_mark_changed(volume);
}

void entry_mark_dirty(struct volume *volume, struct dir_entry *entry)
{
	ASSERT_HELD(&volume->lock);
	if (list_empty(&entry->dirty_link)) {
		list_push(&volume->dirty_entries, &entry->dirty_link);
		volume->backlog += quota_row_cost(quota_name_cost(entry->parent, entry->name));
	}
	change_queue_count_name(volume);
	change_queue_add_entry(volume, entry);
	volume_mark_changed(volume);
}

void entry_mark_dropped(struct volume *volume, struct dir_entry *entry)
{
	ASSERT_HELD(&volume->lock);
	struct entry_row row = { .parent = entry->parent->row.ino, .id = entry->id };
	if (entry->stored && entry->id < volume->row.first_id)
		history_charge_bytes(volume, quota_name_cost(entry->parent, entry->name));
	change_queue_count_name(volume);
	change_queue_add_node(volume, entry->node);
	if (entry->stored)
		buffer_append(&volume->dropped_entries, &row, sizeof(row));
	entry->stored = false;
	list_remove(&entry->dirty_link);
	volume_mark_changed(volume);
}

bool volume_should_throttle(const struct volume *volume)
{
	uint64_t most = store_backlog_max(volume->tree->store);
	return volume->backlog > most || volume->change_queue.pending_bytes > most;
}

/* A file that is kept only for its running hash is freed, since nothing else would unpin it. */
static void pin_if_in_use(struct file *file)
{
	if (file->refs == 0 && list_empty(&file->unfinalized_link))
		file_free(file);
	else if (blob_pin(file->volume->tree->store, file->node->row.blob, &file->pins, NULL) < 0)
		log_line("a file that is open in a removed job may become unreadable");
}

void volume_discard(struct volume *volume)
{
	HOLD(&volume->lock);
	volume->discarded = volume->frozen = true;
	for (struct node *node = node_walk(volume, NULL); node; node = node_walk(volume, node))
		if (S_ISREG(node->row.mode) && node->file)
			pin_if_in_use(node->file);
	volume_mark_changed(volume);
}

static void take_dropped(struct volume *volume, struct batch *batch)
{
	if (volume->dropped_entries.failed || volume->dropped_inodes.failed)
		batch_set_failed(batch);
	BUFFER_EACH (struct entry_row, row, &volume->dropped_entries)
		entry_row_drop(batch, &volume->row, row);
	BUFFER_EACH (struct dropped_inode, inode, &volume->dropped_inodes) {
		inode_row_drop(batch, &volume->row, inode->ino);
		if (inode->had_xattrs)
			inode_row_put_xattrs(batch, &volume->row,
			                     &(struct inode_row){ .ino = inode->ino });
	}
	if (volume->drop_unlinked)
		inode_rows_drop_unlinked(batch, &volume->row);
	volume->drop_unlinked = false;
	buffer_free(&volume->dropped_entries);
	buffer_free(&volume->dropped_inodes);
}

static void take_node(struct volume *volume, struct node *node, struct batch *batch)
{
	inode_row_put(batch, &volume->row, &node->row);
	if (node->xattrs_changed)
		inode_row_put_xattrs(batch, &volume->row, &node->row);
	node->xattrs_changed = false;
	node->stored = true;
}

static void take_entry(struct volume *volume, struct dir_entry *entry, struct batch *batch)
{
	struct entry_row row = { entry->parent->row.ino, entry->id, entry->node->row.ino,
		                 entry->name };
	entry_row_put(batch, &volume->row, &row);
	entry->stored = true;
}

void volume_take_rows(struct volume *volume, struct batch *batch)
{
	ASSERT_HELD(&volume->lock);
	volume->row.exact =
		volume->orphans == 0 && !volume->finalize_failed && change_queue_is_drained(volume);
	volume_row_put(batch, &volume->row);
	take_dropped(volume, batch);
	for (struct list *link; (link = list_pop(&volume->dirty_nodes));)
		take_node(volume, CONTAINER_OF(link, struct node, dirty_link), batch);
	for (struct list *link; (link = list_pop(&volume->dirty_entries));)
		take_entry(volume, CONTAINER_OF(link, struct dir_entry, dirty_link), batch);
}

static void take_volume(struct volume *volume, struct batch *batch)
{
	HOLD(&volume->lock);
	volume->changed = false;
	volume->backlog = 0;
	batch_move(batch, &volume->taken);
	volume_take_rows(volume, batch);
	if (volume->discarded)
		volume_row_drop(batch, volume->row.id);
	batch_take_pins(batch, &volume->pins);
}

void tree_collect_dirty_rows(void *context, struct batch *batch)
{
	struct tree *tree = context;
	struct list changed;
	list_init(&changed);
	mutex_lock(&tree->lock);
	list_splice(&changed, &tree->changed);
	mutex_unlock(&tree->lock);

	/* Nobody else touches a volume's link until take_volume() has cleared `changed`. */
	for (struct list *link; (link = list_pop(&changed));) {
		AUTO_VOLUME struct volume *volume = CONTAINER_OF(link, struct volume, changed_link);
		take_volume(volume, batch);
	}
}
