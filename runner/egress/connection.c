#include "runner/egress/connection.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"

/* Copies the vector into one allocation, with the strings after the pointers. */
static char **copy_programs(const char *const *programs)
{
	size_t count = 0, size = 0;
	for (; programs[count]; count++)
		size += strlen(programs[count]) + 1;
	char **copy = malloc((count + 1) * sizeof *copy + size);
	if (!copy)
		return NULL;
	char *text = (char *)(copy + count + 1);
	for (size_t i = 0; i < count; i++) {
		copy[i] = text;
		text = stpcpy(text, programs[i]) + 1;
	}
	copy[count] = NULL;
	return copy;
}

int connection_create(struct shared_state *shared_state, struct network *network, int socket,
                      const struct network_flow *flow, struct proxy_connection **out_connection,
                      struct error *err)
{
	AUTO_STREAM struct stream *client = NULL;
	struct destination destination = { .port = flow->host ? flow->port : 0 };
	int rc = stream_open(socket, &client, err);
	if (rc == 0 && flow->host)
		rc = host_normalize(flow->host, destination.host, err);
	if (rc < 0)
		return rc;

	bool known = flow->programs && flow->programs[0];
	AUTO_FREE char **programs = known ? copy_programs(flow->programs) : NULL;
	struct proxy_connection *connection =
		known && !programs ? NULL : malloc(sizeof *connection);
	if (!connection)
		return error_oom(err);
	*connection = (struct proxy_connection){
		.shared_state = shared_state,
		.programs = TAKE(programs),
		.client = TAKE(client),
		.destination = destination,
		.network = network_ref(network),
	};
	list_init(&connection->link);
	*out_connection = connection;
	return 0;
}

void connection_destroy(struct proxy_connection *connection)
{
	if (connection->revoked)
		connection_report(connection, NULL, &connection->revocation);
	stream_close(connection->upstream);
	stream_close(connection->client);
	network_unref(connection->network);
	free(connection->programs);
	free(connection);
}

struct network_verdict connection_make_denial(const char *rule, const char *cause,
                                              const char *reason)
{
	struct network_verdict verdict = { .action = NETWORK_DENY, .cause = cause };
	(void)snprintf(verdict.rule, sizeof verdict.rule, "%s", rule && *rule ? rule : "proxy");
	(void)snprintf(verdict.reason, sizeof verdict.reason, "%.*s",
	               (int)sizeof verdict.reason - 1, reason);
	return verdict;
}

static void report(const struct proxy_connection *connection, const char *event,
                   const struct proxy_request *request, const struct network_verdict *verdict)
{
	struct denial_report denial = {
		.event = event,
		.host = connection->destination.host,
		.port = connection->destination.port,
		.binary = connection->programs ? connection->programs[0] : NULL,
		.rule = verdict->rule,
		.reason = verdict->reason,
		.cause = verdict->cause,
		.call = verdict->call,
		.tool = verdict->tool,
	};
	if (request && request->path.size > 0) {
		denial.method = request->method;
		denial.path = request->inspected ? request->target.text : request->path.data;
	}
	reporter_send_denial(connection->shared_state->services->reporter, &denial);
}

void connection_report(const struct proxy_connection *connection,
                       const struct proxy_request *request, const struct network_verdict *verdict)
{
	report(connection, verdict->action == NETWORK_AUDIT ? "audit" : "denied", request, verdict);
}

void connection_report_handshake(const struct proxy_connection *connection, const char *rule,
                                 const struct error *err)
{
	struct network_verdict verdict = connection_make_denial(rule, NULL, err->text);
	report(connection, "handshake_failed", NULL, &verdict);
}

static struct network_flow flow_of(const struct proxy_connection *connection)
{
	return (struct network_flow){
		.host = connection->destination.host,
		.port = connection->destination.port,
		.programs = (const char *const *)connection->programs,
	};
}

static struct network_verdict evaluate_with_method(const struct proxy_connection *connection,
                                                   const char *method, const char *rule)
{
	ASSERT_HELD(&connection->lock);
	const struct proxy_request *request = connection->request;
	struct network_flow flow = flow_of(connection);
	struct network_request network_request = request_to_network_request(request);
	network_request.method = method;
	bool has_unread_body = !request->body_buffered && http_message_has_body(&request->message);
	if (has_unread_body && network_body_limit(connection->network, &flow, &network_request) > 0)
		return connection_make_denial(rule, "unread",
		                              "the rules need a body that was not read for them");
	return network_evaluate_request(connection->network, &flow, &network_request);
}

/* A server may or may not heed a method override, so the rules must allow both methods. */
static struct network_verdict evaluate_request(const struct proxy_connection *connection,
                                               const char *rule)
{
	const struct proxy_request *request = connection->request;
	struct network_verdict verdict = evaluate_with_method(connection, request->method, rule);
	if (!request->override)
		return verdict;
	struct network_verdict other = evaluate_with_method(connection, request->override, rule);
	return other.action < verdict.action ? other : verdict;
}

