/* command.c - makes a command from a request and gives it a thread, and passes other threads'
 * requests to that thread. */
#include "runner/job/command/command.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "runner/job/internal.h"

static const struct terminal_size default_window = { 24, 80 };

static void command_free(struct job_command *command)
{
	console_free(command->console);
	for (size_t fd = 0; fd < ARRAY_SIZE(command->stdio); fd++)
		close_fd(&command->stdio[fd]);
	close_fd(&command->wake_fd);
	close_fd(&command->input);
	json_decref(command->annotation);
	wire_vector_free(command->argv);
	wire_vector_free(command->env);
	json_decref(command->limit_hints);
	free(command->workdir);
	free(command->user);
	free(command);
}

static int copy_argv_and_user(struct job_command *command, const struct job_plan *plan,
                              const struct command_request *request, struct error *err)
{
	const char *user = NULL;
	int rc = plan_field_error(plan, "user", plan_choose_user(plan, request->user, &user, err),
	                          err);
	if (rc < 0)
		return rc;
	if (user && !(command->user = strdup(user)))
		return error_oom(err);
	if (vector_count(request->argv) == 0)
		return plan_image_command(plan, &command->argv, err);
	command->argv = vector_join(&request->argv, 1);
	return command->argv ? 0 : error_oom(err);
}

static int copy_request(struct job_command *command, const struct job_plan *plan,
                        const struct command_request *request, struct error *err)
{
	AUTO_BUFFER struct buffer term = { 0 };
	if (command->terminal && request->term)
		buffer_printf(&term, "TERM=%s", request->term);
	char **of_template = plan->template ? plan->template->env : NULL;
	const char *const *layers[] = { (const char *[]){ term.data, NULL },
		                        (const char *const *)of_template,
		                        (const char *const *)plan->spec.env,
		                        (const char *const *)plan->placeholders, request->env };
	command->env = vector_join(layers, ARRAY_SIZE(layers));
	if (request->workdir)
		command->workdir = workdir_resolve(plan->workdir, request->workdir);
	command->annotation = json_deep_copy(request->annotation);
	if ((request->annotation && !command->annotation) || term.failed || !command->env ||
	    (request->workdir && !command->workdir))
		return error_oom(err);
	size_t variables = vector_count((const char *const *)command->env);
	if (variables > SANDBOX_VARIABLES_MAX)
		return error_msg(err, E2BIG, "a command may have %d environment variables, not %zu",
		                 SANDBOX_VARIABLES_MAX, variables);
	return copy_argv_and_user(command, plan, request, err);
}

static int open_stdio(struct job_command *command, struct job *job,
                      const struct command_request *request, struct error *err)
{
	struct console_config config = {
		.command = command,
		.logs = job->files.log_writers,
		.user = launcher_job_user(job->jobs->launcher),
		.terminal = command->terminal,
		.detached = request->detached,
		.has_output_pipes = !request->detached && !request->subscriber,
	};
	int rc = console_new(&config, command->stdio, &command->console, err);
	if (rc < 0 || !request->subscriber)
		return rc;
	AUTO_CLOSE int input = take_fd(&command->stdio[STDIN_FILENO]);
	if (!request->keeps_input)
		return 0;
	if (fcntl(input, F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, errno, "open the command's input");
	command->input = take_fd(&input);
	return 0;
}

int command_new(struct job *job, const struct command_request *request,
                struct job_command **out_command, struct error *err)
{
	struct job_command *command = malloc(sizeof(*command));
	if (!command)
		return error_oom(err);
	*command = (struct job_command){
		.timeout = request->timeout,
		.terminal = request->terminal || job->plan.spec.terminal,
		.awaits_output = request->awaits_output,
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.refs = 1,
		.input = -1,
		.stdio = { -1, -1, -1 },
		.window = request->window.rows && request->window.columns ? request->window
		                                                          : default_window,
	};
	list_init(&command->link);
	list_init(&command->subscribers);
	int rc = command->wake_fd < 0 ? error_set(err, errno, "make the command's descriptors")
	                              : copy_request(command, &job->plan, request, err);
	if (rc == 0)
		rc = open_stdio(command, job, request, err);
	if (rc < 0) {
		command_free(command);
		return rc;
	}
	*out_command = command;
	return 0;
}

static int error_ended(const char *name, struct error *err)
{
	return error_msg(
		err, ESRCH,
		"the job '%s' has ended: `jobfs create --from %s` starts one with its files", name,
		name);
}

static int check_can_start(const struct job *job, struct error *err)
{
	if (job->state.outcome.end_reason != END_NONE)
		return error_ended(job->entry.name, err);
	if (job->commands.busy >= SANDBOX_COMMANDS_MAX)
		return error_msg(err, EAGAIN,
		                 "%d commands are running in the job '%s', which is the limit",
		                 SANDBOX_COMMANDS_MAX, job->entry.name);
	if (job->commands.open >= OPEN_COMMANDS_MAX)
		return error_msg(
			err, EAGAIN,
			"the output of %d commands of the job '%s' is still open, which is "
			"the limit: send that of background processes to a file",
			OPEN_COMMANDS_MAX, job->entry.name);
	return job_check_unpaused(job, err);
}

int command_register(struct job *job, struct job_command *command, struct error *err)
{
	ASSERT_HELD(&job->lock);
	command->job = job_ref(job);
	int rc = check_can_start(job, err);
	if (rc < 0)
		return rc;
	command->status.number = job->commands.last_number + 1;
	rc = job_start_thread(job, command_run, command, err);
	if (rc < 0)
		return rc;
	command->refs++;
	list_push(&job->commands.list, &command->link);
	job->commands.last_number++;
	job->commands.open++;
	job->commands.busy++;
	job->commands.logging++;
	return 0;
}

static int exec_in(struct job *job, const struct command_request *request,
                   struct job_command **out_command, struct error *err)
{
	struct job_command *command = NULL;
	int rc = command_new(job, request, &command, err);
	if (rc != 0)
		return rc;
	mutex_lock(&job->lock);
	rc = command_register(job, command, err);
	/* The command's thread can't get to the start until the job is unlocked. */
	if (rc == 0 && request->subscriber)
		subscribers_add(command, request->subscriber);
	mutex_unlock(&job->lock);
	if (rc < 0)
		command_unref(command);
	else
		*out_command = command;
	return rc;
}

int jobs_exec(struct jobs *jobs, const struct catalog_entry *entry,
              const struct command_request *request, struct job_command **out_command,
              struct error *err)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	return job ? exec_in(job, request, out_command, err) : error_ended(entry->name, err);
}

