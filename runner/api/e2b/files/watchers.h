/* watchers.h - the watches that clients poll, without holding a connection open.
 *
 * The watchers of a sandbox that has ended are removed when the next watcher is added.
 *
 * Ownership: watchers_new() hands you the set, or NULL for no memory, and watchers_free() ends it;
 *            NULL is fine.
 * Locking:   any thread may call, and no call waits.
 */
#pragma once

#include "runner/job/files/sandbox_path.h"

enum {
	WATCHERS_MAX = 64 /* For each sandbox. */
};

struct e2b_watchers;

struct watcher_id {
	char text[33];
};

struct e2b_watchers *watchers_new(struct jobs *jobs);
void watchers_free(struct e2b_watchers *watchers);

/* Takes the watch over, after a failure too. */
MUST_CHECK int watchers_add(struct e2b_watchers *watchers, const struct catalog_entry *job,
                            struct file_watch *watch, struct watcher_id *out_id, struct error *err);

/* Like file_watch_next(), except that a failure is repeated on every later call. This and
 * watchers_remove() fail with -ENOENT for an id that the job doesn't have. */
MUST_CHECK int watchers_read_events(struct e2b_watchers *watchers, const struct catalog_entry *job,
                                    const char *id, struct file_event_visitor visitor,
                                    struct error *err);
MUST_CHECK int watchers_remove(struct e2b_watchers *watchers, const struct catalog_entry *job,
                               const char *id, struct error *err);
