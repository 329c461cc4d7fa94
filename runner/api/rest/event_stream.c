/* event_stream.c - a job's events as server-sent events.
 *
 * Replay and live delivery are the same: a stream is a position in the stored event log, and the
 * job only wakes it. So no event can fall between the two or come twice, and nothing queues up for
 * a slow reader. Only stored events carry an id, so a client always resumes from such a position.
 */
#include <inttypes.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "runner/api/rest/internal.h"
#include "runner/job/lifecycle/follower.h"

/* The most memory that a stalled client holds, however large an event is. */
#define WINDOW_BYTES (64 * KIB)
#define BLOCK_BYTES (16 * KIB)

/* Well inside the minute after which proxies commonly give up. */
#define HEARTBEAT_PERIOD (15 * SECOND)
#define HEARTBEAT ": keep-alive\n\n"

/* Lets one stream at a time read the store. One event wakes all of a job's streams, and each would
 * take a database connection and a whole batch of events. No thread waits for a client with this
 * lock held. */
static FAIR_MUTEX(RANK_EVENT_STREAM) read_lock;

struct sse_stream {
	struct http_call *call;
	struct job *job;
	struct follower *follower;
	bool is_final; /* The job had finished at the last check. */

	uint64_t after;       /* The last event that is completely in the window, or sent. */
	size_t partial_bytes; /* How much of the next event's message has gone into the window. */
	bool has_end;         /* Event `after` is the job's final status. */
	struct buffer window;
};

static void stream_close(void *context)
{
	struct sse_stream *stream = context;
	follower_free(stream->follower);
	job_release(stream->job);
	buffer_free(&stream->window);
	free(stream);
}

static bool is_final_status(const struct event_line *line)
{
	static const char type[] = "job.status\"", mark[] = "\"end_reason\":";
	return text_starts(line->type, type) && memmem(line->text, line->size, mark, strlen(mark));
}

/* Adds the rest of the event's message to the window, or as much as fits. Returns whether it all
 * fit. */
static bool add_message(struct sse_stream *stream, const struct event_line *line)
{
	char head[160];
	(void)snprintf(head, sizeof(head), "id: %" PRIu64 "\nevent: %.*s\ndata: ", line->id,
	               (int)MIN(line->type_size, 100), line->type);
	const struct {
		const char *bytes;
		size_t size;
	} parts[] = { { head, strlen(head) }, { line->text, line->size }, { "\n\n", 2 } };

	size_t start = 0;
	for (size_t i = 0; i < ARRAY_SIZE(parts); start += parts[i++].size) {
		size_t done = MIN(stream->partial_bytes - start, parts[i].size);
		size_t size = MIN(parts[i].size - done, WINDOW_BYTES - stream->window.size);
		buffer_append(&stream->window, parts[i].bytes + done, size);
		stream->partial_bytes += size;
		if (done + size < parts[i].size)
			return false;
	}
	stream->after = line->id;
	stream->partial_bytes = 0;
	stream->has_end = is_final_status(line);
	return true;
}

/* Adds the next batch of events to the window. Returns 1, or 0 if no more are stored. */
static int add_batch(struct sse_stream *stream, struct error *err)
{
	const struct http_call *call = stream->call;
	HOLD_FAIR(&read_lock);
	AUTO_BUFFER struct buffer lines = { 0 };
	uint64_t end = stream->after;
	int rc = jobs_read_event_batch(call->jobs, &call->job, &end, &lines, err);
	if (rc <= 0)
		return rc;
	for (struct event_line line = { 0 }; event_line_next(&lines, &line);)
		if (!add_message(stream, &line))
			break;
	if (stream->window.failed)
		return error_oom(err);
	if (stream->after < end && stream->window.size < WINDOW_BYTES)
		return error_msg(err, EIO, "the store is damaged: some events can't be read");
	return 1;
}

/* A client may delete the job as soon as it has the final event, and its stream is still
 * complete. */
