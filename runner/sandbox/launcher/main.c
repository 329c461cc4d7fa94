/* main.c - jobfs-launcher: forks a builder for each sandbox, and cleans up after a dead daemon.
 *
 * 1. It has one thread, so its children may do anything after fork.
 * 2. It opens no path that a caller named and nothing on the mount, so it never blocks.
 * 3. It reads nothing of a job, so no sandbox inherits another's secrets.
 * 4. Builders and inits are its children and get SIGKILL when it ends, however it ends.
 */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "runner/sandbox/common/cgroup.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/protocol.h"
#include "runner/sandbox/launcher/fuse_abort.h"
#include "runner/sandbox/setup/builder.h"
#include "runner/sandbox/setup/etc_copy.h"
#include "runner/sandbox/setup/remount.h"
#include "runner/sandbox/setup/sources.h"

#define SWEEP_TIMEOUT (10 * SECOND)

struct launcher_server {
	struct wire daemon;
	pid_t daemon_pid;
	bool stop_requested; /* the daemon is stopping in good order */
	int daemon_death;    /* a signalfd */
	int abort_fd;
	struct etc_copy etc_copy;
	struct launcher_state launcher_state;
};

/* Learns of the daemon's death by PDEATHSIG. Neither an end of file nor a pidfd would do: both wait
 * for the daemon's last thread, which may be stuck until the FUSE connection is aborted. */
static int watch_daemon(struct launcher_server *server, struct error *err)
{
	/* Block every signal: a SIGTERM to all of jobfs is for the daemon, which stops things in
	 * order. */
	sigset_t all, death;
	sigfillset(&all);
	sigemptyset(&death);
	sigaddset(&death, SIGHUP);
	server->daemon_death = signalfd(-1, &death, SFD_CLOEXEC);
	if (server->daemon_death < 0 || sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGHUP) < 0)
		return error_set(err, errno, "watch the daemon");
	return 0;
}

static int prepare(struct launcher_server *server, struct error *err)
{
	umask(022);
	text_load_locale();
	(void)signal(SIGCHLD, SIG_IGN); /* has the kernel reap; the daemon watches by pidfd */
	server->launcher_state.launcher = pidfd_open(getpid(), 0);
	if (server->launcher_state.launcher < 0)
		return error_set(err, errno, "open a pidfd, which needs Linux 6.1 or later");
	int rc = watch_daemon(server, err);
	if (rc < 0)
		return rc;
	rc = identity_job_user(&server->launcher_state.user, err);
	if (rc < 0)
		return rc;
	etc_copy_refresh(&server->etc_copy, server->launcher_state.user);
	idmap_prepare(server->launcher_state.user);
	return seccomp_filter_compile(&server->launcher_state.filter, err);
}

static int reply(struct wire *wire, int rc, const struct error *err)
{
	return wire_send(wire, rc < 0 ? message_from_error(err) : json_object(), NULL, NULL);
}

static int serve_abort_mount(struct launcher_server *server, const json_t *request)
{
	close_fd(&server->abort_fd);
	struct error err;
	AUTO_FREE char *path = wire_to_bytes(json_object_get(request, "path"));
	int rc = path ? fuse_abort_open(path, &server->abort_fd, &err) : 0;
	return reply(&server->daemon, rc, &err);
}

/* In a child: closes what only the launcher itself may hold. */
static void close_server_fds(struct launcher_server *server)
{
	close_fd(&server->daemon.fd);
	close_fd(&server->daemon_death);
	close_fd(&server->abort_fd);
}

static int serve_remount(struct launcher_server *server, const struct wire_fds *fds)
{
	struct error err;
	pid_t pid = fork();
	if (pid == 0) {
		close_server_fds(server);
		remount_run(server->launcher_state.user, fds);
	}
	int rc = pid < 0 ? error_set(&err, errno, "fork a process to check the job's inputs") : 0;
	return reply(&server->daemon, rc, &err);
}

static int serve_create(struct launcher_server *server, struct wire_fds *cgroup_fds)
{
	AUTO_CLOSE int socket = cgroup_fds->fd[--cgroup_fds->count];
	int rc = reply(&server->daemon, 0, NULL);
	if (rc < 0)
		return rc;
	etc_copy_refresh(&server->etc_copy, server->launcher_state.user);
	pid_t pid = cgroup_fork(cgroup_fds);
	if (pid == 0) {
		close_server_fds(server);
		builder_run(&server->launcher_state, socket, cgroup_fds);
	}
	if (pid < 0) {
		struct error err;
		rc = error_set(&err, errno, "fork a process for the sandbox");
		reply(&(struct wire){ .fd = socket }, rc, &err);
	}
	return 0;
}

/* Fails only when the daemon is gone, or going. */
static int serve_one(struct launcher_server *server)
{
	struct pollfd waits[] = {
		{ .fd = server->daemon_death, .events = POLLIN },
		{ .fd = server->daemon.fd, .events = POLLIN },
	};
	if (!wire_has_message(&server->daemon))
		poll(waits, ARRAY_SIZE(waits), -1);
	if (waits[0].revents)
		return -ESRCH;

	AUTO_JSON json_t *request = NULL;
	CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
	int rc = wire_receive(&server->daemon, 0, &request, &fds, NULL);
	if (rc < 0)
		return rc == -ETIMEDOUT ? 0 : rc;

	const char *op = json_get_text_or_empty(request, "op");
	if (strcmp(op, "abort_mount") == 0)
		return serve_abort_mount(server, request);
	if (strcmp(op, "create") == 0 && fds.count > 0)
		return serve_create(server, &fds);
	if (strcmp(op, "remount") == 0 && fds.count == REMOUNT_FD_COUNT)
		return serve_remount(server, &fds);
	server->stop_requested = strcmp(op, "stop") == 0;
	return server->stop_requested ? -ESHUTDOWN : -EBADMSG;
}

/* Removes a dead daemon's cgroups. The sandboxes end only when this process does, so any cgroups
 * that are still in use are left to a child that outlives it. */
static void sweep_later(pid_t daemon)
{
	if (cgroup_root_sweep(daemon) || fork() != 0)
		return;
	close_range(LAUNCHER_FD, ~0U, 0);
	for (int64_t deadline = clock_steady() + SWEEP_TIMEOUT;
	     !cgroup_root_sweep(daemon) && clock_steady() < deadline;)
		usleep(20000);
	_exit(0);
}

int main(void)
{
	struct stat socket;
	if (fstat(LAUNCHER_FD, &socket) < 0 || !S_ISSOCK(socket.st_mode)) {
		(void)fputs(LAUNCHER_PROGRAM ": only jobfsd starts this; see 'jobfs --help'\n",
		            stderr);
		return 2;
	}

	struct launcher_server server = {
		.daemon = { LAUNCHER_FD, .accepts_fds = true },
		.daemon_pid = getppid(),
		.abort_fd = -1,
		.etc_copy.socket = -1,
		.launcher_state.etc_copy = &server.etc_copy,
	};
	struct error err;
	int rc = prepare(&server, &err);
	if (reply(&server.daemon, rc, &err) == 0 && rc == 0)
		while (serve_one(&server) == 0)
			continue;

	if (!server.stop_requested && server.abort_fd >= 0)
		fuse_abort_trigger(server.abort_fd);
	if (!server.stop_requested && rc == 0)
		sweep_later(server.daemon_pid);
	seccomp_filter_free(&server.launcher_state.filter);
	wire_free(&server.daemon);
	return rc < 0;
}
