#include "runner/image/layers/copy.h"

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/store/completion.h"
#include "fs/store/content/content.h"
#include "fs/tree/change_queue.h"
#include "fs/tree/handle.h"
#include "fs/tree/volume.h"
#include "fs/tree/xattr.h"
#include "runner/image/layers/walk.h"

#define COPY_BYTES MIB

/* How many names are copied between two waits for the store, at least. */
enum {
	THROTTLE_EVERY = 256
};

/* A directory that is being filled. It gets its attributes last, as each entry changes its times.
 */
struct open_directory {
	uint64_t ino;
	struct merged_node source;
};

struct copier {
	const struct copy_target *target;
	uint64_t top, copied;
	struct buffer
		directories; /* struct open_directory: those below the top, the deepest last. */
	struct map copies;   /* The inode number of each copied file that has other names. */
};

static int copy_xattrs(struct volume *to, uint64_t ino, const struct merged_node *node,
                       struct error *err)
{
	struct layer_entry entry = { .stat = node->stat, .volume = node->parts[0].volume };
	AUTO_BUFFER struct buffer names = { 0 };
	int rc = layer_entry_list_xattrs(&entry, &names, err);
	for (const char *name = NULL; rc == 0 && (name = buffer_next_string(&names, name));) {
		AUTO_BUFFER struct buffer value = { 0 };
		rc = volume_get_xattr(entry.volume, entry.stat.st_ino, name, &value, err)
		             ?: volume_set_xattr(to, ino, name, buffer_text(&value), value.size, 0,
		                                 err);
	}
	return rc;
}

