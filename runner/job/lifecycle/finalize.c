/* The finalizer. The job's processes are gone and its commands wrapped up: its files are frozen,
 * hashed and committed together with its final record, which is its last event. */
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/tree/freeze.h"
#include "fs/tree/history.h"
#include "fs/tree/quota.h"
#include "runner/job/internal.h"

static void fail_by_store(struct job_outcome *outcome, const struct error *cause)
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
		fail_by_store(outcome, &job->files.store_fault);
	job_log_close(&job->files.log_writers[0]);
	job_log_close(&job->files.log_writers[1]);
	if (freeze(job, job->files.logs, &err) < 0)
		fail_by_store(outcome, &err);
	if (freeze(job, job->files.artifacts, &err) < 0)
		fail_by_store(outcome, &err);
	if (job->files.publisher && publisher_flush(job->files.publisher, &err) < 0)
		fail_by_store(outcome, &err);
	publisher_stop(TAKE(job->files.publisher));
	if (job->files.history)
		job_trim_history(job);
	history_free(TAKE(job->files.history));
	if (job_check_stored(job, &job->record.limit_hits, &err) < 0)
		fail_by_store(outcome, &err);
}

/* Its reasons are constant codes, since the text of a failure could quote a secret. */
static void tell_cleanup(struct job *job, bool begun)
{
	if (!job->sandbox.was_built)
		return;
	enum end_reason end_reason = job_end_reason(job);
	const char *const *faults = begun ? NULL : job->sandbox.exit_report.faults;
	const char *status = begun ? "started" : *faults ? "failed" : "succeeded";
	event_log_add(job->event_log, "sandbox.cleanup",
	              json_pack("{s:s, s:b, s:s, s:s, s:o}", "status", status, "interrupted",
	                        end_reason == END_CANCELLED || end_reason == END_STOPPED ||
	                                end_reason == END_SANDBOX_LOST,
	                        "provider", "jobfs", "sandbox", job->entry.name, "reason_codes",
	                        record_argv(faults)));
}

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
	job->record.usage = record_usage(job->files.artifacts, &row, &job->record.resource_usage);
	row.usage = job->record.usage ?: "{}";
	return row;
}

/* The store keeps what it couldn't commit, and the job then stays in memory to show it. */
static void publish(struct job *job, const struct job_outcome *outcome, const struct job_row *row,
                    json_t *notes, bool durable)
{
	HOLD(&job->lock);
	job->record.row = *row;
	job->state.outcome = *outcome;
	job->record.limit_hints = notes;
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
	struct job_outcome outcome = job->state.outcome; /* which no longer changes */
	tell_cleanup(job, true);
	template_release(&job->sandbox.root);
	store_files(job, &outcome);
	json_t *notes = limit_hints_build(job, &job->record.limit_hits, outcome.end_reason);
	job_release_inputs(job);
	tell_cleanup(job, false);

	struct job_row row = begin_commit(job);
	put_final_row(job, &outcome, &row);
	bool durable = store_sync(job->jobs->store, &err) == 0;
	if (!durable && outcome.end_reason != END_STORE_ERROR) {
		fail_by_store(&outcome, &err);
		put_final_row(job, &outcome, &row);
	}
	publish(job, &outcome, &row, notes, durable);
	remote_wake(job->jobs->remote);
}
