#include "runner/image/layer_writer.h"

#include <limits.h>
#include <string.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/map.h"
#include "fs/base/units.h"
#include "fs/store/completion.h"
#include "fs/tree/freeze.h"
#include "fs/tree/handle.h"
#include "fs/tree/links.h"
#include "fs/tree/quota.h"
#include "fs/tree/volume.h"
#include "fs/tree/xattr.h"

enum {
	LINKS_FOLLOWED_MAX = 40, /* as in Linux */
	LOOKUPS_MAX = 1024,      /* for one path, so that long targets can't make an entry slow */
};

/* The layer is in memory until it is whole. All that is ever added counts, even if a later entry
 * removes it, so that this bounds the time too. */
#define METADATA_BYTES_MAX GIB
#define NAME_OVERHEAD_BYTES 512 /* about what a node and its entry take */

/* One name of a resolved path. */
struct path_step {
	char name[NAME_MAX + 1];
	struct stat stat; /* st_mode is 0 if nothing has the name. */
};

/* A name by which the current tar file has reached a node of an earlier one. The name "" says that
 * a whiteout has left nothing older below the directory. */
struct touched_name {
	struct map_link link;
	uint64_t directory;
	char name[];
};

struct layer_writer {
	struct volume *layer;
	bool is_strict;
	uint64_t metadata_bytes;

	/* Inode numbers only grow, so those up to `last_older_ino` are of earlier tar files. */
	uint64_t last_ino, last_older_ino;
	struct map touched;
	uint64_t touched_seed;

	/* The node that the last entry added. A regular file stays open until the next entry. */
	uint64_t ino;
	struct handle *file;
	uint64_t size, written_to;
	int64_t mtime;

	/* The path that was resolved last. The first step is the top, and steps[depth] its end. */
	size_t depth;
	unsigned links_followed, lookups;
	struct path_step steps[STREAM_DEPTH_MAX + 1];
};

int layer_writer_open(struct tree *tree, int64_t tenant, bool is_strict,
                      struct layer_writer **out_writer, struct error *err)
{
	AUTO_FREE struct layer_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return error_oom(err);
	writer->is_strict = is_strict;
	writer->last_ino = LAYER_TOP_INO;
	arc4random_buf(&writer->touched_seed, sizeof(writer->touched_seed));
	struct quotas quotas = { INT64_MAX, INT64_MAX, INT64_MAX };
	int rc = volume_create(tree, tenant, VOLUME_LAYER, quotas, &writer->layer, err);
	if (rc == 0)
		*out_writer = TAKE(writer);
	return rc;
}

/* Until a file is finalized, its chunks are pinned or staged. Leaving that to the flusher would let
 * a collection that follows at once miss them. */
static void discard_layer(struct volume *layer)
{
	AUTO_BUFFER struct buffer changed = { 0 };
	IGNORE_RESULT(volume_freeze(layer, &changed, NULL));
	volume_discard(layer);
}

void layer_writer_close(struct layer_writer **writer)
{
	AUTO_FREE struct layer_writer *ending = TAKE(*writer);
	if (!ending)
		return;
	handle_close(ending->file);
	if (ending->layer)
		discard_layer(ending->layer);
	volume_drop(&ending->layer);
	map_drain(&ending->touched, map_free_link);
}

static int charge_metadata(struct layer_writer *writer, size_t size, struct error *err)
{
	writer->metadata_bytes += size;
	if (writer->metadata_bytes <= METADATA_BYTES_MAX)
		return 0;
	return error_msg(err, EFBIG,
	                 "the image has more than %s of metadata, or about 2 million files and "
	                 "directories: leave some out",
	                 size_format(METADATA_BYTES_MAX).text);
}

static void start_tar(struct layer_writer *writer)
{
	writer->last_older_ino = writer->last_ino > LAYER_TOP_INO ? writer->last_ino : 0;
	map_drain(&writer->touched, map_free_link);
}

static uint64_t hash_name(const struct layer_writer *writer, uint64_t directory, const char *name)
{
	return XXH3_64bits_withSeed(name, strlen(name), writer->touched_seed + directory);
}

