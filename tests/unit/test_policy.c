#include <stdlib.h>

#include "fs/base/buffer.h"
#include "fs/base/clock.h"
#include "runner/policy/policy.h"
#include "tests/unit/unit.h"

#define V1 "version: 1\n"

static void release(struct policy **policy)
{
	policy_free(*policy);
}

#define AUTO_POLICY CLEANUP(release)

static int load_default(void **state)
{
	return policy_default((struct policy **)state, NULL);
}

static int free_default(void **state)
{
	policy_free(*state);
	return 0;
}

static struct policy *parse(const struct policy *defaults, const char *text)
{
	struct error err;
	struct policy *policy = NULL;
	assert_succeeded(policy_parse("p", text, strlen(text), defaults, &policy, &err), &err);
	return policy;
}

static void expect_refusal(const struct policy *defaults, const char *text, const char *words)
{
	struct error err;
	struct policy *policy = NULL;
	assert_refused(policy_parse("p", text, strlen(text), defaults, &policy, &err), &err, words);
	assert_null(policy);
}

static void assert_paths(char *const *paths, const char *expected)
{
	AUTO_BUFFER struct buffer joined = { 0 };
	for (; *paths; paths++)
		buffer_printf(&joined, "%s%s", joined.size ? " " : "", *paths);
	assert_string_equal(buffer_text(&joined), expected);
}

static void the_default_is_strict(void **state)
{
	const struct policy *policy = *state;
	assert_paths(policy->read_only, "/usr");
	assert_paths(policy->read_write, "");
	assert_false(policy->best_effort);
	assert_int_equal(policy->uid, 1000);
	assert_int_equal(policy->gid, 1000);
	assert_int_equal(policy->limits.max_bytes, 10 * GIB);
	assert_int_equal(policy->limits.max_file_bytes, INT64_MAX);
	assert_int_equal(policy->limits.max_files, 200000);
	assert_int_equal(policy->limits.scratch_bytes, 2 * GIB);
	assert_int_equal(policy->limits.timeout, 0);
	/* Stored jobs carry this hash, so it changes only when the policy does. */
	assert_string_equal(policy->hash,
	                    "5f8dfa8c76483b8c9d131a3651b960a115d35ec5dc6d64f437ca0f0bef493b5e");
}

static void only_a_file_overrides_an_images_choices(void **state)
{
	const struct policy *defaults = *state;
	assert_false(defaults->limits_paths || defaults->names_user);
	AUTO_POLICY struct policy *other =
		parse(defaults, "version: 1\nfilesystem_policy: {read_write: [/app]}");
	assert_false(other->limits_paths || other->names_user);

	AUTO_POLICY struct policy *file =
		parse(defaults, "version: 1\nfilesystem_policy: {read_only: [/usr]}\n"
	                        "process: {run_as_user: sandbox}");
	AUTO_POLICY struct policy *ready = NULL;
	AUTO_POLICY struct policy *limited = NULL;
	assert_int_equal(policy_choose("offline", NULL, file, &ready, NULL), 0);
	assert_int_equal(policy_with_limits(ready, &ready->limits, &limited, NULL), 0);
	assert_true(limited->limits_paths && limited->names_user);
	assert_string_equal(file->hash, defaults->hash);
}

static void an_unknown_name_lists_the_known(void **state)
{
	struct error err;
	struct policy *policy = NULL;
	assert_refused(policy_choose("lax", NULL, NULL, &policy, &err), &err, "(default, offline");
	assert_int_equal(err.code, ENOENT);
}

static void every_field_is_read(void **state)
{
	AUTO_POLICY struct policy *policy =
		parse(*state, V1 "filesystem_policy:\n"
	                         "  read_only: [/usr/, //opt/./a, /usr, /]\n"
	                         "  read_write: [/work]\n"
	                         "  include_workdir: false\n"
	                         "landlock: {compatibility: best_effort}\n"
	                         "process: {run_as_user: 4294967294, run_as_group: '7'}\n"
	                         "artifacts: {max_bytes: 50MB, max_file_bytes: 1K, max_files: 3}\n"
	                         "limits: {scratch: 1.5MiB, timeout: 5m}\n");
	assert_paths(policy->read_only, "/ /opt/a /usr");
	assert_paths(policy->read_write, "/work");
	assert_false(policy->include_workdir);
	assert_false(policy->inherits_read_only);
	assert_true(policy->best_effort);
	assert_int_equal(policy->uid, 4294967294);
	assert_int_equal(policy->gid, 7);
	assert_int_equal(policy->limits.max_bytes, 50000000);
	assert_int_equal(policy->limits.max_file_bytes, KIB);
	assert_int_equal(policy->limits.max_files, 3);
	assert_int_equal(policy->limits.scratch_bytes, 1536 * KIB);
	assert_int_equal(policy->limits.timeout, 300 * SECOND);
}

