/* connection.h - one client's request, from the greeting to the result. See protocol.h. */
#pragma once

#include "fs/base/wire.h"
#include "runner/api/http/http.h"
#include "runner/job/job.h"
#include "runner/job/records/query.h"
#include "runner/service/settings.h"

/* What every connection shares. */
struct control_context {
	struct jobs *jobs;
	struct http *http;
	const char *store_path;
	const struct settings *settings;
	int64_t started_at;
	int closing_fd; /* Readable once a stopping daemon has finished waiting for slow clients. */
};

struct control_connection {
	const struct control_context *service;
	struct wire wire;
	struct caller caller;
	bool is_owner;   /* The store's owner, or root. Otherwise a member of control.group. */
	bool wants_stop; /* The client asked for a stop, which server.c answers. */
	bool is_forced;  /* The stop is to happen even if changes are lost. */
};

/* Serves the connection on this thread. Neither closes the socket nor frees the wire. */
void control_connection_serve(struct control_connection *connection);

/* Sends {result}, or {error} if `failure` isn't NULL. Consumes the result. */
void control_send_result(struct control_connection *connection, json_t *result,
                         const struct error *failure);

/* Sends {row}; `context` is the connection. */
record_emitter control_send_row;

MUST_CHECK int control_send_warning(struct control_connection *connection, const char *text,
                                    struct error *err);
MUST_CHECK int control_warn_incomplete(struct control_connection *connection, const char *path,
                                       struct error *err);

/* Waits until `fd` is readable. Fails with -EPIPE once the client has closed the connection, or its
 * end of either of the `pipes`. `pipes` may be NULL, and each may be -1. */
MUST_CHECK int control_wait_readable(struct control_connection *connection, int fd,
                                     const int pipes[2], struct error *err);

/* Returns a wait callback for the job service. Its waits fail once the client has gone or the
 * daemon is closing. */
struct waiter control_waiter(struct control_connection *connection);

/* Handles one kind of request. The caller sends the result. */
typedef int control_handler(struct control_connection *connection, const json_t *request,
                            json_t **out_result, struct error *err);

control_handler control_handle_status, control_handle_mount, control_handle_stop,
	control_handle_jobs, control_handle_artifacts, control_handle_show, control_handle_cat,
	control_handle_log, control_handle_run, control_handle_export, control_handle_remove,
	control_handle_measure, control_handle_collect, control_handle_verify, control_handle_sync,
	control_handle_backup, control_handle_diff, control_handle_events, control_handle_exec,
	control_handle_set_policy, control_handle_finish, control_handle_cancel,
	control_handle_wait, control_handle_explain, control_handle_suggest,
	control_handle_create_key, control_handle_keys, control_handle_revoke_key,
	control_handle_serve, control_handle_port, control_handle_sandbox, control_handle_kill,
	control_handle_put, control_handle_fetch, control_handle_list_files,
	control_handle_try_policy, control_handle_confirm_restore, control_handle_confirm_bucket,
	control_handle_import_image, control_handle_export_image, control_handle_images,
	control_handle_show_image, control_handle_remove_image, control_handle_share_image,
	control_handle_commit;

/* Sets a handler's result. A NULL `result` means that memory ran out. */
MUST_CHECK int control_set_result(json_t *result, json_t **out_result, struct error *err);

/* Finds the job that the request's `job` names. */
MUST_CHECK int control_find_job(struct control_connection *connection, const json_t *request,
                                struct catalog_entry *out_job, struct error *err);

/* The end of the message for a stop that has to wait for the store. */
#define STOP_ADVICE "put that right, or give those changes up with `jobfs stop --force`"

/* The failure for a request that no jobfs of this version sends. */
#define error_malformed_request(err, field)                                                        \
	error_msg(err, EBADMSG, "the request's '%s' is malformed", field)
