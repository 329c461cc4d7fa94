/* The mount's table of open files, and its answer to a file handle that isn't in the table. */
#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/socket.h>

#include "fs/mount/internal.h"
#include "tests/unit/unit.h"

static int make_mount(void **state)
{
	*state = calloc(1, sizeof(struct mount));
	open_files_init(*state);
	return 0;
}

static int free_mount(void **state)
{
	open_files_free(*state);
	free(*state);
	return 0;
}

static uint64_t open_node(struct mount *mount, fuse_ino_t id)
{
	struct fuse_file_info info = { .flags = O_RDWR };
	assert_non_null(open_file_new(mount, id, &info));
	return info.fh;
}

static void test_numbers_find_their_files_as_the_table_grows(void **state)
{
	struct mount *mount = *state;
	uint64_t count = 2 * OPEN_FILES_PER_BLOCK + 1;
	struct open_file *first = open_file_find(mount, open_node(mount, 101));
	for (uint64_t number = 2; number <= count; number++)
		assert_int_equal(open_node(mount, 100 + number), number);
	for (uint64_t number = 1; number <= count; number++)
		assert_int_equal(open_file_find(mount, number)->id, 100 + number);
	assert_ptr_equal(open_file_find(mount, 1), first);
	assert_null(open_file_find(mount, count + 1));
}

static void test_a_closed_number_is_used_again_with_no_old_state(void **state)
{
	struct mount *mount = *state;
	uint64_t number = open_node(mount, 101);
	struct open_file *file = open_file_find(mount, number);
	file->cursor.before = 7;
	assert_true(page_cache_may_be_dirty(mount, 101));
	open_file_close(mount, file);
	assert_null(open_file_find(mount, number));
	assert_false(page_cache_may_be_dirty(mount, 101));
	assert_false(mount_has_writers(mount));

	assert_int_equal(open_node(mount, 102), number);
	assert_int_equal(open_file_find(mount, number)->id, 102);
	assert_int_equal(open_file_find(mount, number)->cursor.before, 0);
}

/* Plays the kernel on a socket, and returns the errno of the reply. */
static int send_request(struct mount *mount, int kernel, uint32_t opcode, uint64_t first_field)
{
	struct {
		struct fuse_in_header header;
		uint64_t fields[16];
	} request = { { sizeof(request), opcode, .unique = 1, .nodeid = 101 }, { first_field } };
	struct fuse_out_header reply;
	fuse_session_process_buf(mount->session,
	                         &(struct fuse_buf){ .size = sizeof(request), .mem = &request });
	assert_int_equal(recv(kernel, &reply, sizeof(reply), MSG_DONTWAIT), sizeof(reply));
	return -reply.error;
}

static void test_a_wrong_number_gets_ebadf(void **state)
{
	struct mount *mount = *state;
	struct fuse_lowlevel_ops operations = { 0 };
	files_operations(&operations);
	ranges_operations(&operations);
	struct fuse_args args = FUSE_ARGS_INIT(1, ((char *[]){ "test", NULL }));
	mount->session = fuse_session_new(&args, &operations, sizeof(operations), mount);
	fuse_opt_free_args(&args);
	int ends[2];
	char path[32];
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	(void)snprintf(path, sizeof(path), "/dev/fd/%d", ends[0]);
	assert_int_equal(fuse_session_mount(mount->session, path), 0);
	uint64_t version;
	memcpy(&version, (uint32_t[]){ FUSE_KERNEL_VERSION, 31 }, sizeof(version));
	assert_int_equal(send_request(mount, ends[1], FUSE_INIT, version), 0);

	uint64_t released = open_node(mount, 101), directory = open_node(mount, 101);
	assert_int_equal(send_request(mount, ends[1], FUSE_RELEASE, released), 0);
	assert_int_equal(send_request(mount, ends[1], FUSE_WRITE, directory), EBADF);
	const uint64_t numbers[] = { 0, released, directory + 1, UINT64_MAX };
	const uint32_t opcodes[] = { FUSE_READ,      FUSE_WRITE,          FUSE_FSYNC,
		                     FUSE_FSYNCDIR,  FUSE_RELEASE,        FUSE_RELEASEDIR,
		                     FUSE_READDIR,   FUSE_READDIRPLUS,    FUSE_LSEEK,
		                     FUSE_FALLOCATE, FUSE_COPY_FILE_RANGE };
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		for (size_t j = 0; j < ARRAY_SIZE(opcodes); j++)
			assert_int_equal(send_request(mount, ends[1], opcodes[j], numbers[i]),
			                 EBADF);
	fuse_session_destroy(mount->session);
	close(ends[1]);
}

#define MOUNT_TEST(test) cmocka_unit_test_setup_teardown(test, make_mount, free_mount)

int main(void)
{
	const struct CMUnitTest tests[] = {
		MOUNT_TEST(test_numbers_find_their_files_as_the_table_grows),
		MOUNT_TEST(test_a_closed_number_is_used_again_with_no_old_state),
		MOUNT_TEST(test_a_wrong_number_gets_ebadf),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
