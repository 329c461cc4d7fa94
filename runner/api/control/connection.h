/* connection.h - one client's request, from the greeting to the result. See protocol.h. */
#pragma once

#include "fs/base/wire.h"
#include "runner/job/job.h"
#include "runner/job/records/query.h"
#include "runner/api/http/http.h"
#include "runner/service/settings.h"

/* What every connection shares. */
struct service {
	struct jobs *jobs;
	struct http *http;
	const char *store_path;
	const struct settings *settings;
	int64_t started_at;
	int closing_fd; /* readable once the daemon has no more patience with slow clients */
};

struct connection {
	const struct service *service;
	struct wire wire;
	struct caller caller;
	bool is_owner;   /* of the store, or root; otherwise a member of control.group */
	bool wants_stop; /* its answer is then the server's to give */
	bool is_forced;  /* that stop is, even if changes are lost */
};

/* Serves the connection on this thread. It neither closes the socket nor frees the wire. */
void connection_serve(struct connection *connection);

/* Sends {result}, or {error} if `failure` isn't NULL. Consumes the result. */
void connection_conclude(struct connection *connection, json_t *result,
                         const struct error *failure);

/* Sends {row}; `context` is the connection. */
record_emitter connection_send_row;

MUST_CHECK int connection_warn(struct connection *connection, const char *text, struct error *err);
MUST_CHECK int connection_warn_of_cut(struct connection *connection, const char *path,
                                      struct error *err);

/* Waits until `fd` is readable. -EPIPE once the client has closed the connection, or its end of one
 * of two `pipes`, which may be NULL or -1. */
MUST_CHECK int connection_await(struct connection *connection, int fd, const int pipes[2],
                                struct error *err);

/* For the job service. Its waits end once the client has gone or the daemon is closing. */
struct patience connection_patience(struct connection *connection);

/* A handler gives the result, which is sent for it. */
typedef int request_handler(struct connection *connection, const json_t *request,
                            json_t **out_result, struct error *err);

request_handler request_status, request_mount, request_stop, request_jobs, request_artifacts,
	request_show, request_cat, request_log, request_run, request_export, request_remove,
	request_measure, request_collect, request_verify, request_sync, request_backup,
	request_diff, request_events, request_exec, request_set_policy, request_finish,
	request_cancel, request_wait, request_explain, request_suggest, request_create_key,
	request_keys, request_revoke_key, request_serve, request_port, request_sandbox,
	request_kill, request_put, request_fetch, request_look, request_try_policy,
	request_confirm_restore, request_confirm_bucket;

/* How a handler ends, where a NULL `result` means that memory ran out. */
MUST_CHECK int request_give(json_t *result, json_t **out_result, struct error *err);

/* The job that the request's `job` names. */
MUST_CHECK int request_find_job(struct connection *connection, const json_t *request,
                                struct catalog_entry *out_job, struct error *err);

/* Ends the message of a stop that waits for the store. */
#define STOP_ADVICE "put that right, or give those changes up with `jobfs stop --force`"

/* For a request that no jobfs of this version sends. */
#define error_malformed(err, field)                                                                \
	error_say(err, EBADMSG, "the request's '%s' is malformed", field)
