/* maintenance.c - removing jobs, and measuring, collecting, flushing and backing up the store. */
#include "runner/service/maintenance.h"

#include "fs/base/wire.h"
#include "fs/store/tables/history_rows.h"
#include "fs/tree/freeze.h"
#include "runner/job/internal.h"
#include "runner/service/internal.h"

/* The job whose artifacts or checkpoint a file of the mount belongs to. */
static int64_t job_of_file(struct jobs *jobs, uint64_t inode)
{
	struct checkpoint_row checkpoint;
	int64_t volume = mount_volume_of(inode);
	return checkpoint_row_of(jobs->store, volume, &checkpoint, NULL) > 0 ? checkpoint.job
	                                                                     : volume;
}

static enum job_phase phase_of(struct job *job)
{
	HOLD(&job->lock);
	return job->state.phase;
}

static bool has_input_from(struct job *job, int64_t volume)
{
	struct jobs *jobs = job->jobs;
	ASSERT_HELD(&service_of(jobs)->admission_lock);
	for (size_t i = 0; i < job->plan.input_count; i++)
		if (job->plan.inputs[i].revision.job.volume == volume)
			return true;
	for (size_t i = 0; i < job->plan.spec.grant_count; i++) {
		const struct grant *grant = &job->plan.spec.grants[i];
		bool is_in_mount = path_within(grant->source, mount_path(jobs->mount)) ||
		                   (jobs->config.jobs_path &&
		                    path_within(grant->source, jobs->config.jobs_path));
		bool in_use = grant->kind != GRANT_COPY || phase_of(job) == PHASE_BUILDING;
		if (is_in_mount && in_use && job_of_file(jobs, grant->inode) == volume)
			return true;
	}
	return false;
}

/* A job whose last commit is still failing has finished too, and may be why the disk is full. */
static int check_unused_by(struct job *job, const struct catalog_entry *entry, struct error *err)
{
	if (phase_of(job) == PHASE_FINISHED)
		return 0;
	if (job->entry.volume == entry->volume)
		return error_msg(err, EBUSY, "the job '%s' is still running", entry->name);
	if (has_input_from(job, entry->volume))
		return error_msg(err, EBUSY, "the job '%s' is an input of '%s', which is running",
		                 entry->name, job->entry.name);
	return 0;
}

/* The mount stays where it is meanwhile, since the paths of inputs are compared with it. */
static int check_unused(struct jobs *jobs, const struct catalog_entry *entry, struct error *err)
{
	HOLD(&service_of(jobs)->admission_lock);
	for (int64_t after = 0;;) {
		AUTO_JOB struct job *job = registry_next_live(&jobs->registry, after);
		int rc = job ? check_unused_by(job, entry, err) : 0;
		if (!job || rc < 0)
			return rc;
		after = job->entry.volume;
	}
}

static void unregister_job(struct jobs *jobs, const struct catalog_entry *entry)
{
	HOLD(&service_of(jobs)->admission_lock);
	catalog_remove(jobs->catalog, entry->volume);
	mount_forget_job(jobs->mount, entry->name);
	AUTO_JOB struct job *job = job_get(jobs, entry);
	if (job)
		registry_remove(job);
}

/* A volume that can't be dropped now is dropped at the next start, since it then has no job. */
static void drop_volume(struct jobs *jobs, int64_t id)
{
	AUTO_VOLUME struct volume *volume = NULL;
	if (volume_get(jobs->tree, id, &volume, NULL) == 0)
		volume_discard(volume);
	if (store_fault(jobs->store, NULL) < 0 || !volume)
		IGNORE_RESULT(volume_row_drop_now(jobs->store, id, NULL));
}

static void discard_if_cached(struct jobs *jobs, int64_t id)
{
	AUTO_VOLUME struct volume *volume = volume_get_cached(jobs->tree, id);
	if (volume)
		volume_discard(volume);
}

