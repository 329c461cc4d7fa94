/* What a command replaces is charged to the checkpoint before it, since it is free again once that
 * and all older ones are gone. What the job started with is charged to checkpoint 0 instead, which
 * can then outlast the others: it is what a patch of the whole job is made against. */
#include "fs/tree/history.h"

#include <stdlib.h>

#include "fs/base/cleanup.h"
#include "fs/store/content/content.h"
#include "fs/store/tables/history_rows.h"
#include "fs/tree/internal.h"

/* About what the rows of an inode take, and those of a run of bytes between two holes. */
enum {
	ROW_BYTES = 128,
	RUN_BYTES = 192
};

struct checkpoint {
	uint32_t number;
	int64_t volume;
	uint64_t bytes;
	uint64_t original_bytes; /* that it is the last to show; its own once number 0 is gone */
};

struct history {
	struct volume *volume;
	uint64_t max_bytes;
	struct checkpoint original; /* number 0; with no volume if there is none */
	struct buffer later;        /* the others, oldest first */
	uint64_t later_bytes;
};

static void keep(struct volume *volume, uint64_t bytes, uint32_t since)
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
		keep(volume, ROW_BYTES + row->xattrs_size + (row->target ? row->size : 0),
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
		keep(volume, node->blob_bytes, node->blob_epoch);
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
	return BUFFER_COUNT(&history->later, struct checkpoint);
}

static void note_total(struct history *history)
{
	uint64_t total = history->original.bytes + history->later_bytes;
	if (total != history->volume->row.history_bytes)
		volume_mark_changed(history->volume);
	history->volume->row.history_bytes = total;
}

static void charge(struct history *history)
{
	ASSERT_HELD(&history->volume->lock);
	struct replaced_bytes *replaced = &history->volume->replaced;
	size_t count = later_count(history);
	history->original.bytes += replaced->original_bytes;
	if (count > 0) {
		struct checkpoint *newest =
			BUFFER_ITEMS(&history->later, struct checkpoint) + count - 1;
		newest->bytes += replaced->bytes;
		newest->original_bytes += replaced->original_bytes;
		history->later_bytes += replaced->bytes;
	} else if (history->original.volume) {
		history->original.bytes += replaced->bytes;
	}
	replaced->bytes = replaced->original_bytes = 0;
	note_total(history);
}

/* The kernel may tell us only later that it has let go of a file that was removed. That one is gone
 * from the epoch that ends all the same, and goes on in the next as if it were new. */
static void bury_nameless(struct volume *volume)
{
	LIST_EACH (link, &volume->unlinked_nodes) {
		struct node *node = CONTAINER_OF(link, struct node, unlinked_link);
		history_charge_blob(volume, node);
		inode_row_drop(&volume->taken, &volume->row, node->row.ino);
	}
}

static void revive_nameless(struct volume *volume)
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
	bury_nameless(volume);
	charge(history);
	struct volume_row view = volume->row;
	view.id = id;
	view.kind = VOLUME_CHECKPOINT;
	view.history_bytes = 0;
	checkpoint_volume_row_put(&volume->taken, &view, volume->row.id);
	if (number == 0)
		volume->replaced.original_epoch = volume->row.epoch;
	volume->row.epoch++;
	volume->row.first_id = volume->row.next_id;
	revive_nameless(volume);
	volume_mark_changed(volume);
	return 0;
}

/* Apart from the view, so that it is committed no earlier than the epoch's records. Returns the
 * bytes that the command's paths take. */
static size_t put_rows(struct volume *volume, const struct checkpoint *checkpoint,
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
	struct checkpoint checkpoint = { number };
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

static void forget_original(struct history *history)
{
	history->original = (struct checkpoint){ 0 };
	history->volume->replaced.original_epoch = -1;
	BUFFER_EACH (struct checkpoint, later, &history->later) {
		later->bytes += later->original_bytes;
		history->later_bytes += later->original_bytes;
	}
}

/* The newest always stays: while the job runs it costs nothing yet. Once the job has ended even
 * that one may cost too much, if processes went on writing after it. */
static bool choose_victim(struct history *history, struct checkpoint *out_victim)
{
	struct volume *volume = history->volume;
	HOLD(&volume->lock);
	if (volume->frozen || later_count(history) > 0)
		charge(history);
	if (volume->row.history_bytes <= history->max_bytes &&
	    later_count(history) <= CHECKPOINTS_MAX)
		return false;
	if (history->original.bytes > history->max_bytes) {
		*out_victim = history->original;
		forget_original(history);
	} else if (later_count(history) > (volume->frozen ? 0 : 1)) {
		*out_victim = BUFFER_ITEMS(&history->later, struct checkpoint)[0];
		buffer_consume(&history->later, sizeof(struct checkpoint));
		history->later_bytes -= out_victim->bytes;
	} else {
		return false;
	}
	note_total(history);
	return true;
}

static bool doom_if_lent(struct volume *view)
{
	HOLD(&view->lock);
	return view->discard_when_unused = view->users > 0;
}

/* The row is dropped where it was put, to follow that, and in the snapshot, so that no commit has
 * it without its view. */
static void drop_rows(struct volume *volume, const struct checkpoint *victim, bool with_view)
{
	struct batch batch = { 0 };
	checkpoint_row_drop(&batch, volume_id(volume), victim->number);
	store_submit(volume->tree->store, &batch);
	HOLD(&volume->lock);
	checkpoint_row_drop(&volume->taken, volume_id(volume), victim->number);
	if (with_view)
		volume_row_drop(&volume->taken, victim->volume);
	volume_mark_changed(volume);
}

bool history_trim(struct history *history, uint32_t *out_number)
{
	struct checkpoint victim;
	if (!choose_victim(history, &victim))
		return false;
	/* Loaded if it was committed, since others find it in the store until the next commit. */
	AUTO_VOLUME struct volume *view = NULL;
	IGNORE_RESULT(volume_get(history->volume->tree, victim.volume, &view, NULL));
	drop_rows(history->volume, &victim, !view);
	if (view && !doom_if_lent(view))
		volume_discard(view);
	*out_number = victim.number;
	return true;
}

int checkpoint_find(struct tree *tree, int64_t job, uint32_t number, int64_t *out_volume,
                    struct error *err)
{
	struct checkpoint_row row = { 0 }, newest = { 0 };
	int rc = checkpoint_row_from(tree->store, job, number, &row, err);
	bool found = rc > 0 && row.number == number;
	if (rc >= 0 && (found ? row.volume != 0 : number == 0)) {
		*out_volume = found ? row.volume : 0;
		return 0;
	}
	rc = rc < 0 ? rc : checkpoint_row_newest(tree->store, job, &newest, err);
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
