#include "runner/sandbox/setup/sources.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/procfs.h"
#include "runner/sandbox/setup/bind_mount.h"

struct source_opener {
	const struct mount_plan *plan;
	const struct caller *caller;
	struct hidden_paths hidden;
	struct idmap idmap;
};

/* A resolved path. */
struct resolved_source {
	int fd; /* O_PATH */
	struct stat status;
};

static bool is_granted_as(const struct mount_entry *entry, enum grant_kind kind)
{
	return entry->grant && entry->grant->kind == kind;
}

static bool named_by_caller(const struct sandbox_spec *spec, const struct mount_entry *entry)
{
	return is_granted_as(entry, GRANT_INPUT) || is_granted_as(entry, GRANT_COPY) ||
	       (entry->kind == MOUNT_ENTRY_POLICY && !spec->has_image && !spec->operator_policy &&
	        !spec->policy->inherits_read_only);
}

static int bare_error(int code, struct error *err)
{
	return error_msg(err, code, "%s", strerror(code));
}

/* Whether the entry's source lies in the host's or the template's root. That is the working
 * directory, which no link may then lead out of. */
static bool is_in_root(const struct mount_entry *entry)
{
	return entry->kind == MOUNT_ENTRY_SYSTEM || entry->kind == MOUNT_ENTRY_POLICY;
}

/* Whether the client has sent the device and inode number that it found at the source. */
static bool is_identified(const struct mount_entry *entry)
{
	return entry->grant && entry->grant->kind <= GRANT_COPY;
}

static int fail_not_same_file(const char *found, struct error *err)
{
	return error_msg(
		err, ESTALE,
		"the daemon finds %s there, so it was just changed or lies in another mount "
		"namespace, as a service's private /tmp does: copy it to a path that both see",
		found);
}

static int resolve(const struct mount_entry *entry, struct resolved_source *source,
                   struct error *err)
{
	source->fd =
		bind_open_path(AT_FDCWD, entry->source,
	                       RESOLVE_NO_MAGICLINKS | (is_in_root(entry) ? RESOLVE_IN_ROOT : 0));
	if (source->fd < 0 && errno == ENOENT && is_identified(entry))
		return fail_not_same_file("no such file", err);
	if (source->fd < 0 || fstat(source->fd, &source->status) < 0)
		return bare_error(errno, err);
	return 0;
}

static int resolve_as_caller(const struct source_opener *opener, const struct mount_entry *entry,
                             struct resolved_source *source, struct error *err)
{
	int rc = identity_assume_caller(opener->caller, err);
	if (rc < 0)
		return rc;
	rc = resolve(entry, source, err);
	if (rc == 0 &&
	    faccessat(source->fd, "", S_ISDIR(source->status.st_mode) ? R_OK | X_OK : R_OK,
	              AT_EMPTY_PATH | AT_EACCESS) < 0)
		rc = bare_error(errno, err);
	int returned = identity_restore(err);
	return returned < 0 ? returned : rc;
}

static const char *special_file_type(mode_t mode)
{
	if (S_ISSOCK(mode))
		return "socket";
	return S_ISFIFO(mode) ? "FIFO" : "device";
}

static int check_identity(const struct mount_entry *entry, const struct stat *status,
                          struct error *err)
{
	const struct grant *grant = entry->grant;
	if (is_identified(entry) &&
	    (grant->device != status->st_dev || grant->inode != status->st_ino))
		return fail_not_same_file("another file", err);
	if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
		return error_msg(err, EINVAL,
		                 "it is a %s, and a job can be given only files and directories",
		                 special_file_type(status->st_mode));
	return 0;
}

/* A checkpoint, a finished job and a template's tarball show none. The host's parts of /etc are no
 * grant, but a fixed list of directories of settings. */
