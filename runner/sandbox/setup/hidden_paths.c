/* hidden_paths.c - the host paths that no job may see (see sources.h). */
#include "runner/sandbox/setup/sources.h"

#include <fnmatch.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/mountinfo.h"

#define MOUNT_TYPE "fuse.jobfs"

enum hidden_kind {
	HIDDEN_STORE,
	HIDDEN_MOUNT,
	HIDDEN_PROC,
};

static const char *const refusals[] = {
	[HIDDEN_STORE] = "it is part of the store, which no job may see",
	[HIDDEN_MOUNT] = "of a jobfs mount, only jobs/ID/artifacts can be an input",
	[HIDDEN_PROC] = "it is part of the host's /proc, which no job may see",
};

struct hidden_path {
	enum hidden_kind kind;
	char *path;
	char *root; /* for a bind of a part of a mount: which part */
};

/* The rest of `path` below `dir`: empty, or starting with a slash. */
static const char *below(const char *path, const char *dir)
{
	const char *rest = strcmp(dir, "/") == 0 ? path : path + strlen(dir);
	return strcmp(rest, "/") == 0 ? "" : rest;
}

/* What `path`, which lies within `from`, is called when `from` is called `to`. */
static char *translate(const char *path, const char *from, const char *to)
{
	const char *rest = below(path, from);
	char *result;
	if (asprintf(&result, "%s%s", *rest && strcmp(to, "/") == 0 ? "" : to, rest) < 0)
		return NULL;
	return result;
}

static void add(struct hidden_paths *hidden, enum hidden_kind kind, const char *path,
                const char *root)
{
	struct hidden_path item = { kind, path ? strdup(path) : NULL, strdup(root) };
	hidden->paths.failed |= !item.path || !item.root;
	if (!buffer_append(&hidden->paths, &item, sizeof(item))) {
		free(item.path);
		free(item.root);
	}
}

/* Another mount of the store's file system may show the store too, or a part of it. */
static void add_store_aliases(struct hidden_paths *hidden, const struct mountinfo *mounts,
                              const char *store)
{
	const struct mount_record *store_mount = mountinfo_find(mounts, store);
	if (!store_mount)
		return;
	AUTO_FREE char *inner = translate(store, store_mount->point, store_mount->root);
	hidden->paths.failed |= !inner;
	MOUNTINFO_EACH (mount, mounts) {
		if (!inner || mount == store_mount || mount->major != store_mount->major ||
		    mount->minor != store_mount->minor)
			continue;
		if (path_within(inner, mount->root)) {
			AUTO_FREE char *alias = translate(inner, mount->root, mount->point);
			add(hidden, HIDDEN_STORE, alias, "/");
		} else if (path_within(mount->root, inner)) {
			add(hidden, HIDDEN_STORE, mount->point, "/");
		}
	}
}

int hidden_paths_find(struct hidden_paths *hidden, const struct sandbox_spec *spec,
                      struct error *err)
{
	AUTO_MOUNTINFO struct mountinfo mounts = { 0 };
	int rc = mountinfo_read(&mounts, err);
	if (rc < 0)
		return rc;

	hidden->mount = spec->mount;
	add(hidden, HIDDEN_STORE, spec->store, "/");
	add(hidden, HIDDEN_MOUNT, spec->mount, "/");
	/* The host may have moved the store, or a parent of it, and left a link. */
	AUTO_FREE char *real_store = realpath(spec->store, NULL);
	bool has_moved = real_store && strcmp(real_store, spec->store) != 0;
	if (has_moved)
		add(hidden, HIDDEN_STORE, real_store, "/");
	add_store_aliases(hidden, &mounts, has_moved ? real_store : spec->store);
	MOUNTINFO_EACH (mount, &mounts) {
		if (strcmp(mount->type, MOUNT_TYPE) == 0 && strcmp(mount->point, spec->mount) != 0)
			add(hidden, HIDDEN_MOUNT, mount->point, mount->root);
		else if (strcmp(mount->type, "proc") == 0)
			add(hidden, HIDDEN_PROC, mount->point, "/");
	}
	return hidden->paths.failed ? error_oom(err) : 0;
}

void hidden_paths_free(struct hidden_paths *hidden)
{
	BUFFER_EACH (struct hidden_path, item, &hidden->paths) {
		free(item->path);
		free(item->root);
	}
	buffer_free(&hidden->paths);
}

/* The deepest hidden path that contains `path`: a mount point may lie in a store. */
static const struct hidden_path *find_containing(const struct hidden_paths *hidden,
                                                 const char *path)
{
	const struct hidden_path *found = NULL;
	BUFFER_EACH (const struct hidden_path, item, &hidden->paths)
		if (path_within(path, item->path) &&
		    (!found || path_within(item->path, found->path)))
			found = item;
	return found;
}

static bool is_artifact(const struct hidden_path *item, const char *path)
{
	if (item->kind != HIDDEN_MOUNT)
		return false;
	AUTO_FREE char *inner = translate(path, item->path, item->root);
	return inner && fnmatch("/jobs/*/artifacts", inner, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

int hidden_paths_check(const struct hidden_paths *hidden, struct mount_entry *entry,
                       const char *path, struct error *err)
{
	bool granted = entry->kind == MOUNT_ENTRY_GRANT;
	const struct hidden_path *container = find_containing(hidden, path);
	if (container && granted && is_artifact(container, path))
		return 0;
	if (container)
		return error_msg(err, EACCES, "%s", refusals[container->kind]);
	if (granted && path_within(hidden->mount, path))
		return error_msg(err, ELOOP,
		                 "it contains the mount point '%s': grant a directory below it, or "
		                 "move the mount with 'jobfs mount DIR'",
		                 hidden->mount);

	BUFFER_EACH (const struct hidden_path, item, &hidden->paths) {
		if (!path_within(item->path, path))
			continue;
		char *mask = strdup(below(item->path, path) + 1);
		if (!mask || !buffer_append(&entry->masks, &mask, sizeof(mask)))
			return error_oom(err);
	}
	return 0;
}
