/* pump.c - copies between our stdio and a job's pipes, with a thread for each. See attach.h. */
#include "tools/jobfs/attach.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "tools/jobfs/client/output.h"

enum {
	BLOCK_BYTES = 65536, /* what a pipe holds */
	BACKGROUND_PAUSE_MS = 100,
};

struct pump {
	int stdio_fd;
	int pipe;
	bool watches_reader; /* stops when its reader leaves, even while idle */
	pthread_t thread;
	int rc;
	bool mid_line;
};

struct pumps {
	struct pump output[2];
	size_t started;
};

static const char *const stdio_names[] = { "stdin", "stdout", "stderr" };

static bool is_in_background(int fd)
{
	pid_t foreground = tcgetpgrp(fd);
	return foreground > 0 && foreground != getpgrp();
}

/* Like read(), but returns a negative errno: -EPIPE once `watched` (or -1) has no reader. */
static ssize_t read_some(int from, int watched, char *block)
{
	for (;;) {
		struct pollfd waits[] = { { from, POLLIN }, { watched } };
		if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) < 0)
			return -errno;
		if (waits[1].revents)
			return -EPIPE;
		ssize_t got = read(from, block, BLOCK_BYTES);
		int code = errno;
		if (got >= 0)
			return got;
		/* With SIGTTIN blocked, a terminal gives EIO while we are in the background. */
		if (code == EIO && is_in_background(from))
			poll(NULL, 0, BACKGROUND_PAUSE_MS);
		else if (code != EAGAIN && code != EINTR)
			return -code;
	}
}

static int copy(struct pump *pump, int from, int to)
{
	for (;;) {
		char block[BLOCK_BYTES];
		ssize_t got = read_some(from, pump->watches_reader ? to : -1, block);
		if (got <= 0)
			return (int)got;
		int rc = io_write_all(to, block, (size_t)got);
		if (rc < 0)
			return rc;
		pump->mid_line = block[got - 1] != '\n';
	}
}

int pump_copy(int pipe, int stdio_fd, struct error *err)
{
	int rc = copy(&(struct pump){ 0 }, pipe, stdio_fd);
	return rc < 0 ? error_set(err, -rc, "write to %s", stdio_names[stdio_fd]) : 0;
}

static void *pump_output(void *argument)
{
	struct pump *pump = argument;
	pump->rc = copy(pump, pump->pipe, pump->stdio_fd);
	close_fd(&pump->pipe); /* after an early end, the command gets SIGPIPE */
	return NULL;
}

/* Nobody joins this thread, since its read may never return. So the thread owns its pump. */
static void *pump_input(void *argument)
{
	AUTO_FREE struct pump *pump = argument;
	sigset_t terminal_stop;
	sigemptyset(&terminal_stop);
	sigaddset(&terminal_stop, SIGTTIN);
	pthread_sigmask(SIG_BLOCK, &terminal_stop, NULL);

	int rc = copy(pump, STDIN_FILENO, pump->pipe);
	/* EBADF is nohup's way to say that there is no input. */
	if (rc < 0 && rc != -EPIPE && rc != -EBADF)
		output_message("the job's input ends early: read stdin: %s", strerror(-rc));
	close_fd(&pump->pipe);
	return NULL;
}

static int start_input(int *pipe)
{
	struct pump *pump = malloc(sizeof(*pump));
	if (!pump)
		return ENOMEM;
	*pump = (struct pump){ STDIN_FILENO, *pipe, .watches_reader = true };
	pthread_t thread;
	int code = pthread_create(&thread, NULL, pump_input, pump);
	if (code != 0) {
		free(pump);
		return code;
	}
	*pipe = -1;
	return pthread_detach(thread);
}

static int start_output(struct pumps *pumps, int stdio_fd, int *pipe)
{
	struct pump *pump = &pumps->output[pumps->started];
	*pump = (struct pump){ stdio_fd, *pipe, .watches_reader = true };
	int code = pthread_create(&pump->thread, NULL, pump_output, pump);
	if (code == 0) {
		*pipe = -1;
		pumps->started++;
	}
	return code;
}

struct pumps *pumps_new(void)
{
	return calloc(1, sizeof(struct pumps));
}

int pumps_start(struct pumps *pumps, int pipes[3], struct error *err)
{
	int code = 0;
	for (int fd = STDOUT_FILENO; code == 0 && fd <= STDERR_FILENO; fd++) {
		if (pipes[fd] >= 0 && pumps->started == ARRAY_SIZE(pumps->output))
			return error_msg(err, EBADMSG, "the daemon sent the wrong pipes");
		code = pipes[fd] >= 0 ? start_output(pumps, fd, &pipes[fd]) : 0;
	}
	if (code == 0 && pipes[STDIN_FILENO] >= 0)
		code = start_input(&pipes[STDIN_FILENO]);
	return code ? error_set(err, code, "start a thread") : 0;
}

static bool shows_beside_stderr(const struct pump *pump)
{
	return pump->stdio_fd == STDERR_FILENO || (isatty(pump->stdio_fd) && isatty(STDERR_FILENO));
}

int pumps_finish(struct pumps *pumps, bool end_line, struct error *err)
{
	int rc = 0;
	bool mid_line = false;
	for (size_t i = 0; i < pumps->started; i++) {
		struct pump *pump = &pumps->output[i];
		pthread_join(pump->thread, NULL);
		mid_line |= pump->mid_line && shows_beside_stderr(pump);
		if (rc == 0 && pump->rc < 0 && pump->rc != -EPIPE)
			rc = error_set(err, -pump->rc, "write to %s", stdio_names[pump->stdio_fd]);
	}
	free(pumps);
	terminal_restore();
	if (end_line && mid_line)
		(void)fputc('\n', stderr);
	return rc;
}
