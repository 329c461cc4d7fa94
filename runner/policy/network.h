/* network.h - what a job may reach: its `network_policies`, ready to judge by.
 *
 * Judging is pure: it looks at nothing but its arguments, and takes time linear in them for a
 * given policy. Every `host` has been through host_normalize().
 *
 * Ownership: network_load() hands you one reference; network_unref() takes NULL too. Arguments are
 *            borrowed for the call, and a verdict points to nothing.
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

/* The `binaries` paths of `entries` that have no wildcard, as a new array: those of which the
 * sandbox must say where they lead. NULL for no memory. */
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

	/* For `policy suggest`. `cause` is static: "" where it is allowed, else "host", "program",
	 * "address", "request", "upgrade", "encoded_slash", "deny_rule", "mcp", "json-rpc" or
	 * "malformed". The others are those of the call that was refused, or "". */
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
	NETWORK_INSPECT, /* each request is judged, and what isn't HTTP is refused */
};

/* Whether the name may be resolved: some endpoint has it, for any port and program. */
struct network_verdict network_evaluate_name(const struct network *network, const char *host);

/* Allows or denies, never audits. `out_handling` is written where it allows. */
struct network_verdict network_evaluate_flow(const struct network *network,
                                             const struct network_flow *flow,
                                             enum network_handling *out_handling);

/* For each address that the flow's host is or resolves to, before it is dialed. Not for one that
 * the operator's network.hosts gave, which needs no leave. */
struct network_verdict network_evaluate_address(const struct network *network,
                                                const struct network_flow *flow,
                                                const struct sockaddr *address);

struct network_request {
	const char *method;
	const struct http_target *target;
	bool upgrade;      /* it asks for a WebSocket */
	bool event_stream; /* its Accept has text/event-stream */
	const char *body;  /* all of it, unchunked, where network_body_limit() asks for it */
	size_t body_size;
};

/* 0 if the request is judged without its body. Else read the body first, and refuse the request
 * if it has more bytes than this. */
size_t network_body_limit(const struct network *network, const struct network_flow *flow,
                          const struct network_request *request);

/* Judges the flow anew as well, so it is all that a request needs after a policy was replaced.
 * Endpoints that don't inspect allow any request. Reading a body may take 512 KiB of stack. */
struct network_verdict network_evaluate_request(const struct network *network,
                                                const struct network_flow *flow,
                                                const struct network_request *request);
