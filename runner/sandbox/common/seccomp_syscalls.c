/* seccomp_syscalls.c - the lists of allowed and denied system calls (see seccomp_filter.h). */
#include "runner/sandbox/common/seccomp_filter.h"

/* Left out on purpose, so that libraries fall back on older calls: clone3, whose flags lie in
 * memory where no filter can read them, and io_uring, whose operations bypass the filter. */
const char seccomp_syscalls_allowed[] =
	/* Descriptors */
	"read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close "
	"close_range dup dup2 dup3 fcntl flock ioctl pipe pipe2 sendfile splice tee vmsplice "
	"copy_file_range fsync fdatasync sync syncfs sync_file_range fadvise64 readahead fallocate "
	"ftruncate cachestat io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents "
	/* Files */
	"open openat openat2 creat truncate stat lstat fstat newfstatat statx statfs fstatfs "
	"access faccessat faccessat2 getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir "
	"mknod mknodat link linkat symlink symlinkat readlink readlinkat unlink unlinkat rename "
	"renameat renameat2 chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat umask "
	"utime utimes futimesat utimensat getxattr lgetxattr fgetxattr setxattr lsetxattr "
	"fsetxattr listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr "
	/* Waiting */
	"poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
	"epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch "
	"inotify_rm_watch futex futex_waitv futex_wait futex_wake futex_requeue "
	/* Memory */
	"brk mmap munmap mremap mprotect msync madvise mincore mlock mlock2 munlock mlockall "
	"munlockall mseal memfd_create membarrier pkey_alloc pkey_free pkey_mprotect "
	"map_shadow_stack get_mempolicy set_mempolicy mbind "
	/* Processes and threads */
	"clone fork vfork unshare execve execveat exit exit_group wait4 waitid getpid getppid "
	"gettid getpgid getpgrp setpgid getsid setsid pidfd_open pidfd_send_signal prctl "
	"arch_prctl personality set_tid_address set_robust_list get_robust_list rseq getrlimit "
	"setrlimit prlimit64 getrusage times "
	/* Debuggers and sanitizers, which reach only the job's own processes */
	"ptrace process_vm_readv process_vm_writev "
	/* Init alone: see seccomp_filter_load_for_command() */
	"pidfd_getfd "
	/* Scheduling */
	"sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
	"sched_getscheduler sched_setscheduler sched_getattr sched_setattr sched_get_priority_max "
	"sched_get_priority_min sched_rr_get_interval getpriority setpriority ioprio_get "
	"ioprio_set getcpu "
	/* Identity, among the sandbox's own ids */
	"getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid "
	"setfsuid setgid setregid setresgid setfsgid setgroups capget capset "
	/* Signals */
	"kill tkill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend "
	"rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd signalfd4 pause "
	"restart_syscall "
	/* Time */
	"time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer "
	"setitimer timer_create timer_delete timer_gettime timer_settime timer_getoverrun "
	"timerfd_create timerfd_gettime timerfd_settime "
	/* Sockets */
	"socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername "
	"getsockopt setsockopt sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg "
	/* IPC, within the sandbox's own namespace */
	"shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl "
	"mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr "
	/* The machine */
	"uname sysinfo getrandom "
	/* Programs that confine themselves further */
	"seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self";

const char seccomp_syscalls_denied[] =
	"mount umount2 pivot_root chroot open_tree move_mount mount_setattr fsopen fsconfig "
	"fsmount fspick open_by_handle_at add_key request_key keyctl bpf perf_event_open "
	"userfaultfd fanotify_init syslog sethostname setdomainname settimeofday clock_settime "
	"init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff "
	"acct setns";

const char seccomp_syscalls_faked[] =
	"chown fchown lchown fchownat setuid setreuid setresuid setgid setregid setresgid "
	"setgroups capset";
