/* command.h - starting a job's command, in a state that owes nothing to the daemon's. */
#pragma once

#include "runner/sandbox/sandbox.h"

/* Forks it as the leader of a new session. A failure after the fork is the command's own: it says
 * why on its stderr and exits with 126 or 127. */
MUST_CHECK int command_spawn(const struct sandbox_spec *spec, const struct sandbox_command *command,
                             pid_t *out_pid, struct error *err);
