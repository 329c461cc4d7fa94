/* channel.c - the daemon's end of a sandbox's socket (see protocol.h). */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "runner/sandbox/host/internal.h"

static int sandbox_lost(struct error *err)
{
	return error_msg(err, ECONNRESET,
	                 "the sandbox was lost: its init process or " LAUNCHER_PROGRAM
	                 " was killed");
}

int channel_send(struct sandbox *sandbox, json_t *request, const struct wire_fds *fds,
                 struct error *err)
{
	HOLD(&sandbox->send_lock);
	int rc = wire_send(&sandbox->wire, request, fds, err);
	if (rc == 0 || rc == -EMSGSIZE)
		return rc;
	pidfd_send_signal(sandbox->process, SIGKILL, NULL, 0);
	return sandbox_lost(err);
}

int channel_write_bytes(const void *bytes, size_t size, int *out_file, struct error *err)
{
	AUTO_CLOSE int file = memfd_create("message", MFD_CLOEXEC);
	int rc = file < 0 ? -errno : io_write_all(file, bytes, size);
	if (rc < 0)
		return error_set(err, -rc, "write a message for the sandbox");
	*out_file = take_fd(&file);
	return 0;
}

int channel_write_json(const json_t *json, int *out_file, struct error *err)
{
	AUTO_FREE char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
	return text ? channel_write_bytes(text, strlen(text), out_file, err) : error_oom(err);
}

static void record_exit(struct sandbox *sandbox, const json_t *message)
{
	sandbox->others_alive = json_get_flag(message, "others_alive");
	if (sandbox->exit_count < sandbox->running)
		sandbox->exits[sandbox->exit_count++] = (struct sandbox_exit){
			.number = (uint32_t)json_get_integer(message, "number"),
			.code = (int)json_get_integer(message, "code"),
			.causes = (unsigned)json_get_integer(message, "causes"),
			.others_alive = sandbox->others_alive,
		};
}

static void record_start(struct sandbox *sandbox, const json_t *message)
{
	if (sandbox->start_count < ARRAY_SIZE(sandbox->starts))
		sandbox->starts[sandbox->start_count++] = (struct sandbox_start){
			(uint32_t)json_get_integer(message, "number"),
			(pid_t)json_get_integer(message, "pid"),
		};
}

static void record_usage(struct sandbox *sandbox, const json_t *usage)
{
	sandbox->reaped_cpu_time = json_get_integer(usage, "cpu_time");
	sandbox->reaped_peak_memory = (uint64_t)json_get_integer(usage, "peak_memory");
}

int channel_receive(struct sandbox *sandbox, int64_t deadline, json_t **out_message,
                    struct error *err)
{
	CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
	AUTO_JSON json_t *message = NULL;
	int rc = wire_receive(&sandbox->wire, deadline, &message, &fds, err);
	if (rc < 0)
		return rc == -ECONNRESET ? sandbox_lost(err) : rc;

	if (message_is_event(message, "process") && fds.count == 1) {
		close_fd(&sandbox->process);
		sandbox->process = take_fd(&fds.fd[0]);
	} else if (message_is_event(message, "ready") && fds.count == 2) {
		sandbox->proc = take_fd(&fds.fd[0]);
		sandbox->terminals = take_fd(&fds.fd[1]);
	} else if (message_is_event(message, "overlay")) {
		rc = overlays_add(&sandbox->overlays, &fds, err);
	} else if (message_is_event(message, "namespace") && fds.count == 1) {
		sandbox->overlays.namespace = take_fd(&fds.fd[0]);
	} else if (message_is_event(message, "started")) {
		record_start(sandbox, message);
	} else if (message_is_event(message, "exited")) {
		record_exit(sandbox, message);
	}
	if (json_object_get(message, "usage"))
		record_usage(sandbox, json_object_get(message, "usage"));
	if (rc == 0)
		*out_message = TAKE(message);
	return rc;
}

static int await_input(const struct sandbox *sandbox, int64_t deadline, int cancel_fd,
                       struct error *err)
{
	struct pollfd waits[] = {
		{ .fd = cancel_fd, .events = POLLIN },
		{ .fd = sandbox->wire.fd, .events = POLLIN },
	};
	if (wire_has_message(&sandbox->wire))
		return 0;
	if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), clock_poll_timeout(deadline))) < 0)
		return error_set(err, errno, "wait for the sandbox");
	return waits[0].revents ? error_msg(err, ECANCELED, "the job was cancelled") : 0;
}

int channel_await(struct sandbox *sandbox, const char *event, int64_t deadline, int cancel_fd,
                  json_t **out_message, struct error *err)
{
	for (;;) {
		AUTO_JSON json_t *message = NULL;
		int rc = await_input(sandbox, deadline, cancel_fd, err);
		if (rc < 0)
			return rc;
		rc = channel_receive(sandbox, deadline, &message, err);
		if (rc < 0)
			return rc;
		if (message_is_event(message, event) || json_object_get(message, "error")) {
			*out_message = TAKE(message);
			return 0;
		}
		if (message_is_event(message, "copying"))
			deadline = NEVER;
	}
}
