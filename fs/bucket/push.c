/* The pusher: it writes a tombstone for each job that was removed, and a manifest for each that has
 * finished.
 *
 * A sweep first condemns a pack and then looks for manifests that name it. A push first writes its
 * manifest and then looks whether its packs are condemned. So one of the two sees the other.
 */
#include <openssl/sha.h>

#include "fs/base/parallel.h"
#include "fs/base/path.h"
#include "fs/bucket/periodic_task.h"
#include "fs/bucket/push.h"
#include "fs/store/reader_pool.h"

#define DEFER_FOR (60 * SECOND)
enum {
	/* Each attempt sends again what the last found condemned, in packs too young to be
	 * condemned. */
	ATTEMPTS_MAX = 3,
	/* How much two of the bucket's own clocks may differ. */
	SKEW_SECONDS = 60,
	TOMBSTONES_AT_ONCE = 256,
};

struct push {
	struct remote *remote;
	int64_t job, logs;
	char name[ID_MAX + 1];
	struct job_key job_key; /* with a stamp of 0 until it has had one */
};

struct pack_check {
	struct remote *remote;
	const struct pack_name *packs;
	bool trusts_young; /* a pack that can't be condemned yet is known to be there */
	_Atomic bool has_doubts;
};

/* Looks for the pack's mark in condemned/ first, since a sweep deletes the pack before the mark. */
static int check_pack(void *context, size_t index, struct error *err)
{
	struct pack_check *check = context;
	struct bucket *bucket = check->remote->bucket;
	const struct pack_name *pack = &check->packs[index];
	bool is_young = bucket_time(bucket) + SKEW_SECONDS < pack_name_until(pack);
	if (is_young && check->trusts_young)
		return 0;
	int is_condemned = is_young ? 0 : bucket_has(bucket, pack_key(CONDEMNED, pack).text, err);
	if (is_condemned < 0)
		return is_condemned;
	int is_usable = is_condemned ? 0 : bucket_has(bucket, pack_key(PACKS, pack).text, err);
	if (is_usable != 0)
		return MIN(is_usable, 0);
	check->has_doubts = true;
	return remote_use_rows_mark_doubted(check->remote->store, pack, err);
}

/* Fails with -EAGAIN if a pack can't be relied on. The next attempt then avoids that pack. */
static int check_packs(struct remote *remote, const struct buffer *packs, bool trusts_young,
                       struct error *err)
{
	struct pack_check check = { remote, BUFFER_ITEMS(packs, struct pack_name), trusts_young };
	int rc = parallel_each(BUFFER_COUNT(packs, struct pack_name), REQUESTS_AT_ONCE, check_pack,
	                       &check, err);
	if (rc == 0 && check.has_doubts)
		return error_msg(err, EAGAIN, "its packs keep being deleted from the bucket");
	return rc;
}

static int delete_manifest(struct push *push, struct error *err)
{
	return bucket_delete(push->remote->bucket, job_key_format(&push->job_key).text, err);
}

/* Once the manifest is in the bucket: marks the job as pushed if all its packs are still usable,
 * and otherwise deletes the manifest and fails with -EAGAIN. */
static int confirm_push(struct push *push, const struct job_manifest *manifest, bool trusts_young,
                        struct error *err)
{
	struct remote *remote = push->remote;
	int rc = check_packs(remote, &manifest->packs, trusts_young, err);
	if (rc == -EAGAIN)
		return delete_manifest(push, err) ?: -EAGAIN;
	if (rc < 0)
		return rc;
	struct batch batch = { 0 };
	batch_add(&batch, "DELETE FROM remote_use WHERE job = ?", DB_ARGS(db_int(push->job)));
	BUFFER_EACH (struct pack_name, pack, &manifest->packs)
		remote_use_row_put(&batch, pack, push->job);
	batch_add(&batch, "UPDATE job SET pushed = 1 WHERE volume = ?", DB_ARGS(db_int(push->job)));
	return batch_commit_now(remote->store, &batch, err);
}

/* Resumes an earlier push, whose manifest may have arrived although we got no response. Fails with
 * -EAGAIN if the job is still to be pushed. */
