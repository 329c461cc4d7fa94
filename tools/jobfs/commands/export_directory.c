/* export_directory.c - exports a job to a directory. internal.h lists the guarantees. */
#include "tools/jobfs/commands/internal.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "tools/jobfs/client/atomic_file.h"
#include "tools/jobfs/client/request.h"

struct unpack_entry {
	char *path, *target;
	const char *name; /* the last component of `path` */
	mode_t mode;
	struct timespec times[2];
	off_t size;
	size_t original; /* the index of the file's first name, which may be its own */
	bool existed, created;
};

struct unpacking {
	const char *directory;
	int root;
	bool created_root;
	struct buffer entries;
	size_t next;                    /* the entries before this one are in place */
	struct atomic_file atomic_file; /* the file of entry `next`, once it has bytes */
};

static struct unpack_entry *entry_at(const struct unpacking *unpacking, size_t index)
{
	return BUFFER_ITEMS(&unpacking->entries, struct unpack_entry) + index;
}

static size_t entry_count(const struct unpacking *unpacking)
{
	return BUFFER_COUNT(&unpacking->entries, struct unpack_entry);
}

static int wrap_error(const struct unpacking *unpacking, const struct unpack_entry *entry, int rc,
                      struct error *err)
{
	return rc < 0 ? error_wrap(err, rc, "'%.300s/%.500s'", unpacking->directory, entry->path)
	              : 0;
}

