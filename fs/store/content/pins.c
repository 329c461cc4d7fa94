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

struct pin {
	struct map_link link;
	size_t count;
	bool doomed;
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

static struct pin *find(struct pin_table *table, int64_t id)
{
	struct map_link *link = map_find(&table->pins, (uint64_t)id);
	return link ? CONTAINER_OF(link, struct pin, link) : NULL;
}

static int add(struct pin_table *table, int64_t id, bool doom, struct buffer *pins)
{
	if (!buffer_reserve(pins, sizeof(id)))
		return -ENOMEM;
	HOLD(&table->lock);
	struct pin *pin = find(table, id);
	if (pin && (doom || pin->doomed))
		return -ENOENT;
	if (!pin) {
		pin = calloc(1, sizeof(*pin));
		if (!pin)
			return -ENOMEM;
		pin->doomed = doom;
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

bool pins_claim_for_delete(struct pin_table *table, int64_t id, struct buffer *doomed)
{
	return add(table, id, true, doomed) == 0;
}

void pins_release(struct pin_table *table, struct buffer *pins)
{
	HOLD(&table->lock);
	if (table->defers)
		pins_move(&table->deferred, pins);
	for (size_t i = 0; i < BUFFER_COUNT(pins, int64_t); i++) {
		struct pin *pin = find(table, BUFFER_ITEMS(pins, int64_t)[i]);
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
