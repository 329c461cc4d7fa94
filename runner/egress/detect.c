/* detect.c - finds out which protocol a client speaks (CONNECT, absolute URLs, TLS, HTTP or
 * another), and serves its connection accordingly. */
#include "runner/egress/internal.h"

#include <string.h>

#include "fs/base/clock.h"
#include "runner/egress/half_relay.h"
#include "runner/egress/tls.h"

/* A client that has sent nothing for this long may be waiting for its server to send first. */
#define FIRST_BYTES_TIMEOUT (250 * MILLISECOND)
/* How long a denied client may take to send the request that the denial will answer. */
#define DENIAL_TIMEOUT (2 * SECOND)

enum {
	TLS_HANDSHAKE = 0x16, /* the first byte of a ClientHello */
};

enum client_protocol {
	CLIENT_SILENT, /* the client has sent nothing yet */
	CLIENT_TLS,
	CLIENT_HTTP,
	CLIENT_HTTP2,
	CLIENT_OTHER, /* another protocol, or the client has left */
};

/* Looks at the client's next bytes, and leaves them in the stream. */
static enum client_protocol detect_protocol(struct stream *client, int64_t deadline)
{
	static const char http2_preface[] = "PRI * HTTP/2.0\r\n";
	char bytes[512] = "";
	ssize_t size = stream_read(client, bytes, sizeof bytes, deadline);
	if (size == -ETIMEDOUT)
		return CLIENT_SILENT;
	if (size <= 0 || stream_unread(client, bytes, (size_t)size) < 0)
		return CLIENT_OTHER;
	if (bytes[0] == TLS_HANDSHAKE)
		return CLIENT_TLS;
	if (memcmp(bytes, http2_preface, strlen(http2_preface)) == 0)
		return CLIENT_HTTP2;
	return http_message_may_be_request(bytes, (size_t)size) ? CLIENT_HTTP : CLIENT_OTHER;
}

/* Reads the request of a client that believes it has reached its server, so that the client takes
 * the proxy's response for the server's. Returns false if the client can't be answered. */
static bool read_request_to_refuse(struct proxy_connection *connection,
                                   struct proxy_request *request, enum client_protocol protocol)
{
	struct error err;
	char name[TLS_NAME_SIZE];
	int64_t deadline = clock_steady() + DENIAL_TIMEOUT;
	if (protocol == CLIENT_SILENT)
		protocol = detect_protocol(connection->client, deadline);
	if (protocol != CLIENT_TLS && protocol != CLIENT_HTTP)
		return false;
	if (protocol == CLIENT_TLS &&
	    tls_accept(connection->shared_state->services->tls, connection->client,
	               connection->destination.host, deadline, name, &err) < 0)
		return false;
	return inbound_read_head(connection, request, deadline, &err) == 0;
}

/* Reports a denial, and answers the next request with it. `protocol` is what the client is known to
 * speak from here on. */
static enum next_action deny_next_request(struct proxy_connection *connection,
                                          const struct network_verdict *verdict,
                                          enum client_protocol protocol)
{
	AUTO_REQUEST struct proxy_request request = { 0 };
	connection_report(connection, NULL, verdict);
	if (!read_request_to_refuse(connection, &request, protocol))
		return NEXT_ACTION_ABORT;
	request.message.keep_alive = false;
	respond_verdict(connection, &request, HTTP_STATUS_FORBIDDEN, verdict);
	return NEXT_ACTION_CLOSE;
}

static enum next_action fail_next_request(struct proxy_connection *connection,
                                          const struct error *err)
{
	AUTO_REQUEST struct proxy_request request = { 0 };
	if (!read_request_to_refuse(connection, &request, CLIENT_SILENT))
		return NEXT_ACTION_ABORT;
	request.message.keep_alive = false;
	respond_upstream_failure(connection, &request, err);
	return NEXT_ACTION_CLOSE;
}

/* In the functions below, `connect` is the client's CONNECT request if that still awaits its
 * response, and otherwise NULL. */
static enum next_action deny(struct proxy_connection *connection,
                             const struct proxy_request *connect,
                             const struct network_verdict *verdict)
{
	if (!connect)
		return deny_next_request(connection, verdict, CLIENT_SILENT);
	respond_denial(connection, connect, HTTP_STATUS_FORBIDDEN, verdict);
	return NEXT_ACTION_CLOSE;
}

static bool accept_connect(struct proxy_connection *connection, const struct proxy_request *connect)
{
	static const char line[] = "HTTP/1.1 200 Connection established\r\n\r\n";
	return !connect || stream_write(connection->client, line, strlen(line),
	                                connection->shared_state->idle_timeout) >= 0;
}

