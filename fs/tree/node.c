/* Nodes: making, loading and freeing them, and their attributes. */
#include <inttypes.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/tree/internal.h"

/* Programs size their buffers by st_blksize, and each call is a request. */
enum {
	PREFERRED_IO_BYTES = 131072,
	DIRECTORY_BYTES = 4096,
	BLOCK_BYTES = 512
};

struct node *node_new(struct volume *volume, const struct inode_row *row)
{
	ASSERT_HELD(&volume->lock);
	AUTO_FREE struct node *node = calloc(1, sizeof(*node));
	AUTO_FREE char *target = S_ISLNK(row->mode) ? strdup(row->target ?: "") : NULL;
	AUTO_FREE char *xattrs = row->xattrs_size ? malloc(row->xattrs_size) : NULL;
	if (!node || (S_ISLNK(row->mode) && !target) || (row->xattrs_size && !xattrs))
		return NULL;
	if (S_ISDIR(row->mode)) {
		node->directory = calloc(1, sizeof(*node->directory));
		if (!node->directory)
			return NULL;
		node->directory->is_top = row->ino == volume_top(volume);
	}
	node->row = *row;
	node->row.target = TAKE(target);
	node->row.xattrs = xattrs ? memcpy(TAKE(xattrs), row->xattrs, row->xattrs_size) : NULL;
	history_note_blob(node);
	list_init(&node->dirty_link);
	list_init(&node->unlinked_link);
	map_add(&volume->nodes, &node->link, row->ino);
	return TAKE(node);
}

void node_free(struct node *node)
{
	if (S_ISDIR(node->row.mode)) {
		struct buffer *slots = &node->directory->slots;
		for (size_t i = 0; i < BUFFER_COUNT(slots, struct dir_slot); i++)
			free(BUFFER_ITEMS(slots, struct dir_slot)[i].entry);
		buffer_free(slots);
		free(node->directory);
	} else if (node->file) {
		file_free(node->file);
	}
	free(node->row.target);
	free(node->row.xattrs);
	free(node);
}

struct node *node_cached(struct volume *volume, uint64_t ino)
{
	ASSERT_HELD(&volume->lock);
	struct map_link *link = map_find(&volume->nodes, ino);
	return link ? CONTAINER_OF(link, struct node, link) : NULL;
}

struct node *node_walk(struct volume *volume, struct node *after)
{
	ASSERT_HELD(&volume->lock);
	struct map_link *link = map_walk(&volume->nodes, after ? &after->link : NULL);
	return link ? CONTAINER_OF(link, struct node, link) : NULL;
}

static int load_node(void *volume, const struct entry_row *entry, const struct inode_row *row,
                     struct error *err)
{
	if (row->nlink == 0) /* An unlinked node is gone or going, though its row is left. */
		return 0;
	struct node *node = node_new(volume, row);
	if (!node)
		return error_oom(err);
	node->stored = node->recorded = true;
	return 0;
}

int node_get(struct volume *volume, uint64_t ino, struct node **out_node, struct error *err)
{
	struct node *node = node_cached(volume, ino);
	if (!node && volume->partial && !volume->discarded) {
		int rc = inode_row_get(volume->tree->store, volume->row.id, ino, load_node, volume,
		                       err);
		if (rc < 0)
			return rc;
		node = node_cached(volume, ino);
	}
	if (!node)
		return error_msg(err, ESTALE, "inode %" PRIu64 " no longer exists", ino);
	*out_node = node;
	return 0;
}

void node_end_if_unused(struct volume *volume, struct node *node)
{
	ASSERT_HELD(&volume->lock);
	bool in_use = S_ISREG(node->row.mode) && node->file && node->file->refs > 0;
	/* A frozen volume may have been dropped and loaded since a lookup, so it counts none. */
	if (node->row.nlink > 0 || in_use || (node->lookups > 0 && !volume->frozen))
		return;
	quota_subtract_node(volume, node);
	volume->row.name_bytes -= node->row.xattrs_size + (node->row.target ? node->row.size : 0);
	history_charge_blob(volume, node);
	struct dropped_inode dropped = { node->row.ino, node->row.xattrs || node->xattrs_changed };
	if (node->stored)
		buffer_append(&volume->dropped_inodes, &dropped, sizeof(dropped));
	list_remove(&node->dirty_link);
	list_remove(&node->unlinked_link);
	map_remove(&volume->nodes, &node->link);
	node_free(node);
	volume_mark_changed(volume);
}

void node_touch(struct volume *volume, struct node *node, bool modified)
{
	node->row.ctime = clock_wall();
	if (modified)
		node->row.mtime = node->row.ctime;
	node_mark_dirty(volume, node);
}

void node_set_incomplete(struct volume *volume, struct node *node, bool incomplete)
{
	if (incomplete != node->row.incomplete)
		change_queue_add_node(volume, node);
	quota_subtract_node(volume, node);
	node->row.incomplete = incomplete;
	quota_add_node(volume, node);
	node_mark_dirty(volume, node);
}

