/* export.c - `jobfs export`: choosing what DEST is, and receiving an archive. */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "tools/jobfs/client/atomic_file.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/commands/internal.h"

/* The first that matches counts. A row without a format is refused: whoever types such a name
 * doesn't want a directory. */
static const struct archive_suffix {
	const char *pattern;
	const char *format;
} endings[] = {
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

/* NULL for a directory. */
static const struct archive_suffix *find_ending(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (fnmatch(endings[i].pattern, path, FNM_CASEFOLD | FNM_EXTMATCH) == 0)
			return &endings[i];
	return NULL;
}

static int blame(const struct archive_download *download, int rc, struct error *err)
{
	return rc < 0 ? error_wrap(err, rc, "'%.800s'", download->path) : 0;
}

static int begin_archive(void *context, int pipes[3], struct error *err)
{
	struct archive_download *download = context;
	const char *path = download->path;
	struct stat found;
	if (lstat(path, &found) == 0)
		return error_msg(err, EEXIST,
		                 "'%.800s': it already exists, so nothing was exported", path);
	AUTO_FREE char *parent = strndup(path, (size_t)(basename(path) - path));
	AUTO_CLOSE int dir =
		parent ? open(*parent ? parent : ".", O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	int rc = dir < 0 ? error_set(err, errno, "create")
	                 : atomic_file_create(&download->atomic_file, dir, DEFFILEMODE, err);
	return blame(download, rc, err);
}

static int write_archive(void *context, const struct reply_block *block, struct error *err)
{
	struct archive_download *download = context;
	return blame(download, atomic_file_receive(&download->atomic_file, block, err), err);
}

static int download_archive(const char *store, json_t *request, const char *path, struct error *err)
{
	struct archive_download download = { path, ATOMIC_FILE_INIT };
	struct reply_handlers receiver = { .streams = begin_archive,
		                           .block = write_archive,
		                           .context = &download };
	int rc = request_make_interruptible(store, request, &receiver, NULL, err);
	if (rc == 0)
		rc = blame(&download,
		           atomic_file_commit(&download.atomic_file, basename(path), true, err),
		           err);
	atomic_file_discard(&download.atomic_file);
	return rc;
}

static int export(const struct invocation *call, struct error *err)
{
	const char *path = call->operands[1];
	const struct archive_suffix *ending = find_ending(path);
	if (ending && !ending->format) {
		output_message(
			"can't export to '%s': name a .tar, .tar.gz, .tar.zst or .zip, or end a "
			"directory's name with '/'",
			path);
		return EXIT_USAGE;
	}
	json_t *globs = json_incref(json_object_get(call->request, "include")) ?: json_array();
	json_t *request =
		json_pack("{s:s, s:s, s:o, s:s*}", "op", "export", "job", call->operands[0],
	                  "include", globs, "format", ending ? ending->format : NULL);
	return ending ? download_archive(call->store, request, path, err)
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
