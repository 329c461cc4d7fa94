#include "fs/store/content/blob.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <xxhash.h>

#include "fs/store/batch.h"
#include "fs/store/content/content.h"
#include "fs/store/content/pins.h"
#include "fs/store/content/staging.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

/* Items are stored as LEB128 numbers: the gap since the item before, size, skip, and the
 * difference between the ids, with its sign in the lowest bit. A last number checks them all, as
 * a flipped bit could otherwise name another chunk that is sound in itself. */

static void put_number(struct buffer *out, uint64_t number)
{
	unsigned char digits[10];
	size_t count = 0;
	for (; number >= 0x80; number >>= 7)
		digits[count++] = (unsigned char)(number | 0x80);
	digits[count++] = (unsigned char)number;
	buffer_append(out, digits, count);
}

struct list_cursor {
	const unsigned char *next, *end;
	bool overrun;
};

static uint64_t get_number(struct list_cursor *cursor)
{
	uint64_t number = 0;
	for (unsigned shift = 0; shift < 64 && cursor->next < cursor->end; shift += 7) {
		unsigned char digit = *cursor->next++;
		number |= (uint64_t)(digit & 0x7f) << shift;
		if (digit < 0x80)
			return number;
	}
	cursor->overrun = true;
	return 0;
}

static uint32_t checksum(const struct object *list, const void *encoded, size_t size)
{
	return (uint32_t)XXH3_64bits_withSeed(encoded, size,
	                                      list->size * 2 + (uint64_t)list->depth);
}

static uint64_t end_of(const struct list_item *item, int depth)
{
	return (uint64_t)item->start + (depth == 0 ? item->size : 1);
}

static struct bytes *encode(const struct object *list, const struct buffer *items)
{
	AUTO_BUFFER struct buffer out = { 0 };
	uint64_t end = 0;
	int64_t id = 0;
	put_number(&out, BUFFER_COUNT(items, struct list_item));
	for (size_t i = 0; i < BUFFER_COUNT(items, struct list_item); i++) {
		const struct list_item *item = &BUFFER_ITEMS(items, struct list_item)[i];
		put_number(&out, item->start - end);
		put_number(&out, item->size);
		put_number(&out, item->skip);
		put_number(&out, item->id >= id ? (uint64_t)(item->id - id) << 1
		                                : (uint64_t)(id - item->id) << 1 | 1);
		end = end_of(item, list->depth);
		id = item->id;
	}
	put_number(&out, checksum(list, out.data, out.size));
	return out.failed ? NULL : bytes_new(out.data, out.size);
}

static int decode(const struct object *list, struct buffer *out_items, struct error *err)
{
	const unsigned char *encoded = list->data->data;
	struct list_cursor cursor = { encoded, encoded + list->data->size, false };
	uint64_t end = 0, id = 0;
	for (uint64_t left = get_number(&cursor); left > 0 && !cursor.overrun; left--) {
		struct list_item item = { .start = (uint32_t)(end + get_number(&cursor)) };
		item.size = (uint32_t)get_number(&cursor);
		item.skip = (uint32_t)get_number(&cursor);
		uint64_t step = get_number(&cursor);
		id = step & 1 ? id - (step >> 1) : id + (step >> 1);
		item.id = (int64_t)id;
		end = end_of(&item, list->depth);
		buffer_append(out_items, &item, sizeof(item));
	}
	uint32_t expected = checksum(list, encoded, (size_t)(cursor.next - encoded));
	if (get_number(&cursor) != expected || cursor.overrun)
		return error_msg(err, EIO, "the store is damaged: list %" PRId64 " is malformed",
		                 list->id);
	return out_items->failed ? error_oom(err) : 0;
}

int list_put(struct store *store, struct object *list, const struct buffer *items,
             struct buffer *pins, struct error *err)
{
	for (size_t i = 0; list->depth == 0 && i < BUFFER_COUNT(items, struct list_item); i++)
		staging_require(store->staging, BUFFER_ITEMS(items, struct list_item)[i].id);
	list->kind = OBJECT_LIST;
	list->data = encode(list, items);
	int rc = list->data ? staging_add(store->staging, list, NULL, pins) : -ENOMEM;
	object_clear(list);
	return rc < 0 ? error_oom(err) : 0;
}

static int list_missing(int64_t id, struct error *err)
{
	return error_msg(err, EIO, "the store is damaged: list %" PRId64 " is missing", id);
}

static int select_list(struct db *db, int64_t id, struct object *out_list, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc =
		db_first(db, "SELECT depth, size, sha256, items, is_hearsay FROM list WHERE id = ?",
	                 DB_ARGS(db_int(id)), &row, err);
	if (rc < 0)
		return rc;
	if (rc == 0)
		return list_missing(id, err);
	const void *items = sqlite3_column_blob(row, 3);
	struct object list = {
		.id = id,
		.kind = OBJECT_LIST,
		.depth = sqlite3_column_int(row, 0),
		.size = (uint64_t)sqlite3_column_int64(row, 1),
		.hashed = sqlite3_column_bytes(row, 2) == SHA256_BYTES,
		.is_unverified = sqlite3_column_int(row, 4),
		.data = bytes_new(items, (size_t)sqlite3_column_bytes(row, 3)),
	};
	if (!list.data)
		return error_oom(err);
	if (list.hashed)
		memcpy(list.hash, sqlite3_column_blob(row, 2), SHA256_BYTES);
	*out_list = list;
	return 0;
}

