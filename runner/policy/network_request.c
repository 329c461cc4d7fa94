/* network_request.c - evaluates one request by a network's rules.
 *
 * The operator's endpoints and the job's are two sides, which are evaluated apart, so that the
 * job's can neither take away what the operator's allow nor allow what their deny rules refuse. On
 * each side:
 *
 * 1. The endpoints that apply are those that match the flow, inspect, and have the request's path.
 * 2. An enforced deny rule of any of them refuses the request, even one whose calls can't be read.
 * 3. Otherwise one of them must allow it. If any of them reads calls, only those that do can allow.
 * 4. A request that none allows is audited if none of them enforces.
 *
 * An endpoint's `path` is matched like a deny rule's in 1, and like an allow rule's in 3 and 4.
 */
#include <string.h>

#include "runner/policy/network_internal.h"
#include "runner/policy/pattern.h"

struct request_evaluation {
	const struct network *network;
	const struct network_flow *flow;
	const struct network_request *request;
	int quoted_size;       /* how many bytes of the path a reason quotes */
	struct rpc_body body;  /* parsed when the first endpoint needs it */
	const char *body_flaw; /* from rpc_read() */
};

static bool has_path(const struct endpoint *endpoint, const struct network_request *request)
{
	return !endpoint->path || rule_matches_path(endpoint->path, request->target, true);
}

static bool grants_path(const struct endpoint *endpoint, const struct network_request *request)
{
	return !endpoint->path || rule_covers_path(endpoint->path, request->target);
}

static bool applies(const struct endpoint *endpoint, const struct network_flow *flow,
                    const struct network_request *request)
{
	return endpoint->handling == NETWORK_INSPECT && endpoint_matches_flow(endpoint, flow) &&
	       has_path(endpoint, request);
}

/* Whether the endpoint is the operator's and for other programs, so that only its deny rules
 * apply. */
static bool only_denies(const struct endpoint *endpoint,
                        const struct request_evaluation *evaluation)
{
	return endpoint_has_platform_deny(endpoint, evaluation->flow) &&
	       !endpoint_matches_flow(endpoint, evaluation->flow) &&
	       has_path(endpoint, evaluation->request);
}

static bool is_method(const struct network_request *request, const char *method)
{
	return strcmp(request->method, method) == 0;
}

static struct network_verdict deny_request(const struct request_evaluation *evaluation,
                                           const struct endpoint *endpoint, const char *cause,
                                           const char *why)
{
	return network_verdict_deny(endpoint, cause, "%.32s %.*s %s", evaluation->request->method,
	                            evaluation->quoted_size, evaluation->request->target->text,
	                            why);
}

static struct network_verdict deny_by_rule(const struct endpoint *endpoint, const json_t *rule)
{
	AUTO_BUFFER struct buffer text = { 0 };
	return network_verdict_deny(endpoint, "deny_rule", "the deny rule '%.300s' matches",
	                            rule_describe(&text, rule));
}

