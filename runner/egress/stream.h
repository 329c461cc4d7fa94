/* stream.h - a connection's bytes, read and written alike whether or not TLS lies beneath.
 *
 * Deadlines are steady (see clock.h); NEVER waits for good and 0 not at all. Past one, a call
 * gives -ETIMEDOUT. Counts and results are otherwise as for read(2), with a negative errno.
 *
 * Ownership: stream_open() hands you the stream and stream_close() ends it; NULL is fine.
 * Locking:   one thread for each stream. Another may shutdown(2) its stream_socket(), which ends
 *            every wait, as long as it knows that the stream is still open.
 */
#pragma once

#include <sys/types.h>

#include "fs/base/error.h"

struct stream;

/* Takes the socket, even when it fails. */
MUST_CHECK int stream_open(int socket, struct stream **out_stream, struct error *err);
void stream_close(struct stream *stream);
int stream_socket(const struct stream *stream);

/* Waits for at least one byte. 0 at the end; -ECONNRESET where TLS ends without saying so. */
MUST_CHECK ssize_t stream_read(struct stream *stream, void *bytes, size_t size, int64_t deadline);

/* Puts bytes back before all that is unread. A TLS handshake that follows reads them too. */
MUST_CHECK int stream_unread(struct stream *stream, const void *bytes, size_t size);

/* Waits until at least one byte is written. After -ETIMEDOUT the next write must begin with the
 * same bytes, and be no shorter; they may have moved. */
MUST_CHECK ssize_t stream_write_some(struct stream *stream, const void *bytes, size_t size,
                                     int64_t deadline);

/* Writes all, giving up when the peer takes nothing for `patience`, which is a duration. */
MUST_CHECK int stream_write(struct stream *stream, const void *bytes, size_t size, int64_t timeout);

/* Tells the peer that nothing more will be written. Reading goes on. Closing without this looks
 * to a TLS peer like the break that it is. */
void stream_shutdown_write(struct stream *stream);

enum {
	STREAM_WAIT_MAX = 4
};

struct stream_interest {
	struct stream *stream; /* NULL is skipped, and so is one that wishes for nothing */
	bool read, write;
	bool readable, writable; /* the answer; an end or a failure counts as both */
};

/* Waits until a wish may come true. TLS can still disappoint it, so follow with deadline 0. */
MUST_CHECK int stream_wait(struct stream_interest *interests, size_t count, int64_t deadline);

/* For tls.c: shakes hands as `session` was set up to, and speaks through it from then on. Takes
 * the session, which lives as long as the stream. -EPROTO leaves the reason with OpenSSL. */
struct ssl_st;
MUST_CHECK int stream_start_tls(struct stream *stream, struct ssl_st *session, int64_t deadline);

static inline void stream_cleanup(struct stream **stream)
{
	stream_close(*stream);
}

#define AUTO_STREAM CLEANUP(stream_cleanup)
