/* command.h - one command of a job. Commands may overlap, and a command's end doesn't end the job.
 *
 * A command is done when it has exited, the files that it closed are published, its checkpoint is
 * durable and its output is delivered. What it left in the background runs on, and writes to the
 * job's logs alone. subscriber.h says how to follow a command.
 *
 * Ownership: jobs_exec() hands you a reference and command_release() drops it; NULL is fine. The
 *            command runs on without that reference. The request is borrowed for the call.
 * Locking:   any thread may call, and no call waits.
 */
#pragma once

#include "runner/job/job.h"

enum {
	/* The limit for one job. It counts the commands that are done while some process still
	 * holds their output open. */
	OPEN_COMMANDS_MAX = 1024
};

struct terminal_size {
	uint16_t rows, columns; /* 0 if the size isn't known. */
};

struct command_subscriber;

struct command_request {
	const char *const *argv; /* If empty, the Entrypoint and Cmd of the job's image. */
	const char *const *env;  /* K=V, overriding the job's; may be NULL. */
	const char *workdir;     /* In the sandbox, or relative to the job's; may be NULL. */
	const char *user;        /* NAME|UID[:GROUP]; NULL for the job's. */
	int64_t timeout;         /* 0 for none. */
	bool detached;           /* No input, and the output goes to the logs alone. */
	bool awaits_output;      /* The end waits a moment for output from children. */
	bool terminal;
	struct terminal_size window; /* `window` and `term` apply only to a terminal. */
	const char *term;            /* For $TERM; may be NULL. */

	/* jobs_exec() subscribes this before the command can write. The command then has no pipes
	 * for command_take_stdio(). May be NULL. */
	struct command_subscriber *subscriber;
	/* With a subscriber: stdin stays open for command_open_input(), instead of being empty. */
	bool keeps_input;
	/* With a subscriber: data by which a front end finds the command again. May be NULL. */
	const json_t *annotation;
};

/* The command starts once the job's sandbox is built. Fails with -ESRCH if the job has ended. */
MUST_CHECK int jobs_exec(struct jobs *jobs, const struct catalog_entry *entry,
                         const struct command_request *request, struct job_command **out_command,
                         struct error *err);
void command_release(struct job_command *command);

static inline void command_cleanup(struct job_command **command)
{
	command_release(*command);
}

#define AUTO_COMMAND CLEANUP(command_cleanup)

struct listed_command {
	struct job_command *command; /* A reference, which the caller may TAKE(). */
	pid_t pid;
};

/* Appends a struct listed_command for each command that has an annotation and a pid, and isn't
 * done, oldest first. */
void jobs_list_annotated_commands(struct jobs *jobs, const struct catalog_entry *entry,
                                  struct buffer *out);
void command_list_free(struct buffer *list);

/* Returns the command's copy of the request's annotation, borrowed. */
const json_t *command_annotation(const struct job_command *command);

/* Hands over the pipes for the command's stdin, stdout and stderr, and returns how many there are:
 * a terminal has no third, and a detached command none. They are for a client in another process,
 * and act as in a pipeline: a slow reader holds the command up, and closing one gives it
 * SIGPIPE. */
size_t command_take_stdio(struct job_command *command, int out_stdio[3]);

/* For a command with `keeps_input`: returns a non-blocking descriptor to write its stdin to, which
 * the caller closes. Fails with -ENOENT once the command is done, and -EPIPE if stdin is closed. */
MUST_CHECK int command_open_input(struct job_command *command, struct error *err);
void command_close_input(struct job_command *command);

/* Signals the command's process group. Any signal ends a command that hasn't started yet. */
void command_signal(struct job_command *command, int signal);

/* Kills the command and all that it started. This cancels a job that was to end with the command,
 * or that was made for it and has no sandbox yet. */
void command_kill(struct job_command *command);

/* Like command_kill(), for the running command with this pid. Returns false if there is none. */
bool jobs_kill_command(struct jobs *jobs, const struct catalog_entry *entry, pid_t pid);

void command_resize(struct job_command *command, struct terminal_size window);

struct command_status {
	uint32_t number; /* Counts from 1. */
	pid_t pid;       /* In the sandbox; 0 until the command has a process. */
	/* The command's stdout and stderr start no earlier than these offsets in the job's logs. */
	uint64_t log_starts[2];
	bool started, done;
	bool ended_job;        /* The job ended with the command, and its record says the rest. */
	int exit_code;         /* This and the fields below are set once the command is done. */
	bool job_was_ending;   /* The job had begun to end by then. */
	bool output_truncated; /* The pipes' reader didn't take all in time; the logs have it. */
	bool log_truncated;    /* The logs refused output while the command ran. */
	/* How many files and links changed, as `jobfs diff` lists them: not counting ignored
	 * ones. */
	uint64_t changes;
	/* Artifact events between the command's start and end may be for other writers' changes. */
	bool shares_events;
	/* Code 0, or why jobfs couldn't run the command or store what it wrote. */
	struct error failure;
};

/* For a command that is done, returns an array of wire bytes that says why it was killed and which
 * limits it met. May return NULL. */
json_t *command_limit_hints(struct job_command *command);
