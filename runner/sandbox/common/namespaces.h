/* namespaces.h - creating a sandbox's seven namespaces and making them usable.
 *
 * For a process with one thread. Failures name their cause and fix.
 */
#pragma once

#include "fs/base/error.h"
#include "runner/sandbox/common/spec.h"

#define SANDBOX_HOSTNAME "jobfs"
#define SANDBOX_ADDRESS "127.0.1.1" /* of that name */

/* As fork(), with more CLONE_* flags. */
pid_t namespaces_fork(unsigned long flags);

/* Checks that root may mount, which containers often forbid. Passes without root. */
MUST_CHECK int namespaces_check_root(struct error *err);

/* Becomes `user` and forks pid 1 of new namespaces, in which `user` is `account`. Returns as fork()
 * does, or a negative errno, which the child may get too. */
MUST_CHECK int namespaces_create(struct job_user user, const struct sandbox_account *account,
                                 unsigned long more_flags, struct error *err);

/* The same for a job, whose init becomes a sibling of the caller. Where identity_can_show_root(), a
 * job without an overlay also gets uid and gid 0, which none of its processes can take. */
MUST_CHECK int namespaces_create_for_job(struct job_user user, const struct sandbox_spec *spec,
                                         struct error *err);

/* In the child of namespaces_create(): takes the groups of `account`, makes the mounts private,
 * sets the host name and brings loopback up. The child keeps its capabilities in the namespaces. */
MUST_CHECK int namespaces_set_up(struct job_user user, const struct sandbox_account *account,
                                 struct error *err);

/* With an `id_range`, in the namespaces that were made for `job`: takes the groups of `account`,
 * and those of `user`, which inputs need. -1 and errno on failure. */
MUST_CHECK int namespaces_set_groups(struct job_user user, const struct sandbox_account *job,
                                     const struct sandbox_account *account);

struct id_span {
	uint32_t first, last;
};

struct mapped_ids {
	struct id_span uids, gids;
};

/* The ids that a command of `account` could use, in the namespaces that were made for `job`. */
struct mapped_ids namespaces_mapped_ids(struct job_user user, const struct sandbox_account *job,
                                        const struct sandbox_account *account);

/* Lets any user of the network namespace bind any port, unless the host's /proc/sys is read-only.
 */
void namespaces_allow_low_ports(void);

/* Under AI_ADDRCONFIG, glibc looks up no name for a family whose only address is 127.0.0.1 or ::1.
 * This gives loopback a second one of each family that the kernel has. */
void namespaces_add_addresses(void);

/* Mounts the pid namespace's /proc, which the kernel allows only while the host's is in view. */
MUST_CHECK int namespaces_mount_proc(const char *path, struct error *err);

/* In the new user namespace of /proc/<process>, maps `uid` to that of `outside`, and the `gids` to
 * its gid and the ids that follow. 0 or a negative errno. */
MUST_CHECK int namespaces_map_ids(const char *process, uid_t uid, const gid_t *gids,
                                  size_t gid_count, struct job_user outside);

/* The lines of a user namespace's two maps. Start them zeroed, and end them with id_maps_free(). */
struct id_maps {
	struct buffer users, groups;
};

/* Adds the lines that namespaces_map_ids() writes. */
void id_maps_add(struct id_maps *maps, uid_t uid, const gid_t *gids, size_t gid_count,
                 struct job_user outside);

/* Maps `count` uids from `first` to those from `first_outside`, and the same gids. */
void id_maps_add_range(struct id_maps *maps, uint32_t first, uint32_t first_outside,
                       uint32_t count);

/* Writes the maps of /proc/<process>, and forbids setgroups() there. 0 or a negative errno. */
MUST_CHECK int id_maps_write(const struct id_maps *maps, const char *process);
void id_maps_free(struct id_maps *maps);

/* diagnose.c - explaining the kernel's bare refusal of a namespace, with its cause and fix.
 *
 * Each function describes the failure with errno `code` and returns -code. They read the host's
 * /proc, so they are of use only before pivot_root.
 */

/* Creating the namespaces failed. */
int diagnose_clone(int code, struct error *err);

/* The namespaces were created, but `action`, which needs a capability inside them, failed. */
int diagnose_setup(int code, const char *action, struct error *err);

/* Mounting a new /proc failed. */
int diagnose_proc(int code, struct error *err);

/* Root failed to make a mount of its own. */
int diagnose_root(int code, struct error *err);

/* overlay_create() failed for a directory on a file system of that type. */
int diagnose_overlay(int code, const char *type, struct error *err);
