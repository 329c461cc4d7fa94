/* Whatever becomes of the polling thread, the next request finds a thread. An eventfd stands in for
 * the FUSE connection. */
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

static const char owner, other;

struct poller_fixture {
	int connection;
	struct poller *poller;
};

static void take_request(struct poller_fixture *fixture, struct fuse_in_header header)
{
	poller_note_request(fixture->poller, &owner, &(struct fuse_buf){ .mem = &header });
}

static void wait_for_request(struct poller_fixture *fixture, const void *thread)
{
	assert_int_equal(eventfd_write(fixture->connection, 1), 0);
	assert_true(poller_wait_turn(fixture->poller, thread));
	assert_int_equal(eventfd_read(fixture->connection, &(eventfd_t){ 0 }), 0);
}

static int start_with_owner(void **state)
{
	static struct poller_fixture fixture;
	struct error err;
	alarm(HUNG_SECONDS);
	*state = &fixture;
	fixture.connection = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	assert_succeeded(poller_new(fixture.connection, &fixture.poller, &err), &err);
	for (int tries = 0; tries < TRIES_MAX; tries++) {
		wait_for_request(&fixture, &owner);
		take_request(&fixture,
		             (struct fuse_in_header){ .opcode = FUSE_LOOKUP, .pid = CALLER });
		if (poller_should_continue(fixture.poller, &owner, true))
			return 0;
	}
	return -1;
}

static int end(void **state)
{
	struct poller_fixture *fixture = *state;
	poller_free(fixture->poller);
	close_fd(&fixture->connection);
	return 0;
}

static void an_owner_that_stalls_is_replaced(void **state)
{
	struct poller_fixture *fixture = *state;
	wait_for_request(fixture, &other);
	assert_false(poller_should_continue(fixture->poller, &owner, true));
}

static void an_owner_with_no_work_goes_to_sleep(void **state)
{
	struct poller_fixture *fixture = *state;
	while (poller_should_continue(fixture->poller, &owner, false))
		continue;
	wait_for_request(fixture, &other);
}

static void a_second_caller_gets_a_second_thread(void **state)
{
	struct poller_fixture *fixture = *state;
	take_request(fixture, (struct fuse_in_header){ .opcode = FUSE_LOOKUP, .pid = CALLER + 1 });
	assert_false(poller_should_continue(fixture->poller, &owner, true));
}

static void a_large_write_ends_the_polling(void **state)
{
	struct poller_fixture *fixture = *state;
	take_request(fixture, (struct fuse_in_header){ MIB, FUSE_WRITE, .pid = CALLER });
	assert_false(poller_should_continue(fixture->poller, &owner, true));
}

static void a_stop_reaches_every_thread(void **state)
{
	struct poller_fixture *fixture = *state;
	poller_stop(fixture->poller);
	assert_false(poller_should_continue(fixture->poller, &owner, true));
	assert_false(poller_wait_turn(fixture->poller, &owner));
	assert_false(poller_wait_turn(fixture->poller, &other));
}

#define POLLER_TEST(name) cmocka_unit_test_setup_teardown(name, start_with_owner, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		POLLER_TEST(an_owner_that_stalls_is_replaced),
		POLLER_TEST(an_owner_with_no_work_goes_to_sleep),
		POLLER_TEST(a_second_caller_gets_a_second_thread),
		POLLER_TEST(a_large_write_ends_the_polling),
		POLLER_TEST(a_stop_reaches_every_thread),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