/* The store drops checkpoints with their job, but those in memory may have files open. */
static void discard_checkpoints(struct jobs *jobs, int64_t job)
{
	struct checkpoint_row row;
	for (int64_t next = 0; checkpoint_row_from(jobs->store, job, next, &row, NULL) > 0;
	     next = (int64_t)row.number + 1) {
		discard_if_cached(jobs, row.volume);
		discard_if_cached(jobs, row.root);
	}
}

int jobs_remove(struct jobs *jobs, const struct catalog_entry *job, struct error *err)
{
	/* Without the lock, the second of two removals could unregister a new job of the same
	 * name. */
	HOLD(&service_of(jobs)->remove_lock);
	if (!catalog_get(jobs->catalog, job->volume, &(struct catalog_entry){ 0 }))
		return error_msg(err, ENOENT, "the job '%s' is gone", job->name);
	int rc = check_unused(jobs, job, err) ?: job_row_drop_now(jobs->store, job->volume, err);
	if (rc < 0)
		return rc;
	unregister_job(jobs, job);
	discard_checkpoints(jobs, job->volume);
	drop_volume(jobs, job->volume);
	drop_volume(jobs, job->logs);
	if (job->root)
		drop_volume(jobs, job->root);
	IGNORE_RESULT(images_collect(jobs->images, false, NULL)); /* `gc` tries again. */
	remote_wake(jobs->remote);
	return 0;
}

static int measure_one(struct jobs *jobs, const char *kind, const struct catalog_entry *entry,
                       record_emitter *emit, void *context, struct error *err)
{
	struct volume_row files, logs = { 0 }, root = { 0 };
	int rc = volume_row_get(jobs->store, entry->volume, &files, err);
	if (rc == 0 && entry->logs)
		rc = volume_row_get(jobs->store, entry->logs, &logs, err);
	if (rc == 0 && entry->root)
		rc = volume_row_get(jobs->store, entry->root, &root, err);
	if (rc != 0)
		return rc == -ESTALE ? 0 : rc; /* made or removed just now */
	AUTO_JSON json_t *record =
		json_pack("{s:s, s:I, s:I, s:I}", kind, entry->name, "logical_bytes",
	                  (json_int_t)files.bytes + (json_int_t)logs.bytes + (json_int_t)root.bytes,
	                  "files", (json_int_t)files.files, "history_bytes",
	                  (json_int_t)files.history_bytes + (json_int_t)root.history_bytes);
	return record ? emit(context, record, err) : error_oom(err);
}

static int measure_images(struct jobs *jobs, record_emitter *emit, void *context, struct error *err)
{
	for (int64_t after = 0;;) {
		AUTO_IMAGE struct image *image = images_next(jobs->images, after);
		if (!image)
			return 0;
		const struct image_info *info = image_info(image);
		AUTO_JSON json_t *about = image_describe(image, false);
		AUTO_JSON json_t *record =
			json_pack("{s:O, s:I, s:O, s:I, s:I}", "image",
		                  json_object_get(about, "name"), "image_id", (json_int_t)info->id,
		                  "tenant", json_object_get(about, "tenant"), "logical_bytes",
		                  (json_int_t)info->bytes, "files", (json_int_t)info->files);
		int rc = record ? emit(context, record, err) : error_oom(err);
		if (rc < 0)
			return rc;
		after = info->id;
	}
}

int jobs_measure(struct jobs *jobs, record_emitter *emit, void *context, json_t **out_totals,
                 struct error *err)
{
	jobs_commit_if_possible(jobs);
	struct store_sizes sizes;
	int rc = store_measure(jobs->store, &sizes, err);
	for (struct catalog_entry job = { 0 };
	     rc == 0 && catalog_next(jobs->catalog, job.volume, &job);)
		rc = measure_one(jobs, "job_id", &job, emit, context, err);
	for (struct catalog_entry space = { 0 };
	     rc == 0 && catalog_next(spaces_catalog(jobs->spaces), space.volume, &space);)
		rc = measure_one(jobs, "space", &space, emit, context, err);
	rc = rc ?: measure_images(jobs, emit, context, err);
	if (rc != 0)
		return rc;
	uint64_t held = sizes.logical + sizes.history;
	*out_totals = json_pack(
		"{s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "logical_bytes", (json_int_t)sizes.logical,
		"history_bytes", (json_int_t)sizes.history, "stored_bytes",
		(json_int_t)sizes.on_disk, "saved_bytes",
		(json_int_t)(held - MIN(held, sizes.on_disk)), "saved_by_sharing_bytes",
		(json_int_t)(sizes.allocated + sizes.history - sizes.unique),
		"saved_by_compression_bytes", (json_int_t)(sizes.unique - sizes.compressed),
		"hole_bytes", (json_int_t)(sizes.logical - sizes.allocated));
	return *out_totals ? 0 : error_oom(err);
}

