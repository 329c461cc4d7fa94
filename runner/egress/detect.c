#include "runner/egress/internal.h"

#include <string.h>

#include "fs/base/clock.h"
#include "runner/egress/tls.h"
#include "runner/egress/half_relay.h"

/* A client that has said nothing for this long may be waiting for its server to speak first. */
#define GREETING_PATIENCE (250 * MILLISECOND)
/* How long a client that was denied may take to get to where it can be told. */
#define DENIAL_PATIENCE (2 * SECOND)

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
	return message_may_be_request(bytes, (size_t)size) ? SPEECH_HTTP : SPEECH_OTHER;
}

/* For a client that expects its server: waits for its request, so that it takes what follows for
 * the answer. False if it can't be answered. */
static bool hear_out(struct connection *connection, struct request *request, enum speech speech)
{
	struct error err;
	char name[TLS_NAME_SIZE];
	int64_t deadline = clock_steady() + DENIAL_PATIENCE;
	if (speech == SPEECH_NONE)
		speech = listen_to(connection->client, deadline);
	if (speech == SPEECH_NONE || speech == SPEECH_OTHER)
		return false;
	if (speech == SPEECH_TLS &&
	    tls_accept(connection->commons->services->tls, connection->client,
	               connection->place.host, deadline, name, &err) < 0)
		return false;
	return admission_read_head(connection, request, deadline, &err) == 0;
}

/* `speech` is what the client is known to speak from here on. */
static enum sequel turn_away(struct connection *connection, const struct network_verdict *verdict,
                             enum speech speech)
{
	AUTO_REQUEST struct request request = { 0 };
	connection_report(connection, NULL, verdict);
	if (!hear_out(connection, &request, speech))
		return SEQUEL_BREAK;
	request.message.keep_alive = false;
	answer_verdict(connection, &request, HTTP_STATUS_FORBIDDEN, verdict);
	return SEQUEL_CLOSE;
}

static enum sequel apologize(struct connection *connection, const struct error *err)
{
	AUTO_REQUEST struct request request = { 0 };
	if (!hear_out(connection, &request, SPEECH_NONE))
		return SEQUEL_BREAK;
	request.message.keep_alive = false;
	answer_failure(connection, &request, err);
	return SEQUEL_CLOSE;
}

/* In the functions below, `connect` is the client's CONNECT while that awaits its answer, and else
 * NULL. */
static enum sequel deny(struct connection *connection, const struct request *connect,
                        const struct network_verdict *verdict)
{
	if (!connect)
		return turn_away(connection, verdict, SPEECH_NONE);
	answer_denial(connection, connect, HTTP_STATUS_FORBIDDEN, verdict);
	return SEQUEL_CLOSE;
}

static bool establish(struct connection *connection, const struct request *connect)
{
	static const char line[] = "HTTP/1.1 200 Connection established\r\n\r\n";
	return !connect ||
	       stream_write(connection->client, line, strlen(line), connection->commons->idle) >= 0;
}

/* Gets leave and an upstream for bytes that pass unread. SEQUEL_NEXT if they may. */
static enum sequel reach(struct connection *connection, const struct request *connect)
{
	struct network_verdict verdict = connection_claim(connection, CLAIM_UNREAD, NULL, NULL);
	if (verdict.action == NETWORK_DENY)
		return deny(connection, connect, &verdict);

	struct error err;
	int rc = connection->upstream ? 0 : connection_dial(connection, false, &verdict, &err);
	if (rc == -EACCES)
		return deny(connection, connect, &verdict);
	if (rc < 0 && !connect)
		return apologize(connection, &err);
	if (rc < 0) {
		answer_failure(connection, connect, &err);
		return SEQUEL_CLOSE;
	}
	return establish(connection, connect) ? SEQUEL_NEXT : SEQUEL_BREAK;
}

static enum sequel relay(struct connection *connection, const struct request *connect)
{
	enum sequel sequel = reach(connection, connect);
	if (sequel != SEQUEL_NEXT)
		return sequel;
	leg_relay(connection->client, connection->upstream, NULL, connection->commons->idle);
	return SEQUEL_BREAK;
}

static enum sequel serve_requests(struct connection *connection, const struct place *tunnel)
{
	enum sequel sequel = SEQUEL_NEXT;
	while (sequel == SEQUEL_NEXT) {
		AUTO_REQUEST struct request request = { 0 };
		if (admission_receive(connection, tunnel, &request, &sequel))
			sequel = admission_serve(connection, &request);
	}
	return sequel;
}

/* A client may name no server. */
static int check_server_name(const struct place *tunnel, const char *name, struct error *err)
{
	char host[HOST_SIZE] = "";
	if (!*name || (host_normalize(name, host, NULL) == 0 && strcmp(host, tunnel->host) == 0))
		return 0;
	return error_say(err, EACCES, "the TLS server name is %s, but the connection leads to %s",
	                 *host ? host : "no host's", tunnel->host);
}

