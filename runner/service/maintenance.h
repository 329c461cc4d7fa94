/* maintenance.h - removing, measuring, collecting, checking and copying, all safe beside running
 * jobs.
 *
 * Ownership: JSON that is handed out is the caller's.
 * Locking:   any thread may call, and calls may block.
 */
#pragma once

#include "fs/store/maintenance.h"
#include "fs/tree/tree_snapshot.h"
#include "runner/job/records/query.h"
#include "runner/service/jobs.h"

/* Durably removes a job that has finished and is no running job's input. Its open files stay
 * readable. */
MUST_CHECK int jobs_remove(struct jobs *jobs, const struct catalog_entry *job, struct error *err);

/* Emits {job_id or space, logical_bytes, files, history_bytes} for each job and space, then
 * {image, image_id, tenant, logical_bytes, files} for each image, and gives {logical_bytes,
 * history_bytes, stored_bytes, saved_bytes, saved_by_sharing_bytes, saved_by_compression_bytes,
 * hole_bytes}. */
MUST_CHECK int jobs_measure(struct jobs *jobs, record_emitter *emit, void *context,
                            json_t **out_totals, struct error *err);

/* Gives {freed_bytes, stored_bytes, remote: {freed_bytes, waiting_bytes} or null}. */
MUST_CHECK int jobs_collect(struct jobs *jobs, const struct progress *progress, json_t **out_result,
                            struct error *err);

/* Reads every file and checks it against its hashes. Emits {job_id or space, path, path_hex?,
 * error} for each that is damaged: `path` starts with "artifacts/", "logs/" or "checkpoints/N/" in
 * a job, and is null if the tree itself can't be read. Damage to the index is {error} alone. Gives
 * {ok, files, bytes, remote_files}. remote_files counts the files that weren't read to their end,
 * because only the bucket has their content and `fetches` was false. */
MUST_CHECK int jobs_verify(struct jobs *jobs, bool fetches, const struct progress *progress,
                           record_emitter *emit, void *context, json_t **out_result,
                           struct error *err);

/* Commits all that was written to jobs and spaces so far, open files too. It fails only if the
 * commit does, since waiting wouldn't help a file that is too damaged to be sealed. */
MUST_CHECK int jobs_flush(struct jobs *jobs, struct error *err);

/* Writes a complete store that can be opened by itself. Jobs that are running appear in it as
 * interrupted. */
MUST_CHECK int jobs_backup(struct jobs *jobs, const struct backup_sink *sink,
                           const struct progress *progress, struct error *err);

/* As store_count_restored_jobs() and store_confirm_restore(). */
MUST_CHECK int jobs_count_restored(struct jobs *jobs, uint64_t *out_count, struct error *err);
MUST_CHECK int jobs_confirm_restore(struct jobs *jobs, struct error *err);

/* bucket_sync.c: waiting for the store's bucket, and asking about it. */

/* As remote_sync(). */
MUST_CHECK int jobs_sync(struct jobs *jobs, int64_t deadline, const struct progress *progress,
                         struct error *err);

/* As remote_confirm_address(). */
MUST_CHECK int jobs_confirm_bucket(struct jobs *jobs, struct error *err);

/* As store_needs_bucket(). */
MUST_CHECK int jobs_require_bucket(struct jobs *jobs, struct error *err);

/* Returns 1, or 0 if the store has no bucket. */
MUST_CHECK int jobs_remote_status(struct jobs *jobs, struct remote_status *out_status,
                                  struct error *err);
