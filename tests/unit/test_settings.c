#include <fcntl.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"
#include "runner/service/settings.h"
#include "tests/unit/unit.h"

#define AUTO_SETTINGS CLEANUP(settings_free)

/* Each test runs in a new directory, which is its store. */
static int enter_store(void **state)
{
	char *store = strdup("/tmp/jobfs-settings-XXXXXX");
	*state = store;
	return store && mkdtemp(store) ? chdir(store) : -1;
}

static int remove_store(void **state)
{
	AUTO_FREE char *store = *state;
	unlink("config.yaml");
	unlink("site.yaml");
	return rmdir(store);
}

static void write_file(const char *name, const char *text)
{
	AUTO_CLOSE int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	assert_int_equal(io_write_all(fd, text, strlen(text)), 0);
}

static struct settings load(const char *store, const char *text)
{
	if (text)
		write_file("config.yaml", text);
	struct error err;
	struct settings settings = { 0 };
	assert_succeeded(settings_load(store, &settings, &err), &err);
	return settings;
}

static void nothing_gives_the_defaults(void **state)
{
	static const char *const texts[] = {
		NULL,        "",          "\xef\xbb\xbf\r\n",
		"# later\n", "limits:\n", "default_policy: default.yaml",
	};
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		AUTO_SETTINGS struct settings settings = load(*state, texts[i]);
		assert_null(settings.mount_path);
		assert_null(settings.jobs_path);
		assert_int_equal(settings.mount_group, NO_GROUP);
		assert_int_equal(settings.control_group, NO_GROUP);
		assert_non_null(settings.default_policy);
		assert_int_equal(settings.ceilings.max_bytes, 0);
		assert_int_equal(settings.store_bytes, INT64_MAX);
		assert_int_equal(settings.log_bytes, 64 * MIB);
		assert_int_equal(settings.space_bytes, 10 * GIB);
		assert_int_equal(settings.jobs, 256);
		assert_int_equal(settings.retention, 0);
		assert_int_equal(settings.history_bytes, 10 * GIB);
		assert_false(settings.require_hard_landlock);
		assert_int_equal(settings.templates.count, 0);
		assert_string_equal(settings.ignore[0], ".git");
		assert_string_equal(settings.ignore[4], ".cache");
		assert_null(settings.ignore[5]);
	}
}

static void every_key_is_read(void **state)
{
	write_file("site.yaml", "version: 1\nartifacts: {max_files: 12}");
	AUTO_SETTINGS struct settings settings = load(
		*state,
		"mount: {path: /srv//jobfs/, group: 33, jobs_path: /jobs/}\n"
		"retention: 2h\n"
		"require_hard_landlock: true\n"
		"control: {group: 4242}\n"
		"default_policy: site.yaml\n"
		"limits: {max_bytes: 1K, max_file_bytes: 2K, max_files: 3, history_bytes: 8K,\n"
		"         store_bytes: 4K, log_bytes: 5K, jobs: 6, space_bytes: 7K}\n");
	assert_string_equal(settings.mount_path, "/srv/jobfs");
	assert_string_equal(settings.jobs_path, "/jobs");
	assert_int_equal(settings.mount_group, 33);
	assert_int_equal(settings.control_group, 4242);
	assert_true(settings.default_policy && settings.default_policy->limits.max_files == 12);
	assert_int_equal(settings.ceilings.max_bytes, KIB);
	assert_int_equal(settings.ceilings.max_file_bytes, 2 * KIB);
	assert_int_equal(settings.ceilings.max_files, 3);
	assert_int_equal(settings.store_bytes, 4 * KIB);
	assert_int_equal(settings.log_bytes, 5 * KIB);
	assert_int_equal(settings.jobs, 6);
	assert_int_equal(settings.space_bytes, 7 * KIB);
	assert_int_equal(settings.history_bytes, 8 * KIB);
	assert_true(settings.require_hard_landlock);
	assert_int_equal(settings.retention, 7200 * SECOND);

	AUTO_SETTINGS struct settings by_name = load(*state, "control: {group: root}");
	assert_int_equal(by_name.control_group, 0);
}

static void times_before_deletion_take_explicit_units(void **state)
{
	AUTO_SETTINGS struct settings settings = load(
		*state, "retention: 26w\nremote: {endpoint: 'http://h', bucket: b, grace: 6 MIN}\n"
			"limits: {timeout: 5m}");
	assert_int_equal(settings.retention, SECOND * 26 * 7 * 24 * 3600);
	assert_int_equal(settings.remote.grace, 360 * SECOND);
	assert_int_equal(settings.ceilings.timeout, 300 * SECOND);
}

