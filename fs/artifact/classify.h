/* classify.h - an artifact's kind and MIME type, from its name and the sniffed type of its
 * bytes. */
#pragma once

#include "fs/base/macros.h"

/* Its strings are constants, or point into the input. */
struct classification {
	const char *kind, *mime_type;
	bool is_raster;          /* An image that browsers show and that can run no script. */
	const char *reason_code; /* Why the file is rejected, or NULL if it isn't. */
	char reason[512];        /* That reason for people, in valid UTF-8. */
};

struct classify_input {
	const char *filename;
	const char *sniffed; /* From sniffer_examine(). NULL while the file is pending. */
	/* The manifest's kind, or NULL. "image" is ignored: only the bytes make an image. */
	const char *kind;
	const char *const *allow_extensions; /* The policy's artifacts.allow_extensions. */
	bool incomplete;                     /* Its bytes needn't match its name. */
};

void classify_file(const struct classify_input *input, struct classification *out_classification);

/* Whether browsers show this type as an image in which no script can run. */
bool mime_type_is_raster(const char *mime_type);
