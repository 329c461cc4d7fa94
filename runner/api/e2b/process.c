#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "runner/api/e2b/process.h"
#include "runner/api/e2b/process_internal.h"

#define PROCESS_OF(each) CONTAINER_OF(each, struct e2b_process, link)

struct e2b_processes *processes_new(struct jobs *jobs)
{
	struct e2b_processes *processes = calloc(1, sizeof(*processes));
	if (processes) {
		processes->jobs = jobs;
		list_init(&processes->all);
	}
	return processes;
}

void processes_free(struct e2b_processes *processes)
{
	if (!processes)
		return;
	mutex_lock(&processes->lock);
	while (!list_empty(&processes->all))
		cond_wait(&processes->emptied, &processes->lock);
	mutex_unlock(&processes->lock);
	free(processes);
}

void process_unref(struct e2b_process *process)
{
	if (--process->refs > 0)
		return;
	close_fd(&process->end_fd);
	close_fd(&process->drained_fd);
	close_fd(&process->input);
	close_fd(&process->outputs[0]);
	close_fd(&process->outputs[1]);
	command_release(process->command);
	json_decref(process->config);
	free(process->tag);
	free(process);
}

void process_release(struct e2b_process *process)
{
	if (!process)
		return;
	HOLD(&process->set->lock);
	process_unref(process);
}

static int take_frames(void *context, struct buffer *frames, struct error *err)
{
	struct e2b_subscriber *subscriber = context;
	eventfd_read(subscriber->fd, &(eventfd_t){ 0 });
	HOLD(&subscriber->process->set->lock);
	buffer_append(frames, buffer_text(&subscriber->frames), subscriber->frames.size);
	frames->failed |= subscriber->frames.failed;
	buffer_free(&subscriber->frames);
	eventfd_write(subscriber->process->drained_fd, 1);
	if (subscriber->failure.code)
		return error_msg(err, subscriber->failure.code, "%s", subscriber->failure.text);
	return !subscriber->is_closed;
}

static void stop_hearing(void *context)
{
	AUTO_FREE struct e2b_subscriber *subscriber = context;
	struct e2b_process *process = subscriber->process;
	HOLD(&process->set->lock);
	list_remove(&subscriber->link);
	process->subscriber_count--;
	eventfd_write(process->drained_fd, 1);
	process_unref(process);
	close_fd(&subscriber->fd);
	buffer_free(&subscriber->frames);
}

int process_subscribe(struct e2b_process *process, struct connectrpc_stream *out_stream,
                      struct error *err)
{
	AUTO_FREE struct e2b_subscriber *subscriber = calloc(1, sizeof(*subscriber));
	AUTO_CLOSE int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (!subscriber || fd < 0)
		return error_set(err, errno, "listen to the process");
	HOLD(&process->set->lock);
	if (process->has_ended)
		return error_msg(err, ENOENT, "the process has ended");
	if (process->subscriber_count == PROCESS_SUBSCRIBERS_MAX)
		return error_msg(err, EAGAIN,
		                 "%d clients listen to the process, which is the limit",
		                 PROCESS_SUBSCRIBERS_MAX);
	*subscriber = (struct e2b_subscriber){ .process = process, .fd = take_fd(&fd) };
	if (process->pid)
		process_append_start_event(&subscriber->frames, process->pid);
	list_init(&subscriber->link);
	list_push(&process->subscribers, &subscriber->link);
	process->subscriber_count++;
	process->refs++;
	*out_stream = (struct connectrpc_stream){ subscriber, subscriber->fd,
		                                  "{\"event\":{\"keepalive\":{}}}", take_frames,
		                                  stop_hearing };
	subscriber = NULL;
	return 0;
}

static struct e2b_process *process_new(struct e2b_processes *processes,
                                       const struct catalog_entry *job,
                                       const struct process_params *order)
{
	struct e2b_process *process = malloc(sizeof(*process));
	if (!process)
		return NULL;
	*process = (struct e2b_process){
		.set = processes,
		.job = *job,
		.config = json_deep_copy(order->config),
		.tag = strdup(order->tag ?: ""),
		.has_terminal = order->command.terminal,
		.end_fd = eventfd(0, EFD_CLOEXEC),
		.drained_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.outputs = { -1, -1 },
		.refs = 1,
		.input = -1,
	};
	list_init(&process->link);
	list_init(&process->subscribers);
	if (!process->config || !process->tag || process->end_fd < 0 || process->drained_fd < 0)
		process_release(TAKE(process));
	return process;
}

