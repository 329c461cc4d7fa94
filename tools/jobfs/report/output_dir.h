/* output_dir.h - new files in a directory, which stay only if all of them were written.
 *
 * No file is replaced. One that is there already with the same bytes counts as written, so a
 * command can be repeated.
 *
 * Ownership: start one as NO_BUNDLE. bundle_close() removes what it made, unless `keep` is set.
 */
#pragma once

#include "tools/jobfs/client/atomic_file.h"

struct bundle {
	const char *path;
	int dir;
	struct buffer made; /* names from `dir`, each with its NUL */
	bool made_dir, keep;
};

#define NO_BUNDLE ((struct bundle){ .dir = -1 })

/* Makes the directory if it is missing. It borrows the path. */
MUST_CHECK int bundle_open(struct bundle *bundle, const char *path, struct error *err);
void bundle_close(struct bundle *bundle);

typedef int bundle_filler(void *context, int fd, struct error *err);

/* `name` may lie one directory down, which is made. A link is never followed. */
MUST_CHECK int bundle_add(struct bundle *bundle, const char *name, bundle_filler *fill,
                          void *context, struct error *err);
