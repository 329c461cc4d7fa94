/* command_tag.h - which command a process descends from.
 *
 * Sessions and parents are a process's to change, and a cgroup isn't always to be had. So each
 * process carries its command's number as its RLIMIT_LOCKS, which Linux has ignored since 2.4.25:
 * fork and exec pass it on, seccomp keeps it from changing, and anyone may read it in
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
#define COMMAND_TAG_ANY 0           /* stands for any command's */

/* Marks this process, for seccomp_filter_protect_tag() to make it last. -1 and errno on failure. */
MUST_CHECK int command_tag_set(uint32_t number);

/* Of a process or a thread; 0 if it has none, or is gone. */
uint32_t command_tag_get(pid_t pid);

struct command_tag_walk {
	uint32_t number;
	/* `process` is its directory, which serves as a pidfd: so a signal reaches the process
	 * that was read. */
	void (*visit)(void *context, int process, pid_t pid);
	void *context;
};

/* Goes once through a sandbox's /proc, to each process with that mark. Returns how many it found,
 * zombies included, or a negative errno. One that is forked meanwhile may be missed. */
int command_tag_walk(int proc, const struct command_tag_walk *walk);

/* The same, and kills them. */
int command_tag_kill(int proc, uint32_t number);
