/* cleanup.h - resources that end with their scope.
 *
 * Initialise such a variable where it is declared. Cleanup preserves errno and ignores failure,
 * so a step whose failure matters (closing a written file, a commit) is an explicit call.
 */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/base/macros.h"

/* Closes *fd unless it is -1, and leaves -1 behind. */
static inline void close_fd(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline void cleanup_free(void *pointer)
{
	free(*(void **)pointer);
}

static inline void cleanup_fclose(FILE **file)
{
	int saved = errno;
	if (*file)
		(void)fclose(*file);
	errno = saved;
}

#define AUTO_CLOSE CLEANUP(close_fd)
#define AUTO_FREE CLEANUP(cleanup_free)
#define AUTO_FCLOSE CLEANUP(cleanup_fclose)

/* take_fd() and TAKE() move ownership out of a variable, so that its cleanup has nothing to do. */
static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

#define TAKE(pointer)                                                                              \
	({                                                                                         \
		__typeof__(pointer) taken_ = pointer;                                              \
		(pointer) = NULL;                                                                  \
		taken_;                                                                            \
	})
