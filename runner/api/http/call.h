/* call.h - one HTTP request as its handler sees it, and the reply.
 *
 * Each connection has a thread of its own, so a handler, a source or a sink may wait without
 * holding up others. A long wait belongs in http_call_poll(), which notices when the call must end.
 *
 * A handler either fails, and its error becomes {detail} with a status from the errno, or makes one
 * http_call_reply_*(). Every reply gets nosniff, and unless the handler says otherwise
 * `Cache-Control: no-store` and a Content-Security-Policy under which nothing runs or loads.
 *
 * Ownership: all that a call hands out is borrowed until its source or sink has been closed.
 * Locking:   only the connection's thread calls.
 */
#pragma once

#include <poll.h>

#include "runner/job/job.h"
#include "runner/job/lifecycle/follower.h"
#include "runner/job/records/query.h"
#include "runner/service/keys.h"
#include "runner/service/settings.h"

#define HTTP_JSON_MAX MIB
#define HTTP_SIZE_UNKNOWN UINT64_MAX

enum {
	HTTP_CALL_POLLFDS_MAX = 7,
};

struct http_call {
	struct jobs *jobs;
	const struct settings *settings;
	void *context;            /* What the route was registered with. */
	struct api_key key;       /* Zeroed on a public route. */
	struct catalog_entry job; /* The job that {id} names, which is of the key's tenant. */
	const json_t *body;       /* With BODY_JSON: an object, empty if none was sent. */
	bool is_head;             /* The reply's body won't be read, so don't make it. */
};

const char *http_call_method(const struct http_call *call);

/* Returns the value of {name} in the route: decoded, not empty, and with no NUL. It needn't be
 * UTF-8. */
const char *http_call_parameter(const struct http_call *call, const char *name);

/* Returns the nth value of `name` in the query, or NULL past the last. The value is decoded and has
 * no NUL. It may be empty, and needn't be UTF-8. */
const char *http_call_query(const struct http_call *call, const char *name, size_t nth);

/* Reads a whole number from the query. *count stays as it is if the query has none. */
MUST_CHECK int http_call_query_count(const struct http_call *call, const char *name, uint64_t least,
                                     uint64_t most, uint64_t *count, struct error *err);

/* Returns a request header's value, or NULL if it is absent. */
const char *http_call_header(const struct http_call *call, const char *name);

/* Returns the request headers that start with `prefix`, as an object keyed by the rest of each name
 * in lower case. Returns NULL for no memory, or if a header isn't UTF-8. */
json_t *http_call_headers_with_prefix(const struct http_call *call, const char *prefix);

/* Like poll(), until a steady deadline. Fails with -EPIPE once the client has gone, its key has
 * expired or been revoked, or the listener is closing. */
MUST_CHECK int http_call_poll(struct http_call *call, struct pollfd *waits, size_t count,
                              int64_t deadline, struct error *err);

/* Wraps http_call_poll() as the job service's wait callback. */
struct waiter http_call_waiter(struct http_call *call);

/* Fails with an explicit status, where the errno's own status won't do. An errno maps like this:
 *
 *   400 EINVAL, EBADMSG, ERANGE, EILSEQ, ENAMETOOLONG, ELOOP, EISDIR, ENOTSUP, EPIPE
 *   403 EACCES, EPERM        404 ENOENT, ENOTDIR         409 EEXIST, EBUSY, ESRCH, EROFS
 *   413 EFBIG, EDQUOT, E2BIG, EMSGSIZE                   429 EAGAIN
 *   503 ESHUTDOWN            504 ETIMEDOUT               507 ENOSPC
 *
 * For any other errno the text goes to the daemon's log, and the client gets a 500 that says so.
 */
#define http_call_fail(call, status, err, ...)                                                     \
	(http_call_set_status(call, status), error_msg(err, EINVAL, __VA_ARGS__))
void http_call_set_status(struct http_call *call, unsigned status);

/* A failure as a client may see it: a status, and UTF-8 text that reveals nothing of the host. */
struct http_error {
	unsigned status;
	struct error error;
};

struct http_error http_call_map_error(struct http_call *call, const struct error *failure);

/* Lets a dialect set the call's key. An expired or revoked key is a 401, and ends the call if that
 * happens later. */
typedef int http_key_check_fn(struct jobs *jobs, const char *text, struct api_key *out_key,
                              struct error *err);
