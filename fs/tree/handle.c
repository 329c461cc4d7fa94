#include "fs/tree/handle.h"

#include "fs/base/cleanup.h"
#include "fs/base/log.h"
#include "fs/store/content/content.h"
#include "fs/tree/internal.h"

static void count_handle(struct file *file, int step)
{
	quota_subtract_node(file->volume, file->node);
	file->handles += (size_t)step;
	quota_add_node(file->volume, file->node);
}

int handle_open(struct volume *volume, uint64_t ino, bool writes, struct handle **out_handle,
                struct error *err)
{
	return handle_open_for(volume, ino, writes, 0, out_handle, err);
}

static int check_can_open(const struct volume *volume, bool writes, struct error *err)
{
	if (volume->handles >= HANDLES_MAX)
		return error_msg(err, ENFILE, "the job has %d files open", HANDLES_MAX);
	return writes ? volume_check_writable(volume, err) : 0;
}

static int open_node(struct volume *volume, struct node *node, bool writes, pid_t pid,
                     struct handle **out_handle, struct error *err)
{
	AUTO_FREE struct handle *handle = calloc(1, sizeof(*handle));
	if (!handle)
		return error_oom(err);
	int rc = file_get(volume, node, &handle->file, err);
	if (rc != 0)
		return rc;

	volume_ref(volume);
	volume->handles++;
	count_handle(handle->file, 1);
	handle->writes = writes;
	handle->was_incomplete = node->row.incomplete;
	list_init(&handle->writer_link);
	if (writes)
		writer_add(handle, pid);
	*out_handle = TAKE(handle);
	return 0;
}

int handle_open_for(struct volume *volume, uint64_t ino, bool writes, pid_t pid,
                    struct handle **out_handle, struct error *err)
{
	HOLD(&volume->lock);
	struct node *node;
	int rc = check_can_open(volume, writes, err) ?: node_get(volume, ino, &node, err);
	return rc ?: open_node(volume, node, writes, pid, out_handle, err);
}

int handle_make_unnamed(struct volume *volume, uint64_t directory, const struct node_spec *spec,
                        struct stat *out_stat, struct handle **out_handle, struct error *err)
{
	quota_wait_for_releases(volume, 0);
	HOLD(&volume->lock);
	struct node *parent, *node;
	int rc =
		check_can_open(volume, true, err) ?: directory_get(volume, directory, &parent, err);
	if (rc != 0)
		return rc;
	rc = quota_admit_names(volume, 1, 0, err)
	             ?: quota_admit_to_store(volume, quota_row_cost(quota_name_cost(parent, "")),
	                                     err);
	rc = rc ?: name_make_node(volume, parent, spec, &node, err);
	if (rc != 0)
		return rc;
	node->is_linkable = true;
	node_set_links(volume, node, 0);
	rc = open_node(volume, node, true, spec->requester.pid, out_handle, err);
	if (rc != 0) {
		node_end_if_unused(volume, node);
		return rc;
	}
	node->lookups++;
	node_stat(volume, node, out_stat);
	return 0;
}

void handle_close(struct handle *handle)
{
	if (!handle)
		return;
	struct file *file = handle->file;
	AUTO_VOLUME struct volume *volume = file->volume;
	HOLD(&volume->lock);
	if (!list_empty(&handle->writer_link)) /* Freezing has already removed every writer. */
		writer_remove(handle);
	volume->handles--;
	count_handle(file, -1);
	file_put(file);
	free(handle);
}

bool handle_was_incomplete(const struct handle *handle)
{
	return handle->was_incomplete;
}

static int read_local(struct file *file, uint64_t offset, void *out, size_t size,
                      struct fetch_set *fetch_set, struct error *err)
{
	HOLD_FAIR(&file->lock);
	int rc = file_load(file, err);
	return rc ?: content_read_local(file->content, offset, out, size, fetch_set, err);
}

/* The file isn't locked during a fetch, so others can read its local parts. */
int handle_read_until(struct handle *handle, uint64_t offset, void *out, size_t size,
                      int64_t deadline, struct error *err)
{
	struct store *store = handle->file->volume->tree->store;
	AUTO_FETCH_SET struct fetch_set fetch_set = { 0 };
	for (;;) {
		int rc = read_local(handle->file, offset, out, size, &fetch_set, err);
		if (rc != -EAGAIN || deadline == 0)
			return rc;
		rc = fetch_set_fetch(store, &fetch_set, deadline, err);
		if (rc != 0)
			return rc;
	}
}

int handle_read(struct handle *handle, uint64_t offset, void *out, size_t size, struct error *err)
{
	return handle_read_until(handle, offset, out, size, clock_steady() + FETCH_TIMEOUT, err);
}

/* How much of a file's buffer to cut into chunks after a write. */
enum after_write {
	FLUSH_NONE,
	FLUSH_CHUNKS,
	FLUSH_ALL
};

/* Returns an enum after_write, or an error. Unless the result is FLUSH_NONE or an error, it takes
 * references to the file and its volume, since the handle may be closed as soon as the write has
 * completed. */
