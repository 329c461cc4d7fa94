/* respond.c - the responses that the proxy makes itself. */
#include "runner/egress/internal.h"

#include "fs/base/clock.h"
#include "fs/base/text.h"

#define LINGER_IDLE_TIMEOUT (2 * SECOND)
#define LINGER_MAX (30 * SECOND)

#define HTTP2_REASON                                                                               \
	"the client speaks HTTP/2, as gRPC does, and only HTTP/1 can be inspected: grant the "     \
	"endpoint with 'tls: skip', and no rules or secrets"

/* Two types of frame and an error code, from RFC 9113. */
enum {
	HTTP2_SETTINGS = 0x4,
	HTTP2_GOAWAY = 0x7,
	HTTP2_HTTP_1_1_REQUIRED = 0xd,
};

static const char *reason_phrase(llhttp_status_t status)
{
	switch (status) {
	case HTTP_STATUS_FORBIDDEN:
		return "Forbidden";
	case HTTP_STATUS_PAYLOAD_TOO_LARGE:
		return "Payload Too Large";
	case HTTP_STATUS_URI_TOO_LONG:
		return "URI Too Long";
	case HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE:
		return "Request Header Fields Too Large";
	case HTTP_STATUS_BAD_GATEWAY:
		return "Bad Gateway";
	case HTTP_STATUS_SERVICE_UNAVAILABLE:
		return "Service Unavailable";
	case HTTP_STATUS_GATEWAY_TIMEOUT:
		return "Gateway Timeout";
	default:
		return "Bad Request";
	}
}

static bool send_response(struct proxy_connection *connection, const struct proxy_request *request,
                          llhttp_status_t status, const char *reason)
{
	const struct http_message *message = request ? &request->message : NULL;
	bool has_head = message && message->stage != HTTP_MESSAGE_IN_HEAD;
	bool keep_alive = has_head && message->stage == HTTP_MESSAGE_DONE && message->keep_alive &&
	                  message->parser.http_minor > 0 &&
	                  message->parser.method != HTTP_CONNECT &&
	                  status != HTTP_STATUS_BAD_REQUEST;

	AUTO_BUFFER struct buffer line = { 0 };
	AUTO_BUFFER struct buffer out = { 0 };
	buffer_printf(&line, "jobfs: ");
	text_for_terminal(&line, reason);
	buffer_printf(&out, "HTTP/1.1 %d %s (%s)\r\n", status, reason_phrase(status),
	              buffer_text(&line));
	http_message_write_field(&out, "Content-Type", "text/plain; charset=utf-8");
	http_message_write_framing(&out, FRAMING_LENGTH, line.size + 1);
	if (!keep_alive)
		http_message_write_field(&out, "Connection", "close");
	buffer_printf(&out, "\r\n");
	if (!has_head || message->parser.method != HTTP_HEAD)
		buffer_printf(&out, "%s\n", buffer_text(&line));
	return !out.failed &&
	       stream_write(connection->client, out.data, out.size,
	                    connection->shared_state->idle_timeout) >= 0 &&
	       keep_alive;
}

bool respond_verdict(struct proxy_connection *connection, const struct proxy_request *request,
                     llhttp_status_t status, const struct network_verdict *verdict)
{
	AUTO_BUFFER struct buffer reason = { 0 };
	buffer_printf(&reason, "denied by %s: %s", verdict->rule, verdict->reason);
	return send_response(connection, request, status, buffer_text(&reason));
}

bool respond_denial(struct proxy_connection *connection, const struct proxy_request *request,
                    llhttp_status_t status, const struct network_verdict *verdict)
{
	connection_report(connection, request, verdict);
	return respond_verdict(connection, request, status, verdict);
}

static llhttp_status_t status_for(int code)
{
	switch (code) {
	case EACCES:
		return HTTP_STATUS_FORBIDDEN;
	case EFBIG:
		return HTTP_STATUS_PAYLOAD_TOO_LARGE;
	case ENAMETOOLONG:
		return HTTP_STATUS_URI_TOO_LONG;
	case EMSGSIZE:
		return HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE;
	case ENOMEM:
		return HTTP_STATUS_SERVICE_UNAVAILABLE;
	default:
		return HTTP_STATUS_BAD_REQUEST;
	}
}

bool respond_malformed(struct proxy_connection *connection, const struct proxy_request *request,
                       const char *rule, const struct error *err)
{
	const char *cause = err->code == ENOMEM ? "limit" : "malformed";
	struct network_verdict verdict = connection_make_denial(rule, cause, err->text);
	return respond_denial(connection, request, status_for(err->code), &verdict);
}

bool respond_upstream_failure(struct proxy_connection *connection,
                              const struct proxy_request *request, const struct error *err)
{
	return send_response(connection, request,
	                     err->code == ETIMEDOUT ? HTTP_STATUS_GATEWAY_TIMEOUT
	                                            : HTTP_STATUS_BAD_GATEWAY,
	                     err->text);
}

/* A server's first frame must be SETTINGS. GOAWAY's debug data is what gRPC's clients show. */
void respond_http2_denial(struct proxy_connection *connection, const char *rule)
{
	struct network_verdict verdict = connection_make_denial(rule, "http2", HTTP2_REASON);
	connection_report(connection, NULL, &verdict);

	static const char text[] = "jobfs: " HTTP2_REASON;
	static const struct {
		uint8_t settings[9], goaway[9], last_stream[4], error_code[4];
	} frames = {
		.settings = { [3] = HTTP2_SETTINGS },
		.goaway = { [2] = 8 + sizeof(text) - 1, [3] = HTTP2_GOAWAY },
		.error_code = { [3] = HTTP2_HTTP_1_1_REQUIRED },
	};
	AUTO_BUFFER struct buffer out = { 0 };
	if (buffer_append(&out, &frames, sizeof(frames)) && buffer_printf(&out, "%s", text))
		IGNORE_RESULT(stream_write(connection->client, out.data, out.size,
		                           connection->shared_state->idle_timeout));
}

void respond_lingering_close(struct proxy_connection *connection)
{
	connection_set_destination(connection, &connection->destination);
	connection_close_upstream(connection);
	stream_shutdown_write(connection->client);
	char bytes[65536];
	int64_t end = clock_steady() + LINGER_MAX;
	for (int64_t now = clock_steady(); now < end; now = clock_steady())
		if (stream_read(connection->client, bytes, sizeof bytes,
		                now + LINGER_IDLE_TIMEOUT) <= 0)
			break;
}
