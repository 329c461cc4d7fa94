/* finalize.c - the last step of a job, once its processes are gone and its commands have their
 * checkpoints. The job's files are frozen, hashed and committed together with its final record,
 * which is also its last event. */
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/tree/freeze.h"
#include "fs/tree/history.h"
#include "fs/tree/quota.h"
#include "runner/job/internal.h"

static void set_store_error(struct job_outcome *outcome, const struct error *cause)
{
	outcome->end_reason = END_STORE_ERROR;
	outcome->error = *cause;
}

static int freeze(struct job *job, struct volume *volume, struct error *err)
{
	AUTO_BUFFER struct buffer changed = { 0 };
	int rc = volume_freeze(volume, &changed, err);
	BUFFER_EACH (uint64_t, ino, &changed)
		mount_refresh_node(job->jobs->mount, volume_id(volume), *ino);
	return rc;
}

static void store_files(struct job *job, struct job_outcome *outcome)
{
	struct error err;
	if (job->files.store_fault.code)
		set_store_error(outcome, &job->files.store_fault);
	job_log_close(&job->files.log_writers[0]);
	job_log_close(&job->files.log_writers[1]);
	if (freeze(job, job->files.logs, &err) < 0)
		set_store_error(outcome, &err);
	if (freeze(job, job->files.artifacts, &err) < 0)
		set_store_error(outcome, &err);
	if (job_writable_root(job) && freeze(job, job->files.root, &err) < 0)
		set_store_error(outcome, &err);
	if (job->files.publisher && publisher_flush(job->files.publisher, &err) < 0)
		set_store_error(outcome, &err);
	publisher_stop(TAKE(job->files.publisher));
	if (job->files.history)
		job_trim_history(job);
	history_free(TAKE(job->files.history));
	if (job_check_stored(job, &job->record.limit_hits, &err) < 0)
		set_store_error(outcome, &err);
}

/* The event's reasons are constant codes, since the text of a failure could quote a secret. */
static void emit_cleanup_event(struct job *job, bool is_start)
{
	if (!job->sandbox.was_built)
		return;
	enum end_reason end_reason = job_end_reason(job);
	const char *const *faults = is_start ? NULL : job->sandbox.exit_report.faults;
	const char *status = "started";
	if (!is_start)
		status = *faults ? "failed" : "succeeded";
	event_log_add(job->event_log, "sandbox.cleanup",
	              json_pack("{s:s, s:b, s:s, s:s, s:o}", "status", status, "interrupted",
	                        end_reason == END_CANCELLED || end_reason == END_STOPPED ||
	                                end_reason == END_SANDBOX_LOST,
	                        "provider", "jobfs", "sandbox", job->entry.name, "reason_codes",
	                        record_argv(faults)));
}

/* Replaces `record.error` without the job's lock: no reader sees it before enter_finished(). */
static void put_final_row(struct job *job, struct job_outcome *outcome, struct job_row *row)
{
	AUTO_BUFFER struct buffer text = { 0 };
	job_redact_store_path(job, &outcome->error);
	record_set_outcome(row, outcome);
	if (row->error) {
		text_as_utf8(&text, row->error);
		free(job->record.error);
		row->error = job->record.error = buffer_take(&text);
	}
	record_put(job->event_log, row);
}

static struct job_row begin_commit(struct job *job)
{
	HOLD(&job->lock);
	job_enter_phase(job, PHASE_COMMITTING);
	struct job_row row = job->record.row;
	row.finished_at = clock_wall();
	job->record.usage = record_usage(job->files.artifacts, job->files.root, &row,
	                                 &job->record.resource_usage);
	row.usage = job->record.usage ?: "{}";
	return row;
}

/* A job whose final record isn't `durable` stays live, so that readers see that record while the
 * store retries the commit. */
static void enter_finished(struct job *job, const struct job_outcome *outcome,
                           const struct job_row *row, json_t *limit_hints, bool durable)
{
	HOLD(&job->lock);
	job->record.row = *row;
	job->state.outcome = *outcome;
	json_array_extend(limit_hints, job->record.failure_hints);
	job->record.limit_hints = limit_hints;
	registry_mark_finished(job);
	job_enter_phase(job, PHASE_FINISHED);
	if (!durable)
		return;
	catalog_finish(job->jobs->catalog, row->volume, row->finished_at,
	               job_status_number(row->status), volume_usage(job->files.artifacts).bytes);
	registry_remove(job);
}

void job_finalize(struct job *job)
{
	struct error err;
	assert(job->commands.busy == 0 && job->commands.logging == 0 && !job->sandbox.handle);
	/* The outcome can't change once the job has ended and is past PHASE_BUILDING. */
	struct job_outcome outcome = job->state.outcome;
	emit_cleanup_event(job, true);
	job_release_root(job);
	store_files(job, &outcome);
	json_t *limit_hints = limit_hints_build(job, &job->record.limit_hits, outcome.end_reason);
	job_release_inputs(job);
	emit_cleanup_event(job, false);

	struct job_row row = begin_commit(job);
	put_final_row(job, &outcome, &row);
	bool durable = store_sync(job->jobs->store, &err) == 0;
	if (!durable && outcome.end_reason != END_STORE_ERROR) {
		set_store_error(&outcome, &err);
		put_final_row(job, &outcome, &row);
	}
	enter_finished(job, &outcome, &row, limit_hints, durable);
	remote_wake(job->jobs->remote);
}
