/* routes.c - serves the page's files. They hold no data, so they need no key. assets/main.js says
 * how the page works. */
#include <string.h>

#include "runner/api/http/route.h"
#include "runner/api/web/web.h"

/* data: is for the figures that a report carries in its text, and blob: for a PDF's preview. The
 * one Trusted Types policy is markdown.js's. */
#define PAGE_POLICY                                                                                \
	"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "            \
	"img-src 'self' data:; frame-src blob:; base-uri 'none'; form-action 'none'; "             \
	"frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types inert"

static int send_asset(struct http_call *call, const char *name, struct error *err)
{
	const struct asset *asset = assets;
	while (asset->name && strcmp(asset->name, name) != 0)
		asset++;
	if (!asset->name)
		return error_msg(err, ENOENT, "the page has no such file");

	/* Browsers revalidate each time, so an upgrade never leaves one with a mix of old and new
	 * files. */
	http_call_set_header(call, "Cache-Control", "no-cache");
	http_call_set_header(call, "ETag", "%s", asset->etag);
	http_call_set_header(call, "Content-Security-Policy", PAGE_POLICY);
	http_call_set_header(call, "Cross-Origin-Opener-Policy", "same-origin");
	bool is_cached = strstr(http_call_header(call, "If-None-Match") ?: "", asset->etag);
	/* A 304 states the length of the body that it leaves out. */
	return http_call_reply_bytes(call, is_cached ? 304 : 200, asset->type, asset->text,
	                             strlen(asset->text), err);
}

static int get_page(struct http_call *call, struct error *err)
{
	return send_asset(call, "index.html", err);
}

static int get_asset(struct http_call *call, struct error *err)
{
	return send_asset(call, http_call_parameter(call, "name"), err);
}

const struct http_route web_routes[] = {
	{ "GET", "/", get_page, .is_public = true },
	{ "GET", "/assets/{name}", get_asset, .is_public = true },
	{ 0 },
};
