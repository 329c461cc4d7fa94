#include "fs/tree/change_queue.h"

#include "fs/base/clock.h"
#include "fs/store/content/content.h"
#include "fs/tree/internal.h"

/* With the flusher's delay and a commit, an event follows a close well within 100 ms. */
#define DUE_AFTER (30 * MILLISECOND)
/* Changes that are due in the same tick are taken together. */
#define TICK (10 * MILLISECOND)

enum {
	BATCH_ITEMS_MAX = 512,
	/* A burst is over a thousand names a second, as when an archive is unpacked. After its
	 * first files, the rest wait for its end. Publishing during a burst would halve its speed
	 * on a small machine, often for files that are about to be removed. */
	BURST_NAMES = 50,
	BURST_PUBLISHED_MAX = 1000,
};

#define BURST_WINDOW (BURST_NAMES * MILLISECOND)

/* A change names its node or entry by number, since that may be gone when the change is taken. */
struct change_item {
	int64_t due;
	/* The node, or the entry's directory. 0 for an item that only forces a batch. */
	uint64_t ino;
	uint64_t entry; /* The entry's id, or 0 for a node. */
	uint64_t cost;
};

static size_t waiting_count(const struct change_queue *queue)
{
	return BUFFER_COUNT(&queue->items, struct change_item) - queue->skipped;
}

static const struct change_item *first_waiting(const struct change_queue *queue)
{
	return &BUFFER_ITEMS(&queue->items, struct change_item)[queue->skipped];
}

static bool add_item(struct volume *volume, uint64_t ino, uint64_t entry, uint64_t cost)
{
	struct change_queue *queue = &volume->change_queue;
	if (waiting_count(queue) == 0)
		pthread_cond_signal(&queue->added_cond);
	struct change_item item = { (clock_steady() + DUE_AFTER) / TICK * TICK + TICK, ino, entry,
		                    cost };
	if (buffer_append(&queue->items, &item, sizeof(item))) {
		queue->added++;
		queue->pending_bytes += cost;
		return true;
	}
	queue->items.failed = false;
	queue->everything = true;
	return false;
}

static bool can_have_record(const struct volume *volume, const struct node *node)
{
	return volume->row.kind == VOLUME_ARTIFACTS &&
	       (S_ISREG(node->row.mode) || S_ISLNK(node->row.mode));
}

/* A node with no record needn't be queued: it is ignored, or its entries are still queued. */
void change_queue_add_node(struct volume *volume, struct node *node)
{
	ASSERT_HELD(&volume->lock);
	if (node->recorded && !node->in_change_queue && can_have_record(volume, node))
		node->in_change_queue = add_item(volume, node->row.ino, 0, 0);
}

void change_queue_add_entry(struct volume *volume, struct dir_entry *entry)
{
	ASSERT_HELD(&volume->lock);
	if (!entry->in_change_queue && can_have_record(volume, entry->node))
		entry->in_change_queue =
			add_item(volume, entry->parent->row.ino, entry->id,
		                 quota_record_cost(quota_name_cost(entry->parent, entry->name)));
}

void change_queue_count_name(struct volume *volume)
{
	struct burst *burst = &volume->change_queue.burst;
	if (++burst->names % BURST_NAMES != 0)
		return;
	int64_t now = clock_steady();
	if (now > burst->ends_at)
		burst->published = 0;
	if (now - burst->counted_at < BURST_WINDOW)
		burst->ends_at = now + BURST_WINDOW;
	burst->counted_at = now;
}

bool change_queue_is_drained(const struct volume *volume)
{
	ASSERT_HELD(&volume->lock);
	const struct change_queue *queue = &volume->change_queue;
	return queue->published == queue->added && !queue->everything && !queue->in_progress;
}

void change_queue_open(struct volume *volume)
{
	HOLD(&volume->lock);
	volume->change_queue.has_reader = true;
}

