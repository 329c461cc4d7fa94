#include "runner/egress/proxy.h"

#include <poll.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "runner/egress/dns.h"
#include "runner/sandbox/common/handoff.h"

struct door {
	int handoff;
	int dns; /* -1 until init has sent it */
	struct names names;
	struct connections *connections;
	struct reporter *reporter;

	pthread_mutex_t mutex; /* for what follows */
	struct network *network;
};

void door_set_network(struct door *door, struct network *network)
{
	HOLD(&door->mutex);
	network_drop(door->network);
	door->network = network_hold(network);
}

static struct network *hold_network(struct door *door)
{
	HOLD(&door->mutex);
	return network_hold(door->network);
}

static void answer_query(struct door *door)
{
	uint8_t message[DNS_MESSAGE_MAX];
	struct sockaddr_storage asker;
	socklen_t asker_size = sizeof(asker);
	ssize_t got = recvfrom(door->dns, message, sizeof(message), MSG_DONTWAIT,
	                       (struct sockaddr *)&asker, &asker_size);
	if (got < 0)
		return;
	struct network *network = hold_network(door);
	size_t size = names_answer(&door->names, network, door->reporter, message, (size_t)got);
	network_drop(network);
	if (size > 0)
		sendto(door->dns, message, size, MSG_DONTWAIT, (struct sockaddr *)&asker,
		       asker_size);
}

/* Takes the socket. */
static void admit_client(struct door *door, json_t *packet, int socket)
{
	const char *address = NULL;
	int port = 0;
	json_t *listed = NULL;
	char **programs = NULL;
	if (json_unpack(packet, "{s?s, s?i, s:o}", "address", &address, "port", &port, "programs",
	                &listed) == 0)
		programs = wire_to_vector(listed);
	if (!programs) {
		close(socket);
		return;
	}
	struct network_flow flow = {
		.host = address ? names_behind(&door->names, address) : NULL,
		.port = (uint16_t)port,
		.programs = *programs ? (const char *const *)programs : NULL,
	};
	connections_add(door->connections, socket, &flow);
	wire_vector_free(programs);
}

/* False once init has ended. */
static bool take_packet(struct door *door)
{
	char text[HANDOFF_BYTES_MAX];
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control = { 0 };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ text, sizeof(text) },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_LEN(sizeof(int)),
	};
	ssize_t got = recvmsg(door->handoff, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (got <= 0)
		return got < 0 && errno == EAGAIN;
	AUTO_CLOSE int socket = -1;
	if (control.header.cmsg_type == SCM_RIGHTS &&
	    control.header.cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(&socket, CMSG_DATA(&control.header), sizeof(socket));

	AUTO_JSON json_t *packet = json_loadb(text, (size_t)got, 0, NULL);
	const char *kind = text_or_empty(packet, "socket");
	if (socket >= 0 && strcmp(kind, "client") == 0)
		admit_client(door, packet, take_fd(&socket));
	else if (door->dns < 0 && strcmp(kind, "dns") == 0)
		door->dns = take_fd(&socket);
	return true;
}

static void *attend(void *context)
{
	struct door *door = context;
	for (;;) {
		struct pollfd fds[] = { { door->handoff, POLLIN }, { door->dns, POLLIN } };
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
			continue;
		if (fds[1].revents)
			answer_query(door);
		if (fds[0].revents && !take_packet(door))
			break;
	}
	close_fd(&door->dns); /* it would keep the job's network namespace alive */
	close_fd(&door->handoff);
	return NULL;
}

int door_open(int handoff, struct connections *connections, struct reporter *reporter,
              struct network *network, struct door **out_door, struct error *err)
{
	AUTO_FREE struct door *door = malloc(sizeof(*door));
	if (!door)
		return error_oom(err);
	*door = (struct door){
		.handoff = handoff,
		.dns = -1,
		.connections = connections,
		.reporter = reporter,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.network = network_hold(network),
	};
	pthread_t thread;
	int code = pthread_create(&thread, NULL, attend, door);
	if (code != 0) {
		network_drop(network);
		return error_set(err, code, "start a thread");
	}
	pthread_detach(thread);
	*out_door = TAKE(door);
	return 0;
}
