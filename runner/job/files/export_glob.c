/* export_glob.c - matches paths against the patterns of `export --include`. */
#include "runner/job/files/export.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "fs/base/path.h"
#include "fs/tree/links.h"

/* Here a name is a pointer into a path or a glob, and ends at the next slash. */
static const char *next_name(const char *name)
{
	name = strchrnul(name, '/');
	return name + strspn(name, "/");
}

static bool is_name(const char *name, const char *word)
{
	size_t size = strlen(word);
	return strcspn(name, "/") == size && strncmp(name, word, size) == 0;
}

static bool copy_name(char *out, size_t capacity, const char *name)
{
	size_t size = strcspn(name, "/");
	if (size < capacity)
		*(char *)mempcpy(out, name, size) = '\0';
	return size < capacity;
}

/* A name such as "plot[1].png" also matches itself, so that it can be pasted. */
static bool name_matches(const char *glob, const char *path)
{
	char pattern[PATH_MAX], name[NAME_MAX + 1];
	return copy_name(pattern, sizeof(pattern), glob) && copy_name(name, sizeof(name), path) &&
	       (strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0);
}

/* After a mismatch only the latest "**" takes one more name, so the work is never exponential. */
bool export_glob_matches(const char *glob, const char *path)
{
	bool anchored = *next_name(glob) || glob[0] == '/';
	if (path_within(glob, ARTIFACTS_PATH))
		glob += strlen(ARTIFACTS_PATH);
	glob += strspn(glob, "/");

	const char *retry_glob = anchored ? NULL : glob, *retry_path = path;
	while (*glob) {
		if (is_name(glob, ".")) {
			glob = next_name(glob);
		} else if (is_name(glob, "**")) {
			retry_glob = glob = next_name(glob);
			retry_path = path;
		} else if (*path && name_matches(glob, path)) {
			glob = next_name(glob);
			path = next_name(path);
		} else if (*path && retry_glob) {
			glob = retry_glob;
			path = retry_path = next_name(retry_path);
		} else {
			return false;
		}
	}
	return true;
}