bool change_queue_throttle(struct volume *volume, struct completion then)
{
	struct change_queue *queue = &volume->change_queue;
	uint64_t most = store_backlog_max(volume->tree->store);
	HOLD(&volume->lock);
	queue->held.failed = false;
	pthread_cond_signal(&queue->added_cond);
	return queue->has_reader && queue->pending_bytes > most &&
	       buffer_append(&queue->held, &then, sizeof(then));
}

static void release_held(struct volume *volume)
{
	mutex_lock(&volume->lock);
	AUTO_BUFFER struct buffer held = volume->change_queue.held;
	volume->change_queue.held = (struct buffer){ 0 };
	pthread_cond_broadcast(&volume->change_queue.published_cond);
	mutex_unlock(&volume->lock);
	BUFFER_EACH (struct completion, then, &held)
		then->call(then->argument, 0);
}

void change_queue_close(struct volume *volume)
{
	mutex_lock(&volume->lock);
	volume->change_queue.has_reader = false;
	pthread_cond_signal(&volume->change_queue.added_cond);
	mutex_unlock(&volume->lock);
	release_held(volume);
}

static int64_t next_due(const struct change_queue *queue)
{
	if (queue->everything || queue->wanted > queue->published)
		return 0;
	if (waiting_count(queue) == 0)
		return NEVER;
	bool defers = queue->burst.published >= BURST_PUBLISHED_MAX && queue->held.size == 0;
	return MAX(first_waiting(queue)->due, defers ? queue->burst.ends_at : 0);
}

static bool wait_until_due(struct volume *volume)
{
	HOLD(&volume->lock);
	struct change_queue *queue = &volume->change_queue;
	while (queue->has_reader && next_due(queue) > clock_steady())
		cond_wait_until(&queue->added_cond, &volume->lock, next_due(queue));
	return queue->has_reader;
}

static void take_item(struct volume *volume, const struct change_item *item,
                      struct change_batch *batch)
{
	struct node *node = node_cached(volume, item->ino);
	struct dir_entry *entry = node && item->entry ? directory_find_id(node, item->entry) : NULL;
	batch->cost += item->cost;
	if (entry) {
		entry->in_change_queue = false;
		entry_path(entry, &batch->paths);
		buffer_append(&batch->paths, "", 1);
	} else if (item->ino && !item->entry) {
		if (node)
			node->in_change_queue = false;
		buffer_append(&batch->inos, &item->ino, sizeof(item->ino));
	}
}

static void add_walked_entry(struct volume *volume, struct dir_entry *entry, size_t path_size,
                             void *unused)
{
	change_queue_add_entry(volume, entry);
}

/* Turns `everything` into an item for each entry. A thread that waits for the queue must wait for
 * these items too. A directory that can't be read keeps the records that it has. */
static void add_every_entry(struct volume *volume)
{
	struct node *root;
	if (directory_get(volume, ROOT_INO, &root, NULL) == 0)
		IGNORE_RESULT(directory_walk(volume, root, add_walked_entry, NULL, NULL));
	volume->change_queue.everything = false;
	volume->change_queue.wanted = volume->change_queue.added;
}

bool change_queue_take(struct volume *volume, struct change_batch *out_batch)
{
	if (!wait_until_due(volume))
		return false;
	mutex_lock(&volume->publish_lock);
	HOLD(&volume->lock);
	struct change_queue *queue = &volume->change_queue;
	assert(!queue->in_progress &&
	       queue->published + waiting_count(queue) == queue->added); /* Invariant 5. */
	*out_batch = (struct change_batch){ .volume = volume->row,
		                            .everything = queue->everything,
		                            .count = queue->published };
	if (queue->everything)
		add_every_entry(volume);
	int64_t now = clock_steady();
	for (int taken = 0; taken < BATCH_ITEMS_MAX && waiting_count(queue) > 0; taken++) {
		if (first_waiting(queue)->due > now && out_batch->count >= queue->wanted)
			break;
		take_item(volume, first_waiting(queue), out_batch);
		queue->skipped++;
		out_batch->count++;
	}
	if (queue->skipped >= waiting_count(queue)) {
		buffer_consume(&queue->items, queue->skipped * sizeof(struct change_item));
		buffer_shrink(&queue->items);
		queue->skipped = 0;
	}
	queue->in_progress = true;
	return true;
}

