/* entries.h - the keys of `network_policies`, and the canonical form that they are read into.
 *
 * The canonical form is itself valid in a policy file. In it, `port` is `ports`, `params.name` is
 * `tool`, a matcher is {any: [...]}, words are in lower case and HTTP methods in upper, an endpoint
 * that inspects has its `enforcement`, and all else that has its default value is left out.
 */
#pragma once

#include "runner/policy/schema.h"

enum {
	/* Keys and values in the canonical form: few enough that a job's record can be read as a
	 * policy file. */
	ENTRIES_NODES_MAX = 8000,
	ENTRY_NAME_MAX = 100,
};

extern const struct shape entries_shape;

/* Refuses entries that are too many or too large. */
MUST_CHECK int entries_check_size(json_t *entries, struct error *err);

/* Checks an endpoint's fields against each other, and puts them in the canonical form. */
MUST_CHECK int entries_validate_endpoint(json_t *fields, struct error *err);