static int resume(struct push *push, struct error *err)
{
	if (!push->job_key.stamp)
		return -EAGAIN;
	CLEANUP(job_manifest_free) struct job_manifest manifest = { 0 };
	int rc = job_manifest_get(push->remote->bucket, &push->job_key, &manifest, err);
	if (rc == -EBADMSG)
		return delete_manifest(push, err) ?: -EAGAIN;
	if (rc == -ENOENT)
		return -EAGAIN;
	return rc ?: confirm_push(push, &manifest, false, err);
}

static int send_index(const struct job_push *job_push, struct job_manifest *manifest,
                      struct error *err)
{
	struct remote *remote = job_push->remote;
	CLEANUP(index_writer_free) struct index_writer writer = { 0 };
	int rc = job_push_write_index(job_push, &writer, err);
	if (rc < 0)
		return rc;
	struct pack_name pack = pack_name_new(bucket_time(remote->bucket) + remote_grace(remote));
	buffer_append(&manifest->packs, job_push->packs.data, job_push->packs.size);
	if (!buffer_append(&manifest->packs, &pack, sizeof(pack)))
		return error_oom(err);
	manifest->index_bytes = writer.packed.size;
	SHA256((unsigned char *)writer.packed.data, writer.packed.size, manifest->index_sha256);
	return bucket_put(remote->bucket, pack_key(PACKS, &pack).text, writer.packed.data,
	                  writer.packed.size, err);
}

static int64_t next_stamp(struct remote *remote, int64_t after)
{
	remote->last_stamp =
		MAX(bucket_time(remote->bucket) * STAMPS_A_SECOND, remote->last_stamp + 1);
	return MAX(remote->last_stamp, after + 1);
}

/* Records the manifest's key. From then on, removing the job leaves a tombstone to be written. If
 * the job still exists, then so did all that its index was made of. */
static int take_stamp(struct push *push, struct error *err)
{
	struct store *store = push->remote->store;
	struct batch batch = { 0 };
	struct remote_job_row row = { 0 };
	push->job_key.stamp = next_stamp(push->remote, push->job_key.stamp);
	batch_add(&batch,
	          "INSERT INTO remote_job (job, uid, stamp, is_own) SELECT volume, ?2, ?3, 1 FROM "
	          "job WHERE volume = ?1"
	          " ON CONFLICT (job) DO UPDATE SET stamp = ?3",
	          DB_ARGS(db_int(push->job), db_text(push->job_key.uid.text),
	                  db_int(push->job_key.stamp)));
	int rc = batch_commit_now(store, &batch, err);
	rc = rc ?: remote_job_row_get(store, &push->job_key.uid, &row, err);
	if (rc < 0)
		return rc;
	return row.job == push->job ? 0 : error_msg(err, ENOENT, "it was removed");
}

static int try_push(struct push *push, struct error *err)
{
	struct remote *remote = push->remote;
	CLEANUP(job_push_free) struct job_push job_push = { remote, push->job, push->logs };
	CLEANUP(job_manifest_free)
	struct job_manifest manifest = { .retention = remote->settings->retention };
	int rc = job_push_scan(&job_push, err) ?: job_push_upload_chunks(&job_push, err);
	if (rc < 0)
		return rc;
	rc = check_packs(remote, &job_push.reused, false, err);
	if (rc < 0)
		return rc;
	rc = send_index(&job_push, &manifest, err) ?: take_stamp(push, err);
	if (rc < 0)
		return rc;
	rc = job_manifest_put(remote->bucket, &push->job_key, push->name, &manifest, err);
	return rc ?: confirm_push(push, &manifest, true, err);
}

/* Reads the job's row. Returns 1 if the job still waits to be pushed. */
static int find_job(struct push *push, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		push->remote->store, &query,
		"SELECT logs, stamp, name, token, finished_at FROM job LEFT JOIN "
		"remote_job ON job = volume"
		" WHERE volume = ? AND NOT pushed AND NOT ifnull(is_withdrawn, 0)",
		DB_ARGS(db_int(push->job)), err);
	if (rc <= 0)
		return rc;
	push->logs = sqlite3_column_int64(query.row, 0);
	push->job_key = (struct job_key){ sqlite3_column_int64(query.row, 1),
		                          global_job_id_make(db_column_text(query.row, 3) ?: "",
		                                             sqlite3_column_int64(query.row, 4)) };
	(void)snprintf(push->name, sizeof(push->name), "%s", db_column_text(query.row, 2) ?: "");
	return 1;
}

