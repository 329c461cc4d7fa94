#include "fs/tree/change_queue.h"

#include "fs/base/clock.h"
#include "fs/store/content/content.h"
#include "fs/tree/internal.h"

/* With the settler's delay and a commit, an event follows a close well within 100 ms. */
#define DUE_AFTER (30 * MILLISECOND)
/* News that are due in one tick are taken together. */
#define TICK (10 * MILLISECOND)

enum {
	BULLETIN_ITEMS = 512,
	/* A flurry is over a thousand names a second, as when an archive is unpacked. Past its
	 * first files the rest wait for its end: publishing beside it would halve its speed on a
	 * small machine, and often for files that are about to be removed. */
	FLURRY_NAMES = 50,
	FLURRY_PUBLISHED_MAX = 1000,
};

#define FLURRY_WINDOW (FLURRY_NAMES * MILLISECOND)

/* By number, since what it names may be gone by the time it is taken. */
struct item {
	int64_t due;
	uint64_t ino;   /* a node, or an entry's directory; 0 for neither */
	uint64_t entry; /* 0 for a node */
	uint64_t cost;
};

static size_t waiting(const struct change_queue *news)
{
	return BUFFER_COUNT(&news->items, struct item) - news->skipped;
}

static const struct item *first_waiting(const struct change_queue *news)
{
	return &BUFFER_ITEMS(&news->items, struct item)[news->skipped];
}

static bool note(struct volume *volume, uint64_t ino, uint64_t entry, uint64_t cost)
{
	struct change_queue *news = &volume->change_queue;
	if (waiting(news) == 0)
		pthread_cond_signal(&news->added_cond);
	struct item item = { (clock_steady() + DUE_AFTER) / TICK * TICK + TICK, ino, entry, cost };
	if (buffer_append(&news->items, &item, sizeof(item))) {
		news->noted++;
		news->pending_bytes += cost;
		return true;
	}
	news->items.failed = false;
	news->everything = true;
	return false;
}

static bool can_have_record(const struct volume *volume, const struct node *node)
{
	return volume->row.kind == VOLUME_ARTIFACTS &&
	       (S_ISREG(node->row.mode) || S_ISLNK(node->row.mode));
}

/* One with no record is ignored, or its entries are still news. */
void change_queue_add_node(struct volume *volume, struct node *node)
{
	ASSERT_HELD(&volume->lock);
	if (node->recorded && !node->in_change_queue && can_have_record(volume, node))
		node->in_change_queue = note(volume, node->row.ino, 0, 0);
}

void change_queue_add_entry(struct volume *volume, struct dir_entry *entry)
{
	ASSERT_HELD(&volume->lock);
	if (!entry->in_change_queue && can_have_record(volume, entry->node))
		entry->in_change_queue =
			note(volume, entry->parent->row.ino, entry->id,
		             quota_record_cost(quota_name_cost(entry->parent, entry->name)));
}

void change_queue_count_name(struct volume *volume)
{
	struct burst *burst = &volume->change_queue.burst;
	if (++burst->names % FLURRY_NAMES != 0)
		return;
	int64_t now = clock_steady();
	if (now > burst->ends_at)
		burst->published = 0;
	if (now - burst->counted_at < FLURRY_WINDOW)
		burst->ends_at = now + FLURRY_WINDOW;
	burst->counted_at = now;
}

bool change_queue_is_drained(const struct volume *volume)
{
	ASSERT_HELD(&volume->lock);
	const struct change_queue *news = &volume->change_queue;
	return news->published == news->noted && !news->everything && !news->in_progress;
}

void change_queue_open(struct volume *volume)
{
	HOLD(&volume->lock);
	volume->change_queue.has_reader = true;
}

