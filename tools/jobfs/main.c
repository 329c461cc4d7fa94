/* main.c - jobfs: picks the command, and turns its outcome into an exit status. */
#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"

static void print_help(void)
{
	int width = 0;
	for (const struct cli_command *const *row = cmd_jobfs.subcommands; *row; row++)
		width = MAX(width, (int)strlen((*row)->operands));
	printf("Usage: jobfs [--store DIR] COMMAND [OPTIONS]\n\n"
	       "Runs a command in a sandbox, and keeps the files that it writes to /artifacts.\n\n"
	       "Commands:\n");
	for (const struct cli_command *const *row = cmd_jobfs.subcommands; *row; row++)
		printf("  %-8s%-*s%s\n", (*row)->name, width + 1, (*row)->operands,
		       (*row)->summary);
	printf("\nJOB is a job's id, or 'latest'. "
	       "'jobfs COMMAND --help' lists a command's options,\n"
	       "and 'jobfs --version' prints the version.\n");
}

/* Whether mount(8) called us: it passes a store's path, a directory and -o. */
static bool is_from_mount(char **words)
{
	return words[0][0] == '/' && words[1] && words[2] && strcmp(words[2], "-o") == 0;
}

static int find_command(const char *name, const struct cli_command **out_command, struct error *err)
{
	*out_command = strcmp(name, cmd_complete.name) == 0 ? &cmd_complete
	                                                    : cli_command_find(&cmd_jobfs, name);
	if (!*out_command)
		return error_msg(err, EINVAL,
		                 "this version has no command '%.100s': see 'jobfs help'", name);
	return 0;
}

static int parse_subcommand(char **words, struct invocation *call,
                            const struct cli_command **command, struct error *err)
{
	const struct cli_command *group = *command;
	const struct cli_command *found = words[0] ? cli_command_find(group, words[0]) : NULL;
	if (found) {
		*command = found;
		return options_parse(found, words + 1, call, err);
	}
	if (options_parse(group, words, call, NULL) == 0 && call->help)
		return 0;
	return error_msg(err, EINVAL, "name a command after '%s': see 'jobfs %s --help'",
	                 group->name, group->name);
}

/* Leaves *command NULL if the arguments ask for the general help or the version. *command is set
 * before the command's own options are parsed, since it decides the exit status for a bad option.
 */
static int parse_arguments(char **args, struct invocation *call, const struct cli_command **command,
                           struct error *err)
{
	int rc = options_parse_global(args, call, err);
	if (rc < 0 || call->version)
		return rc;
	char **words = call->operands;
	if (words[0] && strcmp(words[0], "help") == 0) {
		call->help = true;
		words++;
	}
	if (!words[0])
		return call->help ? 0 : error_msg(err, EINVAL, "name a command: see 'jobfs help'");
	if (is_from_mount(words)) {
		*command = &cmd_fstab;
		return options_parse(*command, words, call, err);
	}
	rc = find_command(words[0], command, err);
	if (rc == 0 && (*command)->subcommands)
		return parse_subcommand(words + 1, call, command, err);
	return rc < 0 ? rc : options_parse(*command, words + 1, call, err);
}

static int run_command(const struct cli_command *command, const struct invocation *call,
                       struct error *err)
{
	int status = 0;
	if (call->version)
		printf("jobfs %s\n", JOBFS_VERSION);
	else if (!command)
		print_help();
	else if (call->help)
		options_print_help(command);
	else
		status = command->run(call, err);
	return status < 0 ? status : output_flush(err) ?: status;
}

/* Opens /dev/null on closed stdio descriptors. Otherwise our socket or a job's pipe would get such
 * a number, and our output would go there. */
static int fill_closed_stdio(struct error *err)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return error_set(err, errno, "open /dev/null");
	return 0;
}

static int report_failure(const struct cli_command *command, int status, const struct error *err)
{
	output_message("%s", err->text);
	return command && command->exits_as_job ? EXIT_JOBFS_FAILED : status;
}

static void invocation_free(struct invocation *call)
{
	json_decref(call->request);
	job_spec_free(&call->spec);
}

int main(int argc, char **argv)
{
	struct error err;
	if (fill_closed_stdio(&err) < 0)
		return report_failure(NULL, EXIT_JOBFS_FAILED, &err);

	CLEANUP(invocation_free) struct invocation call = { .request = json_object() };
	const struct cli_command *command = NULL;
	if (parse_arguments(argv + (argc > 0), &call, &command, &err) < 0)
		return report_failure(command, EXIT_USAGE, &err);
	int status = run_command(command, &call, &err);
	interrupt_reraise();
	return status < 0 ? report_failure(command, EXIT_FAILURE, &err) : status;
}
