/* Content against a plain array of bytes, through seals, commits, collection and restarts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <openssl/sha.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/store/content/blob.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/content.h"
#include "fs/store/reader_pool.h"
#include "fs/store/tables/tree_rows.h"

#define FILE_MAX (13 * MIB)
#define OK(call)                                                                                   \
	do {                                                                                       \
		struct error err;                                                                  \
		if ((call) < 0)                                                                    \
			fail_msg("%s: %s", #call, err.text);                                       \
	} while (0)

/* A store with one file, whose inode is ours to commit. */
struct fixture {
	char path[64];
	struct store *store;
	struct content *content;
	unsigned char *model, *scratch;
	uint64_t size, random;

	MUTEX(RANK_VOLUME) lock;
	struct inode_row inode;
	struct buffer pins;
};

static uint64_t next_random(struct fixture *f, uint64_t below)
{
	f->random = f->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (f->random >> 24) % below;
}

static void fill_random(struct fixture *f, unsigned char *bytes, size_t size, unsigned alphabet)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (unsigned char)next_random(f, alphabet);
}

static void commit_hook(void *context, struct batch *batch)
{
	struct fixture *f = context;
	HOLD(&f->lock);
	inode_row_put(batch, &(struct volume_row){ .id = 1, .epoch = 1 }, &f->inode);
	batch_take_pins(batch, &f->pins);
}

static void open_store(struct fixture *f)
{
	OK(store_open(f->path, INT64_MAX, &f->store, &err));
	store_set_commit_hook(f->store, commit_hook, f);
	OK(content_open(f->store, DEFAULT_TENANT, f->inode.blob, &f->content, &err));
}

static void close_store(struct fixture *f)
{
	content_close(f->content);
	OK(store_close(f->store, &err));
}

static int set_up(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));
	*f = (struct fixture){ "/tmp/jobfs-test-XXXXXX", .model = calloc(1, FILE_MAX),
		               .scratch = malloc(FILE_MAX) };
	assert_non_null(mkdtemp(f->path));
	open_store(f);
	return 0;
}

static int remove_one(const char *path, const struct stat *stat, int kind, struct FTW *walk)
{
	return remove(path);
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	close_store(f);
	int rc = nftw(f->path, remove_one, 4, FTW_DEPTH | FTW_PHYS);
	free(f->model);
	free(f->scratch);
	free(f);
	return rc;
}

static void write_bytes(struct fixture *f, uint64_t offset, size_t size, unsigned alphabet)
{
	fill_random(f, f->model + offset, size, alphabet);
	f->size = MAX(f->size, offset + size);
	OK(content_write(f->content, offset, f->model + offset, size, &err));
	if (content_needs_flush(f->content))
		OK(content_flush_chunks(f->content, false, &err));
}

static void truncate_to(struct fixture *f, uint64_t size)
{
	if (size < f->size)
		memset(f->model + size, 0, f->size - size);
	f->size = size;
	OK(content_truncate(f->content, size, &err));
}

static void check_range(struct fixture *f, uint64_t offset, size_t size)
{
	size_t expected = offset < f->size ? MIN(size, f->size - offset) : 0;
	assert_int_equal(content_read(f->content, offset, f->scratch, size, NULL), expected);
	assert_true(memcmp(f->scratch, f->model + offset, expected) == 0);
}

static int64_t seal(struct fixture *f, bool final)
{
	for (int more = final; more;)
		OK(more = content_finalize_step(f->content, &err));
	struct seal_result sealed;
	OK(content_seal(f->content, final, &sealed, &err));
	assert_int_equal(sealed.hashed, final);
	if (final) {
		AUTO_BUFFER struct buffer items = { 0 };
		struct object blob;
		OK(list_get(f->store, sealed.blob, &blob, &items, &err));
		assert_memory_equal(blob.hash, SHA256(f->model, f->size, f->scratch), SHA256_BYTES);
	}
	HOLD(&f->lock);
	pins_move(&f->pins, &sealed.pins);
	return f->inode.blob = sealed.blob;
}

static int64_t query(struct fixture *f, const char *sql)
{
	AUTO_STORE_READER struct store_reader *reader = NULL;
	int64_t number = 0;
	OK(store_reader_acquire(f->store, &reader, &err));
	OK(db_integer(reader->db, sql, NULL, &number, &err));
	return number;
}

static void await_collection(struct fixture *f)
{
	OK(store_sync(f->store, &err));
	int64_t deadline = clock_steady() + 60 * SECOND;
	while (query(f, "SELECT (SELECT count(*) FROM chunk WHERE refs <= 0)"
	                " + (SELECT count(*) FROM list WHERE refs <= 0)") > 0) {
		assert_true(clock_steady() < deadline);
		usleep(10000);
	}
}

static void random_step(struct fixture *f)
{
	static const size_t sizes[] = { 10, 5000, 200000, 1500000 };
	size_t size = 1 + next_random(f, sizes[next_random(f, ARRAY_SIZE(sizes))]);
	uint64_t offset = next_random(f, FILE_MAX - size), kind = next_random(f, 100);
	if (next_random(f, 3) == 0) /* where spans meet */
		offset = MIN(offset / SPAN_BYTES * SPAN_BYTES + SPAN_BYTES - size / 2,
		             FILE_MAX - size);

	if (kind < 40)
		write_bytes(f, offset, size, kind % 2 ? 256 : 3);
	else if (kind < 55)
		write_bytes(f, MIN(f->size, FILE_MAX - size), size, 256);
	else if (kind < 62)
		truncate_to(f, kind == 61 ? offset % 3 * SPAN_BYTES : offset);
	else if (kind < 72)
		seal(f, kind > 68);
	else if (kind < 76)
		OK(store_sync(f->store, &err));
	else
		check_range(f, offset, size);
}

