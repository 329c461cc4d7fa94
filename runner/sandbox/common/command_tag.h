/* command_tag.h - which command a process descends from.
 *
 * A process can change its session and its parent, and a cgroup isn't always available. So each
 * process carries its command's number as a tag in its RLIMIT_LOCKS, which Linux has ignored since
 * 2.4.25: fork and exec pass it on, seccomp keeps it from changing, and anyone may read it in
 * /proc/PID/limits, which takes no lock that a process holds while it waits for a file system.
 *
 * Locking: any thread may call.
 */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "fs/base/macros.h"

#define COMMAND_TAG_RESOURCE RLIMIT_LOCKS

#define COMMAND_TAG_INIT UINT32_MAX /* of init, and of what it forks for the daemon */
#define COMMAND_TAG_ANY 0           /* matches every command's tag */

/* Tags this process; seccomp_filter_load_for_command() then makes that permanent. -1 and errno on
 * failure. */
MUST_CHECK int command_tag_set(uint32_t number);

/* The tag of a process or a thread; 0 if it has none, or is gone. */
uint32_t command_tag_get(pid_t pid);

struct command_tag_walk {
	uint32_t number;
	/* `process` is the process's /proc directory, which serves as a pidfd: a signal sent
	 * through it can't reach another process that has reused the pid. */
	void (*visit)(void *context, int process, pid_t pid);
	void *context;
};

/* Visits each process in a sandbox's /proc that has the tag `number`, in one pass. Returns how many
 * it found, zombies included, or a negative errno. One that is forked meanwhile may be missed. */
int command_tag_walk(int proc, const struct command_tag_walk *walk);

/* As command_tag_walk(), and kills each process that it finds. */
int command_tag_kill(int proc, uint32_t number);
