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

/* The parser's state after all words but the last. */
struct completion_state {
	const struct cli_command *command;
	const struct option_spec *pending_option; /* the option that lacks its value */
	const char *store;
	size_t operands;
	bool options_ended, wants_policy;
	const char *typed; /* the word to complete */
};

static void offer(const struct completion_state *state, const char *word, const char *meaning)
{
	if (word && text_starts(word, state->typed))
		printf("%s\t%s\n", word, meaning ?: "");
}

static void record_store(struct completion_state *state, const struct option_spec *option,
                         const char *value)
{
	if (option && strcmp(option->name, "--store") == 0)
		state->store = value;
}

static void scan_option(struct completion_state *state, const char *word)
{
	const char *equals = strchr(word, '=');
	const struct option_spec *option = options_find(state->command, word);
	if (equals)
		record_store(state, option, equals + 1);
	else if (option && option->value)
		state->pending_option = option;
}

static void scan_word(struct completion_state *state, const char *word)
{
	const struct cli_command *command = state->command;
	if (state->pending_option) {
		record_store(state, TAKE(state->pending_option), word);
	} else if (!state->options_ended && strcmp(word, "--") == 0) {
		state->options_ended = true;
	} else if (!state->options_ended && word[0] == '-' && word[1]) {
		scan_option(state, word);
	} else if (command->subcommands) {
		state->command = cli_command_find(command, word) ?: command;
	} else {
		state->options_ended |=
			command->wraps_command && state->operands >= command->takes_job_id;
		state->operands++;
	}
}

static int offer_job(void *context, const json_t *job, struct error *err)
{
	offer(context, json_get_text(job, "job_id"), json_get_text(job, "status"));
	return 0;
}

static int offer_image(void *context, const json_t *image, struct error *err)
{
	offer(context, json_get_text(image, "name"), json_get_text(image, "tenant"));
	return 0;
}

/* Offers the rows of the listing `op`. Completion must not create a store or start a daemon, and a
 * hung daemon must not hang the shell. */
static void offer_listing(struct completion_state *state, const char *op,
                          int (*offer_row)(void *context, const json_t *row, struct error *err))
{
	(void)fflush(stdout);
	alarm(TIMEOUT_SECONDS);
	AUTO_DISCONNECT struct wire wire = { .fd = -1 };
	if (connect_to_daemon(state->store, CONNECT_IF_RUNNING, &wire, NULL) > 0 &&
	    wire_send(&wire, json_pack("{s:s}", "op", op), NULL, NULL) == 0)
		IGNORE_RESULT(request_await(
			&wire, &(struct reply_handlers){ .row = offer_row, .context = state }, NULL,
			NULL));
}

/* Completes a value according to its placeholder in the help. */
static void complete_value(struct completion_state *state, const char *placeholder)
{
	bool is_file = text_starts(placeholder, "FILE") || text_starts(placeholder, "PATH") ||
	               text_starts(placeholder, "DEST") || text_starts(placeholder, "SOURCE");
	if (is_file)
		puts("files");
	else
		puts(text_starts(placeholder, "DIR") ? "directories" : "nothing");
	if (text_starts(placeholder, "JOB")) {
		offer(state, "latest", "the newest job");
		offer_listing(state, "jobs", offer_job);
	}
	if (text_starts(placeholder, "IMAGE"))
		offer_listing(state, "images", offer_image);
	for (size_t i = 0; text_starts(placeholder, "STATUS") && job_statuses[i]; i++)
		offer(state, job_statuses[i], NULL);
	bool is_policy = strcmp(placeholder, "FILE") == 0 && state->wants_policy;
	for (const char *const *name = (const char *const[]){ BUILTIN_NAMES, NULL };
	     is_policy && *name; name++)
		offer(state, *name, "a built-in policy");
}

static void complete_value_of(struct completion_state *state, const struct option_spec *option)
{
	state->wants_policy = option && strcmp(option->name, "--policy") == 0;
	if (option && strcmp(option->name, "--image") == 0)
		complete_value(state, "IMAGE");
	else
		complete_value(state, option && option->value ? option->value : "");
}

static void complete_option(struct completion_state *state)
{
	const char *equals = strchr(state->typed, '=');
	if (equals) {
		const struct option_spec *option = options_find(state->command, state->typed);
		state->typed = equals + 1;
		complete_value_of(state, option);
		return;
	}
	puts("nothing");
	struct option_scope scope = options_scope(state->command);
	for (size_t i = 0; i < ARRAY_SIZE(scope.tables); i++)
		for (const struct option_spec *row = scope.tables[i]; row && row->name; row++)
			offer(state, row->name, row->help);
}

static const char *operand_placeholder(const struct cli_command *command, size_t index)
{
	const char *rest = command->operands;
	for (const char *space; index > 0 && (space = strchr(rest, ' ')); index--)
		rest = space + 1;
	return rest + (*rest == '[');
}

static void complete_operand(struct completion_state *state)
{
	const struct cli_command *command = state->command;
	const char *placeholder = operand_placeholder(command, state->operands);
	state->wants_policy = text_starts(command->name, "policy ");
	if (command->wraps_command && state->operands >= command->takes_job_id)
		puts(state->operands == command->takes_job_id ? "commands" : "files");
	else if (state->operands >= command->max_operands || strcmp(placeholder, "PATH") == 0)
		puts("nothing"); /* an operand of that name is in the job, not on the host */
	else
		complete_value(state, placeholder);
}

static void complete_name(const struct completion_state *state)
{
	puts("nothing");
	for (const struct cli_command *const *row = state->command->subcommands; *row; row++)
		offer(state, cli_command_word(*row), (*row)->summary);
}

static int complete(const struct invocation *call, struct error *err)
{
	struct completion_state state = { .command = &cmd_jobfs, .store = call->store };
	char **word = call->operands;
	for (; word[1]; word++)
		scan_word(&state, *word);
	state.typed = *word;

	if (state.pending_option)
		complete_value_of(&state, state.pending_option);
	else if (!state.options_ended && state.typed[0] == '-')
		complete_option(&state);
	else if (state.command->subcommands)
		complete_name(&state);
	else
		complete_operand(&state);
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
