/* What a command replaces is charged to the checkpoint before the command, since those bytes are
 * freed once that checkpoint and all older ones are gone. What the job started with is charged to
 * checkpoint 0 instead. That one can then outlast the others, as the base of a patch of the whole
 * job. */
#include "fs/tree/history.h"

#include <stdlib.h>

#include "fs/base/cleanup.h"
#include "fs/store/content/content.h"
#include "fs/store/tables/history_rows.h"
#include "fs/tree/internal.h"

/* About the size of the rows of an inode, and of the rows of a run of bytes between two holes. */
enum {
	ROW_BYTES = 128,
	RUN_BYTES = 192
};

struct kept_checkpoint {
	uint32_t number;
	int64_t volume;
	uint64_t bytes;
	/* Bytes that the job started with and that this checkpoint is the last to show. They are
	 * added to `bytes` once checkpoint 0 is dropped. */
	uint64_t original_bytes;
};

struct history {
	struct volume *volume;
	uint64_t max_bytes;
	struct kept_checkpoint original; /* Checkpoint 0. Its volume is 0 if there is none. */
	struct buffer later;             /* The other checkpoints, oldest first. */
	uint64_t later_bytes;
};

static void charge_replaced(struct volume *volume, uint64_t bytes, uint32_t since)
{
	struct replaced_bytes *replaced = &volume->replaced;
	if (since <= replaced->original_epoch)
		replaced->original_bytes += bytes;
	else
		replaced->bytes += bytes;
}

void history_charge_bytes(struct volume *volume, uint64_t bytes)
{
	ASSERT_HELD(&volume->lock);
	volume->replaced.bytes += bytes;
}

void history_charge_row(struct volume *volume, struct node *node)
{
	ASSERT_HELD(&volume->lock);
	const struct inode_row *row = &node->row;
	if (node->row_epoch != volume->row.epoch && row->ino < volume->row.first_id)
		charge_replaced(volume,
		                ROW_BYTES + row->xattrs_size + (row->target ? row->size : 0),
		                node->row_epoch);
	node->row_epoch = (uint32_t)volume->row.epoch;
}

/* A run has at least a byte, and a hole after it. */
void history_note_blob(struct node *node)
{
	const struct inode_row *row = &node->row;
	uint64_t holes = row->size - MIN(row->size, row->allocated);
	uint64_t runs = MIN(row->allocated, holes / HOLE_MIN);
	node->blob_bytes = row->blob ? row->allocated + runs * RUN_BYTES : 0;
}

void history_charge_blob(struct volume *volume, struct node *node)
{
	ASSERT_HELD(&volume->lock);
	if (node->blob_epoch != volume->row.epoch && node->row.ino < volume->row.first_id)
		charge_replaced(volume, node->blob_bytes, node->blob_epoch);
	node->blob_epoch = (uint32_t)volume->row.epoch;
}

struct history *history_new(struct volume *artifacts, uint64_t max_bytes)
{
	struct history *history = calloc(1, sizeof(*history));
	if (history)
		*history = (struct history){ artifacts, max_bytes };
	return history;
}

void history_free(struct history *history)
{
	if (history)
		buffer_free(&history->later);
	free(history);
}

static size_t later_count(const struct history *history)
{
	return BUFFER_COUNT(&history->later, struct kept_checkpoint);
}

static void update_total(struct history *history)
{
	uint64_t total = history->original.bytes + history->later_bytes;
	if (total != history->volume->row.history_bytes)
		volume_mark_changed(history->volume);
	history->volume->row.history_bytes = total;
}

static void charge_checkpoints(struct history *history)
{
	ASSERT_HELD(&history->volume->lock);
	struct replaced_bytes *replaced = &history->volume->replaced;
	size_t count = later_count(history);
	history->original.bytes += replaced->original_bytes;
	if (count > 0) {
		struct kept_checkpoint *newest =
			BUFFER_ITEMS(&history->later, struct kept_checkpoint) + count - 1;
		newest->bytes += replaced->bytes;
		newest->original_bytes += replaced->original_bytes;
		history->later_bytes += replaced->bytes;
	} else if (history->original.volume) {
		history->original.bytes += replaced->bytes;
	}
	replaced->bytes = replaced->original_bytes = 0;
	update_total(history);
}

/* The kernel may forget a removed file only later. Such a file is still dropped from the epoch that
 * ends, and restore_unlinked_rows() adds it to the next as if it were new. */
