#include "runner/sandbox/setup/builder.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "runner/sandbox/common/cgroup.h"
#include "runner/sandbox/common/command_tag.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/landlock.h"
#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/common/procfs.h"
#include "runner/sandbox/common/protocol.h"
#include "runner/sandbox/common/rights.h"
#include "runner/sandbox/common/self_check.h"
#include "runner/sandbox/common/spec.h"
#include "runner/sandbox/init/command_spawn.h"
#include "runner/sandbox/init/init.h"
#include "runner/sandbox/setup/copy.h"
#include "runner/sandbox/setup/isolate.h"
#include "runner/sandbox/setup/landlock_rules.h"
#include "runner/sandbox/setup/mount_plan.h"
#include "runner/sandbox/setup/rootfs.h"
#include "runner/sandbox/setup/sources.h"

enum {
	JOB_OPEN_FILES = 1024, /* the soft limit, which programs that use select() rely on */
};

struct sandbox_build {
	const struct launcher_state *launcher_state;
	struct wire daemon;
	bool root_daemon;
	const struct sandbox_spec *spec;
	struct sandbox_rights rights;
	struct mount_plan plan;
	struct copies copies;
	struct wire_fds *cgroup_fds;
	int canary;         /* from self_check_open_canary() */
	int own_proc;       /* from switch_user_open_proc(), or -1 */
	int landlock_abi;   /* 0 if none was applied */
	char **hierarchies; /* from cgroup_hierarchies() */
	struct resource_view resource_view;
	struct connect_notify connect_notify;
	struct network_attempts network_attempts;
	struct init init;
};

typedef int build_step(struct sandbox_build *build, struct error *err);

static int die_with_launcher(struct sandbox_build *build, struct error *err)
{
	struct pollfd ended = { .fd = build->launcher_state->launcher, .events = POLLIN };
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || poll(&ended, 1, 0) != 0)
		return error_msg(err, ESRCH, LAUNCHER_PROGRAM " was killed");
	return 0;
}

/* Comes before anything that can block, so that the daemon can always kill what is stuck. */
static int send_pidfd(struct sandbox_build *build, struct error *err)
{
	AUTO_CLOSE int self = pidfd_open(getpid(), 0);
	if (self < 0)
		return error_set(err, errno, "open a pidfd");
	return wire_send(&build->daemon, json_pack("{s:s}", "event", "process"),
	                 &(struct wire_fds){ { self }, 1 }, err);
}

static int read_cgroup(struct sandbox_build *build, const json_t *cgroup, struct error *err)
{
	const json_t *numbers = json_object_get(cgroup, "cpus");
	cpu_set_t cpus = { 0 };
	for (size_t i = 0; i < json_array_size(numbers); i++)
		CPU_SET(json_integer_value(json_array_get(numbers, i)), &cpus);
	resource_view_init(&build->resource_view, json_get_integer(cgroup, "memory"), &cpus);
	build->hierarchies = wire_to_vector(json_object_get(cgroup, "hierarchies"));
	return build->hierarchies ? 0 : error_oom(err);
}

static int read_spec(struct sandbox_build *build, struct error *err)
{
	AUTO_JSON json_t *message = NULL;
	int rc = wire_receive(&build->daemon, NEVER, &message, NULL, err);
	if (rc == 0)
		rc = sandbox_spec_decode(message, &build->spec, err);
	if (rc < 0)
		return rc;
	uint32_t id_range = (uint32_t)json_get_integer(message, "id_range");
	build->rights = rights_of_sandbox(build->spec, id_range);
	build->plan.user = build->launcher_state->user;
	build->plan.user.id_range = build->rights.root_kind == ROOT_KIND_REAL ? id_range : 0;
	return read_cgroup(build, json_object_get(message, "cgroup"), err);
}

static int join_cgroup(struct sandbox_build *build, struct error *err)
{
	int rc = cgroup_join(build->cgroup_fds, err);
	wire_fds_close(build->cgroup_fds);
	return rc;
}

static int open_canary(struct sandbox_build *build, struct error *err)
{
	build->canary = self_check_open_canary(err);
	return MIN(build->canary, 0);
}

static int set_limit(int resource, rlim_t soft, rlim_t hard)
{
	struct rlimit limit;
	if (getrlimit(resource, &limit) < 0)
		return -1;
	limit.rlim_max = MIN(limit.rlim_max, hard);
	limit.rlim_cur = MIN(limit.rlim_max, soft);
	return setrlimit(resource, &limit);
}

static int build_plan(struct sandbox_build *build, struct error *err)
{
	/* Each entry of the plan will hold a descriptor. */
	if (set_limit(RLIMIT_NOFILE, RLIM_INFINITY, RLIM_INFINITY) < 0)
		return error_set(err, errno, "raise the limit on open files");
	build->plan.spec = build->spec;
	build->plan.etc_copy = build->launcher_state->etc_copy;
	identity_add_groups(&build->plan.user, &build->spec->caller);
	return mount_plan_build(&build->plan, err);
}

