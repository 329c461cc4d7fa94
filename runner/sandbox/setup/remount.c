#include "runner/sandbox/setup/remount.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/overlay.h"
#include "runner/sandbox/common/procfs.h"
#include "runner/sandbox/common/protocol.h"
#include "runner/sandbox/setup/bind_mount.h"
#include "runner/sandbox/setup/isolate.h"
#include "runner/sandbox/setup/pinned.h"
#include "runner/sandbox/setup/rootfs.h"
#include "runner/sandbox/setup/sources.h"

/* Entries of the plan that are not being remounted are marked as skipped. */
struct remount_state {
	const int *fds;
	bool root_daemon;
	int root;        /* the sandbox's */
	json_t *message; /* from REMOUNT_FD_SPEC */
	struct mount_plan plan;
	json_t *pinned;
};

static int enter_user_namespace(const struct remount_state *remount, struct error *err)
{
	AUTO_CLOSE int namespace = ioctl(remount->fds[REMOUNT_FD_NAMESPACE], NS_GET_USERNS);
	if (namespace < 0 || setns(namespace, CLONE_NEWUSER) < 0)
		return error_set(err, errno, "enter the sandbox's user namespace");
	return 0;
}

static int unshare_mounts(struct error *err)
{
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return error_set(err, errno, "create a mount namespace");
	return 0;
}

/* For looking at the job's files: root's capabilities don't apply to a file whose owner or group
 * isn't mapped. End it with identity_restore(). */
static int assume_job(const struct remount_state *remount, struct error *err)
{
	gid_t groups[JOB_GROUPS_MAX];
	struct caller job = identity_of_job(remount->plan.user, groups);
	return identity_assume_caller(&job, err);
}

/* The topmost mount at a path of the sandbox; -1 if nothing is mounted there. */
static int open_mount(const struct remount_state *remount, const char *path, uint64_t resolve)
{
	AUTO_CLOSE int fd = bind_open_path(remount->root, path,
	                                   RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve);
	return fd >= 0 && bind_is_mount_root(fd) ? take_fd(&fd) : -1;
}

static int open_view(const struct remount_state *remount, const struct mount_entry *entry)
{
	return open_mount(remount, entry->resolved_target, RESOLVE_NO_SYMLINKS);
}

/* A job can move a mount point that lies in its scratch, and leave a link to any other. */
static void resolve_target(const struct remount_state *remount, struct mount_entry *entry)
{
	char path[PATH_MAX] = "";
	AUTO_CLOSE int fd = open_mount(remount, entry->target, 0);
	if (fd >= 0 && readlink(fd_path(fd).text, path, sizeof(path) - 1) > 0 &&
	    !(entry->grant && mount_plan_is_reserved(&remount->plan, path)))
		entry->resolved_target = strdup(path);
}

static int read_plan(struct remount_state *remount, struct error *err)
{
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });

	struct mount_plan *plan = &remount->plan;
	remount->message = message_load_file(remount->fds[REMOUNT_FD_SPEC]);
	int rc = sandbox_spec_decode(json_object_get(remount->message, "spec"), &plan->spec, err);
	if (rc < 0)
		return rc;
	identity_add_groups(&plan->user, &plan->spec->caller);
	return mount_plan_build(plan, err);
}

static int join_if_rootless(struct remount_state *remount, struct error *err)
{
	return remount->root_daemon ? 0 : enter_user_namespace(remount, err);
}

static int resolve_targets(struct remount_state *remount, struct error *err)
{
	struct mount_plan *plan = &remount->plan;
	remount->root = openat(remount->fds[REMOUNT_FD_PROC], "..", O_PATH | O_CLOEXEC);
	if (remount->root < 0)
		return error_set(err, errno, "open the sandbox's root");
	int rc = assume_job(remount, err);
	if (rc < 0)
		return rc;
	MOUNT_PLAN_EACH (entry, plan)
		if (entry->kind > MOUNT_ENTRY_DEVICE && entry->kind < MOUNT_ENTRY_EXPECTED)
			resolve_target(remount, entry);
	return identity_restore(err);
}

static int select_pinned(struct remount_state *remount, struct error *err)
{
	struct mount_plan *plan = &remount->plan;
	remount->pinned = pinned_find(remount->fds[REMOUNT_FD_PROC], plan);
	if (!remount->pinned)
		return error_oom(err);
	MOUNT_PLAN_EACH (entry, plan)
		entry->skipped = !entry->grant || !pinned_has_entry(remount->pinned, plan, entry);
	return 0;
}

