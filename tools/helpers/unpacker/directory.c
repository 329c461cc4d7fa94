#include "tools/helpers/unpacker/directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"

struct directory_walk {
	struct image_sender *sender;
	struct buffer path; /* of the current entry, below the top */
	void *linked_files; /* a tsearch() tree of struct linked_file */
	uid_t own_uid;
	gid_t own_gid;
	char block[STREAM_DATA_BYTES_MAX];
	char xattr_names[XATTR_LIST_MAX];
};

/* The first name of a file that has several. */
struct linked_file {
	uint64_t id[2];
	char path[];
};

static int compare_files(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct linked_file));
}

/* Turns `record` into a hard link if the file was sent before. */
static int find_earlier_name(struct directory_walk *walk, const struct statx *status,
                             struct stream_record *record, struct error *err)
{
	AUTO_FREE struct linked_file *file = malloc(sizeof(*file) + walk->path.size + 1);
	if (!file)
		return error_oom(err);
	file->id[0] = makedev(status->stx_dev_major, status->stx_dev_minor);
	file->id[1] = status->stx_ino;
	memcpy(file->path, record->path, walk->path.size + 1);
	struct linked_file **first = tsearch(file, &walk->linked_files, compare_files);
	if (!first)
		return error_oom(err);
	if (*first == file)
		file = NULL;
	else
		*record = (struct stream_record){ STREAM_HARD_LINK, record->path, (*first)->path };
	return 0;
}

static int send_xattrs(struct directory_walk *walk, int fd, struct error *err)
{
	char *names = walk->xattr_names;
	ssize_t size = flistxattr(fd, names, sizeof(walk->xattr_names));
	if (size < 0)
		return errno == ENOTSUP ? 0 : error_set(err, errno, "list its attributes");
	int rc = 0;
	for (char *name = names; rc == 0 && name < names + size; name += strlen(name) + 1) {
		ssize_t length = stream_keeps_xattr(name, 0)
		                         ? fgetxattr(fd, name, walk->block, XATTR_SIZE_MAX)
		                         : 0;
		if (length < 0)
			return error_set(err, errno, "read its attribute '%s'", name);
		rc = sender_xattr(walk->sender, buffer_text(&walk->path), name, walk->block,
		                  (size_t)length, err);
	}
	return rc;
}

/* Skips holes in steps of a block, where the file system tells of them. */
static int send_data(struct directory_walk *walk, int fd, uint64_t size, struct error *err)
{
	struct file_range file = { fd, 0, size };
	struct stream_record data = { STREAM_DATA, .bytes = walk->block };
	for (; data.offset < size; data.offset += data.length) {
		off_t next = lseek(fd, (off_t)data.offset, SEEK_DATA);
		if (next < 0 && errno == ENXIO)
			break;
		if (next >= 0)
			data.offset = MIN((uint64_t)next, size);
		data.length = MIN(size - data.offset, sizeof(walk->block));
		int rc = file_range_read(&file, data.offset, walk->block, data.length, err);
		if (rc == 0)
			rc = image_stream_write(&walk->sender->writer, &data, err)
			             ?: sender_progress(walk->sender, data.offset, err);
		if (rc < 0)
			return rc;
	}
	walk->sender->done += size;
	return 0;
}

static enum stream_kind kind_of_mode(mode_t mode)
{
	switch (mode & S_IFMT) {
	case S_IFDIR:
		return STREAM_DIRECTORY;
	case S_IFREG:
		return STREAM_FILE;
	case S_IFLNK:
		return STREAM_SYMLINK;
	case S_IFIFO:
		return STREAM_FIFO;
	default:
		return STREAM_DEVICE;
	}
}

