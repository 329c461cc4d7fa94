/* tls.h - both ends of an inspected connection: the job's own CA towards the client, and the
 * system's roots towards the upstream. Only HTTP/1.1 is served.
 *
 * Ownership: a tls, a ca and a trust_store last as long as the process. After a failed handshake a
 *            stream can only be closed.
 * Locking:   any thread may call.
 */
#pragma once

#include <jansson.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include "fs/base/error.h"
#include "runner/egress/stream.h"

enum {
	TLS_NAME_SIZE = 256
};

struct tls;

/* Makes the job's CA. `pem` has all the certificates that are trusted upstream. */
MUST_CHECK int tls_create(const char *pem, struct tls **out_tls, struct error *err);

/* Borrowed: the fields of protocol.h's "ready" that describe the CA. */
json_t *tls_ca_description(const struct tls *tls);

/* Answers a client's handshake. The certificate is for the server name that the client sent, so
 * that the client can read a refusal. If it sent none, the certificate is for `host`, a name or an
 * address without brackets. `out_name` gets the server name in lower case, or "". The caller must
 * compare it with `host`. Fails with -EPROTO if the client rejects the certificate or the two have
 * no version or cipher in common. */
MUST_CHECK int tls_accept(struct tls *tls, struct stream *client, const char *host,
                          int64_t deadline, char out_name[TLS_NAME_SIZE], struct error *err);

/* Runs the handshake with an upstream, which must prove to be `host`. The error text may be shown
 * to the client. */
MUST_CHECK int tls_connect(struct tls *tls, struct stream *upstream, const char *host,
                           int64_t deadline, struct error *err);

/* client_hello.c */

/* Reads a ClientHello, however it is cut into records and packets, and puts all the bytes back.
 * `out_name` gets its server name, or "" if it has none or the bytes aren't TLS. Fails with -EPROTO
 * for a ClientHello that can't be parsed, and otherwise as stream_read() does. */
MUST_CHECK int client_hello_peek(struct stream *client, int64_t deadline,
                                 char out_name[TLS_NAME_SIZE]);

/* ca.c: a job's own CA. Its key is made in this process and never leaves it. */

struct ca;

MUST_CHECK int ca_create(struct ca **out_ca, struct error *err);

/* As tls_ca_description(). */
json_t *ca_description(const struct ca *ca);

/* Sets a server-side session's key, and its certificate for `host`, a name or an address. */
MUST_CHECK bool ca_issue_certificate(struct ca *ca, const char *host, SSL *session);

/* trust_store.c: the certificates that are trusted upstream.
 *
 * OpenSSL takes a tenth of a second to parse a system's roots, which every job's first request
 * would wait for. So a root is parsed only once it contains a name that a peer's chain mentions.
 */

struct trust_store;

MUST_CHECK int trust_store_create(const char *pem, struct trust_store **out_trust_store,
                                  struct error *err);

/* As X509_verify_cert(), for SSL_CTX_set_cert_verify_callback(). Roots are added to the
 * verification's store as they are needed. */
int trust_store_verify(X509_STORE_CTX *verification, void *trust_store);
