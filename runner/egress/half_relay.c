#include "runner/egress/half_relay.h"

#include "fs/base/clock.h"

enum {
	HEAD_READ = 16384, /* small, since what follows a head has to be put back */
	BODY_READ = 131072,
	BATCH = 262144, /* gathered for one write, if it is there without waiting */
};

void half_relay_free(struct half_relay *half_relay)
{
	buffer_free(&half_relay->out);
}

int half_relay_receive(struct stream *from, struct http_message *message, struct buffer *body,
                       int64_t deadline, struct error *err)
{
	char bytes[BODY_READ];
	bool in_head = message->stage == HTTP_MESSAGE_IN_HEAD;
	ssize_t size = stream_read(from, bytes, in_head ? HEAD_READ : BODY_READ, deadline);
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

static void append_piece(struct half_relay *half_relay, const struct buffer *piece)
{
	if (piece->size == 0)
		return;
	if (half_relay->chunks)
		buffer_printf(&half_relay->out, "%zx\r\n", piece->size);
	buffer_append(&half_relay->out, piece->data, piece->size);
	if (half_relay->chunks)
		buffer_append(&half_relay->out, "\r\n", 2);
}

static int read_body(struct half_relay *half_relay, struct error *err)
{
	struct http_message *message = half_relay->message;
	if (!half_relay->chunks && !half_relay->mask)
		return half_relay_receive(half_relay->from, message, &half_relay->out, 0, err);

	AUTO_BUFFER struct buffer piece = { 0 };
	int rc = half_relay_receive(half_relay->from, message, &piece, 0, err);
	if (rc == -ETIMEDOUT)
		return rc;
	AUTO_BUFFER struct buffer masked = { 0 };
	if (half_relay->mask) {
		/* Many servers end a body that has no length by breaking TLS off, and many
		 * clients accept that. */
		bool last = message->stage == HTTP_MESSAGE_DONE ||
		            (rc < 0 && message->framing == FRAMING_CLOSE);
		if (!mask_feed(half_relay->mask, buffer_text(&piece), piece.size, &masked) ||
		    (last && !mask_flush(half_relay->mask, &masked)))
			return error_oom(err);
	}
	append_piece(half_relay, half_relay->mask ? &masked : &piece);
	if (half_relay->chunks && message->stage == HTTP_MESSAGE_DONE)
		buffer_printf(&half_relay->out, "0\r\n\r\n");
	return half_relay->out.failed ? error_oom(err) : rc;
}

/* Nothing is held back for the mask here: a peer may be waiting for just that byte. */
static int read_bytes(struct half_relay *half_relay, struct error *err)
{
	struct buffer *out = &half_relay->out;
	if (!buffer_reserve(out, BODY_READ))
		return error_oom(err);
	ssize_t size = stream_read(half_relay->from, out->data + out->size, BODY_READ, 0);
	if (size < 0)
		return error_set(err, (int)-size, "read");
	out->size += (size_t)size;
	out->data[out->size] = '\0';
	if (half_relay->mask)
		mask_text(half_relay->mask, out->data + half_relay->sent,
		          out->size - half_relay->sent);
	half_relay->ended = size == 0;
	return 0;
}

static bool has_more(const struct half_relay *half_relay)
{
	return !half_relay->ended &&
	       (!half_relay->message || half_relay->message->stage != HTTP_MESSAGE_DONE);
}

static bool wants_bytes(const struct half_relay *half_relay)
{
	return has_more(half_relay) && !half_relay->write_closed && half_relay->out.size < BATCH &&
	       (!half_relay->message || half_relay->message->stage == HTTP_MESSAGE_IN_BODY);
}

static bool fill(struct half_relay *half_relay)
{
	bool moved = false;
	while (wants_bytes(half_relay)) {
		struct error err;
		int rc = half_relay->message ? read_body(half_relay, &err)
		                             : read_bytes(half_relay, &err);
		if (rc == -ETIMEDOUT)
			break;
		moved = true;
		if (rc < 0) {
			half_relay->fault = err;
			half_relay->ended = true;
		}
	}
	return moved;
}

static bool flush(struct half_relay *half_relay)
{
	bool moved = false;
	while (!half_relay->write_closed && half_relay->sent < half_relay->out.size) {
		ssize_t size =
			stream_write_some(half_relay->to, half_relay->out.data + half_relay->sent,
		                          half_relay->out.size - half_relay->sent, 0);
		if (size == -ETIMEDOUT)
			return moved;
		moved = true;
		half_relay->write_closed = size < 0;
		half_relay->sent += (size_t)MAX(size, 0);
	}
	if (half_relay->out.size > 0)
		buffer_consume(&half_relay->out, half_relay->out.size);
	half_relay->sent = 0;
	return moved;
}

bool half_relay_step(struct half_relay *half_relay)
{
	bool filled = fill(half_relay);
	return flush(half_relay) || filled;
}

bool half_relay_done(const struct half_relay *half_relay)
{
	return half_relay->write_closed || (!has_more(half_relay) && half_relay->out.size == 0);
}

void half_relay_add_interest(const struct half_relay *half_relay, struct stream_interest *from,
                             struct stream_interest *to)
{
	from->read |= wants_bytes(half_relay);
	to->write |= !half_relay->write_closed && half_relay->out.size > 0;
}

void half_relay_run_pair(struct stream *client, struct stream *upstream, struct mask *mask,
                         int64_t idle)
{
	AUTO_HALF_RELAY struct half_relay up = { .from = client, .to = upstream };
	AUTO_HALF_RELAY struct half_relay down = { .from = upstream, .to = client, .mask = mask };
	struct half_relay *legs[] = { &up, &down };
	int64_t deadline = clock_steady() + idle;
	while (!half_relay_done(&up) || !half_relay_done(&down)) {
		bool moved = false;
		for (size_t i = 0; i < ARRAY_SIZE(legs); i++) {
			if (half_relay_done(legs[i]))
				continue;
			moved |= half_relay_step(legs[i]);
			if (half_relay_done(legs[i]) && legs[i]->fault.code != 0)
				return;
			if (half_relay_done(legs[i]) && !legs[i]->write_closed)
				stream_shutdown_write(legs[i]->to);
		}
		if (moved) {
			deadline = clock_steady() + idle;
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
