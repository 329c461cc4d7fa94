/* denials.h - what a job's egress proxy has denied or audited, as events and as counts.
 *
 * Reports with the same fields are of one kind. The first of a kind is an event at once, with a
 * `count` of 1. Repeats add an event when the count reaches 10, 100, 1000 and so on, and one when
 * the job ends. Past DENIAL_KINDS_MAX kinds of a type, all further ones are counted as one
 * kind that names no host.
 *
 * Ownership: start with a zeroed struct and set `event_log`, which is borrowed. End it with
 *            denials_free().
 * Locking:   one thread at a time.
 */
#pragma once

#include "fs/artifact/event_log.h"

enum {
	DENIAL_KINDS_MAX = 1000
};

enum denial_type {
	DENIAL_DENIED,
	DENIAL_AUDITED,
	DENIAL_HANDSHAKE, /* TLS with a client failed, at an endpoint that is granted */
	DENIAL_TYPES,
};

struct denials {
	struct event_log *event_log;
	/* Maps a kind's fields, as JSON text, to {data, count, latest}; NULL while empty. */
	json_t *kinds[DENIAL_TYPES];
	uint64_t totals[DENIAL_TYPES];
};

/* `message` is the proxy's, and may hold anything. */
void denials_add(struct denials *denials, enum denial_type type, const json_t *message);

/* Emits an event for each kind whose final count has had none. */
void denials_flush(struct denials *denials);

/* Adds a few lines for a summary, about the reports since the totals were `before`. */
void denials_add_hints(const struct denials *denials, const uint64_t before[DENIAL_TYPES],
                       const char *job_id, json_t *hints);

void denials_free(struct denials *denials);
