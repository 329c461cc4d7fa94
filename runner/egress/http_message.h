/* http_message.h - one HTTP/1 request or response, parsed from bytes as they come.
 *
 * Nothing of a message's framing is passed on: whoever writes it out states its length anew, and
 * trailers and chunk extensions are dropped.
 *
 * Ownership: message_begin() takes a zeroed or a used message, and message_free() ends it.
 * Locking:   one thread for each message.
 */
#pragma once

#include <http_parser.h>
#include <sys/types.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"

enum {
	MESSAGE_HEAD_MAX = 65536, /* bytes, with the first line */
	MESSAGE_FIELDS_MAX = 256,
};

enum message_kind {
	MESSAGE_REQUEST,
	MESSAGE_RESPONSE,
	MESSAGE_RESPONSE_TO_HEAD,
};

enum message_stage {
	MESSAGE_IN_HEAD,
	MESSAGE_IN_BODY,
	MESSAGE_DONE,
};

enum framing {
	FRAMING_NONE,
	FRAMING_LENGTH, /* also where a response states the length of a body that it leaves out */
	FRAMING_CHUNKS,
	FRAMING_CLOSE,
};

struct message {
	enum message_stage stage;
	http_parser parser; /* has the method or the status, and the version */

	/* Whole once the head is. No value has a control character but a tab. */
	struct buffer start;  /* a request's target, or a response's reason phrase */
	struct buffer fields; /* names and values in turn, each with its NUL */
	enum framing framing;
	uint64_t length;
	bool keep_alive;

	/* The parser's own. */
	enum message_kind kind;
	size_t head_size, field_count;
	bool in_value;
	struct buffer *body;
	struct error fault;
};

void message_begin(struct message *message, enum message_kind kind);
void message_free(struct message *message);

/* Takes bytes up to the end of the head, or else of the message, and returns how many. The body's
 * are appended to `body`. -EMSGSIZE for a head past the limits, and -EPROTO for what isn't HTTP or
 * could be read in two ways. No error quotes the message. */
MUST_CHECK ssize_t message_feed(struct message *message, const char *bytes, size_t size,
                                struct buffer *body, struct error *err);

/* Whether these bytes have the line of an HTTP/1 request, or the start of one. */
bool message_may_be_request(const char *bytes, size_t size);

/* Once a request's head is whole: whether it announces a body, which in chunks may be empty. */
static inline bool message_has_body(const struct message *message)
{
	return message->framing == FRAMING_CHUNKS || message->length > 0;
}

struct field {
	const char *name, *value;
};

/* Steps a zeroed `field` through the fields; false after the last. */
bool message_next(const struct message *message, struct field *field);

/* Names are compared in any letter case, and '_' as '-', since a CGI server can't tell those. */
bool field_is(const struct field *field, const char *name);

/* The first field of this name, or NULL. */
const char *message_value(const struct message *message, const char *name);
size_t message_count(const struct message *message, const char *name);

/* Whether a field of this name has `item` in its list, with or without parameters. */
bool message_lists(const struct message *message, const char *name, const char *item);

/* Whether the field is about this one connection or the framing, and so isn't passed on. */
bool message_is_local(const struct message *message, const struct field *field);

void message_write_field(struct buffer *out, const char *name, const char *value);
void message_write_framing(struct buffer *out, enum framing framing, uint64_t length);

#define AUTO_MESSAGE CLEANUP(message_free)
