/* listener.c - one listening socket, and the libmicrohttpd daemon that serves it. */
#include "runner/api/http/internal.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include "fs/base/cleanup.h"
#include "runner/service/settings.h"

/* The buffer for a request's line and headers, and then for each piece of its body. */
#define CONNECTION_MEMORY (64 * KIB)
#define TLS_VERSIONS "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct http_listener {
	struct http_server server;
	char *address, *tls_cert, *tls_key; /* As requested. The last two are "" without TLS. */
	int socket;
	union socket_address bound;
	struct http_address public_address;
	struct MHD_Daemon *daemon;
};

static int bind_socket(struct http_listener *listener, const struct addrinfo *found,
                       const struct http_listener *predecessor, struct error *err)
{
	bool shares =
		predecessor && memcmp(&predecessor->bound, found->ai_addr, found->ai_addrlen) == 0;
	int fd = listener->socket =
		shares ? fcntl(predecessor->socket, F_DUPFD_CLOEXEC, 0)
		       : socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	socklen_t size = sizeof(listener->bound);
	if (fd < 0 ||
	    (!shares &&
	     (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	      bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)) ||
	    getsockname(fd, &listener->bound.any, &size) < 0)
		return error_set(err, errno, "listen on %s", listener->address);
	return 0;
}

static void set_public_address(struct http_listener *listener, const char *host)
{
	const union socket_address *bound = &listener->bound;
	bool is_v6 = bound->any.sa_family == AF_INET6, is_tls = listener->server.is_tls;
	bool is_loopback =
		is_v6 ? IN6_IS_ADDR_LOOPBACK(&bound->v6.sin6_addr)
		      : ntohl(bound->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (is_v6 ? IN6_IS_ADDR_UNSPECIFIED(&bound->v6.sin6_addr) : !bound->v4.sin_addr.s_addr)
		host = is_v6 ? "::1" : "127.0.0.1";
	uint16_t port = ntohs(is_v6 ? bound->v6.sin6_port : bound->v4.sin_port);
	(void)snprintf(listener->public_address.url, sizeof(listener->public_address.url),
	               strchr(host, ':') ? "%s://[%.255s]:%u" : "%s://%.255s:%u",
	               is_tls ? "https" : "http", host, port);
	listener->server.port = port;
	listener->public_address.port_origin = listener->server.port_origin =
		port_origin_of(&listener->server.settings->port_domain, is_tls, port);
	listener->public_address.is_exposed = !is_loopback && !is_tls;
}

static int open_socket(struct http_listener *listener, const struct http_listener *predecessor,
                       struct error *err)
{
	struct listen_address address;
	int rc = listen_address_parse(listener->address, &address, err);
	if (rc < 0)
		return rc;
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *found;
	int code = getaddrinfo(address.host, address.port, &hints, &found);
	if (code != 0)
		return error_msg(err, EINVAL, "listen on %s: %s", listener->address,
		                 gai_strerror(code));
	/* If a name has both kinds of address, every client tries IPv4, and only some try IPv6. */
	const struct addrinfo *chosen = found;
	while (chosen->ai_family != AF_INET && chosen->ai_next)
		chosen = chosen->ai_next;
	rc = bind_socket(listener, chosen->ai_family == AF_INET ? chosen : found, predecessor, err);
	freeaddrinfo(found);
	if (rc == 0)
		set_public_address(listener, address.host);
	return rc;
}

static size_t leave_escaped(void *unused, struct MHD_Connection *connection, char *text)
{
	return strlen(text);
}

static int start_daemon(struct http_listener *listener, struct error *err)
{
	struct http_server *server = &listener->server;
	/* libmicrohttpd closes this duplicate. */
	int own = fcntl(listener->socket, F_DUPFD_CLOEXEC, 0);
	if (own < 0)
		return error_set(err, errno, "listen on %s", listener->address);
	struct MHD_OptionItem options[] = {
		{ MHD_OPTION_LISTEN_SOCKET, own },
		{ MHD_OPTION_CONNECTION_LIMIT, HTTP_CONNECTIONS_MAX },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY },
		{ MHD_OPTION_CONNECTION_TIMEOUT, HTTP_IDLE_SECONDS },
		{ MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)mhd_on_connection, server },
		{ MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)mhd_on_uri, server },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)mhd_on_completed, server },
		{ MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)leave_escaped },
		{ server->is_tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, 0, TLS_VERSIONS },
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, listener->tls_cert },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, listener->tls_key },
		{ MHD_OPTION_END },
	};
	unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
	                 MHD_USE_ITC | MHD_ALLOW_UPGRADE | (server->is_tls ? MHD_USE_TLS : 0);
	listener->daemon = MHD_start_daemon(flags, 0, NULL, NULL, mhd_on_request, server,
	                                    MHD_OPTION_ARRAY, options, MHD_OPTION_END);
	if (listener->daemon)
		return 0;
	return error_msg(err, EIO, "libmicrohttpd didn't start%s",
	                 server->is_tls ? ": GnuTLS may not take this certificate or key" : "");
}

static int start_serving(struct http_listener *listener, const struct http_listener *predecessor,
                         struct error *err)
{
	if (!listener->address || !listener->tls_cert || !listener->tls_key)
		return error_oom(err);
	int rc = open_socket(listener, predecessor, err);
	if (rc < 0)
		return rc;
	rc = http_connections_start(&listener->server.connections, err);
	return rc ?: start_daemon(listener, err);
}

int listener_start(const struct http_server *base, const struct http_listen_params *params,
                   const struct http_listener *predecessor, struct http_listener **out_listener,
                   struct error *err)
{
	int rc = params->tls_cert ? tls_pair_check(params->tls_cert, params->tls_key, err) : 0;
	if (rc < 0)
		return rc;
	struct http_listener *listener = malloc(sizeof(*listener));
	if (!listener)
		return error_oom(err);
	*listener = (struct http_listener){ *base, strdup(params->address),
		                            strdup(params->tls_cert ?: ""),
		                            strdup(params->tls_key ?: ""), .socket = -1 };
	listener->server.is_tls = params->tls_cert != NULL;
	rc = start_serving(listener, predecessor, err);
	if (rc < 0)
		listener_stop(listener, 0);
	else
		*out_listener = listener;
	return rc;
}

void listener_stop(struct http_listener *listener, int64_t deadline)
{
	if (!listener)
		return;
	if (listener->daemon) {
		http_connections_shutdown(listener->server.connections, deadline);
		MHD_stop_daemon(listener->daemon);
	}
	http_connections_stop(listener->server.connections);
	close_fd(&listener->socket);
	free(listener->address);
	free(listener->tls_cert);
	free(listener->tls_key);
	free(listener);
}

bool listener_matches(const struct http_listener *listener, const struct http_listen_params *params)
{
	return strcmp(listener->address, params->address) == 0 &&
	       strcmp(listener->tls_cert, params->tls_cert ?: "") == 0 &&
	       strcmp(listener->tls_key, params->tls_key ?: "") == 0;
}

const struct http_address *listener_address(const struct http_listener *listener)
{
	return &listener->public_address;
}

struct http_connections *listener_connections(const struct http_listener *listener)
{
	return listener->server.connections;
}
