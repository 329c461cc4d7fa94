#include "runner/image/layers/merged.h"

#include <assert.h>
#include <string.h>

#include "fs/tree/history.h"
#include "fs/tree/links.h"
#include "fs/tree/volume.h"
#include "fs/tree/xattr.h"

/* How many links one path may lead through, as in Linux. */
enum {
	LINKS_FOLLOWED_MAX = 40
};

bool merged_part_is_gone(struct merged_part part, int rc)
{
	return (rc == -ESTALE || rc == -ENOENT) && !volume_is_frozen(part.volume);
}

static int add_top(struct merged_node *root, struct tree *tree, int64_t id, struct error *err)
{
	assert(root->count < MERGED_PARTS_MAX);
	struct volume *volume = NULL;
	int rc = volume_acquire(tree, id, &volume, err);
	if (rc < 0)
		return rc;
	root->parts[root->count++] = (struct merged_part){ volume, volume_top(volume) };
	return root->count == 1 ? volume_stat(volume, volume_top(volume), &root->stat, err) : 0;
}

int merged_root_open(const struct layer_stack *stack, struct merged_node *out_root,
                     struct error *err)
{
	struct merged_node root = { .stat.st_mode = S_IFDIR | 0755 };
	int rc = stack->root ? add_top(&root, stack->tree, stack->root, err) : 0;
	for (size_t i = 0; rc == 0 && i < stack->count; i++)
		rc = add_top(&root, stack->tree, stack->layers[i], err);
	if (rc < 0)
		merged_root_close(&root);
	else
		*out_root = root;
	return rc;
}

void merged_root_close(struct merged_node *root)
{
	while (root->count > 0)
		volume_release(&root->parts[--root->count].volume);
}

/* Returns 1 if the directory hides those below it, or 0. */
static int is_opaque(struct merged_part directory, struct error *err)
{
	AUTO_BUFFER struct buffer value = { 0 };
	int rc = volume_get_xattr(directory.volume, directory.ino, "user.overlay.opaque", &value,
	                          err);
	if (rc == -ENODATA || merged_part_is_gone(directory, rc))
		return 0;
	return rc < 0 ? rc : value.size == 1 && value.data[0] == 'y';
}

int merged_lookup(const struct merged_node *directory, const char *name,
                  struct merged_node *out_node, struct error *err)
{
	struct merged_node node = { 0 };
	for (size_t i = 0; merged_is_directory(directory) && i < directory->count; i++) {
		struct merged_part part = directory->parts[i];
		struct stat stat;
		int rc = volume_lookup(part.volume, part.ino, name, &stat, err);
		if (rc == -ENOENT || merged_part_is_gone(part, rc))
			continue;
		if (rc < 0)
			return rc;
		part.ino = stat.st_ino;
		volume_forget(part.volume, part.ino, 1);

		bool is_whiteout = S_ISCHR(stat.st_mode) && stat.st_rdev == 0;
		if (is_whiteout || (node.count > 0 && !S_ISDIR(stat.st_mode)))
			break;
		if (node.count == 0)
			node.stat = stat;
		node.parts[node.count++] = part;
		rc = S_ISDIR(stat.st_mode) ? is_opaque(part, err) : 1;
		if (rc < 0)
			return rc;
		if (rc > 0)
			break;
	}
	*out_node = node;
	return 0;
}

struct resolver {
	struct buffer *steps;
	struct buffer path; /* A link's target replaces the part that led to the link. */
	size_t done;        /* How many of its bytes were followed. */
	unsigned links_followed;
	bool may_be_missing;
};

static int follow_link(struct resolver *resolver, struct merged_part link, struct error *err)
{
	if (++resolver->links_followed > LINKS_FOLLOWED_MAX)
		return error_set(err, ELOOP, "follow");
	AUTO_BUFFER struct buffer target = { 0 };
	int rc = volume_read_link(link.volume, link.ino, &target, err);
	if (rc < 0)
		return rc;
	if (target.size == 0)
		return error_set(err, ENOENT, "follow");
	if (target.data[0] == '/')
		resolver->steps->size = sizeof(struct merged_step);
	if (!buffer_splice(&resolver->path, 0, resolver->done, target.data, target.size))
		return error_oom(err);
	resolver->done = 0;
	return 0;
}

/* Follows the path's next component. */
static int take_step(struct resolver *resolver, struct error *err)
{
	struct buffer *steps = resolver->steps;
	const struct merged_node *here = merged_last_step(steps);
	if (here->count > 0 && !merged_is_directory(here))
		return error_set(err, ENOTDIR, "find");
	struct merged_step step = { 0 };
	resolver->done += strspn(resolver->path.data + resolver->done, "/");
	size_t size = strcspn(resolver->path.data + resolver->done, "/");
	if (size > NAME_MAX)
		return error_set(err, ENAMETOOLONG, "find");
	memcpy(step.name, resolver->path.data + resolver->done, size);
	resolver->done += size;

	if (strcmp(step.name, "..") == 0 && steps->size > sizeof(step))
		steps->size -= sizeof(step);
	if (!path_is_name(step.name))
		return 0;
	int rc = merged_lookup(here, step.name, &step.node, err);
	if (rc < 0)
		return rc;
	if (S_ISLNK(step.node.stat.st_mode))
		return follow_link(resolver, step.node.parts[0], err);
	if (step.node.count == 0 && !resolver->may_be_missing)
		return error_set(err, ENOENT, "find");
	if (BUFFER_COUNT(steps, struct merged_step) > VOLUME_PATH_MAX / 2)
		return error_set(err, ENAMETOOLONG, "find");
	return buffer_append(steps, &step, sizeof(step)) ? 0 : error_oom(err);
}

int merged_resolve(const struct merged_node *root, const char *path, bool may_be_missing,
                   struct buffer *out_steps, struct error *err)
{
	struct resolver resolver = { out_steps, .may_be_missing = may_be_missing };
	buffer_append(out_steps, &(struct merged_step){ .node = *root },
	              sizeof(struct merged_step));
	buffer_printf(&resolver.path, "%s", path);
	int rc = out_steps->failed || resolver.path.failed ? error_oom(err) : 0;
	while (rc == 0 && resolver.done < resolver.path.size)
		rc = take_step(&resolver, err);
	buffer_free(&resolver.path);
	return rc < 0 ? error_wrap(err, rc, "'%.300s' in the image", path) : 0;
}
