/* rule.h - whether one rule, in the JSON of entries.c, matches. Private to the folder.
 *
 * Where a request can be read in two ways, a rule that `denies` matches either, and a rule that
 * allows must match both. The patterns of a rule that denies are matched broadly.
 */
#pragma once

#include "runner/policy/endpoint.h"
#include "runner/policy/rpc.h"

bool rule_matches_path(const char *pattern, const struct target *target, bool denies);
bool rule_matches_request(const json_t *rule, const struct network_request *request, bool denies);
bool rule_matches_call(const json_t *rule, enum protocol protocol, const struct rpc_call *call,
                       bool denies);

/* Whether a pattern that grants matches the path in any one way that a server may read it. */
bool rule_covers_path(const char *pattern, const struct target *target);

/* `access` may be NULL, which allows nothing. */
bool access_allows(const char *access, const struct network_request *request);

/* Appends such as "GET /search?q=a|b" or "tools/call a|b", and returns buffer_text(out). */
const char *rule_describe(struct buffer *out, const json_t *rule);
