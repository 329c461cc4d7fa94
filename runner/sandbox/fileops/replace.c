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

struct spare spare_choose(bool is_new)
{
	char random[17];
	struct spare spare;
	text_random(random, sizeof(random));
	(void)snprintf(spare.name, sizeof(spare.name), SPARE_PREFIX "%s%c", random,
	               is_new ? SPARE_MARK_NEW : '\0');
	return spare;
}

bool is_spare(const char *name)
{
	return text_starts(name, SPARE_PREFIX);
}

static bool is_in_artifacts(const struct clerk *clerk)
{
	const char *here = clerk->replacement.here;
	return path_within(here, ARTIFACTS_PATH) ||
	       (clerk->in_residence && path_within(here, RESIDENT_HOME));
}

static int check_place(struct clerk *clerk, struct error *err)
{
	struct replacement *work = &clerk->replacement;
	if (!getcwd(work->here, sizeof(work->here)))
		return error_set(err, errno == ERANGE ? ENAMETOOLONG : errno, "find its directory");
	if (!work->goes_anywhere && !is_in_artifacts(clerk))
		return error_say(err, EPERM, "a link leads it out of " ARTIFACTS_PATH);
	if (path_within(work->here, "/proc"))
		return error_say(err, EPERM, "only a command can use /proc");
	return 0;
}

/* Returns 1 if it is missing and wasn't to be made. */
static int enter(struct clerk *clerk, const char *name, bool makes, struct error *err)
{
	struct replacement *work = &clerk->replacement;
	if (chdir(name) == 0) {
		work->made = 0;
		return 0;
	}
	if (errno != ENOENT)
		return error_set(err, errno, "enter '%s'", name);
	int rc = check_place(clerk, err);
	if (rc < 0 || !makes)
		return rc ?: 1;
	bool is_ours = mkdir(name, 0777) == 0;
	if ((!is_ours && errno != EEXIST) || chdir(name) < 0)
		return error_set(err, errno, "make the directory '%s'", name);
	work->made = is_ours ? work->made + 1 : 0;
	return 0;
}

/* Goes to the file's directory, or else returns 1 in the last one on the way that there is. */
static int descend(struct clerk *clerk, bool makes, struct error *err)
{
	clerk->replacement.name = basename(clerk->path);
	AUTO_FREE char *way = strndup(clerk->path, (size_t)(clerk->replacement.name - clerk->path));
	int rc = way ? enter(clerk, "/", false, err) : error_oom(err);
	for (char *rest = way, *name; rc == 0 && (name = strtok_r(NULL, "/", &rest));)
		rc = enter(clerk, name, makes, err);
	return rc ?: check_place(clerk, err);
}

/* The same, once the path is that of the file which a last link leads to. */
static int descend_through_links(struct clerk *clerk, struct error *err)
{
	const struct replacement *work = &clerk->replacement;
	for (int follows = 0; follows < FOLLOWS_MAX; follows++) {
		char target[PATH_MAX] = "";
		int way = descend(clerk, false, err);
		if (way != 0 || !work->goes_anywhere ||
		    readlink(work->name, target, sizeof(target) - 1) < 0)
			return way;
		free(TAKE(clerk->path));
		if (asprintf(&clerk->path, "%s/%s", *target == '/' ? "" : work->here, target) < 0)
			return error_oom(err);
	}
	return error_set(err, ELOOP, "follow it");
}

void replacement_undo(struct replacement *work)
{
	if (work->holder >= 0)
		unlinkat(work->holder, work->spare.name, 0);
	for (; work->made > 0; work->made--)
		if (!getcwd(work->here, sizeof(work->here)) || chdir("..") < 0 ||
		    rmdir(basename(work->here)) < 0)
			return;
}

