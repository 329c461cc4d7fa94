#include "runner/api/control/reply_stream.h"

#include <fcntl.h>
#include <poll.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"

#define REPORT_INTERVAL (100 * MILLISECOND)

struct reply_stream reply_stream_init(struct control_connection *connection)
{
	return (struct reply_stream){ .connection = connection,
		                      .pipe = -1,
		                      .write_timeout_ms = -1 };
}

void reply_stream_close(struct reply_stream *reply_stream)
{
	close_fd(&reply_stream->pipe);
}

/* Waits until `fd` is writable, and returns its poll events. A client that never reads mustn't keep
 * the daemon from stopping. */
static int wait_writable(const struct reply_stream *reply_stream, int fd, int timeout,
                         struct error *err)
{
	struct pollfd waits[] = { { fd, POLLOUT },
		                  { reply_stream->connection->service->closing_fd, POLLIN } };
	if (poll(waits, ARRAY_SIZE(waits), timeout) > 0 && waits[1].revents)
		return error_daemon_stopped(err);
	return waits[0].revents;
}

static int report(void *context, const char *step, uint64_t done, uint64_t total, struct error *err)
{
	struct reply_stream *reply_stream = context;
	int64_t now = clock_steady();
	if (now < reply_stream->report_at)
		return 0;
	reply_stream->report_at = now + REPORT_INTERVAL;

	/* Others may be waiting for this work, so a report is dropped rather than wait for a
	 * suspended client. */
	struct wire *wire = &reply_stream->connection->wire;
	int events = wait_writable(reply_stream, wire->fd, 0, err);
	if (events <= 0)
		return events;
	return wire_send(wire,
	                 json_pack("{s:{s:s, s:I, s:I}}", "progress", "step", step, "done",
	                           (json_int_t)done, "total", (json_int_t)total),
	                 NULL, err);
}

struct progress reply_stream_progress(struct reply_stream *reply_stream)
{
	return (struct progress){ report, reply_stream };
}

/* `our_end` is an index into the result of pipe(). */
static int open_pipe(struct reply_stream *reply_stream, const char *name, int our_end,
                     struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	AUTO_CLOSE int theirs = ends[1 - our_end];
	reply_stream->pipe = ends[our_end];
	fcntl(reply_stream->pipe, F_SETFL, O_NONBLOCK);
	return wire_send(&reply_stream->connection->wire, json_pack("{s:[s]}", "streams", name),
	                 &(struct wire_fds){ { theirs }, 1 }, err);
}

int reply_stream_open_named(struct reply_stream *reply_stream, const char *name, struct error *err)
{
	return open_pipe(reply_stream, name, 1, err);
}

int reply_stream_open_input(struct reply_stream *reply_stream, struct error *err)
{
	return open_pipe(reply_stream, "stdin", 0, err);
}

int reply_stream_open(struct reply_stream *reply_stream, struct error *err)
{
	return reply_stream_open_named(reply_stream, "stdout", err);
}

int reply_stream_write(struct reply_stream *reply_stream, const void *bytes, size_t size,
                       struct error *err)
{
	for (const char *next = bytes; size > 0;) {
		int rc = wait_writable(reply_stream, reply_stream->pipe,
		                       reply_stream->write_timeout_ms, err);
		if (rc < 0)
			return rc;
		if (rc == 0)
			return error_msg(
				err, ETIMEDOUT,
				"the client took no bytes for %d s, which holds up the store",
				reply_stream->write_timeout_ms / 1000);
		ssize_t written = write(reply_stream->pipe, next, size);
		if (written < 0 && errno != EAGAIN && errno != EINTR)
			return error_set(err, errno, "send the file");
		next += MAX(written, 0);
		size -= (size_t)MAX(written, 0);
	}
	return 0;
}

int reply_stream_write_block(struct reply_stream *reply_stream, size_t file, uint64_t offset,
                             const void *bytes, size_t size, struct error *err)
{
	json_t *message = json_pack("{s:{s:I, s:I, s:I}}", "block", "file", (json_int_t)file,
	                            "offset", (json_int_t)offset, "size", (json_int_t)size);
	return wire_send(&reply_stream->connection->wire, message, NULL, err)
	               ?: reply_stream_write(reply_stream, bytes, size, err);
}
