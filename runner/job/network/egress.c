/* egress.c - starts a job's egress proxy, sends it requests, and receives its reports. */
#include "runner/job/network/egress.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "fs/base/child.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "runner/egress/protocol.h"
#include "runner/job/network/ca_stores.h"
#include "runner/job/records/internal.h"
#include "runner/sandbox/common/handoff.h"
#include "runner/sandbox/common/protocol.h"

#define ANSWER_TIMEOUT (20 * SECOND)
#define LOST_TEXT "the job's egress proxy was lost, and the job has had no network since"

enum {
	RECEIVE_BATCH_MAX = 1024, /* messages at a time: more than the socket holds */
	ANSWER_RETRY_MILLISECONDS = 5,
};

struct egress {
	struct child child;
	struct wire wire;
	int cancel_fd;
	pthread_t receiver;
	bool has_receiver; /* the receiver thread was started */

	FAIR_MUTEX(RANK_JOB_EGRESS) lock; /* Held to receive; guards the fields below. */
	struct denials denials;
	json_t *answer; /* the last message that was no denial */
	bool closed;    /* nothing more is received */
	bool lost;
};

/* The proxy is our child until it is reaped, so its pid can't have been reused. */
static void mark_lost(struct egress *egress)
{
	ASSERT_HELD(&egress->lock);
	if (egress->closed)
		return;
	egress->closed = egress->lost = true;
	kill(egress->child.pid, SIGKILL);
	if (egress->has_receiver)
		event_log_add(egress->denials.event_log, "network.lost",
		              json_pack("{s:s}", "reason", LOST_TEXT));
}

/* Returns whether the socket is drained. */
static bool receive_messages(struct egress *egress)
{
	ASSERT_HELD(&egress->lock);
	for (int i = 0; i < RECEIVE_BATCH_MAX && !egress->closed; i++) {
		AUTO_JSON json_t *message = NULL;
		int rc = wire_receive(&egress->wire, 0, &message, NULL, NULL);
		if (rc == -ETIMEDOUT)
			return true;
		if (rc < 0) {
			mark_lost(egress);
		} else if (message_is_event(message, "denied")) {
			denials_add(&egress->denials, DENIAL_DENIED, message);
		} else if (message_is_event(message, "audit")) {
			denials_add(&egress->denials, DENIAL_AUDITED, message);
		} else if (message_is_event(message, "handshake_failed")) {
			denials_add(&egress->denials, DENIAL_HANDSHAKE, message);
		} else {
			json_decref(egress->answer);
			egress->answer = TAKE(message);
		}
	}
	return false;
}

static void *run_receiver(void *argument)
{
	struct egress *egress = argument;
	pthread_setname_np(pthread_self(), "egress");
	for (int timeout = 0;;) {
		poll(&(struct pollfd){ egress->wire.fd, POLLIN }, 1, timeout);
		HOLD_FAIR(&egress->lock);
		timeout = receive_messages(egress) ? -1 : 0;
		if (egress->closed)
			return NULL;
	}
}

/* -EAGAIN if the answer hasn't arrived yet. */
static int take_answer(struct egress *egress, bool give_up, json_t **out_answer, struct error *err)
{
	HOLD_FAIR(&egress->lock);
	receive_messages(egress);
	if (egress->answer) {
		*out_answer = TAKE(egress->answer);
		return 0;
	}
	if (give_up)
		mark_lost(egress);
	if (egress->closed)
		return error_msg(err, ECONNRESET, "%s",
		                 egress->has_receiver ? LOST_TEXT : "it ended, or gave no answer");
	return -EAGAIN;
}

/* Sends a request, which it consumes, and waits for the answer. The receiver thread may read the
 * answer first, so polling the socket isn't enough. A proxy that may or may not have carried out
 * the request is marked lost. */
static int call_proxy(struct egress *egress, json_t *request, const struct wire_fds *fds,
                      json_t **out_answer, struct error *err)
{
	if (!request)
		return error_oom(err);
	int64_t deadline = clock_steady() + ANSWER_TIMEOUT;
	bool give_up = wire_send(&egress->wire, request, fds, NULL) < 0;
	int rc;
	while ((rc = take_answer(egress, give_up, out_answer, err)) == -EAGAIN) {
		struct pollfd waits[] = { { egress->cancel_fd, POLLIN },
			                  { egress->wire.fd, POLLIN } };
		poll(waits, ARRAY_SIZE(waits), ANSWER_RETRY_MILLISECONDS);
		give_up = waits[0].revents || clock_steady() >= deadline;
	}
	return rc ?: message_to_error(*out_answer, err);
}

/* The daemon's own proxy variables. As in curl, the lower-case name wins. */
static json_t *describe_upstream(void)
{
	static const char *const names[][2] = {
		{ "http_proxy", "HTTP_PROXY" },
		{ "https_proxy", "HTTPS_PROXY" },
		{ "no_proxy", "NO_PROXY" },
	};
	AUTO_JSON json_t *upstream = json_object();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *value = getenv(names[i][0]) ?: getenv(names[i][1]);
		if (value && *value &&
		    json_object_set_new(upstream, names[i][0], wire_from_bytes(value)) < 0)
			return NULL;
	}
	return TAKE(upstream);
}

