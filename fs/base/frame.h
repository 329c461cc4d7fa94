/* frame.h - length-prefixed messages of raw bytes on a blocking stream.
 *
 * Frames carry file content to and from a child (see child.h), since that is too large and too raw
 * for the JSON messages of wire.h. -ECONNRESET means that the peer has gone.
 */
#pragma once

#include <jansson.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"

/* Sends one frame to a socket. Never raises SIGPIPE. */
MUST_CHECK int frame_send(int socket, const void *bytes, size_t size, struct error *err);

/* Replaces the content of `out` with the next frame. -EFBIG if the frame exceeds `limit` bytes. */
MUST_CHECK int frame_receive(int fd, size_t limit, struct buffer *out, struct error *err);

/* Send and receive a JSON array or object as one frame. Sending consumes `value`, and a NULL value
 * fails as out of memory. */
MUST_CHECK int frame_send_json(int socket, json_t *value, struct error *err);
MUST_CHECK int frame_receive_json(int fd, size_t limit, json_t **out_value, struct error *err);
