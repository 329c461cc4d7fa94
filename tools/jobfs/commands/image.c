/* image.c - `jobfs image` and `jobfs commit`: the images that jobs start from. */
#include <string.h>

#include "fs/base/json.h"
#include "fs/base/units.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/commands/internal.h"
#include "tools/jobfs/display.h"

static void display_yes_or_no(struct buffer *out, const json_t *value, const json_t *record)
{
	buffer_printf(out, "%s", json_is_true(value) ? "yes" : "no");
}

static const struct display_field image_columns[] = {
	{ "IMAGE", "name", display_plain },
	{ "TENANT", "tenant", display_plain },
	{ "SHARED", "shared", display_yes_or_no },
	{ "CREATED", "created_at", display_time },
	{ "FILES", "files", display_plain, .align_right = true },
	{ "SIZE", "size_bytes", display_size, .align_right = true },
	{ 0 },
};

static const struct display_field image_fields[] = {
	{ "image", "name", display_plain },
	{ "tenant", "tenant", display_plain },
	{ "shared", "shared", display_yes_or_no },
	{ "created", "created_at", display_time },
	{ "layers", "layers", display_plain },
	{ "files", "files", display_plain },
	{ "size", "size_bytes", display_size },
	{ "user", "User", display_plain, "config" },
	{ "workdir", "WorkingDir", display_plain, "config" },
	{ "entrypoint", "Entrypoint", display_command, "config" },
	{ "command", "Cmd", display_command, "config" },
	{ "env", "Env", display_command, "config" },
	{ "labels", "Labels", display_labels, "config" },
	{ 0 },
};

static int report_new_image(const struct invocation *call, const json_t *image)
{
	uint64_t files = json_get_count(image, "files");
	if (call->json)
		output_json(image);
	else if (!call->quiet)
		output_message("image %s: %ju file%s, %s", json_get_text_or_empty(image, "name"),
		               (uintmax_t)files, files == 1 ? "" : "s",
		               size_format(json_get_count(image, "size_bytes")).text);
	return 0;
}

static int import(const struct invocation *call, struct error *err)
{
	const char *source = call->operands[0];
	AUTO_JSON json_t *image = NULL;
	return image_import_file(call, source, source, call->operands[1], &image, err)
	               ?: report_new_image(call, image);
}

static int pull(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *image = NULL;
	return image_pull(call, call->operands[0], call->operands[1], &image, err)
	               ?: report_new_image(call, image);
}

static int commit(const struct invocation *call, struct error *err)
{
	json_t *request = json_pack("{s:s, s:o, s:o}", "op", "commit", "from",
	                            wire_from_bytes(call->operands[0]), "name",
	                            wire_from_bytes(call->operands[1]));
	AUTO_JSON json_t *image = NULL;
	return request_make(call->store, request, NULL, &image, err)
	               ?: report_new_image(call, image);
}

static int export(const struct invocation *call, struct error *err)
{
	return image_export_file(call, call->operands[0], call->operands[1], err);
}

static int list(const struct invocation *call, struct error *err)
{
	return table_print_listing(call, "images", image_columns, err);
}

static int show(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *image = NULL;
	int rc = request_make(call->store, image_request(call, "show_image", call->operands[0]),
	                      NULL, &image, err);
	if (rc < 0 || !call->json)
		return rc ?: display_print_fields(image_fields, image, err);
	output_json(image);
	return 0;
}

static int share(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *image = NULL;
	int rc = request_make(call->store, image_request(call, "share_image", call->operands[0]),
	                      NULL, &image, err);
	if (rc == 0 && call->json)
		output_json(image);
	return rc;
}

/* As `jobfs rm` does, it goes on after a name that it can't remove. */
static int remove_images(const struct invocation *call, struct error *err)
{
	int status = 0;
	for (char **name = call->operands; *name; name++) {
		if (request_make(call->store, image_request(call, "remove_image", *name), NULL,
		                 NULL, err) == 0)
			continue;
		output_message("%s", err->text);
		status = EXIT_FAILURE;
	}
	return status;
}

#define TENANT_OPTION                                                                              \
	{                                                                                          \
		"--tenant", "NAME", "whose image it is, by default 'default'", option_tenant,      \
			"tenant"                                                                   \
	}
#define QUIET_OPTION                                                                               \
	{                                                                                          \
		"--quiet", NULL, "print no summary", option_quiet, .alias = "-q"                   \
	}

static const struct option_spec import_options[] = {
	{ "--ref", "NAME", "which image to take, if SOURCE holds several", option_bytes, "ref" },
	TENANT_OPTION,
	QUIET_OPTION,
	{ 0 },
};

static const struct option_spec pull_options[] = { TENANT_OPTION, QUIET_OPTION, { 0 } };
static const struct option_spec commit_options[] = { QUIET_OPTION, { 0 } };
static const struct option_spec tenant_options[] = { TENANT_OPTION, { 0 } };

static const struct option_spec ls_options[] = {
	{ "--tenant", "NAME", "only the images that this tenant can use", option_tenant, "tenant" },
	{ 0 },
};

static const struct option_spec share_options[] = {
	{ "--off", NULL, "stop sharing it", option_flag, "off" },
	{ 0 },
};

static const struct cli_command command_image_import = {
	.name = "image import",
	.operands = "SOURCE NAME",
	.summary = "Import an OCI layout, an OCI or Docker archive, a tar or a directory",
	.options = import_options,
	.min_operands = 2,
	.max_operands = 2,
	.supports_json = true,
	.run = import,
};

static const struct cli_command command_image_pull = {
	.name = "image pull",
	.operands = "REF [NAME]",
	.summary = "Fetch an image from a registry with skopeo",
	.options = pull_options,
	.min_operands = 1,
	.max_operands = 2,
	.supports_json = true,
	.run = pull,
};

static const struct cli_command command_image_ls = {
	.name = "image ls",
	.operands = "",
	.summary = "List the images",
	.options = ls_options,
	.supports_json = true,
	.run = list,
};

static const struct cli_command command_image_show = {
	.name = "image show",
	.operands = "IMAGE",
	.summary = "Show an image's size and configuration",
	.options = tenant_options,
	.min_operands = 1,
	.max_operands = 1,
	.supports_json = true,
	.run = show,
};

static const struct cli_command command_image_rm = {
	.name = "image rm",
	.operands = "IMAGE...",
	.summary = "Remove images; the jobs that use one keep it",
	.options = tenant_options,
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.run = remove_images,
};

static const struct cli_command command_image_share = {
	.name = "image share",
	.operands = "IMAGE",
	.summary = "Let every tenant start from an image of 'default'",
	.options = share_options,
	.min_operands = 1,
	.max_operands = 1,
	.supports_json = true,
	.run = share,
};

static const struct cli_command command_image_export = {
	.name = "image export",
	.operands = "IMAGE FILE",
	.summary = "Write an image as an OCI archive",
	.options = tenant_options,
	.min_operands = 2,
	.max_operands = 2,
	.run = export,
};

static const struct cli_command *const subcommands[] = {
	&command_image_import, &command_image_pull,  &command_image_ls,     &command_image_show,
	&command_image_rm,     &command_image_share, &command_image_export, NULL,
};

const struct cli_command cmd_image = {
	.name = "image",
	.operands = "COMMAND",
	.summary = "Import, pull, list, share and export container images",
	.subcommands = subcommands,
};

const struct cli_command cmd_commit = {
	.name = "commit",
	.operands = "JOB[@N] NAME",
	.summary = "Save a job's root as an image",
	.options = commit_options,
	.min_operands = 2,
	.max_operands = 2,
	.supports_json = true,
	.run = commit,
};
