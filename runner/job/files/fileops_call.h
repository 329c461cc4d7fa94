/* fileops_call.h - the daemon's talk with one clerk (see runner/sandbox/fileops/fileops.h), for
 * this folder only.
 *
 * The job doesn't idle while it has an errand.
 *
 * Ownership: fileops_call_end() ends what fileops_call_begin() has begun, after a failure too.
 * Locking:   one thread at a time for each errand, and one that is free to wait.
 */
#pragma once

#include "fs/base/wire.h"
#include "fs/tree/quota.h"
#include "runner/job/job.h"

/* With a clerk that does nothing, as when the job has stopped it. */
#define FILEOPS_TIMEOUT (60 * SECOND)

struct fileops_call {
	struct job *job;
	struct waiter waiter;
	bool holds_sandbox;
	struct wire fileops_wire;
};

/* Waits for a sandbox that is being built, and returns with it held. */
MUST_CHECK int fileops_call_begin(struct fileops_call *fileops_call, struct jobs *jobs,
                                  const struct catalog_entry *entry, struct waiter waiter,
                                  struct error *err);
void fileops_call_end(struct fileops_call *fileops_call);

/* The job can't end while its sandbox is held. A clerk that takes more than a moment loses it. */
MUST_CHECK int fileops_call_lock_sandbox(struct fileops_call *fileops_call, struct error *err);
void fileops_call_unlock_sandbox(struct fileops_call *fileops_call);

/* Consumes the request. `out_answer` may be NULL, and so may `fds`. */
MUST_CHECK int fileops_call_request(struct fileops_call *fileops_call, json_t *request,
                                    const struct wire_fds *fds, json_t **out_answer,
                                    struct error *err);
MUST_CHECK int fileops_call_receive(struct fileops_call *fileops_call, json_t **out_answer,
                                    struct error *err);
MUST_CHECK int fileops_call_poll(struct fileops_call *fileops_call, int fd, short events,
                                 int64_t deadline, struct error *err);

/* Gives the clerk's end of a large pipe. Ours, ends[ours], doesn't block. */
MUST_CHECK int fileops_call_pipe(int ours, int *out_ours, struct error *err);

/* Ends each public call: lets go, and says what a failure really came of. */
MUST_CHECK int fileops_call_finish(struct fileops_call *fileops_call, int rc, struct error *err);

MUST_CHECK int fileops_call_quota_error(enum quota_limit limit, struct quotas quotas,
                                        struct error *err);
MUST_CHECK int fileops_call_lost_error(struct error *err);
