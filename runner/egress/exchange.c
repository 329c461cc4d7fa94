/* exchange.c - sends one allowed request upstream while it passes the response back. */
#include "runner/egress/internal.h"

#include <string.h>

#include "fs/base/clock.h"
#include "runner/egress/half_relay.h"
#include "runner/egress/upstream_proxy.h"

struct proxy_exchange {
	struct proxy_connection *connection;
	struct proxy_request *request;
	struct http_message response;
	struct half_relay up, down;
	struct byte_range range;
	struct body_part part; /* `down` points to it if the response is to the widened range */
	bool has_secret;       /* the request has one, so the response must be maskable */
	bool reused;           /* the upstream has served an earlier request */
	bool received;         /* the upstream has sent something for this request */
	bool responded;        /* the final response's head is on its way to the client */
	bool closing;          /* that head says that the connection closes */
	bool cut_short;        /* the rest of the request isn't waited for */
	bool watching;         /* the client is watched for EOF after its request */
};

static void exchange_free(struct proxy_exchange *exchange)
{
	http_message_free(&exchange->response);
	half_relay_free(&exchange->up);
	half_relay_free(&exchange->down);
}

static void expect_response(struct proxy_exchange *exchange)
{
	bool head = exchange->request->message.parser.method == HTTP_HEAD;
	http_message_begin(&exchange->response,
	                   head ? HTTP_MESSAGE_RESPONSE_TO_HEAD : HTTP_MESSAGE_RESPONSE);
}

static bool is_switching(const struct proxy_exchange *exchange)
{
	return exchange->response.parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS;
}

static int check_response(const struct proxy_exchange *exchange, struct error *err)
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

/* A server may cut its response by a header or a parameter that the proxy doesn't know. */
static bool is_partial_with_secret(const struct proxy_exchange *exchange)
{
	const struct http_message *response = &exchange->response;
	if (exchange->range.is_set && response->parser.status_code == HTTP_STATUS_PARTIAL_CONTENT)
		return true;
	return exchange->has_secret && response->stage != HTTP_MESSAGE_DONE &&
	       byte_range_is_in_response(response);
}

/* Whether the header describes the body as the upstream sent it, margins included. */
static bool describes_widened_range(const struct http_field *field)
{
	return http_field_is(field, "Content-Range") || http_field_is(field, "Content-Digest") ||
	       http_field_is(field, "Content-MD5");
}

