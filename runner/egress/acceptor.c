/* acceptor.c - the thread that receives a job's connections from init, and answers its DNS
 * queries. */
#include "runner/egress/proxy.h"

#include <poll.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "runner/egress/dns.h"
#include "runner/sandbox/common/handoff.h"

struct acceptor {
	int handoff;
	int dns; /* -1 until init has sent the DNS socket */
	struct dns_server dns_server;
	struct connections *connections;
	struct reporter *reporter;

	MUTEX(RANK_EGRESS_ACCEPTOR) lock; /* guards `network` */
	struct network *network;
};

void acceptor_set_network(struct acceptor *acceptor, struct network *network)
{
	HOLD(&acceptor->lock);
	network_unref(acceptor->network);
	acceptor->network = network_ref(network);
}

static struct network *get_network_ref(struct acceptor *acceptor)
{
	HOLD(&acceptor->lock);
	return network_ref(acceptor->network);
}

static void answer_query(struct acceptor *acceptor)
{
	uint8_t message[DNS_MESSAGE_MAX];
	struct sockaddr_storage sender;
	socklen_t sender_size = sizeof(sender);
	ssize_t got = recvfrom(acceptor->dns, message, sizeof(message), MSG_DONTWAIT,
	                       (struct sockaddr *)&sender, &sender_size);
	if (got < 0)
		return;
	struct network *network = get_network_ref(acceptor);
	size_t size = dns_server_answer(&acceptor->dns_server, network, acceptor->reporter, message,
	                                (size_t)got);
	network_unref(network);
	if (size > 0)
		sendto(acceptor->dns, message, size, MSG_DONTWAIT, (struct sockaddr *)&sender,
		       sender_size);
}

/* Adds the connection that a handoff packet describes. Takes ownership of the socket. */
static void add_client(struct acceptor *acceptor, json_t *packet, int socket)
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
		.host = address ? dns_server_reverse_lookup(&acceptor->dns_server, address) : NULL,
		.port = (uint16_t)port,
		.programs = *programs ? (const char *const *)programs : NULL,
	};
	connections_add(acceptor->connections, socket, &flow);
	wire_vector_free(programs);
}

/* Receives one packet from the handoff socket. Returns false once init has ended. */
static bool receive_handoff(struct acceptor *acceptor)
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
	ssize_t got = recvmsg(acceptor->handoff, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (got <= 0)
		return got < 0 && errno == EAGAIN;
	AUTO_CLOSE int socket = -1;
	if (control.header.cmsg_type == SCM_RIGHTS &&
	    control.header.cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(&socket, CMSG_DATA(&control.header), sizeof(socket));

	AUTO_JSON json_t *packet = json_loadb(text, (size_t)got, 0, NULL);
	const char *kind = json_get_text_or_empty(packet, "socket");
	if (socket >= 0 && strcmp(kind, "client") == 0)
		add_client(acceptor, packet, take_fd(&socket));
	else if (acceptor->dns < 0 && strcmp(kind, "dns") == 0)
		acceptor->dns = take_fd(&socket);
	return true;
}

static void *acceptor_main(void *context)
{
	struct acceptor *acceptor = context;
	for (;;) {
		struct pollfd fds[] = { { acceptor->handoff, POLLIN }, { acceptor->dns, POLLIN } };
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
			continue;
		if (fds[1].revents)
			answer_query(acceptor);
		if (fds[0].revents && !receive_handoff(acceptor))
			break;
	}
	close_fd(&acceptor->dns); /* The socket would keep the job's network namespace alive. */
	close_fd(&acceptor->handoff);
	return NULL;
}

int acceptor_start(int handoff, struct connections *connections, struct reporter *reporter,
                   struct network *network, struct acceptor **out_acceptor, struct error *err)
{
	AUTO_FREE struct acceptor *acceptor = malloc(sizeof(*acceptor));
	if (!acceptor)
		return error_oom(err);
	*acceptor = (struct acceptor){
		.handoff = handoff,
		.dns = -1,
		.connections = connections,
		.reporter = reporter,
		.network = network_ref(network),
	};
	pthread_t thread;
	int code = pthread_create(&thread, NULL, acceptor_main, acceptor);
	if (code != 0) {
		network_unref(network);
		return error_set(err, code, "start a thread");
	}
	pthread_detach(thread);
	*out_acceptor = TAKE(acceptor);
	return 0;
}
