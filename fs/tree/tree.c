#include "fs/tree/tree.h"

#include <malloc.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/store/content/content.h"
#include "fs/tree/internal.h"

/* Idle volumes are kept in memory up to this many nodes, about 35 MiB. One that was used within
 * IDLE_AT_LEAST is kept anyway, or readers of two large directories would keep evicting each
 * other's. */
enum {
	IDLE_NODES_MAX = 100000,
	VOLUME_WEIGHT = 8
};
#define IDLE_AT_LEAST (SECOND / 2)

/* A volume's id and an inode's number share 64 bits. */
#define VOLUME_ID_MAX (((int64_t)1 << (63 - INO_BITS)) - 1)

static struct volume *volume_new(struct tree *tree, const struct volume_row *row)
{
	ASSERT_HELD(&tree->lock);
	struct volume *volume = calloc(1, sizeof(*volume));
	if (!volume)
		return NULL;
	volume->tree = tree;
	volume->row = *row;
	volume->refs = 1;
	list_init(&volume->changed_link);
	list_init(&volume->idle_link);
	list_init(&volume->flusher_link);
	list_init(&volume->dirty_nodes);
	list_init(&volume->dirty_entries);
	list_init(&volume->unlinked_nodes);
	list_init(&volume->unfinalized);
	list_init(&volume->writers);
	volume->replaced.original_epoch = -1;
	map_add(&tree->volumes, &volume->link, (uint64_t)row->id);
	return volume;
}

static void free_node_link(struct map_link *link)
{
	node_free(CONTAINER_OF(link, struct node, link));
}

static void volume_free(struct volume *volume)
{
	map_drain(&volume->nodes, free_node_link);
	map_free(&volume->entries);
	buffer_free(&volume->taken.statements);
	buffer_free(&volume->interrupted_commands);
	buffer_free(&volume->recorded_writers);
	attribution_free(&volume->attribution);
	buffer_free(&volume->change_queue.items);
	buffer_free(&volume->dropped_inodes);
	buffer_free(&volume->dropped_entries);
	blob_unpin_all(volume->tree->store, &volume->pins);
	free(volume->store_refusal);
	free(volume);
}

struct store *tree_store(const struct tree *tree)
{
	return tree->store;
}

int tree_take_volume_id(struct tree *tree, int64_t *out_id, struct error *err)
{
	HOLD(&tree->lock);
	if (tree->last_id == VOLUME_ID_MAX)
		return error_msg(
			err, ENOSPC,
			"the store has had all the jobs and checkpoints that it can number");
	*out_id = ++tree->last_id;
	return 0;
}

struct volume *tree_add_volume(struct tree *tree, const struct volume_row *row)
{
	HOLD(&tree->lock);
	return volume_new(tree, row);
}

static int add_root(struct volume *volume, struct error *err)
{
	int64_t now = clock_wall();
	uint32_t owner = volume_kind_is_root_layer(volume->row.kind) ? 0 : JOB_OWNER;
	struct inode_row row = {
		.ino = ROOT_INO,
		.parent = ROOT_INO,
		.mode = S_IFDIR | 0755,
		.uid = owner,
		.gid = owner,
		.nlink = 2,
		.atime = now,
		.mtime = now,
		.ctime = now,
		.btime = now,
	};
	HOLD(&volume->lock);
	struct node *root = node_new(volume, &row);
	if (!root)
		return error_oom(err);
	root->directory->loaded = true;
	node_mark_dirty(volume, root);
	return 0;
}

static int add_layer_directories(struct volume *volume, struct error *err)
{
	const struct node_spec spec = { S_IFDIR | 0755 };
	struct stat made;
	int rc = volume_make(volume, ROOT_INO, LAYER_UPPER_NAME, &spec, &made, err);
	assert(rc < 0 || made.st_ino == LAYER_TOP_INO);
	if (rc == 0 && volume->row.kind == VOLUME_ROOT)
		rc = volume_make(volume, ROOT_INO, LAYER_WORK_NAME, &spec, &made, err);
	if (rc < 0)
		volume_discard(volume);
	return rc;
}

int volume_create(struct tree *tree, int64_t tenant, enum volume_kind kind, struct quotas quotas,
                  struct volume **out_volume, struct error *err)
{
	struct volume_row row = { .tenant = tenant,
		                  .kind = kind,
		                  .epoch = 1,
		                  .next_id = ROOT_INO + 1,
		                  .quotas = quotas };
	int rc = tree_take_volume_id(tree, &row.id, err);
	if (rc < 0)
		return rc;
	AUTO_VOLUME struct volume *volume = tree_add_volume(tree, &row);
	rc = volume ? add_root(volume, err) : error_oom(err);
	if (rc == 0 && volume_kind_is_root_layer(kind))
		rc = add_layer_directories(volume, err);
	if (rc == 0)
		*out_volume = TAKE(volume);
	return rc;
}

static void leave_idle(struct tree *tree, struct volume *volume)
{
	ASSERT_HELD(&tree->lock);
	list_remove(&volume->idle_link);
	tree->idle_weight -= volume->idle_weight;
	volume->idle_weight = 0;
}

static struct volume *ref_cached(struct tree *tree, int64_t id)
{
	struct map_link *link = map_find(&tree->volumes, (uint64_t)id);
	if (!link)
		return NULL;
	struct volume *volume = CONTAINER_OF(link, struct volume, link);
	leave_idle(tree, volume);
	volume->refs++;
	return volume;
}

