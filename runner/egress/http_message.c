#include "runner/egress/http_message.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const char *const local_fields[] = {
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

/* The library lets through more than the standard does, so each byte is checked here too. */
static int collect(struct http_message *message, struct buffer *out, const char *bytes, size_t size,
                   bool (*fits)(unsigned char), const char *what)
{
	for (size_t i = 0; i < size; i++)
		if (!fits((unsigned char)bytes[i]))
			return error_msg(&message->fault, EPROTO, "%s has the byte 0x%02x", what,
			                 (unsigned char)bytes[i]);
	return buffer_append(out, bytes, size) ? 0 : error_oom(&message->fault);
}

static int on_target(http_parser *parser, const char *bytes, size_t size)
{
	struct http_message *message = parser->data;
	return collect(message, &message->start, bytes, size, is_target_byte, "the target");
}

static int on_reason(http_parser *parser, const char *bytes, size_t size)
{
	struct http_message *message = parser->data;
	return collect(message, &message->start, bytes, size, is_text_byte, "the status line");
}

static void end_value(struct http_message *message)
{
	struct buffer *fields = &message->fields;
	while (fields->size > 0 && isblank((unsigned char)fields->data[fields->size - 1]))
		fields->size--;
	buffer_append(fields, "", 1);
	message->in_value = false;
}

static int on_name(http_parser *parser, const char *bytes, size_t size)
{
	struct http_message *message = parser->data;
	if (message->stage != HTTP_MESSAGE_IN_HEAD)
		return 0;
	if (message->in_value)
		end_value(message);
	return collect(message, &message->fields, bytes, size, is_token_byte, "a header's name");
}

static int on_value(http_parser *parser, const char *bytes, size_t size)
{
	struct http_message *message = parser->data;
	if (message->stage != HTTP_MESSAGE_IN_HEAD)
		return 0;
	if (!message->in_value) {
		if (++message->field_count > HTTP_MESSAGE_FIELDS_MAX)
			return error_msg(&message->fault, EMSGSIZE,
			                 "there are more than %d headers", HTTP_MESSAGE_FIELDS_MAX);
		buffer_append(&message->fields, "", 1);
		message->in_value = true;
	}
	return collect(message, &message->fields, bytes, size, is_text_byte, "a header's value");
}

static bool leaves_body_out(const struct http_message *message)
{
	unsigned status = message->parser.status_code;
	return message->kind == HTTP_MESSAGE_RESPONSE_TO_HEAD ||
	       (message->kind == HTTP_MESSAGE_RESPONSE &&
	        (status < 200 || status == 204 || status == 304));
}

/* The fields and the library must agree on one way in which the body ends. */
static int find_framing(struct http_message *message)
{
	const http_parser *parser = &message->parser;
	size_t lengths = http_message_count(message, "Content-Length");
	size_t codings = http_message_count(message, "Transfer-Encoding");
	if (lengths + codings > 1)
		return error_msg(&message->fault, EPROTO, "the body's length is given twice");
	if (codings != !!(parser->flags & F_CHUNKED) ||
	    (codings > 0 &&
	     strcasecmp(http_message_value(message, "Transfer-Encoding"), "chunked") != 0))
		return error_msg(&message->fault, EPROTO,
		                 "Transfer-Encoding isn't just \"chunked\"");
	if (lengths != !!(parser->flags & F_CONTENTLENGTH))
		return error_msg(&message->fault, EPROTO, "Content-Length isn't a plain number");

	message->length = lengths > 0 ? parser->content_length : 0;
	if (lengths > 0)
		message->framing = FRAMING_LENGTH;
	else if (leaves_body_out(message))
		message->framing = FRAMING_NONE;
	else if (codings > 0)
		message->framing = FRAMING_CHUNKS;
	else
		message->framing =
			message->kind == HTTP_MESSAGE_REQUEST ? FRAMING_NONE : FRAMING_CLOSE;
	return 0;
}

static int on_head_end(http_parser *parser)
{
	struct http_message *message = parser->data;
	if (message->in_value)
		end_value(message);
	if (message->fields.failed)
		return error_oom(&message->fault);
	if (parser->http_major != 1)
		return error_msg(&message->fault, EPROTO, "the version isn't HTTP/1");
	int rc = find_framing(message);
	if (rc < 0)
		return rc;
	if (leaves_body_out(message))
		parser->flags |= F_SKIPBODY; /* which the next line must know */
	message->keep_alive = http_should_keep_alive(parser);
	message->stage = HTTP_MESSAGE_IN_BODY;
	http_parser_pause(parser, 1);
	return leaves_body_out(message);
}

