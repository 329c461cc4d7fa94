/* Directories: loading, searching, listing and walking their entries. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "fs/tree/internal.h"

/* The listing positions of "." and "..". Entries' ids start above ROOT_INO, so these are free. */
enum {
	DOT_POSITION = 1,
	DOT_DOT_POSITION = 2
};

static size_t slot_count(const struct directory *directory)
{
	return BUFFER_COUNT(&directory->slots, struct dir_slot);
}

static struct dir_slot *slot_at(const struct directory *directory, size_t at)
{
	return &BUFFER_ITEMS(&directory->slots, struct dir_slot)[at];
}

/* The position of the first slot with this id or a higher one. */
static size_t lower_bound(const struct directory *directory, uint64_t id)
{
	return LOWER_BOUND(at, slot_count(directory), slot_at(directory, at)->id < id);
}

static uint64_t name_hash(const struct volume *volume, const struct node *parent, const char *name)
{
	return XXH3_64bits_withSeed(name, strlen(name), volume->tree->name_seed + parent->row.ino);
}

struct dir_entry *directory_find(struct volume *volume, const struct node *parent, const char *name)
{
	ASSERT_HELD(&volume->lock);
	struct map_link *link = map_find(&volume->entries, name_hash(volume, parent, name));
	for (; link; link = map_find_next(link)) {
		struct dir_entry *entry = CONTAINER_OF(link, struct dir_entry, link);
		if (entry->parent == parent && strcmp(entry->name, name) == 0)
			return entry;
	}
	return NULL;
}

struct dir_entry *directory_find_id(const struct node *parent, uint64_t id)
{
	size_t at = lower_bound(parent->directory, id);
	const struct dir_slot *slot =
		at < slot_count(parent->directory) ? slot_at(parent->directory, at) : NULL;
	return slot && slot->id == id ? slot->entry : NULL;
}

/* Reserves the entry's slot too, so that entry_insert() can't fail. */
struct dir_entry *entry_new(struct node *parent, const char *name)
{
	size_t size = strlen(name) + 1;
	if (!buffer_reserve(&parent->directory->slots, sizeof(struct dir_slot)))
		return NULL;
	struct dir_entry *entry = calloc(1, sizeof(*entry) + size);
	if (!entry)
		return NULL;
	entry->parent = parent;
	list_init(&entry->dirty_link);
	memcpy(entry->name, name, size);
	return entry;
}

void entry_point_to(struct dir_entry *entry, struct node *node)
{
	entry->node = node;
	if (S_ISDIR(node->row.mode))
		node->directory->entry = entry;
}

void entry_insert(struct volume *volume, struct dir_entry *entry, uint64_t id, struct node *node)
{
	ASSERT_HELD(&volume->lock);
	struct directory *directory = entry->parent->directory;
	entry->id = id;
	entry_point_to(entry, node);
	buffer_append(&directory->slots, &(struct dir_slot){ id, entry }, sizeof(struct dir_slot));
	directory->count++;
	map_add(&volume->entries, &entry->link, name_hash(volume, entry->parent, entry->name));
}

static void drop_empty_slots(struct directory *directory)
{
	size_t kept = 0;
	for (size_t at = 0; at < slot_count(directory); at++)
		if (slot_at(directory, at)->entry)
			*slot_at(directory, kept++) = *slot_at(directory, at);
	directory->slots.size = kept * sizeof(struct dir_slot);
}

void entry_remove(struct volume *volume, struct dir_entry *entry)
{
	ASSERT_HELD(&volume->lock);
	struct directory *directory = entry->parent->directory;
	slot_at(directory, lower_bound(directory, entry->id))->entry = NULL;
	if (--directory->count < slot_count(directory) / 2)
		drop_empty_slots(directory);
	map_remove(&volume->entries, &entry->link);
	free(entry);
}

/* Rows may be damaged, or come from another host. With a directory in two places a walk might never
 * end, and a link with a wrong parent could be shown leading out of the volume. */
