/* job.h - running one command as a job.
 *
 * A job is `submitted` while its sandbox is built, `running` until it ends, and then is finished,
 * exactly once, by its own thread: its files are hashed and committed, and only then does its
 * record say so. A job whose sandbox can't be built leaves nothing, not even its id.
 *
 * Ownership: job_start() hands you a reference and job_release() drops it; NULL is fine. The job
 *            runs on without it.
 * Locking:   any thread may call.
 */
#pragma once

#include "runner/job/jobs.h"
#include "runner/sandbox/sandbox.h"

enum {
	LABELS_MAX = 64,
	LABEL_KEY_MAX = 128,
	LABEL_VALUE_MAX = 4096,
};

struct job;

/* All of it is borrowed until job_result() has returned. */
struct job_request {
	struct caller caller;
	const char *id; /* NULL for a new one that sorts by time */
	const char *const *command;
	const char *const *env;      /* K=V; may be NULL */
	const json_t *labels;        /* an object of strings; may be NULL */
	const char *workdir;         /* in the sandbox, or relative to /artifacts; may be NULL */
	const struct policy *policy; /* NULL for the default */
	const struct grant *grants;
	size_t grant_count;
	const struct sandbox_space
		*spaces; /* one that is missing is made, unless it is read-only */
	size_t space_count;
	struct quotas quotas; /* each 0 for the policy's */
	int64_t timeout;      /* 0 for none, negative for the policy's */
};

/* `out_stdio` gets the caller's ends of three pipes: to write stdin, to read stdout and stderr. */
MUST_CHECK int job_start(struct jobs *jobs, const struct job_request *request, int out_stdio[3],
                         struct job **out_job, struct error *err);
void job_release(struct job *job);

/* Signals the command, once it runs. */
void job_signal(struct job *job, int signal);

/* Ends the job, and keeps its files. */
void job_cancel(struct job *job);

/* Readable when there is news: a warning, or the result. */
int job_news_fd(const struct job *job);

/* Hands over, as an array of wire bytes, the warnings that came since the last call; and says
 * whether job_result() can answer without waiting. */
json_t *job_take_news(struct job *job, bool *out_ended);

struct job_result {
	json_t *record;
	json_t *notes;   /* wire bytes: the limits that it ran into, and how to raise them */
	bool output_cut; /* the reader didn't take all of it in time; the logs have it */
};

/* Waits until the job has finished and its output was delivered. Fails if it got no sandbox. */
MUST_CHECK int job_result(struct job *job, struct job_result *out_result, struct error *err);
