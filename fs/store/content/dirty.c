#include "fs/store/content/dirty.h"

#include <string.h>

static uint64_t end_of(const struct dirty_range *range)
{
	return range->start + range->bytes.size;
}

/* Returns the index of the first range that reaches `offset` or lies beyond it. */
static size_t search(const struct dirty *dirty, uint64_t offset)
{
	return LOWER_BOUND(at, dirty_count(dirty), end_of(dirty_range_at(dirty, at)) < offset);
}

/* Replaces the ranges from `first` up to `last` with `count` others. The caller has reserved room.
 */
static void replace(struct dirty *dirty, size_t first, size_t last, const struct dirty_range *with,
                    size_t count)
{
	buffer_splice(&dirty->ranges, first * sizeof(*with), (last - first) * sizeof(*with), with,
	              count * sizeof(*with));
}

static void drop_bytes(struct dirty *dirty, struct dirty_range *range)
{
	dirty->bytes -= range->bytes.size;
	buffer_free(&range->bytes);
}

/* Reserves without marking the buffer as failed, so that what it holds stays usable. */
static bool make_room(struct buffer *buffer, size_t extra)
{
	bool made = buffer_reserve(buffer, extra);
	buffer->failed = false;
	return made;
}

bool dirty_write(struct dirty *dirty, uint64_t offset, const void *data, size_t size)
{
	if (!make_room(&dirty->ranges, sizeof(struct dirty_range)))
		return false;
	uint64_t end = offset + size;
	size_t first = search(dirty, offset), last = first;
	while (last < dirty_count(dirty) && dirty_range_at(dirty, last)->start <= end)
		last++;

	/* The first range that the write touches grows to hold the rest, if it starts no later. */
	bool grows = first < last && dirty_range_at(dirty, first)->start <= offset;
	struct dirty_range merged =
		grows ? *dirty_range_at(dirty, first) : (struct dirty_range){ .start = offset };
	uint64_t merged_end =
		first < last ? MAX(end, end_of(dirty_range_at(dirty, last - 1))) : end;
	size_t growth = merged_end - end_of(&merged);
	if (!make_room(&merged.bytes, growth))
		return false;
	merged.bytes.size += growth;
	dirty->bytes += growth;

	for (size_t at = first + grows; at < last; at++) {
		struct dirty_range *absorbed = dirty_range_at(dirty, at);
		memcpy(merged.bytes.data + (absorbed->start - merged.start), absorbed->bytes.data,
		       absorbed->bytes.size);
		drop_bytes(dirty, absorbed);
	}
	memcpy(merged.bytes.data + (offset - merged.start), data, size);
	replace(dirty, first, last, &merged, 1);
	return true;
}

void dirty_overlay(const struct dirty *dirty, uint64_t offset, void *out, size_t size)
{
	uint64_t end = offset + size;
	for (size_t at = search(dirty, offset); at < dirty_count(dirty); at++) {
		const struct dirty_range *range = dirty_range_at(dirty, at);
		if (range->start >= end)
			return;
		uint64_t from = MAX(offset, range->start), to = MIN(end, end_of(range));
		memcpy((char *)out + (from - offset), range->bytes.data + (from - range->start),
		       to - from);
	}
}

bool dirty_consume(struct dirty *dirty, size_t at, size_t size)
{
	struct dirty_range *range = dirty_range_at(dirty, at);
	if (size == range->bytes.size) {
		drop_bytes(dirty, range);
		replace(dirty, at, at + 1, NULL, 0);
		return false;
	}
	buffer_consume(&range->bytes, size);
	range->start += size;
	dirty->bytes -= size;
	if (dirty_count(dirty) > 1) /* a lone range is a stream's, which will fill it again */
		buffer_shrink(&range->bytes);
	return true;
}

void dirty_truncate(struct dirty *dirty, uint64_t size)
{
	for (size_t at = dirty_count(dirty);
	     at-- > 0 && end_of(dirty_range_at(dirty, at)) > size;) {
		struct dirty_range *range = dirty_range_at(dirty, at);
		if (range->start >= size) {
			dirty_consume(dirty, at, range->bytes.size);
		} else {
			dirty->bytes -= end_of(range) - size;
			range->bytes.size = size - range->start;
			buffer_shrink(&range->bytes);
		}
	}
	if (dirty_count(dirty) == 0)
		buffer_free(&dirty->ranges);
}
