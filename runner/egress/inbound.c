/* inbound.c - reads a client's next request, has the rules evaluate it, and refuses it or starts
 * its exchange. */
#include "runner/egress/internal.h"

#include <string.h>

#include "fs/base/clock.h"
#include "runner/egress/half_relay.h"

/* The limit on all the bodies that a job's connections buffer for the rules at one time. */
#define HELD_BYTES_MAX (4 * NETWORK_BODY_MAX)

/* Responds to a request that couldn't be read or inspected. A client that has left or timed out
 * gets no response, and no denial is reported. */
static enum next_action refuse(struct proxy_connection *connection,
                               const struct proxy_request *request, const char *rule,
                               const struct error *err)
{
	if (err->code == EPIPE || err->code == ECONNRESET || err->code == ETIMEDOUT)
		return NEXT_ACTION_ABORT;
	return next_action_after_response(respond_malformed(connection, request, rule, err));
}

int inbound_read_head(struct proxy_connection *connection, struct proxy_request *request,
                      int64_t deadline, struct error *err)
{
	http_message_begin(&request->message, HTTP_MESSAGE_REQUEST);
	int rc = 0;
	while (rc == 0 && request->message.stage == HTTP_MESSAGE_IN_HEAD)
		rc = half_relay_receive(connection->client, &request->message, NULL, deadline, err);
	return rc;
}

bool inbound_receive(struct proxy_connection *connection, const struct destination *tunnel,
                     struct proxy_request *request, enum next_action *out_next_action)
{
	struct error err;
	int rc = inbound_read_head(connection, request,
	                           clock_steady() + connection->shared_state->idle_timeout, &err);
	if (rc == 0) {
		rc = request_parse_destination(request, tunnel, &err);
		connection_set_destination(connection, tunnel ?: &request->destination);
	}
	if (rc == -EPIPE)
		*out_next_action = NEXT_ACTION_CLOSE;
	else if (rc < 0)
		*out_next_action = refuse(connection, request, NULL, &err);
	return rc == 0;
}

/* Reads the whole body into the request. Adds to `*held` what it has counted towards
 * HELD_BYTES_MAX, even when it fails. */
static int buffer_body(struct proxy_connection *connection, struct proxy_request *request,
                       size_t limit, size_t *held, struct error *err)
{
	static const char continue_line[] = "HTTP/1.1 100 Continue\r\n\r\n";
	struct shared_state *shared_state = connection->shared_state;
	struct http_message *message = &request->message;
	int rc = request_check_body(request, err);
	if (rc < 0)
		return rc;
	bool fits = message->length <= limit;
	if (fits && message->stage != HTTP_MESSAGE_DONE &&
	    http_message_has_token(message, "Expect", "100-continue") &&
	    stream_write(connection->client, continue_line, strlen(continue_line),
	                 shared_state->idle_timeout) < 0)
		return error_msg(err, EPIPE, "the client has left");

	while (fits && message->stage != HTTP_MESSAGE_DONE) {
		rc = half_relay_receive(connection->client, message, &request->body,
		                        clock_steady() + shared_state->idle_timeout, err);
		if (rc < 0)
			return rc;
		size_t more = request->body.size - *held;
		*held += more;
		if (atomic_fetch_add(&shared_state->held_bytes, more) + more > HELD_BYTES_MAX)
			return error_msg(
				err, ENOMEM,
				"the job's requests hold more than %d MiB for the rules to read",
				(int)(HELD_BYTES_MAX / MIB));
		fits = request->body.size <= limit;
	}
	if (!fits)
		return error_msg(err, EFBIG,
		                 "the body has more than the %zu bytes that the rules read", limit);
	request->body_buffered = true;
	return 0;
}

static int inspect(struct proxy_connection *connection, struct proxy_request *request, size_t *held,
                   struct error *err)
{
	int rc = request_inspect(request, err);
	if (rc < 0)
		return rc;
	size_t limit = connection_body_limit(connection, request);
	return limit > 0 ? buffer_body(connection, request, limit, held, err) : 0;
}

static enum next_action forward(struct proxy_connection *connection, struct proxy_request *request,
                                enum network_handling handling,
                                const struct network_verdict *verdict)
{
	const struct secrets *secrets =
		handling == NETWORK_OPAQUE ? NULL : connection->shared_state->services->secrets;
	struct error err;
	AUTO_MASK struct mask mask = { 0 };
	AUTO_BUFFER struct buffer head = { 0 };
	int rc = request_write(request, secrets, &mask, &head, &err);
	if (rc == -EACCES) {
		struct network_verdict denial =
			connection_make_denial("secrets", "secret", err.text);
		return next_action_after_response(
			respond_denial(connection, request, HTTP_STATUS_FORBIDDEN, &denial));
	}
	if (rc < 0)
		return refuse(connection, request, verdict->rule, &err);
	if (verdict->action == NETWORK_AUDIT)
		connection_report(connection, request, verdict);
	return exchange_run(connection, request, &head, &mask);
}

static enum next_action authorize_and_forward(struct proxy_connection *connection,
                                              struct proxy_request *request, size_t *held)
{
	enum network_handling handling;
	struct network_verdict verdict =
		connection_authorize(connection, PERMIT_CONNECTION, NULL, &handling);
	if (verdict.action != NETWORK_DENY && handling == NETWORK_INSPECT) {
		struct error err;
		if (inspect(connection, request, held, &err) < 0)
			return refuse(connection, request, verdict.rule, &err);
		verdict = connection_authorize(connection, PERMIT_REQUEST, request, NULL);
	} else if (verdict.action != NETWORK_DENY) {
		verdict = connection_authorize(connection, PERMIT_UNINSPECTED, NULL, NULL);
	}
	if (verdict.action != NETWORK_DENY)
		return forward(connection, request, handling, &verdict);

	/* A connection without a permit may keep no upstream. */
	if (connection_authorize(connection, PERMIT_CONNECTION, NULL, NULL).action == NETWORK_DENY)
		connection_close_upstream(connection);
	return next_action_after_response(
		respond_denial(connection, request, HTTP_STATUS_FORBIDDEN, &verdict));
}

enum next_action inbound_serve(struct proxy_connection *connection, struct proxy_request *request)
{
	size_t held = 0;
	enum next_action next_action = authorize_and_forward(connection, request, &held);
	connection_end_request(connection);
	atomic_fetch_sub(&connection->shared_state->held_bytes, held);
	return next_action;
}