static int write_response_head(struct proxy_exchange *exchange, struct error *err)
{
	const struct http_message *response = &exchange->response;
	struct buffer *out = &exchange->down.out;
	const struct body_part *part = exchange->down.part;
	bool is_past_end = part && part->size == 0;
	buffer_printf(out, "HTTP/1.1 %u ",
	              is_past_end ? HTTP_STATUS_RANGE_NOT_SATISFIABLE
	                          : response->parser.status_code);
	size_t upstream_text_start = out->size;
	buffer_printf(out, "%s\r\n",
	              is_past_end ? "Range Not Satisfiable" : buffer_text(&response->start));
	for (struct http_field field = { 0 }; http_message_next_field(response, &field);)
		if (!http_message_is_hop_by_hop(response, &field) &&
		    !(part && describes_widened_range(&field)))
			http_message_write_field(out, field.name, field.value);
	if (exchange->down.mask && !out->failed)
		mask_text(exchange->down.mask, out->data + upstream_text_start,
		          out->size - upstream_text_start);

	if (is_switching(exchange))
		buffer_printf(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
	else if (exchange->closing)
		http_message_write_field(out, "Connection", "close");
	if (part) {
		http_message_write_field(out, "Content-Range", part->content_range);
		http_message_write_framing(out, FRAMING_LENGTH, part->size);
	} else if (response->framing != FRAMING_CHUNKS || exchange->down.chunks) {
		http_message_write_framing(out, response->framing, response->length);
	}
	return buffer_printf(out, "\r\n") ? 0 : error_oom(err);
}

static int pass_response_head(struct proxy_exchange *exchange, struct error *err)
{
	const struct http_message *request_message = &exchange->request->message,
				  *response = &exchange->response;
	bool is_http_1_0 = request_message->parser.http_minor == 0;
	unsigned status = response->parser.status_code;
	int rc = check_response(exchange, err);
	if (rc < 0)
		return rc;
	if (status < HTTP_STATUS_OK && !is_switching(exchange)) {
		rc = is_http_1_0 ? 0 : write_response_head(exchange, err);
		expect_response(exchange);
		return rc;
	}

	if (is_partial_with_secret(exchange)) {
		rc = byte_range_find_part(&exchange->range, response, &exchange->part, err);
		if (rc < 0)
			return rc;
		exchange->down.part = &exchange->part;
	}

	/* A client whose request is refused early may or may not send the rest of its body. */
	bool ends_by_close = response->framing == FRAMING_CLOSE;
	exchange->cut_short = !half_relay_done(&exchange->up) &&
	                      (status >= HTTP_STATUS_MULTIPLE_CHOICES || ends_by_close);
	exchange->closing = is_http_1_0 || !request_message->keep_alive || ends_by_close ||
	                    exchange->cut_short || exchange->up.write_closed;
	exchange->down.chunks =
		response->framing == FRAMING_CHUNKS && !is_http_1_0 && !exchange->down.part;
	exchange->responded = true;
	return write_response_head(exchange, err);
}

static bool awaits_head(const struct proxy_exchange *exchange)
{
	return !exchange->responded && exchange->down.out.size == 0;
}

/* This and step_watch() return 1 if they made progress, 0 if not, or a negative errno. */
static int step_response_head(struct proxy_exchange *exchange, struct error *err)
{
	if (!awaits_head(exchange))
		return false;
	int rc = half_relay_receive(exchange->down.from, &exchange->response, NULL, 0, err);
	if (rc == -ETIMEDOUT)
		return false;
	exchange->received |= rc == 0 || rc == -EPROTO || rc == -EMSGSIZE;
	if (rc == 0 && exchange->response.stage != HTTP_MESSAGE_IN_HEAD)
		rc = pass_response_head(exchange, err);
	return rc < 0 ? rc : true;
}

static bool watches_client(const struct proxy_exchange *exchange)
{
	return exchange->watching && half_relay_done(&exchange->up) && !exchange->up.write_closed;
}

/* A client that has shut down its side may have left, or may still be reading. The shutdown is
 * passed on for the upstream to decide, as it would without a proxy. */
static int step_watch(struct proxy_exchange *exchange)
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

static int wait_for_either(const struct proxy_exchange *exchange, int64_t deadline)
{
	struct stream_interest interests[] = {
		{ .stream = exchange->up.from, .read = watches_client(exchange) },
		{ .stream = exchange->up.to, .read = awaits_head(exchange) },
	};
	half_relay_add_interest(&exchange->up, &interests[0], &interests[1]);
	half_relay_add_interest(&exchange->down, &interests[1], &interests[0]);
	return stream_wait(interests, ARRAY_SIZE(interests), deadline);
}

static bool is_over(const struct proxy_exchange *exchange)
{
	return exchange->responded && half_relay_done(&exchange->down) &&
	       (half_relay_done(&exchange->up) || exchange->cut_short ||
	        exchange->down.fault.code != 0);
}

static bool may_respond(const struct proxy_exchange *exchange)
{
	return awaits_head(exchange) && !exchange->down.write_closed;
}

static enum next_action fail_upstream(struct proxy_exchange *exchange, struct error *err)
{
	struct proxy_connection *connection = exchange->connection;
	connection_close_upstream(connection);
	/* The upstream closed a kept-alive connection just as it was reused. Clients expect that of
	 * servers, and retry where it is safe. A 502 would stop them from retrying. */
	bool stale = exchange->reused && !exchange->received && err->code != ETIMEDOUT;
	if (stale || !may_respond(exchange))
		return NEXT_ACTION_ABORT;
	error_prepend(err, "no usable response from %s:%u", connection->destination.host,
	              connection->destination.port);
	return next_action_after_response(
		respond_upstream_failure(connection, exchange->request, err));
}

static enum next_action fail_client(struct proxy_exchange *exchange)
{
	connection_close_upstream(exchange->connection);
	if (exchange->up.fault.code != EPROTO || !may_respond(exchange))
		return NEXT_ACTION_ABORT;
	respond_malformed(exchange->connection, exchange->request, NULL, &exchange->up.fault);
	return NEXT_ACTION_CLOSE;
}

static enum next_action finish_exchange(struct proxy_exchange *exchange)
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

static enum next_action relay_exchange(struct proxy_exchange *exchange)
{
	struct error err;
	int64_t idle = exchange->connection->shared_state->idle_timeout,
		deadline = clock_steady() + idle;
	for (;;) {
		bool progressed = half_relay_step(&exchange->up);
		if (exchange->up.fault.code != 0)
			return fail_client(exchange);
		int head = step_response_head(exchange, &err);
		if (head < 0)
			return fail_upstream(exchange, &err);
		progressed |= half_relay_step(&exchange->down);
		if (exchange->down.write_closed || is_over(exchange))
			return finish_exchange(exchange);
		int watch = progressed || head ? false : step_watch(exchange);
		if (watch < 0)
			return NEXT_ACTION_ABORT;

		if (progressed || head || watch) {
			deadline = clock_steady() + idle;
		} else if (wait_for_either(exchange, deadline) < 0) {
			error_describe(&err, ETIMEDOUT, false, "nothing passed for %lld seconds",
			               (long long)(idle / SECOND));
			return fail_upstream(exchange, &err);
		}
	}
}

/* An upstream that is readable between requests has closed, or is out of step. */
static bool is_reusable(struct stream *upstream)
{
	char byte;
	return upstream && stream_read(upstream, &byte, 1, 0) == -ETIMEDOUT;
}

/* Whether a request would cross the Internet in plain HTTP to another port than 80. Behind the
 * daemon's upstream proxy, an address that is unknown here may be a public one. */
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
	return next_action_after_response(
		respond_denial(connection, request, HTTP_STATUS_FORBIDDEN, &denial));
}

static enum next_action respond_dial_failure(struct proxy_connection *connection,
                                             const struct proxy_request *request, int rc,
                                             const struct network_verdict *denial,
                                             const struct error *err)
{
	if (rc == -EACCES)
		return next_action_after_response(
			respond_denial(connection, request, HTTP_STATUS_FORBIDDEN, denial));
	return next_action_after_response(respond_upstream_failure(connection, request, err));
}

enum next_action exchange_run(struct proxy_connection *connection, struct proxy_request *request,
                              struct buffer *head, struct mask *mask)
{
	assert(connection->permit == PERMIT_REQUEST || connection->permit == PERMIT_UNINSPECTED);
	CLEANUP(exchange_free)
	struct proxy_exchange exchange = {
		.connection = connection,
		.request = request,
		.up = { .message = &request->message,
		        .out = *head,
		        .chunks = request->message.framing == FRAMING_CHUNKS },
		.down = { .message = &exchange.response },
		.range = byte_range_of(&request->message, mask),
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
		if (rc < 0)
			return respond_dial_failure(connection, request, rc, &denial, &err);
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
	return relay_exchange(&exchange);
}
