/* tunnel.c - relays a WebSocket: bytes pass both ways, unread, until either side has closed. */
#include <sys/socket.h>

#include "fs/base/clock.h"
#include "runner/api/port/internal.h"

#define BLOCK (16 * KIB)

/* How long a side may take none of the bytes that wait for it. */
#define STALL_TIMEOUT (60 * SECOND)

struct tunnel_direction {
	int from, to;
	struct buffer bytes; /* read, and not yet written */
};

struct port_tunnel {
	struct port *port;
	struct tunnel_direction up, down;
};

static void tunnel_free(void *context)
{
	struct port_tunnel *tunnel = context;
	port_close(tunnel->port);
	buffer_free(&tunnel->up.bytes);
	buffer_free(&tunnel->down.bytes);
	free(tunnel);
}

static struct pollfd pollfd_of(const struct tunnel_direction *direction)
{
	return direction->bytes.size ? (struct pollfd){ direction->to, POLLOUT }
	                             : (struct pollfd){ direction->from, POLLIN };
}

/* Reads if nothing is buffered, and writes. Returns false once either side has closed or failed. */
static bool step(struct tunnel_direction *direction)
{
	char block[BLOCK];
	if (direction->bytes.size == 0) {
		ssize_t got = recv(direction->from, block, sizeof(block), MSG_DONTWAIT);
		if (got <= 0 || !buffer_append(&direction->bytes, block, (size_t)got))
			return got < 0 && errno == EAGAIN;
	}
	ssize_t sent = send(direction->to, direction->bytes.data, direction->bytes.size,
	                    MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent > 0)
		buffer_consume(&direction->bytes, (size_t)sent);
	return sent >= 0 || errno == EAGAIN;
}

static void relay(void *context, const struct http_upgraded_client *client)
{
	struct port_tunnel *tunnel = context;
	tunnel->up.from = tunnel->down.to = client->socket;
	tunnel->up.to = tunnel->down.from = port_socket(tunnel->port);
	bool is_open = buffer_append(&tunnel->up.bytes, client->early, client->early_size);
	while (is_open) {
		struct pollfd waits[] = { pollfd_of(&tunnel->up),
			                  pollfd_of(&tunnel->down),
			                  { client->hangup_fd } };
		bool is_quiet = tunnel->up.bytes.size + tunnel->down.bytes.size == 0;
		if (poll(waits, ARRAY_SIZE(waits),
		         is_quiet ? -1 : (int)(STALL_TIMEOUT / MILLISECOND)) == 0 ||
		    waits[2].revents)
			return;
		port_record_activity(tunnel->port);
		is_open = (!waits[0].revents || step(&tunnel->up)) &&
		          (!waits[1].revents || step(&tunnel->down));
	}
}

int port_reply_tunnel(struct http_call *call, struct port *port, struct buffer *early,
                      struct error *err)
{
	struct port_tunnel *tunnel = malloc(sizeof(*tunnel));
	if (!tunnel) {
		port_close(port);
		return error_oom(err);
	}
	*tunnel = (struct port_tunnel){ port, .down.bytes = *early };
	*early = (struct buffer){ 0 };
	http_call_set_header(call, "Upgrade", "websocket");
	return http_call_reply_upgrade(call, &(struct http_upgrade){ tunnel, relay, tunnel_free },
	                               err);
}
