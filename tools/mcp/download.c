/* download.c - the tool that copies a file to the host.
 *
 * It writes only below the workspace, never replaces a file of the user's, and refuses hidden
 * names, which other programs would read as their settings.
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "fs/base/path.h"
#include "fs/base/units.h"
#include "tools/jobfs/client/atomic_file.h"
#include "tools/mcp/file_ref.h"
#include "tools/mcp/tool_result.h"

/* A sparse file costs its job nothing, and would fill the workspace's disk. */
#define DOWNLOAD_MAX (16 * GIB)

/* An item of the server's `downloads`. */
struct saved_file {
	struct stat status;
	struct sandbox_binding source;
};

struct workspace_download {
	struct mcp_server *server;
	const struct tool_call *call;
	struct buffer path; /* on the host */
	char *below;        /* the part of `path` below the workspace */
	int directory;
	struct atomic_file atomic_file;
	uint64_t size;
};

static void download_free(struct workspace_download *download)
{
	atomic_file_discard(&download->atomic_file);
	close_fd(&download->directory);
	buffer_free(&download->path);
}

static int open_below(int directory, const char *path)
{
	struct open_how how = { O_RDONLY | O_DIRECTORY | O_CLOEXEC,
		                .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	return (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));
}

static int choose_path(struct workspace_download *download, const char *wanted, const char *name,
                       struct error *err)
{
	const char *workspace = download->server->workspace_path;
	struct buffer *path = &download->path;
	if (strlen(wanted) >= PATH_MAX)
		return error_msg(err, ENAMETOOLONG, "may have %d bytes", PATH_MAX - 1);
	if (!path_resolve_lexically(path, workspace) || !path_resolve_lexically(path, wanted))
		return error_oom(err);
	if (!path_within(path->data, workspace))
		return error_msg(err, EPERM,
		                 "must lie in the workspace, %s: give a path relative to it",
		                 workspace);
	size_t start = strlen(workspace) + (workspace[1] != '\0');
	AUTO_CLOSE int directory = open_below(download->server->workspace,
	                                      path->size > start ? path->data + start : ".");
	if ((directory >= 0 || wanted[strlen(wanted) - 1] == '/') &&
	    !path_resolve_lexically(path, name))
		return error_oom(err);
	download->below = path->data + MIN(start, path->size);
	if (*download->below == '.' || strstr(download->below, "/.") || !*download->below)
		return error_msg(
			err, EPERM,
			"must be a name that doesn't start with a dot, in no directory that does");
	return 0;
}

static int enter_directories(struct workspace_download *download, struct error *err)
{
	AUTO_FREE char *parents =
		strndup(download->below, (size_t)(basename(download->path.data) - download->below));
	download->directory = open_below(download->server->workspace, ".");
	if (!parents || download->directory < 0)
		return error_set(err, errno, "open the workspace");
	for (char *rest = parents, *name; (name = strtok_r(NULL, "/", &rest));) {
		AUTO_CLOSE int parent = take_fd(&download->directory);
		if (mkdirat(parent, name, 0777) == 0 || errno == EEXIST)
			download->directory = open_below(parent, name);
		if (download->directory < 0 && errno == ELOOP)
			return error_msg(err, ELOOP, "'%s' is a link, which isn't followed", name);
		if (download->directory < 0)
			return error_set(err, errno, "enter '%s'", name);
	}
	return 0;
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino &&
	       one->st_size == other->st_size &&
	       memcmp(&one->st_mtim, &other->st_mtim, sizeof(one->st_mtim)) == 0;
}

/* Returns 0 if the destination is free, and 1 if it may be replaced: this server saved it, it is
 * unchanged since, and it can't be another conversation's. */
static int check_destination(struct workspace_download *download, struct error *err)
{
	struct stat found;
	if (fstatat(download->directory, basename(download->path.data), &found,
	            AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "look at it");
	HOLD(&download->server->lock);
	BUFFER_EACH (const struct saved_file, saved, &download->server->downloads)
		if (is_same_file(&saved->status, &found) &&
		    (!tool_call_is_stateless(download->call) ||
		     strcmp(saved->source.token, download->call->binding.token) == 0))
			return 1;
	return error_msg(err, EEXIST,
	                 "'%s' is there already, and isn't yours to replace: choose another name",
	                 download->below);
}

static int open_destination(struct workspace_download *download, struct error *err)
{
	int rc = enter_directories(download, err) ?: check_destination(download, err);
	return rc < 0 ? error_wrap(err, rc, "destination")
	              : atomic_file_create(&download->atomic_file, download->directory, 0666, err);
}

/* Opens the destination with the first bytes, so that an unreadable source creates nothing. */
static int save_bytes(void *context, const char *bytes, size_t size, struct error *err)
{
	struct workspace_download *download = context;
	int rc = download->atomic_file.fd < 0 ? open_destination(download, err) : 0;
	if (rc < 0)
		return rc;
	if ((download->size += size) > DOWNLOAD_MAX)
		return error_msg(err, EFBIG, "a download may have %s",
		                 size_format(DOWNLOAD_MAX).text);
	rc = io_write_all(download->atomic_file.fd, bytes, size);
	return rc < 0 ? error_set(err, -rc, "write '%s'", download->path.data) : 1;
}

static int commit_download(struct workspace_download *download, struct error *err)
{
	const char *name = basename(download->path.data);
	struct saved_file saved = { .source = download->call->binding };
	int rc = download->atomic_file.fd < 0 ? open_destination(download, err) : 0;
	rc = rc ?: check_destination(download, err);
	if (rc < 0)
		return rc;
	bool replaces = rc > 0;
	if (fstat(download->atomic_file.fd, &saved.status) < 0)
		return error_set(err, errno, "look at the new file");
	rc = replaces ? atomic_file_replace(&download->atomic_file, name, err)
	              : atomic_file_commit(&download->atomic_file, name, true, err);
	HOLD(&download->server->lock);
	if (rc == 0)
		buffer_append(&download->server->downloads, &saved, sizeof(saved));
	return rc;
}

int tool_files_download(struct tool_call *call, json_t **out_result, struct error *err)
{
	if (call->server->workspace < 0)
		return error_msg(err, ENOTSUP,
		                 "this server was started without --workspace, so nothing can be "
		                 "downloaded: give the user the file's hostPath from "
		                 "%ssandbox_artifacts_list",
		                 call->server->prefix);
	AUTO_FILE_REF struct file_ref source = { 0 };
	CLEANUP(download_free)
	struct workspace_download download = { call->server, call, .directory = -1,
		                               .atomic_file = ATOMIC_FILE_INIT };
	int rc = file_ref_resolve(call, tool_call_string_argument(call, "path"), &source, err);
	if (rc < 0)
		return rc;
	rc = choose_path(&download, tool_call_string_argument(call, "destination") ?: ".",
	                 basename(source.path.data), err);
	if (rc < 0)
		return error_wrap(err, rc, "destination");
	rc = file_ref_read(call, &source, 0, (struct byte_consumer){ save_bytes, &download }, err);
	if (rc < 0)
		return rc;
	rc = commit_download(&download, err);
	if (rc < 0)
		return rc;
	return tool_result_set_structured(json_pack("{s:o, s:I}", "hostPath",
	                                            text_to_json(download.path.data), "bytes",
	                                            (json_int_t)download.size),
	                                  out_result, err);
}
