/* root_shape.h - tells by its names when a flat source isn't the root that it was taken for. */
#pragma once

#include <linux/limits.h>

#include "runner/image/unpacker_protocol.h"

/* Starts zeroed. */
struct root_shape {
	char first[NAME_MAX + 1]; /* the first name at the top */
	bool has_second;          /* there is another name at the top */
	bool has_nested_bin, has_nested_etc;
	bool has_blob;       /* a file is named after a digest */
	bool has_other_file; /* a file is neither that nor one that lists blobs */
};

void root_shape_add(struct root_shape *shape, const struct stream_record *entry);

/* Fails if the files are those of an OCI layout or a Docker archive. */
MUST_CHECK int root_shape_check(const struct root_shape *shape, struct error *err);

/* The directory that holds everything, if a root seems to start there, or else NULL. */
const char *root_shape_wrapper(const struct root_shape *shape);
