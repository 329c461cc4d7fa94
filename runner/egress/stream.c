#include "runner/egress/stream.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>

#include "fs/base/buffer.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"

#define CLOSE_NOTIFY_TIMEOUT (30 * SECOND)
#define BATCH_MAX (256 * KIB) /* encrypted before any of it is sent */
/* Only a peer that provokes TLS alerts and reads none of them reaches this limit. */
#define OUTBOX_MAX (2 * BATCH_MAX)

struct stream {
	int socket;
	struct buffer unread;

	SSL *session;
	struct buffer early; /* the bytes that were in `unread` when TLS began */
	/* The session writes here, so it never waits to write, and many records take one send(). */
	struct buffer outbox;
	size_t sent;        /* how much of the outbox has been sent */
	size_t encrypted;   /* the caller's bytes in the outbox, written once it is empty */
	bool needs_more;    /* the session has buffered less than a whole record */
	bool at_eof;        /* the socket is at its end */
	int failure;        /* the errno of the socket's last failure */
	bool ended;         /* reading through TLS is over */
	ssize_t end_result; /* what each further read returns */
};

int stream_open(int socket, struct stream **out_stream, struct error *err)
{
	AUTO_CLOSE int owned = socket;
	if (fcntl(socket, F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, errno, "set up a connection");
	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	struct stream *stream = malloc(sizeof(*stream));
	if (!stream)
		return error_oom(err);
	*stream = (struct stream){ take_fd(&owned) };
	*out_stream = stream;
	return 0;
}

void stream_close(struct stream *stream)
{
	if (!stream)
		return;
	SSL_free(stream->session);
	close_fd(&stream->socket);
	buffer_free(&stream->unread);
	buffer_free(&stream->early);
	buffer_free(&stream->outbox);
	free(stream);
}

int stream_socket(const struct stream *stream)
{
	return stream->socket;
}

static int wait_for_socket(const struct stream *stream, short events, int64_t deadline)
{
	if (deadline == 0)
		return -ETIMEDOUT;
	struct pollfd wanted = { stream->socket, events };
	int ready = TEMP_FAILURE_RETRY(poll(&wanted, 1, clock_poll_timeout(deadline)));
	if (ready < 0)
		return -errno;
	return ready > 0 ? 0 : -ETIMEDOUT;
}

static ssize_t take_from(struct buffer *from, void *bytes, size_t size)
{
	size = MIN(size, from->size);
	memcpy(bytes, from->data, size);
	buffer_consume(from, size);
	return (ssize_t)size;
}

/* Gives errno as a result. A socket's own ETIMEDOUT means that it is broken, and must not be
 * mistaken for a passed deadline. */
static int socket_failure(void)
{
	return errno == ETIMEDOUT ? -ECONNRESET : -errno;
}

static ssize_t read_plain(const struct stream *stream, void *bytes, size_t size)
{
	ssize_t got = recv(stream->socket, bytes, size, 0);
	return got < 0 ? socket_failure() : got;
}

static ssize_t write_plain(const struct stream *stream, const void *bytes, size_t size)
{
	ssize_t put = send(stream->socket, bytes, size, MSG_NOSIGNAL);
	return put < 0 ? socket_failure() : put;
}

/* Translates an OpenSSL call that made no progress: 0 at the end of the stream, -EAGAIN, or a
 * failure. */
static int translate_ssl_error(const struct stream *stream, int result)
{
	switch (SSL_get_error(stream->session, result)) {
	case SSL_ERROR_WANT_READ:
		return -EAGAIN;
	case SSL_ERROR_ZERO_RETURN:
		return 0;
	default:
		if (stream->failure)
			return -stream->failure;
		return stream->at_eof ? -ECONNRESET : -EPROTO;
	}
}

/* Reads all the records that have arrived, since a record at a time would be slow to pass on. */
static ssize_t read_tls(struct stream *stream, char *bytes, size_t size)
{
	size_t total = 0;
	while (!stream->ended && total < size && (total == 0 || SSL_has_pending(stream->session))) {
		size_t got;
		ERR_clear_error();
		stream->needs_more =
			!SSL_read_ex(stream->session, bytes + total, size - total, &got);
		if (stream->needs_more) {
			stream->end_result = translate_ssl_error(stream, 0);
			stream->ended = stream->end_result != -EAGAIN;
			break;
		}
		total += got;
	}
	return total > 0 ? (ssize_t)total : stream->end_result;
}

static int send_outbox(struct stream *stream, int64_t deadline)
{
	struct buffer *outbox = &stream->outbox;
	while (stream->sent < outbox->size) {
		ssize_t put = write_plain(stream, outbox->data + stream->sent,
		                          outbox->size - stream->sent);
		int rc = put == -EAGAIN ? wait_for_socket(stream, POLLOUT, deadline)
		                        : (int)MIN(put, 0);
		if (rc < 0)
			return rc;
		stream->sent += (size_t)MAX(put, 0);
	}
	buffer_consume(outbox, outbox->size);
	stream->sent = 0;
	return 0;
}

static ssize_t write_tls(struct stream *stream, const void *bytes, size_t size, int64_t deadline)
{
	if (size < stream->encrypted)
		return -EINVAL;
	ERR_clear_error();
	if (stream->encrypted == 0 && size > 0 &&
	    !SSL_write_ex(stream->session, bytes, MIN(size, BATCH_MAX), &stream->encrypted))
		return -EPIPE;
	int rc = send_outbox(stream, deadline);
	if (rc < 0)
		return rc;
	size = stream->encrypted;
	stream->encrypted = 0;
	return (ssize_t)size;
}

ssize_t stream_read(struct stream *stream, void *bytes, size_t size, int64_t deadline)
{
	if (stream->unread.size > 0)
		return take_from(&stream->unread, bytes, size);
	for (;;) {
		ssize_t got = stream->session ? read_tls(stream, bytes, size)
		                              : read_plain(stream, bytes, size);
		if (got != -EAGAIN)
			return got;
		int rc = wait_for_socket(stream, POLLIN, deadline);
		if (rc < 0)
			return rc;
	}
}

int stream_unread(struct stream *stream, const void *bytes, size_t size)
{
	return size == 0 || buffer_splice(&stream->unread, 0, 0, bytes, size) ? 0 : -ENOMEM;
}

ssize_t stream_write_some(struct stream *stream, const void *bytes, size_t size, int64_t deadline)
{
	if (stream->session)
		return write_tls(stream, bytes, size, deadline);
	for (;;) {
		ssize_t put = write_plain(stream, bytes, size);
		if (put != -EAGAIN)
			return put;
		int rc = wait_for_socket(stream, POLLOUT, deadline);
		if (rc < 0)
			return rc;
	}
}

int stream_write(struct stream *stream, const void *bytes, size_t size, int64_t timeout)
{
	for (size_t done = 0; done < size;) {
		int64_t deadline = timeout == NEVER ? NEVER : clock_steady() + timeout;
		ssize_t put = stream_write_some(stream, (const char *)bytes + done, size - done,
		                                deadline);
		if (put < 0)
			return (int)put;
		done += (size_t)put;
	}
	return 0;
}

void stream_shutdown_write(struct stream *stream)
{
	if (stream->session && SSL_is_init_finished(stream->session) &&
	    !(SSL_get_shutdown(stream->session) & SSL_SENT_SHUTDOWN)) {
		SSL_shutdown(stream->session);
		send_outbox(stream, clock_steady() + CLOSE_NOTIFY_TIMEOUT);
	}
	shutdown(stream->socket, SHUT_WR);
}

/* Whether a read would return at once, although poll() may not report the socket readable. */
static bool has_buffered_input(const struct stream *stream)
{
	return stream->unread.size > 0 || stream->early.size > 0 || stream->ended ||
	       (stream->session && !stream->needs_more && SSL_has_pending(stream->session));
}

int stream_wait(struct stream_interest *interests, size_t count, int64_t deadline)
{
	if (count > STREAM_WAIT_MAX)
		return -EINVAL;
	struct pollfd fds[STREAM_WAIT_MAX];
	bool buffered = false;
	for (size_t i = 0; i < count; i++) {
		struct stream_interest *interest = &interests[i];
		const struct stream *stream = interest->stream;
		fds[i] = (struct pollfd){ .fd = -1 };
		interest->readable = interest->writable = false;
		if (!stream || !(interest->read || interest->write))
			continue;
		fds[i].fd = stream->socket;
		fds[i].events =
			(short)((interest->read ? POLLIN : 0) | (interest->write ? POLLOUT : 0));
		interest->readable = interest->read && has_buffered_input(stream);
		buffered |= interest->readable;
	}
	int ready =
		TEMP_FAILURE_RETRY(poll(fds, count, buffered ? 0 : clock_poll_timeout(deadline)));
	if (ready < 0)
		return -errno;
	for (size_t i = 0; i < count; i++) {
		struct stream_interest *interest = &interests[i];
		if (fds[i].fd < 0)
			continue;
		bool over = fds[i].revents & (POLLERR | POLLHUP);
		interest->readable |= over || fds[i].revents & POLLIN;
		interest->writable = over || fds[i].revents & POLLOUT;
	}
	return ready > 0 || buffered ? 0 : -ETIMEDOUT;
}

/* OpenSSL reaches the socket through a custom BIO, which reads `early` first and writes to the
 * outbox. */

static int bio_read(BIO *bio, char *bytes, int size)
{
	struct stream *stream = BIO_get_data(bio);
	ssize_t got = stream->early.size > 0 ? take_from(&stream->early, bytes, (size_t)size)
	                                     : read_plain(stream, bytes, (size_t)size);
	stream->at_eof = got == 0;
	BIO_clear_retry_flags(bio);
	if (got == -EAGAIN)
		BIO_set_retry_read(bio);
	else if (got < 0)
		stream->failure = (int)-got;
	return got < 0 ? -1 : (int)got;
}

static int bio_write(BIO *bio, const char *bytes, int size)
{
	struct buffer *outbox = &((struct stream *)BIO_get_data(bio))->outbox;
	BIO_clear_retry_flags(bio);
	return outbox->size < OUTBOX_MAX && buffer_append(outbox, bytes, (size_t)size) ? size : -1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *bio_method;

static void define_bio_method(void)
{
	bio_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream");
	if (!bio_method)
		return;
	BIO_meth_set_read(bio_method, bio_read);
	BIO_meth_set_write(bio_method, bio_write);
	BIO_meth_set_ctrl(bio_method, bio_control);
}

int stream_start_tls(struct stream *stream, SSL *session, int64_t deadline)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, define_bio_method);
	if (stream->session) {
		SSL_free(session);
		return -EALREADY;
	}
	stream->session = session;
	stream->early = stream->unread;
	stream->unread = (struct buffer){ 0 };
	BIO *bio = bio_method ? BIO_new(bio_method) : NULL;
	if (!bio)
		return -ENOMEM;
	BIO_set_data(bio, stream);
	BIO_set_init(bio, 1);
	SSL_set_bio(session, bio, bio);

	for (;;) {
		ERR_clear_error();
		int result = SSL_do_handshake(session);
		int rc = result == 1 ? 0 : translate_ssl_error(stream, result) ?: -ECONNRESET;
		int send_rc =
			send_outbox(stream, deadline); /* after a failure, this sends the alert */
		if (rc != -EAGAIN)
			return rc ?: send_rc;
		rc = send_rc ?: wait_for_socket(stream, POLLIN, deadline);
		if (rc < 0)
			return rc;
	}
}
