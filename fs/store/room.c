#include "fs/store/room.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"
#include "fs/base/units.h"
#include "fs/store/haul.h"
#include "fs/store/internal.h"

/* Other programs fill and empty the disk too. */
#define DISK_READING_LASTS (20 * MILLISECOND)

#define RESERVE "reserve"
#define RESERVE_BYTES (512 * KIB)

struct room {
	int dir_fd;
	uint64_t max_bytes, pack_max;
	bool has_reserve;
	_Atomic int64_t promised;

	pthread_mutex_t lock; /* for all below */
	int64_t pack_bytes, database_bytes, free_page_bytes;
	int64_t disk_room;
	int64_t disk_read_at;
	struct error faults[FAULT_SOURCES];
};

/* For the rows that describe accepted bytes, and so that a full store can still be cleaned. */
static int64_t kept_back(uint64_t capacity)
{
	return (int64_t)MAX(2 * MIB, MIN(capacity / 16, 64 * MIB));
}

static void read_disk(struct room *room)
{
	struct statvfs disk;
	room->disk_read_at = clock_steady();
	if (fstatvfs(room->dir_fd, &disk) < 0 || disk.f_blocks == 0) /* it doesn't tell its size */
		room->disk_room = INT64_MAX;
	else
		room->disk_room = (int64_t)(disk.f_bavail * disk.f_frsize) -
		                  kept_back(disk.f_blocks * disk.f_frsize);
}

static int64_t room_on_disk(struct room *room)
{
	if (clock_steady() - room->disk_read_at > DISK_READING_LASTS)
		read_disk(room);
	return room->disk_room - room->promised;
}

static int64_t room_under_cap(const struct room *room)
{
	return (int64_t)room->max_bytes - kept_back(room->max_bytes) - room->pack_bytes -
	       room->database_bytes - room->promised;
}

static int current_fault(const struct room *room, struct error *err)
{
	for (const struct error *fault = room->faults; fault < room->faults + FAULT_SOURCES;
	     fault++)
		if (fault->code)
			return error_say(err, fault->code == ENOSPC ? ENOSPC : EIO,
			                 "the store can't be written: %s", fault->text);
	return 0;
}

int room_open(const char *store_path, uint64_t max_bytes, struct room **out_room, struct error *err)
{
	AUTO_CLOSE int dir_fd = open(store_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir_fd < 0)
		return error_set(err, errno, "open '%s'", store_path);
	struct room *room = calloc(1, sizeof(*room));
	if (!room)
		return error_oom(err);
	room->dir_fd = take_fd(&dir_fd);
	room->max_bytes = max_bytes;
	struct statvfs disk = { 0 };
	(void)fstatvfs(room->dir_fd, &disk);
	room->pack_max =
		(uint64_t)kept_back(MIN(max_bytes, disk.f_blocks * disk.f_frsize ?: max_bytes)) / 2;
	*out_room = room;
	return 0;
}

void room_close(struct room *room)
{
	if (room)
		close_fd(&room->dir_fd);
	free(room);
}

void room_add_promised(struct room *room, int64_t bytes)
{
	room->promised += bytes;
}

void room_add_pack_bytes(struct room *room, int64_t bytes)
{
	HOLD(&room->lock);
	room->pack_bytes += bytes;
	read_disk(room);
}

void room_measure_database(struct room *room, struct db *writer)
{
	/* Free pages are used again before the file grows, so they count as room. */
	int64_t pages = 0, free_pages = 0, page_size = 0;
	if (db_integer(writer, "PRAGMA page_count", NULL, &pages, NULL) < 0 ||
	    db_integer(writer, "PRAGMA freelist_count", NULL, &free_pages, NULL) < 0 ||
	    db_integer(writer, "PRAGMA page_size", NULL, &page_size, NULL) < 0)
		return;
	db_set_aside(writer, pages * page_size);
	struct stat log = { 0 };
	(void)fstatat(room->dir_fd, "jobs.db-wal", &log, 0);

	HOLD(&room->lock);
	room->free_page_bytes = free_pages * page_size;
	room->database_bytes = (pages - free_pages) * page_size + log.st_size;
	read_disk(room);
}

void room_set_fault(struct room *room, enum fault_source source, const struct error *fault)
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
	return store->room->pack_max / 2;
}

int store_check_place(struct store *store, const char *path, struct error *err)
{
	struct stat ours, there;
	if (fstat(store->room->dir_fd, &ours) == 0 && stat(path, &there) == 0 &&
	    ours.st_dev == there.st_dev && ours.st_ino == there.st_ino)
		return 0;
	return error_say(err, ESTALE,
	                 "the store was moved from '%s' while its daemon ran: run `jobfs stop`",
	                 path);
}

uint64_t room_pack_max(const struct room *room)
{
	return room->pack_max;
}

bool room_spend_reserve(struct room *room)
{
	room->has_reserve = false;
	return unlinkat(room->dir_fd, RESERVE, 0) == 0;
}

static bool disk_has_room(struct room *room)
{
	HOLD(&room->lock);
	return room_on_disk(room) > 0;
}

void room_keep_reserve(struct room *room)
{
	if (room->has_reserve || !disk_has_room(room))
		return;
	AUTO_CLOSE int fd =
		openat(room->dir_fd, RESERVE, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	room->has_reserve = fd >= 0 && posix_fallocate(fd, 0, RESERVE_BYTES) == 0;
}

int store_fault(struct store *store, struct error *err)
{
	HOLD(&store->room->lock);
	return current_fault(store->room, err);
}

int store_admit(struct store *store, uint64_t bytes, struct error *err)
{
	struct room *room = store->room;
	haul_note_demand(store);
	HOLD(&room->lock);
	int rc = current_fault(room, err);
	if (rc < 0)
		return rc;
	if (room_under_cap(room) < (int64_t)bytes)
		return error_say(
			err, EDQUOT,
			"the store has reached its quota of %s: raise limits.store_bytes in "
			"its config.yaml",
			size_format(room->max_bytes).text);
	if (room_on_disk(room) < (int64_t)bytes)
		read_disk(room);
	if (room_on_disk(room) < (int64_t)bytes)
		return error_say(err, ENOSPC,
		                 "the disk that holds the store is full: free some space");
	return 0;
}

struct store_usage store_usage(struct store *store)
{
	struct room *room = store->room;
	HOLD(&room->lock);
	int64_t under_cap = room_under_cap(room), on_disk = room_on_disk(room);
	return (struct store_usage){
		.bytes = (uint64_t)(room->pack_bytes + room->database_bytes),
		.on_disk =
			(uint64_t)(room->pack_bytes + room->database_bytes + room->free_page_bytes),
		.room = (uint64_t)MAX(0, MIN(under_cap, on_disk)),
	};
}
