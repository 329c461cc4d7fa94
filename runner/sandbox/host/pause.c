/* pause.c - stopping and resuming all of a sandbox's commands with signals (see internal.h). */
#include "runner/sandbox/host/internal.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "runner/sandbox/common/command_tag.h"
#include "runner/sandbox/common/procfs.h"

#define STATE_LABEL "\nState:\t"
#define PARENT_LABEL "\nPPid:\t"

struct process_status {
	char state; /* as ps shows it; 0 if it is gone */
	pid_t parent;
};

struct pause_pass {
	int proc;
	struct buffer *stopped; /* of pid_t, in the order of stopping */
	struct buffer sorted;   /* a sorted copy of `stopped` from the pass's start */
	size_t running;         /* processes that may still run their own code */
};

static int open_process(int proc, pid_t pid)
{
	char name[16];
	(void)snprintf(name, sizeof(name), "%d", pid);
	return openat(proc, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static struct process_status read_status(int process)
{
	char text[512];
	procfs_read(process, "status", text, sizeof(text));
	const char *state = strstr(text, STATE_LABEL), *parent = strstr(text, PARENT_LABEL);
	if (!state || !parent)
		return (struct process_status){ 0 };
	return (struct process_status){ state[strlen(STATE_LABEL)],
		                        (pid_t)strtol(parent + strlen(PARENT_LABEL), NULL, 10) };
}

static int compare_pids(const void *left, const void *right)
{
	return *(const pid_t *)left - *(const pid_t *)right;
}

static bool was_signalled(const struct pause_pass *pass, pid_t pid)
{
	return BUFFER_FIND(&pass->sorted, pid_t, &pid, compare_pids);
}

/* Whether the process can run no code of its own. One that waits in the kernel, as for a vfork()
 * child, stops before it returns if it was sent SIGSTOP. A zombie may have other threads. */
static bool is_stopped(const struct pause_pass *pass, pid_t pid, char state)
{
	return strchr("Tt", state) || (strchr("DZ", state) && was_signalled(pass, pid));
}

static bool has_stopped_parent(const struct pause_pass *pass, struct process_status child)
{
	if (child.parent <= INIT_PID)
		return true;
	AUTO_CLOSE int parent = open_process(pass->proc, child.parent);
	return is_stopped(pass, child.parent, read_status(parent).state);
}

static void stop_process(void *context, int process, pid_t pid)
{
	struct pause_pass *pass = context;
	struct process_status status = read_status(process);
	if (is_stopped(pass, pid, status.state))
		return;
	pass->running++;
	if (has_stopped_parent(pass, status) &&
	    (was_signalled(pass, pid) || buffer_append(pass->stopped, &pid, sizeof(pid))))
		pidfd_send_signal(process, SIGSTOP, NULL, 0);
}

/* One pass over the processes. Returns how many may still be running. */
static int stop_some(int proc, struct buffer *stopped, struct error *err)
{
	struct pause_pass pass = { proc, stopped };
	buffer_append(&pass.sorted, buffer_text(stopped), stopped->size);
	BUFFER_SORT(&pass.sorted, pid_t, compare_pids);
	struct command_tag_walk walk = { COMMAND_TAG_ANY, stop_process, &pass };
	int rc = pass.sorted.failed ? -ENOMEM : command_tag_walk(proc, &walk);
	buffer_free(&pass.sorted);
	if (rc < 0 || stopped->failed)
		return error_set(err, rc < 0 ? -rc : ENOMEM, "stop the sandbox's processes");
	return (int)pass.running;
}

int pause_all(int proc, struct buffer *stopped, int64_t deadline, struct error *err)
{
	int rc;
	while ((rc = stop_some(proc, stopped, err)) > 0 && clock_steady() < deadline)
		poll(NULL, 0, 1);
	if (rc > 0)
		rc = error_msg(err, ETIMEDOUT, "%d of its processes didn't stop in time", rc);
	if (rc < 0)
		pause_resume_all(proc, stopped);
	return rc;
}

void pause_resume_all(int proc, struct buffer *stopped)
{
	for (size_t i = BUFFER_COUNT(stopped, pid_t); i-- > 0;) {
		AUTO_CLOSE int process = open_process(proc, BUFFER_ITEMS(stopped, pid_t)[i]);
		pidfd_send_signal(process, SIGCONT, NULL, 0);
	}
	buffer_free(stopped);
}
