#include "tools/jobfs/request.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "tools/jobfs/output.h"
#include "tools/jobfs/reach.h"

static int deliver_streams(const struct receiver *receiver, const json_t *names,
                           struct wire_fds *fds, struct error *err)
{
	static const char *const stdio_names[] = { "stdin", "stdout", "stderr" };
	if (json_array_size(names) != fds->count)
		return error_say(err, EMFILE,
		                 "the daemon's pipes didn't arrive: too many open files?");

	CLEANUP(wire_fds_close) struct wire_fds pipes = { { -1, -1, -1 }, ARRAY_SIZE(stdio_names) };
	for (size_t i = 0; i < fds->count; i++) {
		const char *name = json_string_value(json_array_get(names, i)) ?: "";
		for (size_t number = 0; number < pipes.count; number++)
			if (pipes.fd[number] < 0 && strcmp(name, stdio_names[number]) == 0)
				pipes.fd[number] = take_fd(&fds->fd[i]);
	}
	return receiver->streams(receiver->context, pipes.fd, err);
}

static int deliver(const struct receiver *receiver, const json_t *message, struct wire_fds *fds,
                   struct error *err)
{
	const json_t *failure = json_object_get(message, "error");
	const json_t *warning = json_object_get(message, "warning");
	const json_t *row = json_object_get(message, "row");
	const json_t *streams = json_object_get(message, "streams");
	if (failure)
		return wire_to_error(failure, err);
	if (row && receiver && receiver->row)
		return receiver->row(receiver->context, row, err);
	if (streams && receiver && receiver->streams)
		return deliver_streams(receiver, streams, fds, err);
	if (!warning)
		return error_say(err, EBADMSG, "the daemon sent an unexpected message");
	output_say_bytes(warning);
	return 0;
}

int request_await(struct wire *wire, const struct receiver *receiver, json_t **out_result,
                  struct error *err)
{
	for (;;) {
		AUTO_JSON json_t *message = NULL;
		CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
		int rc = wire_receive(wire, NEVER, &message, &fds, err);
		if (rc == -ECONNRESET)
			return error_say(err, ECONNRESET,
			                 "the daemon ended before it had answered");
		if (rc < 0)
			return rc;

		json_t *result = json_object_get(message, "result");
		if (result && out_result)
			*out_result = json_incref(result);
		rc = result ? 0 : deliver(receiver, message, &fds, err);
		if (result || rc < 0)
			return rc;
	}
}

int request_make(const char *store, json_t *request, const struct receiver *receiver,
                 json_t **out_result, struct error *err)
{
	AUTO_JSON json_t *unsent = request;
	AUTO_CONNECTION struct wire wire = { .fd = -1 };
	int rc = reach_daemon(store, TO_USE, &wire, err);
	if (rc >= 0)
		rc = wire_send(&wire, TAKE(unsent), NULL, err);
	return rc < 0 ? rc : request_await(&wire, receiver, out_result, err);
}
