#include "runner/egress/http_message.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const char *const hop_by_hop_fields[] = {
	"Connection",
	"Content-Length",
	"HTTP2-Settings",
	"Keep-Alive",
	"Proxy-Authenticate",
	"Proxy-Authorization",
	"Proxy-Connection",
	"TE",
	"Trailer",
	"Transfer-Encoding",
	"Upgrade",
};

static bool is_token_byte(unsigned char byte)
{
	return isalnum(byte) || (byte != '\0' && strchr("!#$%&'*+-.^_`|~", byte));
}

static bool is_text_byte(unsigned char byte)
{
	return byte == '\t' || (byte >= ' ' && byte != 0x7f);
}

static bool is_target_byte(unsigned char byte)
{
	return byte > ' ' && byte != 0x7f;
}

/* Describes a fault in the message, and gives what a callback returns to stop llhttp. */
#define STOP(message, code, ...) ((void)error_msg(&(message)->fault, code, __VA_ARGS__), -1)

/* Appends bytes that llhttp has accepted. Its versions differ in what they accept, so each byte is
 * checked here too. */
static int collect(struct http_message *message, struct buffer *out, const char *bytes, size_t size,
                   bool (*is_valid)(unsigned char), const char *what)
{
	for (size_t i = 0; i < size; i++)
		if (!is_valid((unsigned char)bytes[i]))
			return STOP(message, EPROTO, "%s has the byte 0x%02x", what,
			            (unsigned char)bytes[i]);
	return buffer_append(out, bytes, size) ? 0 : STOP(message, ENOMEM, "out of memory");
}

/* llhttp also parses RTSP and the preface of HTTP/2, whose methods it numbers in one run. */
static int on_method_end(llhttp_t *parser)
{
	struct http_message *message = parser->data;
	if (parser->method >= HTTP_PRI && parser->method <= HTTP_FLUSH)
		return STOP(message, EPROTO, "this isn't valid HTTP/1: the method is unknown");
	return 0;
}

/* llhttp accepts "RTSP/1.0" and "ICE/1.0" for "HTTP/1.0", and version 8 doesn't say which it saw.
 */
static int on_version_end(llhttp_t *parser)
{
	struct http_message *message = parser->data;
	const char *line = buffer_text(&message->first_line);
	line += strspn(line, "\r\n");
	message->has_version = true;
	bool is_http = message->kind == HTTP_MESSAGE_REQUEST
	                       ? strstr(line, " HTTP/") != NULL
	                       : strncmp(line, "HTTP/", strlen("HTTP/")) == 0;
	return is_http ? 0
	               : STOP(message, EPROTO, "this isn't valid HTTP/1: it is another protocol");
}

static int on_target(llhttp_t *parser, const char *bytes, size_t size)
{
	struct http_message *message = parser->data;
	return collect(message, &message->start, bytes, size, is_target_byte, "the target");
}

static int on_reason(llhttp_t *parser, const char *bytes, size_t size)
{
	struct http_message *message = parser->data;
	return collect(message, &message->start, bytes, size, is_text_byte, "the status line");
}

/* llhttp calls the next four for trailers too, which are dropped. */
static int on_name(llhttp_t *parser, const char *bytes, size_t size)
{
	struct http_message *message = parser->data;
	message->name_size += size;
	if (message->stage != HTTP_MESSAGE_IN_HEAD)
		return 0;
	return collect(message, &message->fields, bytes, size, is_token_byte, "a header's name");
}

static int on_name_end(llhttp_t *parser)
{
	struct http_message *message = parser->data;
	size_t size = message->name_size;
	message->name_size = 0;
	if (size == 0)
		return STOP(message, EPROTO, "a header has no name");
	if (message->stage != HTTP_MESSAGE_IN_HEAD)
		return 0;
	if (++message->field_count > HTTP_MESSAGE_FIELDS_MAX)
		return STOP(message, EMSGSIZE, "there are more than %d headers",
		            HTTP_MESSAGE_FIELDS_MAX);

	struct http_field field = { .name = message->fields.data + message->fields.size - size };
	if (http_field_is(&field, "Content-Length") || http_field_is(&field, "Transfer-Encoding")) {
		if (message->has_framing_field)
			return STOP(message, EPROTO, "the body's length is given twice");
		message->has_framing_field = true;
	}
	buffer_append(&message->fields, "", 1);
	return 0;
}

