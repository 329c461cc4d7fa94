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

/* Becomes `user` and forks pid 1 of new namespaces. Returns as fork() does, or a negative errno,
 * which the child may get too. With an `id_range`, the parent writes the child's maps. */
MUST_CHECK int namespaces_create(struct job_user user, const struct sandbox_account *account,
                                 unsigned long more_flags, struct error *err);

/* In the child of namespaces_create(): makes `user` the `account` and its mounts private, sets the
 * host name and brings loopback up. The child keeps its capabilities in the namespaces. */
MUST_CHECK int namespaces_set_up(struct job_user user, const struct sandbox_account *account,
                                 struct error *err);

/* With an `id_range`, in the namespaces that were made for `job`: takes the groups of `account`,
 * and those of `user`, which inputs need. -1 and errno on failure. */
MUST_CHECK int namespaces_set_groups(struct job_user user, const struct sandbox_account *job,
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
