/* Network rules: reading them, and judging by them. */
#include <arpa/inet.h>
#include <stdlib.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "runner/policy/advice.h"
#include "runner/policy/network.h"
#include "tests/unit/fuzz.h"
#include "tests/unit/unit.h"

#define HEAD "version: 1\nnetwork_policies: "
#define AT "host: a.test, port: 443"
#define REST AT ", protocol: rest"
#define AUDIT REST ", enforcement: audit"
#define MCP AT ", protocol: mcp, path: /mcp"
#define ONE(fields) "{e: {endpoints: [{" fields "}]}}"
#define TWO(first, second) "{e: {endpoints: [{" first "}]}, f: {endpoints: [{" second "}]}}"
#define CALL(method) "{\"jsonrpc\": \"2.0\", \"id\": 1, \"method\": \"" method "\"}"
#define TOOL(params) "{\"jsonrpc\": \"2.0\", \"method\": \"tools/call\", \"params\": " params "}"
#define NAMED(name) TOOL("{\"name\": \"" name "\"}")
#define PICK(array) ((array)[fuzz_below(ARRAY_SIZE(array))])

static struct policy *defaults;
static struct error err;

static void drop_policy(struct policy **policy)
{
	policy_free(*policy);
}

static void drop_network(struct network **network)
{
	network_unref(*network);
}

#define AUTO_POLICY CLEANUP(drop_policy) struct policy
#define AUTO_NETWORK CLEANUP(drop_network) struct network

static int parse(const char *entries, struct policy **out_policy)
{
	AUTO_BUFFER struct buffer text = { 0 };
	buffer_printf(&text, HEAD "%s", entries);
	return policy_parse("p", text.data, text.size, defaults, out_policy, &err);
}

static struct policy *policy_of(const char *entries)
{
	struct policy *policy = NULL;
	assert_succeeded(parse(entries, &policy), &err);
	return policy;
}

static struct network *network_of(const char *own, const char *platform)
{
	AUTO_POLICY *policy = policy_of(own), *operators = policy_of(platform ?: "{}"),
		    *both = NULL;
	struct network *network = NULL;
	struct operator_network operator_network = { .platform = operators->network };
	assert_succeeded(operator_network_apply(&operator_network, policy, policy, &both, &err),
	                 &err);
	assert_succeeded(network_load(both->network, &network, &err), &err);
	return network;
}

static const struct network_flow usual_flow = { "a.test", 443, (const char *[]){ "/bin/x", NULL } };

/* `line` is "METHOD TARGET", with a body after a further space. UPGRADE and LISTEN are GETs. */
static struct network_verdict judge(const struct network *network, const char *line)
{
	AUTO_FREE char *words = strdup(line);
	char *rest = words, *method = strsep(&rest, " "), *text = strsep(&rest, " ");
	struct http_target target;
	assert_succeeded(http_target_normalize(text, strlen(text), &target, &err), &err);
	struct network_request request = { method, &target, strcmp(method, "UPGRADE") == 0,
		                           strcmp(method, "LISTEN") == 0 };
	if (request.upgrade || request.event_stream)
		request.method = "GET";
	if (rest && network_body_limit(network, &usual_flow, &request) > 0) {
		request.body = rest;
		request.body_size = strlen(rest);
	}
	return network_evaluate_request(network, &usual_flow, &request);
}

/* Each line starts with what becomes of it: '+' is allowed, '~' audited and '-' denied. */
static void expect(const char *own, const char *platform, const char *const *lines)
{
	AUTO_NETWORK *network = network_of(own, platform);
	for (; *lines; lines++) {
		struct network_verdict verdict = judge(network, *lines + 1);
		if ("-~+"[verdict.action] != **lines)
			fail_msg("%s under %s: %c %s", *lines, own, "-~+"[verdict.action],
			         verdict.reason);
		assert_int_equal(verdict.action == NETWORK_ALLOW, !*verdict.reason);
	}
}

#define EXPECT(own, platform, ...) expect(own, platform, (const char *[]){ __VA_ARGS__, NULL })

static void access_names_methods(void **state)
{
	EXPECT(ONE(REST ", access: read-only"), NULL, "+GET /", "+HEAD /a", "+OPTIONS /", "-POST /",
	       "-PUT /", "-DELETE /", "-UPGRADE /", "-GET /a%2fb");
	EXPECT(ONE(REST ", access: read-write, allow_encoded_slash: true"), NULL, "+PATCH /",
	       "+POST /a%2Fb", "+UPGRADE /", "-DELETE /");
	EXPECT(ONE(REST ", access: full"), NULL, "+DELETE /", "+PROPFIND /");
	EXPECT(ONE(AUDIT ", access: read-only"), NULL, "+GET /", "~POST /", "-GET /a%2Fb");
	EXPECT(ONE(AT ", protocol: websocket, "
	              "rules: [allow: {method: GET, path: /ws}]"),
	       NULL, "+UPGRADE /ws", "-UPGRADE /other", "-GET /ws");
	EXPECT(ONE(AT), NULL, "+DELETE /a%2Fb");
}

static void rules_match_method_path_and_query(void **state)
{
	EXPECT(ONE(REST ", rules: [allow: {method: get, path: '/r/1/**'}, "
	                "allow: {method: '*', path: '/v[0-9]/?/a b'}]"),
	       NULL, "+GET /r/1/a/b?x=1", "+HEAD /r/1/", "+GET //r//%31/a", "-GET /r/1",
	       "-GET /r/12/a", "-GET /x?/r/1/a", "-PUT /r/1/a", "+PUT /v2/x/a%20b",
	       "-PUT /vx/x/a%20b");
	EXPECT(ONE(REST ", rules: [allow: {method: GET, path: /, query: {t: {any: [a*, 'b c']}}}]"),
	       NULL, "+GET /?t=a1", "+GET /?x&%74=b+c&t=%61", "-GET /", "-GET /?t=a&t=z",
	       "-GET /?t=z&t=a", "-GET /?t=a&t", "-GET /?t=a;t=z", "-GET /?x=;t=a", "-GET /?tt=a");
}

