/* spawn.c - starts jobfsd as a detached process, and waits until it is ready. See connect.h. */
#include "tools/jobfs/client/connect.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/path.h"
#include "fs/base/wire.h"
#include "runner/api/control/protocol.h"

/* Drops what the daemon inherited from this command, which it outlives: an inherited pipe would
 * never reach its end, and the working directory could never be unmounted. *ready_fd stays valid
 * throughout. */
static int detach(int lock_fd, int *ready_fd, struct error *err)
{
	/* Move both descriptors up first, since each may have the number that the other needs. */
	int lock = fcntl(lock_fd, F_DUPFD, DAEMON_READY_FD + 1);
	int ready = fcntl(*ready_fd, F_DUPFD, DAEMON_READY_FD + 1);
	int null = open("/dev/null", O_RDWR);
	if (lock < 0 || ready < 0 || null < 0)
		return error_set(err, errno, "prepare its descriptors");
	*ready_fd = ready;
	const int sources[] = {
		null, null, null, [DAEMON_LOCK_FD] = lock, [DAEMON_READY_FD] = ready,
	};
	for (int fd = 0; fd <= DAEMON_READY_FD; fd++)
		if (dup2(sources[fd], fd) < 0)
			return error_set(err, errno, "prepare its descriptors");
	*ready_fd = DAEMON_READY_FD;
	closefrom(DAEMON_READY_FD + 1);

	if (setsid() < 0 || chdir("/") < 0)
		return error_set(err, errno, "detach it");
	umask(022);
	for (int number = 1; number < NSIG; number++)
		(void)signal(number, SIG_DFL);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	return 0;
}

/* Lifts the resource limits as far as this user may, so that the first client's limits don't bind
 * the store and every later job. Fails if a limit on file size or CPU time stays, since either
 * would eventually kill the daemon. */
static int lift_limits(struct error *err)
{
	static const struct {
		int resource;
		const char *fatal_flag; /* the limit's ulimit flag, if it would kill the daemon */
	} limits[] = {
		{ RLIMIT_FSIZE, "-f" }, { RLIMIT_CPU, "-t" }, { RLIMIT_AS }, { RLIMIT_DATA }
	};
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
		if (setrlimit(limits[i].resource, &limit) == 0)
			continue;
		if (limits[i].fatal_flag)
			return error_msg(err, EPERM,
			                 "it would keep this shell's `ulimit %s`: run "
			                 "`jobfs status` first in a shell without that, or run "
			                 "jobfsd yourself",
			                 limits[i].fatal_flag);
		if (getrlimit(limits[i].resource, &limit) == 0)
			setrlimit(limits[i].resource,
			          &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	}
	cpu_set_t all;
	memset(&all, 0xff, sizeof(all));
	sched_setaffinity(0, sizeof(all), &all);
	setpriority(PRIO_PROCESS, 0, 0);
	return 0;
}

/* Forks once more, so that the daemon is no descendant of ours for a supervisor to kill with us.
 * Returns only in a process that has nothing left to do but report. */
static int exec_daemon(const char *store_path, int lock_fd, int *ready_fd, struct error *err)
{
	pid_t pid = fork();
	if (pid != 0)
		return pid < 0 ? error_set(err, errno, "fork") : 0;

	AUTO_FREE char *program = NULL;
	int rc = path_of_program("jobfsd", &program, err);
	if (rc < 0)
		return rc;
	rc = detach(lock_fd, ready_fd, err) ?: lift_limits(err);
	if (rc < 0)
		return rc;
	execl(program, program, "--store", store_path, "--on-demand", NULL);
	return error_set(err, errno, "run '%s'", program);
}

static _Noreturn void run_child(const char *store_path, int lock_fd, int ready_fd)
{
	struct error err;
	if (exec_daemon(store_path, lock_fd, &ready_fd, &err) == 0)
		_exit(EXIT_SUCCESS);
	error_prepend(&err, "start the daemon");
	struct wire ready = { .fd = ready_fd };
	_exit(-wire_send(&ready, json_pack("{s:o}", "error", wire_from_error(&err)), NULL, NULL));
}

/* Waits without a timeout, since recovering a large store after a crash can take any time. */
static int await_ready(const char *store_path, int ready_fd, struct error *err)
{
	CLEANUP(wire_free) struct wire wire = { .fd = ready_fd };
	AUTO_JSON json_t *message = NULL;
	int rc = wire_receive(&wire, NEVER, &message, NULL, err);
	if (rc == -ECONNRESET)
		return error_msg(err, EIO, "the daemon ended while it was starting: see '%s/%s'",
		                 store_path, DAEMON_LOG);
	if (rc < 0)
		return error_wrap(err, rc, "wait for the daemon");
	const json_t *failure = json_object_get(message, "error");
	return failure ? wire_to_error(failure, err) : 0;
}

int connect_spawn_daemon(const char *store_path, int lock_fd, struct error *err)
{
	AUTO_CLOSE int lock = lock_fd;
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, errno, "start the daemon: make a socket");
	AUTO_CLOSE int ours = pair[0], theirs = pair[1];

	pid_t child = fork();
	if (child < 0)
		return error_set(err, errno, "start the daemon: fork");
	if (child == 0)
		run_child(store_path, lock, theirs);
	close_fd(&lock);
	close_fd(&theirs);
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	return await_ready(store_path, ours, err);
}
