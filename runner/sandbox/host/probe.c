#include "runner/sandbox/host/probe.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/cgroup_root.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/landlock.h"
#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/common/overlay.h"
#include "runner/sandbox/common/seccomp_filter.h"

/* Waits for a child that has described its failure, if any, in the shared `report`. */
static int await_trial(pid_t pid, struct error *report)
{
	int status = 0;
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (WIFSIGNALED(status))
		return error_msg(report, EPERM,
		                 "the trial was killed by signal %d: run jobfs outside the seccomp "
		                 "filter or supervisor that sent it",
		                 WTERMSIG(status));
	return -report->code;
}

/* Runs a trial in a child, since none of them can be undone. */
static int try_in_child(int (*trial)(struct error *), struct error *err)
{
	struct error *report = mmap(NULL, sizeof(*report), PROT_READ | PROT_WRITE,
	                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (report == MAP_FAILED)
		return error_oom(err);
	pid_t pid = fork();
	if (pid == 0)
		_exit(trial(report) < 0);

	int rc = pid < 0 ? error_set(report, errno, "fork") : await_trial(pid, report);
	if (rc < 0 && err)
		*err = *report;
	munmap(report, sizeof(*report));
	return rc;
}

/* Docker's seccomp filter refuses pivot_root even to a container that has every other right. If no
 * filter intervenes, the empty path gives ENOENT. */
static int try_pivot(struct error *report)
{
	if (syscall(SYS_pivot_root, "", "") < 0 && errno != ENOENT)
		return diagnose_setup(errno, "move into the sandbox's root", report);
	return 0;
}

/* Runs `trial` as init would, in new namespaces. */
static int try_in_namespaces(int (*trial)(struct error *), uint32_t id_range, struct error *report)
{
	struct job_user user;
	int rc = identity_job_user(&user, report) ?: namespaces_check_root(report);
	if (rc < 0)
		return rc;
	user.id_range = id_range;
	struct sandbox_account account = account_default(ACCOUNT_SANDBOX_ID, ACCOUNT_SANDBOX_ID);
	int pid = namespaces_create(user, &account, 0, report);
	if (pid != 0)
		return pid < 0 ? pid : await_trial(pid, report);

	return namespaces_set_up(user, &account, report) ?: trial(report);
}

static int try_root(struct error *report)
{
	return namespaces_mount_proc("/proc", report) ?: try_pivot(report);
}

static int try_namespaces(struct error *report)
{
	return try_in_namespaces(try_root, 0, report);
}

int probe_namespaces(struct buffer *detail, struct error *err)
{
	struct job_user user;
	int rc = identity_job_user(&user, err) ?: try_in_child(try_namespaces, err);
	if (rc == 0)
		buffer_printf(detail,
		              "user, mount, pid, net, ipc, uts and cgroup; jobs run as uid %u",
		              user.uid);
	return rc;
}

/* Tries an overlay of /usr, which the default policy shows. If /usr has a mount below it, a user
 * namespace may make neither a plain bind nor an overlay of it, and an empty directory is used. */
static int try_overlay_of_usr(struct error *report)
{
	if (mount("probe", "/dev", "tmpfs", 0, NULL) < 0 || mkdir("/dev/usr", 0755) < 0 ||
	    mkdir("/dev/empty", 0755) < 0 ||
	    (mount("/usr", "/dev/usr", NULL, MS_BIND, NULL) < 0 && errno != EINVAL))
		return diagnose_setup(errno, "mount an overlay's layers", report);
	AUTO_CLOSE int directory = open("/dev/usr", O_PATH | O_CLOEXEC);
	AUTO_CLOSE int empty = open("/dev/empty", O_PATH | O_CLOEXEC);
	AUTO_CLOSE int context = overlay_create(directory, empty);
	if (context < 0 && errno == EINVAL)
		return error_msg(
			report, EINVAL,
			"overlayfs refuses /usr, as it does a file system that ignores case or "
			"is two overlays deep: give jobs a template whose rootfs is a tarball");
	AUTO_CLOSE int tree = context < 0 ? -1 : fsmount(context, FSMOUNT_CLOEXEC, 0);
	return tree < 0 || overlay_refresh(context) < 0 ? diagnose_overlay(errno, "/usr", report)
	                                                : 0;
}

static int try_overlay(struct error *report)
{
	return try_in_namespaces(try_overlay_of_usr, 0, report);
}

int probe_overlay(struct buffer *detail, struct error *err)
{
	int rc = try_in_child(try_overlay, err);
	if (rc == 0)
		buffer_printf(detail,
		              "keeps jobs from the sockets and FIFOs in granted directories");
	return rc;
}

static int forbid_new_privileges(struct error *report)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return error_set(report, errno, "set no_new_privs");
	return 0;
}

