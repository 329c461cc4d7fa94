#include "runner/api/control/reply_stream.h"

#include <fcntl.h>
#include <poll.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"

#define REPORT_INTERVAL (100 * MILLISECOND)

struct feed feed_of(struct connection *connection)
{
	return (struct feed){ .connection = connection, .pipe = -1, .patience = -1 };
}

void feed_close(struct feed *feed)
{
	close_fd(&feed->pipe);
}

/* Returns the events of `fd`. A reader that never reads mustn't keep the daemon from stopping. */
static int await_room(const struct feed *feed, int fd, int timeout, struct error *err)
{
	struct pollfd waits[] = { { fd, POLLOUT },
		                  { feed->connection->service->closing_fd, POLLIN } };
	if (poll(waits, ARRAY_SIZE(waits), timeout) > 0 && waits[1].revents)
		return error_say(err, ESHUTDOWN, "the daemon was stopped before it had finished");
	return waits[0].revents;
}

static int report(void *context, const char *step, uint64_t done, uint64_t total, struct error *err)
{
	struct feed *feed = context;
	int64_t now = clock_steady();
	if (now < feed->report_at)
		return 0;
	feed->report_at = now + REPORT_INTERVAL;

	/* Others may be waiting for this work, so it doesn't wait for a suspended client. */
	struct wire *wire = &feed->connection->wire;
	int events = await_room(feed, wire->fd, 0, err);
	if (events <= 0)
		return events;
	return wire_send(wire,
	                 json_pack("{s:{s:s, s:I, s:I}}", "progress", "step", step, "done",
	                           (json_int_t)done, "total", (json_int_t)total),
	                 NULL, err);
}

struct progress feed_progress(struct feed *feed)
{
	return (struct progress){ report, feed };
}

int feed_open_named(struct feed *feed, const char *name, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	AUTO_CLOSE int reader = ends[0];
	feed->pipe = ends[1];
	fcntl(feed->pipe, F_SETFL, O_NONBLOCK);
	return wire_send(&feed->connection->wire, json_pack("{s:[s]}", "streams", name),
	                 &(struct wire_fds){ { reader }, 1 }, err);
}

int feed_open_stream(struct feed *feed, struct error *err)
{
	return feed_open_named(feed, "stdout", err);
}

int feed_write(struct feed *feed, const void *bytes, size_t size, struct error *err)
{
	for (const char *next = bytes; size > 0;) {
		int rc = await_room(feed, feed->pipe, feed->patience, err);
		if (rc < 0)
			return rc;
		if (rc == 0)
			return error_say(
				err, ETIMEDOUT,
				"the client took no bytes for %d s, which holds up the store",
				feed->patience / 1000);
		ssize_t written = write(feed->pipe, next, size);
		if (written < 0 && errno != EAGAIN && errno != EINTR)
			return error_set(err, errno, "send the file");
		next += MAX(written, 0);
		size -= (size_t)MAX(written, 0);
	}
	return 0;
}

int feed_block(struct feed *feed, size_t file, uint64_t offset, const void *bytes, size_t size,
               struct error *err)
{
	json_t *message = json_pack("{s:{s:I, s:I, s:I}}", "block", "file", (json_int_t)file,
	                            "offset", (json_int_t)offset, "size", (json_int_t)size);
	return wire_send(&feed->connection->wire, message, NULL, err)
	               ?: feed_write(feed, bytes, size, err);
}
