/* Importing an index's chunks and lists. The chunks get rows with no bytes. */
#include <endian.h>

#include "fs/bucket/import.h"
#include "fs/store/content/blob.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/content.h"
#include "fs/store/content/staging.h"
#include "fs/store/internal.h"

/* The most that S3 takes in one PUT. */
#define OFFSET_MAX ((int64_t)(5 * GIB))

const struct id_mapping *id_mapping_find(const struct buffer *mappings, int64_t remote_id)
{
	const struct id_mapping *all = BUFFER_ITEMS(mappings, struct id_mapping);
	size_t count = BUFFER_COUNT(mappings, struct id_mapping);
	size_t found = LOWER_BOUND(at, count, all[at].remote_id < remote_id);
	return found < count && all[found].remote_id == remote_id ? &all[found] : NULL;
}

int id_mapping_add(struct buffer *mappings, const struct id_mapping *mapping, struct error *err)
{
	size_t count = BUFFER_COUNT(mappings, struct id_mapping);
	if (mapping->remote_id <=
	    (count > 0 ? BUFFER_ITEMS(mappings, struct id_mapping)[count - 1].remote_id : 0))
		return error_index(err, "ids out of order");
	return buffer_append(mappings, mapping, sizeof(*mapping)) ? 0 : error_oom(err);
}

/* Jobs that name the same bytes of a pack share a chunk row, whose bytes may be local. */
static int find_same(struct job_import *in, const struct remote_place_row *place, int64_t *out_id,
                     struct error *err)
{
	int rc = db_integer(
		in->db,
		"SELECT c.id FROM remote_place p CROSS JOIN chunk c ON c.id = p.chunk"
		" WHERE substr(sha256, 1, 8) = substr(?1, 1, 8) AND sha256 = ?1 AND p.pack = ? AND "
		"offset = ?"
		" AND p.codec = ? AND p.stored_size = ? AND tenant = ? AND size = ? AND xxh3 = ?",
		DB_ARGS(db_bytes(place->sha256, SHA256_BYTES), db_text(place->pack.text),
	                db_count(place->offset), db_int(place->chunk.codec),
	                db_count(place->chunk.stored_size), db_int(place->chunk.tenant),
	                db_count(place->chunk.size), db_bytes(place->chunk.hash, XXH3_BYTES)),
		out_id, err);
	if (rc == 0 && *out_id && pins_add(in->remote->store->pins, *out_id, &in->pins) < 0)
		*out_id = 0;
	return rc;
}

static int add_absent(struct job_import *in, struct remote_place_row *place, struct error *err)
{
	const struct object *chunk = &place->chunk;
	if (staging_take_id(in->remote->store->staging, &in->pins, &place->chunk.id) < 0)
		return error_oom(err);
	struct batch batch = { 0 };
	batch_add(&batch,
	          "INSERT INTO chunk (id, tenant, xxh3, size, codec, stored_size) VALUES (?, ?, ?, "
	          "?, ?, ?)",
	          DB_ARGS(db_int(chunk->id), db_int(chunk->tenant),
	                  db_bytes(chunk->hash, XXH3_BYTES), db_count(chunk->size),
	                  db_int(chunk->codec), db_count(chunk->stored_size)));
	remote_place_row_put(&batch, place, false);
	return import_batch(in, &batch, err);
}

static bool is_chunk_size(int64_t size)
{
	return size > 0 && size <= (int64_t)CHUNK_MAX;
}

