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

/* Start one as { .fd = socket }. */
struct wire {
	int fd;
	bool accepts_fds;      /* otherwise the kernel discards what the peer attaches */
	struct buffer pending; /* received, not yet returned */
	struct wire_fds fds;   /* likewise; they belong to the last message in `pending` */
};

void wire_free(struct wire *wire);

/* Consumes `message`, so that json_pack() can stand in the call; NULL fails as out of memory.
 * `fds` may be NULL, and stay open. Never raises SIGPIPE. */
MUST_CHECK int wire_send(struct wire *wire, json_t *message, const struct wire_fds *fds,
                         struct error *err);

/* Waits for a message until a steady deadline, which may be NEVER, or 0 for no wait.
 * -ETIMEDOUT then, with nothing lost; -ECONNRESET once the peer has closed. With NULL for
 * out_fds, attached descriptors are closed. */
MUST_CHECK int wire_receive(struct wire *wire, int64_t deadline, json_t **out_message,
                            struct wire_fds *out_fds, struct error *err);

/* Whether a whole message was read already, so that poll() would not announce it. */
bool wire_has_message(const struct wire *wire);

void wire_fds_close(struct wire_fds *fds);

/* Arguments, variables and paths needn't be UTF-8, and JSON must be. These carry any C string
 * exactly, as one code point a byte. NULL for no memory or, when decoding, the wrong type. */
json_t *wire_from_bytes(const char *bytes);
char *wire_to_bytes(const json_t *value);

/* The same for a NULL-terminated vector. Release a decoded one with wire_vector_free(). */
json_t *wire_from_vector(const char *const *vector);
char **wire_to_vector(const json_t *array);
void wire_vector_free(char **vector);

/* A failure as {code, text}, and back again, which returns the negative errno. */
json_t *wire_from_error(const struct error *err);
int wire_to_error(const json_t *value, struct error *err);
