/* Looking at files, and reading one. */
#include <fcntl.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "runner/sandbox/fileops/internal.h"

#define BLOCK (256 * KIB)

enum {
	BATCH = 16 /* entries, which fit in a message even with the largest tags */
};

struct listing {
	struct clerk *clerk;
	json_t *entries;
};

int serve_stat(struct clerk *clerk, const json_t *request, struct error *err)
{
	return reach_answer_entry(clerk, clerk->path, err);
}

static int send_entries(struct listing *listing, bool more, struct error *err)
{
	int rc = clerk_answer(listing->clerk,
	                      json_pack("{s:O, s:b}", "entries", listing->entries, "more", more),
	                      err);
	json_array_clear(listing->entries);
	return rc;
}

static int add_entry(void *context, const char *path, const struct stat *file, struct error *err)
{
	struct listing *listing = context;
	if (json_array_append_new(listing->entries, reach_describe(path, file)) < 0)
		return error_oom(err);
	return json_array_size(listing->entries) < BATCH ? 0 : send_entries(listing, true, err);
}

int serve_list(struct clerk *clerk, const json_t *request, struct error *err)
{
	AUTO_JSON json_t *entries = json_array();
	struct listing listing = { clerk, entries };
	return reach_walk(clerk->path, (uint64_t)integer_at(request, "depth"), add_entry, &listing,
	                  err)
	               ?: send_entries(&listing, false, err);
}

int serve_open(struct clerk *clerk, const json_t *request, struct error *err)
{
	struct stat file;
	clerk->file = reach_open(clerk->path, O_RDONLY | O_NONBLOCK | O_NOCTTY, err);
	if (clerk->file < 0 || fstat(clerk->file, &file) < 0)
		return clerk->file < 0 ? clerk->file : error_set(err, errno, "look at it");
	if (!S_ISREG(file.st_mode))
		return error_say(err, EINVAL, "it is %s",
		                 S_ISDIR(file.st_mode) ? "a directory" : "not a regular file");
	return clerk_answer(clerk, json_pack("{s:I}", "size", (json_int_t)file.st_size), err);
}

int serve_send(struct clerk *clerk, const json_t *request, struct error *err)
{
	AUTO_FREE char *block = malloc(BLOCK);
	if (!block || clerk->fds->count != 1)
		return error_oom(err);
	for (off_t at = integer_at(request, "start"), end = integer_at(request, "end"); at < end;) {
		ssize_t got = pread(clerk->file, block, MIN((size_t)(end - at), BLOCK), at);
		if (got == 0)
			return error_say(err, EBUSY, "it became shorter meanwhile");
		int rc = got < 0 ? -errno : io_write_all(clerk->fds->fd[0], block, (size_t)got);
		if (rc < 0)
			return error_set(err, -rc, "pass it on");
		at += got;
	}
	return clerk_answer(clerk, json_object(), err);
}
