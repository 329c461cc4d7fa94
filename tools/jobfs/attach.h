/* attendance.h - standing in for a command that runs in a job: its streams, signals and status. */
#pragma once

#include "tools/jobfs/command.h"

/* Sends a `run` or an `exec`, which it consumes, with `argv` as its command. Returns the exit
 * status for a command's `run`. If that is 0 for a detached command, out_result has the result. */
MUST_CHECK int attend_command(const struct invocation *call, json_t *request, char **argv,
                              json_t **out_result, struct error *err);
