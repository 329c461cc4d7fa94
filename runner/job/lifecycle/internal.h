/* internal.h - a job's phases, its deadlines and its sandbox. See runner/job/internal.h. */
#pragma once

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "runner/job/lifecycle/follower.h"

enum job_phase {
	PHASE_BUILDING,
	PHASE_RUNNING,
	PHASE_QUIESCED,   /* No process is left, nor a file that one had open. */
	PHASE_COMMITTING, /* The last event is emitted, so readers wait for the final record. */
	PHASE_FINISHED,
};

/* Why a job, or one command, ends. */
enum end_reason {
	END_NONE,
	END_EXITED,
	END_FINISHED,
	END_TIMEOUT,
	END_IDLE,
	END_OUT_OF_MEMORY,
	END_CANCELLED,
	END_STOPPED,
	END_REFUSED,
	END_SANDBOX_LOST,
	END_STORE_ERROR,
	END_DAEMON_LOST,
};

struct job_outcome {
	enum end_reason end_reason;
	int exit_code;      /* The command's, if it exited or ran out of memory. */
	struct error error; /* The cause, for the reasons that have no fixed text. */
};

struct job_state {
	int wake_fd; /* An eventfd that wakes the job's thread. */
	/* An eventfd that is never read. It is readable once the job was cancelled or stopped. */
	int cancel_fd;

	/* The job's lock guards these. */
	enum job_phase phase;
	bool ran;                   /* The job has been in PHASE_RUNNING. */
	struct job_outcome outcome; /* END_NONE until the job is to end. */
	struct list followers;
};

/* The job's lock guards these. Deadlines are NEVER until the job runs. */
struct job_deadlines {
	int64_t lifetime;                            /* The last duration set; 0 for none. */
	int64_t lifetime_deadline, timeout_deadline; /* Steady times. */
	int64_t wall_deadline; /* The earlier of those two, by the wall clock. */
	int64_t idle_since;    /* The steady time of the last activity. */
	size_t fileops_calls;  /* Calls in progress, which keep the job from being idle. */
};

/* All that a job knows of one sandbox. */
struct job_sandbox {
	MUTEX(RANK_JOB_SANDBOX) lock; /* Held for one exchange with the sandbox's init. */
	/* NULL while there is no sandbox. It changes with this lock and the job's both held. */
	struct sandbox *handle;
	json_t *warnings; /* From building the sandbox. The job's lock guards them. */

	/* Only the job's thread uses these. */
	struct template_root template_root;
	struct root_export *root_export;
	struct sandbox_exit_report exit_report;
	bool was_built;
};

/* state.c. Call these two with the job locked. */
void job_enter_phase(struct job *job, enum job_phase phase);
bool job_end(struct job *job, enum end_reason why); /* True if `why` became the reason. */

/* state.c. These lock the job. */
void job_fail(struct job *job, enum end_reason why, const struct error *cause);
void job_request_end(struct job *job, enum end_reason why); /* The job may be NULL. */
enum end_reason job_end_reason(struct job *job);
void job_await_phase(struct job *job, enum job_phase phase);

/* lifetime.c and follower.c. Call these with the job locked. */
void job_start_lifetime(struct job *job); /* As the job starts to run. */
MUST_CHECK int job_check_unpaused(const struct job *job, struct error *err);
void followers_wake(struct job *job, enum follow_mode changed);

/* sandbox_lock.c. job_lock_sandbox() returns NULL, with no lock held, if the job is ending or has
 * no sandbox yet. */
struct sandbox *job_lock_sandbox(struct job *job);
void job_unlock_sandbox(struct job *job);
bool job_wait_for_releases(struct job *job); /* With the sandbox locked. */

/* build_root.c, for the job's thread. The first fills in the specification's paths of the root. */
MUST_CHECK int job_prepare_root(struct job *job, struct sandbox_spec *spec, struct error *err);
void job_release_root(struct job *job); /* Once the sandbox has gone. */

/* job_run(), in supervise.c, is the job's thread. Only that thread calls the other three, which are
 * in build.c and finalize.c. */
void *job_run(void *argument);
MUST_CHECK int job_build(struct job *job, struct error *err);
void job_teardown(struct job *job);
void job_finalize(struct job *job);
