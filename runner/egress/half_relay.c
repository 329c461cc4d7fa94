#include "runner/egress/half_relay.h"

#include "fs/base/clock.h"

enum {
	HEAD_READ_SIZE = 16384, /* small, since what follows a head has to be put back */
	BODY_READ_SIZE = 131072,
	BATCH_SIZE = 262144, /* the most that is gathered for one write, without waiting */
};

void half_relay_free(struct half_relay *relay)
{
	buffer_free(&relay->out);
}

int half_relay_receive(struct stream *from, struct http_message *message, struct buffer *body,
                       int64_t deadline, struct error *err)
{
	char bytes[BODY_READ_SIZE];
	bool in_head = message->stage == HTTP_MESSAGE_IN_HEAD;
	ssize_t size =
		stream_read(from, bytes, in_head ? HEAD_READ_SIZE : BODY_READ_SIZE, deadline);
	if (size < 0)
		return error_set(err, (int)-size, "read");
	if (size == 0 && (in_head || message->framing != FRAMING_CLOSE))
		return error_msg(err, EPIPE, "the connection was closed");
	if (size == 0) {
		message->stage = HTTP_MESSAGE_DONE;
		return 0;
	}
	ssize_t used = http_message_feed(message, bytes, (size_t)size, body, err);
	if (used < 0)
		return (int)used;
	if (used < size && stream_unread(from, bytes + used, (size_t)(size - used)) < 0)
		return error_oom(err);
	return 0;
}

static void append_piece(struct half_relay *relay, const struct buffer *piece)
{
	if (piece->size == 0)
		return;
	if (relay->chunks)
		buffer_printf(&relay->out, "%zx\r\n", piece->size);
	buffer_append(&relay->out, piece->data, piece->size);
	if (relay->chunks)
		buffer_append(&relay->out, "\r\n", 2);
}

/* Drops the bytes of `piece` that lie outside the part. */
static void keep_part(struct body_part *part, struct buffer *piece)
{
	size_t skipped = MIN(part->skip, piece->size);
	buffer_consume(piece, skipped);
	piece->size = MIN(part->size, piece->size);
	part->skip -= skipped;
	part->size -= piece->size;
}

static int read_body(struct half_relay *relay, struct error *err)
{
	struct http_message *message = relay->message;
	if (!relay->chunks && !relay->mask)
		return half_relay_receive(relay->from, message, &relay->out, 0, err);

	AUTO_BUFFER struct buffer piece = { 0 };
	int rc = half_relay_receive(relay->from, message, &piece, 0, err);
	if (rc == -ETIMEDOUT)
		return rc;
	AUTO_BUFFER struct buffer masked = { 0 };
	if (relay->mask) {
		/* Many servers end a body that has no length by closing without TLS's close_notify,
		 * and many clients accept that. */
		bool last = message->stage == HTTP_MESSAGE_DONE ||
		            (rc < 0 && message->framing == FRAMING_CLOSE);
		if (!mask_feed(relay->mask, buffer_text(&piece), piece.size, &masked) ||
		    (last && !mask_flush(relay->mask, &masked)))
			return error_oom(err);
	}
	if (relay->part) {
		keep_part(relay->part, &masked);
		if (message->stage == HTTP_MESSAGE_DONE && relay->part->size > 0)
			return error_msg(err, EPIPE, "the body is shorter than its Content-Range");
	}
	append_piece(relay, relay->mask ? &masked : &piece);
	if (relay->chunks && message->stage == HTTP_MESSAGE_DONE)
		buffer_printf(&relay->out, "0\r\n\r\n");
	return relay->out.failed ? error_oom(err) : rc;
}

/* Reads raw bytes. None are held back for the mask, since a peer may be waiting for just that
 * byte. */
static int read_bytes(struct half_relay *relay, struct error *err)
{
	struct buffer *out = &relay->out;
	if (!buffer_reserve(out, BODY_READ_SIZE))
		return error_oom(err);
	ssize_t size = stream_read(relay->from, out->data + out->size, BODY_READ_SIZE, 0);
	if (size < 0)
		return error_set(err, (int)-size, "read");
	out->size += (size_t)size;
	out->data[out->size] = '\0';
	if (relay->mask)
		mask_text(relay->mask, out->data + relay->sent, out->size - relay->sent);
	relay->ended = size == 0;
	return 0;
}

static bool has_more(const struct half_relay *relay)
{
	return !relay->ended && (!relay->message || relay->message->stage != HTTP_MESSAGE_DONE);
}

static bool wants_bytes(const struct half_relay *relay)
{
	return has_more(relay) && !relay->write_closed && relay->out.size < BATCH_SIZE &&
	       (!relay->message || relay->message->stage == HTTP_MESSAGE_IN_BODY);
}

static bool fill(struct half_relay *relay)
{
	bool progressed = false;
	while (wants_bytes(relay)) {
		struct error err;
		int rc = relay->message ? read_body(relay, &err) : read_bytes(relay, &err);
		if (rc == -ETIMEDOUT)
			break;
		progressed = true;
		if (rc < 0) {
			relay->fault = err;
			relay->ended = true;
		}
	}
	return progressed;
}

static bool flush(struct half_relay *relay)
{
	bool progressed = false;
	while (!relay->write_closed && relay->sent < relay->out.size) {
		ssize_t size = stream_write_some(relay->to, relay->out.data + relay->sent,
		                                 relay->out.size - relay->sent, 0);
		if (size == -ETIMEDOUT)
			return progressed;
		progressed = true;
		relay->write_closed = size < 0;
		relay->sent += (size_t)MAX(size, 0);
	}
	if (relay->out.size > 0)
		buffer_consume(&relay->out, relay->out.size);
	relay->sent = 0;
	return progressed;
}

bool half_relay_step(struct half_relay *relay)
{
	bool filled = fill(relay);
	return flush(relay) || filled;
}

bool half_relay_done(const struct half_relay *relay)
{
	return relay->write_closed || (!has_more(relay) && relay->out.size == 0);
}

void half_relay_add_interest(const struct half_relay *relay, struct stream_interest *from,
                             struct stream_interest *to)
{
	from->read |= wants_bytes(relay);
	to->write |= !relay->write_closed && relay->out.size > 0;
}

void half_relay_run_pair(struct stream *client, struct stream *upstream, struct mask *mask,
                         int64_t idle_timeout)
{
	AUTO_HALF_RELAY struct half_relay up = { .from = client, .to = upstream };
	AUTO_HALF_RELAY struct half_relay down = { .from = upstream, .to = client, .mask = mask };
	struct half_relay *directions[] = { &up, &down };
	int64_t deadline = clock_steady() + idle_timeout;
	while (!half_relay_done(&up) || !half_relay_done(&down)) {
		bool progressed = false;
		for (size_t i = 0; i < ARRAY_SIZE(directions); i++) {
			if (half_relay_done(directions[i]))
				continue;
			progressed |= half_relay_step(directions[i]);
			if (half_relay_done(directions[i]) && directions[i]->fault.code != 0)
				return;
			if (half_relay_done(directions[i]) && !directions[i]->write_closed)
				stream_shutdown_write(directions[i]->to);
		}
		if (progressed) {
			deadline = clock_steady() + idle_timeout;
			continue;
		}
		struct stream_interest interests[] = { { .stream = client },
			                               { .stream = upstream } };
		half_relay_add_interest(&up, &interests[0], &interests[1]);
		half_relay_add_interest(&down, &interests[1], &interests[0]);
		if (stream_wait(interests, ARRAY_SIZE(interests), deadline) < 0)
			return;
	}
}
