/* seccomp_notify.h - having init answer some of a job's system calls, as in seccomp_unotify(2).
 *
 * A process can be under only one such filter. Once the job has network, init is under one too, and
 * would wait for itself if it made one of its calls without seccomp_notify_bypass(). So it must not
 * call qsort() or sysconf(), which use sysinfo().
 */
#pragma once

#include <linux/seccomp.h>

#include "fs/base/error.h"

/* A result besides a value and -errno: the job makes the call itself. */
#define SECCOMP_NOTIFY_CONTINUE INT64_MAX

/* What a filter catches. */
enum seccomp_notify_calls {
	SECCOMP_NOTIFY_CONNECT = 1 << 0,
	SECCOMP_NOTIFY_SYSINFO = 1 << 1,
};

/* A call that waits for its answer. */
struct notified_call {
	int listener;
	struct seccomp_notif request;
};

/* Loads the filter for this process and its future children, and gives its listener. */
MUST_CHECK int seccomp_notify_load(unsigned calls, int *out_listener, struct error *err);

/* As syscall(), for one of the filter's calls. */
long seccomp_notify_bypass(long number, uintptr_t first, uintptr_t second, uintptr_t third);

/* Blocks unless poll() has found the listener readable. False if the caller has gone since. */
bool seccomp_notify_receive(int listener, struct notified_call *out_call);
void seccomp_notify_answer(const struct notified_call *call, int64_t result);

/* If the caller is still waiting, its pid has meant the same process throughout. */
bool seccomp_notify_is_waiting(const struct notified_call *call);

/* These copy from and to where the call's argument of that index points. They fail for a bad
 * address, and for a caller that init may not trace. */
bool seccomp_notify_read(const struct notified_call *call, int argument, void *bytes, size_t size);
bool seccomp_notify_write(const struct notified_call *call, int argument, void *bytes, size_t size);
