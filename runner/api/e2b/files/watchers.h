/* watchers.h - the watches that clients come back to, and don't hold a connection for.
 *
 * Those of a sandbox that has ended go when the next is added.
 *
 * Ownership: watchers_new() hands you the set, or NULL for no memory, and watchers_free() ends it;
 *            NULL is fine.
 * Locking:   any thread may call, and none waits.
 */
#pragma once

#include "runner/job/files/sandbox_path.h"

enum {
	WATCHERS_MAX = 64 /* of one sandbox */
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

/* As file_watch_next(), but that a failure is given again each time. Both give -ENOENT for an id
 * that the job doesn't have. */
MUST_CHECK int watchers_read_events(struct e2b_watchers *watchers, const struct catalog_entry *job,
                                    const char *id, struct file_event_visitor visitor,
                                    struct error *err);
MUST_CHECK int watchers_remove(struct e2b_watchers *watchers, const struct catalog_entry *job,
                               const char *id, struct error *err);
