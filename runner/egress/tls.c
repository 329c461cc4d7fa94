/* tls.c - the TLS handshakes with a client and with an upstream. */
#include "runner/egress/tls.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "fs/base/cleanup.h"

#define READ_AHEAD (64 * KIB)

static const unsigned char protocols[] = "\x08http/1.1";
/* A client that can't do without HTTP/2 is given it, so that it can read why it is refused. */
static const unsigned char client_protocols[] = "\x08http/1.1\x02h2";

struct tls {
	struct ca *ca;
	SSL_CTX *to_clients;
	SSL_CTX *to_upstreams;
};

/* The context of choose_certificate() during one handshake with a client. `name` is its output. */
struct client_handshake {
	struct ca *ca;
	const char *host;
	char name[TLS_NAME_SIZE];
};

static int choose_protocol(SSL *session, const unsigned char **out, unsigned char *out_size,
                           const unsigned char *offered, unsigned size, void *unused)
{
	unsigned char *chosen;
	if (SSL_select_next_proto(&chosen, out_size, client_protocols, sizeof(client_protocols) - 1,
	                          offered, size) != OPENSSL_NPN_NEGOTIATED)
		return SSL_TLSEXT_ERR_NOACK;
	*out = chosen;
	return SSL_TLSEXT_ERR_OK;
}

static int choose_certificate(SSL *session, void *context)
{
	struct client_handshake *handshake = context;
	const char *requested = SSL_get_servername(session, TLSEXT_NAMETYPE_host_name) ?: "";
	size_t size = strlen(requested);
	if (size >= TLS_NAME_SIZE)
		return 0;
	for (size_t i = 0; i <= size; i++)
		handshake->name[i] = (char)tolower((unsigned char)requested[i]);
	return ca_issue_certificate(handshake->ca, size > 0 ? handshake->name : handshake->host,
	                            session);
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);
	if (!context)
		return NULL;
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	/* Each connection has a full handshake, so each has its name seen or verified. */
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_read_ahead(context, 1);
	SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD);
	return context;
}

int tls_create(const char *pem, struct tls **out_tls, struct error *err)
{
	AUTO_FREE struct tls *tls = calloc(1, sizeof(*tls));
	if (!tls)
		return error_oom(err);
	/* This precedes any other use of OpenSSL, since the machine's configuration is out of
	 * reach. */
	OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
	struct trust_store *trust_store = NULL;
	int rc = trust_store_create(pem, &trust_store, err) ?: ca_create(&tls->ca, err);
	if (rc < 0)
		return rc;
	tls->to_clients = new_context(TLS_server_method());
	tls->to_upstreams = new_context(TLS_client_method());
	if (!tls->to_clients || !tls->to_upstreams ||
	    SSL_CTX_set_alpn_protos(tls->to_upstreams, protocols, sizeof(protocols) - 1) != 0)
		return error_msg(err, EIO, "OpenSSL can't be set up");

	SSL_CTX_set_alpn_select_cb(tls->to_clients, choose_protocol, NULL);
	SSL_CTX_set_verify(tls->to_upstreams, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_cert_verify_callback(tls->to_upstreams, trust_store_verify, trust_store);
	/* As for curl, an intermediate or a server's own certificate may be what is trusted. */
	X509_STORE_set_flags(SSL_CTX_get_cert_store(tls->to_upstreams), X509_V_FLAG_PARTIAL_CHAIN);
	*out_tls = TAKE(tls);
	return 0;
}

json_t *tls_ca_description(const struct tls *tls)
{
	return ca_description(tls->ca);
}

static int handshake_failed(int rc, const char *peer, struct error *err)
{
	const char *reason = rc == -EPROTO ? ERR_reason_error_string(ERR_peek_error()) : NULL;
	return reason ? error_msg(err, EPROTO, "TLS with %s failed: %s", peer, reason)
	              : error_set(err, -rc, "TLS with %s failed", peer);
}

/* Whether the client ended a handshake in which it had been sent a certificate. OpenSSL's clients
 * send their alert unencrypted, which under TLS 1.3 looks like a damaged record. */
static bool is_rejection(const SSL *session, int rc)
{
	return SSL_get_certificate(session) && SSL_get_state(session) != TLS_ST_SR_CLNT_HELLO &&
	       (rc == -EPROTO || rc == -ECONNRESET);
}

int tls_accept(struct tls *tls, struct stream *client, const char *host, int64_t deadline,
               char out_name[TLS_NAME_SIZE], struct error *err)
{
	SSL *session = SSL_new(tls->to_clients);
	if (!session)
		return error_oom(err);
	/* Without renegotiation, the callback can't run after this function has returned. */
	struct client_handshake handshake = { tls->ca, host };
	SSL_set_cert_cb(session, choose_certificate, &handshake);
	SSL_set_accept_state(session);
	int rc = stream_start_tls(client, session, deadline);
	if (is_rejection(session, rc))
		return error_msg(
			err, EPROTO,
			"the client %s the job's certificate: make it trust $SSL_CERT_FILE "
			"(for Java, /.ca/cacerts), or grant the endpoint with 'tls: skip'",
			rc == -EPROTO ? "rejected" : "hung up on seeing");
	if (rc < 0)
		return handshake_failed(rc, "the client", err);
	memcpy(out_name, handshake.name, TLS_NAME_SIZE);
	return 0;
}

static bool expect_host(SSL *session, const char *host)
{
	X509_VERIFY_PARAM *expected = SSL_get0_param(session);
	X509_VERIFY_PARAM_set_hostflags(expected, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	/* An empty name would turn the check off. */
	return *host && (X509_VERIFY_PARAM_set1_ip_asc(expected, host) ||
	                 (X509_VERIFY_PARAM_set1_host(expected, host, 0) &&
	                  SSL_set_tlsext_host_name(session, host)));
}

int tls_connect(struct tls *tls, struct stream *upstream, const char *host, int64_t deadline,
                struct error *err)
{
	SSL *session = SSL_new(tls->to_upstreams);
	if (!session || !expect_host(session, host)) {
		SSL_free(session);
		return error_msg(err, EINVAL, "TLS with '%s' can't be set up", host);
	}
	SSL_set_connect_state(session);
	int rc = stream_start_tls(upstream, session, deadline);
	long verify_result = rc == -EPROTO ? SSL_get_verify_result(session) : X509_V_OK;
	if (verify_result != X509_V_OK)
		return error_msg(err, EPROTO,
		                 "the certificate of %s is not trusted (see network.ca_file): %s",
		                 host, X509_verify_cert_error_string(verify_result));
	return rc < 0 ? handshake_failed(rc, host, err) : 0;
}
