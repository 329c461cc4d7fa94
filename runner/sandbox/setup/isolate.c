#include "runner/sandbox/setup/isolate.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/mountinfo.h"
#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/common/overlay.h"
#include "runner/sandbox/setup/bind_mount.h"
#include "runner/sandbox/setup/rootfs.h"
#include "runner/sandbox/setup/sources.h"
#include "runner/sandbox/setup/subvolumes.h"

/* These lie in a tmpfs at STAGE_PATH, which tmpfs_enter() covers later. */
#define EMPTY_LAYER STAGE_PATH "/empty"
#define CLOSED_DIRECTORY STAGE_PATH "/closed-directory"
#define CLOSED_FILE STAGE_PATH "/closed-file"
#define SOURCE_FORMAT STAGE_PATH "/source-%zu"

#define STORE_EMPTY_LAYER "empty"

enum {
	REBUILT_NAMES_MAX = 8192 /* in all rebuilt directories; most cost a mount */
};

/* These can hold no socket or FIFO, and overlayfs refuses some of them. */
static const char *const plain_types[] = {
	"autofs", "binfmt_misc", "bpf",       "cgroup",  "cgroup2", "configfs", "debugfs",
	"devpts", "efivarfs",    "exfat",     "fusectl", "mqueue",  "msdos",    "nsfs",
	"pstore", "securityfs",  "selinuxfs", "sysfs",   "tracefs", "vfat",
};

struct isolation {
	struct mount_plan *plan;
	struct mountinfo mounts;
	int empty;       /* EMPTY_LAYER */
	int store_empty; /* STORE_EMPTY_LAYER, or -1 */
	const struct mount_record *store_mount;
	size_t rebuilt_names;

	struct mount_entry *entry; /* the one that is being isolated */
	size_t top_size;           /* the length of the path at which its bind is attached */
};

/* A file or directory in an entry's bind. */
struct source_node {
	int fd; /* O_PATH */
	const char *path;
	mode_t mode;
	const struct mount_record *mount;
};

static int open_view(struct isolation *state, const struct source_node *node, int *out_tree,
                     struct error *err);

/* Fills in the node's mode and mount, without asking a FUSE or NFS server, which may have hung. */
static int inspect(const struct isolation *state, struct source_node *node, struct error *err)
{
	struct statx status;
	if (node->fd < 0 || statx(node->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
	                          STATX_TYPE | STATX_MNT_ID, &status) < 0)
		return error_set(err, errno, "examine it");
	node->mode = status.stx_mode;
	node->mount = mountinfo_find_id(&state->mounts, status.stx_mnt_id);
	return node->mount ? 0 : error_msg(err, ESTALE, "its mount is not listed");
}

static bool is_plain(const struct mount_record *mount)
{
	for (size_t i = 0; i < ARRAY_SIZE(plain_types); i++)
		if (strcmp(mount->type, plain_types[i]) == 0)
			return true;
	return false;
}

/* The rest of `path` below the entry's source: empty, or starting with a slash. */
static const char *below_source(const struct isolation *state, const char *path)
{
	return path + state->top_size;
}

static bool is_masked(const struct isolation *state, const char *path)
{
	BUFFER_EACH (char *, mask, &state->entry->masks)
		if (path_within(below_source(state, path) + 1, *mask))
			return true;
	return false;
}

static int fail_at(const struct isolation *state, const char *path, int code, const char *action,
                   struct error *err)
{
	return error_set(err, code, "%s '%s%s'", action, state->entry->source,
	                 below_source(state, path));
}

/* Assumes the rights that an access to `mount` must have besides the job's own (invariant 2). End
 * them with identity_restore(). */
static int assume_rights(const struct isolation *state, const struct mount_record *mount,
                         struct error *err)
{
	const struct caller *caller = &state->plan->spec->caller;
	if (!identity_is_root())
		return identity_assume_to_mount(caller, err);
	const struct grant *grant = state->entry->grant;
	bool maps_caller = sources_maps_caller(state->plan->spec, state->entry) &&
	                   mountinfo_has_flag(mount, "idmapped");
	if (caller->uid != 0 && !maps_caller && !(grant && grant->kind == GRANT_TEMPLATE))
		return identity_assume_to_mount(caller, err);
	gid_t groups[JOB_GROUPS_MAX];
	struct caller job = identity_of_job(state->plan->user, groups);
	return identity_assume_to_mount(&job, err);
}

static bool has_mask_below(const struct isolation *state, const struct source_node *node)
{
	const char *rest = below_source(state, node->path);
	BUFFER_EACH (char *, mask, &state->entry->masks)
		if (!*rest || path_within(*mask, rest + 1))
			return true;
	return false;
}

