/* replace.c - the requests stage, prepare and place, which replace a file atomically. */
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "runner/sandbox/fileops/internal.h"

#define BLOCK_BYTES MIB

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
	       (fileops->artifacts_dir && path_within(here, fileops->artifacts_dir));
}

static int check_directory(struct fileops *fileops, struct error *err)
{
	struct replacement *replacement = &fileops->replacement;
	if (!getcwd(replacement->current_dir, sizeof(replacement->current_dir)))
		return error_set(err, errno == ERANGE ? ENAMETOOLONG : errno, "find its directory");
	if (!replacement->allow_any_path && !is_in_artifacts(fileops))
		return error_msg(err, EPERM, "a link leads it out of " ARTIFACTS_PATH);
	if (path_within(replacement->current_dir, "/proc"))
		return error_msg(err, EPERM, "only a command can use /proc");
	return 0;
}

/* Enters the directory `name`, making it if `create` is set. Returns 1 if it is missing
 * otherwise. */
static int enter(struct fileops *fileops, const char *name, bool create, struct error *err)
{
	struct replacement *replacement = &fileops->replacement;
	if (chdir(name) == 0) {
		replacement->created_dirs = 0;
		return 0;
	}
	if (errno != ENOENT)
		return error_set(err, errno, "enter '%s'", name);
	int rc = check_directory(fileops, err);
	if (rc < 0 || !create)
		return rc ?: 1;
	bool is_ours = mkdir(name, 0777) == 0;
	if ((!is_ours && errno != EEXIST) || chdir(name) < 0)
		return error_set(err, errno, "make the directory '%s'", name);
	replacement->created_dirs = is_ours ? replacement->created_dirs + 1 : 0;
	return 0;
}

/* Enters the file's directory. Returns 1, in the deepest directory that exists, if one is
 * missing. */
static int descend(struct fileops *fileops, bool create, struct error *err)
{
	fileops->replacement.name = basename(fileops->path);
	AUTO_FREE char *way =
		strndup(fileops->path, (size_t)(fileops->replacement.name - fileops->path));
	int rc = way ? enter(fileops, "/", false, err) : error_oom(err);
	for (char *rest = way, *name; rc == 0 && (name = strtok_r(NULL, "/", &rest));)
		rc = enter(fileops, name, create, err);
	return rc ?: check_directory(fileops, err);
}

/* As descend(), after following any symlinks at the end of the path. */
static int descend_through_links(struct fileops *fileops, struct error *err)
{
	const struct replacement *replacement = &fileops->replacement;
	for (int follows = 0; follows < FOLLOWS_MAX; follows++) {
		char target[PATH_MAX] = "";
		int way = descend(fileops, false, err);
		if (way != 0 || !replacement->allow_any_path ||
		    readlink(replacement->name, target, sizeof(target) - 1) < 0)
			return way;
		free(TAKE(fileops->path));
		if (asprintf(&fileops->path, "%s/%s",
		             *target == '/' ? "" : replacement->current_dir, target) < 0)
			return error_oom(err);
	}
	return error_set(err, ELOOP, "follow it");
}

void replacement_undo(struct replacement *replacement)
{
	if (replacement->temp_dir_fd >= 0)
		unlinkat(replacement->temp_dir_fd, replacement->temp_name.name, 0);
	for (; replacement->created_dirs > 0; replacement->created_dirs--)
		if (!getcwd(replacement->current_dir, sizeof(replacement->current_dir)) ||
		    chdir("..") < 0 || rmdir(basename(replacement->current_dir)) < 0)
			return;
}

/* Copies the old file's mode and owner, so that a replaced script stays executable, and a service
 * can read its settings after root has replaced them. Only root can give a file away. */
static int inherit_attributes(const char *name, int file, struct error *err)
{
	struct stat old;
	if (lstat(*name ? name : ".", &old) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "look at it");
	if (S_ISDIR(old.st_mode))
		return error_msg(err, EISDIR, "it is a directory");
	if (!S_ISREG(old.st_mode) && !S_ISLNK(old.st_mode))
		return error_msg(err, EINVAL, "it is not a regular file");
	if (S_ISLNK(old.st_mode))
		return 0;
	if (fchmod(file, old.st_mode & ACCESSPERMS) < 0)
		return error_set(err, errno, "set its mode");
	bool is_own = old.st_uid == geteuid() && old.st_gid == getegid();
	if (!is_own && fchown(file, old.st_uid, old.st_gid) < 0 && errno != EPERM &&
	    errno != EINVAL)
		return error_set(err, errno, "set its owner");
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

/* Among the artifacts the file is unlinked at once (see fileops.h). -1 and errno on failure. */
static int open_temp_file(struct fileops *fileops)
{
	struct replacement *replacement = &fileops->replacement;
	const char *name = replacement->temp_name.name;
	fileops->file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fileops->file < 0)
		return -1;
	if (is_in_artifacts(fileops))
		return unlink(name);
	replacement->temp_dir_fd = open(".", O_PATH | O_CLOEXEC);
	return replacement->temp_dir_fd < 0 ? -1 : 0;
}

