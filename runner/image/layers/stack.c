/* stack.c - reading a stack's files, walking it, and comparing two roots on it. */
#include "runner/image/layers/stack.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/tree/change_queue.h"
#include "fs/tree/handle.h"
#include "fs/tree/links.h"
#include "fs/tree/xattr.h"
#include "runner/image/layers/walk.h"

#define READ_BYTES (128 * KIB)

int layers_stat(const struct layer_stack *stack, const char *path, struct stat *out_stat,
                struct error *err)
{
	AUTO_MERGED_ROOT struct merged_node root = { 0 };
	AUTO_BUFFER struct buffer steps = { 0 };
	int rc = merged_root_open(stack, &root, err)
	                 ?: merged_resolve(&root, path, false, &steps, err);
	if (rc == 0)
		*out_stat = merged_last_step(&steps)->stat;
	return rc;
}

static int read_node(const struct merged_node *node, size_t max, struct buffer *out,
                     struct error *err)
{
	size_t size = (size_t)node->stat.st_size;
	if (!S_ISREG(node->stat.st_mode))
		return error_msg(err, EINVAL, "it is not a regular file");
	if (size > max)
		return error_msg(err, EFBIG, "it is larger than %s", size_format(max).text);
	if (!buffer_reserve(out, size))
		return error_oom(err);
	struct handle *handle = NULL;
	int rc = handle_open(node->parts[0].volume, node->parts[0].ino, false, &handle, err)
	                 ?: handle_read(handle, 0, out->data + out->size, size, err);
	handle_close(handle);
	out->size += (size_t)MAX(rc, 0);
	out->data[out->size] = '\0';
	return MIN(rc, 0);
}

int layers_read_file(const struct layer_stack *stack, const char *path, size_t max,
                     struct buffer *out, struct error *err)
{
	AUTO_MERGED_ROOT struct merged_node root = { 0 };
	AUTO_BUFFER struct buffer steps = { 0 };
	int rc = merged_root_open(stack, &root, err)
	                 ?: merged_resolve(&root, path, false, &steps, err);
	if (rc != 0)
		return rc;
	rc = read_node(merged_last_step(&steps), max, out, err);
	return rc < 0 ? error_wrap(err, rc, "'%.300s' in the image", path) : 0;
}

int layer_entry_list_xattrs(const struct layer_entry *entry, struct buffer *out_names,
                            struct error *err)
{
	AUTO_BUFFER struct buffer all = { 0 };
	int rc = volume_list_xattrs(entry->volume, entry->stat.st_ino, &all, err);
	if (rc < 0)
		return rc;
	for (const char *name = NULL; (name = buffer_next_string(&all, name));)
		if (!text_starts(name, "user.overlay."))
			buffer_add_string(out_names, name);
	return out_names->failed ? error_oom(err) : 0;
}

/* Describes a node. `target` holds a link's target for the entry. Returns 0 if the node is missing
 * or is a socket, which only a running process could use, and otherwise 1. */
static int describe_node(const struct merged_node *node, const char *path, struct buffer *target,
                         struct layer_entry *out_entry, struct error *err)
{
	mode_t mode = node->stat.st_mode;
	struct merged_part part = node->parts[0];
	if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode))
		return 0;
	int rc = S_ISLNK(mode) ? volume_read_link(part.volume, part.ino, target, err) : 0;
	if (rc < 0)
		return merged_part_is_gone(part, rc) ? 0 : rc;
	*out_entry = (struct layer_entry){ path, node->stat, part.volume,
		                           S_ISLNK(mode) ? buffer_text(target) : NULL };
	return 1;
}

struct entry_walk {
	layer_visitor *visit;
	void *context;
	struct map first_paths;
};

static int visit_entry(void *context, const struct walk_item *item, struct error *err)
{
	struct entry_walk *walk = context;
	AUTO_BUFFER struct buffer target = { 0 };
	struct layer_entry entry;
	int rc = describe_node(item->after, item->path, &target, &entry, err);
	if (rc <= 0)
		return rc;
	entry.first_path = hard_links_find(&walk->first_paths, item->after);
	rc = walk->visit(walk->context, &entry, err);
	if (rc < 0 || entry.first_path)
		return MIN(rc, 0);
	return hard_links_add(&walk->first_paths, item->after, item->path, strlen(item->path) + 1,
	                      err);
}

