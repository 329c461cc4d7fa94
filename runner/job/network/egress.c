#include "runner/job/network/egress.h"
#include "fs/base/lock.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "fs/base/child.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/egress/protocol.h"
#include "runner/job/context.h"
#include "runner/job/records/internal.h"
#include "runner/sandbox/common/handoff.h"
#include "runner/sandbox/common/protocol.h"

#define ANSWER_TIMEOUT (20 * SECOND)
#define LOST_TEXT "the job's egress proxy was lost, and the job has had no network since"

enum {
	HEARING_MAX = 1024, /* messages at a time: more than the socket holds */
	ANSWER_RETRY_MILLISECONDS = 5,
};

struct egress {
	struct child child;
	struct wire wire;
	int cancel_fd;
	pthread_t listener;
	bool listens; /* that thread runs */

	FAIR_MUTEX(RANK_JOB_EGRESS) lock; /* to receive, and for all below */
	struct denials denials;
	json_t *answer; /* the last message that was no denial */
	bool deaf;      /* nothing more is received */
	bool lost;
};

/* Locked. The process is ours until it is reaped, so its pid can't be another's. */
static void lose(struct egress *egress)
{
	if (egress->deaf)
		return;
	egress->deaf = egress->lost = true;
	kill(egress->child.pid, SIGKILL);
	if (egress->listens)
		event_log_add(egress->denials.event_log, "network.lost",
		              json_pack("{s:s}", "reason", LOST_TEXT));
}

/* Locked. Returns whether it has heard all that there is. */
static bool hear(struct egress *egress)
{
	for (int i = 0; i < HEARING_MAX && !egress->deaf; i++) {
		AUTO_JSON json_t *message = NULL;
		int rc = wire_receive(&egress->wire, 0, &message, NULL, NULL);
		if (rc == -ETIMEDOUT)
			return true;
		if (rc < 0) {
			lose(egress);
		} else if (message_is_event(message, "denied")) {
			denials_add(&egress->denials, DENIAL_DENIED, message);
		} else if (message_is_event(message, "audit")) {
			denials_add(&egress->denials, DENIAL_AUDITED, message);
		} else {
			json_decref(egress->answer);
			egress->answer = TAKE(message);
		}
	}
	return false;
}

static void *listen_to_proxy(void *argument)
{
	struct egress *egress = argument;
	pthread_setname_np(pthread_self(), "egress");
	for (int timeout = 0;;) {
		poll(&(struct pollfd){ egress->wire.fd, POLLIN }, 1, timeout);
		HOLD_FAIR(&egress->lock);
		timeout = hear(egress) ? -1 : 0;
		if (egress->deaf)
			return NULL;
	}
}

/* -EAGAIN if it is yet to come. */
static int take_answer(struct egress *egress, bool overdue, json_t **out_answer, struct error *err)
{
	HOLD_FAIR(&egress->lock);
	hear(egress);
	if (egress->answer) {
		*out_answer = TAKE(egress->answer);
		return 0;
	}
	if (overdue)
		lose(egress);
	if (egress->deaf)
		return error_msg(err, ECONNRESET, "%s",
		                 egress->listens ? LOST_TEXT : "it ended, or gave no answer");
	return -EAGAIN;
}

/* Consumes `request`. The listener may read the answer first, so the socket is no sure sign of it.
 * A proxy that may or may not have done as it was asked is given up. */
static int ask(struct egress *egress, json_t *request, const struct wire_fds *fds,
               json_t **out_answer, struct error *err)
{
	if (!request)
		return error_oom(err);
	int64_t deadline = clock_steady() + ANSWER_TIMEOUT;
	bool hopeless = wire_send(&egress->wire, request, fds, NULL) < 0;
	int rc;
	while ((rc = take_answer(egress, hopeless, out_answer, err)) == -EAGAIN) {
		struct pollfd waits[] = { { egress->cancel_fd, POLLIN },
			                  { egress->wire.fd, POLLIN } };
		poll(waits, ARRAY_SIZE(waits), ANSWER_RETRY_MILLISECONDS);
		hopeless = waits[0].revents || clock_steady() >= deadline;
	}
	return rc ?: message_to_error(*out_answer, err);
}

