#include "fs/store/capacity.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"
#include "fs/base/units.h"
#include "fs/store/content/fetch_set.h"
#include "fs/store/internal.h"

/* Other programs fill and empty the disk too. */
#define DISK_READING_TTL (20 * MILLISECOND)

#define RESERVE "reserve"
#define RESERVE_BYTES (512 * KIB)

#define WRITE_RESERVE "write-reserve"
/* The write reserve grows in steps of at least this size, so a small job never resizes it. */
#define WRITE_RESERVE_STEP ((int64_t)MIB)
#define FIRST_RELEASE_BYTES ((int64_t)(256 * KIB))
/* What the few commits that end a job add to the log, apart from its files. */
#define LAST_COMMITS_BYTES ((int64_t)(512 * KIB))
enum {
	/* A small chunk may leave half a page empty, and is in both the log and jobs.db. */
	WORST_OVERHEAD = 4,
	/* Pages, and the start of each pack, add a few percent to large chunks. */
	PACK_OVERHEAD_ONE_IN = 16,
};

struct capacity {
	int dir_fd;
	int write_reserve_fd; /* -1 for none */
	uint64_t max_bytes, pack_max;
	int64_t disk_headroom;
	bool has_reserve;
	_Atomic int64_t pending_bytes;
	MUTEX(RANK_WRITE_RESERVE) spend_lock; /* Held while the write reserve is spent. */

	MUTEX(RANK_CAPACITY) lock; /* Guards the fields below. */
	int64_t write_reserve_bytes;
	int64_t admitted_bytes; /* of content and rows, since the store was last idle */
	bool is_spending;
	int64_t pack_bytes, database_bytes, free_page_bytes;
	int64_t disk_free;
	int64_t disk_read_at;
	struct error faults[FAULT_SOURCES];
};

/* The bytes that writers may not use. They are for the rows that describe accepted bytes, and for
 * cleaning a full store. */
static int64_t headroom(uint64_t total_bytes)
{
	return (int64_t)MAX(2 * MIB, MIN(total_bytes / 16, 64 * MIB));
}

static void read_disk(struct capacity *capacity)
{
	struct statvfs disk;
	capacity->disk_read_at = clock_steady();
	/* Some file systems report no size. */
	if (fstatvfs(capacity->dir_fd, &disk) < 0 || disk.f_blocks == 0)
		capacity->disk_free = INT64_MAX / 2;
	else
		capacity->disk_free = (int64_t)(disk.f_bavail * disk.f_frsize);
}

static int64_t available_on_disk(struct capacity *capacity)
{
	ASSERT_HELD(&capacity->lock);
	if (clock_steady() - capacity->disk_read_at > DISK_READING_TTL)
		read_disk(capacity);
	return capacity->disk_free + capacity->write_reserve_bytes - capacity->disk_headroom -
	       capacity->pending_bytes;
}

/* The size that covers the pending bytes and `more`, with a margin for their rows and overhead. The
 * margin is at most half of the headroom, which leaves the other half free for appending to a pack.
 */
static int64_t write_reserve_needed(const struct capacity *capacity, int64_t more)
{
	int64_t content = capacity->pending_bytes + more;
	int64_t margin =
		LAST_COMMITS_BYTES + WORST_OVERHEAD * MAX(content, capacity->admitted_bytes);
	return content + content / PACK_OVERHEAD_ONE_IN + MIN(margin, capacity->disk_headroom / 2);
}

/* Returns false if the disk is too full. On a file system that can't allocate blocks ahead, such as
 * NFSv3, the store goes on without a write reserve. */
static bool resize_write_reserve(struct capacity *capacity, int64_t size)
{
	ASSERT_HELD(&capacity->lock);
	int fd = capacity->write_reserve_fd;
	int64_t old_size = capacity->write_reserve_bytes;
	if (fd < 0 || size == old_size)
		return true;
	bool failed = size > old_size && fallocate(fd, 0, old_size, size - old_size) < 0;
	bool is_full = failed && (errno == ENOSPC || errno == EDQUOT);
	if (failed && !is_full && errno != EINTR)
		close_fd(&capacity->write_reserve_fd);
	if (capacity->write_reserve_fd < 0)
		capacity->write_reserve_bytes = 0;
	else if (!failed)
		capacity->write_reserve_bytes = size;
	if (capacity->write_reserve_fd >= 0 && (failed || size < old_size))
		IGNORE_RESULT(ftruncate(fd, capacity->write_reserve_bytes));
	read_disk(capacity);
	return !is_full;
}

static int64_t round_up_to_step(int64_t size)
{
	return (size + WRITE_RESERVE_STEP - 1) / WRITE_RESERVE_STEP * WRITE_RESERVE_STEP;
}

