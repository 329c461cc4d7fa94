/* body.c - parses a request's JSON body. Content-Type is ignored, since `curl -d` sends a
 * form's. */
#include "fs/base/json_scan.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "runner/api/http/internal.h"

#define BOM "\xef\xbb\xbf"
#define PUBLIC_JSON_MAX (4 * KIB) /* The limit for clients that have shown no key. */

int body_check_size(struct http_request_state *request_state, uint64_t size, struct error *err)
{
	const struct http_route *route = request_state->route;
	uint64_t limit = route->is_public ? PUBLIC_JSON_MAX : HTTP_JSON_MAX;
	if (route->dialect && route->dialect->json_max)
		limit = route->dialect->json_max;
	if (size <= limit)
		return 0;
	return error_msg(err, EMSGSIZE, "the body is larger than %s", size_format(limit).text);
}

int http_call_parse_json(const char *text, size_t size, json_t **out_object, struct error *err)
{
	struct json_scan scan = { 0 };
	for (size_t i = 0; i < size; i++)
		json_scan_step(&scan, text[i]);
	int rc = json_scan_check(&scan, "the body", err);
	if (rc < 0)
		return rc;

	/* A NUL is left for the handler to refuse, because the handler can name the field. */
	json_error_t why;
	AUTO_JSON json_t *body = json_loadb(
		text, size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &why);
	if (!body)
		return error_msg(err, EINVAL, "the body isn't JSON: line %d, column %d: %s",
		                 why.line, why.column, why.text);
	if (!json_is_object(body))
		return error_msg(err, EINVAL, "the body must be a JSON object");
	*out_object = json_incref(body);
	return 0;
}

int body_parse(struct http_request_state *request_state, struct error *err)
{
	if (text_starts(buffer_text(&request_state->json), BOM))
		buffer_consume(&request_state->json, strlen(BOM));
	const char *text = buffer_text(&request_state->json);
	size_t size = request_state->json.size;
	if (strspn(text, " \t\r\n") == size) {
		text = "{}";
		size = strlen(text);
	}
	json_t *body = NULL;
	int rc = http_call_parse_json(text, size, &body, err);
	request_state->call.body = body;
	buffer_free(&request_state->json);
	return rc;
}
