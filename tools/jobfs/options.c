/* options.c - parses the command line. Unlike getopt_long(), the parser accepts no abbreviations,
 * which a new option could make ambiguous. */
#include <stdio.h>
#include <string.h>

#include "fs/base/path.h"
#include "fs/base/units.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/job_options.h"

json_t *option_collection(struct invocation *call, const char *key, json_t *(*make)(void))
{
	if (!json_object_get(call->request, key))
		json_object_set_new(call->request, key, make());
	return json_object_get(call->request, key);
}

int option_append(struct invocation *call, const char *key, const char *value, struct error *err)
{
	json_t *array = option_collection(call, key, json_array);
	return json_array_append_new(array, wire_from_bytes(value)) < 0 ? error_oom(err) : 0;
}

int option_flag(struct invocation *call, const char *key, const char *value, struct error *err)
{
	return option_set_json(call, key, json_true(), err);
}

int option_bytes(struct invocation *call, const char *key, const char *value, struct error *err)
{
	return option_set_json(call, key, wire_from_bytes(value), err);
}

int option_set_json(struct invocation *call, const char *key, json_t *value, struct error *err)
{
	return json_object_set_new(call->request, key, value) < 0 ? error_oom(err) : 0;
}

int option_duration(struct invocation *call, const char *key, const char *value, struct error *err)
{
	int64_t duration = 0;
	int rc = duration_parse(value, &duration, err);
	if (rc < 0)
		return rc;
	return option_set_json(call, key, json_integer(duration), err);
}

int option_label(struct invocation *call, const char *key, const char *pair, struct error *err)
{
	return labels_add(option_collection(call, key, json_object), pair, err);
}

int option_tenant(struct invocation *call, const char *key, const char *name, struct error *err)
{
	int rc = id_check("tenant name", name, err);
	if (rc < 0)
		return rc;
	return option_set_json(call, key, json_string(name), err);
}

int option_quiet(struct invocation *call, const char *key, const char *value, struct error *err)
{
	call->quiet = true;
	return 0;
}

json_t *invocation_request(const struct invocation *call, const char *op, const char *job)
{
	AUTO_JSON json_t *request = json_pack("{s:s, s:s*}", "op", op, "job", job);
	if (json_object_update(request, call->request) < 0 ||
	    json_object_update_new(request, job_spec_encode(&call->spec, 0)) < 0)
		return NULL;
	return json_incref(request);
}

static int set_store(struct invocation *call, const char *key, const char *value, struct error *err)
{
	call->store = value;
	return 0;
}

static int set_help(struct invocation *call, const char *key, const char *value, struct error *err)
{
	call->help = true;
	return 0;
}

static int set_json(struct invocation *call, const char *key, const char *value, struct error *err)
{
	call->json = true;
	return 0;
}

static const struct option_spec common_options[] = {
	{ "--store", "DIR", "use this store, not $JOBFS_STORE or the default one", set_store },
	{ "--help", NULL, "show this help", set_help, .alias = "-h" },
	{ 0 },
};

static const struct option_spec json_options[] = {
	{ "--json", NULL, "print JSON", set_json },
	{ 0 },
};

struct option_scope options_scope(const struct cli_command *command)
{
	return (struct option_scope){
		{ command->options, command->takes_job_options ? job_options() : NULL,
		  command->supports_json ? json_options : NULL, common_options }
	};
}

static bool name_equals(const char *name, const char *word, size_t size)
{
	return name && strlen(name) == size && strncmp(name, word, size) == 0;
}

const struct option_spec *options_find(const struct cli_command *command, const char *word)
{
	struct option_scope scope = options_scope(command);
	size_t size = strcspn(word, "=");
	for (size_t i = 0; i < ARRAY_SIZE(scope.tables); i++)
		for (const struct option_spec *row = scope.tables[i]; row && row->name; row++)
			if (name_equals(row->name, word, size) ||
			    name_equals(row->alias, word, size))
				return row;
	return NULL;
}

