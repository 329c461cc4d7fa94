/* The follower: it lists the bucket's manifests and tombstones, and makes this store's jobs agree
 * with them.
 *
 * Their keys sort by time, so most rounds list only the last few minutes. An object that took
 * longer than that to arrive is found by the next full listing.
 */
#include "fs/base/log.h"
#include "fs/base/parallel.h"
#include "fs/bucket/import.h"
#include "fs/bucket/periodic_task.h"
#include "fs/store/reader_pool.h"

#define FULL_LISTING_EVERY (SECOND * 6 * 3600)
/* A larger index waits for its turn, so that only one is in memory. */
#define INDEX_AHEAD_MAX MIB
enum {
	OVERLAP_SECONDS = 120,
	IMPORTS_AT_ONCE = 32,
};

static int run_now(struct remote *remote, const char *sql, struct db_value arg, struct error *err)
{
	struct batch batch = { 0 };
	batch_add(&batch, sql, DB_ARGS(arg));
	return batch_commit_now(remote->store, &batch, err);
}

/* Marks a job as removed from the bucket. It may stay here for long, as a running job's input or as
 * a restored job. */
static int withdraw(struct remote *remote, int64_t job, struct error *err)
{
	struct batch batch = { 0 };
	batch_add(&batch, "UPDATE remote_job SET is_withdrawn = 1 WHERE job = ?",
	          DB_ARGS(db_int(job)));
	batch_add(&batch, "UPDATE job SET pushed = 0 WHERE volume = ?", DB_ARGS(db_int(job)));
	int rc = batch_commit_now(remote->store, &batch, err);
	remote->hooks.on_changed(remote->hooks.context, job);
	return rc;
}

/* Our own removal is remembered until a listing has its tombstone, or an earlier listing could
 * bring the job back. */
static int apply_tombstone(struct remote *remote, const struct job_key *job_key, struct error *err)
{
	struct remote_job_row known;
	int rc = remote_job_row_get(remote->store, &job_key->uid, &known, err);
	if (rc <= 0)
		return rc;
	if (!known.job)
		return run_now(remote, "DELETE FROM remote_removal WHERE uid = ?",
		               db_text(job_key->uid.text), err);
	return known.is_withdrawn ? 0 : withdraw(remote, known.job, err);
}

/* Handles a job whose manifest the listing lacks. A job of our own may have been pushed since the
 * listing, so the bucket is asked again. */
static int apply_absence(struct remote *remote, const struct remote_job_row *missing,
                         struct error *err)
{
	if (!missing->is_own)
		return withdraw(remote, missing->job, err);
	int rc = bucket_has(remote->bucket, job_key_format(&missing->job_key).text, err);
	if (rc != 0)
		return MIN(rc, 0);
	rc = run_now(remote, "UPDATE job SET pushed = 0 WHERE volume = ?", db_int(missing->job),
	             err);
	remote->hooks.on_changed(remote->hooks.context, missing->job);
	periodic_task_wake(remote->pusher);
	return rc;
}

static int apply_absences(struct remote *remote, const struct job_listing *listing,
                          struct error *err)
{
	AUTO_BUFFER struct buffer missing = { 0 };
	int rc = remote_job_rows_missing(remote->store, listing, &missing, err);
	BUFFER_EACH (struct remote_job_row, row, &missing)
		rc = rc ?: apply_absence(remote, row, err);
	return rc;
}

/* Removes the withdrawn jobs. One that a running job reads gets all its content instead, since the
 * bucket will lose that. */
static int remove_withdrawn(struct remote *remote, struct error *err)
{
	AUTO_BUFFER struct buffer jobs = { 0 };
	int rc = rows_collect(remote->store, "SELECT job FROM remote_job WHERE is_withdrawn", NULL,
	                      &jobs, err);
	BUFFER_EACH (int64_t, job, &jobs) {
		if (store_is_restored_job(remote->store, *job))
			continue;
		struct error why;
		rc = rc ?: remote->hooks.remove(remote->hooks.context, *job, err);
		if (rc == -EBUSY && restore_job(remote, *job, &why) < 0)
			log_line("fetch a removed job that is still read: %s", why.text);
		rc = rc == -EBUSY ? 0 : rc;
	}
	return rc;
}

static bool was_refused(struct remote *remote, const struct global_job_id *uid)
{
	HOLD(&remote->lock);
	BUFFER_EACH (struct global_job_id, refused, &remote->refused)
		if (strcmp(refused->text, uid->text) == 0)
			return true;
	return false;
}

static void refuse(struct remote *remote, const struct job_key *job_key, const struct error *why)
{
	HOLD(&remote->lock);
	buffer_append(&remote->refused, &job_key->uid, sizeof(job_key->uid));
	error_describe(&remote->refusal, EBADMSG, false, "%s: %s", job_key_format(job_key).text,
	               why->text);
	log_line("a job of the bucket isn't shown: %s", remote->refusal.text);
}

/* Returns 1 if the job is to be imported. A second manifest replaces the first if its host has
 * deleted the first. */
static int needs_import(struct remote *remote, const struct job_key *job_key, bool is_full,
                        struct error *err)
{
	struct remote_job_row known;
	int rc = remote_job_row_get(remote->store, &job_key->uid, &known, err);
	if (rc <= 0)
		return rc ?: is_full || !was_refused(remote, &job_key->uid);
	if (known.is_own || known.is_withdrawn || known.job_key.stamp == job_key->stamp)
		return 0;
	rc = bucket_has(remote->bucket, job_key_format(&known.job_key).text, err);
	if (rc != 0)
		return MIN(rc, 0);
	rc = withdraw(remote, known.job, err) ?: remove_withdrawn(remote, err);
	return rc ?: 1;
}

