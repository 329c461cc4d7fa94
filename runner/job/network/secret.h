/* secret.h - a job's secrets on their way to its egress proxy, which alone gets their values.
 *
 * A set of them is a JSON object that has, by name, the `secrets` of runner/egress/protocol.h.
 * No failure quotes a value, or what may be one that was typed in the wrong place.
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"

struct job_secret {
	const char *binding; /* VAR@HOST[,HOST] */
	const char *value;
};

MUST_CHECK int secret_check_binding(const char *binding, struct error *err);

/* One that the set has already gets more hosts. */
MUST_CHECK int secret_add(json_t *set, const struct job_secret *secret, struct error *err);

/* Adds a template's `bindings`, which may be NULL, with values from this process's environment.
 * A name that the set has already is left as it is, hosts and all. */
MUST_CHECK int secret_add_from_template(json_t *set, char *const *bindings, struct error *err);