static int on_body(http_parser *parser, const char *bytes, size_t size)
{
	struct http_message *message = parser->data;
	return buffer_append(message->body, bytes, size) ? 0 : error_oom(&message->fault);
}

static int on_end(http_parser *parser)
{
	struct http_message *message = parser->data;
	message->stage = HTTP_MESSAGE_DONE;
	http_parser_pause(parser, 1);
	return 0;
}

static const http_parser_settings callbacks = {
	.on_url = on_target,
	.on_status = on_reason,
	.on_header_field = on_name,
	.on_header_value = on_value,
	.on_headers_complete = on_head_end,
	.on_body = on_body,
	.on_message_complete = on_end,
};

void http_message_begin(struct http_message *message, enum http_message_kind kind)
{
	http_message_free(message);
	*message = (struct http_message){ .kind = kind };
	http_parser_init(&message->parser,
	                 kind == HTTP_MESSAGE_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE);
}

void http_message_free(struct http_message *message)
{
	buffer_free(&message->start);
	buffer_free(&message->fields);
}

static ssize_t parse(struct http_message *message, const char *bytes, size_t size,
                     struct error *err)
{
	http_parser *parser = &message->parser;
	parser->data = message;
	size_t used = http_parser_execute(parser, &callbacks, bytes, size);
	enum http_errno result = HTTP_PARSER_ERRNO(parser);
	if (message->fault.code != 0)
		return error_msg(err, message->fault.code, "%s", message->fault.text);
	if (result == HPE_UNEXPECTED_CONTENT_LENGTH)
		return error_msg(err, EPROTO, "the body's length is given twice");
	if (result != HPE_OK && result != HPE_PAUSED)
		return error_msg(err, EPROTO, "this isn't valid HTTP/1: %s",
		                 http_errno_description(result));
	http_parser_pause(parser, 0);
	return (ssize_t)used;
}

static ssize_t feed_head(struct http_message *message, const char *bytes, size_t size,
                         struct error *err)
{
	size_t room = HTTP_MESSAGE_HEAD_MAX - message->head_size;
	ssize_t used = parse(message, bytes, MIN(size, room), err);
	if (used < 0)
		return used;
	if (message->stage == HTTP_MESSAGE_IN_HEAD) {
		message->head_size += (size_t)used;
		if (message->head_size == HTTP_MESSAGE_HEAD_MAX)
			return error_msg(err, EMSGSIZE, "the head has more than %d bytes",
			                 HTTP_MESSAGE_HEAD_MAX);
		return used;
	}
	/* The library pauses before the head's last byte, which ends a message without a body. */
	ssize_t last = parse(message, bytes + used, 1, err);
	return last < 0 ? last : used + last;
}

ssize_t http_message_feed(struct http_message *message, const char *bytes, size_t size,
                          struct buffer *body, struct error *err)
{
	if (size == 0 || message->stage == HTTP_MESSAGE_DONE)
		return 0;
	if (message->stage == HTTP_MESSAGE_IN_HEAD)
		return feed_head(message, bytes, size, err);
	message->body = body;
	return parse(message, bytes, size, err);
}

bool http_message_may_be_request(const char *bytes, size_t size)
{
	AUTO_HTTP_MESSAGE struct http_message message = { 0 };
	http_message_begin(&message, HTTP_MESSAGE_REQUEST);
	/* The library skips blank lines, but other protocols begin with those bytes too. */
	for (; size > 0 && (*bytes == '\r' || *bytes == '\n'); size--)
		bytes++;
	const char *line_end = memchr(bytes, '\n', size);
	size_t line_size = line_end ? (size_t)(line_end - bytes) + 1 : size;
	return http_message_feed(&message, bytes, line_size, NULL, NULL) > 0 &&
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

static int fold(char byte)
{
	return byte == '_' ? '-' : tolower((unsigned char)byte);
}

bool http_field_is(const struct http_field *field, const char *name)
{
	size_t i = 0;
	while (name[i] && fold(name[i]) == fold(field->name[i]))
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
	for (size_t i = 0; i < ARRAY_SIZE(local_fields); i++)
		if (http_field_is(field, local_fields[i]))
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
