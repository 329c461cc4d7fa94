#include "tools/jobfs/report/output_dir.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "tools/jobfs/client/request.h"

int bundle_open(struct bundle *bundle, const char *path, struct error *err)
{
	bundle->path = path;
	bundle->made_dir = access(path, F_OK) < 0;
	int rc = path_make_directories(path, ACCESSPERMS, err);
	if (rc < 0)
		return rc;
	bundle->dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return bundle->dir < 0 ? error_set(err, errno, "open '%.800s'", path) : 0;
}

void bundle_close(struct bundle *bundle)
{
	for (size_t end = bundle->made.size; !bundle->keep && end > 0;) {
		const char *before = memrchr(bundle->made.data, '\0', end - 1);
		const char *name = before ? before + 1 : bundle->made.data;
		if (unlinkat(bundle->dir, name, 0) < 0)
			unlinkat(bundle->dir, name, AT_REMOVEDIR);
		end = (size_t)(name - bundle->made.data);
	}
	if (!bundle->keep && bundle->made_dir)
		rmdir(bundle->path);
	close_fd(&bundle->dir);
	buffer_free(&bundle->made);
}

static void note_made(struct bundle *bundle, const char *name)
{
	buffer_add_string(&bundle->made, name);
}

static FILE *open_plain(int dir, const char *name)
{
	AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat found;
	FILE *file = fd >= 0 && fstat(fd, &found) == 0 && S_ISREG(found.st_mode) ? fdopen(fd, "r")
	                                                                         : NULL;
	if (file)
		take_fd(&fd);
	return file;
}

static bool are_same(int dir, const char *one_name, const char *other_name)
{
	AUTO_FCLOSE FILE *one = open_plain(dir, one_name);
	AUTO_FCLOSE FILE *other = open_plain(dir, other_name);
	while (one && other) {
		char these[BUFSIZ], those[BUFSIZ];
		size_t size = fread(these, 1, sizeof(these), one);
		if (fread(those, 1, sizeof(those), other) != size ||
		    memcmp(these, those, size) != 0)
			return false;
		if (size == 0)
			return !ferror(one) && !ferror(other);
	}
	return false;
}

static int publish(struct bundle *bundle, struct draft *draft, const char *name, struct error *err)
{
	int rc = draft_publish(draft, basename(name), false, err);
	if (rc == 0)
		note_made(bundle, name);
	if (rc != -EEXIST)
		return rc;
	if (are_same(draft->dir, draft->name, basename(name)))
		return 0;
	return error_say(err, EEXIST, "it already exists and differs, so nothing was written");
}

static int add(struct bundle *bundle, const char *name, bundle_filler *fill, void *context,
               struct error *err)
{
	const char *slash = strchr(name, '/');
	AUTO_FREE char *folder = slash ? strndup(name, (size_t)(slash - name)) : strdup(".");
	if (!folder)
		return error_oom(err);
	if (slash && mkdirat(bundle->dir, folder, ACCESSPERMS) == 0)
		note_made(bundle, folder);
	else if (slash && errno != EEXIST)
		return error_set(err, errno, "make its directory");
	AUTO_CLOSE int dir =
		openat(bundle->dir, folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (dir < 0)
		return error_set(err, errno, "open its directory");

	CLEANUP(draft_discard) struct draft draft = NO_DRAFT;
	int rc = interrupt_check(err) ?: draft_create(&draft, dir, DEFFILEMODE, err);
	rc = rc ?: fill(context, draft.fd, err);
	return rc ?: publish(bundle, &draft, name, err);
}

int bundle_add(struct bundle *bundle, const char *name, bundle_filler *fill, void *context,
               struct error *err)
{
	int rc = add(bundle, name, fill, context, err);
	return rc < 0 ? error_wrap(err, rc, "'%.500s/%s'", bundle->path, name) : 0;
}
