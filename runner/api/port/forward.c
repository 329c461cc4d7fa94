/* forward.c - forwards one request to a job's server, and its response back. Each request has a
 * connection of its own, which costs less than keeping one open would. */
#include <string.h>
#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/units.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/port/internal.h"
#include "runner/api/port/port.h"
#include "runner/job/job.h"

#define BLOCK (64 * KIB)

/* The listener sends no reply before it has read the whole request, so up to this much of an early
 * response is buffered. */
#define EARLY_MAX (4 * MIB)

struct port_forward {
	struct http_call *call;
	struct port *port;
	struct port_request_info request;
	bool write_closed; /* the server takes no more of the request */
	bool read_closed;  /* the server sends no more */
	struct buffer unparsed;
	struct http_message response;
	struct buffer body; /* parsed, and not yet given out */
};

static void forward_free(void *context)
{
	struct port_forward *forward = context;
	if (!forward)
		return;
	port_close(forward->port);
	buffer_free(&forward->unparsed);
	http_message_free(&forward->response);
	buffer_free(&forward->body);
	free(forward);
}

static int receive(struct port_forward *forward, struct error *err)
{
	char block[BLOCK];
	ssize_t got = recv(port_socket(forward->port), block, sizeof(block), 0);
	if (got < 0 && errno == EAGAIN)
		return 0;
	port_record_activity(forward->port);
	forward->read_closed = forward->write_closed = got <= 0;
	if (got > 0 && !buffer_append(&forward->unparsed, block, (size_t)got))
		return error_oom(err);
	if (forward->unparsed.size > EARLY_MAX)
		return error_msg(err, EPROTO, "it sent over %s before it had read the request",
		                 size_format(EARLY_MAX).text);
	return 0;
}

/* A server that has responded needn't read on, so a failure to send isn't an error. */
static int send_bytes(struct port_forward *forward, const char *bytes, size_t size,
                      struct error *err)
{
	int rc = 0;
	while (rc >= 0 && size > 0 && !forward->write_closed) {
		struct pollfd wait = { port_socket(forward->port), POLLIN | POLLOUT };
		ssize_t sent = send(wait.fd, bytes, size, MSG_NOSIGNAL);
		forward->write_closed = sent < 0 && errno != EAGAIN;
		bytes += MAX(sent, 0);
		size -= (size_t)MAX(sent, 0);
		if (sent < 0 && !forward->write_closed &&
		    (rc = http_call_poll(forward->call, &wait, 1, NEVER, err)) > 0 &&
		    wait.revents & POLLIN)
			rc = receive(forward, err);
	}
	port_record_activity(forward->port);
	return MIN(rc, 0);
}

static int send_piece(void *context, const void *bytes, size_t size, struct error *err)
{
	struct port_forward *forward = *(struct port_forward **)context;
	if (!forward->request.is_chunked)
		return send_bytes(forward, bytes, size, err);
	AUTO_BUFFER struct buffer chunk = { 0 };
	buffer_printf(&chunk, "%zx\r\n", size);
	buffer_append(&chunk, bytes, size);
	return buffer_printf(&chunk, "\r\n") ? send_bytes(forward, chunk.data, chunk.size, err)
	                                     : error_oom(err);
}

/* Parses more of the response, waiting for bytes if it must. Returns 1, or 0 once the server has
 * closed. */
static int parse_more(struct port_forward *forward, struct error *err)
{
	int rc = 0;
	while (rc >= 0 && forward->unparsed.size == 0 && !forward->read_closed) {
		rc = http_call_poll(forward->call,
		                    &(struct pollfd){ port_socket(forward->port), POLLIN }, 1,
		                    NEVER, err);
		rc = rc < 0 ? rc : receive(forward, err);
	}
	if (rc < 0 || forward->unparsed.size == 0)
		return MIN(rc, 0);
	ssize_t used = http_message_feed(&forward->response, forward->unparsed.data,
	                                 forward->unparsed.size, &forward->body, err);
	if (used < 0)
		return used == -EMSGSIZE ? error_msg(err, EPROTO, "its headers are too large")
		                         : (int)used;
	buffer_consume(&forward->unparsed, (size_t)used);
	return 1;
}

static bool is_switching(const struct port_forward *forward)
{
	return forward->response.parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS &&
	       forward->request.wants_websocket;
}

static int receive_head(struct port_forward *forward, struct error *err)
{
	struct http_message *response = &forward->response;
	int rc;
	do {
		http_message_begin(response, forward->call->is_head ? HTTP_MESSAGE_RESPONSE_TO_HEAD
		                                                    : HTTP_MESSAGE_RESPONSE);
		while ((rc = parse_more(forward, err)) > 0 &&
		       response->stage == HTTP_MESSAGE_IN_HEAD)
			continue;
	} while (rc > 0 && response->parser.status_code < HTTP_STATUS_OK && !is_switching(forward));
	return rc == 0 ? error_msg(err, EPROTO, "it closed the connection") : MIN(rc, 0);
}