static int start_copies(struct sandbox_build *build, struct error *err)
{
	return copies_start(&build->copies, &build->plan, err);
}

static int open_sources(struct sandbox_build *build, struct error *err)
{
	int rc = sources_open(&build->plan, err) ?: isolate_sources(&build->plan, err);
	return rc ?: isolate_send_overlays(&build->plan, &build->daemon, err);
}

/* A root daemon must make its binds while it is still root. */
static int open_sources_as_root(struct sandbox_build *build, struct error *err)
{
	if (!build->root_daemon)
		return 0;
	int rc = namespaces_check_root(err);
	return rc < 0 ? rc : open_sources(build, err);
}

/* A rootless daemon may make binds only in a mount namespace of its own. */
static int open_sources_rootless(struct sandbox_build *build, struct error *err)
{
	return build->root_daemon ? 0 : open_sources(build, err);
}

/* Returns only in init, which becomes a child of the launcher. */
static int clone_init(struct sandbox_build *build, struct error *err)
{
	int pid = namespaces_create_for_job(build->plan.user, build->spec, err);
	if (pid > 0)
		_exit(0);
	return pid;
}

static int set_up_namespaces(struct sandbox_build *build, struct error *err)
{
	return namespaces_set_up(build->plan.user, &build->spec->user, err);
}

static int prepare_network(struct sandbox_build *build, struct error *err)
{
	if (build->spec->networked)
		namespaces_add_addresses();
	if (sandbox_spec_has_overlay(build->spec))
		namespaces_allow_low_ports();
	build->network_attempts = network_attempts_watch();
	return connect_notify_bind(&build->connect_notify, err);
}

static bool has_overlaid_grant(const struct mount_plan *plan)
{
	MOUNT_PLAN_EACH (entry, plan)
		if (entry->grant && entry->host_device)
			return true;
	return false;
}

/* For remounts (remount.h). Init isn't dumpable, so a rootless daemon can't open it itself. */
static int send_namespace(struct sandbox_build *build, struct error *err)
{
	if (!has_overlaid_grant(&build->plan))
		return 0;
	AUTO_CLOSE int namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
	if (namespace < 0)
		return error_set(err, errno, "open the sandbox's mount namespace");
	return wire_send(&build->daemon, json_pack("{s:s}", "event", "namespace"),
	                 &(struct wire_fds){ { namespace }, 1 }, err);
}

static int open_own_proc(struct sandbox_build *build, struct error *err)
{
	if (!build->rights.nests_users)
		return 0;
	build->own_proc = switch_user_open_proc(err);
	return MIN(build->own_proc, 0);
}

static int enter_root(struct sandbox_build *build, struct error *err)
{
	return rootfs_enter(&build->plan, build->hierarchies, &build->resource_view, err);
}

/* The launcher's standard descriptors are the host's /dev/null, and would pin the host's /dev. */
static int leave_launcher_session(struct sandbox_build *build, struct error *err)
{
	AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (null < 0 || dup2(null, fd) < 0)
			return error_set(err, errno, "open the sandbox's /dev/null");
	return setsid() < 0 ? error_set(err, errno, "start a session") : 0;
}

static int drop_privileges(struct sandbox_build *build, struct error *err)
{
	const struct sandbox_rights *rights = &build->rights;
	return rights_confine(rights, rights_kept_by_init(rights),
	                      rights->of_init | rights->of_user, err);
}

/* A limit can only be lowered, so init takes the highest tag, which leaves room for any
 * command's. */
static int tag_init(struct sandbox_build *build, struct error *err)
{
	if (set_limit(COMMAND_TAG_RESOURCE, COMMAND_TAG_INIT, COMMAND_TAG_INIT) < 0)
		return error_set(err, errno, "tag the sandbox's init");
	return 0;
}

static int make_copies(struct sandbox_build *build, struct error *err)
{
	if (!sandbox_spec_has_copies(build->spec))
		return 0;
	int rc = wire_send(&build->daemon, json_pack("{s:s}", "event", "copying"), NULL, err);
	return rc ?: copies_make(&build->copies, &build->plan, err);
}

static int apply_landlock(struct sandbox_build *build, struct error *err)
{
	int abi = landlock_abi(err);
	if (abi < 0)
		return mount_plan_degrade(&build->plan, abi, err);
	struct landlock landlock;
	int rc = landlock_begin(abi, &landlock, err);
	if (rc < 0)
		return rc;
	rc = landlock_rules_add(&landlock, &build->plan, err);
	if (rc == 0 && build->own_proc >= 0)
		rc = landlock_allow(&landlock, fd_path(build->own_proc).text, LANDLOCK_WRITE, err);
	if (rc == 0)
		rc = landlock_enforce(&landlock, err);
	close_fd(&landlock.ruleset);
	build->landlock_abi = abi;
	return rc;
}

