/* etc.h - the sandbox's /etc: what ordinary programs need of it, whatever the policy lists. */
#pragma once

#include "runner/sandbox/layout.h"

/* Call it after adding the policy's entries and the grants, which may show some of /etc already. */
void etc_plan(struct layout *layout);