static void deny_rules_win_however_a_request_is_spelled(void **state)
{
	EXPECT(TWO(REST ", access: full, deny_rules: [{method: GET, path: '/a:b/c'}, "
	                "{method: '*', path: '**', query: {force: 'y*'}}]",
	           AUDIT ", access: full"),
	       NULL, "+GET /a:b", "+PUT /a:b/c", "-GET /a:b/c", "-HEAD /a:b/c", "-get /a:b/c",
	       "-GET /%61%3ab//c/", "+PUT /?force=n", "-PUT /?force=n&f%6frce=%79",
	       "-PUT /?a;force=y");
	EXPECT(ONE(AUDIT ", access: full, deny_rules: [{method: PUT, path: /}]"), NULL, "~PUT /",
	       "+GET /");
}

static void a_pattern_allows_narrowly_and_denies_broadly(void **state)
{
	EXPECT(ONE(REST ", rules: [allow: {method: GET, path: '/r/o/*'}, "
	                "allow: {method: PUT, path: '{/a,/b}', query: {to: '*.a.test'}}]"),
	       NULL, "+GET /r/o/x", "-GET /r/o/x/secrets", "-GET /r/o/x/", "+PUT /b?to=x.a.test",
	       "-PUT /b?to=b.test/x.a.test");
	EXPECT(ONE(REST ", access: full, deny_rules: [{method: GET, path: '/api/**/admin'}, "
	                "{method: GET, path: '/r/*/{keys,hooks}'}, "
	                "{method: PUT, path: '*', query: {to: '{x,y}*'}}]"),
	       NULL, "+GET /api/a", "-GET /api/admin", "-GET /api/admin/", "-GET /r/x/keys",
	       "-GET /r/x/y/hooks", "+GET /r/x/pulls", "-PUT /a/b?to=y.z", "+PUT /a/b?to=z");
	EXPECT(ONE(MCP ", rules: [allow: {method: tools/call, tool: {any: ['fs.*', 'db.**']}}], "
	               "deny_rules: [{method: tools/call, tool: '*{drop,wipe}'}]"),
	       NULL, "+POST /mcp " NAMED("fs.read"), "-POST /mcp " NAMED("fs.admin.read"),
	       "+POST /mcp " NAMED("db.a.read"), "-POST /mcp " NAMED("db.a.wipe"));
	EXPECT(ONE(AT ", protocol: json-rpc, rules: [allow: {method: 'a\\b'}]"), NULL,
	       "+POST / " CALL("a\\\\b"), "-POST / " CALL("ab"));
}

static void an_endpoints_path_grants_narrowly_and_denies_broadly(void **state)
{
	EXPECT(ONE(REST ", access: full, path: '/a/*'"), NULL, "+GET /a/b", "-GET /a/b/c");
	EXPECT(ONE(AUDIT ", access: read-only, path: '/a/*'"), NULL, "~PUT /a/b", "-PUT /a/b/c");
	EXPECT(ONE(AT ", protocol: mcp, path: '/a/*', rules: [allow: {method: ping}]"), NULL,
	       "+POST /a/b " CALL("ping"), "+POST /a/b/ " CALL("ping"),
	       "-POST /a/b/c " CALL("ping"), "-LISTEN /a/b/c");
	EXPECT(TWO(REST ", access: full, path: '/a/*', deny_rules: [{method: PUT, path: '**'}]",
	           REST ", access: full"),
	       NULL, "+GET /a/b/c", "-PUT /a/b/c", "+PUT /b");
}

static void a_looser_endpoint_does_not_switch_off_a_stricter_one(void **state)
{
	EXPECT(TWO(REST ", access: read-only", AT), NULL, "+GET /", "-PUT /");
	EXPECT(TWO(AT ", tls: skip", REST ", access: read-only"), NULL, "-PUT /");
	EXPECT(TWO(REST ", access: read-only", AUDIT ", access: read-only"), NULL, "-PUT /");
	EXPECT(TWO(REST ", access: full", MCP ", rules: [allow: {method: ping}]"), NULL, "+POST /x",
	       "+POST /mcp " CALL("ping"), "-POST /mcp " CALL("x"), "-POST /mcp/ " CALL("x"));
	EXPECT(ONE(REST ", access: full, path: /a"), NULL, "+GET /a", "-GET /a/", "-GET /b");
}

static void a_job_cannot_shadow_the_platforms_entries(void **state)
{
	const char *platform =
		ONE(REST ", access: read-only, deny_rules: [{method: GET, path: /no}]");
	EXPECT("{}", platform, "+GET /", "-PUT /", "-GET /no");
	EXPECT(ONE(REST ", access: full, deny_rules: [{method: '*', path: '**'}]"), platform,
	       "+GET /", "-PUT /");
	EXPECT(ONE(REST ", access: full"), platform, "+PUT /", "-GET /no");
	EXPECT(ONE(AT ", tls: skip"), platform, "+PUT /", "-GET /no");
	EXPECT(ONE(MCP ", rules: [allow: {method: ping}]"), platform, "+GET /mcp");
	EXPECT(ONE(REST ", access: read-only"), ONE(AT), "+PUT /");
}

