/* connectrpc.h - the streams of the Connect protocol, with its JSON codec.
 *
 * A frame is a flag byte, a length of four bytes and JSON. A reply's last frame says how the call
 * ended. A unary call needs nothing from here: it is JSON both ways.
 *
 * Locking: only the connection's thread calls, but for connectrpc_append_frame().
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/api/http/route.h"
#include <stdint.h>

#define CONNECTRPC_MESSAGE_MAX (16 * MIB)

/* Consumes the message. A failure, or a NULL, shows in the buffer. */
void connectrpc_append_frame(struct buffer *frames, json_t *message);

/* A whole reply. Consumes the message, which may be NULL, and the end. */
MUST_CHECK int connectrpc_reply_frames(struct http_call *call, json_t *message, json_t *end,
                                       struct error *err);

/* Where a request's messages go as they come. */
struct connectrpc_receiver {
	void *context;
	int (*take)(void *context, json_t *message, struct error *err); /* borrows an object */
	int (*finish)(void *context, struct error *err);                /* it replies */
	void (*close)(void *context); /* exactly once, after a failure too; may be NULL */
};

/* What the handler of a route with BODY_STREAM does. The second is for a request of one message,
 * which becomes the call's body for `handle`. */
MUST_CHECK int connectrpc_read_messages(struct http_call *call,
                                        const struct connectrpc_receiver *intake,
                                        struct error *err);
MUST_CHECK int connectrpc_read_request(struct http_call *call, http_handler *handle,
                                       struct error *err);

/* A reply that lasts, until its end or the client's timeout. */
struct connectrpc_stream {
	void *context;
	int fd;                /* readable when `take` has more */
	const char *keepalive; /* a message, sent in a silence that follows the first */

	/* Appends frames without waiting, and gives 1, or 0 after the last. A failure is sent. */
	int (*take)(void *context, struct buffer *frames, struct error *err);
	void (*close)(void *context); /* exactly once, after a failure too */
};

MUST_CHECK int connectrpc_reply_stream(struct http_call *call,
                                       const struct connectrpc_stream *stream, struct error *err);

/* How long the client gives the call; 0 for ever. */
MUST_CHECK int connectrpc_timeout(const struct http_call *call, int64_t *out_timeout,
                                  struct error *err);

/* What reading and writing frames have in common. */

#define CONNECTRPC_CONTENT_TYPE "application/connect+json"

enum {
	CONNECTRPC_FRAME_MESSAGE = 0,
	CONNECTRPC_FRAME_END = 2,
};

struct __attribute__((packed)) connectrpc_frame_header {
	uint8_t flags;
	uint32_t length; /* big-endian */
};
