#include "runner/job/command/console.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "runner/job/command/output_relay.h"

enum {
	KEYS_BYTES = 4096
};

struct console {
	struct output_relay relays[2];
	int command_stdio[3];

	/* With a terminal. The first relay reads a duplicate of its master. */
	int master;
	int keyboard; /* the pipe that its input comes through */
	struct buffer keys;
	bool mid_line;
};

/* The end that we keep doesn't block. */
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
	if (config->detached) {
		close_fd(&stdio[STDIN_FILENO]);
		return rc;
	}
	if (config->terminal)
		rc = make_pipe(&console->keyboard, &stdio[STDIN_FILENO], &console->keyboard, err);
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
		.relays = { output_relay_new(&config->logs[0]),
		            output_relay_new(&config->logs[1]) },
		.command_stdio = { -1, -1, -1 },
		.master = -1,
		.keyboard = -1,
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

static void unplug_keyboard(struct console *console)
{
	close_fd(&console->keyboard);
	buffer_free(&console->keys);
}

void console_free(struct console *console)
{
	if (!console)
		return;
	close_command_stdio(console);
	unplug_keyboard(console);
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

/* A terminal has no end of input, so we type Ctrl-D: in the middle of a line it takes two. */
static void read_keys(struct console *console)
{
	char keys[KEYS_BYTES];
	struct termios modes;
	ssize_t got = read(console->keyboard, keys, sizeof(keys));
	if (got > 0) {
		buffer_append(&console->keys, keys, (size_t)got);
		console->mid_line = keys[got - 1] != '\n' && keys[got - 1] != '\r';
	} else if (got == 0) {
		close_fd(&console->keyboard);
		if (tcgetattr(console->master, &modes) == 0)
			buffer_append(&console->keys,
			              (cc_t[]){ modes.c_cc[VEOF], modes.c_cc[VEOF] },
			              console->mid_line ? 2 : 1);
	}
}

static void type_keys(struct console *console, const struct pollfd *wait)
{
	ssize_t typed = write(console->master, console->keys.data, console->keys.size);
	if (typed > 0)
		buffer_consume(&console->keys, (size_t)typed);
	else if (wait->revents & (POLLHUP | POLLERR) || errno != EAGAIN)
		unplug_keyboard(console);
}

void console_fill_pollfds(const struct console *console, struct pollfd waits[CONSOLE_POLLFDS])
{
	output_relay_fill_pollfds(&console->relays[0], &waits[0]);
	output_relay_fill_pollfds(&console->relays[1], &waits[2]);
	waits[4] = console->keys.size > 0 ? (struct pollfd){ console->master, POLLOUT }
	                                  : (struct pollfd){ console->keyboard, POLLIN };
}

bool console_process(struct console *console, const struct pollfd waits[CONSOLE_POLLFDS])
{
	output_relay_process(&console->relays[0], &waits[0]);
	output_relay_process(&console->relays[1], &waits[2]);
	if (waits[4].revents && console->keys.size > 0)
		type_keys(console, &waits[4]);
	else if (waits[4].revents)
		read_keys(console);
	if (console->master >= 0 && console->relays[0].reader_closed) { /* which hangs it up */
		unplug_keyboard(console);
		close_fd(&console->master);
	}
	return waits[0].revents || waits[2].revents;
}

void console_end_reader(struct console *console)
{
	close_command_stdio(console);
	unplug_keyboard(console);
	output_relay_end_reader(&console->relays[0]);
	output_relay_end_reader(&console->relays[1]);
}

void console_drain(struct console *console)
{
	close_command_stdio(console);
	unplug_keyboard(console);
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
