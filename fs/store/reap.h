/* reap.h - deleting the lists and chunks that nothing refers to. On the committer's thread. */
#pragma once

#include "fs/store/store.h"

/* Where a pass has got to. Zeroed at first. */
struct reaper {
	int64_t after_list, after_chunk;
	bool deleted; /* in this pass, which may have left more rows unused */
};

/* One short transaction. Returns 1 if there is more to do, 0 if not. */
MUST_CHECK int reap_some(struct store *store, struct reaper *reaper, struct error *err);
