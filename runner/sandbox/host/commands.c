/* commands.c - running commands in a sandbox that is ready. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/sandbox/common/command_tag.h"
#include "runner/sandbox/common/procfs.h"
#include "runner/sandbox/host/internal.h"

const char *const *sandbox_warnings(const struct sandbox *sandbox)
{
	return (const char *const *)sandbox->warnings;
}

uint64_t sandbox_pid_namespace(const struct sandbox *sandbox)
{
	return sandbox->pid_namespace;
}

static int check_command(const struct sandbox *sandbox, const struct sandbox_command *command,
                         struct error *err)
{
	size_t variables = 0;
	while (command->env && command->env[variables])
		variables++;
	if (variables > SANDBOX_VARIABLES_MAX)
		return error_msg(err, E2BIG, "a command may have %d environment variables, not %zu",
		                 SANDBOX_VARIABLES_MAX, variables);
	if (sandbox->running == SANDBOX_COMMANDS_MAX)
		return error_msg(err, EBUSY,
		                 "a job may run %d commands at once: wait for one to end",
		                 SANDBOX_COMMANDS_MAX);
	if (!command->argv[0] || command->number == 0)
		return error_msg(err, EINVAL, "the command is empty or has no number");
	return 0;
}

static json_t *encode_command(const struct sandbox *sandbox, const struct sandbox_command *command)
{
	/* clang-format off */
	return json_pack("{s:s, s:I, s:o, s:o, s:o, s:o*, s:b, s:o*}",
	                 "job_id", sandbox->job_id,
	                 "number", (json_int_t)command->number,
	                 "argv", wire_from_vector(command->argv),
	                 "env", wire_from_vector(command->env),
	                 "image_env", wire_from_vector(command->image_env),
	                 "workdir", command->workdir ? wire_from_bytes(command->workdir) : NULL,
	                 "terminal", command->rows > 0,
	                 "user", command->user ? wire_from_bytes(command->user) : NULL);
	/* clang-format on */
}

static int write_command(const struct sandbox *sandbox, const struct sandbox_command *command,
                         int *out_file, struct error *err)
{
	AUTO_JSON json_t *json = encode_command(sandbox, command);
	return channel_write_json(json, out_file, err);
}

/* A Unix socket is writable while three quarters of its buffer are free. */
bool sandbox_wait_writable(const struct sandbox *sandbox, int64_t deadline)
{
	struct pollfd room = { sandbox->wire.fd, POLLOUT };
	return TEMP_FAILURE_RETRY(poll(&room, 1, clock_poll_timeout(deadline))) != 0;
}

/* `terminal` is the slave of the command's terminal, or -1. */
static int send_start(struct sandbox *sandbox, const struct sandbox_command *command, int terminal,
                      int file, struct error *err)
{
	AUTO_CLOSE int remount_result = -1;
	int rc = overlays_update(sandbox, &remount_result, err);
	if (rc < 0)
		return rc;
	struct wire_fds fds = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(command->stdio); i++)
		fds.fd[fds.count++] = terminal >= 0 ? terminal : command->stdio[i];
	fds.fd[fds.count++] = file;
	if (remount_result >= 0)
		fds.fd[fds.count++] = remount_result;
	return channel_send(sandbox, json_pack("{s:s}", "op", "start"), &fds, err);
}

static int start_command(struct sandbox *sandbox, const struct sandbox_command *command,
                         int *out_terminal, struct error *err)
{
	int rc = check_command(sandbox, command, err);
	if (rc < 0)
		return rc;
	AUTO_CLOSE int master = -1, slave = -1, file = -1;
	rc = write_command(sandbox, command, &file, err);
	if (rc < 0)
		return rc;
	if (command->rows > 0) {
		rc = terminal_open(sandbox->terminals, sandbox->user, command->rows,
		                   command->columns, &master, &slave, err);
		if (rc < 0)
			return rc;
	}
	rc = send_start(sandbox, command, slave, file, err);
	if (rc < 0)
		return rc;
	sandbox->running++;
	*out_terminal = take_fd(&master);
	return 0;
}

int sandbox_start(struct sandbox *sandbox, const struct sandbox_command *command, int *out_terminal,
                  struct error *err)
{
	*out_terminal = -1;
	int rc = start_command(sandbox, command, out_terminal, err);
	return rc < 0 ? error_wrap(err, rc, "start the command") : 0;
}