/* Another endpoint that would allow it, beside the first or in a job's own policy. */
static void what_a_deny_rule_could_match_is_allowed_by_no_other(void **state)
{
#define TOOLS                                                                                      \
	MCP ", mcp: {allow_all_known_mcp_methods: true}, "                                         \
	    "deny_rules: [{method: tools/call, tool: drop}]"
#define ANY_CALL AT ", protocol: json-rpc, rules: [allow: {method: '*'}]"
	static const char *const calls[] = {
		"+POST /mcp " NAMED("get"),
		"-POST /mcp " NAMED("drop"),
		"-POST /mcp " NAMED("drop "),
		"-POST /mcp " TOOL("{\"name\": \"get\", \"name\": \"drop\"}"),
		"-POST /mcp " TOOL("{\"name\": \"drop\", \"Name\": 1}"),
		"-POST /mcp " TOOL("{\"name\": \"drop\"}, \"more\": 1"),
		"-PUT /mcp " NAMED("drop"),
		"-UPGRADE /mcp",
		NULL,
	};
	expect(ONE(REST ", access: full"), ONE(TOOLS), calls);
	expect(ONE(AT), ONE(TOOLS), calls);
	expect(TWO(TOOLS, ANY_CALL), NULL, calls);
	EXPECT(ONE(REST ", access: full"), ONE(TOOLS), "+GET /mcp", "+POST /other x");

#define ADMIN REST ", access: read-only, deny_rules: [{method: '*', path: /a/admin}]"
#define SLASHES REST ", access: full, allow_encoded_slash: true"
	static const char *const paths[] = { "+GET /a%2Fb", "-GET /a%2Fadmin",
		                             "-GET /%2fa/%2Fadmin%2F", NULL };
	expect(ONE(SLASHES), ONE(ADMIN), paths);
	expect(TWO(ADMIN, SLASHES), NULL, paths);
}

static void the_platforms_deny_rules_hold_for_other_programs(void **state)
{
#define FOR_AGENT(endpoint) "{p: {endpoints: [{" endpoint "}], binaries: [path: /bin/agent]}}"
	EXPECT(ONE(REST ", access: full"), FOR_AGENT(ADMIN), "+PUT /a", "-GET /a/admin");
	EXPECT(ONE(AT ", tls: skip"), FOR_AGENT(ADMIN), "+PUT /a", "-GET /a/admin");
	EXPECT(ONE(AT), FOR_AGENT(TOOLS), "+POST /mcp " NAMED("get"), "-POST /mcp " NAMED("drop"));
	EXPECT("{}", FOR_AGENT(ADMIN), "-GET /a");
}

static void calls_are_judged_one_by_one(void **state)
{
	EXPECT(ONE(MCP ", rules: [allow: {method: initialize}, allow: {method: tools/call, tool: "
	               "get_*}],"
	               "deny_rules: [{method: tools/call, params: {name: get_key}}]"),
	       NULL, "+POST /mcp " CALL("initialize"), "-POST /mcp " CALL("tools/list"),
	       "+POST /mcp " NAMED("get_a"), "-POST /mcp " NAMED("put_a"),
	       "-POST /mcp " NAMED("get_\\u006bey"), "-POST /mcp " NAMED("get_ a"),
	       "-POST /mcp " NAMED("get_a\\u0000"), "-POST /mcp " CALL("tools/call"),
	       "-POST /mcp " TOOL("{\"name\": \"get_a\", \"Name\": \"put_a\"}"),
	       "-POST /mcp " TOOL("{\"name\": \"put_a\", \"name\": \"get_a\"}"),
	       "-POST /mcp " TOOL("{\"name\": \"get_a\"}, \"Method\": \"x\""),
	       "+POST /mcp " TOOL(
		       "{\"name\": \"get_a\", \"n\": [123456789012345678901, \"\\u0000\"]}"),
	       "+POST /mcp [" NAMED("get_a") "," NAMED("get_b") "]",
	       "-POST /mcp [" NAMED("get_a") "," NAMED("put_a") "]", "-POST /mcp []",
	       "-POST /mcp x", "-POST /mcp " NAMED("get_a") NAMED("put_a"), "-POST /mcp",
	       "-PUT /mcp " NAMED("get_a"),
	       "+POST /mcp {\"jsonrpc\": \"2.0\", \"id\": 1, \"result\": {}}",
	       "-POST /mcp {\"jsonrpc\": \"2.0\", \"result\": 1, \"method\": \"x\"}",
	       "+LISTEN /mcp", "-LISTEN /mcp " CALL("x"), "-GET /mcp", "-UPGRADE /mcp",
	       "+DELETE /mcp", "-DELETE /x");
	EXPECT(ONE(MCP ", mcp: {allow_all_known_mcp_methods: true, max_body_bytes: 80}, "
	               "rules: [allow: {tool: a}]"),
	       NULL, "+POST /mcp " CALL("prompts/list"), "+POST /mcp " NAMED("a"),
	       "-POST /mcp " NAMED("b"), "-POST /mcp [" NAMED("a") "," NAMED("a") "]");
	EXPECT(ONE(AT ", protocol: json-rpc, rules: [allow: {method: '*'}], "
	              "deny_rules: [method: drop]"),
	       NULL, "+POST / " CALL("a"), "-POST / [" CALL("a") "," CALL("drop") "]", "-LISTEN /",
	       "-DELETE /", "-POST / {\"jsonrpc\": \"2.0\", \"id\": 1, \"result\": {}}");
}

