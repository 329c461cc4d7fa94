/* fileops_call.h - the daemon's exchange with one fileops process (see
 * runner/sandbox/fileops/fileops.h), for this folder only.
 *
 * A job isn't idle while it has a call in progress.
 *
 * Ownership: fileops_call_end() ends what fileops_call_begin() has begun, after a failure too.
 * Locking:   one thread at a time for each call, and the functions may block.
 */
#pragma once

#include "fs/base/wire.h"
#include "fs/tree/quota.h"
#include "runner/job/job.h"

/* Bounds the wait for a fileops process that makes no progress, as when the job has stopped it. */
#define FILEOPS_TIMEOUT (60 * SECOND)

struct fileops_call {
	struct job *job;
	struct waiter waiter;
	bool holds_sandbox;
	struct wire fileops_wire;
};

/* Waits for a sandbox that is being built, and returns with it locked. `user` is NULL for the
 * job's. */
MUST_CHECK int fileops_call_begin(struct fileops_call *call, struct jobs *jobs,
                                  const struct catalog_entry *entry, const char *user,
                                  struct waiter waiter, struct error *err);
void fileops_call_end(struct fileops_call *call);

/* The job can't end while its sandbox is locked. Waiting for an answer unlocks the sandbox if the
 * fileops process takes more than a moment. */
MUST_CHECK int fileops_call_lock_sandbox(struct fileops_call *call, struct error *err);
void fileops_call_unlock_sandbox(struct fileops_call *call);

/* Consumes the request. `out_answer` may be NULL, and so may `fds`. */
MUST_CHECK int fileops_call_request(struct fileops_call *call, json_t *request,
                                    const struct wire_fds *fds, json_t **out_answer,
                                    struct error *err);
MUST_CHECK int fileops_call_receive(struct fileops_call *call, json_t **out_answer,
                                    struct error *err);
MUST_CHECK int fileops_call_poll(struct fileops_call *call, int fd, short events, int64_t deadline,
                                 struct error *err);

/* Makes a large pipe, and returns the end for the fileops process. `out_fd` gets the other end,
 * which is non-blocking: the read end if `our_end` is 0, the write end if it is 1. */
MUST_CHECK int fileops_call_pipe(int our_end, int *out_fd, struct error *err);

/* The last step of each public function: unlocks the sandbox, and replaces a failure in `rc` with
 * its real cause, such as the job's end or a quota. */
MUST_CHECK int fileops_call_finish(struct fileops_call *call, int rc, struct error *err);

MUST_CHECK int fileops_call_quota_error(enum quota_limit limit, struct quotas quotas,
                                        struct error *err);
MUST_CHECK int fileops_call_lost_error(struct error *err);
