/* internal.h - the handlers and dialects that routes.c names, and what they share. */
#pragma once

#include "runner/api/http/call.h"
#include "runner/api/http/json_fields.h"
#include "runner/api/http/route.h"
#include "runner/job/job.h"
#include "runner/job/lifecycle/lifetime.h"

/* create.c */
http_handler e2b_create;

/* lifecycle.c */
http_handler e2b_connect, e2b_set_timeout, e2b_pause, e2b_kill;

/* info.c */
http_handler e2b_show, e2b_list;

/* process_start.c */
http_handler e2b_start_process;

/* process_calls.c */
http_handler e2b_connect_process, e2b_list_processes, e2b_send_input, e2b_stream_input,
	e2b_close_stdin, e2b_send_signal, e2b_update_process;

/* The dialects: who may call each part of the protocol, and what a failure looks like there.
 *
 * After authentication the call has its key, and its job if it is about one sandbox. A handler's
 * -ESRCH means that this sandbox isn't running: the client is told how it ended and where its files
 * are. -ENOTSUP is for what jobfs doesn't offer.
 */

/* Needs a key. {sandbox} must belong to the key's tenant, and not have ended. */
extern const struct http_dialect e2b_api_dialect;

/* These need the token of a running sandbox. The first also accepts a URL signed with that
 * token. */
extern const struct http_dialect e2b_files_dialect, e2b_health_dialect, e2b_unary_dialect,
	e2b_stream_dialect;

/* These complete a row of the routes' table. */
#define E2B_UNARY BODY_JSON, .dialect = &e2b_unary_dialect
#define E2B_STREAM BODY_STREAM, .dialect = &e2b_stream_dialect

/* auth.c */
http_handler e2b_auth_by_key, e2b_auth_by_token, e2b_auth_by_token_or_signature;

/* Fails with -ESRCH, and a text that tells the client why the sandbox isn't there. `job` is NULL if
 * the tenant has no job of that id. */
MUST_CHECK int e2b_error_not_found(struct http_call *call, const char *id,
                                   const struct catalog_entry *job, struct error *err);

/* Returns the object that ends a failed stream. */
json_t *e2b_stream_error(struct http_call *call, const struct error *failure);

/* Readers for the fields of E2B's requests, beside those of json_fields.h. Each comment gives the
 * type that is written. */

json_field_reader e2b_field_ignored; /* Writes nothing. */
/* As json_field_text, but "" counts as absent, as it does in protobuf. */
json_field_reader e2b_field_optional_text;
json_field_reader e2b_field_uint32; /* uint32_t, from a number or its digits */

/* Fails with -ENOTSUP unless the value is null. Newer SDKs send new fields, and in a field that we
 * don't know, false or an empty list may be the value that forbids something. */
json_field_reader e2b_field_unknown;

/* Fails with -ENOTSUP unless the value is false or empty. Use it where those values are known to
 * ask for nothing. */
json_field_reader e2b_field_unsupported;

#define E2B_FIELDS_END                                                                             \
	{                                                                                          \
		.read = e2b_field_unknown                                                          \
	}

/* What the calls that create and keep a sandbox share (lifecycle.c). */

#define E2B_DEFAULT_LIFETIME (300 * SECOND)

json_field_reader e2b_field_lifetime; /* int64_t, from seconds */

/* Replies with what a client needs to use the call's sandbox. */
MUST_CHECK int e2b_reply_connection_info(struct http_call *call, unsigned status,
                                         struct error *err);

/* Registering a job as a sandbox (register.c), when it is created as one or first named by its
 * token. */

struct e2b_register_params {
	bool has_internet;
	const char *request_id; /* The Idempotency-Key; may be NULL. */
};

/* The job must be of the call's tenant, and becomes the call's job. A job that is registered
 * already stays as it is. */
MUST_CHECK int e2b_register_sandbox(struct http_call *call, struct job *job,
                                    const struct e2b_register_params *params, struct error *err);
