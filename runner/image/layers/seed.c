/* seed.c - filling a job's artifacts from a directory of its image. */
#include <inttypes.h>

#include "fs/base/units.h"
#include "fs/tree/quota.h"
#include "runner/image/layers/copy.h"

static void give_to_job(const void *unused, struct stat *stat)
{
	stat->st_uid = stat->st_gid = JOB_OWNER;
	if (S_ISDIR(stat->st_mode))
		stat->st_mode |= S_IRWXU;
	else
		stat->st_mode = (stat->st_mode | S_IRUSR | S_IWUSR) & ~(mode_t)(S_ISUID | S_ISGID);
}

static int explain_quota(struct volume *artifacts, const char *path, struct error *err)
{
	struct volume_usage usage = volume_usage(artifacts);
	if (usage.last == LIMIT_FILES || usage.last == LIMIT_NAMES)
		return error_msg(err, EDQUOT,
		                 "the image has more files in '%.300s' than the quota max_files "
		                 "(%" PRIu64 ") allows: raise it",
		                 path, usage.quotas.files);
	if (usage.last == LIMIT_FILE_BYTES)
		return error_msg(err, EDQUOT,
		                 "the image has a file in '%.300s' that is larger than the quota "
		                 "max_file_bytes (%s): raise it",
		                 path, size_format(usage.quotas.file_bytes).text);
	return error_msg(err, EDQUOT,
	                 "the image has more in '%.300s' than the quota max_bytes (%s): raise it",
	                 path, size_format(usage.quotas.bytes).text);
}

int layers_seed(const struct layer_stack *stack, const char *path, struct volume *artifacts,
                struct error *err)
{
	AUTO_MERGED_ROOT struct merged_node root = { 0 };
	AUTO_BUFFER struct buffer steps = { 0 };
	int rc = merged_root_open(stack, &root, err)
	                 ?: merged_resolve(&root, path, true, &steps, err);
	if (rc != 0)
		return rc;
	const struct merged_node *source = merged_last_step(&steps);
	if (source->count > 0 && !merged_is_directory(source))
		return error_msg(err, ENOTDIR, "'%.300s' is a file in the image: name a directory",
		                 path);
	struct copy_target target = { artifacts, give_to_job };
	rc = copy_difference(&target, ROOT_INO, &(struct merged_node){ 0 }, source, err);
	if (rc == -EDQUOT)
		return explain_quota(artifacts, path, err);
	return rc ?: volume_usage(artifacts).files > 0;
}
