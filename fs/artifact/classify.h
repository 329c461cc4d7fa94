/* classify.h - what a file is as an artifact, from its name and what its bytes turned out to be. */
#pragma once

#include "fs/base/macros.h"

/* Its strings are constant, or are the arguments. */
struct classification {
	const char *kind, *mime_type;
	bool is_raster;          /* an image that a browser shows and that can run no script */
	const char *reason_code; /* why it is rejected; NULL if it isn't */
	char reason[512];        /* the same for people, in valid UTF-8 */
};

struct classify_input {
	const char *filename;
	const char *sniffed;                 /* by sniffer_examine(); NULL while it is pending */
	const char *kind;                    /* the manifest's, or NULL; only bytes make an image */
	const char *const *allow_extensions; /* as in a policy */
	bool incomplete;                     /* so its bytes may fall short of its name */
};

void classify_file(const struct classify_input *input, struct classification *out_classification);

/* Whether browsers show it as an image in which no script can run. */
bool mime_type_is_raster(const char *mime_type);
