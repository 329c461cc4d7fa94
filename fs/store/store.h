/* store.h - a directory of SQLite files that holds content, trees and jobs.
 *
 * Changes gather in memory and are committed in groups by the store's own threads. This header
 * opens the store and says when changes are durable; content.h, tree_rows.h and job_rows.h say
 * what they are.
 *
 * Ownership: store_open() hands you the store and store_close() ends it; NULL is fine. The caller
 *            sees to it that no other process has the store open for writing.
 * Locking:   any thread may call, with any lock held, except where a function waits.
 * Failure:   a commit that fails keeps all that it had and is tried again every second. Until one
 *            succeeds, syncs fail and nothing more is admitted; reads go on.
 */
#pragma once

#include "fs/base/error.h"

enum {
	STORE_FORMAT = 2,
	DEFAULT_TENANT = 1
};

struct store;
struct batch;

/* A callback with a result, for a caller that mustn't wait. It is called once, perhaps before the
 * function that took it returns, perhaps on a store thread, so it mustn't wait either. */
struct completion {
	void (*call)(void *argument, int result);
	void *argument;
};

/* `max_bytes` caps what the store takes on disk; INT64_MAX for no cap. */
MUST_CHECK int store_open(const char *path, uint64_t max_bytes, struct store **out_store,
                          struct error *err);

/* Commits what is left, and ends the store even if that fails. */
MUST_CHECK int store_close(struct store *store, struct error *err);

/* Checks a store that this process hasn't opened: that its format is ours and that its disk has
 * room. Gives the bytes that are available, and changes nothing. */
MUST_CHECK int store_probe(const char *path, uint64_t *out_available, struct error *err);

/* Every commit starts by calling `hook`, on the committer's thread, to add the rows that changed.
 * Setting it to NULL waits until the previous hook is no longer running. */
void store_set_commit_hook(struct store *store, void (*hook)(void *context, struct batch *),
                           void *context);

/* Says that the commit hook has new rows. A commit then starts within a fifth of a second. */
void store_changed(struct store *store);

/* Empties the batch into the next commit, which runs its hook later than this call. Returns a
 * ticket for store_has_committed(). */
uint64_t store_submit(struct store *store, struct batch *batch);
bool store_has_committed(struct store *store, uint64_t ticket);

/* Completes with 0 once all that changed before the call would survive a power cut. */
void store_sync_then(struct store *store, struct completion then);

/* As store_sync_then(), but waits for the result. */
MUST_CHECK int store_sync(struct store *store, struct error *err);

/* As store_sync_then(), once the store is no longer congested. */
void store_flush_then(struct store *store, struct completion then);

/* Checks that `bytes` more can be stored. Fails with -EDQUOT at the store's cap, -ENOSPC on a full
 * disk, or the error that commits are failing with. */
MUST_CHECK int store_check_capacity(struct store *store, uint64_t bytes, struct error *err);

/* As store_check_capacity(), for bytes that are about to be written: it also reserves disk space
 * for them. */
MUST_CHECK int store_admit(struct store *store, uint64_t bytes, struct error *err);

/* Rows aren't counted until they are committed. A caller that has this many bytes of rows waiting
 * must wait for a commit, so that they fit in the store's headroom. */
uint64_t store_backlog_max(struct store *store);

/* Checks that the store is still at the path that it was opened by. */
MUST_CHECK int store_check_path(struct store *store, const char *path, struct error *err);

/* Returns the error that commits are failing with, or 0. */
MUST_CHECK int store_fault(struct store *store, struct error *err);

/* Whether more content waits in memory for the disk than should. A writer then holds back until
 * store_drain_then() completes, with the `result` that it was given, or store_drain() returns. */
bool store_congested(struct store *store);
void store_drain_then(struct store *store, struct completion then, int result);
void store_drain(struct store *store);

struct store_usage {
	uint64_t bytes;     /* in use, which is what its cap counts */
	uint64_t on_disk;   /* `bytes` and the free pages of jobs.db */
	uint64_t available; /* how many more bytes would be admitted */
};

struct store_usage store_usage(struct store *store);