bool sources_may_hold_sockets(const struct sandbox_spec *spec, const struct mount_entry *entry)
{
	if (entry->kind == MOUNT_ENTRY_GRANT)
		return entry->grant->kind != GRANT_JOB;
	return spec->rootfs ? is_in_root(entry) && !spec->is_rootfs_layer
	                    : entry->kind == MOUNT_ENTRY_POLICY;
}

static int check_hidden(const struct source_opener *opener, struct mount_entry *entry, int fd,
                        struct error *err)
{
	char path[PATH_MAX];
	ssize_t size = readlink(fd_path(fd).text, path, sizeof(path) - 1);
	if (size < 0)
		return error_set(err, errno, "find its real path");
	path[size] = '\0';
	if (is_in_root(entry) && opener->plan->spec->is_rootfs_layer)
		return 0;
	return hidden_paths_check(&opener->hidden, entry, path, err);
}

static bool caller_in_group(const struct caller *caller, gid_t group)
{
	for (size_t i = 0; i < caller->group_count; i++)
		if (caller->groups[i] == group)
			return true;
	return false;
}

/* Chooses whom the job's own uid and gid stand for. Root may read anything, so for root they are
 * the source's, and a template's inputs are root's choice. */
static bool map_owner(struct source_opener *opener, const struct mount_entry *entry,
                      const struct stat *status)
{
	const struct caller *caller = opener->caller;
	bool root = caller->uid == 0 || is_granted_as(entry, GRANT_TEMPLATE);
	uid_t uid = root ? status->st_uid : caller->uid;
	gid_t gid = root || caller_in_group(caller, status->st_gid) ? status->st_gid : caller->gid;
	return idmap_apply(&opener->idmap, entry->tree, uid, gid);
}

static int open_for_copy(const struct source_opener *opener, struct mount_entry *entry, int fd,
                         struct error *err)
{
	close_fd(&entry->tree);
	int rc = is_granted_as(entry, GRANT_TEMPLATE) ? 0
	                                              : identity_assume_caller(opener->caller, err);
	if (rc < 0)
		return rc;
	entry->content = open(fd_path(fd).text, O_RDONLY | O_CLOEXEC);
	rc = entry->content < 0 ? bare_error(errno, err) : 0;
	int returned = identity_restore(err);
	return returned < 0 ? returned : rc;
}

/* Under root the job is not its caller. A directory that can't be mapped stays a plain bind, and
 * rootfs_check() finds out whether the job can read that. */
static int grant_access(struct source_opener *opener, struct mount_entry *entry,
                        const struct resolved_source *source, struct error *err)
{
	const struct stat *status = &source->status;
	if (status->st_uid == opener->plan->user.uid || map_owner(opener, entry, status))
		return 0;
	if (entry->is_file && !(status->st_mode & S_IROTH))
		return open_for_copy(opener, entry, source->fd, err);
	return 0;
}

/* This excludes the paths of root's own policy: listing /etc must not make the job own its
 * secrets. */
bool sources_maps_caller(const struct sandbox_spec *spec, const struct mount_entry *entry)
{
	if (!identity_is_root())
		return false;
	if (entry->grant)
		return entry->grant->kind != GRANT_JOB;
	return named_by_caller(spec, entry) && spec->caller.uid != 0;
}

/* Whether isolate.h will lay an overlay on the top of the bind. Of the file systems that get none,
 * only these two can map owners. */
static bool gets_overlay(const struct sandbox_spec *spec, const struct mount_entry *entry)
{
	struct statfs status;
	return !entry->is_file && sources_may_hold_sockets(spec, entry) &&
	       fstatfs(entry->tree, &status) == 0 && status.f_type != MSDOS_SUPER_MAGIC &&
	       status.f_type != EXFAT_SUPER_MAGIC;
}

/* Whether the mapping of idmap_show_root() leaves the id as it is. */
static bool keeps_id(uint32_t id)
{
	return id > 0 && id < ID_RANGE_START;
}

