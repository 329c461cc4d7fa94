/* open.c - `jobfs open`: a job's files in the desktop's file manager. */
#include <spawn.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"

#define OPENER "xdg-open"

/* Builds the path of the artifacts from the job's id, so that the window doesn't follow `latest`.
 */
static int find_artifacts(const struct invocation *call, struct buffer *out, struct error *err)
{
	AUTO_JSON json_t *job = NULL, *mount_result = NULL;
	json_t *request =
		json_pack("{s:s, s:s}", "op", "show", "job", call->operands[0] ?: "latest");
	int rc = request_make(call->store, request, NULL, &job, err);
	if (rc < 0)
		return rc;
	rc = request_make(call->store, json_pack("{s:s}", "op", "mount"), NULL, &mount_result, err);
	if (rc < 0)
		return rc;
	AUTO_FREE char *mount = wire_to_bytes(json_object_get(mount_result, "mount"));
	const char *id = json_get_text(job, "job_id");
	if (!mount || !id)
		return error_unexpected_reply(err);
	return buffer_printf(out, "%s/jobs/%s/artifacts", mount, id) ? 0 : error_oom(err);
}

/* Starts the opener with its stdout on our stderr. Our stdout must carry only the path, and a file
 * manager that outlives us mustn't hold that pipe open. */
static int start_opener(char *path, pid_t *out_pid)
{
	posix_spawn_file_actions_t actions;
	int code = posix_spawn_file_actions_init(&actions);
	if (code != 0)
		return code;
	code = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	if (code == 0)
		code = posix_spawnp(out_pid, OPENER, &actions, NULL,
		                    (char *[]){ OPENER, path, NULL }, environ);
	posix_spawn_file_actions_destroy(&actions);
	return code;
}

static int open_artifacts(const struct invocation *call, struct error *err)
{
	AUTO_BUFFER struct buffer path = { 0 };
	int rc = find_artifacts(call, &path, err);
	if (rc < 0)
		return rc;
	output_path(path.data);
	rc = output_flush(err);
	if (rc < 0)
		return rc;

	pid_t pid = -1;
	int status = 0, code = start_opener(path.data, &pid);
	if (code == ENOENT)
		return error_msg(err, code,
		                 "there is no " OPENER " to show it with: install xdg-utils, or "
		                 "open that path yourself");
	if (code != 0)
		return error_set(err, code, "run " OPENER);
	waitpid(pid, &status, 0);
	return status == 0 ? 0 : error_msg(err, EIO, OPENER " couldn't show that path");
}

const struct cli_command cmd_open = {
	.name = "open",
	.operands = "[JOB]",
	.summary = "Show a job's files in the file manager; by default the latest",
	.max_operands = 1,
	.takes_job_id = true,
	.run = open_artifacts,
};