int import_chunk(struct job_import *in, const struct db_value *values, struct error *err)
{
	const struct buffer *packs = &in->manifest->packs;
	if (values[INDEX_CHUNK_XXH3].number != XXH3_BYTES ||
	    !is_chunk_size(values[INDEX_CHUNK_SIZE].number) ||
	    !is_chunk_size(values[INDEX_CHUNK_STORED_SIZE].number) ||
	    values[INDEX_CHUNK_OFFSET].number > OFFSET_MAX ||
	    (size_t)values[INDEX_CHUNK_PACK].number >= BUFFER_COUNT(packs, struct pack_name))
		return error_index(err, "a malformed chunk");
	struct remote_place_row place = {
		.chunk = { .tenant = in->job.tenant_id,
		           .size = (uint64_t)values[INDEX_CHUNK_SIZE].number,
		           .codec = (enum codec)values[INDEX_CHUNK_CODEC].number,
		           .stored_size = (size_t)values[INDEX_CHUNK_STORED_SIZE].number },
		.pack = BUFFER_ITEMS(packs, struct pack_name)[values[INDEX_CHUNK_PACK].number],
		.offset = (uint64_t)values[INDEX_CHUNK_OFFSET].number,
	};
	memcpy(place.chunk.hash, values[INDEX_CHUNK_XXH3].bytes, XXH3_BYTES);
	memcpy(place.sha256, values[INDEX_CHUNK_SHA256].bytes, SHA256_BYTES);
	int rc = find_same(in, &place, &place.chunk.id, err);
	if (rc == 0 && !place.chunk.id)
		rc = add_absent(in, &place, err);
	if (rc < 0)
		return rc;
	struct id_mapping mapping = { values[INDEX_CHUNK_ID].number, place.chunk.id,
		                      place.chunk.size };
	return id_mapping_add(&in->chunks, &mapping, err);
}

static struct list_item decode_item(const char *bytes)
{
	uint32_t numbers[3];
	uint64_t id;
	memcpy(numbers, bytes, sizeof(numbers));
	memcpy(&id, bytes + sizeof(numbers), sizeof(id));
	return (struct list_item){ le32toh(numbers[0]), le32toh(numbers[1]), le32toh(numbers[2]),
		                   (int64_t)le64toh(id) };
}

/* Gives the item its local id. Returns where the item ends, or 0 if it doesn't fit in the list
 * after `from`. */
static uint64_t map_item(const struct job_import *in, const struct object *list,
                         struct list_item *item, uint64_t from)
{
	const struct id_mapping *named =
		id_mapping_find(list->depth == 0 ? &in->chunks : &in->lists, item->id);
	if (!named || item->start < from || item->size == 0)
		return 0;
	item->id = named->local_id;
	uint64_t start = item->start;
	if (list->depth == 0) {
		bool is_in_chunk = (uint64_t)item->skip + item->size <= named->size;
		return is_in_chunk && start + item->size <= list->size ? start + item->size : 0;
	}
	bool is_span = named->depth == 0 && item->size == named->allocated;
	return is_span && start * SPAN_BYTES < list->size ? start + 1 : 0;
}

static int decode_items(const struct job_import *in, const struct object *list,
                        const struct db_value *encoded, struct buffer *out_items, struct error *err)
{
	uint64_t end = 0;
	if (encoded->number % INDEX_ITEM_BYTES ||
	    list->size > (list->depth ? CONTENT_SIZE_MAX : SPAN_BYTES))
		return error_index(err, "a malformed list");
	for (int64_t at = 0; at < encoded->number; at += INDEX_ITEM_BYTES) {
		struct list_item item = decode_item((const char *)encoded->bytes + at);
		end = map_item(in, list, &item, end);
		if (end == 0)
			return error_index(err, "a list whose parts don't fit");
		buffer_append(out_items, &item, sizeof(item));
	}
	return out_items->failed ? error_oom(err) : 0;
}

int import_list(struct job_import *in, const struct db_value *values, struct error *err)
{
	AUTO_BUFFER struct buffer items = { 0 };
	struct object list = {
		.tenant = in->job.tenant_id,
		.depth = (int)values[LIST_DEPTH].number,
		.size = (uint64_t)values[LIST_SIZE].number,
		.hashed = values[LIST_SHA256].bytes,
		.is_unverified = true,
	};
	if (values[LIST_SHA256].bytes)
		memcpy(list.hash, values[LIST_SHA256].bytes, SHA256_BYTES);
	int rc = decode_items(in, &list, &values[LIST_ITEMS], &items, err);
	if (rc < 0)
		return rc;
	if (staging_take_id(in->remote->store->staging, &in->pins, &list.id) < 0)
		return error_oom(err);
	struct id_mapping mapping = { values[LIST_ID].number, list.id, list.size,
		                      .depth = list.depth };
	BUFFER_EACH (struct list_item, item, &items)
		mapping.allocated += item->size;
	rc = list_insert_items(in->db, &list, &items, &in->ref_deltas, err);
	return rc ?: id_mapping_add(&in->lists, &mapping, err);
}
