/* signals.c - forwards our signals and window size to a command. See attach.h. */
#include "tools/jobfs/attach.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"

#define DUPLICATE_WINDOW (50 * MILLISECOND)

struct signal_forwarder {
	struct wire *wire;
	sigset_t caught, sent;
	int signal_fd, stop_fd;
	pthread_t thread;
	unsigned interrupts;
	bool from_terminal; /* a SIGINT came from Ctrl-C */
	int64_t interrupted_at;
};

/* timeout(1) signals its child and then its own process group. The pair counts as one signal. */
static bool is_duplicate(const struct signal_forwarder *forwarder,
                         const struct signalfd_siginfo *info)
{
	return forwarder->interrupts > 0 && (pid_t)info->ssi_pid == getpgrp() &&
	       clock_steady() - forwarder->interrupted_at < DUPLICATE_WINDOW;
}

static void forward(struct signal_forwarder *forwarder, const struct signalfd_siginfo *info)
{
	int number = (int)info->ssi_signo;
	bool interrupts = number == SIGINT || number == SIGTERM;
	if (interrupts && is_duplicate(forwarder, info))
		return;
	forwarder->from_terminal |= number == SIGINT && info->ssi_code == SI_KERNEL;
	if (interrupts) {
		forwarder->interrupts++;
		forwarder->interrupted_at = clock_steady();
	}
	if (forwarder->interrupts > 2) {
		terminal_restore();
		pthread_sigmask(SIG_UNBLOCK, &forwarder->caught, NULL);
		(void)raise(number);
	}

	bool cancel = interrupts && forwarder->interrupts > 1;
	json_t *message =
		cancel ? json_pack("{s:b}", "kill", true) : json_pack("{s:i}", "signal", number);
	/* A failed send means that the daemon has hung up, which the receiving thread notices too.
	 */
	if (wire_send(forwarder->wire, message, NULL, NULL) == 0)
		sigaddset(&forwarder->sent, cancel ? SIGKILL : number);
}

static void *forward_until_stopped(void *argument)
{
	struct signal_forwarder *forwarder = argument;
	struct pollfd waits[] = { { forwarder->signal_fd, POLLIN },
		                  { forwarder->stop_fd, POLLIN } };
	while (TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) > 0 && waits[0].revents) {
		struct signalfd_siginfo info;
		if (read(forwarder->signal_fd, &info, sizeof(info)) != sizeof(info))
			continue;
		if (info.ssi_signo == SIGWINCH)
			IGNORE_RESULT(wire_send(forwarder->wire, terminal_describe(), NULL, NULL));
		else
			forward(forwarder, &info);
	}
	return NULL;
}

static void forwarder_free(struct signal_forwarder *forwarder)
{
	pthread_sigmask(SIG_UNBLOCK, &forwarder->caught, NULL);
	close_fd(&forwarder->signal_fd);
	close_fd(&forwarder->stop_fd);
	free(forwarder);
}

int signals_forward(struct wire *wire, struct signal_forwarder **out_forwarder, struct error *err)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH };
	struct signal_forwarder *forwarder = calloc(1, sizeof(*forwarder));
	if (!forwarder)
		return error_oom(err);
	forwarder->wire = wire;
	sigemptyset(&forwarder->caught);
	sigemptyset(&forwarder->sent);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct sigaction action;
		if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&forwarder->caught, numbers[i]);
	}

	pthread_sigmask(SIG_BLOCK, &forwarder->caught, NULL);
	forwarder->signal_fd = signalfd(-1, &forwarder->caught, SFD_CLOEXEC | SFD_NONBLOCK);
	forwarder->stop_fd = eventfd(0, EFD_CLOEXEC);
	int code = errno;
	if (forwarder->signal_fd >= 0 && forwarder->stop_fd >= 0)
		code = pthread_create(&forwarder->thread, NULL, forward_until_stopped, forwarder);
	if (code != 0) {
		forwarder_free(forwarder);
		return error_set(err, code, "watch for signals");
	}
	*out_forwarder = forwarder;
	return 0;
}

enum signal_cause signals_stop(struct signal_forwarder *forwarder, int exit_code)
{
	eventfd_write(forwarder->stop_fd, 1);
	pthread_join(forwarder->thread, NULL);
	enum signal_cause cause = SIGNAL_CAUSE_NONE;
	if (sigismember(&forwarder->sent, exit_code - 128) == 1)
		cause = forwarder->from_terminal ? SIGNAL_CAUSE_CTRL_C : SIGNAL_CAUSE_SIGNAL;
	forwarder_free(forwarder);
	return cause;
}