static enum sequel serve_tls(struct connection *connection, const char *rule)
{
	struct place tunnel = connection->place;
	struct error err;
	char name[TLS_NAME_SIZE];
	if (tls_accept(connection->commons->services->tls, connection->client, tunnel.host,
	               clock_steady() + connection->commons->idle, name, &err) < 0)
		return SEQUEL_BREAK;
	if (check_server_name(&tunnel, name, &err) < 0) {
		struct network_verdict verdict = connection_denial(rule, "malformed", err.text);
		return turn_away(connection, &verdict, SPEECH_HTTP);
	}
	tunnel.tls = true;
	return serve_requests(connection, &tunnel);
}

/* The handshake stays between the client and its server, unless it is for another. */
static enum sequel relay_tls(struct connection *connection, const char *rule)
{
	struct error err;
	char name[TLS_NAME_SIZE];
	int rc = hello_peek(connection->client, clock_steady() + connection->commons->idle, name);
	if (rc == 0)
		rc = check_server_name(&connection->place, name, &err);
	else if (rc == -EPROTO)
		error_describe(&err, EPROTO, false,
		               "the TLS greeting can't be read; other bytes need protocol: tcp");
	else
		return SEQUEL_BREAK;
	if (rc == 0)
		return relay(connection, NULL);
	connection_hang_up(connection);
	struct network_verdict verdict = connection_denial(rule, "malformed", err.text);
	return turn_away(connection, &verdict, SPEECH_TLS);
}

/* A server that speaks first speaks neither TLS nor HTTP. */
static enum speech listen_to_both(struct connection *connection)
{
	struct stream_wish wishes[] = {
		{ .stream = connection->client, .read = true },
		{ .stream = connection->upstream, .read = true },
	};
	if (stream_wait(wishes, ARRAY_SIZE(wishes), clock_steady() + connection->commons->idle) < 0)
		return SPEECH_NONE;
	return wishes[0].readable ? listen_to(connection->client, 0) : SPEECH_OTHER;
}

/* A secret's host may speak anything, but is dialed only for a client that waits. */
static enum speech listen_for_secret(struct connection *connection)
{
	enum speech speech = listen_to(connection->client, clock_steady() + GREETING_PATIENCE);
	if (speech != SPEECH_NONE)
		return speech;
	struct error err;
	struct network_verdict denial;
	if (connection_dial(connection, false, &denial, &err) < 0)
		return SPEECH_OTHER;
	return listen_to_both(connection);
}

/* For an endpoint with no protocol and no secret: all that is checked is whom the client names. */
static enum sequel serve_unjudged(struct connection *connection, const struct request *connect,
                                  const char *rule)
{
	struct place tunnel = connection->place;
	enum sequel sequel = reach(connection, connect);
	if (sequel != SEQUEL_NEXT)
		return sequel;
	switch (listen_to_both(connection)) {
	case SPEECH_TLS:
		return relay_tls(connection, rule);
	case SPEECH_HTTP:
		return serve_requests(connection, &tunnel);
	case SPEECH_OTHER:
		return relay(connection, NULL);
	default:
		return SEQUEL_BREAK;
	}
}

static enum sequel serve_tunnel(struct connection *connection, const struct request *connect)
{
	const struct commons *commons = connection->commons;
	struct place tunnel = connection->place;
	enum network_handling handling;
	struct network_verdict verdict = connection_claim(connection, CLAIM_PLACE, NULL, &handling);
	if (verdict.action == NETWORK_DENY)
		return deny(connection, connect, &verdict);
	bool for_secret = handling == NETWORK_RELAY &&
	                  secrets_bound_to(commons->services->secrets, tunnel.host);
	if (handling == NETWORK_OPAQUE)
		return relay(connection, connect);
	if (handling == NETWORK_RELAY && !for_secret)
		return serve_unjudged(connection, connect, verdict.rule);

	if (!establish(connection, connect))
		return SEQUEL_BREAK;
	enum speech speech =
		for_secret ? listen_for_secret(connection)
			   : listen_to(connection->client, clock_steady() + commons->idle);
	if (speech == SPEECH_NONE)
		return SEQUEL_BREAK;
	if (speech == SPEECH_OTHER && for_secret)
		return relay(connection, NULL);
	return speech == SPEECH_TLS ? serve_tls(connection, verdict.rule)
	                            : serve_requests(connection, &tunnel);
}

static enum sequel serve_proxy_client(struct connection *connection)
{
	enum sequel sequel = SEQUEL_NEXT;
	while (sequel == SEQUEL_NEXT) {
		AUTO_REQUEST struct request request = { 0 };
		if (!admission_receive(connection, NULL, &request, &sequel))
			continue;
		if (request.message.parser.method == HTTP_CONNECT) {
			connection_hang_up(connection);
			return serve_tunnel(connection, &request);
		}
		sequel = admission_serve(connection, &request);
	}
	return sequel;
}

void triage_serve(struct connection *connection)
{
	bool aimed = connection->place.host[0] != '\0';
	enum sequel sequel =
		aimed ? serve_tunnel(connection, NULL) : serve_proxy_client(connection);
	if (sequel == SEQUEL_CLOSE)
		answer_no_more(connection);
}
