/* headers.c - decides which headers pass to a job's server, and which pass back. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/port/internal.h"

/* Whether a header's value is one of the daemon's keys, or a key's id. The job's server may have
 * keys of its own, so the value is looked up. */
static bool is_daemon_key(struct http_call *call, const char *value)
{
	struct api_key key;
	char id[KEY_ID_SIZE];
	const char *last = strrchr(value, ' ') ?: value;
	last += *last == ' ';
	(void)snprintf(id, sizeof(id), "%s", last);
	return jobs_check_key(call->jobs, last, &key, NULL) != -EKEYREJECTED ||
	       jobs_check_key_id(call->jobs, id, &key, NULL) != -EKEYREJECTED;
}

static bool is_withheld(struct http_call *call, const struct http_field *field)
{
	if (http_field_is(field, "Authorization") || http_field_is(field, "X-API-Key") ||
	    http_field_is(field, "X-Access-Token"))
		return is_daemon_key(call, field->value);
	return http_field_is(field, TRAFFIC_TOKEN_HEADER) ||
	       http_field_is(field, "Expect"); /* The listener has answered it. */
}

static bool is_daemon_cookie(const char *item)
{
	return text_starts_any_case(item, COOKIE_PREFIX) ||
	       text_starts_any_case(item, COOKIE_HOST_PREFIX COOKIE_PREFIX);
}

static bool is_domain(const char *item)
{
	return text_starts_any_case(item, "Domain");
}

/* Copies the items of a list that is separated by semicolons, but for those that are dropped. */
static void copy_items(struct buffer *out, const char *list, bool (*is_dropped)(const char *item))
{
	for (size_t size; *(list += strspn(list, "; \t")); list += size) {
		size = strcspn(list, ";");
		if (!is_dropped(list))
			buffer_printf(out, "%s%.*s", out->size ? "; " : "", (int)size, list);
	}
}

static void write_field(struct buffer *out, const struct http_field *field)
{
	AUTO_BUFFER struct buffer cookies = { 0 };
	if (!http_field_is(field, "Cookie")) {
		http_message_write_field(out, field->name, field->value);
		return;
	}
	copy_items(&cookies, field->value, is_daemon_cookie);
	out->failed |= cookies.failed;
	if (cookies.size > 0)
		http_message_write_field(out, field->name, cookies.data);
}

static int parse_request(struct http_call *call, struct http_message *request, struct error *err)
{
	AUTO_BUFFER struct buffer head = { 0 };
	http_call_write_head(call, &head);
	http_message_begin(request, HTTP_MESSAGE_REQUEST);
	ssize_t used = head.failed ? error_oom(err)
	                           : http_message_feed(request, head.data, head.size, NULL, err);
	if (used == -EPROTO && err)
		err->code = EBADMSG; /* the client's fault, and not the server's */
	return used == -EPROTO ? -EBADMSG : (int)MIN(used, 0);
}

int port_write_request_head(struct http_call *call, struct buffer *out,
                            struct port_request_info *out_info, struct error *err)
{
	AUTO_HTTP_MESSAGE struct http_message request = { 0 };
	int rc = parse_request(call, &request, err);
	if (rc < 0)
		return rc;
	*out_info = (struct port_request_info){ request.framing == FRAMING_CHUNKS,
		                                http_message_has_token(&request, "Upgrade",
		                                                       "websocket") };
	buffer_printf(out, "%s %s HTTP/1.1\r\n", http_call_method(call),
	              buffer_text(&request.start));
	for (struct http_field field = { 0 }; http_message_next_field(&request, &field);)
		if (!http_message_is_hop_by_hop(&request, &field) && !is_withheld(call, &field))
			write_field(out, &field);
	if (!http_message_value(&request, "X-Forwarded-Proto"))
		http_message_write_field(out, "X-Forwarded-Proto",
		                         http_call_port_origin(call).scheme);
	http_message_write_framing(out, request.framing, request.length);
	buffer_printf(out, "%s\r\n",
	              out_info->wants_websocket ? "Connection: Upgrade\r\nUpgrade: websocket\r\n"
	                                        : "Connection: close\r\n");
	return out->failed ? error_oom(err) : 0;
}

/* Passes a cookie back without its Domain attribute, so that it is for this one host. */
static void set_cookie(struct http_call *call, const char *value)
{
	AUTO_BUFFER struct buffer cookie = { 0 };
	size_t pair = strcspn(value, ";");
	buffer_append(&cookie, value, pair);
	copy_items(&cookie, value + pair, is_domain);
	if (cookie.size > 0 && !cookie.failed)
		http_call_set_header(call, "Set-Cookie", "%s", cookie.data);
}

/* libmicrohttpd takes no empty value and no tab. Clear-Site-Data would reach past this host. */
static bool is_passed_back(const struct http_message *response, const struct http_field *field)
{
	return !http_message_is_hop_by_hop(response, field) && *field->value &&
	       !strchr(field->value, '\t') && !http_field_is(field, "Clear-Site-Data");
}

void port_copy_reply_headers(struct http_call *call, const struct http_message *response)
{
	http_call_set_passthrough(call);
	for (struct http_field field = { 0 }; http_message_next_field(response, &field);) {
		if (!is_passed_back(response, &field))
			continue;
		if (http_field_is(&field, "Set-Cookie"))
			set_cookie(call, field.value);
		else
			http_call_set_header(call, field.name, "%s", field.value);
	}
	/* The host name is the port's secret, which a browser would send to each site that the page
	 * uses. */
	if (!http_message_value(response, "Referrer-Policy"))
		http_call_set_header(call, "Referrer-Policy", "same-origin");
}
