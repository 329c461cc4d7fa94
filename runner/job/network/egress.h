/* egress.h - the daemon's handle on one job's egress proxy, with a thread that receives its
 * reports.
 *
 * The proxy parses what a job sends, so none of its messages is trusted, and every wait for it has
 * a deadline. A proxy that dies or misbehaves is "lost": the job goes on with no network.
 *
 * Ownership: egress_start() hands you the handle and egress_free() ends it. It borrows the event
 *            log.
 * Locking:   one thread at a time may set a policy or stop the proxy. Any thread may make the other
 *            calls until egress_free(), and they all accept NULL. The proxy's lock ranks before the
 *            job's, so don't call with the job locked.
 */
#pragma once

#include "fs/base/buffer.h"
#include "runner/job/network/denials.h"
#include "runner/policy/operator_network.h"
#include "runner/sandbox/host/launcher_client.h"

struct egress;

struct egress_config {
	const struct operator_network *operator_network;
	json_t *network; /* the policy's network section */
	json_t *secrets; /* as in secret.h */
	struct job_user user;
	struct event_log *event_log;
	/* Once readable, this ends every wait for the proxy. It must outlive the handle. */
	int cancel_fd;
};

/* Returns once the proxy is ready. `out_handoff` and `ca_files` get what sandbox_connect() needs.
 */
MUST_CHECK int egress_start(const struct egress_config *config, struct egress **out_egress,
                            int *out_handoff, struct buffer *ca_files, struct error *err);

/* Replaces the rules with `network`, which may be NULL, and returns once the connections that they
 * don't allow are closed. After a failure either the old rules hold or the proxy is lost. */
MUST_CHECK int egress_set_policy(struct egress *egress, json_t *network, struct error *err);

/* Turns all that the proxy has reported so far into events. */
void egress_drain_reports(struct egress *egress);

void egress_totals(struct egress *egress, uint64_t out_totals[DENIAL_TYPES]);

/* As denials_add_hints(), and adds a line if the proxy was lost. */
void egress_add_hints(struct egress *egress, const uint64_t before[DENIAL_TYPES],
                      const char *job_id, json_t *hints);

/* Ends the proxy, after which no event is added. */
void egress_stop(struct egress *egress);
void egress_free(struct egress *egress);

/* ca_bundle.c: the certificates that a job and its egress proxy trust, as PEM. */

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"

/* Appends the certificates in `text`, and nothing else of it. Returns how many. */
size_t ca_bundle_add(struct buffer *bundle, const char *text);

/* Appends the system's roots, if it has any. */
void ca_bundle_add_system(struct buffer *bundle);
