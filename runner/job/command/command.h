/* command.h - one command of a job. Commands may overlap, and their end doesn't end the job.
 *
 * A command is done when it has exited, the files that it closed are published, its checkpoint is
 * durable and its output was delivered. What it left in the background runs on, and writes to the
 * job's logs alone.
 *
 * Ownership: jobs_exec() hands you a reference and command_release() drops it; NULL is fine. The
 *            command runs on without it. The request is borrowed for the call.
 * Locking:   any thread may call, and none of these waits.
 */
#pragma once

#include "runner/job/job.h"

enum {
	/* Of one job, counting those that are done while something still holds their output. */
	OPEN_COMMANDS_MAX = 1024
};

struct terminal_size {
	uint16_t rows, columns; /* 0 if it isn't known */
};

struct command_request {
	const char *const *argv;
	const char *const *env; /* K=V, over the job's; may be NULL */
	const char *workdir;    /* in the sandbox, or relative to the job's; may be NULL */
	int64_t timeout;        /* 0 for none */
	bool detached;          /* it has no input, and its output goes to the logs alone */
	bool awaits_output;     /* its end waits a moment for what its children still write */
	bool as_root;           /* only in a residence */
	bool terminal;
	struct terminal_size window; /* these two apply if it gets a terminal */
	const char *term;            /* for $TERM; may be NULL */
};

/* The command starts once the job's sandbox is built. -ESRCH if the job has ended. */
MUST_CHECK int jobs_exec(struct jobs *jobs, const struct catalog_entry *entry,
                         const struct command_request *request, struct job_command **out_command,
                         struct error *err);
void command_release(struct job_command *command);

/* Hands over pipes to write its stdin and to read its stdout and stderr, and returns how many: a
 * terminal has no third, and a detached command none. */
size_t command_take_stdio(struct job_command *command, int out_stdio[3]);

/* Signals its process group. Before it has started, any signal is its end. */
void command_signal(struct job_command *command, int signal);

/* Kills it and all that it started. That cancels a job that was to end with it, or that was made
 * for it and has no sandbox yet. */
void command_kill(struct job_command *command);

/* The same for the one that runs with this pid. False if there is none. */
bool jobs_kill_command(struct jobs *jobs, const struct catalog_entry *entry, pid_t pid);

void command_resize(struct job_command *command, struct terminal_size window);

struct command_status {
	uint32_t number;        /* from 1 */
	pid_t pid;              /* in the sandbox; 0 until it has a process */
	uint64_t log_starts[2]; /* none of its stdout and stderr comes earlier in the job's logs */
	bool started, done;
	bool ended_job;        /* so the job's record says the rest */
	int exit_code;         /* this and what follows are set once it is done */
	bool output_truncated; /* the reader didn't take all of it in time; the logs have it */
	bool log_truncated;    /* the logs refused output while it ran */
	uint64_t changes;   /* to files and links that aren't ignored, as `jobfs diff` lists them */
	bool shares_events; /* artifact events between its start and its end may be of others'
	                       changes */
	struct error failure; /* code 0, or why jobfs couldn't run it or store what it wrote */
};

/* Readable when the status has changed since it was last asked for. */
int command_status_fd(const struct job_command *command);
void command_status(struct job_command *command, struct command_status *out_status);

/* Of one that is done, as wire bytes: why it was killed, and the limits that it met. Or NULL. */
json_t *command_limit_hints(struct job_command *command);
