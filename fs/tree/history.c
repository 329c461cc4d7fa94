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
	struct checkpoint_volumes volumes;
	uint64_t bytes;
	/* Bytes that the job started with and that this checkpoint is the last to show. They are
	 * added to `bytes` once checkpoint 0 is dropped. */
	uint64_t original_bytes;
};

struct history {
	struct volume *artifacts; /* Its row has the bytes of the root's history too. */
	struct volume *root;
	uint64_t max_bytes;
	struct kept_checkpoint original; /* Checkpoint 0. Its volumes are 0 if there is none. */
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

struct history *history_new(struct volume *artifacts, struct volume *root, uint64_t max_bytes)
{
	struct history *history = calloc(1, sizeof(*history));
	if (history)
		*history = (struct history){ artifacts, root, max_bytes };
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

/* Locks both volumes, so that a checkpoint has them as of one moment. This alone holds two volumes'
 * locks, and takes the root's at a rank of its own. */
static struct history *lock_volumes(struct history *history)
{
	if (history->root)
		lock_acquire(&history->root->lock.mutex, NULL, RANK_CHECKPOINT_ROOT);
	mutex_lock(&history->artifacts->lock);
	return history;
}

static void unlock_volumes(struct history **history)
{
	mutex_unlock(&(*history)->artifacts->lock);
	if ((*history)->root)
		mutex_unlock(&(*history)->root->lock);
}

#define HOLD_VOLUMES(each)                                                                         \
	CLEANUP(unlock_volumes) __attribute__((unused)) struct history *locked = lock_volumes(each)

static void update_total(struct history *history)
{
	uint64_t total = history->original.bytes + history->later_bytes;
	if (total != history->artifacts->row.history_bytes)
		volume_mark_changed(history->artifacts);
	history->artifacts->row.history_bytes = total;
}

static void charge_checkpoints_for(struct history *history, struct volume *volume)
{
	ASSERT_HELD(&volume->lock);
	struct replaced_bytes *replaced = &volume->replaced;
	size_t count = later_count(history);
	history->original.bytes += replaced->original_bytes;
	if (count > 0) {
		struct kept_checkpoint *newest =
			BUFFER_ITEMS(&history->later, struct kept_checkpoint) + count - 1;
		newest->bytes += replaced->bytes;
		newest->original_bytes += replaced->original_bytes;
		history->later_bytes += replaced->bytes;
	} else if (history->original.volumes.artifacts) {
		history->original.bytes += replaced->bytes;
	}
	replaced->bytes = replaced->original_bytes = 0;
}

static void charge_checkpoints(struct history *history)
{
	charge_checkpoints_for(history, history->artifacts);
	if (history->root)
		charge_checkpoints_for(history, history->root);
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

/* Leaves the volume `id` to show the epoch that ends. */
static void end_epoch(struct volume *volume, uint32_t number, int64_t id, enum volume_kind kind)
{
	attribution_note_checkpoint(volume, number);
	volume_take_rows(volume, &volume->taken);
	drop_unlinked_rows(volume);
	struct volume_row frozen_volume = volume->row;
	frozen_volume.id = id;
	frozen_volume.kind = kind;
	frozen_volume.history_bytes = 0;
	/* It shows no unlinked file, so a fork needn't count its files again. */
	quota_subtract_orphans(volume, &frozen_volume);
	frozen_volume.exact = !volume->finalize_failed && change_queue_is_drained(volume);
	checkpoint_volume_row_put(&volume->taken, &frozen_volume, volume->row.id);
	if (number == 0)
		volume->replaced.original_epoch = volume->row.epoch;
	volume->row.epoch++;
	volume->row.first_id = volume->row.next_id;
	restore_unlinked_rows(volume);
	volume_mark_changed(volume);
}

static int end_epochs(struct history *history, const struct kept_checkpoint *checkpoint,
                      struct command_changes *out_changes, struct error *err)
{
	struct volume *artifacts = history->artifacts;
	uint32_t number = checkpoint->number;
	HOLD(&artifacts->publish_lock);
	HOLD_VOLUMES(history);
	int rc = out_changes ? attribution_end_command(artifacts, number, out_changes, err) : 0;
	if (rc < 0)
		return rc;
	end_epoch(artifacts, number, checkpoint->volumes.artifacts, VOLUME_CHECKPOINT);
	if (history->root)
		end_epoch(history->root, number, checkpoint->volumes.root, VOLUME_ROOT_CHECKPOINT);
	charge_checkpoints(history);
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
	                                                     checkpoint->volumes.artifacts,
	                                                     checkpoint->volumes.root });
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
	struct tree *tree = history->artifacts->tree;
	int rc = tree_take_volume_id(tree, &checkpoint.volumes.artifacts, err);
	if (rc == 0 && history->root)
		rc = tree_take_volume_id(tree, &checkpoint.volumes.root, err);
	if (rc < 0)
		return rc;
	rc = end_epochs(history, &checkpoint, out_changes, err);
	if (rc < 0)
		return rc;
	checkpoint.bytes = put_rows(history->artifacts, &checkpoint, out_changes);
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
	history->artifacts->replaced.original_epoch = -1;
	if (history->root)
		history->root->replaced.original_epoch = -1;
	BUFFER_EACH (struct kept_checkpoint, later, &history->later) {
		later->bytes += later->original_bytes;
		history->later_bytes += later->original_bytes;
	}
}

/* While the job runs, the newest checkpoint always stays, as it costs nothing yet. Once the job has
 * ended even the newest may cost too much, if processes went on writing after it. */
static bool choose_checkpoint_to_drop(struct history *history, struct kept_checkpoint *out_dropped)
{
	struct volume *volume = history->artifacts;
	HOLD_VOLUMES(history);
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

/* Drops what a checkpoint has of one of the job's volumes. The checkpoint's row goes with that
 * volume's dirty rows, so that no commit has the row without the volumes that it names. */
static void drop_view(struct history *history, uint32_t number, struct volume *source, int64_t id)
{
	/* Load the view if it was committed, since until the next commit other threads would find
	 * it in the store. */
	AUTO_VOLUME struct volume *view = NULL;
	IGNORE_RESULT(volume_get(source->tree, id, &view, NULL));
	mutex_lock(&source->lock);
	checkpoint_row_drop(&source->taken, volume_id(history->artifacts), number);
	if (!view)
		volume_row_drop(&source->taken, id);
	volume_mark_changed(source);
	mutex_unlock(&source->lock);
	if (view && !defer_discard_if_used(view))
		volume_discard(view);
}

bool history_trim(struct history *history, uint32_t *out_number)
{
	struct kept_checkpoint dropped;
	if (!choose_checkpoint_to_drop(history, &dropped))
		return false;
	/* The row is dropped in a submitted batch too, to come after the put in put_rows(). */
	struct batch batch = { 0 };
	checkpoint_row_drop(&batch, volume_id(history->artifacts), dropped.number);
	store_submit(history->artifacts->tree->store, &batch);
	drop_view(history, dropped.number, history->artifacts, dropped.volumes.artifacts);
	if (history->root)
		drop_view(history, dropped.number, history->root, dropped.volumes.root);
	*out_number = dropped.number;
	return true;
}

int checkpoint_find(struct tree *tree, int64_t job, uint32_t number,
                    struct checkpoint_volumes *out_volumes, struct error *err)
{
	struct checkpoint_row row = { 0 }, newest = { 0 };
	int rc = checkpoint_row_from(tree->store, job, number, &row, err);
	if (rc < 0)
		return rc;
	bool found = rc > 0 && row.number == number;
	if (found ? row.volume != 0 : number == 0) {
		*out_volumes =
			(struct checkpoint_volumes){ found ? row.volume : 0, found ? row.root : 0 };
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

int checkpoint_find_base(struct tree *tree, int64_t job, uint32_t command,
                         struct checkpoint_volumes *out_volumes, struct error *err)
{
	struct checkpoint_row row = { 0 };
	int rc = checkpoint_row_from(tree->store, job, command, &row, err);
	if (rc < 0)
		return rc;
	uint32_t base = row.previous;
	if (!(base & CHECKPOINT_AT_START))
		return checkpoint_find(tree, job, base, out_volumes, err);
	rc = checkpoint_row_any_from(tree->store, job, base, &row, err);
	if (rc < 0)
		return rc;
	if (rc == 0 || row.number != base)
		return error_msg(err, ENOENT,
		                 "the files as command %u found them were dropped to stay within "
		                 "limits.history_bytes",
		                 command);
	*out_volumes = (struct checkpoint_volumes){ row.volume, row.root };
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