int list_get(struct store *store, int64_t id, struct object *out_list, struct buffer *out_items,
             struct error *err)
{
	AUTO_OBJECT struct object list = { 0 };
	if (!staging_get(store->staging, id, &list)) {
		AUTO_STORE_READER struct store_reader *reader = NULL;
		int rc = store_reader_acquire(store, &reader, err);
		if (rc == 0)
			rc = select_list(reader->db, id, &list, err);
		if (rc < 0)
			return rc;
	}
	int rc = decode(&list, out_items, err);
	if (rc < 0)
		return rc;
	*out_list = list;
	out_list->data = NULL;
	return 0;
}

int list_read_items(struct db *db, int64_t id, struct buffer *out_items, struct error *err)
{
	AUTO_OBJECT struct object list = { 0 };
	int rc = select_list(db, id, &list, err) ?: decode(&list, out_items, err);
	return rc < 0 ? rc : list.depth > 0;
}

int blob_describe(struct store *store, int64_t blob, struct blob_info *out_info, struct error *err)
{
	AUTO_OBJECT struct object list = { 0 };
	*out_info = (struct blob_info){ 0 };
	if (blob == 0) {
		out_info->hashed = SHA256((const unsigned char *)"", 0, out_info->sha256);
		return 0;
	}
	if (staging_get(store->staging, blob, &list)) {
		out_info->hashed = list.hashed;
		memcpy(out_info->sha256, list.hash, SHA256_BYTES);
		return 0;
	}
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query, "SELECT sha256, type FROM list WHERE id = ?",
	                           DB_ARGS(db_int(blob)), err);
	if (rc <= 0)
		return rc ?: list_missing(blob, err);
	out_info->hashed = sqlite3_column_bytes(query.row, 0) == SHA256_BYTES;
	if (out_info->hashed)
		memcpy(out_info->sha256, sqlite3_column_blob(query.row, 0), SHA256_BYTES);
	(void)snprintf(out_info->type, sizeof(out_info->type), "%s",
	               db_column_text(query.row, 1) ?: "");
	return 0;
}

void blob_put_type(struct batch *batch, int64_t blob, const char *type)
{
	batch_add(batch, "UPDATE list SET type = ? WHERE id = ?",
	          DB_ARGS(db_text(type), db_int(blob)));
}

/* A failure to search is a miss: the content is then stored under a second blob. */
int64_t blob_find(struct store *store, const struct object *like, struct buffer *pins)
{
	int64_t id = staging_find(store->staging, like);
	AUTO_STORE_READER struct store_reader *reader = NULL;
	if (!id && (store_reader_acquire(store, &reader, NULL) < 0 ||
	            db_integer(reader->db,
	                       "SELECT id FROM list WHERE substr(sha256, 1, 8) = substr(?1, 1, 8)"
	                       " AND sha256 = ?1 AND tenant = ?2 AND size = ?3 AND NOT is_hearsay"
	                       " ORDER BY id DESC LIMIT 1",
	                       DB_ARGS(db_bytes(like->hash, SHA256_BYTES), db_int(like->tenant),
	                               db_int((int64_t)like->size)),
	                       &id, NULL) < 0))
		return 0;
	return id && pins_add(store->pins, id, pins) == 0 ? id : 0;
}

static int count_references(const struct object *list, int step, struct ref_deltas *ref_deltas,
                            struct error *err)
{
	AUTO_BUFFER struct buffer items = { 0 };
	int rc = decode(list, &items, err);
	if (rc == -EIO) /* What a damaged list named is unknown, and so is kept. */
		return 0;
	if (rc < 0)
		return rc;
	BUFFER_EACH (struct list_item, item, &items)
		ref_deltas_add(ref_deltas, list->depth == 0 ? OBJECT_CHUNK : OBJECT_LIST, item->id,
		               step);
	return 0;
}

int list_insert(struct db *writer, const struct object *list, struct ref_deltas *ref_deltas,
                struct error *err)
{
	int rc = db_run(writer,
	                "INSERT INTO list (id, tenant, depth, size, sha256, items, is_hearsay)"
	                " VALUES (?, ?, ?, ?, ?, ?, ?)",
	                DB_ARGS(db_int(list->id), db_int(list->tenant), db_int(list->depth),
	                        db_int((int64_t)list->size),
	                        db_bytes(list->hashed ? list->hash : NULL, SHA256_BYTES),
	                        db_bytes(list->data->data, list->data->size),
	                        db_int(list->is_unverified)),
	                err);
	return rc < 0 ? rc : count_references(list, 1, ref_deltas, err);
}

int list_insert_items(struct db *writer, const struct object *list, const struct buffer *items,
                      struct ref_deltas *ref_deltas, struct error *err)
{
	AUTO_OBJECT struct object encoded = *list;
	encoded.data = encode(list, items);
	return encoded.data ? list_insert(writer, &encoded, ref_deltas, err) : error_oom(err);
}

int list_delete(struct db *writer, int64_t id, struct ref_deltas *ref_deltas, struct error *err)
{
	AUTO_OBJECT struct object list = { 0 };
	int rc = select_list(writer, id, &list, err);
	if (rc < 0)
		return rc;
	rc = count_references(&list, -1, ref_deltas, err);
	return rc ?: db_run(writer, "DELETE FROM list WHERE id = ?", DB_ARGS(db_int(id)), err);
}
