/* import.h - finds out what kind of source it has, and sends it. The caller ends the stream. */
#pragma once

#include "tools/helpers/unpacker/sender.h"

struct import_source {
	int fd;             /* a directory, a regular file or a pipe */
	const char *ref;    /* names one of several images, or is NULL */
	const char *tmpdir; /* for a copy of a pipe's bytes, or of a compressed archive */
	/* Called once all files are open, before any tar file is parsed or decompressed. */
	int (*confine)(struct error *err);
};

MUST_CHECK int import_send(struct image_sender *sender, const struct import_source *source,
                           struct error *err);

/* Sends a template's tarball. Confine the process first. */
MUST_CHECK int import_send_template(struct image_sender *sender, const struct file_range *tarball,
                                    struct error *err);
