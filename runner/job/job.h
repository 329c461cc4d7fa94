/* job.h - a job: one sandbox, the commands that run in it (command.h), and what they leave.
 *
 * A job is `submitted` while its sandbox is built, `running` until it ends, and then is finalized,
 * exactly once, by its own thread: its files are hashed and committed, and only then does its
 * record say so. A job that was admitted keeps its record, even if it got no sandbox.
 *
 * Ownership: job_start() and job_get() hand you a reference and job_release() drops it; NULL is
 *            fine. The job runs on without it. A request is borrowed for the call, except for its
 *            specification.
 * Locking:   any thread may call. job_start(), job_matches() and job_report() wait for the store,
 *            and jobs_set_policy() for the job's sandbox and proxy too. The others don't wait.
 */
#pragma once

#include <poll.h>

#include "fs/base/error.h"
#include "fs/tree/catalog.h"
#include "runner/job/config.h"
#include "runner/job/network/secret.h"
#include "runner/sandbox/host/sandbox.h"
#include "runner/spec/job_spec.h"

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

/* Returns NULL for a job that is no longer in memory, because it has finished. */
struct job *job_get(struct jobs *jobs, const struct catalog_entry *entry);
void job_release(struct job *job);

static inline void job_cleanup(struct job **job)
{
	job_release(*job);
}

#define AUTO_JOB CLEANUP(job_cleanup)

/* The job's catalog entry, policy and template as of its admission. Each result is valid for as
 * long as the reference to the job. */
const struct catalog_entry *job_entry(const struct job *job);
const struct policy *job_initial_policy(const struct job *job);
const char *job_template_name(const struct job *job); /* NULL for none */
bool job_has_root_user(const struct job *job);        /* A command may run as root. */
const struct sandbox_account *job_account(const struct job *job);
const char *job_workdir(const struct job *job);
const char *job_artifacts_dir(const struct job *job); /* NULL for none */
bool job_has_private_ports(const struct job *job);

/* Returns 1 if the job has the tenant, policy, limits, template, inputs, spaces, variables,
 * secrets, working directory, terminal and kind of ports that a job of this request would have, and
 * with `same_start` also its copies and origin. Otherwise returns 0. */
MUST_CHECK int job_matches(struct job *job, const struct job_request *request, bool same_start,
                           struct error *err);

/* Adds labels to a running job. A label that the job already has gets the new value. */
MUST_CHECK int job_set_labels(struct job *job, const json_t *labels, struct error *err);

/* Both kill the job's processes and keep all its files. job_cancel() records an interruption, and
 * job_finish() a success. Only the first call that ends a job has any effect. The job may be
 * NULL. */
void job_cancel(struct job *job);
void job_finish(struct job *job);

struct policy_change {
	int64_t version; /* 1 was the policy that the job started with */
	char hash[65];
	/* The policy's text also differs in sections that can't be replaced. */
	bool changes_immutable_sections;
	/* The change gave the job a network, which commands that started earlier don't get. */
	bool excludes_running_commands;
};

/* Replaces a running job's network rules with those of a policy, named as in a request. Returns
 * once the connections that they don't allow are closed, and the change is attested. */
MUST_CHECK int jobs_set_policy(struct jobs *jobs, const struct catalog_entry *entry,
                               const char *name, const char *text, struct policy_change *out_change,
                               struct error *err);

/* Returns the warnings from building the job's sandbox, as an array of wire bytes; or NULL. */
json_t *job_warnings(struct job *job);

struct job_report {
	json_t *record;
	/* The limits that the job met and how to raise them, as an array of wire bytes. NULL until
	 * the job has finished. */
	json_t *limit_hints;
};

/* Reports the job's current state, which survives a crash unless the store is failing. */
MUST_CHECK int job_report(struct job *job, struct job_report *out_report, struct error *err);

/* How a caller of the job service waits. */
struct waiter {
	/* Performs every long wait: it works as poll() does, until a steady deadline. It may fail
	 * if the caller no longer wants the result. */
	int (*await)(void *context, struct pollfd *waits, size_t count, int64_t deadline,
	             struct error *err);
	void *context;
};
