/* copy.h - the writable copies that a job starts with.
 *
 * No one process has the rights for both ends. A reader with the caller's walks the sources on the
 * host (copy_reader.h), and init, with the job's, writes what it is sent.
 *
 * Ownership: copies_start() fills a zeroed `copies`, and copies_make() ends it.
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/sandbox/layout.h"

struct copies {
	bool started;
	struct wire reader;
	int lifeline; /* the reader is killed when this is closed */
};

/* In the builder, while it still has the daemon's rights. */
MUST_CHECK int copies_start(struct copies *copies, const struct layout *layout, struct error *err);

/* In init, inside the sandbox's root and without privileges, but before Landlock. It takes as long
 * as the sources are large. */
MUST_CHECK int copies_make(struct copies *copies, struct layout *layout, struct error *err);
