#include "fs/store/content/pins.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/base/lock.h"
#include "fs/base/map.h"

struct pin_table {
	MUTEX(RANK_PINS) lock;
	struct map pins;
	bool defers;
	struct buffer deferred;
};

struct pin_entry {
	struct map_link link;
	size_t count;
	bool is_claimed; /* for deletion, so nobody else may pin it */
};

struct pin_table *pin_table_new(void)
{
	return calloc(1, sizeof(struct pin_table));
}

void pin_table_free(struct pin_table *table)
{
	if (table)
		map_drain(&table->pins, map_free_link);
	free(table);
}

static struct pin_entry *find(struct pin_table *table, int64_t id)
{
	struct map_link *link = map_find(&table->pins, (uint64_t)id);
	return link ? CONTAINER_OF(link, struct pin_entry, link) : NULL;
}

static int add(struct pin_table *table, int64_t id, bool claim, struct buffer *pins)
{
	if (!buffer_reserve(pins, sizeof(id)))
		return -ENOMEM;
	HOLD(&table->lock);
	struct pin_entry *pin = find(table, id);
	if (pin && (claim || pin->is_claimed))
		return -ENOENT;
	if (!pin) {
		pin = calloc(1, sizeof(*pin));
		if (!pin)
			return -ENOMEM;
		pin->is_claimed = claim;
		map_add(&table->pins, &pin->link, (uint64_t)id);
	}
	pin->count++;
	buffer_append(pins, &id, sizeof(id));
	return 0;
}

int pins_add(struct pin_table *table, int64_t id, struct buffer *pins)
{
	return add(table, id, false, pins);
}

bool pins_claim_for_delete(struct pin_table *table, int64_t id, struct buffer *claimed)
{
	return add(table, id, true, claimed) == 0;
}

void pins_release(struct pin_table *table, struct buffer *pins)
{
	HOLD(&table->lock);
	if (table->defers)
		pins_move(&table->deferred, pins);
	for (size_t i = 0; i < BUFFER_COUNT(pins, int64_t); i++) {
		struct pin_entry *pin = find(table, BUFFER_ITEMS(pins, int64_t)[i]);
		assert(pin && pin->count > 0);
		if (--pin->count == 0) {
			map_remove(&table->pins, &pin->link);
			free(pin);
		}
	}
	buffer_free(pins);
}

void pins_defer_releases(struct pin_table *table, bool defers)
{
	mutex_lock(&table->lock);
	struct buffer deferred = table->deferred;
	table->deferred = (struct buffer){ 0 };
	table->defers = defers;
	mutex_unlock(&table->lock);
	pins_release(table, &deferred);
}

void pins_move(struct buffer *to, struct buffer *from)
{
	buffer_append(to, from->data, from->size);
	buffer_free(from);
}
