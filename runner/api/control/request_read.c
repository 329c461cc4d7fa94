/* request_read.c - the requests for a job's stored bytes: a file, its logs and its events. Logs and
 * events may be followed. */
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/tree/handle.h"
#include "runner/api/control/reply_stream.h"
#include "runner/job/lifecycle/follower.h"

/* A file on its way to the client. */
struct output_stream {
	struct reply_stream reply_stream;
	struct handle *handle;
	uint64_t sent;
};

struct read_state {
	struct control_connection *connection;
	struct catalog_entry job;
	struct output_stream streams[2];
	uint64_t after; /* The last event that was sent. */
};

static struct read_state read_state_init(struct control_connection *connection,
                                         const json_t *request)
{
	struct output_stream stream = { reply_stream_init(connection),
		                        .sent = json_get_count(request, "offset") };
	return (struct read_state){ connection, .streams = { stream, stream } };
}

static void read_state_close(struct read_state *state)
{
	for (size_t i = 0; i < ARRAY_SIZE(state->streams); i++) {
		reply_stream_close(&state->streams[i].reply_stream);
		handle_close(state->streams[i].handle);
	}
}

/* Sends a block of each file in turn, so that a busy log doesn't hold the other back. */
static int send_files(struct read_state *state, struct error *err)
{
	AUTO_FREE char *block = malloc(EXPORT_BLOCK_SIZE);
	if (!block)
		return error_oom(err);
	for (bool more = true; more;) {
		more = false;
		for (size_t i = 0; i < ARRAY_SIZE(state->streams) && state->streams[i].handle;
		     i++) {
			struct output_stream *stream = &state->streams[i];
			int size = handle_read(stream->handle, stream->sent, block,
			                       EXPORT_BLOCK_SIZE, err);
			int rc = size < 0 ? size
			                  : reply_stream_write(&stream->reply_stream, block,
			                                       (size_t)size, err);
			if (rc < 0)
				return rc;
			stream->sent += (size_t)size;
			more |= size == EXPORT_BLOCK_SIZE;
		}
	}
	return 0;
}

static int send_lines(void *reply_stream, const void *lines, size_t size, struct error *err)
{
	return reply_stream_write(reply_stream, lines, size, err);
}

static int send_events(struct read_state *state, struct error *err)
{
	return jobs_read_events(state->connection->service->jobs, &state->job, &state->after,
	                        send_lines, &state->streams[0].reply_stream, err);
}

/* Calls `send` once and, if the request follows the job, again whenever there is more. */
static int send_and_follow(struct read_state *state, const json_t *request, enum follow_mode mode,
                           int (*send)(struct read_state *, struct error *), json_t **out_result,
                           struct error *err)
{
	struct control_connection *connection = state->connection;
	bool follows = json_get_flag(request, "follow");
	struct job *job = follows ? job_get(connection->service->jobs, &state->job) : NULL;
	struct follower *follower = NULL;
	int pipes[] = { state->streams[0].reply_stream.pipe, state->streams[1].reply_stream.pipe };
	int rc = follower_new(job, mode, &follower, err);
	for (bool final = false; rc == 0 && !final;) {
		final = follower_check(follower) == STAGE_FINISHED;
		rc = send(state, err);
		if (rc == 0 && !final)
			rc = control_wait_readable(connection, follower_fd(follower), pipes, err);
	}
	follower_free(follower);
	job_release(job);
	/* A client that closed the pipe had all that it wanted. */
	return rc < 0 && rc != -EPIPE ? rc : control_set_result(json_object(), out_result, err);
}

int control_handle_cat(struct control_connection *connection, const json_t *request,
                       json_t **out_result, struct error *err)
{
	CLEANUP(read_state_close) struct read_state state = read_state_init(connection, request);
	struct output_stream *stream = &state.streams[0];
	AUTO_FREE char *path = wire_to_bytes(json_object_get(request, "path"));
	int rc = path ? control_find_job(connection, request, &state.job, err)
	              : error_malformed_request(err, "path");
	if (rc < 0)
		return rc;
	rc = jobs_open_artifact(connection->service->jobs, &state.job, path, &stream->handle, err);
	if (rc < 0)
		return rc;
	rc = reply_stream_open(&stream->reply_stream, err);
	return rc ?: send_and_follow(&state, NULL, FOLLOW_STAGE, send_files, out_result, err);
}

int control_handle_log(struct control_connection *connection, const json_t *request,
                       json_t **out_result, struct error *err)
{
	static const char *const names[] = { "stdout", "stderr" };
	CLEANUP(read_state_close) struct read_state state = read_state_init(connection, request);
	const char *only = json_get_text(request, "stream");
	int rc = control_find_job(connection, request, &state.job, err);
	for (size_t i = 0; rc == 0 && i < (only ? 1 : ARRAY_SIZE(names)); i++)
		rc = jobs_open_log(connection->service->jobs, &state.job, only ?: names[i],
		                   &state.streams[i].handle, err)
		             ?: reply_stream_open_named(&state.streams[i].reply_stream, names[i],
		                                        err);
	return rc ?: send_and_follow(&state, request, FOLLOW_LOGS, send_files, out_result, err);
}

int control_handle_events(struct control_connection *connection, const json_t *request,
                          json_t **out_result, struct error *err)
{
	CLEANUP(read_state_close) struct read_state state = read_state_init(connection, request);
	state.after = json_get_count(request, "after");
	int rc = control_find_job(connection, request, &state.job, err)
	                 ?: reply_stream_open(&state.streams[0].reply_stream, err);
	return rc ?: send_and_follow(&state, request, FOLLOW_EVENTS, send_events, out_result, err);
}
