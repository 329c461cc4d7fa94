#include "tools/jobfs/client/request.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "tools/jobfs/client/connect.h"
#include "tools/jobfs/client/output.h"

/* The state of one reply, across its messages. */
struct reply_state {
	const struct reply_handlers *handlers;
	struct progress_line progress_line;
	int block_pipe; /* the pipe that carries the blocks' bytes, or -1 */
};

static void reply_state_free(struct reply_state *reply)
{
	progress_line_clear(&reply->progress_line);
	close_fd(&reply->block_pipe);
}

static int handle_streams(struct reply_state *reply, const json_t *names, struct wire_fds *fds,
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
	const struct reply_handlers *handlers = reply->handlers;
	if (handlers->block && reply->block_pipe < 0)
		reply->block_pipe = take_fd(&pipes.fd[STDOUT_FILENO]);
	return handlers->streams(handlers->context, pipes.fd, err);
}

static int handle_block(const struct reply_state *reply, const json_t *value, struct error *err)
{
	struct reply_block block = {
		.file = (size_t)json_get_integer(value, "file"),
		.offset = (uint64_t)json_get_integer(value, "offset"),
		.size = (uint64_t)json_get_integer(value, "size"),
		.pipe = reply->block_pipe,
	};
	return reply->handlers->block(reply->handlers->context, &block, err);
}

static int handle_message(struct reply_state *reply, const json_t *message, struct wire_fds *fds,
                          struct error *err)
{
	const struct reply_handlers *handlers = reply->handlers;
	const json_t *value;
	if ((value = json_object_get(message, "block")) && reply->block_pipe >= 0)
		return handle_block(reply, value, err);
	if ((value = json_object_get(message, "progress"))) {
		progress_line_draw(&reply->progress_line, value);
		return 0;
	}
	progress_line_clear(&reply->progress_line);
	if ((value = json_object_get(message, "error")))
		return wire_to_error(value, err);
	if ((value = json_object_get(message, "row")) && handlers->row)
		return handlers->row(handlers->context, value, err);
	if ((value = json_object_get(message, "streams")) && handlers->streams)
		return handle_streams(reply, value, fds, err);
	if (!(value = json_object_get(message, "warning")))
		return error_unexpected_reply(err);
	output_message_bytes(value);
	return 0;
}

int request_await(struct wire *wire, const struct reply_handlers *handlers, json_t **out_result,
                  struct error *err)
{
	static const struct reply_handlers no_handlers;
	CLEANUP(reply_state_free)
	struct reply_state reply = { handlers ?: &no_handlers, .block_pipe = -1 };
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
		rc = result ? 0 : handle_message(&reply, message, &fds, err);
		if (result || rc < 0)
			return rc;
	}
}

static int send_request(const char *store, json_t *request, struct wire *wire, struct error *err)
{
	AUTO_JSON json_t *unsent = request;
	int rc = connect_to_daemon(store, CONNECT_AUTOSTART, wire, err);
	return rc < 0 ? rc : wire_send(wire, TAKE(unsent), NULL, err);
}

int request_make(const char *store, json_t *request, const struct reply_handlers *handlers,
                 json_t **out_result, struct error *err)
{
	AUTO_DISCONNECT struct wire wire = { .fd = -1 };
	int rc = send_request(store, request, &wire, err);
	if (rc < 0)
		return rc;
	return request_await(&wire, handlers, out_result, err);
}

int request_make_interruptible(const char *store, json_t *request,
                               const struct reply_handlers *handlers, json_t **out_result,
                               struct error *err)
{
	AUTO_DISCONNECT struct wire wire = { .fd = -1 };
	int rc = send_request(store, request, &wire, err);
	if (rc < 0)
		return rc;
	interrupt_watch(wire.fd);
	rc = request_await(&wire, handlers, out_result, err);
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
	/* The daemon hung up without a reply: another `stop` came first, or it crashed and left its
	 * mount behind. */
	return rc == -ECONNRESET || rc == -EPIPE ? stop_once(store, is_forced, err) : rc;
}

int request_append_row(void *array, const json_t *row, struct error *err)
{
	return json_array_append(array, (json_t *)row) < 0 ? error_oom(err) : 0;
}
