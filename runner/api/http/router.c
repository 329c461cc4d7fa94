/* router.c - from a request's method and URL to its route, its parameters and its query. */
#include "fs/base/cleanup.h"
#include "runner/api/http/internal.h"

#define JOBS_PREFIX "/v1/jobs/"
/* An alias, where UIs written for NVIDIA's AI-Q look. */
#define JOBS_PREFIX_ALIAS "/v1/jobs/async/job/"

enum {
	QUERY_VALUES_MAX = 256
};

/* Percent-decodes up to `size` bytes. The caller frees the result. */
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

/* Returns 1 if the path matches the pattern, or 0. With NULL `parameters` it can't fail. */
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

/* Returns the row for this method and path, or else NULL, with the methods that the path does have
 * appended to `allowed`. */
static const struct http_route *search_table(const struct http_route *routes, const char *method,
                                             const char *path, struct buffer *allowed)
{
	for (const struct http_route *route = routes; route->method; route++) {
		if (!match(route->pattern, path, NULL, NULL))
			continue;
		if (strcmp(route->method, method) == 0 || strcmp(route->method, ANY_METHOD) == 0)
			return route;
		buffer_printf(allowed, "%s%s%s", allowed->size ? ", " : "", route->method,
		              strcmp(route->method, "GET") == 0 ? ", HEAD" : "");
	}
	return NULL;
}

static int find_route(struct http_request_state *request_state, const char *path, struct error *err)
{
	const char *method = request_state->call.is_head ? "GET" : request_state->method;
	AUTO_BUFFER struct buffer allowed = { 0 };
	const struct router *router = request_state->server->router;
	for (size_t i = 0; i < router->table_count; i++) {
		request_state->route =
			search_table(router->tables[i].routes, method, path, &allowed);
		if (!request_state->route)
			continue;
		request_state->call.context = router->tables[i].context;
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

struct query_parser {
	struct buffer *query;
	struct error *err;
	int rc;
};

static enum MHD_Result add_query_value(void *context, enum MHD_ValueKind kind, const char *raw_name,
                                       const char *raw_value)
{
	struct query_parser *parser = context;
	AUTO_FREE char *name = NULL;
	AUTO_FREE char *value = NULL;
	parser->rc = decode(raw_name, SIZE_MAX, &name, parser->err)
	                     ?: decode(raw_value ?: "", SIZE_MAX, &value, parser->err);
	if (parser->rc < 0)
		return MHD_NO;
	pairs_add(parser->query, name, strlen(name), value);
	return MHD_YES;
}

static int read_query(struct http_request_state *request_state, struct error *err)
{
	struct query_parser parser = { &request_state->query, err };
	if (MHD_get_connection_values(request_state->mhd_connection, MHD_GET_ARGUMENT_KIND,
	                              add_query_value, &parser) > QUERY_VALUES_MAX)
		return error_msg(err, EINVAL, "the query has more than %d values",
		                 QUERY_VALUES_MAX);
	return parser.rc;
}

int router_find(struct http_request_state *request_state, const char *path, struct error *err)
{
	const struct route_table *port = &request_state->server->router->port;
	if (port->routes && port_name_parse(&request_state->call.settings->port_domain,
	                                    http_call_header(&request_state->call, "Host"),
	                                    &(struct port_name){ 0 })) {
		request_state->route = port->routes;
		request_state->call.context = port->context;
		return 0;
	}
	AUTO_BUFFER struct buffer unaliased = { 0 };
	size_t prefix = strlen(JOBS_PREFIX_ALIAS);
	if (strncmp(path, JOBS_PREFIX_ALIAS, prefix) == 0)
		buffer_printf(&unaliased, JOBS_PREFIX "%s", path + prefix);
	int rc = find_route(request_state, unaliased.data ?: path, err)
	                 ?: read_query(request_state, err);
	if (unaliased.failed || request_state->parameters.failed || request_state->query.failed)
		return error_oom(err);
	return rc;
}