int sandbox_connect(struct sandbox *sandbox, const struct sandbox_network *network,
                    int64_t deadline, int cancel_fd, struct error *err)
{
	AUTO_CLOSE int files = -1;
	int rc = channel_write_bytes(network->ca_bundle, network->ca_bundle_size, &files, err);
	if (rc < 0)
		return rc;
	rc = channel_send(sandbox, json_pack("{s:s}", "op", "connect"),
	                  &(struct wire_fds){ { network->proxy, files }, 2 }, err);
	if (rc < 0)
		return rc;
	AUTO_JSON json_t *answer = NULL;
	rc = channel_await(sandbox, "connected", deadline, cancel_fd, &answer, err);
	return rc ?: message_to_error(answer, err);
}

int sandbox_set_binaries(struct sandbox *sandbox, const json_t *paths, struct error *err)
{
	AUTO_CLOSE int file = -1;
	int rc = channel_write_json(paths, &file, err);
	if (rc < 0)
		return rc;
	return channel_send(sandbox, json_pack("{s:s}", "op", "binaries"),
	                    &(struct wire_fds){ { file }, 1 }, err);
}

int sandbox_check_exit(struct sandbox *sandbox, struct sandbox_exit *out_exit, struct error *err)
{
	while (sandbox->exit_count == 0) {
		AUTO_JSON json_t *message = NULL;
		int rc = channel_receive(sandbox, 0, &message, err);
		if (rc < 0)
			return rc == -ETIMEDOUT ? 0 : rc;
	}
	*out_exit = sandbox->exits[0];
	memmove(sandbox->exits, sandbox->exits + 1, --sandbox->exit_count * sizeof(*out_exit));
	sandbox->running--;
	return 1;
}

bool sandbox_take_start(struct sandbox *sandbox, struct sandbox_start *out_start)
{
	if (sandbox->start_count == 0)
		return false;
	*out_start = sandbox->starts[--sandbox->start_count];
	return true;
}

int sandbox_fd(const struct sandbox *sandbox)
{
	return sandbox->wire.fd;
}

void sandbox_signal(struct sandbox *sandbox, uint32_t number, int signal)
{
	json_t *request = json_pack("{s:s, s:I, s:i}", "op", "signal", "number", (json_int_t)number,
	                            "signal", signal);
	channel_send(sandbox, request, NULL, NULL);
}

/* Init repeats the kill until every process is gone, but a job can starve init of CPU for seconds,
 * so the daemon does the first round. Init gets the request first, or it would take the command's
 * death for an ordinary exit. */
void sandbox_kill(struct sandbox *sandbox, uint32_t number)
{
	json_t *request = json_pack("{s:s, s:I}", "op", "kill", "number", (json_int_t)number);
	if (channel_send(sandbox, request, NULL, NULL) == 0)
		command_tag_kill(sandbox->proc, number);
}

int sandbox_pause(struct sandbox *sandbox, int64_t deadline, struct error *err)
{
	return pause_all(sandbox->proc, &sandbox->stopped, deadline, err);
}

void sandbox_resume(struct sandbox *sandbox)
{
	pause_resume_all(sandbox->proc, &sandbox->stopped);
}

uint32_t sandbox_command_of(struct sandbox *sandbox, pid_t pid)
{
	uint32_t tag = command_tag_get(pid);
	return tag == COMMAND_TAG_INIT ? 0 : tag;
}

bool sandbox_is_init(pid_t pid)
{
	return command_tag_get(pid) == COMMAND_TAG_INIT;
}

uint64_t sandbox_oom_kills(struct sandbox *sandbox)
{
	return cgroup_oom_kills(&sandbox->cgroup);
}

struct sandbox_usage sandbox_usage(struct sandbox *sandbox)
{
	struct sandbox_usage usage = { sandbox->reaped_cpu_time, sandbox->reaped_peak_memory };
	cgroup_read_usage(&sandbox->cgroup, &usage);
	return usage;
}

/* Consumes the request, whose answers come on a socket of their own. `extra_fd` may be -1. */
static int send_with_socket(struct sandbox *sandbox, json_t *consumed, int extra_fd,
                            int *out_socket, struct error *err)
{
	AUTO_JSON json_t *request = consumed;
	if (!sandbox_wait_writable(sandbox, 0))
		return error_msg(err, EAGAIN, "the sandbox is too busy: try again soon");
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, errno, "make a socket");
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	struct wire_fds fds = { { theirs, extra_fd }, extra_fd < 0 ? 1 : 2 };
	int rc = channel_send(sandbox, TAKE(request), &fds, err);
	if (rc == 0)
		*out_socket = take_fd(&ours);
	return rc;
}

int sandbox_start_fileops(struct sandbox *sandbox, const char *user, int *out_socket,
                          struct error *err)
{
	AUTO_CLOSE int remount_result = -1;
	int rc = overlays_update(sandbox, &remount_result, err);
	if (rc < 0)
		return rc;
	json_t *request = json_pack("{s:s, s:s*}", "op", "fileops", "user", user);
	return send_with_socket(sandbox, request, remount_result, out_socket, err);
}

