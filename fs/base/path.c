#include "fs/base/path.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"

bool path_within(const char *path, const char *dir)
{
	size_t size = strcmp(dir, "/") == 0 ? 0 : strlen(dir);
	return strncmp(path, dir, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

static void truncate_path(struct buffer *dir, size_t size)
{
	dir->size = size;
	if (dir->data)
		dir->data[size] = '\0';
}

bool path_within_any(const char *path, const char *const *dirs)
{
	while (*dirs && !path_within(path, *dirs))
		dirs++;
	return *dirs != NULL;
}

bool path_is_name(const char *name)
{
	return *name && strlen(name) <= NAME_MAX && !strchr(name, '/') && strcmp(name, ".") != 0 &&
	       strcmp(name, "..") != 0;
}

bool path_has_dotdot(const char *path)
{
	for (const char *dots = path; (dots = strstr(dots, "..")); dots += 2)
		if ((dots == path || dots[-1] == '/') && (dots[2] == '/' || dots[2] == '\0'))
			return true;
	return false;
}

bool path_resolve_lexically(struct buffer *dir, const char *path)
{
	if (*path == '/' || strcmp(buffer_text(dir), "/") == 0)
		truncate_path(dir, 0);
	for (size_t size; *(path += strspn(path, "/")); path += size) {
		size = strcspn(path, "/");
		if (size > 2 || strspn(path, ".") < size)
			buffer_printf(dir, "/%.*s", (int)size, path);
		else if (size == 2 && dir->size > 0)
			truncate_path(dir, (size_t)(strrchr(dir->data, '/') - dir->data));
	}
	return dir->size > 0 ? !dir->failed : buffer_append(dir, "/", 1);
}

int path_make_directories(const char *path, unsigned mode, struct error *err)
{
	AUTO_FREE char *prefix = strdup(path);
	if (!prefix)
		return error_oom(err);
	for (char *end = prefix; *end;) {
		end += strspn(end, "/");
		end += strcspn(end, "/");
		bool last = end[strspn(end, "/")] == '\0';
		char saved = *end;
		*end = '\0';
		if (mkdir(prefix, last ? mode : 0755) < 0 && errno != EEXIST)
			return error_set(err, errno, "make directory '%s'", prefix);
		*end = saved;
	}
	return 0;
}

int path_of_program(const char *name, char **out_path, struct error *err)
{
	/* Not realpath(), which fails once an upgrade has replaced this program. */
	char self[PATH_MAX] = "";
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return error_set(err, errno, "find this program through /proc/self/exe");
	char *path;
	if (asprintf(&path, "%s/%s", dirname(self), name) < 0)
		return error_oom(err);
	*out_path = path;
	return 0;
}

int id_check(const char *what, const char *id, struct error *err)
{
	static const char allowed[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";
	size_t size = strlen(id);
	if (size >= 1 && size <= ID_MAX && strspn(id, allowed) == size && !strchr("._-", id[0]))
		return 0;
	return error_msg(err, EINVAL,
	                 "'%.100s' is not a valid %s: use 1 to %d letters, digits, '.', '_' or "
	                 "'-', starting with a letter or a digit",
	                 id, what, ID_MAX);
}

void path_map_to_artifacts(struct buffer *path, const char *artifacts_dir)
{
	if (artifacts_dir && path_within(buffer_text(path), artifacts_dir))
		buffer_splice(path, 0, strlen(artifacts_dir), ARTIFACTS_PATH,
		              strlen(ARTIFACTS_PATH));
}
