#include "runner/sandbox/setup/sources.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/procfs.h"
#include "runner/sandbox/setup/bind_mount.h"

struct opener {
	const struct mount_plan *layout;
	const struct caller *caller;
	struct hidden_paths hidden;
	struct idmap idmap;
};

/* A resolved path. */
struct source {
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
	       (entry->kind == MOUNT_ENTRY_POLICY && !spec->operator_policy &&
	        !spec->policy->inherits_read_only);
}

static int bare_error(int code, struct error *err)
{
	return error_msg(err, code, "%s", strerror(code));
}

/* Whether its source is in the working directory, which no link may then lead out of. */
static bool is_of_root(const struct mount_entry *entry)
{
	return entry->kind == MOUNT_ENTRY_SYSTEM || entry->kind == MOUNT_ENTRY_POLICY;
}

/* Whether the client has seen the file, and told us which it is. */
static bool is_identified(const struct mount_entry *entry)
{
	return entry->grant && entry->grant->kind <= GRANT_COPY;
}

static int blame_view(const char *found, struct error *err)
{
	return error_msg(
		err, ESTALE,
		"the daemon finds %s there, so it was just changed or lies in another mount "
		"namespace, as a service's private /tmp does: copy it to a path that both see",
		found);
}

static int resolve(const struct mount_entry *entry, struct source *source, struct error *err)
{
	source->fd =
		bind_open_path(AT_FDCWD, entry->source,
	                       RESOLVE_NO_MAGICLINKS | (is_of_root(entry) ? RESOLVE_IN_ROOT : 0));
	if (source->fd < 0 && errno == ENOENT && is_identified(entry))
		return blame_view("no such file", err);
	if (source->fd < 0 || fstat(source->fd, &source->status) < 0)
		return bare_error(errno, err);
	return 0;
}

static int resolve_as_caller(const struct opener *opener, const struct mount_entry *entry,
                             struct source *source, struct error *err)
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

static int check_identity(const struct mount_entry *entry, const struct stat *status,
                          struct error *err)
{
	const struct grant *grant = entry->grant;
	if (is_identified(entry) &&
	    (grant->device != status->st_dev || grant->inode != status->st_ino))
		return blame_view("another file", err);
	if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
		return error_msg(err, EINVAL,
		                 "it is a %s, and a job can be given only files and directories",
		                 S_ISSOCK(status->st_mode)   ? "socket"
		                 : S_ISFIFO(status->st_mode) ? "FIFO"
		                                             : "device");
	return 0;
}

static bool is_unpacked(const struct sandbox_spec *spec)
{
	return spec->rootfs && path_within(spec->rootfs, spec->store) &&
	       path_within(spec->rootfs + strlen(spec->store), "/" ROOTFS_CACHE);
}

/* A checkpoint, a finished job and an unpacked template show none. The host's parts of /etc are no
 * grant, but a fixed list of directories of settings. */
bool sources_may_hold_sockets(const struct sandbox_spec *spec, const struct mount_entry *entry)
{
	if (entry->kind == MOUNT_ENTRY_GRANT)
		return entry->grant->kind != GRANT_JOB;
	return spec->rootfs ? is_of_root(entry) && !is_unpacked(spec)
	                    : entry->kind == MOUNT_ENTRY_POLICY;
}

