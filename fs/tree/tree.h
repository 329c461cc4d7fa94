/* tree.h - the volumes of a store: trees of files, each with its own quotas.
 *
 * A job's volume is writable from its creation until it is frozen, and a space always. Both keep
 * in memory what was used. A frozen volume is read from the store as needed, and dropped from
 * memory when idle. Inode numbers stay the same throughout.
 *
 * Ownership: tree_open() hands you the tree and tree_close() ends it, once every volume was
 *            dropped; NULL is fine. It borrows the store.
 * Locking:   any thread may call.
 */
#pragma once

#include "fs/store/tables/tree_rows.h"

struct tree;
struct volume;

struct tree_hooks {
	/* close() returns before its RELEASE request is served. So before a quota refuses bytes
	 * that an unlinked file may have freed, the tree calls this, with no lock held, to have
	 * such requests served. */
	void (*drain_requests)(void);
};

MUST_CHECK int tree_open(struct store *store, struct tree_hooks hooks, struct tree **out_tree,
                         struct error *err);
void tree_close(struct tree *tree);
struct store *tree_store(const struct tree *tree);

/* Each of these two gives a reference, to be dropped. A new root or layer has its empty directories
 * (see tree_rows.h), which belong to 0:0. A new layer is writable, and stays in memory, until
 * volume_freeze() or volume_discard(); the next start drops it unless an image has it. */
MUST_CHECK int volume_create(struct tree *tree, int64_t tenant, enum volume_kind kind,
                             struct quotas quotas, struct volume **out_volume, struct error *err);
MUST_CHECK int volume_get(struct tree *tree, int64_t id, struct volume **out_volume,
                          struct error *err);

/* As volume_get(), but NULL unless the volume is in memory. */
struct volume *volume_get_cached(struct tree *tree, int64_t id);

/* Allocates an id for a volume whose rows the caller writes itself. */
MUST_CHECK int tree_take_volume_id(struct tree *tree, int64_t *out_id, struct error *err);

/* Makes the next commit delete the volume. Its open files stay readable. */
void volume_discard(struct volume *volume);

/* Whether so many of the volume's changes wait for a commit, or for their records, that further
 * changes should wait too. handle_write() slows writers down by itself. */
bool volume_should_throttle(const struct volume *volume);

/* Drops a reference, and sets the pointer to NULL. NULL is fine. */
void volume_drop(struct volume **volume);

#define AUTO_VOLUME CLEANUP(volume_drop)

int64_t volume_id(const struct volume *volume);
enum volume_kind volume_kind(const struct volume *volume);
int64_t volume_tenant(const struct volume *volume);

/* The directory that holds the volume's files, and that its paths start from: LAYER_TOP_INO for a
 * root layer, and otherwise ROOT_INO. */
uint64_t volume_top(const struct volume *volume);
