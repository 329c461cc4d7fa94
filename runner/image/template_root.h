/* template_root.h - what a job sees as its template's root: a directory, or a tarball that is
 * imported as an image without a name.
 *
 * Locking: any thread may call that is free to wait.
 */
#pragma once

#include "fs/base/lock.h"
#include "runner/image/layers/images.h"
#include "runner/image/template.h"

/* Initialize it as { images, templates }, which it borrows. */
struct template_roots {
	struct images *images;
	const struct templates *templates;
	/* Held during an import, so that jobs which start together share it. */
	MUTEX(RANK_TEMPLATE_IMPORT) import_lock;
};

/* A template's root while a job uses it. At most one member is set, and none for the host's. */
struct template_root {
	char *path;          /* A directory. */
	struct image *image; /* A tarball's image, which has one layer. */
};

/* A tarball is imported when it is first used and after each change, which takes a while:
 * -ECANCELED as soon as cancel_fd is readable. */
MUST_CHECK int template_root_get(struct template_roots *roots, const struct job_template *template,
                                 int cancel_fd, struct template_root *out_root, struct error *err);

/* Call it once the sandbox is gone. It leaves `root` zeroed. */
void template_root_release(struct template_root *root);

/* Deletes, with the next commit, the images that are neither in use nor named, nor the present
 * content of a template's tarball. */
MUST_CHECK int template_roots_collect(struct template_roots *roots, struct error *err);

/* Deletes the directory into which a store of format 1 unpacked tarballs, and logs a failure. */
void template_roots_remove_cache(const char *store_path);
