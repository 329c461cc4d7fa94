#include "runner/egress/request.h"

#include <stdlib.h>
#include <string.h>

#include "fs/base/text.h"
#include "runner/egress/byte_range.h"

enum {
	SWAPPED_HEAD_MAX = 4 * HTTP_MESSAGE_HEAD_MAX, /* a value may be 700 times its placeholder */
};

/* Headers by which common frameworks let a request stand for another. */
static const char *const method_overrides[] = { "X-HTTP-Method-Override", "X-HTTP-Method",
	                                        "X-Method-Override" };
static const char *const path_overrides[] = { "X-Original-URL", "X-Rewrite-URL" };

void request_free(struct proxy_request *request)
{
	http_message_free(&request->message);
	buffer_free(&request->path);
	buffer_free(&request->body);
}

/* Parses "host", "host:port" or "[address]:port". The port is 0 where there is none. */
static int parse_authority(const char *text, size_t size, struct destination *destination,
                           struct error *err)
{
	char copy[HOST_SIZE + sizeof "[.]:65535"];
	if (size >= sizeof copy)
		return error_msg(err, EINVAL, "the host's name is too long");
	*(char *)mempcpy(copy, text, size) = '\0';

	char *host = copy, *rest = copy + strcspn(copy, ":");
	if (*host == '[' && strchr(host, ']')) {
		rest = strchr(++host, ']');
		*rest++ = '\0';
	}
	unsigned long port = 0;
	if (*rest) {
		if (*rest == ':' && strspn(rest + 1, "0123456789") == strlen(rest + 1))
			port = strtoul(rest + 1, NULL, 10);
		if (port == 0 || port > UINT16_MAX)
			return error_msg(err, EINVAL,
			                 "the host isn't followed by a port from 1 to 65535");
		*rest = '\0';
	}
	/* The error of host_normalize() would quote the text, which may hold a password. */
	if (host_normalize(host, destination->host, NULL) < 0)
		return error_msg(err, EINVAL, "the host is neither a name nor an address");
	destination->port = (uint16_t)port;
	return 0;
}

static uint16_t default_port(const struct destination *destination)
{
	return destination->tls ? HTTPS_PORT : HTTP_PORT;
}

static int parse_connect_target(struct proxy_request *request, const struct destination *tunnel,
                                struct error *err)
{
	const struct buffer *target = &request->message.start;
	if (tunnel)
		return error_msg(err, EACCES,
		                 "CONNECT isn't allowed inside a connection to a host");
	if (http_message_has_body(&request->message))
		return error_msg(err, EINVAL, "CONNECT has a body");
	int rc = parse_authority(buffer_text(target), target->size, &request->destination, err);
	if (rc == 0 && request->destination.port == 0)
		return error_msg(err, EINVAL, "CONNECT names no port");
	return rc;
}

static int parse_absolute_url(struct proxy_request *request, const char *url,
                              const struct destination *tunnel, struct error *err)
{
	struct destination named = { .tls = text_starts_any_case(url, "https://") };
	if (!named.tls && !text_starts_any_case(url, "http://"))
		return error_msg(err, EINVAL, "the target isn't %san http or https URL",
		                 tunnel ? "a path or " : "");
	const char *authority = strchr(url, '/') + 2;
	const char *path = authority + strcspn(authority, "/?#");
	int rc = parse_authority(authority, (size_t)(path - authority), &named, err);
	if (rc < 0)
		return rc;
	if (named.port == 0)
		named.port = default_port(&named);
	if (tunnel && (strcmp(named.host, tunnel->host) != 0 || named.port != tunnel->port ||
	               named.tls != tunnel->tls))
		return error_msg(err, EACCES,
		                 "the request's URL is not for %s:%u, where its connection leads",
		                 tunnel->host, tunnel->port);
	request->destination = named;
	buffer_printf(&request->path, "%s%s", *path == '/' ? "" : "/", path);
	return 0;
}

static int check_host(struct proxy_request *request, struct error *err)
{
	const struct http_message *message = &request->message;
	const struct destination *destination = &request->destination;
	size_t count = http_message_count(message, "Host");
	if (count == 0 && message->parser.http_minor == 0) {
		request->host_has_port = destination->port != default_port(destination);
		return 0;
	}
	if (count != 1)
		return error_msg(err, EINVAL, "the request needs one Host header, and has %zu",
		                 count);

	const char *value = http_message_value(message, "Host");
	struct destination named = { 0 };
	int rc = parse_authority(value, strlen(value), &named, err);
	if (rc < 0)
		return error_wrap(err, rc, "the Host header");
	if (strcmp(named.host, destination->host) != 0 ||
	    (named.port != 0 && named.port != destination->port))
		return error_msg(err, EACCES,
		                 "the Host header is for %s:%u, but the request goes to %s:%u",
		                 named.host, named.port ?: destination->port, destination->host,
		                 destination->port);
	request->host_has_port = named.port != 0;
	return 0;
}

