/* capacity.h - whether the store can take more: its size, its cap, the disk, and failing commits.
 *
 * A write is refused before it is accepted, so that what was accepted can be committed. Other
 * programs may fill the disk meanwhile, so the blocks for it are allocated first, in an unlinked
 * file: the write reserve.
 *
 * Locking: any thread may call; the room's lock is taken last of all.
 */
#pragma once

#include "fs/store/db.h"

struct room;

enum fault_source {
	FAULT_PACKS,
	FAULT_DATABASE,
	FAULT_SOURCES
};

MUST_CHECK int room_open(const char *store_path, uint64_t max_bytes, struct room **out_room,
                         struct error *err);
void room_close(struct room *room);

/* Creates the write reserve. Without this call the room changes nothing on the disk. */
void room_start_reserving(struct room *room);

/* For work that has failed with -ENOSPC: gives the write reserve's blocks back to the disk and runs
 * `retry`, until that has room or none are left. It then takes back those that are still free.
 * Nothing is admitted meanwhile. */
MUST_CHECK int room_spend_write_reserve(struct room *room,
                                        int (*retry)(void *context, struct error *err),
                                        void *context, struct error *err);

/* Shrinks the write reserve to what is still needed: if `is_idle` says that every admitted row is
 * committed, or if the disk is nearly full. */
void room_trim_write_reserve(struct room *room, bool is_idle);

/* Bytes that were accepted and aren't on disk yet. Take them off only after measuring. */
void room_add_promised(struct room *room, int64_t bytes);

void room_add_pack_bytes(struct room *room, int64_t bytes);

/* After each transaction. It also has the disk set aside room for the pages in the log. */
void room_measure_database(struct room *room, struct db *writer);

/* How that source's last commit went; NULL if well. */
void room_set_fault(struct room *room, enum fault_source source, const struct error *fault);

/* How large a pack may grow. What is kept back holds two, so a full store can still rewrite one. */
uint64_t room_pack_max(const struct room *room);

/* A small file that is given up when something else has filled the disk, so that the store can
 * still be opened and cleaned. Spending it says whether there was one. Only the committer's thread
 * calls these once it runs. */
bool room_spend_reserve(struct room *room);
void room_keep_reserve(struct room *room);
