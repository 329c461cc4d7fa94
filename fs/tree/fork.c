/* Forks: a job's volume that starts as a copy of another. Like a space, it is read from the store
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

int volume_fork(struct tree *tree, int64_t source, struct quotas quotas, struct volume **out_volume,
                struct error *err)
{
	struct volume_row row;
	int rc = get_source(tree, source, quotas, &row, err);
	if (rc < 0)
		return rc;
	row.kind = VOLUME_ARTIFACTS;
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
