#include <sys/socket.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"
#include "fs/base/map.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "tests/unit/unit.h"

static void sizes_are_parsed(void **state)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} good[] = {
		{ "0", 0 },
		{ "512K", 512 * KIB },
		{ "1.5MiB", 1536 * KIB },
		{ "50 mb", 50000000 },
		{ "9223372036854775807", INT64_MAX },
	};
	static const char *const bad[] = {
		"",         "-1",
		"K",        "1.",
		"1,5M",     "1e3",
		"1KK",      "9223372036854775808",
		"9000000T", "340282366920938463463374607431768211457", /* 2^128 + 1 */
	};
	uint64_t bytes = 0;
	struct error err;
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_succeeded(size_parse(good[i].text, &bytes, &err), &err);
		assert_int_equal(bytes, good[i].bytes);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_refused(size_parse(bad[i], &bytes, &err), &err, "size");
}

static void durations_and_counts_are_parsed(void **state)
{
	struct error err;
	int64_t duration = 0;
	assert_succeeded(duration_parse("90", &duration, &err), &err);
	assert_int_equal(duration, 90 * SECOND);
	assert_succeeded(duration_parse("0.5M", &duration, &err), &err);
	assert_int_equal(duration, 30 * SECOND);
	assert_succeeded(duration_parse("2min", &duration, &err), &err);
	assert_int_equal(duration, 120 * SECOND);
	assert_succeeded(duration_parse("1w", &duration, &err), &err);
	assert_int_equal(duration, 604800 * SECOND);
	assert_refused(duration_parse("40000d", &duration, &err), &err, "too large");

	uint64_t count = 0;
	assert_succeeded(count_parse("010", &count, &err), &err);
	assert_int_equal(count, 10);
	assert_refused(count_parse("1.5", &count, &err), &err, "not a count");
}

static void quantities_are_formatted(void **state)
{
	assert_string_equal(size_format(0).text, "0 B");
	assert_string_equal(size_format(1536).text, "1.5 KiB");
	assert_string_equal(size_format(10 * GIB).text, "10 GiB");
	assert_string_equal(duration_format(2500 * MILLISECOND).text, "2.5s");
	assert_string_equal(duration_format(-1).text, "0ms");
	assert_string_equal(time_format(86400 * SECOND + 250 * MILLISECOND).text,
	                    "1970-01-02T00:00:00.250Z");
}

static void text_is_made_safe(void **state)
{
	static const char *const cases[][3] = {
		/* bytes, for a terminal, as UTF-8 */
		{ "caf\xc3\xa9", "caf\xc3\xa9", "caf\xc3\xa9" },
		{ "a\nb\x1b[2J", "a\\nb\\x1b[2J", "a\nb\x1b[2J" },
		{ "\xc2\x9b", "\\xc2\\x9b", "\xc2\x9b" },
		{ "\xe2\x80\x8f", "\\xe2\\x80\\x8f", "\xe2\x80\x8f" },
		{ "x\xff", "x\\xff", "x\xef\xbf\xbd" },
		{ "\xc0\xaf", "\\xc0\\xaf", "\xef\xbf\xbd\xef\xbf\xbd" },
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80", "\xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_BUFFER struct buffer shown = { 0 }, valid = { 0 };
		assert_string_equal(text_for_terminal(&shown, cases[i][0]), cases[i][1]);
		assert_string_equal(text_as_utf8(&valid, cases[i][0]), cases[i][2]);
	}
}

static void hex_goes_both_ways(void **state)
{
	AUTO_BUFFER struct buffer hex = { 0 }, bytes = { 0 };
	assert_string_equal(text_hex(&hex, "\x01z\xff", 3), "017aff");
	assert_string_equal(text_unhex(&bytes, "017aff"), "\x01z\xff");
	assert_null(text_unhex(&bytes, "017"));
	assert_null(text_unhex(&bytes, "0g"));
}

static void every_byte_survives_json(void **state)
{
	char all[256] = { 0 };
	for (int i = 0; i < 255; i++)
		all[i] = (char)(i + 1);
	AUTO_JSON json_t *sent = wire_from_vector((const char *[]){ all, "", NULL });
	AUTO_FREE char *line = json_dumps(sent, 0);
	AUTO_JSON json_t *received = json_loads(line, 0, NULL);
	char **vector = wire_to_vector(received);
	assert_string_equal(vector[0], all);
	assert_string_equal(vector[1], "");
	assert_null(vector[2]);
	wire_vector_free(vector);

	AUTO_JSON json_t *not_bytes = json_string("\xe2\x82\xac");
	assert_null(wire_to_bytes(not_bytes));
}

static void descriptors_stay_with_their_message(void **state)
{
	int pair[2];
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
	AUTO_CLOSE int near = pair[0], far = pair[1];
	CLEANUP(wire_free) struct wire sender = { .fd = near };
	CLEANUP(wire_free) struct wire receiver = { .fd = far, .accepts_fds = true };
	struct error err;
	const struct wire_fds attached = { { STDERR_FILENO }, 1 };
	for (int i = 0; i < 4; i++)
		assert_succeeded(wire_send(&sender, json_pack("{s:i}", "n", i),
		                           i % 2 ? &attached : NULL, &err),
		                 &err);

	for (int i = 0; i < 4; i++) {
		AUTO_JSON json_t *message = NULL;
		CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
		assert_succeeded(wire_receive(&receiver, 0, &message, &fds, &err), &err);
		assert_int_equal(json_integer_value(json_object_get(message, "n")), i);
		assert_int_equal(fds.count, i % 2);
	}
}

