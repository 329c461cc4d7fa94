/* stream.h - a connection's bytes, read and written the same way with or without TLS.
 *
 * Deadlines are steady (see clock.h). NEVER waits forever, and 0 doesn't wait. Past its deadline, a
 * call returns -ETIMEDOUT. Counts and results are otherwise as for read(2), with a negative errno.
 *
 * Ownership: stream_open() makes a stream, and stream_close(), which accepts NULL, frees it.
 * Locking:   only one thread may use a stream. Another may shutdown(2) its stream_socket(), which
 *            ends every wait, as long as it knows that the stream is still open.
 */
#pragma once

#include <sys/types.h>

#include "fs/base/error.h"

struct stream;

/* Takes ownership of the socket, even on failure. */
MUST_CHECK int stream_open(int socket, struct stream **out_stream, struct error *err);
void stream_close(struct stream *stream);
int stream_socket(const struct stream *stream);

/* Waits for at least one byte. Returns 0 at the end, or -ECONNRESET if TLS ends without a
 * close_notify. */
MUST_CHECK ssize_t stream_read(struct stream *stream, void *bytes, size_t size, int64_t deadline);

/* Puts bytes back at the front of the input. A TLS handshake that follows reads them too. */
MUST_CHECK int stream_unread(struct stream *stream, const void *bytes, size_t size);

/* Waits until at least one byte is written. After -ETIMEDOUT the next write must begin with the
 * same bytes, and be no shorter; they may have moved. */
MUST_CHECK ssize_t stream_write_some(struct stream *stream, const void *bytes, size_t size,
                                     int64_t deadline);

/* Writes all the bytes, and gives up when the peer takes none for `timeout`, which is a
 * duration. */
MUST_CHECK int stream_write(struct stream *stream, const void *bytes, size_t size, int64_t timeout);

/* Shuts down the writing side; reading goes on. Closing a stream without this call looks like a
 * broken connection to a TLS peer. */
void stream_shutdown_write(struct stream *stream);

enum {
	STREAM_WAIT_MAX = 4
};

struct stream_interest {
	struct stream *stream; /* skipped if NULL, or if neither `read` nor `write` is set */
	bool read, write;
	bool readable, writable; /* the result; an end or a failure counts as both */
};

/* Waits until a stream may be ready as asked. Under TLS it may still not be, so follow with a
 * deadline of 0. */
MUST_CHECK int stream_wait(struct stream_interest *interests, size_t count, int64_t deadline);

/* For tls.c: runs the handshake that `session` was set up for, and uses TLS from then on. Takes
 * ownership of the session, which lives as long as the stream. After -EPROTO the reason is in the
 * error queue of OpenSSL. */
struct ssl_st;
MUST_CHECK int stream_start_tls(struct stream *stream, struct ssl_st *session, int64_t deadline);

static inline void stream_cleanup(struct stream **stream)
{
	stream_close(*stream);
}

#define AUTO_STREAM CLEANUP(stream_cleanup)
