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
#define DISK_READING_LASTS (20 * MILLISECOND)

#define RESERVE "reserve"
#define RESERVE_BYTES (512 * KIB)

#define WRITE_RESERVE "write-reserve"
/* It grows in steps of at least this, so a small job never changes its size. */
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
	int64_t disk_kept_back;
	bool has_reserve;
	_Atomic int64_t promised;
	MUTEX(RANK_WRITE_RESERVE)
	spend_lock; /* held while the write reserve is spent; taken before `lock` */

	MUTEX(RANK_CAPACITY) lock; /* for all below */
	int64_t write_reserve_bytes;
	int64_t admitted_bytes; /* of content and rows, since the store was last idle */
	bool is_spending;
	int64_t pack_bytes, database_bytes, free_page_bytes;
	int64_t disk_free;
	int64_t disk_read_at;
	struct error faults[FAULT_SOURCES];
};

/* For the rows that describe accepted bytes, and so that a full store can still be cleaned. */
static int64_t kept_back(uint64_t capacity)
{
	return (int64_t)MAX(2 * MIB, MIN(capacity / 16, 64 * MIB));
}

static void read_disk(struct capacity *room)
{
	struct statvfs disk;
	room->disk_read_at = clock_steady();
	if (fstatvfs(room->dir_fd, &disk) < 0 || disk.f_blocks == 0) /* it doesn't tell its size */
		room->disk_free = INT64_MAX / 2;
	else
		room->disk_free = (int64_t)(disk.f_bavail * disk.f_frsize);
}

static int64_t room_on_disk(struct capacity *room)
{
	if (clock_steady() - room->disk_read_at > DISK_READING_LASTS)
		read_disk(room);
	return room->disk_free + room->write_reserve_bytes - room->disk_kept_back - room->promised;
}

/* For what is promised and `more`, and a margin for their rows and overhead. The margin is at most
 * half of what is kept back, which leaves the other half free for appending to a pack. */
static int64_t write_reserve_needed(const struct capacity *room, int64_t more)
{
	int64_t content = room->promised + more;
	int64_t margin = LAST_COMMITS_BYTES + WORST_OVERHEAD * MAX(content, room->admitted_bytes);
	return content + content / PACK_OVERHEAD_ONE_IN + MIN(margin, room->disk_kept_back / 2);
}

/* Returns false if the disk is too full. On a file system that can't allocate blocks ahead, such as
 * NFSv3, the store goes on without a write reserve. */
static bool resize_write_reserve(struct capacity *room, int64_t size)
{
	int fd = room->write_reserve_fd;
	int64_t old_size = room->write_reserve_bytes;
	if (fd < 0 || size == old_size)
		return true;
	bool failed = size > old_size && fallocate(fd, 0, old_size, size - old_size) < 0;
	bool is_full = failed && (errno == ENOSPC || errno == EDQUOT);
	if (failed && !is_full && errno != EINTR)
		close_fd(&room->write_reserve_fd);
	room->write_reserve_bytes = room->write_reserve_fd < 0 ? 0 : failed ? old_size : size;
	if (room->write_reserve_fd >= 0 && (failed || size < old_size))
		IGNORE_RESULT(ftruncate(fd, room->write_reserve_bytes));
	read_disk(room);
	return !is_full;
}

static int64_t round_up_to_step(int64_t size)
{
	return (size + WRITE_RESERVE_STEP - 1) / WRITE_RESERVE_STEP * WRITE_RESERVE_STEP;
}

/* Returns whether the write reserve now covers `bytes` more. */
static bool reserve_for(struct capacity *room, int64_t bytes)
{
	room->admitted_bytes += bytes;
	int64_t needed = write_reserve_needed(room, bytes);
	if (needed <= room->write_reserve_bytes)
		return true;
	int64_t ample = round_up_to_step(needed + needed / 4);
	return resize_write_reserve(room, room_on_disk(room) > ample ? ample : needed);
}

static int64_t room_under_cap(const struct capacity *room)
{
	return (int64_t)room->max_bytes - kept_back(room->max_bytes) - room->pack_bytes -
	       room->database_bytes - room->promised;
}

static int current_fault(const struct capacity *room, struct error *err)
{
	for (const struct error *fault = room->faults; fault < room->faults + FAULT_SOURCES;
	     fault++)
		if (fault->code)
			return error_msg(err, fault->code == ENOSPC ? ENOSPC : EIO,
			                 "the store can't be written: %s", fault->text);
	return 0;
}

int capacity_open(const char *store_path, uint64_t max_bytes, struct capacity **out_room,
                  struct error *err)
{
	AUTO_CLOSE int dir_fd = open(store_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir_fd < 0)
		return error_set(err, errno, "open '%s'", store_path);
	struct capacity *room = calloc(1, sizeof(*room));
	if (!room)
		return error_oom(err);
	room->dir_fd = take_fd(&dir_fd);
	room->write_reserve_fd = -1;
	room->max_bytes = max_bytes;
	struct statvfs disk = { 0 };
	(void)fstatvfs(room->dir_fd, &disk);
	room->disk_kept_back = kept_back(disk.f_blocks * disk.f_frsize);
	room->pack_max =
		(uint64_t)kept_back(MIN(max_bytes, disk.f_blocks * disk.f_frsize ?: max_bytes)) / 2;
	*out_room = room;
	return 0;
}

void capacity_close(struct capacity *room)
{
	if (!room)
		return;
	close_fd(&room->dir_fd);
	close_fd(&room->write_reserve_fd);
	free(room);
}

