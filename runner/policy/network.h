/* network.h - what a job may reach: its `network_policies`, loaded for evaluating traffic.
 *
 * Evaluation is pure: it looks at nothing but its arguments, and takes time linear in them for a
 * given policy. Every `host` has been through host_normalize().
 *
 * Ownership: network_load() hands you one reference; network_unref() takes NULL too. Arguments are
 *            borrowed for the call, and a verdict points into none of them.
 * Locking:   a network never changes and its count is atomic, so any thread may use it.
 */
#pragma once

#include <jansson.h>
#include <sys/socket.h>

#include "runner/policy/host.h"
#include "runner/policy/target.h"

#define NETWORK_BYTES_MAX (256 * KIB) /* of a policy's entries, as compact JSON */
#define NETWORK_BODY_MAX (16 * MIB)   /* the most that network_body_limit() gives */

struct network;

/* `entries` is a policy's `network`, or a copy of it. NULL gives a network that denies all. */
MUST_CHECK int network_load(json_t *entries, struct network **out_network, struct error *err);
struct network *network_ref(struct network *network);
void network_unref(struct network *network);

/* Returns a new array of the `binaries` paths of `entries` that have no wildcard, which the sandbox
 * must resolve. NULL when out of memory. */
json_t *network_literal_programs(json_t *entries);

/* In rising order of what gets through. */
enum network_action {
	NETWORK_DENY,
	NETWORK_AUDIT, /* the rules don't allow it: record it, and let it pass */
	NETWORK_ALLOW,
};

/* Every text is printable ASCII, and none holds a query or an argument of a call. */
struct network_verdict {
	enum network_action action;
	char rule[128];   /* the entry's name, or "network_policies" where no entry has the host */
	char reason[384]; /* "" where it is allowed */

	/* These are for `policy suggest`. `cause` is a static string: "" if allowed, and otherwise
	 * "host", "program", "address", "request", "upgrade", "encoded_slash", "deny_rule", "mcp",
	 * "json-rpc" or "malformed". `call` and `tool` are the method and the tool of a refused
	 * call, or "". */
	const char *cause;
	char call[132], tool[132];
};

/* Who connects, and where to. */
struct network_flow {
	const char *host;
	uint16_t port;
	const char *const *programs; /* NULL-terminated, the caller's own first; NULL if unknown */
};

enum network_handling {
	NETWORK_OPAQUE,  /* `tcp` or `tls: skip`: never read */
	NETWORK_RELAY,   /* no protocol: read only for the host that it names, and for a secret */
	NETWORK_INSPECT, /* each request is evaluated, and all but HTTP is refused */
};

/* Whether the name may be resolved: some endpoint has it, for any port and program. */
struct network_verdict network_evaluate_name(const struct network *network, const char *host);

/* Allows or denies a flow, and never audits. `out_handling` is written only if it is allowed. */
struct network_verdict network_evaluate_flow(const struct network *network,
                                             const struct network_flow *flow,
                                             enum network_handling *out_handling);

/* Call this before dialing each address that the flow's host is or resolves to. An address from the
 * operator's network.hosts needs no such check. */
struct network_verdict network_evaluate_address(const struct network *network,
                                                const struct network_flow *flow,
                                                const struct sockaddr *address);

struct network_request {
	const char *method;
	const struct http_target *target;
	bool upgrade;      /* it asks for a WebSocket */
	bool event_stream; /* its Accept has text/event-stream */
	const char *body;  /* whole and unchunked, if network_body_limit() asks for it */
	size_t body_size;
};

/* Returns 0 if the request is evaluated without its body. Otherwise read the body first, and refuse
 * the request if it has more bytes than this. */
size_t network_body_limit(const struct network *network, const struct network_flow *flow,
                          const struct network_request *request);

/* Evaluates the flow again as well, so this is all that a request needs after a policy was
 * replaced. Endpoints that don't inspect allow any request. Parsing a body may take 512 KiB of
 * stack. */
struct network_verdict network_evaluate_request(const struct network *network,
                                                const struct network_flow *flow,
                                                const struct network_request *request);
