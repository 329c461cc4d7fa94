/* Making and removing names. Each call checks and allocates first, so that it changes all or
 * nothing. */
#include <limits.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/store/content/content.h"
#include "fs/tree/change_queue.h"
#include "fs/tree/internal.h"

/* The limit of hard links to a file, as on ext4. */
enum {
	LINKS_MAX = 65000
};

int name_find(struct volume *volume, struct dir_name where, struct node **out_parent,
              struct dir_entry **out_entry, struct error *err)
{
	if (strlen(where.name) > NAME_MAX)
		return error_set(err, ENAMETOOLONG, "'%.40s...'", where.name);
	int rc = directory_get(volume, where.directory, out_parent, err);
	if (rc < 0)
		return rc;
	if ((*out_parent)->row.nlink == 0)
		return error_msg(err, ENOENT, "the directory was removed");
	*out_entry = directory_find(volume, *out_parent, where.name);
	return 0;
}

size_t name_path_size(const struct node *parent, const char *name)
{
	return directory_path_size(parent) + strlen(name);
}

int name_check_path(size_t path_size, struct error *err)
{
	if (path_size > VOLUME_PATH_MAX)
		return error_msg(err, ENAMETOOLONG, "a path would pass %d bytes", VOLUME_PATH_MAX);
	return 0;
}

void name_add(struct volume *volume, struct dir_entry *entry, struct node *node, uint32_t command)
{
	entry_insert(volume, entry, volume->row.next_id++, node);
	entry->path_epoch = (uint32_t)volume->row.epoch;
	volume->host_link_changes += node->row.by_host;
	attribution_set_name(volume, entry, command);
	volume->row.name_bytes += quota_name_cost(entry->parent, entry->name);
	entry_mark_dirty(volume, entry);
	node_touch(volume, entry->parent, true);
}

void name_remove(struct volume *volume, struct dir_entry *entry)
{
	volume->row.name_bytes -= quota_name_cost(entry->parent, entry->name);
	node_touch(volume, entry->parent, true);
	entry_mark_dropped(volume, entry);
	entry_remove(volume, entry);
}

void node_unlink(struct volume *volume, struct node *parent, struct node *node)
{
	bool is_directory = S_ISDIR(node->row.mode);
	if (is_directory) {
		parent->row.nlink--;
		node->directory->entry = NULL;
	}
	volume->host_link_changes += node->row.by_host;
	node_set_links(volume, node, is_directory ? 0 : node->row.nlink - 1);
	node_end_if_unused(volume, node);
}

/* `spec` is the node to be made, or NULL for a further hard link. */
static int admit_name(struct volume *volume, const struct node *parent, const char *name,
                      const struct node_spec *spec, struct error *err)
{
	uint64_t cost = quota_name_cost(parent, name);
	if (spec && spec->target)
		cost += strlen(spec->target);
	int rc = quota_admit_names(volume, spec != NULL, (int64_t)cost, err);
	if (rc == 0 && spec && spec->content)
		rc = quota_admit_growth(volume, 0, spec->content->size, err);
	return rc ?: quota_admit_to_store(volume, quota_row_cost(cost), err);
}

/* Checks a new name, and allocates its entry. */
static int prepare_name(struct volume *volume, struct dir_name where, const struct node_spec *spec,
                        bool is_exempt, struct dir_entry **out_entry, struct error *err)
{
	struct node *parent;
	struct dir_entry *existing;
	int rc = name_find(volume, where, &parent, &existing, err);
	if (rc < 0)
		return rc;
	if (existing)
		return error_set(err, EEXIST, "'%s'", where.name);
	rc = volume_check_writable(volume, err);
	if (rc < 0)
		return rc;
	rc = name_check_path(name_path_size(parent, where.name), err);
	if (rc < 0)
		return rc;
	rc = is_exempt ? quota_admit_names(volume, 0, 0, err)
	               : admit_name(volume, parent, where.name, spec, err);
	if (rc < 0)
		return rc;
	*out_entry = entry_new(parent, where.name);
	return *out_entry ? 0 : error_oom(err);
}

static struct inode_row new_inode_row(const struct volume *volume, const struct node *parent,
                                      const struct node_spec *spec)
{
	int64_t now = clock_wall();
	struct inode_row row = {
		.parent = parent->row.ino,
		.mode = spec->mode,
		.uid = spec->uid,
		.gid = spec->gid,
		.nlink = S_ISDIR(spec->mode) ? 2 : 1,
		.size = spec->target ? strlen(spec->target) : 0,
		.atime = now,
		.mtime = now,
		.ctime = now,
		.btime = spec->btime ?: now,
		.state = S_ISREG(spec->mode) ? FILE_WRITING : FILE_FINALIZED,
		.by_host = spec->requester.is_host,
		.device = spec->device,
		.target = (char *)spec->target,
	};
	if (spec->content) {
		row.blob = spec->content->blob;
		row.size = spec->content->size;
		row.allocated = spec->content->allocated;
		row.state = spec->content->finalized ? FILE_FINALIZED : FILE_CLOSED;
	}
	/* What the host's root makes in a job's directory goes to the job, so that it can edit
	 * it. */
	if (row.uid == 0 && parent->row.uid == JOB_OWNER)
		row.uid = row.gid = JOB_OWNER;
	if (parent->row.mode & S_ISGID && volume->row.kind != VOLUME_LAYER) {
		row.gid = parent->row.gid;
		row.mode |= S_ISDIR(row.mode) ? S_ISGID : 0;
	}
	return row;
}

/* Even a file that nobody opens has to be sealed and hashed. */
static int start_file(struct volume *volume, struct node *node, struct error *err)
{
	struct file *file;
	int rc = file_get(volume, node, &file, err);
	if (rc < 0) {
		map_remove(&volume->nodes, &node->link);
		node_free(node);
		return rc;
	}
	file->unsealed = node->row.state == FILE_WRITING;
	file_update_state(file);
	file_put(file);
	return 0;
}

