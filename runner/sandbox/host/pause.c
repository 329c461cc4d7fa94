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

struct sighting {
	char state; /* as ps shows it; 0 if it is gone */
	pid_t parent;
};

struct round {
	int proc;
	struct buffer *stopped; /* of pid_t, in the order of stopping */
	struct buffer sorted;   /* the same as the round began, to search */
	size_t restless;        /* processes that may still run their own code */
};

static int open_process(int proc, pid_t pid)
{
	char name[16];
	(void)snprintf(name, sizeof(name), "%d", pid);
	return openat(proc, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static struct sighting sight(int process)
{
	char text[512];
	procfs_read(process, "status", text, sizeof(text));
	const char *state = strstr(text, STATE_LABEL), *parent = strstr(text, PARENT_LABEL);
	if (!state || !parent)
		return (struct sighting){ 0 };
	return (struct sighting){ state[strlen(STATE_LABEL)],
		                  (pid_t)strtol(parent + strlen(PARENT_LABEL), NULL, 10) };
}

static int compare_pids(const void *left, const void *right)
{
	return *(const pid_t *)left - *(const pid_t *)right;
}

static bool was_told(const struct round *round, pid_t pid)
{
	return BUFFER_FIND(&round->sorted, pid_t, &pid, compare_pids);
}

/* One that waits in the kernel, as for a vfork() child, stops before it comes out. A zombie may
 * have other threads. */
static bool is_still(const struct round *round, pid_t pid, char state)
{
	return strchr("Tt", state) || (strchr("DZ", state) && was_told(round, pid));
}

static bool has_still_parent(const struct round *round, struct sighting child)
{
	if (child.parent <= INIT_PID)
		return true;
	AUTO_CLOSE int parent = open_process(round->proc, child.parent);
	return is_still(round, child.parent, sight(parent).state);
}

static void stop_process(void *context, int process, pid_t pid)
{
	struct round *round = context;
	struct sighting seen = sight(process);
	if (is_still(round, pid, seen.state))
		return;
	round->restless++;
	if (has_still_parent(round, seen) &&
	    (was_told(round, pid) || buffer_append(round->stopped, &pid, sizeof(pid))))
		pidfd_send_signal(process, SIGSTOP, NULL, 0);
}

/* Returns how many were restless. */
static int stop_some(int proc, struct buffer *stopped, struct error *err)
{
	struct round round = { proc, stopped };
	buffer_append(&round.sorted, buffer_text(stopped), stopped->size);
	BUFFER_SORT(&round.sorted, pid_t, compare_pids);
	int rc = round.sorted.failed
	                 ? -ENOMEM
	                 : command_tag_walk(proc, &(struct command_tag_walk){
							  COMMAND_TAG_ANY, stop_process, &round });
	buffer_free(&round.sorted);
	if (rc < 0 || stopped->failed)
		return error_set(err, rc < 0 ? -rc : ENOMEM, "stop the sandbox's processes");
	return (int)round.restless;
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
