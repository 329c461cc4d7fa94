/* passthrough.h - what a handler needs that passes a call on to another server. */
#pragma once

#include "runner/api/http/call.h"

/* The names of our cookies start so, or with both. Under the second, only the host itself can set
 * one, and only over TLS. */
#define COOKIE_PREFIX "jobfs_"
#define COOKIE_HOST_PREFIX "__Host-"

/* Appends the request's line and headers as they came, but for the version. */
void http_call_write_head(const struct http_call *call, struct buffer *out);

/* The reply gets none of the usual headers. A failure does again, and loses those that were set. */
void http_call_set_passthrough(struct http_call *call);

/* The client's side of a connection that has left HTTP. All is borrowed. */
struct http_upgraded_client {
	int socket;    /* with no TLS */
	int hangup_fd; /* only to poll, with no events: it hangs up when the listener ends this */
	const char *early; /* what has come already */
	size_t early_size;
};

struct http_upgrade {
	void *context;
	void (*run)(void *context,
	            const struct http_upgraded_client *client); /* on a thread of its own */
	void (*close)(void *context); /* exactly once, whatever happens from here on */
};

/* A 101, after which the call is over. */
MUST_CHECK int http_call_reply_upgrade(struct http_call *call, const struct http_upgrade *upgrade,
                                       struct error *err);
