/* Starting a process. The call's timeout is the process's too, whether or not its client stays. */
#include <sys/stat.h>

#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/process.h"
#include "runner/api/e2b/user.h"

struct start {
	struct process_params order;
	const char *program, *cwd;
	char **arguments, **env;
	struct buffer argv;
	struct e2b_user_path where;
};

#define AT(member) offsetof(struct start, member)

static const struct json_field config_fields[] = {
	{ "cmd", AT(program), json_field_text },
	{ "args", AT(arguments), json_field_string_array },
	{ "envs", AT(env), json_field_env },
	{ "cwd", AT(cwd), e2b_field_optional_text },
	E2B_FIELDS_END,
};

static const struct json_field fields[] = {
	{ "process", 0, .fields = config_fields },
	{ "pty", AT(order.command.window), .fields = process_terminal_fields },
	{ "tag", AT(order.tag), e2b_field_optional_text },
	{ "stdin", AT(order.has_stdin), json_field_flag },
	E2B_FIELDS_END,
};

static void start_free(struct start *start)
{
	wire_vector_free(start->arguments);
	wire_vector_free(start->env);
	buffer_free(&start->argv);
	e2b_user_path_free(&start->where);
}

static int make_argv(struct start *start, struct error *err)
{
	if (!start->program)
		return error_msg(err, EINVAL, "process.cmd: is required");
	buffer_append(&start->argv, &start->program, sizeof(char *));
	for (char **word = start->arguments; word && *word; word++)
		buffer_append(&start->argv, word, sizeof(char *));
	if (!buffer_append(&start->argv, &(char *){ NULL }, sizeof(char *)))
		return error_oom(err);
	start->order.command.argv = BUFFER_ITEMS(&start->argv, const char *);
	return 0;
}

static int check_directory(void *context, const struct file_stat *file, struct error *err)
{
	return S_ISDIR(file->mode) || S_ISLNK(file->mode) ? 0 : error_set(err, ENOTDIR, "enter it");
}

/* A command would make a missing one, where E2B's clients expect an error. */
static int choose_place(struct http_call *call, struct start *start, struct error *err)
{
	int rc = e2b_user_path_resolve(call, start->cwd, &start->where, err);
	if (rc == 0 && start->cwd)
		rc = sandbox_path_stat(&start->where.sandbox_path,
		                       (struct file_stat_visitor){ check_directory }, err);
	if (rc == -ENOENT || rc == -ENOTDIR)
		return error_msg(err, EINVAL, "cwd: the sandbox has no directory '%.300s'",
		                 start->where.sandbox_path.path);
	if (rc < 0 && rc != -EPERM) /* as in /proc, which only the command can look at */
		return rc;
	start->order.command.as_root = start->where.user->is_root;
	start->order.command.workdir = start->where.sandbox_path.path;
	return 0;
}

static int start_process(struct http_call *call, struct error *err)
{
	CLEANUP(start_free) struct start start = { .order.has_stdin = true };
	struct process_params *order = &start.order;
	int rc = json_fields_read(call->body, fields, &start, err) ?: make_argv(&start, err);
	if (rc == 0)
		rc = connectrpc_timeout(call, &order->command.timeout, err)
		             ?: choose_place(call, &start, err);
	if (rc < 0)
		return rc;
	order->config = json_object_get(call->body, "process");
	order->command.awaits_output = true;
	order->command.env = (const char *const *)start.env;
	order->command.terminal = json_is_object(json_object_get(call->body, "pty"));
	struct connectrpc_stream stream;
	return process_start(e2b_of(call)->processes, &call->job, order, &stream, err)
	               ?: connectrpc_reply_stream(call, &stream, err);
}

int e2b_start_process(struct http_call *call, struct error *err)
{
	return connectrpc_read_request(call, start_process, err);
}