static int try_landlock(struct error *report)
{
	struct landlock landlock;
	int abi = landlock_abi(report);
	if (abi < 0)
		return abi;
	int rc = landlock_begin(abi, &landlock, report) ?: forbid_new_privileges(report);
	return rc < 0 ? rc : landlock_enforce(&landlock, report);
}

int probe_landlock(struct buffer *detail, struct error *err)
{
	int rc = try_in_child(try_landlock, err);
	if (rc == 0)
		buffer_printf(detail, "ABI %d", landlock_abi(NULL));
	return rc;
}

static int try_seccomp(struct error *report)
{
	CLEANUP(seccomp_filter_free) struct seccomp_filter filter = { 0 };
	int rc = seccomp_filter_compile(&filter, report) ?: forbid_new_privileges(report);
	return rc < 0 ? rc : seccomp_filter_load(&filter, false, report);
}

int probe_seccomp(struct buffer *detail, struct error *err)
{
	int rc = try_in_child(try_seccomp, err);
	if (rc == 0)
		buffer_printf(detail, "the system call filter loads");
	return rc;
}

static int find_id_range(uint32_t *out_range, struct error *err)
{
	CLEANUP(cgroup_root_close) struct cgroup_root cgroup_root;
	cgroup_root_open(&cgroup_root);
	return identity_id_range(&cgroup_root, out_range, err);
}

static int try_becoming_root(struct error *report)
{
	return setresuid(0, 0, 0) < 0 ? diagnose_setup(errno, "become its root", report) : 0;
}

static int try_id_range(struct error *report)
{
	return try_in_namespaces(try_becoming_root, ID_RANGE_START, report);
}

int probe_root(struct buffer *detail, struct error *err)
{
	struct error reason;
	uint32_t id_range = 0;
	if (find_id_range(&id_range, &reason) < 0) {
		buffer_printf(detail, "faked in a job with an image, since %s", reason.text);
		return 0;
	}
	int rc = try_in_child(try_id_range, err);
	if (rc == 0)
		buffer_printf(detail, "real in a job with an image, on the %d ids from %u",
		              ACCOUNT_IDS, id_range);
	return rc;
}

int probe_cgroups(struct buffer *detail, struct error *err)
{
	CLEANUP(cgroup_root_close) struct cgroup_root cgroup_root;
	cgroup_root_open(&cgroup_root);
	AUTO_BUFFER struct buffer found = { 0 };
	unsigned missing = 0;
	for (unsigned controller = 1; controller & CONTROLLERS_LIMITING; controller <<= 1) {
		const struct cgroup_root_part *part = cgroup_root_find(&cgroup_root, controller);
		if (part) {
			cgroupfs_names(&found, controller, found.size ? ", " : "", "");
			buffer_printf(&found, " (v%d)", part->version);
		} else {
			missing |= controller;
		}
	}
	if (!missing)
		return buffer_printf(detail, "%s", buffer_text(&found)) ? 0 : error_oom(err);
	int rc = cgroup_root_missing_error(missing, err);
	return error_wrap(err, rc, "a limit on memory or CPUs that needs one will refuse the job");
}
