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

static const struct command *const commands[] = {
	&command_run,    &command_create,  &command_exec,   &command_finish,
	&command_cancel, &command_wait,    &command_ls,     &command_show,
	&command_cat,    &command_logs,    &command_events, &command_open,
	&command_diff,   &command_export,  &command_report, &command_rm,
	&command_du,     &command_gc,      &command_verify, &command_backup,
	&command_sync,   &command_confirm, &command_mount,  &command_status,
	&command_stop,   &command_doctor,  &command_policy, &command_serve,
	&command_key,    &command_port,    &command_mcp,    NULL,
};

const struct command command_jobfs = {
	.name = "",
	.options = options,
	.wraps_command = true,
	.subcommands = commands,
};

const char *command_word(const struct command *command)
{
	const char *space = strrchr(command->name, ' ');
	return space ? space + 1 : command->name;
}

const struct command *command_find(const struct command *group, const char *word)
{
	for (const struct command *const *row = group->subcommands; *row; row++)
		if (strcmp(command_word(*row), word) == 0)
			return *row;
	return NULL;
}