/* Whether the current tar file has made the node `ino`, or has reached it by this name. */
static bool is_touched(const struct layer_writer *writer, uint64_t directory, const char *name,
                       uint64_t ino)
{
	if (ino > writer->last_older_ino)
		return true;
	struct map_link *link = map_find(&writer->touched, hash_name(writer, directory, name));
	for (; link; link = map_find_next(link)) {
		const struct touched_name *touched = CONTAINER_OF(link, struct touched_name, link);
		if (touched->directory == directory && strcmp(touched->name, name) == 0)
			return true;
	}
	return false;
}

static int touch(struct layer_writer *writer, uint64_t directory, const char *name, uint64_t ino,
                 struct error *err)
{
	if (is_touched(writer, directory, name, ino))
		return 0;
	size_t size = strlen(name) + 1;
	int rc = charge_metadata(writer, sizeof(struct touched_name) + size, err);
	if (rc < 0)
		return rc;
	struct touched_name *touched = malloc(sizeof(*touched) + size);
	if (!touched)
		return error_oom(err);
	touched->directory = directory;
	memcpy(touched->name, name, size);
	map_add(&writer->touched, &touched->link, hash_name(writer, directory, name));
	return 0;
}

/* Leaves a mode of 0 if nothing has the name. */
static int look_up(struct layer_writer *writer, const struct stat *parent, const char *name,
                   struct stat *out_stat, struct error *err)
{
	*out_stat = (struct stat){ 0 };
	if (!S_ISDIR(parent->st_mode))
		return 0;
	int rc = volume_lookup(writer->layer, parent->st_ino, name, out_stat, err);
	if (rc == 0)
		volume_forget(writer->layer, out_stat->st_ino, 1);
	return rc == -ENOENT ? 0 : rc;
}

static int add_step(struct layer_writer *writer, const char *name, size_t size, struct error *err)
{
	const struct path_step *parent = &writer->steps[writer->depth];
	if (writer->is_strict && parent->stat.st_mode && !S_ISDIR(parent->stat.st_mode))
		return error_msg(err, ENOTDIR, "it leads through the link or file '%s'",
		                 parent->name);
	if (writer->depth == STREAM_DEPTH_MAX)
		return error_msg(err, ELOOP, "it is nested deeper than %d", STREAM_DEPTH_MAX);
	if (++writer->lookups > LOOKUPS_MAX)
		return error_msg(err, ELOOP, "its symbolic links lead through more than %d names",
		                 LOOKUPS_MAX);
	if (size > NAME_MAX)
		return error_set(err, ENAMETOOLONG, "a name has more than %d bytes", NAME_MAX);
	struct path_step *step = &writer->steps[++writer->depth];
	*(char *)mempcpy(step->name, name, size) = '\0';
	return look_up(writer, &parent->stat, step->name, &step->stat, err);
}

/* Adds the steps of `path`. It follows the last name too if `follows_last`. */
static int walk(struct layer_writer *writer, const char *path, bool follows_last,
                struct error *err);

