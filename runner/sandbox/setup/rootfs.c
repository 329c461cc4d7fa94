#include "runner/sandbox/setup/rootfs.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/cgroup.h"
#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/setup/bind_mount.h"
#include "runner/sandbox/setup/root_overlay.h"
#include "runner/sandbox/setup/sysfs.h"

/* Terminals come from one pool for the whole host. */
#define DEVPTS_OPTIONS "newinstance,ptmxmode=0666,mode=0620,max=64"

#define IN_ROOT(path) TMPFS_NEW_ROOT path

/* The job is not the host's root, so most of these are shut to it already. */
static const char *const proc_read_only[] = {
	IN_ROOT("/proc/sys"),
	IN_ROOT("/proc/sysrq-trigger"),
	IN_ROOT("/proc/irq"),
	IN_ROOT("/proc/bus"),
};
static const char *const proc_masked[] = {
	IN_ROOT("/proc/kcore"),      IN_ROOT("/proc/keys"), IN_ROOT("/proc/key-users"),
	IN_ROOT("/proc/timer_list"), IN_ROOT("/proc/acpi"), IN_ROOT("/proc/scsi"),
};

static int make_link(int root, const struct mount_entry *entry, struct error *err)
{
	AUTO_FREE char *parent = strdup(entry->target);
	if (!parent)
		return error_oom(err);
	AUTO_BUFFER struct buffer resolved = { 0 };
	AUTO_CLOSE int dir = bind_open_target(root, dirname(parent), false, &resolved);
	if (dir < 0 || symlinkat(entry->source, dir, strrchr(entry->target, '/') + 1) < 0)
		return error_set(err, errno, "make the link '%s'", entry->target);
	return 0;
}

/* Whether a user chose where the entry goes. */
static bool is_placed_by_user(const struct mount_entry *entry)
{
	return entry->kind == MOUNT_ENTRY_GRANT || entry->kind == MOUNT_ENTRY_POLICY ||
	       entry->kind == MOUNT_ENTRY_KEPT ||
	       (entry->kind == MOUNT_ENTRY_SCRATCH && strcmp(entry->target, "/dev/shm") != 0);
}

/* Links can lead two grants of one file to one place, as a --ro's typed and real paths do. */
static bool is_already_mounted(const struct mount_plan *plan, const struct mount_entry *entry,
                               const char *resolved)
{
	MOUNT_PLAN_EACH (other, plan)
		if (entry->grant && other->grant && other->resolved_target &&
		    strcmp(other->resolved_target, resolved) == 0 &&
		    strcmp(other->source, entry->source) == 0)
			return true;
	return false;
}

static bool is_at_host_path(const struct mount_entry *entry, const char *resolved)
{
	return entry->grant && strcmp(entry->source, resolved) == 0;
}

/* Checks whether `entry`, mounted at `resolved`, may cover `other`, which lies at or below it. */
static int check_cover(const struct mount_entry *entry, const char *resolved,
                       const struct mount_entry *other, struct error *err)
{
	bool is_scratch = entry->kind == MOUNT_ENTRY_SCRATCH;
	if (other->kind == MOUNT_ENTRY_SCRATCH &&
	    !(is_scratch && strcmp(other->resolved_target, resolved) == 0))
		return error_msg(err, EEXIST,
		                 "it would cover the job's private scratch '%s': name a path below "
		                 "it, or use --input",
		                 other->name);
	bool still_shown =
		is_at_host_path(entry, resolved) && is_at_host_path(other, other->resolved_target);
	bool listed = other->kind == MOUNT_ENTRY_POLICY && other->need == NEED_LISTED;
	if ((other->grant && !still_shown) || (listed && mount_entry_is_writable(entry)))
		return error_msg(err, EEXIST, "it would cover '%s'", other->name);
	return 0;
}

/* Checks where a user's entry lands. That is known only while mounting, because a link in one entry
 * may lead another anywhere. */