static int fill_window(struct sse_stream *stream, struct error *err)
{
	bool was_complete = stream->has_end;
	int rc = 1;
	while (rc > 0 && stream->window.size < WINDOW_BYTES)
		rc = add_batch(stream, err);
	return rc < 0 || was_complete ? MIN(rc, 0) : rest_check_job_exists(stream->call, err);
}

/* Makes the job's events so far readable. Any later event wakes the follower. */
static void catch_up(struct sse_stream *stream)
{
	stream->is_final = follower_check(stream->follower) == STAGE_FINISHED;
	if (stream->job)
		jobs_commit_if_possible(stream->call->jobs);
}

/* A job ends even if the store can't take its last events, and its stream then mustn't look
 * complete. */
static int check_complete(const struct sse_stream *stream, struct error *err)
{
	const struct http_call *call = stream->call;
	if (stream->has_end || call->job.finished_at || !jobs_status(call->jobs).commits_fail)
		return 0;
	return error_msg(err, EIO, "the job has ended, but its last events can't be stored");
}

/* Waits for bytes to send. Leaves the window empty only at the end of the stream. */
static int wait_for_messages(struct sse_stream *stream, struct error *err)
{
	for (int64_t deadline = clock_steady() + HEARTBEAT_PERIOD;; catch_up(stream)) {
		int rc = fill_window(stream, err);
		if (rc < 0 || stream->window.size > 0)
			return rc;
		if (stream->is_final)
			return check_complete(stream, err);
		if (clock_steady() >= deadline)
			return buffer_printf(&stream->window, HEARTBEAT) ? 0 : error_oom(err);
		struct pollfd wake = { follower_fd(stream->follower), POLLIN };
		rc = http_call_poll(stream->call, &wake, 1, deadline, err);
		if (rc < 0)
			return rc;
	}
}

static ssize_t stream_read(void *context, void *bytes, size_t size, struct error *err)
{
	struct sse_stream *stream = context;
	int rc = stream->window.size == 0 ? wait_for_messages(stream, err) : 0;
	if (rc < 0)
		return rc;
	size = MIN(size, stream->window.size);
	memcpy(bytes, buffer_text(&stream->window), size);
	if (size == stream->window.size)
		buffer_free(&stream->window);
	else
		buffer_consume(&stream->window, size);
	return (ssize_t)size;
}

/* The header wins: an EventSource reconnects to the URL that it first had, and adds the header. */
static int read_start(const struct http_call *call, uint64_t *after, struct error *err)
{
	const char *in_path = http_call_parameter(call, "last_event_id");
	const char *in_header = http_call_header(call, "Last-Event-ID");
	if (in_path && count_parse(in_path, after, NULL) < 0)
		return error_msg(err, EINVAL, "last_event_id: '%.60s' is no event's id", in_path);
	if (in_header && *in_header && count_parse(in_header, after, NULL) < 0)
		return error_msg(err, EINVAL, "Last-Event-ID: '%.60s' is no event's id", in_header);
	return 0;
}

int rest_stream_events(struct http_call *call, struct error *err)
{
	struct sse_stream *stream = calloc(1, sizeof(*stream));
	if (!stream)
		return error_oom(err);
	stream->call = call;
	stream->job = job_get(call->jobs, &call->job);
	int rc = read_start(call, &stream->after, err)
	                 ?: follower_new(stream->job, FOLLOW_EVENTS, &stream->follower, err);
	/* A first heartbeat shows the client, and any proxy, at once that the stream is open. */
	if (rc == 0 && !buffer_printf(&stream->window, HEARTBEAT))
		rc = error_oom(err);
	if (rc < 0) {
		stream_close(stream);
		return rc;
	}
	catch_up(stream);
	http_call_set_header(call, "X-Accel-Buffering", "no");
	struct http_body_source source = { stream, HTTP_SIZE_UNKNOWN, BLOCK_BYTES, stream_read,
		                           stream_close };
	return http_call_reply_source(call, 200, "text/event-stream", &source, err);
}
