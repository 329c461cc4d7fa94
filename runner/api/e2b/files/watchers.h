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

struct watchers;

struct watcher_id {
	char text[33];
};

struct watchers *watchers_new(struct jobs *jobs);
void watchers_free(struct watchers *watchers);

/* Takes the watch over, after a failure too. */
MUST_CHECK int watchers_add(struct watchers *watchers, const struct catalog_entry *job,
                            struct watch *watch, struct watcher_id *out_id, struct error *err);

/* As watch_take(), but that a failure is given again each time. Both give -ENOENT for an id that
 * the job doesn't have. */
MUST_CHECK int watchers_take(struct watchers *watchers, const struct catalog_entry *job,
                             const char *id, struct change_taker taker, struct error *err);
MUST_CHECK int watchers_remove(struct watchers *watchers, const struct catalog_entry *job,
                               const char *id, struct error *err);
