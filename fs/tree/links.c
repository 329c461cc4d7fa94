/* Symbolic links. A job chooses its links' targets, and the host's kernel follows them with the
 * reader's rights. So a reader outside the sandboxes is shown a target that can't leave the volume,
 * however the job changes the tree meanwhile. */
#include "fs/tree/links.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/tree/internal.h"

/* Nothing can be made in /proc, so a path below this never exists. */
#define NONEXISTENT_DIR "/proc/outside-the-job"

/* The kernel's limit for following links. */
enum {
	FOLLOWS_MAX = 40
};

/* The state of resolving a path as a sandbox would. */
struct link_walk {
	struct volume *volume;
	const char *root_path;  /* The path of the volume's root in a sandbox. */
	struct node *directory; /* The current directory, or NULL while that is above the volume. */
	size_t above;       /* Above the volume: the current path is this much of `root_path`. */
	struct node *found; /* What `rest` names, if it is one name that exists. Otherwise NULL. */
	struct buffer rest; /* What is left of the path, from `directory`. */
	unsigned follows;
	bool followed_jobs_link;
};

static void walk_free(struct link_walk *walk)
{
	buffer_free(&walk->rest);
}

static int enter(struct link_walk *walk, size_t size, uint64_t ino, struct error *err)
{
	buffer_consume(&walk->rest, size);
	walk->directory = NULL;
	/* Nothing is above a root layer. */
	if (!ino && volume_kind_is_root_layer(walk->volume->row.kind))
		ino = LAYER_TOP_INO;
	int rc = ino ? directory_get(walk->volume, ino, &walk->directory, err) : 0;
	return rc < 0 ? rc : 1;
}

/* Replaces the first `size` bytes of `rest` by a link's target. */
static int follow(struct link_walk *walk, size_t size, const char *target, struct error *err)
{
	if (walk->follows++ > FOLLOWS_MAX)
		return error_msg(err, ELOOP, "too many levels of symbolic links");
	if (!buffer_splice(&walk->rest, 0, size, target, strlen(target)))
		return error_oom(err);
	if (target[0] != '/')
		return 1;
	walk->above = 0;
	return enter(walk, 0, 0, err);
}

static int error_outside(struct error *err)
{
	return error_msg(err, EXDEV, "it leads out of the job's artifacts");
}

static int step_above_root(struct link_walk *walk, size_t size, struct error *err)
{
	const char *slash = memrchr(walk->root_path, '/',
	                            walk->directory ? strlen(walk->root_path) : walk->above);
	walk->above = slash ? (size_t)(slash - walk->root_path) : 0;
	return enter(walk, size, 0, err);
}

/* Above the volume, the only known path is the one back into it. */
static int step_toward_root(struct link_walk *walk, const char *name, struct error *err)
{
	const char *artifacts_dir = volume_artifacts_dir(walk->volume);
	if (walk->above == 0 && artifacts_dir)
		walk->root_path =
			strcmp(name, &ARTIFACTS_PATH[1]) == 0 ? ARTIFACTS_PATH : artifacts_dir;
	const char *next = walk->root_path + walk->above + 1;
	size_t size = strlen(name);
	if (strcspn(next, "/") != size || strncmp(next, name, size) != 0)
		return error_outside(err);
	walk->above += size + 1;
	return enter(walk, size, next[size] ? 0 : ROOT_INO, err);
}

/* Returns 1 while there is more to walk. */
static int step(struct link_walk *walk, struct error *err)
{
	buffer_consume(&walk->rest, strspn(buffer_text(&walk->rest), "/"));
	size_t size = strcspn(buffer_text(&walk->rest), "/");
	struct node *here = walk->directory;
	if (size == 0 || size > NAME_MAX) {
		walk->found = size == 0 ? here : NULL;
		return here ? 0 : error_outside(err);
	}
	char name[NAME_MAX + 1];
	*(char *)mempcpy(name, walk->rest.data, size) = '\0';

	if (strcmp(name, ".") == 0)
		return enter(walk, size, here ? here->row.ino : 0, err);
	if (strcmp(name, "..") == 0) {
		if (here && !here->directory->is_top)
			return enter(walk, size, here->row.parent, err);
		return step_above_root(walk, size, err);
	}
	if (!here)
		return step_toward_root(walk, name, err);

	struct dir_entry *entry = directory_find(walk->volume, here, name);
	struct node *node = entry ? entry->node : NULL;
	if (node && S_ISLNK(node->row.mode)) {
		walk->followed_jobs_link |= !node->row.by_host;
		return follow(walk, size, node->row.target, err);
	}
	if (node && S_ISDIR(node->row.mode))
		return enter(walk, size, node->row.ino, err);
	walk->found = walk->rest.size == size ? node : NULL;
	return 0;
}

