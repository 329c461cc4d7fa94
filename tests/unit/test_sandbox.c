/* Real sandboxes, with a plain directory in the place of the mount. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"
#include "runner/sandbox/host/sandbox.h"
#include "tests/unit/unit.h"

#define TIMEOUT (30 * SECOND)

struct bench {
	char artifacts[32];
	struct launcher *launcher;
	struct policy *policy;
	struct sandbox *sandbox;
	uint32_t last_number;
};

struct running {
	uint32_t number;
	int input, output;
};

static int set_up(void **state)
{
	struct error err;
	struct bench *bench = *state = calloc(1, sizeof(*bench));
	strcpy(bench->artifacts, "/var/tmp/jobfs-unit.XXXXXX");
	assert_non_null(mkdtemp(bench->artifacts));
	assert_int_equal(chmod(bench->artifacts, 0755), 0);
	assert_succeeded(launcher_start(&bench->launcher, &err), &err);
	assert_succeeded(policy_default(&bench->policy, &err), &err);
	struct sandbox_spec spec = {
		.job_id = "unit",
		.policy = bench->policy,
		.operator_policy = true,
		.caller = { getuid(), getgid() },
		.user = account_default(ACCOUNT_SANDBOX_ID, ACCOUNT_SANDBOX_ID),
		.workdir = "/tmp",
		.artifacts = bench->artifacts,
		.mount = "/nonexistent/mount",
		.store = "/nonexistent/store",
	};
	json_t *attestation;
	assert_succeeded(
		sandbox_create(bench->launcher, &spec, -1, &bench->sandbox, &attestation, &err),
		&err);
	json_decref(attestation);
	return 0;
}

static int tear_down(void **state)
{
	AUTO_FREE struct bench *bench = *state;
	struct sandbox_exit_report exit_report = sandbox_destroy(bench->sandbox);
	launcher_stop(bench->launcher);
	policy_free(bench->policy);
	return rmdir(bench->artifacts) < 0 || exit_report.faults[0];
}

static void end_running(struct running *running)
{
	close_fd(&running->input);
	close_fd(&running->output);
}

#define AUTO_RUNNING CLEANUP(end_running)

static struct running start(struct bench *bench, const char *script)
{
	struct error err;
	int in[2] = { -1, -1 }, out[2] = { -1, -1 }, terminal;
	assert_true(pipe(in) == 0 && pipe(out) == 0);
	struct sandbox_command command = {
		.argv = (const char *[]){ "bash", "-c", script, NULL },
		.stdio = { in[0], out[1], out[1] },
		.number = ++bench->last_number,
	};
	assert_succeeded(sandbox_start(bench->sandbox, &command, &terminal, &err), &err);
	close(in[0]);
	close(out[1]);
	return (struct running){ command.number, in[1], out[0] };
}

static void await_readable(int fd, const char *what)
{
	if (poll(&(struct pollfd){ fd, POLLIN }, 1, TIMEOUT / MILLISECOND) != 1)
		fail_msg("gave up waiting for \"%s\"", what);
}

/* Reads up to the end of `words`, and no further. */
static void expect(int fd, const char *words)
{
	AUTO_BUFFER struct buffer seen = { 0 };
	for (char byte; !strstr(buffer_text(&seen), words); buffer_append(&seen, &byte, 1)) {
		await_readable(fd, words);
		if (read(fd, &byte, 1) != 1)
			fail_msg("\"%s\" ended without \"%s\"", buffer_text(&seen), words);
	}
}

static void type(int fd, const char *text)
{
	assert_int_equal(io_write_all(fd, text, strlen(text)), 0);
}

static struct sandbox_exit await_exit(struct bench *bench, uint32_t number, int code)
{
	struct error err;
	struct sandbox_exit exit;
	int rc;
	while ((rc = sandbox_check_exit(bench->sandbox, &exit, &err)) == 0)
		await_readable(sandbox_fd(bench->sandbox), "an exit");
	assert_succeeded(rc, &err);
	assert_int_equal(exit.number, number);
	assert_int_equal(exit.code, code);
	return exit;
}

/* Every process of a command holds its pipe. */
static bool is_gone(const struct running *running)
{
	struct pollfd hangup = { running->output };
	return poll(&hangup, 1, 0) == 1;
}

static void a_kill_takes_one_whole_tree(void **state)
{
	struct bench *bench = *state;
	AUTO_RUNNING struct running earlier = start(bench, "setsid sleep 600 &");
	assert_true(await_exit(bench, earlier.number, 0).others_alive);
	AUTO_RUNNING struct running other = start(bench, "read; exit 7");
	AUTO_RUNNING struct running victim =
		start(bench, "ulimit -x 1; prlimit --pid $$ --locks=2; trap '' TERM HUP;"
	                     "setsid sleep 600 & (env -i setsid sleep 600 &);"
	                     "hop() { (($1 > 0)) && hop $(($1 - 1)) & }; hop 2000;"
	                     "echo ready; kill -STOP $$");
	expect(victim.output, "ready\n");

	sandbox_kill(bench->sandbox, victim.number);
	await_exit(bench, victim.number, 128 + SIGKILL);
	assert_true(is_gone(&victim));
	assert_false(is_gone(&earlier));
	type(other.input, "\n");
	await_exit(bench, other.number, 7);

	sandbox_kill(bench->sandbox, earlier.number);
	await_readable(earlier.output, "the end of what it left");
	assert_true(is_gone(&earlier));
}

