#include "runner/sandbox/init/connect_notify.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/wire.h"
#include "runner/sandbox/common/handoff.h"

/* A connection that hasn't reached the listener by then never will. */
#define PENDING_TIMEOUT (10 * SECOND)

enum {
	DNS_PORT = 53,
	PENDING_MAX = 1024, /* below the listener's backlog, so that our connections find room */
	ACCEPTS_PER_ROUND = 8,
	CONNECT_TIMEOUT_MICROSECONDS = 2000,
};

enum {
	WAIT_LISTENER,
	WAIT_PROXY,
};

union connect_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* A connection that was redirected to the listener, and the packet that will go with it. */
struct pending_connection {
	struct sockaddr_in source;
	int64_t since;
	json_t *packet;
};

static union connect_address loopback(uint16_t port)
{
	return (union connect_address){
		.v4 = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } }
	};
}

static union connect_address unmapped(union connect_address address)
{
	if (address.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr))
		return address;
	return (union connect_address){
		.v4 = { AF_INET, address.v6.sin6_port, { address.v6.sin6_addr.s6_addr32[3] } }
	};
}

/* A UDP socket that is connected to itself is, to everyone else, a closed port. */
int connect_notify_bind(struct connect_notify *connect_notify, struct error *err)
{
	*connect_notify = (struct connect_notify){
		.listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
		.resolver = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0),
		.proxy = -1,
	};
	union connect_address egress = loopback(EGRESS_PORT), dns = loopback(DNS_PORT);
	if (connect_notify->listener < 0 || connect_notify->resolver < 0 ||
	    bind(connect_notify->listener, &egress.any, sizeof(egress)) < 0 ||
	    bind(connect_notify->resolver, &dns.any, sizeof(dns)) < 0 ||
	    connect(connect_notify->resolver, &dns.any, sizeof(dns)) < 0)
		return error_set(err, errno, "reserve the sandbox's ports");
	return 0;
}

static int send_packet(int proxy, const json_t *packet, int attached)
{
	AUTO_FREE char *text = json_dumps(packet, JSON_COMPACT);
	if (!text)
		return -ENOMEM;
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int))];
	} control = { .space = { 0 } };
	control.header = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(&control.header), &attached, sizeof(int));
	struct msghdr message = {
		.msg_iov = &(struct iovec){ text, strlen(text) },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	return sendmsg(proxy, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static void interrupt(int signal)
{
}

/* SIGALRM is blocked except in connect_with_timeout(), so a job that sends it disturbs nothing. */
static int mask_alarm(int how)
{
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	return sigprocmask(how, &alarm, NULL);
}

static long connect_directly(int socket, const struct sockaddr *address, socklen_t size)
{
	return seccomp_notify_bypass(SYS_connect, socket, (uintptr_t)address, size);
}

static int open_ports(struct connect_notify *connect_notify, struct error *err)
{
	AUTO_JSON json_t *packet = json_pack("{s:s}", "socket", "dns");
	const struct sockaddr nowhere = { AF_UNSPEC };
	if (listen(connect_notify->listener, 2 * PENDING_MAX) < 0 ||
	    connect_directly(connect_notify->resolver, &nowhere, sizeof(nowhere)) < 0)
		return error_set(err, errno, "open the sandbox's ports");
	int rc = send_packet(connect_notify->proxy, packet, connect_notify->resolver);
	close_fd(&connect_notify->resolver);
	return rc < 0 ? error_set(err, -rc, "give " EGRESS_PROGRAM " the sandbox's DNS port") : 0;
}

/* Closes the proxy's socket and the ports, so that every later connection is refused at once. */
static void close_proxy(struct connect_notify *connect_notify)
{
	close_fd(&connect_notify->proxy);
	close_fd(&connect_notify->listener);
	close_fd(&connect_notify->resolver);
}

int connect_notify_start(struct connect_notify *connect_notify, int proxy, struct error *err)
{
	if (mask_alarm(SIG_BLOCK) < 0 ||
	    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL) < 0)
		return error_set(err, errno, "prepare init's timer");
	connect_notify->started = true;
	connect_notify->proxy = fcntl(proxy, F_DUPFD_CLOEXEC, 0);
	int rc = open_ports(connect_notify, err);
	if (rc < 0)
		close_proxy(connect_notify);
	return rc;
}

static bool read_destination(const struct notified_call *call, union connect_address *out_address)
{
	union connect_address address = { 0 };
	socklen_t given = (socklen_t)call->request.data.args[2];
	if (given > sizeof(struct sockaddr_storage))
		return false;
	size_t size = MIN(given, sizeof(address));
	if (!seccomp_notify_read(call, 1, &address, size))
		return false;
	*out_address = address;
	if (address.any.sa_family == AF_INET6)
		return size >= offsetof(struct sockaddr_in6, sin6_scope_id);
	return address.any.sa_family == AF_INET && size >= sizeof(address.v4);
}

static bool is_listener(const union connect_address *address)
{
	return address->any.sa_family == AF_INET && address->v4.sin_port == htons(EGRESS_PORT) &&
	       address->v4.sin_addr.s_addr == htonl(INADDR_LOOPBACK);
}

static bool is_local(const union connect_address *address)
{
	if (address->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr) ||
		       IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr) ||
		       IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
	in_addr_t host = ntohl(address->v4.sin_addr.s_addr);
	return host >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || host == INADDR_ANY;
}