/* Goes as far as directories and links lead. Directory 0 is the sandbox's "/". */
static int walk_from(struct link_walk *walk, uint64_t directory, const char *path,
                     struct error *err)
{
	int rc = enter(walk, 0, directory, err);
	if (rc > 0)
		rc = follow(walk, 0, path, err);
	while (rc > 0)
		rc = step(walk, err);
	return rc;
}

void volume_set_artifacts_dir(struct volume *volume, const char *path)
{
	HOLD(&volume->lock);
	(void)snprintf(volume->row.artifacts_dir, sizeof(volume->row.artifacts_dir), "%s",
	               path ?: "");
	volume_mark_changed(volume);
}

const char *volume_artifacts_dir(const struct volume *volume)
{
	return *volume->row.artifacts_dir ? volume->row.artifacts_dir : NULL;
}

int volume_resolve(struct volume *volume, const char *path, uint64_t *out_ino, struct error *err)
{
	HOLD(&volume->lock);
	CLEANUP(walk_free) struct link_walk walk = { volume, ARTIFACTS_PATH };
	int rc = walk_from(&walk, volume_top(volume), path, err);
	if (rc < 0)
		return rc;
	if (!walk.found)
		return error_msg(err, ENOENT, "there is no such file");
	*out_ino = walk.found->row.ino;
	return 0;
}

static int get_link(struct volume *volume, uint64_t ino, struct node **out_node, struct error *err)
{
	int rc = node_get(volume, ino, out_node, err);
	if (rc == 0 && !S_ISLNK((*out_node)->row.mode))
		return error_set(err, EINVAL, "read a link");
	return rc;
}

int volume_read_link(struct volume *volume, uint64_t ino, struct buffer *out, struct error *err)
{
	HOLD(&volume->lock);
	struct node *link;
	int rc = get_link(volume, ino, &link, err);
	if (rc == 0 && !buffer_printf(out, "%s", link->row.target))
		return error_oom(err);
	return rc;
}

/* Loads a directory's ancestors, so that its path is known. Returns how many there are. */
static int load_ancestors(struct volume *volume, uint64_t ino, struct error *err)
{
	for (int depth = 0; depth <= VOLUME_PATH_MAX; depth++) {
		struct node *node;
		int rc = directory_get(volume, ino, &node, err);
		if (rc < 0 || node->directory->is_top)
			return rc < 0 ? rc : depth;
		if (ino == ROOT_INO) /* It is in overlayfs's work directory. */
			return error_outside(err);
		ino = node->row.parent;
	}
	return error_msg(err, EIO, "the store is damaged: a directory is its own ancestor");
}

int volume_hash_ancestors(struct volume *volume, uint64_t directory, uint32_t *out_hash,
                          struct error *err)
{
	HOLD(&volume->lock);
	struct node *node = NULL;
	int rc = node_get(volume, directory, &node, err);
	*out_hash = 0;
	for (int depth = 0; rc == 0 && node->row.ino != ROOT_INO && depth <= VOLUME_PATH_MAX;
	     depth++) {
		*out_hash = XXH32(&node->row.parent, sizeof(node->row.parent), *out_hash);
		rc = node_get(volume, node->row.parent, &node, err);
	}
	return rc;
}

/* Whether a target is `depth` or fewer "../", and then only goes down. */
static bool climbs_safely(const char *target, int depth)
{
	for (; depth > 0 && strncmp(target, "..", 2) == 0 && strchr("/", target[2]); depth--)
		target += 2 + strspn(target + 2, "/");
	return target[0] != '/' && !path_has_dotdot(target);
}

bool volume_link_is_plain(struct volume *volume, uint64_t ino)
{
	HOLD(&volume->lock);
	struct node *link;
	return volume->row.kind != VOLUME_SPACE && get_link(volume, ino, &link, NULL) == 0 &&
	       climbs_safely(link->row.target, 0);
}

/* Where a link is, as far as a reader can rely on it. */
struct link_place {
	uint64_t directory; /* 0 if the link has names in several directories. */
	bool is_frozen;     /* No job can move the link any more. */
	struct volume_roots roots;
};

/* Returns 1 if the directory has a name for the link. Otherwise it appends the inode numbers of the
 * subdirectories. */
static int has_name_in(struct volume *volume, uint64_t ino, const struct node *link,
                       struct buffer *out_subdirectories)
{
	struct node *directory;
	int rc = directory_get(volume, ino, &directory, NULL);
	if (rc < 0)
		return rc;
	BUFFER_EACH (struct dir_slot, slot, &directory->directory->slots) {
		const struct node *node = slot->entry ? slot->entry->node : NULL;
		if (node == link)
			return 1;
		if (node && S_ISDIR(node->row.mode))
			buffer_append(out_subdirectories, &node->row.ino, sizeof(node->row.ino));
	}
	return out_subdirectories->failed ? -ENOMEM : 0;
}

