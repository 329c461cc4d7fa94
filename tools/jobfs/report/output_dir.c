#include "tools/jobfs/report/output_dir.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "tools/jobfs/client/request.h"

int output_dir_open(struct output_dir *output_dir, const char *path, struct error *err)
{
	output_dir->path = path;
	output_dir->created_dir = access(path, F_OK) < 0;
	int rc = path_make_directories(path, ACCESSPERMS, err);
	if (rc < 0)
		return rc;
	output_dir->dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return output_dir->dir < 0 ? error_set(err, errno, "open '%.800s'", path) : 0;
}

void output_dir_close(struct output_dir *output_dir)
{
	for (size_t end = output_dir->created_names.size; !output_dir->keep && end > 0;) {
		const char *before = memrchr(output_dir->created_names.data, '\0', end - 1);
		const char *name = before ? before + 1 : output_dir->created_names.data;
		if (unlinkat(output_dir->dir, name, 0) < 0)
			unlinkat(output_dir->dir, name, AT_REMOVEDIR);
		end = (size_t)(name - output_dir->created_names.data);
	}
	if (!output_dir->keep && output_dir->created_dir)
		rmdir(output_dir->path);
	close_fd(&output_dir->dir);
	buffer_free(&output_dir->created_names);
}

static void record_created(struct output_dir *output_dir, const char *name)
{
	buffer_add_string(&output_dir->created_names, name);
}

static FILE *open_regular(int dir, const char *name)
{
	AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat found;
	if (fd < 0 || fstat(fd, &found) < 0 || !S_ISREG(found.st_mode))
		return NULL;
	FILE *file = fdopen(fd, "r");
	if (file)
		take_fd(&fd);
	return file;
}

static bool have_same_content(int dir, const char *one_name, const char *other_name)
{
	AUTO_FCLOSE FILE *one = open_regular(dir, one_name);
	AUTO_FCLOSE FILE *other = open_regular(dir, other_name);
	while (one && other) {
		char one_bytes[BUFSIZ], other_bytes[BUFSIZ];
		size_t size = fread(one_bytes, 1, sizeof(one_bytes), one);
		if (fread(other_bytes, 1, sizeof(other_bytes), other) != size ||
		    memcmp(one_bytes, other_bytes, size) != 0)
			return false;
		if (size == 0)
			return !ferror(one) && !ferror(other);
	}
	return false;
}

static int commit_file(struct output_dir *output_dir, struct atomic_file *atomic_file,
                       const char *name, struct error *err)
{
	int rc = atomic_file_commit(atomic_file, basename(name), false, err);
	if (rc == 0)
		record_created(output_dir, name);
	if (rc != -EEXIST)
		return rc;
	if (have_same_content(atomic_file->dir, atomic_file->name, basename(name)))
		return 0;
	return error_msg(err, EEXIST, "it already exists and differs, so nothing was written");
}

static int add_file(struct output_dir *output_dir, const char *name, output_dir_write_fn *fill,
                    void *context, struct error *err)
{
	const char *slash = strchr(name, '/');
	AUTO_FREE char *folder = slash ? strndup(name, (size_t)(slash - name)) : strdup(".");
	if (!folder)
		return error_oom(err);
	if (slash && mkdirat(output_dir->dir, folder, ACCESSPERMS) == 0)
		record_created(output_dir, folder);
	else if (slash && errno != EEXIST)
		return error_set(err, errno, "make its directory");
	AUTO_CLOSE int dir =
		openat(output_dir->dir, folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (dir < 0)
		return error_set(err, errno, "open its directory");

	CLEANUP(atomic_file_discard) struct atomic_file atomic_file = ATOMIC_FILE_INIT;
	int rc = interrupt_check(err) ?: atomic_file_create(&atomic_file, dir, DEFFILEMODE, err);
	if (rc < 0)
		return rc;
	rc = fill(context, atomic_file.fd, err);
	return rc ?: commit_file(output_dir, &atomic_file, name, err);
}

int output_dir_add(struct output_dir *output_dir, const char *name, output_dir_write_fn *fill,
                   void *context, struct error *err)
{
	int rc = add_file(output_dir, name, fill, context, err);
	return rc < 0 ? error_wrap(err, rc, "'%.500s/%s'", output_dir->path, name) : 0;
}
