/* tar.h - turns a hostile tar file into entries of the stream. Confine the process first. */
#pragma once

#include "tools/helpers/unpacker/sender.h"

/* In a layer, ".wh.NAME" removes NAME, and this other name empties its directory. */
#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_NAME ".wh..wh..opq"

enum tar_use {
	TAR_LAYER,    /* of an image, which may have whiteouts */
	TAR_FLAT,     /* a whole root */
	TAR_TEMPLATE, /* a whole root, with the rules of unpacker_protocol.h */
};

/* Sends the entries of a blob, and checks its digests. */
MUST_CHECK int tar_send(struct image_sender *sender, const struct source_blob *blob,
                        enum tar_use use, struct error *err);

/* Whether a tar file might be an OCI or Docker archive, to judge by its first names. Returns 1 or
 * 0, and 0 for a damaged one. */
MUST_CHECK int tar_may_hold_image(const struct source_blob *blob, struct allowance allowance,
                                  bool *out_is_compressed, struct error *err);

/* Replaces the content of `out` with `path` as the stream wants it: relative and clean. ".." stops
 * at the top. Returns the text, or NULL for no memory. */
const char *tar_clean_path(struct buffer *out, const char *path);
