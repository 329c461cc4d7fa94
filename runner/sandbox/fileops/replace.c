/* Replacing a file whole. */
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "runner/sandbox/fileops/internal.h"

#define BLOCK MIB

/* As in the kernel. */
enum {
	FOLLOWS_MAX = 40
};

struct temp_name temp_name_generate(bool is_new)
{
	char random[17];
	struct temp_name temp_name;
	text_random(random, sizeof(random));
	(void)snprintf(temp_name.name, sizeof(temp_name.name), TEMP_NAME_PREFIX "%s%c", random,
	               is_new ? TEMP_NAME_SUFFIX_NEW : '\0');
	return temp_name;
}

bool temp_name_matches(const char *name)
{
	return text_starts(name, TEMP_NAME_PREFIX);
}

static bool is_in_artifacts(const struct fileops *fileops)
{
	const char *here = fileops->replacement.current_dir;
	return path_within(here, ARTIFACTS_PATH) ||
	       (fileops->has_home_layout && path_within(here, HOME_USER_DIR));
}

static int check_place(struct fileops *fileops, struct error *err)
{
	struct replacement *work = &fileops->replacement;
	if (!getcwd(work->current_dir, sizeof(work->current_dir)))
		return error_set(err, errno == ERANGE ? ENAMETOOLONG : errno, "find its directory");
	if (!work->allow_any_path && !is_in_artifacts(fileops))
		return error_msg(err, EPERM, "a link leads it out of " ARTIFACTS_PATH);
	if (path_within(work->current_dir, "/proc"))
		return error_msg(err, EPERM, "only a command can use /proc");
	return 0;
}

/* Returns 1 if it is missing and wasn't to be made. */
static int enter(struct fileops *fileops, const char *name, bool makes, struct error *err)
{
	struct replacement *work = &fileops->replacement;
	if (chdir(name) == 0) {
		work->created_dirs = 0;
		return 0;
	}
	if (errno != ENOENT)
		return error_set(err, errno, "enter '%s'", name);
	int rc = check_place(fileops, err);
	if (rc < 0 || !makes)
		return rc ?: 1;
	bool is_ours = mkdir(name, 0777) == 0;
	if ((!is_ours && errno != EEXIST) || chdir(name) < 0)
		return error_set(err, errno, "make the directory '%s'", name);
	work->created_dirs = is_ours ? work->created_dirs + 1 : 0;
	return 0;
}

/* Goes to the file's directory, or else returns 1 in the last one on the way that there is. */
static int descend(struct fileops *fileops, bool makes, struct error *err)
{
	fileops->replacement.name = basename(fileops->path);
	AUTO_FREE char *way =
		strndup(fileops->path, (size_t)(fileops->replacement.name - fileops->path));
	int rc = way ? enter(fileops, "/", false, err) : error_oom(err);
	for (char *rest = way, *name; rc == 0 && (name = strtok_r(NULL, "/", &rest));)
		rc = enter(fileops, name, makes, err);
	return rc ?: check_place(fileops, err);
}

/* The same, once the path is that of the file which a last link leads to. */
static int descend_through_links(struct fileops *fileops, struct error *err)
{
	const struct replacement *work = &fileops->replacement;
	for (int follows = 0; follows < FOLLOWS_MAX; follows++) {
		char target[PATH_MAX] = "";
		int way = descend(fileops, false, err);
		if (way != 0 || !work->allow_any_path ||
		    readlink(work->name, target, sizeof(target) - 1) < 0)
			return way;
		free(TAKE(fileops->path));
		if (asprintf(&fileops->path, "%s/%s", *target == '/' ? "" : work->current_dir,
		             target) < 0)
			return error_oom(err);
	}
	return error_set(err, ELOOP, "follow it");
}

void replacement_undo(struct replacement *work)
{
	if (work->temp_dir_fd >= 0)
		unlinkat(work->temp_dir_fd, work->temp_name.name, 0);
	for (; work->created_dirs > 0; work->created_dirs--)
		if (!getcwd(work->current_dir, sizeof(work->current_dir)) || chdir("..") < 0 ||
		    rmdir(basename(work->current_dir)) < 0)
			return;
}

/* A script that is replaced stays one that can be run. */
static int inherit_mode(const char *name, int file, struct error *err)
{
	struct stat old;
	if (lstat(*name ? name : ".", &old) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "look at it");
	if (S_ISDIR(old.st_mode))
		return error_msg(err, EISDIR, "it is a directory");
	if (!S_ISREG(old.st_mode) && !S_ISLNK(old.st_mode))
		return error_msg(err, EINVAL, "it is not a regular file");
	if (S_ISREG(old.st_mode) && fchmod(file, old.st_mode & ACCESSPERMS) < 0)
		return error_set(err, errno, "set its mode");
	return 0;
}

