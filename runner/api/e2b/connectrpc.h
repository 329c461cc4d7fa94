/* connectrpc.h - the streams of the Connect protocol, with its JSON codec.
 *
 * A frame is a flag byte, a length of four bytes and JSON. A reply's last frame says how the call
 * ended. A unary call needs nothing from here: it is JSON both ways.
 *
 * Locking:   only the connection's thread calls.
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/api/http/route.h"
#include <stdint.h>

#define CONNECTRPC_MESSAGE_MAX (16 * MIB)

/* Appends a frame, and consumes the message. A failure, or a NULL message, shows in the buffer. */
void connectrpc_append_frame(struct buffer *frames, json_t *message);

/* Makes a complete reply of one message, or none for NULL, and the end frame. Consumes both. */
MUST_CHECK int connectrpc_reply_frames(struct http_call *call, json_t *message, json_t *end,
                                       struct error *err);

/* Receives a request's messages as they arrive. */
struct connectrpc_receiver {
	void *context;
	/* Borrows the message, which is an object. */
	int (*take)(void *context, json_t *message, struct error *err);
	int (*finish)(void *context, struct error *err); /* Makes the reply. */
	void (*close)(void *context); /* Called exactly once, after a failure too; may be NULL. */
};

/* The handler of a route with BODY_STREAM calls one of these. connectrpc_read_request() is for a
 * request of one message, which becomes the call's body before `handle` runs. */
MUST_CHECK int connectrpc_read_messages(struct http_call *call,
                                        const struct connectrpc_receiver *receiver,
                                        struct error *err);
MUST_CHECK int connectrpc_read_request(struct http_call *call, http_handler *handle,
                                       struct error *err);

/* A streamed reply, which lasts until its end or the client's timeout. */
struct connectrpc_stream {
	void *context;
	int fd;                /* Readable when `take` has more. */
	const char *keepalive; /* The message to send during a silence, but never as the first. */

	/* Appends frames without waiting. Returns 1, or 0 after the last. A failure is sent to the
	 * client. */
	int (*take)(void *context, struct buffer *frames, struct error *err);
	void (*close)(void *context); /* Called exactly once, after a failure too. */
};

MUST_CHECK int connectrpc_reply_stream(struct http_call *call,
                                       const struct connectrpc_stream *stream, struct error *err);

/* Reads how long the client gives the call; 0 means for ever. */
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
	uint32_t length; /* Big-endian. */
};
