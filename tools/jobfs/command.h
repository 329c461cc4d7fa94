/* command.h - the commands of jobfs and their options, as rows that parsing and help both read. */
#pragma once

#include "fs/base/wire.h"

enum {
	EXIT_USAGE = 2,
	EXIT_JOBFS_FAILED = 125, /* of a command that otherwise exits as its job does */
};

/* A parsed command line. Its strings point into argv. */
struct invocation {
	const char *store; /* NULL unless --store was given */
	bool help, version, json, quiet;
	json_t *request; /* what options have added to the request for the daemon */
	char **operands; /* NULL-terminated */
};

/* An empty row ends a table. */
struct option_spec {
	const char *name;  /* "--timeout" */
	const char *value; /* its placeholder in the help; NULL if it takes none */
	const char *help;
	int (*apply)(struct invocation *call, const char *key, const char *value,
	             struct error *err);
	const char *key;   /* for `apply`: what it sets in the request */
	const char *alias; /* "-q" */
};

struct command {
	const char *name;
	const char *operands; /* for the help */
	const char *summary;
	const struct option_spec *options, *shared_options; /* may be NULL */
	size_t least, most;                                 /* operands */
	bool reports;                                       /* takes --json */
	bool names_job;                                     /* its first operand is a job's id */
	bool wraps_command; /* options end at the first operand that is no job */
	bool exits_as_job;  /* so its own failures exit with 125 */

	/* In the place of `run`: NULL-terminated. Each has this name and a word of its own. */
	const struct command *const *subcommands;

	/* Returns the exit status, or a negative errno for main() to report. */
	int (*run)(const struct invocation *call, struct error *err);
};

extern const struct command command_run, command_create, command_exec, command_finish,
	command_cancel, command_wait, command_events, command_ls, command_show, command_cat,
	command_logs, command_open, command_export, command_rm, command_du, command_gc,
	command_verify, command_backup, command_mount, command_status, command_stop, command_doctor,
	command_diff, command_report, command_policy, command_policy_set, command_key,
	command_serve, command_port, command_mcp, command_sync, command_confirm;

/* The group of all those, and the two that only other programs call. */
extern const struct command command_jobfs, command_fstab, command_complete;

/* What `ls --status` takes, NULL-terminated. */
extern const char *const job_statuses[];

/* The last word of its name, and the subcommand of `group` that has this one, or NULL. */
const char *command_word(const struct command *command);
const struct command *command_find(const struct command *group, const char *word);

/* The tables of options that apply to one command; some may be NULL. */
struct option_scope {
	const struct option_spec *tables[4];
};
struct option_scope options_scope(const struct command *command);

/* The option that `word` starts with, before any '=', or NULL. */
const struct option_spec *options_find(const struct command *command, const char *word);

/* For an `apply`: the request's array or object under `key`, which `make` makes on first use.
 * jansson's calls fail cleanly on NULL. */
json_t *option_collection(struct invocation *call, const char *key, json_t *(*make)(void));

/* An `apply` that adds the value, as wire bytes, to an array. */
MUST_CHECK int option_append(struct invocation *call, const char *key, const char *value,
                             struct error *err);

/* Two that set `key`: to true, and to the value as wire bytes. */
MUST_CHECK int option_flag(struct invocation *call, const char *key, const char *value,
                           struct error *err);
MUST_CHECK int option_bytes(struct invocation *call, const char *key, const char *value,
                            struct error *err);

/* One that sets `quiet`, and one that adds NAME=VALUE to an object of labels. */
MUST_CHECK int option_quiet(struct invocation *call, const char *key, const char *value,
                            struct error *err);
MUST_CHECK int option_label(struct invocation *call, const char *key, const char *pair,
                            struct error *err);

/* Two that set `key`: to a duration in nanoseconds, and to a tenant's name. */
MUST_CHECK int option_duration(struct invocation *call, const char *key, const char *value,
                               struct error *err);
MUST_CHECK int option_tenant(struct invocation *call, const char *key, const char *name,
                             struct error *err);

/* Sets `key` to a value, which it consumes. */
MUST_CHECK int option_put(struct invocation *call, const char *key, json_t *value,
                          struct error *err);

/* The size of the NAME in NAME=VALUE. */
MUST_CHECK int option_measure_name(const char *pair, struct error *err);

/* What the options have gathered, with the `op`, and the `job` if the command names one. */
json_t *invocation_request(const struct invocation *call, const char *op, const char *job);

/* Reads the options before the command's name. The operands are that name and all after it. */
MUST_CHECK int options_parse_global(char **args, struct invocation *call, struct error *err);

/* Reads what follows the name, moving the operands to the front of `args`. */
MUST_CHECK int options_parse(const struct command *command, char **args, struct invocation *call,
                             struct error *err);

void options_print_help(const struct command *command);
