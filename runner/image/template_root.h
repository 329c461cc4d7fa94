/* template_root.h - the directory that a job sees as its template's root.
 *
 * Locking: any thread may call, but unpacking and collecting block.
 */
#pragma once

#include "runner/image/template.h"

/* A template's root while a job uses it. */
struct template_root {
	char *path; /* the `rootfs` of a sandbox_spec */
	int lease;  /* keeps an unpacked tarball from being collected */
};

#define TEMPLATE_ROOT_NONE ((struct template_root){ .lease = -1 })

/* Gives the directory of a template's root. A tarball is unpacked when it is first used and after
 * each change, which takes a while: -ECANCELED as soon as cancel_fd is readable. */
MUST_CHECK int template_root(const struct job_template *template, const char *store_path,
                             int cancel_fd, struct template_root *out_root, struct error *err);

/* Call it once the sandbox is gone. Leaves `root` as TEMPLATE_ROOT_NONE. */
void template_release(struct template_root *root);

/* Removes what was unpacked and is neither in use nor the present content of a template. */
MUST_CHECK int templates_collect(const struct templates *templates, const char *store_path,
                                 struct error *err);