static int check_mount_point(const struct mount_plan *plan, const struct mount_entry *entry,
                             const char *resolved, struct error *err)
{
	if (!is_placed_by_user(entry) &&
	    (entry->is_fixed || !mount_plan_is_reserved(plan, resolved)))
		return 0;
	if (mount_plan_is_reserved(plan, resolved) ||
	    (entry->kind != MOUNT_ENTRY_GRANT && path_within(resolved, INPUTS_PATH)))
		return error_msg(err, EEXIST,
		                 "'%s' is the sandbox's own, as are all of " ARTIFACTS_PATH
		                 ", " SPACES_PATH
		                 ", /proc and /dev; --input puts a path under " INPUTS_PATH,
		                 resolved);
	int rc = 0;
	MOUNT_PLAN_EACH (other, plan)
		if (rc == 0 && other->resolved_target &&
		    path_within(other->resolved_target, resolved))
			rc = check_cover(entry, resolved, other, err);
	return rc;
}

/* The daemon and init know a fixed entry by its path. */
static int check_no_link(int root, const struct mount_entry *entry, struct error *err)
{
	AUTO_CLOSE int fd =
		bind_open_path(root, entry->target, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
	if (fd >= 0 || errno != ELOOP)
		return 0;
	AUTO_BUFFER struct buffer resolved = { 0 };
	if (bind_resolve_target(root, entry->target, &resolved) < 0)
		return error_set(err, errno, "put '%s' in the sandbox", entry->name);
	return error_msg(
		err, ELOOP,
		"can't put '%s' in the sandbox: a link in the job's root leads it to '%s': "
		"choose a path with no link in it",
		entry->name, resolved.data);
}

static const char *explain_mount_point(int code)
{
	if (code == ENOENT)
		return "it lies in a read-only directory that has no such name";
	if (code == ENOTDIR)
		return "a file is in the way: choose another path";
	if (code == EISDIR)
		return "a directory is in the way: choose another path";
	return strerror(code);
}

/* Opens the entry's mount point. If the same source is mounted there already, it marks the entry as
 * skipped and opens nothing. */
static int open_mount_point(const struct mount_plan *plan, int root, struct mount_entry *entry,
                            int *out_fd, struct error *err)
{
	int rc = entry->is_fixed ? check_no_link(root, entry, err) : 0;
	if (rc < 0)
		return rc;
	AUTO_BUFFER struct buffer resolved = { 0 };
	AUTO_CLOSE int fd = bind_open_target(root, entry->target, entry->is_file, &resolved);
	int code = errno;
	entry->skipped = fd >= 0 && is_already_mounted(plan, entry, buffer_text(&resolved));
	if (entry->skipped)
		return 0;
	rc = check_mount_point(plan, entry, fd < 0 ? entry->target : buffer_text(&resolved), err);
	if (rc == 0 && fd < 0)
		rc = error_msg(err, code, "%s", explain_mount_point(code));
	if (rc < 0)
		return error_wrap(err, rc, "can't put '%s' in the sandbox", entry->name);

	entry->resolved_target = buffer_take(&resolved);
	*out_fd = take_fd(&fd);
	return 0;
}

/* Covers the entry's hidden paths. One that init can't reach needs no mask: the job is the same
 * user, without init's capabilities. */
static int mask_hidden(const struct mount_entry *entry, struct error *err)
{
	BUFFER_EACH (char *, mask, &entry->masks) {
		AUTO_CLOSE int fd = bind_open_path(entry->tree, *mask, RESOLVE_NO_SYMLINKS);
		if (fd < 0 ? errno != ENOENT && errno != EACCES : tmpfs_mask(fd) < 0)
			return error_set(err, errno, "hide '%s/%s' from the job", entry->name,
			                 *mask);
	}
	return 0;
}

/* With a real root, the sandbox's own directories get their usual owners. HOME_PATH stays with a
 * job's user that couldn't write there otherwise, and CA_STORES_PATH with init, which is that user.
 */
static int set_owner(const struct mount_plan *plan, const struct mount_entry *entry)
{
	bool is_in_memory = entry->kind == MOUNT_ENTRY_SCRATCH || entry->kind == MOUNT_ENTRY_TMPFS;
	if (!plan->user.id_range || !entry->is_fixed || !is_in_memory ||
	    strcmp(entry->target, CA_STORES_PATH) == 0)
		return 0;
	if (strcmp(entry->target, HOME_PATH) != 0)
		return fchownat(entry->tree, "", 0, 0, AT_EMPTY_PATH);
	if (plan->spec->user.uid != 0)
		return 0;
	return fchownat(entry->tree, "", ACCOUNT_SANDBOX_ID, ACCOUNT_SANDBOX_ID, AT_EMPTY_PATH);
}

static int place_entry(struct mount_plan *plan, int root, struct mount_entry *entry,
                       struct error *err)
{
	int rc = entry->kind == MOUNT_ENTRY_ETC ? etc_overlay_open(plan, entry, err)
	                                        : tmpfs_create_entry(entry, plan->ca_stores, err);
	if (rc < 0)
		return rc;
	if (mount_plan_binds_overlay(plan, entry))
		rc = root_overlay_open_entry(plan, entry, err);
	AUTO_CLOSE int mount_point = -1;
	if (rc == 0)
		rc = entry->kind == MOUNT_ENTRY_LINK
		             ? make_link(root, entry, err)
		             : open_mount_point(plan, root, entry, &mount_point, err);
	if (rc < 0)
		return mount_plan_skip(plan, entry, rc, err);
	if (entry->skipped)
		return 0;
	if (entry->tree >= 0 &&
	    (set_owner(plan, entry) < 0 || bind_attach(entry->tree, mount_point) < 0))
		return error_set(err, errno, "mount '%s' in the sandbox", entry->name);
	return mask_hidden(entry, err);
}

int rootfs_stage_entry(struct mount_entry *entry, struct error *err)
{
	char path[] = "XXXXXX";
	if (chdir(STAGE_PATH) < 0 || !mkdtemp(path) ||
	    move_mount(entry->tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return error_set(err, errno, "mount '%s'", entry->name);
	return mask_hidden(entry, err);
}

static int place_entries(struct mount_plan *plan, struct error *err)
{
	AUTO_CLOSE int root = open(TMPFS_NEW_ROOT, O_PATH | O_CLOEXEC);
	int rc = root < 0 ? error_set(err, errno, "open the sandbox's root") : 0;
	MOUNT_PLAN_EACH (entry, plan)
		if (rc == 0 && !entry->skipped && entry->kind < MOUNT_ENTRY_EXPECTED)
			rc = place_entry(plan, root, entry, err);
	return rc;
}

static int make_read_only(int mount_point)
{
	AUTO_CLOSE int tree = bind_open(mount_point, "", BIND_READ_ONLY);
	return tree < 0 ? -1 : bind_attach(tree, mount_point);
}

static int protect(const char *const *paths, size_t count, int (*how)(int), struct error *err)
{
	for (size_t i = 0; i < count; i++) {
		AUTO_CLOSE int fd = open(paths[i], O_PATH | O_CLOEXEC);
		if (fd < 0 ? errno != ENOENT : how(fd) < 0)
			return error_set(err, errno, "protect '%s'",
			                 paths[i] + strlen(TMPFS_NEW_ROOT));
	}
	return 0;
}

static int mount_kernel_views(struct error *err)
{
	unsigned long flags = MS_NOSUID | MS_NOEXEC;
	if (mount("devpts", IN_ROOT("/dev/pts"), "devpts", flags, DEVPTS_OPTIONS) < 0)
		return error_set(err, errno, "mount /dev/pts");
	int rc = namespaces_mount_proc(IN_ROOT("/proc"), err);
	if (rc < 0)
		return rc;
	rc = protect(proc_read_only, ARRAY_SIZE(proc_read_only), make_read_only, err);
	return rc < 0 ? rc : protect(proc_masked, ARRAY_SIZE(proc_masked), tmpfs_mask, err);
}

static int cover_with_view(struct resource_view *view, struct error *err)
{
	int rc = resource_view_create_files(view, err);
	for (size_t i = 0; rc == 0 && i < RESOURCE_FILE_COUNT; i++) {
		if (view->files[i] < 0)
			continue;
		const char *path = resource_file_paths[i];
		char target[64];
		(void)snprintf(target, sizeof(target), IN_ROOT("%s"), path);
		AUTO_CLOSE int tree = bind_open(AT_FDCWD, strrchr(path, '/') + 1, BIND_READ_ONLY);
		if (tree < 0 ||
		    (move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0 &&
		     errno != ENOENT))
			rc = error_set(err, errno, "mount the job's %s", path);
	}
	return rc;
}

/* Changes the one mount, and none below it. */
static int set_read_only(int dir, const char *path)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	return mount_setattr(dir, path, AT_EMPTY_PATH, &read_only, sizeof(read_only));
}

/* The mounts that mount points were made in stay writable until here. */
static int end_writing(const struct mount_plan *plan, struct error *err)
{
	MOUNT_PLAN_EACH (entry, plan)
		if (entry->kind == MOUNT_ENTRY_TMPFS && set_read_only(entry->tree, "") < 0)
			return error_set(err, errno, "protect '%s'", entry->name);
	if (!sandbox_spec_is_root_writable(plan->spec) &&
	    set_read_only(AT_FDCWD, TMPFS_NEW_ROOT) < 0)
		return error_set(err, errno, "protect the sandbox's root");
	return 0;
}

/* pivot_root(".", ".") stacks the old root on the new one, from where it can be detached. */
static int pivot(struct error *err)
{
	if (chdir(TMPFS_NEW_ROOT) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	    umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return diagnose_setup(errno, "move into the sandbox's root", err);
	return 0;
}

int rootfs_enter(struct mount_plan *plan, char *const *hierarchies, struct resource_view *view,
                 struct error *err)
{
	int rc = tmpfs_enter(cgroup_scratch_size(plan->spec->policy), &plan->ca_stores, err);
	if (rc == 0 && sandbox_spec_has_overlay(plan->spec))
		rc = root_overlay_mount(plan, err);
	if (rc < 0)
		return rc;
	rc = place_entries(plan, err) ?: mount_kernel_views(err);
	if (rc < 0)
		return rc;
	rc = sysfs_mount(plan, hierarchies, view, err) ?: cover_with_view(view, err);
	if (rc < 0)
		return rc;
	return end_writing(plan, err) ?: pivot(err);
}

static int check_expected(const struct mount_entry *entry, struct error *err)
{
	if (access(entry->target, F_OK) == 0)
		return 0;
	return error_msg(err, errno,
	                 "can't use the policy's path '%s': the sandbox has no such file, and "
	                 "never shows the host's there",
	                 entry->name);
}

static int check_readable(const struct mount_entry *entry, struct error *err)
{
	if (access(entry->resolved_target, entry->is_file ? R_OK : R_OK | X_OK) == 0)
		return 0;
	if (errno != EACCES)
		return error_set(err, errno, "can't use '%s'", entry->source);
	if (entry->kind == MOUNT_ENTRY_POLICY)
		return error_msg(
			err, EACCES,
			"can't use the policy's path '%s': the job's user may not read it: "
			"make it readable by others, or grant it with --ro",
			entry->source);
	return error_msg(
		err, EACCES,
		"can't use '%s': the job's user may not read it, and its file system can't "
		"map owners: make it readable by others, or copy it to a local disk",
		entry->source);
}

static int check_entry(struct mount_plan *plan, struct mount_entry *entry, struct error *err)
{
	int rc = 0;
	if (entry->kind >= MOUNT_ENTRY_EXPECTED)
		rc = check_expected(entry, err);
	else if (entry->kind == MOUNT_ENTRY_GRANT || entry->kind == MOUNT_ENTRY_POLICY)
		rc = mount_plan_binds_overlay(plan, entry) ? 0 : check_readable(entry, err);
	return rc < 0 ? mount_plan_skip(plan, entry, rc, err) : 0;
}

int rootfs_check(struct mount_plan *plan, struct error *err)
{
	int rc = 0;
	MOUNT_PLAN_EACH (entry, plan)
		if (rc == 0 && !entry->skipped)
			rc = check_entry(plan, entry, err);
	return rc;
}
