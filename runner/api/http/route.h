/* route.h - all that HTTP exposes, as rows. A row admits a request before its handler runs. */
#pragma once

#include "runner/api/http/call.h"

typedef int route_handler(struct call *call, struct error *err);

enum body_kind {
	BODY_NONE, /* one that comes is dropped */
	BODY_JSON,
	BODY_STREAM, /* the handler runs before it comes */
};

/* The ways of another protocol that shares the listener. */
struct dialect {
	route_handler *admit; /* in the place of the check of a key and of {id} */
	int (*fail)(struct call *call, const struct error *failure); /* it replies */
	uint64_t json_max;                                           /* 0 for CALL_JSON_MAX */
	bool takes_coded_bodies; /* its handlers look at Content-Encoding */
};

#define ANY_METHOD "*"

/* An empty row ends a table. */
struct route {
	const char *method; /* GET also answers HEAD */

	/* {name} stands for one segment, and a last {path} for all that are left. {id} is a job,
	 * and a 404 unless it is one of the key's tenant. */
	const char *pattern;
	route_handler *handle;
	enum body_kind body;
	bool is_public;
	const struct dialect *dialect; /* NULL for our own */
};

extern const struct route job_routes[], file_routes[], session_routes[], page_routes[];

/* Our own, NULL-terminated. */
extern const struct route *const route_tables[];