static void a_comma_can_belong_to_an_item(void **state)
{
	AUTO_SETTINGS struct settings settings =
		load(*state, "artifacts:\n ignore:\n - 'a, b'\n"
	                     "templates:\n a:\n  secrets:\n  - A@a.test,b.test\n");
	assert_string_equal(settings.ignore[0], "a, b");
	assert_string_equal(settings.templates.items[0].secrets[0], "A@a.test,b.test");
}

static void ignore_replaces_the_default(void **state)
{
	AUTO_SETTINGS struct settings some = load(*state, "artifacts: {ignore: [target/, .git]}");
	assert_string_equal(some.ignore[0], "target");
	assert_string_equal(some.ignore[1], ".git");
	assert_null(some.ignore[2]);
	AUTO_SETTINGS struct settings none = load(*state, "artifacts: {ignore: []}");
	assert_null(none.ignore[0]);
}

static void templates_build_on_the_default_policy_wherever_it_stands(void **state)
{
	write_file("site.yaml", "version: 1\nartifacts: {max_files: 12}");
	AUTO_SETTINGS struct settings settings =
		load(*state, "templates:\n"
	                     "  host: {rootfs: /, inputs: [/srv/data/, '/a:b/c', '/a/b:c:d']}\n"
	                     "  image: {rootfs: /images//a.tar}\n"
	                     "  file: {policy: site.yaml, rootfs: /a}\n"
	                     "  ready: {rootfs: /a, policy: default}\n"
	                     "  empty:\n"
	                     "default_policy: site.yaml\n");
	assert_int_equal(settings.templates.count, 5);
	const struct job_template *items = settings.templates.items;
	assert_null(items[0].rootfs);
	assert_null(items[0].policy);
	static const char *const inputs[][2] = {
		{ "/srv/data", "/inputs/data" },
		{ "/a:b/c", "/inputs/c" },
		{ "/a/b:c", "/inputs/d" },
	};
	assert_int_equal(items[0].input_count, ARRAY_SIZE(inputs));
	for (size_t i = 0; i < ARRAY_SIZE(inputs); i++) {
		assert_string_equal(items[0].inputs[i].source, inputs[i][0]);
		assert_string_equal(items[0].inputs[i].target, inputs[i][1]);
	}
	assert_string_equal(items[1].rootfs, "/images/a.tar");
	for (size_t i = 1; i <= 3; i++) {
		assert_string_equal(items[i].policy->read_only[0], "/");
		assert_int_equal(items[i].policy->limits.max_files, i < 3 ? 12 : 200000);
	}
	assert_string_equal(items[4].name, "empty");
}

