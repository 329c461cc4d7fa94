/* A process's thread: it makes events of what the command does, for all who listen. */
#include <string.h>
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/encoding.h"
#include "fs/base/text.h"
#include "runner/api/e2b/process_internal.h"
#include "runner/job/lifecycle/lifetime.h"

#define BLOCK (32 * KIB)
#define BACKLOG_MAX (128 * KIB) /* of a hearer, past which no more is read */

static void frame_event(struct buffer *frames, const char *kind, json_t *event)
{
	connectrpc_append_frame(frames, json_pack("{s:{s:o}}", "event", kind, event));
}

void process_append_start_event(struct buffer *frames, pid_t pid)
{
	frame_event(frames, "start", json_pack("{s:i}", "pid", pid));
}

/* With the lock held. */
static void tell_all(struct e2b_process *process, const struct buffer *frames)
{
	LIST_EACH (each, &process->subscribers) {
		struct e2b_subscriber *subscriber = SUBSCRIBER_OF(each);
		buffer_append(&subscriber->frames, buffer_text(frames), frames->size);
		subscriber->frames.failed |= frames->failed;
		eventfd_write(subscriber->fd, 1);
	}
}

static void await_news(const struct e2b_process *process)
{
	poll(&(struct pollfd){ command_status_fd(process->command), POLLIN }, 1, -1);
}

/* False if it never got a process. */
static bool announce(struct e2b_process *process, struct command_status *status)
{
	for (command_status(process->command, status); !status->pid && !status->done;
	     command_status(process->command, status))
		await_news(process);
	if (!status->pid)
		return false;
	AUTO_BUFFER struct buffer frames = { 0 };
	process_append_start_event(&frames, status->pid);
	HOLD(&process->set->lock);
	process->pid = status->pid;
	tell_all(process, &frames);
	return true;
}

static bool has_room(struct e2b_process *process)
{
	eventfd_read(process->drained_fd, &(eventfd_t){ 0 });
	HOLD(&process->set->lock);
	LIST_EACH (each, &process->subscribers)
		if (SUBSCRIBER_OF(each)->frames.size >= BACKLOG_MAX)
			return false;
	return true;
}

static void pass_output(struct e2b_process *process, size_t which)
{
	char block[BLOCK];
	ssize_t got = TEMP_FAILURE_RETRY(read(process->outputs[which], block, sizeof(block)));
	if (got <= 0) {
		close_fd(&process->outputs[which]);
		return;
	}
	AUTO_BUFFER struct buffer text = { 0 }, frames = { 0 };
	const char *name = process->has_terminal ? "pty" : which ? "stderr" : "stdout";
	base64_encode(&text, block, (size_t)got);
	frame_event(&frames, "data", json_pack("{s:s#}", name, text.data, (int)text.size));
	HOLD(&process->set->lock);
	tell_all(process, &frames);
}

/* A command that is done has no more output than its pipes hold, so that waits for nobody. */
static void pass_all(struct e2b_process *process, struct command_status *status)
{
	while (!status->done || process->outputs[0] >= 0 || process->outputs[1] >= 0) {
		bool reads = has_room(process) || status->done;
		struct pollfd waits[] = {
			{ reads ? process->outputs[0] : -1, POLLIN },
			{ reads ? process->outputs[1] : -1, POLLIN },
			{ reads ? -1 : process->drained_fd, POLLIN },
			{ command_status_fd(process->command), POLLIN },
		};
		poll(waits, ARRAY_SIZE(waits), -1);
		for (size_t i = 0; i < ARRAY_SIZE(process->outputs); i++)
			if (waits[i].revents)
				pass_output(process, i);
		if (waits[3].revents)
			command_status(process->command, status);
	}
}

/* The SDKs show this as the message of a command that failed. */
static void explain(struct e2b_process *process, const struct command_status *status,
                    struct buffer *out)
{
	buffer_printf(out, "exit status %d", status->exit_code);
	AUTO_JSON json_t *notes = command_limit_hints(process->command);
	for (size_t i = 0; i < json_array_size(notes); i++) {
		AUTO_FREE char *note = wire_to_bytes(json_array_get(notes, i));
		buffer_printf(out, ": ");
		text_as_utf8(out, note ?: "");
	}
}

static void frame_end(struct buffer *frames, struct e2b_process *process,
                      const struct command_status *status)
{
	AUTO_BUFFER struct buffer words = { 0 };
	explain(process, status, &words);
	frame_event(frames, "end",
	            json_pack("{s:i, s:b, s:s, s:s*}", "exitCode", status->exit_code, "exited",
	                      true, "status", words.data, "error",
	                      status->exit_code ? words.data : NULL));
}

/* Leaves a code of 0 if the command's exit says it all. */
static void find_failure(const struct e2b_process *process, const struct command_status *status,
                         struct error *failure)
{
	struct job_lifetime unused;
	*failure = status->failure;
	if (status->exit_code != 0 &&
	    jobs_get_lifetime(process->set->jobs, &process->job, &unused, failure) < 0)
		return;
	if (!failure->code && !status->pid)
		error_describe(failure, EAGAIN, false,
		               "the sandbox couldn't start a process: it may have as many as "
		               "limits.pids allows");
}

static void conclude(struct e2b_process *process, const struct command_status *status)
{
	struct error failure;
	AUTO_BUFFER struct buffer frames = { 0 };
	find_failure(process, status, &failure);
	if (!failure.code)
		frame_end(&frames, process, status);

	struct e2b_processes *set = process->set;
	HOLD(&set->lock);
	LIST_EACH (each, &process->subscribers) {
		SUBSCRIBER_OF(each)->is_closed = true;
		SUBSCRIBER_OF(each)->failure = failure;
	}
	tell_all(process, &frames);
	process->has_ended = true;
	eventfd_write(process->end_fd, 1);
	list_remove(&process->link);
	process_unref(process);
	pthread_cond_signal(&set->emptied);
}

void *process_event_thread(void *argument)
{
	struct e2b_process *process = argument;
	struct command_status status;
	pthread_setname_np(pthread_self(), "e2b-process");
	if (announce(process, &status))
		pass_all(process, &status);
	conclude(process, &status);
	return NULL;
}