/* Returns whether the write reserve now covers `bytes` more. */
static bool reserve_for(struct capacity *capacity, int64_t bytes)
{
	capacity->admitted_bytes += bytes;
	int64_t needed = write_reserve_needed(capacity, bytes);
	if (needed <= capacity->write_reserve_bytes)
		return true;
	int64_t ample = round_up_to_step(needed + needed / 4);
	return resize_write_reserve(capacity, available_on_disk(capacity) > ample ? ample : needed);
}

static int64_t available_under_cap(const struct capacity *capacity)
{
	return (int64_t)capacity->max_bytes - headroom(capacity->max_bytes) - capacity->pack_bytes -
	       capacity->database_bytes - capacity->pending_bytes;
}

static int current_fault(const struct capacity *capacity, struct error *err)
{
	ASSERT_HELD(&capacity->lock);
	for (const struct error *fault = capacity->faults; fault < capacity->faults + FAULT_SOURCES;
	     fault++)
		if (fault->code)
			return error_msg(err, fault->code == ENOSPC ? ENOSPC : EIO,
			                 "the store can't be written: %s", fault->text);
	return 0;
}

int capacity_open(const char *store_path, uint64_t max_bytes, struct capacity **out_capacity,
                  struct error *err)
{
	AUTO_CLOSE int dir_fd = open(store_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir_fd < 0)
		return error_set(err, errno, "open '%s'", store_path);
	struct capacity *capacity = calloc(1, sizeof(*capacity));
	if (!capacity)
		return error_oom(err);
	capacity->dir_fd = take_fd(&dir_fd);
	capacity->write_reserve_fd = -1;
	capacity->max_bytes = max_bytes;
	struct statvfs disk = { 0 };
	(void)fstatvfs(capacity->dir_fd, &disk);
	capacity->disk_headroom = headroom(disk.f_blocks * disk.f_frsize);
	capacity->pack_max =
		(uint64_t)headroom(MIN(max_bytes, disk.f_blocks * disk.f_frsize ?: max_bytes)) / 2;
	*out_capacity = capacity;
	return 0;
}

void capacity_close(struct capacity *capacity)
{
	if (!capacity)
		return;
	close_fd(&capacity->dir_fd);
	close_fd(&capacity->write_reserve_fd);
	free(capacity);
}

