/* command_listeners.h - answering sysinfo() for the commands of a job that has no network.
 *
 * A process can be under only one filter with notifications (seccomp_notify.h), and init must stay
 * free to load the one that catches connect() when the job is given network. So until then each
 * command loads a filter of its own, for sysinfo() alone, and sends init its listener.
 *
 * Ownership: a listener is closed when the last process under its filter has gone.
 */
#pragma once

#include <poll.h>

#include "fs/base/wire.h"
#include "runner/sandbox/init/resource_view.h"

enum {
	/* For every command that may run, and as many that have left a process behind. */
	COMMAND_LISTENERS_MAX = 512
};

/* A zeroed one is empty. */
struct command_listeners {
	size_t count;
	struct command_listener {
		struct wire sender; /* closed once `listener` has come */
		int listener;       /* -1 until then */
	} items[COMMAND_LISTENERS_MAX];
};

/* In init, before the fork: a socket for command_listeners_send(), which the caller closes. -1 if
 * there is no room, and the command then gets the machine's figures. */
MUST_CHECK int command_listeners_add(struct command_listeners *listeners);

/* In the command. Does nothing if `socket` is -1, or a container has taken the notifications. */
MUST_CHECK int command_listeners_send(int socket);

/* The first fills in `count` entries to poll() for, and the second answers one call of each. */
void command_listeners_fill_pollfds(const struct command_listeners *listeners,
                                    struct pollfd *waits);
void command_listeners_serve(struct command_listeners *listeners, const struct pollfd *waits,
                             const struct resource_view *view);