struct volume *volume_get_cached(struct tree *tree, int64_t id)
{
	HOLD(&tree->lock);
	return ref_cached(tree, id);
}

int volume_get(struct tree *tree, int64_t id, struct volume **out_volume, struct error *err)
{
	HOLD(&tree->lock);
	struct volume *volume = ref_cached(tree, id);
	if (volume) {
		*out_volume = volume;
		return 0;
	}
	struct volume_row row;
	int rc = volume_row_get(tree->store, id, &row, err);
	if (rc < 0)
		return rc;
	volume = volume_new(tree, &row);
	if (!volume)
		return error_oom(err);
	volume->partial = true;
	volume->frozen = row.kind != VOLUME_SPACE;
	*out_volume = volume;
	return 0;
}

struct volume *volume_ref(struct volume *volume)
{
	HOLD(&volume->tree->lock);
	volume->refs++;
	return volume;
}

/* The steady time at which the oldest idle volume is to be evicted, or NEVER. */
static int64_t eviction_due(struct tree *tree)
{
	ASSERT_HELD(&tree->lock);
	if (tree->idle_weight <= IDLE_NODES_MAX)
		return NEVER;
	return CONTAINER_OF(tree->idle.next, struct volume, idle_link)->idle_since + IDLE_AT_LEAST;
}

/* Once a volume has no reference, nobody else reads its fields. */
static void put_volume(struct volume *volume)
{
	struct tree *tree = volume->tree;
	HOLD(&tree->lock);
	if (--volume->refs > 0 || !volume->frozen)
		return;
	volume->idle_weight = volume->nodes.count + VOLUME_WEIGHT;
	volume->idle_since = clock_steady();
	tree->idle_weight += volume->idle_weight;
	list_push(&tree->idle, &volume->idle_link);
	if (tree->idle_weight > IDLE_NODES_MAX)
		worker_wake_at(&tree->unloader, eviction_due(tree));
}

void volume_drop(struct volume **volume)
{
	if (*volume)
		put_volume(TAKE(*volume));
}

/* Returns a volume for the caller to free outside the lock, or NULL if none is due yet. */
static struct volume *evict_oldest(struct tree *tree, int64_t *out_due)
{
	HOLD(&tree->lock);
	*out_due = eviction_due(tree);
	if (*out_due > clock_steady())
		return NULL;
	struct volume *oldest = CONTAINER_OF(tree->idle.next, struct volume, idle_link);
	/* Invariant 1: a volume with changes holds a reference, and so is never idle. */
	assert(!oldest->changed && list_empty(&oldest->dirty_nodes) &&
	       list_empty(&oldest->dirty_entries));
	leave_idle(tree, oldest);
	map_remove(&tree->volumes, &oldest->link);
	return oldest;
}

/* free() gives the system back only the top of the heap, and an import's nodes lie all over it. */
static int64_t evict_idle_volumes(void *tree)
{
	int64_t due;
	size_t nodes = 0;
	for (struct volume *volume; (volume = evict_oldest(tree, &due));) {
		nodes += volume->nodes.count;
		volume_free(volume);
	}
	if (nodes > IDLE_NODES_MAX)
		malloc_trim(0);
	return due;
}

int tree_open(struct store *store, struct tree_hooks hooks, struct tree **out_tree,
              struct error *err)
{
	AUTO_FREE struct tree *tree = calloc(1, sizeof(*tree));
	if (!tree)
		return error_oom(err);
	tree->store = store;
	tree->hooks = hooks;
	list_init(&tree->changed);
	list_init(&tree->idle);
	arc4random_buf(&tree->name_seed, sizeof(tree->name_seed));

	int rc = volume_row_last_id(store, &tree->last_id, err);
	if (rc == 0)
		rc = worker_start(&tree->unloader, "unloader", evict_idle_volumes, tree, err);
	if (rc == 0)
		rc = flusher_start(tree, err);
	if (rc < 0) {
		worker_stop(&tree->unloader);
		return rc;
	}
	store_set_commit_hook(store, tree_collect_dirty_rows, tree);
	volume_rows_drop_unowned(store, tree->last_id);
	*out_tree = TAKE(tree);
	return 0;
}

static void free_volume_link(struct map_link *link)
{
	volume_free(CONTAINER_OF(link, struct volume, link));
}

void tree_close(struct tree *tree)
{
	if (!tree)
		return;
	flusher_stop(tree);
	worker_stop(&tree->unloader);
	/* Commits the last dirty rows. After a failure the store keeps them, and its closing
	 * reports it. */
	IGNORE_RESULT(store_sync(tree->store, NULL));
	store_set_commit_hook(tree->store, NULL, NULL);

	map_drain(&tree->volumes, free_volume_link);
	free(tree);
}

int64_t volume_id(const struct volume *volume)
{
	return volume->row.id;
}

enum volume_kind volume_kind(const struct volume *volume)
{
	return volume->row.kind;
}

int64_t volume_tenant(const struct volume *volume)
{
	return volume->row.tenant;
}

uint64_t volume_top(const struct volume *volume)
{
	return volume_kind_is_root_layer(volume->row.kind) ? LAYER_TOP_INO : ROOT_INO;
}