static json_t *list_secrets(json_t *set)
{
	AUTO_JSON json_t *list = json_array();
	const char *name;
	json_t *secret;
	json_object_foreach (set, name, secret)
		if (json_array_append(list, secret) < 0)
			return NULL;
	return TAKE(list);
}

static json_t *or_empty(json_t *object)
{
	return object ? json_incref(object) : json_object();
}

static json_t *describe_start(const struct egress_config *config, const char *roots)
{
	/* clang-format off */
	json_t *request = json_pack("{s:s, s:o, s:o, s:s, s:o, s:o}",
	                            "op", "start",
	                            "policy", or_empty(config->network),
	                            "hosts", or_empty(config->operator_network->hosts),
	                            "ca_roots", roots,
	                            "upstream", describe_upstream(),
	                            "secrets", list_secrets(config->secrets));
	/* clang-format on */
	if (config->user.uid != geteuid() &&
	    json_object_set_new(request, "user",
	                        json_pack("[I, I]", (json_int_t)config->user.uid,
	                                  (json_int_t)config->user.gid)) < 0)
		json_decref(TAKE(request));
	return request;
}

static int spawn(struct egress *egress, struct error *err)
{
	int rc = child_start(EGRESS_PROGRAM, SOCK_STREAM, &egress->child, err);
	if (rc < 0)
		return rc;
	egress->wire.fd = egress->child.socket;
	struct timeval limit = { .tv_sec = ANSWER_TIMEOUT / SECOND };
	if (setsockopt(egress->wire.fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0)
		return error_set(err, errno, "limit waits on its socket");
	return 0;
}

static int start_proxy(struct egress *egress, const struct egress_config *config, int handoff,
                       struct buffer *ca_files, struct error *err)
{
	AUTO_JSON json_t *ready = NULL;
	AUTO_BUFFER struct buffer bundle = { 0 };
	int rc = spawn(egress, err);
	ca_bundle_add_system(&bundle);
	ca_bundle_add(&bundle, config->operator_network->ca_text ?: "");
	if (rc == 0)
		rc = call_proxy(egress, describe_start(config, buffer_text(&bundle)),
		                &(struct wire_fds){ { handoff }, 1 }, &ready, err);
	if (rc < 0)
		return rc;
	if (ca_bundle_add(&bundle, json_get_text_or_empty(ready, "ca")) != 1)
		return error_msg(err, EBADMSG, "it gave no certificate");
	ca_stores_encode(ca_files, &bundle, ready);
	if (ca_files->failed)
		return error_oom(err);
	HOLD_FAIR(&egress->lock);
	int code = pthread_create(&egress->receiver, NULL, run_receiver, egress);
	egress->has_receiver = code == 0;
	return code ? error_set(err, code, "start a thread") : 0;
}

int egress_start(const struct egress_config *config, struct egress **out_egress, int *out_handoff,
                 struct buffer *ca_files, struct error *err)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, errno, "make a socket for " EGRESS_PROGRAM);
	AUTO_CLOSE int init_end = pair[0], proxy_end = pair[1];
	struct egress *egress = calloc(1, sizeof(*egress));
	if (!egress)
		return error_oom(err);
	egress->cancel_fd = config->cancel_fd;
	egress->denials.event_log = config->event_log;
	int rc = start_proxy(egress, config, proxy_end, ca_files, err);
	if (rc < 0) {
		egress_free(egress);
		return error_wrap(err, rc, "start " EGRESS_PROGRAM);
	}
	*out_egress = egress;
	*out_handoff = take_fd(&init_end);
	return 0;
}

int egress_set_policy(struct egress *egress, json_t *network, struct error *err)
{
	AUTO_JSON json_t *answer = NULL;
	return call_proxy(egress,
	                  json_pack("{s:s, s:o}", "op", "policy", "policy", or_empty(network)),
	                  NULL, &answer, err);
}

void egress_drain_reports(struct egress *egress)
{
	if (!egress)
		return;
	HOLD_FAIR(&egress->lock);
	receive_messages(egress);
}

void egress_totals(struct egress *egress, uint64_t out_totals[DENIAL_TYPES])
{
	if (!egress)
		return;
	HOLD_FAIR(&egress->lock);
	memcpy(out_totals, egress->denials.totals, sizeof(egress->denials.totals));
}

void egress_add_hints(struct egress *egress, const uint64_t before[DENIAL_TYPES],
                      const char *job_id, json_t *hints)
{
	if (!egress)
		return;
	HOLD_FAIR(&egress->lock);
	denials_add_hints(&egress->denials, before, job_id, hints);
	if (egress->lost)
		limit_hints_add(hints, "network: " LOST_TEXT);
}

static void stop_receiving(struct egress *egress)
{
	HOLD_FAIR(&egress->lock);
	if (egress->has_receiver)
		receive_messages(egress);
	egress->closed = true;
	denials_flush(&egress->denials);
}

void egress_stop(struct egress *egress)
{
	if (!egress || egress->child.pid == 0)
		return;
	stop_receiving(egress);
	shutdown(egress->wire.fd, SHUT_RDWR);
	if (egress->has_receiver)
		pthread_join(egress->receiver, NULL);
	child_end(&egress->child);
}

void egress_free(struct egress *egress)
{
	if (!egress)
		return;
	egress_stop(egress);
	wire_free(&egress->wire);
	denials_free(&egress->denials);
	json_decref(egress->answer);
	free(egress);
}