/* Evaluates the connection's current permit by its current rules. */
static struct network_verdict evaluate_permit(const struct proxy_connection *connection,
                                              enum network_handling *handling)
{
	ASSERT_HELD(&connection->lock);
	struct network_flow flow = flow_of(connection);
	struct network_verdict verdict =
		network_evaluate_flow(connection->network, &flow, handling);
	if (verdict.action == NETWORK_DENY)
		return verdict;
	if (connection->address.ss_family != AF_UNSPEC) {
		struct network_verdict on_address = network_evaluate_address(
			connection->network, &flow, (const struct sockaddr *)&connection->address);
		if (on_address.action == NETWORK_DENY)
			return on_address;
	}
	if (connection->permit == PERMIT_UNINSPECTED && *handling == NETWORK_INSPECT)
		return connection_make_denial(verdict.rule, "unread",
		                              "the rules now inspect what was passing unread");
	return connection->permit == PERMIT_REQUEST ? evaluate_request(connection, verdict.rule)
	                                            : verdict;
}

struct network_verdict connection_authorize(struct proxy_connection *connection, enum permit permit,
                                            const struct proxy_request *request,
                                            enum network_handling *out_handling)
{
	assert((permit == PERMIT_REQUEST) == (request != NULL));
	HOLD(&connection->lock);
	connection->permit = permit;
	connection->request = request;
	enum network_handling handling = NETWORK_INSPECT;
	struct network_verdict verdict = evaluate_permit(connection, &handling);
	if (verdict.action == NETWORK_DENY) {
		connection->permit = PERMIT_NONE;
		connection->request = NULL;
	}
	if (out_handling)
		*out_handling = handling;
	return verdict;
}

void connection_end_request(struct proxy_connection *connection)
{
	HOLD(&connection->lock);
	if (connection->permit != PERMIT_NONE)
		connection->permit = PERMIT_CONNECTION;
	connection->request = NULL;
}

void connection_reevaluate(struct proxy_connection *connection, struct network *network)
{
	HOLD(&connection->lock);
	network_unref(connection->network);
	connection->network = network_ref(network);
	if (connection->permit == PERMIT_NONE || connection->revoked)
		return;
	enum network_handling handling = NETWORK_INSPECT;
	struct network_verdict verdict = evaluate_permit(connection, &handling);
	if (verdict.action != NETWORK_DENY)
		return;
	connection->revoked = true;
	connection->revocation = verdict;
	if (connection->upstream)
		shutdown(stream_socket(connection->upstream), SHUT_RDWR);
	shutdown(stream_socket(connection->client), SHUT_RDWR);
}

size_t connection_body_limit(struct proxy_connection *connection,
                             const struct proxy_request *request)
{
	HOLD(&connection->lock);
	struct network_flow flow = flow_of(connection);
	struct network_request network_request = request_to_network_request(request);
	return network_body_limit(connection->network, &flow, &network_request);
}

void connection_close_upstream(struct proxy_connection *connection)
{
	HOLD(&connection->lock);
	stream_close(TAKE(connection->upstream));
	connection->address.ss_family = AF_UNSPEC;
	connection->upstream_proxy_headers = NULL;
}

void connection_set_destination(struct proxy_connection *connection,
                                const struct destination *destination)
{
	const struct destination *old = &connection->destination;
	if (strcmp(old->host, destination->host) != 0 || old->port != destination->port ||
	    old->tls != destination->tls)
		connection_close_upstream(connection);
	HOLD(&connection->lock);
	connection->destination = *destination;
	connection->permit = PERMIT_NONE;
	connection->request = NULL;
}

/* The context of allow_address(). `denial` is the verdict on the last address that was denied. */
struct address_check {
	struct proxy_connection *connection;
	struct network_verdict denial;
};

static bool allow_address(void *context, const struct sockaddr *address)
{
	struct address_check *address_check = context;
	struct proxy_connection *connection = address_check->connection;
	HOLD(&connection->lock);
	struct network_flow flow = flow_of(connection);
	struct network_verdict verdict =
		network_evaluate_address(connection->network, &flow, address);
	if (verdict.action == NETWORK_DENY) {
		address_check->denial = verdict;
		return false;
	}
	memcpy(&connection->address, address,
	       address->sa_family == AF_INET ? sizeof(struct sockaddr_in)
	                                     : sizeof(struct sockaddr_in6));
	return true;
}

static int set_upstream(struct proxy_connection *connection, struct stream *upstream,
                        struct error *err)
{
	HOLD(&connection->lock);
	connection->upstream = upstream;
	return connection->revoked ? error_msg(err, ECANCELED, "the rules have changed") : 0;
}

static int open_upstream(struct proxy_connection *connection, const struct dial_params *dial,
                         int64_t deadline, struct error *err)
{
	const struct proxy_services *services = connection->shared_state->services;
	struct stream *upstream = NULL;
	int rc = dialer_connect(services->dialer, dial, deadline, &upstream, err);
	if (rc < 0)
		return rc;
	rc = set_upstream(connection, upstream, err);
	if (rc < 0 || !connection->destination.tls)
		return rc;
	return tls_connect(services->tls, upstream, connection->destination.host, deadline, err);
}

int connection_dial(struct proxy_connection *connection, bool for_requests,
                    struct network_verdict *out_denial, struct error *err)
{
	const struct destination *destination = &connection->destination;
	struct address_check address_check = {
		connection, connection_make_denial(NULL, "address", "no address is allowed")
	};
	struct dial_params dial = { .host = destination->host,
		                    .port = destination->port,
		                    .allow_address = allow_address,
		                    .context = &address_check };
	if (for_requests && !destination->tls)
		dial.out_upstream_proxy_headers = &connection->upstream_proxy_headers;
	int64_t deadline = clock_steady() + connection->shared_state->dial_timeout;

	int rc = open_upstream(connection, &dial, deadline, err);
	if (rc < 0) {
		*out_denial = address_check.denial;
		connection_close_upstream(connection);
	}
	return rc;
}
