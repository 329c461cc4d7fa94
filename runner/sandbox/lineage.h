/* lineage.h - which programs a process of the sandbox runs and descends from, as init sees them. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

/* The process that a thread belongs to; 0 if it is gone. `proc` is the sandbox's /proc. */
pid_t lineage_process(int proc, pid_t thread);

/* The `programs` of handoff.h, where `binaries` has the literal paths and may be
 * NULL. A process that isn't dumpable is left out. NULL for no memory. */
json_t *lineage_programs(int proc, pid_t thread, char *const *binaries);