/* Duplicates the calling process's socket. -1 unless it is an unconnected TCP socket of that
 * family. */
static int duplicate_socket(int proc, const struct seccomp_notif *call, int family)
{
	AUTO_CLOSE int process = pidfd_open(ancestry_process(proc, (pid_t)call->pid), 0);
	AUTO_CLOSE int socket = pidfd_getfd(process, (int)call->data.args[0], 0);
	struct tcp_info info;
	int domain;
	socklen_t domain_size = sizeof(domain), info_size = sizeof(info);
	if (getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &domain_size) < 0 ||
	    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &info_size) < 0)
		return -1;
	return domain == family && info.tcpi_state == TCP_CLOSE ? take_fd(&socket) : -1;
}

/* Connects the job's socket to the listener. On loopback that completes within the call, but the
 * job can make its socket block and lose packets. It can clear O_NONBLOCK too, hence the timer. */
static int connect_with_timeout(int socket, int family)
{
	union connect_address listener = loopback(EGRESS_PORT);
	if (family == AF_INET6) {
		listener.v6 =
			(struct sockaddr_in6){ AF_INET6, htons(EGRESS_PORT),
			                       .sin6_addr.s6_addr32 = { 0, 0, htonl(0xffff),
			                                                htonl(INADDR_LOOPBACK) } };
		setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ false }, sizeof(int));
	}
	const struct timeval timeout = { .tv_usec = CONNECT_TIMEOUT_MICROSECONDS };
	setitimer(ITIMER_REAL, &(struct itimerval){ timeout, timeout }, NULL);
	mask_alarm(SIG_UNBLOCK);
	int rc = 0;
	if (connect_directly(socket, &listener.any, sizeof(listener)) < 0)
		rc = -errno;
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	mask_alarm(SIG_BLOCK);
	return rc;
}

/* Consumes `programs`. `destination` is NULL for a client of the proxy itself. */
static json_t *describe_client(const union connect_address *destination, json_t *programs)
{
	if (!destination)
		return json_pack("{s:s, s:o}", "socket", "client", "programs", programs);
	char text[INET6_ADDRSTRLEN] = "";
	if (destination->any.sa_family == AF_INET)
		inet_ntop(AF_INET, &destination->v4.sin_addr, text, sizeof(text));
	else
		inet_ntop(AF_INET6, &destination->v6.sin6_addr, text, sizeof(text));
	return json_pack("{s:s, s:s, s:i, s:o}", "socket", "client", "address", text, "port",
	                 ntohs(destination->v4.sin_port), "programs", programs);
}

static json_t *remove_pending(struct connect_notify *connect_notify, size_t index)
{
	json_t *packet =
		BUFFER_ITEMS(&connect_notify->pending, struct pending_connection)[index].packet;
	buffer_splice(&connect_notify->pending, index * sizeof(struct pending_connection),
	              sizeof(struct pending_connection), "", 0);
	return packet;
}

/* Removes the pending connection from `source` and gives its packet; NULL if there is none. */
static json_t *take_pending(struct connect_notify *connect_notify, const struct sockaddr_in *source)
{
	const struct pending_connection *items =
		BUFFER_ITEMS(&connect_notify->pending, struct pending_connection);
	for (size_t i = 0; i < BUFFER_COUNT(&connect_notify->pending, struct pending_connection);
	     i++)
		if (items[i].source.sin_port == source->sin_port &&
		    items[i].source.sin_addr.s_addr == source->sin_addr.s_addr)
			return remove_pending(connect_notify, i);
	return NULL;
}

