/* Renaming. A name that is replaced keeps its entry, so a listing that runs meanwhile shows it
 * exactly once. */
#include <stdio.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/tree/internal.h"

/* One side of the rename. */
struct rename_side {
	struct node *parent;
	const char *name;
	struct dir_entry *entry; /* NULL if the name is free. */
	size_t path_size;
	bool by_host;
	uint32_t command;
	bool leaves_whiteout; /* Only for the source. */
};

/* What lies below a directory that moves: every path there changes. */
struct subtree {
	struct buffer entries; /* struct dir_entry * */
	uint64_t path_bytes;   /* The total size of their paths from the directory. */
	size_t longest;
};

static void subtree_free(struct subtree *subtree)
{
	buffer_free(&subtree->entries);
}

static void add_to_subtree(struct volume *volume, struct dir_entry *entry, size_t path_size,
                           void *context)
{
	struct subtree *subtree = context;
	subtree->longest = MAX(subtree->longest, path_size + 1);
	subtree->path_bytes += path_size;
	buffer_append(&subtree->entries, &entry, sizeof(struct dir_entry *));
}

static bool is_within(const struct node *node, const struct node *ancestor)
{
	while (node != ancestor && node->directory->entry)
		node = node->directory->entry->parent;
	return node == ancestor;
}

/* Checks that `from` can move to `to`. Adds the change in the volume's name bytes to `growth`. */
static int plan_move(struct volume *volume, const struct rename_side *from,
                     const struct rename_side *to, struct subtree *out_below, int64_t *growth,
                     struct error *err)
{
	struct node *node = from->entry->node;
	bool is_directory = S_ISDIR(node->row.mode);
	if (is_directory && is_within(to->parent, node))
		return error_msg(err, EINVAL, "a directory can't move into itself");
	int rc = is_directory ? directory_walk(volume, node, add_to_subtree, out_below, err) : 0;
	if (rc < 0 || out_below->entries.failed)
		return rc ?: error_oom(err);

	size_t count = BUFFER_COUNT(&out_below->entries, struct dir_entry *);
	*growth += (int64_t)(count + 1) * ((int64_t)to->path_size - (int64_t)from->path_size);
	rc = name_check_path(to->path_size + out_below->longest, err);
	if (rc < 0 || count == 0 || volume->row.kind != VOLUME_ARTIFACTS)
		return rc;
	/* The new records need room in the store, though they are committed a few at a time. */
	uint64_t mean = quota_name_cost(to->parent, to->name) + out_below->path_bytes / count;
	return quota_admit_to_store(volume, count * quota_record_cost(mean), err);
}

/* Call this before the move, while the entries have their old paths. */
static void attribute_old_paths(struct volume *volume, const struct rename_side *from,
                                const struct subtree *below)
{
	attribution_set_removal(volume, from->entry, from->command);
	BUFFER_EACH (struct dir_entry *, entry, &below->entries)
		attribution_set_removal(volume, *entry, from->command);
}

static void update_moved_nodes(struct volume *volume, struct node *node,
                               const struct rename_side *from, const struct rename_side *to,
                               const struct subtree *below)
{
	bool is_directory = S_ISDIR(node->row.mode);
	if (is_directory) {
		from->parent->row.nlink--;
		to->parent->row.nlink++;
	}
	node->was_in_top |= node->row.parent == volume_top(volume) || node->row.parent == 0;
	node->changed_directory |= node->row.parent != to->parent->row.ino;
	if (is_directory || node->row.nlink == 1)
		node->row.parent = to->parent->row.ino;
	else if (from->parent != to->parent)
		node->row.parent = 0;
	node_touch(volume, node, false);
	if (!from->by_host)
		node_clear_by_host(volume, node);
	volume->host_link_changes += from->by_host && (is_directory || node->row.by_host);
	BUFFER_EACH (struct dir_entry *, entry, &below->entries) {
		struct node *moved = (*entry)->node;
		change_queue_add_node(volume, moved);
		change_queue_add_entry(volume, *entry);
		attribution_set_name(volume, *entry, from->command);
		if (!from->by_host)
			node_clear_by_host(volume, moved);
	}
}

static void repoint(struct volume *volume, const struct rename_side *side, struct node *node)
{
	struct dir_entry *entry = side->entry;
	entry_mark_dropped(volume, entry);
	entry_point_to(entry, node);
	attribution_set_name(volume, entry, side->command);
	entry_mark_dirty(volume, entry);
	node_touch(volume, entry->parent, true);
}

static int exchange(struct volume *volume, const struct rename_side *one,
                    const struct rename_side *other, struct error *err)
{
	CLEANUP(subtree_free) struct subtree below_one = { 0 }, below_other = { 0 };
	int64_t growth = 0;
	int rc = plan_move(volume, one, other, &below_one, &growth, err);
	if (rc < 0)
		return rc;
	rc = plan_move(volume, other, one, &below_other, &growth, err);
	if (rc < 0)
		return rc;
	rc = quota_admit_names(volume, 0, growth, err);
	if (rc < 0)
		return rc;

	struct node *first = one->entry->node, *second = other->entry->node;
	attribute_old_paths(volume, one, &below_one);
	attribute_old_paths(volume, other, &below_other);
	repoint(volume, one, second);
	repoint(volume, other, first);
	update_moved_nodes(volume, first, one, other, &below_one);
	update_moved_nodes(volume, second, other, one, &below_other);
	volume->row.name_bytes += (uint64_t)growth;
	return 0;
}

