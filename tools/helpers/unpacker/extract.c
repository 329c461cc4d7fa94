#include "tools/helpers/unpacker/extract.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/units.h"

/* Real images shrink to a fifth at best, but a small one may be mostly a file of zeros. */
#define BYTES_ALWAYS_ALLOWED (256 * MIB)
#define EXPANSION_MAX 100
#define BYTES_MAX (128 * GIB)
#define ENTRY_BYTES (4 * KIB)    /* what an entry is taken to cost on disk */
#define DISK_RESERVE (256 * MIB) /* left for the jobs that run meanwhile */

enum {
	ENTRIES_MAX = 4000000,
	DEPTH_MAX = 256,
	PATH_BYTES_MAX = 4000, /* so that it is below PATH_MAX with the cache's name before it */
};

struct extraction {
	FILE *records;
	int root;
	uint64_t bytes, bytes_max, room, entries;
	struct tar_record record;
	char *payload; /* the record's bytes, and two NULs */
	struct error *err;
};

/* A name in a directory below the root. */
struct extract_location {
	int directory;
	char *path;       /* a copy of the path, which `name` points into */
	const char *name; /* NULL for the root itself */
};

static void free_location(struct extract_location *location)
{
	close_fd(&location->directory);
	free(location->path);
}

#define AUTO_LOCATION CLEANUP(free_location)

static int next_record(struct extraction *x)
{
	struct tar_record *record = &x->record;
	if (fread(record, sizeof(*record), 1, x->records) != 1 || record->kind > TAR_RECORD_END ||
	    record->length > TAR_RECORD_BYTES_MAX ||
	    fread(x->payload, 1, record->length, x->records) != record->length)
		return error_msg(x->err, EIO, "reading it took too long, or crashed the reader");
	memset(x->payload + record->length, 0, 2);
	return record->kind == TAR_RECORD_FAILURE ? error_msg(x->err, EINVAL, "%.300s", x->payload)
	                                          : 0;
}

static int charge(struct extraction *x, uint64_t size)
{
	x->bytes += MIN(size, BYTES_MAX) + ENTRY_BYTES;
	if (++x->entries > ENTRIES_MAX)
		return error_msg(x->err, EFBIG, "the tarball has more than %d entries",
		                 ENTRIES_MAX);
	if (x->bytes > x->bytes_max)
		return error_msg(
			x->err, EFBIG,
			"the tarball unpacks to more than %s, the limit for one of its size: "
			"unpack it yourself, and name the directory",
			size_format(x->bytes_max).text);
	if (x->bytes > x->room)
		return error_msg(x->err, ENOSPC, "the store's disk has room for only %s",
		                 size_format(x->room).text);
	return 0;
}

static int descend(struct extraction *x, struct extract_location *location)
{
	AUTO_CLOSE int parent = take_fd(&location->directory);
	int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	location->directory = openat(parent, location->name, flags);
	if (location->directory < 0 && errno == ENOENT) {
		int rc = charge(x, 0);
		if (rc < 0)
			return rc;
		if (mkdirat(parent, location->name, 0755) == 0)
			location->directory = openat(parent, location->name, flags);
	}
	if (location->directory >= 0)
		return 0;
	if (errno == ENOTDIR)
		return error_msg(x->err, ENOTDIR, "it leads through the link or file '%s'",
		                 location->name);
	return error_set(x->err, errno, "make its directory");
}

/* Finds a path's directory and last name, and makes the directories on the way. An absolute path
 * starts at the root like any other. */
static int find_location(struct extraction *x, const char *path, struct extract_location *location)
{
	if (strlen(path) > PATH_BYTES_MAX)
		return error_msg(x->err, ENAMETOOLONG, "its path is longer than %d bytes",
		                 PATH_BYTES_MAX);
	*location = (struct extract_location){ fcntl(x->root, F_DUPFD_CLOEXEC, 0), strdup(path) };
	if (location->directory < 0 || !location->path)
		return error_set(x->err, errno, "start at the root");
	unsigned depth = 0;
	for (char *rest = location->path, *name; (name = strsep(&rest, "/"));) {
		if (!*name || strcmp(name, ".") == 0)
			continue;
		if (strcmp(name, "..") == 0)
			return error_msg(x->err, EINVAL,
			                 "a path with '..' could lead out of the root");
		if (++depth > DEPTH_MAX)
			return error_msg(x->err, ELOOP, "it is nested deeper than %d", DEPTH_MAX);
		int rc = location->name ? descend(x, location) : 0;
		if (rc < 0)
			return rc;
		location->name = name;
	}
	return 0;
}

static int fill_file(struct extraction *x, int fd)
{
	struct tar_record file = x->record;
	uint64_t end = 0;
	int rc;
	while ((rc = next_record(x)) == 0 && x->record.kind == TAR_RECORD_DATA) {
		const struct tar_record *data = &x->record;
		if (data->offset < end || data->offset > file.size ||
		    data->length > file.size - data->offset)
			return error_msg(x->err, EINVAL, "its data don't agree with its size");
		end = data->offset + data->length;
		rc = lseek(fd, (off_t)data->offset, SEEK_SET) < 0
		             ? -errno
		             : io_write_all(fd, x->payload, data->length);
		if (rc < 0)
			return error_set(x->err, -rc, "write it");
	}
	/* Python and make compare times. */
	struct timespec times[] = { { file.mtime }, { file.mtime } };
	if (rc == 0 &&
	    ((end < file.size && ftruncate(fd, (off_t)file.size) < 0) || futimens(fd, times) < 0))
		return error_set(x->err, errno, "write it");
	return rc;
}

