/* A regular file in use, on its way from written to sealed to finalized. */
#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/store/content/content.h"
#include "fs/tree/internal.h"

/* With the 200 ms for which a commit gathers changes, this leaves the disk 200 ms of the second
 * within which a write to an open file is durable. */
#define SEAL_OPEN_AFTER (600 * MILLISECOND)
/* This delay saves the work for a file that is opened again or removed at once. */
#define FINALIZE_CLOSED_AFTER (20 * MILLISECOND)
/* From this size on, a closed file keeps its running hash in memory, for an append. */
#define KEEP_HASH_FROM MIB

/* How much all files may hold in memory, and how much those of one volume may. */
#define BUFFERED_MAX (64 * MIB)
#define SHARE_MAX (32 * MIB)

int file_get(struct volume *volume, struct node *node, struct file **out_file, struct error *err)
{
	ASSERT_HELD(&volume->lock);
	if (!S_ISREG(node->row.mode))
		return error_set(err, S_ISDIR(node->row.mode) ? EISDIR : EINVAL, "open");
	if (volume->discarded)
		return error_msg(err, ENOENT, "it was removed");
	if (!node->file) {
		struct file *file = calloc(1, sizeof(*file));
		if (!file)
			return error_oom(err);
		file->volume = volume;
		file->node = node;
		file->hashed = node->row.state == FILE_FINALIZED;
		list_init(&file->unfinalized_link);
		node->file = file;
	}
	node->file->refs++;
	*out_file = node->file;
	return 0;
}

int file_acquire(struct volume *volume, uint64_t ino, struct file **out_file, struct error *err)
{
	HOLD(&volume->lock);
	struct node *node;
	int rc = node_get(volume, ino, &node, err);
	return rc < 0 ? rc : file_get(volume, node, out_file, err);
}

static void set_buffered(struct file *file, size_t bytes)
{
	struct volume *volume = file->volume;
	size_t before = volume->buffered;
	volume->buffered += bytes - file->buffered;
	volume->tree->buffered += bytes - file->buffered;
	volume->tree->buffering += (size_t)((volume->buffered > 0) - (before > 0));
	file->buffered = bytes;
}

bool volume_has_memory_pressure(const struct volume *volume, bool hard)
{
	ASSERT_HELD(&volume->lock);
	size_t volumes = volume->tree->buffering;
	size_t share = MIN(SHARE_MAX, BUFFERED_MAX / MAX(volumes, 1));
	if (!hard)
		return volume->buffered > SHARE_MAX / 2;
	return volume->buffered > SHARE_MAX ||
	       (volume->buffered > share && volume->tree->buffered > BUFFERED_MAX);
}

void file_note_staged(struct file *file)
{
	ASSERT_HELD(&file->volume->lock);
	file->volume->backlog += file->buffered;
}

void file_free(struct file *file)
{
	set_buffered(file, 0);
	list_remove(&file->unfinalized_link);
	content_close(file->content);
	blob_unpin_all(file->volume->tree->store, &file->pins);
	file->node->file = NULL;
	free(file);
}

void file_put(struct file *file)
{
	ASSERT_HELD(&file->volume->lock);
	struct volume *volume = file->volume;
	struct node *node = file->node;
	/* Invariant 3. */
	assert(!file->unsealed || !list_empty(&file->unfinalized_link) || volume->finalize_failed);
	if (--file->refs > 0)
		return;
	bool keeps_hash = file->written && node->row.size >= KEEP_HASH_FROM && !volume->frozen;
	if (list_empty(&file->unfinalized_link) && !keeps_hash)
		file_free(file);
	node_end_if_unused(volume, node);
}

void file_release(struct file *file)
{
	HOLD(&file->volume->lock);
	file_put(file);
}

/* A deadline only ever moves closer, so a file that keeps changing is still sealed in time. */
static void schedule(struct file *file, int64_t delay)
{
	int64_t due = clock_steady() + delay;
	if (list_empty(&file->unfinalized_link)) {
		list_push(&file->volume->unfinalized, &file->unfinalized_link);
		flusher_watch(file->volume);
		file->due = due;
	}
	file->due = MIN(file->due, due);
}

static enum file_state current_state(const struct file *file)
{
	if (file->writers > 0 || file->unsealed)
		return FILE_WRITING;
	return file->hashed ? FILE_FINALIZED : FILE_CLOSED;
}