MUST_CHECK int http_call_authenticate(struct http_call *call, http_key_check_fn *check,
                                      const char *text, struct error *err);

/* Parses a JSON object by the rules of a route with BODY_JSON. */
MUST_CHECK int http_call_parse_json(const char *text, size_t size, json_t **out_object,
                                    struct error *err);

/* Sets a header of the reply, even if the call then fails. The value must be printable ASCII. */
void http_call_set_header(struct http_call *call, const char *name, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Replies with a JSON value, which it consumes. A NULL value means that memory ran out. */
MUST_CHECK int http_call_reply_json(struct http_call *call, unsigned status, json_t *value,
                                    struct error *err);

/* Replies with a copy of the bytes. With no bytes, `type` may be NULL. */
MUST_CHECK int http_call_reply_bytes(struct http_call *call, unsigned status, const char *type,
                                     const void *bytes, size_t size, struct error *err);

/* A reply's body that is produced as the client receives it. */
struct http_body_source {
	void *context;
	uint64_t size; /* May be HTTP_SIZE_UNKNOWN. */
	size_t block;  /* The most that `read` is asked for, which the call holds in memory. */

	/* Gives the next bytes, which are sent at once, or 0 at the end. A failure breaks the
	 * connection off, so that the client can't take a part for the whole. */
	ssize_t (*read)(void *context, void *bytes, size_t size, struct error *err);
	void (*close)(void *context); /* Called exactly once, even if the reply fails. */
};

MUST_CHECK int http_call_reply_source(struct http_call *call, unsigned status, const char *type,
                                      const struct http_body_source *source, struct error *err);

/* Receives a request's body as it arrives. A failure is answered as a handler's is. */
struct http_body_sink {
	void *context;
	int (*write)(void *context, const void *bytes, size_t size, struct error *err);
	/* Called only if the whole body has arrived. It makes the reply. */
	int (*finish)(void *context, struct error *err);
	/* Called exactly once, even after a failure. */
	void (*close)(void *context);
};

/* Sends the request's body to a sink. The handler of a route with BODY_STREAM calls this instead of
 * replying. */
void http_call_read_body(struct http_call *call, const struct http_body_sink *sink);

/* Returns the origin at which this listener serves the ports of jobs. */
struct port_origin http_call_port_origin(const struct http_call *call);

/* The listener's counters. */
struct http_stats {
	/* Open at this moment. `calls` counts only the caller's tenant. */
	uint64_t connections, calls;
	uint64_t replies[5]; /* By class, 1xx to 5xx, since the listener started. */
};

struct http_stats http_call_stats(const struct http_call *call);

/* Decoding a request's body on its way to a sink (gunzip.c, form.c).
 *
 * Each function replaces http_call_read_body(), and closes the given sink, after a failure too.
 */

MUST_CHECK int http_call_read_gzip(struct http_call *call, const struct http_body_sink *plain,
                                   struct error *err);

/* Announces that the bytes that follow belong to a new part. `filename` is as it was sent, or
 * NULL. */
typedef int http_form_part_fn(void *context, const char *field, const char *filename,
                              struct error *err);

/* Decodes multipart/form-data. `open` gets the sink's context. */
MUST_CHECK int http_call_read_form(struct http_call *call, const struct http_body_sink *parts,
                                   http_form_part_fn *open, struct error *err);

/* The headers of a download that need parsing or encoding (download_headers.c). */

struct http_range {
	uint64_t start, end; /* The end is exclusive. */
};

/* Narrows *part from the whole file to what the Range header asks for, and sets Content-Range.
 * Returns the reply's status. */
MUST_CHECK int http_call_apply_range(struct http_call *call, struct http_range *part,
                                     struct error *err);

/* Whether an If-Match or If-None-Match header is "*" or lists `tag`. Pass "" for a file with no
 * tag. */
bool http_etag_matches(const char *header, const char *tag, bool accepts_weak);

/* Sets Content-Disposition. The name may be any bytes. */
void http_call_set_filename(struct http_call *call, bool is_inline, const char *name);

/* Waiting for a job. */

/* Waits until the job reaches `stage`, for as long as the client stays. The job may be the NULL of
 * job_get(). Reaching the steady deadline is not a failure. */
MUST_CHECK int http_call_wait_for_stage(struct http_call *call, struct job *job,
                                        enum job_stage stage, int64_t deadline, struct error *err);
