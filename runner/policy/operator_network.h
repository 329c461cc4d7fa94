/* operator_network.h - the operator's say in what jobs reach: `network` and `platform_egress` of
 * the settings.
 *
 * Ownership: whoever read the settings. A zeroed site is the default one.
 * Locking:   it never changes, so any thread may read it.
 */
#pragma once

#include "runner/policy/policy.h"
#include "runner/policy/schema.h"

enum network_mode {
	NETWORK_MODE_OPEN,
	NETWORK_MODE_ALLOWLIST,
	NETWORK_MODE_BLOCKED,
};

struct operator_network {
	enum network_mode mode;
	char **allow;     /* normalized host patterns, NULL-terminated; or NULL */
	json_t *platform; /* entries as in a policy's `network`; NULL for none */
	json_t *hosts;    /* {name: address}, both as host_normalize() gives them; NULL for none */
	json_t *ports;    /* {name: port}, of those hosts that were given with one; or NULL */
	char *ca_text;    /* the PEM of network.ca_file; NULL for none */
};

/* Whether network.mode lets a policy grant a host or a pattern; NULL for an endpoint with none. */
bool operator_network_allows(const struct operator_network *operator_network, const char *host);

/* The name in network.hosts that `host` matches and that is only for another port; or NULL. */
const char *operator_network_find_port_mismatch(const struct operator_network *operator_network,
                                                const char *host, json_int_t port);

/* A copy of `policy` with the entries of `source`, which may be the same policy, and those of
 * platform_egress as "platform:NAME": what a job runs under, with its own hash. -EPERM names the
 * host of `source` that is above network.mode, or has a port that network.hosts doesn't give it. */
MUST_CHECK int operator_network_apply(const struct operator_network *operator_network,
                                      const struct policy *policy, const struct policy *source,
                                      struct policy **out_policy, struct error *err);

/* For the table of the settings. */
schema_parser operator_network_parse_mode;    /* enum network_mode */
schema_parser operator_network_parse_allowed; /* char *: an item of `allow` */
schema_parser operator_network_parse_ca_file; /* char *: the file's text */
extern const struct shape operator_network_hosts_shape;

/* Once those have read all. */
MUST_CHECK int operator_network_validate(struct operator_network *operator_network,
                                         struct error *err);

void operator_network_free(struct operator_network *operator_network);
