/* endpoint.h - a loaded network, and what the files that judge by it share. Private to the folder.
 *
 * Lists stay in the JSON of entries.c, which the network keeps alive.
 */
#pragma once

#include <stdatomic.h>

#include "runner/policy/network.h"

#define PLATFORM_PREFIX "platform:" /* of the key of an entry from platform_egress */
#define RPC_BODY_DEFAULT (64 * KIB)

enum protocol {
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
	enum protocol protocol;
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

/* Over a JSON array, which may be NULL. */
#define EACH_ITEM(item, array)                                                                     \
	for (struct {                                                                              \
		     size_t index;                                                                 \
		     json_t *value;                                                                \
	     }(item) = { 0 };                                                                      \
	     ((item).value = json_array_get(array, (item).index)); (item).index++)

enum protocol protocol_named(const char *name);

static inline bool protocol_is_rpc(enum protocol protocol)
{
	return protocol == PROTOCOL_MCP || protocol == PROTOCOL_JSON_RPC;
}

/* Whether it has the flow's host and port, and is for its program. */
bool endpoint_admits(const struct endpoint *endpoint, const struct network_flow *flow);

/* Whether it is the operator's, and has enforced deny rules for the flow's host and port. Those
 * hold whatever the program, or an entry of the job's for another one would get around them. */
bool endpoint_guards(const struct endpoint *endpoint, const struct network_flow *flow);

/* `endpoint` is NULL where no entry is at fault. */
struct network_verdict verdict_allow(const struct endpoint *endpoint);
struct network_verdict verdict_deny(const struct endpoint *endpoint, const char *cause,
                                    const char *format, ...) PRINTF_LIKE(3, 4);

/* Copies as much as fits, with a '?' for each byte that isn't printable ASCII. */
void verdict_quote(char *out, size_t room, const char *text);