void command_unref(struct job_command *command)
{
	if (--command->refs > 0)
		return;
	struct job *job = command->job;
	command_free(command);
	job_release(job);
}

/* Pipes that were never taken must close now, or the command would wait for their reader. */
void command_release(struct job_command *command)
{
	if (command && !command->job)
		command_free(TAKE(command));
	if (!command)
		return;
	mutex_lock(&command->job->lock);
	for (size_t fd = 0; fd < ARRAY_SIZE(command->stdio); fd++)
		close_fd(&command->stdio[fd]);
	mutex_unlock(&command->job->lock);
	command_unref(command);
}

size_t command_take_stdio(struct job_command *command, int out_stdio[3])
{
	HOLD(&command->job->lock);
	size_t count = 0;
	for (; count < ARRAY_SIZE(command->stdio) && command->stdio[count] >= 0; count++)
		out_stdio[count] = take_fd(&command->stdio[count]);
	return count;
}

static void request_kill(struct job_command *command)
{
	struct job *job = command->job;
	ASSERT_HELD(&job->lock);
	if (command->ends_job || (command->first && job->state.phase == PHASE_BUILDING))
		job_end(job, END_CANCELLED);
	command->kill_requested = true;
	pthread_cond_broadcast(&job->changed);
	eventfd_write(command->wake_fd, 1);
}

void command_kill(struct job_command *command)
{
	HOLD(&command->job->lock);
	request_kill(command);
}

bool jobs_kill_command(struct jobs *jobs, const struct catalog_entry *entry, pid_t pid)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	if (!job || pid <= 0)
		return false;
	HOLD(&job->lock);
	LIST_EACH (link, &job->commands.list) {
		struct job_command *command = CONTAINER_OF(link, struct job_command, link);
		if (command->status.pid != pid || command->exited)
			continue;
		request_kill(command);
		return true;
	}
	return false;
}

void command_signal(struct job_command *command, int signal)
{
	if (signal < 1 || signal > SIGNAL_MAX)
		return;
	HOLD(&command->job->lock);
	command->signals |= (uint64_t)1 << signal;
	if (command->job->state.phase == PHASE_BUILDING)
		request_kill(command);
	pthread_cond_broadcast(&command->job->changed);
	eventfd_write(command->wake_fd, 1);
}

void command_resize(struct job_command *command, struct terminal_size window)
{
	HOLD(&command->job->lock);
	if (window.rows && window.columns)
		command->window = window;
	command->resized = true;
	eventfd_write(command->wake_fd, 1);
}

int command_open_input(struct job_command *command, struct error *err)
{
	HOLD(&command->job->lock);
	if (command->status.done)
		return error_msg(err, ENOENT, "the process ended before it had read its input");
	if (command->input < 0)
		return error_msg(err, EPIPE, "the command's stdin is closed");
	int fd = fcntl(command->input, F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? error_set(err, errno, "open the command's input") : fd;
}

void command_close_input(struct job_command *command)
{
	HOLD(&command->job->lock);
	close_fd(&command->input);
}

void jobs_list_annotated_commands(struct jobs *jobs, const struct catalog_entry *entry,
                                  struct buffer *out)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	if (!job)
		return;
	HOLD(&job->lock);
	LIST_EACH (link, &job->commands.list) {
		struct job_command *command = CONTAINER_OF(link, struct job_command, link);
		struct listed_command listed = { command, command->status.pid };
		if (command->annotation && listed.pid && !command->status.done &&
		    buffer_append(out, &listed, sizeof(listed)))
			command->refs++;
	}
}

void command_list_free(struct buffer *list)
{
	BUFFER_EACH (struct listed_command, listed, list)
		command_release(listed->command);
	buffer_free(list);
}

const json_t *command_annotation(const struct job_command *command)
{
	return command->annotation;
}

json_t *command_limit_hints(struct job_command *command)
{
	HOLD(&command->job->lock);
	return json_deep_copy(command->limit_hints);
}
