#include "runner/sandbox/init/seccomp_notify.h"

#include <linux/filter.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Passed as a fourth argument, which none of the calls has, this skips the notification. It is no
 * secret: a job that passes it only connects within its own namespace, or learns the machine's
 * size. Its halves are equal, since BPF reads one at a time. */
#define BYPASS 0x6a6f62666a6f6266UL

/* Since Linux 6.6. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

/* The other BPF programs check the architecture. WAIT_KILLABLE_RECV keeps signals from interrupting
 * a call that init has received, which would otherwise be made twice. SYNC_WAKE_UP shortens the
 * time until then, by running init on the caller's CPU. */
int seccomp_notify_load(unsigned calls, int *out_listener, struct error *err)
{
	uint32_t first = calls & SECCOMP_NOTIFY_CONNECT ? SYS_connect : SYS_sysinfo;
	uint32_t second = calls & SECCOMP_NOTIFY_SYSINFO ? SYS_sysinfo : SYS_connect;
	struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, second, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)BYPASS, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
	                  SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
	                  &(struct sock_fprog){ ARRAY_SIZE(program), program });
	if (fd < 0 && errno == EBUSY)
		return error_msg(
			err, EBUSY,
			"a job's network needs seccomp's notifications, which the container "
			"that jobfs runs in has taken: turn off its interception of system calls");
	if (fd < 0)
		return error_set(err, errno, "load the seccomp filter for notifications");
	ioctl((int)fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
	*out_listener = (int)fd;
	return 0;
}

long seccomp_notify_bypass(long number, uintptr_t first, uintptr_t second, uintptr_t third)
{
	return syscall(number, first, second, third, BYPASS);
}

bool seccomp_notify_receive(int listener, struct notified_call *out_call)
{
	*out_call = (struct notified_call){ listener };
	return ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &out_call->request) == 0;
}

void seccomp_notify_answer(const struct notified_call *call, int64_t result)
{
	struct seccomp_notif_resp answer = { .id = call->request.id };
	if (result == SECCOMP_NOTIFY_CONTINUE)
		answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	else if (result < 0)
		answer.error = (int)result;
	else
		answer.val = result;
	ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

bool seccomp_notify_is_waiting(const struct notified_call *call)
{
	return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->request.id) == 0;
}

static struct iovec in_caller(const struct notified_call *call, int argument, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
	return (struct iovec){ (void *)(uintptr_t)call->request.data.args[argument], size };
}

bool seccomp_notify_read(const struct notified_call *call, int argument, void *bytes, size_t size)
{
	struct iovec ours = { bytes, size }, theirs = in_caller(call, argument, size);
	return process_vm_readv((pid_t)call->request.pid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

bool seccomp_notify_write(const struct notified_call *call, int argument, void *bytes, size_t size)
{
	struct iovec ours = { bytes, size }, theirs = in_caller(call, argument, size);
	return seccomp_notify_is_waiting(call) &&
	       process_vm_writev((pid_t)call->request.pid, &ours, 1, &theirs, 1, 0) ==
	               (ssize_t)size;
}
