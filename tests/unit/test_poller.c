/* Whatever becomes of a keeper, the next request finds a worker. An eventfd is the connection. */
#include <linux/fuse.h>
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"
#include "tests/unit/unit.h"

enum {
	CALLER = 7,
	TRIES_MAX = 100000,
	HUNG_SECONDS = 60,
};

static const char keeper, other;

struct scene {
	int connection;
	struct poller *poller;
};

static void take_request(struct scene *scene, struct fuse_in_header header)
{
	poller_note_request(scene->poller, &keeper, &(struct fuse_buf){ .mem = &header });
}

static void await_request(struct scene *scene, const void *worker)
{
	assert_int_equal(eventfd_write(scene->connection, 1), 0);
	assert_true(poller_wait_turn(scene->poller, worker));
	assert_int_equal(eventfd_read(scene->connection, &(eventfd_t){ 0 }), 0);
}

static int start_with_keeper(void **state)
{
	static struct scene scene;
	struct error err;
	alarm(HUNG_SECONDS);
	*state = &scene;
	scene.connection = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	assert_succeeded(poller_new(scene.connection, &scene.poller, &err), &err);
	for (int tries = 0; tries < TRIES_MAX; tries++) {
		await_request(&scene, &keeper);
		take_request(&scene,
		             (struct fuse_in_header){ .opcode = FUSE_LOOKUP, .pid = CALLER });
		if (poller_should_continue(scene.poller, &keeper, true))
			return 0;
	}
	return -1;
}

static int end(void **state)
{
	struct scene *scene = *state;
	poller_free(scene->poller);
	close_fd(&scene->connection);
	return 0;
}

static void a_keeper_that_is_held_up_is_replaced(void **state)
{
	struct scene *scene = *state;
	await_request(scene, &other);
	assert_false(poller_should_continue(scene->poller, &keeper, true));
}

static void a_keeper_with_no_work_goes_to_sleep(void **state)
{
	struct scene *scene = *state;
	while (poller_should_continue(scene->poller, &keeper, false))
		continue;
	await_request(scene, &other);
}

static void a_second_caller_gets_a_second_worker(void **state)
{
	struct scene *scene = *state;
	take_request(scene, (struct fuse_in_header){ .opcode = FUSE_LOOKUP, .pid = CALLER + 1 });
	assert_false(poller_should_continue(scene->poller, &keeper, true));
}

static void so_does_whatever_follows_a_large_write(void **state)
{
	struct scene *scene = *state;
	take_request(scene, (struct fuse_in_header){ MIB, FUSE_WRITE, .pid = CALLER });
	assert_false(poller_should_continue(scene->poller, &keeper, true));
}

static void a_stop_reaches_them_all(void **state)
{
	struct scene *scene = *state;
	poller_stop(scene->poller);
	assert_false(poller_should_continue(scene->poller, &keeper, true));
	assert_false(poller_wait_turn(scene->poller, &keeper));
	assert_false(poller_wait_turn(scene->poller, &other));
}

#define POLLER_TEST(name) cmocka_unit_test_setup_teardown(name, start_with_keeper, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		POLLER_TEST(a_keeper_that_is_held_up_is_replaced),
		POLLER_TEST(a_keeper_with_no_work_goes_to_sleep),
		POLLER_TEST(a_second_caller_gets_a_second_worker),
		POLLER_TEST(so_does_whatever_follows_a_large_write),
		POLLER_TEST(a_stop_reaches_them_all),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