int request_parse_destination(struct proxy_request *request, const struct destination *tunnel,
                              struct error *err)
{
	const struct http_message *message = &request->message;
	const char *target = buffer_text(&message->start);
	request->method = llhttp_method_name(message->parser.method);
	if (message->parser.method == HTTP_CONNECT)
		return parse_connect_target(request, tunnel, err);

	if (tunnel && *target == '/') {
		request->destination = *tunnel;
		buffer_append(&request->path, target, message->start.size);
	} else {
		int rc = parse_absolute_url(request, target, tunnel, err);
		if (rc < 0)
			return rc;
	}
	if (request->path.failed)
		return error_oom(err);
	request->upgrade = message->parser.method == HTTP_GET &&
	                   message->stage == HTTP_MESSAGE_DONE &&
	                   http_message_has_token(message, "Connection", "upgrade") &&
	                   http_message_has_token(message, "Upgrade", "websocket");
	return check_host(request, err);
}

static int find_override(struct proxy_request *request, struct error *err)
{
	size_t count = 0;
	const char *method = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(method_overrides); i++) {
		count += http_message_count(&request->message, method_overrides[i]);
		method = method ?: http_message_value(&request->message, method_overrides[i]);
	}
	if (method &&
	    (count > 1 || !*method || method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")]))
		return error_msg(
			err, EACCES,
			"a header overrides the method, but not with one word in capitals");
	request->override = method;
	return 0;
}

int request_inspect(struct proxy_request *request, struct error *err)
{
	int rc = http_target_normalize(buffer_text(&request->path), request->path.size,
	                               &request->target, err);
	if (rc == -EINVAL)
		rc = error_recode(err, EACCES);
	if (rc < 0)
		return rc;
	for (size_t i = 0; i < ARRAY_SIZE(path_overrides); i++)
		if (http_message_value(&request->message, path_overrides[i]))
			return error_msg(err, EACCES,
			                 "some servers would take the %s header for the path",
			                 path_overrides[i]);
	rc = find_override(request, err);
	request->inspected = rc == 0;
	return rc;
}

static bool has_other_charset(const char *type)
{
	for (const char *at = type; (at = strcasestr(at, "charset"));) {
		at += strlen("charset");
		at += strspn(at, "=\" \t");
		size_t size = strcspn(at, "\"; \t");
		bool is_utf8 = (size == strlen("utf-8") && strncasecmp(at, "utf-8", size) == 0) ||
		               (size == strlen("utf8") && strncasecmp(at, "utf8", size) == 0);
		if (!is_utf8)
			return true;
	}
	return false;
}

int request_check_body(const struct proxy_request *request, struct error *err)
{
	for (struct http_field field = { 0 }; http_message_next_field(&request->message, &field);) {
		if (http_field_is(&field, "Content-Encoding") &&
		    strcasecmp(field.value, "identity") != 0)
			return error_msg(err, EACCES,
			                 "the rules can't read a body that has a Content-Encoding");
		if (http_field_is(&field, "Content-Type") && has_other_charset(field.value))
			return error_msg(err, EACCES,
			                 "the rules can't read a body whose charset isn't UTF-8");
	}
	return 0;
}

struct network_request request_to_network_request(const struct proxy_request *request)
{
	return (struct network_request){
		.method = request->method,
		.target = &request->target,
		.upgrade = request->upgrade,
		.event_stream =
			http_message_has_token(&request->message, "Accept", "text/event-stream"),
		.body = request->body_buffered ? buffer_text(&request->body) : NULL,
		.body_size = request->body.size,
	};
}

bool request_closes_upstream(const struct proxy_request *request)
{
	const struct http_message *message = &request->message;
	unsigned method = message->parser.method;
	bool takes_body = method == HTTP_POST || method == HTTP_PUT || method == HTTP_PATCH;
	return !message->keep_alive || request->override ||
	       (http_message_has_body(message) && !takes_body);
}

static void write_authority(const struct destination *destination, bool with_port,
                            struct buffer *out)
{
	buffer_printf(out, strchr(destination->host, ':') ? "[%s]" : "%s", destination->host);
	if (with_port)
		buffer_printf(out, ":%u", destination->port);
}

static int check_swapped_size(const struct buffer *head, struct error *err)
{
	if (head->size <= SWAPPED_HEAD_MAX)
		return 0;
	return error_msg(err, EMSGSIZE, "with its secrets, the head has more than %d bytes",
	                 SWAPPED_HEAD_MAX);
}

static int write_request_line_and_host(const struct proxy_request *request,
                                       const struct secrets *secrets, struct mask *mask,
                                       struct buffer *out, struct error *err)
{
	const struct destination *destination = &request->destination;
	const char *target =
		request->inspected ? request->target.text : buffer_text(&request->path);
	const char *query = secrets ? strchr(target, '?') : NULL;
	buffer_printf(out, "%s ", request->method);
	buffer_append(out, target, query ? (size_t)(query + 1 - target) : strlen(target));
	if (query) {
		int rc = secrets_swap_query(secrets, destination->host, query + 1, out, mask, err)
		                 ?: check_swapped_size(out, err);
		if (rc < 0)
			return rc;
	}
	buffer_printf(out, " HTTP/1.1\r\nHost: ");
	write_authority(destination, request->host_has_port, out);
	buffer_printf(out, "\r\n");
	return 0;
}

/* Whether the header could get a response that is compressed or partial, in which a secret can't be
 * masked. */
static bool defeats_mask(const struct http_message *message, const struct http_field *field)
{
	return http_field_is(field, "Accept-Encoding") ||
	       http_field_is(field, "Sec-WebSocket-Extensions") ||
	       byte_range_is_in_field(message, field) || http_field_is(field, "If-Range");
}

/* Writes what a request with a secret has in place of the headers that defeat the mask. */
static void write_maskable_fields(const struct http_message *message, const struct mask *mask,
                                  struct buffer *out)
{
	http_message_write_field(out, "Accept-Encoding", "identity");
	struct byte_range range = byte_range_of(message, mask);
	if (!range.is_set)
		return;
	byte_range_write_widened(&range, out);
	const char *condition = http_message_value(message, "If-Range");
	if (condition)
		http_message_write_field(out, "If-Range", condition);
}

static int write_fields(const struct proxy_request *request, const struct secrets *secrets,
                        struct mask *mask, struct buffer *out, struct error *err)
{
	const struct http_message *message = &request->message;
	for (struct http_field field = { 0 }; http_message_next_field(message, &field);) {
		if (http_message_is_hop_by_hop(message, &field) || http_field_is(&field, "Host") ||
		    defeats_mask(message, &field) ||
		    (request->body_buffered && http_field_is(&field, "Expect")))
			continue;
		if (!secrets) {
			http_message_write_field(out, field.name, field.value);
			continue;
		}
		buffer_printf(out, "%s: ", field.name);
		int rc = secrets_swap_header(secrets, request->destination.host, field.value, out,
		                             mask, err)
		                 ?: check_swapped_size(out, err);
		if (rc < 0)
			return rc;
		buffer_printf(out, "\r\n");
	}

	if (mask_active(mask)) {
		write_maskable_fields(message, mask, out);
		return 0;
	}
	for (struct http_field field = { 0 }; http_message_next_field(message, &field);)
		if (defeats_mask(message, &field))
			http_message_write_field(out, field.name, field.value);
	return 0;
}

int request_write(const struct proxy_request *request, const struct secrets *secrets,
                  struct mask *mask, struct buffer *out, struct error *err)
{
	const struct http_message *message = &request->message;
	int rc = write_request_line_and_host(request, secrets, mask, out, err);
	if (rc == 0)
		rc = write_fields(request, secrets, mask, out, err);
	if (rc < 0)
		return rc;
	if (mask_active(mask) && !request->destination.tls &&
	    request->destination.port == HTTPS_PORT)
		return error_msg(err, EACCES, "a secret isn't sent to port %d without TLS",
		                 HTTPS_PORT);

	if (request->upgrade)
		buffer_printf(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
	else if (request_closes_upstream(request))
		http_message_write_field(out, "Connection", "close");
	if (request->body_buffered && message->framing != FRAMING_NONE)
		http_message_write_framing(out, FRAMING_LENGTH, request->body.size);
	else
		http_message_write_framing(out, message->framing, message->length);
	buffer_printf(out, "\r\n");
	return buffer_append(out, request->body.data, request->body.size) ? 0 : error_oom(err);
}

bool request_to_absolute_form(const struct proxy_request *request, const char *lines,
                              struct buffer *head)
{
	AUTO_BUFFER struct buffer origin = { 0 };
	buffer_printf(&origin, "http://");
	write_authority(&request->destination, request->destination.port != HTTP_PORT, &origin);
	return !origin.failed &&
	       buffer_splice(head, strcspn(head->data, "\n") + 1, 0, lines, strlen(lines)) &&
	       buffer_splice(head, strlen(request->method) + 1, 0, origin.data, origin.size);
}
