/* output_dir.h - new files in a directory, which stay only if all of them were written.
 *
 * No file is replaced. One that is there already with the same bytes counts as written, so a
 * command can be repeated.
 *
 * Ownership: start one as OUTPUT_DIR_INIT. output_dir_close() removes what it made, unless `keep`
 * is set.
 */
#pragma once

#include "tools/jobfs/client/atomic_file.h"

struct output_dir {
	const char *path;
	int dir;
	struct buffer created_names; /* paths relative to `dir`, each with its NUL */
	bool created_dir, keep;
};

#define OUTPUT_DIR_INIT ((struct output_dir){ .dir = -1 })

/* Opens the directory, creating it if it is missing. Borrows `path`. */
MUST_CHECK int output_dir_open(struct output_dir *output_dir, const char *path, struct error *err);
void output_dir_close(struct output_dir *output_dir);

typedef int output_dir_write_fn(void *context, int fd, struct error *err);

/* Creates a file, which `fill` writes. `name` may be in one subdirectory, which is created.
 * Symlinks are never followed. */
MUST_CHECK int output_dir_add(struct output_dir *output_dir, const char *name,
                              output_dir_write_fn *fill, void *context, struct error *err);
