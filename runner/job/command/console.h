/* console.h - a command's stdin, stdout and stderr: three pipes, or a terminal of its own.
 *
 * The command's caller gets pipes either way, so a terminal's master never leaves the daemon.
 *
 * Ownership: console_new() hands you the console and console_free() ends it; NULL is fine.
 * Locking:   one thread at a time. console_fill_pollfds() and the functions that move output lock
 *            the job. Only writing the logs ever waits, and only for the disk.
 */
#pragma once

#include <poll.h>

#include "fs/base/buffer.h"
#include "runner/job/command/command.h"
#include "runner/job/command/job_log.h"

enum {
	CONSOLE_POLLFDS = 5
};

struct console;

struct console_config {
	struct job_command *command; /* Borrowed. Its subscribers get the output. */
	struct job_log *logs;        /* For stdout and stderr. A terminal writes to the first. */
	struct job_user user;
	bool terminal, detached;
	bool has_output_pipes; /* The output also goes to pipes for the caller. */
};

/* `out_stdio` gets the caller's ends of stdin, stdout and stderr, with -1 for each that it doesn't
 * have. */
MUST_CHECK int console_new(const struct console_config *config, int out_stdio[3],
                           struct console **out_console, struct error *err);
void console_free(struct console *console);

/* console_command_stdio() gives the command's ends of the pipes. console_connect() closes those
 * ends, and takes over the master of the command's terminal, or -1 for none. */
const int *console_command_stdio(const struct console *console);
MUST_CHECK int console_connect(struct console *console, int terminal, struct error *err);

void console_resize(struct console *console, struct terminal_size window);

/* console_fill_pollfds() fills in the descriptors to poll. console_process() acts on the results,
 * and returns whether the logs may have grown. */
void console_fill_pollfds(const struct console *console, struct pollfd waits[CONSOLE_POLLFDS]);
bool console_process(struct console *console, const struct pollfd waits[CONSOLE_POLLFDS]);

/* Call this at the command's end. The caller's pipes and the subscribers get what was written so
 * far, and only the logs get what follows. */
void console_end_output(struct console *console);

/* The last 16 KiB or more that the command wrote before its end, borrowed. `stream` is 0 for stdout
 * and 1 for stderr. */
const struct buffer *console_output_tail(const struct console *console, size_t stream);

/* Call this at the sandbox's end. It is like console_end_output(), but nothing follows. */
void console_drain(struct console *console);
bool console_is_logging(const struct console *console);

/* Whether some output has yet to be written to the caller's pipes. console_drop_reader() discards
 * that output. */
bool console_has_pending_output(const struct console *console);
void console_drop_reader(struct console *console);
