/* The pusher: it posts a tombstone for each job that was removed, and a notice for each that has
 * finished.
 *
 * A sweep first condemns a pack and then looks for notices that name it; a push first posts its
 * notice and then looks whether its packs are condemned. So one of the two sees the other. */
#include <openssl/sha.h>

#include "fs/base/parallel.h"
#include "fs/base/path.h"
#include "fs/bucket/periodic_task.h"
#include "fs/bucket/push.h"
#include "fs/store/reader_pool.h"

#define SHELVED_FOR (60 * SECOND)
enum {
	/* Each sends again what the last found condemned, in packs that can't be yet. */
	ATTEMPTS_MAX = 3,
	/* By which two of the bucket's own clocks may differ. */
	SKEW_SECONDS = 60,
	TOMBSTONES_AT_ONCE = 256,
};

struct push {
	struct remote *remote;
	int64_t job, logs;
	char name[ID_MAX + 1];
	struct job_key job_key; /* with a stamp of 0 until it has had one */
};

struct check {
	struct remote *remote;
	const struct pack_name *packs;
	bool trusts_young; /* a pack that can't be condemned yet is known to be there */
	_Atomic bool has_doubts;
};

/* In this order, since a sweep deletes the pack before what condemns it. */
static int check_pack(void *context, size_t index, struct error *err)
{
	struct check *check = context;
	struct bucket *bucket = check->remote->bucket;
	const struct pack_name *pack = &check->packs[index];
	bool is_young = bucket_time(bucket) + SKEW_SECONDS < pack_name_until(pack);
	if (is_young && check->trusts_young)
		return 0;
	int is_condemned = is_young ? 0 : bucket_has(bucket, pack_key(CONDEMNED, pack).text, err);
	int is_sound = is_condemned ? MIN(is_condemned, 0)
	                            : bucket_has(bucket, pack_key(PACKS, pack).text, err);
	if (is_sound != 0)
		return MIN(is_sound, 0);
	check->has_doubts = true;
	return remote_use_rows_mark_doubted(check->remote->store, pack, err);
}

/* -EAGAIN if one can't be relied on, which the next attempt then won't. */
static int check_packs(struct remote *remote, const struct buffer *packs, bool trusts_young,
                       struct error *err)
{
	struct check check = { remote, BUFFER_ITEMS(packs, struct pack_name), trusts_young };
	int rc = parallel_each(BUFFER_COUNT(packs, struct pack_name), REQUESTS_AT_ONCE, check_pack,
	                       &check, err);
	return rc == 0 && check.has_doubts
	               ? error_msg(err, EAGAIN, "its packs keep being deleted from the bucket")
	               : rc;
}

static int settle(struct push *push, const struct job_manifest *manifest, bool trusts_young,
                  struct error *err)
{
	struct remote *remote = push->remote;
	int rc = check_packs(remote, &manifest->packs, trusts_young, err);
	if (rc < 0)
		return rc == -EAGAIN ? bucket_delete(remote->bucket,
		                                     job_key_format(&push->job_key).text, err)
		                               ?: rc
		                     : rc;
	struct batch batch = { 0 };
	batch_add(&batch, "DELETE FROM remote_use WHERE job = ?", DB_ARGS(db_int(push->job)));
	BUFFER_EACH (struct pack_name, pack, &manifest->packs)
		remote_use_row_put(&batch, pack, push->job);
	batch_add(&batch, "UPDATE job SET pushed = 1 WHERE volume = ?", DB_ARGS(db_int(push->job)));
	return batch_commit_now(remote->store, &batch, err);
}

/* A notice may have arrived without our hearing of it. -EAGAIN if the job is still to be pushed. */
static int resume(struct push *push, struct error *err)
{
	CLEANUP(job_manifest_free) struct job_manifest manifest = { 0 };
	int rc = push->job_key.stamp
	                 ? job_manifest_get(push->remote->bucket, &push->job_key, &manifest, err)
	                 : -ENOENT;
	if (rc == -EBADMSG)
		rc = bucket_delete(push->remote->bucket, job_key_format(&push->job_key).text, err)
		             ?: -ENOENT;
	return rc == -ENOENT ? -EAGAIN : rc ?: settle(push, &manifest, false, err);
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

/* From here on, removing the job leaves a tombstone to be posted. If it is still there, then so was
 * all that the index was made of. */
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
	int rc = batch_commit_now(store, &batch, err)
	                 ?: remote_job_row_get(store, &push->job_key.uid, &row, err);
	return rc < 0 ? rc : row.job == push->job ? 0 : error_msg(err, ENOENT, "it was removed");
}