/* The depth of a link's highest name, or the number of ".." that it starts with if that is less.
 * Only the directories above that depth are read. */
static int least_depth(struct volume *volume, const struct node *link)
{
	AUTO_BUFFER struct buffer level = { 0 };
	buffer_append(&level, &(uint64_t){ volume_top(volume) }, sizeof(uint64_t));
	int depth = 0;
	for (; level.size > 0 && !climbs_safely(link->row.target, depth); depth++) {
		AUTO_BUFFER struct buffer directories = level;
		level = (struct buffer){ 0 };
		BUFFER_EACH (uint64_t, ino, &directories) {
			int rc = has_name_in(volume, *ino, link, &level);
			if (rc != 0)
				return rc < 0 ? rc : depth;
		}
	}
	return depth;
}

/* How many ".." can't lead a reader out of the volume, from a link at this depth. The kernel
 * follows them after it has read the link, from the directory in which it found the link. A running
 * job can move that directory up meanwhile, but can never make it the root. */
static int safe_climb(const struct volume *volume, const struct node *link,
                      const struct link_place *place, int depth)
{
	if (place->is_frozen)
		return depth;
	return volume->row.kind == VOLUME_SPACE || link->was_in_top ? 0 : MIN(depth, 1);
}

/* Appends the path from the link's directory to `to`, if that path is `climb` times ".." and then
 * only goes down. */
static bool add_relative_path(struct volume *volume, const struct link_place *place, int climb,
                              const struct node *to, struct buffer *out)
{
	/* In a space, a job could move the link to where that path meets a link that the host
	 * made. */
	if (!place->directory || volume->row.kind == VOLUME_SPACE)
		return false;
	const struct node *start = node_cached(volume, place->directory);
	for (int i = 0; i < climb; i++)
		start = node_cached(volume, start->row.parent);
	AUTO_BUFFER struct buffer start_path = { 0 }, path = { 0 };
	directory_path(start, &start_path);
	directory_path(to, &path);
	out->failed |= start_path.failed || path.failed;
	if (!out->failed && !text_starts(buffer_text(&path), buffer_text(&start_path)))
		return false;
	for (int i = 0; i < climb; i++)
		buffer_printf(out, "../");
	buffer_consume(&path, MIN(start_path.size, path.size));
	buffer_printf(out, "%s", buffer_text(&path));
	return true;
}

/* Returns -EXDEV if a link that the host made in this directory leads out of its ancestor `depth`
 * levels up. Otherwise it appends the inode numbers of the subdirectories. */
static int find_exit_in(struct volume *volume, uint64_t ino, int depth,
                        struct buffer *out_subdirectories)
{
	struct node *directory;
	int rc = directory_get(volume, ino, &directory, NULL);
	if (rc < 0)
		return rc;
	BUFFER_EACH (struct dir_slot, slot, &directory->directory->slots) {
		if (!slot->entry)
			continue;
		const struct inode_row *row = &slot->entry->node->row;
		if (S_ISLNK(row->mode) && row->by_host && !climbs_safely(row->target, depth))
			return -EXDEV;
		if (S_ISDIR(row->mode))
			buffer_append(out_subdirectories, &row->ino, sizeof(row->ino));
	}
	return out_subdirectories->failed ? -ENOMEM : 0;
}

/* Searches below a directory level by level, and returns -EXDEV at the first exit. */
static int find_exit(struct volume *volume, const struct node *top)
{
	AUTO_BUFFER struct buffer level = { 0 };
	int rc = find_exit_in(volume, top->row.ino, 0, &level);
	for (int depth = 1; rc == 0 && level.size > 0; depth++) {
		AUTO_BUFFER struct buffer directories = level;
		level = (struct buffer){ 0 };
		BUFFER_EACH (uint64_t, ino, &directories) {
			rc = find_exit_in(volume, *ino, depth, &level);
			if (rc < 0)
				break;
		}
	}
	return rc;
}

/* Returns -EXDEV if a link that the host made leads out of the directory. No job's link may lead to
 * such a directory. The job could put its link in place of one component of a path that a reader is
 * following, and the rest of the path would then go through the host's link. */
static int check_no_exit(struct volume *volume, struct node *node)
{
	struct directory *directory = node->directory;
	if (directory->exit_checked_at != volume->host_link_changes + 1) {
		int rc = find_exit(volume, node);
		if (rc < 0 && rc != -EXDEV)
			return rc;
		directory->has_exit = rc == -EXDEV;
		directory->exit_checked_at = volume->host_link_changes + 1;
	}
	return directory->has_exit ? -EXDEV : 0;
}

