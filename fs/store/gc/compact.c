/* Compacting packs: compact_packs(), which gc.h describes. */
#include "fs/store/gc/gc.h"

#include "fs/store/committer.h"
#include "fs/store/content/pack.h"
#include "fs/store/content/staging.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

/* The bytes that one append moves. Writers wait for that append. */
#define MOVE_AT_ONCE (8 * MIB)

struct chunk_move {
	int64_t from, to, offset;
	struct buffer ids;    /* of int64_t */
	struct buffer stored; /* of struct bytes * */
};

static void move_clear(struct chunk_move *move)
{
	BUFFER_EACH (struct bytes *, stored, &move->stored)
		bytes_drop(stored);
	buffer_free(&move->stored);
	buffer_free(&move->ids);
}

/* The chunks aren't verified, so that damage moves along and is still found later. */
static int read_live_chunks(struct store *store, struct chunk_move *move, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		store, &query,
		"SELECT id, pack_offset, stored_size FROM chunk WHERE pack = ? ORDER "
		"BY pack_offset",
		DB_ARGS(db_int(move->from)), err);
	for (size_t total = 0; rc > 0 && total < MOVE_AT_ONCE; rc = db_next(query.row, err)) {
		struct object chunk = { .id = sqlite3_column_int64(query.row, 0),
			                .pack = move->from,
			                .pack_offset = sqlite3_column_int64(query.row, 1),
			                .stored_size = (uint32_t)sqlite3_column_int(query.row, 2) };
		if (!buffer_append(&move->ids, &chunk.id, sizeof(chunk.id)) ||
		    !buffer_reserve(&move->stored, sizeof(struct bytes *)))
			return error_oom(err);
		rc = packs_read(store->packs, &chunk, &chunk.data, err);
		if (rc < 0)
			return error_wrap(err, rc, PACK_DAMAGED);
		buffer_append(&move->stored, &chunk.data, sizeof(struct bytes *));
		total += chunk.stored_size;
	}
	return MIN(rc, 0);
}

static int update_rows(struct db *db, void *context, struct error *err)
{
	const struct chunk_move *move = context;
	int64_t offset = move->offset;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < BUFFER_COUNT(&move->ids, int64_t); i++) {
		rc = db_run(
			db, "UPDATE chunk SET pack = ?, pack_offset = ? WHERE id = ? AND pack = ?",
			DB_ARGS(db_int(move->to), db_int(offset),
		                db_int(BUFFER_ITEMS(&move->ids, int64_t)[i]), db_int(move->from)),
			err);
		offset += (int64_t)BUFFER_ITEMS(&move->stored, struct bytes *)[i]->size;
	}
	return rc;
}

static int commit_move(struct db *db, void *move, struct error *err)
{
	return db_transaction(db, update_rows, move, err);
}

static int forget_empty_packs(struct db *db, void *unused, struct error *err)
{
	return db_run(
		db, "DELETE FROM pack WHERE NOT EXISTS (SELECT 1 FROM chunk WHERE pack = pack.id)",
		NULL, err);
}

/* Moves the pack's live chunks away, and deletes it. Once the pack is closed and staging has
 * nothing in it, no further row can come to point into it. */
static int remove_pack(struct store *store, int64_t pack, struct error *err)
{
	packer_close_pack(store->packer, pack);
	if (staging_uses_pack(store->staging, pack))
		return 0;
	for (;;) {
		CLEANUP(move_clear) struct chunk_move move = { .from = pack };
		int rc = read_live_chunks(store, &move, err);
		if (rc < 0)
			return rc;
		if (move.ids.size == 0)
			return packs_remove(store->packs, pack, err);
		rc = packer_append(store->packer, &move.stored, &move.to, &move.offset, err);
		if (rc < 0)
			return rc;
		rc = committer_run(store->committer, commit_move, &move, err);
		if (rc < 0)
			return rc;
	}
}

/* Whether the pack holds nothing live or, unless `only_dead`, enough garbage: 1 or 0. */
static int is_wasteful(struct store *store, const struct pack_file *file, bool only_dead,
                       bool thorough, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	if (staging_uses_pack(store->staging, file->id))
		return 0;
	int rc = store_query_first(
		store, &query, "SELECT bytes, live_bytes FROM pack WHERE id = ? AND live_bytes > 0",
		DB_ARGS(db_int(file->id)), err);
	if (rc <= 0)
		return rc ?: 1;
	/* What a crash left at the pack's end never had rows, and shows only in the file's size, to
	 * which a pack's own pages add at most a quarter. */
	int64_t live = sqlite3_column_int64(query.row, 1);
	int64_t garbage =
		MAX(sqlite3_column_int64(query.row, 0), file->bytes * 3 / 4 - (int64_t)(64 * KIB)) -
		live;
	return !only_dead && garbage > live / (thorough ? 32 : 1);
}

int compact_packs(struct store *store, int64_t spared, bool thorough,
                  const struct progress *progress, struct error *err)
{
	AUTO_BUFFER struct buffer files = { 0 };
	int result = packs_list(store->packs, &files, err);
	size_t count = BUFFER_COUNT(&files, struct pack_file);
	bool removed = false;

	/* Dead packs first: they need no room, and make some. */
	for (size_t step = 0; step / 2 < count; step++) {
		struct pack_file *file = &BUFFER_ITEMS(&files, struct pack_file)[step % count];
		struct error *why = result < 0 ? NULL : err;
		int rc = progress_report(progress, "rewriting packs", step, 2 * count, err);
		if (rc < 0)
			return rc;
		rc = file->id > spared ? is_wasteful(store, file, step < count, thorough, why) : 0;
		if (rc > 0) {
			rc = remove_pack(store, file->id, why);
			file->id = 0;
			removed = true;
		}
		result = result ?: rc;
	}
	if (result != 0 || !removed)
		return result;
	return committer_run(store->committer, forget_empty_packs, NULL, err);
}
