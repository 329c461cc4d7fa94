#include "runner/sandbox/host/launcher_client.h"

#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/host/internal.h"

/* The launcher never waits for anything, so only a machine in deep trouble takes this long. */
#define ANSWER_TIMEOUT (30 * SECOND)

struct launcher {
	char *program;
	struct job_user user;
	struct cgroup_root cgroup_root;

	MUTEX(RANK_LAUNCHER) mutex; /* guards the rest */
	struct wire wire; /* its fd is -1 while there is no process, and so no parent thread */
	pthread_t parent;
	pid_t pid;
	char *mount;
};

struct spawn_request {
	const char *program;
	int socket;
	sem_t done; /* posted once the rest is set */
	int code;   /* an errno */
	pid_t pid;
};

static int arrange_descriptors(posix_spawn_file_actions_t *actions, int socket)
{
	int code = posix_spawn_file_actions_adddup2(actions, socket, LAUNCHER_FD);
	for (int fd = 0; code == 0 && fd < LAUNCHER_FD; fd++)
		code = posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);
	if (code == 0)
		code = posix_spawn_file_actions_addclosefrom_np(actions, LAUNCHER_FD + 1);
	return code ? code : posix_spawn_file_actions_addchdir_np(actions, "/");
}

static int spawn(const char *program, int socket, pid_t *out_pid)
{
	/* In a session of its own, it survives a signal to the daemon's whole group. */
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);

	int code = arrange_descriptors(&actions, socket);
	if (code == 0)
		code = posix_spawn(out_pid, program, &actions, &attributes,
		                   (char *[]){ LAUNCHER_PROGRAM, NULL }, (char *[]){ NULL });
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return code;
}

/* The launcher learns of the daemon's death by PDEATHSIG, which the kernel sends when the
 * *thread* that spawned it ends. So it gets a thread that lives exactly as long as it does. */
static void *run_parent_thread(void *argument)
{
	struct spawn_request *request = argument;
	pid_t pid = 0;
	int code = spawn(request->program, request->socket, &pid);
	request->code = code;
	request->pid = pid;
	sem_post(&request->done);
	if (code == 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return NULL;
}

static int start_parent_thread(pthread_t *out_thread, struct spawn_request *request)
{
	/* This thread must not receive the daemon's signals. */
	sigset_t all;
	sigfillset(&all);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	int code = pthread_attr_setsigmask_np(&attributes, &all);
	if (code == 0)
		code = pthread_create(out_thread, &attributes, run_parent_thread, request);
	pthread_attr_destroy(&attributes);
	return code;
}

static void end_process(struct launcher *launcher)
{
	if (launcher->wire.fd < 0)
		return;
	shutdown(launcher->wire.fd, SHUT_RDWR);
	pthread_join(launcher->parent, NULL);
	close_fd(&launcher->wire.fd);
	wire_free(&launcher->wire);
}

static int await_answer(struct launcher *launcher, struct error *err)
{
	AUTO_JSON json_t *answer = NULL;
	int rc = wire_receive(&launcher->wire, clock_steady() + ANSWER_TIMEOUT, &answer, NULL, err);
	if (rc == -ETIMEDOUT) /* its socket is open, so the pid is still its own */
		kill(launcher->pid, SIGKILL);
	if (rc < 0) {
		/* A late answer would be mistaken for that of the next request. */
		end_process(launcher);
		return error_wrap(err, rc, "wait for " LAUNCHER_PROGRAM);
	}
	return message_to_error(answer, err);
}

static int send_abort_mount(struct launcher *launcher, const char *path, struct error *err)
{
	json_t *request =
		path ? json_pack("{s:s, s:o}", "op", "abort_mount", "path", wire_from_bytes(path))
		     : json_pack("{s:s}", "op", "abort_mount");
	int rc = wire_send(&launcher->wire, request, NULL, err);
	if (rc < 0)
		return rc;

	struct error cause;
	rc = await_answer(launcher, &cause);
	if (rc == -EOPNOTSUPP) {
		/* Not fatal: jobs are as safe as ever, and a crash seldom needs the abort. */
		log_line("%s", cause.text);
		return 0;
	}
	return rc < 0 ? error_msg(err, cause.code, "%s", cause.text) : 0;
}

static int spawn_process(struct launcher *launcher, struct error *err)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, errno, "make a socket for " LAUNCHER_PROGRAM);
	AUTO_CLOSE int ours = pair[0];
	AUTO_CLOSE int theirs = pair[1];

	struct spawn_request request = { .program = launcher->program, .socket = theirs };
	sem_init(&request.done, 0, 0);
	int code = start_parent_thread(&launcher->parent, &request);
	if (code == 0) {
		TEMP_FAILURE_RETRY(sem_wait(&request.done));
		code = request.code;
		launcher->pid = request.pid;
		launcher->wire.fd = take_fd(&ours);
	}
	sem_destroy(&request.done);
	return code ? error_set(err, code, "start '%s'", launcher->program) : 0;
}