/* Applies the option at args[0], and returns how many words it took. */
static int parse_option(const struct cli_command *command, char **args, struct invocation *call,
                        struct error *err)
{
	size_t size = strcspn(args[0], "=");
	const struct option_spec *option = options_find(command, args[0]);
	if (!option)
		return error_msg(err, EINVAL, "unknown option '%.*s': see 'jobfs %s%s--help'",
		                 (int)MIN(size, 100), args[0], command->name,
		                 *command->name ? " " : "");

	bool joined = args[0][size] == '=';
	if (joined && !option->value)
		return error_msg(err, EINVAL, "%s takes no value", option->name);
	const char *value = NULL;
	if (option->value)
		value = joined ? args[0] + size + 1 : args[1];
	if (option->value && (!value || !*value || (!joined && strcmp(value, "--") == 0)))
		return error_msg(err, EINVAL, "%s needs a value: %s %s", option->name, option->name,
		                 option->value);
	int rc = option->apply(call, option->key, value, err);
	if (rc < 0)
		return error_wrap(err, rc, "%s", option->name);
	return option->value && !joined ? 2 : 1;
}

/* Applies the options, moves the operands to the front of `args`, and returns their number. */
static int parse_words(const struct cli_command *command, char **args, struct invocation *call,
                       struct error *err)
{
	int count = 0;
	bool options_ended = false;
	for (char **next = args; *next;) {
		int taken = 1;
		if (options_ended || (*next)[0] != '-' || (*next)[1] == '\0') {
			args[count++] = *next;
			options_ended |= command->wraps_command && count > command->takes_job_id;
		} else if (strcmp(*next, "--") == 0) {
			options_ended = true;
		} else {
			taken = parse_option(command, next, call, err);
		}
		if (taken < 0)
			return taken;
		next += taken;
	}
	args[count] = NULL;
	call->operands = args;
	return count;
}

int options_parse_global(char **args, struct invocation *call, struct error *err)
{
	int count = parse_words(&cmd_jobfs, args, call, err);
	return MIN(count, 0);
}

int options_parse(const struct cli_command *command, char **args, struct invocation *call,
                  struct error *err)
{
	int count = parse_words(command, args, call, err);
	if (count < 0 || call->help)
		return MIN(count, 0);
	bool lacks_command = command->wraps_command && count >= command->takes_job_id;
	if ((size_t)count < command->min_operands)
		return error_msg(err, EINVAL, "%s is missing: use 'jobfs %s %s'",
		                 lacks_command ? "the command" : "an argument", command->name,
		                 command->operands);
	if ((size_t)count > command->max_operands)
		return error_msg(err, EINVAL, "unexpected argument '%.100s': see 'jobfs %s --help'",
		                 args[command->max_operands], command->name);
	return command->takes_job_id && count > 0 ? id_check("job id", args[0], err) : 0;
}

static void print_option(const struct option_spec *option)
{
	char usage[64];
	(void)snprintf(usage, sizeof(usage), "%s%s%s %s", option->alias ?: "",
	               option->alias ? ", " : "", option->name, option->value ?: "");
	printf("  %-27s%s\n", usage, option->help);
}

void options_print_help(const struct cli_command *command)
{
	printf("Usage: jobfs %s [OPTIONS]%s%s\n\n%s.\n\n", command->name,
	       *command->operands ? " " : "", command->operands, command->summary);
	int width = 0;
	for (const struct cli_command *const *row = command->subcommands; row && *row; row++)
		width = MAX(width, (int)strlen((*row)->operands));
	for (const struct cli_command *const *row = command->subcommands; row && *row; row++)
		printf("  %-15s%-*s%s\n%s", (*row)->name, width + 2, (*row)->operands,
		       (*row)->summary, row[1] ? "" : "\n");
	printf("Options:\n");
	struct option_scope scope = options_scope(command);
	for (size_t i = 0; i < ARRAY_SIZE(scope.tables); i++)
		for (const struct option_spec *row = scope.tables[i]; row && row->name; row++)
			print_option(row);
}
