/* diff.c - `jobfs diff`: what changed between two checkpoints, as a list or a patch. */
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/commands/internal.h"

struct difference {
	struct buffer files; /* of struct changed_file */
	bool is_truncated;   /* the daemon's pipe ended early */
};

static void difference_free(struct difference *difference)
{
	BUFFER_EACH (struct changed_file, file, &difference->files)
		free(file->path);
	buffer_free(&difference->files);
}

static int add_file(void *context, const json_t *row, struct error *err)
{
	struct difference *difference = context;
	struct changed_file file = {
		wire_to_bytes(json_object_get(row, "path")),
		{ (uint32_t)json_get_integer(row, "before"),
		  (uint32_t)json_get_integer(row, "after") },
	};
	if (file.path && buffer_append(&difference->files, &file, sizeof(file)))
		return 0;
	free(file.path);
	return error_oom(err);
}

static int print_patch(void *context, int pipes[3], struct error *err)
{
	struct difference *difference = context;
	int rc = diff_print_patch(BUFFER_ITEMS(&difference->files, struct changed_file),
	                          BUFFER_COUNT(&difference->files, struct changed_file),
	                          pipes[STDOUT_FILENO], err);
	difference->is_truncated = rc == -ENODATA;
	return difference->is_truncated ? 0 : rc;
}

static const char *change_name(struct patch_modes modes)
{
	if (!modes.before)
		return "added";
	return modes.after ? "changed" : "removed";
}

static void print_line(const struct changed_file *file)
{
	AUTO_BUFFER struct buffer shown = { 0 };
	uint32_t before = file->modes.before, after = file->modes.after;
	printf("%-9s%s", change_name(file->modes), text_for_terminal(&shown, file->path));
	if (before && after && S_ISLNK(before) != S_ISLNK(after))
		printf("  (now a %s)", S_ISLNK(after) ? "link" : "file");
	else if (before && after && before != after)
		printf("  (mode %03o to %03o)", before & ALLPERMS, after & ALLPERMS);
	printf("\n");
}

static int print_json(const struct difference *difference, struct error *err)
{
	AUTO_JSON json_t *lists = json_pack("{s:[], s:[], s:[]}", "added", "changed", "removed");
	BUFFER_EACH (const struct changed_file, file, &difference->files) {
		json_t *path = text_to_json(file->path);
		if (json_array_append_new(json_object_get(lists, change_name(file->modes)), path) <
		    0)
			return error_oom(err);
	}
	output_json(lists);
	return 0;
}

static void report_left_out(const json_t *result, const char *key, const char *where)
{
	json_int_t count = json_get_integer(result, key);
	if (count > 0)
		output_message("left out: %lld %s", count, where);
}

static json_t *make_request(const struct invocation *call)
{
	const char *to = call->operands[1];
	json_t *request = json_pack("{s:s, s:o, s:o*}", "op", "diff", "from",
	                            wire_from_bytes(call->operands[0]), "to",
	                            to ? wire_from_bytes(to) : NULL);
	if (json_object_update(request, call->request) == 0)
		return request;
	json_decref(request);
	return NULL;
}

static int diff(const struct invocation *call, struct error *err)
{
	bool as_patch = json_object_get(call->request, "patch");
	if (as_patch && call->json) {
		output_message("choose --patch or --json, not both");
		return EXIT_USAGE;
	}
	if (as_patch && json_object_get(call->request, "root")) {
		output_message("choose --patch or --root, not both: --artifacts-dir makes a "
		               "directory of the image artifacts, which a patch covers");
		return EXIT_USAGE;
	}
	CLEANUP(difference_free) struct difference difference = { 0 };
	struct reply_handlers handlers = { add_file, print_patch, .context = &difference };
	AUTO_JSON json_t *result = NULL;
	int rc = request_make(call->store, make_request(call), &handlers, &result, err);
	if (rc < 0 || difference.is_truncated)
		return rc ?: error_unexpected_reply(err);
	if (call->json)
		return print_json(&difference, err);
	if (!as_patch)
		BUFFER_EACH (const struct changed_file, file, &difference.files)
			print_line(file);
	rc = output_flush(err);
	report_left_out(result, "outside", "outside the directory of --relative");
	report_left_out(result, "ignored",
	                "below a name in artifacts.ignore, which --all includes");
	return rc;
}

static const struct option_spec diff_options[] = {
	{ "--patch", NULL, "print a patch for `git apply`", option_flag, "patch" },
	{ "--relative", "DIR", "take only what is below DIR, with paths from there", option_bytes,
	  "relative" },
	{ "--root", NULL, "list changes to the root; for JOB alone, all since its image",
	  option_flag, "root" },
	{ "--all", NULL, "include what is below the names in artifacts.ignore", option_flag,
	  "all" },
	{ 0 },
};

const struct cli_command cmd_diff = {
	.name = "diff",
	.operands = "JOB[@N] [JOB[@N]]",
	.summary = "Show what a command, or all between two checkpoints, changed",
	.options = diff_options,
	.min_operands = 1,
	.max_operands = 2,
	.supports_json = true,
	.run = diff,
};
