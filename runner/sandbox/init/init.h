/* init.h - pid 1 of a sandbox: starts commands, signals and kills them, and reaps what they leave.
 *
 * Init is confined as the job is, but for what rights.h lets it keep. Not even the job's root can
 * signal it, since the kernel drops what a pid 1 has no handler for (connect_notify's SIGALRM
 * handler does nothing), nor trace it or reach its socket, since it isn't dumpable. It opens no
 * path that the job could make it wait for. It and its fileops processes run and load nothing from
 * the job's root, so they must call nothing that uses NSS, iconv, a time zone or another locale
 * than text.h's. When init ends, the kernel kills every other process of the sandbox.
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/sandbox/common/failure_causes.h"
#include "runner/sandbox/init/command_listeners.h"
#include "runner/sandbox/init/command_spawn.h"
#include "runner/sandbox/init/connect_notify.h"
#include "runner/sandbox/init/resource_view.h"

/* Initialize the first six fields, which init borrows for its lifetime; init_prepare() sets the
 * rest. */
struct init {
	struct wire *daemon;
	struct exec_context exec_context;
	int ca_stores;
	struct connect_notify *connect_notify;
	struct network_attempts *network_attempts;
	struct resource_view *resource_view;

	int child_ended; /* a signalfd */
	int proc;
	int notifications; /* the listener of seccomp_notify.h; -1 until the job has network */
	struct command_listeners command_listeners;
	struct buffer children; /* of struct init_child */
};

MUST_CHECK int init_prepare(struct init *init, struct error *err);

/* Returns when the daemon has gone. */
void init_serve(struct init *init);
