/* grants.c - turns --input, --ro and --copy into grants, with the caller's rights. */
#include "tools/jobfs/job_options.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"

struct grant_source {
	char path[PATH_MAX]; /* canonical */
	struct stat status;
};

static int find_source(const char *path, struct grant_source *source, struct error *err)
{
	if (stat(path, &source->status) < 0)
		return error_set(err, errno, "'%s'", path);
	if (!S_ISREG(source->status.st_mode) && !S_ISDIR(source->status.st_mode))
		return error_msg(err, EINVAL, "'%s' is neither a regular file nor a directory",
		                 path);
	if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0 || !realpath(path, source->path))
		return error_set(err, errno, "'%s'", path);
	return 0;
}

/* Adds a grant unless it is a repeat. The sandbox would detect two grants with one target too, but
 * only after the job had taken its id. */
static int add_grant(struct job_spec *spec, enum grant_kind kind, const struct grant_source *source,
                     const char *target, struct error *err)
{
	struct grant grant = { source->path, target, source->status.st_dev, source->status.st_ino,
		               kind };
	for (size_t i = 0; i < spec->grant_count; i++) {
		const struct grant *other = &spec->grants[i];
		if (strcmp(other->target, target) != 0)
			continue;
		if (strcmp(other->source, grant.source) == 0 && other->device == grant.device &&
		    other->inode == grant.inode && other->kind == kind)
			return 0;
		return error_msg(err, EEXIST, "two paths would both be '%s': rename one with %s",
		                 target,
		                 kind == GRANT_COPY ? "--copy PATH:DEST" : "--input PATH:NAME");
	}
	return grant_list_add(&spec->grants, &spec->grant_count, &grant, err);
}

/* Returns the length of PATH in PATH[:REST]. Both parts may contain colons, so PATH is the longest
 * prefix that exists. */
static size_t path_length(char *argument)
{
	size_t whole = strlen(argument);
	for (size_t size = whole; size > 0; size--) {
		char saved = argument[size];
		if (saved != ':' && saved != '\0')
			continue;
		struct stat status;
		argument[size] = '\0';
		bool exists = lstat(argument, &status) == 0;
		argument[size] = saved;
		if (exists)
			return size;
	}
	return whole;
}

/* Returns the path's last component as typed, so that a symlink keeps its name. For "." and ".." it
 * returns the last component of the canonical path. */
static const char *default_name(char *path, const struct grant_source *source)
{
	for (size_t size = strlen(path); size > 0 && path[size - 1] == '/'; size--)
		path[size - 1] = '\0';
	return path_is_name(basename(path)) ? basename(path) : basename(source->path);
}

/* A parsed PATH[:REST]. */
struct path_argument {
	struct grant_source source;
	const char *rest;        /* NULL if there is no colon */
	char name[NAME_MAX + 1]; /* the source's default name; empty for "/" */
};

static int split_argument(const char *argument, struct path_argument *parsed, struct error *err)
{
	AUTO_FREE char *path = strdup(argument);
	if (!path)
		return error_oom(err);
	size_t size = path_length(path);
	path[size] = '\0';
	int rc = find_source(path, &parsed->source, err);
	if (rc < 0)
		return rc;
	parsed->rest = argument[size] ? argument + size + 1 : NULL;
	(void)snprintf(parsed->name, sizeof(parsed->name), "%s",
	               default_name(path, &parsed->source));
	return 0;
}

int grants_add_input(struct job_spec *spec, const char *argument, struct error *err)
{
	struct path_argument parsed;
	int rc = split_argument(argument, &parsed, err);
	if (rc < 0)
		return rc;

	const char *name = parsed.rest ?: parsed.name;
	if (!path_is_name(name))
		return error_msg(
			err, EINVAL,
			"'%.300s' needs a name of 1 to %d bytes with no '/', as in PATH:NAME",
			argument, NAME_MAX);
	char target[sizeof("/inputs/") + NAME_MAX];
	(void)snprintf(target, sizeof(target), "/inputs/%s", name);
	return add_grant(spec, GRANT_INPUT, &parsed.source, target, err);
}

/* Whether `dest` names a directory to copy a file into, and not the copy itself. `resolved` is
 * `dest` as a normalized absolute path. */
static bool names_directory(const char *dest, const char *resolved)
{
	return !path_is_name(basename(dest)) || strcmp(resolved, "/artifacts") == 0 ||
	       strcmp(resolved, "/sandbox") == 0 || strcmp(resolved, "/tmp") == 0;
}

int grants_add_copy(struct job_spec *spec, const char *argument, struct error *err)
{
	struct path_argument parsed;
	int rc = split_argument(argument, &parsed, err);
	if (rc < 0)
		return rc;
	const char *dest = parsed.rest;
	if (!*(dest ?: parsed.name))
		return error_msg(err, EINVAL,
		                 "'%.300s' needs a path in the sandbox, as in PATH:/artifacts/NAME",
		                 argument);

	AUTO_BUFFER struct buffer target = { 0 };
	path_resolve_lexically(&target, "/artifacts");
	path_resolve_lexically(&target, dest ?: parsed.name);
	if (dest && S_ISREG(parsed.source.status.st_mode) &&
	    names_directory(dest, buffer_text(&target)))
		path_resolve_lexically(&target, parsed.name);
	return target.failed ? error_oom(err)
	                     : add_grant(spec, GRANT_COPY, &parsed.source, target.data, err);
}

int grants_add_read_only(struct job_spec *spec, const char *path, struct error *err)
{
	struct grant_source source;
	int rc = find_source(path, &source, err);
	if (rc < 0)
		return rc;
	/* A venv's scripts name it by the path that it was made under, which may be either. */
	rc = add_grant(spec, GRANT_INPUT, &source, source.path, err);
	if (rc < 0)
		return rc;

	AUTO_BUFFER struct buffer typed = { 0 };
	if (*path != '/') {
		AUTO_FREE char *cwd = get_current_dir_name(); /* $PWD, with its links */
		if (!cwd)
			return error_set(err, errno, "find the working directory");
		path_resolve_lexically(&typed, cwd);
	}
	if (!path_resolve_lexically(&typed, path))
		return error_oom(err);

	/* After a symlink, ".." can make the typed path name another file. */
	char resolved[PATH_MAX];
	bool same = realpath(buffer_text(&typed), resolved) && strcmp(resolved, source.path) == 0;
	return same ? add_grant(spec, GRANT_INPUT, &source, buffer_text(&typed), err) : 0;
}
