/* plan.h - from a spec to the entries of its layout, in the order in which to place them.
 *
 * Looks at the root's / and /etc and, to unfold it (unfold.h), at the places where entries go.
 * It opens no source that a caller named.
 */
#pragma once

#include "runner/sandbox/layout.h"

MUST_CHECK int plan_layout(struct layout *layout, struct error *err);
