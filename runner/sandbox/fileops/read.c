/* read.c - the requests that change nothing: stat, list, open and send. */
#include <fcntl.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "runner/sandbox/fileops/internal.h"

#define BLOCK_BYTES (256 * KIB)

enum {
	BATCH = 16 /* entries, which fit in a message even with the largest tags */
};

struct fileops_listing {
	struct fileops *fileops;
	json_t *entries;
};

int fileops_handle_stat(struct fileops *fileops, const json_t *request, struct error *err)
{
	return fileops_reply_entry(fileops, fileops->path, err);
}

static int send_entries(struct fileops_listing *listing, bool more, struct error *err)
{
	int rc = fileops_reply(listing->fileops,
	                       json_pack("{s:O, s:b}", "entries", listing->entries, "more", more),
	                       err);
	json_array_clear(listing->entries);
	return rc;
}

static int add_entry(void *context, const char *path, const struct stat *file, struct error *err)
{
	struct fileops_listing *listing = context;
	if (json_array_append_new(listing->entries, fileops_describe(path, file)) < 0)
		return error_oom(err);
	return json_array_size(listing->entries) < BATCH ? 0 : send_entries(listing, true, err);
}

int fileops_handle_list(struct fileops *fileops, const json_t *request, struct error *err)
{
	AUTO_JSON json_t *entries = json_array();
	struct fileops_listing listing = { fileops, entries };
	uint64_t depth = (uint64_t)json_get_integer(request, "depth");
	int rc = fileops_walk(fileops->path, depth, add_entry, &listing, err);
	return rc ?: send_entries(&listing, false, err);
}

int fileops_handle_open(struct fileops *fileops, const json_t *request, struct error *err)
{
	struct stat file;
	fileops->file = fileops_open(fileops->path, O_RDONLY | O_NONBLOCK | O_NOCTTY, err);
	if (fileops->file < 0 || fstat(fileops->file, &file) < 0)
		return fileops->file < 0 ? fileops->file : error_set(err, errno, "look at it");
	if (!S_ISREG(file.st_mode))
		return error_msg(err, EINVAL, "it is %s",
		                 S_ISDIR(file.st_mode) ? "a directory" : "not a regular file");
	return fileops_reply(fileops, json_pack("{s:I}", "size", (json_int_t)file.st_size), err);
}

int fileops_handle_send(struct fileops *fileops, const json_t *request, struct error *err)
{
	AUTO_FREE char *block = malloc(BLOCK_BYTES);
	if (!block || fileops->fds->count != 1)
		return error_oom(err);
	for (off_t at = json_get_integer(request, "start"), end = json_get_integer(request, "end");
	     at < end;) {
		ssize_t got = pread(fileops->file, block, MIN((size_t)(end - at), BLOCK_BYTES), at);
		if (got == 0)
			return error_msg(err, EBUSY, "it became shorter meanwhile");
		int rc = got < 0 ? -errno : io_write_all(fileops->fds->fd[0], block, (size_t)got);
		if (rc < 0)
			return error_set(err, -rc, "pass it on");
		at += got;
	}
	return fileops_reply(fileops, json_object(), err);
}
