/* frame.h - runs of any bytes on a blocking stream, each after its size.
 *
 * For talking to a child (see child.h) about files, which are too large and too raw for a wire.
 * -ECONNRESET says that the other side has gone.
 */
#pragma once

#include <jansson.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"

/* To a socket. Never raises SIGPIPE. */
MUST_CHECK int frame_send(int socket, const void *bytes, size_t size, struct error *err);

/* Replaces what `out` holds. -EFBIG past `limit` bytes. */
MUST_CHECK int frame_receive(int fd, size_t limit, struct buffer *out, struct error *err);

/* The same for a JSON array or object. Sending consumes it, and NULL fails as out of memory. */
MUST_CHECK int frame_send_json(int socket, json_t *value, struct error *err);
MUST_CHECK int frame_receive_json(int fd, size_t limit, json_t **out_value, struct error *err);
