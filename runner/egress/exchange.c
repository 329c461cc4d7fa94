#include "runner/egress/internal.h"

#include <string.h>

#include "fs/base/clock.h"
#include "runner/egress/half_relay.h"
#include "runner/egress/upstream_proxy.h"

struct exchange {
	struct proxy_connection *connection;
	struct proxy_request *request;
	struct http_message response;
	struct half_relay up, down;
	bool has_secret; /* of the job's, so the response must be one that can be masked */
	bool reused;     /* the upstream has served an earlier request */
	bool heard;      /* it has sent something for this one */
	bool answered;   /* the final response's head is on its way to the client */
	bool closing;    /* which says that nothing follows */
	bool cut_short;  /* the rest of the request isn't waited for */
	bool watching;   /* for the client to leave, once its request is sent */
};

static void exchange_free(struct exchange *exchange)
{
	http_message_free(&exchange->response);
	half_relay_free(&exchange->up);
	half_relay_free(&exchange->down);
}

static void expect_response(struct exchange *exchange)
{
	bool head = exchange->request->message.parser.method == HTTP_HEAD;
	http_message_begin(&exchange->response,
	                   head ? HTTP_MESSAGE_RESPONSE_TO_HEAD : HTTP_MESSAGE_RESPONSE);
}

static bool is_switching(const struct exchange *exchange)
{
	return exchange->response.parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS;
}

static int check_response(const struct exchange *exchange, struct error *err)
{
	const struct http_message *response = &exchange->response;
	if (is_switching(exchange) && !(exchange->request->upgrade &&
	                                http_message_has_token(response, "Upgrade", "websocket")))
		return error_msg(err, EPROTO, "it switches to a protocol that wasn't asked for");
	if (!exchange->has_secret || response->stage == HTTP_MESSAGE_DONE)
		return 0;
	for (struct http_field field = { 0 }; http_message_next_field(response, &field);)
		if (http_field_is(&field, "Content-Encoding") && *field.value &&
		    strcasecmp(field.value, "identity") != 0)
			return error_msg(err, EPROTO,
			                 "it is encoded, so a secret in it couldn't be masked");
	return 0;
}

