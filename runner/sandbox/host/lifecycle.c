/* lifecycle.c - making a sandbox, and ending it so that nothing is left. */
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/units.h"
#include "runner/sandbox/common/command_tag.h"
#include "runner/sandbox/common/spec.h"
#include "runner/sandbox/host/internal.h"

/* Each step takes milliseconds, unless a file system that a caller named has hung. */
#define ANSWER_TIMEOUT (60 * SECOND)

/* How long a failed creation, and the end of a job, wait for killed processes. One that sleeps in a
 * hung file system may never end, but it will run no further. */
#define UNFINISHED_TIMEOUT SECOND
#define END_TIMEOUT (10 * SECOND)

/* A killed init that takes longer than this to end may be waiting behind the job for a CPU. */
#define INIT_TIMEOUT (20 * MILLISECOND)
/* For init to report what its processes used. A cancel has a second in all. */
#define LAST_USAGE_TIMEOUT (300 * MILLISECOND)

static int connect_builder(struct sandbox *sandbox, struct launcher *launcher, struct error *err)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, errno, "make a socket for the sandbox");
	sandbox->wire.fd = pair[0];
	AUTO_CLOSE int theirs = pair[1];

	struct timeval limit = { .tv_sec = ANSWER_TIMEOUT / SECOND };
	if (setsockopt(pair[0], SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0)
		return error_set(err, errno, "limit waits on the sandbox's socket");
	CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
	int rc = cgroup_open_fds(&sandbox->cgroup, &fds, err);
	fds.fd[fds.count++] = take_fd(&theirs);
	return rc ?: launcher_request(launcher, "create", &fds, err);
}

static int accept_ready(struct sandbox *sandbox, json_t *ready, struct attestation *attestation,
                        struct error *err)
{
	if (sandbox->proc < 0)
		return error_set(err, EMFILE, "take the sandbox's descriptors");
	attestation->self_check = json_incref(json_object_get(ready, "self_check"));
	attestation->reduced = json_get_flag(ready, "reduced");
	if (attestation->rights.root_kind == ROOT_KIND_REAL) {
		uint64_t tasks = sandbox_task_limit(attestation->spec->policy);
		int rc = cgroup_limit_tasks(&sandbox->cgroup, tasks, err);
		if (rc < 0)
			return attestation_set_reason(attestation, rc, "limit_unavailable");
	}
	attestation->limits = cgroup_read_limits(&sandbox->cgroup);
	sandbox->pid_namespace = (uint64_t)json_get_integer(
		json_object_get(attestation->self_check, "namespaces"), "pid");
	sandbox->warnings = wire_to_vector(json_object_get(ready, "warnings"));
	return sandbox->warnings ? attestation_verify(attestation, err) : error_oom(err);
}

static json_t *describe_cgroup(const struct cgroup *cgroup, const struct policy *policy)
{
	json_t *cpus = json_array();
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cgroup->cpus))
			json_array_append_new(cpus, json_integer(cpu));
	uint64_t memory = cgroup_job_capacity(cgroup, policy).memory_bytes;
	return json_pack("{s:o, s:I, s:o}", "hierarchies", cgroup_hierarchies(cgroup), "memory",
	                 (json_int_t)MIN(memory, INT64_MAX), "cpus", cpus);
}

static int build(struct sandbox *sandbox, int cancel_fd, struct attestation *attestation,
                 struct error *err)
{
	json_t *spec = sandbox_spec_encode(attestation->spec);
	json_object_set_new(spec, "cgroup",
	                    describe_cgroup(&sandbox->cgroup, attestation->spec->policy));
	json_object_set_new(spec, "id_range", json_integer(sandbox->user.id_range));
	overlays_keep_spec(&sandbox->overlays, spec, attestation->spec->store);
	/* A builder that has exited already may have left its reason, which is the better error. */
	int rc = wire_send(&sandbox->wire, spec, NULL, err);
	if (rc < 0 && rc != -EPIPE && rc != -ECONNRESET)
		return rc;

	AUTO_JSON json_t *answer = NULL;
	rc = channel_await(sandbox, "ready", clock_steady() + ANSWER_TIMEOUT, cancel_fd, &answer,
	                   err);
	if (rc == -ETIMEDOUT)
		return attestation_set_reason(
			attestation,
			error_msg(err, ETIMEDOUT,
		                  "the sandbox wasn't ready after %s: check that the file systems "
		                  "of the job's inputs and policy paths answer",
		                  duration_format(ANSWER_TIMEOUT).text),
			"timeout");
	if (rc == -ECONNRESET && cgroup_oom_kills(&sandbox->cgroup) > 0)
		return attestation_set_reason(
			attestation,
			error_msg(
				err, ENOMEM,
				"memory ran out while the sandbox was built, and what is copied to "
				"scratch counts: raise --memory or the policy's limits.memory"),
			"out_of_memory");
	if (rc < 0)
		return rc;
	rc = attestation_set_reason(attestation, message_to_error(answer, err),
	                            json_get_text_or_empty(answer, "reason_code"));
	return rc ?: accept_ready(sandbox, answer, attestation, err);
}

static bool await_end(const struct sandbox *sandbox, int64_t deadline)
{
	struct pollfd end = { .fd = sandbox->process, .events = POLLIN };
	return TEMP_FAILURE_RETRY(poll(&end, 1, clock_poll_timeout(deadline))) > 0;
}

