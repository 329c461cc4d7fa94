/* backup.c - `jobfs backup`: writing the daemon's copy of its store to a directory.
 *
 * jobs.db is what makes a directory a store, so it gets its name when all else is on the disk.
 */
#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "runner/api/control/protocol.h"
#include "runner/policy/schema.h"
#include "tools/jobfs/client/atomic_file.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"

#define INDEX "jobs.db"
#define PACKS "packs"
#define SETTINGS "config.yaml"
/* The settings are saved under another name, or the backup would mount itself where the original is
 * mounted. */
#define SAVED_SETTINGS SETTINGS ".saved"

struct backup_writer {
	const char *path;
	int root, packs;
	bool created_root;
	struct atomic_file index, pack;
	char *pack_name;       /* the final name of `pack` */
	struct buffer created; /* the files to remove after a failure, each with its NUL */
};

static int wrap_error(const struct backup_writer *backup, int rc, struct error *err)
{
	return rc < 0 ? error_wrap(err, rc, "can't back up to '%.800s'", backup->path) : 0;
}

/* Returns the canonical path of the directory, or of its parent if it doesn't exist yet. Returns
 * NULL with errno set on failure. */
static char *find_real_path(const char *path)
{
	char *real = realpath(path, NULL);
	if (real || errno != ENOENT)
		return real;
	AUTO_FREE char *copy = strdup(path);
	return copy ? realpath(dirname(copy), NULL) : NULL;
}

static int check_destination(const char *path, const char *store, const char *mount,
                             struct error *err)
{
	AUTO_FREE char *real = find_real_path(path);
	if (!real)
		return error_set(err, errno, "create");
	if (path_within(real, store) || path_within(real, mount))
		return error_msg(err, EINVAL, "it is inside the store or its mount");
	return 0;
}

