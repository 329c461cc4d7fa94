/* confine.h - for a program that gives a job's bytes to a library that might be led astray. */
#pragma once

#include "fs/base/error.h"

/* Leaves root, and from here on can only compute, take `memory` more bytes, and use the descriptors
 * that it has. Leave by _exit() afterwards, since what runs at exit may need more. */
MUST_CHECK int confine(uint64_t memory, struct error *err);

/* Has the process killed once it has computed for that much longer, however busy the machine is. */
void confine_cpu_time(unsigned seconds);

/* For child_start_with_handshake(): as confine(), and the process is killed when the thread that
 * started it ends, as by Ctrl-C. Says that the program can work, or says why not and exits. */
void confine_and_report_ready(uint64_t memory);
