/* command.h - the commands of jobfs and their options, as rows that parsing and help both read. */
#pragma once

#include "fs/base/wire.h"
#include "runner/spec/job_spec.h"

enum {
	EXIT_USAGE = 2,
	EXIT_JOBFS_FAILED = 125, /* of a command that otherwise exits as its job does */
};

/* A parsed command line. Its strings point into argv. */
struct invocation {
	const char *store; /* NULL unless --store was given */
	bool help, version, json, quiet;
	json_t *request;      /* what options have added to the request for the daemon */
	struct job_spec spec; /* what the job options have set */
	char **operands;      /* NULL-terminated */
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

struct cli_command {
	const char *name;
	const char *operands; /* for the help */
	const char *summary;
	const struct option_spec *options; /* may be NULL */
	bool takes_job_options;            /* the flags of runner/spec */
	size_t min_operands, max_operands; /* operands */
	bool supports_json;                /* takes --json */
	bool takes_job_id;                 /* its first operand is a job's id */
	bool wraps_command;                /* options end at the first operand that is no job */
	bool exits_as_job;                 /* so its own failures exit with 125 */

	/* In the place of `run`: NULL-terminated. Each has this name and a word of its own. */
	const struct cli_command *const *subcommands;

	/* Returns the exit status, or a negative errno for main() to report. */
	int (*run)(const struct invocation *call, struct error *err);
};

extern const struct cli_command cmd_run, cmd_create, cmd_exec, cmd_finish, cmd_cancel, cmd_wait,
	cmd_events, cmd_ls, cmd_show, cmd_cat, cmd_logs, cmd_open, cmd_export, cmd_rm, cmd_du,
	cmd_gc, cmd_verify, cmd_backup, cmd_mount, cmd_status, cmd_stop, cmd_doctor, cmd_diff,
	cmd_report, cmd_policy, cmd_policy_set, cmd_key, cmd_serve, cmd_port, cmd_mcp, cmd_sync,
	cmd_confirm;

/* The group of all those, and the two that only other programs call. */
extern const struct cli_command cmd_jobfs, cmd_fstab, cmd_complete;

/* What `ls --status` takes, NULL-terminated. */
extern const char *const job_statuses[];

/* The last word of its name, and the subcommand of `group` that has this one, or NULL. */
const char *cli_command_word(const struct cli_command *command);
const struct cli_command *cli_command_find(const struct cli_command *group, const char *word);

/* The tables of options that apply to one command; some may be NULL. */
struct option_scope {
	const struct option_spec *tables[4];
};
struct option_scope options_scope(const struct cli_command *command);

/* The option that `word` starts with, before any '=', or NULL. */
const struct option_spec *options_find(const struct cli_command *command, const char *word);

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
MUST_CHECK int option_set_json(struct invocation *call, const char *key, json_t *value,
                               struct error *err);

/* What the options have gathered, with the `op`, and the `job` if the command names one. */
json_t *invocation_request(const struct invocation *call, const char *op, const char *job);

/* Reads the options before the command's name. The operands are that name and all after it. */
MUST_CHECK int options_parse_global(char **args, struct invocation *call, struct error *err);

/* Reads what follows the name, moving the operands to the front of `args`. */
MUST_CHECK int options_parse(const struct cli_command *command, char **args,
                             struct invocation *call, struct error *err);

void options_print_help(const struct cli_command *command);
