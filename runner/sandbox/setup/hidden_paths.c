#include "runner/sandbox/setup/sources.h"

#include <fnmatch.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/mountinfo.h"

#define MOUNT_TYPE "fuse.jobfs"

enum secret {
	SECRET_STORE,
	SECRET_MOUNT,
	SECRET_PROC,
};

static const char *const refusals[] = {
	[SECRET_STORE] = "it is part of the store, which no job may see",
	[SECRET_MOUNT] = "of a jobfs mount, only jobs/ID/artifacts can be an input",
	[SECRET_PROC] = "it is part of the host's /proc, which no job may see",
};

struct place {
	enum secret secret;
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

static void add(struct hidden_paths *hidden, enum secret secret, const char *path, const char *root)
{
	struct place place = { secret, path ? strdup(path) : NULL, strdup(root) };
	hidden->paths.failed |= !place.path || !place.root;
	if (!buffer_append(&hidden->paths, &place, sizeof(place))) {
		free(place.path);
		free(place.root);
	}
}

/* Another mount of the store's file system may show the store too, or a part of it. */
static void add_store_aliases(struct hidden_paths *hidden, const struct mountinfo *mounts,
                              const char *store)
{
	const struct mount_record *home = mountinfo_find(mounts, store);
	if (!home)
		return;
	AUTO_FREE char *inner = translate(store, home->point, home->root);
	hidden->paths.failed |= !inner;
	MOUNTINFO_EACH (mount, mounts) {
		if (!inner || mount == home || mount->major != home->major ||
		    mount->minor != home->minor)
			continue;
		if (path_within(inner, mount->root)) {
			AUTO_FREE char *alias = translate(inner, mount->root, mount->point);
			add(hidden, SECRET_STORE, alias, "/");
		} else if (path_within(mount->root, inner)) {
			add(hidden, SECRET_STORE, mount->point, "/");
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
	add(hidden, SECRET_STORE, spec->store, "/");
	add(hidden, SECRET_MOUNT, spec->mount, "/");
	add_store_aliases(hidden, &mounts, spec->store);
	MOUNTINFO_EACH (mount, &mounts) {
		if (strcmp(mount->type, MOUNT_TYPE) == 0 && strcmp(mount->point, spec->mount) != 0)
			add(hidden, SECRET_MOUNT, mount->point, mount->root);
		else if (strcmp(mount->type, "proc") == 0)
			add(hidden, SECRET_PROC, mount->point, "/");
	}
	return hidden->paths.failed ? error_oom(err) : 0;
}

void hidden_paths_free(struct hidden_paths *hidden)
{
	BUFFER_EACH (struct place, place, &hidden->paths) {
		free(place->path);
		free(place->root);
	}
	buffer_free(&hidden->paths);
}

/* The deepest one, since a mount point may lie in a store. */
static const struct place *place_holding(const struct hidden_paths *hidden, const char *path)
{
	const struct place *found = NULL;
	BUFFER_EACH (const struct place, place, &hidden->paths)
		if (path_within(path, place->path) &&
		    (!found || path_within(place->path, found->path)))
			found = place;
	return found;
}

static bool is_artifact(const struct place *place, const char *path)
{
	if (place->secret != SECRET_MOUNT)
		return false;
	AUTO_FREE char *inner = translate(path, place->path, place->root);
	return inner && fnmatch("/jobs/*/artifacts", inner, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

int hidden_paths_check(const struct hidden_paths *hidden, struct mount_entry *entry,
                       const char *path, struct error *err)
{
	bool granted = entry->kind == MOUNT_ENTRY_GRANT;
	const struct place *holder = place_holding(hidden, path);
	if (holder)
		return granted && is_artifact(holder, path)
		               ? 0
		               : error_msg(err, EACCES, "%s", refusals[holder->secret]);
	if (granted && path_within(hidden->mount, path))
		return error_msg(err, ELOOP,
		                 "it contains the mount point '%s': grant a directory below it, or "
		                 "move the mount with 'jobfs mount DIR'",
		                 hidden->mount);

	BUFFER_EACH (const struct place, place, &hidden->paths) {
		if (!path_within(place->path, path))
			continue;
		char *mask = strdup(below(place->path, path) + 1);
		if (!mask || !buffer_append(&entry->masks, &mask, sizeof(mask)))
			return error_oom(err);
	}
	return 0;
}
