/* half_relay.h - one direction of a relay: bytes on their way from one stream to another.
 *
 * A step never waits, so one thread can keep both directions going, and a half_relay buffers no
 * more than one batch however slow its reader is.
 *
 * Ownership: the streams, the message, the mask and the part are borrowed.
 * Locking:   only one thread may use a half_relay.
 */
#pragma once

#include "runner/egress/byte_range.h"
#include "runner/egress/http_message.h"
#include "runner/egress/mask.h"
#include "runner/egress/stream.h"

struct half_relay {
	struct stream *from, *to;
	struct http_message *message; /* whose body is relayed; NULL to relay raw bytes */
	bool chunks;                  /* the body is written in chunks */
	struct mask *mask;            /* or NULL */
	struct body_part *part;       /* what is left to pass on of a masked body; NULL for all */

	struct buffer out; /* what is yet to be written; the owner puts a head here */
	size_t sent;
	bool ended;         /* nothing more will be read */
	struct error fault; /* why reading ended early; its code is 0 otherwise */
	bool write_closed;  /* `to` takes no more */
};

void half_relay_free(struct half_relay *relay);

/* Reads and writes what it can without waiting. Returns whether it made progress. */
bool half_relay_step(struct half_relay *relay);

/* Whether the relay has nothing left to read or write. */
bool half_relay_done(const struct half_relay *relay);

/* Adds what the relay waits for to the interests of its two streams. */
void half_relay_add_interest(const struct half_relay *relay, struct stream_interest *from,
                             struct stream_interest *to);

/* Reads once, and parses the bytes up to the end of the message's head or, once that is parsed, of
 * its body. Bytes that follow stay in the stream. Fails as stream_read() and http_message_feed()
 * do, and with -EPIPE if the stream ends early. */
MUST_CHECK int half_relay_receive(struct stream *from, struct http_message *message,
                                  struct buffer *body, int64_t deadline, struct error *err);

/* Relays raw bytes both ways until both sides have finished, one fails, or nothing passes for
 * `idle_timeout`. `mask`, if not NULL, hides each secret that arrives from the upstream within a
 * single read. */
void half_relay_run_pair(struct stream *client, struct stream *upstream, struct mask *mask,
                         int64_t idle_timeout);

#define AUTO_HALF_RELAY CLEANUP(half_relay_free)
