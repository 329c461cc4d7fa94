#include "runner/egress/internal.h"

#include <string.h>

#include "fs/base/clock.h"
#include "runner/egress/half_relay.h"

/* Of all the bodies that a job's connections hold for the rules at one time. */
#define HELD_BYTES_MAX (4 * NETWORK_BODY_MAX)

static enum sequel after_answer(bool again)
{
	return again ? SEQUEL_NEXT : SEQUEL_CLOSE;
}

/* A client that has left or fallen silent gets no answer, and is no denial. */
static enum sequel refuse(struct connection *connection, const struct request *request,
                          const char *rule, const struct error *err)
{
	if (err->code == EPIPE || err->code == ECONNRESET || err->code == ETIMEDOUT)
		return SEQUEL_BREAK;
	return after_answer(answer_malformed(connection, request, rule, err));
}

int admission_read_head(struct connection *connection, struct request *request, int64_t deadline,
                        struct error *err)
{
	message_begin(&request->message, MESSAGE_REQUEST);
	int rc = 0;
	while (rc == 0 && request->message.stage == MESSAGE_IN_HEAD)
		rc = leg_receive(connection->client, &request->message, NULL, deadline, err);
	return rc;
}

bool admission_receive(struct connection *connection, const struct place *tunnel,
                       struct request *request, enum sequel *out_sequel)
{
	struct error err;
	int rc = admission_read_head(connection, request,
	                             clock_steady() + connection->commons->idle, &err);
	if (rc == 0) {
		rc = request_locate(request, tunnel, &err);
		connection_aim(connection, tunnel ?: &request->place);
	}
	if (rc == -EPIPE)
		*out_sequel = SEQUEL_CLOSE;
	else if (rc < 0)
		*out_sequel = refuse(connection, request, NULL, &err);
	return rc == 0;
}

/* Adds to `*held` what it has counted towards HELD_BYTES_MAX, even when it fails. */
static int hold_body(struct connection *connection, struct request *request, size_t limit,
                     size_t *held, struct error *err)
{
	static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
	struct commons *commons = connection->commons;
	struct message *message = &request->message;
	int rc = request_check_body(request, err);
	if (rc < 0)
		return rc;
	bool fits = message->length <= limit;
	if (fits && message->stage != MESSAGE_DONE &&
	    message_lists(message, "Expect", "100-continue") &&
	    stream_write(connection->client, go_on, strlen(go_on), commons->idle) < 0)
		return error_say(err, EPIPE, "the client has left");

	while (fits && message->stage != MESSAGE_DONE) {
		rc = leg_receive(connection->client, message, &request->body,
		                 clock_steady() + commons->idle, err);
		if (rc < 0)
			return rc;
		size_t more = request->body.size - *held;
		*held += more;
		if (atomic_fetch_add(&commons->held_bytes, more) + more > HELD_BYTES_MAX)
			return error_say(
				err, ENOMEM,
				"the job's requests hold more than %d MiB for the rules to read",
				(int)(HELD_BYTES_MAX / MIB));
		fits = request->body.size <= limit;
	}
	if (!fits)
		return error_say(err, EFBIG,
		                 "the body has more than the %zu bytes that the rules read", limit);
	request->holds_body = true;
	return 0;
}

static int inspect(struct connection *connection, struct request *request, size_t *held,
                   struct error *err)
{
	int rc = request_inspect(request, err);
	if (rc < 0)
		return rc;
	size_t limit = connection_body_limit(connection, request);
	return limit > 0 ? hold_body(connection, request, limit, held, err) : 0;
}

static enum sequel forward(struct connection *connection, struct request *request,
                           enum network_handling handling, const struct network_verdict *verdict)
{
	const struct secrets *secrets =
		handling == NETWORK_OPAQUE ? NULL : connection->commons->services->secrets;
	struct error err;
	AUTO_MASK struct mask mask = { 0 };
	AUTO_BUFFER struct buffer head = { 0 };
	int rc = request_write(request, secrets, &mask, &head, &err);
	if (rc == -EACCES) {
		struct network_verdict denial = connection_denial("secrets", "secret", err.text);
		return after_answer(
			answer_denial(connection, request, HTTP_STATUS_FORBIDDEN, &denial));
	}
	if (rc < 0)
		return refuse(connection, request, verdict->rule, &err);
	if (verdict->action == NETWORK_AUDIT)
		connection_report(connection, request, verdict);
	return exchange_run(connection, request, &head, &mask);
}

static enum sequel judge(struct connection *connection, struct request *request, size_t *held)
{
	enum network_handling handling;
	struct network_verdict verdict = connection_claim(connection, CLAIM_PLACE, NULL, &handling);
	if (verdict.action != NETWORK_DENY && handling == NETWORK_INSPECT) {
		struct error err;
		if (inspect(connection, request, held, &err) < 0)
			return refuse(connection, request, verdict.rule, &err);
		verdict = connection_claim(connection, CLAIM_REQUEST, request, NULL);
	} else if (verdict.action != NETWORK_DENY) {
		verdict = connection_claim(connection, CLAIM_UNREAD, NULL, NULL);
	}
	if (verdict.action != NETWORK_DENY)
		return forward(connection, request, handling, &verdict);

	/* Without a claim, no upstream may stay. */
	if (connection_claim(connection, CLAIM_PLACE, NULL, NULL).action == NETWORK_DENY)
		connection_hang_up(connection);
	return after_answer(answer_denial(connection, request, HTTP_STATUS_FORBIDDEN, &verdict));
}

enum sequel admission_serve(struct connection *connection, struct request *request)
{
	size_t held = 0;
	enum sequel sequel = judge(connection, request, &held);
	connection_release(connection);
	atomic_fetch_sub(&connection->commons->held_bytes, held);
	return sequel;
}
