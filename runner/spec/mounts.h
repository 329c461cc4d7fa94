/* mounts.h - what a job has of the host's paths and of shared spaces, and the JSON of both. The
 * same types go from the client through the daemon to the process that builds the sandbox.
 *
 * Ownership: a list is an array and its count, and starts as NULL and 0. It owns its items'
 *            strings. Free it after a failure too.
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"

enum {
	SANDBOX_GRANTS_MAX = 256,
	SANDBOX_SPACES_MAX = 64,
};

enum grant_kind {
	GRANT_INPUT,    /* read-only, opened with the caller's rights */
	GRANT_COPY,     /* opened with the caller's rights, and copied to where the job may write */
	GRANT_TEMPLATE, /* read-only, opened with the daemon's rights */
	GRANT_JOB,      /* read-only: another job's artifacts or checkpoint, in the mount */
};

/* A host file or directory that the job may read. */
struct grant {
	const char *source; /* absolute and canonical, as the caller sees it */
	const char *target; /* absolute, in the sandbox: /inputs/NAME, or the path given to --ro */

	/* What the caller found at `source`, for GRANT_INPUT and GRANT_COPY. If the sandbox finds
	 * something else there, the caller lives in another mount namespace. */
	uint64_t device, inode;
	enum grant_kind kind;
};

/* Appends a copy of the grant. */
MUST_CHECK int grant_list_add(struct grant **grants, size_t *count, const struct grant *grant,
                              struct error *err);
void grant_list_free(struct grant *grants, size_t count);

/* [{source, target, device, inode, kind}], with the paths as wire bytes. NULL for no memory. */
json_t *grant_list_encode(const struct grant *grants, size_t count);
MUST_CHECK int grant_list_decode(const json_t *array, struct grant **grants, size_t *count,
                                 struct error *err);

/* <mount>/spaces/NAME, which the job has at /spaces/NAME. */
struct sandbox_space {
	const char *name; /* a valid id, and no other space's */
	bool read_only;
};

/* Appends NAME or NAME:ro, unless the list has the same already. */
MUST_CHECK int space_list_add(struct sandbox_space **spaces, size_t *count, const char *word,
                              struct error *err);
void space_list_free(struct sandbox_space *spaces, size_t count);

/* An array of NAME and NAME:ro. NULL for no memory. */
json_t *space_list_encode(const struct sandbox_space *spaces, size_t count);
MUST_CHECK int space_list_decode(const json_t *array, struct sandbox_space **spaces, size_t *count,
                                 struct error *err);
