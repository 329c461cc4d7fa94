#include "tools/jobfs/client/request.h"

#include <signal.h>
#include <sys/socket.h>

/* A handler has no other way to reach them. */
static volatile sig_atomic_t caught, watched = -1;

static void on_signal(int number)
{
	int saved = errno;
	caught = number;
	shutdown(watched, SHUT_RDWR);
	errno = saved;
}

void interrupt_watch(int socket)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action = { .sa_handler = on_signal,
		                    .sa_flags = SA_RESETHAND | SA_RESTART };
	watched = socket;
	(void)signal(SIGXFSZ, SIG_IGN); /* so that `ulimit -f` fails a write, as a full disk does */
	for (size_t i = 0; !caught && i < ARRAY_SIZE(signals); i++) {
		struct sigaction old;
		if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(signals[i], &action, NULL);
	}
}

int interrupt_check(struct error *err)
{
	return caught ? error_msg(err, EINTR, "interrupted") : 0;
}

void interrupt_reraise(void)
{
	if (caught && signal(caught, SIG_DFL) != SIG_ERR)
		(void)raise(caught);
}
