/* command_run.c - `jobfs run`: its options as a request, and the wait for the job's end. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/path.h"
#include "fs/base/units.h"
#include "runner/sandbox/sandbox.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/grants.h"
#include "tools/jobfs/pump.h"
#include "tools/jobfs/reach.h"
#include "tools/jobfs/request.h"
#include "tools/jobfs/signals.h"
#include "tools/jobfs/summary.h"

enum {
	INTERRUPTED_DRAIN_SECONDS = 2
};

static int put(struct invocation *call, const char *key, json_t *value, struct error *err)
{
	return json_object_set_new(call->request, key, value) < 0 ? error_oom(err) : 0;
}

static int set_id(struct invocation *call, const char *key, const char *value, struct error *err)
{
	return id_check("job id", value, err) ?: put(call, key, json_string(value), err);
}

static int set_bytes(struct invocation *call, const char *key, const char *value, struct error *err)
{
	return put(call, key, wire_from_bytes(value), err);
}

static int put_quota(struct invocation *call, const char *key, uint64_t quota, struct error *err)
{
	if (quota == 0)
		return error_say(err, ERANGE, "must be more than 0");
	return put(call, key, json_integer((json_int_t)quota), err);
}

static int set_size(struct invocation *call, const char *key, const char *value, struct error *err)
{
	uint64_t bytes = 0;
	return size_parse(value, &bytes, err) ?: put_quota(call, key, bytes, err);
}

static int set_count(struct invocation *call, const char *key, const char *value, struct error *err)
{
	uint64_t count = 0;
	return count_parse(value, &count, err) ?: put_quota(call, key, count, err);
}

static int set_duration(struct invocation *call, const char *key, const char *value,
                        struct error *err)
{
	int64_t duration = 0;
	return duration_parse(value, &duration, err) ?: put(call, key, json_integer(duration), err);
}

static int set_policy(struct invocation *call, const char *key, const char *name, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	int rc = io_read_file(AT_FDCWD, name, POLICY_BYTES_MAX, &text, err);
	if ((rc == -ENOENT || rc == -EISDIR) && !strchr(name, '/'))
		return put(call, key, json_pack("{s:o}", "name", wire_from_bytes(name)), err);
	if (rc < 0)
		return rc;
	/* It would end the string, and the policy with it. */
	if (strlen(buffer_text(&text)) != text.size)
		return error_say(err, EINVAL,
		                 "'%s' has NUL bytes, as UTF-16 does: save it as UTF-8", name);
	return put(call, key,
	           json_pack("{s:o, s:o}", "name", wire_from_bytes(name), "text",
	                     wire_from_bytes(buffer_text(&text))),
	           err);
}

static int add_input(struct invocation *call, const char *key, const char *value, struct error *err)
{
	return grants_add_input(option_collection(call, key, json_array), value, err);
}

static int add_read_only(struct invocation *call, const char *key, const char *value,
                         struct error *err)
{
	return grants_add_read_only(option_collection(call, key, json_array), value, err);
}

static int add_space(struct invocation *call, const char *key, const char *value, struct error *err)
{
	const char *mode = strchrnul(value, ':');
	if (*mode && strcmp(mode, ":ro") != 0)
		return error_say(err, EINVAL, "'%.100s' is neither NAME nor NAME:ro", value);
	AUTO_FREE char *name = strndup(value, (size_t)(mode - value));
	int rc = name ? id_check("space name", name, err) : error_oom(err);
	if (rc < 0)
		return rc;
	json_t *spaces = option_collection(call, key, json_object);
	const json_t *earlier = json_object_get(spaces, name), *read_only = json_boolean(*mode);
	if (earlier && !json_equal(earlier, read_only))
		return error_say(err, EINVAL, "'%s' is given both with and without :ro", name);
	if (json_object_set_new(spaces, name, json_boolean(*mode)) < 0)
		return error_oom(err);
	if (json_object_size(spaces) > SANDBOX_SPACES_MAX)
		return error_say(err, E2BIG, "more spaces than the limit of %d",
		                 SANDBOX_SPACES_MAX);
	return 0;
}

/* Returns the size of the K in K=V. */
static int measure_name(const char *pair, struct error *err)
{
	size_t size = strcspn(pair, "=");
	if (size == 0 || !pair[size])
		return error_say(err, EINVAL, "'%.100s' is not of the form NAME=VALUE", pair);
	return (int)size;
}

static int add_variable(struct invocation *call, const char *key, const char *pair,
                        struct error *err)
{
	int size = measure_name(pair, err);
	return size < 0 ? size : option_append(call, key, pair, err);
}

static int add_label(struct invocation *call, const char *key, const char *pair, struct error *err)
{
	int size = measure_name(pair, err);
	if (size < 0)
		return size;
	if (json_object_setn_new(option_collection(call, key, json_object), pair, (size_t)size,
	                         json_string(pair + size + 1)) < 0)
		return error_say(err, EINVAL, "'%.100s' is not valid UTF-8", pair);
	return 0;
}

static int set_quiet(struct invocation *call, const char *key, const char *value, struct error *err)
{
	call->quiet = true;
	return 0;
}

