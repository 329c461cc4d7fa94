/* export.c - `jobfs export`: choosing what DEST is, and receiving an archive. */
#include <fnmatch.h>
#include <string.h>

#include "tools/jobfs/client/atomic_file.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/commands/internal.h"

/* The first matching row applies. A name whose row has no format is refused, since it asks for an
 * unsupported archive and not for a directory. */
static const struct archive_suffix {
	const char *pattern;
	const char *format;
} suffixes[] = {
	{ "*.tar", "tar" },
	{ "*.tar.zst", "tar.zst" },
	{ "*.tzst", "tar.zst" },
	{ "*.tar.gz", "tar.gz" },
	{ "*.tgz", "tar.gz" },
	{ "*.zip", "zip" },
	{ "*.@(7z|bz2|cpio|gz|lz|lz4|lzma|rar|tbz|tbz2|txz|xz|zst|zstd)" },
	{ "-" },
};

struct archive_download {
	const char *path;
	struct atomic_file atomic_file;
};

/* Returns NULL if the path names a directory. */
static const struct archive_suffix *find_suffix(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (fnmatch(suffixes[i].pattern, path, FNM_CASEFOLD | FNM_EXTMATCH) == 0)
			return &suffixes[i];
	return NULL;
}

static int wrap_error(const struct archive_download *download, int rc, struct error *err)
{
	return rc < 0 ? error_wrap(err, rc, "'%.800s'", download->path) : 0;
}

static int begin_archive(void *context, int pipes[3], struct error *err)
{
	struct archive_download *download = context;
	return wrap_error(download,
	                  atomic_file_create_for(&download->atomic_file, download->path, err), err);
}

static int write_archive(void *context, const struct reply_block *block, struct error *err)
{
	struct archive_download *download = context;
	return wrap_error(download, atomic_file_receive(&download->atomic_file, block, err), err);
}

static int download_archive(const char *store, json_t *request, const char *path, struct error *err)
{
	struct archive_download download = { path, ATOMIC_FILE_INIT };
	struct reply_handlers handlers = { .streams = begin_archive,
		                           .block = write_archive,
		                           .context = &download };
	int rc = request_make_interruptible(store, request, &handlers, NULL, err);
	if (rc == 0)
		rc = wrap_error(
			&download,
			atomic_file_commit(&download.atomic_file, basename(path), true, err), err);
	atomic_file_discard(&download.atomic_file);
	return rc;
}

static int export(const struct invocation *call, struct error *err)
{
	const char *path = call->operands[1];
	const struct archive_suffix *suffix = find_suffix(path);
	if (suffix && !suffix->format) {
		output_message(
			"can't export to '%s': name a .tar, .tar.gz, .tar.zst or .zip, or end a "
			"directory's name with '/'",
			path);
		return EXIT_USAGE;
	}
	json_t *globs = json_incref(json_object_get(call->request, "include")) ?: json_array();
	json_t *request =
		json_pack("{s:s, s:s, s:o, s:s*}", "op", "export", "job", call->operands[0],
	                  "include", globs, "format", suffix ? suffix->format : NULL);
	return suffix ? download_archive(call->store, request, path, err)
	              : export_to_directory(call->store, request, path, err);
}

static const struct option_spec export_options[] = {
	{ "--include", "GLOB", "take only this: '*.csv' at any depth, 'out/*.png'", option_append,
	  "include" },
	{ 0 },
};

const struct cli_command cmd_export = {
	.name = "export",
	.operands = "JOB DEST",
	.summary = "Copy a job's files to a directory, .tar, .tar.gz, .tar.zst or .zip",
	.options = export_options,
	.min_operands = 2,
	.max_operands = 2,
	.takes_job_id = true,
	.run = export,
};
