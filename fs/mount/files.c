/* Requests about open files and directories. FLUSH isn't served: it doesn't mean the last close,
 * and each error was already reported by the write that met it. The kernel handles file locks. */
#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"
#include "fs/tree/handle.h"

/* A read-only open with O_TRUNC is followed by a SETATTR, which gets its own check. */
static bool is_for_writing(const struct fuse_file_info *info)
{
	return (info->flags & O_ACCMODE) != O_RDONLY;
}

static int open_regular_file(fuse_req_t request, struct volume *volume, fuse_ino_t id,
                             struct fuse_file_info *info, struct error *err)
{
	struct mount *mount = mount_of(request);
	struct open_file *file = open_file_new(mount, id, info);
	if (!file)
		return error_oom(err);
	int rc = handle_open_for(volume, ino_of(id), is_for_writing(info),
	                         fuse_req_ctx(request)->pid, &file->handle, err);
	if (rc < 0) {
		open_file_close(mount, file);
		return rc;
	}
	/* An incomplete file may have cached pages whose write-back was refused, and logs grow
	 * without a request. */
	info->keep_cache =
		!handle_was_incomplete(file->handle) && volume_kind(volume) != VOLUME_LOGS;
	return 0;
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	if (is_virtual_node(id) && !is_for_writing(info)) {
		if (ino_of(id) == VIRTUAL_EVENTS)
			events_file_open(request, id, info);
		else
			virtual_file_reply(request, id, VIRTUAL_FILE_OPEN);
		return;
	}
	AUTO_VOLUME struct volume *volume = request_volume(request, id, is_for_writing(info));
	if (!volume)
		return;
	struct error err;
	int rc = open_regular_file(request, volume, id, info, &err);
	if (rc < 0)
		reply_status(request, rc, &err);
	else if (in_view(id))
		view_reply_open(request, id, info);
	else
		reply_open(request, info);
}

/* Closes the new file if the reply doesn't reach the kernel. */
static void reply_create(fuse_req_t request, struct volume *volume, const struct stat *stat,
                         const struct fuse_file_info *info)
{
	struct mount *mount = mount_of(request);
	struct fuse_entry_param entry = request_entry(request, volume, stat, false);
	if (fuse_reply_create(request, &entry, info) < 0) {
		open_file_close(mount, open_file_find(mount, info->fh));
		volume_forget(volume, stat->st_ino, 1);
	}
}

static void create_unnamed(fuse_req_t request, struct volume *volume, uint64_t directory,
                           const struct node_spec *spec, struct fuse_file_info *info)
{
	struct error err;
	struct stat stat;
	struct handle *handle = NULL;
	int rc = handle_make_unnamed(volume, directory, spec, &stat, &handle, &err);
	if (rc != 0) {
		reply_status(request, rc, &err);
		return;
	}
	struct open_file *file =
		open_file_new(mount_of(request), node_id(volume_id(volume), stat.st_ino), info);
	if (!file) {
		handle_close(handle);
		volume_forget(volume, stat.st_ino, 1);
		fuse_reply_err(request, ENOMEM);
		return;
	}
	file->handle = handle;
	info->keep_cache = true;
	reply_create(request, volume, &stat, info);
}

static void on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *info)
{
	AUTO_VOLUME struct volume *volume = request_volume(request, parent, true);
	if (!volume)
		return;
	struct node_spec spec = request_node_spec(request, volume, S_IFREG | (mode & ALLPERMS));
	if (strcmp(name, TMPFILE_NAME) == 0) {
		create_unnamed(request, volume, ino_of(parent), &spec, info);
		return;
	}
	struct error err;
	struct stat stat;
	int rc = volume_make(volume, ino_of(parent), name, &spec, &stat, &err);
	if (rc < 0) {
		reply_status(request, rc, &err);
		return;
	}
	rc = open_regular_file(request, volume, node_id(volume_id(volume), stat.st_ino), info,
	                       &err);
	if (rc == 0) {
		reply_create(request, volume, &stat, info);
		return;
	}
	/* Remove the file again. The kernel takes the name for free, and holds the directory's
	 * lock. */
	if (volume_remove(volume, ino_of(parent), name, false, spec.requester, NULL) == 0)
		volume_forget(volume, stat.st_ino, 1);
	reply_status(request, rc, &err);
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
	struct open_file *file = request_file(request, info);
	if (!file)
		return;
	if (ino_of(id) == VIRTUAL_EVENTS) {
		events_file_read(request, volume_of(id), (uint64_t)offset, size);
		return;
	}
	struct error err;
	AUTO_FREE char *bytes = malloc(size);
	int rc;
	if (!bytes)
		rc = error_oom(&err);
	else if (file->handle)
		rc = handle_read_until(file->handle, (uint64_t)offset, bytes, size, 0, &err);
	else if ((rc = (int)pread(file->virtual_file_fd, bytes, size, offset)) < 0)
		rc = error_set(&err, errno, "read a job's JSON file");
	if (rc >= 0)
		fuse_reply_buf(request, bytes, (size_t)rc);
	else if (rc == -EAGAIN && file->handle)
		remote_read_start(request, file->handle, (uint64_t)offset, size);
	else
		reply_status(request, rc, &err);
}

