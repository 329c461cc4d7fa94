#include "fs/tree/freeze.h"

#include "fs/tree/internal.h"

static void freeze_node(struct volume *volume, struct node *node, struct buffer *out_changed)
{
	if (node->row.nlink > 0 && node_shown_mode(volume, node) != node->row.mode)
		buffer_append(out_changed, &node->row.ino, sizeof(node->row.ino));
	if (S_ISREG(node->row.mode) && node->file) {
		/* file_put() then frees a file that is kept only for its running hash. */
		node->file->refs++;
		file_put(node->file);
	} else {
		node_end_if_unused(volume, node);
	}
}

static struct file *first_unfinalized(struct volume *volume)
{
	HOLD(&volume->lock);
	if (list_empty(&volume->unfinalized))
		return NULL;
	struct file *file = CONTAINER_OF(volume->unfinalized.next, struct file, unfinalized_link);
	file->refs++;
	return file;
}

/* A file that can't be finalized stays `pending`, with the last content that could be sealed. */
static void abandon_file(struct file *file)
{
	HOLD(&file->volume->lock);
	file->volume->finalize_failed = true;
	node_set_incomplete(file->volume, file->node, true);
	list_remove(&file->unfinalized_link);
}

static int finalize_all(struct volume *volume, struct error *err)
{
	int result = 0;
	for (struct file *file; (file = first_unfinalized(volume));) {
		store_drain(volume->tree->store);
		int rc = file_flush_step(file, result == 0 ? err : NULL);
		if (rc < 0)
			abandon_file(file);
		result = result ?: rc;
		file_release(file);
	}
	return result;
}

int volume_freeze(struct volume *volume, struct buffer *out_changed, struct error *err)
{
	mutex_lock(&volume->lock);
	volume->frozen = true;
	LIST_EACH (link, &volume->writers) {
		struct handle *handle = CONTAINER_OF(link, struct handle, writer_link);
		node_set_incomplete(volume, handle->file->node, true);
		writer_remove(handle);
	}
	for (struct node *node = node_walk(volume, NULL), *next; node; node = next) {
		next = node_walk(volume, node);
		freeze_node(volume, node, out_changed);
	}
	assert(volume->partial || quota_totals_match_nodes(volume)); /* Invariant 4. */
	mutex_unlock(&volume->lock);
	return finalize_all(volume, err);
}

static int recover_node(struct volume *volume, struct node *node, struct error *err)
{
	if (node->row.state == FILE_FINALIZED)
		return 0;
	struct file *file;
	int rc = file_get(volume, node, &file, err);
	if (rc < 0)
		return rc;
	if (node->row.state == FILE_WRITING)
		node_set_incomplete(volume, node, true);
	if (file_load(file, NULL) == 0) /* The stored size may be newer than the blob. */
		file_note_content(file, false);
	file_update_state(file);
	file_put(file);
	return 0;
}

static void ignore_entry(struct volume *volume, struct dir_entry *entry, size_t path_size,
                         void *unused)
{
}

/* The stored totals include files that were unlinked and open, so count again. */
static int load_for_recovery(struct volume *volume, struct error *err)
{
	HOLD(&volume->lock);
	struct node *root;
	int rc = directory_get(volume, ROOT_INO, &root, err);
	if (rc < 0)
		return rc;
	rc = directory_walk(volume, root, ignore_entry, NULL, err);
	if (rc < 0)
		return rc;
	volume->row.bytes = volume->row.files = volume->row.file_names =
		volume->row.incomplete_names = 0;
	volume->change_queue.everything = !volume_kind_is_root_layer(volume->row.kind);
	volume->drop_unlinked = true;
	volume_mark_changed(volume);
	for (struct node *node = node_walk(volume, NULL); node && rc == 0;
	     node = node_walk(volume, node)) {
		quota_add_node(volume, node);
		rc = recover_node(volume, node, err);
	}
	return rc;
}

int volume_recover(struct volume *volume, struct error *err)
{
	int rc = load_for_recovery(volume, err);
	return rc < 0 || volume->row.kind == VOLUME_SPACE ? rc : finalize_all(volume, err);
}

static int load_unfinalized(struct volume *volume, struct error *err)
{
	AUTO_BUFFER struct buffer inos = { 0 };
	int rc = inode_rows_unfinalized(volume->tree->store, volume->row.id, &inos, err);
	if (rc < 0)
		return rc;
	HOLD(&volume->lock);
	BUFFER_EACH (uint64_t, ino, &inos) {
		struct node *node = NULL;
		rc = node_get(volume, *ino, &node, err) ?: recover_node(volume, node, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

int volume_recover_files(struct volume *volume, struct error *err)
{
	return load_unfinalized(volume, err) ?: finalize_all(volume, err);
}

static int take_unfinalized(struct volume *volume, bool only_unsealed, struct buffer *out_files,
                            struct error *err)
{
	HOLD(&volume->lock);
	LIST_EACH (link, &volume->unfinalized) {
		struct file *file = CONTAINER_OF(link, struct file, unfinalized_link);
		if ((file->unsealed || !only_unsealed) &&
		    buffer_append(out_files, &file, sizeof(struct file *)))
			file->refs++;
	}
	return out_files->failed ? error_oom(err) : 0;
}

static bool needs_hash(struct file *file)
{
	HOLD(&file->volume->lock);
	return file->node->row.state == FILE_CLOSED && file->node->row.nlink > 0;
}

static int seal_files(struct volume *volume, bool hash, struct error *err)
{
	AUTO_BUFFER struct buffer files = { 0 };
	int result = take_unfinalized(volume, !hash, &files, err);
	BUFFER_EACH (struct file *, file, &files) {
		store_drain(volume->tree->store);
		int rc = file_seal(*file, result == 0 ? err : NULL);
		while (rc == 0 && hash && needs_hash(*file)) {
			store_drain(volume->tree->store);
			rc = file_flush_step(*file, result == 0 ? err : NULL);
		}
		result = result ?: rc;
		file_release(*file);
	}
	return result;
}

int volume_seal(struct volume *volume, struct error *err)
{
	return seal_files(volume, false, err);
}

int volume_finalize_files(struct volume *volume, struct error *err)
{
	return seal_files(volume, true, err);
}