void node_set_links(struct volume *volume, struct node *node, uint32_t nlink)
{
	quota_subtract_node(volume, node);
	node->row.nlink = nlink;
	node->is_linkable = node->is_linkable && nlink == 0;
	if (nlink == 0)
		list_push(&volume->unlinked_nodes, &node->unlinked_link);
	else
		list_remove(&node->unlinked_link);
	quota_add_node(volume, node);
	node_touch(volume, node, false);
}

void node_clear_by_host(struct volume *volume, struct node *node)
{
	if (!node->row.by_host)
		return;
	node->row.by_host = false;
	volume->host_link_changes++;
	node_mark_dirty(volume, node);
}

bool volume_is_for_readers(const struct volume *volume)
{
	return volume->frozen && !volume_kind_is_root_layer(volume->row.kind);
}

/* In a volume for readers everything is readable. The kernel keeps one mode for all readers, and
 * the mode of `jobs/` has already decided who they are. */
mode_t node_shown_mode(const struct volume *volume, const struct node *node)
{
	if (!volume_is_for_readers(volume))
		return node->row.mode;
	return node->row.mode | (S_ISDIR(node->row.mode) ? 0555 : 0444);
}

void node_stat(const struct volume *volume, const struct node *node, struct stat *out_stat)
{
	ASSERT_HELD(&volume->lock);
	const struct inode_row *row = &node->row;
	*out_stat = (struct stat){
		.st_ino = row->ino,
		.st_mode = node_shown_mode(volume, node),
		.st_nlink = row->nlink,
		.st_uid = row->uid,
		.st_gid = row->gid,
		.st_size = S_ISDIR(row->mode) ? DIRECTORY_BYTES : (off_t)row->size,
		.st_rdev = row->device,
		.st_blksize = PREFERRED_IO_BYTES,
		.st_blocks = (blkcnt_t)((row->allocated + BLOCK_BYTES - 1) / BLOCK_BYTES),
		.st_atim = clock_timespec(row->atime),
		.st_mtim = clock_timespec(row->mtime),
		.st_ctim = clock_timespec(row->ctime),
	};
}

int volume_check_writable(const struct volume *volume, struct error *err)
{
	ASSERT_HELD(&volume->lock);
	if (volume->discarded)
		return error_msg(err, ENOENT, "it was removed");
	return volume->frozen ? error_msg(err, EROFS, "the job has finished") : 0;
}

bool volume_is_frozen(struct volume *volume)
{
	HOLD(&volume->lock);
	return volume->frozen;
}

int volume_stat(struct volume *volume, uint64_t ino, struct stat *out_stat, struct error *err)
{
	HOLD(&volume->lock);
	struct node *node;
	int rc = node_get(volume, ino, &node, err);
	if (rc == 0)
		node_stat(volume, node, out_stat);
	return rc;
}

int volume_birth_time(struct volume *volume, uint64_t ino, int64_t *out_btime, struct error *err)
{
	HOLD(&volume->lock);
	struct node *node;
	int rc = node_get(volume, ino, &node, err);
	if (rc == 0)
		*out_btime = node->row.btime;
	return rc;
}

void volume_forget(struct volume *volume, uint64_t ino, uint64_t lookups)
{
	HOLD(&volume->lock);
	struct node *node = node_cached(volume, ino);
	if (!node)
		return;
	node->lookups -= MIN(lookups, node->lookups);
	node_end_if_unused(volume, node);
}

static int resize(struct volume *volume, uint64_t ino, uint64_t size, pid_t pid, struct error *err)
{
	struct file *file;
	quota_wait_for_releases(volume, size);
	int rc = file_acquire(volume, ino, &file, err);
	if (rc < 0)
		return rc;
	rc = file_resize(file, size, pid, err);
	file_release(file);
	return rc;
}

int volume_set_attrs(struct volume *volume, uint64_t ino, const struct attr_change *change,
                     struct stat *out_stat, struct error *err)
{
	int rc = change->size ? resize(volume, ino, *change->size, change->pid, err) : 0;
	if (rc != 0)
		return rc;
	HOLD(&volume->lock);
	struct node *node;
	rc = volume_check_writable(volume, err) ?: node_get(volume, ino, &node, err);
	if (rc != 0)
		return rc;

	struct inode_row *row = &node->row;
	if (change->mode) {
		if ((row->mode ^ *change->mode) & ALLPERMS)
			attribution_set_content(volume, node,
			                        volume_command_of(volume, change->pid));
		row->mode = (row->mode & S_IFMT) | (*change->mode & ALLPERMS);
		change_queue_add_node(volume, node);
	}
	if (change->uid)
		row->uid = *change->uid;
	if (change->gid)
		row->gid = *change->gid;
	if (change->atime)
		row->atime = *change->atime;
	if (change->mtime)
		row->mtime = *change->mtime;
	node_touch(volume, node, false);
	node_stat(volume, node, out_stat);
	return 0;
}
