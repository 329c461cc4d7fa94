/* path.c - opening, describing and walking files, anywhere but in /proc. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "runner/sandbox/common/procfs.h"
#include "runner/sandbox/fileops/internal.h"

bool fileops_is_procfs(const struct stat *file)
{
	static struct stat proc;
	if (!proc.st_ino)
		stat("/proc", &proc);
	return file->st_dev == proc.st_dev;
}

/* Follows no magic link: /proc/self/fd and the like would lead out of /proc again. */
int fileops_open(const char *path, int flags, struct error *err)
{
	struct open_how how = { (unsigned)(flags | O_CLOEXEC), .resolve = RESOLVE_NO_MAGICLINKS };
	struct stat file;
	AUTO_CLOSE int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
	if (fd < 0 || fstat(fd, &file) < 0)
		return error_msg(err, errno, "%s", strerror(errno));
	if (fileops_is_procfs(&file))
		return error_msg(err, EPERM, "only a command can use /proc");
	return take_fd(&fd);
}

/* A symlink's final target or, if it dangles, its text as an absolute path. */
static json_t *describe_target(const char *path)
{
	char text[PATH_MAX] = "";
	AUTO_CLOSE int end = fileops_open(path, O_PATH, NULL);
	if (readlink(end < 0 ? path : fd_path(end).text, text, sizeof(text) - 1) < 0)
		return NULL;
	AUTO_BUFFER struct buffer resolved = { 0 };
	bool is_made = path_resolve_lexically(&resolved, path) &&
	               path_resolve_lexically(&resolved, "..") &&
	               path_resolve_lexically(&resolved, text);
	return is_made ? wire_from_bytes(resolved.data) : NULL;
}

static json_t *describe_tags(const char *path)
{
	static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX + 1];
	json_t *tags = NULL;
	ssize_t size = llistxattr(path, names, sizeof(names));
	for (const char *name = names; name < names + size; name += strlen(name) + 1) {
		ssize_t got = text_starts(name, FILE_XATTR_PREFIX)
		                      ? lgetxattr(path, name, value, XATTR_SIZE_MAX)
		                      : -1;
		if (got < 0)
			continue;
		value[got] = '\0';
		tags = tags ?: json_object();
		json_object_set_new(tags, name + strlen(FILE_XATTR_PREFIX), wire_from_bytes(value));
	}
	return tags;
}

/* The name that `ls` shows. `names` holds those of `account_file`, which is read once. */
static json_t *describe_id(uint32_t id, const char *account_file, json_t **names)
{
	char number[16];
	(void)snprintf(number, sizeof(number), "%u", id);
	*names = *names ?: account_read_names(account_file);
	return json_incref(json_object_get(*names, number)) ?: json_string(number);
}

json_t *fileops_describe(const char *path, const struct stat *file)
{
	static json_t *users, *groups;
	bool is_own = file->st_uid == getuid(), is_own_group = file->st_gid == getgid();
	json_t *owner = is_own ? NULL : describe_id(file->st_uid, "/etc/passwd", &users);
	json_t *group = is_own_group ? NULL : describe_id(file->st_gid, "/etc/group", &groups);
	bool is_link = S_ISLNK(file->st_mode);
	time_t seconds = MIN(MAX(file->st_mtim.tv_sec, 0), NEVER / SECOND - 1);
	/* clang-format off */
	return json_pack("{s:o, s:i, s:I, s:I, s:o*, s:o*, s:o*, s:o*}",
	                 "path", wire_from_bytes(path),
	                 "mode", (int)file->st_mode,
	                 "size", (json_int_t)file->st_size,
	                 "modified", (json_int_t)seconds * SECOND + file->st_mtim.tv_nsec,
	                 "owner", owner,
	                 "group", group,
	                 "target", is_link ? describe_target(path) : NULL,
	                 "tags", is_link ? NULL : describe_tags(path));
	/* clang-format on */
}

int fileops_stat(const char *path, json_t **out_entry, struct error *err)
{
	struct stat file;
	AUTO_CLOSE int fd = fileops_open(path, O_PATH | O_NOFOLLOW, err);
	if (fd < 0 || fstat(fd, &file) < 0)
		return fd < 0 ? fd : error_set(err, errno, "look at it");
	*out_entry = fileops_describe(path, &file);
	return 0;
}

int fileops_reply_entry(struct fileops *fileops, const char *path, struct error *err)
{
	json_t *entry = NULL;
	int rc = fileops_stat(path, &entry, err);
	return rc ?: fileops_reply(fileops, json_pack("{s:[o]}", "entries", entry), err);
}

static int compare_names(const FTSENT **left, const FTSENT **right)
{
	return strcmp((*left)->fts_name, (*right)->fts_name);
}

/* fts reports an unreadable directory twice, and has no status for a file that has just gone. */
static bool should_visit(const FTSENT *item)
{
	return item->fts_level > 0 && item->fts_info != FTS_DP && item->fts_info != FTS_DNR &&
	       item->fts_info != FTS_NS && item->fts_info != FTS_ERR;
}

int fileops_walk(const char *path, uint64_t depth, fileops_visitor *visit, void *context,
                 struct error *err)
{
	AUTO_CLOSE int top = fileops_open(path, O_RDONLY | O_DIRECTORY, err);
	if (top < 0)
		return top;
	FTS *walk = fts_open((char *[]){ (char *)path, NULL },
	                     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
	if (!walk)
		return error_oom(err);
	int rc = 0;
	for (FTSENT *item; rc >= 0 && (errno = 0, item = fts_read(walk));) {
		if (item->fts_level > 0 && temp_name_matches(item->fts_name)) {
			fts_set(walk, item, FTS_SKIP);
			continue;
		}
		if (item->fts_info == FTS_D &&
		    ((uint64_t)item->fts_level >= depth || fileops_is_procfs(item->fts_statp)))
			fts_set(walk, item, FTS_SKIP);
		if (item->fts_info == FTS_NS && item->fts_errno == ENAMETOOLONG)
			rc = error_msg(err, ENAMETOOLONG, "a path below it has more than %d bytes",
			               PATH_MAX - 1);
		else if (should_visit(item))
			rc = visit(context, item->fts_path, item->fts_statp, err);
	}
	if (rc >= 0 && errno)
		rc = error_set(err, errno, "go through it");
	fts_close(walk);
	return MIN(rc, 0);
}
