/* assets.h - the files of assets/, which embed.py builds into the daemon. */
#pragma once

struct asset {
	const char *name, *type;
	const char *etag; /* with its quotes */
	const char *text;
};

/* An empty row ends it. */
extern const struct asset assets[];
