/* wire.h - how our processes talk: one JSON object a line on a Unix stream socket, with
 * descriptors attached.
 *
 * Ownership: a wire borrows its socket. Received messages and descriptors are the caller's.
 * Locking:   one thread may send while another receives.
 */
#pragma once

#include <jansson.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"

/* Room for the kernel's usual 2 MiB of arguments and variables, even if every byte is escaped. */
#define WIRE_MESSAGE_MAX (16 * MIB)
enum {
	WIRE_FDS_MAX = 8
};

#define AUTO_JSON CLEANUP(json_decrefp)

struct wire_fds {
	int fd[WIRE_FDS_MAX];
	size_t count;
};

/* Initialize a wire as { .fd = socket }. */
struct wire {
	int fd;
	bool accepts_fds;      /* otherwise the kernel discards what the peer attaches */
	struct buffer pending; /* received, not yet returned */
	struct wire_fds fds;   /* received with the last message in `pending` */
};

void wire_free(struct wire *wire);

/* Sends and consumes `message`, so that json_pack() can stand in the call; NULL fails as out of
 * memory. `fds` may be NULL, and its descriptors stay open. Never raises SIGPIPE. */
MUST_CHECK int wire_send(struct wire *wire, json_t *message, const struct wire_fds *fds,
                         struct error *err);

/* Waits for a message until a steady deadline, which may be NEVER, or 0 for no wait. Returns
 * -ETIMEDOUT at the deadline, with nothing lost, and -ECONNRESET once the peer has closed. If
 * out_fds is NULL, attached descriptors are closed. */
MUST_CHECK int wire_receive(struct wire *wire, int64_t deadline, json_t **out_message,
                            struct wire_fds *out_fds, struct error *err);

/* Whether a whole message is already buffered, which poll() would not report. */
bool wire_has_message(const struct wire *wire);

void wire_fds_close(struct wire_fds *fds);

/* Arguments, variables and paths needn't be UTF-8, and JSON must be. These two functions convert
 * any C string exactly, as one code point a byte. They return NULL for no memory or, when decoding,
 * a value of the wrong type. */
json_t *wire_from_bytes(const char *bytes);
char *wire_to_bytes(const json_t *value);

/* Convert a NULL-terminated vector of such strings. Free a decoded vector with wire_vector_free().
 */
json_t *wire_from_vector(const char *const *vector);
char **wire_to_vector(const json_t *array);
void wire_vector_free(char **vector);

/* Convert an error to {code, text} and back. wire_to_error() returns the negative errno. */
json_t *wire_from_error(const struct error *err);
int wire_to_error(const json_t *value, struct error *err);
