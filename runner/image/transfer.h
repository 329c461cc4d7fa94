/* transfer.h - importing an image from a stream of records, and exporting one to such a stream (see
 * unpacker_protocol.h).
 *
 * Ownership: descriptors and strings are borrowed for the call.
 * Locking:   any thread may call that is free to wait. No lock is held meanwhile.
 */
#pragma once

#include "fs/store/maintenance.h"
#include "runner/image/layers/images.h"

struct image_transfer {
	int stream;
	int cancel_fd; /* The transfer fails with -ECANCELED once this is readable. */
	/* For an import both callbacks may be NULL. `warn` gets the context of `progress`. */
	struct progress progress;
	int (*warn)(void *context, const char *text, struct error *err);
};

/* Makes an image with the tenant, and the name or the source, of `draft`. The stream is untrusted,
 * and a failure leaves nothing. A template's tarball, which has a source, is held to the strict
 * rules of layer_writer.h. */
MUST_CHECK int image_import(struct images *images, struct image_draft draft,
                            const struct image_transfer *transfer, struct image **out_image,
                            struct error *err);

/* Writes the image as one layer. */
MUST_CHECK int image_export(const struct image *image, const struct image_transfer *transfer,
                            struct error *err);
