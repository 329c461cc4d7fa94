#include "runner/job/command/output_relay.h"

#include <sys/ioctl.h>

#include "fs/base/cleanup.h"
#include "runner/job/command/internal.h"

enum {
	BLOCK_BYTES = 65536,          /* What a pipe holds. */
	TERMINAL_BYTES = 1024 * 1024, /* More than a terminal holds, which can't be asked. */
	TAIL_BYTES = 16384,
};

struct output_relay output_relay_new(struct job_command *command, size_t stream,
                                     struct job_log *log)
{
	return (struct output_relay){ command, stream, .source = -1, .sink = -1, .log = log };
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
	buffer_free(&relay->tail);
}

/* The tail may grow to twice its size, so that short blocks don't each move all of it. */
static void keep_tail(struct buffer *tail, const char *block, size_t size)
{
	size_t kept = MIN(size, TAIL_BYTES);
	if (tail->size + size > (size_t)2 * TAIL_BYTES)
		buffer_consume(tail, tail->size - MIN(tail->size, TAIL_BYTES - kept));
	else
		kept = size;
	buffer_append(tail, block + size - kept, kept);
}

/* Reads and passes on one block, and returns its size. A terminal that no process has open ends
 * with EIO. */
static int read_block(struct output_relay *relay)
{
	char block[BLOCK_BYTES];
	ssize_t got = TEMP_FAILURE_RETRY(read(relay->source, block, sizeof(block)));
	if (got <= 0) {
		if (got == 0 || errno != EAGAIN)
			close_fd(&relay->source);
		return 0;
	}
	job_log_append(relay->log, block, (size_t)got);
	if (relay->log_only)
		return (int)got;
	keep_tail(&relay->tail, block, (size_t)got);
	subscribers_write(relay->command, relay->stream, block, (size_t)got);
	if (relay->sink >= 0)
		buffer_append(&relay->pending, block, (size_t)got);
	return (int)got;
}

/* Reads what the source holds at this moment, and little more, since a background process may write
 * for ever. */
static void read_buffered(struct output_relay *relay)
{
	int held = TERMINAL_BYTES;
	if (relay->source < 0)
		return;
	if (!isatty(relay->source))
		ioctl(relay->source, FIONREAD, &held);
	for (int got = 1; got > 0 && held >= 0; held -= got)
		got = read_block(relay);
}

/* Closes the source, so that the command gets SIGPIPE. What the command has written already was
 * accepted, so it goes to the log first. */
static void on_reader_closed(struct output_relay *relay)
{
	output_relay_drop_reader(relay);
	if (relay->log_only)
		return;
	read_buffered(relay);
	close_fd(&relay->source);
	relay->reader_closed = true;
}

static void write_pending(struct output_relay *relay)
{
	struct buffer *pending = &relay->pending;
	ssize_t written = pending->size > 0 ? write(relay->sink, pending->data, pending->size) : 0;
	if (written >= 0)
		buffer_consume(pending, (size_t)written);
	if (pending->failed || (written < 0 && errno != EAGAIN && errno != EINTR))
		on_reader_closed(relay);
	if ((relay->source < 0 || relay->log_only) && pending->size == 0)
		output_relay_drop_reader(relay);
}

static bool is_blocked(const struct output_relay *relay)
{
	if (relay->log_only || relay->source < 0)
		return false;
	return relay->pending.size > 0 || subscribers_are_behind(relay->command, relay->stream);
}

void output_relay_fill_pollfds(const struct output_relay *relay, struct pollfd waits[2])
{
	waits[0] = (struct pollfd){ is_blocked(relay) ? -1 : relay->source, POLLIN };
	waits[1] = (struct pollfd){ relay->sink, relay->pending.size > 0 ? POLLOUT : 0 };
}

void output_relay_process(struct output_relay *relay, const struct pollfd waits[2])
{
	if (waits[0].revents)
		read_block(relay);
	if (waits[1].revents & POLLERR)
		on_reader_closed(relay);
	else if (waits[0].revents || waits[1].revents)
		write_pending(relay);
}

void output_relay_end_output(struct output_relay *relay)
{
	read_buffered(relay);
	relay->log_only = true;
	write_pending(relay);
}

void output_relay_drain(struct output_relay *relay)
{
	output_relay_end_output(relay);
	close_fd(&relay->source);
}