/* Gets a permit and an upstream for bytes that pass uninspected. Returns NEXT_ACTION_KEEP_ALIVE if
 * they may pass. */
static enum next_action open_uninspected(struct proxy_connection *connection,
                                         const struct proxy_request *connect)
{
	struct network_verdict verdict =
		connection_authorize(connection, PERMIT_UNINSPECTED, NULL, NULL);
	if (verdict.action == NETWORK_DENY)
		return deny(connection, connect, &verdict);

	struct error err;
	int rc = connection->upstream ? 0 : connection_dial(connection, false, &verdict, &err);
	if (rc == -EACCES)
		return deny(connection, connect, &verdict);
	if (rc < 0 && !connect)
		return fail_next_request(connection, &err);
	if (rc < 0) {
		respond_upstream_failure(connection, connect, &err);
		return NEXT_ACTION_CLOSE;
	}
	return accept_connect(connection, connect) ? NEXT_ACTION_KEEP_ALIVE : NEXT_ACTION_ABORT;
}

static enum next_action relay(struct proxy_connection *connection,
                              const struct proxy_request *connect)
{
	enum next_action next_action = open_uninspected(connection, connect);
	if (next_action != NEXT_ACTION_KEEP_ALIVE)
		return next_action;
	half_relay_run_pair(connection->client, connection->upstream, NULL,
	                    connection->shared_state->idle_timeout);
	return NEXT_ACTION_ABORT;
}

static enum next_action serve_requests(struct proxy_connection *connection,
                                       const struct destination *tunnel)
{
	enum next_action next_action = NEXT_ACTION_KEEP_ALIVE;
	while (next_action == NEXT_ACTION_KEEP_ALIVE) {
		AUTO_REQUEST struct proxy_request request = { 0 };
		if (inbound_receive(connection, tunnel, &request, &next_action))
			next_action = inbound_serve(connection, &request);
	}
	return next_action;
}

static enum next_action serve_inspected(struct proxy_connection *connection,
                                        const struct destination *tunnel,
                                        enum client_protocol protocol, const char *rule)
{
	if (protocol == CLIENT_SILENT)
		return NEXT_ACTION_ABORT;
	if (protocol != CLIENT_HTTP2)
		return serve_requests(connection, tunnel);
	respond_http2_denial(connection, rule);
	return NEXT_ACTION_CLOSE;
}

/* Checks that the client's TLS server name, if it sent one, is the tunnel's host. */
static int check_server_name(const struct destination *tunnel, const char *name, struct error *err)
{
	char host[HOST_SIZE] = "";
	if (!*name || (host_normalize(name, host, NULL) == 0 && strcmp(host, tunnel->host) == 0))
		return 0;
	return error_msg(err, EACCES, "the TLS server name is %s, but the connection leads to %s",
	                 *host ? host : "no host's", tunnel->host);
}

static enum next_action serve_tls(struct proxy_connection *connection, const char *rule)
{
	struct destination tunnel = connection->destination;
	struct error err;
	char name[TLS_NAME_SIZE];
	int64_t deadline = clock_steady() + connection->shared_state->idle_timeout;
	int rc = tls_accept(connection->shared_state->services->tls, connection->client,
	                    tunnel.host, deadline, name, &err);
	if (rc == -EPROTO)
		connection_report_handshake(connection, rule, &err);
	if (rc < 0)
		return NEXT_ACTION_ABORT;
	if (check_server_name(&tunnel, name, &err) < 0) {
		struct network_verdict verdict =
			connection_make_denial(rule, "malformed", err.text);
		return deny_next_request(connection, &verdict, CLIENT_HTTP);
	}
	tunnel.tls = true;
	return serve_inspected(connection, &tunnel, detect_protocol(connection->client, deadline),
	                       rule);
}

/* Relays TLS without decrypting it, unless the ClientHello names another server. */
static enum next_action relay_tls(struct proxy_connection *connection, const char *rule)
{
	struct error err;
	char name[TLS_NAME_SIZE];
	int rc = client_hello_peek(connection->client,
	                           clock_steady() + connection->shared_state->idle_timeout, name);
	if (rc == 0)
		rc = check_server_name(&connection->destination, name, &err);
	else if (rc == -EPROTO)
		error_describe(&err, EPROTO, false,
		               "the TLS greeting can't be read; other bytes need protocol: tcp");
	else
		return NEXT_ACTION_ABORT;
	if (rc == 0)
		return relay(connection, NULL);
	connection_close_upstream(connection);
	struct network_verdict verdict = connection_make_denial(rule, "malformed", err.text);
	return deny_next_request(connection, &verdict, CLIENT_TLS);
}

