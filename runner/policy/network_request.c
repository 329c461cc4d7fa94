/* Judging a request.
 *
 * The operator's endpoints and the job's are judged apart, so that the job's can neither take away
 * what the operator's allow nor allow what their deny rules refuse. On each side:
 *
 * 1. The endpoints that count are those that admit the flow, inspect, and have the request's path.
 * 2. An enforced deny rule of any of them refuses the request, also one whose calls can't be read.
 * 3. Otherwise one of them must allow it. Where one reads calls, only those that do can allow.
 * 4. What none allows is audited if none of them enforces.
 *
 * An endpoint's `path` is matched like a deny rule's in 1, and like an allow rule's in 3 and 4.
 */
#include <string.h>

#include "runner/policy/network_internal.h"
#include "runner/policy/pattern.h"

struct trial {
	const struct network *network;
	const struct network_flow *flow;
	const struct network_request *request;
	int shown; /* how much of the path a reason quotes */
	struct rpc_body body;
	const char *body_flaw;
};

static bool has_path(const struct endpoint *endpoint, const struct network_request *request)
{
	return !endpoint->path || rule_matches_path(endpoint->path, request->target, true);
}

static bool grants_path(const struct endpoint *endpoint, const struct network_request *request)
{
	return !endpoint->path || rule_covers_path(endpoint->path, request->target);
}

static bool counts(const struct endpoint *endpoint, const struct network_flow *flow,
                   const struct network_request *request)
{
	return endpoint->handling == NETWORK_INSPECT && endpoint_matches_flow(endpoint, flow) &&
	       has_path(endpoint, request);
}

/* It is the operator's and for other programs, so only its deny rules count. */
static bool only_guards(const struct endpoint *endpoint, const struct trial *trial)
{
	return endpoint_has_platform_deny(endpoint, trial->flow) &&
	       !endpoint_matches_flow(endpoint, trial->flow) && has_path(endpoint, trial->request);
}

static bool is_method(const struct network_request *request, const char *method)
{
	return strcmp(request->method, method) == 0;
}

static struct network_verdict refuse_request(const struct trial *trial,
                                             const struct endpoint *endpoint, const char *cause,
                                             const char *why)
{
	return network_verdict_deny(endpoint, cause, "%.32s %.*s %s", trial->request->method,
	                            trial->shown, trial->request->target->text, why);
}

static struct network_verdict refuse_by_rule(const struct endpoint *endpoint, const json_t *rule)
{
	AUTO_BUFFER struct buffer text = { 0 };
	return network_verdict_deny(endpoint, "deny_rule", "the deny rule '%.300s' matches",
	                            rule_describe(&text, rule));
}

static struct network_verdict judge_http(const struct trial *trial, const struct endpoint *endpoint)
{
	const struct network_request *request = trial->request;
	EACH_ITEM (rule, endpoint->deny_rules)
		if (rule_matches_request(rule.value, request, true))
			return refuse_by_rule(endpoint, rule.value);
	if (endpoint->protocol == PROTOCOL_WEBSOCKET && !request->upgrade)
		return refuse_request(trial, endpoint, "request", "is no WebSocket upgrade");
	bool allowed = rule_access_allows(endpoint->access, request);
	EACH_ITEM (rule, endpoint->rules)
		allowed = allowed || rule_matches_request(json_object_get(rule.value, "allow"),
		                                          request, false);
	if (allowed &&
	    (!endpoint->path || rule_matches_path(endpoint->path, request->target, false)))
		return network_verdict_allow(endpoint);
	if (request->upgrade)
		return refuse_request(trial, endpoint, "upgrade", "is not allowed as a WebSocket");
	return refuse_request(trial, endpoint, "request",
	                      endpoint->access ? "is more than its access allows"
	                                       : "is allowed by none of its rules");
}

/* With allow_all_known_mcp_methods, only rules that name tools narrow anything. */
static bool allows_call(const struct endpoint *endpoint, const struct rpc_call *call)
{
	bool names_tools = false;
	EACH_ITEM (item, endpoint->rules) {
		const json_t *rule = json_object_get(item.value, "allow");
		if (rule_matches_call(rule, endpoint->protocol, call, false))
			return true;
		names_tools = names_tools || json_object_get(rule, "tool");
	}
	return endpoint->all_mcp_methods && !(names_tools && call->tool);
}