bool change_queue_throttle(struct volume *volume, struct completion then)
{
	struct change_queue *news = &volume->change_queue;
	uint64_t most = store_backlog_max(volume->tree->store);
	HOLD(&volume->lock);
	news->held.failed = false;
	pthread_cond_signal(&news->added_cond);
	return news->has_reader && news->pending_bytes > most &&
	       buffer_append(&news->held, &then, sizeof(then));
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

static int64_t next_due(const struct change_queue *news)
{
	if (news->everything || news->wanted > news->published)
		return 0;
	if (waiting(news) == 0)
		return NEVER;
	bool defers = news->burst.published >= FLURRY_PUBLISHED_MAX && news->held.size == 0;
	return MAX(first_waiting(news)->due, defers ? news->burst.ends_at : 0);
}

static bool await_due(struct volume *volume)
{
	HOLD(&volume->lock);
	struct change_queue *news = &volume->change_queue;
	while (news->has_reader && next_due(news) > clock_steady())
		cond_wait_until(&news->added_cond, &volume->lock, next_due(news));
	return news->has_reader;
}

static void take_item(struct volume *volume, const struct item *item,
                      struct change_batch *change_batch)
{
	struct node *node = node_cached(volume, item->ino);
	struct dir_entry *entry = node && item->entry ? directory_find_id(node, item->entry) : NULL;
	change_batch->cost += item->cost;
	if (entry) {
		entry->in_change_queue = false;
		entry_path(entry, &change_batch->paths);
		buffer_append(&change_batch->paths, "", 1);
	} else if (item->ino && !item->entry) {
		if (node)
			node->in_change_queue = false;
		buffer_append(&change_batch->inos, &item->ino, sizeof(item->ino));
	}
}

static void note_walked(struct volume *volume, struct dir_entry *entry, size_t path_size,
                        void *unused)
{
	change_queue_add_entry(volume, entry);
}

/* Whoever waits for these news must wait for what they turn into. What can't be read keeps the
 * records that it has. */
static void note_everything(struct volume *volume)
{
	struct node *root;
	if (directory_get(volume, ROOT_INO, &root, NULL) == 0)
		IGNORE_RESULT(directory_walk(volume, root, note_walked, NULL, NULL));
	volume->change_queue.everything = false;
	volume->change_queue.wanted = volume->change_queue.noted;
}

bool change_queue_take(struct volume *volume, struct change_batch *out_batch)
{
	if (!await_due(volume))
		return false;
	mutex_lock(&volume->publish_lock);
	HOLD(&volume->lock);
	struct change_queue *news = &volume->change_queue;
	assert(!news->in_progress &&
	       news->published + waiting(news) == news->noted); /* Invariant 5. */
	*out_batch = (struct change_batch){ .volume = volume->row,
		                            .everything = news->everything,
		                            .count = news->published };
	if (news->everything)
		note_everything(volume);
	int64_t now = clock_steady();
	for (int taken = 0; taken < BULLETIN_ITEMS && waiting(news) > 0; taken++) {
		if (first_waiting(news)->due > now && out_batch->count >= news->wanted)
			break;
		take_item(volume, first_waiting(news), out_batch);
		news->skipped++;
		out_batch->count++;
	}
	if (news->skipped >= waiting(news)) {
		buffer_consume(&news->items, news->skipped * sizeof(struct item));
		buffer_shrink(&news->items);
		news->skipped = 0;
	}
	news->in_progress = true;
	return true;
}

void change_queue_mark_published(struct volume *volume, struct change_batch *change_batch,
                                 uint64_t replaced_bytes)
{
	mutex_unlock(&volume->publish_lock);
	mutex_lock(&volume->lock);
	struct change_queue *news = &volume->change_queue;
	assert(news->in_progress &&
	       change_batch->count + waiting(news) == news->noted); /* Invariant 5. */
	news->published = change_batch->count;
	news->everything |= change_batch->paths.failed || change_batch->inos.failed;
	news->in_progress = false;
	news->pending_bytes -= change_batch->cost;
	news->burst.published += change_batch->paths_examined;
	history_charge_bytes(volume, replaced_bytes);
	if (!volume->row.exact && change_queue_is_drained(volume))
		volume_mark_changed(volume);
	mutex_unlock(&volume->lock);
	release_held(volume);
	buffer_free(&change_batch->paths);
	buffer_free(&change_batch->inos);
}

void change_queue_add_all(struct volume *volume)
{
	HOLD(&volume->lock);
	volume->change_queue.everything = true;
}

/* Writing makes no news by itself, or a large file would be committed all the time. */
void volume_wait_published(struct volume *volume, bool prod, int64_t deadline)
{
	HOLD(&volume->lock);
	struct change_queue *news = &volume->change_queue;
	if (!news->has_reader)
		return;
	LIST_EACH (link, &volume->unfinalized)
		change_queue_add_node(volume,
		                      CONTAINER_OF(link, struct file, unfinalized_link)->node);
	if (prod || news->everything)
		note(volume, 0, 0, 0);
	bool doubted = news->everything;
	uint64_t goal = news->wanted = news->noted;
	if (news->published < goal)
		pthread_cond_signal(&news->added_cond);
	while (news->has_reader && news->published < (doubted ? news->wanted : goal) &&
	       cond_wait_until(&news->published_cond, &volume->lock, deadline))
		;
}

static int sight(struct volume *volume, const struct node *node, struct file_snapshot *out_snapshot,
                 struct error *err)
{
	const struct inode_row *row = &node->row;
	*out_snapshot = (struct file_snapshot){
		.ino = row->ino,
		.mode = row->mode,
		.size = row->size,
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
	return sight(volume, entry->node, out_snapshot, err);
}

int volume_snapshot_inode(struct volume *volume, uint64_t ino, struct file_snapshot *out_snapshot,
                          struct error *err)
{
	HOLD(&volume->lock);
	struct node *node;
	int rc = node_get(volume, ino, &node, err);
	return rc < 0 ? rc : sight(volume, node, out_snapshot, err);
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
