/* route.h - the tables in which each API lists its routes. A request is authorized by its row
 * before the handler runs. */
#pragma once

#include "runner/api/http/call.h"

typedef int http_handler(struct http_call *call, struct error *err);

enum http_body_kind {
	BODY_NONE, /* Any body is discarded. */
	BODY_JSON,
	BODY_STREAM, /* The handler runs before the body arrives. */
};

/* How another protocol that shares the listener authenticates and reports failures. */
struct http_dialect {
	http_handler *authenticate; /* Replaces the checks of the key and of {id}. */
	int (*fail)(struct http_call *call, const struct error *failure); /* Makes the reply. */
	/* 0 means HTTP_JSON_MAX. */
	uint64_t json_max;
	bool accepts_content_encoding; /* Its handlers decode the body themselves. */
};

#define ANY_METHOD "*"

/* An empty row ends a table. */
struct http_route {
	const char *method; /* GET also answers HEAD. */

	/* {name} matches one segment, and a final {path} all remaining segments. {id} names a job,
	 * and gives a 404 unless that job belongs to the key's tenant. */
	const char *pattern;
	http_handler *handle;
	enum http_body_kind body;
	bool is_public;
	const struct http_dialect *dialect; /* NULL for jobfs's own API. */
};

/* The listener's own routes, which http_new() registers: signing in and out, and /healthz. */
extern const struct http_route session_routes[];
