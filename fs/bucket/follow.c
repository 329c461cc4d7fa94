/* The follower: it lists the bucket's posts, and makes this store's jobs agree with them.
 *
 * Posts sort by time, so most rounds list only the last few minutes. One that took longer than that
 * to arrive is found by the next survey, which lists them all. */
#include "fs/base/log.h"
#include "fs/base/parallel.h"
#include "fs/bucket/import.h"
#include "fs/bucket/periodic_task.h"

#define SURVEY_EVERY (SECOND * 6 * 3600)
/* A larger index waits for its turn, so that only one is in memory. */
#define INDEX_AHEAD_MAX MIB
enum {
	OVERLAP_SECONDS = 120,
	ARRIVALS_AT_ONCE = 32,
};

static int run_now(struct remote *remote, const char *sql, struct db_value arg, struct error *err)
{
	struct batch batch = { 0 };
	batch_add(&batch, sql, DB_ARGS(arg));
	return batch_commit_now(remote->store, &batch, err);
}

/* The job may stay here for long, as a running job's input or as a restored job. */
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
static int heed_tombstone(struct remote *remote, const struct job_key *job_key, struct error *err)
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

/* Ours may have been pushed since the listing. */
static int heed_absence(struct remote *remote, const struct remote_job_row *missing,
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

static int heed_absences(struct remote *remote, const struct job_listing *listing,
                         struct error *err)
{
	AUTO_BUFFER struct buffer missing = { 0 };
	int rc = remote_job_rows_missing(remote->store, listing, &missing, err);
	BUFFER_EACH (struct remote_job_row, row, &missing)
		rc = rc ?: heed_absence(remote, row, err);
	return rc;
}

/* One that a running job reads gets all its content, since the bucket will lose that. */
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

/* 1 if the job is to be imported. A second notice replaces the first if its host has taken that
 * back. */
static int is_news(struct remote *remote, const struct job_key *job_key, bool is_survey,
                   struct error *err)
{
	struct remote_job_row known;
	int rc = remote_job_row_get(remote->store, &job_key->uid, &known, err);
	if (rc <= 0)
		return rc ?: is_survey || !was_refused(remote, &job_key->uid);
	if (known.is_own || known.is_withdrawn || known.job_key.stamp == job_key->stamp)
		return 0;
	rc = bucket_has(remote->bucket, job_key_format(&known.job_key).text, err);
	return rc != 0 ? MIN(rc, 0) : withdraw(remote, known.job, err) ?: remove_withdrawn(remote, err) ?: 1;
}

struct arrival {
	const struct job_key *job_key;
	struct job_manifest manifest;
	struct buffer index;
	struct error fault; /* its own; code 0 for none */
};

struct arrivals {
	struct remote *remote;
	struct arrival items[ARRIVALS_AT_ONCE];
	size_t count;
};

static int get_index(struct bucket *bucket, struct arrival *arrival, struct error *err)
{
	const struct buffer *packs = &arrival->manifest.packs;
	const struct pack_name *pack =
		&BUFFER_ITEMS(packs, struct pack_name)[BUFFER_COUNT(packs, struct pack_name) - 1];
	int rc = bucket_get(bucket, pack_key(PACKS, pack).text, arrival->manifest.index_bytes,
	                    &arrival->index, err);
	return rc == -ENOENT ? error_recode(err, EBADMSG) : rc;
}

static int fetch_arrival(void *context, size_t index, struct error *err)
{
	struct arrivals *arrivals = context;
	struct arrival *arrival = &arrivals->items[index];
	struct bucket *bucket = arrivals->remote->bucket;
	int rc = job_manifest_get(bucket, arrival->job_key, &arrival->manifest, err);
	if (rc == 0 && arrival->manifest.index_bytes <= INDEX_AHEAD_MAX)
		rc = get_index(bucket, arrival, err);
	if (!bucket_is_object_error(rc))
		return rc;
	arrival->fault = *err;
	return 0;
}

/* It may be here by now, under another notice of the same batch. */
static int import_arrival(struct remote *remote, struct arrival *arrival, struct error *err)
{
	int rc = arrival->fault.code
	                 ? error_msg(err, arrival->fault.code, "%s", arrival->fault.text)
	                 : remote_job_row_get(remote->store, &arrival->job_key->uid,
	                                      &(struct remote_job_row){ 0 }, err);
	if (rc == 0 && arrival->manifest.index_bytes > INDEX_AHEAD_MAX)
		rc = get_index(remote->bucket, arrival, err);
	rc = rc ?: import_job(remote, arrival->job_key, &arrival->manifest, &arrival->index, err);
	if (rc == -EBADMSG || rc == -EACCES)
		refuse(remote, arrival->job_key, err);
	remote->progress_count += rc == 0;
	return bucket_is_object_error(rc) || rc == -EEXIST ? 0 : MIN(rc, 0);
}

/* They are fetched side by side, and imported in order. */
static int import_arrivals(struct arrivals *arrivals, struct error *err)
{
	int rc = parallel_each(arrivals->count, REQUESTS_AT_ONCE, fetch_arrival, arrivals, err);
	for (struct arrival *arrival = arrivals->items; arrival < arrivals->items + arrivals->count;
	     arrival++) {
		rc = rc ?: import_arrival(arrivals->remote, arrival, err);
		job_manifest_free(&arrival->manifest);
		buffer_free(&arrival->index);
	}
	arrivals->count = 0;
	return rc;
}

static int import_news(struct remote *remote, const struct job_listing *listing, bool is_survey,
                       struct error *err)
{
	struct arrivals arrivals = { remote };
	BUFFER_EACH (struct job_key, job_key, &listing->job_keys) {
		int rc = job_listing_find_tombstone(listing, &job_key->uid)
		                 ? 0
		                 : is_news(remote, job_key, is_survey, err);
		if (rc > 0)
			arrivals.items[arrivals.count++] = (struct arrival){ job_key };
		if (arrivals.count == ARRIVALS_AT_ONCE)
			rc = import_arrivals(&arrivals, err);
		if (rc < 0)
			return rc;
	}
	return import_arrivals(&arrivals, err);
}

static int heed_board(struct remote *remote, const struct job_listing *listing, bool is_survey,
                      struct error *err)
{
	int rc = 0;
	BUFFER_EACH (struct job_key, tombstone, &listing->tombstones)
		rc = rc ?: heed_tombstone(remote, tombstone, err);
	if (rc == 0 && is_survey)
		rc = heed_absences(remote, listing, err);
	if (rc == 0 && is_survey) {
		remote->has_full_listing = true;
		periodic_task_wake(remote->evictor);
		HOLD(&remote->lock);
		buffer_free(&remote->refused);
	}
	return rc ?: remove_withdrawn(remote, err) ?: import_news(remote, listing, is_survey, err);
}

int follow_round(void *context, bool thorough, struct error *err)
{
	struct remote *remote = context;
	CLEANUP(job_listing_free) struct job_listing listing = { 0 };
	int64_t began = clock_steady();
	bool is_survey = thorough || began >= remote->full_listing_at;
	int rc = binding_check(remote, err)
	                 ?: job_listing_read(remote->bucket,
	                                     is_survey ? 0 : remote->listed_from - OVERLAP_SECONDS,
	                                     &listing, err);
	int64_t listed_from = bucket_time(remote->bucket) - (clock_steady() - began) / SECOND;
	rc = rc ?: binding_record(remote, err) ?: heed_board(remote, &listing, is_survey, err);
	if (rc < 0)
		return rc;
	remote->listed_from = listed_from;
	if (is_survey)
		remote->full_listing_at = began + SURVEY_EVERY;
	mutex_lock(&remote->lock);
	remote->listed_at = clock_wall();
	mutex_unlock(&remote->lock);
	periodic_task_wake(remote->sweeper);
	return 0;
}