/* The kernel reports the end of a namespace's init only after that of every other process. */
static bool kill_process(struct sandbox *sandbox, int64_t deadline)
{
	if (sandbox->process < 0)
		return true;
	pidfd_send_signal(sandbox->process, SIGKILL, NULL, 0);
	while (!await_end(sandbox, MIN(deadline, clock_steady() + INIT_TIMEOUT))) {
		int found = command_tag_kill(sandbox->proc, COMMAND_TAG_ANY);
		cgroup_unthrottle(&sandbox->cgroup);
		if (found <= 0 || clock_steady() >= deadline)
			break;
	}
	bool ended = await_end(sandbox, deadline);
	close_fd(&sandbox->process);
	return ended;
}

/* Kills a sandbox that failed to build. A process may not have sent its pidfd yet, so this goes on
 * until none holds the socket. */
static void kill_unfinished(struct sandbox *sandbox)
{
	int64_t deadline = clock_steady() + UNFINISHED_TIMEOUT;
	shutdown(sandbox->wire.fd, SHUT_WR);
	for (;;) {
		kill_process(sandbox, deadline);
		AUTO_JSON json_t *message = NULL;
		if (channel_receive(sandbox, deadline, &message, NULL) < 0)
			return;
	}
}

static int create(struct sandbox *sandbox, struct launcher *launcher, int cancel_fd,
                  struct attestation *attestation, struct error *err)
{
	const struct sandbox_spec *spec = attestation->spec;
	if (spec->grant_count > SANDBOX_GRANTS_MAX)
		return error_msg(err, E2BIG,
		                 "a job may have %d inputs and read-only paths, not %zu: grant a "
		                 "directory that holds them",
		                 SANDBOX_GRANTS_MAX, spec->grant_count);
	int rc = attestation_check_policy(attestation, err);
	if (rc < 0)
		return rc;
	rc = cgroup_create(&sandbox->cgroup, launcher_cgroup_root(launcher), spec->job_id,
	                   spec->policy, err);
	if (rc < 0)
		return attestation_set_reason(attestation, rc, "limit_unavailable");
	rc = connect_builder(sandbox, launcher, err);
	if (rc < 0)
		return rc;
	rc = build(sandbox, cancel_fd, attestation, err);
	if (rc < 0)
		kill_unfinished(sandbox);
	return rc;
}

static struct sandbox *sandbox_new(const char *job_id, struct launcher *launcher)
{
	struct sandbox *sandbox = calloc(1, sizeof(*sandbox));
	if (!sandbox)
		return NULL;
	sandbox->wire = (struct wire){ .fd = -1, .accepts_fds = true };
	(void)snprintf(sandbox->job_id, sizeof(sandbox->job_id), "%s", job_id);
	sandbox->launcher = launcher;
	sandbox->user = launcher_job_user(launcher);
	sandbox->overlays.namespace = sandbox->overlays.spec_file = sandbox->overlays.sender = -1;
	sandbox->overlays.receiver = (struct wire){ .fd = -1, .accepts_fds = true };
	sandbox->process = sandbox->proc = sandbox->terminals = -1;
	return sandbox;
}

int sandbox_create(struct launcher *launcher, const struct sandbox_spec *spec, int cancel_fd,
                   struct sandbox **out_sandbox, json_t **out_attestation, struct error *err)
{
	CLEANUP(attestation_free)
	struct attestation attestation = {
		spec, rights_of_sandbox(spec, launcher_job_user(launcher).id_range)
	};
	struct sandbox *sandbox = sandbox_new(spec->job_id, launcher);
	int rc = sandbox ? create(sandbox, launcher, cancel_fd, &attestation, err) : error_oom(err);
	attestation_set_reason(&attestation, rc, "setup_failed");
	*out_attestation = rc == -ECANCELED ? NULL : attestation_describe(&attestation);
	if (rc < 0)
		sandbox_destroy(sandbox);
	else
		*out_sandbox = sandbox;
	return rc;
}

/* Only a cgroup counts the usage of processes that die with init. Without one, init is asked to
 * kill and reap them first. */
static void collect_last_usage(struct sandbox *sandbox)
{
	const struct cgroup_root *cgroup_root = sandbox->cgroup.cgroup_root;
	if ((sandbox->running == 0 && !sandbox->others_alive) ||
	    (cgroup_root_find(cgroup_root, CONTROLLER_CPU_TIME) &&
	     cgroup_root_find(cgroup_root, CONTROLLER_MEMORY)))
		return;
	AUTO_JSON json_t *answer = NULL;
	if (channel_send(sandbox, json_pack("{s:s}", "op", "end"), NULL, NULL) == 0)
		IGNORE_RESULT(channel_await(sandbox, "ended", clock_steady() + LAST_USAGE_TIMEOUT,
		                            -1, &answer, NULL));
}

struct sandbox_exit_report sandbox_destroy(struct sandbox *sandbox)
{
	struct sandbox_exit_report exit_report = { 0 };
	if (!sandbox)
		return exit_report;
	const char **fault = exit_report.faults;
	collect_last_usage(sandbox);
	if (!kill_process(sandbox, clock_steady() + END_TIMEOUT))
		*fault++ = "processes_remain";
	exit_report.usage = sandbox_usage(sandbox);
	exit_report.oom_kills = sandbox_oom_kills(sandbox);
	close_fd(&sandbox->proc);
	close_fd(&sandbox->terminals);
	overlays_free(&sandbox->overlays);
	if (!cgroup_remove(&sandbox->cgroup))
		*fault = "cgroup_remains";

	close_fd(&sandbox->wire.fd);
	wire_free(&sandbox->wire);
	wire_vector_free(sandbox->warnings);
	buffer_free(&sandbox->stopped);
	free(sandbox);
	return exit_report;
}