static bool process_alive(const struct launcher *launcher)
{
	struct pollfd hangup = { .fd = launcher->wire.fd, .events = POLLRDHUP };
	return hangup.fd >= 0 && poll(&hangup, 1, 0) <= 0;
}

static int start_process(struct launcher *launcher, struct error *err)
{
	int rc = spawn_process(launcher, err) ?: await_answer(launcher, err);
	if (rc < 0 || !launcher->mount)
		return rc;
	return send_abort_mount(launcher, launcher->mount, err);
}

static int ensure_process(struct launcher *launcher, struct error *err)
{
	if (process_alive(launcher))
		return 0;
	if (launcher->wire.fd >= 0)
		log_line(LAUNCHER_PROGRAM " has died, and its sandboxes with it; starting another");
	end_process(launcher);

	int rc = start_process(launcher, err);
	if (rc < 0)
		end_process(launcher);
	return rc;
}

static int prepare(struct launcher *launcher, struct error *err)
{
	cgroup_root_open(&launcher->cgroup_root);
	int rc = identity_job_user(&launcher->user, err);
	if (rc < 0)
		return rc;
	IGNORE_RESULT(identity_id_range(&launcher->cgroup_root, &launcher->user.id_range, NULL));
	rc = path_of_program(LAUNCHER_PROGRAM, &launcher->program, err);
	return rc ?: ensure_process(launcher, err);
}

int launcher_start(struct launcher **out_launcher, struct error *err)
{
	struct launcher *launcher = malloc(sizeof(*launcher));
	if (!launcher)
		return error_oom(err);
	*launcher = (struct launcher){ .wire.fd = -1 };
	int rc = prepare(launcher, err);
	if (rc < 0) {
		launcher_stop(launcher);
		return rc;
	}
	*out_launcher = launcher;
	return 0;
}

void launcher_stop(struct launcher *launcher)
{
	if (!launcher)
		return;
	/* To the launcher, a closed socket looks like a crash. */
	if (process_alive(launcher))
		IGNORE_RESULT(
			wire_send(&launcher->wire, json_pack("{s:s}", "op", "stop"), NULL, NULL));
	end_process(launcher);
	cgroup_root_close(&launcher->cgroup_root);
	free(launcher->mount);
	free(launcher->program);
	free(launcher);
}

struct job_user launcher_job_user(const struct launcher *launcher)
{
	return launcher->user;
}

const struct cgroup_root *launcher_cgroup_root(const struct launcher *launcher)
{
	return &launcher->cgroup_root;
}

int launcher_set_abort_mount(struct launcher *launcher, const char *path, struct error *err)
{
	HOLD(&launcher->mutex);
	free(TAKE(launcher->mount));
	AUTO_FREE char *copy = path ? strdup(path) : NULL;
	if (path && !copy)
		return error_oom(err);

	int rc = ensure_process(launcher, err) ?: send_abort_mount(launcher, path, err);
	if (rc == 0)
		launcher->mount = TAKE(copy);
	return rc;
}

int launcher_request(struct launcher *launcher, const char *op, const struct wire_fds *fds,
                     struct error *err)
{
	HOLD(&launcher->mutex);
	int rc = ensure_process(launcher, err);
	if (rc < 0)
		return rc;
	rc = wire_send(&launcher->wire, json_pack("{s:s}", "op", op), fds, err);
	return rc < 0 ? error_wrap(err, rc, "ask " LAUNCHER_PROGRAM " to %s a sandbox", op)
	              : await_answer(launcher, err);
}
