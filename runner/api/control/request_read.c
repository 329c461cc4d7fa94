/* The requests for a job's bytes: a file, its logs and its events, which may be followed. */
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/tree/handle.h"
#include "runner/job/lifecycle/follower.h"
#include "runner/api/control/reply_stream.h"

/* A file on its way to the client. */
struct stream {
	struct feed feed;
	struct handle *handle;
	uint64_t sent;
};

struct reading {
	struct connection *connection;
	struct catalog_entry job;
	struct stream streams[2];
	uint64_t after; /* the last event that was sent */
};

static struct reading reading_of(struct connection *connection, const json_t *request)
{
	struct stream stream = { feed_of(connection), .sent = count_at(request, "offset") };
	return (struct reading){ connection, .streams = { stream, stream } };
}

static void reading_close(struct reading *reading)
{
	for (size_t i = 0; i < ARRAY_SIZE(reading->streams); i++) {
		feed_close(&reading->streams[i].feed);
		handle_close(reading->streams[i].handle);
	}
}

/* Sends a block of each in turn, so that a busy one doesn't hold the other back. */
static int send_files(struct reading *reading, struct error *err)
{
	AUTO_FREE char *block = malloc(FEED_BLOCK);
	if (!block)
		return error_oom(err);
	for (bool more = true; more;) {
		more = false;
		for (size_t i = 0; i < ARRAY_SIZE(reading->streams) && reading->streams[i].handle;
		     i++) {
			struct stream *stream = &reading->streams[i];
			int size =
				handle_read(stream->handle, stream->sent, block, FEED_BLOCK, err);
			int rc = size < 0 ? size
			                  : feed_write(&stream->feed, block, (size_t)size, err);
			if (rc < 0)
				return rc;
			stream->sent += (size_t)size;
			more |= size == FEED_BLOCK;
		}
	}
	return 0;
}

static int send_lines(void *feed, const void *lines, size_t size, struct error *err)
{
	return feed_write(feed, lines, size, err);
}

static int send_events(struct reading *reading, struct error *err)
{
	return jobs_read_events(reading->connection->service->jobs, &reading->job, &reading->after,
	                        send_lines, &reading->streams[0].feed, err);
}

/* Calls `send` once and, if the request follows the job, again for all that is new. */
static int serve(struct reading *reading, const json_t *request, enum interest interest,
                 int (*send)(struct reading *, struct error *), json_t **out_result,
                 struct error *err)
{
	struct connection *connection = reading->connection;
	bool follows = flag_at(request, "follow");
	struct job *job = follows ? job_get(connection->service->jobs, &reading->job) : NULL;
	struct follower *follower = NULL;
	int pipes[] = { reading->streams[0].feed.pipe, reading->streams[1].feed.pipe };
	int rc = follower_new(job, interest, &follower, err);
	for (bool final = false; rc == 0 && !final;) {
		final = follower_check(follower) == STAGE_FINISHED;
		rc = send(reading, err);
		if (rc == 0 && !final)
			rc = connection_await(connection, follower_fd(follower), pipes, err);
	}
	follower_free(follower);
	job_release(job);
	/* A reader that has left had all that it wanted. */
	return rc < 0 && rc != -EPIPE ? rc : request_give(json_object(), out_result, err);
}

int request_cat(struct connection *connection, const json_t *request, json_t **out_result,
                struct error *err)
{
	CLEANUP(reading_close) struct reading reading = reading_of(connection, request);
	struct stream *stream = &reading.streams[0];
	AUTO_FREE char *path = wire_to_bytes(json_object_get(request, "path"));
	int rc = path ? request_find_job(connection, request, &reading.job, err)
	              : error_malformed(err, "path");
	if (rc == 0)
		rc = jobs_open_artifact(connection->service->jobs, &reading.job, path,
		                        &stream->handle, err);
	if (rc == 0)
		rc = feed_open_stream(&stream->feed, err);
	return rc ?: serve(&reading, NULL, FOLLOW_STAGE, send_files, out_result, err);
}

int request_log(struct connection *connection, const json_t *request, json_t **out_result,
                struct error *err)
{
	static const char *const names[] = { "stdout", "stderr" };
	CLEANUP(reading_close) struct reading reading = reading_of(connection, request);
	const char *only = text_at(request, "stream");
	int rc = request_find_job(connection, request, &reading.job, err);
	for (size_t i = 0; rc == 0 && i < (only ? 1 : ARRAY_SIZE(names)); i++)
		rc = jobs_open_log(connection->service->jobs, &reading.job, only ?: names[i],
		                   &reading.streams[i].handle, err)
		             ?: feed_open_named(&reading.streams[i].feed, names[i], err);
	return rc ?: serve(&reading, request, FOLLOW_LOGS, send_files, out_result, err);
}

int request_events(struct connection *connection, const json_t *request, json_t **out_result,
                   struct error *err)
{
	CLEANUP(reading_close) struct reading reading = reading_of(connection, request);
	reading.after = count_at(request, "after");
	int rc = request_find_job(connection, request, &reading.job, err)
	                 ?: feed_open_stream(&reading.streams[0].feed, err);
	return rc ?: serve(&reading, request, FOLLOW_EVENTS, send_events, out_result, err);
}