/* Serializes remounts, or two commands that start together would each mount the grant. */
static int lock_sandbox(struct remount_state *remount, struct error *err)
{
	struct flock whole = { .l_type = F_WRLCK };
	if (fcntl(remount->fds[REMOUNT_FD_SPEC], F_SETLKW, &whole) < 0)
		return error_set(err, errno, "lock the sandbox's mounts");
	return 0;
}

/* A grant that the host has moved or replaced as a whole is skipped, and stays as it is. */
static int open_sources(struct remount_state *remount, struct error *err)
{
	int rc = remount->root_daemon ? 0 : unshare_mounts(err);
	if (rc < 0)
		return rc;
	MOUNT_PLAN_EACH (entry, &remount->plan)
		entry->need = NEED_OPTIONAL;
	rc = sources_open(&remount->plan, err);
	MOUNT_PLAN_EACH (entry, &remount->plan)
		entry->need = NEED_ALWAYS;
	return rc;
}

/* A link that the job made can lead a grant's target to any mount, and only an overlay has the
 * inode number by which pinned_is_stale() knows the grant. */
static bool may_cover(const struct mount_entry *entry, int view)
{
	return strcmp(entry->resolved_target, entry->target) == 0 || bind_is_in_overlay(view);
}

static int select_stale(struct remount_state *remount, struct error *err)
{
	int rc = assume_job(remount, err);
	if (rc < 0)
		return rc;
	MOUNT_PLAN_EACH (entry, &remount->plan) {
		if (entry->skipped)
			continue;
		AUTO_CLOSE int view = open_view(remount, entry);
		entry->skipped = view < 0 || entry->is_file || !may_cover(entry, view) ||
		                 !pinned_is_stale(remount->pinned, &remount->plan, entry, view);
	}
	return identity_restore(err);
}

/* The old mask follows a store that is moved. A new one would be put where the store used to be. */
static int check_store(struct remount_state *remount, struct error *err)
{
	struct stat store;
	if (stat(remount->plan.spec->store, &store) < 0 ||
	    (json_int_t)store.st_dev != json_get_integer(remount->message, "store_device") ||
	    (json_int_t)store.st_ino != json_get_integer(remount->message, "store_inode"))
		return error_msg(err, ESTALE, "the store has been moved");
	return 0;
}

static int isolate(struct remount_state *remount, struct error *err)
{
	return isolate_sources(&remount->plan, err);
}

/* Takes the rights that init had when it placed the entries. */
static int join_if_root(struct remount_state *remount, struct error *err)
{
	if (!remount->root_daemon)
		return 0;
	int rc = identity_become(remount->plan.user, err) ?: enter_user_namespace(remount, err);
	return rc ?: unshare_mounts(err);
}

static bool is_nested(const struct mount_entry *inner, const struct mount_entry *outer)
{
	return inner->resolved_target && outer->resolved_target &&
	       path_within(inner->resolved_target, outer->resolved_target) &&
	       strcmp(inner->resolved_target, outer->resolved_target) != 0;
}

/* Whether `inner` is mounted in `outer` itself, and not in another entry below `outer`. */
static bool is_child(const struct mount_plan *plan, const struct mount_entry *inner,
                     const struct mount_entry *outer)
{
	if (!is_nested(inner, outer))
		return false;
	MOUNT_PLAN_EACH (other, plan)
		if (is_nested(inner, other) && is_nested(other, outer))
			return false;
	return true;
}

static int open_new_mount_point(const struct mount_entry *child, const struct mount_entry *parent)
{
	const char *relative = child->resolved_target + strlen(parent->resolved_target) + 1;
	return bind_open_path(parent->tree, relative, RESOLVE_NO_SYMLINKS);
}

/* Refuses to cover files that the job wrote, if the new tree has no place for them. */
static int check_scratch_in(const struct mount_plan *plan, const struct mount_entry *entry,
                            struct error *err)
{
	MOUNT_PLAN_EACH (child, plan) {
		if (!mount_entry_is_writable(child) || !is_child(plan, child, entry))
			continue;
		AUTO_CLOSE int mount_point = open_new_mount_point(child, entry);
		struct stat status;
		if (mount_point < 0 || fstat(mount_point, &status) < 0 || !S_ISDIR(status.st_mode))
			return error_msg(err, ESTALE,
			                 "the host has no directory '%s', which holds the job's "
			                 "scratch: make it again",
			                 child->name);
	}
	return 0;
}

static int check_scratch(struct remount_state *remount, struct error *err)
{
	int rc = assume_job(remount, err);
	MOUNT_PLAN_EACH (entry, &remount->plan)
		if (rc == 0 && !entry->skipped)
			rc = check_scratch_in(&remount->plan, entry, err);
	return rc ?: identity_restore(err);
}

