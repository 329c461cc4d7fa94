/* stack.h - a list of layers, read as the one tree that overlayfs makes of them.
 *
 * A layer is a volume that holds its tree at LAYER_TOP_INO, with overlayfs's whiteouts and opaque
 * marks: a layer of an image, a job's root, or a checkpoint of one. Owners are a sandbox's ids.
 *
 * Ownership: a stack is a value that borrows its list, so keep a reference to its image. What a
 *            visitor is given is borrowed for the call.
 * Locking:   any thread may call that is free to wait. Visitors are called with no lock held.
 */
#pragma once

#include <sys/stat.h>

#include "fs/tree/tree.h"

enum {
	IMAGE_LAYERS_MAX = 8
};

struct layer_stack {
	struct tree *tree;
	int64_t root;          /* A job's root or a checkpoint of it, above the layers; or 0. */
	const int64_t *layers; /* Volumes, the top one first. */
	size_t count;          /* At most IMAGE_LAYERS_MAX. It may be 0. */
};

/* The three calls that take a path follow symbolic links inside the stack, as in a chroot. They
 * fail with the errno that open() would. */
MUST_CHECK int layers_stat(const struct layer_stack *stack, const char *path, struct stat *out_stat,
                           struct error *err);

/* Appends a regular file's bytes. -EFBIG if it has more than `max`, -EINVAL if it isn't regular. */
MUST_CHECK int layers_read_file(const struct layer_stack *stack, const char *path, size_t max,
                                struct buffer *out, struct error *err);

/* Copies what the directory `path` holds into a job's new, empty artifacts. The files belong to the
 * job's user, who can edit them. Returns 1 if anything was copied, and 0 if the directory is empty
 * or missing. -ENOTDIR if it is a file, and -EDQUOT if the files exceed the artifacts' quotas. */
MUST_CHECK int layers_seed(const struct layer_stack *stack, const char *path,
                           struct volume *artifacts, struct error *err);

struct sandbox_account;

/* Checks that layers_seed() would show `reader` nothing new: -EACCES if the canonical `path` leads
 * through a symbolic link, or if the reader couldn't reach it and read all that it holds. */
MUST_CHECK int layers_check_readable(const struct layer_stack *stack, const char *path,
                                     const struct sandbox_account *reader, struct error *err);

/* A directory, a regular file, a symbolic link or a FIFO. */
struct layer_entry {
	const char *path; /* The exact bytes, with no leading slash; "" for the top. */
	struct stat stat;
	struct volume *volume;  /* Read a file with handle_open(volume, stat.st_ino, false, ...). */
	const char *target;     /* A symbolic link's target, or NULL. */
	const char *first_path; /* The earlier entry that this is a hard link to, or NULL. */
};

/* A negative result ends the walk, and is its result. */
typedef int layer_visitor(void *context, const struct layer_entry *entry, struct error *err);

/* Visits the top, and then all that it holds, each directory before its entries, in the order of
 * their names' bytes. */
MUST_CHECK int layers_walk(const struct layer_stack *stack, layer_visitor *visit, void *context,
                           struct error *err);

/* As volume_list_xattrs(), without overlayfs's own attributes. */
MUST_CHECK int layer_entry_list_xattrs(const struct layer_entry *entry, struct buffer *out_names,
                                       struct error *err);

/* `before` is NULL for a path that was added, and `after` for one that was removed. */
typedef int layer_change_visitor(void *context, const struct layer_entry *before,
                                 const struct layer_entry *after, struct error *err);

/* Visits each path, directories too, whose type, content, target, mode or owner differs between
 * the stack with `before_root` (or 0) in place of its root, and the stack as it is. The order is
 * that of layers_walk(). It reads only the directories that one of the two roots has changed. */
MUST_CHECK int layers_diff(const struct layer_stack *stack, int64_t before_root,
                           layer_change_visitor *visit, void *context, struct error *err);
