/* A job's phases, who may end it, and how long it stays in memory. */
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "fs/tree/writers.h"
#include "runner/job/internal.h"

void job_enter_phase(struct job *job, enum job_phase phase)
{
	job->phase = phase;
	job->ran |= phase == PHASE_RUNNING;
	pthread_cond_broadcast(&job->changed);
	LIST_EACH (link, &job->commands)
		eventfd_write(CONTAINER_OF(link, struct job_command, link)->wake_fd, 1);
	followers_wake(job, FOLLOW_STAGE);
}

void job_await_phase(struct job *job, enum job_phase phase)
{
	HOLD(&job->jobs->lock);
	while (job->phase < phase)
		cond_wait(&job->changed, &job->jobs->lock);
}

/* `finish` lets the sandbox be built first, so until then it yields to whatever stops that. */
bool job_end(struct job *job, enum end_reason why)
{
	bool building = job->phase == PHASE_BUILDING;
	bool interrupts = why == END_CANCELLED || why == END_STOPPED;
	enum end_reason before = job->outcome.end_reason;
	bool wins = before == END_NONE || (building && before == END_FINISHED && why != before);
	if (wins)
		job->outcome.end_reason = why;
	if (wins && why == END_CANCELLED)
		event_log_add(job->event_log, "job.cancellation_requested", json_object());
	if (wins && interrupts && building) /* a copy may be half made */
		volume_mark_incomplete(job->artifacts, ALL_COMMANDS);
	if (interrupts)
		eventfd_write(job->cancel_fd, 1);
	eventfd_write(job->wake_fd, 1);
	return wins;
}

void job_fail(struct job *job, enum end_reason why, const struct error *cause)
{
	HOLD(&job->jobs->lock);
	if (job_end(job, why))
		job->outcome.error = *cause;
}

enum end_reason job_end_reason(struct job *job)
{
	HOLD(&job->jobs->lock);
	return job->outcome.end_reason;
}

static void ask_to_end(struct job *job, enum end_reason why)
{
	if (!job)
		return;
	HOLD(&job->jobs->lock);
	job_end(job, why);
}

void job_cancel(struct job *job)
{
	ask_to_end(job, END_CANCELLED);
}

void job_finish(struct job *job)
{
	ask_to_end(job, END_FINISHED);
}

int job_start_thread(struct job *job, void *(*run)(void *), void *argument, struct error *err)
{
	pthread_t thread;
	int code = pthread_create(&thread, NULL, run, argument);
	if (code)
		return error_set(err, code, "start a thread");
	pthread_detach(thread);
	job->refs++;
	if (job->threads++ == 0)
		list_push(&job->jobs->active, &job->active_link);
	return 0;
}

void job_leave_thread(struct job *job)
{
	if (--job->threads == 0) {
		list_remove(&job->active_link);
		pthread_cond_broadcast(&job->jobs->changed);
	}
	job_unref(job);
}

void job_unref(struct job *job)
{
	if (--job->refs == 0)
		job_free(job);
}

struct job *job_get(struct jobs *jobs, const struct catalog_entry *entry)
{
	HOLD(&jobs->lock);
	struct job *job = jobs_find_live(jobs, entry->volume);
	if (job)
		job->refs++;
	return job;
}

void job_release(struct job *job)
{
	if (!job)
		return;
	HOLD(&job->jobs->lock);
	job_unref(job);
}

const struct catalog_entry *job_entry(const struct job *job)
{
	return &job->entry;
}

const struct policy *job_first_policy(const struct job *job)
{
	return job->plan.policy;
}

const char *job_template_name(const struct job *job)
{
	return job->plan.template ? job->plan.template->name : NULL;
}

bool job_has_home_layout(const struct job *job)
{
	return job->plan.has_home_layout;
}

bool job_has_private_ports(const struct job *job)
{
	return job->plan.has_private_ports;
}

int job_set_labels(struct job *job, const json_t *labels, struct error *err)
{
	HOLD(&job->jobs->lock);
	if (job->outcome.end_reason != END_NONE)
		return error_msg(err, ESRCH, "the job has ended");
	AUTO_JSON json_t *all = json_loads(job->labels, 0, NULL);
	int rc = json_object_update(all, (json_t *)labels) < 0 ? error_oom(err)
	                                                       : labels_check(all, err);
	char *text = rc < 0 ? NULL : json_dumps(all, JSON_COMPACT);
	if (!text)
		return rc ?: error_oom(err);
	free(job->labels);
	job->row.labels = job->labels = text;
	job_row_put(job->jobs->store, &job->row);
	return 0;
}

struct job_usage job_get_usage(struct job *job)
{
	if (job->sandbox) {
		job->resource_usage.usage = sandbox_usage(job->sandbox);
		job->resource_usage.oom_kills = sandbox_oom_kills(job->sandbox);
	}
	return job->resource_usage;
}

json_t *job_describe(struct job *job)
{
	HOLD(&job->jobs->lock);
	while (job->phase == PHASE_COMMITTING)
		cond_wait(&job->changed, &job->jobs->lock);
	struct job_row row = job->row;
	struct job_usage resource_usage = job_get_usage(job);
	AUTO_FREE char *usage =
		row.finished_at ? NULL : record_usage(job->artifacts, &row, &resource_usage);
	row.usage = usage ?: row.usage;
	return record_describe(&row);
}

json_t *job_warnings(struct job *job)
{
	HOLD(&job->jobs->lock);
	return json_deep_copy(job->warnings);
}

int job_report(struct job *job, struct job_report *out_report, struct error *err)
{
	json_t *record = job_describe(job);
	if (!record)
		return error_oom(err);
	if (json_is_null(json_object_get(record, "finished_at")))
		jobs_commit_if_possible(job->jobs);
	HOLD(&job->jobs->lock);
	*out_report = (struct job_report){ record, json_deep_copy(job->limit_hints) };
	return 0;
}
