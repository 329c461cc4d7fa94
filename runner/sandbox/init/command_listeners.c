#include "runner/sandbox/init/command_listeners.h"

#include <sys/socket.h>

#include "fs/base/cleanup.h"

int command_listeners_add(struct command_listeners *listeners)
{
	int ends[2];
	if (listeners->count == COMMAND_LISTENERS_MAX ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	listeners->items[listeners->count++] =
		(struct command_listener){ { .fd = ends[0], .accepts_fds = true }, -1 };
	return ends[1];
}

int command_listeners_send(int socket)
{
	AUTO_CLOSE int listener = -1;
	if (socket < 0 || seccomp_notify_load(SECCOMP_NOTIFY_SYSINFO, &listener, NULL) < 0)
		return 0;
	return wire_send(&(struct wire){ socket }, json_object(),
	                 &(struct wire_fds){ { listener }, 1 }, NULL);
}

void command_listeners_fill_pollfds(const struct command_listeners *listeners, struct pollfd *waits)
{
	for (size_t i = 0; i < listeners->count; i++) {
		const struct command_listener *item = &listeners->items[i];
		waits[i] = (struct pollfd){ MAX(item->listener, item->sender.fd), POLLIN };
	}
}

/* Returns false if no listener will come. */
static bool receive_listener(struct command_listener *item)
{
	AUTO_JSON json_t *message = NULL;
	CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
	if (wire_receive(&item->sender, 0, &message, &fds, NULL) == -ETIMEDOUT)
		return true;
	close_fd(&item->sender.fd);
	wire_free(&item->sender);
	if (fds.count > 0)
		item->listener = fds.fd[--fds.count];
	return item->listener >= 0;
}

/* Returns false once the item is closed. */
static bool serve_item(struct command_listener *item, int events, const struct resource_view *view)
{
	if (item->listener < 0)
		return receive_listener(item);
	struct notified_call call;
	if (events & POLLHUP)
		close_fd(&item->listener);
	else if (events & POLLIN && seccomp_notify_receive(item->listener, &call))
		seccomp_notify_answer(&call, resource_view_answer(view, &call));
	return item->listener >= 0;
}

void command_listeners_serve(struct command_listeners *listeners, const struct pollfd *waits,
                             const struct resource_view *view)
{
	for (size_t i = listeners->count; i-- > 0;)
		if (waits[i].revents && !serve_item(&listeners->items[i], waits[i].revents, view))
			listeners->items[i] = listeners->items[--listeners->count];
}
