/* call.c - what a handler can ask about its request. */
#include <ctype.h>
#include <unistd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "runner/api/http/call.h"
#include "runner/api/http/internal.h"

void pairs_add(struct buffer *pairs, const char *name, size_t name_size, const char *value)
{
	buffer_printf(pairs, "%.*s%c%s%c", (int)name_size, name, '\0', value, '\0');
}

static const char *pairs_find(const struct buffer *pairs, const char *wanted, size_t nth)
{
	PAIRS_EACH (name, pairs)
		if (strcmp(name, wanted) == 0 && nth-- == 0)
			return pair_value(name);
	return NULL;
}

const char *http_call_method(const struct http_call *call)
{
	return REQUEST_STATE_OF(call)->method;
}

const char *http_call_parameter(const struct http_call *call, const char *name)
{
	return pairs_find(&REQUEST_STATE_OF(call)->parameters, name, 0);
}

const char *http_call_query(const struct http_call *call, const char *name, size_t nth)
{
	return pairs_find(&REQUEST_STATE_OF(call)->query, name, nth);
}

int http_call_query_count(const struct http_call *call, const char *name, uint64_t least,
                          uint64_t most, uint64_t *count, struct error *err)
{
	const char *text = http_call_query(call, name, 0);
	uint64_t given;
	if (!text)
		return 0;
	if (http_call_query(call, name, 1))
		return error_msg(err, EINVAL, "%s: is given twice", name);
	if (count_parse(text, &given, NULL) < 0 || given < least || given > most)
		return error_msg(err, EINVAL, "%s: must be a whole number from %ju to %ju", name,
		                 (uintmax_t)least, (uintmax_t)MIN(most, INT64_MAX));
	*count = given;
	return 0;
}

const char *http_call_header(const struct http_call *call, const char *name)
{
	return MHD_lookup_connection_value(REQUEST_STATE_OF(call)->mhd_connection, MHD_HEADER_KIND,
	                                   name);
}

struct header_search {
	const char *prefix;
	json_t *found;
};

static enum MHD_Result collect_header(void *context, enum MHD_ValueKind kind, const char *name,
                                      const char *value)
{
	struct header_search *search = context;
	if (!text_starts_any_case(name, search->prefix))
		return MHD_YES;
	AUTO_FREE char *key = strdup(name + strlen(search->prefix));
	for (char *letter = key; letter && *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	if (json_object_set_new(search->found, key, json_string(value ?: "")) < 0)
		json_decref(TAKE(search->found));
	return MHD_YES;
}

json_t *http_call_headers_with_prefix(const struct http_call *call, const char *prefix)
{
	struct header_search search = { prefix, json_object() };
	MHD_get_connection_values(REQUEST_STATE_OF(call)->mhd_connection, MHD_HEADER_KIND,
	                          collect_header, &search);
	return search.found;
}

static int poll_for_waiter(void *call, struct pollfd *waits, size_t count, int64_t deadline,
                           struct error *err)
{
	return http_call_poll(call, waits, count, deadline, err);
}

struct waiter http_call_waiter(struct http_call *call)
{
	return (struct waiter){ poll_for_waiter, call };
}

int http_call_poll(struct http_call *call, struct pollfd *waits, size_t count, int64_t deadline,
                   struct error *err)
{
	struct pollfd all[1 + HTTP_CALL_POLLFDS_MAX] = {
		{ http_connection_socket(REQUEST_STATE_OF(call)->connection), POLLRDHUP }
	};
	for (size_t i = 0; i < count; i++)
		all[1 + i] = waits[i];
	int ready = (int)TEMP_FAILURE_RETRY(poll(all, 1 + count, clock_poll_timeout(deadline)));
	if (ready < 0)
		return error_set(err, errno, "wait");
	if (all[0].revents)
		return error_msg(err, EPIPE, "the client has closed its side of the connection");
	for (size_t i = 0; i < count; i++)
		waits[i].revents = all[1 + i].revents;
	return ready;
}

void http_call_read_body(struct http_call *call, const struct http_body_sink *sink)
{
	REQUEST_STATE_OF(call)->sink = *sink;
}

struct port_origin http_call_port_origin(const struct http_call *call)
{
	return REQUEST_STATE_OF(call)->server->port_origin;
}

struct http_stats http_call_stats(const struct http_call *call)
{
	return http_connection_stats(REQUEST_STATE_OF(call)->connection);
}

void request_state_reset_timeout(struct http_request_state *request_state)
{
	MHD_set_connection_option(request_state->mhd_connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
	MHD_set_connection_option(request_state->mhd_connection, MHD_CONNECTION_OPTION_TIMEOUT,
	                          (unsigned)HTTP_IDLE_SECONDS);
}

int http_call_wait_for_stage(struct http_call *call, struct job *job, enum job_stage stage,
                             int64_t deadline, struct error *err)
{
	struct follower *follower = NULL;
	int rc = follower_new(job, FOLLOW_STAGE, &follower, err);
	while (rc >= 0 && follower_check(follower) < stage && clock_steady() < deadline)
		rc = http_call_poll(call, &(struct pollfd){ follower_fd(follower), POLLIN }, 1,
		                    deadline, err);
	follower_free(follower);
	return MIN(rc, 0);
}
