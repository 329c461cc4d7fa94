/* The calls about a process that runs. */
#include <signal.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/encoding.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/process.h"

/* Past this a killed process is only being stored, or waits for a client to read. */
#define KILL_PATIENCE (5 * SECOND)

/* All that these requests may have. Each call looks at its own part. */
struct request {
	struct process_selector selector;
	struct window window;
	const char *input[2]; /* base64, by whether it is for a terminal */
	int signal;
};

static int field_signal(const json_t *value, void *place, struct error *err)
{
	const char *name = json_string_value(value) ?: "";
	json_int_t number = strcmp(name, "SIGNAL_SIGKILL") == 0   ? SIGKILL
	                    : strcmp(name, "SIGNAL_SIGTERM") == 0 ? SIGTERM
	                                                          : json_integer_value(value);
	if (number != SIGKILL && number != SIGTERM)
		return error_say(err, EINVAL, "must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
	*(int *)place = (int)number;
	return 0;
}

#define AT(member) offsetof(struct request, member)

static const struct field input_fields[] = {
	{ "stdin", AT(input[false]), field_optional },
	{ "pty", AT(input[true]), field_optional },
	MESSAGE_END,
};

static const struct field fields[] = {
	{ "process", AT(selector), .fields = selector_fields },
	{ "pty", AT(window), .fields = terminal_fields },
	{ "input", 0, .fields = input_fields },
	{ "signal", AT(signal), field_signal },
	MESSAGE_END,
};

static int find(struct call *call, const struct request *request, struct process **out_process,
                struct error *err)
{
	if (!request->selector.pid && !request->selector.tag)
		return error_say(err, EINVAL, "process: must have a pid or a tag");
	return process_find(call->e2b->processes, &call->job, &request->selector, out_process, err);
}

static int read_request(struct call *call, struct request *request, struct process **out_process,
                        struct error *err)
{
	*request = (struct request){ 0 };
	return fields_read(call->body, fields, request, err)
	               ?: find(call, request, out_process, err);
}

static int reply_done(struct call *call, struct error *err)
{
	return call_reply_json(call, 200, json_object(), err);
}

static int connect_process(struct call *call, struct error *err)
{
	struct request request;
	struct rpc_stream stream;
	AUTO_PROCESS struct process *process = NULL;
	int rc = read_request(call, &request, &process, err)
	                 ?: process_listen(process, &stream, err);
	return rc ?: rpc_reply_stream(call, &stream, err);
}

int e2b_connect_process(struct call *call, struct error *err)
{
	return rpc_take_request(call, connect_process, err);
}

int e2b_list_processes(struct call *call, struct error *err)
{
	json_t *list = processes_describe(call->e2b->processes, &call->job);
	return call_reply_json(call, 200, json_pack("{s:o}", "processes", list), err);
}

static int write_input(struct call *call, struct process *process, const struct buffer *bytes,
                       struct error *err)
{
	AUTO_CLOSE int fd = process_open_input(process, err);
	int rc = fd;
	for (size_t sent = 0; rc >= 0 && sent < bytes->size;) {
		struct pollfd waits[] = { { fd, POLLOUT }, { process_end_fd(process), POLLIN } };
		rc = call_await(call, waits, ARRAY_SIZE(waits), NEVER, err);
		if (rc < 0)
			return rc;
		if (waits[1].revents)
			return error_say(err, ENOENT,
			                 "the process ended before it had read its input");
		ssize_t count = write(fd, bytes->data + sent, bytes->size - sent);
		if (count < 0 && errno != EAGAIN)
			return error_say(err, EBUSY, "the process has closed its stdin");
		sent += (size_t)MAX(count, 0);
	}
	return MIN(rc, 0);
}

static int send_input(struct call *call, struct process *process, const struct request *request,
                      struct error *err)
{
	bool has_terminal = process_has_terminal(process);
	if (request->input[!has_terminal])
		return error_say(err, EINVAL, "input: the process has %s, so it takes '%s'",
		                 has_terminal ? "a terminal" : "no terminal",
		                 has_terminal ? "pty" : "stdin");
	AUTO_BUFFER struct buffer bytes = { 0 };
	if (!base64_decode(&bytes, request->input[has_terminal] ?: ""))
		return error_say(err, EINVAL, "input: isn't base64");
	return bytes.failed ? error_oom(err) : write_input(call, process, &bytes, err);
}

int e2b_send_input(struct call *call, struct error *err)
{
	struct request request;
	AUTO_PROCESS struct process *process = NULL;
	int rc = read_request(call, &request, &process, err)
	                 ?: send_input(call, process, &request, err);
	return rc ?: reply_done(call, err);
}

struct typist {
	struct call *call;
	struct process *process; /* NULL until the first message has named it */
};

static int take_input(void *context, json_t *message, struct error *err)
{
	static const struct field message_fields[] = {
		{ "start", 0, .fields = fields },
		{ "data", 0, .fields = fields },
		{ "keepalive", 0, field_ignored },
		MESSAGE_END,
	};
	struct typist *typist = context;
	struct request request = { 0 };
	int rc = fields_read(message, message_fields, &request, err);
	bool starts = json_object_get(message, "start");
	if (rc < 0 || (!starts && !json_object_get(message, "data")))
		return rc;
	if (starts == (typist->process != NULL))
		return error_say(err, EINVAL, "start: must be the first message, and the only one");
	return starts ? find(typist->call, &request, &typist->process, err)
	              : send_input(typist->call, typist->process, &request, err);
}

static int finish_input(void *context, struct error *err)
{
	return rpc_reply_frames(((struct typist *)context)->call, json_object(), json_object(),
	                        err);
}

static void close_input(void *context)
{
	process_release(((struct typist *)context)->process);
	free(context);
}

int e2b_stream_input(struct call *call, struct error *err)
{
	struct typist *typist = malloc(sizeof(*typist));
	if (!typist)
		return error_oom(err);
	*typist = (struct typist){ call };
	return rpc_take_messages(
		call, &(struct rpc_intake){ typist, take_input, finish_input, close_input }, err);
}

int e2b_close_stdin(struct call *call, struct error *err)
{
	struct request request;
	AUTO_PROCESS struct process *process = NULL;
	int rc = read_request(call, &request, &process, err);
	if (rc < 0)
		return rc;
	if (process_has_terminal(process))
		return error_say(err, EINVAL, "a terminal's input has no end: send Ctrl-D");
	process_close_input(process);
	return reply_done(call, err);
}

int e2b_send_signal(struct call *call, struct error *err)
{
	struct request request;
	AUTO_PROCESS struct process *process = NULL;
	int rc = read_request(call, &request, &process, err);
	if (rc < 0)
		return rc;
	if (!request.signal)
		return error_say(err, EINVAL, "signal: is required");
	if (request.signal != SIGKILL) {
		command_signal(process_command(process), request.signal);
		return reply_done(call, err);
	}
	command_kill(process_command(process));
	rc = call_await(call, &(struct pollfd){ process_end_fd(process), POLLIN }, 1,
	                clock_steady() + KILL_PATIENCE, err);
	return rc < 0 ? rc : reply_done(call, err);
}

/* The command's thread resizes before it types any input that comes after this. */
int e2b_update_process(struct call *call, struct error *err)
{
	struct request request;
	AUTO_PROCESS struct process *process = NULL;
	int rc = read_request(call, &request, &process, err);
	if (rc < 0)
		return rc;
	if (!process_has_terminal(process))
		return error_say(err, EINVAL, "pty: the process has no terminal");
	if (!request.window.rows || !request.window.columns)
		return error_say(err, EINVAL, "pty.size: must have rows and cols above 0");
	command_resize(process_command(process), request.window);
	return reply_done(call, err);
}