int name_make_node(struct volume *volume, struct node *parent, const struct node_spec *spec,
                   struct node **out_node, struct error *err)
{
	struct inode_row row = new_inode_row(volume, parent, spec);
	int rc = blob_pin(volume->tree->store, row.blob, &volume->pins, err);
	if (rc < 0)
		return rc;
	row.ino = volume->row.next_id++;
	struct node *node = node_new(volume, &row);
	if (!node)
		return error_oom(err);
	rc = row.state == FILE_FINALIZED ? 0 : start_file(volume, node, err);
	if (rc < 0)
		return rc;

	if (S_ISDIR(row.mode)) {
		node->directory->loaded = true;
		parent->row.nlink++;
	}
	volume->row.name_bytes += row.target ? row.size : 0;
	quota_add_node(volume, node);
	node_mark_dirty(volume, node);
	*out_node = node;
	return 0;
}

int volume_make(struct volume *volume, uint64_t directory, const char *name,
                const struct node_spec *spec, struct stat *out_stat, struct error *err)
{
	if (spec->content && spec->content->tenant != volume->row.tenant)
		return error_msg(err, EXDEV, "'%s' can't share another tenant's content", name);
	quota_wait_for_releases(volume, 0);
	HOLD(&volume->lock);
	AUTO_FREE struct dir_entry *entry = NULL;
	int rc = prepare_name(volume, (struct dir_name){ directory, name }, spec,
	                      quota_is_exempt(volume, spec->mode, spec->device), &entry, err);
	if (rc < 0)
		return rc;
	struct node *node;
	rc = name_make_node(volume, entry->parent, spec, &node, err);
	if (rc != 0)
		return rc;
	name_add(volume, TAKE(entry), node, volume_command_of(volume, spec->requester.pid));
	node->lookups++;
	node_stat(volume, node, out_stat);
	return 0;
}

/* Gives a reference to the file if it is about to get its first name, and NULL otherwise. */
static struct file *linkable_file(struct volume *volume, uint64_t ino)
{
	HOLD(&volume->lock);
	struct node *node = node_cached(volume, ino);
	struct file *file = NULL;
	if (!node || !node->is_linkable || file_get(volume, node, &file, NULL) < 0)
		return NULL;
	file_note_staged(file);
	return file;
}

/* Programs name a file last so that nobody sees a part of it. Sealing it now puts its bytes in the
 * same commit as its name, so that this holds after a crash too. */
static int seal_linkable(struct volume *volume, uint64_t ino, struct error *err)
{
	struct file *file = linkable_file(volume, ino);
	if (!file)
		return 0;
	quota_wait_for_releases(volume, 0);
	int rc = file_seal(file, err);
	file_release(file);
	return rc;
}

static int check_linkable(struct volume *volume, const struct node *node, const char *name,
                          struct error *err)
{
	if (S_ISDIR(node->row.mode))
		return error_set(err, EPERM, "link a directory");
	if (node->is_linkable)
		return quota_admit_unnamed(volume, node, err);
	if (node->row.nlink == 0 || node->row.nlink >= LINKS_MAX)
		return error_set(err, node->row.nlink ? EMLINK : ENOENT, "link '%s'", name);
	return 0;
}

int volume_link(struct volume *volume, uint64_t ino, uint64_t directory, const char *name,
                struct requester requester, struct stat *out_stat, struct error *err)
{
	int rc = seal_linkable(volume, ino, err);
	if (rc < 0)
		return rc;
	HOLD(&volume->lock);
	struct node *node;
	rc = node_get(volume, ino, &node, err) ?: check_linkable(volume, node, name, err);
	if (rc != 0)
		return rc;
	struct dir_entry *entry;
	rc = prepare_name(volume, (struct dir_name){ directory, name }, NULL,
	                  quota_is_exempt(volume, node->row.mode, node->row.device), &entry, err);
	if (rc < 0)
		return rc;

	if (node->row.nlink == 0)
		node->row.parent = directory;
	else if (node->row.parent != directory)
		node->row.parent = 0;
	if (!requester.is_host)
		node_clear_by_host(volume, node);
	node_set_links(volume, node, node->row.nlink + 1);
	name_add(volume, entry, node, volume_command_of(volume, requester.pid));
	node->lookups++;
	node_stat(volume, node, out_stat);
	return 0;
}

int name_check_removable(struct volume *volume, struct node *node, bool is_directory,
                         struct error *err)
{
	if (!is_directory)
		return S_ISDIR(node->row.mode) ? error_set(err, EISDIR, "remove") : 0;
	int rc = directory_get(volume, node->row.ino, &node, err);
	if (rc == 0 && node->directory->count > 0)
		return error_set(err, ENOTEMPTY, "remove");
	return rc;
}

int volume_remove(struct volume *volume, uint64_t directory, const char *name, bool is_directory,
                  struct requester requester, struct error *err)
{
	HOLD(&volume->lock);
	struct node *parent;
	struct dir_entry *entry;
	int rc = volume_check_writable(volume, err);
	if (rc != 0)
		return rc;
	rc = name_find(volume, (struct dir_name){ directory, name }, &parent, &entry, err);
	if (rc != 0)
		return rc;
	if (!entry)
		return error_set(err, ENOENT, "remove '%s'", name);
	struct node *node = entry->node;
	rc = name_check_removable(volume, node, is_directory, err);
	if (rc < 0)
		return rc;
	attribution_set_removal(volume, entry, volume_command_of(volume, requester.pid));
	name_remove(volume, entry);
	node_unlink(volume, parent, node);
	return 0;
}
