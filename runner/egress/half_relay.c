#include "runner/egress/half_relay.h"

#include "fs/base/clock.h"

enum {
	HEAD_READ = 16384, /* small, since what follows a head has to be put back */
	BODY_READ = 131072,
	BATCH = 262144, /* gathered for one write, if it is there without waiting */
};

void leg_free(struct leg *leg)
{
	buffer_free(&leg->out);
}

int leg_receive(struct stream *from, struct message *message, struct buffer *body, int64_t deadline,
                struct error *err)
{
	char bytes[BODY_READ];
	bool in_head = message->stage == MESSAGE_IN_HEAD;
	ssize_t size = stream_read(from, bytes, in_head ? HEAD_READ : BODY_READ, deadline);
	if (size < 0)
		return error_set(err, (int)-size, "read");
	if (size == 0 && (in_head || message->framing != FRAMING_CLOSE))
		return error_say(err, EPIPE, "the connection was closed");
	if (size == 0) {
		message->stage = MESSAGE_DONE;
		return 0;
	}
	ssize_t used = message_feed(message, bytes, (size_t)size, body, err);
	if (used < 0)
		return (int)used;
	if (used < size && stream_unread(from, bytes + used, (size_t)(size - used)) < 0)
		return error_oom(err);
	return 0;
}

static void append_piece(struct leg *leg, const struct buffer *piece)
{
	if (piece->size == 0)
		return;
	if (leg->chunks)
		buffer_printf(&leg->out, "%zx\r\n", piece->size);
	buffer_append(&leg->out, piece->data, piece->size);
	if (leg->chunks)
		buffer_append(&leg->out, "\r\n", 2);
}

static int read_body(struct leg *leg, struct error *err)
{
	struct message *message = leg->message;
	if (!leg->chunks && !leg->mask)
		return leg_receive(leg->from, message, &leg->out, 0, err);

	AUTO_BUFFER struct buffer piece = { 0 };
	int rc = leg_receive(leg->from, message, &piece, 0, err);
	if (rc == -ETIMEDOUT)
		return rc;
	AUTO_BUFFER struct buffer masked = { 0 };
	if (leg->mask) {
		/* Many servers end a body that has no length by breaking TLS off, and many
		 * clients accept that. */
		bool last = message->stage == MESSAGE_DONE ||
		            (rc < 0 && message->framing == FRAMING_CLOSE);
		if (!mask_feed(leg->mask, buffer_text(&piece), piece.size, &masked) ||
		    (last && !mask_flush(leg->mask, &masked)))
			return error_oom(err);
	}
	append_piece(leg, leg->mask ? &masked : &piece);
	if (leg->chunks && message->stage == MESSAGE_DONE)
		buffer_printf(&leg->out, "0\r\n\r\n");
	return leg->out.failed ? error_oom(err) : rc;
}

/* Nothing is held back for the mask here: a peer may be waiting for just that byte. */
static int read_bytes(struct leg *leg, struct error *err)
{
	struct buffer *out = &leg->out;
	if (!buffer_reserve(out, BODY_READ))
		return error_oom(err);
	ssize_t size = stream_read(leg->from, out->data + out->size, BODY_READ, 0);
	if (size < 0)
		return error_set(err, (int)-size, "read");
	out->size += (size_t)size;
	out->data[out->size] = '\0';
	if (leg->mask)
		mask_text(leg->mask, out->data + leg->sent, out->size - leg->sent);
	leg->ended = size == 0;
	return 0;
}

static bool has_more(const struct leg *leg)
{
	return !leg->ended && (!leg->message || leg->message->stage != MESSAGE_DONE);
}

static bool wants_bytes(const struct leg *leg)
{
	return has_more(leg) && !leg->refused && leg->out.size < BATCH &&
	       (!leg->message || leg->message->stage == MESSAGE_IN_BODY);
}

static bool fill(struct leg *leg)
{
	bool moved = false;
	while (wants_bytes(leg)) {
		struct error err;
		int rc = leg->message ? read_body(leg, &err) : read_bytes(leg, &err);
		if (rc == -ETIMEDOUT)
			break;
		moved = true;
		if (rc < 0) {
			leg->fault = err;
			leg->ended = true;
		}
	}
	return moved;
}

static bool flush(struct leg *leg)
{
	bool moved = false;
	while (!leg->refused && leg->sent < leg->out.size) {
		ssize_t size = stream_write_some(leg->to, leg->out.data + leg->sent,
		                                 leg->out.size - leg->sent, 0);
		if (size == -ETIMEDOUT)
			return moved;
		moved = true;
		leg->refused = size < 0;
		leg->sent += (size_t)MAX(size, 0);
	}
	if (leg->out.size > 0)
		buffer_consume(&leg->out, leg->out.size);
	leg->sent = 0;
	return moved;
}

bool leg_step(struct leg *leg)
{
	bool filled = fill(leg);
	return flush(leg) || filled;
}

bool leg_done(const struct leg *leg)
{
	return leg->refused || (!has_more(leg) && leg->out.size == 0);
}

void leg_wish(const struct leg *leg, struct stream_wish *from, struct stream_wish *to)
{
	from->read |= wants_bytes(leg);
	to->write |= !leg->refused && leg->out.size > 0;
}

void leg_relay(struct stream *client, struct stream *upstream, struct mask *mask, int64_t idle)
{
	AUTO_LEG struct leg up = { .from = client, .to = upstream };
	AUTO_LEG struct leg down = { .from = upstream, .to = client, .mask = mask };
	struct leg *legs[] = { &up, &down };
	int64_t deadline = clock_steady() + idle;
	while (!leg_done(&up) || !leg_done(&down)) {
		bool moved = false;
		for (size_t i = 0; i < ARRAY_SIZE(legs); i++) {
			if (leg_done(legs[i]))
				continue;
			moved |= leg_step(legs[i]);
			if (leg_done(legs[i]) && legs[i]->fault.code != 0)
				return;
			if (leg_done(legs[i]) && !legs[i]->refused)
				stream_finish(legs[i]->to);
		}
		if (moved) {
			deadline = clock_steady() + idle;
			continue;
		}
		struct stream_wish wishes[] = { { .stream = client }, { .stream = upstream } };
		leg_wish(&up, &wishes[0], &wishes[1]);
		leg_wish(&down, &wishes[1], &wishes[0]);
		if (stream_wait(wishes, ARRAY_SIZE(wishes), deadline) < 0)
			return;
	}
}
