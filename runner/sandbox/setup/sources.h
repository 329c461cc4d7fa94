/* sources.h - taking hold of the host's files that a layout shows.
 *
 * 1. A path is resolved once, with the rights of whoever named it. Every check, and the bind, is
 *    of the descriptor that this gave, so a path that changes meanwhile changes nothing.
 * 2. Each bind is read-only (but for the artifacts and writable spaces), nosuid and private before
 *    it is attached.
 */
#pragma once

#include "runner/sandbox/layout.h"

/* Needs CAP_SYS_ADMIN over the current mount namespace, which must still show the host. */
MUST_CHECK int sources_open(struct layout *layout, struct error *err);

/* Whether a directory that the entry shows may have a socket or FIFO of the host in it. */
bool sources_may_hold_sockets(const struct sandbox_spec *spec, const struct entry *entry);

/* Puts the entry's source in front of a described failure, and returns `rc`. */
int sources_blame(const struct entry *entry, int rc, struct error *err);

/* Resolves and checks the source of an entry that is not to be bound, and fills its `masks`.
 * `out_fd` is O_PATH. */
MUST_CHECK int sources_open_for_reading(const struct layout *layout, struct entry *entry,
                                        int *out_fd, struct error *err);
