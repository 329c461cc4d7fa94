/* spaces.h - named volumes that outlast jobs, and that jobs and the host share.
 *
 * Ownership: spaces_open() hands you the set and spaces_close() ends it; NULL is fine. It borrows
 *            the tree.
 * Locking:   any thread may call. Only opening and closing wait.
 */
#pragma once

#include <sys/types.h>

#include "fs/tree/catalog.h"
#include "fs/tree/tree.h"

struct spaces;

/* Recovers the spaces that a dead daemon was writing to. */
MUST_CHECK int spaces_open(struct tree *tree, struct quotas quotas, struct spaces **out_spaces,
                           struct error *err);

/* Makes the next commit hold all that was written. Frees the set even if that fails. */
MUST_CHECK int spaces_close(struct spaces *spaces, struct error *err);

/* The names and volumes of the spaces. Don't change it. */
struct catalog *spaces_catalog(struct spaces *spaces);

/* Call this once the mount that counted the lookups has gone. */
void spaces_forget_lookups(struct spaces *spaces);

/* Makes a space of the default tenant, whose root the jobs' user owns. Gives a reference. */
MUST_CHECK int spaces_make(struct spaces *spaces, const char *name, mode_t mode,
                           struct volume **out_volume, struct error *err);

/* These two refuse a space that a job has acquired. Only an empty space is removed, and a rename
 * replaces none. */
MUST_CHECK int spaces_remove(struct spaces *spaces, const char *name, struct error *err);
MUST_CHECK int spaces_rename(struct spaces *spaces, const char *name, const char *new_name,
                             struct error *err);

/* Another tenant's space counts as missing, and can't be made: -EEXIST. */
MUST_CHECK int spaces_check_acquirable(struct spaces *spaces, int64_t tenant, const char *name,
                                       bool make_if_missing, struct error *err);

/* Makes the check above, and gives a job the space, with a reference for spaces_release(). */
MUST_CHECK int spaces_acquire(struct spaces *spaces, int64_t tenant, const char *name,
                              bool make_if_missing, struct volume **out_volume, struct error *err);
void spaces_release(struct volume **volume);
