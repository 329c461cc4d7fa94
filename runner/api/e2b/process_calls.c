/* process_calls.c - the calls about a running process: connecting, listing, input, signals and
 * resizing. */
#include <signal.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/encoding.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/process.h"

/* How long a kill waits for the end. Past this, the process's files are only being stored. */
#define KILL_TIMEOUT (5 * SECOND)

/* The fields of all these requests. Each call reads only those that it needs. */
struct e2b_process_request {
	struct process_selector selector;
	struct terminal_size window;
	const char *input[2]; /* In base64, indexed by whether the input is for a terminal. */
	int signal;
};

static int field_signal(const json_t *value, void *place, struct error *err)
{
	const char *name = json_string_value(value) ?: "";
	json_int_t number = json_integer_value(value);
	if (strcmp(name, "SIGNAL_SIGKILL") == 0)
		number = SIGKILL;
	else if (strcmp(name, "SIGNAL_SIGTERM") == 0)
		number = SIGTERM;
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
                struct job_command **out_process, struct error *err)
{
	if (!request->selector.pid && !request->selector.tag)
		return error_msg(err, EINVAL, "process: must have a pid or a tag");
	return process_find(call, &request->selector, out_process, err);
}

static int read_request(struct http_call *call, struct e2b_process_request *request,
                        struct job_command **out_process, struct error *err)
{
	*request = (struct e2b_process_request){ 0 };
	return json_fields_read(call->body, fields, request, err)
	               ?: find(call, request, out_process, err);
}

static int reply_done(struct http_call *call, struct error *err)
{
	return http_call_reply_json(call, 200, json_object(), err);
}

/* The caller frees the subscriber after a failure too. */
static int subscribe(struct job_command *process, enum subscription subscription,
                     struct command_subscriber **subscriber, struct error *err)
{
	return subscriber_new(subscription, subscriber, err)
	               ?: command_subscribe(process, *subscriber, err);
}

static int connect_process(struct http_call *call, struct error *err)
{
	struct e2b_process_request request;
	AUTO_COMMAND struct job_command *process = NULL;
	AUTO_SUBSCRIBER struct command_subscriber *subscriber = NULL;
	int rc = read_request(call, &request, &process, err)
	                 ?: subscribe(process, SUBSCRIBE_OUTPUT, &subscriber, err);
	return rc ?: process_reply_events(call, TAKE(subscriber), err);
}

int e2b_connect_process(struct http_call *call, struct error *err)
{
	return connectrpc_read_request(call, connect_process, err);
}

int e2b_list_processes(struct http_call *call, struct error *err)
{
	json_t *list = processes_describe(call);
	return http_call_reply_json(call, 200, json_pack("{s:o}", "processes", list), err);
}

static int write_input(struct http_call *call, struct job_command *process,
                       const struct buffer *bytes, struct error *err)
{
	AUTO_SUBSCRIBER struct command_subscriber *subscriber = NULL;
	int rc = subscribe(process, SUBSCRIBE_STATUS, &subscriber, err);
	if (rc < 0)
		return rc;
	AUTO_CLOSE int fd = command_open_input(process, err);
	if (fd == -EPIPE)
		return error_msg(err, EBUSY,
		                 "the process's stdin is closed: start it with `stdin: true`");
	if (fd < 0)
		return fd;
	for (size_t sent = 0; sent < bytes->size;) {
		struct pollfd waits[] = { { fd, POLLOUT }, { subscriber_fd(subscriber), POLLIN } };
		rc = http_call_poll(call, waits, ARRAY_SIZE(waits), NEVER, err);
		if (rc < 0)
			return rc;
		struct command_status status;
		subscriber_read(subscriber, &status, NULL);
		if (status.done)
			return error_msg(err, ENOENT,
			                 "the process ended before it had read its input");
		ssize_t count = write(fd, bytes->data + sent, bytes->size - sent);
		if (count < 0 && errno != EAGAIN)
			return error_msg(err, EBUSY, "the process has closed its stdin");
		sent += (size_t)MAX(count, 0);
	}
	return 0;
}