static const struct option_spec run_options[] = {
	{ "--id", "ID", "name the job", set_id, "id" },
	{ "--policy", "FILE", "a policy file, or a built-in policy's name", set_policy, "policy" },
	{ "--input", "PATH[:NAME]", "show a file or directory at /inputs/NAME, read-only",
	  add_input, "grants" },
	{ "--ro", "PATH", "show a host path at the same path, read-only", add_read_only, "grants" },
	{ "--space", "NAME[:ro]", "share a kept directory at /spaces/NAME", add_space, "spaces" },
	{ "--env", "NAME=VALUE", "set a variable; the job inherits none", add_variable, "env" },
	{ "--label", "NAME=VALUE", "keep a label with the job", add_label, "labels" },
	{ "--workdir", "DIR", "start in this directory, not in /artifacts", set_bytes, "workdir" },
	{ "--timeout", "DURATION", "kill the job after 90s, 5m, 2h...; 0 for never", set_duration,
	  "timeout" },
	{ "--max-bytes", "SIZE", "limit all its files together to 512K, 1GiB...", set_size,
	  "max_bytes" },
	{ "--max-file-bytes", "SIZE", "limit each file", set_size, "max_file_bytes" },
	{ "--max-files", "N", "limit the number of files, directories and links", set_count,
	  "max_files" },
	{ "--quiet", NULL, "print no summary", set_quiet, .alias = "-q" },
	{ "--copy" },
	{ "--cpus" },
	{ "--detach" },
	{ "--from" },
	{ "--idle-timeout" },
	{ "--input-job" },
	{ "--keep" },
	{ "--memory" },
	{ "--pids" },
	{ "--scratch" },
	{ "--secret" },
	{ "--template" },
	{ "--tenant" },
	{ "--tty" },
	{ 0 },
};

static int submit(const struct invocation *call, struct wire *wire, struct error *err)
{
	AUTO_JSON json_t *request =
		json_pack("{s:s, s:o}", "op", "run", "command",
	                  wire_from_vector((const char *const *)call->operands));
	if (json_object_update(request, call->request) < 0)
		return error_oom(err);
	int rc = reach_daemon(call->store, TO_USE, wire, err);
	return rc < 0 ? rc : wire_send(wire, TAKE(request), NULL, err);
}

static int start_pumps(void *pumps, int pipes[3], struct error *err)
{
	return pumps_start(pumps, pipes, err);
}

static int exit_code_of(const json_t *result)
{
	const json_t *code = json_object_get(json_object_get(result, "job"), "exit_code");
	return json_is_integer(code) ? (int)json_integer_value(code) & 0xff : EXIT_JOBFS_FAILED;
}

static void *exit_later(void *exit_code)
{
	sleep(INTERRUPTED_DRAIN_SECONDS);
	_exit((int)(intptr_t)exit_code);
}

/* Whoever killed the job through us expects us to end too, even if nobody reads our output. */
static void limit_drain(int exit_code)
{
	pthread_t thread;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): a thread's one argument is a pointer. */
	if (pthread_create(&thread, NULL, exit_later, (void *)(intptr_t)exit_code) == 0)
		pthread_detach(thread);
}

static int attend(const struct invocation *call, struct pumps *pumps, json_t **result,
                  enum signalled *out_how, struct error *err)
{
	AUTO_CONNECTION struct wire wire = { .fd = -1 };
	struct forwarder *forwarder = NULL;
	int rc = submit(call, &wire, err);
	if (rc == 0)
		rc = signals_forward(&wire, &forwarder, err);
	if (rc < 0)
		return rc;

	rc = request_await(&wire, &(struct receiver){ .streams = start_pumps, .context = pumps },
	                   result, err);
	*out_how = signals_stop(forwarder, exit_code_of(*result));
	if (*out_how != NOT_SIGNALLED)
		limit_drain(exit_code_of(*result));
	if (rc == -ECONNRESET)
		return error_say(
			err, ECONNRESET,
			"the daemon was lost, and the job with it; its files so far are kept: "
			"see 'jobfs ls'");
	return rc;
}

static int run(const struct invocation *call, struct error *err)
{
	/* A reader that leaves is the command's concern; we stay to report how the job ended. */
	(void)signal(SIGPIPE, SIG_IGN);
	struct pumps *pumps = pumps_new();
	if (!pumps)
		return error_oom(err);

	AUTO_JSON json_t *result = NULL;
	enum signalled how = NOT_SIGNALLED;
	int rc = attend(call, pumps, &result, &how, err);
	int drained = pumps_finish(pumps, rc < 0 || !call->quiet, rc < 0 ? NULL : err);
	if (rc < 0)
		return rc;
	summary_print(result, call->quiet);
	/* A shell that got the same Ctrl-C ends its loop or script only if we die of it. */
	if (how == BY_CTRL_C)
		(void)raise(SIGINT);
	if (drained == 0 && exit_code_of(result) == 0 &&
	    json_is_true(json_object_get(result, "output_cut")))
		return error_say(
			err, EPIPE,
			"the job was ended before all of its output was read: see 'jobfs logs'");
	return drained ?: exit_code_of(result);
}

const struct command command_run = {
	.name = "run",
	.operands = "-- CMD...",
	.summary = "Run a command in a sandbox and keep its files",
	.options = run_options,
	.least = 1,
	.most = SIZE_MAX,
	.wraps_command = true,
	.run = run,
};
