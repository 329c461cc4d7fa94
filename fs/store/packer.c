#include "fs/store/packer.h"

#include <pthread.h>

#include "fs/base/cleanup.h"
#include "fs/store/internal.h"
#include "fs/store/pack.h"
#include "fs/store/room.h"
#include "fs/store/staging.h"

struct packer {
	struct store *store;
	pthread_t thread;
};

static void *run(void *argument)
{
	struct store *store = argument;
	struct list chunks;
	list_init(&chunks);
	pthread_setname_np(pthread_self(), "packer");

	while (staging_take_for_pack(store->staging, &chunks)) {
		struct error err;
		int64_t pack = 0, offset = 0;
		int rc = packs_append(store->packs, &chunks, &pack, &offset, &err);
		room_set_fault(store->room, FAULT_PACKS, rc < 0 ? &err : NULL);
		if (rc < 0)
			staging_pack_failed(store->staging);
		else
			staging_packed(store->staging, &chunks, pack, offset);
	}
	return NULL;
}

int packer_start(struct store *store, struct packer **out_packer, struct error *err)
{
	AUTO_FREE struct packer *packer = calloc(1, sizeof(*packer));
	if (!packer)
		return error_oom(err);
	packer->store = store;
	int code = pthread_create(&packer->thread, NULL, run, store);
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