static void a_flow_needs_host_port_and_program(void **state)
{
	AUTO_NETWORK *network = network_of(
		"{e: {name: git, endpoints: [{host: A.Test., ports: [22, 443]}, {host: '*.b.test', "
		"port: 1},"
		"{host: '**.c.test', port: 1}, {host: '*-x.d.test', port: 1}, {port: 1, "
		"allowed_ips: "
		"[10.1.0.0/16]}], binaries: [path: /bin/git, path: /lib/*/x, path: /opt/**, "
		"path: '/srv/**/{a,b}', path: '/c\\d']}}",
		NULL);
	static const struct {
		const char *host;
		uint16_t port;
		const char *program, *cause;
	} cases[] = {
		{ "a.test", 22, "/bin/git", "" },
		{ "a.test", 80, "/bin/git", "host" },
		{ "x.a.test", 22, "/bin/git", "host" },
		{ "xa.test", 22, "/bin/git", "host" },
		{ "x.b.test", 1, "/lib/a/x", "" },
		{ "b.test", 1, "/bin/git", "host" },
		{ "y.x.b.test", 1, "/bin/git", "host" },
		{ "y.x.c.test", 1, "/opt/a/b", "" },
		{ "c.test", 1, "/bin/git", "host" },
		{ "us-x.d.test", 1, "/bin/git", "" },
		{ "a.us-x.d.test", 1, "/bin/git", "host" },
		{ "10.1.2.3", 1, "/bin/git", "" },
		{ "10.2.2.3", 1, "/bin/git", "host" },
		{ "a.test", 22, "/lib/a/b/x", "program" },
		{ "a.test", 22, "/srv/b", "" },
		{ "a.test", 22, "/c\\d", "" },
		{ "a.test", 22, "/bin/gitk", "program" },
		{ "a.test", 22, NULL, "program" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *programs[] = { "/bin/child", cases[i].program, NULL };
		enum network_handling handling;
		struct network_flow flow = { cases[i].host, cases[i].port, programs };
		struct network_verdict verdict = network_evaluate_flow(network, &flow, &handling);
		assert_string_equal(verdict.cause, cases[i].cause);
		assert_string_equal(verdict.rule,
		                    *verdict.cause == 'h' ? "network_policies" : "git");
	}
	assert_int_equal(network_evaluate_name(network, "x.b.test").action, NETWORK_ALLOW);
	assert_int_equal(network_evaluate_name(network, "other.test").action, NETWORK_DENY);
}

static void an_address_is_judged_by_its_scope(void **state)
{
	AUTO_NETWORK *exact = network_of(ONE(AT), NULL);
	AUTO_NETWORK *wild = network_of(ONE("host: '*.a.test', port: 443"), NULL);
	AUTO_NETWORK *listed = network_of(
		ONE("host: '*.a.test', port: 443, allowed_ips: [172.16.0.0/13, 'fd00::/8']"), NULL);
	static const char *const cases[][2] = {
		{ "++-", "::ffff:8.8.8.8" },
		{ "++-", "2001:db8::1" },
		{ "++-", "::ffff:172.32.0.0" },
		{ "+-+", "::ffff:172.23.255.255" },
		{ "+--", "::ffff:172.24.0.0" },
		{ "+--", "::ffff:10.0.0.1" },
		{ "+--", "::ffff:192.168.0.1" },
		{ "+--", "::ffff:100.64.0.1" },
		{ "+-+", "fd00::1" },
		{ "+--", "64:ff9b::10.0.0.1" },
		{ "---", "::ffff:127.9.0.1" },
		{ "---", "::ffff:0.0.0.0" },
		{ "---", "::ffff:169.254.1.1" },
		{ "---", "::ffff:224.0.0.1" },
		{ "---", "::" },
		{ "---", "::1" },
		{ "---", "fe80::1" },
		{ "---", "fd00:ec2::254" },
		{ "---", "64:ff9b::127.0.0.1" },
		{ "---", "2002:7f00:1::" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct sockaddr_in6 address = { .sin6_family = AF_INET6 };
		assert_int_equal(inet_pton(AF_INET6, cases[i][1], &address.sin6_addr), 1);
		for (size_t n = 0; n < 3; n++) {
			const struct network *network = n == 0 ? exact : n == 1 ? wild : listed;
			struct network_flow flow = { n ? "x.a.test" : "a.test", 443 };
			struct network_verdict verdict =
				network_evaluate_address(network, &flow, (void *)&address);
			if ("-~+"[verdict.action] != cases[i][0][n])
				fail_msg("%s under network %zu", cases[i][1], n);
		}
	}
	struct sockaddr_in loopback = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	assert_contains(network_evaluate_address(exact, &usual_flow, (void *)&loopback).reason,
	                "127.0.0.1");
}

static void a_host_has_one_spelling(void **state)
{
	static const char *const cases[][2] = {
		{ "A-b_c.Test.", "a-b_c.test" },
		{ "[2001:DB8:0::1]", "2001:db8::1" },
		{ "::ffff:1.2.3.4", "1.2.3.4" },
		{ "" },
		{ "." },
		{ "a..b" },
		{ "a.b.." },
		{ "a b" },
		{ "2130706433" },
		{ "0x7f.1" },
		{ "1.0X1" },
		{ "010.0.0.1" },
		{ "127.1" },
		{ "*.a.test" },
		{ "a.test:80" },
		{ "u@a.test" },
		{ "fe80::1%1" },
		{ "[a.test]" },
		{ "b\xc3\xbc.test" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char host[HOST_SIZE];
		assert_int_equal(host_normalize(cases[i][0], host, NULL),
		                 cases[i][1] ? 0 : -EINVAL);
		if (cases[i][1])
			assert_string_equal(host, cases[i][1]);
	}
}

static void the_ceiling_covers_all_that_a_pattern_matches(void **state)
{
	struct operator_network operator_network = { NETWORK_MODE_ALLOWLIST,
		                                     (char *[]){ "a.test", "*.b.test", "**.c.test",
		                                                 "*-x.d.test", NULL } };
	static const char *const cases[] = {
		"+a.test",      "-x.a.test",  "-*.a.test",    "+*.b.test",
		"+x*.b.test",   "-**.b.test", "-*.x.b.test",  "+**.c.test",
		"+**.x.c.test", "-*.d.test",  "+a*-x.d.test", "-*-x*.d.test",
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(operator_network_allows(&operator_network, cases[i] + 1),
		                 *cases[i] == '+');
	assert_false(operator_network_allows(&operator_network, NULL));
	operator_network.mode = NETWORK_MODE_BLOCKED;
	assert_false(operator_network_allows(&operator_network, "a.test"));
}

static void what_could_not_work_is_refused_with_its_cause(void **state)
{
	static const char *const cases[][2] = {
		{ ONE("port: 1"),
		  "p:2:36: network_policies.e.endpoints: the key 'host' is required" },
		{ ONE("host: a.test"), "'port' is required" },
		{ ONE(AT ", ports: [1]"), "not both" },
		{ ONE("host: a.test, port: 65536"), "not a port" },
		{ ONE("host: '*', port: 1"), "two labels" },
		{ ONE("host: '*.com', port: 1"), "two labels" },
		{ ONE("host: a.*.b.test, port: 1"), "first label" },
		{ ONE("host: a**.b.test, port: 1"), "whole first label" },
		{ ONE("host: 'https://a.test', port: 1"), "no scheme" },
		{ ONE("host: 127.0.0.1, port: 1"), "network.hosts" },
		{ ONE(AT ", allowed_ips: [0.0.0.0/0]"), "loopback" },
		{ ONE(AT ", allowed_ips: ['::/1']"), "loopback" },
		{ ONE(AT ", allowed_ips: [10.0.0.0/33]"), "not an address" },
		{ ONE(AT ", access: read-only"), "protocol: rest" },
		{ ONE(REST ", tls: skip, access: read-only"), "tls: skip" },
		{ ONE(REST), "'access' or 'rules'" },
		{ ONE(REST ", access: full, rules: [allow: {method: GET, path: /}]"), "not both" },
		{ ONE(REST ", rules: []"), "'rules' is empty" },
		{ ONE(REST ", rules: [{method: GET}]"), "known here: allow" },
		{ ONE(REST ", rules: [allow: {method: GET}]"), "'path'" },
		{ ONE(REST ", rules: [allow: {method: 'GET,PUT', path: /}]"), "one HTTP method" },
		{ ONE(REST ", rules: [allow: {method: GET, path: a}]"), "start it with '/'" },
		{ ONE(REST ", rules: [allow: {method: GET, path: '/a?b=c'}]"), "'query'" },
		{ ONE(REST ", rules: [allow: {method: GET, path: '/[a'}]"), "nothing closes" },
		{ ONE(REST ", rules: [allow: {method: GET, path: \"/\\n\"}]"), "control" },
		{ ONE(REST ", rules: [allow: {method: WEBSOCKET_TEXT, path: /}]"),
		  "not supported" },
		{ ONE(AT ", protocol: websocket, access: read-only"), "not supported" },
		{ ONE(REST ", rules: [allow: {method: GET, path: '*.json'}]"), "write '**'" },
		{ ONE(REST ", access: full, path: '*/a'"), "write '**'" },
		{ ONE("host: '{a,b}.c.test', port: 1"), "only letters" },
		{ ONE(AT ", protocol: json-rpc, rules: [allow: {method: '{a,b}'}]"), "pattern" },
		{ ONE(AT ", protocol: graphql"), "graphql is not supported" },
		{ ONE(AT ", credential_signing: sigv4"), "credential_signing: not supported" },
		{ ONE(AT ", request_body_credential_rewrite: true"), "not supported" },
		{ ONE(MCP ", access: full"), "'rules'" },
		{ ONE(MCP ", rules: [allow: {method: '*'}]"), "allow_all_known_mcp_methods" },
		{ ONE(MCP ", rules: [allow: {tool: a}]"), "method: tools/call" },
		{ ONE(MCP
		      ", rules: [allow: {method: tools/*}, allow: {method: tools/call, tool: a}]"),
		  "every tool" },
		{ ONE(MCP ", mcp: {strict_tool_names: false}, rules: [allow: {method: tools/call, "
		          "tool: a*}]"),
		  "strict" },
		{ ONE(AT ", protocol: json-rpc, rules: [allow: {method: a.*}]"), "pattern" },
		{ "{e: {endpoints: [], binaries: []}}", "'binaries' is empty" },
		{ "{e: {endpoints: [], binaries: [path: curl]}}", "absolute" },
		{ "{e: {endpoints: []}, e: {endpoints: []}}", "duplicate key 'e'" },
		{ "&a {e: *a}", "unknown key 'e'" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct policy *policy = NULL;
		assert_refused(parse(cases[i][0], &policy), &err, cases[i][1]);
	}
}

static void a_comma_is_quoted_or_in_braces(void **state)
{
#define ENDPOINT "\n e:\n  endpoints:\n  - host: a.test\n    protocol: rest\n    access: full\n"
#define DENY ENDPOINT "    port: 443\n    deny_rules:\n    - method: GET\n      path: "
	static const char *const refused[] = {
		ENDPOINT "    ports:\n    - 80, 443",
		ENDPOINT "    port: 443\n  binaries:\n  - path: /bin/a, /bin/b",
		DENY "/a, /b",
		DENY "/{a,b},/c",
		DENY "/\n      query:\n       q: a,b",
		DENY "/\n      query:\n       q:\n        any:\n        - a, b",
	};
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		struct policy *policy = NULL;
		assert_refused(parse(refused[i], &policy), &err, "one value with a comma");
	}
	EXPECT(DENY "/{a,b}\n  name: one, two", NULL, "-GET /a", "-GET /b", "+GET /c");
	EXPECT(DENY "'/a,b'", NULL, "-GET /a,b", "+GET /a");
}

static void repeat(struct buffer *out, const char *text, size_t count)
{
	while (count-- > 0)
		buffer_printf(out, "%s", text);
}

static void aliases_cannot_multiply_the_work(void **state)
{
	AUTO_BUFFER struct buffer text = { 0 };
	buffer_printf(&text,
	              "{e: {endpoints: [&e {" REST ", rules: [&r {allow: {method: GET, path: /}}");
	repeat(&text, ", *r", 255);
	buffer_printf(&text, "]}");
	repeat(&text, ", *e", 255);
	buffer_printf(&text, "]}}");
	struct policy *policy = NULL;
	assert_refused(parse(text.data, &policy), &err, "aliases");
}

static void a_body_has_a_limit_of_values(void **state)
{
	AUTO_NETWORK *network = network_of(
		ONE(MCP ", mcp: {allow_all_known_mcp_methods: true, max_body_bytes: 1M}"), NULL);
	for (int quoted = 0; quoted < 2; quoted++) {
		AUTO_BUFFER struct buffer line = { 0 };
		buffer_printf(&line,
		              "POST /mcp {\"jsonrpc\": \"2.0\", \"method\": \"a\", \"params\": [%s",
		              quoted ? "\"\\\"" : "");
		repeat(&line, "{},", 60000);
		buffer_printf(&line, "%s]}", quoted ? "\"" : "0");
		struct network_verdict verdict = judge(network, line.data);
		assert_int_equal(verdict.action, quoted ? NETWORK_ALLOW : NETWORK_DENY);
		assert_contains(verdict.reason, quoted ? "" : "100000 values");
	}
}

static void the_hash_follows_the_meaning(void **state)
{
	AUTO_POLICY *one = policy_of("{e: {name: e, endpoints: [{host: A.TEST, ports: [443], "
	                             "protocol: REST, tls: terminate, "
	                             "rules: [allow: {method: put, path: /}, allow: {method: POST, "
	                             "path: /, query: {a: b}}]}]},"
	                             "f: {endpoints: []}}");
	AUTO_POLICY *same = policy_of(ONE(
		AT ", protocol: rest, enforcement: enforce, rules: [allow: {method: POST, path: /, "
		   "query: {a: {any: [b]}}}, allow: {method: PUT, path: /}]"));
	AUTO_POLICY *other = policy_of(ONE(AT)), *none = policy_of("{}");
	assert_string_equal(one->hash, same->hash);
	assert_string_not_equal(one->hash, other->hash);
	assert_string_equal(none->hash, defaults->hash);
	assert_null(none->network);
}

static void targets_are_normalized_or_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "/", "/" },
		{ "//a///b/", "/a/b/" },
		{ "/%41%7e%2f%3a:", "/A~%2F%3A:" },
		{ "/\xc3\xa9\"?\xff=%zz/../;", "/%C3%A9%22?%FF=%zz/../;" },
		{ "/.../..a/.b", "/.../..a/.b" },
		{ "" },
		{ "*" },
		{ "a" },
		{ "/." },
		{ "/a/../b" },
		{ "/%2e%2E/" },
		{ "/.%2e?a" },
		{ "/a%2f..%2fb" },
		{ "/..%3bx/" },
		{ "/a;b" },
		{ "/a\\b" },
		{ "/%5c" },
		{ "/%00" },
		{ "/%0a" },
		{ "/%" },
		{ "/%4" },
		{ "/%zz" },
		{ "/a#b" },
		{ "/?a#b" },
		{ "/?\r" },
	};
	struct http_target target;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int rc = http_target_normalize(cases[i][0], strlen(cases[i][0]), &target, NULL);
		assert_string_equal(rc < 0 ? "refused" : target.text, cases[i][1] ?: "refused");
	}
	AUTO_BUFFER struct buffer text = { 0 };
	repeat(&text, "/a", HTTP_TARGET_MAX / 2 + 1);
	assert_int_equal(http_target_normalize(text.data, HTTP_TARGET_MAX, &target, NULL), 0);
	assert_int_equal(http_target_normalize(text.data, HTTP_TARGET_MAX + 1, &target, NULL),
	                 -ENAMETOOLONG);
}