/* If not, an overlay would take the caller for "other", and allow what a mode denies only it. */
static bool keeps_ids_of(const struct caller *caller)
{
	for (size_t i = 0; i < caller->group_count; i++)
		if (!keeps_id(caller->groups[i]))
			return false;
	return keeps_id(caller->uid) && keeps_id(caller->gid);
}

/* A job that can become root would own root's files. It gets the mapping only under an overlay that
 * checks the rights of the jobs' user too, which is so if root is the caller: another caller's
 * overlay would let it read all that the caller's groups may. */
static void show_root(const struct sandbox_spec *spec, const struct mount_entry *entry)
{
	const struct caller *caller = &spec->caller;
	if (!identity_can_show_root() || !is_in_root(entry) ||
	    (caller->uid != 0 && !keeps_ids_of(caller)))
		return;
	bool can_become_root = sandbox_spec_has_overlay(spec);
	if (!can_become_root || (caller->uid == 0 && gets_overlay(spec, entry)))
		idmap_show_root(entry->tree, !can_become_root);
}

static uint64_t mount_attributes(const struct mount_entry *entry)
{
	if (mount_entry_is_writable(entry) || entry->kind == MOUNT_ENTRY_UPPER)
		return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
	/* A device can still be written to; read-only guards the node's mode and times. */
	if (entry->kind == MOUNT_ENTRY_DEVICE)
		return MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC;
	return BIND_READ_ONLY;
}

/* Whether the source is a directory of the mount, which the daemon chose. */
static bool is_from_mount(const struct mount_entry *entry)
{
	return entry->kind == MOUNT_ENTRY_LAYER || entry->kind == MOUNT_ENTRY_UPPER ||
	       mount_entry_is_stored(entry) || is_granted_as(entry, GRANT_JOB);
}

static int bind_source(struct source_opener *opener, struct mount_entry *entry,
                       const struct resolved_source *source, struct error *err)
{
	if (entry->kind != MOUNT_ENTRY_DEVICE && !is_from_mount(entry)) {
		int rc = check_identity(entry, &source->status, err);
		if (rc == 0)
			rc = check_hidden(opener, entry, source->fd, err);
		if (rc < 0)
			return rc;
	}
	entry->is_file = !S_ISDIR(source->status.st_mode);
	entry->tree = bind_open(source->fd, "", mount_attributes(entry));
	if (entry->tree < 0)
		return error_set(err, errno, "bind it");
	if (sources_maps_caller(opener->plan->spec, entry))
		return grant_access(opener, entry, source, err);
	show_root(opener->plan->spec, entry);
	return 0;
}

int sources_wrap_error(const struct mount_entry *entry, int rc, struct error *err)
{
	return error_wrap(err, rc, "can't use %s'%s'",
	                  entry->kind == MOUNT_ENTRY_POLICY ? "the policy's path " : "",
	                  entry->source);
}

static int open_entry(struct source_opener *opener, struct mount_entry *entry, struct error *err)
{
	struct resolved_source source = { .fd = -1 };
	bool as_caller = named_by_caller(opener->plan->spec, entry);
	int rc = as_caller ? resolve_as_caller(opener, entry, &source, err)
	                   : resolve(entry, &source, err);
	if (rc == 0)
		rc = bind_source(opener, entry, &source, err);
	close_fd(&source.fd);
	return rc < 0 ? sources_wrap_error(entry, rc, err) : 0;
}

static bool has_host_source(const struct mount_plan *plan, const struct mount_entry *entry)
{
	if (is_in_root(entry))
		return !plan->spec->has_image;
	return entry->kind == MOUNT_ENTRY_DEVICE || entry->kind == MOUNT_ENTRY_GRANT ||
	       is_from_mount(entry);
}

/* A rootless daemon can't open paths for another user. Not even best_effort excuses that: the paths
 * are fine, and the daemon is the wrong one. */
