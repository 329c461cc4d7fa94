/* interrupt.c - lets a request clean up before a signal ends the process. See request.h. */
#include "tools/jobfs/client/request.h"

#include <signal.h>
#include <sys/socket.h>

/* Global, since the signal handler needs them. */
static volatile sig_atomic_t caught_signal, watched_socket = -1;

static void on_signal(int number)
{
	int saved = errno;
	caught_signal = number;
	shutdown(watched_socket, SHUT_RDWR);
	errno = saved;
}

void interrupt_watch(int socket)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action = { .sa_handler = on_signal,
		                    .sa_flags = SA_RESETHAND | SA_RESTART };
	watched_socket = socket;
	(void)signal(SIGXFSZ, SIG_IGN); /* so that `ulimit -f` fails a write, as a full disk does */
	for (size_t i = 0; !caught_signal && i < ARRAY_SIZE(signals); i++) {
		struct sigaction old;
		if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(signals[i], &action, NULL);
	}
}

int interrupt_check(struct error *err)
{
	return caught_signal ? error_msg(err, EINTR, "interrupted") : 0;
}

void interrupt_reraise(void)
{
	if (caught_signal && signal(caught_signal, SIG_DFL) != SIG_ERR)
		(void)raise(caught_signal);
}
