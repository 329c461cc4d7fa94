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

struct capacity;

enum fault_source {
	FAULT_PACKS,
	FAULT_DATABASE,
	FAULT_SOURCES
};

MUST_CHECK int capacity_open(const char *store_path, uint64_t max_bytes, struct capacity **out_room,
                             struct error *err);
void capacity_close(struct capacity *capacity);

/* Creates the write reserve. Without this call the room changes nothing on the disk. */
void capacity_create_write_reserve(struct capacity *capacity);

/* For work that has failed with -ENOSPC: gives the write reserve's blocks back to the disk and runs
 * `retry`, until that has room or none are left. It then takes back those that are still free.
 * Nothing is admitted meanwhile. */
MUST_CHECK int capacity_spend_write_reserve(struct capacity *capacity,
                                            int (*retry)(void *context, struct error *err),
                                            void *context, struct error *err);

/* Shrinks the write reserve to what is still needed: if `is_idle` says that every admitted row is
 * committed, or if the disk is nearly full. */
void capacity_trim_write_reserve(struct capacity *capacity, bool is_idle);

/* Bytes that were accepted and aren't on disk yet. Take them off only after measuring. */
void capacity_add_pending(struct capacity *capacity, int64_t bytes);

void capacity_add_pack_bytes(struct capacity *capacity, int64_t bytes);

/* After each transaction. It also has the disk set aside room for the pages in the log. */
void capacity_measure_database(struct capacity *capacity, struct db *writer);

/* How that source's last commit went; NULL if well. */
void capacity_set_fault(struct capacity *capacity, enum fault_source source,
                        const struct error *fault);

/* How large a pack may grow. What is kept back holds two, so a full store can still rewrite one. */
uint64_t capacity_pack_max(const struct capacity *capacity);

/* A small file that is given up when something else has filled the disk, so that the store can
 * still be opened and cleaned. Spending it says whether there was one. Only the committer's thread
 * calls these once it runs. */
bool capacity_release_reserve(struct capacity *capacity);
void capacity_restore_reserve(struct capacity *capacity);