/* What can't be read here may be, to the server, the very call that a deny rule names. */
static const char *cause_of_unreadable(const struct endpoint *endpoint)
{
	return endpoint->deny_rules ? "deny_rule" : "malformed";
}

static struct network_verdict judge_call(const struct endpoint *endpoint,
                                         const struct rpc_call *call)
{
	bool mcp = endpoint->protocol == PROTOCOL_MCP;
	if (!call->method)
		return mcp ? network_verdict_allow(endpoint)
		           : network_verdict_deny(endpoint, "malformed",
		                                  "a client may send no response");
	EACH_ITEM (rule, endpoint->deny_rules)
		if (rule_matches_call(rule.value, endpoint->protocol, call, true))
			return refuse_by_rule(endpoint, rule.value);
	if (mcp && strcmp(call->method, MCP_TOOL_CALL) == 0 &&
	    (!call->tool || (endpoint->strict_tool_names && !rpc_is_plain_name(call->tool))))
		return network_verdict_deny(endpoint, cause_of_unreadable(endpoint),
		                            "the tool's name is missing or not plain");
	if (allows_call(endpoint, call))
		return network_verdict_allow(endpoint);

	const char *tool = mcp && call->tool ? call->tool : "";
	struct network_verdict verdict =
		network_verdict_deny(endpoint, mcp ? "mcp" : "json-rpc",
	                             "the call %.128s%s%.128s is allowed by none of its rules",
	                             call->method, *tool ? " " : "", tool);
	network_verdict_quote(verdict.call, sizeof(verdict.call), call->method);
	network_verdict_quote(verdict.tool, sizeof(verdict.tool), tool);
	return verdict;
}

/* MCP listens with GET and ends a session with DELETE. Neither carries a call, so only the
 * endpoint's own path keeps DELETE from the rest of the host. */
static bool is_mcp_transport(const struct endpoint *endpoint, const struct network_request *request)
{
	if (endpoint->protocol != PROTOCOL_MCP || request->body_size > 0)
		return false;
	return is_method(request, "DELETE") ? endpoint->path && pattern_is_literal(endpoint->path)
	                                    : is_method(request, "GET") && request->event_stream;
}

static bool is_deny_rule(const struct network_verdict *verdict)
{
	return strcmp(verdict->cause, "deny_rule") == 0;
}

static struct network_verdict judge_rpc(struct trial *trial, const struct endpoint *endpoint)
{
	const struct network_request *request = trial->request;
	if (!request->upgrade && is_mcp_transport(endpoint, request))
		return network_verdict_allow(endpoint);
	bool may_call = request->upgrade || request->body_size > 0;
	if (request->upgrade || !is_method(request, "POST"))
		return refuse_request(trial, endpoint,
		                      may_call ? cause_of_unreadable(endpoint) : "malformed",
		                      "is no POST of a call");
	if (!trial->body.document && !trial->body_flaw)
		trial->body_flaw = rpc_read(&trial->body, request->body, request->body_size);
	if (trial->body_flaw)
		return network_verdict_deny(endpoint, cause_of_unreadable(endpoint),
		                            "the body can't be judged: %s", trial->body_flaw);

	struct network_verdict verdict = network_verdict_allow(endpoint);
	if (request->body_size > endpoint->body_max)
		verdict = network_verdict_deny(endpoint, "malformed",
		                               "the body is larger than max_body_bytes, %zu",
		                               endpoint->body_max);
	BUFFER_EACH (struct rpc_call, call, &trial->body.calls) {
		struct network_verdict next = judge_call(endpoint, call);
		if (is_deny_rule(&next))
			return next;
		if (verdict.action == NETWORK_ALLOW)
			verdict = next;
	}
	return verdict;
}

/* What the endpoints of one side say. */
struct side {
	const struct endpoint *first, *inspecting; /* of those that admit the flow */
	bool reads_calls, enforces, grants_path, allows_encoded_slash;
};

static struct side survey(const struct trial *trial, bool platform)
{
	struct side side = { 0 };
	EACH_ENDPOINT (endpoint, trial->network) {
		if (endpoint->platform != platform || !endpoint_matches_flow(endpoint, trial->flow))
			continue;
		side.first = side.first ?: endpoint;
		if (endpoint->handling == NETWORK_INSPECT)
			side.inspecting = side.inspecting ?: endpoint;
		if (!counts(endpoint, trial->flow, trial->request))
			continue;
		side.reads_calls |= endpoint_protocol_is_rpc(endpoint->protocol);
		side.enforces |= endpoint->enforce;
		side.grants_path |= grants_path(endpoint, trial->request);
	}
	return side;
}