/* If the disk is too full even for an empty file, the store runs without a write reserve. */
void capacity_create_write_reserve(struct capacity *capacity)
{
	capacity->write_reserve_fd = openat(capacity->dir_fd, WRITE_RESERVE,
	                                    O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	unlinkat(capacity->dir_fd, WRITE_RESERVE, 0);
	HOLD(&capacity->lock);
	if (available_on_disk(capacity) > 0)
		reserve_for(capacity, 0);
}

/* Returns how many bytes it gave back to the disk. */
static int64_t release_write_reserve(struct capacity *capacity, int64_t max_bytes)
{
	HOLD(&capacity->lock);
	int64_t released = MIN(max_bytes, capacity->write_reserve_bytes);
	capacity->is_spending = true;
	resize_write_reserve(capacity, capacity->write_reserve_bytes - released);
	return released;
}

static void regain_write_reserve(struct capacity *capacity, int64_t released)
{
	HOLD(&capacity->lock);
	capacity->is_spending = false;
	read_disk(capacity);
	/* A file system may need some of the free blocks to record the others. */
	int64_t more = MIN(released, capacity->disk_free);
	while (!resize_write_reserve(capacity, capacity->write_reserve_bytes + more))
		more -= MIN(more, MAX(more / 16, (int64_t)(16 * KIB)));
}

/* The program that filled the disk may still be writing, and takes what is free until it too gets
 * ENOSPC. So the blocks are released in growing parts. */
int capacity_spend_write_reserve(struct capacity *capacity,
                                 int (*retry)(void *context, struct error *err), void *context,
                                 struct error *err)
{
	HOLD(&capacity->spend_lock);
	int64_t released = 0;
	int rc = -ENOSPC;
	for (bool has_more = true; rc == -ENOSPC && has_more;) {
		int64_t wanted = MAX(released / 2, FIRST_RELEASE_BYTES);
		int64_t got = release_write_reserve(capacity, wanted);
		released += got;
		has_more = got == wanted;
		rc = retry(context, err);
	}
	regain_write_reserve(capacity, released);
	return rc;
}

void capacity_trim_write_reserve(struct capacity *capacity, bool is_idle)
{
	HOLD(&capacity->lock);
	if (is_idle)
		capacity->admitted_bytes = 0;
	int64_t needed = round_up_to_step(write_reserve_needed(capacity, 0));
	bool is_short = capacity->disk_free < capacity->disk_headroom;
	if (capacity->write_reserve_bytes > needed && (is_idle || is_short))
		resize_write_reserve(capacity, needed);
}

void capacity_add_pending(struct capacity *capacity, int64_t bytes)
{
	capacity->pending_bytes += bytes;
}

void capacity_add_pack_bytes(struct capacity *capacity, int64_t bytes)
{
	HOLD(&capacity->lock);
	capacity->pack_bytes += bytes;
	read_disk(capacity);
}

void capacity_measure_database(struct capacity *capacity, struct db *writer)
{
	/* Free pages are used again before the file grows, so they count as room. */
	int64_t pages = 0, free_pages = 0, page_size = 0;
	if (db_integer(writer, "PRAGMA page_count", NULL, &pages, NULL) < 0 ||
	    db_integer(writer, "PRAGMA freelist_count", NULL, &free_pages, NULL) < 0 ||
	    db_integer(writer, "PRAGMA page_size", NULL, &page_size, NULL) < 0)
		return;
	db_preallocate(writer, pages * page_size);
	struct stat log = { 0 };
	(void)fstatat(capacity->dir_fd, "jobs.db-wal", &log, 0);

	HOLD(&capacity->lock);
	capacity->free_page_bytes = free_pages * page_size;
	capacity->database_bytes = (pages - free_pages) * page_size + log.st_size;
	read_disk(capacity);
}

void capacity_set_fault(struct capacity *capacity, enum fault_source source,
                        const struct error *fault)
{
	HOLD(&capacity->lock);
	struct error *current = &capacity->faults[source];
	if (fault && !current->code)
		log_line("commits are failing, and will be tried again: %s", fault->text);
	if (!fault && current->code)
		log_line("commits work again");
	if (fault)
		*current = *fault;
	else
		current->code = 0;
}

uint64_t store_backlog_max(struct store *store)
{
	return store->capacity->pack_max / 2;
}

int store_check_path(struct store *store, const char *path, struct error *err)
{
	struct stat ours, there;
	if (fstat(store->capacity->dir_fd, &ours) == 0 && stat(path, &there) == 0 &&
	    ours.st_dev == there.st_dev && ours.st_ino == there.st_ino)
		return 0;
	return error_msg(err, ESTALE,
	                 "the store was moved from '%s' while its daemon ran: run `jobfs stop`",
	                 path);
}

uint64_t capacity_pack_max(const struct capacity *capacity)
{
	return capacity->pack_max;
}

bool capacity_release_reserve(struct capacity *capacity)
{
	capacity->has_reserve = false;
	return unlinkat(capacity->dir_fd, RESERVE, 0) == 0;
}

static bool disk_has_room(struct capacity *capacity)
{
	HOLD(&capacity->lock);
	return available_on_disk(capacity) > 0;
}

void capacity_restore_reserve(struct capacity *capacity)
{
	if (capacity->has_reserve || !disk_has_room(capacity))
		return;
	AUTO_CLOSE int fd = openat(capacity->dir_fd, RESERVE,
	                           O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	capacity->has_reserve = fd >= 0 && posix_fallocate(fd, 0, RESERVE_BYTES) == 0;
}

int store_fault(struct store *store, struct error *err)
{
	HOLD(&store->capacity->lock);
	return current_fault(store->capacity, err);
}

static int error_disk_full(struct error *err)
{
	return error_msg(err, ENOSPC, "the disk that holds the store is full: free some space");
}

static int check_room(struct capacity *capacity, int64_t bytes, struct error *err)
{
	int rc = current_fault(capacity, err);
	if (rc < 0)
		return rc;
	if (available_under_cap(capacity) < bytes)
		return error_msg(
			err, EDQUOT,
			"the store has reached its quota of %s: raise limits.store_bytes in "
			"its config.yaml",
			size_format(capacity->max_bytes).text);
	if (available_on_disk(capacity) < bytes)
		read_disk(capacity);
	if (capacity->is_spending || available_on_disk(capacity) < bytes)
		return error_disk_full(err);
	return 0;
}

static void request_eviction(struct store *store)
{
	ASSERT_NOT_HELD(&store->capacity->lock);
	if (store->fetcher)
		store->fetcher->request_eviction(store->fetcher->context);
}

int store_check_capacity(struct store *store, uint64_t bytes, struct error *err)
{
	request_eviction(store);
	HOLD(&store->capacity->lock);
	return check_room(store->capacity, (int64_t)bytes, err);
}

int store_admit(struct store *store, uint64_t bytes, struct error *err)
{
	request_eviction(store);
	HOLD(&store->capacity->lock);
	int rc = check_room(store->capacity, (int64_t)bytes, err);
	if (rc < 0)
		return rc;
	return reserve_for(store->capacity, (int64_t)bytes) ? 0 : error_disk_full(err);
}

struct store_usage store_usage(struct store *store)
{
	struct capacity *capacity = store->capacity;
	HOLD(&capacity->lock);
	int64_t under_cap = available_under_cap(capacity), on_disk = available_on_disk(capacity);
	return (struct store_usage){
		.bytes = (uint64_t)(capacity->pack_bytes + capacity->database_bytes),
		.on_disk = (uint64_t)(capacity->pack_bytes + capacity->database_bytes +
		                      capacity->free_page_bytes),
		.available = (uint64_t)MAX(0, MIN(under_cap, on_disk)),
	};
}
