#include "runner/sandbox/init/init.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/sandbox/common/command_tag.h"
#include "runner/sandbox/common/protocol.h"
#include "runner/sandbox/common/spec.h"
#include "runner/sandbox/fileops/fileops.h"
#include "runner/sandbox/init/ca_stores.h"
#include "runner/sandbox/init/command_spawn.h"

/* A killed process runs no further, but a hung file system or a tracer can keep it from going. */
#define KILL_TIMEOUT (2 * SECOND)

enum {
	KILL_RETRY_MILLISECONDS = 20,
	EXIT_SIGNALLED = 128,
};

/* A command that runs, or that is being killed. */
struct init_child {
	uint32_t number;
	pid_t leader; /* 0 once it has ended with `code` */
	int code;
	bool exit_pending;         /* its "exited" event has yet to be sent */
	int64_t kill_deadline;     /* 0 unless it is being killed */
	uint64_t earlier_attempts; /* at the network, before the command started */
};

int init_prepare(struct init *init, struct error *err)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	init->child_ended = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
	init->proc = open("/proc", O_PATH | O_CLOEXEC);
	if (init->child_ended < 0 || init->proc < 0 || sigprocmask(SIG_SETMASK, &child, NULL) < 0 ||
	    signal(SIGCHLD, SIG_DFL) == SIG_ERR)
		return error_set(err, errno, "watch the sandbox's processes");
	const struct resource_view *view = init->resource_view;
	if (view->cpu_count) /* commands inherit it */
		sched_setaffinity(0, sizeof(view->cpus), &view->cpus);
	init->notifications = -1;
	return 0;
}

static int send_message(struct init *init, json_t *message)
{
	return wire_send(init->daemon, message, NULL, NULL);
}

static uint32_t command_number(const json_t *request)
{
	return (uint32_t)json_get_integer(request, "number");
}

static struct init_child *find_child(struct init *init, uint32_t number)
{
	BUFFER_EACH (struct init_child, child, &init->children)
		if (child->number == number)
			return child;
	return NULL;
}

static struct init_child *add_child(struct init *init, uint32_t number)
{
	struct init_child child = { number };
	return buffer_append(&init->children, &child, sizeof(child)) ? find_child(init, number)
	                                                             : NULL;
}

static void free_command(struct init_command *command)
{
	wire_vector_free(command->argv);
	wire_vector_free(command->env);
	wire_vector_free(command->image_env);
	free(command->workdir);
	free(command->user);
}

static int serve_start(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	AUTO_JSON json_t *message = fds->count >= 4 ? message_load_file(fds->fd[3]) : NULL;
	const json_t *workdir = json_object_get(message, "workdir");
	const json_t *user = json_object_get(message, "user");
	CLEANUP(free_command)
	struct init_command command = {
		.job_id = json_get_text_or_empty(message, "job_id"),
		.number = command_number(message),
		.argv = wire_to_vector(json_object_get(message, "argv")),
		.env = wire_to_vector(json_object_get(message, "env")),
		.image_env = wire_to_vector(json_object_get(message, "image_env")),
		.workdir = wire_to_bytes(workdir),
		.user = wire_to_bytes(user),
		.stdio = fds->fd,
		.remount_result = fds->count == 5 ? fds->fd[4] : -1,
		.listener_socket = -1,
		.terminal = json_get_flag(message, "terminal"),
		.networked = init->connect_notify->started,
	};
	struct init_child *child = add_child(init, command.number);
	if (!child || !command.argv || !command.env || !command.image_env ||
	    (workdir && !command.workdir) || (user && !command.user))
		return -ENOMEM;
	uint64_t attempts = 0;
	if (command.number > 1 && !command.networked)
		attempts = network_attempts_count(init->network_attempts, init->proc);
	resource_view_refresh(init->resource_view);
	if (init->resource_view->memory && init->notifications < 0)
		command.listener_socket = command_listeners_add(&init->command_listeners);
	pid_t pid = command_spawn(&init->exec_context, &command);
	close_fd(&command.listener_socket);
	*child = (struct init_child){ command.number, MAX(pid, 0), EXIT_CANNOT_RUN,
		                      .exit_pending = true, .earlier_attempts = attempts };
	if (pid < 0)
		return 0;
	return send_message(init, json_pack("{s:s, s:I, s:i}", "event", "started", "number",
	                                    (json_int_t)command.number, "pid", pid));
}

static int serve_signal(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	const struct init_child *child = find_child(init, command_number(request));
	int signal = (int)json_get_integer(request, "signal");
	/* A command that was only just forked leads no group yet. */
	if (child && child->leader && kill(-child->leader, signal) < 0)
		kill(child->leader, signal);
	return 0;
}

static void start_killing(struct init_child *child)
{
	child->kill_deadline = child->kill_deadline ?: clock_steady() + KILL_TIMEOUT;
	if (child->leader) { /* which may have no tag yet */
		kill(child->leader, SIGKILL);
		child->code = EXIT_SIGNALLED + SIGKILL;
	}
}