static bool fits_in_tree(struct volume *volume, const struct entry_row *row,
                         const struct inode_row *inode)
{
	if (S_ISLNK(inode->mode))
		return inode->parent == 0 || inode->parent == row->parent;
	if (!S_ISDIR(inode->mode))
		return true;
	const struct node *known = node_cached(volume, inode->ino);
	return inode->parent == row->parent && inode->ino != ROOT_INO &&
	       !(known && known->directory->entry);
}

struct dir_loader {
	struct volume *volume;
	size_t path_size; /* The size of the directory's path. */
};

static int load_entry(void *context, const struct entry_row *row, const struct inode_row *inode,
                      struct error *err)
{
	const struct dir_loader *loader = context;
	struct volume *volume = loader->volume;
	struct node *parent = node_cached(volume, row->parent);
	if (directory_find(volume, parent, row->name)) /* An earlier load failed halfway. */
		return 0;
	if (!fits_in_tree(volume, row, inode) ||
	    loader->path_size + strlen(row->name) > VOLUME_PATH_MAX)
		return error_msg(err, EIO, "the store is damaged: '%s' doesn't fit in its tree",
		                 row->name);
	struct node *node = node_cached(volume, inode->ino) ?: node_new(volume, inode);
	struct dir_entry *entry = node ? entry_new(parent, row->name) : NULL;
	if (!entry)
		return error_oom(err);
	node->stored = node->recorded = entry->stored = true;
	entry_insert(volume, entry, row->id, node);
	return 0;
}

/* A volume that is dropped loses all its rows at once, which mustn't read as an empty directory. */
static int load_entries(struct volume *volume, const struct node *node, struct error *err)
{
	struct store *store = volume->tree->store;
	if (volume->discarded)
		return error_msg(err, ESTALE, "it was removed");
	struct dir_loader loader = { volume, directory_path_size(node) };
	int rc = inode_rows_in(store, volume->row.id, node->row.ino, load_entry, &loader, err);
	if (rc == 0 && node->directory->count == 0)
		rc = volume_row_get(store, volume->row.id, &(struct volume_row){ 0 }, err);
	return rc == -ESTALE ? error_msg(err, ESTALE, "it was removed") : rc;
}

int directory_get(struct volume *volume, uint64_t ino, struct node **out_node, struct error *err)
{
	struct node *node;
	int rc = node_get(volume, ino, &node, err);
	if (rc < 0)
		return rc;
	if (!S_ISDIR(node->row.mode))
		return error_set(err, ENOTDIR, "list");
	rc = node->directory->loaded ? 0 : load_entries(volume, node, err);
	if (rc < 0)
		return rc;
	node->directory->loaded = true;
	*out_node = node;
	return 0;
}

int directory_find_path(struct volume *volume, const char *path, struct dir_entry **out_entry,
                        struct error *err)
{
	char name[NAME_MAX + 1];
	*out_entry = NULL;
	for (uint64_t ino = volume_top(volume);; path++) {
		struct node *directory;
		int rc = directory_get(volume, ino, &directory, err);
		size_t size = strcspn(path, "/");
		if (rc < 0 || size > NAME_MAX)
			return rc;
		*(char *)mempcpy(name, path, size) = '\0';
		path += size;
		struct dir_entry *entry = directory_find(volume, directory, name);
		if (!*path)
			*out_entry = entry;
		if (!*path || !entry || !S_ISDIR(entry->node->row.mode))
			return 0;
		ino = entry->node->row.ino;
	}
}

/* The last name in a directory's path, or NULL if the path is empty. */
static const struct dir_entry *last_name(const struct node *node)
{
	return node->directory->is_top ? NULL : node->directory->entry;
}

size_t directory_path_size(const struct node *node)
{
	size_t size = 0;
	for (const struct dir_entry *entry; (entry = last_name(node)); node = entry->parent)
		size += strlen(entry->name) + 1;
	return size;
}