static int check_hidden(const struct opener *opener, struct mount_entry *entry, int fd,
                        struct error *err)
{
	char path[PATH_MAX];
	ssize_t size = readlink(fd_path(fd).text, path, sizeof(path) - 1);
	if (size < 0)
		return error_set(err, errno, "find its real path");
	path[size] = '\0';
	if (is_of_root(entry) && is_unpacked(opener->layout->spec))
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
static bool map_owner(struct opener *opener, const struct mount_entry *entry,
                      const struct stat *status)
{
	const struct caller *caller = opener->caller;
	bool root = caller->uid == 0 || is_granted_as(entry, GRANT_TEMPLATE);
	uid_t uid = root ? status->st_uid : caller->uid;
	gid_t gid = root || caller_in_group(caller, status->st_gid) ? status->st_gid : caller->gid;
	return idmap_apply(&opener->idmap, entry->tree, uid, gid);
}

static int open_for_copy(const struct opener *opener, struct mount_entry *entry, int fd,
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
static int lend_to_job(struct opener *opener, struct mount_entry *entry,
                       const struct source *source, struct error *err)
{
	const struct stat *status = &source->status;
	if (status->st_uid == opener->layout->user.uid || map_owner(opener, entry, status))
		return 0;
	if (entry->is_file && !(status->st_mode & S_IROTH))
		return open_for_copy(opener, entry, source->fd, err);
	return 0;
}

/* Not the paths of root's own policy: listing /etc must not make the job own its secrets. */
static bool is_lent(const struct opener *opener, const struct mount_entry *entry)
{
	if (!identity_is_root())
		return false;
	if (entry->grant)
		return entry->grant->kind != GRANT_JOB;
	return named_by_caller(opener->layout->spec, entry) && opener->caller->uid != 0;
}

static uint64_t restrictions(const struct mount_entry *entry)
{
	if (mount_entry_is_writable(entry))
		return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
	/* A device can still be written to; read-only guards the node's mode and times. */
	if (entry->kind == MOUNT_ENTRY_DEVICE)
		return MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC;
	return BIND_READ_ONLY;
}

static int take(struct opener *opener, struct mount_entry *entry, const struct source *source,
                struct error *err)
{
	if (entry->kind != MOUNT_ENTRY_DEVICE && !mount_entry_is_stored(entry) &&
	    !is_granted_as(entry, GRANT_JOB)) {
		int rc = check_identity(entry, &source->status, err);
		if (rc == 0)
			rc = check_hidden(opener, entry, source->fd, err);
		if (rc < 0)
			return rc;
	}
	entry->is_file = !S_ISDIR(source->status.st_mode);
	entry->tree = bind_open(source->fd, "", restrictions(entry));
	if (entry->tree < 0)
		return error_set(err, errno, "bind it");
	return is_lent(opener, entry) ? lend_to_job(opener, entry, source, err) : 0;
}

int sources_blame(const struct mount_entry *entry, int rc, struct error *err)
{
	return error_wrap(err, rc, "can't use %s'%s'",
	                  entry->kind == MOUNT_ENTRY_POLICY ? "the policy's path " : "",
	                  entry->source);
}

static int open_entry(struct opener *opener, struct mount_entry *entry, struct error *err)
{
	struct source source = { .fd = -1 };
	int rc = named_by_caller(opener->layout->spec, entry)
	                 ? resolve_as_caller(opener, entry, &source, err)
	                 : resolve(entry, &source, err);
	if (rc == 0)
		rc = take(opener, entry, &source, err);
	close_fd(&source.fd);
	return rc < 0 ? sources_blame(entry, rc, err) : 0;
}

static bool has_source(const struct mount_entry *entry)
{
	return entry->kind == MOUNT_ENTRY_DEVICE || entry->kind == MOUNT_ENTRY_SYSTEM ||
	       entry->kind == MOUNT_ENTRY_POLICY || entry->kind == MOUNT_ENTRY_GRANT ||
	       mount_entry_is_stored(entry);
}

/* Not even best_effort lets this pass: the paths are fine, and the daemon is the wrong one. */
static int check_caller(const struct mount_plan *layout, const struct mount_entry *entry,
                        struct error *err)
{
	uid_t caller = layout->spec->caller.uid;
	if (identity_is_root() || caller == layout->user.uid ||
	    !named_by_caller(layout->spec, entry))
		return 0;
	return error_msg(err, EPERM,
	                 "can't use '%s': the daemon runs as user %u, so it can't "
	                 "open paths with the rights of user %u: use a store of "
	                 "your own, or a daemon that runs as root",
	                 entry->source, layout->user.uid, caller);
}

/* Or each of its directories would be skipped without a word. */
static int check_root(const struct opener *opener, struct error *err)
{
	const struct sandbox_spec *spec = opener->layout->spec;
	if (!spec->rootfs || is_unpacked(spec))
		return 0;
	int rc = hidden_paths_check(&opener->hidden, &(struct mount_entry){ MOUNT_ENTRY_POLICY },
	                            spec->rootfs, err);
	return rc < 0 ? error_wrap(err, rc, "can't use '%s' as a root file system", spec->rootfs)
	              : 0;
}

int sources_open(struct mount_plan *layout, struct error *err)
{
	struct opener opener = {
		.layout = layout,
		.caller = &layout->spec->caller,
		.idmap = { .user = layout->user, .caller = &layout->spec->caller, .namespace = -1 },
	};
	int rc = 0;
	MOUNT_PLAN_EACH (entry, layout)
		if (rc == 0)
			rc = check_caller(layout, entry, err);
	if (rc == 0)
		rc = hidden_paths_find(&opener.hidden, layout->spec, err);
	if (rc == 0)
		rc = check_root(&opener, err);
	MOUNT_PLAN_EACH (entry, layout) {
		if (rc < 0 || entry->skipped || !has_source(entry))
			continue;
		rc = open_entry(&opener, entry, err);
		if (rc < 0)
			rc = mount_plan_skip(layout, entry, rc, err);
	}
	hidden_paths_free(&opener.hidden);
	idmap_free(&opener.idmap);
	return rc;
}

int sources_open_for_reading(const struct mount_plan *layout, struct mount_entry *entry,
                             int *out_fd, struct error *err)
{
	int rc = check_caller(layout, entry, err);
	if (rc < 0)
		return rc;
	struct opener opener = { .layout = layout, .caller = &layout->spec->caller };
	struct source source = { .fd = -1 };
	rc = hidden_paths_find(&opener.hidden, layout->spec, err);
	if (rc == 0)
		rc = resolve_as_caller(&opener, entry, &source, err);
	if (rc == 0)
		rc = check_identity(entry, &source.status, err);
	if (rc == 0)
		rc = check_hidden(&opener, entry, source.fd, err);
	if (rc == 0)
		*out_fd = take_fd(&source.fd);
	close_fd(&source.fd);
	hidden_paths_free(&opener.hidden);
	return rc < 0 ? error_wrap(err, rc, "can't copy '%s'", entry->source) : 0;
}
