/* request.h - one request to the daemon, and the messages that answer it. */
#pragma once

#include "fs/base/wire.h"

/* Where the messages before the result go. One that has no receiver is a failure. */
struct receiver {
	int (*row)(void *context, const json_t *row, struct error *err);
	/* The pipes by the number of the descriptor that each stands for, or -1. The callee may
	 * take them with take_fd(). */
	int (*streams)(void *context, int pipes[3], struct error *err);
	void *context;
};

/* Reads up to the result, printing warnings. -ECONNRESET if the daemon is lost before that.
 * `receiver` and out_result may be NULL. */
MUST_CHECK int request_await(struct wire *wire, const struct receiver *receiver,
                             json_t **out_result, struct error *err);

/* Reaches the daemon of `store` (see reach.h), sends `request`, which it consumes, and awaits. */
MUST_CHECK int request_make(const char *store, json_t *request, const struct receiver *receiver,
                            json_t **out_result, struct error *err);