/* As a server would, which decodes first. */
static void decode_path(const char *text, struct buffer *out)
{
	for (; *text && *text != '?'; text++) {
		char digits[3] = { 0 }, byte = *text;
		if (byte == '%') {
			memcpy(digits, text + 1, 2);
			byte = (char)strtol(digits, NULL, 16);
			text += 2;
		}
		if (byte != '/' || out->size == 0 || out->data[out->size - 1] != '/')
			buffer_append(out, &byte, 1);
	}
	buffer_printf(out, "/");
}

static void a_normalized_target_is_stable_and_stays_where_it_points(void **state)
{
	static const char *const pieces[] = {
		"/", "/", "/", ".",   ".",  "a",   "%2e", "%2E",  "%2f", "%25", "%", "2",
		"e", "?", ";", "%3b", "\\", "%5C", " ",   "\xff", "%61", "%3F", "#", "\n",
	};
	size_t accepted = 0;
	for (size_t round = 0; round < fuzz_rounds(100000); round++) {
		AUTO_BUFFER struct buffer text = { 0 }, before = { 0 }, after = { 0 };
		struct http_target target, again;
		buffer_printf(&text, "/");
		fuzz_assemble(&text, pieces, ARRAY_SIZE(pieces), 8);
		if (http_target_normalize(text.data, text.size, &target, NULL) < 0)
			continue;
		accepted++;
		assert_int_equal(
			http_target_normalize(target.text, strlen(target.text), &again, NULL), 0);
		assert_string_equal(again.text, target.text);
		assert_int_equal(target.path_size, strcspn(target.text, "?"));
		assert_null(strpbrk(target.text, " \n#\xff"));
		decode_path(text.data, &before);
		decode_path(target.text, &after);
		assert_string_equal(before.data, after.data);
		assert_false(strstr(after.data, "/../") || strstr(after.data, "/./") ||
		             strchr(after.data, '\\'));
	}
	assert_true(accepted > 10000);
}