static void content_matches_a_plain_array(void **state)
{
	struct fixture *f = *state;
	for (int round = 0; round < 6; round++) {
		for (int step = 0; step < 150; step++)
			random_step(f);
		seal(f, round % 2);
		await_collection(f);
		close_store(f);
		open_store(f);
		assert_int_equal(content_size(f->content), f->size);
		check_range(f, 0, FILE_MAX);
	}
	truncate_to(f, 0);
	seal(f, true);
	await_collection(f);
	assert_int_equal(query(f, "SELECT count(*) FROM list"), 1);
	assert_int_equal(query(f, "SELECT count(*) FROM chunk"), 0);
	assert_int_equal(query(f, "SELECT count(*) FROM inline_chunk"), 0);
	assert_int_equal(query(f, "SELECT total(live_bytes) FROM pack"), 0);
}

static void equal_bytes_settle_to_one_blob_however_they_were_written(void **state)
{
	struct fixture *f = *state;
	write_bytes(f, 0, 6 * MIB, 256);
	int64_t in_order = seal(f, true);
	OK(store_sync(f->store, &err));

	struct content *first = f->content;
	OK(content_open(f->store, DEFAULT_TENANT, 0, &f->content, &err));
	for (uint64_t end = f->size; end > 0; end -= 512 * KIB) {
		uint64_t start = end - 512 * KIB;
		OK(content_write(f->content, start, f->model + start, 512 * KIB, &err));
		OK(content_flush_chunks(f->content, true, &err));
	}
	assert_int_equal(seal(f, true), in_order);
	content_close(first);
}

static void seals_in_a_stream_leave_no_cuts_of_their_own(void **state)
{
	struct fixture *f = *state;
	while (f->size < 10 * MIB) {
		write_bytes(f, f->size, MIB + next_random(f, MIB), 256);
		seal(f, false);
	}
	seal(f, true);
	await_collection(f);
	check_range(f, 0, FILE_MAX);
	int64_t chunks = 0, squares = 0;
	for (size_t at = 0, size; at < f->size; at += size, chunks++) {
		size = chunker_cut(f->model + at, f->size - at);
		squares += (int64_t)(size * size);
	}
	assert_int_equal(query(f, "SELECT count(*) FROM chunk"), chunks);
	assert_int_equal(query(f, "SELECT sum(size * size) FROM chunk"), squares);
}

static int64_t count_unused_chunks(struct fixture *f)
{
	return query(f, "SELECT count(*) FROM chunk WHERE refs = 0");
}

/* The file's one chunk has a lower id than all the others, so the reaper has gone by it. */
static void garbage_that_is_made_during_a_collection_is_collected(void **state)
{
	struct fixture *f = *state;
	write_bytes(f, 0, 100, 256);
	seal(f, true);
	AUTO_BUFFER struct buffer pins = { 0 };
	const int64_t count = 20000;
	for (int64_t i = 0, id; i < count; i++)
		OK(chunk_put(f->store, DEFAULT_TENANT, &i, sizeof(i), &pins, &id, &err));
	{
		HOLD(&f->lock);
		pins_move(&f->pins, &pins);
	}
	OK(store_sync(f->store, &err));
	while (count_unused_chunks(f) == count)
		usleep(100);
	truncate_to(f, 0);
	seal(f, true);
	await_collection(f);
	assert_int_equal(query(f, "SELECT count(*) FROM chunk"), 0);
}

static void scattered_bytes_leave_a_short_list(void **state)
{
	struct fixture *f = *state;
	for (uint64_t offset = 0; offset < 40000; offset += 2)
		write_bytes(f, offset, 1, 256);
	seal(f, false);
	await_collection(f);
	assert_in_range(query(f, "SELECT count(*) FROM chunk"), 1, 2100);
	seal(f, true);
	await_collection(f);
	assert_int_equal(query(f, "SELECT count(*) FROM chunk"), 1);
	check_range(f, 0, FILE_MAX);
}

/* Moving these would stop new content from sharing chunks with what stores already hold. */
static void cuts_stay_where_they_are(void **state)
{
	static const size_t cuts[] = { 72496, 108959, 104923, 69679, 115502 };
	struct fixture *f = *state;
	fill_random(f, f->model, 2 * MIB, 256);
	size_t offset = 0;
	for (size_t i = 0; i < ARRAY_SIZE(cuts); offset += cuts[i++])
		assert_int_equal(chunker_cut(f->model + offset, 2 * MIB - offset), cuts[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(content_matches_a_plain_array, set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			equal_bytes_settle_to_one_blob_however_they_were_written, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(
			garbage_that_is_made_during_a_collection_is_collected, set_up, tear_down),
		cmocka_unit_test_setup_teardown(seals_in_a_stream_leave_no_cuts_of_their_own,
		                                set_up, tear_down),
		cmocka_unit_test_setup_teardown(scattered_bytes_leave_a_short_list, set_up,
		                                tear_down),
		cmocka_unit_test_setup_teardown(cuts_stay_where_they_are, set_up, tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