/* Sends an entry but its attributes and content. Returns 1 if it has those, and 0 if not. */
static int send_header(struct directory_walk *walk, int parent, const char *name,
                       const struct statx *status, struct error *err)
{
	char target[PATH_MAX + 1] = "";
	struct stream_record record = {
		.kind = kind_of_mode(status->stx_mode),
		.path = buffer_text(&walk->path),
		.target = target,
		.mode = status->stx_mode & 07777,
		.uid = status->stx_uid == walk->own_uid ? 0 : status->stx_uid,
		.gid = status->stx_gid == walk->own_gid ? 0 : status->stx_gid,
		.mtime = sender_time(status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec),
		.size = S_ISREG(status->stx_mode) ? status->stx_size : 0,
	};
	if (record.kind == STREAM_SYMLINK && readlinkat(parent, name, target, PATH_MAX) < 0)
		return error_set(err, errno, "read it");
	int rc = 0;
	if (status->stx_nlink > 1 && record.kind != STREAM_DIRECTORY &&
	    record.kind != STREAM_DEVICE)
		rc = find_earlier_name(walk, status, &record, err);
	if (rc == 0)
		rc = sender_entry(walk->sender, &record, err)
		             ?: sender_progress(walk->sender, 0, err);
	return rc ?: record.kind == STREAM_DIRECTORY || record.kind == STREAM_FILE;
}

/* Sends an entry but a directory's children. Sets `out_directory` if it has any to send. */
static int send_entry(struct directory_walk *walk, int parent, const char *name, int *out_directory,
                      struct error *err)
{
	struct statx status;
	if (statx(parent, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_BASIC_STATS, &status) <
	    0)
		return error_set(err, errno, "examine it");
	bool is_directory = S_ISDIR(status.stx_mode);
	if (walk->path.size > 0 && status.stx_attributes & STATX_ATTR_MOUNT_ROOT) {
		sender_omit(walk->sender, OMITTED_MOUNT, walk->path.data);
		int rc = is_directory ? send_header(walk, parent, name, &status, err) : 0;
		return MIN(rc, 0);
	}
	int rc = send_header(walk, parent, name, &status, err);
	if (rc <= 0)
		return rc;
	AUTO_CLOSE int fd =
		openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat opened;
	if (fd < 0 && errno == EACCES)
		return error_msg(err, EACCES, "you may not read it: import it as a user who may");
	if (fd < 0 || fstat(fd, &opened) < 0)
		return error_set(err, errno, "open it");
	if ((opened.st_mode & S_IFMT) != (status.stx_mode & S_IFMT))
		return error_msg(err, ESTALE, "it changed while it was read: try again");
	rc = send_xattrs(walk, fd, err);
	if (rc < 0 || !is_directory)
		return rc ?: send_data(walk, fd, status.stx_size, err);
	*out_directory = take_fd(&fd);
	return 0;
}

static int is_child(const struct dirent *item)
{
	return path_is_name(item->d_name);
}

/* NOLINTNEXTLINE(misc-no-recursion): STREAM_DEPTH_MAX bounds it */
static int send_tree(struct directory_walk *walk, int parent, const char *name, int depth,
                     struct error *err)
{
	AUTO_CLOSE int directory = -1;
	struct dirent **items = NULL;
	int count = 0;
	int rc = depth > STREAM_DEPTH_MAX
	                 ? error_msg(err, EFBIG, "it is nested deeper than %d", STREAM_DEPTH_MAX)
	                 : send_entry(walk, parent, name, &directory, err);
	if (directory >= 0 && (count = scandirat(directory, ".", &items, is_child, alphasort)) < 0)
		rc = error_set(err, errno, "list it");
	if (rc < 0)
		return error_wrap(err, rc, "at '%.200s'", depth ? walk->path.data : ".");
	if (depth == 0 && count == 0)
		rc = error_msg(err, EINVAL, "it is empty");

	size_t size = walk->path.size;
	for (int i = 0; i < count; i++) {
		if (rc == 0 &&
		    !buffer_printf(&walk->path, "%s%s", size ? "/" : "", items[i]->d_name))
			rc = error_oom(err);
		if (rc == 0)
			rc = send_tree(walk, directory, items[i]->d_name, depth + 1, err);
		buffer_splice(&walk->path, size, walk->path.size - size, NULL, 0);
		free(items[i]);
	}
	free(items);
	return rc;
}

int directory_send(struct image_sender *sender, int directory, struct error *err)
{
	AUTO_FREE struct directory_walk *walk = calloc(1, sizeof(*walk));
	if (!walk)
		return error_oom(err);
	walk->sender = sender;
	walk->own_uid = geteuid();
	walk->own_gid = getegid();
	int rc = send_tree(walk, directory, ".", 0, err);
	tdestroy(walk->linked_files, free);
	buffer_free(&walk->path);
	return rc;
}
