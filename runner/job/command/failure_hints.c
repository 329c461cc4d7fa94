/* failure_hints.c - messages on the restrictions of the sandbox that a failed command has met, and
 * on the flags that lift them.
 *
 * Init reports what the kernel counts (failure_causes.h). The kernel keeps no count of EROFS or
 * ENOSPC, and many programs remove their temporary files before they exit, so those two are also
 * looked for at the end of the command's output. No hint quotes that output.
 */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/units.h"
#include "runner/job/internal.h"
#include "runner/sandbox/common/cgroup.h"
#include "runner/sandbox/common/failure_causes.h"

#define READ_ONLY_TEXT "Read-only file system"
#define NO_SPACE_TEXT "No space left on device"

/* What a program may print around a path. */
#define PATH_DELIMITERS " \t\r'\"`:;,()[]<>\xe2"

/* Where a job without an image has the host's or its template's files, whatever its policy lists.
 */
static const char *const system_paths[] = { "/etc", "/bin", "/sbin", "/lib", "/lib64", NULL };

/* No flag makes these writable. */
static const char *const kernel_paths[] = { "/proc", "/sys", "/dev", NULL };

/* Writable unless the policy limits paths, so a line that calls one read-only is just text. */
static const char *const writable_paths[] = { ARTIFACTS_PATH, HOME_PATH, "/tmp", NULL };

/* Copies the last line of the command's output that has `text`, in any case. stderr goes first. */
static bool find_line(const struct job_command *command, const char *text, struct buffer *out_line)
{
	for (size_t stream = 2; stream-- > 0;) {
		const struct buffer *tail = console_output_tail(command->console, stream);
		for (size_t end = tail->size, start; end > 0; end = start - (start > 0)) {
			const char *newline = memrchr(tail->data, '\n', end);
			start = newline ? (size_t)(newline + 1 - tail->data) : 0;
			buffer_consume(out_line, out_line->size);
			buffer_append(out_line, tail->data + start, end - start);
			if (strcasestr(buffer_text(out_line), text))
				return true;
		}
	}
	return false;
}

/* Cuts the last absolute path out of a message; "" if it has none. A path that starts the message
 * is the program's own. */
static const char *cut_last_path(char *line)
{
	char *path = NULL;
	for (char *slash = line; (slash = strchr(slash + 1, '/'));)
		if (strchr(PATH_DELIMITERS, slash[-1]) || slash[-1] == '\x98') /* the end of ‘ */
			path = slash;
	if (!path)
		return "";
	path[strcspn(path, PATH_DELIMITERS)] = '\0';
	return path;
}

static bool is_input(const struct job_plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->spec.grant_count; i++)
		if (plan->spec.grants[i].kind == GRANT_INPUT &&
		    path_within(path, plan->spec.grants[i].target))
			return true;
	return path_within(path, INPUTS_PATH);
}

static bool is_system_path(const struct job_plan *plan, const char *path)
{
	const char *const *listed = (const char *const *)plan->policy->read_only;
	return path_within_any(path, listed) || path_within_any(path, system_paths);
}

/* `path` is "" if it isn't known. Returns NULL if no flag would help. */
static const char *advise_on_read_only(const struct job_plan *plan, const char *path)
{
	if (!*path)
		return "write under /artifacts, /sandbox or /tmp, or see --copy for an input and "
		       "--writable-root or --image for the rest";
	if (is_input(plan, path))
		return "inputs can't be changed: --copy gives the job a copy that can";
	if (path_within(path, SPACES_PATH))
		return "a space can be changed if --space names it without :ro";
	if (path_within_any(path, kernel_paths))
		return NULL;
	if (!plan->root.image && is_system_path(plan, path))
		return "the host's files can't be changed: write under /sandbox, or use --image";
	if (plan->policy->limits_paths)
		return "list the directory under read_write in the file given to --policy";
	if (plan->root.is_writable || path_within_any(path, writable_paths))
		return NULL;
	if (plan->root.image)
		return "leave out --read-only-root";
	return "write under /artifacts, /sandbox or /tmp, or use --writable-root";
}

static void add_read_only_hint(json_t *hints, const struct job_command *command)
{
	AUTO_BUFFER struct buffer line = { 0 };
	if (!find_line(command, READ_ONLY_TEXT, &line))
		return;
	const char *advice = advise_on_read_only(&command->job->plan, cut_last_path(line.data));
	if (advice)
		limit_hints_add(hints, "a write to a read-only place failed: %s", advice);
}

/* A full store gives ENOSPC too, and has a hint of its own. */
static bool reports_full_scratch(const struct job_command *command)
{
	AUTO_BUFFER struct buffer line = { 0 };
	if (!find_line(command, NO_SPACE_TEXT, &line) || strstr(line.data, "/dev/full"))
		return false;
	struct limit_hits now = job_get_limit_hits(command->job);
	const struct limit_hits *before = &command->limit_hits;
	return now.artifacts == before->artifacts && now.root == before->root &&
	       memcmp(now.spaces, before->spaces, sizeof(now.spaces)) == 0;
}

static void add_scratch_hint(json_t *hints, const struct job_command *command, unsigned causes)
{
	const char *state;
	if (causes & FAILURE_SCRATCH_BYTES)
		state = "is full";
	else if (causes & FAILURE_SCRATCH_FILES)
		state = "has no room for more files";
	else if (reports_full_scratch(command))
		state = "may have been too small";
	else
		return;
	const struct policy *policy = command->job->plan.policy;
	const struct job_limits *ceilings = &command->job->jobs->config.ceilings;
	uint64_t size = cgroup_scratch_size(policy);
	const char *key = size < policy->limits.scratch_bytes ? "memory" : "scratch";
	bool at_ceiling = size == ceilings->scratch_bytes || size == ceilings->memory_bytes;
	limit_hints_add(hints,
	                "scratch (%s for /tmp, /sandbox and the like) %s: raise it with --%s%s%s%s",
	                size_format(size).text, state, key, at_ceiling ? " and limits." : "",
	                at_ceiling ? key : "", at_ceiling ? " in the store's config.yaml" : "");
}

/* A command that someone has cancelled didn't fail of itself. */
static bool has_failed(const struct job_outcome *outcome)
{
	if (outcome->end_reason == END_EXITED)
		return outcome->exit_code != 0;
	return outcome->end_reason == END_TIMEOUT || outcome->end_reason == END_OUT_OF_MEMORY;
}

static unsigned reported_causes(const struct job_command *command)
{
	HOLD(&command->job->lock);
	return command->failure_causes;
}

void command_add_failure_hints(const struct job_command *command, json_t *hints)
{
	if (!has_failed(&command->outcome))
		return;
	unsigned causes = reported_causes(command);
	add_scratch_hint(hints, command, causes);
	add_read_only_hint(hints, command);
	if (causes & FAILURE_NO_NETWORK && !job_egress(command->job))
		limit_hints_add(hints,
		                "network: the job tried to reach it, and has none: grant some "
		                "with --policy, such as `--policy packages`");
}
