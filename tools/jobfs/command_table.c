/* command_table.c - the commands that the help lists, and finding one by its word. */
#include <string.h>

#include "tools/jobfs/command.h"

static int set_version(struct invocation *call, const char *key, const char *value,
                       struct error *err)
{
	call->version = true;
	return 0;
}

static const struct option_spec options[] = {
	{ "--version", NULL, "print the version", set_version },
	{ 0 },
};

static const struct cli_command *const commands[] = {
	&cmd_run,    &cmd_create, &cmd_exec,    &cmd_finish, &cmd_cancel, &cmd_wait, &cmd_ls,
	&cmd_show,   &cmd_cat,    &cmd_logs,    &cmd_events, &cmd_open,   &cmd_diff, &cmd_export,
	&cmd_report, &cmd_image,  &cmd_commit,  &cmd_rm,     &cmd_du,     &cmd_gc,   &cmd_verify,
	&cmd_backup, &cmd_sync,   &cmd_confirm, &cmd_mount,  &cmd_status, &cmd_stop, &cmd_doctor,
	&cmd_policy, &cmd_serve,  &cmd_key,     &cmd_port,   &cmd_mcp,    NULL,
};

const struct cli_command cmd_jobfs = {
	.name = "",
	.options = options,
	.wraps_command = true,
	.subcommands = commands,
};

const char *cli_command_word(const struct cli_command *command)
{
	const char *space = strrchr(command->name, ' ');
	return space ? space + 1 : command->name;
}

const struct cli_command *cli_command_find(const struct cli_command *group, const char *word)
{
	for (const struct cli_command *const *row = group->subcommands; *row; row++)
		if (strcmp(cli_command_word(*row), word) == 0)
			return *row;
	return NULL;
}