static void mutate(struct buffer *text)
{
	static const char *const pieces[] = {
		"",
		"",
		"*",
		"[",
		"]",
		"{",
		"}",
		", ",
		"'",
		"\"",
		"~",
		"&a ",
		"*a",
		"\n",
		"\\",
		"%2F",
		"\xc3\xa9",
		"tls: skip, ",
		"path: /p, ",
		"tool: t, ",
		"method: '', ",
		"query: {q: ''}, ",
		"access: full, ",
	};
	const char *piece = PICK(pieces);
	size_t at = fuzz_below(text->size);
	if (fuzz_below(2)) /* where a key may start */
		at += strcspn(text->data + at, " {") + 1;
	at = MIN(at, text->size - 1);
	size_t removed = *piece ? 0 : strcspn(text->data + at, ",}") + fuzz_below(2);
	buffer_splice(text, at, MIN(removed, text->size - at - 1), piece, strlen(piece));
}

static void use(const struct policy *policy)
{
	AUTO_JSON json_t *description = policy_describe(policy);
	AUTO_FREE char *text = json_dumps(description, JSON_COMPACT);
	AUTO_POLICY *again = NULL;
	assert_succeeded(policy_parse("again", text, strlen(text), defaults, &again, &err), &err);
	assert_string_equal(again->hash, policy->hash);

	AUTO_BUFFER struct buffer words = { 0 }, warnings = { 0 }, line = { 0 };
	AUTO_NETWORK *network = NULL;
	assert_succeeded(policy_explain(policy, &words, &warnings, &err), &err);
	assert_succeeded(network_load(policy->network, &network, &err), &err);
	buffer_printf(&line, "[" NAMED("a") "," CALL("b") "]");
	mutate(&line);
	buffer_splice(&line, 0, 0, "POST /mcp?q=1 ", strlen("POST /mcp?q=1 "));
	struct network_verdict verdict = judge(network, line.data);
	assert_int_equal(verdict.action == NETWORK_ALLOW, !*verdict.cause);
}

