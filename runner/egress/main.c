/* jobfs-egress - the only way out of one job's network namespace. See protocol.h. */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/egress/protocol.h"
#include "runner/egress/proxy.h"
#include "runner/sandbox/common/privileges.h"

struct egress_proxy {
	struct proxy_services services;
	struct connections *connections;
	struct acceptor *acceptor;
};

static void raise_file_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static int confine(json_t *start, struct error *err)
{
	json_int_t user = PRIVILEGES_NOBODY, group = PRIVILEGES_NOBODY;
	if (json_unpack(start, "{s?[II]}", "user", &user, &group) < 0 || user <= 0)
		return error_msg(err, EPROTO, "the proxy was given no user to become");
	raise_file_limit();
	return proxy_confine((uid_t)user, (gid_t)group, err);
}

static int create_services(struct proxy_services *services, json_t *start, struct error *err)
{
	const char *roots = json_get_text_or_empty(start, "ca_roots");
	int rc = confine(start, err) ?: tls_create(roots, &services->tls, err);
	if (rc < 0)
		return rc;
	rc = secrets_create(json_object_get(start, "secrets"), &services->secrets, err);
	if (rc < 0)
		return rc;
	return dialer_create(json_object_get(start, "hosts"), json_object_get(start, "upstream"),
	                     &services->dialer, err);
}

static int load_network(const json_t *message, struct network **out_network, struct error *err)
{
	json_t *entries = json_object_get(message, "policy");
	return network_load(json_is_null(entries) ? NULL : entries, out_network, err);
}

static bool has_op(const json_t *message, const char *op)
{
	return strcmp(json_get_text_or_empty(message, "op"), op) == 0;
}

static int start_serving(struct egress_proxy *proxy, struct network *network, int handoff,
                         struct error *err)
{
	const struct proxy_services *services = &proxy->services;
	int rc = connections_create(services, network, &proxy->connections, err);
	if (rc < 0)
		return rc;
	json_t *ready = json_pack("{s:s}", "event", "ready");
	json_object_update(ready, tls_ca_description(services->tls));
	/* This is sent before the acceptor starts, so that no denial precedes it. */
	reporter_send_message(services->reporter, ready);
	return acceptor_start(handoff, proxy->connections, services->reporter, network,
	                      &proxy->acceptor, err);
}

static int start(struct egress_proxy *proxy, struct wire *daemon, struct error *err)
{
	AUTO_JSON json_t *message = NULL;
	struct wire_fds fds = { 0 };
	int rc = wire_receive(daemon, NEVER, &message, &fds, err);
	if (rc < 0)
		return rc;
	if (!has_op(message, "start") || fds.count != 1)
		return error_msg(err, EPROTO, "the proxy was not told to start");

	struct network *network = NULL;
	rc = create_services(&proxy->services, message, err)
	             ?: load_network(message, &network, err);
	if (rc < 0)
		return rc;
	rc = start_serving(proxy, network, fds.fd[0], err);
	network_unref(network);
	return rc;
}

static int replace_network(const struct egress_proxy *proxy, const json_t *message,
                           struct error *err)
{
	if (!has_op(message, "policy"))
		return error_msg(err, EPROTO, "the proxy knows no such request");
	struct network *network;
	int rc = load_network(message, &network, err);
	if (rc < 0)
		return rc;
	acceptor_set_network(proxy->acceptor, network);
	connections_set_network(proxy->connections, network);
	network_unref(network);
	reporter_send_message(proxy->services.reporter, json_pack("{s:s}", "event", "applied"));
	return 0;
}

static void send_error(const struct egress_proxy *proxy, const struct error *err)
{
	reporter_send_message(proxy->services.reporter,
	                      json_pack("{s:o}", "error", wire_from_error(err)));
}

int main(void)
{
	struct error err;
	struct wire daemon = { .fd = STDIN_FILENO, .accepts_fds = true };
	struct egress_proxy proxy = { .services.reporter = reporter_create(STDOUT_FILENO) };
	if (!proxy.services.reporter || signal(SIGPIPE, SIG_IGN) == SIG_ERR)
		_exit(1);
	if (start(&proxy, &daemon, &err) < 0) {
		send_error(&proxy, &err);
		_exit(1);
	}
	for (;;) {
		AUTO_JSON json_t *message = NULL;
		if (wire_receive(&daemon, NEVER, &message, NULL, &err) < 0)
			_exit(0);
		if (replace_network(&proxy, message, &err) < 0)
			send_error(&proxy, &err);
	}
}
