/* network_internal.h - a loaded network, and what the files that evaluate traffic share. Private to
 * the folder.
 *
 * Ownership: an endpoint's strings and lists point into the JSON of entries.h, which the network
 *            keeps alive.
 */
#pragma once

#include <stdatomic.h>

#include "fs/base/buffer.h"
#include "fs/base/wire.h"
#include "runner/policy/network.h"

#define PLATFORM_PREFIX "platform:" /* starts the key of an entry from platform_egress */
#define RPC_BODY_DEFAULT (64 * KIB)

enum endpoint_protocol {
	PROTOCOL_NONE,
	PROTOCOL_TCP,
	PROTOCOL_REST,
	PROTOCOL_WEBSOCKET,
	PROTOCOL_MCP,
	PROTOCOL_JSON_RPC,
};

struct endpoint {
	const char *key, *name; /* of its entry */
	bool platform;
	const json_t *binaries; /* NULL for any program */

	const char *host; /* NULL for any address of allowed_ips */
	const json_t *ports, *allowed_ips;
	enum endpoint_protocol protocol;
	enum network_handling handling;

	const char *path;   /* NULL for all */
	const char *access; /* or NULL */
	const json_t *rules, *deny_rules;
	bool enforce, allow_encoded_slash;
	bool all_mcp_methods, strict_tool_names;
	size_t body_max;
};

struct network {
	atomic_size_t references;
	json_t *entries;
	size_t count;
	struct endpoint endpoints[];
};

#define EACH_ENDPOINT(item, network)                                                               \
	for (const struct endpoint *(item) = (network)->endpoints;                                 \
	     (item) < (network)->endpoints + (network)->count; (item)++)

/* Loops over a JSON array, which may be NULL. */
#define EACH_ITEM(item, array)                                                                     \
	for (struct {                                                                              \
		     size_t index;                                                                 \
		     json_t *value;                                                                \
	     }(item) = { 0 };                                                                      \
	     ((item).value = json_array_get(array, (item).index)); (item).index++)

enum endpoint_protocol endpoint_protocol_from_name(const char *name);

static inline bool endpoint_protocol_is_rpc(enum endpoint_protocol protocol)
{
	return protocol == PROTOCOL_MCP || protocol == PROTOCOL_JSON_RPC;
}

/* Whether the endpoint has the flow's host and port, and is for the flow's program. */
bool endpoint_matches_flow(const struct endpoint *endpoint, const struct network_flow *flow);

/* Whether the endpoint is the operator's, and has enforced deny rules for the flow's host and port.
 * Those rules hold for every program, or a job's entry for another program would get around
 * them. */
bool endpoint_has_platform_deny(const struct endpoint *endpoint, const struct network_flow *flow);

/* `endpoint` is NULL where no entry is at fault. */
struct network_verdict network_verdict_allow(const struct endpoint *endpoint);
struct network_verdict network_verdict_deny(const struct endpoint *endpoint, const char *cause,
                                            const char *format, ...) PRINTF_LIKE(3, 4);

/* Copies as much as fits, with a '?' for each byte that isn't printable ASCII. */
void network_verdict_quote(char *out, size_t room, const char *text);

/* rpc.c: the calls in a JSON-RPC or MCP body. */

#define MCP_TOOL_CALL "tools/call"

struct rpc_call {
	const char *method; /* NULL for the response to a call of the server's */
	const char *tool;   /* the params.name of a tools/call, or NULL */
};

/* A parsed body. It starts zeroed, and rpc_free() frees what it holds. */
struct rpc_body {
	struct buffer calls; /* of struct rpc_call: one, or a batch */
	json_t *document;    /* owns the strings of `calls` */
};

/* Parses a body. Returns NULL, or why servers could read it differently or not at all. */
const char *rpc_read(struct rpc_body *body, const char *text, size_t size);
void rpc_free(struct rpc_body *body);

/* Whether a name has 1 to 128 letters, digits, '_', '.' and '-', as MCP recommends. */
bool rpc_is_plain_name(const char *name);

/* rule.c: whether one rule, in the canonical JSON of entries.h, matches.
 *
 * Where a request can be read in two ways, a rule that `denies` matches either, and a rule that
 * allows must match both. The patterns of a rule that denies are matched broadly.
 */

bool rule_matches_path(const char *pattern, const struct http_target *target, bool denies);
bool rule_matches_request(const json_t *rule, const struct network_request *request, bool denies);
bool rule_matches_call(const json_t *rule, enum endpoint_protocol protocol,
                       const struct rpc_call *call, bool denies);

/* Whether a pattern that grants matches the path in any one way that a server may read it. */
bool rule_covers_path(const char *pattern, const struct http_target *target);

/* `access` may be NULL, which allows nothing. */
bool rule_access_allows(const char *access, const struct network_request *request);

/* Appends a rule as text, such as "GET /search?q=a|b" or "tools/call a|b", and returns
 * buffer_text(out). */
const char *rule_describe(struct buffer *out, const json_t *rule);
