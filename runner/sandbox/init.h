/* init.h - pid 1 of a sandbox: starts the command, signals it and reaps what it leaves.
 *
 * Init is confined exactly as the job is. The job can't signal it, since the kernel drops what a
 * pid 1 has no handler for, nor trace it, since it isn't dumpable. When it ends, the kernel kills
 * every other process of the sandbox.
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/sandbox/sandbox.h"

struct init {
	struct wire *daemon;
	const struct sandbox_spec *spec;
	int child_ended; /* a signalfd */
	pid_t command;   /* 0 while none runs */
};

/* `daemon` and `spec` are borrowed for good. */
MUST_CHECK int init_prepare(struct init *init, struct wire *daemon, const struct sandbox_spec *spec,
                            struct error *err);

/* Returns when the daemon has gone. */
void init_serve(struct init *init);
