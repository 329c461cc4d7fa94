/* image_rows.h - images and their lists of layers as jobs.db holds them.
 *
 * The calls that take a batch add to a commit. One whose name ends in _now writes at once and
 * durably, even while commits are failing, and waits. The others read what was last committed.
 *
 * Ownership: rows and what they point to are borrowed for the call, both ways.
 * Locking:   any thread may call.
 */
#pragma once

#include "fs/store/batch.h"
#include "fs/store/store.h"

struct image_row {
	int64_t id, tenant;
	const char *name, *source; /* may be NULL */
	bool is_shared;
	int64_t created_at;
	const char *config;    /* JSON */
	const int64_t *layers; /* the top one first */
	size_t layer_count;
};

/* Adds an image, which takes its name from any other of the tenant. */
void image_row_put(struct batch *batch, const struct image_row *image);

/* Sets the `name` and `is_shared` of an image. */
void image_row_put_name(struct batch *batch, int64_t id, const char *name, bool is_shared);
MUST_CHECK int image_row_drop_name_now(struct store *store, int64_t id, struct error *err);

/* Drops an image, and those of its layers that no other image has. */
void image_row_drop(struct batch *batch, int64_t id);
MUST_CHECK int image_row_drop_now(struct store *store, int64_t id, struct error *err);

/* A negative result ends the walk, and is its result. */
typedef int image_visitor(void *context, const struct image_row *image, struct error *err);

/* Visits the images in the order of their ids. */
MUST_CHECK int image_rows_each(struct store *store, image_visitor *visit, void *context,
                               struct error *err);

/* Appends the id (int64_t) of each image that has no name and that no job names. */
MUST_CHECK int image_rows_unused(struct store *store, struct buffer *out_ids, struct error *err);

/* Copies the name of an image's tenant. */
MUST_CHECK int image_tenant_name(struct store *store, int64_t tenant, struct buffer *out_name,
                                 struct error *err);