void file_update_state(struct file *file)
{
	ASSERT_HELD(&file->volume->lock);
	struct node *node = file->node;
	enum file_state state = current_state(file);
	if (state != node->row.state) {
		node->row.state = state;
		node_mark_dirty(file->volume, node);
		change_queue_add_node(file->volume, node);
	}
	/* A closed file waits about as long as hashing it takes, which an edit would waste. */
	if (file->unsealed)
		schedule(file, file->writers > 0 ? SEAL_OPEN_AFTER : FINALIZE_CLOSED_AFTER);
	else if (state == FILE_CLOSED)
		schedule(file, MIN(SECOND, (int64_t)node->row.size));
	else
		list_remove(&file->unfinalized_link);
}

int file_load(struct file *file, struct error *err)
{
	if (file->content)
		return 0;
	struct volume *volume = file->volume;
	return content_open(volume->tree->store, volume->row.tenant, file->node->row.blob,
	                    &file->content, err);
}

void file_note_content(struct file *file, bool modified)
{
	ASSERT_HELD(&file->volume->lock);
	struct volume *volume = file->volume;
	struct node *node = file->node;
	quota_subtract_node(volume, node);
	node->row.size = content_size(file->content);
	quota_add_node(volume, node);
	node->row.allocated = content_allocated(file->content);
	set_buffered(file, content_buffered(file->content));
	if (modified) {
		file->unsealed = file->written = true;
		node->row.author = file->command ? command_id(volume, file->command) : 0;
		attribution_set_content(volume, node, file->command);
		node_touch(volume, node, true);
		file_update_state(file);
	}
}

static void set_blob(struct file *file, struct seal_result *sealed)
{
	ASSERT_HELD(&file->lock); /* Invariant 2. */
	struct volume *volume = file->volume;
	HOLD(&volume->lock);
	struct node *node = file->node;
	if (sealed->blob != node->row.blob)
		history_charge_blob(volume, node);
	node->row.blob = sealed->blob;
	file->hashed = sealed->hashed;
	file->unsealed = false;
	pins_move(&volume->pins, &sealed->pins);
	file_note_content(file, false);
	history_note_blob(node);
	node_mark_dirty(volume, node);
	change_queue_add_node(volume, node);
	list_remove(&file->unfinalized_link);
	file_update_state(file);
}

/* Seals the file if it has changed. With `may_hash`, it also goes on hashing a closed file that
 * hasn't. */
static int seal_or_hash(struct file *file, bool may_hash, struct error *err)
{
	HOLD_FAIR(&file->lock);
	mutex_lock(&file->volume->lock);
	bool unsealed = file->unsealed, closed = file->writers == 0;
	mutex_unlock(&file->volume->lock);
	if (!unsealed && !(may_hash && closed && !file->hashed))
		return 0;

	int rc = file_load(file, err);
	if (rc == 0 && closed)
		rc = content_finalize_step(file->content, err);
	if (rc < 0 || (rc > 0 && !unsealed))
		return MIN(rc, 0);
	struct seal_result sealed;
	rc = content_seal(file->content, closed, &sealed, err);
	if (rc == 0)
		set_blob(file, &sealed);
	return rc;
}

int file_seal(struct file *file, struct error *err)
{
	return seal_or_hash(file, false, err);
}

int file_flush_step(struct file *file, struct error *err)
{
	return seal_or_hash(file, true, err);
}

int file_resize(struct file *file, uint64_t size, pid_t pid, struct error *err)
{
	struct volume *volume = file->volume;
	struct node *node = file->node;
	HOLD_FAIR(&file->lock);
	int rc = file_load(file, err);
	if (rc < 0)
		return rc;
	HOLD(&volume->lock);
	rc = volume_check_writable(volume, err) ?: quota_admit_bytes(volume, node, size, 0, err);
	if (rc < 0)
		return rc;
	rc = content_truncate(file->content, size, err);
	if (rc < 0)
		return rc;
	file->command = volume_command_of(volume, pid);
	/* An empty file has nothing left of an interrupted write. */
	if (size == 0 && !volume_is_interrupted(volume, file->command)) {
		volume_forget_recorded(volume, node->row.ino);
		node_set_incomplete(volume, node, false);
	}
	file_note_content(file, true);
	return 0;
}