/* A disk that is too full even for an empty file leaves the store without one. */
void capacity_create_write_reserve(struct capacity *room)
{
	room->write_reserve_fd = openat(room->dir_fd, WRITE_RESERVE,
	                                O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	unlinkat(room->dir_fd, WRITE_RESERVE, 0);
	HOLD(&room->lock);
	if (room_on_disk(room) > 0)
		reserve_for(room, 0);
}

/* Returns how many bytes it gave back to the disk. */
static int64_t release_write_reserve(struct capacity *room, int64_t most)
{
	HOLD(&room->lock);
	int64_t released = MIN(most, room->write_reserve_bytes);
	room->is_spending = true;
	resize_write_reserve(room, room->write_reserve_bytes - released);
	return released;
}

static void regain_write_reserve(struct capacity *room, int64_t released)
{
	HOLD(&room->lock);
	room->is_spending = false;
	read_disk(room);
	/* A file system may need some of the free blocks to record the others. */
	int64_t more = MIN(released, room->disk_free);
	while (!resize_write_reserve(room, room->write_reserve_bytes + more))
		more -= MIN(more, MAX(more / 16, (int64_t)(16 * KIB)));
}

/* The program that filled the disk may still be writing, and takes what is free until it too gets
 * ENOSPC. So the blocks are released in growing parts. */
int capacity_spend_write_reserve(struct capacity *room,
                                 int (*retry)(void *context, struct error *err), void *context,
                                 struct error *err)
{
	HOLD(&room->spend_lock);
	int64_t released = 0;
	int rc = -ENOSPC;
	for (bool has_more = true; rc == -ENOSPC && has_more;) {
		int64_t wanted = MAX(released / 2, FIRST_RELEASE_BYTES);
		int64_t got = release_write_reserve(room, wanted);
		released += got;
		has_more = got == wanted;
		rc = retry(context, err);
	}
	regain_write_reserve(room, released);
	return rc;
}

void capacity_trim_write_reserve(struct capacity *room, bool is_idle)
{
	HOLD(&room->lock);
	if (is_idle)
		room->admitted_bytes = 0;
	int64_t needed = round_up_to_step(write_reserve_needed(room, 0));
	bool is_short = room->disk_free < room->disk_kept_back;
	if (room->write_reserve_bytes > needed && (is_idle || is_short))
		resize_write_reserve(room, needed);
}

void capacity_add_pending(struct capacity *room, int64_t bytes)
{
	room->promised += bytes;
}

void capacity_add_pack_bytes(struct capacity *room, int64_t bytes)
{
	HOLD(&room->lock);
	room->pack_bytes += bytes;
	read_disk(room);
}

void capacity_measure_database(struct capacity *room, struct db *writer)
{
	/* Free pages are used again before the file grows, so they count as room. */
	int64_t pages = 0, free_pages = 0, page_size = 0;
	if (db_integer(writer, "PRAGMA page_count", NULL, &pages, NULL) < 0 ||
	    db_integer(writer, "PRAGMA freelist_count", NULL, &free_pages, NULL) < 0 ||
	    db_integer(writer, "PRAGMA page_size", NULL, &page_size, NULL) < 0)
		return;
	db_preallocate(writer, pages * page_size);
	struct stat log = { 0 };
	(void)fstatat(room->dir_fd, "jobs.db-wal", &log, 0);

	HOLD(&room->lock);
	room->free_page_bytes = free_pages * page_size;
	room->database_bytes = (pages - free_pages) * page_size + log.st_size;
	read_disk(room);
}

void capacity_set_fault(struct capacity *room, enum fault_source source, const struct error *fault)
{
	HOLD(&room->lock);
	struct error *current = &room->faults[source];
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

uint64_t capacity_pack_max(const struct capacity *room)
{
	return room->pack_max;
}

bool capacity_release_reserve(struct capacity *room)
{
	room->has_reserve = false;
	return unlinkat(room->dir_fd, RESERVE, 0) == 0;
}

static bool disk_has_room(struct capacity *room)
{
	HOLD(&room->lock);
	return room_on_disk(room) > 0;
}

void capacity_restore_reserve(struct capacity *room)
{
	if (room->has_reserve || !disk_has_room(room))
		return;
	AUTO_CLOSE int fd =
		openat(room->dir_fd, RESERVE, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	room->has_reserve = fd >= 0 && posix_fallocate(fd, 0, RESERVE_BYTES) == 0;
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

static int check_room(struct capacity *room, int64_t bytes, struct error *err)
{
	int rc = current_fault(room, err);
	if (rc < 0)
		return rc;
	if (room_under_cap(room) < bytes)
		return error_msg(
			err, EDQUOT,
			"the store has reached its quota of %s: raise limits.store_bytes in "
			"its config.yaml",
			size_format(room->max_bytes).text);
	if (room_on_disk(room) < bytes)
		read_disk(room);
	return room->is_spending || room_on_disk(room) < bytes ? error_disk_full(err) : 0;
}

static void request_eviction(struct store *store)
{
	if (store->fetcher)
		store->fetcher->request_eviction(store->fetcher->context);
}

int store_check_room(struct store *store, uint64_t bytes, struct error *err)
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
	return rc == 0 && !reserve_for(store->capacity, (int64_t)bytes) ? error_disk_full(err) : rc;
}

struct store_usage store_usage(struct store *store)
{
	struct capacity *room = store->capacity;
	HOLD(&room->lock);
	int64_t under_cap = room_under_cap(room), on_disk = room_on_disk(room);
	return (struct store_usage){
		.bytes = (uint64_t)(room->pack_bytes + room->database_bytes),
		.on_disk =
			(uint64_t)(room->pack_bytes + room->database_bytes + room->free_page_bytes),
		.available = (uint64_t)MAX(0, MIN(under_cap, on_disk)),
	};
}
