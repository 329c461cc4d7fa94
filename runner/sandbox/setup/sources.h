/* sources.h - opening and binding the host's files that a mount plan shows.
 *
 * 1. A path is resolved once, with the rights of whoever named it. Every check, and the bind, is of
 *    the descriptor that this gave, so a path that changes meanwhile changes nothing.
 * 2. Each bind is read-only (but for the artifacts and writable spaces), nosuid and private before
 *    it is attached.
 */
#pragma once

#include "runner/sandbox/common/spec.h"
#include "runner/sandbox/setup/mount_plan.h"

/* Needs CAP_SYS_ADMIN over the current mount namespace, which must still show the host. */
MUST_CHECK int sources_open(struct mount_plan *plan, struct error *err);

/* Whether a directory that the entry shows may have a socket or FIFO of the host in it. */
bool sources_may_hold_sockets(const struct sandbox_spec *spec, const struct mount_entry *entry);

/* Whether the job is to take its caller's place as the owner of the entry's source. */
bool sources_maps_caller(const struct sandbox_spec *spec, const struct mount_entry *entry);

/* Prefixes the failure in `err` with the entry's source, and returns `rc`. */
int sources_wrap_error(const struct mount_entry *entry, int rc, struct error *err);

/* Resolves and checks the source of an entry that is not to be bound, and fills its `masks`.
 * `out_fd` is O_PATH. */
MUST_CHECK int sources_open_for_reading(const struct mount_plan *plan, struct mount_entry *entry,
                                        int *out_fd, struct error *err);

/* hidden_paths.c - the host paths that no job may see, whatever is granted.
 *
 * They are the store (with the control socket), under every name that a bind mount gives it; every
 * jobfs mount, of any daemon; and the host's /proc. Paths given here are canonical.
 *
 * Ownership: start a list zeroed, and end it with hidden_paths_free().
 */

struct hidden_paths {
	const char *mount;
	struct buffer paths;
};

MUST_CHECK int hidden_paths_find(struct hidden_paths *hidden, const struct sandbox_spec *spec,
                                 struct error *err);
void hidden_paths_free(struct hidden_paths *hidden);

/* Refuses an entry whose source, found at `path`, may not be shown. Otherwise it fills the
 * entry's `masks` with what is hidden below it. A refusal's text doesn't name the entry. */
MUST_CHECK int hidden_paths_check(const struct hidden_paths *hidden, struct mount_entry *entry,
                                  const char *path, struct error *err);

/* idmap.c - showing a job its caller's files as its own and root's as root's, which only root can
 * do.
 *
 * Ownership: start one with `user`, `caller` and a `namespace` of -1; end it with idmap_free().
 */

struct idmap {
	struct job_user user;
	const struct caller *caller;
	bool shows_root; /* as idmap_show_root() does, unless the job takes root's place */
	int namespace;   /* a user namespace that maps `uid` and `gid`, kept for the next bind */
	uid_t uid;
	gid_t gid;
};

/* Makes what belongs to `uid` and `gid` in a detached bind belong to the job's user, and what
 * belongs to the caller's other groups to the job's other groups: a mode can deny a group what it
 * allows everyone else. False where the file system can't, as tmpfs before Linux 6.3, overlayfs,
 * NFS and FUSE. */
bool idmap_apply(struct idmap *map, int tree, uid_t uid, gid_t gid);

/* Also ends this process's use of what idmap_prepare() made. */
void idmap_free(struct idmap *map);

/* For the launcher, once. Its children can then call the next two functions. */
void idmap_prepare(struct job_user user);

/* Makes root's files in a detached bind belong to the sandbox's root, where the file system can. */
void idmap_show_root(int tree, bool is_recursive);

/* Does the same for the files of the jobs' user. */
void idmap_give_to_root(int tree);
