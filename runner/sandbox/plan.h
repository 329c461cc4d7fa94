/* plan.h - from a spec to the entries of its layout, in the order in which to place them.
 *
 * Looks only at the host's / and /etc, never at a path that a caller named.
 */
#pragma once

#include "runner/sandbox/layout.h"

MUST_CHECK int plan_layout(struct layout *layout, struct error *err);
