/* half_relay.h - bytes on their way from one stream to another. A step never waits, so one thread
 * can keep both directions going, and a leg holds no more than a batch however slow its reader is.
 *
 * Ownership: the streams, the message and the mask are borrowed.
 */
#pragma once

#include "runner/egress/http_message.h"
#include "runner/egress/mask.h"
#include "runner/egress/stream.h"

struct half_relay {
	struct stream *from, *to;
	struct http_message *message; /* whose body it carries; NULL for all that comes */
	bool chunks;                  /* how it writes that body */
	struct mask *mask;            /* or NULL */

	struct buffer out; /* what is yet to be written; the owner puts a head here */
	size_t sent;
	bool ended;         /* nothing more will be read */
	struct error fault; /* why, if that came too early; else its code is 0 */
	bool write_closed;  /* `to` takes no more */
};

void half_relay_free(struct half_relay *half_relay);

/* Reads and writes what it can. True if anything happened. */
bool half_relay_step(struct half_relay *half_relay);

/* Whether there is nothing left that it could do. */
bool half_relay_done(const struct half_relay *half_relay);

/* Adds what it waits for to the wishes of its two streams. */
void half_relay_add_interest(const struct half_relay *half_relay, struct stream_interest *from,
                             struct stream_interest *to);

/* Reads once towards the end of a message's head, or else of its body, and leaves what follows in
 * the stream. Fails as stream_read() and http_message_feed() do, and with -EPIPE at an early end.
 */
MUST_CHECK int half_relay_receive(struct stream *from, struct http_message *message,
                                  struct buffer *body, int64_t deadline, struct error *err);

/* Carries all that comes, both ways, until both sides have finished, one breaks, or nothing passes
 * for `idle`. `mask`, if not NULL, hides what arrives from the upstream in one piece. */
void half_relay_run_pair(struct stream *client, struct stream *upstream, struct mask *mask,
                         int64_t idle);

#define AUTO_HALF_RELAY CLEANUP(half_relay_free)