static void mistakes_are_located(void **state)
{
	static const char *const cases[][2] = {
		{ "\nmuont: {}", "/config.yaml:2:1: unknown key 'muont'" },
		{ "mount: {path: here}",
		  "/config.yaml:1:15: mount.path: 'here' is not an absolute" },
		{ "mount: {path: /}", "can't be a mount point" },
		{ "mount: {jobs_path: /}", "can't be a mount point" },
		{ "mount: {jobs_path: jobs}", "mount.jobs_path: 'jobs' is not an absolute" },
		{ "mount: {group: no-such-group}", "mount.group: there is no group" },
		{ "retention: 0d", "retention: must be more than 0" },
		{ "network: {mode: closed}", "network.mode: 'closed' is not one of" },
		{ "network: {allow: [a.test]}", "'allow' needs 'mode: allowlist'" },
		{ "network: {mode: allowlist, allow: ['a.test:443']}", "with no port" },
		{ "network: {hosts: {a.test: b.test}}",
		  "network.hosts.a.test: 'b.test' is not an" },
		{ "network: {hosts: {127.0.0.1: a.test}}", "write NAME: ADDRESS" },
		{ "network: {hosts: {a.test: '::1', A.test: '::1'}}", "duplicate key 'a.test'" },
		{ "network: {ca_file: /dev/null}", "network.ca_file: " },
		{ "platform_egress: {a: {endpoints: [{port: 1}]}}",
		  "platform_egress.a.endpoints: " },
		{ "retention: 6M", "'6M' could be minutes or months: write min for minutes" },
		{ "retention: 6 m", "minutes or months" },
		{ "retention: 30", "'30' has no unit" },
		{ "retention: 6mo", "such as 90s, 5min, 12h, 30d or 4w" },
		{ "retention: 9000w", "too large" },
		{ "remote: {grace: 1M}", "remote.grace: '1M' could be minutes or months" },
		{ "remote: {grace: 24}", "remote.grace: '24' has no unit" },
		{ "artifacts:\n ignore:\n - target, dist",
		  "3:4: artifacts.ignore: 'target, dist' is one value with a comma" },
		{ "artifacts:\n ignore:\n - {a,b}", "expected a single value" },
		{ "artifacts:\n ignore:\n - x{a,b}", "with a comma" },
		{ "artifacts:\n ignore:\n - target\n   - dist",
		  "'target - dist' is one value over several lines" },
		{ "network:\n allow:\n - a.test, b.test", "with a comma" },
		{ "templates:\n a:\n  inputs:\n  - /a,/b", "with a comma" },
		{ "templates:\n a:\n  secrets:\n  - A@a.test, B@b.test", "not to ' B@b.test'" },
		{ "retention: soon", "retention: 'soon'" },
		{ "limits: {space_bytes: 0}", "limits.space_bytes: must be more than 0" },
		{ "port_domain: localhost:80", "port_domain: 'localhost:80' is neither a name" },
		{ "port_domain: 127.0.0.1", "port_domain: '127.0.0.1' is neither" },
		{ "port_domain: '*.example'", "port_domain: '*.example' is neither" },
		{ "port_domain: https://a.example/b",
		  "port_domain: 'https://a.example/b' is neither" },
		{ "port_domain: http://a.example:65536", "is neither" },
		{ "limits: {timeout: 0}", "limits.timeout: must be more than 0" },
		{ "control: {group: no-such-group}", "there is no group 'no-such-group'" },
		{ "control: {group: 4294967295}", "there is no group" },
		{ "limits: {jobs: 0}", "limits.jobs: must be more than 0" },
		{ "limits: {history_bytes: 0}", "limits.history_bytes: must be more than 0" },
		{ "require_hard_landlock: hard", "'hard' is neither true nor false" },
		{ "artifacts: {ignore: .git}", "artifacts.ignore: expected a list" },
		{ "artifacts: {ignore: [a/b]}", "1:22: artifacts.ignore: 'a/b' is not a plain" },
		{ "artifacts: {ignore: ['*.pyc']}", "is not a plain name" },
		{ "artifacts: {ignore: [..]}", "is not a plain name" },
		{ "templates: [a]", "templates: expected names" },
		{ "templates: {a: /x}", "templates.a: expected 'key: value' lines" },
		{ "templates: {a: , a: }", "1:18: templates: duplicate key 'a'" },
		{ "templates: {../a: }", "'../a' is not a valid template name" },
		{ "templates: {a: {root: /}}", "templates.a: unknown key 'root'" },
		{ "templates: {a: {rootfs: a.tar}}",
		  "templates.a.rootfs: 'a.tar' is not an absolute" },
		{ "templates: {a: {inputs: [x]}}",
		  "1:26: templates.a.inputs: 'x' is not an absolute" },
		{ "templates: {a: {inputs: [/]}}", "'/' needs a name" },
		{ "templates: {a: {inputs: [/x/y, /y]}}", "would both be '/inputs/y'" },
		{ "templates: {a: {policy: gone}}",
		  "templates.a: policy: there is no policy 'gone'" },
		{ "templates: {a: {policy: site.yaml}}", "/site.yaml:1:10: version" },
		{ "templates: {a: {secrets: [A]}}", "templates.a.secrets: a secret is given as" },
		{ "default_policy: gone.yaml", "default_policy: there is no policy 'gone.yaml'" },
		{ "default_policy: site.yaml", "/site.yaml:1:10: version" },
	};
	write_file("site.yaml", "version: 3");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		write_file("config.yaml", cases[i][0]);
		struct error err;
		struct settings settings;
		assert_refused(settings_load(*state, &settings, &err), &err, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(nothing_gives_the_defaults, enter_store,
		                                remove_store),
		cmocka_unit_test_setup_teardown(every_key_is_read, enter_store, remove_store),
		cmocka_unit_test_setup_teardown(times_before_deletion_take_explicit_units,
		                                enter_store, remove_store),
		cmocka_unit_test_setup_teardown(a_comma_can_belong_to_an_item, enter_store,
		                                remove_store),
		cmocka_unit_test_setup_teardown(ignore_replaces_the_default, enter_store,
		                                remove_store),
		cmocka_unit_test_setup_teardown(
			templates_build_on_the_default_policy_wherever_it_stands, enter_store,
			remove_store),
		cmocka_unit_test_setup_teardown(mistakes_are_located, enter_store, remove_store),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