static bool reserve_pending(struct connect_notify *connect_notify)
{
	struct buffer *pending = &connect_notify->pending;
	while (pending->size > 0 && !connect_notify->congested &&
	       BUFFER_ITEMS(pending, struct pending_connection)->since <
	               clock_steady() - PENDING_TIMEOUT)
		json_decref(remove_pending(connect_notify, 0));
	pending->failed = false; /* memory may have been freed since */
	return BUFFER_COUNT(pending, struct pending_connection) < PENDING_MAX &&
	       buffer_reserve(pending, sizeof(struct pending_connection));
}

static void add_pending(struct connect_notify *connect_notify, int socket, json_t *packet)
{
	union connect_address source = { 0 };
	getsockname(socket, &source.any, &(socklen_t){ sizeof(source) });
	struct pending_connection pending = { unmapped(source).v4, clock_steady(),
		                              json_incref(packet) };
	json_decref(take_pending(connect_notify, &pending.source));
	buffer_append(&connect_notify->pending, &pending, sizeof(pending));
}

int64_t connect_notify_answer(struct connect_notify *connect_notify, int proc,
                              const struct notified_call *call)
{
	union connect_address asked;
	if (!read_destination(call, &asked))
		return SECCOMP_NOTIFY_CONTINUE;
	union connect_address destination = unmapped(asked);
	if (is_local(&destination) && !is_listener(&destination))
		return SECCOMP_NOTIFY_CONTINUE;
	AUTO_CLOSE int socket = duplicate_socket(proc, &call->request, asked.any.sa_family);
	if (socket < 0)
		return SECCOMP_NOTIFY_CONTINUE;
	if (connect_notify->proxy < 0 || !reserve_pending(connect_notify))
		return -ECONNREFUSED;
	AUTO_JSON json_t *packet = describe_client(
		is_listener(&destination) ? NULL : &destination,
		ancestry_programs(proc, (pid_t)call->request.pid, connect_notify->binaries));
	if (!packet || !seccomp_notify_is_waiting(call))
		return -ENOMEM;

	int rc = connect_with_timeout(socket, asked.any.sa_family);
	if (rc == 0 || rc == -EINPROGRESS || rc == -EINTR)
		add_pending(connect_notify, socket, packet);
	/* On a socket that is connecting, connect() ignores its address and waits. */
	return rc == -EINTR ? SECCOMP_NOTIFY_CONTINUE : rc;
}

/* Accepts one connection and sends it to the proxy. False if none is waiting, or the proxy has no
 * room for it. */
static bool hand_off_connection(struct connect_notify *connect_notify)
{
	connect_notify->congested =
		poll(&(struct pollfd){ connect_notify->proxy, POLLOUT }, 1, 0) == 0;
	if (connect_notify->congested)
		return false;
	union connect_address source = { 0 };
	AUTO_CLOSE int client = accept4(connect_notify->listener, &source.any,
	                                &(socklen_t){ sizeof(source) }, SOCK_CLOEXEC);
	if (client < 0)
		return false;
	AUTO_JSON json_t *packet =
		take_pending(connect_notify, &source.v4) ?: describe_client(NULL, json_array());
	return send_packet(connect_notify->proxy, packet, client) == 0;
}

void connect_notify_fill_pollfds(const struct connect_notify *connect_notify,
                                 struct pollfd waits[CONNECT_NOTIFY_POLLFDS])
{
	bool accepts = connect_notify->proxy >= 0 && !connect_notify->congested;
	waits[WAIT_LISTENER] = (struct pollfd){ accepts ? connect_notify->listener : -1, POLLIN };
	waits[WAIT_PROXY] =
		(struct pollfd){ connect_notify->proxy, connect_notify->congested ? POLLOUT : 0 };
}

void connect_notify_serve(struct connect_notify *connect_notify,
                          const struct pollfd waits[CONNECT_NOTIFY_POLLFDS])
{
	if (waits[WAIT_PROXY].revents & (POLLHUP | POLLERR))
		close_proxy(connect_notify);
	bool more = waits[WAIT_LISTENER].revents || waits[WAIT_PROXY].revents;
	for (int i = 0; more && connect_notify->proxy >= 0 && i < ACCEPTS_PER_ROUND; i++)
		more = hand_off_connection(connect_notify);
}
