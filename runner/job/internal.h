/* internal.h - the service, its jobs and their commands, for this folder only.
 *
 * 1. A job's phase only moves forward, and after admission only its own thread moves it. Whoever
 *    else wants it to end sets `ending`, where the first wins. So it is finalized exactly once.
 * 2. While anything runs in the sandbox, that thread waits only for the sandbox, and briefly. Logs,
 *    hashing and commits are the business of each command's own thread.
 * 3. The finalizer starts when no command can add to the job's files, logs or events any more.
 *
 * Locks are taken in this order: `removing`; a job's `amending`; its `wrapping` and then its
 * `checkpointing`, or its `talking`; the service's `lock`; the tree's and the store's. The
 * service's is never held while waiting, since threads that serve the mount take it too.
 */
#pragma once

#include "fs/artifact/publisher.h"
#include "fs/artifact/record.h"
#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/mount/mount.h"
#include "fs/store/tables/job_rows.h"
#include "runner/job/command/console.h"
#include "runner/job/lifecycle/follower.h"
#include "runner/job/network/egress.h"
#include "runner/job/plan.h"

/* ASCII does nothing to a terminal, and 15 digits show 0.1 as 0.1. */
#define RECORD_JSON (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

enum {
	EXIT_TIMEOUT = 124,
	EXIT_JOBFS_FAILED = 125,
	EXIT_SIGNALLED = 128,
	EXIT_KILLED = 137,
	SIGNAL_MAX = 63,
};

struct jobs {
	struct jobs_config config;
	struct store *store;
	struct tree *tree;
	struct catalog *catalog;
	struct spaces *spaces;
	struct launcher *launcher;
	struct sniffer *sniffer;
	struct remote *remote; /* may be NULL */
	pthread_t retention;
	bool retention_running; /* that thread runs */
	bool has_jobs_alias;    /* by whoever holds the mount */
	MUTEX(RANK_JOB_REMOVAL) remove_lock;

	MUTEX(RANK_JOBS) lock; /* for all below, and for the last group of a job and of a command */
	pthread_cond_t changed, stop_requested;
	struct mount *mount; /* changed only by who holds it, and while no job is running */
	bool mount_held, stopping;
	struct list live;   /* jobs whose final record isn't committed; each holds a reference */
	size_t running;     /* jobs that haven't finished */
	struct list active; /* jobs that have a thread, which may still be delivering output */
	int64_t last_id_time;
	char importing_id[ID_MAX + 1]; /* the id of another host's job that is being imported */
};

enum job_phase {
	PHASE_BUILDING,
	PHASE_RUNNING,
	PHASE_QUIESCED,   /* no process is left, nor a file that one had open */
	PHASE_COMMITTING, /* its last event is out, so readers wait for the record to match it */
	PHASE_FINISHED,
};

/* Of a job, or of one command. */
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
	int exit_code;      /* the command's, if it exited or ran out of memory */
	struct error error; /* for the endings that have no words of their own */
};

/* How often a job had met its limits when it, or one of its commands, began. */
struct limit_hits {
	uint64_t artifacts, logs, oom_kills;
	unsigned limits_reached;
	uint64_t spaces[SANDBOX_SPACES_MAX];
	uint64_t network[DENIAL_TYPES];
};

/* What a job's processes have used. */
struct job_usage {
	struct sandbox_usage usage;
	uint64_t oom_kills;
	uint32_t commands;
};

/* Steady times, which are NEVER until the job runs. */
struct job_deadlines {
	int64_t lifetime; /* as it was last set; 0 for none */
	int64_t lifetime_deadline, timeout_deadline;
	int64_t wall_deadline; /* the earlier one, by the wall clock */
};

struct job {
	struct jobs *jobs;
	struct job_plan plan;
	struct catalog_entry entry;
	struct volume *artifacts, *logs;
	struct volume *spaces[SANDBOX_SPACES_MAX]; /* lent; as many as its plan has */
	struct job_log log_writers[2];
	struct event_log *event_log;
	struct publisher *publisher; /* set while it is building */
	struct limit_hits limit_hits;
	int wake_fd;   /* an eventfd, for its thread */
	int cancel_fd; /* one that is never read: someone wants it over, and won't wait */

	/* Its thread's own. */
	struct template_root root;
	struct sandbox_exit_report exit_report;
	bool had_sandbox;

	MUTEX(RANK_JOB_SANDBOX) sandbox_lock; /* to the sandbox */

	MUTEX(RANK_JOB_POLICY) policy_lock; /* its policy, once it runs */
	json_t *attestation;                /* the latest */
	struct policy *current_policy;      /* NULL while its plan's holds */