void change_queue_mark_published(struct volume *volume, struct change_batch *batch,
                                 uint64_t replaced_bytes)
{
	mutex_unlock(&volume->publish_lock);
	mutex_lock(&volume->lock);
	struct change_queue *queue = &volume->change_queue;
	assert(queue->in_progress &&
	       batch->count + waiting_count(queue) == queue->added); /* Invariant 5. */
	queue->published = batch->count;
	queue->everything |= batch->paths.failed || batch->inos.failed;
	queue->in_progress = false;
	queue->pending_bytes -= batch->cost;
	queue->burst.published += batch->paths_examined;
	history_charge_bytes(volume, replaced_bytes);
	if (!volume->row.exact && change_queue_is_drained(volume))
		volume_mark_changed(volume);
	mutex_unlock(&volume->lock);
	release_held(volume);
	buffer_free(&batch->paths);
	buffer_free(&batch->inos);
}

void change_queue_add_all(struct volume *volume)
{
	HOLD(&volume->lock);
	volume->change_queue.everything = true;
}

/* A write queues no change by itself, or a large file would be committed all the time. So the
 * unfinalized files are queued here. */
void volume_wait_published(struct volume *volume, bool force, int64_t deadline)
{
	HOLD(&volume->lock);
	struct change_queue *queue = &volume->change_queue;
	if (!queue->has_reader)
		return;
	LIST_EACH (link, &volume->unfinalized)
		change_queue_add_node(volume,
		                      CONTAINER_OF(link, struct file, unfinalized_link)->node);
	if (force || queue->everything)
		add_item(volume, 0, 0, 0);
	bool checks_everything = queue->everything;
	uint64_t goal = queue->wanted = queue->added;
	if (queue->published < goal)
		pthread_cond_signal(&queue->added_cond);
	while (queue->has_reader && queue->published < (checks_everything ? queue->wanted : goal) &&
	       cond_wait_until(&queue->published_cond, &volume->lock, deadline))
		;
}

static int snapshot_node(struct volume *volume, const struct node *node,
                         struct file_snapshot *out_snapshot, struct error *err)
{
	const struct inode_row *row = &node->row;
	*out_snapshot = (struct file_snapshot){
		.ino = row->ino,
		.mode = row->mode,
		.size = row->size,
		.allocated = row->allocated,
		.finalized = row->state == FILE_FINALIZED,
		.incomplete = row->incomplete,
		.tenant = volume->row.tenant,
		.blob = row->blob,
		.author = row->author,
		.changed_at = row->ctime,
		.store = volume->tree->store,
	};
	if (row->target && !buffer_printf(&out_snapshot->target, "%s", row->target))
		return error_oom(err);
	return blob_pin(volume->tree->store, row->blob, &out_snapshot->pins, err);
}

int volume_snapshot_path(struct volume *volume, const char *path,
                         struct file_snapshot *out_snapshot, struct error *err)
{
	HOLD(&volume->lock);
	struct dir_entry *entry;
	int rc = directory_find_path(volume, path, &entry, err);
	if (rc < 0 || !entry)
		return rc;
	entry->node->recorded = true;
	return snapshot_node(volume, entry->node, out_snapshot, err);
}

int volume_snapshot_inode(struct volume *volume, uint64_t ino, struct file_snapshot *out_snapshot,
                          struct error *err)
{
	HOLD(&volume->lock);
	struct node *node;
	int rc = node_get(volume, ino, &node, err);
	return rc < 0 ? rc : snapshot_node(volume, node, out_snapshot, err);
}

void file_snapshot_free(struct file_snapshot *snapshot)
{
	buffer_free(&snapshot->target);
	if (snapshot->store)
		blob_unpin_all(snapshot->store, &snapshot->pins);
}

bool volume_root_has_cached_name(struct volume *volume, const char *name)
{
	HOLD(&volume->lock);
	const struct node *root = node_cached(volume, ROOT_INO);
	return root && directory_find(volume, root, name);
}