/* Replaces the last step, a symbolic link, with the steps of its target. */
/* NOLINTNEXTLINE(misc-no-recursion): LINKS_FOLLOWED_MAX bounds it. */
static int follow_link(struct layer_writer *writer, struct error *err)
{
	if (++writer->links_followed > LINKS_FOLLOWED_MAX)
		return error_msg(err, ELOOP, "it leads through more than %d symbolic links",
		                 LINKS_FOLLOWED_MAX);
	AUTO_BUFFER struct buffer target = { 0 };
	uint64_t ino = writer->steps[writer->depth--].stat.st_ino;
	return volume_read_link(writer->layer, ino, &target, err)
	               ?: walk(writer, buffer_text(&target), true, err);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int walk(struct layer_writer *writer, const char *path, bool follows_last, struct error *err)
{
	if (*path == '/')
		writer->depth = 0;
	for (size_t size; *(path += strspn(path, "/")); path += size) {
		size = strcspn(path, "/");
		if (size <= 2 && strspn(path, ".") == size) {
			writer->depth -= size == 2 && writer->depth > 0;
			continue;
		}
		int rc = add_step(writer, path, size, err);
		bool follows = !writer->is_strict && (path[size] || follows_last);
		if (rc == 0 && follows && S_ISLNK(writer->steps[writer->depth].stat.st_mode))
			rc = follow_link(writer, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* Fills the writer's steps, and changes nothing in the layer. */
static int resolve(struct layer_writer *writer, const char *path, bool follows_last,
                   struct error *err)
{
	writer->depth = 0;
	writer->links_followed = writer->lookups = 0;
	return volume_stat(writer->layer, LAYER_TOP_INO, &writer->steps[0].stat, err)
	               ?: walk(writer, path, follows_last, err);
}

static int set_mtime(struct layer_writer *writer, uint64_t ino, int64_t mtime, struct error *err)
{
	struct attr_change change = { .atime = &mtime, .mtime = &mtime };
	return volume_set_attrs(writer->layer, ino, &change, &(struct stat){ 0 }, err);
}

/* Undoes what a change of its entries did to a directory's time. */
static int restore_mtime(struct layer_writer *writer, const struct stat *directory,
                         struct error *err)
{
	int64_t mtime = directory->st_mtim.tv_sec * SECOND + directory->st_mtim.tv_nsec;
	return set_mtime(writer, directory->st_ino, mtime, err);
}

static bool collect_name(void *names, const char *name, const struct stat *stat, uint64_t position)
{
	return !path_is_name(name) || buffer_add_string(names, name);
}

static int remove_node(struct layer_writer *writer, uint64_t directory, const char *name,
                       const struct stat *stat, bool only_older, struct error *err);

/* With `only_older`, both keep what the current tar file has touched. */
/* NOLINTNEXTLINE(misc-no-recursion): STREAM_DEPTH_MAX bounds it. */
static int remove_entries(struct layer_writer *writer, const struct stat *directory,
                          bool only_older, struct error *err)
{
	uint64_t ino = directory->st_ino;
	if (only_older && is_touched(writer, ino, "", ino))
		return 0;
	AUTO_BUFFER struct buffer names = { 0 };
	int rc = volume_list(writer->layer, ino, &(struct dir_cursor){ 0 }, collect_name, &names,
	                     err);
	if (names.failed)
		return error_oom(err);
	for (const char *name = NULL; rc == 0 && (name = buffer_next_string(&names, name));) {
		struct stat stat;
		rc = look_up(writer, directory, name, &stat, err)
		             ?: remove_node(writer, ino, name, &stat, only_older, err);
	}
	if (rc < 0 || !only_older)
		return rc;
	return touch(writer, ino, "", ino, err) ?: restore_mtime(writer, directory, err);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int remove_node(struct layer_writer *writer, uint64_t directory, const char *name,
                       const struct stat *stat, bool only_older, struct error *err)
{
	bool stays = only_older && is_touched(writer, directory, name, stat->st_ino);
	bool is_directory = S_ISDIR(stat->st_mode);
	int rc = is_directory ? remove_entries(writer, stat, stays, err) : 0;
	if (rc < 0 || stays)
		return rc;
	return volume_remove(writer->layer, directory, name, is_directory, (struct requester){ 0 },
	                     err);
}

/* Removes what is at a step of the resolved path. */
static int clear_step(struct layer_writer *writer, const struct path_step *step, struct error *err)
{
	if (step == writer->steps || (writer->is_strict && S_ISDIR(step->stat.st_mode)))
		return error_msg(err, EISDIR, "it would replace a directory");
	if (!step->stat.st_mode)
		return 0;
	return remove_node(writer, step[-1].stat.st_ino, step->name, &step->stat, false, err);
}

static int make_step(struct layer_writer *writer, struct path_step *step,
                     const struct node_spec *spec, struct error *err)
{
	const struct stat *parent = &step[-1].stat;
	size_t size = NAME_OVERHEAD_BYTES + strlen(step->name) + strlen(spec->target ?: "");
	int rc = charge_metadata(writer, size, err) ?: clear_step(writer, step, err);
	rc = rc ?: volume_make(writer->layer, parent->st_ino, step->name, spec, &step->stat, err);
	if (rc < 0)
		return rc;
	writer->last_ino = step->stat.st_ino;
	volume_forget(writer->layer, step->stat.st_ino, 1);
	return restore_mtime(writer, parent, err);
}

/* A directory that has no entry of its own inherits from a set-gid parent, as with mkdir(2). */
static int make_implied_directory(struct layer_writer *writer, struct path_step *step,
                                  struct error *err)
{
	const struct stat *parent = &step[-1].stat;
	mode_t set_gid = parent->st_mode & S_ISGID;
	struct node_spec spec = { S_IFDIR | 0755 | set_gid, .gid = set_gid ? parent->st_gid : 0 };
	return make_step(writer, step, &spec, err);
}

/* Makes the first `count` steps below the top directories that the current tar file has touched. */
static int make_directories(struct layer_writer *writer, size_t count, struct error *err)
{
	int rc = 0;
	for (struct path_step *step = writer->steps + 1; rc == 0 && step <= writer->steps + count;
	     step++) {
		if (S_ISDIR(step->stat.st_mode))
			rc = touch(writer, step[-1].stat.st_ino, step->name, step->stat.st_ino,
			           err);
		else
			rc = make_implied_directory(writer, step, err);
	}
	return rc;
}

static int make_parents(struct layer_writer *writer, struct error *err)
{
	return make_directories(writer, MAX(writer->depth, 1) - 1, err);
}

static int close_file(struct layer_writer *writer, struct error *err)
{
	struct attr_change change = { .atime = &writer->mtime, .mtime = &writer->mtime };
	if (writer->written_to < writer->size)
		change.size = &writer->size;
	int rc = volume_set_attrs(writer->layer, writer->ino, &change, &(struct stat){ 0 }, err);
	handle_close(TAKE(writer->file));
	return rc;
}

/* Completes the previous entry, and waits while too many rows have yet to be committed. */
static int end_entry(struct layer_writer *writer, struct error *err)
{
	int rc = writer->file ? close_file(writer, err) : 0;
	if (rc < 0 || !volume_should_throttle(writer->layer))
		return rc;
	struct latch latch;
	volume_sync(writer->layer, latch_arm(&latch));
	rc = latch_wait(&latch);
	return rc < 0 ? volume_last_store_error(writer->layer, err) : 0;
}

static int clear_xattrs(struct layer_writer *writer, uint64_t ino, struct error *err)
{
	AUTO_BUFFER struct buffer names = { 0 };
	int rc = volume_list_xattrs(writer->layer, ino, &names, err);
	for (const char *name = NULL; rc == 0 && (name = buffer_next_string(&names, name));)
		rc = volume_set_xattr(writer->layer, ino, name, NULL, 0, 0, err);
	return rc;
}

static int make_node(struct layer_writer *writer, const struct node_spec *spec, struct error *err)
{
	struct path_step *step = &writer->steps[writer->depth];
	if (S_ISDIR(spec->mode) && S_ISDIR(step->stat.st_mode))
		return make_directories(writer, writer->depth, err)
		               ?: clear_xattrs(writer, step->stat.st_ino, err);
	return make_parents(writer, err) ?: make_step(writer, step, spec, err);
}

static int add_node(struct layer_writer *writer, const struct stream_record *node, mode_t type,
                    struct error *err)
{
	mode_t mode = type | (S_ISLNK(type) ? ACCESSPERMS : node->mode);
	struct node_spec spec = { mode, .target = S_ISLNK(type) ? node->target : NULL };
	int rc = resolve(writer, node->path, false, err) ?: make_node(writer, &spec, err);
	if (rc < 0)
		return rc;

	/* These are set afterwards, as a directory may have been there already. */
	struct attr_change change = { &mode, &node->uid, &node->gid, .atime = &node->mtime,
		                      .mtime = &node->mtime };
	writer->ino = writer->steps[writer->depth].stat.st_ino;
	writer->size = node->size;
	writer->written_to = 0;
	writer->mtime = node->mtime;
	rc = volume_set_attrs(writer->layer, writer->ino, &change, &(struct stat){ 0 }, err);
	if (rc < 0 || !S_ISREG(type))
		return rc;
	return handle_open(writer->layer, writer->ino, true, &writer->file, err);
}

static int add_xattr(struct layer_writer *writer, const struct stream_record *xattr,
                     struct error *err)
{
	return charge_metadata(writer, strlen(xattr->path) + xattr->length, err)
	               ?: volume_set_xattr(writer->layer, writer->ino, xattr->path, xattr->bytes,
	                                   xattr->length, 0, err);
}

static int write_data(struct layer_writer *writer, const struct stream_record *data,
                      struct error *err)
{
	writer->written_to = data->offset + data->length;
	struct latch latch;
	handle_write(writer->file, data->offset, data->bytes, data->length, latch_arm(&latch));
	int rc = latch_wait(&latch);
	if (rc >= 0)
		return 0;
	return volume_last_store_error(writer->layer, err) ?: error_set(err, -rc, "write it");
}

static int find_link_target(struct layer_writer *writer, const char *target, uint64_t *out_ino,
                            struct error *err)
{
	int rc = resolve(writer, target, false, err);
	if (rc < 0)
		return rc;
	const struct stat *found = &writer->steps[writer->depth].stat;
	*out_ino = found->st_ino;
	return found->st_mode ? 0 : error_msg(err, ENOENT, "no earlier entry has that name");
}

static int link_step(struct layer_writer *writer, struct path_step *step, uint64_t ino,
                     struct error *err)
{
	const struct stat *parent = &step[-1].stat;
	int rc = charge_metadata(writer, NAME_OVERHEAD_BYTES + strlen(step->name), err)
	                 ?: volume_link(writer->layer, ino, parent->st_ino, step->name,
	                                (struct requester){ 0 }, &step->stat, err);
	if (rc < 0)
		return rc;
	volume_forget(writer->layer, ino, 1);
	return restore_mtime(writer, parent, err);
}

static int add_hard_link(struct layer_writer *writer, const char *path, const char *target,
                         struct error *err)
{
	uint64_t ino = 0;
	int rc = find_link_target(writer, target, &ino, err);
	if (rc < 0)
		return error_wrap(err, rc, "link it to '%.200s'", target);
	rc = resolve(writer, path, false, err) ?: make_parents(writer, err);
	if (rc < 0)
		return rc;
	/* tar writes a file that it is given twice as a link to itself. */
	struct path_step *step = &writer->steps[writer->depth];
	if (step->stat.st_ino != ino || S_ISDIR(step->stat.st_mode))
		rc = clear_step(writer, step, err) ?: link_step(writer, step, ino, err);
	return rc ?: touch(writer, step[-1].stat.st_ino, step->name, ino, err);
}

static int leave_out(struct layer_writer *writer, const char *path, struct error *err)
{
	int rc = resolve(writer, path, false, err) ?: make_parents(writer, err);
	if (rc < 0)
		return rc;
	const struct path_step *step = &writer->steps[writer->depth];
	return clear_step(writer, step, err) ?: restore_mtime(writer, &step[-1].stat, err);
}

static int apply_whiteout(struct layer_writer *writer, const char *path, bool is_opaque,
                          struct error *err)
{
	int rc = resolve(writer, path, is_opaque, err);
	if (rc < 0)
		return rc;
	const struct path_step *step = &writer->steps[writer->depth];
	if (is_opaque)
		return S_ISDIR(step->stat.st_mode) ? remove_entries(writer, &step->stat, true, err)
		                                   : 0;
	if (!step->stat.st_mode)
		return 0;
	const struct stat *parent = &step[-1].stat;
	return remove_node(writer, parent->st_ino, step->name, &step->stat, true, err)
	               ?: restore_mtime(writer, parent, err);
}

static int apply_entry(struct layer_writer *writer, const struct stream_record *entry,
                       struct error *err)
{
	switch (entry->kind) {
	case STREAM_DIRECTORY:
		return add_node(writer, entry, S_IFDIR, err);
	case STREAM_FILE:
		return add_node(writer, entry, S_IFREG, err);
	case STREAM_SYMLINK:
		return add_node(writer, entry, S_IFLNK, err);
	case STREAM_FIFO:
		return add_node(writer, entry, S_IFIFO, err);
	case STREAM_HARD_LINK:
		return add_hard_link(writer, entry->path, entry->target, err);
	case STREAM_DEVICE:
		return leave_out(writer, entry->path, err);
	default:
		return apply_whiteout(writer, entry->path, entry->kind == STREAM_OPAQUE, err);
	}
}

int layer_writer_apply(struct layer_writer *writer, const struct stream_record *record,
                       struct error *err)
{
	if (record->kind == STREAM_XATTR)
		return add_xattr(writer, record, err);
	if (record->kind == STREAM_DATA)
		return write_data(writer, record, err);
	if (record->kind == STREAM_LAYER)
		start_tar(writer);
	int rc = end_entry(writer, err);
	return rc < 0 || !stream_is_entry(record->kind) ? rc : apply_entry(writer, record, err);
}

struct volume *layer_writer_take(struct layer_writer *writer)
{
	return TAKE(writer->layer);
}
