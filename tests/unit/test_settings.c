#include <fcntl.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"
#include "tests/unit/unit.h"
#include "tools/jobfsd/settings.h"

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
		assert_int_equal(settings.max_bytes, INT64_MAX);
		assert_int_equal(settings.store_bytes, INT64_MAX);
		assert_int_equal(settings.log_bytes, 64 * MIB);
		assert_int_equal(settings.space_bytes, 10 * GIB);
		assert_int_equal(settings.jobs, 256);
		assert_int_equal(settings.retention, 0);
	}
}

static void every_key_is_read(void **state)
{
	write_file("site.yaml", "version: 1\nartifacts: {max_files: 12}");
	AUTO_SETTINGS struct settings settings = load(
		*state, "mount: {path: /srv//jobfs/, group: 33, jobs_path: /jobs/}\n"
			"retention: 2h\n"
			"control: {group: 4242}\n"
			"default_policy: site.yaml\n"
			"limits: {max_bytes: 1K, max_file_bytes: 2K, max_files: 3,\n"
			"         store_bytes: 4K, log_bytes: 5K, jobs: 6, space_bytes: 7K}\n");
	assert_string_equal(settings.mount_path, "/srv/jobfs");
	assert_string_equal(settings.jobs_path, "/jobs");
	assert_int_equal(settings.mount_group, 33);
	assert_int_equal(settings.control_group, 4242);
	assert_true(settings.default_policy && settings.default_policy->max_files == 12);
	assert_int_equal(settings.max_bytes, KIB);
	assert_int_equal(settings.max_file_bytes, 2 * KIB);
	assert_int_equal(settings.max_files, 3);
	assert_int_equal(settings.store_bytes, 4 * KIB);
	assert_int_equal(settings.log_bytes, 5 * KIB);
	assert_int_equal(settings.jobs, 6);
	assert_int_equal(settings.space_bytes, 7 * KIB);
	assert_int_equal(settings.retention, 7200 * SECOND);

	AUTO_SETTINGS struct settings by_name = load(*state, "control: {group: root}");
	assert_int_equal(by_name.control_group, 0);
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
		{ "retention: soon", "retention: 'soon'" },
		{ "limits: {space_bytes: 0}", "limits.space_bytes: must be more than 0" },
		{ "listen: 127.0.0.1:8750", "listen: not supported by this version" },
		{ "control: {group: no-such-group}", "there is no group 'no-such-group'" },
		{ "control: {group: 4294967295}", "there is no group" },
		{ "limits: {jobs: 0}", "limits.jobs: must be more than 0" },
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
		cmocka_unit_test_setup_teardown(mistakes_are_located, enter_store, remove_store),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
