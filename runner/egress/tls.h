/* tls.h - both ends of an inspected connection: the job's own CA towards the client, and the
 * system's roots towards the upstream. Both offer HTTP/1.1 alone.
 *
 * Ownership: it lasts as long as the process. After a failure a stream is good only for closing.
 * Locking:   any thread may call.
 */
#pragma once

#include "fs/base/error.h"
#include "runner/egress/stream.h"
#include <openssl/ssl.h>
#include <openssl/x509.h>

enum {
	TLS_NAME_SIZE = 256
};

struct tls;

/* Makes the job's CA. `roots` is the PEM text of all that is trusted upstream. */
MUST_CHECK int tls_create(const char *roots, struct tls **out_tls, struct error *err);

/* The CA's certificate, as PEM. */
const char *tls_ca_pem(const struct tls *tls);

/* Answers a client's handshake. The certificate is for the name that the client asks for, so that
 * it can read a refusal, or else for `host`, which is a name or an address without brackets.
 * out_name gets the former in lower case, or "": comparing the two is up to the caller. */
MUST_CHECK int tls_accept(struct tls *tls, struct stream *client, const char *host,
                          int64_t deadline, char out_name[TLS_NAME_SIZE], struct error *err);

/* Shakes hands with an upstream, which must prove to be `host`. The text is fit for the client. */
MUST_CHECK int tls_connect(struct tls *tls, struct stream *upstream, const char *host,
                           int64_t deadline, struct error *err);

/* The server that a TLS client asks for, learned without answering it. */

/* Reads a ClientHello, however it is cut into records and packets, and puts all back. `out_name`
 * gets its server name, or "" if it has none or the bytes aren't TLS. -EPROTO for one that can't
 * be read, and else as stream_read(). */
MUST_CHECK int client_hello_peek(struct stream *client, int64_t deadline,
                                 char out_name[TLS_NAME_SIZE]);

/* A job's own CA. Its key is made here and goes nowhere.
 *
 * Ownership: it lasts as long as the process.
 * Locking:   any thread may call.
 */

struct ca;

MUST_CHECK int ca_create(struct ca **out_ca, struct error *err);

/* Its certificate, as PEM. */
const char *ca_certificate_pem(const struct ca *authority);

/* Gives a server's session a certificate for a name or an address, and its key. */
MUST_CHECK bool ca_issue_certificate(struct ca *authority, const char *host, SSL *session);

/* The certificates that are trusted upstream.
 *
 * OpenSSL takes a tenth of a second to parse a system's roots, which every job's first request
 * would wait for. Here only those are parsed that bear a name which a peer's chain mentions.
 *
 * Ownership: they last as long as the process.
 * Locking:   any thread may call.
 */

struct trust_store;

MUST_CHECK int trust_store_create(const char *pem, struct trust_store **out_trust_store,
                                  struct error *err);

/* As X509_verify_cert(), for SSL_CTX_set_cert_verify_callback(). Roots are added to the
 * verification's store as they are needed. */
int trust_store_verify(X509_STORE_CTX *verification, void *roots);
