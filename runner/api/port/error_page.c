/* error_page.c - the HTML page that a browser gets when a port's request can't be forwarded. */
#include <string.h>

#include "runner/api/port/internal.h"

static const struct {
	int code;
	unsigned status;
	const char *title, *advice;
} causes[] = {
	{ ECONNREFUSED, 502, "Nothing listens on this port",
	  "Start the server in the sandbox, and load this page again." },
	{ ESRCH, 502, "This sandbox has ended",
	  "Its files are kept: whoever ran it finds them with jobfs ls." },
	{ EBUSY, 503, "This sandbox is paused", "Load this page again once it is resumed." },
	{ ENOENT, 404, "There is no such sandbox",
	  "The address is mistyped, or its job was deleted." },
	{ EACCES, 403, "This sandbox's ports are private",
	  "Send its trafficAccessToken with each request." },
	{ EPROTO, 502, "The server in the sandbox gave no usable answer",
	  "It has to speak plain HTTP/1." },
	{ 0, 0, "The request can't be passed on", "" },
};

static void write_escaped(struct buffer *page, const char *text)
{
	for (; *text; text++)
		buffer_printf(page, strchr("<>&", *text) ? "&#%d;" : "%c", *text);
}

int port_reply_error_page(struct http_call *call, const struct error *failure)
{
	size_t at = 0;
	while (causes[at].code && causes[at].code != failure->code)
		at++;
	if (causes[at].status)
		http_call_set_status(call, causes[at].status);
	struct http_error mapped = http_call_map_error(call, failure);

	AUTO_BUFFER struct buffer page = { 0 };
	buffer_printf(&page,
	              "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
	              "<meta name=viewport content=width=device-width>\n"
	              "<meta name=color-scheme content='light dark'>\n<title>%1$s</title>\n"
	              "<h1>%1$s</h1>\n<p>%2$s\n<p><small>jobfs: ",
	              causes[at].title, causes[at].advice);
	write_escaped(&page, mapped.error.text);
	if (!buffer_printf(&page, "</small>\n"))
		return -ENOMEM;
	return http_call_reply_bytes(call, mapped.status, "text/html; charset=utf-8", page.data,
	                             page.size, NULL);
}