static int on_value(llhttp_t *parser, const char *bytes, size_t size)
{
	struct http_message *message = parser->data;
	if (message->stage != HTTP_MESSAGE_IN_HEAD)
		return 0;
	return collect(message, &message->fields, bytes, size, is_text_byte, "a header's value");
}

static int on_value_end(llhttp_t *parser)
{
	struct http_message *message = parser->data;
	struct buffer *fields = &message->fields;
	if (message->stage != HTTP_MESSAGE_IN_HEAD)
		return 0;
	while (fields->size > 0 && isblank((unsigned char)fields->data[fields->size - 1]))
		fields->size--;
	buffer_append(fields, "", 1);
	return 0;
}

static bool is_bodyless_response(const struct http_message *message)
{
	unsigned status = message->parser.status_code;
	return message->kind == HTTP_MESSAGE_RESPONSE_TO_HEAD ||
	       (message->kind == HTTP_MESSAGE_RESPONSE &&
	        (status < 200 || status == 204 || status == 304));
}

/* The header fields and llhttp must agree on how the body ends. */
static int find_framing(struct http_message *message)
{
	const llhttp_t *parser = &message->parser;
	bool has_length = http_message_value(message, "Content-Length") != NULL;
	const char *coding = http_message_value(message, "Transfer-Encoding");
	if (!!coding != !!(parser->flags & F_CHUNKED) ||
	    (coding && strcasecmp(coding, "chunked") != 0))
		return STOP(message, EPROTO, "Transfer-Encoding isn't just \"chunked\"");
	if (has_length != !!(parser->flags & F_CONTENT_LENGTH) ||
	    parser->content_length > INT64_MAX)
		return STOP(message, EPROTO, "Content-Length isn't a plain number");

	message->length = has_length ? parser->content_length : 0;
	if (has_length)
		message->framing = FRAMING_LENGTH;
	else if (is_bodyless_response(message))
		message->framing = FRAMING_NONE;
	else if (coding)
		message->framing = FRAMING_CHUNKS;
	else
		message->framing =
			message->kind == HTTP_MESSAGE_REQUEST ? FRAMING_NONE : FRAMING_CLOSE;
	return 0;
}

/* Returns 1 to tell llhttp that no body follows. */
static int on_head_end(llhttp_t *parser)
{
	struct http_message *message = parser->data;
	if (message->fields.failed)
		return STOP(message, ENOMEM, "out of memory");
	if (parser->http_major != 1)
		return STOP(message, EPROTO, "the version isn't HTTP/1");
	if (message->kind != HTTP_MESSAGE_REQUEST && parser->status_code < HTTP_STATUS_CONTINUE)
		return STOP(message, EPROTO, "the status is below 100");
	if (find_framing(message) < 0)
		return -1;
	if (is_bodyless_response(message))
		parser->flags |= F_SKIPBODY; /* llhttp_should_keep_alive() reads this flag. */
	message->keep_alive = llhttp_should_keep_alive(parser);
	message->stage = HTTP_MESSAGE_IN_BODY;
	return is_bodyless_response(message);
}

static int on_body(llhttp_t *parser, const char *bytes, size_t size)
{
	struct http_message *message = parser->data;
	return buffer_append(message->body, bytes, size) ? 0
	                                                 : STOP(message, ENOMEM, "out of memory");
}

/* Pauses llhttp, which would go on to the next message. */
static int on_message_end(llhttp_t *parser)
{
	struct http_message *message = parser->data;
	message->stage = HTTP_MESSAGE_DONE;
	return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
	.on_method_complete = on_method_end,
	.on_url = on_target,
	.on_version_complete = on_version_end,
	.on_status = on_reason,
	.on_header_field = on_name,
	.on_header_field_complete = on_name_end,
	.on_header_value = on_value,
	.on_header_value_complete = on_value_end,
	.on_headers_complete = on_head_end,
	.on_body = on_body,
	.on_message_complete = on_message_end,
};