static void a_timeout_loses_nothing(void **state)
{
	int pair[2];
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
	AUTO_CLOSE int near = pair[0], far = pair[1];
	CLEANUP(wire_free) struct wire wire = { .fd = far };
	AUTO_JSON json_t *message = NULL;
	assert_int_equal(io_write_all(near, "{\"a\":", 5), 0);
	assert_int_equal(wire_receive(&wire, 0, &message, NULL, NULL), -ETIMEDOUT);
	assert_int_equal(io_write_all(near, "1}\n[]\n", 6), 0);
	close_fd(&near);

	assert_int_equal(wire_receive(&wire, 0, &message, NULL, NULL), 0);
	assert_int_equal(json_integer_value(json_object_get(message, "a")), 1);
	assert_true(wire_has_message(&wire));
	assert_int_equal(wire_receive(&wire, 0, &message, NULL, NULL), -EBADMSG);
	assert_int_equal(wire_receive(&wire, NEVER, &message, NULL, NULL), -ECONNRESET);
}

static void errors_cross_the_wire(void **state)
{
	struct error sent, received;
	int rc = error_set(&sent, ENOENT, "open '%s'", "\xff");
	assert_int_equal(error_wrap(&sent, rc, "start"), -ENOENT);
	AUTO_JSON json_t *message = wire_from_error(&sent);
	assert_int_equal(wire_to_error(message, &received), -ENOENT);
	assert_string_equal(received.text, "start: open '\xff': No such file or directory");
	assert_int_equal(wire_to_error(NULL, &received), -EBADMSG);
}

static size_t count_with_hash(const struct map *map, uint64_t hash)
{
	size_t count = 0;
	for (struct map_link *link = map_find(map, hash); link; link = map_find_next(link))
		count++;
	return count;
}

static void a_map_keeps_its_items_as_it_grows(void **state)
{
	struct map_link links[1000];
	struct map map = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(links); i++)
		map_add(&map, &links[i], i / 2);
	for (uint64_t hash = 0; hash <= 500; hash++)
		assert_int_equal(count_with_hash(&map, hash), hash < 500 ? 2 : 0);

	size_t walked = 0;
	for (struct map_link *link = map_walk(&map, NULL), *next; link; link = next, walked++) {
		next = map_walk(&map, link);
		if ((link - links) % 2)
			map_remove(&map, link);
	}
	assert_int_equal(walked, 1000);
	assert_int_equal(map.count, 500);
	for (uint64_t hash = 0; hash < 500; hash++)
		assert_ptr_equal(map_find(&map, hash), &links[2 * hash]);
	map_free(&map);
}

static void paths_are_compared_by_component(void **state)
{
	assert_true(path_within("/a/b", "/a"));
	assert_true(path_within("/a", "/a"));
	assert_true(path_within("/a", "/"));
	assert_false(path_within("/ab", "/a"));
	assert_false(path_within("/", "/a"));
}

static void paths_are_walked_by_spelling(void **state)
{
	static const char *const walks[][3] = {
		{ "", "", "/" },
		{ "/", "a", "/a" },
		{ "//a/./b/", ".", "/a/b" },
		{ "/a/b", "../c", "/a/c" },
		{ "/a", "../../..", "/" },
		{ "/a", "/b", "/b" },
		{ "/a/..", ".../..b/.c", "/.../..b/.c" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(walks); i++) {
		AUTO_BUFFER struct buffer place = { 0 };
		assert_true(path_resolve_lexically(&place, walks[i][0]) &&
		            path_resolve_lexically(&place, walks[i][1]));
		assert_string_equal(buffer_text(&place), walks[i][2]);
	}
}

static void directories_are_made_with_their_parents(void **state)
{
	char top[] = "/tmp/jobfs-base-XXXXXX";
	assert_non_null(mkdtemp(top));
	assert_int_equal(chdir(top), 0);
	umask(022);
	assert_int_equal(path_make_directories("a//b/", 0711, NULL), 0);
	assert_int_equal(path_make_directories("a/b", 0700, NULL), 0);

	struct stat parent, last;
	assert_int_equal(stat("a", &parent) | stat("a/b", &last), 0);
	assert_int_equal(rmdir("a/b"), 0);
	assert_int_equal(rmdir("a"), 0);
	assert_int_equal(rmdir(top), 0);
	assert_int_equal(parent.st_mode & 0777, 0755);
	assert_int_equal(last.st_mode & 0777, 0711);
}

static void ids_are_safe_file_names(void **state)
{
	static const char *const bad[] = { "", "../x", ".x", "-x", "a/b", "a b", "caf\xc3\xa9" };
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(id_check("id", bad[i], NULL), -EINVAL);
	assert_int_equal(id_check("id", "Run-1.b_2", NULL), 0);

	char id[ID_MAX + 2] = { 0 };
	memset(id, 'a', ID_MAX);
	assert_int_equal(id_check("id", id, NULL), 0);
	id[ID_MAX] = 'a';
	assert_int_equal(id_check("id", id, NULL), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_are_parsed),
		cmocka_unit_test(durations_and_counts_are_parsed),
		cmocka_unit_test(quantities_are_formatted),
		cmocka_unit_test(text_is_made_safe),
		cmocka_unit_test(hex_goes_both_ways),
		cmocka_unit_test(every_byte_survives_json),
		cmocka_unit_test(descriptors_stay_with_their_message),
		cmocka_unit_test(a_timeout_loses_nothing),
		cmocka_unit_test(errors_cross_the_wire),
		cmocka_unit_test(a_map_keeps_its_items_as_it_grows),
		cmocka_unit_test(paths_are_compared_by_component),
		cmocka_unit_test(paths_are_walked_by_spelling),
		cmocka_unit_test(directories_are_made_with_their_parents),
		cmocka_unit_test(ids_are_safe_file_names),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
