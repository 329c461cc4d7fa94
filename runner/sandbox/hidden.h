/* hidden.h - the host paths that no job may see, whatever is granted.
 *
 * They are the store (with the control socket), under every name that a bind mount gives it; every
 * jobfs mount, of any daemon; and the host's /proc. Paths given here are canonical.
 *
 * Ownership: start a list zeroed, and end it with hidden_free().
 */
#pragma once

#include "runner/sandbox/layout.h"

struct hidden {
	const char *mount;
	struct buffer places;
};

MUST_CHECK int hidden_find(struct hidden *hidden, const struct sandbox_spec *spec,
                           struct error *err);
void hidden_free(struct hidden *hidden);

/* Refuses an entry whose source, found at `path`, may not be shown. Otherwise it fills the
 * entry's `masks` with what is hidden below it. A refusal's text doesn't name the entry. */
MUST_CHECK int hidden_check(const struct hidden *hidden, struct entry *entry, const char *path,
                            struct error *err);
