/* probe.h - whether this machine can run a sandbox, for `jobfs doctor`.
 *
 * Each probe really tries the feature, as the calling user, in a child process where it must.
 * On success `detail` says what was found. On failure `err` names the cause and then the fix, in
 * the words that sandbox_create() uses for the same fault. Call them with one thread running.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/error.h"

/* All seven namespaces, the id maps, loopback and a new /proc. */
MUST_CHECK int probe_namespaces(struct buffer *detail, struct error *err);
MUST_CHECK int probe_overlay(struct buffer *detail, struct error *err);
MUST_CHECK int probe_landlock(struct buffer *detail, struct error *err);
MUST_CHECK int probe_seccomp(struct buffer *detail, struct error *err);

/* Which kind of root a job with an image gets, and why if it is faked. */
MUST_CHECK int probe_root(struct buffer *detail, struct error *err);

/* Makes cgroups as a daemon would, and removes them. Jobs run without cgroups, so a failure here is
 * only a warning. */
MUST_CHECK int probe_cgroups(struct buffer *detail, struct error *err);
