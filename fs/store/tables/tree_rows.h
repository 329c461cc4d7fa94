/* tree_rows.h - volumes, inodes and entries as jobs.db holds them.
 *
 * The put and drop calls add to a commit's batch, and the other calls read what was last committed,
 * so whoever changes a row keeps it in memory until then. schema.sql explains the fields.
 *
 * Ownership: rows and their strings are borrowed for the call, both ways.
 * Locking:   any thread may read.
 */
#pragma once

#include "fs/base/path.h"
#include "fs/store/batch.h"
#include "fs/store/store.h"

/* In artifacts and spaces, an owner is a uid or gid of the host, or JOB_OWNER, which stands for the
 * job's own user or group, or SANDBOX_OWNER() of any other id in a sandbox. A volume that is a root
 * layer has plain ids of the sandbox. */
#define JOB_OWNER UINT32_MAX
#define SANDBOX_IDS 65536U
#define SANDBOX_OWNER(id) (0xfffe0000U + (id))

static inline bool is_sandbox_owner(uint32_t owner)
{
	return owner - SANDBOX_OWNER(0) < SANDBOX_IDS;
}

static inline uint32_t sandbox_id_of(uint32_t sandbox_owner)
{
	return sandbox_owner - SANDBOX_OWNER(0);
}

enum {
	/* Lower numbers are left for whoever shows the volume. */
	ROOT_INO = 16,
	LAYER_TOP_INO = ROOT_INO + 1, /* The directory LAYER_UPPER_NAME. */
	INO_BITS = 36,
	/* The longest path from a volume's root. It is twice PATH_MAX, since programs reach deeper
	 * by relative paths. */
	VOLUME_PATH_MAX = 8191,
};

/* Inode numbers are below this. The last of INO_BITS is left for whoever shows the volume. */
#define INO_LIMIT ((uint64_t)1 << (INO_BITS - 1))

enum volume_kind {
	VOLUME_ARTIFACTS,
	VOLUME_LOGS,
	VOLUME_SPACE,
	VOLUME_CHECKPOINT,
	VOLUME_ROOT, /* A job's changes to its root. */
	VOLUME_ROOT_CHECKPOINT,
	VOLUME_LAYER, /* A layer of an image. */
};

/* A root layer is a volume whose directory LAYER_UPPER_NAME is a layer for overlayfs with
 * `userxattr`: a whiteout is a character device 0:0, and an opaque directory has an attribute. It
 * has no records, and shows exact modes and all types of file even when it is frozen. A job's root
 * also has overlayfs's LAYER_WORK_NAME, which is no part of the layer. */
static inline bool volume_kind_is_root_layer(enum volume_kind kind)
{
	return kind == VOLUME_ROOT || kind == VOLUME_ROOT_CHECKPOINT || kind == VOLUME_LAYER;
}

#define LAYER_UPPER_NAME "upper"
#define LAYER_WORK_NAME "work"

struct quotas {
	uint64_t bytes, file_bytes, files;
};

struct volume_row {
	int64_t id, tenant;
	enum volume_kind kind;
	int64_t epoch;
	uint64_t first_id, next_id;
	bool exact;
	uint64_t bytes, files, name_bytes, file_names, incomplete_names, history_bytes;
	struct quotas quotas;
	char artifacts_dir[ARTIFACTS_DIR_BYTES_MAX + 1]; /* "" for none */
};

enum file_state {
	FILE_FINALIZED, /* its blob is its content, and is hashed; or it is no regular file */
	FILE_WRITING,   /* its blob is content that it once had */
	FILE_CLOSED,    /* its blob is its content */
};

struct inode_row {
	uint64_t ino, parent;
	uint32_t mode, uid, gid, nlink;
	uint64_t size, allocated;
	int64_t atime, mtime, ctime;
	int64_t btime; /* to write 0 says that it is unknown; reading then gives an estimate */
	int64_t blob, author;
	enum file_state state;
	bool incomplete, by_host;
	uint32_t device;
	uint32_t xattrs_size;
	char *target, *xattrs;
};

struct entry_row {
	uint64_t parent, id, ino;
	const char *name;
};

void volume_row_put(struct batch *batch, const struct volume_row *volume);
void inode_row_put(struct batch *batch, const struct volume_row *volume,
                   const struct inode_row *inode);
/* Writes the inode's extended attributes, or drops their row if it has none. */
void inode_row_put_xattrs(struct batch *batch, const struct volume_row *volume,
                          const struct inode_row *inode);
void inode_row_drop(struct batch *batch, const struct volume_row *volume, uint64_t ino);
void entry_row_put(struct batch *batch, const struct volume_row *volume,
                   const struct entry_row *entry);
void entry_row_drop(struct batch *batch, const struct volume_row *volume,
                    const struct entry_row *entry);

/* Marks a volume as removed. Its rows and its checkpoints are then deleted in the background. */
void volume_row_drop(struct batch *batch, int64_t volume);

/* Drops the inodes that were unlinked and still open when a daemon died. */
void inode_rows_drop_unlinked(struct batch *batch, const struct volume_row *volume);

/* As volume_row_drop(), but at once and durably, even while commits are failing for lack of room.
 * It waits. */
MUST_CHECK int volume_row_drop_now(struct store *store, int64_t volume, struct error *err);

/* Has the next commit drop the volumes up to `last_id` that a crash left with no owner. */
void volume_rows_drop_unowned(struct store *store, int64_t last_id);

MUST_CHECK int volume_row_last_id(struct store *store, int64_t *out_id, struct error *err);

/* Whether a daemon that died would have left files to recover: 1 or 0. */
MUST_CHECK int volume_row_has_unfinalized(struct store *store, int64_t volume, struct error *err);

/* Whether any committed row gives or once gave a file of the volume extended attributes: 1 or 0. */
MUST_CHECK int volume_row_had_xattrs(struct store *store, int64_t volume, struct error *err);

/* Appends the inode number (uint64_t) of each file that has a name and isn't finalized. */
MUST_CHECK int inode_rows_unfinalized(struct store *store, int64_t volume, struct buffer *out_inos,
                                      struct error *err);

/* Appends the inode number (uint64_t) of each node whose user or group is a SANDBOX_OWNER(). */
MUST_CHECK int inode_rows_sandbox_owned(struct store *store, int64_t volume,
                                        struct buffer *out_inos, struct error *err);

/* Fails with -ESTALE if there is no such volume. */
MUST_CHECK int volume_row_get(struct store *store, int64_t id, struct volume_row *out_volume,
                              struct error *err);

/* `entry` is NULL except in a listing. A negative result ends the walk, and is its result. */
typedef int inode_visitor(void *context, const struct entry_row *entry,
                          const struct inode_row *inode, struct error *err);

/* inode_row_get() visits one inode, if it exists. inode_rows_in() visits a directory's entries in
 * the order of their ids. */
MUST_CHECK int inode_row_get(struct store *store, int64_t volume, uint64_t ino,
                             inode_visitor *visit, void *context, struct error *err);
MUST_CHECK int inode_rows_in(struct store *store, int64_t volume, uint64_t directory,
                             inode_visitor *visit, void *context, struct error *err);
