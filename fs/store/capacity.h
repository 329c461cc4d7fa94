/* capacity.h - whether the store can take more: its size, its cap, the disk, and failing commits.
 *
 * A write is refused before it is accepted, so that what was accepted can be committed. Other
 * programs may fill the disk meanwhile, so the blocks for it are allocated first, in an unlinked
 * file: the write reserve.
 *
 * Locking: any thread may call; only the write reserve's `retry` is called back.
 */
#pragma once

#include "fs/store/db.h"

struct capacity;

enum fault_source {
	FAULT_PACKS,
	FAULT_DATABASE,
	FAULT_SOURCES
};

MUST_CHECK int capacity_open(const char *store_path, uint64_t max_bytes,
                             struct capacity **out_capacity, struct error *err);
void capacity_close(struct capacity *capacity);

/* Creates the write reserve. Until this call, nothing here changes the disk. */
void capacity_create_write_reserve(struct capacity *capacity);

/* For work that has failed with -ENOSPC: gives the write reserve's blocks back to the disk in parts
 * and runs `retry` after each, until `retry` has room or no blocks are left. It then takes back the
 * blocks that are still free. No write is admitted meanwhile. */
MUST_CHECK int capacity_spend_write_reserve(struct capacity *capacity,
                                            int (*retry)(void *context, struct error *err),
                                            void *context, struct error *err);

/* Shrinks the write reserve to what is still needed, if the disk is nearly full or `is_idle` says
 * that every admitted row is committed. */
void capacity_trim_write_reserve(struct capacity *capacity, bool is_idle);

/* Adjusts the count of bytes that were accepted and aren't on disk yet. Subtract bytes only after
 * the file that took them was measured. */
void capacity_add_pending(struct capacity *capacity, int64_t bytes);

void capacity_add_pack_bytes(struct capacity *capacity, int64_t bytes);

/* Measures jobs.db, after each transaction. It also preallocates room for the pages in the log. */
void capacity_measure_database(struct capacity *capacity, struct db *writer);

/* Records why the source's last commit failed, or with NULL that it succeeded. */
void capacity_set_fault(struct capacity *capacity, enum fault_source source,
                        const struct error *fault);

/* The largest size of a pack. The headroom holds two packs, so a full store can still rewrite one.
 */
uint64_t capacity_pack_max(const struct capacity *capacity);

/* The reserve, unlike the write reserve, is a small named file. It is deleted when something else
 * has filled the disk, so that the store can still be opened and cleaned. Releasing it returns
 * whether there was one. Once the committer runs, only its thread calls these. */
bool capacity_release_reserve(struct capacity *capacity);
void capacity_restore_reserve(struct capacity *capacity);
