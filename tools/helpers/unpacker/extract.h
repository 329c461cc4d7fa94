/* extract.h - a hostile tarball into an empty directory.
 *
 * 1. Nothing is written outside that directory: no path has "..", and no link is followed.
 * 2. It gets only directories, files and links, all the daemon's own, which everyone may read and
 *    nobody else write. So a job sees the same under root as rootless.
 * 3. An entry is counted against the limits before any of it is written.
 */
#pragma once

#include "fs/base/error.h"

/* Leaves what it has written if it fails. */
MUST_CHECK int extract(int tarball, int root, struct error *err);
