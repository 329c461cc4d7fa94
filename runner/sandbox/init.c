#include "runner/sandbox/init.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/command.h"
#include "runner/sandbox/layout.h"
#include "runner/sandbox/protocol.h"

int init_prepare(struct init *init, struct wire *daemon, const struct sandbox_spec *spec,
                 struct error *err)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	*init = (struct init){
		.daemon = daemon,
		.spec = spec,
		.child_ended = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK),
	};
	if (init->child_ended < 0 || sigprocmask(SIG_SETMASK, &child, NULL) < 0 ||
	    signal(SIGCHLD, SIG_DFL) == SIG_ERR)
		return error_set(err, errno, "watch the sandbox's processes");
	return 0;
}

static int tell(struct init *init, json_t *message)
{
	return wire_send(init->daemon, message, NULL, NULL);
}

static int start_command(struct init *init, const json_t *request, const struct wire_fds *stdio,
                         struct error *err)
{
	if (init->command)
		return error_say(err, EBUSY, "another command is running");
	char **argv = wire_to_vector(json_object_get(request, "argv"));
	char **env = wire_to_vector(json_object_get(request, "env"));
	struct sandbox_command command = { (const char *const *)argv, (const char *const *)env };
	memcpy(command.stdio, stdio->fd, sizeof(command.stdio));

	int rc = argv && argv[0] && env && stdio->count == ARRAY_SIZE(command.stdio)
	                 ? command_spawn(init->spec, &command, &init->command, err)
	                 : error_say(err, EINVAL, "the command is empty or malformed");
	wire_vector_free(argv);
	wire_vector_free(env);
	return rc;
}

static int serve_start(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	struct error err;
	if (start_command(init, request, fds, &err) < 0)
		return tell(init, message_from_error(&err));
	return tell(init, json_pack("{s:s}", "event", "started"));
}

static int serve_signal(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	int signal = (int)json_integer_value(json_object_get(request, "signal"));
	/* A command that was only just forked leads no group yet. */
	if (init->command && kill(-init->command, signal) < 0)
		kill(init->command, signal);
	return 0;
}

/* The kernel caches no answer to statfs, so this always queues a request behind the others. */
static int serve_ping(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	struct statfs unused;
	bool reached = statfs(ARTIFACTS_PATH, &unused) == 0;
	return tell(init, json_pack("{s:s, s:O, s:b}", "event", "pong", "serial",
	                            json_object_get(request, "serial"), "reached", reached));
}

static const struct {
	const char *op;
	int (*serve)(struct init *init, const json_t *request, const struct wire_fds *fds);
} requests[] = {
	{ "start", serve_start },
	{ "signal", serve_signal },
	{ "ping", serve_ping },
};

static int serve_request(struct init *init)
{
	AUTO_JSON json_t *request = NULL;
	CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
	int rc = wire_receive(init->daemon, 0, &request, &fds, NULL);
	if (rc < 0)
		return rc == -ETIMEDOUT ? 0 : rc;
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		if (strcmp(message_word(request, "op"), requests[i].op) == 0)
			return requests[i].serve(init, request, &fds);
	return -EBADMSG;
}

/* Every process of the sandbox descends from init, so one is left exactly if init has a child. */
static int reap(struct init *init)
{
	struct signalfd_siginfo unused;
	if (read(init->child_ended, &unused, sizeof(unused)) < 0)
		return 0;

	int code = -1, status;
	pid_t pid;
	while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
		/* A process that asked its parent to trace it reports its stops here too. */
		if (pid == init->command && !WIFSTOPPED(status))
			code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	}
	if (code < 0)
		return 0;
	init->command = 0;
	return tell(init, json_pack("{s:s, s:i, s:b}", "event", "exited", "code", code,
	                            "others_alive", pid == 0));
}

void init_serve(struct init *init)
{
	struct pollfd waits[] = {
		{ .fd = init->daemon->fd, .events = POLLIN },
		{ .fd = init->child_ended, .events = POLLIN },
	};
	do {
		if (!wire_has_message(init->daemon))
			poll(waits, ARRAY_SIZE(waits), -1);
	} while (reap(init) == 0 && serve_request(init) == 0);
}
