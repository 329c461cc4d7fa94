/* user.h - whom a call in a sandbox is for, and what its paths mean. */
#pragma once

#include "fs/base/buffer.h"
#include "runner/job/files/sandbox_path.h"
#include "runner/api/http/call.h"

struct guest {
	const char *name, *home;
	bool is_root;
};

/* From Basic authorization or ?username=, and by default `user`. An unknown one is a 401. */
MUST_CHECK int guest_of(struct call *call, const struct guest **out_guest, struct error *err);

/* Makes an absolute path with no "." or "..", in an empty buffer. A relative one and "~" start at
 * the guest's home, which is also what NULL stands for. */
MUST_CHECK int guest_resolve(const struct guest *guest, const char *path, struct buffer *out,
                             struct error *err);

/* Both of those, for a place in the call's sandbox. */
struct whereabouts {
	const struct guest *guest;
	struct spot spot;
	struct buffer path; /* the spot's */
};

#define AUTO_WHEREABOUTS CLEANUP(whereabouts_free)

/* Start with a zeroed one, and free it after a failure too. */
MUST_CHECK int whereabouts_find(struct call *call, const char *path, struct whereabouts *where,
                                struct error *err);
void whereabouts_free(struct whereabouts *where);
