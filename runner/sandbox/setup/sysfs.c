#include "runner/sandbox/setup/sysfs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/setup/bind_mount.h"
#include "runner/sandbox/setup/rootfs.h"

#define CGROUPS_PATH "/sys/fs/cgroup"
#define CGROUPS_IN_STAGE TMPFS_NEW_ROOT CGROUPS_PATH
#define MOUNT_FLAGS (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* None has a device, an address, a serial number or firmware. Their links to such things dangle. */
static const char *const host_parts[] = {
	"/sys/devices/system/cpu",
	"/sys/devices/system/node",
	"/sys/kernel/mm/transparent_hugepage",
};

/* Whether a policy's path or a grant supplies `path`. */
static bool is_supplied(const struct mount_plan *plan, const char *path)
{
	const struct mount_entry *entry = mount_plan_find_covering(plan, path);
	return entry && entry->kind != MOUNT_ENTRY_TMPFS;
}

static int open_mount_point(int root, const char *path)
{
	AUTO_BUFFER struct buffer resolved = { 0 };
	return bind_open_target(root, path, false, &resolved);
}

static int bind_host_part(int root, const char *path, struct error *err)
{
	AUTO_CLOSE int tree = bind_open(AT_FDCWD, path, BIND_READ_ONLY);
	if (tree < 0)
		return 0;
	AUTO_CLOSE int mount_point = open_mount_point(root, path);
	if (mount_point < 0 || bind_attach(tree, mount_point) < 0)
		return error_set(err, errno, "mount '%s' in the sandbox", path);
	return 0;
}

/* Controllers that share a hierarchy, as in "cpu,cpuacct", are looked for by their own names. */
static void link_controllers(int top, const char *list)
{
	AUTO_FREE char *names = strchr(list, ',') ? strdup(list) : NULL;
	for (char *rest = names; rest;)
		IGNORE_RESULT(symlinkat(list, top, strsep(&rest, ",")));
}

/* The cgroup namespace makes the job's cgroup the root of the mount. The layout is systemd's. */
static void mount_hierarchy(int top, const char *list, bool is_alone, struct resource_view *view)
{
	bool is_v2 = !*list;
	const char *name = list;
	if (is_v2)
		name = is_alone ? "." : "unified";
	AUTO_BUFFER struct buffer path = { 0 };
	if (!buffer_printf(&path, CGROUPS_IN_STAGE "/%s", name))
		return;
	mkdirat(top, name, 0755);
	const char *type = is_v2 ? "cgroup2" : "cgroup";
	if (mount(type, path.data, type, MS_RDONLY | MOUNT_FLAGS, list) < 0)
		return;
	link_controllers(top, list);
	AUTO_CLOSE int dir = open(path.data, O_PATH | O_CLOEXEC);
	resource_view_add_cgroup(view, dir, is_v2);
}

static void mount_hierarchies(int top, char *const *hierarchies, struct resource_view *view)
{
	for (size_t i = 0; top >= 0 && resource_view_is_used(view) && hierarchies[i]; i++)
		mount_hierarchy(top, hierarchies[i], i == 0 && !hierarchies[1], view);
}

/* A grant of all the host's /sys would show every job's cgroup, and not where runtimes look. */
static int replace_host_cgroups(char *const *hierarchies, struct resource_view *view,
                                struct error *err)
{
	if (mount("cgroups", CGROUPS_IN_STAGE, "tmpfs", MOUNT_FLAGS, "mode=0755") < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cover " CGROUPS_PATH);
	AUTO_CLOSE int top = open(CGROUPS_IN_STAGE, O_PATH | O_CLOEXEC);
	mount_hierarchies(top, hierarchies, view);
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	if (mount_setattr(top, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)) < 0)
		return error_set(err, errno, "protect " CGROUPS_PATH);
	return 0;
}

static int mount_cgroups(const struct mount_plan *plan, int root, char *const *hierarchies,
                         struct resource_view *view, struct error *err)
{
	MOUNT_PLAN_EACH (entry, plan)
		if (entry->resolved_target && path_within(entry->resolved_target, CGROUPS_PATH))
			return 0;
	if (is_supplied(plan, CGROUPS_PATH))
		return replace_host_cgroups(hierarchies, view, err);
	AUTO_CLOSE int top =
		resource_view_is_used(view) ? open_mount_point(root, CGROUPS_PATH) : -1;
	mount_hierarchies(top, hierarchies, view);
	return 0;
}

int sysfs_mount(const struct mount_plan *plan, char *const *hierarchies, struct resource_view *view,
                struct error *err)
{
	AUTO_CLOSE int root = open(TMPFS_NEW_ROOT, O_PATH | O_CLOEXEC);
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(host_parts); i++)
		if (!is_supplied(plan, host_parts[i]))
			rc = bind_host_part(root, host_parts[i], err);
	return rc ?: mount_cgroups(plan, root, hierarchies, view, err);
}