static void what_is_left_out_is_inherited(void **state)
{
	AUTO_POLICY struct policy *operator_network = parse(
		*state, V1 "filesystem_policy: {read_only: [/usr, /opt]}\nlimits: {timeout: 9}");
	AUTO_POLICY struct policy *plain = parse(operator_network, V1 "limits: {scratch: 1M}");
	assert_true(plain->inherits_read_only);
	assert_paths(plain->read_only, "/opt /usr");
	assert_int_equal(plain->limits.timeout, 9 * SECOND);

	AUTO_POLICY struct policy *others =
		parse(operator_network,
	              V1 "filesystem_policy: {include_workdir: false, read_write: [/a]}");
	assert_true(others->inherits_read_only);
	assert_paths(others->read_only, "/opt /usr");

	AUTO_POLICY struct policy *emptied =
		parse(operator_network, V1 "filesystem_policy:\n read_only:\n#  - /a");
	assert_false(emptied->inherits_read_only);
	assert_paths(emptied->read_only, "");
}

static void extensions_are_spelled_one_way(void **state)
{
	AUTO_POLICY struct policy *operator_network =
		parse(*state, V1 "artifacts: {allow_extensions: [PNG, .tar.gz, '*.csv', .png]}");
	AUTO_POLICY struct policy *heir = parse(operator_network, V1);
	AUTO_POLICY struct policy *open =
		parse(operator_network, V1 "artifacts: {allow_extensions: []}");
	assert_paths(heir->allow_extensions, ".csv .png .tar.gz");
	assert_null(open->allow_extensions);
}

static void an_override_equals_the_same_in_a_file(void **state)
{
	struct error err;
	AUTO_POLICY struct policy *base = parse(
		*state, V1 "artifacts: {allow_extensions: [a]}\nlimits: {timeout: 9, pids: 2}");
	AUTO_POLICY struct policy *same = NULL, *other = NULL;
	assert_succeeded(policy_with_limits(base, &base->limits, &same, &err), &err);
	assert_string_equal(same->hash, base->hash);
	assert_true(same->inherits_read_only);

	struct job_limits all = { .max_bytes = 1,
		                  .max_file_bytes = 2,
		                  .max_files = 3,
		                  .memory_bytes = 4,
		                  .millicpus = 500,
		                  .pids = 6,
		                  .scratch_bytes = 7,
		                  .idle_timeout = 8 * SECOND };
	assert_succeeded(policy_with_limits(base, &all, &other, &err), &err);
	AUTO_POLICY struct policy *written =
		parse(base, V1 "artifacts: {max_bytes: 1, max_file_bytes: 2, max_files: 3}\n"
	                       "limits: {memory: 4, cpus: 0.5, pids: 6, scratch: 7, timeout: 0,\n"
	                       "         idle_timeout: 8}");
	assert_string_equal(other->hash, written->hash);
}

/* Hashes are stored with jobs, so no change to the table of limits may change this one. */
static void the_hash_of_every_limit_is_that_of_the_first_release(void **state)
{
	AUTO_POLICY struct policy *policy = parse(
		*state,
		V1 "filesystem_policy: {read_only: [/a], read_write: [], include_workdir: true}\n"
		   "landlock: {compatibility: hard_requirement}\n"
		   "artifacts: {max_bytes: 1, max_file_bytes: 2, max_files: 3,\n"
		   "            allow_extensions: [a]}\n"
		   "limits: {memory: 4, cpus: 0.5, pids: 6, scratch: 7, timeout: 0,\n"
		   "         idle_timeout: 8}");
	assert_string_equal(policy->hash,
	                    "98ddd2b5809cd42de9312f4d5b11cf615bca9481d8f223c7019d94ad39583fb8");
}