static struct network_verdict judge_endpoint(struct trial *trial, const struct endpoint *endpoint)
{
	struct network_verdict verdict = endpoint_protocol_is_rpc(endpoint->protocol)
	                                         ? judge_rpc(trial, endpoint)
	                                         : judge_http(trial, endpoint);
	if (is_deny_rule(&verdict))
		return verdict;
	if (!grants_path(endpoint, trial->request))
		return refuse_request(trial, endpoint, "request", "is outside the endpoint's path");
	if (!trial->request->target->encoded_slash || endpoint->allow_encoded_slash)
		return verdict;
	return refuse_request(trial, endpoint, "encoded_slash",
	                      "has an encoded slash, which needs allow_encoded_slash");
}

static struct network_verdict judge_side(struct trial *trial, bool platform)
{
	struct side side = survey(trial, platform);
	if (!side.inspecting)
		return side.first ? network_verdict_allow(side.first)
		                  : network_verdict_deny(NULL, "host", "no endpoint");
	struct network_verdict verdict = { .cause = NULL }, audited = { .cause = NULL };
	EACH_ENDPOINT (endpoint, trial->network) {
		if (endpoint->platform != platform ||
		    !counts(endpoint, trial->flow, trial->request))
			continue;
		struct network_verdict next = judge_endpoint(trial, endpoint);
		if (is_deny_rule(&next) && endpoint->enforce)
			return next;
		if (is_deny_rule(&next))
			audited = next;
		if (endpoint_protocol_is_rpc(endpoint->protocol) == side.reads_calls &&
		    (!verdict.cause || next.action > verdict.action))
			verdict = next;
		side.allows_encoded_slash |= endpoint->allow_encoded_slash;
	}
	if (!verdict.cause)
		return refuse_request(trial, side.inspecting, "request", "has no endpoint's path");
	bool passes = !side.enforces && side.grants_path &&
	              (side.allows_encoded_slash || !trial->request->target->encoded_slash);
	if (verdict.action == NETWORK_ALLOW && audited.cause) {
		audited.action = NETWORK_AUDIT;
		return audited;
	}
	if (verdict.action == NETWORK_DENY && passes)
		verdict.action = NETWORK_AUDIT;
	return verdict;
}

static struct network_verdict judge_own_side(struct trial *trial)
{
	EACH_ENDPOINT (endpoint, trial->network) {
		if (!only_guards(endpoint, trial))
			continue;
		struct network_verdict verdict = judge_endpoint(trial, endpoint);
		if (is_deny_rule(&verdict))
			return verdict;
	}
	return judge_side(trial, false);
}

struct network_verdict network_evaluate_request(const struct network *network,
                                                const struct network_flow *flow,
                                                const struct network_request *request)
{
	enum network_handling handling;
	struct network_verdict verdict = network_evaluate_flow(network, flow, &handling);
	if (verdict.action == NETWORK_DENY || handling != NETWORK_INSPECT)
		return verdict;

	struct trial trial = { network, flow, request, (int)MIN(request->target->path_size, 200) };
	verdict = judge_side(&trial, true);
	if (verdict.action != NETWORK_ALLOW && !is_deny_rule(&verdict)) {
		struct network_verdict own = judge_own_side(&trial);
		if (own.action >= verdict.action && strcmp(own.cause, "host") != 0)
			verdict = own;
	}
	rpc_free(&trial.body);
	return verdict;
}

static size_t body_limit_of(const struct trial *trial, bool platform)
{
	size_t limit = 0;
	EACH_ENDPOINT (endpoint, trial->network) {
		if (!endpoint_protocol_is_rpc(endpoint->protocol))
			continue;
		if (endpoint->platform == platform ? counts(endpoint, trial->flow, trial->request)
		                                   : !platform && only_guards(endpoint, trial))
			limit = MAX(limit, endpoint->body_max);
	}
	return limit;
}

size_t network_body_limit(const struct network *network, const struct network_flow *flow,
                          const struct network_request *request)
{
	struct trial trial = { network, flow, request };
	size_t operators = body_limit_of(&trial, true), own = body_limit_of(&trial, false);
	/* The job's limit isn't put on what the operator allows unread. */
	if (own > 0 && operators == 0 && judge_side(&trial, true).action == NETWORK_ALLOW)
		own = 0;
	rpc_free(&trial.body);
	return MAX(operators, own);
}