/* Prefers the store's empty directory: with both layers on one file system the job sees the host's
 * inode numbers, and the kernel logs nothing. A layer may not lie in another, as the store does in
 * a directory that has it masked. */
static int choose_empty_layer(const struct isolation *state, const struct source_node *node)
{
	const struct mount_record *store = state->store_mount, *mount = node->mount;
	bool fits = store && store->major == mount->major && store->minor == mount->minor &&
	            !has_mask_below(state, node);
	return fits ? state->store_empty : state->empty;
}

static int open_overlay(struct isolation *state, const struct source_node *node, int *out_tree,
                        struct error *err)
{
	struct buffer *overlays = &state->plan->overlays;
	if (BUFFER_COUNT(overlays, int) == OVERLAYS_MAX)
		return error_msg(
			err, E2BIG,
			"a job's directories, and the mounts and subvolumes in them, may take %d "
			"overlays: grant fewer, or ones with fewer mounts below them",
			OVERLAYS_MAX);
	int rc = assume_rights(state, node->mount, err);
	if (rc < 0)
		return rc;
	AUTO_CLOSE int context = overlay_create(node->fd, choose_empty_layer(state, node));
	int code = errno;
	rc = identity_restore(err);
	if (rc < 0)
		return rc;
	if (context < 0)
		return diagnose_overlay(code, node->mount->type, err);

	unsigned no_exec = mountinfo_has_flag(node->mount, "noexec") ? MOUNT_ATTR_NOEXEC : 0;
	*out_tree = fsmount(context, FSMOUNT_CLOEXEC, BIND_READ_ONLY | no_exec);
	if (*out_tree < 0)
		return fail_at(state, node->path, errno, "mount an overlay of", err);
	if (!buffer_append(overlays, &context, sizeof(context)))
		return error_oom(err);
	take_fd(&context);
	return 0;
}

/* A file or directory of mode 0, so that a job that needs what was there fails. */
static int open_closed(bool is_directory, int *out_tree, struct error *err)
{
	*out_tree =
		bind_open(AT_FDCWD, is_directory ? CLOSED_DIRECTORY : CLOSED_FILE, BIND_READ_ONLY);
	return *out_tree < 0 ? error_set(err, errno, "bind an empty file") : 0;
}

static bool is_limit(int rc)
{
	return rc == -E2BIG || rc == -ENOMEM || rc == -EMFILE || rc == -ENFILE || rc == -ENOSPC;
}

/* Handles the failure in `err` to show something below the entry's source. The job can do without
 * it, unless a limit was reached. What it couldn't have read anyway needs no warning. */
static int skip_submount(const struct isolation *state, const char *path, int rc, struct error *err)
{
	if (is_limit(rc))
		return rc;
	if (rc == -EACCES)
		return 0;
	error_prepend(err, "the job can't open '%s%s'", state->entry->source,
	              below_source(state, path));
	return mount_plan_warn(state->plan, err->text, err);
}

/* Shows `path`, which lies below `parent`, at the same place below the attached mount `view`. */
/* NOLINTNEXTLINE(misc-no-recursion): each level has a longer path, which PATH_MAX bounds */
static int attach_view(struct isolation *state, const struct source_node *parent, const char *path,
                       int view, struct error *err)
{
	const char *relative = path + strlen(parent->path) + 1;
	AUTO_CLOSE int mount_point = bind_open_path(view, relative, RESOLVE_NO_SYMLINKS);
	struct stat status;
	if (mount_point < 0 || fstat(mount_point, &status) < 0) {
		bool unreachable = errno == EACCES || errno == ENOENT;
		return unreachable ? 0 : fail_at(state, path, errno, "find the mount point", err);
	}

	AUTO_CLOSE int fd = bind_open_path(parent->fd, relative, RESOLVE_NO_SYMLINKS), tree = -1;
	struct source_node node = { fd, path };
	int rc = inspect(state, &node, err) ?: open_view(state, &node, &tree, err);
	if (rc < 0) {
		close_fd(&tree);
		rc = skip_submount(state, path, rc, err);
		if (rc == 0)
			rc = open_closed(S_ISDIR(status.st_mode), &tree, err);
	}
	if (rc == 0 && bind_attach(tree, mount_point) < 0)
		rc = fail_at(state, path, errno, "mount", err);
	return rc;
}

static bool is_submount(const struct mount_record *mount, const struct source_node *node)
{
	return mount->parent == node->mount->id && path_within(mount->point, node->path) &&
	       strcmp(mount->point, node->path) != 0;
}

