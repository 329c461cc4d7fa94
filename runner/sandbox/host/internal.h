/* internal.h - the daemon's side of a sandbox: channel.c speaks to it, lifetime.c makes and ends
 * it, and sandbox.c runs its commands.
 *
 * 1. Only the sandbox's own thread receives. Any may send, holding `sending`.
 * 2. The descriptors and the cgroup don't change between sandbox_create() and sandbox_destroy().
 * 3. Nothing waits for init without a deadline, since a job can keep it from a CPU.
 */
#pragma once

#include <pthread.h>

#include "runner/sandbox/cgroup.h"
#include "runner/sandbox/protocol.h"
#include "runner/sandbox/sandbox.h"

struct sandbox {
	struct wire wire;
	pthread_mutex_t sending;
	char job_id[ID_MAX + 1];
	struct job_user user;
	struct cgroup cgroup;
	int process;                /* a pidfd: the builder's, and then init's */
	int proc;                   /* its /proc */
	int terminals;              /* its /dev/pts */
	struct buffer overlays;     /* of int: their contexts (overlay.h) */
	pthread_mutex_t refreshing; /* serializes overlay_refresh() */
	_Atomic int64_t refreshed_at;
	char **warnings;
	uint64_t pid_namespace;
	json_int_t ping_serial;

	/* Of the processes that init has reaped, which is all there is without a cgroup. */
	_Atomic int64_t reaped_cpu_time;
	_Atomic uint64_t reaped_peak_memory;

	bool others_alive; /* at the last exit */
	size_t running;    /* commands whose exit the caller has yet to take */
	size_t exit_count;
	struct sandbox_exit exits[SANDBOX_COMMANDS_MAX];
	size_t start_count;
	struct sandbox_start starts[SANDBOX_COMMANDS_MAX];
	struct buffer stopped; /* see pause.h */
};

/* Consumes `request`. A sandbox that can't be told, or was told half, is killed. */
int channel_send(struct sandbox *sandbox, json_t *request, const struct wire_fds *fds,
                 struct error *err);

/* Gives the next message, having kept what comes unasked: descriptors, exits and usage. */
MUST_CHECK int channel_receive(struct sandbox *sandbox, int64_t deadline, json_t **out_message,
                               struct error *err);

/* Gives the next message that is `event` or a report of failure, unless cancel_fd is readable. */
MUST_CHECK int channel_await(struct sandbox *sandbox, const char *event, int64_t deadline,
                             int cancel_fd, json_t **out_message, struct error *err);
