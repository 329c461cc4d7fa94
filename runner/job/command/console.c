#include "runner/job/command/console.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "runner/job/command/output_relay.h"

enum {
	INPUT_BLOCK_BYTES = 4096
};

struct console {
	struct output_relay relays[2];
	int command_stdio[3];

	/* The fields below are for a terminal. The first relay reads a duplicate of its master. */
	int master;
	int input_pipe; /* The pipe that the terminal's input comes through. */
	struct buffer input;
	bool mid_line;
};

/* `ours` points to the end that the daemon keeps, which is made non-blocking. It may be NULL. */
static int make_pipe(int *out_reader, int *out_writer, const int *ours, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make the command's pipes");
	*out_reader = ends[0];
	*out_writer = ends[1];
	if (ours && fcntl(*ours, F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, errno, "make the command's pipes");
	return 0;
}

/* The job's user owns the command's ends, or it couldn't open /dev/stdout. */
static int make_command_pipes(struct console *console, struct job_user user, int *out_input,
                              struct error *err)
{
	int *theirs = console->command_stdio;
	int rc = make_pipe(&theirs[STDIN_FILENO], out_input, NULL, err);
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(console->relays); i++) {
		int *source = &console->relays[i].source;
		rc = make_pipe(source, &theirs[STDOUT_FILENO + i], source, err);
	}
	for (int fd = STDIN_FILENO; rc == 0 && fd <= STDERR_FILENO; fd++)
		if (fchown(theirs[fd], user.uid, user.gid) < 0)
			rc = error_set(err, errno, "give the command its pipes");
	return rc;
}

static int make_pipes(struct console *console, const struct console_config *config, int stdio[3],
                      struct error *err)
{
	int rc = 0;
	if (!config->terminal)
		rc = make_command_pipes(console, config->user, &stdio[STDIN_FILENO], err);
	else if (!config->detached)
		rc = make_pipe(&console->input_pipe, &stdio[STDIN_FILENO], &console->input_pipe,
		               err);
	if (config->detached)
		close_fd(&stdio[STDIN_FILENO]);
	if (!config->has_output_pipes)
		return rc;
	for (size_t i = 0; rc == 0 && i < (config->terminal ? 1 : 2); i++) {
		int *sink = &console->relays[i].sink;
		rc = make_pipe(&stdio[STDOUT_FILENO + i], sink, sink, err);
	}
	return rc;
}

int console_new(const struct console_config *config, int out_stdio[3], struct console **out_console,
                struct error *err)
{
	struct console *console = malloc(sizeof(*console));
	if (!console)
		return error_oom(err);
	*console = (struct console){
		.relays = { output_relay_new(config->command, 0, &config->logs[0]),
		            output_relay_new(config->command, 1, &config->logs[1]) },
		.command_stdio = { -1, -1, -1 },
		.master = -1,
		.input_pipe = -1,
	};
	struct wire_fds stdio = { { -1, -1, -1 }, 3 };
	int rc = make_pipes(console, config, stdio.fd, err);
	if (rc < 0) {
		wire_fds_close(&stdio);
		console_free(console);
		return rc;
	}
	memcpy(out_stdio, stdio.fd, 3 * sizeof(int));
	*out_console = console;
	return 0;
}

static void close_command_stdio(struct console *console)
{
	for (size_t fd = 0; fd < ARRAY_SIZE(console->command_stdio); fd++)
		close_fd(&console->command_stdio[fd]);
}

static void close_input(struct console *console)
{
	close_fd(&console->input_pipe);
	buffer_free(&console->input);
}

void console_free(struct console *console)
{
	if (!console)
		return;
	close_command_stdio(console);
	close_input(console);
	close_fd(&console->master);
	output_relay_close(&console->relays[0]);
	output_relay_close(&console->relays[1]);
	free(console);
}

const int *console_command_stdio(const struct console *console)
{
	return console->command_stdio;
}

int console_connect(struct console *console, int terminal, struct error *err)
{
	close_command_stdio(console);
	if (terminal < 0)
		return 0;
	console->master = terminal;
	if (fcntl(terminal, F_SETFL, O_NONBLOCK) < 0 ||
	    (console->relays[0].source = fcntl(terminal, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_set(err, errno, "read the command's terminal");
	return 0;
}

void console_resize(struct console *console, struct terminal_size window)
{
	if (console->master >= 0 && window.rows && window.columns)
		ioctl(console->master, TIOCSWINSZ,
		      &(struct winsize){ window.rows, window.columns });
}

/* A terminal has no end of input, so the end of the pipe becomes Ctrl-D. In the middle of a line it
 * takes two. */
static void read_input(struct console *console)
{
	char input[INPUT_BLOCK_BYTES];
	struct termios modes;
	ssize_t got = read(console->input_pipe, input, sizeof(input));
	if (got > 0) {
		buffer_append(&console->input, input, (size_t)got);
		console->mid_line = input[got - 1] != '\n' && input[got - 1] != '\r';
	} else if (got == 0) {
		close_fd(&console->input_pipe);
		if (tcgetattr(console->master, &modes) == 0)
			buffer_append(&console->input,
			              (cc_t[]){ modes.c_cc[VEOF], modes.c_cc[VEOF] },
			              console->mid_line ? 2 : 1);
	}
}

static void write_input(struct console *console, const struct pollfd *wait)
{
	ssize_t written = write(console->master, console->input.data, console->input.size);
	if (written > 0)
		buffer_consume(&console->input, (size_t)written);
	else if (wait->revents & (POLLHUP | POLLERR) || errno != EAGAIN)
		close_input(console);
}

void console_fill_pollfds(const struct console *console, struct pollfd waits[CONSOLE_POLLFDS])
{
	output_relay_fill_pollfds(&console->relays[0], &waits[0]);
	output_relay_fill_pollfds(&console->relays[1], &waits[2]);
	waits[4] = console->input.size > 0 ? (struct pollfd){ console->master, POLLOUT }
	                                   : (struct pollfd){ console->input_pipe, POLLIN };
}

bool console_process(struct console *console, const struct pollfd waits[CONSOLE_POLLFDS])
{
	output_relay_process(&console->relays[0], &waits[0]);
	output_relay_process(&console->relays[1], &waits[2]);
	if (waits[4].revents && console->input.size > 0)
		write_input(console, &waits[4]);
	else if (waits[4].revents)
		read_input(console);
	/* Closing the master hangs the terminal up. */
	if (console->master >= 0 && console->relays[0].reader_closed) {
		close_input(console);
		close_fd(&console->master);
	}
	return waits[0].revents || waits[2].revents;
}

void console_end_output(struct console *console)
{
	close_command_stdio(console);
	close_input(console);
	output_relay_end_output(&console->relays[0]);
	output_relay_end_output(&console->relays[1]);
}

const struct buffer *console_output_tail(const struct console *console, size_t stream)
{
	return &console->relays[stream].tail;
}

void console_drain(struct console *console)
{
	close_command_stdio(console);
	close_input(console);
	output_relay_drain(&console->relays[0]);
	output_relay_drain(&console->relays[1]);
	close_fd(&console->master);
}

bool console_is_logging(const struct console *console)
{
	return console->relays[0].source >= 0 || console->relays[1].source >= 0;
}

bool console_has_pending_output(const struct console *console)
{
	return console->relays[0].pending.size > 0 || console->relays[1].pending.size > 0;
}

void console_drop_reader(struct console *console)
{
	output_relay_drop_reader(&console->relays[0]);
	output_relay_drop_reader(&console->relays[1]);
}