static void drop_unlinked_rows(struct volume *volume)
{
	LIST_EACH (link, &volume->unlinked_nodes) {
		struct node *node = CONTAINER_OF(link, struct node, unlinked_link);
		history_charge_blob(volume, node);
		inode_row_drop(&volume->taken, &volume->row, node->row.ino);
	}
}

static void restore_unlinked_rows(struct volume *volume)
{
	LIST_EACH (link, &volume->unlinked_nodes) {
		struct node *node = CONTAINER_OF(link, struct node, unlinked_link);
		node->row_epoch = node->blob_epoch = (uint32_t)volume->row.epoch;
		node_mark_dirty(volume, node);
	}
}

static int end_epoch(struct history *history, uint32_t number, int64_t id,
                     struct command_changes *out_changes, struct error *err)
{
	struct volume *volume = history->volume;
	HOLD(&volume->publish_lock);
	HOLD(&volume->lock);
	int rc = out_changes ? attribution_end_command(volume, number, out_changes, err) : 0;
	if (rc < 0)
		return rc;
	attribution_note_checkpoint(volume, number);
	volume_take_rows(volume, &volume->taken);
	drop_unlinked_rows(volume);
	charge_checkpoints(history);
	struct volume_row frozen_volume = volume->row;
	frozen_volume.id = id;
	frozen_volume.kind = VOLUME_CHECKPOINT;
	frozen_volume.history_bytes = 0;
	checkpoint_volume_row_put(&volume->taken, &frozen_volume, volume->row.id);
	if (number == 0)
		volume->replaced.original_epoch = volume->row.epoch;
	volume->row.epoch++;
	volume->row.first_id = volume->row.next_id;
	restore_unlinked_rows(volume);
	volume_mark_changed(volume);
	return 0;
}

/* Submits the checkpoint's row apart from its volume's, so that it is committed no earlier than the
 * epoch's records. Returns the size of the command's stored paths. */
static size_t put_rows(struct volume *volume, const struct kept_checkpoint *checkpoint,
                       const struct command_changes *changes)
{
	struct batch batch = { 0 };
	AUTO_BUFFER struct buffer hashes = { 0 };
	checkpoint_row_put(&batch, &(struct checkpoint_row){ volume_id(volume), checkpoint->number,
	                                                     changes ? changes->base : 0,
	                                                     checkpoint->volume });
	if (changes && changes->is_shared) {
		path_hashes_make(&changes->paths, &hashes);
		command_paths_put(&batch, volume_id(volume), checkpoint->number, &hashes);
	}
	store_submit(volume->tree->store, &batch);
	return hashes.size;
}

int history_add(struct history *history, uint32_t number, struct command_changes *out_changes,
                struct error *err)
{
	struct kept_checkpoint checkpoint = { number };
	if (!buffer_reserve(&history->later, sizeof(checkpoint)))
		return error_oom(err);
	int rc = tree_take_volume_id(history->volume->tree, &checkpoint.volume, err);
	if (rc < 0)
		return rc;
	rc = end_epoch(history, number, checkpoint.volume, out_changes, err);
	if (rc < 0)
		return rc;
	checkpoint.bytes = put_rows(history->volume, &checkpoint, out_changes);
	history->later_bytes += checkpoint.bytes;
	if (number == 0)
		history->original = checkpoint;
	else
		buffer_append(&history->later, &checkpoint, sizeof(checkpoint));
	return 0;
}

static void drop_original(struct history *history)
{
	history->original = (struct kept_checkpoint){ 0 };
	history->volume->replaced.original_epoch = -1;
	BUFFER_EACH (struct kept_checkpoint, later, &history->later) {
		later->bytes += later->original_bytes;
		history->later_bytes += later->original_bytes;
	}
}

/* While the job runs, the newest checkpoint always stays, as it costs nothing yet. Once the job has
 * ended even the newest may cost too much, if processes went on writing after it. */
static bool choose_checkpoint_to_drop(struct history *history, struct kept_checkpoint *out_dropped)
{
	struct volume *volume = history->volume;
	HOLD(&volume->lock);
	if (volume->frozen || later_count(history) > 0)
		charge_checkpoints(history);
	if (volume->row.history_bytes <= history->max_bytes &&
	    later_count(history) <= CHECKPOINTS_MAX)
		return false;
	if (history->original.bytes > history->max_bytes) {
		*out_dropped = history->original;
		drop_original(history);
	} else if (later_count(history) > (volume->frozen ? 0 : 1)) {
		*out_dropped = BUFFER_ITEMS(&history->later, struct kept_checkpoint)[0];
		buffer_consume(&history->later, sizeof(struct kept_checkpoint));
		history->later_bytes -= out_dropped->bytes;
	} else {
		return false;
	}
	update_total(history);
	return true;
}

