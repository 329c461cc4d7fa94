/* fileops_call.h - the daemon's talk with one clerk (see runner/sandbox/fileops/fileops.h), for this folder only.
 *
 * The job doesn't idle while it has an errand.
 *
 * Ownership: errand_end() ends what errand_begin() has begun, after a failure too.
 * Locking:   one thread at a time for each errand, and one that is free to wait.
 */
#pragma once

#include "fs/base/wire.h"
#include "fs/tree/quota.h"
#include "runner/job/job.h"

/* With a clerk that does nothing, as when the job has stopped it. */
#define CLERK_PATIENCE (60 * SECOND)

struct errand {
	struct job *job;
	struct patience patience;
	bool holds_sandbox;
	struct wire clerk;
};

/* Waits for a sandbox that is being built, and returns with it held. */
MUST_CHECK int errand_begin(struct errand *errand, struct jobs *jobs,
                            const struct catalog_entry *entry, struct patience patience,
                            struct error *err);
void errand_end(struct errand *errand);

/* The job can't end while its sandbox is held. A clerk that takes more than a moment loses it. */
MUST_CHECK int errand_hold(struct errand *errand, struct error *err);
void errand_let_go(struct errand *errand);

/* Consumes the request. `out_answer` may be NULL, and so may `fds`. */
MUST_CHECK int errand_ask(struct errand *errand, json_t *request, const struct wire_fds *fds,
                          json_t **out_answer, struct error *err);
MUST_CHECK int errand_hear(struct errand *errand, json_t **out_answer, struct error *err);
MUST_CHECK int errand_await(struct errand *errand, int fd, short events, int64_t deadline,
                            struct error *err);

/* Gives the clerk's end of a large pipe. Ours, ends[ours], doesn't block. */
MUST_CHECK int errand_pipe(int ours, int *out_ours, struct error *err);

/* Ends each public call: lets go, and says what a failure really came of. */
MUST_CHECK int errand_conclude(struct errand *errand, int rc, struct error *err);

MUST_CHECK int error_quota(enum limit limit, struct quotas quotas, struct error *err);
MUST_CHECK int error_clerk_lost(struct error *err);