static int serve_kill(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	uint32_t number = command_number(request);
	if (!find_child(init, number) && !add_child(init, number))
		return -ENOMEM;
	BUFFER_EACH (struct init_child, child, &init->children)
		if (number == COMMAND_TAG_ANY || child->number == number)
			start_killing(child);
	return 0;
}

static void report_failure(int socket, const struct error *err)
{
	IGNORE_RESULT(wire_send(&(struct wire){ socket }, message_from_error(err), NULL, NULL));
}

static _Noreturn void run_fileops(const struct exec_context *context, const char *user,
                                  const struct wire_fds *fds)
{
	struct error err;
	if (switch_user_for_files(context, user, &err) == 0)
		fileops_serve(fds->fd[0], fds->count == 2 ? fds->fd[1] : -1, context->spec);
	report_failure(fds->fd[0], &err);
	_exit(1);
}

/* The work is left to a child, so that init waits for no file. It is no more dumpable than init. */
static int serve_fileops(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	if (fds->count == 0)
		return 0;
	pid_t pid = fork();
	if (pid == 0)
		run_fileops(&init->exec_context, json_get_text(request, "user"), fds);
	if (pid < 0) {
		struct error err;
		error_describe(&err, errno, false, "%s", command_fork_failure(errno));
		report_failure(fds->fd[0], &err);
	}
	return 0;
}

