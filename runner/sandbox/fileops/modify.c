/* Making, moving and removing names. */
#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/fileops/internal.h"

static int refuse(int code, struct error *err)
{
	return error_msg(err, code, "%s", strerror(code));
}

/* The caller checks the buffer. */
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
	return parent.failed ? error_oom(err) : rc < 0 ? refuse(-rc, err) : 0;
}

int fileops_handle_mkdir(struct fileops *fileops, const json_t *request, struct error *err)
{
	struct stat found;
	int rc = make_parents(fileops->path, err);
	if (rc == 0 && mkdir(fileops->path, 0777) < 0)
		rc = refuse(errno, err);
	if (rc == -EEXIST && (stat(fileops->path, &found) < 0 || !S_ISDIR(found.st_mode)))
		return error_msg(err, EINVAL, "there is a file of that name");
	return rc ?: fileops_reply_entry(fileops, fileops->path, err);
}

/* Asked first, so that what can't go keeps all that is in it. */
static int check_can_go(const char *path, struct error *err)
{
	struct statx found;
	AUTO_BUFFER struct buffer parent = { 0 };
	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &found) < 0)
		return refuse(errno, err);
	if (found.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return error_msg(err, EBUSY,
		                 "it is a fixed part of the sandbox: name what is in it");
	return access(parent_of(path, &parent), W_OK) < 0 ? refuse(errno, err) : 0;
}

/* The two names of the artifacts are two mounts, and a link may lead to either. Between them a
 * rename would become a copy, which takes a file for another than itself. */
static int on_one_mount(const struct fileops *fileops, const char *path, struct buffer *out,
                        struct error *err)
{
	AUTO_BUFFER struct buffer parent = { 0 };
	AUTO_FREE char *real = realpath(parent_of(path, &parent), NULL);
	if (!real)
		return refuse(errno, err);
	path_resolve_lexically(out, real);
	path_resolve_lexically(out, basename(path));
	if (fileops->has_home_layout)
		path_map_home_to_artifacts(out);
	return out->failed || parent.failed ? error_oom(err) : 0;
}

int fileops_handle_move(struct fileops *fileops, const json_t *request, struct error *err)
{
	AUTO_FREE char *to = wire_to_bytes(json_object_get(request, "to"));
	AUTO_BUFFER struct buffer source = { 0 }, target = { 0 };
	int rc = to ? check_can_go(fileops->path, err) ?: make_parents(to, err) : error_oom(err);
	if (rc == 0)
		rc = on_one_mount(fileops, fileops->path, &source, err)
		             ?: on_one_mount(fileops, to, &target, err);
	if (rc == 0 && rename(source.data, target.data) < 0)
		rc = errno == EXDEV ? fileops_move_by_copy(source.data, target.data, err)
		                    : refuse(errno, err);
	return rc ?: fileops_reply_entry(fileops, to, err);
}

int fileops_handle_remove(struct fileops *fileops, const json_t *request, struct error *err)
{
	int rc = check_can_go(fileops->path, err);
	if (rc == 0)
		rc = fileops_remove_tree(fileops->path, err);
	else if (rc == -ENOENT || rc == -ENOTDIR)
		rc = 0;
	return rc ?: fileops_reply(fileops, json_object(), err);
}
