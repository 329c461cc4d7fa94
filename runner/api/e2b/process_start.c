/* process_start.c - starts a process. The call's timeout is the process's too, whether or not its
 * client stays. */
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/process.h"
#include "runner/api/e2b/user.h"

struct e2b_start_request {
	struct command_request command;
	const char *program, *cwd, *tag;
	bool has_stdin;
	char **arguments, **env;
	struct buffer argv;
	struct e2b_user_path where;
};

#define AT(member) offsetof(struct e2b_start_request, member)

static const struct json_field config_fields[] = {
	{ "cmd", AT(program), json_field_text },
	{ "args", AT(arguments), json_field_string_array },
	{ "envs", AT(env), json_field_env },
	{ "cwd", AT(cwd), e2b_field_optional_text },
	E2B_FIELDS_END,
};

static const struct json_field fields[] = {
	{ "process", 0, .fields = config_fields },
	{ "pty", AT(command.window), .fields = process_terminal_fields },
	{ "tag", AT(tag), e2b_field_optional_text },
	{ "stdin", AT(has_stdin), json_field_flag },
	E2B_FIELDS_END,
};

static void start_free(struct e2b_start_request *start)
{
	wire_vector_free(start->arguments);
	wire_vector_free(start->env);
	buffer_free(&start->argv);
	e2b_user_path_free(&start->where);
}

static int make_argv(struct e2b_start_request *start, struct error *err)
{
	if (!start->program)
		return error_msg(err, EINVAL, "process.cmd: is required");
	buffer_append(&start->argv, &start->program, sizeof(char *));
	for (char **word = start->arguments; word && *word; word++)
		buffer_append(&start->argv, word, sizeof(char *));
	if (!buffer_append(&start->argv, &(char *){ NULL }, sizeof(char *)))
		return error_oom(err);
	start->command.argv = BUFFER_ITEMS(&start->argv, const char *);
	return 0;
}

static int check_directory(void *context, const struct file_stat *file, struct error *err)
{
	return S_ISDIR(file->mode) || S_ISLNK(file->mode) ? 0 : error_set(err, ENOTDIR, "enter it");
}

/* Checks that the working directory exists. A command would make a missing one, where E2B's clients
 * expect an error. */
static int set_user_and_workdir(struct http_call *call, struct e2b_start_request *start,
                                struct error *err)
{
	int rc = e2b_user_path_resolve(call, start->cwd, &start->where, err);
	if (rc == 0 && start->cwd)
		rc = sandbox_path_stat(&start->where.sandbox_path,
		                       (struct file_stat_visitor){ check_directory }, err);
	if (rc == -ENOENT || rc == -ENOTDIR)
		return error_msg(err, EINVAL, "cwd: the sandbox has no directory '%.300s'",
		                 start->where.sandbox_path.path);
	/* EPERM comes from places like /proc, which only the command can look at. */
	if (rc < 0 && rc != -EPERM)
		return rc;
	start->command.user = start->where.user->account;
	start->command.workdir = start->where.sandbox_path.path;
	return 0;
}

static int run(struct http_call *call, struct e2b_start_request *start, struct error *err)
{
	struct command_request *request = &start->command;
	request->awaits_output = true;
	request->env = (const char *const *)start->env;
	request->terminal = json_is_object(json_object_get(call->body, "pty"));
	request->keeps_input = start->has_stdin || request->terminal;
	AUTO_JSON json_t *annotation = process_annotation(json_object_get(call->body, "process"),
	                                                  start->tag, request->terminal);
	if (!annotation)
		return error_oom(err);
	request->annotation = annotation;

	AUTO_SUBSCRIBER struct command_subscriber *subscriber = NULL;
	int rc = subscriber_new(SUBSCRIBE_OUTPUT, &subscriber, err);
	if (rc < 0)
		return rc;
	request->subscriber = subscriber;
	AUTO_COMMAND struct job_command *command = NULL;
	rc = jobs_exec(call->jobs, &call->job, request, &command, err);
	return rc ?: process_reply_events(call, TAKE(subscriber), err);
}

static int start_process(struct http_call *call, struct error *err)
{
	CLEANUP(start_free) struct e2b_start_request start = { .has_stdin = true };
	int rc = json_fields_read(call->body, fields, &start, err) ?: make_argv(&start, err);
	if (rc < 0)
		return rc;
	rc = connectrpc_timeout(call, &start.command.timeout, err)
	             ?: set_user_and_workdir(call, &start, err);
	return rc ?: run(call, &start, err);
}

int e2b_start_process(struct http_call *call, struct error *err)
{
	return connectrpc_read_request(call, start_process, err);
}
