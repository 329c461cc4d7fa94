#include "runner/job/command/output_relay.h"

#include <sys/ioctl.h>

#include "fs/base/cleanup.h"

enum {
	BLOCK_BYTES = 65536,          /* what a pipe holds */
	TERMINAL_BYTES = 1024 * 1024, /* more than a terminal holds, which it doesn't tell */
};

struct output_relay output_relay_new(struct job_log *log)
{
	return (struct output_relay){ .source = -1, .sink = -1, .log = log };
}

void output_relay_drop_reader(struct output_relay *relay)
{
	close_fd(&relay->sink);
	buffer_free(&relay->pending);
}

void output_relay_close(struct output_relay *relay)
{
	close_fd(&relay->source);
	output_relay_drop_reader(relay);
}

/* Returns how much there was. A terminal that nobody has open ends with EIO. */
static int take_in(struct output_relay *relay)
{
	char block[BLOCK_BYTES];
	ssize_t got = TEMP_FAILURE_RETRY(read(relay->source, block, sizeof(block)));
	if (got <= 0) {
		if (got == 0 || errno != EAGAIN)
			close_fd(&relay->source);
		return 0;
	}
	job_log_append(relay->log, block, (size_t)got);
	if (relay->sink >= 0 && !relay->log_only)
		buffer_append(&relay->pending, block, (size_t)got);
	return (int)got;
}

/* Bounded, since a process in the background may write for ever. */
static void take_in_held(struct output_relay *relay)
{
	int held = TERMINAL_BYTES;
	if (relay->source < 0)
		return;
	if (!isatty(relay->source))
		ioctl(relay->source, FIONREAD, &held);
	for (int got = 1; got > 0 && held >= 0; held -= got)
		got = take_in(relay);
}

/* What the command had written by then was accepted, so it belongs in the log. */
static void lose_reader(struct output_relay *relay)
{
	output_relay_drop_reader(relay);
	if (relay->log_only)
		return;
	take_in_held(relay);
	close_fd(&relay->source);
	relay->reader_closed = true;
}

static void give_out(struct output_relay *relay)
{
	struct buffer *pending = &relay->pending;
	ssize_t given = pending->size > 0 ? write(relay->sink, pending->data, pending->size) : 0;
	if (given >= 0)
		buffer_consume(pending, (size_t)given);
	if (pending->failed || (given < 0 && errno != EAGAIN && errno != EINTR))
		lose_reader(relay);
	if ((relay->source < 0 || relay->log_only) && pending->size == 0)
		output_relay_drop_reader(relay);
}

void output_relay_fill_pollfds(const struct output_relay *relay, struct pollfd waits[2])
{
	bool behind = relay->pending.size > 0;
	waits[0] = (struct pollfd){ behind && !relay->log_only ? -1 : relay->source, POLLIN };
	waits[1] = (struct pollfd){ relay->sink, behind ? POLLOUT : 0 };
}

void output_relay_process(struct output_relay *relay, const struct pollfd waits[2])
{
	if (waits[0].revents)
		take_in(relay);
	if (waits[1].revents & POLLERR)
		lose_reader(relay);
	else if (waits[0].revents || waits[1].revents)
		give_out(relay);
}

void output_relay_end_reader(struct output_relay *relay)
{
	take_in_held(relay);
	relay->log_only = true;
	give_out(relay);
}

void output_relay_drain(struct output_relay *relay)
{
	output_relay_end_reader(relay);
	close_fd(&relay->source);
}
