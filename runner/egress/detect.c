#include "runner/egress/internal.h"

#include <string.h>

#include "fs/base/clock.h"
#include "runner/egress/half_relay.h"
#include "runner/egress/tls.h"

/* A client that has said nothing for this long may be waiting for its server to speak first. */
#define GREETING_TIMEOUT (250 * MILLISECOND)
/* How long a client that was denied may take to get to where it can be told. */
#define DENIAL_TIMEOUT (2 * SECOND)

enum {
	TLS_HANDSHAKE = 0x16, /* the first byte of a ClientHello */
};

enum speech {
	SPEECH_NONE, /* yet */
	SPEECH_TLS,
	SPEECH_HTTP,
	SPEECH_OTHER, /* or the client has left */
};

static enum speech listen_to(struct stream *client, int64_t deadline)
{
	char bytes[512];
	ssize_t size = stream_read(client, bytes, sizeof bytes, deadline);
	if (size == -ETIMEDOUT)
		return SPEECH_NONE;
	if (size <= 0 || stream_unread(client, bytes, (size_t)size) < 0)
		return SPEECH_OTHER;
	if (bytes[0] == TLS_HANDSHAKE)
		return SPEECH_TLS;
	return http_message_may_be_request(bytes, (size_t)size) ? SPEECH_HTTP : SPEECH_OTHER;
}

/* For a client that expects its server: waits for its request, so that it takes what follows for
 * the answer. False if it can't be answered. */
static bool hear_out(struct proxy_connection *connection, struct proxy_request *request,
                     enum speech speech)
{
	struct error err;
	char name[TLS_NAME_SIZE];
	int64_t deadline = clock_steady() + DENIAL_TIMEOUT;
	if (speech == SPEECH_NONE)
		speech = listen_to(connection->client, deadline);
	if (speech == SPEECH_NONE || speech == SPEECH_OTHER)
		return false;
	if (speech == SPEECH_TLS &&
	    tls_accept(connection->shared_state->services->tls, connection->client,
	               connection->destination.host, deadline, name, &err) < 0)
		return false;
	return inbound_read_head(connection, request, deadline, &err) == 0;
}

/* `speech` is what the client is known to speak from here on. */
static enum next_action turn_away(struct proxy_connection *connection,
                                  const struct network_verdict *verdict, enum speech speech)
{
	AUTO_REQUEST struct proxy_request request = { 0 };
	connection_report(connection, NULL, verdict);
	if (!hear_out(connection, &request, speech))
		return NEXT_ACTION_ABORT;
	request.message.keep_alive = false;
	respond_verdict(connection, &request, HTTP_STATUS_FORBIDDEN, verdict);
	return NEXT_ACTION_CLOSE;
}

static enum next_action apologize(struct proxy_connection *connection, const struct error *err)
{
	AUTO_REQUEST struct proxy_request request = { 0 };
	if (!hear_out(connection, &request, SPEECH_NONE))
		return NEXT_ACTION_ABORT;
	request.message.keep_alive = false;
	respond_upstream_failure(connection, &request, err);
	return NEXT_ACTION_CLOSE;
}

/* In the functions below, `connect` is the client's CONNECT while that awaits its answer, and else
 * NULL. */
static enum next_action deny(struct proxy_connection *connection,
                             const struct proxy_request *connect,
                             const struct network_verdict *verdict)
{
	if (!connect)
		return turn_away(connection, verdict, SPEECH_NONE);
	respond_denial(connection, connect, HTTP_STATUS_FORBIDDEN, verdict);
	return NEXT_ACTION_CLOSE;
}

static bool establish(struct proxy_connection *connection, const struct proxy_request *connect)
{
	static const char line[] = "HTTP/1.1 200 Connection established\r\n\r\n";
	return !connect || stream_write(connection->client, line, strlen(line),
	                                connection->shared_state->idle_timeout) >= 0;
}

