/* output_relay.h - one output stream of a command, copied to a log and to whoever runs the command.
 *
 * It acts as a pipe would: a slow reader holds the command back, and one that leaves gives it
 * SIGPIPE.
 *
 * Ownership: start a relay with relay_of(), and end it with relay_close(). It owns its descriptors.
 * Locking:   one thread at a time. Only writing the log ever waits, and only for the disk.
 */
#pragma once

#include <poll.h>

#include "fs/base/buffer.h"
#include "runner/job/command/job_log.h"

struct relay {
	int source, sink; /* non-blocking; -1 for none, and once closed */
	struct transcript *log;
	struct buffer pending; /* for the sink */
	bool cut;              /* what comes now is for the log alone */
	bool deserted;         /* the reader left before that */
};

struct relay relay_of(struct transcript *log);
void relay_close(struct relay *relay);

/* Fills in two descriptors to poll, and then acts on what poll() said of them. */
void relay_watch(const struct relay *relay, struct pollfd waits[2]);
void relay_advance(struct relay *relay, const struct pollfd waits[2]);

/* Takes in what was written by now, which is the last that the reader gets. */
void relay_cut(struct relay *relay);

/* The same, and closes the source. */
void relay_drain(struct relay *relay);

/* Gives up on the reader. */
void relay_drop_reader(struct relay *relay);
