/* route.h - all that HTTP exposes, as rows. A row admits a request before its handler runs. */
#pragma once

#include "runner/api/http/call.h"

typedef int http_handler(struct http_call *call, struct error *err);

enum http_body_kind {
	BODY_NONE, /* one that comes is dropped */
	BODY_JSON,
	BODY_STREAM, /* the handler runs before it comes */
};

/* The ways of another protocol that shares the listener. */
struct http_dialect {
	http_handler *authenticate; /* in the place of the check of a key and of {id} */
	int (*fail)(struct http_call *call, const struct error *failure); /* it replies */
	uint64_t json_max;                                                /* 0 for HTTP_JSON_MAX */
	bool accepts_content_encoding; /* its handlers look at Content-Encoding */
};

#define ANY_METHOD "*"

/* An empty row ends a table. */
struct http_route {
	const char *method; /* GET also answers HEAD */

	/* {name} stands for one segment, and a last {path} for all that are left. {id} is a job,
	 * and a 404 unless it is one of the key's tenant. */
	const char *pattern;
	http_handler *handle;
	enum http_body_kind body;
	bool is_public;
	const struct http_dialect *dialect; /* NULL for our own */
};

extern const struct http_route rest_job_routes[], rest_file_routes[], session_routes[],
	web_routes[];

/* Our own, NULL-terminated. */
extern const struct http_route *const route_tables[];