static int make_file(struct extraction *x, const struct extract_location *location)
{
	AUTO_CLOSE int fd =
		openat(location->directory, location->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
	               x->record.mode & 0111 ? 0755 : 0644);
	int rc = fd < 0 ? error_set(x->err, errno, "make it") : fill_file(x, fd);
	return rc == 0 && close(take_fd(&fd)) < 0 ? error_set(x->err, errno, "write it") : rc;
}

static int make_hard_link(struct extraction *x, const struct extract_location *location,
                          const char *target)
{
	AUTO_LOCATION struct extract_location first = { -1 };
	int rc = find_location(x, target, &first);
	if (rc == 0 &&
	    linkat(first.directory, first.name ?: ".", location->directory, location->name, 0) < 0)
		rc = error_msg(x->err, errno, "%s",
		               errno == ENOENT ? "no earlier entry has that name"
		                               : strerror(errno));
	return rc < 0 ? error_wrap(x->err, rc, "link it to '%.200s'", target) : 0;
}

/* Removes what is at the location: a later entry replaces an earlier one, as with tar, but a
 * directory stays. Returns 1 if a directory is there and the entry is one too. */
static int clear_location(const struct extraction *x, const struct extract_location *location)
{
	if (location->name &&
	    (unlinkat(location->directory, location->name, 0) == 0 || errno == ENOENT))
		return 0;
	if (location->name && errno != EISDIR)
		return error_set(x->err, errno, "make it");
	return x->record.kind == TAR_RECORD_DIRECTORY
	               ? 1
	               : error_msg(x->err, EISDIR, "it would replace a directory");
}

/* Makes the entry of the current record, and reads the record that follows the entry. */
static int make_entry(struct extraction *x, const char *path)
{
	const char *target = x->payload + strlen(path) + 1;
	uint64_t kind = x->record.kind;
	if (kind == TAR_RECORD_DATA)
		return error_msg(x->err, EINVAL, "its data belong to no file");
	int rc = charge(x, x->record.size);
	if (rc < 0 || kind == TAR_RECORD_SPECIAL)
		return rc ?: next_record(x);

	AUTO_LOCATION struct extract_location location = { -1 };
	rc = find_location(x, path, &location) ?: clear_location(x, &location);
	if (rc != 0)
		return rc < 0 ? rc : next_record(x);
	if (kind == TAR_RECORD_FILE)
		return make_file(x, &location);
	if (kind == TAR_RECORD_HARD_LINK)
		return make_hard_link(x, &location, target) ?: next_record(x);
	rc = kind == TAR_RECORD_LINK ? symlinkat(target, location.directory, location.name)
	                             : mkdirat(location.directory, location.name, 0755);
	return rc < 0 ? error_set(x->err, errno, "make it") : next_record(x);
}

static bool has(int root, const char *name)
{
	return faccessat(root, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static int make_entries(struct extraction *x)
{
	int rc = next_record(x);
	while (rc == 0 && x->record.kind != TAR_RECORD_END) {
		AUTO_FREE char *path = strdup(x->payload);
		if (!path)
			return error_oom(x->err);
		rc = make_entry(x, path);
		if (rc < 0)
			error_prepend(x->err, "at '%.200s'", path);
	}
	if (rc < 0)
		return rc;
	if (x->entries == 0)
		return error_msg(x->err, EINVAL, "it is empty");
	if (!has(x->root, "bin") && (has(x->root, "oci-layout") || (has(x->root, "manifest.json") &&
	                                                            has(x->root, "repositories"))))
		return error_msg(x->err, EINVAL,
		                 "it holds an image's layers, as 'docker save' writes them: "
		                 "use 'docker export' on a container of that image");
	return 0;
}

static int set_limits(struct extraction *x, int tarball)
{
	struct stat status;
	struct statvfs disk;
	if (fstat(tarball, &status) < 0 || fstatvfs(x->root, &disk) < 0)
		return error_set(x->err, errno, "measure it and the store's disk");
	uint64_t size = MIN((uint64_t)status.st_size, BYTES_MAX);
	uint64_t available = disk.f_bavail * disk.f_frsize;
	x->bytes_max = MIN(BYTES_ALWAYS_ALLOWED + size * EXPANSION_MAX, BYTES_MAX);
	x->room = available - MIN(available, DISK_RESERVE);
	return 0;
}

static pid_t start_parser(int tarball, FILE **out_records)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	AUTO_CLOSE int write_end = ends[1];
	*out_records = fdopen(ends[0], "r");
	pid_t pid = *out_records ? fork() : -1;
	if (pid != 0)
		return pid;
	if (dup2(tarball, STDIN_FILENO) < 0 || dup2(write_end, STDOUT_FILENO) < 0 ||
	    close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
		_exit(1);
	parse_tarball();
}

int extract_tarball(int tarball, int root, struct error *err)
{
	AUTO_FREE char *payload = malloc(TAR_RECORD_BYTES_MAX + 2);
	struct extraction x = { .root = root, .payload = payload, .err = err };
	int rc = payload ? set_limits(&x, tarball) : error_oom(err);
	if (rc < 0)
		return rc;
	AUTO_FCLOSE FILE *records = NULL;
	pid_t parser = start_parser(tarball, &records);
	if (parser < 0)
		return error_set(err, errno, "start a process to read it");
	x.records = records;
	rc = make_entries(&x);
	kill(parser, SIGKILL);
	waitpid(parser, NULL, 0);
	return rc;
}