static int set_tags(int file, const json_t *tags, struct error *err)
{
	const char *key;
	const json_t *value;
	json_object_foreach ((json_t *)tags, key, value) {
		AUTO_BUFFER struct buffer name = { 0 };
		if (!buffer_printf(&name, FILE_XATTR_PREFIX "%s", key))
			return error_oom(err);
		if (fsetxattr(file, name.data, json_string_value(value), json_string_length(value),
		              0) < 0)
			return error_set(err, errno, "set its attribute '%s'", name.data);
	}
	return 0;
}

static int make_file(struct fileops *fileops, const json_t *tags, struct error *err)
{
	struct replacement *work = &fileops->replacement;
	int way = descend_through_links(fileops, err);
	if (way < 0)
		return way;
	work->temp_name = temp_name_generate(false);
	fileops->file = open(work->temp_name.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fileops->file < 0 ||
	    (is_in_artifacts(fileops) ? unlink(work->temp_name.name)
	                              : (work->temp_dir_fd = open(".", O_PATH | O_CLOEXEC))) < 0)
		return error_set(err, errno, "make a file in '%s'", work->current_dir);
	return set_tags(fileops->file, tags, err)
	               ?: way == 0 ? inherit_mode(work->name, fileops->file, err)
	                           : 0;
}

static int fill(int file, int pipe, struct error *err)
{
	AUTO_FREE char *block = malloc(BLOCK);
	if (!block)
		return error_oom(err);
	for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(pipe, block, BLOCK))) != 0;) {
		int rc = got < 0 ? -errno : io_write_all(file, block, (size_t)got);
		if (rc < 0)
			return error_set(err, -rc, "write");
	}
	return 0;
}

int fileops_handle_stage(struct fileops *fileops, const json_t *request, struct error *err)
{
	struct stat made;
	fileops->replacement.allow_any_path = json_get_flag(request, "anywhere");
	int rc = fileops->fds->count == 1
	                 ? make_file(fileops, json_object_get(request, "tags"), err)
	                 : error_oom(err);
	if (rc < 0 || fstat(fileops->file, &made) < 0)
		return rc ?: error_set(err, errno, "look at the new file");
	json_t *inode =
		fileops->replacement.temp_dir_fd < 0 ? json_integer((json_int_t)made.st_ino) : NULL;
	rc = fileops_reply(fileops, json_pack("{s:o*}", "inode", inode), err);
	rc = rc ?: fill(fileops->file, fileops->fds->fd[0], err);
	if (rc == 0 && close(take_fd(&fileops->file)) < 0)
		return error_set(err, errno, "write");
	return rc ?: fileops_reply(fileops, json_object(), err);
}

static int bring_here(struct replacement *work, const struct temp_name *temp_name,
                      struct error *err)
{
	AUTO_CLOSE int here = open(".", O_PATH | O_CLOEXEC);
	if (here < 0 ||
	    renameat(work->temp_dir_fd, work->temp_name.name, here, temp_name->name) < 0)
		return error_set(err, errno, "move it to its directory");
	close_fd(&work->temp_dir_fd);
	work->temp_dir_fd = take_fd(&here);
	return 0;
}

/* The name is a new one, since the kernel remembers that the first is free. */
int fileops_handle_prepare(struct fileops *fileops, const json_t *request, struct error *err)
{
	struct replacement *work = &fileops->replacement;
	struct stat directory, old;
	int rc = descend(fileops, true, err);
	if (rc < 0 || stat(".", &directory) < 0)
		return rc ?: error_set(err, errno, "look at its directory");
	struct temp_name temp_name = temp_name_generate(lstat(work->name, &old) < 0);
	rc = work->temp_dir_fd < 0 ? 0 : bring_here(work, &temp_name, err);
	if (rc < 0)
		return rc;
	work->temp_name = temp_name;
	return fileops_reply(fileops,
	                     json_pack("{s:I, s:s}", "inode", (json_int_t)directory.st_ino, "name",
	                               temp_name.name),
	                     err);
}

int fileops_handle_place(struct fileops *fileops, const json_t *request, struct error *err)
{
	struct replacement *work = &fileops->replacement;
	const char *temp_name = work->temp_name.name;
	bool is_new = renameat2(AT_FDCWD, temp_name, AT_FDCWD, work->name, RENAME_NOREPLACE) == 0;
	if (!is_new && (errno != EEXIST || rename(temp_name, work->name) < 0)) {
		int rc = error_set(err, errno, "put it in place");
		unlink(temp_name);
		return rc;
	}
	work->created_dirs = 0;
	AUTO_BUFFER struct buffer path = { 0 };
	buffer_printf(&path, "%s/%s", work->current_dir, work->name);
	if (fileops->has_home_layout)
		path_map_home_to_artifacts(&path);
	if (path.failed)
		return error_oom(err);
	return fileops_reply(
		fileops,
		json_pack("{s:o, s:b}", "path", wire_from_bytes(path.data), "replaced", !is_new),
		err);
}
