/* The tables of runner/spec, and a specification's encoding. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/wire.h"
#include "runner/spec/fields.h"
#include "tests/unit/unit.h"

#define AUTO_SPEC CLEANUP(job_spec_free)

static const char every_field[] =
	"{\"id\": \"a\", \"policy\": {\"name\": \"p\", \"text\": \"version: 1\"}, \"template\": "
	"\"t\","
	" \"grants\": [{\"source\": \"/\\u00ff\", \"target\": \"/b\", \"device\": 1, \"inode\": -2,"
	" \"kind\": 1}], \"input_jobs\": [\"j@1:n\"], \"from\": \"j\", \"spaces\": [\"s\", "
	"\"r:ro\"],"
	" \"env\": [\"A=hidden\"], \"secrets\": [\"T@example.test\"], \"secret_values\": "
	"[\"hidden\"],"
	" \"labels\": {\"k\": \"v\"}, \"tenant\": \"x\", \"workdir\": \"d\", \"tty\": true,"
	" \"limits\": {\"pids\": 5, \"timeout\": 0}, \"lifetime\": 7, \"trial\": true,"
	" \"fake_root\": true, \"image\": \"i\", \"writable_root\": false,"
	" \"user\": \"u\", \"login\": \"l\", \"artifacts_dir\": \"/w\", \"offline\": true, "
	"\"private_ports\": true}";

static void every_field_survives_encoding(void **state)
{
	struct error err;
	AUTO_JSON json_t *object = json_loads(every_field, 0, NULL);
	EACH_SPEC_FIELD (field)
		if (!json_object_get(object, field->key))
			fail_msg("every_field lacks %s", field->key);
	AUTO_SPEC struct job_spec spec = { 0 };
	assert_succeeded(job_spec_decode(object, SET_BY_DAEMON, &spec, &err), &err);
	assert_string_equal(spec.grants[0].source, "/\xff");
	AUTO_JSON json_t *again = job_spec_encode(&spec, 0);
	assert_true(json_equal(again, object));

	AUTO_JSON json_t *empty = job_spec_encode(&(struct job_spec){ 0 }, 0);
	assert_true(json_is_object(empty) && json_object_size(empty) == 0);
}

static void the_stored_form_has_no_value_of_a_variable_or_a_secret(void **state)
{
	struct error err;
	AUTO_JSON json_t *object = json_loads(every_field, 0, NULL);
	AUTO_SPEC struct job_spec spec = { 0 };
	assert_succeeded(job_spec_decode(object, SET_BY_DAEMON, &spec, &err), &err);
	AUTO_JSON json_t *stored = job_spec_encode(&spec, FIELD_SENSITIVE);
	AUTO_FREE char *text = json_dumps(stored, 0);
	assert_null(strstr(text, "hidden"));

	AUTO_SPEC struct job_spec loaded = { 0 };
	assert_succeeded(job_spec_decode(stored, SET_BY_DAEMON, &loaded, &err), &err);
	assert_string_equal(loaded.secrets[0], "T@example.test");
}

static int decode_one(const char *key, enum spec_setter setter)
{
	AUTO_JSON json_t *all = json_loads(every_field, 0, NULL);
	AUTO_JSON json_t *one = json_pack("{s:O}", key, json_object_get(all, key));
	AUTO_SPEC struct job_spec spec = { 0 };
	return job_spec_decode(one, setter, &spec, NULL);
}

static void a_caller_sets_only_its_own_fields(void **state)
{
	static const char *const host_only[] = { "grants", "secrets", "secret_values", "policy",
		                                 "tenant" };
	for (size_t i = 0; i < ARRAY_SIZE(host_only); i++) {
		assert_int_equal(decode_one(host_only[i], SET_BY_HOST), 0);
		assert_int_equal(decode_one(host_only[i], SET_BY_HTTP), -EPERM);
	}
	assert_int_equal(decode_one("fake_root", SET_BY_HOST), -EPERM);
	assert_int_equal(decode_one("workdir", SET_BY_HTTP), 0);
	EACH_SPEC_FIELD (field)
		assert_true(field->setter != SET_BY_HTTP ||
		            field->type->http_form != HTTP_FORM_NONE);
}

static void a_bad_value_is_refused_by_its_field(void **state)
{
	static const char *const texts[] = {
		"{\"id\": \"latest\"}",
		"{\"tenant\": \"../a\"}",
		"{\"env\": [\"A\"]}",
		"{\"user\": \"\"}",
		"{\"writable_root\": 1}",
		"{\"artifacts_dir\": \"work\"}",
		"{\"artifacts_dir\": \"/a/..\"}",
		"{\"artifacts_dir\": \"/proc/1\"}",
		"{\"spaces\": [\"a\", \"a:ro\"]}",
		"{\"limits\": {\"pids\": 0}}",
		"{\"limits\": {\"timeout\": -1}}",
		"{\"policy\": {\"text\": \"\"}}",
		"{\"grants\": [{\"source\": \"a\", \"target\": \"/a\"}]}",
		"{\"grants\": [{\"source\": \"/a\", \"target\": \"/a\", \"kind\": 2}]}",
		"{\"grants\": [{\"source\": \"/a\", \"target\": \"/a\", \"kind\": 3}]}",
	};
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		struct error err;
		AUTO_JSON json_t *object = json_loads(texts[i], 0, NULL);
		AUTO_SPEC struct job_spec spec = { 0 };
		assert_true(job_spec_decode(object, SET_BY_HOST, &spec, &err) < 0);
		const char *key = json_object_iter_key(json_object_iter(object));
		assert_memory_equal(err.text, key, strlen(key));
	}
}

static void ceilings_cap_the_policy_and_the_overrides(void **state)
{
	struct error err;
	AUTO_SPEC struct job_spec spec = { 0 };
	assert_succeeded(job_spec_apply_flag(&spec, "--timeout", "0", &err), &err);
	assert_succeeded(job_spec_apply_flag(&spec, "--idle-timeout", "0", &err), &err);
	assert_succeeded(job_spec_apply_flag(&spec, "--max-bytes", "2K", &err), &err);
	struct job_limits policy = {
		.max_bytes = 1, .max_files = 9, .timeout = 1, .idle_timeout = 1
	};
	struct job_limits ceilings = { .max_bytes = 3 * KIB,
		                       .max_files = 5,
		                       .timeout = SECOND,
		                       .memory_bytes = GIB,
		                       .pids = 100000 };
	struct job_limits wanted = { .max_bytes = 2 * KIB,
		                     .max_files = 5,
		                     .timeout = SECOND,
		                     .memory_bytes = GIB,
		                     .pids = SANDBOX_PIDS_DEFAULT };
	struct job_limits got = job_limits_resolve(&policy, &spec.limits, &ceilings);
	assert_memory_equal(&got, &wanted, sizeof(got));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_field_survives_encoding),
		cmocka_unit_test(the_stored_form_has_no_value_of_a_variable_or_a_secret),
		cmocka_unit_test(a_caller_sets_only_its_own_fields),
		cmocka_unit_test(a_bad_value_is_refused_by_its_field),
		cmocka_unit_test(ceilings_cap_the_policy_and_the_overrides),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