static int attempt(struct push *push, struct error *err)
{
	struct remote *remote = push->remote;
	CLEANUP(job_push_free) struct job_push job_push = { remote, push->job, push->logs };
	CLEANUP(job_manifest_free)
	struct job_manifest manifest = { .retention = remote->settings->retention };
	int rc = job_push_scan(&job_push, err) ?: job_push_upload_chunks(&job_push, err);
	rc = rc ?: check_packs(remote, &job_push.reused, false, err);
	rc = rc ?: send_index(&job_push, &manifest, err) ?: take_stamp(push, err);
	return rc ?: job_manifest_put(remote->bucket, &push->job_key, push->name, &manifest, err) ?: settle(push, &manifest, true, err);
}

/* 1 if the job still waits. */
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
		rc = attempt(&push, err);
	if (rc < 0)
		return find_job(&push, NULL) == 0 ? 0 : error_wrap(err, rc, "job %s", push.name);
	remote->progress_count++;
	remote->hooks.on_changed(remote->hooks.context, job);
	periodic_task_wake(remote->evictor);
	return 0;
}

struct burial {
	struct remote *remote;
	struct job_key job_keys[TOMBSTONES_AT_ONCE];
	size_t count;
};

/* A tombstone sorts after its notice, so no listing that has the one lacks the other. */
static int find_removals(struct burial *burial, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(burial->remote->store, &query,
	                           "SELECT uid, stamp FROM remote_removal WHERE NOT is_sent", NULL,
	                           err);
	for (burial->count = 0; rc > 0 && burial->count < TOMBSTONES_AT_ONCE;
	     rc = db_next(query.row, err)) {
		struct job_key *job_key = &burial->job_keys[burial->count++];
		*job_key = (struct job_key){ next_stamp(burial->remote,
			                                sqlite3_column_int64(query.row, 1)),
			                     .is_tombstone = true };
		(void)snprintf(job_key->uid.text, sizeof(job_key->uid.text), "%s",
		               db_column_text(query.row, 0) ?: "");
	}
	return MIN(rc, 0);
}

static int post_tombstone(void *context, size_t index, struct error *err)
{
	struct burial *burial = context;
	return bucket_put(burial->remote->bucket, job_key_format(&burial->job_keys[index]).text,
	                  NULL, 0, err);
}

static int post_tombstones(struct remote *remote, struct error *err)
{
	struct burial burial = { remote };
	int rc = 0;
	while (rc == 0 && (rc = find_removals(&burial, err)) == 0 && burial.count > 0) {
		struct batch batch = { 0 };
		rc = parallel_each(burial.count, REQUESTS_AT_ONCE, post_tombstone, &burial, err);
		if (rc < 0)
			break;
		for (size_t i = 0; i < burial.count; i++)
			batch_add(&batch, "UPDATE remote_removal SET is_sent = 1 WHERE uid = ?",
			          DB_ARGS(db_text(burial.job_keys[i].uid.text)));
		sweep_schedule(remote, &batch);
		rc = batch_commit_now(remote->store, &batch, err);
		remote->progress_count++;
	}
	return rc;
}

/* One job that can't be pushed, for damage say, keeps no other waiting. */
static int push_or_shelve(struct remote *remote, int64_t job, struct error *err)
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

int push_round(void *context, bool thorough, struct error *err)
{
	struct remote *remote = context;
	AUTO_BUFFER struct buffer jobs = { 0 };
	if (thorough || clock_steady() > remote->deferred_until) {
		buffer_free(&remote->deferred_jobs);
		remote->deferred_until = clock_steady() + SHELVED_FOR;
	}
	int rc = binding_check(remote, err) ?: post_tombstones(remote, err)
	                 ?: rows_collect(remote->store,
	                                 "SELECT volume FROM job WHERE NOT pushed AND finished_at",
	                                 NULL, &jobs, err);
	BUFFER_EACH (int64_t, job, &jobs)
		rc = rc ?: push_or_shelve(remote, *job, err);
	return rc == 0 && remote->deferred_jobs.size > 0
	               ? error_msg(err, EIO, "%s", remote->deferred_error.text)
	               : rc;
}
