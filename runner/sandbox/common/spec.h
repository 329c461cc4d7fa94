/* spec.h - a sandbox_spec as a message.
 *
 * Ownership: a decoded spec lasts as long as its process, which is a sandbox's own.
 * Of the policy, it has only the fields that a sandbox enforces.
 */
#pragma once

#include <jansson.h>

#include "runner/sandbox/sandbox.h"

/* NULL if out of memory. */
json_t *spec_encode(const struct sandbox_spec *spec);

MUST_CHECK int spec_decode(json_t *message, const struct sandbox_spec **out_spec,
                           struct error *err);
