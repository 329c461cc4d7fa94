/* job.h - a job: one sandbox, the commands that run in it (command.h), and what they leave.
 *
 * A job is `submitted` while its sandbox is built, `running` until it ends, and then is finished,
 * exactly once, by its own thread: its files are hashed and committed, and only then does its
 * record say so. Whatever was admitted keeps its record, even if it got no sandbox.
 *
 * Ownership: job_start() and job_get() hand you a reference and job_release() drops it; NULL is
 *            fine. The job runs on without it. A request is borrowed for the call, but for
 *            its specification.
 * Locking:   any thread may call. job_start(), job_matches() and job_report() wait for the store,
 *            and jobs_set_policy() for the job's sandbox and proxy too. The others don't wait.
 */
#pragma once

#include "fs/base/error.h"
#include "fs/tree/catalog.h"
#include "runner/job/config.h"
#include "runner/job/network/secret.h"
#include "runner/sandbox/host/sandbox.h"
#include "runner/spec/job_spec.h"
#include <poll.h>

struct job;
struct job_command;
struct command_request;

/* A specification, together with who submits it and what is to run first. */
struct job_request {
	struct job_spec *spec; /* the job takes over its contents, and leaves it zeroed */
	struct caller caller;

	/* The request comes from outside the host. So `caller` is unset, the specification has no
	 * grants or secrets, the jobs and spaces that it names are its tenant's, and its policy's
	 * text is the operator's. */
	bool is_remote;

	const struct command_request *command; /* the job's first; may be NULL */
	bool keep;                             /* the job outlasts that command */
};

/* NULL for a job that finished some time ago. */
struct job *job_get(struct jobs *jobs, const struct catalog_entry *entry);
void job_release(struct job *job);

static inline void job_cleanup(struct job **job)
{
	job_release(*job);
}

#define AUTO_JOB CLEANUP(job_cleanup)

/* What it was admitted as, and with which policy. Both last as the reference does. */
const struct catalog_entry *job_entry(const struct job *job);
const struct policy *job_first_policy(const struct job *job);
const char *job_template_name(const struct job *job); /* likewise; NULL for none */
bool job_has_home_layout(const struct job *job);
bool job_has_private_ports(const struct job *job);

/* 1 if it has the tenant, policy, limits, template, inputs, spaces, variables, secrets, working
 * directory, terminal and kind of ports that a job of this request would have, and with
 * `same_start` its copies and origin; else 0. It waits for the store. */
MUST_CHECK int job_matches(struct job *job, const struct job_request *request, bool same_start,
                           struct error *err);

/* Adds to the labels of a job that runs, or replaces them. */
MUST_CHECK int job_set_labels(struct job *job, const json_t *labels, struct error *err);

/* Each kills what runs and keeps all files, as an interruption or as a success. Only the first to
 * end a job has any effect. They take NULL. */
void job_cancel(struct job *job);
void job_finish(struct job *job);

struct policy_change {
	int64_t version; /* 1 was the policy that the job started with */
	char hash[65];
	bool changes_immutable_sections; /* the text also differs in sections that can't be replaced
	                                  */
	bool excludes_running_commands; /* it gave the job network, which earlier commands don't get
	                                 */
};

/* Replaces a running job's network rules with those of a policy, named as in a request. Returns
 * once the connections that they don't allow are closed, and the change is attested. */
MUST_CHECK int jobs_set_policy(struct jobs *jobs, const struct catalog_entry *entry,
                               const char *name, const char *text, struct policy_change *out_change,
                               struct error *err);

/* What its sandbox had to say when it was built, as an array of wire bytes; or NULL. */
json_t *job_warnings(struct job *job);

struct job_report {
	json_t *record;
	/* As the warnings, once it has finished: limits that it met, and how to raise them. */
	json_t *limit_hints;
};

/* The job as it is now. It would still be there after a crash, unless the store is failing. */
MUST_CHECK int job_report(struct job *job, struct job_report *out_report, struct error *err);

/* How a caller of the job service waits. */

struct waiter {
	/* All long waits are made here: as poll(), until a steady deadline. It may fail, for
	 * whoever has stopped wanting the result. */
	int (*await)(void *context, struct pollfd *waits, size_t count, int64_t deadline,
	             struct error *err);
	void *context;
};
