/* remount.h - mounting a grant afresh in a running sandbox, where a stale name is pinned in it.
 *
 * The launcher forks a process for this before a command starts beside others, and the command
 * waits for that process to end. Usually it finds nothing stale (pinned.h) and changes nothing.
 *
 * 1. A grant is opened, checked, isolated and masked by the code, and with the rights, that built
 *    the sandbox. So the new mount shows what a new job with the same spec would see.
 * 2. The new tree is complete, with its masks, before it is attached in the sandbox.
 * 3. It is mounted on top of the old one, which stays: Landlock would deny every access to a
 *    process whose working directory was in a detached mount.
 * 4. The process is outside the sandbox's pid namespace and cgroup, so the job can't reach it.
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/sandbox/common/spec.h"

/* In a fork of the launcher. `fds` are in the order of enum remount_fd (protocol.h). */
_Noreturn void remount_run(struct job_user user, const struct wire_fds *fds);
