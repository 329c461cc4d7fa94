#include "fs/store/content/pack.h"

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"
#include "fs/store/capacity.h"
#include "fs/store/content/staging.h"
#include "fs/store/internal.h"

struct packer {
	struct store *store;
	pthread_t thread;
	FAIR_MUTEX(RANK_PACKER) turn;
};

struct append {
	struct packs *packs;
	const struct buffer *stored;
	int64_t pack, offset;
};

static int try_append(void *context, struct error *err)
{
	struct append *append = context;
	return packs_append(append->packs, append->stored, &append->pack, &append->offset, err);
}

static void pack_staged(struct packer *packer, struct list *chunks)
{
	struct store *store = packer->store;
	AUTO_BUFFER struct buffer stored = { 0 };
	LIST_EACH (link, chunks)
		buffer_append(&stored, &CONTAINER_OF(link, struct staged, queue)->object.data,
		              sizeof(struct bytes *));

	HOLD_FAIR(&packer->turn);
	struct error err;
	struct append append = { store->packs, &stored };
	int rc = stored.failed ? error_oom(&err) : try_append(&append, &err);
	if (rc == -ENOSPC)
		rc = room_spend_write_reserve(store->capacity, try_append, &append, &err);
	capacity_set_fault(store->capacity, FAULT_PACKS, rc < 0 ? &err : NULL);
	if (rc < 0)
		staging_pack_failed(store->staging);
	else
		staging_packed(store->staging, chunks, append.pack, append.offset);
	room_trim_write_reserve(store->capacity, false);
}

static void *run(void *argument)
{
	struct packer *packer = argument;
	struct list chunks;
	list_init(&chunks);
	pthread_setname_np(pthread_self(), "packer");
	while (staging_take_for_pack(packer->store->staging, &chunks))
		pack_staged(packer, &chunks);
	return NULL;
}

int packer_start(struct store *store, struct packer **out_packer, struct error *err)
{
	AUTO_FREE struct packer *packer = calloc(1, sizeof(*packer));
	if (!packer)
		return error_oom(err);
	packer->store = store;
	int code = pthread_create(&packer->thread, NULL, run, packer);
	if (code)
		return error_set(err, code, "start a thread");
	*out_packer = TAKE(packer);
	return 0;
}

void packer_stop(struct packer *packer)
{
	if (!packer)
		return;
	staging_end_packing(packer->store->staging);
	pthread_join(packer->thread, NULL);
	free(packer);
}

int packer_append(struct packer *packer, const struct buffer *stored, int64_t *out_pack,
                  int64_t *out_offset, struct error *err)
{
	HOLD_FAIR(&packer->turn);
	return packs_append(packer->store->packs, stored, out_pack, out_offset, err);
}

void packer_close_pack(struct packer *packer, int64_t pack)
{
	HOLD_FAIR(&packer->turn);
	packs_end_appending(packer->store->packs, pack);
}
