/* seed.c - filling a job's artifacts from a directory of its image. */
#include <inttypes.h>
#include <string.h>

#include "fs/base/units.h"
#include "fs/tree/quota.h"
#include "runner/image/layers/copy.h"
#include "runner/image/layers/walk.h"
#include "runner/sandbox/common/accounts.h"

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

/* `wanted` has the bits of "others", such as S_IROTH. */
static bool is_permitted(const struct sandbox_account *user, const struct stat *stat, mode_t wanted)
{
	bool is_member = stat->st_gid == user->gid;
	for (size_t i = 0; i < user->group_count; i++)
		is_member |= stat->st_gid == user->groups[i];
	mode_t granted = is_member ? stat->st_mode >> 3 : stat->st_mode;
	return user->uid == 0 || stat->st_uid == user->uid || (granted & wanted) == wanted;
}

struct read_check {
	const struct sandbox_account *reader;
	const char *top;
};

static int check_item(void *context, const struct walk_item *item, struct error *err)
{
	const struct read_check *check = context;
	const struct stat *stat = &item->after->stat;
	mode_t wanted = S_ISDIR(stat->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
	if (S_ISLNK(stat->st_mode) || is_permitted(check->reader, stat, wanted))
		return 0;
	return error_msg(err, EACCES, "the user '%s' may not read '%.300s%s%.300s' in the image",
	                 check->reader->name, check->top, item->depth > 0 ? "/" : "", item->path);
}

int layers_check_readable(const struct layer_stack *stack, const char *path,
                          const struct sandbox_account *reader, struct error *err)
{
	AUTO_MERGED_ROOT struct merged_node root = { 0 };
	AUTO_BUFFER struct buffer steps = { 0 }, resolved = { 0 };
	int rc = merged_root_open(stack, &root, err)
	                 ?: merged_resolve(&root, path, true, &steps, err);
	if (rc != 0)
		return rc;
	BUFFER_EACH (const struct merged_step, step, &steps) {
		if (*step->name && !buffer_printf(&resolved, "/%s", step->name))
			return error_oom(err);
		if (merged_is_directory(&step->node) &&
		    !is_permitted(reader, &step->node.stat, S_IXOTH))
			return error_msg(err, EACCES,
			                 "the user '%s' may not enter '%.300s' in the image",
			                 reader->name, resolved.data ?: "/");
	}
	if (strcmp(buffer_text(&resolved), path) != 0)
		return error_msg(err, EACCES,
		                 "'%.300s' leads through a symbolic link in the image: name "
		                 "'%.300s' instead",
		                 path, resolved.data ?: "/");
	const struct merged_node *top = merged_last_step(&steps);
	if (top->count == 0)
		return 0;
	return merged_walk(&(struct merged_node){ 0 }, top, check_item,
	                   &(struct read_check){ reader, path }, err);
}
