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
	if (job->store_fault.code)
		fail_by_store(outcome, &job->store_fault);
	job_log_close(&job->log_writers[0]);
	job_log_close(&job->log_writers[1]);
	if (freeze(job, job->logs, &err) < 0)
		fail_by_store(outcome, &err);
	if (freeze(job, job->artifacts, &err) < 0)
		fail_by_store(outcome, &err);
	if (job->publisher && publisher_flush(job->publisher, &err) < 0)
		fail_by_store(outcome, &err);
	publisher_stop(TAKE(job->publisher));
	if (job->history)
		job_trim_history(job);
	history_free(TAKE(job->history));
	if (job_check_stored(job, &job->limit_hits, &err) < 0)
		fail_by_store(outcome, &err);
}

/* Its reasons are constant codes, since the text of a failure could quote a secret. */
static void tell_cleanup(struct job *job, bool begun)
{
	if (!job->had_sandbox)
		return;
	enum end_reason end_reason = job_end_reason(job);
	const char *const *faults = begun ? NULL : job->exit_report.faults;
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
		free(job->error);
		row->error = job->error = buffer_take(&text);
	}
	record_put(job->event_log, row);
}

static struct job_row begin_commit(struct job *job)
{
	HOLD(&job->jobs->lock);
	job_enter_phase(job, PHASE_COMMITTING);
	struct job_row row = job->row;
	row.finished_at = clock_wall();
	job->usage = record_usage(job->artifacts, &row, &job->resource_usage);
	row.usage = job->usage ?: "{}";
	return row;
}

/* The store keeps what it couldn't commit, and the job then stays in memory to show it. */
static void publish(struct job *job, const struct job_outcome *outcome, const struct job_row *row,
                    json_t *notes, bool durable)
{
	HOLD(&job->jobs->lock);
	job->row = *row;
	job->outcome = *outcome;
	job->limit_hints = notes;
	job->jobs->running--;
	job_enter_phase(job, PHASE_FINISHED);
	if (!durable)
		return;
	catalog_finish(job->jobs->catalog, row->volume, row->finished_at,
	               job_status_number(row->status), volume_usage(job->artifacts).bytes);
	list_remove(&job->link);
	job->refs--; /* this thread has another */
}

void job_finalize(struct job *job)
{
	struct error err;
	struct job_outcome outcome = job->outcome; /* which no longer changes */
	tell_cleanup(job, true);
	template_release(&job->root);
	store_files(job, &outcome);
	json_t *notes = limit_hints_build(job, &job->limit_hits, outcome.end_reason);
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
