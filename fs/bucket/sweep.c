/* Sweeping: deleting the packs that no manifest names. push.c explains why a sweep and a push can't
 * miss each other.
 *
 * A removed job's manifest stays for the grace, and keeps its packs for whoever is still reading
 * the job.
 */
#include "fs/base/parallel.h"
#include "fs/bucket/internal.h"
#include "fs/store/reader_pool.h"

enum {
	/* A host that stays away for longer pushes its removed jobs again. */
	TOMBSTONE_SECONDS = 90 * 24 * 3600
};

/* Why a pack must stay. */
enum pack_claim {
	CLAIM_NONE,
	CLAIM_TEMPORARY, /* the pack is young, or only removed jobs have it */
	CLAIM_PERMANENT,
};

struct found_pack {
	struct pack_name name;
	uint64_t bytes;
	enum pack_claim claim;
};

struct sweep {
	struct remote *remote;
	const struct progress *progress;
	struct buffer packs; /* of struct found_pack, by name */
	struct buffer keys;  /* of struct object_key: for the requests at hand */
	struct sweep_result result;
};

static void sweep_free(struct sweep *sweep)
{
	buffer_free(&sweep->packs);
	buffer_free(&sweep->keys);
}

static int add_pack(void *packs, const struct bucket_item *item, struct error *err)
{
	struct found_pack pack = { .bytes = item->bytes };
	if (!pack_name_parse(item->name, &pack.name))
		return 0;
	return buffer_append(packs, &pack, sizeof(pack)) ? 0 : error_oom(err);
}

static struct found_pack *find_pack(const struct sweep *sweep, const char *name)
{
	return BUFFER_FIND(&sweep->packs, struct found_pack, name, pack_name_compare);
}

static void raise_claim(struct sweep *sweep, const char *name, enum pack_claim claim)
{
	struct found_pack *pack = find_pack(sweep, name);
	if (pack)
		pack->claim = MAX(pack->claim, claim);
}

/* Claims a manifest's packs from this store's rows, which spares a request for each job. Returns 1
 * if the store has those rows. */
static int claim_from_rows(struct sweep *sweep, const struct job_key *job_key,
                           enum pack_claim claim, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		sweep->remote->store, &query,
		"SELECT pack FROM remote_job r CROSS JOIN job j ON j.volume = r.job"
		" CROSS JOIN remote_use u ON u.job = r.job WHERE uid = ? AND stamp = ? AND pushed",
		DB_ARGS(db_text(job_key->uid.text), db_int(job_key->stamp)), err);
	bool is_known = rc > 0;
	for (; rc > 0; rc = db_next(query.row, err))
		raise_claim(sweep, db_column_text(query.row, 0) ?: "", claim);
	return rc ?: is_known;
}

static int claim_packs_of(struct sweep *sweep, const struct job_key *job_key, enum pack_claim claim,
                          struct error *err)
{
	CLEANUP(job_manifest_free) struct job_manifest manifest = { 0 };
	int rc = claim_from_rows(sweep, job_key, claim, err);
	rc = rc ?: job_manifest_get(sweep->remote->bucket, job_key, &manifest, err);
	if (rc == -EBADMSG)
		return error_wrap(err, rc, "nothing is deleted while a job's packs are unknown");
	BUFFER_EACH (struct pack_name, pack, &manifest.packs)
		raise_claim(sweep, pack->text, claim);
	return rc == -ENOENT ? 0 : MIN(rc, 0);
}

static int condemn_one(void *context, size_t index, struct error *err)
{
	struct sweep *sweep = context;
	return bucket_put(sweep->remote->bucket,
	                  BUFFER_ITEMS(&sweep->keys, struct object_key)[index].text, NULL, 0, err);
}

static int delete_one(void *context, size_t index, struct error *err)
{
	struct sweep *sweep = context;
	return bucket_delete(sweep->remote->bucket,
	                     BUFFER_ITEMS(&sweep->keys, struct object_key)[index].text, err);
}

/* Makes a request for each of the keys, and forgets them. */
static int request_each(struct sweep *sweep, int (*request)(void *, size_t, struct error *),
                        struct error *err)
{
	size_t count = BUFFER_COUNT(&sweep->keys, struct object_key);
	int rc = sweep->keys.failed ? error_oom(err) : 0;
	rc = rc ?: progress_report(sweep->progress, "sweeping the bucket", 0, 0, err);
	rc = rc ?: parallel_each(count, REQUESTS_AT_ONCE, request, sweep, err);
	buffer_free(&sweep->keys);
	return rc;
}

static void add_key(struct sweep *sweep, struct object_key key)
{
	buffer_append(&sweep->keys, &key, sizeof(key));
}

static bool is_older(const struct sweep *sweep, const struct job_key *tombstone, int64_t seconds)
{
	return tombstone->written_at + seconds < bucket_time(sweep->remote->bucket);
}

/* Lists the manifests, and claims their packs. Manifests whose grace is over are deleted here, and
 * so before their packs and before their tombstones. */
