/* reply_stream.h - what a long request sends before its result: progress and bytes. See protocol.h.
 *
 * Each call fails once the client has gone or the daemon is stopping, which is what ends the work.
 *
 * Ownership: start a stream with reply_stream_init(), and end it with reply_stream_close(). It
 *            borrows the connection.
 * Locking:   only the connection's thread calls.
 */
#pragma once

#include "fs/store/maintenance.h"
#include "runner/api/control/connection.h"
#include "runner/job/files/export.h"

#define error_daemon_stopped(err)                                                                  \
	error_msg(err, ESHUTDOWN, "the daemon was stopped before it had finished")

struct reply_stream {
	struct control_connection *connection;
	int pipe;             /* -1 until reply_stream_open() */
	int write_timeout_ms; /* How long the client may leave the pipe full; -1 for ever. */
	int64_t report_at;    /* The steady time at which progress is next due. */
};

struct reply_stream reply_stream_init(struct control_connection *connection);
void reply_stream_close(struct reply_stream *reply_stream);

#define AUTO_REPLY_STREAM CLEANUP(reply_stream_close)

/* Returns a progress callback that sends ten reports a second and drops the others, so reporting is
 * cheap. It borrows the stream. */
struct progress reply_stream_progress(struct reply_stream *reply_stream);

/* Hand the client a pipe: the first as "stdout", the second as `name`, which is "stdout" or
 * "stderr". */
MUST_CHECK int reply_stream_open(struct reply_stream *reply_stream, struct error *err);
MUST_CHECK int reply_stream_open_named(struct reply_stream *reply_stream, const char *name,
                                       struct error *err);

/* Hands the client a pipe as "stdin". The caller reads `pipe`, which doesn't block. */
MUST_CHECK int reply_stream_open_input(struct reply_stream *reply_stream, struct error *err);

/* Writes to the pipe. Fails with -EPIPE if the client has closed it. */
MUST_CHECK int reply_stream_write(struct reply_stream *reply_stream, const void *bytes, size_t size,
                                  struct error *err);

/* Like reply_stream_write(), after a {block} message that says where the bytes belong. */
MUST_CHECK int reply_stream_write_block(struct reply_stream *reply_stream, size_t file,
                                        uint64_t offset, const void *bytes, size_t size,
                                        struct error *err);
