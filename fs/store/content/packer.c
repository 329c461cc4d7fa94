/* The packer: the thread that moves large chunks from staging into packs. See pack.h. */
#include "fs/store/content/pack.h"

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/worker.h"
#include "fs/store/capacity.h"
#include "fs/store/content/staging.h"
#include "fs/store/internal.h"

#define RETRY_AFTER SECOND

struct packer {
	struct store *store;
	struct worker worker;
	FAIR_MUTEX(RANK_PACKER) append_lock; /* Held by whoever appends to a pack or closes one. */

	/* Only the packer's thread uses the fields below. */
	struct list chunks; /* taken from staging, and not written yet */
	int64_t retry_at;   /* when to write `chunks` again after a failure */
};

struct packer_batch {
	struct packs *packs;
	const struct buffer *stored;
	int64_t pack, offset;
};

static int try_append(void *context, struct error *err)
{
	struct packer_batch *append = context;
	return packs_append(append->packs, append->stored, &append->pack, &append->offset, err);
}

/* Writes the chunks and hands them back to staging. After a failure they stay on the list.
 * Staging completes the held-back writers here, so their completions run under the append lock and
 * may take only locks of a higher rank. */
static void pack_staged(struct packer *packer, struct list *chunks)
{
	struct store *store = packer->store;
	AUTO_BUFFER struct buffer stored = { 0 };
	LIST_EACH (link, chunks)
		buffer_append(&stored, &CONTAINER_OF(link, struct staged, queue)->object.data,
		              sizeof(struct bytes *));

	HOLD_FAIR(&packer->append_lock);
	struct error err;
	struct packer_batch append = { store->packs, &stored };
	int rc = stored.failed ? error_oom(&err) : try_append(&append, &err);
	if (rc == -ENOSPC)
		rc = capacity_spend_write_reserve(store->capacity, try_append, &append, &err);
	capacity_set_fault(store->capacity, FAULT_PACKS, rc < 0 ? &err : NULL);
	if (rc < 0)
		staging_pack_failed(store->staging);
	else
		staging_packed(store->staging, chunks, append.pack, append.offset);
	capacity_trim_write_reserve(store->capacity, false);
}

static int64_t run_round(void *context)
{
	struct packer *packer = context;
	struct list *chunks = &packer->chunks;
	bool is_retry_due = clock_steady() >= packer->retry_at;
	if (!staging_take_for_pack(packer->store->staging, chunks, is_retry_due))
		return list_empty(chunks) ? NEVER : packer->retry_at;
	pack_staged(packer, chunks);
	if (list_empty(chunks))
		return 0; /* The next batch may be ready. */
	packer->retry_at = clock_steady() + RETRY_AFTER;
	return packer->retry_at;
}

int packer_start(struct store *store, struct packer **out_packer, struct error *err)
{
	AUTO_FREE struct packer *packer = calloc(1, sizeof(*packer));
	if (!packer)
		return error_oom(err);
	packer->store = store;
	list_init(&packer->chunks);
	int rc = worker_start(&packer->worker, "packer", run_round, packer, err);
	if (rc < 0)
		return rc;
	*out_packer = TAKE(packer);
	return 0;
}

void packer_stop(struct packer *packer)
{
	if (!packer)
		return;
	worker_stop(&packer->worker);
	free(packer);
}

void packer_wake(struct packer *packer)
{
	worker_wake_at(&packer->worker, 0);
}

int packer_append(struct packer *packer, const struct buffer *stored, int64_t *out_pack,
                  int64_t *out_offset, struct error *err)
{
	HOLD_FAIR(&packer->append_lock);
	return packs_append(packer->store->packs, stored, out_pack, out_offset, err);
}

void packer_close_pack(struct packer *packer, int64_t pack)
{
	HOLD_FAIR(&packer->append_lock);
	packs_end_appending(packer->store->packs, pack);
}