static void answer_write(void *argument, int result)
{
	AUTO_FREE struct change_reply *reply = argument;
	struct mount *mount = mount_of(reply->request);
	reply->result = result;
	reply_change(reply);
	mount_end_deferral(mount);
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
	struct handle *handle = request_handle(request, info);
	if (!handle)
		return;
	struct change_reply *reply = malloc(sizeof(*reply));
	if (!reply) {
		fuse_reply_err(request, ENOMEM);
		return;
	}
	*reply = (struct change_reply){ .request = request, .id = id, .is_count = true };
	mount_begin_deferral(mount_of(request));
	handle_write(handle, (uint64_t)offset, data, size,
	             (struct completion){ answer_write, reply });
}

static void on_fsync(fuse_req_t request, fuse_ino_t id, int only_data, struct fuse_file_info *info)
{
	struct open_file *file = request_file(request, info);
	if (!file)
		return;
	AUTO_VOLUME struct volume *volume = NULL;
	if (!is_virtual_node(id))
		volume = volume_get_cached(mount_of(request)->config.tree, volume_of(id));
	if (file->handle)
		handle_sync(file->handle, defer_status(request));
	else if (volume)
		volume_sync(volume, defer_status(request));
	else
		store_sync_then(mount_of(request)->config.store, defer_status(request));
}

static void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	struct open_file *file = request_file(request, info);
	if (!file)
		return;
	open_file_close(mount_of(request), file);
	fuse_reply_err(request, 0);
}

static void on_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	if (!is_virtual_node(id)) {
		AUTO_VOLUME struct volume *volume = request_volume(request, id, false);
		if (!volume)
			return;
		/* All readers share the kernel's cached listing, but in a writable volume each has
		 * its own cursor, and may be shown other names. */
		info->cache_readdir = info->keep_cache = volume_is_frozen(volume);
	}
	reply_open_bare(request, id, info);
}

struct volume_listing {
	struct readdir_reply *reply;
	struct volume *volume;
	bool frozen;
};

static bool add_entry(void *context, const char *name, const struct stat *stat, uint64_t position)
{
	const struct volume_listing *listing = context;
	struct fuse_entry_param entry =
		entry_of(mount_of(listing->reply->request), listing->volume, stat, listing->frozen);
	return readdir_reply_add(listing->reply, name, &entry, position);
}

/* The view's entries carry no attributes, since the kernel may not cache a running job's. */
static bool add_view_entry(void *context, const char *name, const struct stat *stat,
                           uint64_t position)
{
	const struct volume_listing *listing = context;
	struct fuse_entry_param entry = {
		.attr = { .st_ino = node_id(volume_id(listing->volume), stat->st_ino),
		          .st_mode = stat->st_mode },
	};
	return !view_includes(listing->volume, stat->st_mode) ||
	       readdir_reply_add(listing->reply, name, &entry, position);
}

static void list_directory(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *info, bool plus)
{
	struct open_file *file = request_file(request, info);
	if (!file)
		return;
	AUTO_VOLUME struct volume *volume =
		is_virtual_node(id) ? NULL : request_volume(request, id, false);
	if (!volume && !is_virtual_node(id))
		return;
	struct error err;
	AUTO_FREE char *bytes = malloc(size);
	struct readdir_reply reply = { request, plus, bytes, size, 0 };
	int rc;
	if (!bytes) {
		rc = error_oom(&err);
	} else if (!volume) {
		rc = virtual_dir_list(mount_of(request), id, (uint64_t)offset, &reply);
	} else {
		struct dir_cursor *cursor = &file->cursor;
		struct volume_listing listing = { &reply, volume, volume_is_frozen(volume) };
		cursor->after = (uint64_t)offset;
		cursor->counts_lookups = plus && !in_view(id);
		rc = volume_list(volume, ino_of(id), cursor,
		                 in_view(id) ? add_view_entry : add_entry, &listing, &err);
	}
	if (rc == 0)
		fuse_reply_buf(request, bytes, reply.used);
	else
		reply_status(request, rc, &err);
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
	list_directory(request, id, size, offset, info, false);
}

static void on_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *info)
{
	list_directory(request, id, size, offset, info, true);
}

void files_operations(struct fuse_lowlevel_ops *operations)
{
	operations->open = on_open;
	operations->create = on_create;
	operations->read = on_read;
	operations->write = on_write;
	operations->fsync = operations->fsyncdir = on_fsync;
	operations->release = operations->releasedir = on_release;
	operations->opendir = on_opendir;
	operations->readdir = on_readdir;
	operations->readdirplus = on_readdirplus;
}
