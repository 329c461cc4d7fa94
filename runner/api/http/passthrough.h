/* passthrough.h - what a handler needs that passes a call on to another server. */
#pragma once

#include "runner/api/http/call.h"

/* The names of our cookies start so, or with both. Under the second, only the host itself can set
 * one, and only over TLS. */
#define COOKIE_PREFIX "jobfs_"
#define HOST_ONLY "__Host-"

/* Appends the request's line and headers as they came, but for the version. */
void call_write_head(const struct call *call, struct buffer *out);

/* The reply gets none of the usual headers. A failure does again, and loses those that were set. */
void call_relay_reply(struct call *call);

/* The client's side of a connection that has left HTTP. All is borrowed. */
struct upgraded {
	int socket;   /* with no TLS */
	int lifeline; /* only to poll, with no events: it hangs up when the listener ends this */
	const char *early; /* what has come already */
	size_t early_size;
};

struct upgrade {
	void *context;
	void (*run)(void *context, const struct upgraded *client); /* on a thread of its own */
	void (*close)(void *context); /* exactly once, whatever happens from here on */
};

/* A 101, after which the call is over. */
MUST_CHECK int call_reply_upgrade(struct call *call, const struct upgrade *upgrade,
                                  struct error *err);
