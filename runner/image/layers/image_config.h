/* image_config.h - what a job takes from an image's OCI configuration.
 *
 * Ownership: the strings are borrowed from the JSON, which must not change. image_config_free()
 *            frees the lists, and takes a zeroed configuration.
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"

/* The limit for a configuration, as compact JSON. */
#define IMAGE_CONFIG_BYTES_MAX (4 * MIB)

struct image_config {
	const char *user, *working_dir; /* NULL if missing or empty. */
	/* Each list ends in NULL, and is never NULL itself. Each of `env` is NAME=VALUE. */
	const char **env, **entrypoint, **cmd;
};

/* `json` is the whole configuration, or NULL for none. -EINVAL if a member has the wrong type. */
MUST_CHECK int image_config_parse(const json_t *json, struct image_config *out_config,
                                  struct error *err);
void image_config_free(struct image_config *config);