static int apply_seccomp(struct sandbox_build *build, struct error *err)
{
	return seccomp_filter_load(&build->launcher_state->filter, build->rights.nests_users, err);
}

/* By now init has the job's rights to files, so what it can reach the job can. */
static int check_view(struct sandbox_build *build, struct error *err)
{
	return rootfs_check(&build->plan, err);
}

static int prepare_workdir(struct sandbox_build *build, struct error *err)
{
	int rc = command_enter_workdir(build->spec->workdir, err);
	if (rc == 0 && chdir("/") < 0)
		return error_set(err, errno, "leave the working directory");
	return rc;
}

/* The kernel counts tasks for each user of each user namespace, so RLIMIT_NPROC is this sandbox's
 * alone. A job with many users is held by its cgroup. */
static int set_job_limits(struct sandbox_build *build, struct error *err)
{
	rlim_t tasks = sandbox_task_limit(build->spec->policy);
	if (set_limit(RLIMIT_CORE, 0, 0) < 0 || set_limit(RLIMIT_NPROC, tasks, tasks) < 0 ||
	    set_limit(RLIMIT_NOFILE, JOB_OPEN_FILES, RLIM_INFINITY) < 0)
		return error_set(err, errno, "set the job's resource limits");
	return 0;
}

static int become_init(struct sandbox_build *build, struct error *err)
{
	mount_plan_close(&build->plan);
	close(build->launcher_state->launcher);
	build->init = (struct init){
		.daemon = &build->daemon,
		.exec_context = { build->spec, &build->launcher_state->filter, build->plan.user,
		                  build->rights, build->own_proc },
		.ca_stores = build->plan.ca_stores,
		.connect_notify = &build->connect_notify,
		.network_attempts = &build->network_attempts,
		.resource_view = &build->resource_view,
	};
	return init_prepare(&build->init, err);
}

static int report_ready(struct sandbox_build *build, struct error *err)
{
	json_t *warnings = build->plan.warnings ? build->plan.warnings : json_array();
	json_t *self_check = self_check_run(build->spec->policy->hash, build->canary,
	                                    build->landlock_abi, isolate_verify(&build->plan));
	close_fd(&build->canary);
	AUTO_CLOSE int terminals = open("/dev/pts", O_PATH | O_CLOEXEC);
	if (terminals < 0)
		return error_set(err, errno, "open /dev/pts");
	return wire_send(&build->daemon,
	                 json_pack("{s:s, s:o, s:b, s:o}", "event", "ready", "warnings", warnings,
	                           "reduced", build->plan.reduced, "self_check", self_check),
	                 &(struct wire_fds){ { build->init.proc, terminals }, 2 }, err);
}

static const struct {
	build_step *run;
	const char *reason_code; /* the attestation's, if not the general "setup_failed" */
} steps[] = {
	/* In the builder */
	{ die_with_launcher },
	{ send_pidfd },
	{ join_cgroup, "limit_unavailable" },
	{ read_spec },
	{ open_canary },
	{ build_plan, "path_unavailable" },
	{ start_copies, "copy_failed" },
	{ open_sources_as_root, "path_unavailable" },
	{ clone_init, "namespaces_unavailable" },
	/* In init, with every capability over the new namespaces */
	{ die_with_launcher },
	{ send_pidfd },
	{ set_up_namespaces, "namespaces_unavailable" },
	{ prepare_network, "namespaces_unavailable" },
	{ open_sources_rootless, "path_unavailable" },
	{ send_namespace },
	{ open_own_proc, "namespaces_unavailable" },
	{ enter_root, "path_unavailable" },
	{ leave_launcher_session },
	{ drop_privileges },
	/* In init, with only the capabilities of rights.h */
	{ tag_init },
	{ make_copies, "copy_failed" },
	{ apply_landlock, "landlock_unavailable" },
	{ apply_seccomp, "seccomp_unavailable" },
	{ check_view, "path_unavailable" },
	{ prepare_workdir, "path_unavailable" },
	{ set_job_limits, "limit_unavailable" },
	{ become_init },
	{ report_ready },
};

static _Noreturn void report_failure(struct sandbox_build *build, const char *reason_code,
                                     const struct error *err)
{
	json_t *report =
		json_pack("{s:o, s:s*}", "error", wire_from_error(err), "reason_code", reason_code);
	_exit(wire_send(&build->daemon, report, NULL, NULL) < 0 ? 2 : 1);
}

void builder_run(const struct launcher_state *launcher_state, int socket,
                 struct wire_fds *cgroup_fds)
{
	struct sandbox_build build = {
		.launcher_state = launcher_state,
		.daemon = { .fd = socket, .accepts_fds = true },
		.root_daemon = identity_is_root(),
		.cgroup_fds = cgroup_fds,
		.own_proc = -1,
	};
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		struct error err;
		if (steps[i].run(&build, &err) < 0)
			report_failure(&build, steps[i].reason_code, &err);
	}
	init_serve(&build.init);
	_exit(0);
}