static int serve_socket(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	if (fds->count != 1)
		return 0;
	struct error err;
	AUTO_CLOSE int made = socket((int)json_get_integer(request, "family"),
	                             SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (made < 0)
		error_describe(&err, errno, true, "make a socket in the sandbox");
	IGNORE_RESULT(wire_send(&(struct wire){ fds->fd[0] },
	                        made < 0 ? message_from_error(&err) : json_object(),
	                        &(struct wire_fds){ { made }, made >= 0 }, NULL));
	return 0;
}

static int serve_connect(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	struct error err;
	if (fds->count != 2)
		return -EBADMSG;
	int rc = ca_stores_fill(init->ca_stores, fds->fd[1], &err);
	unsigned calls = SECCOMP_NOTIFY_CONNECT;
	if (init->resource_view->memory)
		calls |= SECCOMP_NOTIFY_SYSINFO;
	if (rc == 0 && init->notifications < 0)
		rc = seccomp_notify_load(calls, &init->notifications, &err);
	if (rc == 0)
		rc = connect_notify_start(init->connect_notify, fds->fd[0], &err);
	return send_message(init, rc < 0 ? message_from_error(&err)
	                                 : json_pack("{s:s}", "event", "connected"));
}

static int serve_binaries(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	AUTO_JSON json_t *paths = fds->count == 1 ? message_load_file(fds->fd[0]) : NULL;
	wire_vector_free(init->connect_notify->binaries);
	init->connect_notify->binaries = wire_to_vector(paths);
	return 0;
}

/* The kernel caches no answer to statfs, so this always queues a request behind the others. */
static int serve_ping(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	struct statfs unused;
	bool reached = statfs(ARTIFACTS_PATH, &unused) == 0;
	return send_message(init,
	                    json_pack("{s:s, s:O, s:b}", "event", "pong", "serial",
	                              json_object_get(request, "serial"), "reached", reached));
}

static json_t *describe_usage(void)
{
	struct rusage used = { 0 };
	getrusage(RUSAGE_CHILDREN, &used);
	struct timeval time;
	timeradd(&used.ru_utime, &used.ru_stime, &time);
	return json_pack("{s:I, s:I}", "cpu_time",
	                 (json_int_t)time.tv_sec * SECOND + time.tv_usec * 1000, "peak_memory",
	                 (json_int_t)used.ru_maxrss * 1024);
}

static int serve_end(struct init *init, const json_t *request, const struct wire_fds *fds)
{
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		continue;
	int rc = send_message(init,
	                      json_pack("{s:s, s:o}", "event", "ended", "usage", describe_usage()));
	return rc ?: -ESHUTDOWN;
}

static const struct {
	const char *op;
	int (*serve)(struct init *init, const json_t *request, const struct wire_fds *fds);
} requests[] = {
	{ "start", serve_start },       { "signal", serve_signal },   { "kill", serve_kill },
	{ "ping", serve_ping },         { "end", serve_end },         { "connect", serve_connect },
	{ "binaries", serve_binaries }, { "fileops", serve_fileops }, { "socket", serve_socket },
};

/* Serves one request. -ETIMEDOUT if none is waiting. */
static int serve_request(struct init *init)
{
	AUTO_JSON json_t *request = NULL;
	CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
	int rc = wire_receive(init->daemon, 0, &request, &fds, NULL);
	if (rc < 0)
		return rc;
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		if (strcmp(json_get_text_or_empty(request, "op"), requests[i].op) == 0)
			return requests[i].serve(init, request, &fds);
	return -EBADMSG;
}

static int serve_requests(struct init *init)
{
	int rc;
	while ((rc = serve_request(init)) == 0)
		continue;
	return rc == -ETIMEDOUT ? 0 : rc;
}

static void record_exit(struct init *init, pid_t pid, int status)
{
	BUFFER_EACH (struct init_child, child, &init->children) {
		if (child->leader != pid)
			continue;
		child->leader = 0;
		child->code =
			WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
	}
}

/* Reaps one batch, so that a flood of orphans can't keep init here. True if more may be waiting. */
static bool reap(struct init *init)
{
	enum {
		BATCH = 1024
	};
	struct signalfd_siginfo unused;
	IGNORE_RESULT(read(init->child_ended, &unused, sizeof(unused)));
	for (int i = 0; i < BATCH; i++) {
		int status;
		pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
		if (pid <= 0)
			return false;
		if (!WIFSTOPPED(status)) /* a child stops after PTRACE_TRACEME */
			record_exit(init, pid, status);
	}
	return true;
}

/* Every process of the sandbox descends from init, so one is left exactly if init has a child. */
static bool has_children(void)
{
	siginfo_t unused;
	return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

/* Whether the command has ended; for one that is being killed, this also kills what is left. Each
 * of its processes is or descends from a child of init that has its tag, and that child stays in
 * /proc until init reaps it. So a pass that finds nothing has missed nothing. */
static bool has_ended(struct init *init, const struct init_child *child)
{
	if (!child->kill_deadline)
		return !child->leader;
	bool gone = command_tag_kill(init->proc, child->number) == 0 && !child->leader;
	return gone || clock_steady() >= child->kill_deadline;
}

static int report_exit(struct init *init, const struct init_child *child)
{
	unsigned causes = 0;
	if (child->code != 0)
		causes = failure_causes_find(init->network_attempts, init->proc,
		                             child->earlier_attempts);
	return send_message(init, json_pack("{s:s, s:I, s:i, s:i, s:b, s:o}", "event", "exited",
	                                    "number", (json_int_t)child->number, "code",
	                                    child->code, "causes", (int)causes, "others_alive",
	                                    has_children(), "usage", describe_usage()));
}

static int remove_ended_children(struct init *init)
{
	int rc = 0;
	size_t kept = 0;
	BUFFER_EACH (struct init_child, child, &init->children) {
		if (!has_ended(init, child))
			BUFFER_ITEMS(&init->children, struct init_child)[kept++] = *child;
		else if (rc == 0 && child->exit_pending)
			rc = report_exit(init, child);
	}
	init->children.size = kept * sizeof(struct init_child);
	return rc;
}

/* Refreshes the view if that is due, and returns when it next is. */
static int64_t refresh_view(struct resource_view *view)
{
	if (!resource_view_is_used(view) || !has_children())
		return NEVER;
	if (clock_steady() >= view->next_refresh)
		resource_view_refresh(view);
	return view->next_refresh;
}

static int poll_timeout(const struct init *init, int64_t deadline)
{
	BUFFER_EACH (const struct init_child, child, &init->children)
		if (child->kill_deadline)
			return KILL_RETRY_MILLISECONDS;
	return clock_poll_timeout(deadline);
}

static void answer_notification(struct init *init)
{
	struct notified_call call;
	if (!seccomp_notify_receive(init->notifications, &call))
		return;
	if (call.request.data.nr == SYS_connect)
		seccomp_notify_answer(
			&call, connect_notify_answer(init->connect_notify, init->proc, &call));
	else
		seccomp_notify_answer(&call, resource_view_answer(init->resource_view, &call));
}

/* Requests are served between reaping and reporting, because the daemon sends "kill" before it
 * kills. They also come after each notification and round of connect_notify, so that no flood of
 * those delays them. Notifications come first, as a signal can interrupt one until it is received.
 */
void init_serve(struct init *init)
{
	enum {
		WAIT_DAEMON = CONNECT_NOTIFY_POLLFDS,
		WAIT_CHILD,
		WAIT_NOTIFICATION,
		WAIT_COMMANDS,
	};
	struct pollfd waits[WAIT_COMMANDS + COMMAND_LISTENERS_MAX];
	struct command_listeners *listeners = &init->command_listeners;
	for (;;) {
		bool more = reap(init);
		if (serve_requests(init) < 0 || remove_ended_children(init) < 0)
			return;
		connect_notify_fill_pollfds(init->connect_notify, waits);
		waits[WAIT_DAEMON] = (struct pollfd){ init->daemon->fd, POLLIN };
		waits[WAIT_CHILD] = (struct pollfd){ init->child_ended, POLLIN };
		waits[WAIT_NOTIFICATION] = (struct pollfd){ init->notifications, POLLIN };
		command_listeners_fill_pollfds(listeners, &waits[WAIT_COMMANDS]);
		int timeout = poll_timeout(init, refresh_view(init->resource_view));
		poll(waits, WAIT_COMMANDS + listeners->count, more ? 0 : timeout);

		command_listeners_serve(listeners, &waits[WAIT_COMMANDS], init->resource_view);
		if (waits[WAIT_NOTIFICATION].revents & POLLIN)
			answer_notification(init);
		connect_notify_serve(init->connect_notify, waits);
	}
}
