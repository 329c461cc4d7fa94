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
#define KILL_TIMEOUT (5 * SECOND)

/* All that these requests may have. Each call looks at its own part. */
struct e2b_process_request {
	struct process_selector selector;
	struct terminal_size window;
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
		return error_msg(err, EINVAL, "must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
	*(int *)place = (int)number;
	return 0;
}

#define AT(member) offsetof(struct e2b_process_request, member)

static const struct json_field input_fields[] = {
	{ "stdin", AT(input[false]), e2b_field_optional_text },
	{ "pty", AT(input[true]), e2b_field_optional_text },
	E2B_FIELDS_END,
};

static const struct json_field fields[] = {
	{ "process", AT(selector), .fields = process_selector_fields },
	{ "pty", AT(window), .fields = process_terminal_fields },
	{ "input", 0, .fields = input_fields },
	{ "signal", AT(signal), field_signal },
	E2B_FIELDS_END,
};

static int find(struct http_call *call, const struct e2b_process_request *request,
                struct e2b_process **out_process, struct error *err)
{
	if (!request->selector.pid && !request->selector.tag)
		return error_msg(err, EINVAL, "process: must have a pid or a tag");
	return process_find(e2b_of(call)->processes, &call->job, &request->selector, out_process,
	                    err);
}

static int read_request(struct http_call *call, struct e2b_process_request *request,
                        struct e2b_process **out_process, struct error *err)
{
	*request = (struct e2b_process_request){ 0 };
	return json_fields_read(call->body, fields, request, err)
	               ?: find(call, request, out_process, err);
}

static int reply_done(struct http_call *call, struct error *err)
{
	return http_call_reply_json(call, 200, json_object(), err);
}

static int connect_process(struct http_call *call, struct error *err)
{
	struct e2b_process_request request;
	struct connectrpc_stream stream;
	AUTO_PROCESS struct e2b_process *process = NULL;
	int rc = read_request(call, &request, &process, err)
	                 ?: process_subscribe(process, &stream, err);
	return rc ?: connectrpc_reply_stream(call, &stream, err);
}

int e2b_connect_process(struct http_call *call, struct error *err)
{
	return connectrpc_read_request(call, connect_process, err);
}

int e2b_list_processes(struct http_call *call, struct error *err)
{
	json_t *list = processes_describe(e2b_of(call)->processes, &call->job);
	return http_call_reply_json(call, 200, json_pack("{s:o}", "processes", list), err);
}

static int write_input(struct http_call *call, struct e2b_process *process,
                       const struct buffer *bytes, struct error *err)
{
	AUTO_CLOSE int fd = process_open_input(process, err);
	int rc = fd;
	for (size_t sent = 0; rc >= 0 && sent < bytes->size;) {
		struct pollfd waits[] = { { fd, POLLOUT }, { process_end_fd(process), POLLIN } };
		rc = http_call_poll(call, waits, ARRAY_SIZE(waits), NEVER, err);
		if (rc < 0)
			return rc;
		if (waits[1].revents)
			return error_msg(err, ENOENT,
			                 "the process ended before it had read its input");
		ssize_t count = write(fd, bytes->data + sent, bytes->size - sent);
		if (count < 0 && errno != EAGAIN)
			return error_msg(err, EBUSY, "the process has closed its stdin");
		sent += (size_t)MAX(count, 0);
	}
	return MIN(rc, 0);
}

static int send_input(struct http_call *call, struct e2b_process *process,
                      const struct e2b_process_request *request, struct error *err)
{
	bool has_terminal = process_has_terminal(process);
	if (request->input[!has_terminal])
		return error_msg(err, EINVAL, "input: the process has %s, so it takes '%s'",
		                 has_terminal ? "a terminal" : "no terminal",
		                 has_terminal ? "pty" : "stdin");
	AUTO_BUFFER struct buffer bytes = { 0 };
	if (!base64_decode(&bytes, request->input[has_terminal] ?: ""))
		return error_msg(err, EINVAL, "input: isn't base64");
	return bytes.failed ? error_oom(err) : write_input(call, process, &bytes, err);
}

int e2b_send_input(struct http_call *call, struct error *err)
{
	struct e2b_process_request request;
	AUTO_PROCESS struct e2b_process *process = NULL;
	int rc = read_request(call, &request, &process, err)
	                 ?: send_input(call, process, &request, err);
	return rc ?: reply_done(call, err);
}

struct typist {
	struct http_call *call;
	struct e2b_process *process; /* NULL until the first message has named it */
};

static int take_input(void *context, json_t *message, struct error *err)
{
	static const struct json_field message_fields[] = {
		{ "start", 0, .fields = fields },
		{ "data", 0, .fields = fields },
		{ "keepalive", 0, e2b_field_ignored },
		E2B_FIELDS_END,
	};
	struct typist *typist = context;
	struct e2b_process_request request = { 0 };
	int rc = json_fields_read(message, message_fields, &request, err);
	bool starts = json_object_get(message, "start");
	if (rc < 0 || (!starts && !json_object_get(message, "data")))
		return rc;
	if (starts == (typist->process != NULL))
		return error_msg(err, EINVAL, "start: must be the first message, and the only one");
	return starts ? find(typist->call, &request, &typist->process, err)
	              : send_input(typist->call, typist->process, &request, err);
}

static int finish_input(void *context, struct error *err)
{
	return connectrpc_reply_frames(((struct typist *)context)->call, json_object(),
	                               json_object(), err);
}

static void close_input(void *context)
{
	process_release(((struct typist *)context)->process);
	free(context);
}

int e2b_stream_input(struct http_call *call, struct error *err)
{
	struct typist *typist = malloc(sizeof(*typist));
	if (!typist)
		return error_oom(err);
	*typist = (struct typist){ call };
	return connectrpc_read_messages(
		call,
		&(struct connectrpc_receiver){ typist, take_input, finish_input, close_input },
		err);
}

int e2b_close_stdin(struct http_call *call, struct error *err)
{
	struct e2b_process_request request;
	AUTO_PROCESS struct e2b_process *process = NULL;
	int rc = read_request(call, &request, &process, err);
	if (rc < 0)
		return rc;
	if (process_has_terminal(process))
		return error_msg(err, EINVAL, "a terminal's input has no end: send Ctrl-D");
	process_close_input(process);
	return reply_done(call, err);
}

int e2b_send_signal(struct http_call *call, struct error *err)
{
	struct e2b_process_request request;
	AUTO_PROCESS struct e2b_process *process = NULL;
	int rc = read_request(call, &request, &process, err);
	if (rc < 0)
		return rc;
	if (!request.signal)
		return error_msg(err, EINVAL, "signal: is required");
	if (request.signal != SIGKILL) {
		command_signal(process_command(process), request.signal);
		return reply_done(call, err);
	}
	command_kill(process_command(process));
	rc = http_call_poll(call, &(struct pollfd){ process_end_fd(process), POLLIN }, 1,
	                    clock_steady() + KILL_TIMEOUT, err);
	return rc < 0 ? rc : reply_done(call, err);
}

/* The command's thread resizes before it types any input that comes after this. */
int e2b_update_process(struct http_call *call, struct error *err)
{
	struct e2b_process_request request;
	AUTO_PROCESS struct e2b_process *process = NULL;
	int rc = read_request(call, &request, &process, err);
	if (rc < 0)
		return rc;
	if (!process_has_terminal(process))
		return error_msg(err, EINVAL, "pty: the process has no terminal");
	if (!request.window.rows || !request.window.columns)
		return error_msg(err, EINVAL, "pty.size: must have rows and cols above 0");
	command_resize(process_command(process), request.window);
	return reply_done(call, err);
}
