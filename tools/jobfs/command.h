/* command.h - the commands of jobfs and their options, as rows that parsing and help both read. */
#pragma once

#include "fs/base/wire.h"
#include "runner/spec/job_spec.h"

enum {
	EXIT_USAGE = 2,
	EXIT_JOBFS_FAILED = 125, /* for a command that otherwise exits as its job does */
};

/* A parsed command line. Its strings point into argv. */
struct invocation {
	const char *store; /* NULL unless --store was given */
	bool help, version, json, quiet;
	json_t *request;      /* what options have added to the request for the daemon */
	struct job_spec spec; /* what the job options have set */
	char **operands;      /* NULL-terminated */
};

/* One option. An empty row ends a table of options. */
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
	size_t min_operands, max_operands;
	bool supports_json; /* takes --json */
	bool takes_job_id;  /* its first operand is a job's id */
	bool wraps_command; /* options end at the first operand that is no job */
	bool exits_as_job;  /* exits as its job does, and with 125 if jobfs fails */

	/* A group has this NULL-terminated list instead of `run`. A subcommand's name is the
	 * group's name and one more word. */
	const struct cli_command *const *subcommands;

	/* Returns the exit status, or a negative errno for main() to report. */
	int (*run)(const struct invocation *call, struct error *err);
};

extern const struct cli_command cmd_run, cmd_create, cmd_exec, cmd_finish, cmd_cancel, cmd_wait,
	cmd_events, cmd_ls, cmd_show, cmd_cat, cmd_logs, cmd_open, cmd_export, cmd_rm, cmd_du,
	cmd_gc, cmd_verify, cmd_backup, cmd_mount, cmd_status, cmd_stop, cmd_doctor, cmd_diff,
	cmd_report, cmd_policy, cmd_policy_set, cmd_key, cmd_serve, cmd_port, cmd_mcp, cmd_sync,
	cmd_confirm, cmd_image, cmd_commit;

/* cmd_jobfs is the group of all commands above. Only other programs call the other two. */
extern const struct cli_command cmd_jobfs, cmd_fstab, cmd_complete;

/* What `ls --status` takes, NULL-terminated. */
extern const char *const job_statuses[];

/* Returns the last word of the command's name. */
const char *cli_command_word(const struct cli_command *command);

/* Returns the subcommand of `group` whose name ends with `word`, or NULL. */
const struct cli_command *cli_command_find(const struct cli_command *group, const char *word);

/* The tables of options that apply to one command; some may be NULL. */
struct option_scope {
	const struct option_spec *tables[4];
};
struct option_scope options_scope(const struct cli_command *command);

/* The option that `word` starts with, before any '=', or NULL. */
const struct option_spec *options_find(const struct cli_command *command, const char *word);

/* Returns the request's array or object under `key`, which `make` creates on first use. The result
 * needs no check, since jansson's calls fail cleanly on NULL. */
json_t *option_collection(struct invocation *call, const char *key, json_t *(*make)(void));

/* The functions from here to option_tenant() are values for an option's `apply`. */

/* Appends the value, as wire bytes, to the array under `key`. */
MUST_CHECK int option_append(struct invocation *call, const char *key, const char *value,
                             struct error *err);

/* option_flag() sets `key` to true, and option_bytes() to the value as wire bytes. */
MUST_CHECK int option_flag(struct invocation *call, const char *key, const char *value,
                           struct error *err);
MUST_CHECK int option_bytes(struct invocation *call, const char *key, const char *value,
                            struct error *err);

/* option_quiet() sets `quiet`. option_label() adds NAME=VALUE to the labels under `key`. */
MUST_CHECK int option_quiet(struct invocation *call, const char *key, const char *value,
                            struct error *err);
MUST_CHECK int option_label(struct invocation *call, const char *key, const char *pair,
                            struct error *err);

/* option_duration() sets `key` to nanoseconds, and option_tenant() to a valid tenant name. */
MUST_CHECK int option_duration(struct invocation *call, const char *key, const char *value,
                               struct error *err);
MUST_CHECK int option_tenant(struct invocation *call, const char *key, const char *name,
                             struct error *err);

/* Sets `key` to a value, which it consumes. */
MUST_CHECK int option_set_json(struct invocation *call, const char *key, json_t *value,
                               struct error *err);

/* Builds a request from the parsed options, `op` and `job`, which may be NULL. */
json_t *invocation_request(const struct invocation *call, const char *op, const char *job);

/* Parses the options before the command's name. That name and all after it become the operands. */
MUST_CHECK int options_parse_global(char **args, struct invocation *call, struct error *err);

/* Parses what follows the command's name, moving the operands to the front of `args`. */
MUST_CHECK int options_parse(const struct cli_command *command, char **args,
                             struct invocation *call, struct error *err);

void options_print_help(const struct cli_command *command);
