/* fetch.h - a file of the sandbox, read with the job's rights and passed to the daemon in a pipe.
 *
 * The daemon can't be given the file itself, which may lie on its own mount or on one that hangs.
 * The pipe carries an int64_t, the size or a negative errno, and then at most that many bytes.
 */
#pragma once

#include "fs/base/error.h"

/* In init: leaves the work to a child, so it never waits. */
void fetch_start(const char *path, int pipe);

/* In the daemon: takes the size off the pipe, waiting until a steady deadline. */
MUST_CHECK int fetch_await(int pipe, int64_t deadline, uint64_t *out_size, struct error *err);