static struct network_verdict evaluate_http(const struct request_evaluation *evaluation,
                                            const struct endpoint *endpoint)
{
	const struct network_request *request = evaluation->request;
	EACH_ITEM (rule, endpoint->deny_rules)
		if (rule_matches_request(rule.value, request, true))
			return deny_by_rule(endpoint, rule.value);
	if (endpoint->protocol == PROTOCOL_WEBSOCKET && !request->upgrade)
		return deny_request(evaluation, endpoint, "request", "is no WebSocket upgrade");
	bool allowed = rule_access_allows(endpoint->access, request);
	EACH_ITEM (rule, endpoint->rules)
		allowed = allowed || rule_matches_request(json_object_get(rule.value, "allow"),
		                                          request, false);
	if (allowed &&
	    (!endpoint->path || rule_matches_path(endpoint->path, request->target, false)))
		return network_verdict_allow(endpoint);
	if (request->upgrade)
		return deny_request(evaluation, endpoint, "upgrade",
		                    "is not allowed as a WebSocket");
	return deny_request(evaluation, endpoint, "request",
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

/* The cause for a call that can't be read here. To the server it may be the very call that a deny
 * rule names. */
static const char *cause_of_unreadable(const struct endpoint *endpoint)
{
	return endpoint->deny_rules ? "deny_rule" : "malformed";
}

static struct network_verdict evaluate_call(const struct endpoint *endpoint,
                                            const struct rpc_call *call)
{
	bool mcp = endpoint->protocol == PROTOCOL_MCP;
	if (!call->method)
		return mcp ? network_verdict_allow(endpoint)
		           : network_verdict_deny(endpoint, "malformed",
		                                  "a client may send no response");
	EACH_ITEM (rule, endpoint->deny_rules)
		if (rule_matches_call(rule.value, endpoint->protocol, call, true))
			return deny_by_rule(endpoint, rule.value);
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

static struct network_verdict evaluate_rpc(struct request_evaluation *evaluation,
                                           const struct endpoint *endpoint)
{
	const struct network_request *request = evaluation->request;
	if (!request->upgrade && is_mcp_transport(endpoint, request))
		return network_verdict_allow(endpoint);
	bool may_call = request->upgrade || request->body_size > 0;
	if (request->upgrade || !is_method(request, "POST"))
		return deny_request(evaluation, endpoint,
		                    may_call ? cause_of_unreadable(endpoint) : "malformed",
		                    "is no POST of a call");
	if (!evaluation->body.document && !evaluation->body_flaw)
		evaluation->body_flaw =
			rpc_read(&evaluation->body, request->body, request->body_size);
	if (evaluation->body_flaw)
		return network_verdict_deny(endpoint, cause_of_unreadable(endpoint),
		                            "the body can't be judged: %s", evaluation->body_flaw);

	struct network_verdict verdict = network_verdict_allow(endpoint);
	if (request->body_size > endpoint->body_max)
		verdict = network_verdict_deny(endpoint, "malformed",
		                               "the body is larger than max_body_bytes, %zu",
		                               endpoint->body_max);
	BUFFER_EACH (struct rpc_call, call, &evaluation->body.calls) {
		struct network_verdict next = evaluate_call(endpoint, call);
		if (is_deny_rule(&next))
			return next;
		if (verdict.action == NETWORK_ALLOW)
			verdict = next;
	}
	return verdict;
}

/* A summary of one side's endpoints. */
struct side_summary {
	const struct endpoint *first,
		*inspecting; /* the first such endpoints that match the flow */
	bool reads_calls, enforces, grants_path, allows_encoded_slash;
};

static struct side_summary summarize_side(const struct request_evaluation *evaluation,
                                          bool platform)
{
	struct side_summary side = { 0 };
	EACH_ENDPOINT (endpoint, evaluation->network) {
		if (endpoint->platform != platform ||
		    !endpoint_matches_flow(endpoint, evaluation->flow))
			continue;
		side.first = side.first ?: endpoint;
		if (endpoint->handling == NETWORK_INSPECT)
			side.inspecting = side.inspecting ?: endpoint;
		if (!applies(endpoint, evaluation->flow, evaluation->request))
			continue;
		side.reads_calls |= endpoint_protocol_is_rpc(endpoint->protocol);
		side.enforces |= endpoint->enforce;
		side.grants_path |= grants_path(endpoint, evaluation->request);
	}
	return side;
}

static struct network_verdict evaluate_endpoint(struct request_evaluation *evaluation,
                                                const struct endpoint *endpoint)
{
	struct network_verdict verdict = endpoint_protocol_is_rpc(endpoint->protocol)
	                                         ? evaluate_rpc(evaluation, endpoint)
	                                         : evaluate_http(evaluation, endpoint);
	if (is_deny_rule(&verdict))
		return verdict;
	if (!grants_path(endpoint, evaluation->request))
		return deny_request(evaluation, endpoint, "request",
		                    "is outside the endpoint's path");
	if (!evaluation->request->target->encoded_slash || endpoint->allow_encoded_slash)
		return verdict;
	return deny_request(evaluation, endpoint, "encoded_slash",
	                    "has an encoded slash, which needs allow_encoded_slash");
}

static struct network_verdict evaluate_side(struct request_evaluation *evaluation, bool platform)
{
	struct side_summary side = summarize_side(evaluation, platform);
	if (!side.inspecting)
		return side.first ? network_verdict_allow(side.first)
		                  : network_verdict_deny(NULL, "host", "no endpoint");
	struct network_verdict verdict = { .cause = NULL }, audited = { .cause = NULL };
	EACH_ENDPOINT (endpoint, evaluation->network) {
		if (endpoint->platform != platform ||
		    !applies(endpoint, evaluation->flow, evaluation->request))
			continue;
		struct network_verdict next = evaluate_endpoint(evaluation, endpoint);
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
		return deny_request(evaluation, side.inspecting, "request",
		                    "has no endpoint's path");
	bool passes = !side.enforces && side.grants_path &&
	              (side.allows_encoded_slash || !evaluation->request->target->encoded_slash);
	if (verdict.action == NETWORK_ALLOW && audited.cause) {
		audited.action = NETWORK_AUDIT;
		return audited;
	}
	if (verdict.action == NETWORK_DENY && passes)
		verdict.action = NETWORK_AUDIT;
	return verdict;
}

static struct network_verdict evaluate_job_side(struct request_evaluation *evaluation)
{
	EACH_ENDPOINT (endpoint, evaluation->network) {
		if (!only_denies(endpoint, evaluation))
			continue;
		struct network_verdict verdict = evaluate_endpoint(evaluation, endpoint);
		if (is_deny_rule(&verdict))
			return verdict;
	}
	return evaluate_side(evaluation, false);
}

struct network_verdict network_evaluate_request(const struct network *network,
                                                const struct network_flow *flow,
                                                const struct network_request *request)
{
	enum network_handling handling;
	struct network_verdict verdict = network_evaluate_flow(network, flow, &handling);
	if (verdict.action == NETWORK_DENY || handling != NETWORK_INSPECT)
		return verdict;

	struct request_evaluation evaluation = { network, flow, request,
		                                 (int)MIN(request->target->path_size, 200) };
	verdict = evaluate_side(&evaluation, true);
	if (verdict.action != NETWORK_ALLOW && !is_deny_rule(&verdict)) {
		struct network_verdict job_verdict = evaluate_job_side(&evaluation);
		if (job_verdict.action >= verdict.action && strcmp(job_verdict.cause, "host") != 0)
			verdict = job_verdict;
	}
	rpc_free(&evaluation.body);
	return verdict;
}

static size_t body_limit_of(const struct request_evaluation *evaluation, bool platform)
{
	size_t limit = 0;
	EACH_ENDPOINT (endpoint, evaluation->network) {
		if (!endpoint_protocol_is_rpc(endpoint->protocol))
			continue;
		if (endpoint->platform == platform
		            ? applies(endpoint, evaluation->flow, evaluation->request)
		            : !platform && only_denies(endpoint, evaluation))
			limit = MAX(limit, endpoint->body_max);
	}
	return limit;
}

size_t network_body_limit(const struct network *network, const struct network_flow *flow,
                          const struct network_request *request)
{
	struct request_evaluation evaluation = { network, flow, request };
	size_t platform_limit = body_limit_of(&evaluation, true),
	       job_limit = body_limit_of(&evaluation, false);
	/* The job's limit doesn't apply to a request that the operator allows without reading its
	 * body. */
	if (job_limit > 0 && platform_limit == 0 &&
	    evaluate_side(&evaluation, true).action == NETWORK_ALLOW)
		job_limit = 0;
	rpc_free(&evaluation.body);
	return MAX(platform_limit, job_limit);
}