static void a_damaged_policy_is_refused_or_reads_back_the_same(void **state)
{
	static const char *const seeds[] = {
		"{e: {name: n, binaries: [{path: /bin/**}], endpoints: [{" REST
		", rules: [{allow: {method: "
		"POST, path: '/m*', query: {q: {any: [a, b]}}}}], deny_rules: [{method: '*', path: "
		"/x}]}]}}",
		ONE(MCP ", mcp: {allow_all_known_mcp_methods: true, max_body_bytes: 1K}, rules: "
		        "[{allow: "
		        "{method: tools/call, tool: a}}], deny_rules: [{params: {name: b}}]"),
		TWO(AT ", protocol: json-rpc, rules: [{allow: {method: b}}]",
		    "host: '*.a.test', ports: [1, 2], allowed_ips: [10.0.0.0/8], protocol: tcp"),
	};
	size_t accepted = 0;
	for (size_t round = 0; round < fuzz_rounds(6000); round++) {
		AUTO_BUFFER struct buffer text = { 0 };
		AUTO_POLICY *policy = NULL;
		buffer_printf(&text, "%s", PICK(seeds));
		for (size_t left = 1 + fuzz_below(3); left > 0; left--)
			mutate(&text);
		if (parse(text.data, &policy) < 0) {
			assert_memory_equal(err.text, "p:", 2);
			continue;
		}
		accepted++;
		use(policy);
	}
	assert_true(accepted > 100);
}

