/* passthrough.h - for a handler that forwards a call to another server. */
#pragma once

#include "runner/api/http/call.h"

/* Our cookies' names start with COOKIE_PREFIX, or with COOKIE_HOST_PREFIX and then COOKIE_PREFIX. A
 * browser lets only the host itself set a __Host- cookie, and only over TLS. */
#define COOKIE_PREFIX "jobfs_"
#define COOKIE_HOST_PREFIX "__Host-"

/* Appends the request line and headers as they arrived, except that the version is HTTP/1.1. */
void http_call_write_head(const struct http_call *call, struct buffer *out);

/* Leaves the default headers out of the reply. If the call fails, the reply has them after all, and
 * loses the headers that were set. */
void http_call_set_passthrough(struct http_call *call);

/* The client's side of a connection that has left HTTP. Every field is borrowed. */
struct http_upgraded_client {
	int socket; /* Carries plain bytes, even for a TLS connection. */
	/* Poll this with no events. It hangs up when the listener ends the connection. */
	int hangup_fd;
	const char *early; /* The bytes that arrived before the upgrade. */
	size_t early_size;
};

struct http_upgrade {
	void *context;
	void (*run)(void *context,
	            const struct http_upgraded_client *client); /* Runs on a thread of its own. */
	void (*close)(void *context); /* Called exactly once, even if the upgrade fails. */
};

/* Replies with a 101, which ends the call. */
MUST_CHECK int http_call_reply_upgrade(struct http_call *call, const struct http_upgrade *upgrade,
                                       struct error *err);
