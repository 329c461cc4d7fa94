/* http_message.h - one HTTP/1 request or response, parsed by llhttp from bytes as they come.
 *
 * Nothing of a message's framing is passed on: whoever writes the message out states its length
 * anew, and trailers and chunk extensions are dropped.
 *
 * Ownership: http_message_begin() takes a zeroed or a used message, and http_message_free() frees
 *            what the message holds.
 * Locking:   only one thread may use a message.
 */
#pragma once

#include <llhttp.h>
#include <sys/types.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"

enum {
	HTTP_MESSAGE_HEAD_MAX = 65536, /* bytes, including the first line */
	HTTP_MESSAGE_FIELDS_MAX = 256,
};

enum http_message_kind {
	HTTP_MESSAGE_REQUEST,
	HTTP_MESSAGE_RESPONSE,
	HTTP_MESSAGE_RESPONSE_TO_HEAD,
};

enum http_message_stage {
	HTTP_MESSAGE_IN_HEAD,
	HTTP_MESSAGE_IN_BODY,
	HTTP_MESSAGE_DONE,
};

enum framing {
	FRAMING_NONE,
	FRAMING_LENGTH, /* also where a response states the length of a body that it leaves out */
	FRAMING_CHUNKS,
	FRAMING_CLOSE,
};

struct http_message {
	enum http_message_stage stage;
	llhttp_t parser; /* has the method or the status, and the version */

	/* These are valid once the head is parsed. No value has a control character but a tab. */
	struct buffer start;  /* a request's target, or a response's reason phrase */
	struct buffer fields; /* names and values in turn, each with its NUL */
	enum framing framing;
	uint64_t length; /* from Content-Length, or 0 */
	bool keep_alive;

	/* Private to http_message.c. */
	enum http_message_kind kind;
	struct buffer first_line; /* collected until the version is parsed */
	size_t head_size, field_count;
	size_t name_size;        /* of the header or trailer name that is being parsed */
	size_t bytes_since_data; /* parsed after the head, since the body last grew */
	bool has_version;
	bool has_framing_field; /* Content-Length or Transfer-Encoding was seen */
	bool after_cr;          /* the last byte of the head so far is a CR */
	struct buffer *body;    /* borrowed during http_message_feed() */
	struct error fault;     /* why a callback stopped llhttp */
};

void http_message_begin(struct http_message *message, enum http_message_kind kind);
void http_message_free(struct http_message *message);

/* Parses bytes up to the end of the head or, once that is parsed, of the message, and returns how
 * many it took. The body's data is appended to `body`, which may be NULL during the head. Fails
 * with -EMSGSIZE for a head past the limits, and with -EPROTO for bytes that aren't HTTP or could
 * be read in two ways. No error quotes the message. */
MUST_CHECK ssize_t http_message_feed(struct http_message *message, const char *bytes, size_t size,
                                     struct buffer *body, struct error *err);

/* Whether these bytes begin with an HTTP/1 request line, or are the start of one. */
bool http_message_may_be_request(const char *bytes, size_t size);

/* Whether a request's parsed head announces a body. A chunked body may turn out to be empty. */
static inline bool http_message_has_body(const struct http_message *message)
{
	return message->framing == FRAMING_CHUNKS || message->length > 0;
}

struct http_field {
	const char *name, *value;
};

/* Steps a zeroed `field` through the fields; false after the last. */
bool http_message_next_field(const struct http_message *message, struct http_field *field);

/* Compares names ignoring case, and takes '_' for '-', as a CGI server does. */
bool http_field_is(const struct http_field *field, const char *name);

/* The value of the first field of this name, or NULL. */
const char *http_message_value(const struct http_message *message, const char *name);
size_t http_message_count(const struct http_message *message, const char *name);

/* Whether a field of this name has `item` in its list, with or without parameters. */
bool http_message_has_token(const struct http_message *message, const char *name, const char *item);

/* Whether the field is about this one connection or the framing, and so isn't passed on. */
bool http_message_is_hop_by_hop(const struct http_message *message, const struct http_field *field);

void http_message_write_field(struct buffer *out, const char *name, const char *value);
void http_message_write_framing(struct buffer *out, enum framing framing, uint64_t length);

#define AUTO_HTTP_MESSAGE CLEANUP(http_message_free)