/* A script that is replaced stays one that can be run. */
static int inherit_mode(const char *name, int file, struct error *err)
{
	struct stat old;
	if (lstat(*name ? name : ".", &old) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "look at it");
	if (S_ISDIR(old.st_mode))
		return error_say(err, EISDIR, "it is a directory");
	if (!S_ISREG(old.st_mode) && !S_ISLNK(old.st_mode))
		return error_say(err, EINVAL, "it is not a regular file");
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
		if (!buffer_printf(&name, TAG_PREFIX "%s", key))
			return error_oom(err);
		if (fsetxattr(file, name.data, json_string_value(value), json_string_length(value),
		              0) < 0)
			return error_set(err, errno, "set its attribute '%s'", name.data);
	}
	return 0;
}

static int make_file(struct clerk *clerk, const json_t *tags, struct error *err)
{
	struct replacement *work = &clerk->replacement;
	int way = descend_through_links(clerk, err);
	if (way < 0)
		return way;
	work->spare = spare_choose(false);
	clerk->file = open(work->spare.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (clerk->file < 0 ||
	    (is_in_artifacts(clerk) ? unlink(work->spare.name)
	                            : (work->holder = open(".", O_PATH | O_CLOEXEC))) < 0)
		return error_set(err, errno, "make a file in '%s'", work->here);
	return set_tags(clerk->file, tags, err)
	               ?: way == 0 ? inherit_mode(work->name, clerk->file, err)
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

int serve_stage(struct clerk *clerk, const json_t *request, struct error *err)
{
	struct stat made;
	clerk->replacement.goes_anywhere = flag_at(request, "anywhere");
	int rc = clerk->fds->count == 1 ? make_file(clerk, json_object_get(request, "tags"), err)
	                                : error_oom(err);
	if (rc < 0 || fstat(clerk->file, &made) < 0)
		return rc ?: error_set(err, errno, "look at the new file");
	json_t *inode =
		clerk->replacement.holder < 0 ? json_integer((json_int_t)made.st_ino) : NULL;
	rc = clerk_answer(clerk, json_pack("{s:o*}", "inode", inode), err);
	rc = rc ?: fill(clerk->file, clerk->fds->fd[0], err);
	if (rc == 0 && close(take_fd(&clerk->file)) < 0)
		return error_set(err, errno, "write");
	return rc ?: clerk_answer(clerk, json_object(), err);
}

static int bring_here(struct replacement *work, const struct spare *spare, struct error *err)
{
	AUTO_CLOSE int here = open(".", O_PATH | O_CLOEXEC);
	if (here < 0 || renameat(work->holder, work->spare.name, here, spare->name) < 0)
		return error_set(err, errno, "move it to its directory");
	close_fd(&work->holder);
	work->holder = take_fd(&here);
	return 0;
}

/* The name is a new one, since the kernel remembers that the first is free. */
int serve_prepare(struct clerk *clerk, const json_t *request, struct error *err)
{
	struct replacement *work = &clerk->replacement;
	struct stat directory, old;
	int rc = descend(clerk, true, err);
	if (rc < 0 || stat(".", &directory) < 0)
		return rc ?: error_set(err, errno, "look at its directory");
	struct spare spare = spare_choose(lstat(work->name, &old) < 0);
	rc = work->holder < 0 ? 0 : bring_here(work, &spare, err);
	if (rc < 0)
		return rc;
	work->spare = spare;
	return clerk_answer(
		clerk,
		json_pack("{s:I, s:s}", "inode", (json_int_t)directory.st_ino, "name", spare.name),
		err);
}

int serve_place(struct clerk *clerk, const json_t *request, struct error *err)
{
	struct replacement *work = &clerk->replacement;
	const char *spare = work->spare.name;
	bool is_new = renameat2(AT_FDCWD, spare, AT_FDCWD, work->name, RENAME_NOREPLACE) == 0;
	if (!is_new && (errno != EEXIST || rename(spare, work->name) < 0)) {
		int rc = error_set(err, errno, "put it in place");
		unlink(spare);
		return rc;
	}
	work->made = 0;
	AUTO_BUFFER struct buffer path = { 0 };
	buffer_printf(&path, "%s/%s", work->here, work->name);
	if (clerk->in_residence)
		place_leave_home(&path);
	if (path.failed)
		return error_oom(err);
	return clerk_answer(
		clerk,
		json_pack("{s:o, s:b}", "path", wire_from_bytes(path.data), "replaced", !is_new),
		err);
}
