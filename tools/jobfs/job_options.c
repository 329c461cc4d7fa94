#include "tools/jobfs/job_options.h"

#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/path.h"
#include "fs/base/units.h"
#include "runner/sandbox/common/spec.h"

static int set_id(struct invocation *call, const char *key, const char *value, struct error *err)
{
	return id_check("job id", value, err)
	               ?: option_set_json(call, key, json_string(value), err);
}

static int put_quota(struct invocation *call, const char *key, uint64_t quota, struct error *err)
{
	if (quota == 0)
		return error_msg(err, ERANGE, "must be more than 0");
	return option_set_json(call, key, json_integer((json_int_t)quota), err);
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

static int set_cpus(struct invocation *call, const char *key, const char *value, struct error *err)
{
	uint64_t millicpus = 0;
	return cpus_parse(value, &millicpus, err) ?: put_quota(call, key, millicpus, err);
}

int option_policy(struct invocation *call, const char *key, const char *name, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	int rc = io_read_file(AT_FDCWD, name, POLICY_BYTES_MAX, &text, err);
	if ((rc == -ENOENT || rc == -EISDIR) && !strchr(name, '/'))
		return option_set_json(call, key, json_pack("{s:o}", "name", wire_from_bytes(name)),
		                       err);
	if (rc < 0)
		return rc;
	/* It would end the string, and the policy with it. */
	if (strlen(buffer_text(&text)) != text.size)
		return error_msg(err, EINVAL,
		                 "'%s' has NUL bytes, as UTF-16 does: save it as UTF-8", name);
	return option_set_json(call, key,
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

static int add_copy(struct invocation *call, const char *key, const char *value, struct error *err)
{
	return grants_add_copy(option_collection(call, key, json_array), value, err);
}

static int add_space(struct invocation *call, const char *key, const char *value, struct error *err)
{
	const char *mode = strchrnul(value, ':');
	if (*mode && strcmp(mode, ":ro") != 0)
		return error_msg(err, EINVAL, "'%.100s' is neither NAME nor NAME:ro", value);
	AUTO_FREE char *name = strndup(value, (size_t)(mode - value));
	int rc = name ? id_check("space name", name, err) : error_oom(err);
	if (rc < 0)
		return rc;
	json_t *spaces = option_collection(call, key, json_object);
	const json_t *earlier = json_object_get(spaces, name), *read_only = json_boolean(*mode);
	if (earlier && !json_equal(earlier, read_only))
		return error_msg(err, EINVAL, "'%s' is given both with and without :ro", name);
	if (json_object_set_new(spaces, name, json_boolean(*mode)) < 0)
		return error_oom(err);
	if (json_object_size(spaces) > SANDBOX_SPACES_MAX)
		return error_msg(err, E2BIG, "more spaces than the limit of %d",
		                 SANDBOX_SPACES_MAX);
	return 0;
}

static int add_variable(struct invocation *call, const char *key, const char *pair,
                        struct error *err)
{
	int size = option_name_length(pair, err);
	return size < 0 ? size : option_append(call, key, pair, err);
}

/* What isn't a variable's name may be its value, so it isn't quoted. */
static int add_secret(struct invocation *call, const char *key, const char *binding,
                      struct error *err)
{
	size_t size = strcspn(binding, "@=");
	if (size == 0 || binding[size] != '@')
		return error_msg(err, EINVAL,
		                 "needs VAR@HOST, where VAR is the name of an environment variable "
		                 "and not its value");
	AUTO_FREE char *name = strndup(binding, size);
	if (!name)
		return error_oom(err);
	const char *value = getenv(name);
	if (!value)
		return error_msg(
			err, ENOENT,
			"the variable to be lent to '%.100s' is not set: export it, and give "
			"its name without a '$'",
			binding + size + 1);
	return option_append(call, key, binding, err) ?: option_append(call, key, value, err);
}

const struct option_spec job_options[] = {
	{ "--id", "ID", "name the job", set_id, "id" },
	{ "--policy", "FILE", "a policy file, or a built-in policy's name", option_policy,
	  "policy" },
	{ "--template", "NAME", "use a root, policy and inputs from the settings", option_bytes,
	  "template" },
	{ "--input", "PATH[:NAME]", "show a file or directory at /inputs/NAME, read-only",
	  add_input, "grants" },
	{ "--input-job", "JOB[@N][:NAME]", "show a job's files there, read-only", option_append,
	  "input_jobs" },
	{ "--ro", "PATH", "show a host path at the same path, read-only", add_read_only, "grants" },
	{ "--copy", "PATH[:DEST]", "start with a writable copy, by default in /artifacts", add_copy,
	  "grants" },
	{ "--from", "JOB[@N]", "start with a job's files, as of its command N", option_bytes,
	  "from" },
	{ "--space", "NAME[:ro]", "share a kept directory at /spaces/NAME", add_space, "spaces" },
	{ "--env", "NAME=VALUE", "set a variable; the job inherits none", add_variable, "env" },
	{ "--secret", "VAR@HOST[,HOST]",
	  "lend your $VAR to requests to HOST; the job sees a placeholder", add_secret, "secrets" },
	{ "--label", "NAME=VALUE", "keep a label with the job", option_label, "labels" },
	{ "--tenant", "NAME", "make it this tenant's job, not that of 'default'", option_tenant,
	  "tenant" },
	{ "--workdir", "DIR", "start in this directory, not in /artifacts", option_bytes,
	  "workdir" },
	{ "--tty", NULL, "give the command a terminal; with create, each", option_flag, "tty",
	  "-t" },
	{ "--timeout", "DURATION", "kill the job after 90s, 5m, 2h...; 0 for never",
	  option_duration, "timeout" },
	{ "--idle-timeout", "DURATION", "end it when no command has run for this long",
	  option_duration, "idle_timeout" },
	{ "--max-bytes", "SIZE", "limit all its files together to 512K, 1GiB...", set_size,
	  "max_bytes" },
	{ "--max-file-bytes", "SIZE", "limit each file", set_size, "max_file_bytes" },
	{ "--max-files", "N", "limit the number of files, directories and links", set_count,
	  "max_files" },
	{ "--memory", "SIZE", "limit the memory of all its processes", set_size, "memory_bytes" },
	{ "--cpus", "N", "limit them to the time of 0.5, 2... processors", set_cpus, "millicpus" },
	{ "--pids", "N", "limit the number of processes and threads", set_count, "pids" },
	{ "--scratch", "SIZE", "limit /sandbox, /tmp and /dev/shm", set_size, "scratch_bytes" },
	{ 0 },
};

const struct option_spec exec_options[] = {
	{ "--env", "NAME=VALUE", "set a variable, beside the job's", add_variable, "env" },
	{ "--workdir", "DIR", "start in this directory, not in the job's", option_bytes,
	  "workdir" },
	{ "--timeout", "DURATION", "kill the command after 90s, 5m, 2h...", option_duration,
	  "timeout" },
	{ "--tty", NULL, "give it a terminal", option_flag, "tty", "-t" },
	{ "--detach", NULL, "print its number and return; its output is in the logs", option_flag,
	  "detach", "-d" },
	{ "--quiet", NULL, "don't tell of a timeout or of limits", option_quiet, .alias = "-q" },
	{ 0 },
};
