#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "runner/api/e2b/process_internal.h"
#include "runner/api/e2b/process.h"

#define PROCESS_OF(each) CONTAINER_OF(each, struct process, link)

struct processes *processes_new(struct jobs *jobs)
{
	struct processes *processes = calloc(1, sizeof(*processes));
	if (processes) {
		processes->jobs = jobs;
		list_init(&processes->all);
	}
	return processes;
}

void processes_free(struct processes *processes)
{
	if (!processes)
		return;
	pthread_mutex_lock(&processes->lock);
	while (!list_empty(&processes->all))
		pthread_cond_wait(&processes->emptied, &processes->lock);
	pthread_mutex_unlock(&processes->lock);
	free(processes);
}

void process_unref(struct process *process)
{
	if (--process->refs > 0)
		return;
	close_fd(&process->end_fd);
	close_fd(&process->room_fd);
	close_fd(&process->input);
	close_fd(&process->outputs[0]);
	close_fd(&process->outputs[1]);
	command_release(process->command);
	json_decref(process->config);
	free(process->tag);
	free(process);
}

void process_release(struct process *process)
{
	if (!process)
		return;
	HOLD(&process->set->lock);
	process_unref(process);
}

static int take_frames(void *context, struct buffer *frames, struct error *err)
{
	struct hearer *hearer = context;
	eventfd_read(hearer->fd, &(eventfd_t){ 0 });
	HOLD(&hearer->process->set->lock);
	buffer_append(frames, buffer_text(&hearer->frames), hearer->frames.size);
	frames->failed |= hearer->frames.failed;
	buffer_free(&hearer->frames);
	eventfd_write(hearer->process->room_fd, 1);
	if (hearer->failure.code)
		return error_say(err, hearer->failure.code, "%s", hearer->failure.text);
	return !hearer->is_over;
}

static void stop_hearing(void *context)
{
	AUTO_FREE struct hearer *hearer = context;
	struct process *process = hearer->process;
	HOLD(&process->set->lock);
	list_remove(&hearer->link);
	process->hearer_count--;
	eventfd_write(process->room_fd, 1);
	process_unref(process);
	close_fd(&hearer->fd);
	buffer_free(&hearer->frames);
}

int process_listen(struct process *process, struct rpc_stream *out_stream, struct error *err)
{
	AUTO_FREE struct hearer *hearer = calloc(1, sizeof(*hearer));
	AUTO_CLOSE int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (!hearer || fd < 0)
		return error_set(err, errno, "listen to the process");
	HOLD(&process->set->lock);
	if (process->has_ended)
		return error_say(err, ENOENT, "the process has ended");
	if (process->hearer_count == PROCESS_LISTENERS_MAX)
		return error_say(err, EAGAIN,
		                 "%d clients listen to the process, which is the limit",
		                 PROCESS_LISTENERS_MAX);
	*hearer = (struct hearer){ .process = process, .fd = take_fd(&fd) };
	if (process->pid)
		frame_start(&hearer->frames, process->pid);
	list_init(&hearer->link);
	list_push(&process->hearers, &hearer->link);
	process->hearer_count++;
	process->refs++;
	*out_stream = (struct rpc_stream){ hearer, hearer->fd, "{\"event\":{\"keepalive\":{}}}",
		                           take_frames, stop_hearing };
	hearer = NULL;
	return 0;
}

static struct process *process_new(struct processes *processes, const struct catalog_entry *job,
                                   const struct process_order *order)
{
	struct process *process = malloc(sizeof(*process));
	if (!process)
		return NULL;
	*process = (struct process){
		.set = processes,
		.job = *job,
		.config = json_deep_copy(order->config),
		.tag = strdup(order->tag ?: ""),
		.has_terminal = order->command.terminal,
		.end_fd = eventfd(0, EFD_CLOEXEC),
		.room_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.outputs = { -1, -1 },
		.refs = 1,
		.input = -1,
	};
	list_init(&process->link);
	list_init(&process->hearers);
	if (!process->config || !process->tag || process->end_fd < 0 || process->room_fd < 0)
		process_release(TAKE(process));
	return process;
}

