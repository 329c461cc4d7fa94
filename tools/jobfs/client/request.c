#include "tools/jobfs/client/request.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "tools/jobfs/client/connect.h"
#include "tools/jobfs/client/output.h"

/* What lasts from one message to the next. */
struct reply_state {
	const struct reply_handlers *receiver;
	struct progress_line progress_line;
	int blocks; /* the pipe that they come through */
};

static void answer_end(struct reply_state *answer)
{
	progress_line_clear(&answer->progress_line);
	close_fd(&answer->blocks);
}

static int deliver_streams(struct reply_state *answer, const json_t *names, struct wire_fds *fds,
                           struct error *err)
{
	static const char *const stdio_names[] = { "stdin", "stdout", "stderr" };
	if (json_array_size(names) != fds->count)
		return error_msg(err, EMFILE,
		                 "the daemon's pipes didn't arrive: too many open files?");

	CLEANUP(wire_fds_close) struct wire_fds pipes = { { -1, -1, -1 }, ARRAY_SIZE(stdio_names) };
	for (size_t i = 0; i < fds->count; i++) {
		const char *name = json_string_value(json_array_get(names, i)) ?: "";
		for (size_t number = 0; number < pipes.count; number++)
			if (pipes.fd[number] < 0 && strcmp(name, stdio_names[number]) == 0)
				pipes.fd[number] = take_fd(&fds->fd[i]);
	}
	const struct reply_handlers *receiver = answer->receiver;
	if (receiver->block && answer->blocks < 0)
		answer->blocks = take_fd(&pipes.fd[STDOUT_FILENO]);
	return receiver->streams(receiver->context, pipes.fd, err);
}

static int deliver_block(const struct reply_state *answer, const json_t *value, struct error *err)
{
	struct reply_block block = {
		.file = (size_t)json_get_integer(value, "file"),
		.offset = (uint64_t)json_get_integer(value, "offset"),
		.size = (uint64_t)json_get_integer(value, "size"),
		.pipe = answer->blocks,
	};
	return answer->receiver->block(answer->receiver->context, &block, err);
}

static int deliver(struct reply_state *answer, const json_t *message, struct wire_fds *fds,
                   struct error *err)
{
	const struct reply_handlers *receiver = answer->receiver;
	const json_t *value;
	if ((value = json_object_get(message, "block")) && answer->blocks >= 0)
		return deliver_block(answer, value, err);
	if ((value = json_object_get(message, "progress"))) {
		progress_line_draw(&answer->progress_line, value);
		return 0;
	}
	progress_line_clear(&answer->progress_line);
	if ((value = json_object_get(message, "error")))
		return wire_to_error(value, err);
	if ((value = json_object_get(message, "row")) && receiver->row)
		return receiver->row(receiver->context, value, err);
	if ((value = json_object_get(message, "streams")) && receiver->streams)
		return deliver_streams(answer, value, fds, err);
	if (!(value = json_object_get(message, "warning")))
		return error_unexpected_reply(err);
	output_message_bytes(value);
	return 0;
}

int request_await(struct wire *wire, const struct reply_handlers *receiver, json_t **out_result,
                  struct error *err)
{
	static const struct reply_handlers nobody;
	CLEANUP(answer_end) struct reply_state answer = { receiver ?: &nobody, .blocks = -1 };
	for (;;) {
		AUTO_JSON json_t *message = NULL;
		CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
		int rc = interrupt_check(err) ?: wire_receive(wire, NEVER, &message, &fds, err);
		if (rc == -ECONNRESET)
			return error_msg(err, ECONNRESET,
			                 "the daemon ended before it had answered");
		if (rc < 0)
			return rc;

		json_t *result = json_object_get(message, "result");
		if (result && out_result)
			*out_result = json_incref(result);
		rc = result ? 0 : deliver(&answer, message, &fds, err);
		if (result || rc < 0)
			return rc;
	}
}

static int submit(const char *store, json_t *request, struct wire *wire, struct error *err)
{
	AUTO_JSON json_t *unsent = request;
	int rc = connect_to_daemon(store, CONNECT_AUTOSTART, wire, err);
	return rc < 0 ? rc : wire_send(wire, TAKE(unsent), NULL, err);
}

int request_make(const char *store, json_t *request, const struct reply_handlers *receiver,
                 json_t **out_result, struct error *err)
{
	AUTO_DISCONNECT struct wire wire = { .fd = -1 };
	return submit(store, request, &wire, err)
	               ?: request_await(&wire, receiver, out_result, err);
}

int request_make_interruptible(const char *store, json_t *request,
                               const struct reply_handlers *receiver, json_t **out_result,
                               struct error *err)
{
	AUTO_DISCONNECT struct wire wire = { .fd = -1 };
	int rc = submit(store, request, &wire, err);
	if (rc < 0)
		return rc;
	interrupt_watch(wire.fd);
	rc = request_await(&wire, receiver, out_result, err);
	interrupt_watch(-1);
	return rc;
}

static int stop_once(const char *store, bool is_forced, struct error *err)
{
	AUTO_DISCONNECT struct wire wire = { .fd = -1 };
	int rc = connect_to_daemon(store, CONNECT_FOR_STOP, &wire, err);
	if (rc <= 0)
		return rc;
	rc = wire_send(&wire, json_pack("{s:s, s:b}", "op", "stop", "force", is_forced), NULL, err);
	if (rc == 0)
		rc = request_await(&wire, NULL, NULL, err);
	if (rc < 0)
		return rc;
	/* The connection ends as the daemon exits, when all is committed and unmounted. */
	rc = request_await(&wire, NULL, NULL, err);
	return rc == -ECONNRESET ? 0 : rc;
}

int request_stop_daemon(const char *store, bool is_forced, struct error *err)
{
	int rc = stop_once(store, is_forced, err);
	/* It went without a word: another `stop` came first, or it crashed and left its mount. */
	return rc == -ECONNRESET || rc == -EPIPE ? stop_once(store, is_forced, err) : rc;
}

int request_append_row(void *array, const json_t *row, struct error *err)
{
	return json_array_append(array, (json_t *)row) < 0 ? error_oom(err) : 0;
}
