#include "runner/sandbox/init/command_spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "runner/sandbox/common/command_tag.h"
#include "runner/sandbox/common/handoff.h"
#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/common/protocol.h"
#include "runner/sandbox/common/spec.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define OWN_HOSTS "localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1," SANDBOX_HOSTNAME

static void print_failure(int fd, const char *action, const char *name, const char *reason)
{
	AUTO_BUFFER struct buffer safe = { 0 };
	dprintf(fd, "jobfs: can't %s '%.1000s': %s\n", action, text_for_terminal(&safe, name),
	        reason);
}

static _Noreturn void fail(int status, const char *action, const char *name, const char *reason)
{
	print_failure(STDERR_FILENO, action, name, reason);
	_exit(status);
}

/* Uses the raw system call, since glibc won't reset its own two signals, which posix_spawn() left
 * ignored. */
static int reset_signals(void)
{
	static const unsigned long default_action[8]; /* all zeros in any architecture's layout */
	for (int signal = 1; signal < NSIG; signal++)
		syscall(SYS_rt_sigaction, signal, default_action, NULL, (size_t)NSIG / 8);
	sigset_t none;
	sigemptyset(&none);
	return sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Init keeps 0, 1 and 2 open, so none of `stdio` is one of them. */
static int set_standard_descriptors(const int stdio[3])
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (dup2(stdio[fd], fd) < 0)
			return -1;
	return 0;
}

static int set_each(const char *const *names, const char *value)
{
	int rc = 0;
	for (; rc == 0 && *names; names++)
		rc = setenv(*names, value, true);
	return rc;
}

static int set_network_variables(void)
{
	static const char *const proxy[] = { "http_proxy", "HTTP_PROXY", "https_proxy",
		                             "HTTPS_PROXY", NULL };
	static const char *const direct[] = { "no_proxy", "NO_PROXY", NULL };
	static const char *const trust[] = {
		"SSL_CERT_FILE",
		"CURL_CA_BUNDLE",
		"REQUESTS_CA_BUNDLE",
		"GIT_SSL_CAINFO",
		"NODE_EXTRA_CA_CERTS",
		"DENO_CERT",
		"PIP_CERT",
		"AWS_CA_BUNDLE",
		"CARGO_HTTP_CAINFO",
		"npm_config_cafile",
		NULL,
	};
	char url[32];
	(void)snprintf(url, sizeof(url), "http://127.0.0.1:%d", EGRESS_PORT);
	int rc = set_each(proxy, url) ?: set_each(direct, OWN_HOSTS);
	return rc ?: set_each(trust, CA_BUNDLE_PATH);
}

static int set_home_variables(bool as_root)
{
	static const char *const names[] = { "USER", "LOGNAME", NULL };
	const char *path = as_root ? DEFAULT_PATH : HOME_USER_DIR "/.local/bin:" DEFAULT_PATH;
	if (set_each(names, as_root ? "root" : HOME_USER_NAME) < 0 ||
	    setenv("HOME", as_root ? ROOT_HOME : HOME_USER_DIR, true) < 0)
		return -1;
	return setenv("PATH", path, true);
}

/* Sets this process's own environment, because that is where execvp() looks for PATH. */
static int set_environment(const struct sandbox_spec *spec, const struct init_command *command)
{
	const char *const clean[][2] = {
		{ "PATH", DEFAULT_PATH },
		{ "HOME", HOME_PATH },
		{ "LANG", "C.UTF-8" },
		{ "JOBFS_JOB_ID", command->job_id },
		{ "JOBFS_ARTIFACTS", ARTIFACTS_PATH },
	};
	if (clearenv() != 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(clean); i++)
		if (setenv(clean[i][0], clean[i][1], true) < 0)
			return -1;
	if (spec->has_home_layout && set_home_variables(command->as_root) < 0)
		return -1;
	if (command->terminal && setenv("TERM", "xterm", true) < 0)
		return -1;
	if (command->networked && set_network_variables() < 0)
		return -1;
	for (char **addition = command->env; *addition; addition++)
		if (putenv(*addition) != 0)
			return -1;
	return 0;
}