static int send_input(struct http_call *call, struct job_command *process,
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
	AUTO_COMMAND struct job_command *process = NULL;
	int rc = read_request(call, &request, &process, err)
	                 ?: send_input(call, process, &request, err);
	return rc ?: reply_done(call, err);
}

struct input_stream {
	struct http_call *call;
	struct job_command *process; /* NULL until the first message has named the process. */
};

static int take_input(void *context, json_t *message, struct error *err)
{
	static const struct json_field message_fields[] = {
		{ "start", 0, .fields = fields },
		{ "data", 0, .fields = fields },
		{ "keepalive", 0, e2b_field_ignored },
		E2B_FIELDS_END,
	};
	struct input_stream *stream = context;
	struct e2b_process_request request = { 0 };
	int rc = json_fields_read(message, message_fields, &request, err);
	bool starts = json_object_get(message, "start");
	if (rc < 0 || (!starts && !json_object_get(message, "data")))
		return rc;
	if (starts == (stream->process != NULL))
		return error_msg(err, EINVAL, "start: must be the first message, and the only one");
	return starts ? find(stream->call, &request, &stream->process, err)
	              : send_input(stream->call, stream->process, &request, err);
}

static int finish_input(void *context, struct error *err)
{
	return connectrpc_reply_frames(((struct input_stream *)context)->call, json_object(),
	                               json_object(), err);
}

static void close_input(void *context)
{
	command_release(((struct input_stream *)context)->process);
	free(context);
}

int e2b_stream_input(struct http_call *call, struct error *err)
{
	struct input_stream *stream = malloc(sizeof(*stream));
	if (!stream)
		return error_oom(err);
	*stream = (struct input_stream){ call };
	return connectrpc_read_messages(
		call,
		&(struct connectrpc_receiver){ stream, take_input, finish_input, close_input },
		err);
}

int e2b_close_stdin(struct http_call *call, struct error *err)
{
	struct e2b_process_request request;
	AUTO_COMMAND struct job_command *process = NULL;
	int rc = read_request(call, &request, &process, err);
	if (rc < 0)
		return rc;
	if (process_has_terminal(process))
		return error_msg(err, EINVAL, "a terminal's input has no end: send Ctrl-D");
	command_close_input(process);
	return reply_done(call, err);
}

static int kill_and_wait(struct http_call *call, struct job_command *process, struct error *err)
{
	command_kill(process);
	AUTO_SUBSCRIBER struct command_subscriber *subscriber = NULL;
	struct command_wait wait = { COMMAND_DONE, clock_steady() + KILL_TIMEOUT,
		                     http_call_waiter(call) };
	struct command_status status;
	int rc = subscribe(process, SUBSCRIBE_STATUS, &subscriber, err);
	return rc ?: subscriber_wait(subscriber, &wait, &status, err);
}

int e2b_send_signal(struct http_call *call, struct error *err)
{
	struct e2b_process_request request;
	AUTO_COMMAND struct job_command *process = NULL;
	int rc = read_request(call, &request, &process, err);
	if (rc < 0)
		return rc;
	if (!request.signal)
		return error_msg(err, EINVAL, "signal: is required");
	if (request.signal != SIGKILL) {
		command_signal(process, request.signal);
		return reply_done(call, err);
	}
	return kill_and_wait(call, process, err) ?: reply_done(call, err);
}

/* The command's thread resizes the terminal before it passes on any input that comes after this
 * call. */
int e2b_update_process(struct http_call *call, struct error *err)
{
	struct e2b_process_request request;
	AUTO_COMMAND struct job_command *process = NULL;
	int rc = read_request(call, &request, &process, err);
	if (rc < 0)
		return rc;
	if (!process_has_terminal(process))
		return error_msg(err, EINVAL, "pty: the process has no terminal");
	if (!request.window.rows || !request.window.columns)
		return error_msg(err, EINVAL, "pty.size: must have rows and cols above 0");
	command_resize(process, request.window);
	return reply_done(call, err);
}
