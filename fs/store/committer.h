/* committer.h - the thread that writes jobs.db, with one transaction for all changes that have
 * gathered.
 *
 * Ownership: committer_stop() ends the thread and frees the committer, without a last commit.
 * Locking:   any thread may call. The functions that wait mustn't run on the committer's thread,
 *            nor under a lock that the commit hook takes, such as a volume's. Ranks don't check
 *            that, since they order mutexes and not waits.
 */
#pragma once

#include "fs/store/db.h"
#include "fs/store/maintenance.h"

struct committer;

MUST_CHECK int committer_start(struct store *store, struct committer **out_committer,
                               struct error *err);
void committer_stop(struct committer *committer);

/* Adds a statement to the next commit. That commit runs its hook later than this call. */
void committer_add(struct committer *committer, const char *sql, const struct db_value *args);

/* Starts a commit without the usual wait for more. */
void committer_commit_soon(struct committer *committer);

/* Runs `work` with the writing connection, on the committer's thread and outside any transaction,
 * and waits for it. It doesn't depend on commits, which may be failing. If the disk is full, the
 * reserves of capacity.h are spent, and `work` is run again after each. */
MUST_CHECK int committer_run(struct committer *committer, db_work *work, void *context,
                             struct error *err);

/* Runs a statement with one argument as committer_run() does, and again in order with the commits.
 */
MUST_CHECK int committer_delete_now(struct committer *committer, const char *sql, int64_t id,
                                    struct error *err);

/* Waits until the rows that nothing refers to now are deleted. */
MUST_CHECK int committer_reap(struct committer *committer, const struct progress *progress,
                              struct error *err);