static int check_caller(const struct mount_plan *plan, const struct mount_entry *entry,
                        struct error *err)
{
	uid_t caller = plan->spec->caller.uid;
	if (identity_is_root() || caller == plan->user.uid || !named_by_caller(plan->spec, entry))
		return 0;
	return error_msg(err, EPERM,
	                 "can't use '%s': the daemon runs as user %u, so it can't "
	                 "open paths with the rights of user %u: use a store of "
	                 "your own, or a daemon that runs as root",
	                 entry->source, plan->user.uid, caller);
}

/* Refuses a template's root that is hidden, since each of its directories would otherwise be
 * skipped without a warning. */
static int check_root(const struct source_opener *opener, struct error *err)
{
	const struct sandbox_spec *spec = opener->plan->spec;
	if (!spec->rootfs || spec->is_rootfs_layer)
		return 0;
	int rc = hidden_paths_check(&opener->hidden, &(struct mount_entry){ MOUNT_ENTRY_POLICY },
	                            spec->rootfs, err);
	return rc < 0 ? error_wrap(err, rc, "can't use '%s' as a root file system", spec->rootfs)
	              : 0;
}

/* The copy belongs to the jobs' user, who may edit it in a writable root. */
static void give_etc_to_root(const struct mount_plan *plan)
{
	const struct sandbox_spec *spec = plan->spec;
	if (sandbox_spec_has_overlay(spec) || spec->user.uid == 0 || spec->user.gid == 0)
		return;
	MOUNT_PLAN_EACH (entry, plan)
		if (entry->kind == MOUNT_ENTRY_ETC && entry->tree >= 0)
			idmap_give_to_root(entry->tree);
}

static int open_entries(struct source_opener *opener, struct mount_plan *plan, struct error *err)
{
	MOUNT_PLAN_EACH (entry, plan) {
		int rc = check_caller(plan, entry, err);
		if (rc < 0)
			return rc;
	}
	int rc = hidden_paths_find(&opener->hidden, plan->spec, err) ?: check_root(opener, err);
	MOUNT_PLAN_EACH (entry, plan) {
		if (rc < 0 || entry->skipped || !has_host_source(plan, entry))
			continue;
		rc = open_entry(opener, entry, err);
		if (rc < 0)
			rc = mount_plan_skip(plan, entry, rc, err);
	}
	return rc;
}

int sources_open(struct mount_plan *plan, struct error *err)
{
	struct source_opener opener = {
		.plan = plan,
		.caller = &plan->spec->caller,
		.idmap = { .user = plan->user,
		           .caller = &plan->spec->caller,
		           .shows_root = identity_can_show_root() &&
		                         !sandbox_spec_has_overlay(plan->spec),
		           .namespace = -1 },
	};
	give_etc_to_root(plan);
	int rc = open_entries(&opener, plan, err);
	hidden_paths_free(&opener.hidden);
	idmap_free(&opener.idmap);
	return rc;
}

static int resolve_and_check(struct source_opener *opener, struct mount_entry *entry,
                             struct resolved_source *source, struct error *err)
{
	int rc = hidden_paths_find(&opener->hidden, opener->plan->spec, err);
	if (rc < 0)
		return rc;
	rc = resolve_as_caller(opener, entry, source, err);
	if (rc < 0)
		return rc;
	rc = check_identity(entry, &source->status, err);
	return rc ?: check_hidden(opener, entry, source->fd, err);
}

int sources_open_for_reading(const struct mount_plan *plan, struct mount_entry *entry, int *out_fd,
                             struct error *err)
{
	int rc = check_caller(plan, entry, err);
	if (rc < 0)
		return rc;
	struct source_opener opener = { .plan = plan, .caller = &plan->spec->caller };
	struct resolved_source source = { .fd = -1 };
	rc = resolve_and_check(&opener, entry, &source, err);
	if (rc == 0)
		*out_fd = take_fd(&source.fd);
	close_fd(&source.fd);
	hidden_paths_free(&opener.hidden);
	return rc < 0 ? error_wrap(err, rc, "can't copy '%s'", entry->source) : 0;
}