static int read_claims(struct sweep *sweep, struct error *err)
{
	CLEANUP(job_listing_free) struct job_listing listing = { 0 };
	int64_t grace = remote_grace(sweep->remote);
	int rc = job_listing_read(sweep->remote->bucket, 0, &listing, err);
	BUFFER_EACH (struct job_key, job_key, &listing.job_keys) {
		const struct job_key *tombstone =
			job_listing_find_tombstone(&listing, &job_key->uid);
		if (rc < 0 || job_key->is_tombstone)
			continue;
		if (tombstone && is_older(sweep, tombstone, grace)) {
			add_key(sweep, job_key_format(job_key));
			continue;
		}
		enum pack_claim claim = tombstone ? CLAIM_TEMPORARY : CLAIM_PERMANENT;
		rc = progress_report(sweep->progress, "listing the bucket", 0, 0, err);
		rc = rc ?: claim_packs_of(sweep, job_key, claim, err);
	}
	rc = rc ?: request_each(sweep, delete_one, err);
	BUFFER_EACH (struct job_key, tombstone, &listing.tombstones)
		if (is_older(sweep, job_listing_find_tombstone(&listing, &tombstone->uid), grace) &&
		    is_older(sweep, tombstone, grace + TOMBSTONE_SECONDS))
			add_key(sweep, job_key_format(tombstone));
	return rc ?: request_each(sweep, delete_one, err);
}

/* Adds a key in `folder` for each unclaimed pack, and returns how many there are. */
static size_t add_unclaimed(struct sweep *sweep, const char *folder)
{
	BUFFER_EACH (struct found_pack, pack, &sweep->packs)
		if (pack->claim == CLAIM_NONE)
			add_key(sweep, pack_key(folder, &pack->name));
	return BUFFER_COUNT(&sweep->keys, struct object_key);
}

/* A condemned pack that turns out to be claimed stays condemned, since another sweep may be about
 * to act on the mark. The mark only keeps later pushes from relying on the pack. */
static int delete_unclaimed(struct sweep *sweep, struct error *err)
{
	if (add_unclaimed(sweep, CONDEMNED) == 0)
		return 0;
	int rc = request_each(sweep, condemn_one, err) ?: read_claims(sweep, err);
	if (rc < 0)
		return rc;
	add_unclaimed(sweep, PACKS);
	rc = request_each(sweep, delete_one, err);
	add_unclaimed(sweep, CONDEMNED);
	return rc ?: request_each(sweep, delete_one, err);
}

/* The marks in condemned/ are listed before the packs, so a mark that has no pack has outlived it.
 */
static int list_packs(struct sweep *sweep, struct error *err)
{
	struct bucket *bucket = sweep->remote->bucket;
	AUTO_BUFFER struct buffer condemned = { 0 };
	int rc = bucket_list(bucket, CONDEMNED, "", add_pack, &condemned, err);
	rc = rc ?: bucket_list(bucket, PACKS, "", add_pack, &sweep->packs, err);
	if (rc < 0)
		return rc;
	BUFFER_EACH (struct found_pack, pack, &sweep->packs) {
		bool is_young = pack_name_until(&pack->name) >= bucket_time(bucket);
		pack->claim = is_young ? CLAIM_TEMPORARY : CLAIM_NONE;
	}
	BUFFER_EACH (struct found_pack, pack, &condemned)
		if (!find_pack(sweep, pack->name.text))
			add_key(sweep, pack_key(CONDEMNED, &pack->name));
	return request_each(sweep, delete_one, err);
}

void sweep_schedule(struct remote *remote, struct batch *batch)
{
	batch_add(batch, "INSERT OR IGNORE INTO remote_sweep VALUES (1, ?)",
	          DB_ARGS(db_int(bucket_time(remote->bucket) + remote_grace(remote) + 2)));
}

/* Clears the schedule of the sweep that has run. Tombstones that were written meanwhile may have
 * relied on that schedule, so the caller then wants another sweep. */
static int schedule_next(struct remote *remote, bool is_wanted, struct error *err)
{
	struct batch batch = { 0 };
	batch_add(&batch, "DELETE FROM remote_sweep WHERE due_at <= ?",
	          DB_ARGS(db_int(bucket_time(remote->bucket))));
	if (is_wanted)
		sweep_schedule(remote, &batch);
	return batch_commit_now(remote->store, &batch, err);
}

int remote_sweep(struct remote *remote, const struct progress *progress,
                 struct sweep_result *out_result, struct error *err)
{
	CLEANUP(sweep_free) struct sweep sweep = { remote, progress };
	uint64_t progress_count = remote->progress_count;
	int rc = binding_check(remote, err) ?: list_packs(&sweep, err);
	if (rc < 0)
		return rc;
	rc = read_claims(&sweep, err) ?: delete_unclaimed(&sweep, err);
	if (rc < 0)
		return rc;
	BUFFER_EACH (struct found_pack, pack, &sweep.packs) {
		sweep.result.freed_bytes += pack->claim == CLAIM_NONE ? pack->bytes : 0;
		sweep.result.waiting_bytes += pack->claim == CLAIM_TEMPORARY ? pack->bytes : 0;
	}
	*out_result = sweep.result;
	return schedule_next(
		remote, sweep.result.waiting_bytes > 0 || progress_count != remote->progress_count,
		err);
}

static int check_not_cancelled(void *bucket, const char *step, uint64_t done, uint64_t total,
                               struct error *err)
{
	return bucket_check_cancelled(bucket, err);
}

/* A failure is tried again after the grace, since each try lists the whole bucket. */
int sweep_round(void *context, bool is_awaited, struct error *err)
{
	struct remote *remote = context;
	AUTO_BUFFER struct buffer due = { 0 };
	int rc = rows_collect(remote->store, "SELECT 1 FROM remote_sweep WHERE due_at <= ?",
	                      DB_ARGS(db_int(bucket_time(remote->bucket))), &due, err);
	if (rc < 0 || due.size == 0 || !remote->has_full_listing)
		return rc;
	rc = remote_sweep(remote, &(struct progress){ check_not_cancelled, remote->bucket },
	                  &(struct sweep_result){ 0 }, err);
	if (rc < 0 && rc != -ECANCELED)
		IGNORE_RESULT(schedule_next(remote, true, NULL));
	return rc;
}