static void a_signal_reaches_one_command(void **state)
{
	struct bench *bench = *state;
	AUTO_RUNNING struct running first = start(bench, "echo ready; read");
	AUTO_RUNNING struct running second = start(bench, "echo ready; read");
	expect(second.output, "ready");
	sandbox_signal(bench->sandbox, second.number, SIGTERM);
	await_exit(bench, second.number, 128 + SIGTERM);
	type(first.input, "\n");
	assert_false(await_exit(bench, first.number, 0).others_alive);
}

static void too_many_commands_are_refused(void **state)
{
	struct bench *bench = *state;
	struct error err;
	AUTO_CLOSE int null = open("/dev/null", O_RDWR);
	struct sandbox_command command = { (const char *[]){ "/", NULL },
		                           .stdio = { null, null, null } };
	int terminal;
	while (++command.number <= SANDBOX_COMMANDS_MAX)
		assert_succeeded(sandbox_start(bench->sandbox, &command, &terminal, &err), &err);
	assert_refused(sandbox_start(bench->sandbox, &command, &terminal, &err), &err,
	               "256 commands");
}

static pid_t pid_named(const char *pattern)
{
	char line[64];
	(void)snprintf(line, sizeof(line), "grep -lax '%s.' /proc/[0-9]*/cmdline 2>&-", pattern);
	FILE *found = popen(line, "r"); /* NOLINT(cert-env33-c) */
	bool any = fgets(line, sizeof(line), found);
	pclose(found);
	return any ? (pid_t)strtol(line + strlen("/proc/"), NULL, 10) : 0;
}

static void an_orphan_still_names_its_command(void **state)
{
	struct bench *bench = *state;
	char name[16], script[128];
	(void)snprintf(name, sizeof(name), "o%d", getpid());
	(void)snprintf(script, sizeof(script), "setsid bash -c 'exec -a %s cat' <&0 &", name);
	bench->last_number = 41;
	AUTO_RUNNING struct running running = start(bench, script);
	await_exit(bench, 42, 0);
	type(running.input, "there\n");
	expect(running.output, "there");

	pid_t orphan = pid_named(name);
	assert_true(orphan > 0);
	assert_int_equal(sandbox_command_of(bench->sandbox, orphan), 42);
	assert_int_equal(sandbox_command_of(bench->sandbox, getpid()), 0);
	assert_int_equal(sandbox_command_of(bench->sandbox, 0), 0);
}

static void a_terminal_has_job_control(void **state)
{
	struct bench *bench = *state;
	struct error err;
	struct sandbox_command command = {
		.argv = (const char *[]){ "bash", "--norc", NULL },
		.number = 1,
		.rows = 24,
		.columns = 80,
	};
	AUTO_CLOSE int terminal = -1;
	assert_succeeded(sandbox_start(bench->sandbox, &command, &terminal, &err), &err);
	type(terminal, "echo \"$(tty) $(stty size </dev/tty)\" >$(tty)\n");
	expect(terminal, "/dev/pts/0 24 80");

	type(terminal, "bash -c 'trap \"stty size\" WINCH; trap \"echo back$((2))\" CONT; echo "
	               "up$((1)); while :; do read -t 0.1; done'\n");
	expect(terminal, "up1");
	assert_int_equal(ioctl(terminal, TIOCSWINSZ, &(struct winsize){ 30, 100 }), 0);
	expect(terminal, "30 100");
	type(terminal, "\x1a");
	expect(terminal, "Stopped");
	type(terminal, "fg; exit\n");
	expect(terminal, "back2");
	type(terminal, "\x03");
	expect(terminal, "^C");
	sandbox_kill(bench->sandbox, 1);
}

static void a_file_is_read_as_the_job_sees_it(void **state)
{
	struct bench *bench = *state;
	AUTO_RUNNING struct running running = start(
		bench, "seq 100000 >big; ln -s big link; mkfifo fifo; echo x >shut; chmod 0 shut;"
		       "ln -s /etc/shadow host");
	await_exit(bench, running.number, 0);
	AUTO_RUNNING struct running busy = start(bench, "setsid sleep 600 & echo ready; read");
	expect(busy.output, "ready");
	sandbox_kill(bench->sandbox, 0); /* which must not kill the fileops process */

	struct error err;
	uint64_t size;
	AUTO_CLOSE int pipe = -1;
	int64_t deadline = clock_steady() + TIMEOUT;
	assert_succeeded(
		sandbox_read_file(bench->sandbox, "/tmp/link", deadline, &pipe, &size, &err), &err);
	await_exit(bench, busy.number, 128 + SIGKILL);
	assert_true(is_gone(&busy));
	AUTO_BUFFER struct buffer bytes = { 0 };
	char block[4096];
	for (ssize_t got; (got = read(pipe, block, sizeof(block))) > 0;)
		buffer_append(&bytes, block, (size_t)got);
	assert_int_equal(size, 588895);
	assert_int_equal(bytes.size, size);
	assert_string_equal(buffer_text(&bytes) + size - 13, "99999\n100000\n");

	static const char *const refused[][2] = {
		{ "/tmp/fifo", "not a regular file" }, { "/dev/zero", "not a regular file" },
		{ "/tmp", "not a regular file" },      { "/tmp/shut", "Permission denied" },
		{ "/tmp/host", "No such file" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		assert_refused(sandbox_read_file(bench->sandbox, refused[i][0], deadline, &pipe,
		                                 &size, &err),
		               &err, refused[i][1]);
}

#define SANDBOX_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SANDBOX_TEST(a_kill_takes_one_whole_tree),
		SANDBOX_TEST(a_signal_reaches_one_command),
		SANDBOX_TEST(too_many_commands_are_refused),
		SANDBOX_TEST(an_orphan_still_names_its_command),
		SANDBOX_TEST(a_terminal_has_job_control),
		SANDBOX_TEST(a_file_is_read_as_the_job_sees_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
