/* internal.h - images in memory, for this folder only.
 *
 * 1. Every image that has a row is in memory, from the commit of its row until it is collected.
 * 2. An image's name is taken or given in the store first, and then in memory. `change_lock` is
 * held across both.
 */
#pragma once

#include "fs/base/lock.h"
#include "fs/base/path.h"
#include "fs/store/tables/image_rows.h"
#include "runner/image/layers/images.h"

struct images {
	struct store *store;
	struct tree *tree;

	/* Held while a change of names waits for the store. Guards `last_id`. */
	MUTEX(RANK_IMAGE_CHANGE) change_lock;
	int64_t last_id;

	/* Guards `all`, and the fields of an image from `refs` on. */
	MUTEX(RANK_IMAGES) lock;
	struct buffer all; /* struct image *, sorted by id. */
};

struct image {
	struct image_info info; /* It owns what this points to. */
	struct images *images;
	int64_t layers[IMAGE_LAYERS_MAX];
	char tenant_name[ID_MAX + 1];

	size_t refs;
	bool is_named, is_shared;
};

/* A checked name, in the form in which it is stored. */
struct image_name {
	char text[IMAGE_NAME_MAX + 1];
};

/* image_name.c */
MUST_CHECK int image_name_parse(const char *given, struct image_name *out_name, struct error *err);

/* images.c */
/* Durably adds an image of frozen layers. It fills in the row's id and time. The configuration is
 * `oci_config`, which is shared and mustn't change. */
MUST_CHECK int images_put(struct images *images, struct image_row row, const json_t *oci_config,
                          struct image **out_image, struct error *err);
