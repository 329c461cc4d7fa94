/* test_routes.c - compares openapi.json with the daemon's tables of routes.
 * tests/test_http_routes.py then tests the daemon by that file. */
#include <ctype.h>

#include "fs/base/wire.h"
#include "runner/api/rest/rest.h"
#include "runner/api/web/web.h"
#include "tests/unit/unit.h"

static const char openapi[] =
#include "runner/api/rest/openapi.json.inc"
	;

static enum http_body_kind body_of(const json_t *operation)
{
	const json_t *types = json_object_get(json_object_get(operation, "requestBody"), "content");
	if (!types)
		return BODY_NONE;
	return json_object_get(types, "application/json") ? BODY_JSON : BODY_STREAM;
}

/* Checks the route's description, and removes it from `paths`. */
static void check_and_remove(json_t *paths, const struct http_route *route)
{
	char method[16] = "";
	for (size_t i = 0; route->method[i] && i + 1 < sizeof(method); i++)
		method[i] = (char)tolower(route->method[i]);
	json_t *item = json_object_get(paths, route->pattern);
	const json_t *operation = json_object_get(item, method);
	const json_t *security = json_object_get(operation, "security");
	if (!operation)
		fail_msg("openapi.json lacks %s %s", route->method, route->pattern);
	if (route->is_public != (security && json_array_size(security) == 0))
		fail_msg("openapi.json is wrong about the key of %s %s", method, route->pattern);
	if (route->body != body_of(operation))
		fail_msg("openapi.json is wrong about the body of %s %s", method, route->pattern);
	json_object_del(item, method);
}

static void openapi_has_each_route_and_no_other(void **state)
{
	AUTO_JSON json_t *document = json_loads(openapi, JSON_REJECT_DUPLICATES, NULL);
	json_t *paths = json_object_get(document, "paths"), *item;
	const struct http_route *tables[] = { session_routes, rest_routes, web_routes };
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct http_route *route = tables[i]; route->method; route++)
			check_and_remove(paths, route);
	const char *path;
	json_object_foreach (paths, path, item) {
		json_object_del(item, "parameters");
		if (json_object_size(item) > 0)
			fail_msg("there is no route %s %s",
			         json_object_iter_key(json_object_iter(item)), path);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(openapi_has_each_route_and_no_other),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
