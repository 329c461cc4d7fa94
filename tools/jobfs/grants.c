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

/* The sandbox would find a clash too, but only once the job had taken its id. */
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

/* Either half may hold colons, so the path is the longest start that exists. Returns its size. */
static size_t measure_path(char *argument)
{
	size_t whole = strlen(argument);
	for (size_t size = whole; size > 0; size--) {
		char held = argument[size];
		if (held != ':' && held != '\0')
			continue;
		struct stat status;
		argument[size] = '\0';
		bool exists = lstat(argument, &status) == 0;
		argument[size] = held;
		if (exists)
			return size;
	}
	return whole;
}

/* The last component as typed, so that a link keeps its name. "." and ".." have none to keep. */
static const char *default_name(char *path, const struct grant_source *source)
{
	for (size_t size = strlen(path); size > 0 && path[size - 1] == '/'; size--)
		path[size - 1] = '\0';
	return path_is_name(basename(path)) ? basename(path) : basename(source->path);
}

/* The two halves of PATH[:REST]. */
struct halves {
	struct grant_source source;
	const char *rest;        /* NULL if there is no colon */
	char name[NAME_MAX + 1]; /* of the source; empty for "/" */
};

static int split_argument(const char *argument, struct halves *halves, struct error *err)
{
	AUTO_FREE char *path = strdup(argument);
	if (!path)
		return error_oom(err);
	size_t size = measure_path(path);
	path[size] = '\0';
	int rc = find_source(path, &halves->source, err);
	if (rc < 0)
		return rc;
	halves->rest = argument[size] ? argument + size + 1 : NULL;
	(void)snprintf(halves->name, sizeof(halves->name), "%s",
	               default_name(path, &halves->source));
	return 0;
}

int grants_add_input(struct job_spec *spec, const char *argument, struct error *err)
{
	struct halves halves;
	int rc = split_argument(argument, &halves, err);
	if (rc < 0)
		return rc;

	const char *name = halves.rest ?: halves.name;
	if (!path_is_name(name))
		return error_msg(
			err, EINVAL,
			"'%.300s' needs a name of 1 to %d bytes with no '/', as in PATH:NAME",
			argument, NAME_MAX);
	char target[sizeof("/inputs/") + NAME_MAX];
	(void)snprintf(target, sizeof(target), "/inputs/%s", name);
	return add_grant(spec, GRANT_INPUT, &halves.source, target, err);
}

/* Whether a file is to go into `dest`, which `place` spells plainly, and not to take its name. */
static bool names_directory(const char *dest, const char *place)
{
	return !path_is_name(basename(dest)) || strcmp(place, "/artifacts") == 0 ||
	       strcmp(place, "/sandbox") == 0 || strcmp(place, "/tmp") == 0;
}

int grants_add_copy(struct job_spec *spec, const char *argument, struct error *err)
{
	struct halves halves;
	int rc = split_argument(argument, &halves, err);
	if (rc < 0)
		return rc;
	const char *dest = halves.rest;
	if (!*(dest ?: halves.name))
		return error_msg(err, EINVAL,
		                 "'%.300s' needs a path in the sandbox, as in PATH:/artifacts/NAME",
		                 argument);

	AUTO_BUFFER struct buffer target = { 0 };
	path_resolve_lexically(&target, "/artifacts");
	path_resolve_lexically(&target, dest ?: halves.name);
	if (dest && S_ISREG(halves.source.status.st_mode) &&
	    names_directory(dest, buffer_text(&target)))
		path_resolve_lexically(&target, halves.name);
	return target.failed ? error_oom(err)
	                     : add_grant(spec, GRANT_COPY, &halves.source, target.data, err);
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
		AUTO_FREE char *here = get_current_dir_name(); /* $PWD, with its links */
		if (!here)
			return error_set(err, errno, "find the working directory");
		path_resolve_lexically(&typed, here);
	}
	if (!path_resolve_lexically(&typed, path))
		return error_oom(err);

	/* After a link, ".." can make the spelling name another place. */
	char resolved[PATH_MAX];
	bool same = realpath(buffer_text(&typed), resolved) && strcmp(resolved, source.path) == 0;
	return same ? add_grant(spec, GRANT_INPUT, &source, buffer_text(&typed), err) : 0;
}