static void a_suggestion_allows_what_was_denied_and_no_more(void **state)
{
	static const char *const allowed[] = {
		"PUT /a*/[b]'", "PUT /%22%3F", "GET /a%2Fb", "UPGRADE /ws", "POST /mcp " NAMED("t"),
	};
	const char *own = TWO(REST ", rules: [allow: {method: GET, path: /}]",
	                      MCP ", rules: [allow: {method: ping}]");
	AUTO_NETWORK *before = network_of(own, NULL);
	AUTO_JSON json_t *denials = json_pack(
		"[{s:s, s:s, s:s}, {s:s, s:s}, {s:s, s:s, s:i, s:s, s:s}]", "cause", "deny_rule",
		"host", "b.test", "reason", "x\nversion: 2", "cause", "host", "host", "*.b.test",
		"cause", "request", "host", "a.test", "port", 443, "method", "*", "path", "/");
	for (size_t i = 0; i < ARRAY_SIZE(allowed); i++) {
		struct network_verdict verdict = judge(before, allowed[i]);
		AUTO_FREE char *words = strdup(allowed[i]);
		char *rest = words, *method = strsep(&rest, " "), *path = strsep(&rest, " ");
		assert_int_equal(verdict.action, NETWORK_DENY);
		json_array_append_new(denials,
		                      json_pack("{s:s, s:i, s:s, s:s, s:s, s:s, s:s, s:s}", "host",
		                                "a.test", "port", 443, "binary", "/bin/x", "method",
		                                *method == 'U' ? "GET" : method, "path", path,
		                                "cause", verdict.cause, "call", verdict.call,
		                                "tool", verdict.tool));
	}
	AUTO_BUFFER struct buffer text = { 0 };
	assert_succeeded(
		policy_suggest(&(struct operator_network){ 0 }, NULL, denials, false, &text, &err),
		&err);
	AUTO_NETWORK *after = network_of(
		strstr(text.data, "network_policies:") + strlen("network_policies:"), NULL);
	assert_contains(text.data, "# Not suggested: b.test: x?version: 2\n");
	for (size_t i = 0; i < ARRAY_SIZE(allowed); i++)
		assert_int_equal(judge(after, allowed[i]).action, NETWORK_ALLOW);
	static const char *const denied[] = {
		"PUT /ax/[b]'", "PUT /a*/b'", "GET /a/b",
		"PUT /ws",      "DELETE /",   "POST /mcp " NAMED("u"),
	};
	for (size_t i = 0; i < ARRAY_SIZE(denied); i++)
		assert_int_equal(judge(after, denied[i]).action, NETWORK_DENY);
	assert_int_equal(network_evaluate_name(after, "x.b.test").action, NETWORK_DENY);
}

static void a_suggested_program_is_no_pattern(void **state)
{
	AUTO_JSON json_t *denials = json_pack("[{s:s, s:s, s:i, s:s}]", "cause", "host", "host",
	                                      "a.test", "port", 443, "binary", "/{a,b}\\c");
	AUTO_BUFFER struct buffer text = { 0 };
	assert_succeeded(
		policy_suggest(&(struct operator_network){ 0 }, NULL, denials, false, &text, &err),
		&err);
	AUTO_NETWORK *network = network_of(
		strstr(text.data, "network_policies:") + strlen("network_policies:"), NULL);
	static const char *const programs[] = { "+/{a,b}\\c", "-/a\\c", "-/ac", "-/{a,b}c" };
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		struct network_flow flow = { "a.test", 443,
			                     (const char *[]){ programs[i] + 1, NULL } };
		enum network_handling handling;
		assert_int_equal("-~+"[network_evaluate_flow(network, &flow, &handling).action],
		                 *programs[i]);
	}
}

static void github_can_be_read_and_not_written(void **state)
{
	AUTO_POLICY *policy = NULL;
	assert_succeeded(policy_choose("github-read", NULL, defaults, &policy, &err), &err);
	json_t *endpoints =
		json_object_get(json_object_get(policy->network, "github-read"), "endpoints");
	for (size_t i = 0; i < json_array_size(endpoints); i++) {
		json_t *host = json_object_get(json_array_get(endpoints, i), "host");
		if (strcmp(json_string_value(host), "github.com") == 0)
			json_string_set(host, usual_flow.host);
	}
	AUTO_FREE char *entries = json_dumps(policy->network, 0);
	EXPECT(entries, NULL, "+GET /o/r.git/info/refs?service=git-upload-pack",
	       "+POST /o/r.git/git-upload-pack", "-GET /o/r.git/info/refs?service=git-receive-pack",
	       "-POST /o/r.git/git-receive-pack", "-POST /o/r/create/main/git-upload-pack");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(access_names_methods),
		cmocka_unit_test(rules_match_method_path_and_query),
		cmocka_unit_test(deny_rules_win_however_a_request_is_spelled),
		cmocka_unit_test(a_pattern_allows_narrowly_and_denies_broadly),
		cmocka_unit_test(an_endpoints_path_grants_narrowly_and_denies_broadly),
		cmocka_unit_test(a_looser_endpoint_does_not_switch_off_a_stricter_one),
		cmocka_unit_test(a_job_cannot_shadow_the_platforms_entries),
		cmocka_unit_test(what_a_deny_rule_could_match_is_allowed_by_no_other),
		cmocka_unit_test(the_platforms_deny_rules_hold_for_other_programs),
		cmocka_unit_test(calls_are_judged_one_by_one),
		cmocka_unit_test(a_flow_needs_host_port_and_program),
		cmocka_unit_test(an_address_is_judged_by_its_scope),
		cmocka_unit_test(a_host_has_one_spelling),
		cmocka_unit_test(the_ceiling_covers_all_that_a_pattern_matches),
		cmocka_unit_test(what_could_not_work_is_refused_with_its_cause),
		cmocka_unit_test(a_comma_is_quoted_or_in_braces),
		cmocka_unit_test(aliases_cannot_multiply_the_work),
		cmocka_unit_test(a_body_has_a_limit_of_values),
		cmocka_unit_test(the_hash_follows_the_meaning),
		cmocka_unit_test(targets_are_normalized_or_refused),
		cmocka_unit_test(a_normalized_target_is_stable_and_stays_where_it_points),
		cmocka_unit_test(a_damaged_policy_is_refused_or_reads_back_the_same),
		cmocka_unit_test(a_suggestion_allows_what_was_denied_and_no_more),
		cmocka_unit_test(a_suggested_program_is_no_pattern),
		cmocka_unit_test(github_can_be_read_and_not_written),
	};
	if (policy_default(&defaults, NULL) < 0)
		return 1;
	int failed = cmocka_run_group_tests(tests, NULL, NULL);
	policy_free(defaults);
	return failed;
}