/* Gets leave and an upstream for bytes that pass unread. NEXT_ACTION_KEEP_ALIVE if they may. */
static enum next_action reach(struct proxy_connection *connection,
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
		return apologize(connection, &err);
	if (rc < 0) {
		respond_upstream_failure(connection, connect, &err);
		return NEXT_ACTION_CLOSE;
	}
	return establish(connection, connect) ? NEXT_ACTION_KEEP_ALIVE : NEXT_ACTION_ABORT;
}

static enum next_action relay(struct proxy_connection *connection,
                              const struct proxy_request *connect)
{
	enum next_action next_action = reach(connection, connect);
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

/* A client may name no server. */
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
	if (tls_accept(connection->shared_state->services->tls, connection->client, tunnel.host,
	               clock_steady() + connection->shared_state->idle_timeout, name, &err) < 0)
		return NEXT_ACTION_ABORT;
	if (check_server_name(&tunnel, name, &err) < 0) {
		struct network_verdict verdict =
			connection_make_denial(rule, "malformed", err.text);
		return turn_away(connection, &verdict, SPEECH_HTTP);
	}
	tunnel.tls = true;
	return serve_requests(connection, &tunnel);
}

/* The handshake stays between the client and its server, unless it is for another. */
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
	return turn_away(connection, &verdict, SPEECH_TLS);
}

/* A server that speaks first speaks neither TLS nor HTTP. */
static enum speech listen_to_both(struct proxy_connection *connection)
{
	struct stream_interest interests[] = {
		{ .stream = connection->client, .read = true },
		{ .stream = connection->upstream, .read = true },
	};
	if (stream_wait(interests, ARRAY_SIZE(interests),
	                clock_steady() + connection->shared_state->idle_timeout) < 0)
		return SPEECH_NONE;
	return interests[0].readable ? listen_to(connection->client, 0) : SPEECH_OTHER;
}

/* A secret's host may speak anything, but is dialed only for a client that waits. */
static enum speech listen_for_secret(struct proxy_connection *connection)
{
	enum speech speech = listen_to(connection->client, clock_steady() + GREETING_TIMEOUT);
	if (speech != SPEECH_NONE)
		return speech;
	struct error err;
	struct network_verdict denial;
	if (connection_dial(connection, false, &denial, &err) < 0)
		return SPEECH_OTHER;
	return listen_to_both(connection);
}

/* For an endpoint with no protocol and no secret: all that is checked is whom the client names. */
static enum next_action serve_unjudged(struct proxy_connection *connection,
                                       const struct proxy_request *connect, const char *rule)
{
	struct destination tunnel = connection->destination;
	enum next_action next_action = reach(connection, connect);
	if (next_action != NEXT_ACTION_KEEP_ALIVE)
		return next_action;
	switch (listen_to_both(connection)) {
	case SPEECH_TLS:
		return relay_tls(connection, rule);
	case SPEECH_HTTP:
		return serve_requests(connection, &tunnel);
	case SPEECH_OTHER:
		return relay(connection, NULL);
	default:
		return NEXT_ACTION_ABORT;
	}
}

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
		return serve_unjudged(connection, connect, verdict.rule);

	if (!establish(connection, connect))
		return NEXT_ACTION_ABORT;
	enum speech speech = for_secret ? listen_for_secret(connection)
	                                : listen_to(connection->client,
	                                            clock_steady() + shared_state->idle_timeout);
	if (speech == SPEECH_NONE)
		return NEXT_ACTION_ABORT;
	if (speech == SPEECH_OTHER && for_secret)
		return relay(connection, NULL);
	return speech == SPEECH_TLS ? serve_tls(connection, verdict.rule)
	                            : serve_requests(connection, &tunnel);
}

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
	bool aimed = connection->destination.host[0] != '\0';
	enum next_action next_action =
		aimed ? serve_tunnel(connection, NULL) : serve_proxy_client(connection);
	if (next_action == NEXT_ACTION_CLOSE)
		respond_lingering_close(connection);
}