/* The product alone may overflow for the earliest time. */
static int64_t nanoseconds_of(struct timespec time)
{
	return (int64_t)((uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec);
}

int copy_attributes(const struct copy_target *target, uint64_t ino, const struct merged_node *node,
                    struct error *err)
{
	/* Only a snapshot has the true mode of a file in frozen artifacts. */
	AUTO_FILE_SNAPSHOT struct file_snapshot snapshot = { 0 };
	int rc = volume_snapshot_inode(node->parts[0].volume, node->parts[0].ino, &snapshot, err)
	                 ?: copy_xattrs(target->volume, ino, node, err);
	if (rc < 0)
		return rc;
	struct stat stat = node->stat;
	stat.st_mode = snapshot.mode;
	if (target->adjust)
		target->adjust(target->context, &stat);
	struct attr_change change = { &stat.st_mode, &stat.st_uid, &stat.st_gid,
		                      .atime = &(int64_t){ nanoseconds_of(stat.st_atim) },
		                      .mtime = &(int64_t){ nanoseconds_of(stat.st_mtim) } };
	return volume_set_attrs(target->volume, ino, &change, &(struct stat){ 0 }, err);
}

static int copy_range(struct handle *from, struct handle *to, uint64_t start, uint64_t end,
                      struct error *err)
{
	AUTO_FREE char *block = malloc(MIN(end - start, COPY_BYTES));
	if (!block)
		return error_oom(err);
	for (uint64_t offset = start; offset < end; offset += COPY_BYTES) {
		int rc = handle_read(from, offset, block, MIN(end - offset, COPY_BYTES), err);
		if (rc <= 0)
			return rc;
		struct latch latch;
		handle_write(to, offset, block, (size_t)rc, latch_arm(&latch));
		rc = latch_wait(&latch);
		if (rc < 0)
			return error_set(err, -rc, "write");
	}
	return 0;
}

/* Copies all but the holes. */
static int copy_ranges(struct handle *from, struct handle *to, struct error *err)
{
	for (uint64_t start = 0, end = 0;;) {
		int rc = handle_seek(from, end, false, &start, err);
		if (rc < 0)
			return rc == -ENXIO ? 0 : rc;
		rc = handle_seek(from, start, true, &end, err)
		             ?: copy_range(from, to, start, end, err);
		if (rc < 0)
			return rc;
	}
}

static int copy_bytes(const struct merged_node *node, struct volume *volume, uint64_t ino,
                      struct error *err)
{
	struct handle *from = NULL, *to = NULL;
	struct attr_change change = { .size = &(uint64_t){ (uint64_t)node->stat.st_size } };
	int rc = handle_open(node->parts[0].volume, node->parts[0].ino, false, &from, err)
	                 ?: handle_open(volume, ino, true, &to, err);
	if (rc == 0)
		rc = copy_ranges(from, to, err)
		             ?: volume_set_attrs(volume, ino, &change, &(struct stat){ 0 }, err);
	handle_close(from);
	handle_close(to);
	return rc;
}

static int make_node(struct volume *volume, struct dir_name where, const struct node_spec *spec,
                     uint64_t *out_ino, struct error *err)
{
	struct stat stat;
	int rc = volume_make(volume, where.directory, where.name, spec, &stat, err);
	if (rc < 0)
		return rc;
	volume_forget(volume, stat.st_ino, 1);
	*out_ino = stat.st_ino;
	return 0;
}

/* A checkpoint's row may have a later size than its blob, if the file was being written. */
static int take_sizes_from_blob(struct file_snapshot *file, struct error *err)
{
	struct content *content = NULL;
	int rc = content_open(file->store, file->tenant, file->blob, &content, err);
	if (rc < 0)
		return rc;
	file->size = content_size(content);
	file->allocated = content_allocated(content);
	content_close(content);
	return 0;
}

/* Makes a node of the same type and content. */
static int make_copy(struct volume *volume, struct dir_name where, const struct merged_node *node,
                     uint64_t *out_ino, struct error *err)
{
	AUTO_FILE_SNAPSHOT struct file_snapshot source = { 0 };
	int rc = volume_snapshot_inode(node->parts[0].volume, node->parts[0].ino, &source, err);
	if (rc == 0 && !source.finalized)
		rc = take_sizes_from_blob(&source, err);
	if (rc < 0)
		return rc;
	bool needs_bytes = S_ISREG(source.mode) && source.tenant != volume_tenant(volume);
	struct node_spec spec = { source.mode, .target = source.target.data };
	if (S_ISREG(source.mode) && !needs_bytes)
		spec.content = &source;
	rc = volume_birth_time(node->parts[0].volume, node->parts[0].ino, &spec.btime, err)
	             ?: make_node(volume, where, &spec, out_ino, err);
	return rc == 0 && needs_bytes ? copy_bytes(node, volume, *out_ino, err) : rc;
}

static int add_name(struct volume *volume, uint64_t ino, struct dir_name where, struct error *err)
{
	int rc = volume_link(volume, ino, where.directory, where.name, (struct requester){ 0 },
	                     &(struct stat){ 0 }, err);
	if (rc == 0)
		volume_forget(volume, ino, 1);
	return rc;
}

static int copy_node(struct copier *copier, struct dir_name where, const struct merged_node *node,
                     struct error *err)
{
	struct volume *volume = copier->target->volume;
	const uint64_t *copied = hard_links_find(&copier->copies, node);
	if (copied)
		return add_name(volume, *copied, where, err);
	uint64_t ino = 0;
	if (node->count == 0) /* A whiteout is the character device 0:0. */
		return make_node(volume, where, &(struct node_spec){ S_IFCHR }, &ino, err);
	int rc = make_copy(volume, where, node, &ino, err);
	if (rc < 0)
		return rc;
	if (!merged_is_directory(node))
		return copy_attributes(copier->target, ino, node, err)
		               ?: hard_links_add(&copier->copies, node, &ino, sizeof(ino), err);
	struct open_directory opened = { ino, *node };
	return buffer_append(&copier->directories, &opened, sizeof(opened)) ? 0 : error_oom(err);
}

/* Finishes the directories that are deeper than `depth`, and gives the one at that depth. */
static int return_to(struct copier *copier, size_t depth, uint64_t *out_ino, struct error *err)
{
	const struct open_directory *open =
		BUFFER_ITEMS(&copier->directories, struct open_directory);
	for (size_t i = BUFFER_COUNT(&copier->directories, struct open_directory); i-- > depth;) {
		int rc = copy_attributes(copier->target, open[i].ino, &open[i].source, err);
		if (rc < 0)
			return rc;
	}
	copier->directories.size = depth * sizeof(*open);
	*out_ino = depth > 0 ? open[depth - 1].ino : copier->top;
	return 0;
}

/* Keeps the rows that wait for a commit few. */
static int throttle(struct volume *volume, struct error *err)
{
	if (!volume_should_throttle(volume))
		return 0;
	struct latch latch;
	volume_sync(volume, latch_arm(&latch));
	int rc = latch_wait(&latch);
	return rc < 0 ? error_set(err, -rc, "write to the store") : 0;
}

static int copy_item(void *context, const struct walk_item *item, struct error *err)
{
	struct copier *copier = context;
	if (item->depth == 0)
		return 0;
	struct dir_name where = { .name = item->name };
	int rc = return_to(copier, item->depth - 1, &where.directory, err)
	                 ?: copy_node(copier, where, item->after, err);
	if (rc == 0 && ++copier->copied % THROTTLE_EVERY == 0)
		rc = throttle(copier->target->volume, err);
	if (rc < 0)
		return error_wrap(err, rc, "copy '%.300s'", item->path);
	return merged_is_directory(item->after) ? 0 : WALK_SKIP;
}

int copy_difference(const struct copy_target *target, uint64_t directory,
                    const struct merged_node *before, const struct merged_node *after,
                    struct error *err)
{
	struct copier copier = { target, directory };
	int rc = merged_walk(before, after, copy_item, &copier, err)
	                 ?: return_to(&copier, 0, &directory, err);
	buffer_free(&copier.directories);
	map_drain(&copier.copies, map_free_link);
	return rc;
}
