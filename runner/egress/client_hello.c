/* client_hello.c - finds the server name in a TLS ClientHello without answering the client. */
#include "runner/egress/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>

#include "fs/base/buffer.h"

#define HELLO_MAX (64 * KIB)

/* Where the name starts in the server_name extension: after the list's length, the name's type and
 * the name's length. */
enum {
	NAME_OFFSET = 5
};

/* OpenSSL's ClientHello callback: copies the server name out, and never lets the handshake go
 * on. */
static int copy_server_name(SSL *session, int *alert, void *unused)
{
	char *out_name = SSL_get_app_data(session);
	const unsigned char *list;
	size_t size;
	if (!SSL_client_hello_get0_ext(session, TLSEXT_TYPE_server_name, &list, &size))
		return SSL_CLIENT_HELLO_RETRY;
	if (size <= NAME_OFFSET)
		return SSL_CLIENT_HELLO_ERROR;
	size -= NAME_OFFSET;
	if (size >= TLS_NAME_SIZE || (size_t)(list[3] << 8 | list[4]) != size ||
	    memchr(list + NAME_OFFSET, '\0', size))
		return SSL_CLIENT_HELLO_ERROR;
	*(char *)mempcpy(out_name, list + NAME_OFFSET, size) = '\0';
	return SSL_CLIENT_HELLO_RETRY;
}

static SSL_CTX *context;

static void make_context(void)
{
	context = SSL_CTX_new(TLS_server_method());
	if (context)
		SSL_CTX_set_client_hello_cb(context, copy_server_name, NULL);
}

/* Makes a session that reads from memory and discards what it writes. */
static SSL *new_session(char *out_name)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_context);
	SSL *session = SSL_new(context);
	if (!session)
		return NULL;
	SSL_set_bio(session, BIO_new(BIO_s_mem()), BIO_new(BIO_s_null()));
	if (SSL_get_rbio(session) && SSL_get_wbio(session) && SSL_set_app_data(session, out_name))
		return session;
	SSL_free(session);
	return NULL;
}

static bool may_be_tls(const struct buffer *seen)
{
	static const char start[] = { SSL3_RT_HANDSHAKE, SSL3_VERSION_MAJOR };
	return memcmp(seen->data, start, MIN(seen->size, sizeof start)) == 0;
}

/* Feeds the client's bytes to the session until it has seen a whole ClientHello, or they turn out
 * not to be TLS. `seen` gets all that was read. */
static int read_hello(SSL *session, struct stream *client, int64_t deadline, struct buffer *seen)
{
	while (seen->size < HELLO_MAX) {
		char bytes[4096];
		ssize_t size = stream_read(client, bytes, sizeof bytes, deadline);
		if (size <= 0)
			return (int)size ?: -EPIPE;
		if (!buffer_append(seen, bytes, (size_t)size) ||
		    BIO_write(SSL_get_rbio(session), bytes, (int)size) != size)
			return -ENOMEM;
		if (!may_be_tls(seen))
			return 0;
		ERR_clear_error();
		int state = SSL_get_error(session, SSL_accept(session));
		if (state != SSL_ERROR_WANT_READ)
			return state == SSL_ERROR_WANT_CLIENT_HELLO_CB ? 0 : -EPROTO;
	}
	return -EPROTO;
}

int client_hello_peek(struct stream *client, int64_t deadline, char out_name[TLS_NAME_SIZE])
{
	AUTO_BUFFER struct buffer seen = { 0 };
	*out_name = '\0';
	SSL *session = new_session(out_name);
	int rc = session ? read_hello(session, client, deadline, &seen) : -ENOMEM;
	SSL_free(session);
	return stream_unread(client, seen.data, seen.size) ?: rc;
}
