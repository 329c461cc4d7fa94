#include "runner/sandbox/setup/pinned.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/command_tag.h"
#include "runner/sandbox/setup/bind_mount.h"

/* A job chooses how much it has open and mapped, so both are capped. */
#define PINNED_PATHS_MAX 16384
#define MAPS_BYTES_MAX (16 * MIB)

struct pinned_scan {
	const struct mount_plan *plan;
	json_t *paths;
};

/* The entry that shows `path`: the deepest, and of two at one place the later. */
static const struct mount_entry *find_entry(const struct mount_plan *plan, const char *path)
{
	const struct mount_entry *found = NULL;
	MOUNT_PLAN_EACH (entry, plan)
		if (entry->resolved_target && path_within(path, entry->resolved_target) &&
		    (!found || path_within(entry->resolved_target, found->resolved_target)))
			found = entry;
	return found;
}

static void add_path(struct pinned_scan *scan, const char *path, bool is_open)
{
	const json_t *known = json_object_get(scan->paths, path);
	if (known ? !is_open : json_object_size(scan->paths) == PINNED_PATHS_MAX)
		return;
	const struct mount_entry *entry = find_entry(scan->plan, path);
	if (entry && entry->grant && entry->grant->kind != GRANT_JOB)
		json_object_set_new_nocheck(scan->paths, path, json_boolean(is_open));
}

static void add_link(struct pinned_scan *scan, int dir, const char *name, bool is_open)
{
	char path[PATH_MAX];
	ssize_t size = readlinkat(dir, name, path, sizeof(path) - 1);
	path[MAX(size, 0)] = '\0';
	if (path[0] == '/')
		add_path(scan, path, is_open);
}

static void add_descriptors(struct pinned_scan *scan, int process)
{
	DIR *listing = io_open_listing(process, "fd");
	if (!listing)
		return;
	for (const struct dirent *item; (item = readdir(listing));)
		add_link(scan, dirfd(listing), item->d_name, true);
	closedir(listing);
}

static void add_mappings(struct pinned_scan *scan, int process)
{
	AUTO_BUFFER struct buffer maps = { 0 };
	if (io_read_file(process, "maps", MAPS_BYTES_MAX, &maps, NULL) < 0)
		return;
	const char *previous = "";
	for (char *rest = maps.data, *line; (line = strsep(&rest, "\n"));) {
		const char *path = strchr(line, '/');
		if (!path || strcmp(path, previous) == 0)
			continue;
		add_path(scan, path, false);
		previous = path;
	}
}

static void scan_process(void *context, int process, pid_t pid)
{
	add_link(context, process, "cwd", false);
	add_descriptors(context, process);
	add_mappings(context, process);
}

json_t *pinned_find(int proc, const struct mount_plan *plan)
{
	struct pinned_scan scan = { plan, json_object() };
	command_tag_walk(proc, &(struct command_tag_walk){ COMMAND_TAG_ANY, scan_process, &scan });
	return scan.paths;
}

bool pinned_has_entry(json_t *pinned, const struct mount_plan *plan,
                      const struct mount_entry *entry)
{
	const char *path;
	const json_t *is_open;
	json_object_foreach (pinned, path, is_open)
		if (find_entry(plan, path) == entry)
			return true;
	return false;
}

static bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* An overlay keeps the low bits of an inode number. If the high ones are taken, it makes up numbers
 * for directories, which are then known by their times. */
static bool is_other_file(int view, int host)
{
	struct stat seen, actual;
	if (fstat(view, &seen) < 0)
		return errno == ESTALE || errno == ENOENT;
	if (fstat(host, &actual) < 0 || (uint32_t)seen.st_ino == (uint32_t)actual.st_ino)
		return false;
	bool same_directory = S_ISDIR(seen.st_mode) && seen.st_nlink == actual.st_nlink &&
	                      same_time(seen.st_ctim, actual.st_ctim) &&
	                      same_time(seen.st_mtim, actual.st_mtim);
	return !same_directory && bind_is_in_overlay(view);
}

/* A sum of FNV-1a hashes, so that the order of the names doesn't count. */
static uint64_t hash_names(int dir)
{
	DIR *listing = io_open_listing(dir, ".");
	if (!listing)
		return 0;
	uint64_t sum = 0;
	for (const struct dirent *item; (item = readdir(listing));) {
		uint64_t hash = 0xcbf29ce484222325;
		for (const char *c = item->d_name; *c; c++)
			hash = (hash ^ (unsigned char)*c) * 0x100000001b3;
		sum += path_is_name(item->d_name) ? hash : 0;
	}
	closedir(listing);
	return sum;
}

/* An overlay's root merges two layers, and all who have it open share one cached listing. */
static bool has_stale_listing(int view, int host)
{
	return bind_is_mount_root(view) && bind_is_in_overlay(view) &&
	       hash_names(view) != hash_names(host);
}

/* Walks `relative` in the job's view and on the host, a name at a time. */
static bool is_stale(int view_root, int host_root, const char *relative, bool is_open)
{
	AUTO_FREE char *names = strdup(relative);
	AUTO_CLOSE int view = dup(view_root), host = dup(host_root);
	for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
		if (!path_is_name(name))
			continue;
		AUTO_CLOSE int view_parent = take_fd(&view), host_parent = take_fd(&host);
		view = bind_open_path(view_parent, name, RESOLVE_NO_SYMLINKS);
		if (view < 0)
			return errno == ESTALE;
		host = bind_open_path(host_parent, name, RESOLVE_NO_SYMLINKS);
		if (host < 0)
			return errno == ENOENT || errno == ELOOP;
		if (is_other_file(view, host))
			return true;
	}
	return is_open && has_stale_listing(view, host);
}

bool pinned_is_stale(json_t *pinned, const struct mount_plan *plan, const struct mount_entry *entry,
                     int view)
{
	if (is_other_file(view, entry->tree))
		return false;
	const char *path;
	const json_t *is_open;
	json_object_foreach (pinned, path, is_open)
		if (find_entry(plan, path) == entry &&
		    is_stale(view, entry->tree, path + strlen(entry->resolved_target),
		             json_is_true(is_open)))
			return true;
	return false;
}
