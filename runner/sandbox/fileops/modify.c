/* modify.c - the requests mkdir, move and remove. */
#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/fileops/internal.h"

static int fail(int code, struct error *err)
{
	return error_msg(err, code, "%s", strerror(code));
}

/* The caller checks `out` for a failed allocation. */
static const char *parent_of(const char *path, struct buffer *out)
{
	path_resolve_lexically(out, path);
	path_resolve_lexically(out, "..");
	return buffer_text(out);
}

static int make_parents(const char *path, struct error *err)
{
	AUTO_BUFFER struct buffer parent = { 0 };
	int rc = path_make_directories(parent_of(path, &parent), 0777, NULL);
	if (parent.failed)
		return error_oom(err);
	return rc < 0 ? fail(-rc, err) : 0;
}

int fileops_handle_mkdir(struct fileops *fileops, const json_t *request, struct error *err)
{
	struct stat found;
	int rc = make_parents(fileops->path, err);
	if (rc == 0 && mkdir(fileops->path, 0777) < 0)
		rc = fail(errno, err);
	if (rc == -EEXIST && (stat(fileops->path, &found) < 0 || !S_ISDIR(found.st_mode)))
		return error_msg(err, EINVAL, "there is a file of that name");
	return rc ?: fileops_reply_entry(fileops, fileops->path, err);
}

/* Checked before a move or removal starts, so that a directory that can't go keeps its content. */
static int check_removable(const char *path, struct error *err)
{
	struct statx found;
	AUTO_BUFFER struct buffer parent = { 0 };
	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &found) < 0)
		return fail(errno, err);
	if (found.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return error_msg(err, EBUSY,
		                 "it is a fixed part of the sandbox: name what is in it");
	return access(parent_of(path, &parent), W_OK) < 0 ? fail(errno, err) : 0;
}

/* Resolves `path` so that a file of the artifacts is named under ARTIFACTS_PATH. The artifacts' two
 * paths are two mounts, and a link may lead to either. A rename between them would become a copy,
 * which would not notice that source and target are one file. */
static int resolve_to_one_mount(const struct fileops *fileops, const char *path, struct buffer *out,
                                struct error *err)
{
	AUTO_BUFFER struct buffer parent = { 0 };
	AUTO_FREE char *real = realpath(parent_of(path, &parent), NULL);
	if (!real)
		return fail(errno, err);
	path_resolve_lexically(out, real);
	path_resolve_lexically(out, basename(path));
	path_map_to_artifacts(out, fileops->artifacts_dir);
	return out->failed || parent.failed ? error_oom(err) : 0;
}

static int move(const struct fileops *fileops, const char *to, struct error *err)
{
	AUTO_BUFFER struct buffer source = { 0 }, target = { 0 };
	int rc = resolve_to_one_mount(fileops, fileops->path, &source, err);
	if (rc < 0)
		return rc;
	rc = resolve_to_one_mount(fileops, to, &target, err);
	if (rc < 0 || rename(source.data, target.data) == 0)
		return rc;
	if (errno != EXDEV)
		return fail(errno, err);
	return fileops_move_by_copy(source.data, target.data, err);
}

int fileops_handle_move(struct fileops *fileops, const json_t *request, struct error *err)
{
	AUTO_FREE char *to = wire_to_bytes(json_object_get(request, "to"));
	if (!to)
		return error_oom(err);
	int rc = check_removable(fileops->path, err) ?: make_parents(to, err);
	if (rc < 0)
		return rc;
	return move(fileops, to, err) ?: fileops_reply_entry(fileops, to, err);
}

int fileops_handle_remove(struct fileops *fileops, const json_t *request, struct error *err)
{
	int rc = check_removable(fileops->path, err);
	if (rc == 0)
		rc = fileops_remove_tree(fileops->path, err);
	else if (rc == -ENOENT || rc == -ENOTDIR)
		rc = 0;
	return rc ?: fileops_reply(fileops, json_object(), err);
}
