/* reply_stream.h - what a long request sends before its result: progress and bytes. See protocol.h.
 *
 * Each call fails once the client has gone or the daemon is stopping, which is what ends the work.
 *
 * Ownership: start a feed with feed_of(), and end it with feed_close(). It borrows the connection.
 * Locking:   only the connection's thread calls.
 */
#pragma once

#include "fs/store/maintenance.h"
#include "runner/api/control/connection.h"

/* How much of a file is read and sent at a time. */
#define FEED_BLOCK (256 * KIB)

struct feed {
	struct connection *connection;
	int pipe;          /* -1 until feed_open_stream() */
	int patience;      /* milliseconds that the client may leave the pipe full; -1 for ever */
	int64_t report_at; /* steady: when progress is next due */
};

struct feed feed_of(struct connection *connection);
void feed_close(struct feed *feed);

#define AUTO_FEED CLEANUP(feed_close)

/* Passes on ten reports a second and drops the others, so they are cheap. Borrows the feed. */
struct progress feed_progress(struct feed *feed);

/* Hands the client a pipe as "stdout", or under that name or "stderr". */
MUST_CHECK int feed_open_stream(struct feed *feed, struct error *err);
MUST_CHECK int feed_open_named(struct feed *feed, const char *name, struct error *err);

/* Writes to that pipe. -EPIPE if the client has closed it. */
MUST_CHECK int feed_write(struct feed *feed, const void *bytes, size_t size, struct error *err);

/* The same, after a {block} message that says where the bytes belong. */
MUST_CHECK int feed_block(struct feed *feed, size_t file, uint64_t offset, const void *bytes,
                          size_t size, struct error *err);
