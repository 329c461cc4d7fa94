/* egress.h - the daemon's handle on one job's egress proxy, with a thread that listens to it.
 *
 * The proxy reads what a job sends, so nothing that it says is trusted, and no wait for it is
 * without a deadline. One that dies or misbehaves is "lost": the job goes on with no network.
 *
 * Ownership: egress_start() hands you the handle and egress_free() ends it. It borrows the journal.
 * Locking:   one thread at a time may set a policy or stop it. Any may make the other calls, which
 *            all take NULL, until egress_free(), and with the service's lock or the job's held.
 */
#pragma once

#include "fs/base/buffer.h"
#include "runner/job/network/denials.h"
#include "runner/policy/operator_network.h"
#include "runner/sandbox/host/launcher_client.h"

struct egress;

struct egress_config {
	const struct operator_network *operator_network;
	json_t *network; /* the policy's */
	json_t *secrets; /* as in secret.h */
	struct job_user user;
	struct event_log *event_log;
	int cancel_fd; /* ends each wait for the proxy once it is readable; borrowed for good */
};

/* Returns once the proxy is ready. `out_handoff` and `bundle` get what sandbox_connect() needs. */
MUST_CHECK int egress_start(const struct egress_config *config, struct egress **out_egress,
                            int *out_handoff, struct buffer *bundle, struct error *err);

/* Returns once what `network`, which may be NULL, doesn't allow is closed. After a failure either
 * the old rules hold or the proxy is lost. */
MUST_CHECK int egress_set_policy(struct egress *egress, json_t *network, struct error *err);

/* Turns all that the proxy has reported so far into events. */
void egress_drain_reports(struct egress *egress);

void egress_totals(struct egress *egress, uint64_t out_totals[DENIAL_TYPES]);

/* As denials_add_hints(), and says so if it was lost. */
void egress_add_hints(struct egress *egress, const uint64_t before[DENIAL_TYPES],
                      const char *job_id, json_t *notes);

/* Ends the proxy, after which no event is added. */
void egress_stop(struct egress *egress);
void egress_free(struct egress *egress);

/* The certificates that a job and its egress proxy trust, as PEM. */

/* Appends the certificates in `text`, and nothing else of it. Returns how many. */
size_t ca_bundle_add(struct buffer *bundle, const char *text);

/* Appends the system's roots, if it has any. */
void ca_bundle_add_system(struct buffer *bundle);
