/* Calls on a range of an open file that move no bytes: allocate, punch, seek and copy. */
#include <fcntl.h>

#include "fs/store/content/content.h"
#include "fs/tree/handle.h"
#include "fs/tree/internal.h"

/* Stages the file's buffer. The operation that follows would do so anyway, but with the volume
 * locked. */
static int load_and_flush(struct file *file, struct error *err)
{
	ASSERT_HELD(&file->lock);
	int rc = file_load(file, err) ?: content_flush_chunks(file->content, true, err);
	HOLD(&file->volume->lock);
	file_note_staged(file);
	if (file->content)
		file_note_content(file, false);
	return rc;
}

static int allocate(struct handle *handle, int mode, uint64_t offset, uint64_t size,
                    struct error *err)
{
	struct file *file = handle->file;
	struct volume *volume = file->volume;
	bool zeroes = mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE);
	HOLD(&volume->lock);
	int rc = volume_check_writable(volume, err);
	if (rc == 0 && !(mode & FALLOC_FL_PUNCH_HOLE))
		rc = quota_admit_bytes(volume, file->node, offset + size, 0, err);
	bool grows = !(mode & FALLOC_FL_KEEP_SIZE) && offset + size > content_size(file->content);
	if (rc < 0 || !(zeroes || grows))
		return rc;
	if (zeroes)
		rc = content_punch(file->content, offset, size, err);
	if (rc == 0 && grows)
		rc = content_truncate(file->content, offset + size, err);
	writer_note_write(handle);
	file_note_content(file, true);
	return rc;
}

int handle_allocate(struct handle *handle, int mode, uint64_t offset, uint64_t size,
                    struct error *err)
{
	struct file *file = handle->file;
	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		return error_set(err, EOPNOTSUPP, "fallocate");
	quota_wait_for_releases(file->volume, size);
	HOLD_FAIR(&file->lock);
	int rc = mode & ~FALLOC_FL_KEEP_SIZE ? load_and_flush(file, err) : file_load(file, err);
	return rc ?: allocate(handle, mode, offset, size, err);
}

int handle_seek(struct handle *handle, uint64_t offset, bool hole, uint64_t *out_offset,
                struct error *err)
{
	struct file *file = handle->file;
	HOLD_FAIR(&file->lock);
	int rc = load_and_flush(file, err);
	return rc ?: content_seek(file->content, offset, hole, out_offset, err);
}

bool handle_may_hide_pages(struct handle *handle)
{
	HOLD(&handle->file->volume->lock);
	const struct file *file = handle->file;
	return file->writers > 0 &&
	       (file->buffered > 0 || file->node->row.allocated < file->node->row.size);
}

static int get_range(struct file *file, uint64_t offset, uint64_t size,
                     struct shared_range **out_range, struct error *err)
{
	HOLD_FAIR(&file->lock);
	int rc = load_and_flush(file, err);
	return rc ?: content_get_range(file->content, offset, size, out_range, err);
}

static int put_range(struct handle *handle, uint64_t offset, struct shared_range *shared_range,
                     struct error *err)
{
	struct file *file = handle->file;
	struct volume *volume = file->volume;
	uint64_t size = shared_range_size(shared_range),
		 list_bytes = shared_range_list_bytes(shared_range);
	quota_wait_for_releases(volume, size);
	HOLD_FAIR(&file->lock);
	int rc = load_and_flush(file, err);
	if (rc < 0)
		return rc;
	HOLD(&volume->lock);
	rc = volume_check_writable(volume, err);
	if (rc < 0)
		return rc;
	rc = quota_admit_bytes(volume, file->node, offset + size, list_bytes, err);
	if (rc < 0)
		return rc;
	rc = content_put_range(file->content, offset, shared_range, err);
	if (rc == -EXDEV)
		return rc;
	volume->backlog += list_bytes;
	volume->bytes_written += rc == 0 ? size : 0;
	writer_note_write(handle);
	file_note_content(file, true);
	if (rc < 0)
		node_set_incomplete(volume, file->node, true);
	return rc ?: (int)size;
}

/* One file is locked at a time, so two copies in opposite directions can't wait for each other. */
int handle_copy(struct handle *from, uint64_t from_offset, struct handle *to, uint64_t to_offset,
                uint64_t size, struct error *err)
{
	struct shared_range *shared_range = NULL;
	int rc = get_range(from->file, from_offset, size, &shared_range, err);
	if (rc == 0 && shared_range_size(shared_range) > 0)
		rc = put_range(to, to_offset, shared_range, err);
	shared_range_free(shared_range);
	return rc;
}