/* Waits for either side to send. A server that sends first speaks neither TLS nor HTTP. */
static enum client_protocol detect_from_either_side(struct proxy_connection *connection)
{
	struct stream_interest interests[] = {
		{ .stream = connection->client, .read = true },
		{ .stream = connection->upstream, .read = true },
	};
	if (stream_wait(interests, ARRAY_SIZE(interests),
	                clock_steady() + connection->shared_state->idle_timeout) < 0)
		return CLIENT_SILENT;
	return interests[0].readable ? detect_protocol(connection->client, 0) : CLIENT_OTHER;
}

/* Detects the protocol for a host that a secret is bound to, which may speak anything. The host is
 * dialed only if the client waits for it to send first. */
static enum client_protocol detect_for_secret_host(struct proxy_connection *connection)
{
	enum client_protocol protocol =
		detect_protocol(connection->client, clock_steady() + FIRST_BYTES_TIMEOUT);
	if (protocol != CLIENT_SILENT)
		return protocol;
	struct error err;
	struct network_verdict denial;
	if (connection_dial(connection, false, &denial, &err) < 0)
		return CLIENT_OTHER;
	return detect_from_either_side(connection);
}

/* Serves an endpoint with no protocol and no secret. The only check is of the host that the client
 * names. */
static enum next_action serve_uninspected(struct proxy_connection *connection,
                                          const struct proxy_request *connect, const char *rule)
{
	struct destination tunnel = connection->destination;
	enum next_action next_action = open_uninspected(connection, connect);
	if (next_action != NEXT_ACTION_KEEP_ALIVE)
		return next_action;
	switch (detect_from_either_side(connection)) {
	case CLIENT_TLS:
		return relay_tls(connection, rule);
	case CLIENT_HTTP:
		return serve_requests(connection, &tunnel);
	case CLIENT_HTTP2:
	case CLIENT_OTHER:
		return relay(connection, NULL);
	default:
		return NEXT_ACTION_ABORT;
	}
}

/* Serves a connection that leads to one destination, by CONNECT or because the job dialed it. */
static enum next_action serve_tunnel(struct proxy_connection *connection,
                                     const struct proxy_request *connect)
{
	const struct shared_state *shared_state = connection->shared_state;
	struct destination tunnel = connection->destination;
	enum network_handling handling;
	struct network_verdict verdict =
		connection_authorize(connection, PERMIT_CONNECTION, NULL, &handling);
	if (verdict.action == NETWORK_DENY)
		return deny(connection, connect, &verdict);
	bool for_secret = handling == NETWORK_RELAY &&
	                  secrets_bound_to(shared_state->services->secrets, tunnel.host);
	if (handling == NETWORK_OPAQUE)
		return relay(connection, connect);
	if (handling == NETWORK_RELAY && !for_secret)
		return serve_uninspected(connection, connect, verdict.rule);

	if (!accept_connect(connection, connect))
		return NEXT_ACTION_ABORT;
	enum client_protocol protocol =
		for_secret ? detect_for_secret_host(connection)
			   : detect_protocol(connection->client,
	                                     clock_steady() + shared_state->idle_timeout);
	if ((protocol == CLIENT_OTHER || protocol == CLIENT_HTTP2) && for_secret)
		return relay(connection, NULL);
	return protocol == CLIENT_TLS
	               ? serve_tls(connection, verdict.rule)
	               : serve_inspected(connection, &tunnel, protocol, verdict.rule);
}

/* Serves a client that connected to the proxy itself, and names a destination in each request. */
static enum next_action serve_proxy_client(struct proxy_connection *connection)
{
	enum next_action next_action = NEXT_ACTION_KEEP_ALIVE;
	while (next_action == NEXT_ACTION_KEEP_ALIVE) {
		AUTO_REQUEST struct proxy_request request = { 0 };
		if (!inbound_receive(connection, NULL, &request, &next_action))
			continue;
		if (request.message.parser.method == HTTP_CONNECT) {
			connection_close_upstream(connection);
			return serve_tunnel(connection, &request);
		}
		next_action = inbound_serve(connection, &request);
	}
	return next_action;
}

void detect_and_serve(struct proxy_connection *connection)
{
	bool has_destination = connection->destination.host[0] != '\0';
	enum next_action next_action =
		has_destination ? serve_tunnel(connection, NULL) : serve_proxy_client(connection);
	if (next_action == NEXT_ACTION_CLOSE)
		respond_lingering_close(connection);
}
