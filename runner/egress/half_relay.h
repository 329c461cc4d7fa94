/* half_relay.h - bytes on their way from one stream to another. A step never waits, so one thread can
 * keep both directions going, and a leg holds no more than a batch however slow its reader is.
 *
 * Ownership: the streams, the message and the mask are borrowed.
 */
#pragma once

#include "runner/egress/mask.h"
#include "runner/egress/http_message.h"
#include "runner/egress/stream.h"

struct leg {
	struct stream *from, *to;
	struct message *message; /* whose body it carries; NULL for all that comes */
	bool chunks;             /* how it writes that body */
	struct mask *mask;       /* or NULL */

	struct buffer out; /* what is yet to be written; the owner puts a head here */
	size_t sent;
	bool ended;         /* nothing more will be read */
	struct error fault; /* why, if that came too early; else its code is 0 */
	bool refused;       /* `to` takes no more */
};

void leg_free(struct leg *leg);

/* Reads and writes what it can. True if anything happened. */
bool leg_step(struct leg *leg);

/* Whether there is nothing left that it could do. */
bool leg_done(const struct leg *leg);

/* Adds what it waits for to the wishes of its two streams. */
void leg_wish(const struct leg *leg, struct stream_wish *from, struct stream_wish *to);

/* Reads once towards the end of a message's head, or else of its body, and leaves what follows in
 * the stream. Fails as stream_read() and message_feed() do, and with -EPIPE at an early end. */
MUST_CHECK int leg_receive(struct stream *from, struct message *message, struct buffer *body,
                           int64_t deadline, struct error *err);

/* Carries all that comes, both ways, until both sides have finished, one breaks, or nothing passes
 * for `idle`. `mask`, if not NULL, hides what arrives from the upstream in one piece. */
void leg_relay(struct stream *client, struct stream *upstream, struct mask *mask, int64_t idle);

#define AUTO_LEG CLEANUP(leg_free)