	MUTEX(RANK_JOB_CHECKPOINT) checkpoint_lock; /* up a command */
	MUTEX(RANK_JOB_HISTORY) history_lock; /* guards `history`; no file is hashed with it held */
	struct history *history;
	struct error store_fault; /* in a wrap-up that had no commit of its own; code 0 for none */

	pthread_cond_t changed;
	struct list link, active_link;
	size_t refs, threads;
	enum job_phase phase;
	bool ran;                   /* it has been in PHASE_RUNNING */
	struct job_outcome outcome; /* END_NONE until it is to end */
	struct sandbox *sandbox;    /* set and cleared with `talking` held too */
	struct egress *egress;  /* NULL until it has network; then set with `amending` held too */
	uint64_t pid_namespace; /* of its sandbox, while there is one */
	struct job_usage resource_usage;
	struct list commands; /* that have a thread, by number */
	size_t open_commands;
	size_t busy_commands;         /* that aren't wrapped up */
	size_t fileops_calls;         /* in progress, which keep it from idling */
	size_t ports;                 /* connections to them */
	size_t logging_commands;      /* that may still write to the logs */
	uint32_t last_command_number; /* the last command to be admitted */
	int64_t idle_since;           /* steady */
	struct job_deadlines deadlines;
	struct list followers;
	struct job_row row; /* what readers are shown; its strings are below or constant */
	char *command, *labels, *usage, *policy, *error;
	char nonce[2 * JOB_NONCE_BYTES + 1];
	json_t *warnings, *limit_hints;
};

struct job_command {
	struct job *job; /* a reference, once it is admitted */
	char **argv, **env;
	char *workdir;
	int64_t timeout;
	bool terminal, as_root, awaits_output;
	bool first, ends_job;   /* the job was made for it; and isn't to be kept */
	int wake_fd, status_fd; /* eventfds: for its thread, and for whoever runs it */

	/* Its thread's own. */
	struct console *console;
	struct limit_hits limit_hits;
	struct job_outcome outcome;
	uint64_t forwarded; /* a bit for each signal that it was sent */

	struct list link;
	size_t refs;
	int stdio[3];     /* until they are taken */
	uint64_t signals; /* a bit for each that waits to be forwarded */
	struct terminal_size window;
	bool resized, kill_requested;
	bool start_attempted; /* to start */
	bool exited;
	int exit_code; /* as the sandbox gave it */
	struct command_status status;
	json_t *limit_hints;
};

/* jobs.c */
struct job *jobs_find_live(struct jobs *jobs, int64_t volume); /* with the service locked */

/* mounting.c */
MUST_CHECK int jobs_mount(struct jobs *jobs, const char *point, struct error *err);
void jobs_unmount(struct jobs *jobs);
size_t jobs_hold_mount(struct jobs *jobs); /* no job starts meanwhile; gives how many run */
void jobs_release_mount(struct jobs *jobs);
/* A job's artifacts or checkpoint in a mount that can't move now, to free; NULL for no memory. */
char *jobs_revision_path(struct jobs *jobs, const char *name, int64_t checkpoint);
MUST_CHECK int jobs_check_mounted(struct jobs *jobs, struct error *err); /* takes the lock */

/* retention.c */
MUST_CHECK int retention_start(struct jobs *jobs, struct error *err);
void retention_stop(struct jobs *jobs); /* once the service is stopping */

/* admit.c */
void job_free(struct job *job);
void job_release_inputs(struct job *job); /* the spaces and the inputs that it was lent */

/* state.c. These need the service locked: */
void job_enter_phase(struct job *job, enum job_phase phase);
bool job_end(struct job *job, enum end_reason why); /* says whether this is now why it ends */
MUST_CHECK int job_start_thread(struct job *job, void *(*run)(void *), void *argument,
                                struct error *err);
void job_leave_thread(struct job *job); /* the thread then touches nothing but the lock */
void job_unref(struct job *job);
struct job_usage job_get_usage(struct job *job);
/* and these take its lock: */
void job_fail(struct job *job, enum end_reason why, const struct error *cause);
enum end_reason job_end_reason(struct job *job);
void job_await_phase(struct job *job, enum job_phase phase);
json_t *job_describe(struct job *job); /* NULL for no memory */

/* tenure.c, with the service locked */
void job_start_lifetime(struct job *job); /* as it starts to run */
MUST_CHECK int job_check_unpaused(const struct job *job, struct error *err);