void directory_path(const struct node *node, struct buffer *out)
{
	size_t size = directory_path_size(node);
	if (!buffer_reserve(out, size))
		return;
	out->size += size;
	char *end = out->data + out->size;
	*end = '\0';
	for (const struct dir_entry *entry; (entry = last_name(node)); node = entry->parent) {
		*--end = '/';
		end -= strlen(entry->name);
		memcpy(end, entry->name, strlen(entry->name)); /* NOLINT: the middle of a string */
	}
}

void entry_path(const struct dir_entry *entry, struct buffer *out)
{
	directory_path(entry->parent, out);
	buffer_append(out, entry->name, strlen(entry->name));
}

int directory_walk(struct volume *volume, struct node *top, entry_visitor *visit, void *context,
                   struct error *err)
{
	struct pending_dir {
		uint64_t ino;
		size_t path_size;
	};
	AUTO_BUFFER struct buffer queue = { 0 };
	buffer_append(&queue, &(struct pending_dir){ top->row.ino, 0 }, sizeof(struct pending_dir));

	for (size_t next = 0; next < BUFFER_COUNT(&queue, struct pending_dir); next++) {
		struct pending_dir here = BUFFER_ITEMS(&queue, struct pending_dir)[next];
		struct node *node;
		int rc = directory_get(volume, here.ino, &node, err);
		if (rc < 0)
			return rc;
		for (size_t at = 0; at < slot_count(node->directory); at++) {
			struct dir_entry *entry = slot_at(node->directory, at)->entry;
			if (!entry)
				continue;
			size_t size = here.path_size + strlen(entry->name);
			visit(volume, entry, size, context);
			if (S_ISDIR(entry->node->row.mode))
				buffer_append(
					&queue,
					&(struct pending_dir){ entry->node->row.ino, size + 1 },
					sizeof(struct pending_dir));
		}
	}
	return queue.failed ? error_oom(err) : 0;
}

/* A frozen volume hides special files: opening a FIFO there would wait for ever for a writer. */
static bool is_shown(const struct volume *volume, const struct dir_entry *entry)
{
	mode_t mode = entry ? entry->node->row.mode : 0;
	return entry &&
	       (!volume_is_for_readers(volume) || S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode));
}

int volume_lookup(struct volume *volume, uint64_t directory, const char *name,
                  struct stat *out_stat, struct error *err)
{
	HOLD(&volume->lock);
	struct node *parent;
	struct dir_entry *entry;
	int rc = name_find(volume, (struct dir_name){ directory, name }, &parent, &entry, err);
	if (rc < 0)
		return rc;
	if (!is_shown(volume, entry))
		return error_set(err, ENOENT, "'%s'", name);
	entry->node->lookups++;
	node_stat(volume, entry->node, out_stat);
	return 0;
}

static bool list_dots(const struct node *node, uint64_t after, dir_visitor *visit, void *context)
{
	struct stat self = { .st_ino = node->row.ino, .st_mode = S_IFDIR };
	struct stat parent = { .st_ino = node->row.parent, .st_mode = S_IFDIR };
	return (after >= DOT_POSITION || visit(context, ".", &self, DOT_POSITION)) &&
	       (after >= DOT_DOT_POSITION || visit(context, "..", &parent, DOT_DOT_POSITION));
}

int volume_list(struct volume *volume, uint64_t ino, struct dir_cursor *cursor, dir_visitor *visit,
                void *context, struct error *err)
{
	HOLD(&volume->lock);
	struct node *node;
	int rc = directory_get(volume, ino, &node, err);
	if (rc < 0)
		return rc;
	if (cursor->after == 0 || cursor->before == 0)
		cursor->before = volume->row.next_id;
	if (!list_dots(node, cursor->after, visit, context))
		return 0;

	const struct directory *directory = node->directory;
	size_t end = lower_bound(directory, cursor->before);
	for (size_t at = lower_bound(directory, cursor->after + 1); at < end; at++) {
		struct dir_entry *entry = slot_at(directory, at)->entry;
		if (!is_shown(volume, entry))
			continue;
		struct stat stat;
		node_stat(volume, entry->node, &stat);
		if (!visit(context, entry->name, &stat, entry->id))
			break;
		entry->node->lookups += cursor->counts_lookups;
	}
	return 0;
}
