/* manifest.h - chooses the image for this machine in an OCI layout, a Docker archive or a directory
 * of skopeo's `dir:` transport, and finds its configuration and layers. */
#pragma once

#include "tools/helpers/unpacker/members.h"

struct chosen_image {
	struct buffer config; /* its digest is checked */
	struct buffer layers; /* struct source_blob, the lowest first; their sizes are checked */
};

/* Returns 1, or 0 if the members hold no manifest. `ref` names one of several images, or is NULL.
 * `image` starts zeroed, and is the caller's to free after a failure too. */
MUST_CHECK int manifest_choose(struct image_members *members, const char *ref,
                               struct chosen_image *image, struct error *err);

void chosen_image_free(struct chosen_image *image);