/* reach.c */
MUST_CHECK int plan_hash_grants(struct job_plan *plan, const struct job_request *request,
                                struct error *err);

/* follower.c, with the service locked */
void followers_wake(struct job *job, enum follow_mode news);

/* build.c: by the job's thread */
MUST_CHECK int job_build(struct job *job, struct error *err);
void job_teardown(struct job *job);

/* network.c */
MUST_CHECK int job_connect(struct job *job, struct sandbox *sandbox, struct error *err);
void job_disconnect(struct job *job);       /* once the sandbox is gone */
struct egress *job_egress(struct job *job); /* takes the service's lock; lasts as the job does */
void job_add_secret_warnings(const struct job *job, json_t *warnings);

/* barrier.c: sharing the sandbox among a job's threads */
struct sandbox *job_lock_sandbox(struct job *job); /* NULL, and not held, once it is ending */
void job_unlock_sandbox(struct job *job);
bool job_barrier(struct job *job); /* with it held */

/* supervise.c: the job's thread */
void *job_run(void *argument);

/* command.c */
MUST_CHECK int command_new(struct job *job, const struct command_request *request,
                           struct job_command **out_command, struct error *err);
/* These two need the service locked. */
MUST_CHECK int command_register(struct job *job, struct job_command *command, struct error *err);
void command_unref(struct job_command *command);

/* launch.c. Returns whether the command was announced, whether or not it then started. */
bool command_start_in_sandbox(struct job_command *command);

/* attend.c: a command's thread */
void *command_run(void *argument);

/* wrapup.c */
/* Takes a checkpoint if files have changed since the last, so that the command has them as its
 * base. */
void command_checkpoint_start(struct job_command *command);
void command_checkpoint_end(struct job_command *command, bool last);
MUST_CHECK int job_checkpoint_seed(struct job *job, struct error *err);
void job_trim_history(struct job *job);
/* Fails if the store lost a write since `before`. It also seals the job's spaces. */
MUST_CHECK int job_check_stored(struct job *job, const struct limit_hits *before,
                                struct error *err);

/* finalize.c */
void job_finalize(struct job *job);

/* notes.c */
struct limit_hits job_get_limit_hits(struct job *job);
void limit_hints_add(json_t *notes, const char *format, ...) PRINTF_LIKE(2, 3);
json_t *limit_hints_build(struct job *job, const struct limit_hits *before,
                          enum end_reason end_reason);

/* record.c. What gives a pointer gives NULL for no memory. */
int outcome_exit_code(const struct job_outcome *outcome);
const char *outcome_reason(const struct job_outcome *outcome);
void record_set_outcome(struct job_row *row, const struct job_outcome *outcome);
/* `consumed` is NULL if a crash has lost it. */
char *record_usage(struct volume *artifacts, const struct job_row *row,
                   const struct job_usage *resource_usage);
bool record_is_valid_end(const char *status, const char *reason);
struct catalog_entry record_entry(const struct job_row *row);
json_t *record_describe(const struct job_row *row);
json_t *record_argv(const char *const *argv);
/* Puts the row into the next commit, together with the event that tells of its status. */
void record_put(struct event_log *event_log, const struct job_row *row);

/* recover.c */
MUST_CHECK int jobs_load(struct jobs *jobs, struct error *err);

/* conceal.c: for a remote job these keep the host out of the text */
void job_redact_store_path(const struct job *job, struct error *err);
void job_fail_setup(struct job *job, const struct error *cause); /* as job_fail(), by its thread */

/* roster.c */
unsigned job_status_number(const char *status); /* in job_statuses */

/* query.c */
void jobs_commit_if_live(struct jobs *jobs, const struct catalog_entry *job); /* its records */
bool jobs_find_named(struct jobs *jobs, const char *id_or_token, struct catalog_entry *out_job);
MUST_CHECK int jobs_find_for_tenant_id(struct jobs *jobs, int64_t tenant, const char *name,
                                       struct catalog_entry *out_job, struct error *err);
/* It may look only at the name, the command and the labels. */
typedef bool job_predicate(const void *context, const struct job_row *row);
/* Gives NULL for a job that is gone, or fails the test, which spares making its record. */
MUST_CHECK int jobs_describe_if(struct jobs *jobs, const struct catalog_entry *job,
                                job_predicate *passes, const void *context, json_t **out_record,
                                struct error *err);
/* For the mount. */
int jobs_write_virtual_file(void *jobs, int64_t volume, enum virtual_file which, FILE *out,
                            struct error *err);

/* replica.c */
MUST_CHECK int bucket_sync_open(struct jobs *jobs, struct error *err);