/* As curl does, the lower case wins. */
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
	json_t *start = json_pack("{s:s, s:o, s:o, s:s, s:o, s:o}",
	                          "op", "start",
	                          "policy", or_empty(config->network),
	                          "hosts", or_empty(config->operator_network->hosts),
	                          "ca_roots", roots,
	                          "upstream", describe_upstream(),
	                          "secrets", list_secrets(config->secrets));
	/* clang-format on */
	if (config->user.uid != geteuid() &&
	    json_object_set_new(start, "user",
	                        json_pack("[I, I]", (json_int_t)config->user.uid,
	                                  (json_int_t)config->user.gid)) < 0)
		json_decref(TAKE(start));
	return start;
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

static int start(struct egress *egress, const struct egress_config *config, int handoff,
                 struct buffer *bundle, struct error *err)
{
	AUTO_JSON json_t *ready = NULL;
	int rc = spawn(egress, err);
	ca_bundle_add_system(bundle);
	ca_bundle_add(bundle, config->operator_network->ca_text ?: "");
	if (rc == 0)
		rc = ask(egress, describe_start(config, buffer_text(bundle)),
		         &(struct wire_fds){ { handoff }, 1 }, &ready, err);
	if (rc < 0)
		return rc;
	if (ca_bundle_add(bundle, json_get_text_or_empty(ready, "ca")) != 1)
		return error_msg(err, EBADMSG, "it gave no certificate");
	if (bundle->failed)
		return error_oom(err);
	HOLD_FAIR(&egress->lock);
	int code = pthread_create(&egress->listener, NULL, listen_to_proxy, egress);
	egress->listens = code == 0;
	return code ? error_set(err, code, "start a thread") : 0;
}

int egress_start(const struct egress_config *config, struct egress **out_egress, int *out_handoff,
                 struct buffer *bundle, struct error *err)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, errno, "make a socket for " EGRESS_PROGRAM);
	AUTO_CLOSE int inits = pair[0], proxys = pair[1];
	struct egress *egress = calloc(1, sizeof(*egress));
	if (!egress)
		return error_oom(err);
	egress->cancel_fd = config->cancel_fd;
	egress->denials.event_log = config->event_log;
	int rc = start(egress, config, proxys, bundle, err);
	if (rc < 0) {
		egress_free(egress);
		return error_wrap(err, rc, "start " EGRESS_PROGRAM);
	}
	*out_egress = egress;
	*out_handoff = take_fd(&inits);
	return 0;
}

int egress_set_policy(struct egress *egress, json_t *network, struct error *err)
{
	AUTO_JSON json_t *answer = NULL;
	return ask(egress, json_pack("{s:s, s:o}", "op", "policy", "policy", or_empty(network)),
	           NULL, &answer, err);
}

void egress_drain_reports(struct egress *egress)
{
	if (!egress)
		return;
	HOLD_FAIR(&egress->lock);
	hear(egress);
}

void egress_totals(struct egress *egress, uint64_t out_totals[DENIAL_TYPES])
{
	if (!egress)
		return;
	HOLD_FAIR(&egress->lock);
	memcpy(out_totals, egress->denials.totals, sizeof(egress->denials.totals));
}

void egress_add_hints(struct egress *egress, const uint64_t before[DENIAL_TYPES],
                      const char *job_id, json_t *notes)
{
	if (!egress)
		return;
	HOLD_FAIR(&egress->lock);
	denials_add_hints(&egress->denials, before, job_id, notes);
	if (egress->lost)
		limit_hints_add(notes, "network: " LOST_TEXT);
}

static void stop_hearing(struct egress *egress)
{
	HOLD_FAIR(&egress->lock);
	if (egress->listens)
		hear(egress);
	egress->deaf = true;
	denials_flush(&egress->denials);
}

void egress_stop(struct egress *egress)
{
	if (!egress || egress->child.pid == 0)
		return;
	stop_hearing(egress);
	shutdown(egress->wire.fd, SHUT_RDWR);
	if (egress->listens)
		pthread_join(egress->listener, NULL);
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
