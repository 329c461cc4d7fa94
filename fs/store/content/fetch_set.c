#include "fs/store/content/fetch_set.h"

#include "fs/store/content/chunk.h"
#include "fs/store/internal.h"

void store_set_fetcher(struct store *store, const struct fetcher *fetcher)
{
	store->fetcher = fetcher;
}

void fetch_set_free(struct fetch_set *fetch_set)
{
	BUFFER_EACH (struct fetch_item, item, &fetch_set->chunks)
		bytes_drop(&item->plain);
	buffer_free(&fetch_set->chunks);
}

struct fetch_item *fetch_set_find(const struct fetch_set *fetch_set, int64_t chunk)
{
	BUFFER_EACH (struct fetch_item, item, &fetch_set->chunks)
		if (item->id == chunk)
			return item;
	return NULL;
}

const struct fetch_item *fetch_set_first_missing(const struct fetch_set *fetch_set)
{
	BUFFER_EACH (struct fetch_item, item, &fetch_set->chunks)
		if (fetch_item_is_missing(item))
			return item;
	return NULL;
}

bool fetch_set_add(struct fetch_set *fetch_set, int64_t chunk, bool is_needed)
{
	struct fetch_item *known = fetch_set_find(fetch_set, chunk);
	if (known) {
		known->is_needed |= is_needed;
		return true;
	}
	struct fetch_item item = { chunk, is_needed };
	return buffer_append(&fetch_set->chunks, &item, sizeof(item));
}

struct bytes *fetch_set_lookup(struct store *store, const struct fetch_set *fetch_set,
                               int64_t chunk)
{
	const struct fetch_item *item = fetch_set_find(fetch_set, chunk);
	if (item && item->plain)
		return bytes_ref(item->plain);
	struct bytes *plain = chunk_cache_get(store, chunk);
	if (plain || !store->fetcher)
		return plain;
	return store->fetcher->lookup(store->fetcher->context, chunk);
}

/* Fills in the items that need no request, since they are local or cached. */
static void load_available(struct store *store, struct fetch_set *fetch_set)
{
	BUFFER_EACH (struct fetch_item, item, &fetch_set->chunks)
		if (!item->plain && chunk_load(store, item->id, &item->plain, NULL) < 0)
			item->plain = fetch_set_lookup(store, fetch_set, item->id);
}

int fetch_set_fetch(struct store *store, struct fetch_set *fetch_set, int64_t deadline,
                    struct error *err)
{
	for (;;) {
		load_available(store, fetch_set);
		if (!fetch_set_first_missing(fetch_set))
			return 0;
		if (!store->fetcher)
			return error_no_remote(err);
		int rc = store->fetcher->fetch(store->fetcher->context, fetch_set, deadline, err);
		if (rc == -EHOSTUNREACH || rc == -ETIMEDOUT || rc == -ECANCELED)
			return error_recode(err, EHOSTUNREACH);
		if (rc < 0)
			return rc == -ENOMEM ? rc : error_recode(err, EIO);
	}
}
