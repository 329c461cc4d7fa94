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

static size_t waiting(const struct news *news)
{
	return BUFFER_COUNT(&news->items, struct item) - news->skipped;
}

static const struct item *first_waiting(const struct news *news)
{
	return &BUFFER_ITEMS(&news->items, struct item)[news->skipped];
}

static bool note(struct volume *volume, uint64_t ino, uint64_t entry, uint64_t cost)
{
	struct news *news = &volume->news;
	if (waiting(news) == 0)
		pthread_cond_signal(&news->came);
	struct item item = { (clock_steady() + DUE_AFTER) / TICK * TICK + TICK, ino, entry, cost };
	if (buffer_append(&news->items, &item, sizeof(item))) {
		news->noted++;
		news->debt += cost;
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
void news_note_node(struct volume *volume, struct node *node)
{
	if (node->recorded && !node->in_news && can_have_record(volume, node))
		node->in_news = note(volume, node->row.ino, 0, 0);
}

void news_note_entry(struct volume *volume, struct entry *entry)
{
	if (!entry->in_news && can_have_record(volume, entry->node))
		entry->in_news =
			note(volume, entry->parent->row.ino, entry->id,
		             quota_record_cost(quota_name_cost(entry->parent, entry->name)));
}

void news_count_name(struct volume *volume)
{
	struct flurry *flurry = &volume->news.flurry;
	if (++flurry->names % FLURRY_NAMES != 0)
		return;
	int64_t now = clock_steady();
	if (now > flurry->ends_at)
		flurry->published = 0;
	if (now - flurry->counted_at < FLURRY_WINDOW)
		flurry->ends_at = now + FLURRY_WINDOW;
	flurry->counted_at = now;
}

bool news_are_published(const struct volume *volume)
{
	const struct news *news = &volume->news;
	return news->published == news->noted && !news->everything && !news->in_hand;
}

void news_begin(struct volume *volume)
{
	HOLD(&volume->lock);
	volume->news.is_read = true;
}

bool news_hold(struct volume *volume, struct completion then)
{
	struct news *news = &volume->news;
	uint64_t most = store_backlog_max(volume->tree->store);
	HOLD(&volume->lock);
	news->held.failed = false;
	pthread_cond_signal(&news->came);
	return news->is_read && news->debt > most &&
	       buffer_append(&news->held, &then, sizeof(then));
}

static void release_held(struct volume *volume)
{
	pthread_mutex_lock(&volume->lock);
	AUTO_BUFFER struct buffer held = volume->news.held;
	volume->news.held = (struct buffer){ 0 };
	pthread_cond_broadcast(&volume->news.went);
	pthread_mutex_unlock(&volume->lock);
	BUFFER_EACH (struct completion, then, &held)
		then->call(then->argument, 0);
}

void news_end(struct volume *volume)
{
	pthread_mutex_lock(&volume->lock);
	volume->news.is_read = false;
	pthread_cond_signal(&volume->news.came);
	pthread_mutex_unlock(&volume->lock);
	release_held(volume);
}

static int64_t next_due(const struct news *news)
{
	if (news->everything || news->wanted > news->published)
		return 0;
	if (waiting(news) == 0)
		return NEVER;
	bool defers = news->flurry.published >= FLURRY_PUBLISHED_MAX && news->held.size == 0;
	return MAX(first_waiting(news)->due, defers ? news->flurry.ends_at : 0);
}

static bool await_due(struct volume *volume)
{
	HOLD(&volume->lock);
	struct news *news = &volume->news;
	while (news->is_read && next_due(news) > clock_steady())
		cond_wait_until(&news->came, &volume->lock, next_due(news));
	return news->is_read;
}

static void take_item(struct volume *volume, const struct item *item, struct bulletin *bulletin)
{
	struct node *node = node_cached(volume, item->ino);
	struct entry *entry = node && item->entry ? directory_find_id(node, item->entry) : NULL;
	bulletin->cost += item->cost;
	if (entry) {
		entry->in_news = false;
		entry_path(entry, &bulletin->paths);
		buffer_append(&bulletin->paths, "", 1);
	} else if (item->ino && !item->entry) {
		if (node)
			node->in_news = false;
		buffer_append(&bulletin->inos, &item->ino, sizeof(item->ino));
	}
}

static void note_walked(struct volume *volume, struct entry *entry, size_t path_size, void *unused)
{
	news_note_entry(volume, entry);
}

/* Whoever waits for these news must wait for what they turn into. What can't be read keeps the
 * records that it has. */
static void note_everything(struct volume *volume)
{
	struct node *root;
	if (directory_get(volume, ROOT_INO, &root, NULL) == 0)
		IGNORE_RESULT(directory_walk(volume, root, note_walked, NULL, NULL));
	volume->news.everything = false;
	volume->news.wanted = volume->news.noted;
}

bool news_take(struct volume *volume, struct bulletin *out_bulletin)
{
	if (!await_due(volume))
		return false;
	pthread_mutex_lock(&volume->publishing);
	HOLD(&volume->lock);
	struct news *news = &volume->news;
	*out_bulletin = (struct bulletin){ .volume = volume->row,
		                           .everything = news->everything,
		                           .count = news->published };
	if (news->everything)
		note_everything(volume);
	int64_t now = clock_steady();
	for (int taken = 0; taken < BULLETIN_ITEMS && waiting(news) > 0; taken++) {
		if (first_waiting(news)->due > now && out_bulletin->count >= news->wanted)
			break;
		take_item(volume, first_waiting(news), out_bulletin);
		news->skipped++;
		out_bulletin->count++;
	}
	if (news->skipped >= waiting(news)) {
		buffer_consume(&news->items, news->skipped * sizeof(struct item));
		buffer_shrink(&news->items);
		news->skipped = 0;
	}
	news->in_hand = true;
	return true;
}

void news_published(struct volume *volume, struct bulletin *bulletin, uint64_t replaced_bytes)
{
	pthread_mutex_unlock(&volume->publishing);
	pthread_mutex_lock(&volume->lock);
	struct news *news = &volume->news;
	news->published = bulletin->count;
	news->everything |= bulletin->paths.failed || bulletin->inos.failed;
	news->in_hand = false;
	news->debt -= bulletin->cost;
	news->flurry.published += bulletin->looked_at;
	history_keep_bytes(volume, replaced_bytes);
	if (!volume->row.exact && news_are_published(volume))
		volume_mark_changed(volume);
	pthread_mutex_unlock(&volume->lock);
	release_held(volume);
	buffer_free(&bulletin->paths);
	buffer_free(&bulletin->inos);
}

void news_doubt_everything(struct volume *volume)
{
	HOLD(&volume->lock);
	volume->news.everything = true;
}

/* Writing makes no news by itself, or a large file would be committed all the time. */
void volume_catch_up(struct volume *volume, bool prod, int64_t deadline)
{
	HOLD(&volume->lock);
	struct news *news = &volume->news;
	if (!news->is_read)
		return;
	LIST_EACH (link, &volume->unsettled)
		news_note_node(volume, CONTAINER_OF(link, struct file, unsettled_link)->node);
	if (prod || news->everything)
		note(volume, 0, 0, 0);
	bool doubted = news->everything;
	uint64_t goal = news->wanted = news->noted;
	if (news->published < goal)
		pthread_cond_signal(&news->came);
	while (news->is_read && news->published < (doubted ? news->wanted : goal) &&
	       cond_wait_until(&news->went, &volume->lock, deadline))
		;
}

static int sight(struct volume *volume, const struct node *node, struct sighting *out_sighting,
                 struct error *err)
{
	const struct inode_row *row = &node->row;
	*out_sighting = (struct sighting){
		.ino = row->ino,
		.mode = row->mode,
		.size = row->size,
		.settled = row->state == FILE_SETTLED,
		.cut = row->cut,
		.tenant = volume->row.tenant,
		.blob = row->blob,
		.author = row->author,
		.changed_at = row->ctime,
		.store = volume->tree->store,
	};
	if (row->target && !buffer_printf(&out_sighting->target, "%s", row->target))
		return error_oom(err);
	return blob_pin(volume->tree->store, row->blob, &out_sighting->pins, err);
}

int volume_sight(struct volume *volume, const char *path, struct sighting *out_sighting,
                 struct error *err)
{
	HOLD(&volume->lock);
	struct entry *entry;
	int rc = directory_find_path(volume, path, &entry, err);
	if (rc < 0 || !entry)
		return rc;
	entry->node->recorded = true;
	return sight(volume, entry->node, out_sighting, err);
}

int volume_sight_inode(struct volume *volume, uint64_t ino, struct sighting *out_sighting,
                       struct error *err)
{
	HOLD(&volume->lock);
	struct node *node;
	int rc = node_get(volume, ino, &node, err);
	return rc < 0 ? rc : sight(volume, node, out_sighting, err);
}

void sighting_free(struct sighting *sighting)
{
	buffer_free(&sighting->target);
	if (sighting->store)
		blob_unpin_all(sighting->store, &sighting->pins);
}

bool volume_is_known_to_have(struct volume *volume, const char *name)
{
	HOLD(&volume->lock);
	const struct node *root = node_cached(volume, ROOT_INO);
	return root && directory_find(volume, root, name);
}