/* Opens the directory at the first `size` bytes of `path`, in steps of less than PATH_MAX. */
static int open_beneath(int root, const char *path, size_t size, int flags)
{
	struct open_how how = { .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	AUTO_CLOSE int fd = -1;
	for (const char *end = path + size, *cut = NULL; cut != end; path = cut + 1) {
		char piece[PATH_MAX] = ".";
		cut = end - path < PATH_MAX ? end : memrchr(path, '/', PATH_MAX);
		if (!cut) {
			errno = ENAMETOOLONG;
			return -1;
		}
		if (cut > path)
			*(char *)mempcpy(piece, path, (size_t)(cut - path)) = '\0';
		how.flags = (uint64_t)((cut == end ? flags : O_PATH) | O_DIRECTORY | O_CLOEXEC);
		AUTO_CLOSE int above = take_fd(&fd);
		fd = (int)syscall(SYS_openat2, above < 0 ? root : above, piece, &how, sizeof(how));
		if (fd < 0)
			return -1;
	}
	return take_fd(&fd);
}

static int open_parent(const struct unpacking *unpacking, const struct unpack_entry *entry)
{
	size_t size = entry->name == entry->path ? 0 : (size_t)(entry->name - entry->path) - 1;
	return open_beneath(unpacking->root, entry->path, size, O_PATH);
}

static int add_entry(void *context, const json_t *row, struct error *err)
{
	struct unpacking *unpacking = context;
	json_t *path, *target;
	json_int_t mode, atime, mtime, size, original;
	if (json_unpack((json_t *)row, "{s:o, s:o, s:I, s:I, s:I, s:I, s:I}", "path", &path,
	                "target", &target, "mode", &mode, "atime", &atime, "mtime", &mtime, "size",
	                &size, "original", &original) < 0 ||
	    (size_t)original > entry_count(unpacking))
		return error_unexpected_reply(err);
	if (!buffer_reserve(&unpacking->entries, sizeof(struct unpack_entry)))
		return error_oom(err);
	struct unpack_entry entry = {
		.path = wire_to_bytes(path),
		.target = wire_to_bytes(target),
		.mode = (mode_t)mode,
		.times = { clock_timespec(atime), clock_timespec(mtime) },
		.size = size,
		.original = (size_t)original,
	};
	entry.name = entry.path ? basename(entry.path) : NULL;
	buffer_append(&unpacking->entries, &entry, sizeof(entry));
	return entry.path && entry.target ? 0 : error_oom(err);
}

static int check_clash(const struct unpacking *unpacking, struct unpack_entry *entry,
                       struct error *err)
{
	struct stat found;
	AUTO_CLOSE int parent = open_parent(unpacking, entry);
	if (parent < 0 || fstatat(parent, entry->name, &found, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "examine");
	entry->existed = true;
	if (S_ISDIR(found.st_mode) && S_ISDIR(entry->mode))
		return 0;
	return error_msg(err, EEXIST, "it already exists, so nothing was exported");
}

/* Opens the directory and checks for clashes. The daemon sends the stream after the last entry. */
static int open_destination(void *context, int pipes[3], struct error *err)
{
	struct unpacking *unpacking = context;
	unpacking->created_root = mkdir(unpacking->directory, ACCESSPERMS) == 0;
	if (unpacking->created_root || errno == EEXIST)
		unpacking->root = open(unpacking->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (unpacking->root < 0)
		return error_set(err, errno, "can't export to '%s'", unpacking->directory);
	if (unpacking->created_root)
		return 0;
	BUFFER_EACH (struct unpack_entry, entry, &unpacking->entries) {
		int rc = check_clash(unpacking, entry, err);
		if (rc < 0)
			return wrap_error(unpacking, entry, rc, err);
	}
	return 0;
}

static int set_mode_and_times(int fd, const struct unpack_entry *entry, struct error *err)
{
	if (fd < 0 || fchmod(fd, entry->mode & ALLPERMS) < 0 || futimens(fd, entry->times) < 0)
		return error_set(err, errno, "set its mode and times");
	return 0;
}

static int begin_file(struct unpacking *unpacking, const struct unpack_entry *entry,
                      struct error *err)
{
	if (unpacking->atomic_file.fd >= 0)
		return 0;
	AUTO_CLOSE int parent = open_parent(unpacking, entry);
	return parent < 0 ? error_set(err, errno, "create")
	                  : atomic_file_create(&unpacking->atomic_file, parent, 0600, err);
}

static int finish_file(struct unpacking *unpacking, struct unpack_entry *entry, struct error *err)
{
	struct atomic_file *atomic_file = &unpacking->atomic_file;
	int rc = begin_file(unpacking, entry, err);
	if (rc < 0)
		return rc;
	if (ftruncate(atomic_file->fd, entry->size) < 0) /* the file may end in a hole */
		return error_set(err, errno, "write");
	rc = set_mode_and_times(atomic_file->fd, entry, err);
	if (rc < 0)
		return rc;
	rc = atomic_file_commit(atomic_file, entry->name, false, err);
	entry->created = rc == 0;
	return rc;
}

static int make_hard_link(const struct unpacking *unpacking, const struct unpack_entry *entry,
                          int parent)
{
	const struct unpack_entry *original = entry_at(unpacking, entry->original);
	AUTO_CLOSE int from = open_parent(unpacking, original);
	return from < 0 ? -1 : linkat(from, original->name, parent, entry->name, 0);
}

/* A directory stays private and writable until it is full. Returns -1 with errno set. */
static int create_in_parent(const struct unpacking *unpacking, const struct unpack_entry *entry,
                            int parent)
{
	if (S_ISDIR(entry->mode))
		return mkdirat(parent, entry->name, 0700);
	if (S_ISLNK(entry->mode))
		return symlinkat(entry->target, parent, entry->name);
	return make_hard_link(unpacking, entry, parent);
}

/* Creates a directory, a symlink or a hard link: any entry but a file's first name. */
static int create_entry(const struct unpacking *unpacking, struct unpack_entry *entry,
                        struct error *err)
{
	AUTO_CLOSE int parent = open_parent(unpacking, entry);
	if (parent < 0 || create_in_parent(unpacking, entry, parent) < 0)
		return error_set(err, errno, "create");
	entry->created = true;
	if (S_ISLNK(entry->mode) &&
	    utimensat(parent, entry->name, entry->times, AT_SYMLINK_NOFOLLOW) < 0)
		return error_set(err, errno, "set its times");
	return 0;
}

/* Completes the entries before `end`, which will get no more bytes. */
static int complete_entries(struct unpacking *unpacking, size_t end, struct error *err)
{
	for (; unpacking->next < end; unpacking->next++) {
		struct unpack_entry *entry = entry_at(unpacking, unpacking->next);
		bool is_file = S_ISREG(entry->mode) && entry->original == unpacking->next;
		int rc = interrupt_check(err);
		if (rc == 0 && !entry->existed)
			rc = is_file ? finish_file(unpacking, entry, err)
			             : create_entry(unpacking, entry, err);
		if (rc < 0)
			return wrap_error(unpacking, entry, rc, err);
	}
	return 0;
}

static int write_block(void *context, const struct reply_block *block, struct error *err)
{
	struct unpacking *unpacking = context;
	if (block->file < unpacking->next || block->file >= entry_count(unpacking))
		return error_unexpected_reply(err);
	int rc = complete_entries(unpacking, block->file, err);
	if (rc < 0)
		return rc;
	const struct unpack_entry *entry = entry_at(unpacking, block->file);
	rc = begin_file(unpacking, entry, err);
	if (rc == 0)
		rc = atomic_file_receive(&unpacking->atomic_file, block, err);
	return wrap_error(unpacking, entry, rc, err);
}

/* Fails if a new symlink leads out of the directory. A link that dangles in the job could do so
 * through a link that was in the directory before. */
static int check_links(const struct unpacking *unpacking, struct error *err)
{
	BUFFER_EACH (struct unpack_entry, entry, &unpacking->entries) {
		struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH };
		if (!S_ISLNK(entry->mode) || faccessat(unpacking->root, entry->path, F_OK, 0) < 0)
			continue;
		AUTO_CLOSE int fd =
			(int)syscall(SYS_openat2, unpacking->root, entry->path, &how, sizeof(how));
		if (fd < 0 && errno == EXDEV)
			return wrap_error(
				unpacking, entry,
				error_msg(err, EXDEV,
			                  "it would lead out through a link that was there, "
			                  "so nothing was exported"),
				err);
	}
	return 0;
}

/* Sets the directories' modes and times, deepest first, since a mode may deny us all below it. */
static int finish_directories(const struct unpacking *unpacking, struct error *err)
{
	int rc = 0;
	for (size_t i = entry_count(unpacking); rc == 0 && i-- > 0;) {
		const struct unpack_entry *entry = entry_at(unpacking, i);
		if (!entry->created || !S_ISDIR(entry->mode))
			continue;
		AUTO_CLOSE int fd =
			open_beneath(unpacking->root, entry->path, strlen(entry->path), O_RDONLY);
		rc = wrap_error(unpacking, entry, set_mode_and_times(fd, entry, err), err);
	}
	return rc;
}

static int finish_export(struct unpacking *unpacking, struct error *err)
{
	int rc = complete_entries(unpacking, entry_count(unpacking), err);
	if (rc < 0)
		return rc;
	rc = unpacking->created_root ? 0 : check_links(unpacking, err);
	if (rc < 0)
		return rc;
	return finish_directories(unpacking, err);
}

static void remove_created(struct unpacking *unpacking)
{
	atomic_file_discard(&unpacking->atomic_file);
	for (size_t i = entry_count(unpacking); i-- > 0;) {
		const struct unpack_entry *entry = entry_at(unpacking, i);
		AUTO_CLOSE int parent = entry->created ? open_parent(unpacking, entry) : -1;
		if (parent >= 0)
			unlinkat(parent, entry->name, S_ISDIR(entry->mode) ? AT_REMOVEDIR : 0);
	}
	if (unpacking->created_root)
		rmdir(unpacking->directory);
}

static void unpacking_free(struct unpacking *unpacking)
{
	BUFFER_EACH (struct unpack_entry, entry, &unpacking->entries) {
		free(entry->path);
		free(entry->target);
	}
	buffer_free(&unpacking->entries);
	close_fd(&unpacking->root);
}

int export_to_directory(const char *store, json_t *request, const char *directory,
                        struct error *err)
{
	CLEANUP(unpacking_free)
	struct unpacking unpacking = { .directory = directory,
		                       .root = -1,
		                       .atomic_file = ATOMIC_FILE_INIT };
	struct reply_handlers handlers = { .row = add_entry,
		                           .streams = open_destination,
		                           .block = write_block,
		                           .context = &unpacking };
	int rc = request_make_interruptible(store, request, &handlers, NULL, err);
	if (rc == 0)
		rc = finish_export(&unpacking, err);
	if (rc < 0)
		remove_created(&unpacking);
	return rc;
}
