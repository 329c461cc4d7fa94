/* port.c - connects to a job's server, with a socket that the sandbox's init creates. */
#include "runner/job/network/port.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/units.h"
#include "runner/job/internal.h"
#include "runner/sandbox/common/handoff.h"
#include "runner/sandbox/common/protocol.h"

/* Bounds the wait for a server whose backlog is full, or for an init that the job starves. */
#define CONNECT_TIMEOUT (30 * SECOND)
#define ACTIVITY_INTERVAL (50 * MILLISECOND)

struct port {
	struct job *job;
	int socket;
	int64_t last_activity;
};

union port_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

int port_check(const struct job *job, uint64_t number, struct error *err)
{
	if (number == EGRESS_PORT)
		return error_msg(err, EINVAL, "port %d is the sandbox's own proxy's: use another",
		                 EGRESS_PORT);
	if (number < 1 || number > UINT16_MAX)
		return error_msg(err, EINVAL, "a port is a number from 1 to %d, not %" PRIu64,
		                 UINT16_MAX, number);
	if (number < IPPORT_RESERVED && job && !plan_has_overlay(&job->plan))
		return error_msg(err, EINVAL,
		                 "a job with no image or writable root can listen only on ports "
		                 "from %d up, not on %" PRIu64,
		                 IPPORT_RESERVED, number);
	return 0;
}

static int error_ended(struct error *err)
{
	return error_msg(err, ESRCH, "the job has ended");
}

static int wait_for_fd(const struct port_params *params, int fd, short events, struct error *err)
{
	int rc = params->waiter.await(params->waiter.context, &(struct pollfd){ fd, events }, 1,
	                              clock_steady() + CONNECT_TIMEOUT, err);
	if (rc == 0)
		return error_msg(err, ETIMEDOUT, "port %u took no connection within %s",
		                 params->number, duration_format(CONNECT_TIMEOUT).text);
	return MIN(rc, 0);
}

static int fetch_socket(struct port *port, const struct port_params *params, int family,
                        struct error *err)
{
	AUTO_CLOSE int reply_fd = -1;
	struct sandbox *sandbox = job_lock_sandbox(port->job);
	if (!sandbox)
		return error_ended(err);
	int rc = sandbox_request_socket(sandbox, family, &reply_fd, err);
	job_unlock_sandbox(port->job);

	CLEANUP(wire_free) struct wire init = { reply_fd, .accepts_fds = true };
	AUTO_JSON json_t *answer = NULL;
	CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
	while (rc == 0 && (rc = wire_receive(&init, 0, &answer, &fds, err)) == -ETIMEDOUT)
		rc = wait_for_fd(params, reply_fd, POLLIN, err);
	rc = rc ?: message_to_error(answer, err);
	if (rc < 0)
		return rc == -ECONNRESET ? error_ended(err) : rc;
	if (fds.count != 1)
		return error_set(err, EMFILE, "take a socket");
	close_fd(&port->socket);
	port->socket = take_fd(&fds.fd[0]);
	return 0;
}

static int connect_to(struct port *port, const struct port_params *params,
                      union port_address address, struct error *err)
{
	int rc = fetch_socket(port, params, address.any.sa_family, err), code = 0;
	if (rc == 0 && connect(port->socket, &address.any, sizeof(address)) < 0)
		code = errno;
	if (code == EINPROGRESS) {
		rc = wait_for_fd(params, port->socket, POLLOUT, err);
		getsockopt(port->socket, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof(code) });
	}
	if (rc == -EAFNOSUPPORT || (rc == 0 && code))
		return error_msg(err, ECONNREFUSED, "nothing listens on port %u of the sandbox",
		                 params->number);
	return rc;
}

static bool find_listener(struct job *job, uint16_t number, struct in_addr *out_address)
{
	struct sandbox *sandbox = job_lock_sandbox(job);
	if (!sandbox)
		return false;
	bool found = sandbox_find_listener(sandbox, number, &out_address->s_addr);
	job_unlock_sandbox(job);
	return found;
}

bool port_has_listener(struct jobs *jobs, const struct catalog_entry *entry, uint16_t number)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	return job && find_listener(job, number, &(struct in_addr){ 0 });
}

static int connect_to_server(struct port *port, const struct port_params *params, struct error *err)
{
	union port_address v4 = {
		.v4 = { AF_INET, htons(params->number), { htonl(INADDR_LOOPBACK) } }
	};
	union port_address v6 = { .v6 = { AF_INET6, htons(params->number), 0,
		                          IN6ADDR_LOOPBACK_INIT } };
	int rc = connect_to(port, params, v4, err);
	if (rc == -ECONNREFUSED)
		rc = connect_to(port, params, v6, err);
	if (rc == -ECONNREFUSED && find_listener(port->job, params->number, &v4.v4.sin_addr))
		rc = connect_to(port, params, v4, err);
	if (rc == 0)
		setsockopt(port->socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return rc;
}

/* Counts the connection even if it fails, since port_close() always subtracts it. */
static int count_connection(struct job *job, struct error *err)
{
	HOLD(&job->lock);
	job->deadlines.idle_since = clock_steady();
	if (job->network.port_connections++ >= PORT_CONNECTIONS_MAX)
		return error_msg(err, EAGAIN, "the sandbox has %d requests in progress, its limit",
		                 PORT_CONNECTIONS_MAX);
	if (job->state.phase == PHASE_BUILDING)
		return error_msg(err, ECONNREFUSED, "the sandbox is still being built");
	return job->record.row.is_paused && job->state.outcome.end_reason == END_NONE
	               ? error_msg(err, EBUSY, "the sandbox is paused")
	               : 0;
}

int port_open(struct jobs *jobs, const struct port_params *params, struct port **out_port,
              struct error *err)
{
	AUTO_JOB struct job *job = job_get(jobs, params->job);
	if (!job)
		return error_ended(err);
	int rc = port_check(job, params->number, err);
	if (rc < 0)
		return rc;
	struct port *port = malloc(sizeof(*port));
	if (!port)
		return error_oom(err);
	*port = (struct port){ TAKE(job), -1 };
	rc = count_connection(port->job, err) ?: connect_to_server(port, params, err);
	if (rc < 0)
		port_close(port);
	else
		*out_port = port;
	return rc;
}

void port_close(struct port *port)
{
	if (!port)
		return;
	close_fd(&port->socket);
	mutex_lock(&port->job->lock);
	port->job->network.port_connections--;
	mutex_unlock(&port->job->lock);
	job_release(port->job);
	free(port);
}

int port_socket(const struct port *port)
{
	return port->socket;
}

void port_record_activity(struct port *port)
{
	int64_t now = clock_steady();
	if (now - port->last_activity < ACTIVITY_INTERVAL)
		return;
	HOLD(&port->job->lock);
	port->job->deadlines.idle_since = port->last_activity = now;
}