static void free_paths(struct buffer *paths)
{
	BUFFER_EACH (char *, path, paths)
		free(*path);
	buffer_free(paths);
}

/* Lists the paths below the node that need a view of their own: mounts and btrfs subvolumes. */
static int find_parts(const struct isolation *state, const struct source_node *node,
                      struct buffer *parts, struct error *err)
{
	MOUNTINFO_EACH (mount, &state->mounts) {
		if (!is_submount(mount, node))
			continue;
		char *path = strdup(mount->point);
		if (!path || !buffer_append(parts, &path, sizeof(path))) {
			free(path);
			return error_oom(err);
		}
	}
	if (S_ISDIR(node->mode) && strcmp(node->mount->type, "btrfs") == 0)
		subvolumes_find(node->fd, node->path, parts);
	return parts->failed ? error_oom(err) : 0;
}

/* Whether the view of another part shows this one. Of two at one path, the first is kept. */
static bool is_in_other_part(const struct buffer *parts, char *const *part)
{
	BUFFER_EACH (char *, other, parts)
		if (path_within(*part, *other) && (other < part || strcmp(*part, *other) != 0))
			return true;
	return false;
}

/* Linux 6.1 mounts nothing on a detached mount, so a view with parts is put together in here. */
static int open_new_directory(void)
{
	char path[] = STAGE_PATH "/XXXXXX";
	return mkdtemp(path) && chmod(path, 0755) == 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
}

/* Attaches `base`, which shows the node's own file system, and the node's parts on it. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int attach_parts(struct isolation *state, const struct source_node *node,
                        const struct buffer *parts, int base, struct error *err)
{
	AUTO_CLOSE int mount_point = open_new_directory();
	if (mount_point < 0 || bind_attach(base, mount_point) < 0)
		return fail_at(state, node->path, errno, "mount", err);
	int rc = 0;
	BUFFER_EACH (char *, part, parts)
		if (rc == 0 && !is_masked(state, *part) && !is_in_other_part(parts, part))
			rc = attach_view(state, node, *part, base, err);
	return rc;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int rebuild_name(struct isolation *state, const struct source_node *parent, const char *name,
                        int directory, struct error *err)
{
	if (++state->rebuilt_names > REBUILT_NAMES_MAX)
		return error_msg(
			err, E2BIG,
			"without root, the directories on the way to the mounts in a grant "
			"may have %d names in all: grant directories with no mount below them",
			REBUILT_NAMES_MAX);
	AUTO_BUFFER struct buffer path = { 0 }, link = { 0 };
	if (!buffer_printf(&path, "%s/%s", parent->path, name) || !buffer_reserve(&link, PATH_MAX))
		return error_oom(err);
	if (is_masked(state, path.data)) {
		if (mkdirat(directory, name, 0555) < 0)
			return fail_at(state, path.data, errno, "hide", err);
		return 0;
	}
	/* Another user's FUSE mount won't tell its type. */
	struct statx status = { .stx_mode = S_IFDIR };
	if (statx(parent->fd, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC,
	          STATX_TYPE, &status) < 0 &&
	    errno == ENOENT)
		return 0;

	if (S_ISLNK(status.stx_mode)) {
		ssize_t size = readlinkat(parent->fd, name, link.data, PATH_MAX - 1);
		link.data[MAX(size, 0)] = '\0';
		if (size < 0 || symlinkat(link.data, directory, name) < 0)
			return fail_at(state, path.data, errno, "copy the link", err);
		return 0;
	}
	if (S_ISDIR(status.stx_mode) ? mkdirat(directory, name, 0)
	                             : mknodat(directory, name, S_IFREG, 0))
		return fail_at(state, path.data, errno, "make a mount point for", err);
	return attach_view(state, parent, path.data, directory, err);
}

static int open_listing(const struct isolation *state, const struct source_node *node,
                        DIR **out_listing, struct error *err)
{
	int rc = assume_rights(state, node->mount, err);
	if (rc < 0)
		return rc;
	AUTO_CLOSE int fd = openat(node->fd, ".", O_RDONLY | O_CLOEXEC);
	int code = errno;
	rc = identity_restore(err);
	if (rc < 0)
		return rc;
	if (fd < 0 && code == EACCES && faccessat(node->fd, "", X_OK, AT_EMPTY_PATH) == 0)
		return error_msg(
			err, EPERM,
			"it has a mount below it and can't be listed: grant the directories "
			"in it that the job needs");
	*out_listing = fd < 0 ? NULL : fdopendir(fd);
	if (!*out_listing)
		return fail_at(state, node->path, fd < 0 ? code : errno, "list", err);
	take_fd(&fd);
	return 0;
}

