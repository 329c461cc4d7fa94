/* Forks: a volume that starts as a copy of another. Like a space, it is read from the store
 * as needed. */
#include <inttypes.h>

#include "fs/base/cleanup.h"
#include "fs/base/units.h"
#include "fs/store/tables/history_rows.h"
#include "fs/tree/freeze.h"
#include "fs/tree/history.h"
#include "fs/tree/internal.h"

static int check_fit(const struct volume_row *source, struct quotas quotas, struct error *err)
{
	if (volume_kind_is_root_layer(source->kind) &&
	    (source->bytes > quotas.bytes || source->files > quotas.files))
		return error_msg(err, EDQUOT,
		                 "its root has %s in %" PRIu64
		                 " files, which is more than root_bytes (%s) allows",
		                 size_format(source->bytes).text, source->files,
		                 size_format(quotas.bytes).text);
	if (source->bytes > quotas.bytes)
		return error_msg(err, EDQUOT, "its %s are more than the quota max_bytes (%s)",
		                 size_format(source->bytes).text, size_format(quotas.bytes).text);
	if (source->files > quotas.files)
		return error_msg(err, EDQUOT,
		                 "its %" PRIu64 " files are more than the quota "
		                 "max_files (%" PRIu64 ")",
		                 source->files, quotas.files);
	return 0;
}

static int get_source(struct tree *tree, int64_t id, struct quotas quotas,
                      struct volume_row *out_row, struct error *err)
{
	int rc = volume_row_get(tree->store, id, out_row, err);
	if (rc == -ESTALE)
		return error_msg(err, ENOENT, "it was removed");
	return rc ?: check_fit(out_row, quotas, err);
}

/* Files that were open at the checkpoint are treated as after a crash. */
static int recover_fork(struct volume *volume, bool exact, struct error *err)
{
	mutex_lock(&volume->lock);
	volume->partial = true;
	volume_mark_changed(volume);
	mutex_unlock(&volume->lock);
	int rc = exact ? volume_recover_files(volume, err) : volume_recover(volume, err);
	if (rc < 0)
		volume_discard(volume);
	return rc;
}

int volume_check_forkable(struct tree *tree, int64_t source, struct quotas quotas,
                          struct error *err)
{
	struct volume_row row;
	return get_source(tree, source, quotas, &row, err);
}

static int fork_volume(struct tree *tree, int64_t source, struct quotas quotas, bool is_for_image,
                       struct volume **out_volume, struct error *err)
{
	struct volume_row row;
	int rc = get_source(tree, source, quotas, &row, err);
	if (rc < 0)
		return rc;
	assert(!is_for_image || volume_kind_is_root_layer(row.kind));
	if (is_for_image)
		row.kind = VOLUME_LAYER;
	else
		row.kind = volume_kind_is_root_layer(row.kind) ? VOLUME_ROOT : VOLUME_ARTIFACTS;
	row.epoch++;
	row.first_id = row.next_id;
	row.history_bytes = 0;
	row.quotas = quotas;
	rc = tree_take_volume_id(tree, &row.id, err);
	if (rc < 0)
		return rc;
	rc = fork_row_put_now(tree->store, &row, source, err);
	if (rc < 0)
		return rc;
	AUTO_VOLUME struct volume *volume = tree_add_volume(tree, &row);
	rc = volume ? recover_fork(volume, row.exact, err) : error_oom(err);
	if (rc == 0)
		*out_volume = TAKE(volume);
	return rc;
}

int volume_fork(struct tree *tree, int64_t source, struct quotas quotas, struct volume **out_volume,
                struct error *err)
{
	return fork_volume(tree, source, quotas, false, out_volume, err);
}

int volume_fork_layer(struct tree *tree, int64_t source, struct volume **out_volume,
                      struct error *err)
{
	return fork_volume(tree, source, (struct quotas){ INT64_MAX, INT64_MAX, INT64_MAX }, true,
	                   out_volume, err);
}

/* Returns whether the owner has changed. */
static bool reset_owner(uint32_t *owner, bool only_root)
{
	if (only_root ? *owner != SANDBOX_OWNER(0) : !is_sandbox_owner(*owner))
		return false;
	*owner = JOB_OWNER;
	return true;
}

int volume_reset_owners(struct volume *artifacts, bool only_root, struct error *err)
{
	AUTO_BUFFER struct buffer inos = { 0 };
	int rc = inode_rows_sandbox_owned(artifacts->tree->store, artifacts->row.id, &inos, err);
	if (rc < 0)
		return rc;
	HOLD(&artifacts->lock);
	BUFFER_EACH (uint64_t, ino, &inos) {
		struct node *node;
		rc = node_get(artifacts, *ino, &node, err);
		if (rc != 0)
			return rc;
		bool has_new_user = reset_owner(&node->row.uid, only_root);
		if (reset_owner(&node->row.gid, only_root) || has_new_user)
			node_mark_dirty(artifacts, node);
	}
	return 0;
}
