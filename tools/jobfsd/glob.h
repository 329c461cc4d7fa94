/* glob.h - the patterns of `export --include`, which are much like those of a .gitignore. */
#pragma once

#include <stdbool.h>

/* Whether the glob matches `path`, which is relative to the artifacts, or a directory above it.
 * A glob that has no slash, but for one at its end, matches at any depth. */
bool glob_covers(const char *glob, const char *path);
