/* policy.c - fuzz targets for runner/policy: globs, request targets and a policy's YAML. */
#include "runner/policy/policy.h"

#include "fs/base/wire.h"
#include "runner/policy/network.h"
#include "runner/policy/pattern.h"
#include "runner/policy/target.h"
#include "tests/fuzz/targets.h"

/* The input is a pattern, a newline and a text. A pattern denies all that it would grant. */
void fuzz_pattern(const char *data, size_t size)
{
	const char *newline = memchr(data, '\n', size);
	if (!newline)
		return;
	AUTO_FREE char *pattern = fuzz_string(data, (size_t)(newline - data));
	const char *text = newline + 1;
	size_t text_size = size - (size_t)(text - data);
	struct error err;
	bool is_valid = pattern_check(pattern, &err) == 0;
	for (enum pattern_kind kind = PATTERN_NAME; kind <= PATTERN_PATH; kind++) {
		bool denies = pattern_matches_broadly(kind, pattern, text, text_size);
		if (pattern_matches(kind, pattern, text, text_size))
			REQUIRE(is_valid && denies);
	}
}

/* A normalized target is printable ASCII, can't climb, and normalizes to itself. */
void fuzz_target(const char *data, size_t size)
{
	static struct http_target first, second;
	struct error err;
	if (http_target_normalize(data, size, &first, &err) < 0)
		return;
	for (const char *byte = first.text; *byte; byte++)
		REQUIRE(*byte > ' ' && *byte < 0x7f);
	REQUIRE(first.text[0] == '/' && first.path_size == strcspn(first.text, "?"));
	REQUIRE(!memmem(first.text, first.path_size, "/../", 4));
	REQUIRE(!memmem(first.text, first.path_size, "//", 2));
	REQUIRE(http_target_normalize(first.text, strlen(first.text), &second, &err) == 0);
	REQUIRE(strcmp(first.text, second.text) == 0 &&
	        first.encoded_slash == second.encoded_slash);
}

/* The proxy can load any policy that is accepted, and its description parses to the same hash. */
void fuzz_policy(const char *data, size_t size)
{
	static struct policy *defaults;
	struct policy *policy, *again;
	struct error err;
	REQUIRE(defaults || policy_default(&defaults, &err) == 0);
	if (policy_parse("input", data, size, defaults, &policy, &err) < 0)
		return;

	struct network *network;
	REQUIRE(network_load(policy->network, &network, &err) == 0);
	network_unref(network);

	AUTO_JSON json_t *description = policy_describe(policy);
	AUTO_FREE char *text = json_dumps(description, 0);
	REQUIRE(text &&
	        policy_parse("description", text, strlen(text), defaults, &again, &err) == 0);
	REQUIRE(strcmp(policy->hash, again->hash) == 0);
	policy_free(again);
	policy_free(policy);
}