int jobs_collect(struct jobs *jobs, const struct progress *progress, json_t **out_result,
                 struct error *err)
{
	uint64_t before = store_usage(jobs->store).on_disk;
	int rc = template_roots_collect(&jobs->template_roots, err)
	                 ?: store_collect(jobs->store, progress, err);
	if (rc < 0)
		return rc;
	uint64_t after = store_usage(jobs->store).on_disk;
	struct sweep_result swept;
	rc = jobs->remote ? remote_sweep(jobs->remote, progress, &swept, err) : 0;
	if (rc < 0)
		return error_wrap(err, rc, "the store was collected, but not its bucket");
	json_t *remote =
		jobs->remote ? json_pack("{s:I, s:I}", "freed_bytes", (json_int_t)swept.freed_bytes,
	                                 "waiting_bytes", (json_int_t)swept.waiting_bytes)
			     : json_null();
	*out_result = json_pack("{s:I, s:I, s:o}", "freed_bytes",
	                        (json_int_t)(before - MIN(before, after)), "stored_bytes",
	                        (json_int_t)after, "remote", remote);
	return *out_result ? 0 : error_oom(err);
}

/* Seals the catalog's unfinished volumes, so that the next commit has what was written a moment
 * ago. It goes on after a failure, and returns the first. */
static int seal_writable(struct jobs *jobs, struct catalog *catalog, struct error *err)
{
	int result = 0;
	for (struct catalog_entry entry = { 0 }; catalog_next(catalog, entry.volume, &entry);) {
		const int64_t ids[] = { entry.volume, entry.logs, entry.root };
		for (size_t i = 0; !entry.finished_at && i < ARRAY_SIZE(ids); i++) {
			AUTO_VOLUME struct volume *volume = volume_get_cached(jobs->tree, ids[i]);
			if (!volume)
				continue;
			int rc = mount_write_back(jobs->mount, volume, ALL_FILES,
			                          result == 0 ? err : NULL);
			result = result ?: rc;
			rc = volume_seal(volume, result == 0 ? err : NULL);
			result = result ?: rc;
		}
	}
	return result;
}

int jobs_flush(struct jobs *jobs, struct error *err)
{
	IGNORE_RESULT(seal_writable(jobs, jobs->catalog, NULL));
	IGNORE_RESULT(seal_writable(jobs, spaces_catalog(jobs->spaces), NULL));
	int rc = store_sync(jobs->store, err);
	if (rc < 0 && store_check_path(jobs->store, jobs->config.store_path, NULL) < 0)
		return error_msg(err, ESTALE, "the store was moved from '%s': move it back",
		                 jobs->config.store_path);
	return rc;
}

int jobs_backup(struct jobs *jobs, const struct backup_sink *sink, const struct progress *progress,
                struct error *err)
{
	int rc = seal_writable(jobs, jobs->catalog, err)
	                 ?: seal_writable(jobs, spaces_catalog(jobs->spaces), err);
	return rc ?: store_backup(jobs->store, sink, progress, err);
}

int jobs_count_restored(struct jobs *jobs, uint64_t *out_count, struct error *err)
{
	return store_count_restored_jobs(jobs->store, out_count, err);
}

int jobs_confirm_restore(struct jobs *jobs, struct error *err)
{
	return store_confirm_restore(jobs->store, err);
}
