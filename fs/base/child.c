#include "fs/base/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/frame.h"
#include "fs/base/path.h"

/* Returns 0 or a positive errno, as posix_spawn() does. */
static int arrange_descriptors(posix_spawn_file_actions_t *actions, int socket)
{
	int code = posix_spawn_file_actions_adddup2(actions, socket, STDIN_FILENO);
	if (code != 0)
		return code;
	code = posix_spawn_file_actions_adddup2(actions, socket, STDOUT_FILENO);
	if (code != 0)
		return code;
	code = posix_spawn_file_actions_addopen(actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	if (code != 0)
		return code;
	code = posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1);
	return code ?: posix_spawn_file_actions_addchdir_np(actions, "/");
}

static int spawn(char *path, int socket, pid_t *out_pid)
{
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
	                                              POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);

	int code = arrange_descriptors(&actions, socket);
	if (code == 0)
		code = posix_spawn(out_pid, path, &actions, &attributes, (char *[]){ path, NULL },
		                   (char *[]){ NULL });
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return code;
}

int child_start(const char *program, int type, struct child *out_child, struct error *err)
{
	AUTO_FREE char *path = NULL;
	int rc = path_of_program(program, &path, err);
	if (rc < 0)
		return rc;
	int pair[2];
	if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, errno, "make a socket for %s", program);
	AUTO_CLOSE int ours = pair[0];
	AUTO_CLOSE int theirs = pair[1];

	pid_t pid;
	int code = spawn(path, theirs, &pid);
	if (code != 0)
		return error_set(err, code, "start '%s'", path);
	*out_child = (struct child){ pid, take_fd(&ours) };
	return 0;
}

int child_start_with_handshake(const char *program, struct child *out_child, struct error *err)
{
	AUTO_CHILD struct child child = { 0 };
	AUTO_BUFFER struct buffer fault = { 0 };
	int rc = child_start(program, SOCK_STREAM, &child, err);
	if (rc < 0)
		return rc;
	if (frame_receive(child.socket, KIB, &fault, NULL) < 0 || fault.size > 0)
		return error_msg(err, EIO, "start %s: %s", program,
		                 fault.size > 0 ? fault.data : "it ended without a word");
	*out_child = child;
	child.pid = 0;
	return 0;
}

void child_end(struct child *child)
{
	if (child->pid == 0)
		return;
	kill(child->pid, SIGKILL);
	close_fd(&child->socket);
	TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
	child->pid = 0;
}