/* Rebuilds a directory in memory, from the names that it has at present (invariant 3). */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int rebuild_directory(struct isolation *state, const struct source_node *node,
                             int *out_directory, struct error *err)
{
	*out_directory = open_new_directory();
	if (*out_directory < 0)
		return fail_at(state, node->path, errno, "make a directory for", err);
	DIR *listing = NULL;
	int rc = open_listing(state, node, &listing, err);
	if (!listing)
		return rc;
	for (const struct dirent *item; rc == 0 && (errno = 0, item = readdir(listing));)
		if (path_is_name(item->d_name))
			rc = rebuild_name(state, node, item->d_name, *out_directory, err);
	if (rc == 0 && errno != 0)
		rc = fail_at(state, node->path, errno, "list", err);
	closedir(listing);
	return rc;
}

static int open_bind(const struct isolation *state, const struct source_node *node, int fd,
                     int *out_tree, struct error *err)
{
	*out_tree = bind_open(fd, "", BIND_READ_ONLY);
	return *out_tree < 0 ? fail_at(state, node->path, errno, "bind", err) : 0;
}

/* Unlike an overlay, a bind checks only the rights of the process that uses it, and a job's root
 * can change its groups and override a mode. So the check of invariant 2 is made here, once. */
static int open_plain_view(const struct isolation *state, const struct source_node *node,
                           int *out_tree, struct error *err)
{
	int rc = assume_rights(state, node->mount, err);
	if (rc < 0)
		return rc;
	bool is_closed =
		faccessat(node->fd, "", R_OK, AT_EMPTY_PATH | AT_EACCESS) < 0 && errno == EACCES;
	rc = identity_restore(err);
	if (rc == 0 && is_closed)
		rc = fail_at(state, node->path, EACCES, "read", err);
	return rc ?: open_bind(state, node, node->fd, out_tree, err);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int open_view_with_parts(struct isolation *state, const struct source_node *node,
                                const struct buffer *parts, int *out_tree, struct error *err)
{
	/* EINVAL if that would uncover what a mount of a more privileged namespace covers. */
	AUTO_CLOSE int base =
		open_tree(node->fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
	int rc = 0;
	if (base < 0 && errno == EINVAL) {
		rc = rebuild_directory(state, node, &base, err);
	} else if (base < 0) {
		rc = fail_at(state, node->path, errno, "bind", err);
	} else {
		if (!is_plain(node->mount)) {
			close_fd(&base);
			rc = open_overlay(state, node, &base, err);
		}
		rc = rc ?: attach_parts(state, node, parts, base, err);
	}
	return rc ?: open_bind(state, node, base, out_tree, err);
}

/* Gives a detached tree that shows the node and all below it. The caller closes `out_tree`, after a
 * failure too. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int open_view(struct isolation *state, const struct source_node *node, int *out_tree,
                     struct error *err)
{
	if (S_ISSOCK(node->mode) || S_ISFIFO(node->mode))
		return open_closed(false, out_tree, err);
	CLEANUP(free_paths) struct buffer parts = { 0 };
	int rc = find_parts(state, node, &parts, err);
	if (rc < 0)
		return rc;
	if (parts.size > 0)
		return open_view_with_parts(state, node, &parts, out_tree, err);
	if (!S_ISDIR(node->mode) || is_plain(node->mount))
		return open_plain_view(state, node, out_tree, err);
	return open_overlay(state, node, out_tree, err);
}

static bool needs_isolation(const struct mount_plan *plan, const struct mount_entry *entry)
{
	return !entry->skipped && entry->tree >= 0 && !entry->is_file &&
	       sources_may_hold_sockets(plan->spec, entry);
}

struct source_path {
	char text[48];
};

static struct source_path source_path(const struct mount_plan *plan,
                                      const struct mount_entry *entry)
{
	struct source_path path;
	(void)snprintf(path.text, sizeof(path.text), SOURCE_FORMAT,
	               (size_t)(entry - BUFFER_ITEMS(&plan->entries, struct mount_entry)));
	return path;
}

static int isolate_entry(struct isolation *state, struct mount_entry *entry, struct error *err)
{
	struct source_path path = source_path(state->plan, entry);
	state->entry = entry;
	state->top_size = strlen(path.text);
	AUTO_CLOSE int source = take_fd(&entry->tree), tree = -1;
	struct source_node node = { source, path.text };
	int rc = inspect(state, &node, err) ?: open_view(state, &node, &tree, err);
	if (rc < 0)
		return sources_wrap_error(entry, rc, err);
	entry->tree = take_fd(&tree);
	if (!is_plain(node.mount))
		entry->host_device = makedev(node.mount->major, node.mount->minor);
	return 0;
}

/* The directories of a template and of a policy's "/" are optional only in that the job may be
 * unable to read them. One of the host's that overlayfs refuses is like a mount below a grant. */
static int skip_entry(struct mount_plan *plan, struct mount_entry *entry, int rc, struct error *err)
{
	if (entry->need != NEED_OPTIONAL || rc == -EACCES)
		return mount_plan_skip(plan, entry, rc, err);
	if (plan->spec->rootfs || is_limit(rc))
		return rc;
	entry->skipped = true;
	return mount_plan_warn(plan, err->text, err);
}

static int make_work_area(struct error *err)
{
	if (identity_is_root() &&
	    (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0))
		return diagnose_setup(errno, "create a mount namespace", err);
	if (mount("sandbox", STAGE_PATH, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755") < 0)
		return diagnose_setup(errno, "mount a tmpfs", err);
	if (mkdir(EMPTY_LAYER, 0555) < 0 || mkdir(CLOSED_DIRECTORY, 0) < 0 ||
	    mknod(CLOSED_FILE, S_IFREG, 0) < 0)
		return error_set(err, errno, "make an empty directory");
	return 0;
}

/* Linux 6.1 takes no detached mount as a layer, and mountinfo lists none. */
static int attach_source(const struct mount_plan *plan, const struct mount_entry *entry,
                         struct error *err)
{
	struct source_path path = source_path(plan, entry);
	if (mkdir(path.text, 0755) < 0 ||
	    move_mount(entry->tree, "", AT_FDCWD, path.text, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return error_set(err, errno, "mount '%s'", entry->source);
	return 0;
}

/* The store's empty layer is only an optimization, so a failure to make it is ignored. */
static int open_empty_layers(struct isolation *state, struct error *err)
{
	AUTO_CLOSE int store = open(state->plan->spec->store, O_PATH | O_CLOEXEC);
	mkdirat(store, STORE_EMPTY_LAYER, 0555);
	state->store_empty = bind_open_path(store, STORE_EMPTY_LAYER, RESOLVE_NO_SYMLINKS);
	struct source_node node = { state->store_empty };
	if (inspect(state, &node, NULL) == 0 && S_ISDIR(node.mode))
		state->store_mount = node.mount;
	state->empty = open(EMPTY_LAYER, O_PATH | O_CLOEXEC);
	return state->empty < 0 ? error_set(err, errno, "open an empty directory") : 0;
}

static int isolate_entries(struct isolation *state, struct error *err)
{
	struct mount_plan *plan = state->plan;
	int rc = make_work_area(err);
	MOUNT_PLAN_EACH (entry, plan)
		if (rc == 0 && needs_isolation(plan, entry))
			rc = attach_source(plan, entry, err);
	if (rc < 0)
		return rc;
	rc = mountinfo_read(&state->mounts, err) ?: open_empty_layers(state, err);
	MOUNT_PLAN_EACH (entry, plan) {
		if (rc < 0 || !needs_isolation(plan, entry))
			continue;
		rc = isolate_entry(state, entry, err);
		if (rc < 0)
			rc = skip_entry(plan, entry, rc, err);
	}
	return rc;
}

int isolate_sources(struct mount_plan *plan, struct error *err)
{
	size_t count = 0;
	MOUNT_PLAN_EACH (entry, plan)
		count += needs_isolation(plan, entry);
	if (count == 0)
		return 0;

	struct isolation state = { .plan = plan, .empty = -1, .store_empty = -1 };
	int rc = isolate_entries(&state, err);
	close_fd(&state.empty);
	close_fd(&state.store_empty);
	mountinfo_free(&state.mounts);
	return rc;
}

int isolate_send_overlays(struct mount_plan *plan, struct wire *daemon, struct error *err)
{
	int rc = 0;
	BUFFER_EACH (int, context, &plan->overlays) {
		if (rc == 0)
			rc = wire_send(daemon, json_pack("{s:s}", "event", "overlay"),
			               &(struct wire_fds){ { *context }, 1 }, err);
		close_fd(context);
	}
	buffer_free(&plan->overlays);
	return rc;
}

bool isolate_verify(const struct mount_plan *plan)
{
	MOUNT_PLAN_EACH (entry, plan) {
		struct stat status;
		if (entry->host_device && entry->resolved_target &&
		    stat(entry->resolved_target, &status) == 0 &&
		    status.st_dev == entry->host_device)
			return false;
	}
	return true;
}
