/* router.c - from a request's method and URL to its route, its parameters and its query. */
#include "fs/base/cleanup.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/http/internal.h"
#include "runner/api/port/port.h"

#define JOBS_PREFIX "/v1/jobs/"
#define OTHER_JOBS_PREFIX "/v1/jobs/async/job/" /* where UIs written for NVIDIA's AI-Q look */

enum {
	QUERY_VALUES_MAX = 256
};

const struct http_route *const route_tables[] = {
	rest_job_routes, rest_file_routes, session_routes, web_routes, NULL,
};

/* To free. */
static int decode(const char *text, size_t size, char **out_text, struct error *err)
{
	AUTO_FREE char *decoded = strndup(text, size);
	if (!decoded)
		return error_oom(err);
	size_t decoded_size = MHD_http_unescape(decoded);
	if (decoded_size != strlen(decoded))
		return error_msg(err, EINVAL, "the URL has %%00, which no name or value can hold");
	*out_text = TAKE(decoded);
	return 0;
}

/* 1 or 0. With NULL `parameters` it can't fail. */
static int match(const char *pattern, const char *path, struct buffer *parameters,
                 struct error *err)
{
	while (*pattern) {
		if (*pattern != '{') {
			if (*pattern++ != *path++)
				return 0;
			continue;
		}
		size_t name_size = strcspn(++pattern, "}");
		size_t size = strcspn(path, strcmp(pattern, "path}") == 0 ? "" : "/");
		if (size == 0)
			return 0;
		AUTO_FREE char *value = NULL;
		int rc = parameters ? decode(path, size, &value, err) : 0;
		if (rc < 0)
			return rc;
		if (value)
			pairs_add(parameters, pattern, name_size, value);
		pattern += name_size + 1;
		path += size;
	}
	return *path == '\0';
}

/* Or else NULL, with the methods that the path has appended to `allowed`. */
static const struct http_route *search(const struct http_route *const *table, const char *method,
                                       const char *path, struct buffer *allowed)
{
	for (; *table; table++) {
		for (const struct http_route *route = *table; route->method; route++) {
			if (!match(route->pattern, path, NULL, NULL))
				continue;
			if (strcmp(route->method, method) == 0 ||
			    strcmp(route->method, ANY_METHOD) == 0)
				return route;
			buffer_printf(allowed, "%s%s%s", allowed->size ? ", " : "", route->method,
			              strcmp(route->method, "GET") == 0 ? ", HEAD" : "");
		}
	}
	return NULL;
}

static int find_route(struct http_request_state *request_state, const char *path, struct error *err)
{
	const char *method = request_state->call.is_head ? "GET" : request_state->method;
	AUTO_BUFFER struct buffer allowed = { 0 };
	request_state->route = search(route_tables, method, path, &allowed)
	                               ?: search(e2b_tables, method, path, &allowed);
	if (request_state->route) {
		int rc =
			match(request_state->route->pattern, path, &request_state->parameters, err);
		return MIN(rc, 0);
	}
	if (allowed.size == 0)
		return error_msg(err, ENOENT, "there is no such route: see /openapi.json");
	http_call_set_header(&request_state->call, "Allow", "%s", allowed.data);
	return http_call_fail(&request_state->call, MHD_HTTP_METHOD_NOT_ALLOWED, err,
	                      "the method must be one of %s", allowed.data);
}

struct query_reading {
	struct buffer *query;
	struct error *err;
	int rc;
};

static enum MHD_Result take_value(void *context, enum MHD_ValueKind kind, const char *raw_name,
                                  const char *raw_value)
{
	struct query_reading *reading = context;
	AUTO_FREE char *name = NULL;
	AUTO_FREE char *value = NULL;
	reading->rc = decode(raw_name, SIZE_MAX, &name, reading->err)
	                      ?: decode(raw_value ?: "", SIZE_MAX, &value, reading->err);
	if (reading->rc < 0)
		return MHD_NO;
	pairs_add(reading->query, name, strlen(name), value);
	return MHD_YES;
}

static int read_query(struct http_request_state *request_state, struct error *err)
{
	struct query_reading reading = { &request_state->query, err };
	if (MHD_get_connection_values(request_state->mhd_connection, MHD_GET_ARGUMENT_KIND,
	                              take_value, &reading) > QUERY_VALUES_MAX)
		return error_msg(err, EINVAL, "the query has more than %d values",
		                 QUERY_VALUES_MAX);
	return reading.rc;
}

int router_find(struct http_request_state *request_state, const char *path, struct error *err)
{
	if (port_name_parse(&request_state->call.settings->port_domain,
	                    http_call_header(&request_state->call, "Host"),
	                    &(struct port_name){ 0 })) {
		request_state->route = &port_route;
		return 0;
	}
	AUTO_BUFFER struct buffer usual = { 0 };
	size_t prefix = strlen(OTHER_JOBS_PREFIX);
	if (strncmp(path, OTHER_JOBS_PREFIX, prefix) == 0)
		buffer_printf(&usual, JOBS_PREFIX "%s", path + prefix);
	int rc = find_route(request_state, usual.data ?: path, err)
	                 ?: read_query(request_state, err);
	if (usual.failed || request_state->parameters.failed || request_state->query.failed)
		return error_oom(err);
	return rc;
}