static bool is_entry(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int check_empty(const char *path, struct error *err)
{
	DIR *dir = opendir(path);
	if (!dir)
		return error_set(err, errno, "list");
	const struct dirent *entry;
	while ((entry = readdir(dir)) && !is_entry(entry))
		continue;
	int rc = entry ? error_msg(err, ENOTEMPTY, "it is not empty: name a new directory") : 0;
	closedir(dir);
	return rc;
}

static int open_directories(struct backup_writer *backup, struct error *err)
{
	backup->created_root = mkdir(backup->path, STORE_MODE) == 0;
	if (!backup->created_root && errno != EEXIST)
		return error_set(err, errno, "create");
	int rc = check_empty(backup->path, err);
	if (rc < 0)
		return rc;
	backup->root = open(backup->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (backup->root >= 0 && mkdirat(backup->root, PACKS, 0700) == 0)
		backup->packs =
			openat(backup->root, PACKS, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return backup->packs < 0 ? error_set(err, errno, "create " PACKS) : 0;
}

/* Creates the backup's directories. The daemon sends the stream first, and only to a caller who may
 * make a backup. */
static int begin_backup(void *context, int pipes[3], struct error *err)
{
	struct backup_writer *backup = context;
	int rc = open_directories(backup, err);
	if (rc == 0)
		rc = atomic_file_create(&backup->index, backup->root, 0600, err);
	return wrap_error(backup, rc, err);
}

/* Commits a file. `path` is relative to the backup, and lies in the atomic file's directory. */
static int commit_file(struct backup_writer *backup, struct atomic_file *atomic_file,
                       const char *path, struct error *err)
{
	const char *slash = strrchr(path, '/');
	if (!buffer_reserve(&backup->created, strlen(path) + 1))
		return error_oom(err);
	int rc = atomic_file_commit(atomic_file, slash ? slash + 1 : path, true, err);
	if (rc == 0)
		buffer_add_string(&backup->created, path);
	return rc;
}

static int finish_pack(struct backup_writer *backup, struct error *err)
{
	AUTO_FREE char *name = TAKE(backup->pack_name);
	return name ? commit_file(backup, &backup->pack, name, err) : 0;
}

static int begin_file(void *context, const json_t *row, struct error *err)
{
	struct backup_writer *backup = context;
	const char *name = json_get_text_or_empty(row, "name");
	if (strcmp(name, INDEX) == 0)
		return 0;
	int rc = finish_pack(backup, err);
	if (rc == 0)
		rc = atomic_file_create(&backup->pack, backup->packs, 0600, err);
	if (rc < 0)
		return wrap_error(backup, rc, err);
	backup->pack_name = strdup(name);
	return backup->pack_name ? 0 : error_oom(err);
}

static int write_block(void *context, const struct reply_block *block, struct error *err)
{
	struct backup_writer *backup = context;
	struct atomic_file *atomic_file = block->file == 0 ? &backup->index : &backup->pack;
	return wrap_error(backup, atomic_file_receive(atomic_file, block, err), err);
}

static int save_settings(struct backup_writer *backup, const char *store, struct error *err)
{
	AUTO_BUFFER struct buffer path = { 0 }, text = { 0 };
	if (!buffer_printf(&path, "%s/" SETTINGS, store))
		return error_oom(err);
	int rc = io_read_file(AT_FDCWD, path.data, SCHEMA_BYTES_MAX, &text, err);
	if (rc < 0)
		return rc == -ENOENT ? 0 : rc;
	CLEANUP(atomic_file_discard) struct atomic_file atomic_file = ATOMIC_FILE_INIT;
	rc = atomic_file_create(&atomic_file, backup->root, 0600, err);
	if (rc < 0)
		return rc;
	rc = io_write_all(atomic_file.fd, text.data, text.size);
	return rc < 0 ? error_set(err, -rc, "write")
	              : commit_file(backup, &atomic_file, SAVED_SETTINGS, err);
}

static int finish_backup(struct backup_writer *backup, const char *store, struct error *err)
{
	int rc = finish_pack(backup, err) ?: save_settings(backup, store, err);
	if (rc < 0)
		return rc;
	if (fchmod(backup->root, STORE_MODE) < 0)
		return error_set(err, errno, "set its mode");
	rc = atomic_file_sync_directory(backup->root, PACKS, err);
	if (rc < 0)
		return rc;
	rc = atomic_file_sync_directory(backup->root, ".", err);
	if (rc < 0)
		return rc;
	rc = interrupt_check(err) ?: commit_file(backup, &backup->index, INDEX, err);
	if (rc < 0)
		return rc;
	rc = atomic_file_sync_directory(backup->root, ".", err);
	if (rc < 0 || !backup->created_root)
		return rc;
	return atomic_file_sync_directory(backup->root, "..", err);
}

static void remove_created(struct backup_writer *backup)
{
	atomic_file_discard(&backup->index);
	atomic_file_discard(&backup->pack);
	for (size_t at = 0; at < backup->created.size; at += strlen(backup->created.data + at) + 1)
		unlinkat(backup->root, backup->created.data + at, 0);
	if (backup->packs >= 0)
		unlinkat(backup->root, PACKS, AT_REMOVEDIR);
	if (backup->created_root)
		rmdir(backup->path);
}

static void backup_free(struct backup_writer *backup)
{
	close_fd(&backup->root);
	close_fd(&backup->packs);
	free(backup->pack_name);
	buffer_free(&backup->created);
}

static int back_up(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *status = NULL;
	int rc = request_make(call->store, json_pack("{s:s}", "op", "status"), NULL, &status, err);
	if (rc < 0)
		return rc;
	AUTO_FREE char *store = wire_to_bytes(json_object_get(status, "store"));
	AUTO_FREE char *mount = wire_to_bytes(json_object_get(status, "mount"));
	if (!store || !mount)
		return error_unexpected_reply(err);

	umask(0); /* the modes are a store's, whatever the caller prefers for other files */
	CLEANUP(backup_free)
	struct backup_writer backup = { call->operands[0], -1, -1, .index = ATOMIC_FILE_INIT,
		                        .pack = ATOMIC_FILE_INIT };
	struct reply_handlers handlers = {
		.row = begin_file, .streams = begin_backup, .block = write_block, .context = &backup
	};
	rc = wrap_error(&backup, check_destination(backup.path, store, mount, err), err);
	if (rc == 0)
		rc = request_make_interruptible(call->store, json_pack("{s:s}", "op", "backup"),
		                                &handlers, NULL, err);
	if (rc == 0)
		rc = wrap_error(&backup, finish_backup(&backup, store, err), err);
	if (rc < 0)
		remove_created(&backup);
	return rc;
}

const struct cli_command cmd_backup = {
	.name = "backup",
	.operands = "DIR",
	.summary = "Copy the store to a new directory, while jobs run",
	.min_operands = 1,
	.max_operands = 1,
	.run = back_up,
};
