/* internal.h - what routes.c names. */
#pragma once

#include "runner/api/http/call.h"
#include "runner/api/http/json_fields.h"
#include "runner/api/http/route.h"
#include "runner/job/job.h"
#include "runner/job/lifecycle/lifetime.h"

/* create.c */
http_handler e2b_create;

/* control.c */
http_handler e2b_connect, e2b_set_timeout, e2b_pause, e2b_kill;

/* info.c */
http_handler e2b_show, e2b_list;

/* process_start.c */
http_handler e2b_start_process;

/* process_calls.c */
http_handler e2b_connect_process, e2b_list_processes, e2b_send_input, e2b_stream_input,
	e2b_close_stdin, e2b_send_signal, e2b_update_process;

/* Who may call each part of the protocol, and what a failure looks like there.
 *
 * After admission the call has its key, and its job if it is about one sandbox. A handler's -ESRCH
 * means that this sandbox no longer runs: the client is told how it ended and where its files are.
 * -ENOTSUP is for what jobfs doesn't offer.
 */

/* With a key. {sandbox} is one of its tenant's that hasn't ended. */
extern const struct http_dialect e2b_api_dialect;

/* With the token of a sandbox that runs, or for the first a URL that was signed with it. */
extern const struct http_dialect e2b_files_dialect, e2b_health_dialect, e2b_unary_dialect,
	e2b_stream_dialect;

/* The rest of a route's row. */
#define E2B_UNARY BODY_JSON, .dialect = &e2b_unary_dialect
#define E2B_STREAM BODY_STREAM, .dialect = &e2b_stream_dialect

/* admission.c */
http_handler e2b_auth_by_key, e2b_auth_by_token, e2b_auth_by_token_or_signature;

/* absence.c: -ESRCH, with the text for the client. The job is NULL if the tenant has none of that
 * id. */
MUST_CHECK int e2b_error_not_found(struct http_call *call, const char *id,
                                   const struct catalog_entry *job, struct error *err);

/* failures.c: the object that ends a stream that has failed. */
json_t *e2b_stream_error(struct http_call *call, const struct error *failure);

/* Readers for the fields of E2B's requests, beside those of fields.h. */

json_field_reader e2b_field_ignored; /* no place */
json_field_reader
	e2b_field_optional_text;    /* as json_field_text, but "" is absent, as it is to protobuf */
json_field_reader e2b_field_uint32; /* uint32_t, from a number or its digits */

/* -ENOTSUP unless it is null. Newer SDKs send new fields, and in one that we don't know, false or
 * an empty list may be the value that forbids something. */
json_field_reader e2b_field_unknown;

/* -ENOTSUP unless it is false or empty. For a field in which those are known to ask for nothing. */
json_field_reader e2b_field_unsupported;

#define E2B_FIELDS_END                                                                             \
	{                                                                                          \
		.read = e2b_field_unknown                                                          \
	}

/* What the calls that make and keep a sandbox have in common. */

#define E2B_DEFAULT_LIFETIME (300 * SECOND)

json_field_reader e2b_field_lifetime; /* int64_t, from seconds */

/* With what a client needs to use the call's sandbox. */
MUST_CHECK int e2b_reply_connection_info(struct http_call *call, unsigned status,
                                         struct error *err);

/* Making a job known as a sandbox: when made as one, or first named by its token. */

struct e2b_register_params {
	bool has_internet;
	const char *request_id; /* may be NULL */
};

/* The job is of the call's tenant, and becomes the call's. One that is known already stays as it
 * is. */
MUST_CHECK int e2b_register_sandbox(struct http_call *call, struct job *job,
                                    const struct e2b_register_params *how, struct error *err);