void http_message_begin(struct http_message *message, enum http_message_kind kind)
{
	http_message_free(message);
	*message = (struct http_message){ .kind = kind };
	llhttp_init(&message->parser, kind == HTTP_MESSAGE_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE,
	            &callbacks);
	/* The only leniency. A server takes HTTP/1.2 for HTTP/1.1, so such a request mustn't pass
	 * unread as another protocol. on_head_end() checks the major version. */
	message->parser.lenient_flags = LENIENT_VERSION;
}

void http_message_free(struct http_message *message)
{
	buffer_free(&message->start);
	buffer_free(&message->fields);
	buffer_free(&message->first_line);
}

/* Returns how many bytes llhttp took: all of them, unless the message ends before. */
static ssize_t parse(struct http_message *message, const char *bytes, size_t size,
                     struct error *err)
{
	llhttp_t *parser = &message->parser;
	parser->data = message;
	llhttp_errno_t result = llhttp_execute(parser, bytes, size);
	if (message->fault.code != 0)
		return error_msg(err, message->fault.code, "%s", message->fault.text);
	if (result == HPE_PAUSED)
		return llhttp_get_error_pos(parser) - bytes;
	if (result != HPE_OK)
		return error_msg(err, EPROTO, "this isn't valid HTTP/1: %s",
		                 llhttp_get_error_reason(parser));
	return (ssize_t)size;
}

/* RFC 9112 lets a head's lines end in a bare LF. llhttp's flags for that would loosen other checks
 * too, so llhttp is given CRLF instead. */
static ssize_t parse_bare_lf(struct http_message *message, struct error *err)
{
	ssize_t used = parse(message, "\r\n", 2, err);
	return used < 0 ? used : 1;
}

/* Clients send UTF-8 in a query unescaped, which llhttp refuses. So llhttp is given a '|', which it
 * accepts in a path or a query but not in a host, and the target gets the real byte back. */
static ssize_t parse_non_ascii_target_byte(struct http_message *message, char byte,
                                           struct error *err)
{
	ssize_t used = parse(message, "|", 1, err);
	if (used > 0 && message->start.size > 0)
		message->start.data[message->start.size - 1] = byte;
	return used;
}

/* Parses the rest of a line of the head, or a part of it, and returns how many bytes that took.
 * llhttp never gets more than a line, so it stops at the head's end without being paused. */
static ssize_t parse_head_piece(struct http_message *message, const char *bytes, size_t size,
                                struct error *err)
{
	if (*bytes == '\n' && !message->after_cr)
		return parse_bare_lf(message, err);
	bool may_be_target = message->kind == HTTP_MESSAGE_REQUEST && !message->has_version;
	if (may_be_target && !isascii(*bytes))
		return parse_non_ascii_target_byte(message, *bytes, err);

	size_t piece = 0;
	while (piece < size && bytes[piece] != '\n' && (!may_be_target || isascii(bytes[piece])))
		piece++;
	if (piece < size && bytes[piece] == '\n' && (piece == 0 || bytes[piece - 1] == '\r'))
		piece++;
	if (!message->has_version && !buffer_append(&message->first_line, bytes, piece))
		return error_oom(err);
	return parse(message, bytes, piece, err);
}

static ssize_t feed_head(struct http_message *message, const char *bytes, size_t size,
                         struct error *err)
{
	size_t at = 0, end = MIN(size, HTTP_MESSAGE_HEAD_MAX - message->head_size);
	while (at < end && message->stage == HTTP_MESSAGE_IN_HEAD) {
		ssize_t used = parse_head_piece(message, bytes + at, end - at, err);
		if (used < 0)
			return used;
		at += (size_t)used;
		message->after_cr = bytes[at - 1] == '\r';
	}
	message->head_size += at;
	if (message->stage == HTTP_MESSAGE_IN_HEAD && message->head_size == HTTP_MESSAGE_HEAD_MAX)
		return error_msg(err, EMSGSIZE, "the head has more than %d bytes",
		                 HTTP_MESSAGE_HEAD_MAX);
	return (ssize_t)at;
}

/* llhttp has no limit on a chunk's extensions or on trailers, so the bytes that bring no data are
 * counted here. */
