/* daemon.c - the commands about the daemon itself: mount, status, stop and doctor. */
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "runner/api/control/location.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/display.h"

static void display_bytes(struct buffer *out, const json_t *value, const json_t *record)
{
	AUTO_FREE char *bytes = wire_to_bytes(value);
	text_for_terminal(out, bytes ?: "");
}

static void display_restored(struct buffer *out, const json_t *value, const json_t *record)
{
	if (json_integer_value(value) > 0)
		buffer_printf(out, "%lld, kept until `jobfs confirm restore`",
		              json_integer_value(value));
}

static const struct display_field status_fields[] = {
	{ "store", "store", display_bytes },
	{ "mount", "mount", display_bytes },
	{ "pid", "pid", display_plain },
	{ "version", "version", display_plain },
	{ "store format", "format", display_plain },
	{ "started", "started_at", display_time },
	{ "jobs", "jobs", display_plain },
	{ "running jobs", "running_jobs", display_plain },
	{ "restored jobs", "restored_jobs", display_restored },
	{ "store size", "store_bytes", display_size },
	{ "store error", "store_error", display_plain },
	{ "bucket", "url", display_plain, "remote" },
	{ "jobs to push", "waiting_jobs", display_plain, "remote" },
	{ "their size", "waiting_bytes", display_size, "remote" },
	{ "removals to push", "waiting_removals", display_plain, "remote" },
	{ "cached", "cached_bytes", display_size, "remote" },
	{ "last listed", "listed_at", display_time, "remote" },
	{ "not shown", "refusal", display_plain, "remote" },
	{ "bucket error", "error", display_plain, "remote" },
	{ 0 },
};

/* Prints a result as JSON, after converting its paths from wire bytes to text. */
static int print_result(json_t *result, struct error *err)
{
	static const char *const paths[] = { "mount", "store" };
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		const json_t *value = json_object_get(result, paths[i]);
		if (!json_is_string(value))
			continue;
		AUTO_FREE char *bytes = wire_to_bytes(value);
		if (!bytes || json_object_set_new(result, paths[i], text_to_json(bytes)) < 0)
			return error_oom(err);
	}
	output_json(result);
	return 0;
}

static int status(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	int rc = request_make(call->store, json_pack("{s:s}", "op", "status"), NULL, &result, err);
	if (rc < 0)
		return rc;
	return call->json ? print_result(result, err)
	                  : display_print_fields(status_fields, result, err);
}

static int request_mount(const struct invocation *call, json_t **out_result, struct error *err)
{
	const char *dir = call->operands[0];
	if (!dir)
		return request_make(call->store, json_pack("{s:s}", "op", "mount"), NULL,
		                    out_result, err);
	AUTO_FREE char *path = NULL;
	int rc = location_absolute(dir, &path, err);
	if (rc < 0)
		return rc;
	json_t *request = json_pack("{s:s, s:o}", "op", "mount", "path", wire_from_bytes(path));
	return request_make(call->store, request, NULL, out_result, err);
}

static int mount(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	int rc = request_mount(call, &result, err);
	if (rc < 0)
		return rc;
	if (call->json)
		return print_result(result, err);

	AUTO_FREE char *path = wire_to_bytes(json_object_get(result, "mount"));
	if (!path)
		return error_msg(err, EBADMSG, "the daemon named no mount point");
	output_path(path);
	return 0;
}

static int stop(const struct invocation *call, struct error *err)
{
	return request_stop_daemon(call->store, json_get_flag(call->request, "force"), err);
}

/* Executes `jobfsd --doctor`: the checks need the daemon's libraries, and must work where no daemon
 * can start. */
static int doctor(const struct invocation *call, struct error *err)
{
	AUTO_FREE char *program = NULL, *store = NULL;
	int rc = path_of_program("jobfsd", &program, err);
	if (rc < 0)
		return rc;
	rc = location_of_store(call->store, &store, err);
	if (rc < 0)
		return rc;
	execl(program, program, "--doctor", "--store", store, call->json ? "--json" : NULL, NULL);
	return error_set(err, errno, "run '%s'", program);
}

const struct cli_command cmd_mount = {
	.name = "mount",
	.operands = "[DIR]",
	.summary = "Print the mount point, or move it to DIR",
	.max_operands = 1,
	.supports_json = true,
	.run = mount,
};

const struct cli_command cmd_status = {
	.name = "status",
	.operands = "",
	.summary = "Show the state of the daemon and its store",
	.supports_json = true,
	.run = status,
};

static const struct option_spec stop_options[] = {
	{ "--force", NULL, "stop even if the last changes can't be stored, and lose them",
	  option_flag, "force" },
	{ 0 },
};

const struct cli_command cmd_stop = {
	.name = "stop",
	.operands = "",
	.summary = "End the running jobs, commit, unmount and stop the daemon",
	.options = stop_options,
	.run = stop,
};

const struct cli_command cmd_doctor = {
	.name = "doctor",
	.operands = "",
	.summary = "Check that this machine can run jobs, and name the fixes",
	.supports_json = true,
	.run = doctor,
};