static int start_pump(struct e2b_process *process, bool has_stdin, struct error *err)
{
	int stdio[3] = { -1, -1, -1 };
	command_take_stdio(process->command, stdio);
	HOLD(&process->set->lock);
	process->input = stdio[STDIN_FILENO];
	process->outputs[0] = stdio[STDOUT_FILENO];
	process->outputs[1] = stdio[STDERR_FILENO];
	if (fcntl(process->input, F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, errno, "open the command's input");
	if (!has_stdin && !process->has_terminal)
		close_fd(&process->input);
	pthread_t thread;
	int code = pthread_create(&thread, NULL, process_event_thread, process);
	if (code)
		return error_set(err, code, "start a thread");
	pthread_detach(thread);
	process->refs++;
	list_push(&process->set->all, &process->link);
	return 0;
}

int process_start(struct e2b_processes *processes, const struct catalog_entry *job,
                  const struct process_params *order, struct connectrpc_stream *out_stream,
                  struct error *err)
{
	AUTO_PROCESS struct e2b_process *process = process_new(processes, job, order);
	struct connectrpc_stream stream;
	int rc = process ? process_subscribe(process, &stream, err)
	                 : error_set(err, errno, "start a process");
	if (rc < 0)
		return rc;
	rc = jobs_exec(processes->jobs, job, &order->command, &process->command, err)
	             ?: start_pump(process, order->has_stdin, err);
	if (rc == 0) {
		*out_stream = stream;
		return 0;
	}
	if (process->command)
		command_kill(process->command);
	stream.close(stream.context);
	return rc;
}

static bool runs_in(const struct e2b_process *process, const struct catalog_entry *job)
{
	return process->job.volume == job->volume && process->pid && !process->has_ended;
}

int process_find(struct e2b_processes *processes, const struct catalog_entry *job,
                 const struct process_selector *selector, struct e2b_process **out_process,
                 struct error *err)
{
	HOLD(&processes->lock);
	LIST_EACH (each, &processes->all) {
		struct e2b_process *process = PROCESS_OF(each);
		if (runs_in(process, job) &&
		    (selector->tag ? strcmp(process->tag, selector->tag) == 0
		                   : (uint32_t)process->pid == selector->pid)) {
			process->refs++;
			*out_process = process;
			return 0;
		}
	}
	return selector->tag
	               ? error_msg(err, ENOENT, "no process with the tag '%.100s' runs",
	                           selector->tag)
	               : error_msg(err, ENOENT, "no process that was started with pid %u runs",
	                           selector->pid);
}

json_t *processes_describe(struct e2b_processes *processes, const struct catalog_entry *job)
{
	AUTO_JSON json_t *list = json_array();
	HOLD(&processes->lock);
	LIST_EACH (each, &processes->all) {
		const struct e2b_process *process = PROCESS_OF(each);
		if (runs_in(process, job) &&
		    json_array_append_new(list,
		                          json_pack("{s:i, s:s*, s:o}", "pid", process->pid, "tag",
		                                    *process->tag ? process->tag : NULL, "config",
		                                    json_deep_copy(process->config))) < 0)
			return NULL;
	}
	return TAKE(list);
}

struct job_command *process_command(const struct e2b_process *process)
{
	return process->command;
}

int process_end_fd(const struct e2b_process *process)
{
	return process->end_fd;
}

bool process_has_terminal(const struct e2b_process *process)
{
	return process->has_terminal;
}

int process_open_input(struct e2b_process *process, struct error *err)
{
	HOLD(&process->set->lock);
	if (process->input < 0)
		return error_msg(err, EBUSY,
		                 "the process's stdin is closed: start it with `stdin: true`");
	int fd = fcntl(process->input, F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? error_set(err, errno, "open the process's input") : fd;
}

void process_close_input(struct e2b_process *process)
{
	HOLD(&process->set->lock);
	close_fd(&process->input);
}

static int field_extent(const json_t *value, void *place, struct error *err)
{
	uint32_t count = 0;
	if (e2b_field_uint32(value, &count, NULL) < 0 || count > UINT16_MAX)
		return error_msg(err, EINVAL, "must be a whole number up to %d", UINT16_MAX);
	*(uint16_t *)place = (uint16_t)count;
	return 0;
}

const struct json_field process_selector_fields[] = {
	{ "pid", offsetof(struct process_selector, pid), e2b_field_uint32 },
	{ "tag", offsetof(struct process_selector, tag), e2b_field_optional_text },
	E2B_FIELDS_END,
};

static const struct json_field size_fields[] = {
	{ "rows", offsetof(struct terminal_size, rows), field_extent },
	{ "cols", offsetof(struct terminal_size, columns), field_extent },
	E2B_FIELDS_END,
};

const struct json_field process_terminal_fields[] = {
	{ "size", 0, .fields = size_fields },
	E2B_FIELDS_END,
};