static void a_description_parses_to_the_same_hash(void **state)
{
	static const char *const texts[] = {
		V1,
		V1 "filesystem_policy: {read_only: [], read_write: [\"/caf\xc3\xa9 \\\"\\n\"]}",
		V1
		"filesystem_policy: {include_workdir: false}\nprocess: {run_as_user: 4294967294}",
		V1 "landlock: {compatibility: best_effort}",
		V1 "artifacts: {max_file_bytes: 1000001, allow_extensions: [csv, '1']}",
		V1 "limits: {memory: 1.1G, cpus: 0.3, pids: 7, timeout: 0.000000001, idle_timeout: "
		   "1.5}",
		V1 "limits: {cpus: 99999.999, timeout: 30d}",
	};
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		AUTO_POLICY struct policy *policy = parse(*state, texts[i]);
		json_t *description = policy_describe(policy);
		char *text = json_dumps(description, JSON_REAL_PRECISION(15));
		AUTO_POLICY struct policy *again = parse(*state, text);
		assert_string_equal(again->hash, policy->hash);
		free(text);
		json_decref(description);
	}
}

static void spelling_leaves_the_hash_alone(void **state)
{
	static const char *const texts[] = {
		V1,
		"\xef\xbb\xbfversion: 1\r\n\r\nlimits:\r\n  scratch: 2048 mib\r\n",
		"---\n" V1 "...\n---\n",
		"{\"version\": 1, \"filesystem_policy\": {\"read_only\": [\"/usr/\", \"/usr\"]}}",
		V1 "landlock: {compatibility: Hard_Requirement}\nprocess:\n",
		V1 "process: {run_as_user: &id 1000, run_as_group: *id}",
		V1 "network_policies: {}\nnetwork_middlewares:\nartifacts: {allow_extensions: []}",
	};
	const struct policy *defaults = *state;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		AUTO_POLICY struct policy *policy = parse(defaults, texts[i]);
		assert_string_equal(policy->hash, defaults->hash);
	}
}

static void each_value_changes_the_hash(void **state)
{
	static const char *const texts[] = {
		V1,
		V1 "filesystem_policy: {read_only: [/usr, /a]}",
		V1 "filesystem_policy: {read_write: [/a]}",
		V1 "filesystem_policy: {include_workdir: false}",
		V1 "landlock: {compatibility: best_effort}",
		V1 "process: {run_as_user: 5}",
		V1 "process: {run_as_group: 5}",
		V1 "artifacts: {max_bytes: 5}",
		V1 "artifacts: {max_file_bytes: 5}",
		V1 "artifacts: {max_files: 5}",
		V1 "limits: {scratch: 5}",
		V1 "limits: {timeout: 5}",
		V1 "limits: {idle_timeout: 5}",
		V1 "limits: {memory: 5}",
		V1 "limits: {cpus: 5}",
		V1 "limits: {pids: 5}",
		V1 "artifacts: {allow_extensions: [a]}",
	};
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		AUTO_POLICY struct policy *policy = parse(*state, texts[i]);
		for (size_t j = 0; j < i; j++) {
			AUTO_POLICY struct policy *other = parse(*state, texts[j]);
			assert_string_not_equal(policy->hash, other->hash);
		}
	}
}

