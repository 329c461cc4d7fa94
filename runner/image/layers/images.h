/* images.h - a store's images: each a list of frozen layers and an OCI configuration.
 *
 * An image never changes. It lasts while it has a name, a job's row names it, or someone holds a
 * reference. So a job keeps its reference until its row has been committed.
 *
 * Ownership: images_open() hands you the images and images_close() ends them, once every reference
 *            was released; NULL is fine. They borrow the store and the tree. Each `out_image` is a
 *            reference, to be released.
 * Locking:   any thread may call. The calls that change something wait for the store, and are
 *            durable when they succeed. Those that find, list or describe never wait.
 */
#pragma once

#include "runner/image/layers/image_config.h"
#include "runner/image/layers/stack.h"

enum {
	IMAGE_NAME_MAX = 255,
	IMAGES_PER_TENANT_MAX = 10000,
};

struct images;
struct image;

struct image_info {
	int64_t id, tenant;
	/* The name that it was given, which it may have lost since. NULL for a template's image,
	 * and for one that had lost its name before the daemon started. */
	const char *name;
	const char *source; /* Identifies the version of a template's tarball; else NULL. */
	int64_t created_at;
	struct layer_stack stack;
	const json_t *oci_config; /* The configuration, without `rootfs` and `history`. */
	struct image_config config;
	uint64_t bytes, files; /* The totals of its layers. */
};

MUST_CHECK int images_open(struct store *store, struct tree *tree, struct images **out_images,
                           struct error *err);
void images_close(struct images *images);
struct store *images_store(struct images *images);
struct tree *images_tree(struct images *images);

/* Checks a name such as "tools", "debian:12" or "registry.example/a/b:1". Every call that takes a
 * name checks it, and takes "NAME:latest" as "NAME". */
MUST_CHECK int image_name_check(const char *name, struct error *err);

/* Finds the tenant's image of that name, or else a shared one. -ENOENT names the fix. */
MUST_CHECK int images_find(struct images *images, int64_t tenant, const char *name,
                           struct image **out_image, struct error *err);
MUST_CHECK int images_get(struct images *images, int64_t id, struct image **out_image,
                          struct error *err);

/* Gives a reference to the tenant's image with this `source`, or NULL. */
struct image *images_find_source(struct images *images, int64_t tenant, const char *source);

/* Gives a reference to the image with the lowest id above `after`, named or not; or NULL. */
struct image *images_next(struct images *images, int64_t after);

/* Both take NULL. image_release() sets the pointer to NULL. */
struct image *image_ref(struct image *image);
void image_release(struct image **image);

#define AUTO_IMAGE CLEANUP(image_release)

/* Valid as long as the reference. */
const struct image_info *image_info(const struct image *image);

/* Gives {name, id, tenant, shared, created_at, size_bytes, files, layers}, and with `in_full` also
 * `config`, which has the OCI configuration's Env, User and so on. NULL for no memory. */
json_t *image_describe(struct image *image, bool in_full);

/* Gives an array that describes the named images which a tenant can use, or with ANY_TENANT all,
 * sorted by name. NULL for no memory. */
json_t *images_list(struct images *images, int64_t tenant);

struct image_draft {
	int64_t tenant;
	const char *name, *source; /* Exactly one is NULL. */
	const json_t *oci_config;  /* Copied. NULL for none. */
	struct volume *layer;      /* A VOLUME_LAYER that is whole, with no file open. */
};

/* Freezes the layer and makes an image of it, which takes the name from any other image of the
 * tenant. After a failure the layer is discarded. The caller still drops its own reference to it.
 */
MUST_CHECK int images_add(struct images *images, const struct image_draft *draft,
                          struct image **out_image, struct error *err);

struct image_commit {
	int64_t tenant;
	const char *name;
	struct image *base; /* The job's image. */
	/* The volumes of a checkpoint, or of a finished job. Either may be 0 for none. */
	int64_t root, artifacts;
	const char *artifacts_dir; /* Where the image gets the artifacts. NULL leaves them out. */
	uint32_t uid, gid;         /* The job's user, who owns them there. */
};

/* As images_add(), for the base with the root's changes on top. */
MUST_CHECK int images_commit(struct images *images, const struct image_commit *commit,
                             struct image **out_image, struct error *err);

/* Takes the name from the tenant's own image, and deletes the image if nothing uses it. */
MUST_CHECK int images_remove(struct images *images, int64_t tenant, const char *name,
                             struct error *err);

/* Lets every tenant start from an image of DEFAULT_TENANT, or ends that. An image that later takes
 * the name isn't shared. */
MUST_CHECK int images_share(struct images *images, int64_t tenant, const char *name, bool is_shared,
                            struct error *err);

/* Deletes, with the next commit, the nameless images that nothing uses. Call it once jobs have been
 * removed. It waits only while commits are failing. Templates' images go only `with_templates`, as
 * one that no job has used since the daemon started may still be current. */
MUST_CHECK int images_collect(struct images *images, bool with_templates, struct error *err);
