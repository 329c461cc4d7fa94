#include "runner/sandbox/init/command_spawn.h"

#include <fcntl.h>
#include <limits.h>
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
#include "runner/sandbox/init/command_listeners.h"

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

static int set_network_variables(const struct sandbox_spec *spec)
{
	static const char *const proxy[] = { PROXY_VARIABLES, NULL };
	static const char *const direct[] = { NO_PROXY_VARIABLES, NULL };
	static const char *const trust[] = { CA_BUNDLE_VARIABLES, NULL };
	char url[32];
	(void)snprintf(url, sizeof(url), "http://127.0.0.1:%d", EGRESS_PORT);
	int rc = set_each(proxy, url) ?: set_each(direct, OWN_HOSTS);
	if (rc == 0 && spec->has_image) /* Wget reads none of `trust` */
		rc = setenv("SYSTEM_WGETRC", WGETRC_PATH, true);
	return rc ?: set_each(trust, CA_BUNDLE_PATH);
}

static int set_account_variables(const struct sandbox_account *account)
{
	static const char *const names[] = { "USER", "LOGNAME", NULL };
	return set_each(names, account->name) ?: setenv("SHELL", account->shell, true);
}

/* nvm refuses to work with a prefix, and installs into the home anyway. */
static bool needs_npm_prefix(const char *home)
{
	char nvm[PATH_MAX];
	(void)snprintf(nvm, sizeof(nvm), "%s/.nvm", home);
	return !getenv("npm_config_prefix") && !getenv("NVM_DIR") && access(nvm, F_OK) < 0 &&
	       faccessat(AT_FDCWD, "/usr/local", W_OK, AT_EACCESS) < 0;
}

static bool sets_path(char **variables)
{
	while (*variables && !text_starts(*variables, "PATH="))
		variables++;
	return *variables != NULL;
}

/* Lets pip and npm install into ~/.local, and what they put there run by name. Without its
 * variable, Debian's pip refuses even --user. */
static int set_install_variables(const struct init_command *command)
{
	const char *home = getenv("HOME") ?: "";
	AUTO_BUFFER struct buffer local = { 0 }, path = { 0 };
	if (!buffer_printf(&local, "%s/.local", strcmp(home, "/") == 0 ? "" : home) ||
	    !buffer_printf(&path, "%s/bin:%s", local.data, getenv("PATH") ?: DEFAULT_PATH))
		return -1;
	if (needs_npm_prefix(home) && setenv("NPM_CONFIG_PREFIX", local.data, false) < 0)
		return -1;
	if (!sets_path(command->env) && setenv("PATH", path.data, true) < 0)
		return -1;
	return setenv("PIP_BREAK_SYSTEM_PACKAGES", "1", false);
}

static int put_each(char **variables)
{
	int rc = 0;
	for (; rc == 0 && *variables; variables++)
		rc = putenv(*variables);
	return rc;
}

/* Sets this process's own environment, because that is where execvp() looks for PATH. */
static int set_environment(const struct sandbox_spec *spec, const struct sandbox_account *account,
                           const struct init_command *command)
{
	if (clearenv() != 0 || setenv("PATH", DEFAULT_PATH, true) < 0 ||
	    setenv("HOME", account->home, true) < 0 || setenv("LANG", "C.UTF-8", true) < 0)
		return -1;
	if (set_account_variables(account) < 0)
		return -1;
	if (command->terminal && setenv("TERM", "xterm", true) < 0)
		return -1;
	if (put_each(command->image_env) != 0 ||
	    setenv("JOBFS_JOB_ID", command->job_id, true) < 0 ||
	    setenv("JOBFS_ARTIFACTS", ARTIFACTS_PATH, true) < 0)
		return -1;
	if (command->networked && set_network_variables(spec) < 0)
		return -1;
	return put_each(command->env) ?: set_install_variables(command);
}

static const char *explain_not_found(const struct sandbox_spec *spec, const char *program)
{
	bool exists = strchr(program, '/') && access(program, F_OK) == 0;
	if (!spec->has_image && exists)
		return "its interpreter was not found in the sandbox (--ro PATH adds a host path)";
	if (!spec->has_image)
		return "command not found in the sandbox (--ro PATH adds a host path)";
	if (exists)
		return "its interpreter was not found in the image (it may need a shell or a C "
		       "library that the image lacks)";
	if (strcmp(basename(program), "sh") == 0 || strcmp(basename(program), "bash") == 0)
		return "the image has no such shell (run a program directly, or choose an image "
		       "that has one)";
	return "command not found in the image (install it, or choose an image that has it)";
}

/* execvp() gives a file of an unknown format to /bin/sh, so ENOEXEC means that this is one too. */
static _Noreturn void execute(const struct sandbox_spec *spec, char **argv)
{
	execvp(argv[0], argv);
	if (errno == ENOEXEC)
		fail(EXIT_CANNOT_RUN, "run", argv[0],
		     "the job's programs are for another architecture (choose an image for this "
		     "machine's)");
	if (errno != ENOENT)
		fail(EXIT_CANNOT_RUN, "run", argv[0], strerror(errno));
	fail(EXIT_NOT_FOUND, "run", argv[0], explain_not_found(spec, argv[0]));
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

/* Closes every descriptor but the standard ones and two more, either of which may be -1. */
static int close_other_descriptors(int one, int other)
{
	const int kept[] = { MIN(one, other), MAX(one, other) };
	int first = STDERR_FILENO + 1;
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
		if (kept[i] > first && close_range(first, kept[i] - 1, 0) < 0)
			return -1;
		first = MAX(first, kept[i] + 1);
	}
	return close_range(first, ~0U, 0);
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
	if (command_listeners_send(command->listener_socket) < 0 ||
	    close_other_descriptors(command->remount_result, exec_context->own_proc) < 0 ||
	    command_tag_set(command->number) < 0 || setsid() < 0 ||
	    (command->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) || reset_signals() < 0)
		fail(EXIT_CANNOT_RUN, "prepare to run", command->argv[0], strerror(errno));
	await_remount(command->remount_result);

	struct sandbox_account account;
	if (switch_user_look_up(exec_context, command->user, &account, &err) < 0 ||
	    switch_user(exec_context, &account, &err) < 0)
		fail(EXIT_CANNOT_RUN, "run", command->argv[0], text_for_terminal(&safe, err.text));
	if (set_environment(spec, &account, command) != 0)
		fail(EXIT_CANNOT_RUN, "prepare to run", command->argv[0], strerror(errno));
	raise_oom_score(); /* from here on the job can trace this process */

	if (command_enter_workdir(command->workdir ?: spec->workdir, &err) < 0)
		fail(EXIT_CANNOT_RUN, "run", command->argv[0], text_for_terminal(&safe, err.text));
	execute(spec, command->argv);
}

const char *command_fork_failure(int code)
{
	return code == EAGAIN ? "the job has as many processes as limits.pids (--pids) allows"
	                      : strerror(code);
}

pid_t command_spawn(const struct exec_context *exec_context, const struct init_command *command)
{
	pid_t pid = fork();
	if (pid == 0)
		run(exec_context, command);
	if (pid > 0)
		return pid;

	const char *reason = command_fork_failure(errno);
	fcntl(command->stdio[STDERR_FILENO], F_SETFL, O_NONBLOCK); /* a job can stop a terminal */
	print_failure(command->stdio[STDERR_FILENO], "run", command->argv[0], reason);
	return -1;
}
