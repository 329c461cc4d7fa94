/* entries.h - the keys of `network_policies`, and the one spelling that they are read into.
 *
 * That spelling is itself valid in a policy file. In it, `port` is `ports`, `params.name` is
 * `tool`, a matcher is {any: [...]}, words are in lower case and HTTP methods in upper, an endpoint
 * that inspects has its `enforcement`, and all else that has its default value is left out.
 */
#pragma once

#include "runner/policy/schema.h"

enum {
	/* Keys and values in that spelling: few enough for a job's record to be read as a file. */
	ENTRIES_NODES_MAX = 8000,
	ENTRY_NAME_MAX = 100,
};

extern const struct shape entries_shape;

/* Refuses more than the limits allow. */
MUST_CHECK int entries_check_size(json_t *entries, struct error *err);

/* Checks the fields of an endpoint against each other, and gives them that spelling. */
MUST_CHECK int entries_validate_endpoint(json_t *fields, struct error *err);
