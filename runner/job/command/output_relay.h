/* output_relay.h - one output stream of a command, copied to a log and to whoever runs the command.
 *
 * It acts as a pipe would: a slow reader holds the command back, and one that leaves gives it
 * SIGPIPE.
 *
 * Ownership: start a relay with output_relay_new(), and end it with output_relay_close(). It owns
 * its descriptors. Locking:   one thread at a time. Only writing the log ever waits, and only for
 * the disk.
 */
#pragma once

#include <poll.h>

#include "fs/base/buffer.h"
#include "runner/job/command/job_log.h"

struct output_relay {
	int source, sink; /* non-blocking; -1 for none, and once closed */
	struct job_log *log;
	struct buffer pending; /* for the sink */
	bool log_only;         /* what comes now is for the log alone */
	bool reader_closed;    /* the reader left before that */
};

struct output_relay output_relay_new(struct job_log *log);
void output_relay_close(struct output_relay *relay);

/* Fills in two descriptors to poll, and then acts on what poll() said of them. */
void output_relay_fill_pollfds(const struct output_relay *relay, struct pollfd waits[2]);
void output_relay_process(struct output_relay *relay, const struct pollfd waits[2]);

/* Takes in what was written by now, which is the last that the reader gets. */
void output_relay_end_reader(struct output_relay *relay);

/* The same, and closes the source. */
void output_relay_drain(struct output_relay *relay);

/* Gives up on the reader. */
void output_relay_drop_reader(struct output_relay *relay);