static int accept_write(struct handle *handle, uint64_t offset, const void *data, size_t size)
{
	ASSERT_HELD(&handle->file->lock);
	struct file *file = handle->file;
	struct volume *volume = file->volume;
	int rc = file_load(file, NULL);
	/* A flush is still needed only if the last one failed. The buffer mustn't grow without
	 * end. */
	if (rc == 0 && content_needs_flush(file->content))
		rc = content_flush_chunks(file->content, false, NULL);

	HOLD(&volume->lock);
	if (volume->frozen)
		return -EROFS;
	if (rc == 0)
		rc = quota_admit_bytes(volume, file->node, offset + size, size, NULL);
	if (rc == 0)
		rc = content_write(file->content, offset, data, size, NULL);
	if (rc < 0) {
		node_set_incomplete(volume, file->node, true);
		return rc;
	}
	volume->bytes_written += size;
	writer_note_write(handle);
	file_note_content(file, true);

	bool has_pressure = volume_has_memory_pressure(volume, true);
	if (!has_pressure && !content_needs_flush(file->content))
		return FLUSH_NONE;
	file->refs++;
	volume_ref(volume);
	return has_pressure ? FLUSH_ALL : FLUSH_CHUNKS;
}

static void flush_buffer(struct file *file, bool all)
{
	struct error err;
	if (content_flush_chunks(file->content, all, &err) < 0)
		log_line("store written bytes: %s", err.text);
	HOLD(&file->volume->lock);
	file_note_content(file, false);
}

void handle_write(struct handle *handle, uint64_t offset, const void *data, size_t size,
                  struct completion then)
{
	struct file *file = handle->file;
	struct store *store = file->volume->tree->store;
	quota_wait_for_releases(file->volume, size);

	fair_lock(&file->lock);
	int rc = accept_write(handle, offset, data, size);
	if (rc <= FLUSH_NONE) {
		mutex_unlock(&file->lock);
		then.call(then.argument, rc < 0 ? rc : (int)size);
		return;
	}

	/* Only a write that adds to the queue for the disk is held back, so a job that writes
	 * little doesn't feel one that writes much. */
	bool held_back = store_congested(store);
	if (!held_back)
		then.call(then.argument, (int)size);
	flush_buffer(file, rc == FLUSH_ALL);
	mutex_unlock(&file->lock);

	AUTO_VOLUME struct volume *volume = file->volume;
	file_release(file);
	if (held_back)
		store_drain_then(store, then, (int)size);
}

int handle_seal(struct handle *handle, struct error *err)
{
	return file_seal(handle->file, err);
}

/* Returns 1 if the file has yet to be hashed. */
static int wait_for_last_close(struct file *file, int64_t deadline, struct error *err)
{
	struct volume *volume = file->volume;
	HOLD(&volume->lock);
	while (file->writers > 0)
		if (!cond_wait_until(&volume->writer_left, &volume->lock, deadline))
			return error_msg(err, ETIMEDOUT, "it is still open for writing");
	return file->node->row.state != FILE_FINALIZED;
}

int handle_finalize(struct handle *handle, int64_t deadline, struct error *err)
{
	struct file *file = handle->file;
	int rc = 0;
	while (rc == 0 && (rc = wait_for_last_close(file, deadline, err)) > 0) {
		store_drain(file->volume->tree->store);
		rc = file_flush_step(file, err);
	}
	return rc;
}

int handle_link(struct handle *handle, uint64_t directory, const char *name, struct error *err)
{
	struct volume *volume = handle->file->volume;
	struct node *node = handle->file->node, *parent;
	struct dir_entry *existing;
	HOLD(&volume->lock);
	int rc = name_find(volume, (struct dir_name){ directory, name }, &parent, &existing, err);
	if (rc < 0)
		return rc;
	if (existing || node->row.nlink > 0)
		return error_set(err, EEXIST, "link '%s'", name);
	int64_t cost = (int64_t)quota_name_cost(parent, name);
	rc = volume_check_writable(volume, err)
	             ?: name_check_path(name_path_size(parent, name), err);
	rc = rc ?: quota_admit_names(volume, 0, cost, err);
	if (rc < 0)
		return rc;
	struct dir_entry *entry = entry_new(parent, name);
	if (!entry)
		return error_oom(err);
	entry->in_change_queue = true; /* So that it is never queued. */
	node->row.parent = directory;
	/* The file is complete, but was marked incomplete if the memory limit killed any process
	 * meanwhile. */
	node_set_incomplete(volume, node, false);
	node_set_links(volume, node, 1);
	name_add(volume, entry, node, 0);
	return 0;
}

struct pending_sync {
	struct volume *volume;
	struct completion then;
};

static void note_failed_sync(struct volume *volume, const struct error *why)
{
	HOLD(&volume->lock);
	quota_note_store_error(volume, why);
}

static void end_sync(void *argument, int result)
{
	AUTO_FREE struct pending_sync *sync = argument;
	AUTO_VOLUME struct volume *volume = sync->volume;
	struct error why;
	if (result < 0) {
		if (store_fault(volume->tree->store, &why) == 0) /* The fault has cleared since. */
			error_describe(&why, -result, true, "the store couldn't be written");
		note_failed_sync(volume, &why);
	}
	sync->then.call(sync->then.argument, result);
}

void volume_sync(struct volume *volume, struct completion then)
{
	struct pending_sync *sync = malloc(sizeof(*sync));
	if (!sync) {
		then.call(then.argument, -ENOMEM);
		return;
	}
	*sync = (struct pending_sync){ volume_ref(volume), then };
	store_sync_then(volume->tree->store, (struct completion){ end_sync, sync });
}

void handle_sync(struct handle *handle, struct completion then)
{
	struct error err;
	int rc = file_seal(handle->file, &err);
	if (rc == 0) {
		volume_sync(handle->file->volume, then);
		return;
	}
	log_line("sync a file: %s", err.text);
	note_failed_sync(handle->file->volume, &err);
	then.call(then.argument, rc);
}