static int start_pump(struct process *process, bool has_stdin, struct error *err)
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
	int code = pthread_create(&thread, NULL, process_pump, process);
	if (code)
		return error_set(err, code, "start a thread");
	pthread_detach(thread);
	process->refs++;
	list_push(&process->set->all, &process->link);
	return 0;
}

int process_start(struct processes *processes, const struct catalog_entry *job,
                  const struct process_order *order, struct rpc_stream *out_stream,
                  struct error *err)
{
	AUTO_PROCESS struct process *process = process_new(processes, job, order);
	struct rpc_stream stream;
	int rc = process ? process_listen(process, &stream, err)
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

static bool runs_in(const struct process *process, const struct catalog_entry *job)
{
	return process->job.volume == job->volume && process->pid && !process->has_ended;
}

int process_find(struct processes *processes, const struct catalog_entry *job,
                 const struct process_selector *selector, struct process **out_process,
                 struct error *err)
{
	HOLD(&processes->lock);
	LIST_EACH (each, &processes->all) {
		struct process *process = PROCESS_OF(each);
		if (runs_in(process, job) &&
		    (selector->tag ? strcmp(process->tag, selector->tag) == 0
		                   : (uint32_t)process->pid == selector->pid)) {
			process->refs++;
			*out_process = process;
			return 0;
		}
	}
	return selector->tag
	               ? error_say(err, ENOENT, "no process with the tag '%.100s' runs",
	                           selector->tag)
	               : error_say(err, ENOENT, "no process that was started with pid %u runs",
	                           selector->pid);
}

json_t *processes_describe(struct processes *processes, const struct catalog_entry *job)
{
	AUTO_JSON json_t *list = json_array();
	HOLD(&processes->lock);
	LIST_EACH (each, &processes->all) {
		const struct process *process = PROCESS_OF(each);
		if (runs_in(process, job) &&
		    json_array_append_new(list,
		                          json_pack("{s:i, s:s*, s:o}", "pid", process->pid, "tag",
		                                    *process->tag ? process->tag : NULL, "config",
		                                    json_deep_copy(process->config))) < 0)
			return NULL;
	}
	return TAKE(list);
}

struct job_command *process_command(const struct process *process)
{
	return process->command;
}

int process_end_fd(const struct process *process)
{
	return process->end_fd;
}

bool process_has_terminal(const struct process *process)
{
	return process->has_terminal;
}

int process_open_input(struct process *process, struct error *err)
{
	HOLD(&process->set->lock);
	if (process->input < 0)
		return error_say(err, EBUSY,
		                 "the process's stdin is closed: start it with `stdin: true`");
	int fd = fcntl(process->input, F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? error_set(err, errno, "open the process's input") : fd;
}

void process_close_input(struct process *process)
{
	HOLD(&process->set->lock);
	close_fd(&process->input);
}

static int field_extent(const json_t *value, void *place, struct error *err)
{
	uint32_t count = 0;
	if (field_whole(value, &count, NULL) < 0 || count > UINT16_MAX)
		return error_say(err, EINVAL, "must be a whole number up to %d", UINT16_MAX);
	*(uint16_t *)place = (uint16_t)count;
	return 0;
}

const struct field selector_fields[] = {
	{ "pid", offsetof(struct process_selector, pid), field_whole },
	{ "tag", offsetof(struct process_selector, tag), field_optional },
	MESSAGE_END,
};

static const struct field size_fields[] = {
	{ "rows", offsetof(struct window, rows), field_extent },
	{ "cols", offsetof(struct window, columns), field_extent },
	MESSAGE_END,
};

const struct field terminal_fields[] = {
	{ "size", 0, .fields = size_fields },
	MESSAGE_END,
};