/* Every failure becomes -EPIPE, which aborts the reply and keeps the job's faults out of the
 * daemon's log. */
static ssize_t read_body(void *context, void *bytes, size_t size, struct error *err)
{
	struct port_forward *forward = context;
	int rc = 1;
	while (rc > 0 && forward->body.size == 0 && forward->response.stage != HTTP_MESSAGE_DONE)
		rc = parse_more(forward, err);
	if (rc < 0 || (rc == 0 && forward->response.framing != FRAMING_CLOSE))
		return error_msg(err, EPIPE, "the server's answer is cut short");
	size = MIN(size, forward->body.size);
	memcpy(bytes, buffer_text(&forward->body), size);
	buffer_consume(&forward->body, size);
	return (ssize_t)size;
}

static int reply(void *context, struct error *err)
{
	struct port_forward **slot = context, *forward = *slot;
	int rc = forward->request.is_chunked ? send_piece(slot, "", 0, err) : 0;
	if (rc < 0)
		return rc;
	rc = receive_head(forward, err);
	if (rc < 0)
		return rc;
	const struct http_message *response = &forward->response;
	port_copy_reply_headers(forward->call, response);
	if (is_switching(forward))
		return port_reply_tunnel(forward->call, TAKE(forward->port), &forward->unparsed,
		                         err);
	uint64_t size = response->framing == FRAMING_LENGTH ? response->length : HTTP_SIZE_UNKNOWN;
	struct http_body_source source = { TAKE(*slot), size, BLOCK, read_body, forward_free };
	return http_call_reply_source(forward->call, response->parser.status_code, NULL, &source,
	                              err);
}

/* The body sink's context is a slot that points to the forward, so that reply() can move the
 * forward out of it. */
static void free_slot(void *slot)
{
	forward_free(*(struct port_forward **)slot);
	free(slot);
}

static struct port_name name_of(const struct http_call *call)
{
	struct port_name name = { 0 };
	port_name_parse(&call->settings->port_domain, http_call_header(call, "Host"), &name);
	return name;
}

static int begin_forward(struct http_call *call, struct error *err)
{
	struct port_forward **slot = calloc(1, sizeof(struct port_forward *));
	if (!slot)
		return error_oom(err);
	http_call_read_body(call, &(struct http_body_sink){ slot, send_piece, reply, free_slot });
	struct port_forward *forward = *slot = calloc(1, sizeof(*forward));
	if (!forward)
		return error_oom(err);
	forward->call = call;
	AUTO_BUFFER struct buffer head = { 0 };
	struct port_params params = { &call->job, (uint16_t)name_of(call).number,
		                      http_call_waiter(call) };
	int rc = port_write_request_head(call, &head, &forward->request, err);
	if (rc < 0)
		return rc;
	rc = port_open(call->jobs, &params, &forward->port, err);
	if (rc < 0)
		return rc;
	return send_bytes(forward, head.data, head.size, err);
}

/* The listener counts a request under its key's tenant, and aborts it when that key is revoked or
 * expires. This makes a key by which a port's requests count under their job instead. `text` is
 * ":TOKEN", preceded by a key's id for a private port. */
static int make_port_key(struct jobs *jobs, const char *text, struct api_key *out_key,
                         struct error *err)
{
	const char *tenant = strchrnul(text, ':');
	char id[KEY_ID_SIZE];
	(void)snprintf(id, sizeof(id), "%.*s", (int)(tenant - text), text);
	struct api_key key = { "port", .expires_at = NEVER };
	int rc = *id ? jobs_check_key_id(jobs, id, &key, err) : 0;
	if (rc == -EKEYREJECTED || rc == -EKEYEXPIRED || rc == -EKEYREVOKED)
		return error_msg(err, EACCES,
		                 TRAFFIC_TOKEN_HEADER ": its key has expired or was revoked");
	(void)snprintf(key.tenant, sizeof(key.tenant), "%s", tenant);
	*out_key = key;
	return rc;
}

static int authenticate(struct http_call *call, struct error *err)
{
	struct port_name name = name_of(call);
	if (!jobs_find_token(call->jobs, name.token, &call->job))
		return error_msg(err, ENOENT, "no job has that token");
	AUTO_JOB struct job *job = job_get(call->jobs, &call->job);
	char key_id[KEY_ID_SIZE] = "", text[sizeof(key_id) + sizeof(name.token)];
	int rc = job && job_has_private_ports(job) ? e2b_find_traffic_key(call, key_id, err) : 0;
	if (rc < 0)
		return rc;
	rc = port_check(job, name.number, err);
	if (rc < 0)
		return rc;
	(void)snprintf(text, sizeof(text), "%s:%s", key_id, name.token);
	return http_call_authenticate(call, make_port_key, text, err);
}

static const struct http_dialect dialect = { authenticate, port_reply_error_page,
	                                     .accepts_content_encoding = true };

const struct http_route port_route = { ANY_METHOD, "a port", begin_forward, BODY_STREAM,
	                               .dialect = &dialect };