static void mistakes_are_located(void **state)
{
	static const char *const cases[][2] = {
		{ "", "p:1:1: the key 'version' is required" },
		{ "version: 2", "p:1:10: version: '2' is not supported" },
		{ "just words", "p:1:1: expected 'key: value'" },
		{ V1 "limitz: {}", "p:2:1: unknown key 'limitz'" },
		{ V1 "Limits: {}", "p:2:1: unknown key 'Limits': write it in lower case" },
		{ V1 "limits:\n  timeout: 1\n  timeout: 2",
		  "p:4:3: limits: duplicate key 'timeout'" },
		{ V1 "limits:\n\ttimeout: 1", "p:3:1: YAML allows no tab" },
		{ V1 "limits:\xc2\xa0{}", "p:2:8: a no-break space" },
		{ "version:\xc2\xa0"
		  "1",
		  "p:1:1: a no-break space" },
		{ V1 "limits: {timeout: soon}",
		  "p:2:19: limits.timeout: 'soon' is not a duration" },
		{ V1 "limits: {timeout: }", "limits.timeout: the value is missing" },
		{ V1 "limits: {timeout: [1]}", "expected a single value, not a list" },
		{ V1 "limits: {cpus: 0.001}", "the least is 0.01" },
		{ V1 "limits: {cpus: 500m}", "limits.cpus: '500m' is not a number of CPUs" },
		{ V1 "limits: {pids: 0}", "limits.pids: must be more than 0" },
		{ V1 "artifacts: {allow_extensions: ['csv, png']}", "is not one extension" },
		{ V1 "artifacts: {allow_extensions: ['*']}", "is not one extension" },
		{ V1 "artifacts: {allow_extensions: [.]}", "is not one extension" },
		{ V1 "limits: {scratch: 0}", "limits.scratch: must be more than 0" },
		{ V1 "limits: {timeout: 1", "p:3:1: did not find expected ',' or '}'" },
		{ V1 "limits: !include other.yaml", "p:2:9: YAML tags are not supported" },
		{ V1 "limits: &self {timeout: *self}", "expected a single value, not keys" },
		{ V1 "# caf\xe9 au lait\n", "p:2:7: not UTF-8" },
		{ V1 "---\n" V1, "p:2:1: a second YAML document" },
		{ V1 "landlock: {compatibility: maybe}", "'maybe' is neither" },
		{ V1 "process: {run_as_user: root}", "never root" },
		{ V1 "process: {run_as_user: 0}", "never root" },
		{ V1 "process: {run_as_group: 4294967295}", "never root" },
		{ V1 "filesystem_policy: {include_workdir: 1}", "neither true nor false" },
		{ V1 "filesystem_policy: {read_only: /usr}", "expected a list" },
		{ V1 "filesystem_policy: {read_only: [/a, b]}",
		  "p:2:37: filesystem_policy.read_only: 'b'" },
		{ V1 "filesystem_policy: {read_only: [/a/../b]}", "may not contain '..'" },
		{ V1 "filesystem_policy: {read_only: [\"/a\\0/b\"]}", "NUL" },
		{ V1 "filesystem_policy: {read_write: [//.]}", "'/' may not be writable" },
		{ V1 "filesystem_policy: {read_write: [/usr]}", "both read_only and read_write" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_refusal(*state, cases[i][0], cases[i][1]);
}

static void what_cannot_be_enforced_is_refused(void **state)
{
	static const char *const cases[][2] = {
		{ V1 "network_policies:\n  a: {}", "p:3:6: network_policies.a: the key" },
		{ V1 "network_middlewares: {a: {}}", "network_middlewares: not supported" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_refusal(*state, cases[i][0], cases[i][1]);
}

static void size_has_limits(void **state)
{
	static const struct {
		const char *start, *repeated;
		size_t times;
		const char *words;
	} cases[] = {
		{ V1, "#", POLICY_BYTES_MAX, "larger than the limit of 1 MiB" },
		{ V1 "limits: ", "[", 500000, "deeper than the limit of 32" },
		{ V1 "limits:\n- &a b\n", "- *a\n", 10000, "than the limit of 10000" },
		{ V1 "filesystem_policy:\n read_only:\n", " - /a\n", 257, "than the limit of 256" },
		{ V1 "filesystem_policy:\n read_only:\n - ", "/a", 2048,
		  "the limit of 4095 bytes" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_BUFFER struct buffer text = { 0 };
		buffer_printf(&text, "%s", cases[i].start);
		for (size_t n = 0; n < cases[i].times; n++)
			buffer_append(&text, cases[i].repeated, strlen(cases[i].repeated));
		expect_refusal(*state, buffer_text(&text), cases[i].words);
	}
}

static void the_two_lists_share_their_limit(void **state)
{
	AUTO_BUFFER struct buffer text = { 0 };
	buffer_printf(&text, V1 "filesystem_policy:\n read_only: [/usr]\n read_write:\n");
	for (int i = 0; i < 255; i++)
		buffer_printf(&text, " - /%d\n", i);
	policy_free(parse(*state, buffer_text(&text)));
	buffer_printf(&text, " - /one-more\n");
	expect_refusal(*state, buffer_text(&text), "more paths than the limit of 256");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_default_is_strict),
		cmocka_unit_test(only_a_file_overrides_an_images_choices),
		cmocka_unit_test(an_unknown_name_lists_the_known),
		cmocka_unit_test(every_field_is_read),
		cmocka_unit_test(what_is_left_out_is_inherited),
		cmocka_unit_test(extensions_are_spelled_one_way),
		cmocka_unit_test(an_override_equals_the_same_in_a_file),
		cmocka_unit_test(the_hash_of_every_limit_is_that_of_the_first_release),
		cmocka_unit_test(a_description_parses_to_the_same_hash),
		cmocka_unit_test(spelling_leaves_the_hash_alone),
		cmocka_unit_test(each_value_changes_the_hash),
		cmocka_unit_test(mistakes_are_located),
		cmocka_unit_test(what_cannot_be_enforced_is_refused),
		cmocka_unit_test(size_has_limits),
		cmocka_unit_test(the_two_lists_share_their_limit),
	};
	return cmocka_run_group_tests(tests, load_default, free_default);
}
