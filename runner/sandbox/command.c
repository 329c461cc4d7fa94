#include "runner/sandbox/command.h"

#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "runner/sandbox/layout.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

static _Noreturn void fail(int status, const char *action, const char *name, const char *reason)
{
	struct buffer safe = { 0 };
	dprintf(STDERR_FILENO, "jobfs: can't %s '%s': %s\n", action, text_for_terminal(&safe, name),
	        reason);
	_exit(status);
}

/* By system call, since glibc won't touch its own two signals, which posix_spawn() left ignored. */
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
static int take_descriptors(const int stdio[3])
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (dup2(stdio[fd], fd) < 0)
			return -1;
	return close_range(STDERR_FILENO + 1, ~0U, 0);
}

/* In this process's own environment, because that is where execvp() looks for PATH. */
static int set_environment(const char *job_id, const char *const *additions)
{
	const char *const clean[][2] = {
		{ "PATH", DEFAULT_PATH },
		{ "HOME", HOME_PATH },
		{ "LANG", "C.UTF-8" },
		{ "JOBFS_JOB_ID", job_id },
		{ "JOBFS_ARTIFACTS", ARTIFACTS_PATH },
	};
	int rc = clearenv();
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(clean); i++)
		rc = setenv(clean[i][0], clean[i][1], true);
	for (; rc == 0 && *additions; additions++)
		rc = putenv((char *)*additions);
	return rc;
}

static _Noreturn void execute(const char *const *argv)
{
	execvp(argv[0], (char *const *)argv);
	if (errno != ENOENT)
		fail(EXIT_CANNOT_RUN, "run", argv[0], strerror(errno));
	if (strchr(argv[0], '/') && access(argv[0], F_OK) == 0)
		fail(EXIT_NOT_FOUND, "run", argv[0],
		     "its interpreter was not found in the sandbox (--ro PATH adds a host path)");
	fail(EXIT_NOT_FOUND, "run", argv[0],
	     "command not found in the sandbox (--ro PATH adds a host path)");
}

static _Noreturn void run(const struct sandbox_spec *spec, const struct sandbox_command *command)
{
	if (setsid() < 0 || take_descriptors(command->stdio) < 0 || reset_signals() < 0 ||
	    set_environment(spec->job_id, command->env) != 0)
		fail(EXIT_CANNOT_RUN, "prepare to run", command->argv[0], strerror(errno));
	if (chdir(spec->workdir) < 0)
		fail(EXIT_CANNOT_RUN, "enter", spec->workdir, strerror(errno));
	execute(command->argv);
}

int command_spawn(const struct sandbox_spec *spec, const struct sandbox_command *command,
                  pid_t *out_pid, struct error *err)
{
	size_t variables = 0;
	while (command->env[variables])
		variables++;
	if (variables > SANDBOX_VARIABLES_MAX)
		return error_say(err, E2BIG, "a command may have %d environment variables, not %zu",
		                 SANDBOX_VARIABLES_MAX, variables);

	pid_t pid = fork();
	if (pid < 0)
		return error_set(err, errno, "fork");
	if (pid == 0)
		run(spec, command);
	*out_pid = pid;
	return 0;
}
