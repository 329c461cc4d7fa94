/* room.h - whether the store can take more: its size, its cap, the disk, and failing commits.
 *
 * A write is refused before it is accepted, so that what was accepted can be committed.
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

/* Bytes that were accepted and aren't on disk yet. Take them off only after measuring. */
void room_add_promised(struct room *room, int64_t bytes);

void room_add_pack_bytes(struct room *room, int64_t bytes);
void room_measure_database(struct room *room, struct db *writer);

/* How that source's last commit went; NULL if well. */
void room_set_fault(struct room *room, enum fault_source source, const struct error *fault);
