/* confine.h - confines a program that hands a job's bytes to a library, which they might exploit.
 *
 * Locking: call these before the process has a second thread.
 */
#pragma once

#include <sys/stat.h>

#include "fs/base/error.h"

/* Drops root. From here on the process can only compute, allocate `memory` more bytes, and use the
 * descriptors that it has. Leave by _exit() afterwards, since exit handlers may need more. */
MUST_CHECK int confine(uint64_t memory, struct error *err);

/* Has the process killed once it has used `seconds` more of CPU time, however busy the machine
 * is. */
void confine_cpu_time(unsigned seconds);

/* As fstat(), which libc does by a call that a confined process may not make. */
int confine_fstat(int fd, struct stat *out_status);

/* As confine(), and the process is also killed when the thread that started it ends, as by Ctrl-C.
 */
MUST_CHECK int confine_to_parent_lifetime(uint64_t memory, struct error *err);

/* For a program started by child_start_with_handshake(). Calls confine_to_parent_lifetime(), and
 * reports that the program is ready, or reports why not and exits. */
void confine_and_report_ready(uint64_t memory);