static _Noreturn void execute(char **argv)
{
	execvp(argv[0], argv);
	if (errno != ENOENT)
		fail(EXIT_CANNOT_RUN, "run", argv[0], strerror(errno));
	if (strchr(argv[0], '/') && access(argv[0], F_OK) == 0)
		fail(EXIT_NOT_FOUND, "run", argv[0],
		     "its interpreter was not found in the sandbox (--ro PATH adds a host path)");
	fail(EXIT_NOT_FOUND, "run", argv[0],
	     "command not found in the sandbox (--ro PATH adds a host path)");
}

/* When memory runs out, the kernel is to pick a command's process before init or anything of the
 * host's. A process may set its oom_score_adj only while it is dumpable, which exec would make it
 * anyway, and only if the policy leaves /proc writable. */
static void raise_oom_score(void)
{
	static const char highest[] = "1000";
	prctl(PR_SET_DUMPABLE, 1L);
	AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	IGNORE_RESULT(io_write_all(fd, highest, strlen(highest)));
}

int command_enter_workdir(const char *workdir, struct error *err)
{
	struct stat found;
	if (stat(workdir, &found) < 0 && errno == ENOENT) {
		int rc = path_make_directories(workdir, 0755, err);
		if (rc == -EROFS || rc == -EACCES || rc == -ENOENT)
			return error_msg(err, ENOENT,
			                 "the working directory '%s' doesn't exist in the sandbox, "
			                 "and can't be made: choose one under /artifacts or /tmp",
			                 workdir);
		if (rc < 0)
			return rc;
	}
	if (chdir(workdir) < 0)
		return error_set(err, errno, "enter the working directory '%s'", workdir);
	return 0;
}

/* Closes every descriptor but the standard ones and `kept`, which may be -1. */
static int close_other_descriptors(int kept)
{
	int first = STDERR_FILENO + 1;
	if (kept > first && close_range(first, kept - 1, 0) < 0)
		return -1;
	return close_range(MAX(first, kept + 1), ~0U, 0);
}

/* The command runs even if the remount failed, as it may not need the stale names. */
static void await_remount(int result)
{
	struct error err;
	AUTO_BUFFER struct buffer safe = { 0 };
	if (result >= 0 && message_await_remount(result, &err) < 0)
		dprintf(STDERR_FILENO, "jobfs: the job's inputs may show replaced files: %s\n",
		        text_for_terminal(&safe, err.text));
	close_fd(&result);
}

static _Noreturn void run(const struct exec_context *exec_context,
                          const struct init_command *command)
{
	const struct sandbox_spec *spec = exec_context->spec;
	struct error err;
	struct buffer safe = { 0 };
	if (set_standard_descriptors(command->stdio) < 0)
		_exit(EXIT_CANNOT_RUN);
	if (command->as_root && fake_root_enter(exec_context->fake_root, &err) < 0)
		fail(EXIT_CANNOT_RUN, "run", command->argv[0], err.text);
	if (close_other_descriptors(command->remount_result) < 0 ||
	    command_tag_set(command->number) < 0 ||
	    seccomp_filter_protect_tag(exec_context->filter) < 0 || setsid() < 0 ||
	    (command->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) || reset_signals() < 0 ||
	    set_environment(spec, command) != 0)
		fail(EXIT_CANNOT_RUN, "prepare to run", command->argv[0], strerror(errno));
	await_remount(command->remount_result);
	raise_oom_score(); /* from here on the job can trace this process */

	if (command_enter_workdir(command->workdir ?: spec->workdir, &err) < 0)
		fail(EXIT_CANNOT_RUN, "run", command->argv[0], text_for_terminal(&safe, err.text));
	execute(command->argv);
}

pid_t command_spawn(const struct exec_context *exec_context, const struct init_command *command)
{
	pid_t pid = fork();
	if (pid == 0)
		run(exec_context, command);
	if (pid > 0)
		return pid;

	const char *reason =
		errno == EAGAIN ? "the job has as many processes as limits.pids (--pids) allows"
				: strerror(errno);
	fcntl(command->stdio[STDERR_FILENO], F_SETFL, O_NONBLOCK); /* a job can stop a terminal */
	print_failure(command->stdio[STDERR_FILENO], "run", command->argv[0], reason);
	return -1;
}
