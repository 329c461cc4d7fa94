/* copy_reader.c - the process that reads the sources of a job's copies (see copy.h). */
#include "runner/sandbox/setup/copy.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/procfs.h"
#include "runner/sandbox/common/protocol.h"
#include "runner/sandbox/setup/sources.h"

struct copy_reader {
	struct wire *init;
	const struct mount_entry *source;
	struct buffer path; /* of the current item below the source: empty, or starting with '/' */
	unsigned depth;
	struct error *err;
};

struct source_item {
	const char *name;
	int fd; /* O_PATH, so that opening it has touched no device or FIFO */
	struct stat status;
};

static int fail(const struct copy_reader *reader, int code)
{
	return error_set(reader->err, code, "can't copy '%.300s%.600s'", reader->source->source,
	                 buffer_text(&reader->path));
}

static int reopen(const struct source_item *item)
{
	return open(fd_path(item->fd).text, O_RDONLY | O_CLOEXEC);
}

/* Consumes `details`. */
static int send_item(const struct copy_reader *reader, const char *type,
                     const struct source_item *item, json_t *details, const struct wire_fds *fds)
{
	const struct stat *status = &item->status;
	AUTO_JSON json_t *message = json_pack("{s:s, s:o, s:i, s:I, s:i}", "type", type, "name",
	                                      wire_from_bytes(item->name), "mode", status->st_mode,
	                                      "seconds", (json_int_t)status->st_mtim.tv_sec,
	                                      "nanoseconds", (int)status->st_mtim.tv_nsec);
	if (json_object_update_new(message, details) < 0)
		return error_oom(reader->err);
	return wire_send(reader->init, TAKE(message), fds, reader->err);
}

static int send_omission(const struct copy_reader *reader, const struct source_item *item,
                         const char *reason)
{
	return send_item(reader, "omission", item, json_pack("{s:s}", "reason", reason), NULL);
}

static int send_file(const struct copy_reader *reader, const struct source_item *item)
{
	AUTO_CLOSE int fd = reopen(item);
	if (fd < 0)
		return fail(reader, errno);
	/* The id includes the ctime, since a new file may reuse the inode number of a removed
	 * one. */
	const struct stat *status = &item->status;
	char id[96];
	(void)snprintf(id, sizeof(id), "%jx %jx %jx %lx", (uintmax_t)status->st_dev,
	               (uintmax_t)status->st_ino, (uintmax_t)status->st_ctim.tv_sec,
	               status->st_ctim.tv_nsec);
	json_t *details = json_pack("{s:I, s:s*}", "size", (json_int_t)status->st_size, "id",
	                            status->st_nlink > 1 ? id : NULL);
	return send_item(reader, "file", item, details, &(struct wire_fds){ { fd }, 1 });
}

static int send_link(const struct copy_reader *reader, const struct source_item *item)
{
	char target[PATH_MAX] = "";
	if (readlinkat(item->fd, "", target, sizeof(target) - 1) < 0)
		return fail(reader, errno);
	return send_item(reader, "link", item,
	                 json_pack("{s:o}", "target", wire_from_bytes(target)), NULL);
}

static bool is_hidden(const struct copy_reader *reader)
{
	BUFFER_EACH (char *, mask, &reader->source->masks)
		if (strcmp(*mask, reader->path.data + 1) == 0)
			return true;
	return false;
}

static int send_any(struct copy_reader *reader, struct source_item *item);

/* NOLINTNEXTLINE(misc-no-recursion): up to COPY_DEPTH_MAX. */
static int send_child(struct copy_reader *reader, int directory, const char *name)
{
	struct source_item item = { .name = name };
	if (is_hidden(reader))
		return send_omission(reader, &item, "no job may see it");
	AUTO_CLOSE int fd = item.fd = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? 0 : fail(reader, errno);
	return send_any(reader, &item);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int send_children(struct copy_reader *reader, DIR *directory)
{
	for (size_t size = reader->path.size;;) {
		errno = 0;
		const struct dirent *child = readdir(directory);
		if (!child)
			return errno ? fail(reader, errno) : 0;
		if (strcmp(child->d_name, ".") == 0 || strcmp(child->d_name, "..") == 0)
			continue;
		if (!buffer_printf(&reader->path, "/%s", child->d_name))
			return error_oom(reader->err);
		int rc = send_child(reader, dirfd(directory), child->d_name);
		if (rc < 0)
			return rc;
		buffer_splice(&reader->path, size, reader->path.size - size, "", 0);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int send_directory(struct copy_reader *reader, const struct source_item *item)
{
	if (reader->depth > COPY_DEPTH_MAX)
		return error_msg(reader->err, ELOOP,
		                 "can't copy '%.300s': its directories are nested deeper than the "
		                 "limit of %d, below '%.100s'",
		                 reader->source->source, COPY_DEPTH_MAX, reader->path.data + 1);
	AUTO_CLOSE int fd = reopen(item);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	if (!directory)
		return fail(reader, errno);
	take_fd(&fd);
	reader->depth++;
	int rc = send_item(reader, "directory", item, json_object(), NULL);
	if (rc == 0)
		rc = send_children(reader, directory);
	reader->depth--;
	closedir(directory);
	if (rc < 0)
		return rc;
	return wire_send(reader->init, json_pack("{s:s}", "type", "end"), NULL, reader->err);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int send_any(struct copy_reader *reader, struct source_item *item)
{
	if (fstat(item->fd, &item->status) < 0)
		return fail(reader, errno);
	switch (item->status.st_mode & S_IFMT) {
	case S_IFREG:
		return send_file(reader, item);
	case S_IFLNK:
		return send_link(reader, item);
	case S_IFDIR:
		return send_directory(reader, item);
	case S_IFSOCK:
		return send_omission(reader, item, "it is a socket");
	case S_IFIFO:
		return send_omission(reader, item, "it is a FIFO");
	default:
		return send_omission(reader, item, "it is a device");
	}
}

static int send_source(struct wire *init, const struct mount_plan *plan, const struct grant *grant,
                       struct error *err)
{
	struct mount_entry source = { .kind = MOUNT_ENTRY_GRANT,
		                      .source = grant->source,
		                      .grant = grant };
	AUTO_CLOSE int fd = -1;
	int rc = sources_open_for_reading(plan, &source, &fd, err);
	if (rc < 0)
		return rc;
	rc = identity_assume_caller(&plan->spec->caller, err);
	if (rc < 0)
		return rc;
	struct copy_reader reader = { .init = init, .source = &source, .err = err };
	rc = send_any(&reader, &(struct source_item){ .name = "", .fd = fd });
	buffer_free(&reader.path);
	return rc < 0 ? rc : identity_restore(err);
}

void copy_reader_run(const struct mount_plan *plan, int socket)
{
	struct wire init = { .fd = socket };
	for (size_t i = 0; i < plan->spec->grant_count; i++) {
		const struct grant *grant = &plan->spec->grants[i];
		struct error err;
		if (grant->kind == GRANT_COPY && send_source(&init, plan, grant, &err) < 0) {
			IGNORE_RESULT(wire_send(&init, message_from_error(&err), NULL, NULL));
			_exit(1);
		}
	}
	_exit(0);
}