static ssize_t feed_body(struct http_message *message, const char *bytes, size_t size,
                         struct buffer *body, struct error *err)
{
	size_t size_before = body->size;
	message->body = body;
	ssize_t used = parse(message, bytes, size, err);
	if (used < 0)
		return used;
	message->bytes_since_data =
		body->size > size_before ? 0 : message->bytes_since_data + (size_t)used;
	if (message->bytes_since_data > HTTP_MESSAGE_HEAD_MAX)
		return error_msg(err, EPROTO,
		                 "a chunk's extensions or the trailers have more than %d bytes",
		                 HTTP_MESSAGE_HEAD_MAX);
	return used;
}

ssize_t http_message_feed(struct http_message *message, const char *bytes, size_t size,
                          struct buffer *body, struct error *err)
{
	if (size == 0 || message->stage == HTTP_MESSAGE_DONE)
		return 0;
	if (message->stage == HTTP_MESSAGE_IN_HEAD)
		return feed_head(message, bytes, size, err);
	return feed_body(message, bytes, size, body, err);
}

bool http_message_may_be_request(const char *bytes, size_t size)
{
	AUTO_HTTP_MESSAGE struct http_message message = { 0 };
	http_message_begin(&message, HTTP_MESSAGE_REQUEST);
	/* llhttp skips blank lines, but other protocols begin with those bytes too. */
	for (; size > 0 && (*bytes == '\r' || *bytes == '\n'); size--)
		bytes++;
	const char *line_end = memchr(bytes, '\n', size);
	size_t line_size = line_end ? (size_t)(line_end - bytes) + 1 : size;
	return line_size > 0 && feed_head(&message, bytes, line_size, NULL) > 0 &&
	       (!line_end || message.parser.http_major == 1);
}

bool http_message_next_field(const struct http_message *message, struct http_field *field)
{
	const char *first = buffer_text(&message->fields);
	const char *name = field->value ? strchr(field->value, '\0') + 1 : first;
	if (name >= first + message->fields.size)
		return false;
	*field = (struct http_field){ name, strchr(name, '\0') + 1 };
	return true;
}

static int fold_name_byte(char byte)
{
	return byte == '_' ? '-' : tolower((unsigned char)byte);
}

bool http_field_is(const struct http_field *field, const char *name)
{
	size_t i = 0;
	while (name[i] && fold_name_byte(name[i]) == fold_name_byte(field->name[i]))
		i++;
	return !name[i] && !field->name[i];
}

const char *http_message_value(const struct http_message *message, const char *name)
{
	for (struct http_field field = { 0 }; http_message_next_field(message, &field);)
		if (http_field_is(&field, name))
			return field.value;
	return NULL;
}

size_t http_message_count(const struct http_message *message, const char *name)
{
	size_t count = 0;
	for (struct http_field field = { 0 }; http_message_next_field(message, &field);)
		count += http_field_is(&field, name);
	return count;
}

bool http_message_has_token(const struct http_message *message, const char *name, const char *item)
{
	size_t size = strlen(item);
	for (struct http_field field = { 0 }; http_message_next_field(message, &field);) {
		if (!http_field_is(&field, name))
			continue;
		for (const char *at = field.value; *at; at += strcspn(at, ",")) {
			at += strspn(at, ", \t");
			if (strncasecmp(at, item, size) == 0 && strchr(",; \t", at[size]))
				return true;
		}
	}
	return false;
}

bool http_message_is_hop_by_hop(const struct http_message *message, const struct http_field *field)
{
	for (size_t i = 0; i < ARRAY_SIZE(hop_by_hop_fields); i++)
		if (http_field_is(field, hop_by_hop_fields[i]))
			return true;
	return http_message_has_token(message, "Connection", field->name);
}

void http_message_write_field(struct buffer *out, const char *name, const char *value)
{
	buffer_printf(out, "%s: %s\r\n", name, value);
}

void http_message_write_framing(struct buffer *out, enum framing framing, uint64_t length)
{
	if (framing == FRAMING_LENGTH)
		buffer_printf(out, "Content-Length: %" PRIu64 "\r\n", length);
	else if (framing == FRAMING_CHUNKS)
		http_message_write_field(out, "Transfer-Encoding", "chunked");
}
