/* operator_network.h - the operator's settings for what jobs reach: `network` and
 * `platform_egress`.
 *
 * Ownership: whoever read the settings frees this with operator_network_free(). A zeroed
 *            operator_network has the defaults.
 * Locking:   it never changes once it is validated, so any thread may read it.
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

/* Whether network.mode lets a policy grant a host or a pattern. `host` is NULL for an endpoint that
 * has none. */
bool operator_network_allows(const struct operator_network *operator_network, const char *host);

/* Returns a name in network.hosts that `host` matches but that is only for another port, or
 * NULL. */
const char *operator_network_find_port_mismatch(const struct operator_network *operator_network,
                                                const char *host, json_int_t port);

/* Makes the policy that a job runs under, with its own hash: a copy of `policy` with the entries of
 * `source`, which may be the same policy, and those of platform_egress as "platform:NAME". Fails
 * with -EPERM, naming the host, if `source` grants one that network.mode doesn't allow, or a port
 * that network.hosts doesn't give it. */
MUST_CHECK int operator_network_apply(const struct operator_network *operator_network,
                                      const struct policy *policy, const struct policy *source,
                                      struct policy **out_policy, struct error *err);

/* Parsers for the table of the settings, each with the type of its field. */
schema_parser operator_network_parse_mode;    /* enum network_mode */
schema_parser operator_network_parse_allowed; /* char *: an item of `allow` */
schema_parser operator_network_parse_ca_file; /* char *: the file's text */
extern const struct shape operator_network_hosts_shape;

/* Call this once all the settings are parsed. It moves the ports of `hosts` into `ports`. */
MUST_CHECK int operator_network_validate(struct operator_network *operator_network,
                                         struct error *err);

void operator_network_free(struct operator_network *operator_network);