/* Each target that is given out is safe by itself, whatever the other links say by the time the
 * reader meets them: it climbs no further than safe_climb(), or starts from the root by its full
 * path, and then only goes down. */
static int safe_target(struct volume *volume, const struct node *link,
                       const struct link_place *place, struct buffer *out)
{
	const char *target = link->row.target;
	int depth = 0;
	if (place->directory)
		depth = load_ancestors(volume, place->directory, NULL);
	else if (place->is_frozen && link->row.nlink > 0 && climbs_safely(target, VOLUME_PATH_MAX))
		depth = least_depth(volume, link);
	if (depth < 0)
		return depth;
	int climb = safe_climb(volume, link, place, depth);
	CLEANUP(walk_free) struct link_walk walk = { volume, place->roots.inside };
	int rc = -EXDEV;
	if (place->directory || target[0] == '/')
		rc = walk_from(&walk, place->directory, target, NULL);
	assert(rc != 0 || walk.directory); /* A walk that ends above the root fails. */
	if (rc == 0 && volume->row.kind == VOLUME_SPACE && walk.found == walk.directory)
		rc = check_no_exit(volume, walk.directory);

	/* A target that climbs safely can be shown as it is. In a space, though, it could go down
	 * through one of the host's links, which may lead anywhere: from this directory, or from
	 * the one in which the reader found the link before it was moved. */
	if (climbs_safely(target, climb) &&
	    (volume->row.kind != VOLUME_SPACE || (rc == 0 && !link->changed_directory))) {
		buffer_printf(out, "%s", target);
		return 0;
	}
	if (rc == 0)
		rc = load_ancestors(volume, walk.directory->row.ino, NULL);
	if (rc < 0 || path_has_dotdot(buffer_text(&walk.rest)))
		return MIN(rc, -ENOENT);
	if (!add_relative_path(volume, place, climb, walk.directory, out)) {
		buffer_printf(out, "%s/", place->roots.outside);
		directory_path(walk.directory, out);
	}
	buffer_printf(out, "%s", out->size + walk.rest.size > 0 ? buffer_text(&walk.rest) : ".");
	return out->size < PATH_MAX ? 0 : -ENAMETOOLONG;
}

/* Appends a safe target or, if there is none, a path that doesn't exist. That path ends with the
 * written target, to show what was meant, but without any "..", which some readers resolve
 * lexically. */
static void outside_target(struct volume *volume, const struct node *link,
                           const struct link_place *place, struct buffer *out)
{
	const char *target = link->row.target;
	if (safe_target(volume, link, place, out) == 0)
		return;
	while (path_has_dotdot(target))
		target += strcspn(target, "/") ?: 1;
	target += strspn(target, "/");
	buffer_free(out);
	buffer_printf(out, NONEXISTENT_DIR "/%s",
	              sizeof(NONEXISTENT_DIR "/") + strlen(target) <= PATH_MAX ? target : "");
}

/* Whether the host alone decides where a link leads. In "a/../b" it is `a` that decides where the
 * ".." leads, and a job may have made `a` a link. */
static bool is_trusted(struct volume *volume, const struct node *link,
                       const struct link_place *place)
{
	if (!link->row.by_host || climbs_safely(link->row.target, VOLUME_PATH_MAX) ||
	    !path_has_dotdot(link->row.target))
		return link->row.by_host;
	const char *root = link->row.target[0] == '/' ? place->roots.outside : place->roots.inside;
	CLEANUP(walk_free) struct link_walk walk = { volume, root };
	IGNORE_RESULT(walk_from(&walk, place->directory, link->row.target, NULL));
	return !walk.followed_jobs_link;
}

int volume_read_link_outside(struct volume *volume, uint64_t ino, struct volume_roots roots,
                             bool is_stale, struct buffer *out, struct error *err)
{
	HOLD(&volume->lock);
	struct node *link;
	int rc = get_link(volume, ino, &link, err);
	if (rc != 0)
		return rc;
	struct link_place place = { link->row.nlink > 0 ? link->row.parent : 0,
		                    volume->frozen && !is_stale, roots };
	if (is_trusted(volume, link, &place))
		buffer_printf(out, "%s", link->row.target);
	else
		outside_target(volume, link, &place, out);
	return out->failed ? error_oom(err) : 0;
}

void link_target_in_copy(struct volume *volume, const struct node *link, uint64_t directory,
                         struct buffer *out)
{
	ASSERT_HELD(&volume->lock);
	outside_target(volume, link, &(struct link_place){ directory, true, { ARTIFACTS_PATH } },
	               out);
}
