/* The table of open files and directories. The kernel's handle for one is its number in the table,
 * which unlike an address can be checked, and means the same to another process.
 *
 * Every read and write looks up a number, so open_file_find() takes no lock. The table grows by
 * blocks that never move, and that last as long as the mount. Number 0 is never used. */
#include <fcntl.h>

#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"
#include "fs/tree/handle.h"

static struct open_file *slot_at(const struct open_file_table *table, uint64_t index)
{
	return &table->blocks[index / OPEN_FILES_PER_BLOCK][index % OPEN_FILES_PER_BLOCK];
}

struct open_file *open_file_find(struct mount *mount, uint64_t number)
{
	const struct open_file_table *table = &mount->open_files;
	if (number == 0 || number > table->size)
		return NULL;
	struct open_file *file = slot_at(table, number - 1);
	return file->is_open ? file : NULL;
}

struct open_file *request_file(fuse_req_t request, const struct fuse_file_info *info)
{
	struct open_file *file = open_file_find(mount_of(request), info->fh);
	if (!file)
		fuse_reply_err(request, EBADF);
	return file;
}

struct handle *request_handle(fuse_req_t request, const struct fuse_file_info *info)
{
	const struct open_file *file = open_file_find(mount_of(request), info->fh);
	if (file && file->handle)
		return file->handle;
	fuse_reply_err(request, EBADF);
	return NULL;
}

void open_files_init(struct mount *mount)
{
	list_init(&mount->open_files.open);
	list_init(&mount->open_files.closed);
	list_init(&mount->open_files.mappable);
}

/* Gives the slot that was closed last, or else a new one. NULL for no memory. */
static struct open_file *find_free_slot(struct open_file_table *table)
{
	if (!list_empty(&table->closed))
		return CONTAINER_OF(table->closed.prev, struct open_file, link);
	uint64_t index = table->size, block = index / OPEN_FILES_PER_BLOCK;
	if (block == OPEN_FILE_BLOCKS_MAX)
		return NULL;
	if (!table->blocks[block])
		table->blocks[block] = calloc(OPEN_FILES_PER_BLOCK, sizeof(struct open_file));
	if (!table->blocks[block])
		return NULL;
	struct open_file *file = slot_at(table, index);
	file->number = index + 1;
	list_init(&file->link);
	list_init(&file->mappable_link);
	table->size = index + 1;
	return file;
}

struct open_file *open_file_new(struct mount *mount, fuse_ino_t id, struct fuse_file_info *info)
{
	struct open_file_table *table = &mount->open_files;
	HOLD(&mount->lock);
	struct open_file *file = find_free_slot(table);
	if (!file)
		return NULL;
	file->id = id;
	file->writes = (info->flags & O_ACCMODE) != O_RDONLY;
	file->handle = NULL;
	file->cursor = (struct dir_cursor){ 0 };
	file->virtual_file_fd = -1;
	file->is_open = true;
	list_push(&table->open, &file->link);
	if ((info->flags & O_ACCMODE) == O_RDWR)
		list_push(&table->mappable, &file->mappable_link);
	if (in_view(id))
		map_add(&table->in_view, &file->view_link, id);
	info->fh = file->number;
	return file;
}

void open_file_close(struct mount *mount, struct open_file *file)
{
	if (!file)
		return;
	struct open_file_table *table = &mount->open_files;
	/* Another thread may take the slot as soon as the lock is released. */
	struct handle *handle = file->handle;
	AUTO_CLOSE int virtual_file_fd = file->virtual_file_fd;

	mutex_lock(&mount->lock);
	file->is_open = false;
	list_push(&table->closed, &file->link);
	list_remove(&file->mappable_link);
	if (in_view(file->id))
		map_remove(&table->in_view, &file->view_link);
	mutex_unlock(&mount->lock);
	handle_close(handle);
}

void open_files_free(struct mount *mount)
{
	struct open_file_table *table = &mount->open_files;
	LIST_EACH (link, &table->open)
		open_file_close(mount, CONTAINER_OF(link, struct open_file, link));
	map_free(&table->in_view);
	for (size_t i = 0; i < OPEN_FILE_BLOCKS_MAX && table->blocks[i]; i++)
		free(table->blocks[i]);
}

bool mount_has_writers(struct mount *mount)
{
	HOLD(&mount->lock);
	LIST_EACH (link, &mount->open_files.open)
		if (CONTAINER_OF(link, struct open_file, link)->writes)
			return true;
	return false;
}
