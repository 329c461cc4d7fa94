/* log.h - the daemon's log: timestamped lines on stderr, for failures that have no caller.
 *
 * Any thread may call. Lines are made safe for a terminal, and past ten in a second they are
 * dropped, so that a job can't fill the disk by failing in a loop.
 */
#pragma once

#include "fs/base/macros.h"

void log_line(const char *format, ...) PRINTF_LIKE(1, 2);