static int write_response_head(struct exchange *exchange, struct error *err)
{
	const struct http_message *response = &exchange->response;
	struct buffer *out = &exchange->down.out;
	buffer_printf(out, "HTTP/1.1 %u ", response->parser.status_code);
	size_t theirs = out->size;
	buffer_printf(out, "%s\r\n", buffer_text(&response->start));
	for (struct http_field field = { 0 }; http_message_next_field(response, &field);)
		if (!http_message_is_hop_by_hop(response, &field))
			http_message_write_field(out, field.name, field.value);
	if (exchange->down.mask && !out->failed)
		mask_text(exchange->down.mask, out->data + theirs, out->size - theirs);

	if (is_switching(exchange))
		buffer_printf(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
	else if (exchange->closing)
		http_message_write_field(out, "Connection", "close");
	if (response->framing != FRAMING_CHUNKS || exchange->down.chunks)
		http_message_write_framing(out, response->framing, response->length);
	return buffer_printf(out, "\r\n") ? 0 : error_oom(err);
}

static int pass_response_head(struct exchange *exchange, struct error *err)
{
	const struct http_message *asked = &exchange->request->message,
				  *response = &exchange->response;
	bool old_client = asked->parser.http_minor == 0;
	unsigned status = response->parser.status_code;
	int rc = check_response(exchange, err);
	if (rc < 0)
		return rc;
	if (status < HTTP_STATUS_OK && !is_switching(exchange)) {
		rc = old_client ? 0 : write_response_head(exchange, err);
		expect_response(exchange);
		return rc;
	}

	/* A client that is turned down early may or may not send the rest of its body. */
	bool ends = response->framing == FRAMING_CLOSE;
	exchange->cut_short =
		!half_relay_done(&exchange->up) && (status >= HTTP_STATUS_MULTIPLE_CHOICES || ends);
	exchange->closing = old_client || !asked->keep_alive || ends || exchange->cut_short ||
	                    exchange->up.write_closed;
	exchange->down.chunks = response->framing == FRAMING_CHUNKS && !old_client;
	exchange->answered = true;
	return write_response_head(exchange, err);
}

static bool awaits_head(const struct exchange *exchange)
{
	return !exchange->answered && exchange->down.out.size == 0;
}

/* These two return whether anything happened, or a failure. */
static int step_response_head(struct exchange *exchange, struct error *err)
{
	if (!awaits_head(exchange))
		return false;
	int rc = half_relay_receive(exchange->down.from, &exchange->response, NULL, 0, err);
	if (rc == -ETIMEDOUT)
		return false;
	exchange->heard |= rc == 0 || rc == -EPROTO || rc == -EMSGSIZE;
	if (rc == 0 && exchange->response.stage != HTTP_MESSAGE_IN_HEAD)
		rc = pass_response_head(exchange, err);
	return rc < 0 ? rc : true;
}

static bool watches_client(const struct exchange *exchange)
{
	return exchange->watching && half_relay_done(&exchange->up) && !exchange->up.write_closed;
}

/* A client that has stopped sending may have left or may still listen. That is passed on for the
 * upstream to decide, as it would without a proxy. */
static int step_watch(struct exchange *exchange)
{
	if (!watches_client(exchange))
		return false;
	char byte;
	ssize_t size = stream_read(exchange->up.from, &byte, 1, 0);
	if (size == -ETIMEDOUT)
		return false;
	if (size < 0)
		return (int)size;
	exchange->watching = false;
	if (size > 0)
		return stream_unread(exchange->up.from, &byte, 1) < 0 ? -ENOMEM : true;
	stream_shutdown_write(exchange->up.to);
	return true;
}

static int wait_for_either(const struct exchange *exchange, int64_t deadline)
{
	struct stream_interest interests[] = {
		{ .stream = exchange->up.from, .read = watches_client(exchange) },
		{ .stream = exchange->up.to, .read = awaits_head(exchange) },
	};
	half_relay_add_interest(&exchange->up, &interests[0], &interests[1]);
	half_relay_add_interest(&exchange->down, &interests[1], &interests[0]);
	return stream_wait(interests, ARRAY_SIZE(interests), deadline);
}

static bool is_over(const struct exchange *exchange)
{
	return exchange->answered && half_relay_done(&exchange->down) &&
	       (half_relay_done(&exchange->up) || exchange->cut_short ||
	        exchange->down.fault.code != 0);
}

static bool may_answer(const struct exchange *exchange)
{
	return awaits_head(exchange) && !exchange->down.write_closed;
}

static enum next_action fail_upstream(struct exchange *exchange, struct error *err)
{
	struct proxy_connection *connection = exchange->connection;
	connection_close_upstream(connection);
	/* The upstream gave up a kept connection just as it was used. Clients know that from
	 * servers, and try again where it is safe; a 502 would keep them from it. */
	bool stale = exchange->reused && !exchange->heard && err->code != ETIMEDOUT;
	if (stale || !may_answer(exchange))
		return NEXT_ACTION_ABORT;
	error_prepend(err, "no usable response from %s:%u", connection->destination.host,
	              connection->destination.port);
	return respond_upstream_failure(connection, exchange->request, err) ? NEXT_ACTION_KEEP_ALIVE
	                                                                    : NEXT_ACTION_CLOSE;
}

static enum next_action fail_client(struct exchange *exchange)
{
	connection_close_upstream(exchange->connection);
	if (exchange->up.fault.code != EPROTO || !may_answer(exchange))
		return NEXT_ACTION_ABORT;
	respond_malformed(exchange->connection, exchange->request, NULL, &exchange->up.fault);
	return NEXT_ACTION_CLOSE;
}

static enum next_action conclude(struct exchange *exchange)
{
	struct proxy_connection *connection = exchange->connection;
	if (exchange->down.write_closed || exchange->down.fault.code != 0)
		return NEXT_ACTION_ABORT;
	if (is_switching(exchange)) {
		half_relay_run_pair(connection->client, connection->upstream, exchange->down.mask,
		                    connection->shared_state->idle_timeout);
		return NEXT_ACTION_ABORT;
	}
	if (exchange->closing || exchange->up.write_closed)
		return NEXT_ACTION_CLOSE;
	if (!exchange->response.keep_alive || request_closes_upstream(exchange->request))
		connection_close_upstream(connection);
	return NEXT_ACTION_KEEP_ALIVE;
}

static enum next_action carry(struct exchange *exchange)
{
	struct error err;
	int64_t idle = exchange->connection->shared_state->idle_timeout,
		deadline = clock_steady() + idle;
	for (;;) {
		bool moved = half_relay_step(&exchange->up);
		if (exchange->up.fault.code != 0)
			return fail_client(exchange);
		int head = step_response_head(exchange, &err);
		if (head < 0)
			return fail_upstream(exchange, &err);
		moved |= half_relay_step(&exchange->down);
		if (exchange->down.write_closed || is_over(exchange))
			return conclude(exchange);
		int watch = moved || head ? false : step_watch(exchange);
		if (watch < 0)
			return NEXT_ACTION_ABORT;

		if (moved || head || watch) {
			deadline = clock_steady() + idle;
		} else if (wait_for_either(exchange, deadline) < 0) {
			error_describe(&err, ETIMEDOUT, false, "nothing passed for %lld seconds",
			               (long long)(idle / SECOND));
			return fail_upstream(exchange, &err);
		}
	}
}

/* An upstream with something to say between requests has closed, or is out of step. */
static bool is_reusable(struct stream *upstream)
{
	char byte;
	return upstream && stream_read(upstream, &byte, 1, 0) == -ETIMEDOUT;
}

/* Whether a request would cross the Internet in plain HTTP although its port doesn't call for
 * that. Behind the daemon's own proxy, an address that is unknown here may be a public one. */
static bool is_exposed(const struct proxy_connection *connection)
{
	struct in6_addr address;
	if (connection->destination.tls || connection->destination.port == HTTP_PORT)
		return false;
	if (address_from_socket((const struct sockaddr *)&connection->address, &address))
		return address_scope(&address) == ADDRESS_PUBLIC;
	return connection->upstream_proxy_headers != NULL;
}

static enum next_action refuse_exposed_secret(struct proxy_connection *connection,
                                              const struct proxy_request *request)
{
	struct network_verdict denial = connection_make_denial(
		"secrets", "secret",
		"a secret isn't sent to a public address without TLS, except to port 80");
	return respond_denial(connection, request, HTTP_STATUS_FORBIDDEN, &denial)
	               ? NEXT_ACTION_KEEP_ALIVE
	               : NEXT_ACTION_CLOSE;
}

enum next_action exchange_run(struct proxy_connection *connection, struct proxy_request *request,
                              struct buffer *head, struct mask *mask)
{
	CLEANUP(exchange_free)
	struct exchange exchange = {
		.connection = connection,
		.request = request,
		.up = { .message = &request->message,
		        .out = *head,
		        .chunks = request->message.framing == FRAMING_CHUNKS },
		.down = { .message = &exchange.response },
		.has_secret = mask_active(mask),
		.reused = is_reusable(connection->upstream),
		.watching = true,
	};
	*head = (struct buffer){ 0 };

	if (!exchange.reused) {
		struct error err;
		struct network_verdict denial;
		connection_close_upstream(connection);
		int rc = connection_dial(connection, true, &denial, &err);
		if (rc < 0) {
			bool again = rc == -EACCES
			                     ? respond_denial(connection, request,
			                                      HTTP_STATUS_FORBIDDEN, &denial)
			                     : respond_upstream_failure(connection, request, &err);
			return again ? NEXT_ACTION_KEEP_ALIVE : NEXT_ACTION_CLOSE;
		}
	}
	if (exchange.has_secret && is_exposed(connection))
		return refuse_exposed_secret(connection, request);
	if (connection->upstream_proxy_headers &&
	    !(request_to_absolute_form(request, connection->upstream_proxy_headers,
	                               &exchange.up.out) &&
	      upstream_proxy_mask_credentials(connection->upstream_proxy_headers, mask)))
		return NEXT_ACTION_ABORT;
	exchange.down.mask = mask_active(mask) ? mask : NULL;
	exchange.up.from = exchange.down.to = connection->client;
	exchange.up.to = exchange.down.from = connection->upstream;
	expect_response(&exchange);
	return carry(&exchange);
}
