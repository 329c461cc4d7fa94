/* Making, moving and removing names. */
#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/fileops/internal.h"

static int refuse(int code, struct error *err)
{
	return error_say(err, code, "%s", strerror(code));
}

/* The caller checks the buffer. */
static const char *parent_of(const char *path, struct buffer *out)
{
	path_walk(out, path);
	path_walk(out, "..");
	return buffer_text(out);
}

static int make_parents(const char *path, struct error *err)
{
	AUTO_BUFFER struct buffer parent = { 0 };
	int rc = path_make_directories(parent_of(path, &parent), 0777, NULL);
	return parent.failed ? error_oom(err) : rc < 0 ? refuse(-rc, err) : 0;
}

int serve_mkdir(struct clerk *clerk, const json_t *request, struct error *err)
{
	struct stat found;
	int rc = make_parents(clerk->path, err);
	if (rc == 0 && mkdir(clerk->path, 0777) < 0)
		rc = refuse(errno, err);
	if (rc == -EEXIST && (stat(clerk->path, &found) < 0 || !S_ISDIR(found.st_mode)))
		return error_say(err, EINVAL, "there is a file of that name");
	return rc ?: reach_answer_entry(clerk, clerk->path, err);
}

/* Asked first, so that what can't go keeps all that is in it. */
static int check_can_go(const char *path, struct error *err)
{
	struct statx found;
	AUTO_BUFFER struct buffer parent = { 0 };
	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &found) < 0)
		return refuse(errno, err);
	if (found.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return error_say(err, EBUSY,
		                 "it is a fixed part of the sandbox: name what is in it");
	return access(parent_of(path, &parent), W_OK) < 0 ? refuse(errno, err) : 0;
}

/* The two names of the artifacts are two mounts, and a link may lead to either. Between them a
 * rename would become a copy, which takes a file for another than itself. */
static int on_one_mount(const struct clerk *clerk, const char *path, struct buffer *out,
                        struct error *err)
{
	AUTO_BUFFER struct buffer parent = { 0 };
	AUTO_FREE char *real = realpath(parent_of(path, &parent), NULL);
	if (!real)
		return refuse(errno, err);
	path_walk(out, real);
	path_walk(out, basename(path));
	if (clerk->in_residence)
		place_leave_home(out);
	return out->failed || parent.failed ? error_oom(err) : 0;
}

int serve_move(struct clerk *clerk, const json_t *request, struct error *err)
{
	AUTO_FREE char *to = wire_to_bytes(json_object_get(request, "to"));
	AUTO_BUFFER struct buffer source = { 0 }, target = { 0 };
	int rc = to ? check_can_go(clerk->path, err) ?: make_parents(to, err) : error_oom(err);
	if (rc == 0)
		rc = on_one_mount(clerk, clerk->path, &source, err)
		             ?: on_one_mount(clerk, to, &target, err);
	if (rc == 0 && rename(source.data, target.data) < 0)
		rc = errno == EXDEV ? tree_transfer(source.data, target.data, err)
		                    : refuse(errno, err);
	return rc ?: reach_answer_entry(clerk, to, err);
}

int serve_remove(struct clerk *clerk, const json_t *request, struct error *err)
{
	int rc = check_can_go(clerk->path, err);
	if (rc == 0)
		rc = tree_remove(clerk->path, err);
	else if (rc == -ENOENT || rc == -ENOTDIR)
		rc = 0;
	return rc ?: clerk_answer(clerk, json_object(), err);
}
