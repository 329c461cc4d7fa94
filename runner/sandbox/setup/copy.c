#include "runner/sandbox/setup/copy.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/common/protocol.h"

#define BLOCK_BYTES MIB
#define KEPT_MODE_BITS (ACCESSPERMS | S_ISVTX)

enum {
	WARNINGS_MAX = 10 /* for each copy */
};

struct copy_writer {
	struct wire *reader;
	struct mount_plan *plan;
	const struct grant *grant;
	enum mount_entry_kind destination; /* of the entry that the copy goes into */
	struct buffer path;  /* of the current item below the target: empty, or starting with '/' */
	json_t *first_names; /* the `path` of each file that has several names, by its id */
	char *block;
	size_t warnings;
	struct error *err;
};

/* What the reader sent, and where it goes. */
struct received_item {
	json_t *message;
	struct wire_fds fds;
	int directory;
	const char *name;
};

int copies_start(struct copies *copies, const struct mount_plan *plan, struct error *err)
{
	if (!sandbox_spec_has_copies(plan->spec))
		return 0;
	int pair[2], keepalive_fd[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0 ||
	    pipe2(keepalive_fd, O_CLOEXEC) < 0)
		return error_set(err, errno, "prepare to copy");
	*copies = (struct copies){ true, { .fd = pair[0], .accepts_fds = true }, keepalive_fd[1] };
	AUTO_CLOSE int socket = pair[1];
	AUTO_CLOSE int watched = keepalive_fd[0];

	pid_t pid = namespaces_fork(CLONE_PARENT);
	if (pid == 0) {
		if (dup2(socket, STDOUT_FILENO) < 0 || dup2(watched, STDIN_FILENO) < 0 ||
		    close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
			_exit(1);
		copy_reader_run(plan, STDOUT_FILENO);
	}
	/* The reader is in no namespace of init's, and may be stuck on a source when init ends. It
	 * may also have sent all and gone by now. */
	if (pid < 0 || (fcntl(watched, F_SETOWN, pid) < 0 && errno != ESRCH) ||
	    fcntl(watched, F_SETSIG, SIGKILL) < 0 || fcntl(watched, F_SETFL, O_ASYNC) < 0)
		return error_set(err, errno, "start a process to read what is copied");
	return 0;
}

static const char *explain(const struct copy_writer *writer, int code)
{
	bool in_space = writer->destination == MOUNT_ENTRY_SPACE;
	if (code == EDQUOT && writer->destination == MOUNT_ENTRY_KEPT)
		return "it doesn't fit in the job's root: raise --root-bytes";
	if (code == EACCES && writer->destination == MOUNT_ENTRY_KEPT)
		return "the job's user may not write there: choose a path that it owns, a new "
		       "--workdir, or --user root";
	if (code == EDQUOT && !in_space)
		return "it doesn't fit in the job's quota: raise --max-bytes, --max-file-bytes or "
		       "--max-files, or show it read-only with --input";
	if (code == ENOSPC && writer->destination == MOUNT_ENTRY_SCRATCH)
		return "it doesn't fit in scratch: raise --scratch, or copy it to " ARTIFACTS_PATH;
	if (code == EEXIST && in_space)
		return "that exists, and a copy replaces nothing in a space";
	if (code == EROFS)
		return "the job can't write there: choose a path under " ARTIFACTS_PATH
		       ", " HOME_PATH " or /tmp, or under a read_write path of the policy";
	if (code == ENOTDIR)
		return "a link or a file is in the way";
	return strerror(code);
}

static int fail(const struct copy_writer *writer, int code)
{
	const char *path = buffer_text(&writer->path);
	return error_msg(writer->err, code, "can't copy '%.200s%.200s' to '%.200s%.200s': %s",
	                 writer->grant->source, path, writer->grant->target, path,
	                 explain(writer, code));
}

static int warn(struct copy_writer *writer, const char *what, const char *reason)
{
	if (++writer->warnings > WARNINGS_MAX)
		return 0;
	char text[1024];
	(void)snprintf(text, sizeof(text), "'%.400s%.400s' %s: %s", writer->grant->source,
	               buffer_text(&writer->path), what, reason);
	return mount_plan_warn(writer->plan, text, writer->err);
}

static json_int_t number_of(const struct received_item *item, const char *key)
{
	return json_get_integer(item->message, key);
}

static mode_t mode_of(const struct received_item *item)
{
	return (mode_t)number_of(item, "mode") & KEPT_MODE_BITS;
}

struct copy_times {
	struct timespec both[2];
};

static struct copy_times times_of(const struct received_item *item)
{
	return (struct copy_times){ { { .tv_nsec = UTIME_OMIT },
		                      { number_of(item, "seconds"),
		                        number_of(item, "nanoseconds") } } };
}

/* After a failed create: removes the name that was in the way, and returns whether to retry. That
 * file came from another copy or from a checkpoint, so it isn't lost. A file in a space may be the
 * only copy, and stays. */
static bool remove_existing(const struct copy_writer *writer, const struct received_item *item)
{
	return errno == EEXIST && writer->destination != MOUNT_ENTRY_SPACE &&
	       unlinkat(item->directory, item->name, 0) == 0;
}

/* Returns the offset reached, which is short of `end` if the source has shrunk; -1 on failure. */
static off_t copy_range(const struct copy_writer *writer, int from, int to, off_t at, off_t end)
{
	while (at < end) {
		ssize_t size =
			pread(from, writer->block, MIN(BLOCK_BYTES, (uint64_t)(end - at)), at);
		if (size <= 0)
			return size < 0 ? -1 : at;
		/* A quota cuts a write short before it fails one. */
		size = pwrite(to, writer->block, (size_t)size, at);
		if (size < 0)
			return -1;
		at += size;
	}
	return at;
}

/* Copies at most `size` bytes, however fast the source grows. Holes stay holes. */
static int copy_content(const struct copy_writer *writer, int from, int to, off_t size)
{
	for (off_t at = 0; at < size;) {
		off_t start = lseek(from, at, SEEK_DATA);
		if (start < 0 && errno == ENXIO) {
			off_t now = lseek(from, 0, SEEK_END);
			return now < 0 ? -1 : ftruncate(to, MIN(size, now));
		}
		off_t hole = start < 0 ? -1 : lseek(from, start, SEEK_HOLE);
		if (hole < 0)
			return errno == ENXIO ? 0 : -1;
		off_t end = MIN(size, MAX(hole, start + 1));
		at = copy_range(writer, from, to, start, end);
		if (at < end)
			return at < 0 ? -1 : 0;
	}
	return 0;
}

static bool has_changed(const struct received_item *item)
{
	struct stat now;
	struct timespec then = times_of(item).both[1];
	return fstat(item->fds.fd[0], &now) == 0 &&
	       (now.st_size != number_of(item, "size") || now.st_mtim.tv_sec != then.tv_sec ||
	        now.st_mtim.tv_nsec != then.tv_nsec);
}

/* Makes a hard link to the file's first copy. If that fails, as past PATH_MAX, the caller makes a
 * separate file. */
static bool link_to_first_name(const struct copy_writer *writer, const struct received_item *item,
                               const char *id)
{
	AUTO_FREE char *path = wire_to_bytes(json_object_get(writer->first_names, id));
	AUTO_BUFFER struct buffer first = { 0 };
	return path && buffer_printf(&first, "%s%s", writer->grant->target, path) &&
	       linkat(AT_FDCWD, first.data, item->directory, item->name, 0) == 0;
}

static int write_file(struct copy_writer *writer, const struct received_item *item)
{
	const char *id = json_get_text(item->message, "id");
	if (id && link_to_first_name(writer, item, id))
		return 0;
	if (item->fds.count != 1)
		return fail(writer, EMFILE);

	int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
	AUTO_CLOSE int fd = openat(item->directory, item->name, flags, mode_of(item));
	if (fd < 0 && remove_existing(writer, item))
		fd = openat(item->directory, item->name, flags, mode_of(item));
	if (fd < 0 || copy_content(writer, item->fds.fd[0], fd, number_of(item, "size")) < 0 ||
	    futimens(fd, times_of(item).both) < 0 || close(take_fd(&fd)) < 0)
		return fail(writer, errno);

	if (id && json_object_set_new(writer->first_names, id,
	                              wire_from_bytes(buffer_text(&writer->path))) < 0)
		return error_oom(writer->err);
	return has_changed(item) ? warn(writer, "may be torn", "it changed while it was copied")
	                         : 0;
}

static int write_link(const struct copy_writer *writer, const struct received_item *item)
{
	AUTO_FREE char *target = wire_to_bytes(json_object_get(item->message, "target"));
	if (!target)
		return error_oom(writer->err);
	int rc = symlinkat(target, item->directory, item->name);
	if (rc < 0 && remove_existing(writer, item))
		rc = symlinkat(target, item->directory, item->name);
	if (rc < 0 ||
	    utimensat(item->directory, item->name, times_of(item).both, AT_SYMLINK_NOFOLLOW) < 0)
		return fail(writer, errno);
	return 0;
}

static int open_directory(int parent, const char *name)
{
	return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int write_next(struct copy_writer *writer, int directory, const char *name);

/* A directory that exists already keeps its files and its mode. */
/* NOLINTNEXTLINE(misc-no-recursion): up to COPY_DEPTH_MAX. */
static int write_directory(struct copy_writer *writer, const struct received_item *item)
{
	mode_t mode = mode_of(item), filling = mode | S_IRWXU;
	bool is_new = mkdirat(item->directory, item->name, filling) == 0;
	if (!is_new && errno != EEXIST)
		return fail(writer, errno);
	AUTO_CLOSE int fd = open_directory(item->directory, item->name);
	if (fd < 0)
		return fail(writer, errno);
	int rc;
	while ((rc = write_next(writer, fd, NULL)) > 0)
		continue;
	if (rc < 0 || !is_new)
		return rc;
	if (futimens(fd, times_of(item).both) < 0 || (mode != filling && fchmod(fd, mode) < 0))
		return fail(writer, errno);
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int write_item(struct copy_writer *writer, const struct received_item *item)
{
	const char *type = json_get_text_or_empty(item->message, "type");
	if (strcmp(type, "file") == 0)
		return write_file(writer, item);
	if (strcmp(type, "link") == 0)
		return write_link(writer, item);
	if (strcmp(type, "directory") == 0)
		return write_directory(writer, item);
	return warn(writer, "was left out of the copy",
	            json_get_text_or_empty(item->message, "reason"));
}

static void free_item(struct received_item *item)
{
	json_decref(item->message);
	wire_fds_close(&item->fds);
}

/* Writes the next item as `name`, or with NULL under its own. 1 if there was one, 0 at an end. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int write_next(struct copy_writer *writer, int directory, const char *name)
{
	CLEANUP(free_item) struct received_item item = { .directory = directory, .name = name };
	int rc = wire_receive(writer->reader, NEVER, &item.message, &item.fds, writer->err);
	if (rc == -ECONNRESET)
		return error_msg(writer->err, EIO,
		                 "can't copy '%s': the process that read it was killed",
		                 writer->grant->source);
	if (rc < 0)
		return rc;
	rc = message_to_error(item.message, writer->err);
	if (rc < 0 || strcmp(json_get_text_or_empty(item.message, "type"), "end") == 0)
		return rc;
	if (name)
		return write_item(writer, &item) ?: 1;

	size_t size = writer->path.size;
	AUTO_FREE char *own_name = wire_to_bytes(json_object_get(item.message, "name"));
	if (!own_name || !buffer_printf(&writer->path, "/%s", own_name))
		return error_oom(writer->err);
	item.name = own_name;
	rc = write_item(writer, &item);
	buffer_splice(&writer->path, size, writer->path.size - size, "", 0);
	return rc < 0 ? rc : 1;
}

/* Makes the missing parent directories, and follows no link: one from a checkpoint might lead into
 * a space. */
static int write_at_target(struct copy_writer *writer)
{
	AUTO_FREE char *path = strdup(writer->grant->target);
	if (!path)
		return error_oom(writer->err);
	AUTO_CLOSE int directory = open("/", O_PATH | O_CLOEXEC);
	char *rest = path + 1, *name = strsep(&rest, "/");
	for (; directory >= 0 && rest; name = strsep(&rest, "/")) {
		AUTO_CLOSE int parent = take_fd(&directory);
		if (mkdirat(parent, name, 0755) == 0 || errno == EEXIST)
			directory = open_directory(parent, name);
	}
	return directory < 0 ? fail(writer, errno) : write_next(writer, directory, name);
}

static int check_destination(struct copy_writer *writer)
{
	const char *target = writer->grant->target;
	AUTO_BUFFER struct buffer plain = { 0 };
	if (!path_resolve_lexically(&plain, target))
		return error_oom(writer->err);
	const struct mount_entry *destination = mount_plan_find_covering(writer->plan, target);
	bool is_writable = destination ? mount_entry_is_writable(destination)
	                               : sandbox_spec_is_root_writable(writer->plan->spec);
	if (strcmp(plain.data, target) != 0 || !is_writable)
		return fail(writer, EROFS);
	writer->destination = destination ? destination->kind : MOUNT_ENTRY_KEPT;
	return 0;
}

static int make_copy(struct copy_writer *writer)
{
	AUTO_FREE char *block = writer->block = malloc(BLOCK_BYTES);
	AUTO_JSON json_t *first_names = writer->first_names = json_object();
	int rc = block && first_names ? check_destination(writer) : error_oom(writer->err);
	if (rc == 0)
		rc = write_at_target(writer);
	buffer_free(&writer->path);
	if (rc < 0 || writer->warnings <= WARNINGS_MAX)
		return MIN(rc, 0);
	char text[512];
	(void)snprintf(text, sizeof(text),
	               "%zu more files of '%.400s' were left out or may be torn",
	               writer->warnings - WARNINGS_MAX, writer->grant->source);
	return mount_plan_warn(writer->plan, text, writer->err);
}

int copies_make(struct copies *copies, struct mount_plan *plan, struct error *err)
{
	if (!copies->started)
		return 0;
	int rc = 0;
	mode_t mask = umask(0);
	for (size_t i = 0; rc == 0 && i < plan->spec->grant_count; i++) {
		const struct grant *grant = &plan->spec->grants[i];
		if (grant->kind == GRANT_COPY)
			rc = make_copy(
				&(struct copy_writer){ &copies->reader, plan, grant, .err = err });
	}
	umask(mask);
	close_fd(&copies->keepalive_fd);
	close_fd(&copies->reader.fd);
	wire_free(&copies->reader);
	return rc;
}