int sandbox_request_socket(struct sandbox *sandbox, int family, int *out_socket, struct error *err)
{
	return send_with_socket(sandbox, json_pack("{s:s, s:i}", "op", "socket", "family", family),
	                        -1, out_socket, err);
}

static int open_file(struct wire *fileops, const char *path, int64_t deadline, json_int_t *out_size,
                     struct error *err)
{
	/* If init couldn't fork, the send fails but the reason is waiting on the socket. */
	IGNORE_RESULT(wire_send(
		fileops, json_pack("{s:s, s:o}", "op", "open", "path", wire_from_bytes(path)), NULL,
		NULL));
	AUTO_JSON json_t *answer = NULL;
	int rc = wire_receive(fileops, deadline, &answer, NULL, err);
	if (rc == -ETIMEDOUT)
		return error_msg(err, ETIMEDOUT, "no answer came in time");
	if (rc == -ECONNRESET)
		return error_msg(err, ECONNRESET, "the process that was to read it was killed");
	if (rc < 0)
		return rc;
	*out_size = json_get_integer(answer, "size");
	rc = message_to_error(answer, err);
	return rc == -EINVAL ? error_msg(err, EINVAL, "it is not a regular file") : rc;
}

/* The fileops process fills the pipe even though its socket is closed, and ends when it has done so
 * or the pipe is closed too. */
static int request_content(struct wire *fileops, json_int_t size, int *out_pipe, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	json_t *request = json_pack("{s:s, s:i, s:I}", "op", "send", "start", 0, "end", size);
	int rc = wire_send(fileops, request, &(struct wire_fds){ { theirs }, 1 }, err);
	if (rc == 0)
		*out_pipe = take_fd(&ours);
	return rc;
}

static int read_file(struct sandbox *sandbox, const char *path, int64_t deadline, int *out_pipe,
                     uint64_t *out_size, struct error *err)
{
	if (!sandbox_wait_writable(sandbox, deadline))
		return error_msg(err, ETIMEDOUT, "no answer came in time");
	AUTO_CLOSE int socket = -1;
	int rc = sandbox_start_fileops(sandbox, NULL, &socket, err);
	if (rc < 0)
		return rc;
	CLEANUP(wire_free) struct wire fileops = { socket };
	json_int_t size = 0;
	rc = open_file(&fileops, path, deadline, &size, err);
	if (rc < 0)
		return rc;
	rc = request_content(&fileops, size, out_pipe, err);
	if (rc == 0)
		*out_size = (uint64_t)size;
	return rc;
}

int sandbox_read_file(struct sandbox *sandbox, const char *path, int64_t deadline, int *out_pipe,
                      uint64_t *out_size, struct error *err)
{
	int rc = read_file(sandbox, path, deadline, out_pipe, out_size, err);
	return rc < 0 ? error_wrap(err, rc, "read '%s' in the sandbox", path) : 0;
}

/* Searches the start of /proc/net/tcp or tcp6. Listeners come first there, some 25 to a read, and
 * an address is its bytes printed as hex words. Of an IPv6 address this gives the last four bytes,
 * which is all of a mapped IPv4 address. */
static bool find_in_table(struct sandbox *sandbox, bool v6, uint16_t port, uint32_t *out_address)
{
	char text[4 * KIB], wanted[64];
	(void)snprintf(wanted, sizeof(wanted), ":%04X %0*d:0000 0A ", port, v6 ? 32 : 8, 0);
	procfs_read(sandbox->proc, v6 ? "1/net/tcp6" : "1/net/tcp", text, sizeof(text));
	const char *found = strstr(text, wanted);
	if (found)
		*out_address = (uint32_t)strtoul(found - 2 * sizeof(*out_address), NULL, 16);
	return found != NULL;
}

bool sandbox_find_listener(struct sandbox *sandbox, uint16_t port, uint32_t *out_address)
{
	return find_in_table(sandbox, false, port, out_address) ||
	       find_in_table(sandbox, true, port, out_address);
}

bool sandbox_ping_mount(struct sandbox *sandbox, int64_t deadline)
{
	if (!sandbox_wait_writable(sandbox, deadline))
		return false;
	json_int_t serial = ++sandbox->ping_serial;
	json_t *request = json_pack("{s:s, s:I}", "op", "ping", "serial", serial);
	if (channel_send(sandbox, request, NULL, NULL) < 0)
		return false;
	for (;;) { /* past the late answers to pings that timed out */
		AUTO_JSON json_t *pong = NULL;
		if (channel_await(sandbox, "pong", deadline, -1, &pong, NULL) < 0)
			return false;
		if (json_get_integer(pong, "serial") == serial)
			return json_get_flag(pong, "reached");
	}
}
