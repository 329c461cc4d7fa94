/* internal.h - a job as the sum of its parts, for runner/job and runner/service only. Each folder's
 * internal.h has its part and the functions on it.
 *
 * 1. A job's phase only moves forward, and after admission only its own thread moves it. Any other
 *    thread that wants the job to end calls job_end(), where the first call wins. So a job is
 *    finalized exactly once.
 * 2. While anything runs in the sandbox, the job's thread waits only for the sandbox, and briefly.
 *    Each command's own thread does its logging, hashing and commits.
 * 3. The job is finalized when no command can add to its files, logs or events any more.
 *
 * Ownership: never drop a reference with the job locked, since the last one frees the lock.
 * Locking:   `lock` guards the fields that each part says, and is never held while waiting for a
 *            sandbox or a commit. The parts have further locks for work that waits.
 */
#pragma once

#include "runner/job/command/internal.h"
#include "runner/job/context.h"
#include "runner/job/files/internal.h"
#include "runner/job/lifecycle/internal.h"
#include "runner/job/network/internal.h"
#include "runner/job/plan.h"
#include "runner/job/records/internal.h"

struct job {
	/* These don't change after admission. */
	struct jobs *jobs;
	struct job_plan plan;
	struct catalog_entry entry;
	struct event_log *event_log;

	_Atomic size_t refs;
	MUTEX(RANK_JOB) lock;
	/* Broadcast when the job's phase, or the state of one of its commands, changes. */
	pthread_cond_t changed;

	struct job_registration registration;
	struct job_state state;
	struct job_deadlines deadlines;
	struct job_sandbox sandbox;
	struct job_commands commands;
	struct job_files files;
	struct job_network network;
	struct job_record record;
};

/* job.c. job_new() returns a job with one reference, or NULL for no memory. */
struct job *job_new(struct jobs *jobs);
struct job *job_ref(struct job *job);     /* Returns its argument. */
void job_release_inputs(struct job *job); /* Releases its spaces and other jobs' files. */
struct volume *job_writable_root(const struct job *job); /* NULL for none. */

/* redact.c. For a job from outside the host, these keep the host's paths out of an error's text. */
void job_redact_store_path(const struct job *job, struct error *err);
/* Calls job_fail() for a sandbox that couldn't be built. Only the job's thread may call. */
void job_fail_setup(struct job *job, const struct error *cause);
