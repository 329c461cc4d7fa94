/* complete.c - `jobfs __complete WORD...`, which tells the shells' completions what the
 * last word may become, from the tables that the parser reads.
 *
 * The first line is what the shell should offer by itself: "files", "directories", "commands" or
 * "nothing". Each further line is a word, a tab and what it means. For `--option=VALUE` all of them
 * are about VALUE. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "policies/builtin.h"
#include "tools/jobfs/client/connect.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"

enum {
	TIMEOUT_SECONDS = 2
};

/* What the words before the last have settled. */
struct position {
	const struct cli_command *command;
	const struct option_spec *awaited; /* the option that lacks its value */
	const char *store;
	size_t operands;
	bool options_ended, wants_policy;
	const char *typed;
};

static void offer(const struct position *at, const char *word, const char *meaning)
{
	if (word && text_starts(word, at->typed))
		printf("%s\t%s\n", word, meaning ?: "");
}

static void take_value(struct position *at, const struct option_spec *option, const char *value)
{
	if (option && strcmp(option->name, "--store") == 0)
		at->store = value;
}

static void pass_option(struct position *at, const char *word)
{
	const char *equals = strchr(word, '=');
	const struct option_spec *option = options_find(at->command, word);
	if (equals)
		take_value(at, option, equals + 1);
	else if (option && option->value)
		at->awaited = option;
}

static void pass_word(struct position *at, const char *word)
{
	const struct cli_command *command = at->command;
	if (at->awaited) {
		take_value(at, TAKE(at->awaited), word);
	} else if (!at->options_ended && strcmp(word, "--") == 0) {
		at->options_ended = true;
	} else if (!at->options_ended && word[0] == '-' && word[1]) {
		pass_option(at, word);
	} else if (command->subcommands) {
		at->command = cli_command_find(command, word) ?: command;
	} else {
		at->options_ended |=
			command->wraps_command && at->operands >= command->takes_job_id;
		at->operands++;
	}
}

static int offer_job(void *context, const json_t *job, struct error *err)
{
	offer(context, json_get_text(job, "job_id"), json_get_text(job, "status"));
	return 0;
}

/* A key that is pressed makes no store and starts no daemon, and one that hangs doesn't hang the
 * shell. */
static void offer_jobs(struct position *at)
{
	offer(at, "latest", "the newest job");
	(void)fflush(stdout);
	alarm(TIMEOUT_SECONDS);
	AUTO_DISCONNECT struct wire wire = { .fd = -1 };
	if (connect_to_daemon(at->store, CONNECT_IF_RUNNING, &wire, NULL) > 0 &&
	    wire_send(&wire, json_pack("{s:s}", "op", "jobs"), NULL, NULL) == 0)
		IGNORE_RESULT(request_await(
			&wire, &(struct reply_handlers){ .row = offer_job, .context = at }, NULL,
			NULL));
}

/* By the placeholder that the help has for it. */
static void complete_value(struct position *at, const char *placeholder)
{
	bool is_file = text_starts(placeholder, "FILE") || text_starts(placeholder, "PATH") ||
	               text_starts(placeholder, "DEST");
	puts(is_file ? "files" : text_starts(placeholder, "DIR") ? "directories" : "nothing");
	if (text_starts(placeholder, "JOB"))
		offer_jobs(at);
	for (size_t i = 0; text_starts(placeholder, "STATUS") && job_statuses[i]; i++)
		offer(at, job_statuses[i], NULL);
	bool is_policy = strcmp(placeholder, "FILE") == 0 && at->wants_policy;
	for (const char *const *name = (const char *const[]){ BUILTIN_NAMES, NULL };
	     is_policy && *name; name++)
		offer(at, *name, "a built-in policy");
}

static void complete_value_of(struct position *at, const struct option_spec *option)
{
	at->wants_policy = option && strcmp(option->name, "--policy") == 0;
	complete_value(at, option && option->value ? option->value : "");
}

static void complete_option(struct position *at)
{
	const char *equals = strchr(at->typed, '=');
	if (equals) {
		const struct option_spec *option = options_find(at->command, at->typed);
		at->typed = equals + 1;
		complete_value_of(at, option);
		return;
	}
	puts("nothing");
	struct option_scope scope = options_scope(at->command);
	for (size_t i = 0; i < ARRAY_SIZE(scope.tables); i++)
		for (const struct option_spec *row = scope.tables[i]; row && row->name; row++)
			offer(at, row->name, row->help);
}

static const char *operand_placeholder(const struct cli_command *command, size_t index)
{
	const char *rest = command->operands;
	for (const char *space; index > 0 && (space = strchr(rest, ' ')); index--)
		rest = space + 1;
	return rest + (*rest == '[');
}

static void complete_operand(struct position *at)
{
	const struct cli_command *command = at->command;
	const char *placeholder = operand_placeholder(command, at->operands);
	at->wants_policy = text_starts(command->name, "policy ");
	if (command->wraps_command && at->operands >= command->takes_job_id)
		puts(at->operands == command->takes_job_id ? "commands" : "files");
	else if (at->operands >= command->max_operands || strcmp(placeholder, "PATH") == 0)
		puts("nothing"); /* an operand of that name is in the job, not on the host */
	else
		complete_value(at, placeholder);
}

static void complete_name(const struct position *at)
{
	puts("nothing");
	for (const struct cli_command *const *row = at->command->subcommands; *row; row++)
		offer(at, cli_command_word(*row), (*row)->summary);
}

static int complete(const struct invocation *call, struct error *err)
{
	struct position at = { .command = &cmd_jobfs, .store = call->store };
	char **word = call->operands;
	for (; word[1]; word++)
		pass_word(&at, *word);
	at.typed = *word;

	if (at.awaited)
		complete_value_of(&at, at.awaited);
	else if (!at.options_ended && at.typed[0] == '-')
		complete_option(&at);
	else if (at.command->subcommands)
		complete_name(&at);
	else
		complete_operand(&at);
	return 0;
}

const struct cli_command cmd_complete = {
	.name = "__complete",
	.operands = "-- WORD...",
	.summary = "Print what the last word of a command line may become",
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.wraps_command = true,
	.run = complete,
};