static int enter_mounts(int namespace, struct error *err)
{
	return setns(namespace, CLONE_NEWNS) < 0 ? error_set(err, errno, "enter a mount namespace")
	                                         : 0;
}

/* Binds what the sandbox has at `child` into the new tree of `parent`, unless the host has removed
 * the mount point of a read-only child. The kernel clones and attaches only within the current
 * namespace. */
static int carry_over(const struct remount_state *remount, const struct mount_entry *child,
                      const struct mount_entry *parent, int own_namespace, struct error *err)
{
	AUTO_CLOSE int mount_point = open_new_mount_point(child, parent);
	if (mount_point < 0 && !mount_entry_is_writable(child))
		return 0;
	AUTO_CLOSE int view = open_view(remount, child);
	if (mount_point < 0 || view < 0)
		return error_msg(err, ESTALE, "'%s' has just been moved", child->name);
	int rc = enter_mounts(remount->fds[REMOUNT_FD_NAMESPACE], err);
	if (rc < 0)
		return rc;
	AUTO_CLOSE int tree = bind_open(view, "", 0);
	if (tree < 0 || setns(own_namespace, CLONE_NEWNS) < 0 || bind_attach(tree, mount_point) < 0)
		return error_set(err, errno, "mount '%s' again", child->name);
	return 0;
}

static int replace_entry(struct remount_state *remount, struct mount_entry *entry,
                         int own_namespace, struct error *err)
{
	int rc = rootfs_stage_entry(entry, err);
	if (rc < 0)
		return rc;
	MOUNT_PLAN_EACH (child, &remount->plan) {
		if (!is_child(&remount->plan, child, entry))
			continue;
		rc = carry_over(remount, child, entry, own_namespace, err);
		if (rc < 0)
			return rc;
	}
	AUTO_CLOSE int tree = bind_open(entry->tree, "", 0), view = open_view(remount, entry);
	if (tree < 0 || view < 0 || setns(remount->fds[REMOUNT_FD_NAMESPACE], CLONE_NEWNS) < 0 ||
	    bind_attach(tree, view) < 0)
		return error_set(err, errno, "mount '%s' again", entry->name);
	return enter_mounts(own_namespace, err);
}

static int replace_entries(struct remount_state *remount, struct error *err)
{
	AUTO_CLOSE int own_namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
	if (own_namespace < 0)
		return error_set(err, errno, "open a mount namespace");
	int rc = tmpfs_enter(0, &remount->plan.ca_stores, err);
	MOUNT_PLAN_EACH (entry, &remount->plan)
		if (rc == 0 && !entry->skipped)
			rc = replace_entry(remount, entry, own_namespace, err);
	return rc;
}

/* Runs before the overlays are in use, so that none goes without refreshes. */
static int send_overlays(struct remount_state *remount, struct error *err)
{
	struct wire daemon = { remount->fds[REMOUNT_FD_OVERLAYS] };
	return isolate_send_overlays(&remount->plan, &daemon, err);
}

/* They stop as soon as no entry is left to remount. */
static int (*const steps[])(struct remount_state *remount, struct error *err) = {
	/* Finding what is stale */
	read_plan,
	join_if_rootless,
	resolve_targets,
	select_pinned,
	lock_sandbox,
	open_sources,
	select_stale,
	/* Mounting it again */
	check_store,
	check_scratch,
	isolate,
	send_overlays,
	join_if_root,
	replace_entries,
};

static bool has_work(const struct mount_plan *plan)
{
	MOUNT_PLAN_EACH (entry, plan)
		if (!entry->skipped)
			return true;
	return false;
}

/* The launcher blocks every signal. */
static void set_time_limit(void)
{
	sigset_t alarm_signal;
	sigemptyset(&alarm_signal);
	sigaddset(&alarm_signal, SIGALRM);
	(void)signal(SIGALRM, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &alarm_signal, NULL);
	alarm(REMOUNT_SECONDS_MAX);
}

void remount_run(struct job_user user, const struct wire_fds *fds)
{
	struct remount_state remount = { fds->fd, identity_is_root(), .plan.user = user };
	struct wire waiter = { fds->fd[REMOUNT_FD_RESULT] };
	struct error err;
	int rc = 0;
	set_time_limit();
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		rc = steps[i](&remount, &err);
		if (rc < 0 || !has_work(&remount.plan))
			break;
	}
	_exit(wire_send(&waiter, rc < 0 ? message_from_error(&err) : json_object(), NULL, NULL) <
	      0);
}
