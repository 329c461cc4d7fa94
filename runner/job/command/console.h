/* console.h - a command's stdin, stdout and stderr: three pipes, or a terminal of its own.
 *
 * Whoever runs the command gets pipes either way, so a terminal's master never leaves the daemon.
 *
 * Ownership: console_new() hands you the console and console_free() ends it; NULL is fine.
 * Locking:   one thread at a time. Only writing the logs ever waits, and only for the disk.
 */
#pragma once

#include <poll.h>

#include "runner/job/command/command.h"
#include "runner/job/command/job_log.h"

enum {
	CONSOLE_POLLFDS = 5
};

struct console;

struct console_config {
	struct job_log *logs; /* stdout and stderr; a terminal writes to the first */
	struct job_user user;
	bool terminal, detached;
};

/* `out_stdio` gets the pipes of command_take_stdio(), and -1 for the others. */
MUST_CHECK int console_new(const struct console_config *config, int out_stdio[3],
                           struct console **out_console, struct error *err);
void console_free(struct console *console);

/* The pipes that the command is to have, which console_connect() closes. That takes the master of
 * its terminal, or -1. */
const int *console_command_stdio(const struct console *console);
MUST_CHECK int console_connect(struct console *console, int terminal, struct error *err);

void console_resize(struct console *console, struct terminal_size window);

/* Fills in descriptors to poll, and then acts on what poll() said of them. Returns whether the logs
 * may have grown. */
void console_fill_pollfds(const struct console *console, struct pollfd waits[CONSOLE_POLLFDS]);
bool console_process(struct console *console, const struct pollfd waits[CONSOLE_POLLFDS]);

/* At the command's end: the reader gets what was written by now, and the logs all that follows. */
void console_end_reader(struct console *console);

/* At the sandbox's end: the same, but nothing follows. */
void console_drain(struct console *console);
bool console_is_logging(const struct console *console);

/* Whether the reader has yet to be given something, and giving up on that. */
bool console_has_pending_output(const struct console *console);
void console_drop_reader(struct console *console);
