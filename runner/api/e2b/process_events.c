/* process_events.c - turns what a command's subscriber reads into a stream of E2B's events. */
#include "fs/base/cleanup.h"
#include "fs/base/encoding.h"
#include "fs/base/text.h"
#include "runner/api/e2b/process.h"

/* The most output in one event. */
#define EVENT_BYTES_MAX (32 * KIB)

struct process_stream {
	struct http_call *call;
	struct command_subscriber *subscriber;
	bool has_sent_start;
};

static void append_event(struct buffer *frames, const char *kind, json_t *event)
{
	connectrpc_append_frame(frames, json_pack("{s:{s:o}}", "event", kind, event));
}

static void append_output(struct buffer *frames, const char *name, const struct buffer *output)
{
	frames->failed |= output->failed;
	for (size_t at = 0; at < output->size; at += EVENT_BYTES_MAX) {
		AUTO_BUFFER struct buffer text = { 0 };
		base64_encode(&text, output->data + at, MIN(output->size - at, EVENT_BYTES_MAX));
		append_event(frames, "data", json_pack("{s:s#}", name, text.data, (int)text.size));
	}
}

/* The SDKs show this text as the message of a command that failed. */
static void describe_exit(struct job_command *command, int exit_code, struct buffer *out)
{
	buffer_printf(out, "exit status %d", exit_code);
	AUTO_JSON json_t *hints = command_limit_hints(command);
	for (size_t i = 0; i < json_array_size(hints); i++) {
		AUTO_FREE char *hint = wire_to_bytes(json_array_get(hints, i));
		buffer_printf(out, ": ");
		text_as_utf8(out, hint ?: "");
	}
}

/* Fails instead where an exit code wouldn't tell the client what happened. */
static int append_end(struct process_stream *stream, const struct command_status *status,
                      struct buffer *frames, struct error *err)
{
	if (status->exit_code != 0 && status->job_was_ending)
		return error_msg(err, ESRCH, "the sandbox has ended");
	if (status->failure.code)
		return error_msg(err, status->failure.code, "%s", status->failure.text);
	if (!status->pid)
		return error_msg(err, EAGAIN,
		                 "the sandbox couldn't start a process: it may have as many as "
		                 "limits.pids allows");
	AUTO_BUFFER struct buffer text = { 0 };
	describe_exit(subscriber_command(stream->subscriber), status->exit_code, &text);
	append_event(frames, "end",
	             json_pack("{s:i, s:b, s:s, s:s*}", "exitCode", status->exit_code, "exited",
	                       true, "status", text.data, "error",
	                       status->exit_code ? text.data : NULL));
	return 0;
}

static int take_frames(void *context, struct buffer *frames, struct error *err)
{
	struct process_stream *stream = context;
	struct command_status status;
	struct buffer output[2] = { 0 };
	subscriber_read(stream->subscriber, &status, output);
	if (status.pid) {
		if (!stream->has_sent_start)
			append_event(frames, "start", json_pack("{s:i}", "pid", status.pid));
		stream->has_sent_start = true;
		bool has_terminal = process_has_terminal(subscriber_command(stream->subscriber));
		append_output(frames, has_terminal ? "pty" : "stdout", &output[0]);
		append_output(frames, "stderr", &output[1]);
	}
	buffer_free(&output[0]);
	buffer_free(&output[1]);
	return status.done ? append_end(stream, &status, frames, err) : 1;
}

static void close_stream(void *context)
{
	AUTO_FREE struct process_stream *stream = context;
	subscriber_free(stream->subscriber);
}

int process_reply_events(struct http_call *call, struct command_subscriber *subscriber,
                         struct error *err)
{
	struct process_stream *stream = malloc(sizeof(*stream));
	if (!stream) {
		subscriber_free(subscriber);
		return error_oom(err);
	}
	*stream = (struct process_stream){ call, subscriber };
	struct connectrpc_stream reply = { stream, subscriber_fd(subscriber),
		                           "{\"event\":{\"keepalive\":{}}}", take_frames,
		                           close_stream };
	return connectrpc_reply_stream(call, &reply, err);
}