static bool defer_discard_if_used(struct volume *frozen_volume)
{
	HOLD(&frozen_volume->lock);
	return frozen_volume->discard_when_unused = frozen_volume->users > 0;
}

/* Drops the checkpoint's row twice: in a submitted batch, to come after the put in put_rows(), and
 * with the volume's dirty rows, so that no commit has the row without the checkpoint's volume. */
static void drop_rows(struct volume *volume, const struct kept_checkpoint *dropped,
                      bool with_volume_row)
{
	struct batch batch = { 0 };
	checkpoint_row_drop(&batch, volume_id(volume), dropped->number);
	store_submit(volume->tree->store, &batch);
	HOLD(&volume->lock);
	checkpoint_row_drop(&volume->taken, volume_id(volume), dropped->number);
	if (with_volume_row)
		volume_row_drop(&volume->taken, dropped->volume);
	volume_mark_changed(volume);
}

bool history_trim(struct history *history, uint32_t *out_number)
{
	struct kept_checkpoint dropped;
	if (!choose_checkpoint_to_drop(history, &dropped))
		return false;
	/* Load the checkpoint's volume if it was committed, since until the next commit other
	 * threads would find it in the store. */
	AUTO_VOLUME struct volume *frozen_volume = NULL;
	IGNORE_RESULT(volume_get(history->volume->tree, dropped.volume, &frozen_volume, NULL));
	drop_rows(history->volume, &dropped, !frozen_volume);
	if (frozen_volume && !defer_discard_if_used(frozen_volume))
		volume_discard(frozen_volume);
	*out_number = dropped.number;
	return true;
}

int checkpoint_find(struct tree *tree, int64_t job, uint32_t number, int64_t *out_volume,
                    struct error *err)
{
	struct checkpoint_row row = { 0 }, newest = { 0 };
	int rc = checkpoint_row_from(tree->store, job, number, &row, err);
	if (rc < 0)
		return rc;
	bool found = rc > 0 && row.number == number;
	if (found ? row.volume != 0 : number == 0) {
		*out_volume = found ? row.volume : 0;
		return 0;
	}
	rc = checkpoint_row_newest(tree->store, job, &newest, err);
	if (rc < 0)
		return rc;
	if (!found && number > newest.number)
		return error_msg(err, ENOENT, "there is no checkpoint %u: the newest is %u", number,
		                 newest.number);
	return error_msg(
		err, ENOENT,
		"there is no checkpoint %u: its command is still running, or it was dropped "
		"to stay within limits.history_bytes",
		number);
}

int checkpoint_find_base(struct tree *tree, int64_t job, uint32_t command, int64_t *out_volume,
                         struct error *err)
{
	struct checkpoint_row row = { 0 };
	int rc = checkpoint_row_from(tree->store, job, command, &row, err);
	if (rc < 0)
		return rc;
	uint32_t base = row.previous;
	if (!(base & CHECKPOINT_AT_START))
		return checkpoint_find(tree, job, base, out_volume, err);
	rc = checkpoint_row_any_from(tree->store, job, base, &row, err);
	if (rc < 0)
		return rc;
	if (rc == 0 || row.number != base)
		return error_msg(err, ENOENT,
		                 "the files as command %u found them were dropped to stay within "
		                 "limits.history_bytes",
		                 command);
	*out_volume = row.volume;
	return 0;
}

int volume_acquire(struct tree *tree, int64_t id, struct volume **out_volume, struct error *err)
{
	AUTO_VOLUME struct volume *volume = NULL;
	int rc = volume_get(tree, id, &volume, err);
	if (rc != 0)
		return rc;
	HOLD(&volume->lock);
	if (volume->discarded || volume->discard_when_unused)
		return error_msg(err, ENOENT, "it was removed");
	volume->users++;
	*out_volume = TAKE(volume);
	return 0;
}

void volume_release(struct volume **volume)
{
	if (!*volume)
		return;
	mutex_lock(&(*volume)->lock);
	bool ends = --(*volume)->users == 0 && (*volume)->discard_when_unused;
	mutex_unlock(&(*volume)->lock);
	if (ends)
		volume_discard(*volume);
	volume_drop(volume);
}
