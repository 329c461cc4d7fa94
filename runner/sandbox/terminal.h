/* terminal.h - a new terminal among a sandbox's own, so that no job holds one of the host's. */
#pragma once

#include "runner/sandbox/launcher.h"

/* `devpts` is the sandbox's /dev/pts. The caller closes both ends. */
MUST_CHECK int terminal_open(int devpts, struct job_user owner, uint16_t rows, uint16_t columns,
                             int *out_master, int *out_slave, struct error *err);