static int make_file(struct fileops *fileops, const json_t *tags, struct error *err)
{
	struct replacement *replacement = &fileops->replacement;
	int way = descend_through_links(fileops, err);
	if (way < 0)
		return way;
	replacement->temp_name = temp_name_generate(false);
	if (open_temp_file(fileops) < 0)
		return error_set(err, errno, "make a file in '%s'", replacement->current_dir);
	int rc = set_tags(fileops->file, tags, err);
	if (rc < 0 || way != 0)
		return rc;
	return inherit_attributes(replacement->name, fileops->file, err);
}

static int fill(int file, int pipe, struct error *err)
{
	AUTO_FREE char *block = malloc(BLOCK_BYTES);
	if (!block)
		return error_oom(err);
	for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(pipe, block, BLOCK_BYTES))) != 0;) {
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
	if (fileops->fds->count != 1)
		return error_oom(err);
	int rc = make_file(fileops, json_object_get(request, "tags"), err);
	if (rc < 0)
		return rc;
	if (fstat(fileops->file, &made) < 0)
		return error_set(err, errno, "look at the new file");
	json_t *inode =
		fileops->replacement.temp_dir_fd < 0 ? json_integer((json_int_t)made.st_ino) : NULL;
	rc = fileops_reply(fileops, json_pack("{s:o*}", "inode", inode), err);
	if (rc < 0)
		return rc;
	rc = fill(fileops->file, fileops->fds->fd[0], err);
	if (rc < 0)
		return rc;
	if (close(take_fd(&fileops->file)) < 0)
		return error_set(err, errno, "write");
	return fileops_reply(fileops, json_object(), err);
}

static int move_temp_file_here(struct replacement *replacement, const struct temp_name *temp_name,
                               struct error *err)
{
	AUTO_CLOSE int here = open(".", O_PATH | O_CLOEXEC);
	if (here < 0 || renameat(replacement->temp_dir_fd, replacement->temp_name.name, here,
	                         temp_name->name) < 0)
		return error_set(err, errno, "move it to its directory");
	close_fd(&replacement->temp_dir_fd);
	replacement->temp_dir_fd = take_fd(&here);
	return 0;
}

/* Chooses a second temporary name, since the kernel has cached that the first doesn't exist. */
int fileops_handle_prepare(struct fileops *fileops, const json_t *request, struct error *err)
{
	struct replacement *replacement = &fileops->replacement;
	struct stat directory, old;
	int rc = descend(fileops, true, err);
	if (rc < 0)
		return rc;
	if (stat(".", &directory) < 0)
		return error_set(err, errno, "look at its directory");
	struct temp_name temp_name = temp_name_generate(lstat(replacement->name, &old) < 0);
	rc = replacement->temp_dir_fd < 0 ? 0 : move_temp_file_here(replacement, &temp_name, err);
	if (rc < 0)
		return rc;
	replacement->temp_name = temp_name;
	return fileops_reply(fileops,
	                     json_pack("{s:I, s:s}", "inode", (json_int_t)directory.st_ino, "name",
	                               temp_name.name),
	                     err);
}

int fileops_handle_place(struct fileops *fileops, const json_t *request, struct error *err)
{
	struct replacement *replacement = &fileops->replacement;
	const char *temp_name = replacement->temp_name.name;
	bool is_new =
		renameat2(AT_FDCWD, temp_name, AT_FDCWD, replacement->name, RENAME_NOREPLACE) == 0;
	if (!is_new && (errno != EEXIST || rename(temp_name, replacement->name) < 0)) {
		int rc = error_set(err, errno, "put it in place");
		unlink(temp_name);
		return rc;
	}
	replacement->created_dirs = 0;
	AUTO_BUFFER struct buffer path = { 0 };
	buffer_printf(&path, "%s/%s", replacement->current_dir, replacement->name);
	path_map_to_artifacts(&path, fileops->artifacts_dir);
	if (path.failed)
		return error_oom(err);
	return fileops_reply(
		fileops,
		json_pack("{s:o, s:b}", "path", wire_from_bytes(path.data), "replaced", !is_new),
		err);
}
