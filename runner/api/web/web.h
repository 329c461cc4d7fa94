/* web.h - the web page: its routes, and the files of assets/, which embed.py builds into the
 * daemon. */
#pragma once

#include "runner/api/http/route.h"

/* For http_add_routes(). The routes need no context. */
extern const struct http_route web_routes[];

struct asset {
	const char *name, *type;
	const char *etag; /* Includes its quotes. */
	const char *text;
};

/* An empty row ends the table. */
extern const struct asset assets[];
