/* internal.h - a job's commands, each of which has a thread. See runner/job/internal.h. */
#pragma once

#include "runner/job/command/console.h"
#include "runner/job/records/internal.h"

enum {
	SIGNAL_MAX = 63
};

/* The job's lock guards these. */
struct job_commands {
	struct list list;     /* The commands that have a thread, by number. */
	size_t open;          /* How many those are. */
	size_t busy;          /* How many have yet to take their checkpoint. */
	size_t logging;       /* How many may still write to the logs. */
	uint32_t last_number; /* Of the last command to be registered. */
};

struct job_command {
	_Atomic size_t refs;

	/* These don't change once the command is registered. */
	struct job *job; /* A reference. */
	char **argv, **env;
	char *workdir, *user; /* Each may be NULL. */
	int64_t timeout;
	bool terminal, awaits_output;
	bool first;         /* The job was made for this command. */
	bool ends_job;      /* The job ends with this command. */
	int wake_fd;        /* An eventfd that wakes the command's thread. */
	json_t *annotation; /* May be NULL. */

	/* Only the command's thread uses these. */
	struct console *console;
	struct limit_hits limit_hits;
	struct job_outcome outcome;
	uint64_t forwarded; /* A bit for each signal that the command was sent. */

	/* The job's lock guards these. */
	struct list link;
	struct list subscribers;
	int input;    /* The stdin of a command with `keeps_input`, until it is closed; else -1. */
	int stdio[3]; /* The caller's ends of the pipes, until they are taken. */
	uint64_t signals; /* A bit for each signal that waits to be forwarded. */
	struct terminal_size window;
	bool resized, kill_requested;
	bool start_attempted;
	bool exited;
	int exit_code;           /* As the sandbox gave it. */
	unsigned failure_causes; /* Likewise. */
	struct command_status status;
	json_t *limit_hints;
};

/* command.c */
MUST_CHECK int command_new(struct job *job, const struct command_request *request,
                           struct job_command **out_command, struct error *err);
/* With the job locked: numbers the command and starts its thread. */
MUST_CHECK int command_register(struct job *job, struct job_command *command, struct error *err);
void command_unref(struct job_command *command); /* With the job not locked. */

/* subscriber.c. The first two need the job locked, and the others lock it. */
void subscribers_add(struct job_command *command, struct command_subscriber *subscriber);
void subscribers_notify(struct job_command *command); /* After a change of the status. */
/* `stream` is 0 for stdout and 1 for stderr. */
void subscribers_write(struct job_command *command, size_t stream, const char *bytes, size_t size);
bool subscribers_are_behind(struct job_command *command, size_t stream);

/* start.c. Returns whether command.started was emitted, whether or not the command then started. */
bool command_start_in_sandbox(struct job_command *command);

/* command_loop.c: a command's thread. */
void *command_run(void *argument);

/* failure_hints.c, for the command's thread, once its output has ended. */
void command_add_failure_hints(const struct job_command *command, json_t *hints);

/* checkpoint.c */
/* Takes a checkpoint if files have changed since the last, so that the command has them as its
 * base. */
void command_checkpoint_start(struct job_command *command);
void command_checkpoint_end(struct job_command *command, bool last);
MUST_CHECK int job_checkpoint_seed(struct job *job, struct error *err);
void job_trim_history(struct job *job);
/* Fails if the store lost a write since `before`. It also seals the job's spaces. */
MUST_CHECK int job_check_stored(struct job *job, const struct limit_hits *before,
                                struct error *err);