static int push_job(struct remote *remote, int64_t job, struct error *err)
{
	struct push push = { remote, job };
	int rc = find_job(&push, err);
	if (rc <= 0 || !remote->hooks.is_pushable(remote->hooks.context, job))
		return MIN(rc, 0);
	rc = resume(&push, err);
	for (int attempts = 0; rc == -EAGAIN && attempts < ATTEMPTS_MAX; attempts++)
		rc = try_push(&push, err);
	if (rc < 0)
		return find_job(&push, NULL) == 0 ? 0 : error_wrap(err, rc, "job %s", push.name);
	remote->progress_count++;
	remote->hooks.on_changed(remote->hooks.context, job);
	periodic_task_wake(remote->evictor);
	return 0;
}

struct tombstone_batch {
	struct remote *remote;
	struct job_key job_keys[TOMBSTONES_AT_ONCE];
	size_t count;
};

/* A tombstone sorts after its manifest, so no listing has the manifest and lacks the tombstone. */
static int find_removals(struct tombstone_batch *tombstones, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(tombstones->remote->store, &query,
	                           "SELECT uid, stamp FROM remote_removal WHERE NOT is_sent", NULL,
	                           err);
	for (tombstones->count = 0; rc > 0 && tombstones->count < TOMBSTONES_AT_ONCE;
	     rc = db_next(query.row, err)) {
		struct job_key *job_key = &tombstones->job_keys[tombstones->count++];
		*job_key = (struct job_key){ next_stamp(tombstones->remote,
			                                sqlite3_column_int64(query.row, 1)),
			                     .is_tombstone = true };
		(void)snprintf(job_key->uid.text, sizeof(job_key->uid.text), "%s",
		               db_column_text(query.row, 0) ?: "");
	}
	return MIN(rc, 0);
}

static int put_tombstone(void *context, size_t index, struct error *err)
{
	struct tombstone_batch *tombstones = context;
	return bucket_put(tombstones->remote->bucket,
	                  job_key_format(&tombstones->job_keys[index]).text, NULL, 0, err);
}

static int put_tombstones(struct remote *remote, struct error *err)
{
	struct tombstone_batch tombstones = { remote };
	int rc = 0;
	while (rc == 0 && (rc = find_removals(&tombstones, err)) == 0 && tombstones.count > 0) {
		struct batch batch = { 0 };
		rc = parallel_each(tombstones.count, REQUESTS_AT_ONCE, put_tombstone, &tombstones,
		                   err);
		if (rc < 0)
			break;
		for (size_t i = 0; i < tombstones.count; i++)
			batch_add(&batch, "UPDATE remote_removal SET is_sent = 1 WHERE uid = ?",
			          DB_ARGS(db_text(tombstones.job_keys[i].uid.text)));
		sweep_schedule(remote, &batch);
		rc = batch_commit_now(remote->store, &batch, err);
		remote->progress_count++;
	}
	return rc;
}

/* A job that can't be pushed, for damage say, is deferred so that it keeps no other waiting. */
static int push_or_defer(struct remote *remote, int64_t job, struct error *err)
{
	if (ids_contain(&remote->deferred_jobs, job))
		return 0;
	int rc = push_job(remote, job, err);
	if (rc == 0 || rc == -EHOSTUNREACH || rc == -ECANCELED)
		return rc;
	remote->deferred_error = *err;
	buffer_append(&remote->deferred_jobs, &job, sizeof(job));
	ids_sort_unique(&remote->deferred_jobs);
	return 0;
}

int push_round(void *context, bool is_awaited, struct error *err)
{
	struct remote *remote = context;
	AUTO_BUFFER struct buffer jobs = { 0 };
	if (is_awaited || clock_steady() > remote->deferred_until) {
		buffer_free(&remote->deferred_jobs);
		remote->deferred_until = clock_steady() + DEFER_FOR;
	}
	int rc = binding_check(remote, err) ?: put_tombstones(remote, err);
	if (rc < 0)
		return rc;
	rc = rows_collect(remote->store, "SELECT volume FROM job WHERE NOT pushed AND finished_at",
	                  NULL, &jobs, err);
	BUFFER_EACH (int64_t, job, &jobs)
		rc = rc ?: push_or_defer(remote, *job, err);
	if (rc == 0 && remote->deferred_jobs.size > 0)
		return error_msg(err, EIO, "%s", remote->deferred_error.text);
	return rc;
}
