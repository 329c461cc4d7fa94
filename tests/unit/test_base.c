#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"
#include "fs/base/map.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/base/worker.h"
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

struct test_worker {
	struct worker worker;
	sem_t began, may_end;
	int64_t next_due; /* what a round returns, if it is one of the first `repeats` */
	int repeats;
	int rounds;
	int64_t last_began_at;
};

/* A round lasts until the test lets it end, or stops the worker. */
static int64_t run_test_round(void *context)
{
	struct test_worker *test = context;
	test->last_began_at = clock_steady();
	sem_post(&test->began);
	while (sem_trywait(&test->may_end) < 0 && !worker_is_stopping(&test->worker))
		usleep(100);
	return test->rounds++ < test->repeats ? test->next_due : NEVER;
}

static void start_test_worker(struct test_worker *test, int64_t first_due)
{
	sem_init(&test->began, 0, 0);
	sem_init(&test->may_end, 0, 0);
	assert_int_equal(
		worker_start_at(&test->worker, "test", run_test_round, test, first_due, NULL), 0);
}

/* The deadline only turns a hang into a failure. */
static void expect_round(struct test_worker *test)
{
	struct timespec deadline = clock_timespec(clock_wall() + 60 * SECOND);
	assert_int_equal(sem_timedwait(&test->began, &deadline), 0);
}

static void a_worker_runs_the_rounds_that_it_asks_for(void **state)
{
	struct test_worker test = { .repeats = 2, .next_due = clock_steady() + 20 * MILLISECOND };
	start_test_worker(&test, 0);
	for (int i = 0; i < 3; i++) {
		expect_round(&test);
		assert_true(i == 0 || test.last_began_at >= test.next_due);
		sem_post(&test.may_end);
	}
	worker_stop(&test.worker);
	assert_int_equal(test.rounds, 3);
}

static void a_wake_during_a_round_is_not_lost(void **state)
{
	struct test_worker test = { 0 };
	start_test_worker(&test, 0);
	expect_round(&test);
	worker_wake_at(&test.worker, 0);
	sem_post(&test.may_end);
	expect_round(&test);
	worker_stop(&test.worker);
	assert_int_equal(test.rounds, 2);
}

static void the_earliest_wake_counts(void **state)
{
	struct test_worker test = { 0 };
	int64_t soon = clock_steady() + 20 * MILLISECOND, late = soon + 3600 * SECOND;
	start_test_worker(&test, late);
	worker_wake_at(&test.worker, soon);
	worker_wake_at(&test.worker, late);
	expect_round(&test);
	worker_stop(&test.worker);
	assert_true(test.last_began_at >= soon);
}

static void a_worker_waits_for_its_first_round(void **state)
{
	struct test_worker test = { 0 };
	start_test_worker(&test, NEVER);
	usleep(10000);
	worker_stop(&test.worker);
	assert_int_equal(test.rounds, 0);
}

static void stopping_lets_the_round_end_and_begins_no_other(void **state)
{
	struct test_worker test = { .repeats = 100 };
	start_test_worker(&test, 0);
	expect_round(&test);
	assert_false(worker_is_stopping(&test.worker));
	worker_stop(&test.worker);
	assert_int_equal(test.rounds, 1);
	worker_stop(&test.worker);

	struct worker never_started = { 0 };
	worker_stop(&never_started);
	assert_true(worker_is_stopping(&never_started));
}

static MUTEX(RANK_FILE) outer, second_outer;
static FAIR_MUTEX(RANK_VOLUME) inner;

static void skip_without_assertions(void)
{
#ifdef NDEBUG
	skip();
#endif
}

static void locks_in_order_are_tracked(void **state)
{
	skip_without_assertions();
	{
		HOLD(&outer);
		HOLD_FAIR(&inner);
		assert_true(lock_is_held(&outer.mutex) && lock_is_held(&inner.mutex));
		assert_false(lock_is_held(&second_outer.mutex));
	}
	assert_false(lock_is_held(&outer.mutex) || lock_is_held(&inner.mutex));

	/* Locks may be released in any order, which frees their ranks. */
	assert_true(mutex_try_lock(&second_outer));
	fair_lock(&inner);
	mutex_unlock(&second_outer);
	mutex_unlock(&inner);
	HOLD(&outer);
}

static void lock_lower_rank(void)
{
	HOLD_FAIR(&inner);
	HOLD(&outer);
}

static void lock_same_rank(void)
{
	HOLD(&outer);
	HOLD(&second_outer);
}

static void try_lower_rank(void)
{
	HOLD_FAIR(&inner);
	mutex_try_lock(&outer);
}

static void unlock_unheld(void)
{
	mutex_unlock(&outer);
}

static void a_lock_out_of_order_aborts(void **state)
{
	static void (*const mistakes[])(void) = { lock_lower_rank, lock_same_rank, try_lower_rank,
		                                  unlock_unheld };
	skip_without_assertions();
	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
		pid_t child = fork();
		assert_true(child >= 0);
		if (child == 0) {
			prctl(PR_SET_DUMPABLE, 0); /* Leaves no core file. */
			close(STDERR_FILENO);
			mistakes[i]();
			_exit(0);
		}
		int status = 0;
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_true(WIFSIGNALED(status));
		assert_int_equal(WTERMSIG(status), SIGABRT);
	}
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
		cmocka_unit_test(a_worker_runs_the_rounds_that_it_asks_for),
		cmocka_unit_test(a_wake_during_a_round_is_not_lost),
		cmocka_unit_test(the_earliest_wake_counts),
		cmocka_unit_test(a_worker_waits_for_its_first_round),
		cmocka_unit_test(stopping_lets_the_round_end_and_begins_no_other),
		cmocka_unit_test(locks_in_order_are_tracked),
		cmocka_unit_test(a_lock_out_of_order_aborts),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
