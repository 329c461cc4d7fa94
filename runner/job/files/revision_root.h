/* revision_root.h - the root that a job had at a checkpoint, or has now, and what it changed there.
 *
 * Ownership: start with a zeroed root, and end it with revision_root_free(), after a failure too.
 * Locking:   any thread may call, and calls may block.
 */
#pragma once

#include "runner/image/layers/images.h"
#include "runner/job/files/changes.h"

struct revision_root {
	struct image *image; /* a reference; NULL for none */
	char *image_name;    /* as the job named it; NULL for none */
	int64_t volume;      /* the job's changes; 0 for none */
	char *artifacts_dir; /* may be NULL */
	char *template;      /* the name of the job's; may be NULL */
	uint32_t uid, gid;   /* of the job's user */
	bool is_elsewhere;   /* the job had an image, but came from the bucket without it */
};

/* For a job or an image to start from, so it fails if the artifacts may be just partly seeded. */
MUST_CHECK int revision_root_get(struct jobs *jobs, const struct revision *revision,
                                 struct revision_root *root, struct error *err);
void revision_root_free(struct revision_root *root);

/* A job's changes on top of an image. Either may be missing. */
struct layer_stack layer_stack_of(struct jobs *jobs, const struct image *image, int64_t root);

/* Visits what differs between the roots of two revisions. With a NULL `to`, `from` is JOB@N for
 * what changed during that command, or JOB for all that differs from the job's image. */
MUST_CHECK int jobs_compare_roots(struct jobs *jobs, const char *from, const char *to,
                                  layer_change_visitor *visit, void *context, struct error *err);