static int move(struct volume *volume, const struct rename_side *from, const struct rename_side *to,
                struct error *err)
{
	struct node *node = from->entry->node, *replaced = to->entry ? to->entry->node : NULL;
	bool is_directory = S_ISDIR(node->row.mode);
	CLEANUP(subtree_free) struct subtree below = { 0 };
	int64_t growth = replaced ? -(int64_t)quota_name_cost(to->parent, to->name) : 0;
	uint64_t name_bytes = volume->row.name_bytes;
	int rc = plan_move(volume, from, to, &below, &growth, err);
	if (rc < 0)
		return rc;
	rc = replaced ? name_check_removable(volume, replaced, is_directory, err) : 0;
	if (rc < 0)
		return rc;
	bool is_exempt = quota_is_exempt(volume, node->row.mode, node->row.device);
	rc = quota_admit_names(volume, 0, is_exempt ? 0 : growth, err);
	if (rc < 0)
		return rc;

	AUTO_FREE struct dir_entry *added = replaced ? NULL : entry_new(to->parent, to->name);
	if (!replaced && !added)
		return error_oom(err);
	struct node *whiteout = NULL;
	if (from->leaves_whiteout)
		rc = name_make_node(volume, from->parent, &(struct node_spec){ S_IFCHR }, &whiteout,
		                    err);
	if (rc < 0)
		return rc;

	attribute_old_paths(volume, from, &below);
	if (replaced)
		repoint(volume, to, node);
	else
		name_add(volume, TAKE(added), node, to->command);
	if (whiteout) {
		growth += (int64_t)quota_name_cost(from->parent, from->name);
		repoint(volume, from, whiteout);
	} else {
		name_remove(volume, from->entry);
	}
	volume->row.name_bytes = name_bytes + (uint64_t)growth;
	update_moved_nodes(volume, node, from, to, &below);
	if (replaced)
		node_unlink(volume, to->parent, replaced);
	return 0;
}

static int find_side(struct volume *volume, struct dir_name where, struct rename_side *out_side,
                     struct error *err)
{
	int rc = name_find(volume, where, &out_side->parent, &out_side->entry, err);
	out_side->name = where.name;
	if (rc == 0)
		out_side->path_size = name_path_size(out_side->parent, where.name);
	return rc;
}

/* Gives a reference to the file at `from`, if it has unsealed bytes and would replace something. */
static struct file *unsealed_replacement(struct volume *volume, struct dir_name from,
                                         struct dir_name to)
{
	HOLD(&volume->lock);
	struct rename_side source, target;
	if (find_side(volume, from, &source, NULL) < 0 ||
	    find_side(volume, to, &target, NULL) < 0 || !source.entry || !target.entry)
		return NULL;
	struct node *node = source.entry->node;
	if (!S_ISREG(node->row.mode) || !node->file || !node->file->unsealed)
		return NULL;
	node->file->refs++;
	file_note_staged(node->file);
	return node->file;
}

/* Programs replace a file by renaming a new one over it, and few sync it first. Sealing it now
 * puts its bytes in the same commit as the rename, so a crash leaves the old file or the new. */
static int seal_replacement(struct volume *volume, struct dir_name from, struct dir_name to,
                            struct error *err)
{
	struct file *file = unsealed_replacement(volume, from, to);
	if (!file)
		return 0;
	int rc = file_seal(file, err);
	file_release(file);
	return rc;
}

int volume_rename(struct volume *volume, struct dir_name from, struct dir_name to, unsigned flags,
                  struct requester requester, struct error *err)
{
	unsigned allowed =
		RENAME_NOREPLACE | (volume->row.kind == VOLUME_ROOT ? RENAME_WHITEOUT : 0);
	if (flags & ~allowed && flags != RENAME_EXCHANGE)
		return error_set(err, EINVAL, "rename with flags %#x", flags);
	int rc = seal_replacement(volume, from, to, err);
	if (rc == 0 && flags == RENAME_EXCHANGE)
		rc = seal_replacement(volume, to, from, err);
	if (rc != 0)
		return rc;

	HOLD(&volume->lock);
	struct rename_side source = { .by_host = requester.is_host,
		                      .command = volume_command_of(volume, requester.pid) };
	struct rename_side target = source;
	source.leaves_whiteout = flags & RENAME_WHITEOUT;
	rc = volume_check_writable(volume, err);
	if (rc != 0)
		return rc;
	rc = find_side(volume, from, &source, err) ?: find_side(volume, to, &target, err);
	if (rc != 0)
		return rc;
	if (!source.entry || (flags == RENAME_EXCHANGE && !target.entry))
		return error_set(err, ENOENT, "rename '%s'", from.name);
	if (flags & RENAME_NOREPLACE && target.entry)
		return error_set(err, EEXIST, "rename to '%s'", to.name);
	if (target.entry && target.entry->node == source.entry->node)
		return 0;
	if (flags == RENAME_EXCHANGE)
		return exchange(volume, &source, &target, err);
	return move(volume, &source, &target, err);
}