int layers_walk(const struct layer_stack *stack, layer_visitor *visit, void *context,
                struct error *err)
{
	AUTO_MERGED_ROOT struct merged_node root = { 0 };
	struct entry_walk walk = { visit, context };
	int rc = merged_root_open(stack, &root, err)
	                 ?: merged_walk(&(struct merged_node){ 0 }, &root, visit_entry, &walk, err);
	map_drain(&walk.first_paths, map_free_link);
	return rc;
}

/* Each of the next three functions returns 1 if its two files differ, or 0. */
static int bytes_differ(struct handle *a, struct handle *b, struct error *err)
{
	AUTO_FREE char *blocks = malloc(2 * READ_BYTES);
	if (!blocks)
		return error_oom(err);
	for (uint64_t offset = 0;; offset += READ_BYTES) {
		int got = handle_read(a, offset, blocks, READ_BYTES, err);
		if (got <= 0)
			return got;
		int other = handle_read(b, offset, blocks + READ_BYTES, READ_BYTES, err);
		if (other < 0)
			return other;
		if (other != got || memcmp(blocks, blocks + READ_BYTES, (size_t)got) != 0)
			return 1;
	}
}

/* Equal bytes are in different blobs while a file is open, and if the image is another tenant's. */
static int content_differs(struct merged_part a, struct merged_part b, struct error *err)
{
	AUTO_FILE_SNAPSHOT struct file_snapshot first = { 0 }, second = { 0 };
	int rc = volume_snapshot_inode(a.volume, a.ino, &first, err)
	                 ?: volume_snapshot_inode(b.volume, b.ino, &second, err);
	if (rc < 0 || (first.finalized && second.finalized && first.blob == second.blob))
		return rc;
	struct handle *handles[2] = { 0 };
	rc = handle_open(a.volume, a.ino, false, &handles[0], err)
	             ?: handle_open(b.volume, b.ino, false, &handles[1], err);
	if (rc == 0)
		rc = bytes_differ(handles[0], handles[1], err);
	handle_close(handles[0]);
	handle_close(handles[1]);
	return rc;
}

static int entries_differ(const struct layer_entry *a, const struct layer_entry *b,
                          struct error *err)
{
	if (a->stat.st_mode != b->stat.st_mode || a->stat.st_uid != b->stat.st_uid ||
	    a->stat.st_gid != b->stat.st_gid || a->stat.st_size != b->stat.st_size)
		return 1;
	if (a->target && b->target)
		return strcmp(a->target, b->target) != 0;
	if (!S_ISREG(a->stat.st_mode))
		return 0;
	struct merged_part later = { b->volume, b->stat.st_ino };
	int rc = content_differs((struct merged_part){ a->volume, a->stat.st_ino }, later, err);
	return merged_part_is_gone(later, rc) ? 1 : rc;
}

struct change_walk {
	layer_change_visitor *visit;
	void *context;
};

static int visit_change(void *context, const struct walk_item *item, struct error *err)
{
	const struct change_walk *walk = context;
	if (item->depth == 0)
		return 0;
	AUTO_BUFFER struct buffer old_target = { 0 }, new_target = { 0 };
	struct layer_entry before, after;
	int existed = describe_node(item->before, item->path, &old_target, &before, err);
	if (existed < 0)
		return existed;
	int exists = describe_node(item->after, item->path, &new_target, &after, err);
	if (exists < 0)
		return exists;
	int rc = existed && exists ? entries_differ(&before, &after, err) : existed || exists;
	if (rc > 0)
		rc = walk->visit(walk->context, existed ? &before : NULL, exists ? &after : NULL,
		                 err);
	return MIN(rc, 0);
}

int layers_diff(const struct layer_stack *stack, int64_t before_root, layer_change_visitor *visit,
                void *context, struct error *err)
{
	struct layer_stack earlier = *stack;
	earlier.root = before_root;
	AUTO_MERGED_ROOT struct merged_node before = { 0 }, after = { 0 };
	int rc = merged_root_open(&earlier, &before, err) ?: merged_root_open(stack, &after, err);
	return rc
	               ?: merged_walk(&before, &after, visit_change,
	                              &(struct change_walk){ visit, context }, err);
}
