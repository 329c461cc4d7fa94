/* call.h - one HTTP request as its handler sees it, and the reply.
 *
 * Each connection has a thread of its own, so a handler, a source or a sink may wait: nobody else
 * is held up. A long wait belongs in http_call_poll(), which is how it learns of the end.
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
	struct e2b *e2b;
	struct api_key key;       /* zeroed on a public route */
	struct catalog_entry job; /* the key's tenant's, if the route has {id} */
	const json_t *body;       /* an object, empty if none was sent, if the route takes JSON */
	bool is_head;             /* the reply's body won't be read, so don't make it */
};

const char *http_call_method(const struct http_call *call);

/* What stands for {name} in the route: decoded, not empty, and with no NUL. It needn't be UTF-8. */
const char *http_call_parameter(const struct http_call *call, const char *name);

/* Likewise the nth value of a name in the query, which may be empty; NULL past the last. */
const char *http_call_query(const struct http_call *call, const char *name, size_t nth);

/* A whole number in the query. *count stays as it is if there is none. */
MUST_CHECK int http_call_query_count(const struct http_call *call, const char *name, uint64_t least,
                                     uint64_t most, uint64_t *count, struct error *err);

/* NULL if there is none. */
const char *http_call_header(const struct http_call *call, const char *name);

/* Those that start so, as an object by the rest of their names in lower case. NULL for no memory or
 * for one that isn't UTF-8. */
json_t *http_call_headers_with_prefix(const struct http_call *call, const char *prefix);

/* As poll(), until a steady deadline. -EPIPE once the client has gone, its key has died or the
 * listener is closing. */
MUST_CHECK int http_call_poll(struct http_call *call, struct pollfd *waits, size_t count,
                              int64_t deadline, struct error *err);

/* That, for the job service. */
struct waiter http_call_waiter(struct http_call *call);

/* Fails with a status of its own, where that of an errno won't do. These are:
 *
 *   400 EINVAL, EBADMSG, ERANGE, EILSEQ, ENAMETOOLONG, ELOOP, EISDIR, ENOTSUP, EPIPE
 *   403 EACCES, EPERM        404 ENOENT, ENOTDIR         409 EEXIST, EBUSY, ESRCH, EROFS
 *   413 EFBIG, EDQUOT, E2BIG, EMSGSIZE                   429 EAGAIN
 *   503 ESHUTDOWN            504 ETIMEDOUT               507 ENOSPC
 *
 * The text of any other goes to the daemon's log, and the client gets a 500 that says so. */
#define http_call_fail(call, status, err, ...)                                                     \
	(http_call_set_status(call, status), error_msg(err, EINVAL, __VA_ARGS__))
void http_call_set_status(struct http_call *call, unsigned status);

/* A failure as a client may see it: that status, and UTF-8 with nothing of the host. */
struct http_error {
	unsigned status;
	struct error error;
};

struct http_error http_call_map_error(struct http_call *call, const struct error *failure);

/* For a dialect: sets the call's key, whose death then ends the call. A dead one is a 401. */
typedef int http_key_check_fn(struct jobs *jobs, const char *text, struct api_key *out_key,
                              struct error *err);
MUST_CHECK int http_call_authenticate(struct http_call *call, http_key_check_fn *check,
                                      const char *text, struct error *err);

/* Reads an object as a route with BODY_JSON does. */
MUST_CHECK int http_call_parse_json(const char *text, size_t size, json_t **out_object,
                                    struct error *err);

/* Of the reply to come, be it a failure's. The value is printable ASCII. */
void http_call_set_header(struct http_call *call, const char *name, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Consumes the value, where NULL means that memory ran out. */
MUST_CHECK int http_call_reply_json(struct http_call *call, unsigned status, json_t *value,
                                    struct error *err);

/* Copies the bytes. Without any, `type` may be NULL. */
MUST_CHECK int http_call_reply_bytes(struct http_call *call, unsigned status, const char *type,
                                     const void *bytes, size_t size, struct error *err);

/* A body that is made as the client takes it. */
struct http_body_source {
	void *context;
	uint64_t size; /* or HTTP_SIZE_UNKNOWN */
	size_t block;  /* the most that `read` is asked for, which the call holds in memory */

	/* The next bytes, which are sent at once, or 0 at the end. A failure breaks the connection
	 * off, so that the client can't take a part for the whole. */
	ssize_t (*read)(void *context, void *bytes, size_t size, struct error *err);
	void (*close)(void *context); /* exactly once, whatever happens from here on */
};

MUST_CHECK int http_call_reply_source(struct http_call *call, unsigned status, const char *type,
                                      const struct http_body_source *source, struct error *err);

/* Where a request's body goes as it comes. A failure is answered as a handler's is. */
struct http_body_sink {
	void *context;
	int (*write)(void *context, const void *bytes, size_t size, struct error *err);
	int (*finish)(void *context, struct error *err); /* only if all has come; it replies */
	void (*close)(void *context);                    /* exactly once, likewise */
};

/* What the handler of a route with BODY_STREAM does in the place of replying. */
void http_call_read_body(struct http_call *call, const struct http_body_sink *sink);

/* Where the ports of jobs are, through this listener. */
struct port_origin http_call_port_origin(const struct http_call *call);

/* What the listener has done since it was turned on. */
struct http_stats {
	uint64_t connections, calls; /* now; the calls are those of this call's tenant */
	uint64_t replies[5];         /* 1xx to 5xx */
};

struct http_stats http_call_stats(const struct http_call *call);

/* Sinks that take a body apart on its way to another.
 *
 * Each stands for http_call_read_body(), and closes what it was given, after a failure too.
 */

MUST_CHECK int http_call_read_gzip(struct http_call *call, const struct http_body_sink *plain,
                                   struct error *err);

/* Says that the bytes that follow are a new part's. `filename` is as it was sent, or NULL. */
typedef int http_form_part_fn(void *context, const char *field, const char *filename,
                              struct error *err);

/* For multipart/form-data. The opener gets the sink's context. */
MUST_CHECK int http_call_read_form(struct http_call *call, const struct http_body_sink *parts,
                                   http_form_part_fn *open, struct error *err);

/* The headers of a download that have a grammar: ranges, entity tags and file names. */

struct http_range {
	uint64_t start, end; /* the end is left out */
};

/* Narrows the whole to what the call's Range asks for, with its headers. Gives the status. */
MUST_CHECK int http_call_apply_range(struct http_call *call, struct http_range *part,
                                     struct error *err);

/* Whether an If-Match or If-None-Match is "*" or lists the tag, which is "" if there is none. */
bool http_etag_matches(const char *header, const char *tag, bool takes_weak);

/* Sets Content-Disposition. The name may be any bytes. */
void http_call_set_filename(struct http_call *call, bool is_inline, const char *name);

/* Waiting for a job to move on, for as long as the client does. */

/* The job may be the NULL of job_get(). Reaching the steady deadline is no failure. */
MUST_CHECK int http_call_wait_for_stage(struct http_call *call, struct job *job,
                                        enum job_stage stage, int64_t deadline, struct error *err);