struct import_item {
	const struct job_key *job_key;
	struct job_manifest manifest;
	struct buffer index;
	struct error fault; /* an error of this job's objects; code 0 for none */
};

struct import_queue {
	struct remote *remote;
	struct import_item items[IMPORTS_AT_ONCE];
	size_t count;
};

static int get_index(struct bucket *bucket, struct import_item *item, struct error *err)
{
	const struct buffer *packs = &item->manifest.packs;
	const struct pack_name *pack =
		&BUFFER_ITEMS(packs, struct pack_name)[BUFFER_COUNT(packs, struct pack_name) - 1];
	int rc = bucket_get(bucket, pack_key(PACKS, pack).text, item->manifest.index_bytes,
	                    &item->index, err);
	return rc == -ENOENT ? error_recode(err, EBADMSG) : rc;
}

static int fetch_manifest_and_index(void *context, size_t index, struct error *err)
{
	struct import_queue *queue = context;
	struct import_item *item = &queue->items[index];
	struct bucket *bucket = queue->remote->bucket;
	int rc = job_manifest_get(bucket, item->job_key, &item->manifest, err);
	if (rc == 0 && item->manifest.index_bytes <= INDEX_AHEAD_MAX)
		rc = get_index(bucket, item, err);
	if (!bucket_is_object_error(rc))
		return rc;
	item->fault = *err;
	return 0;
}

/* The job may be here by now, under another manifest of the same queue. */
static int import_one(struct remote *remote, struct import_item *item, struct error *err)
{
	struct remote_job_row known;
	int rc;
	if (item->fault.code)
		rc = error_msg(err, item->fault.code, "%s", item->fault.text);
	else
		rc = remote_job_row_get(remote->store, &item->job_key->uid, &known, err);
	if (rc == 0 && item->manifest.index_bytes > INDEX_AHEAD_MAX)
		rc = get_index(remote->bucket, item, err);
	rc = rc ?: import_job(remote, item->job_key, &item->manifest, &item->index, err);
	if (rc == -EBADMSG || rc == -EACCES)
		refuse(remote, item->job_key, err);
	remote->progress_count += rc == 0;
	return bucket_is_object_error(rc) || rc == -EEXIST ? 0 : MIN(rc, 0);
}

/* The queue's jobs are fetched in parallel, and imported in order. */
static int import_items(struct import_queue *queue, struct error *err)
{
	int rc =
		parallel_each(queue->count, REQUESTS_AT_ONCE, fetch_manifest_and_index, queue, err);
	for (struct import_item *item = queue->items; item < queue->items + queue->count; item++) {
		rc = rc ?: import_one(queue->remote, item, err);
		job_manifest_free(&item->manifest);
		buffer_free(&item->index);
	}
	queue->count = 0;
	return rc;
}

static int import_new_jobs(struct remote *remote, const struct job_listing *listing, bool is_full,
                           struct error *err)
{
	struct import_queue queue = { remote };
	BUFFER_EACH (struct job_key, job_key, &listing->job_keys) {
		if (job_listing_find_tombstone(listing, &job_key->uid))
			continue;
		int rc = needs_import(remote, job_key, is_full, err);
		if (rc > 0)
			queue.items[queue.count++] = (struct import_item){ job_key };
		if (queue.count == IMPORTS_AT_ONCE)
			rc = import_items(&queue, err);
		if (rc < 0)
			return rc;
	}
	return import_items(&queue, err);
}

static int apply_listing(struct remote *remote, const struct job_listing *listing, bool is_full,
                         struct error *err)
{
	BUFFER_EACH (struct job_key, tombstone, &listing->tombstones) {
		int rc = apply_tombstone(remote, tombstone, err);
		if (rc != 0)
			return rc;
	}
	if (is_full) {
		int rc = apply_absences(remote, listing, err);
		if (rc != 0)
			return rc;
		remote->has_full_listing = true;
		periodic_task_wake(remote->evictor);
		HOLD(&remote->lock);
		buffer_free(&remote->refused);
	}
	return remove_withdrawn(remote, err) ?: import_new_jobs(remote, listing, is_full, err);
}

int follow_round(void *context, bool is_awaited, struct error *err)
{
	struct remote *remote = context;
	CLEANUP(job_listing_free) struct job_listing listing = { 0 };
	int64_t began = clock_steady();
	bool is_full = is_awaited || began >= remote->full_listing_at;
	int rc = binding_check(remote, err);
	if (rc < 0)
		return rc;
	int64_t since = is_full ? 0 : remote->listed_from - OVERLAP_SECONDS;
	rc = job_listing_read(remote->bucket, since, &listing, err);
	if (rc < 0)
		return rc;
	int64_t listed_from = bucket_time(remote->bucket) - (clock_steady() - began) / SECOND;
	rc = binding_record(remote, err) ?: apply_listing(remote, &listing, is_full, err);
	if (rc < 0)
		return rc;
	remote->listed_from = listed_from;
	if (is_full)
		remote->full_listing_at = began + FULL_LISTING_EVERY;
	mutex_lock(&remote->lock);
	remote->listed_at = clock_wall();
	mutex_unlock(&remote->lock);
	periodic_task_wake(remote->sweeper);
	return 0;
}
