/* secret.h - a job's secrets on their way to its egress proxy, which alone gets their values.
 *
 * A set of secrets is a JSON object that maps each name to one of the `secrets` of
 * runner/egress/protocol.h. No failure quotes a value, or text that may be a value that was typed
 * in the wrong place.
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"

struct job_secret {
	const char *binding; /* VAR@HOST[,HOST] */
	const char *value;
};

MUST_CHECK int secret_check_binding(const char *binding, struct error *err);

/* Adds a secret to the set. If the set already has that name, only the hosts are added. */
MUST_CHECK int secret_add(json_t *set, const struct job_secret *secret, struct error *err);

/* Adds a template's `bindings`, which may be NULL, with values from this process's environment.
 * A name that the set has already is left as it is, hosts and all. */
MUST_CHECK int secret_add_from_template(json_t *set, char *const *bindings, struct error *err);
