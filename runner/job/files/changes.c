/* changes.c - finds checkpoints by name, and compares the files of two trees. */
#include "runner/job/files/changes.h"

#include <string.h>

#include "fs/artifact/record.h"
#include "fs/base/cleanup.h"
#include "fs/base/units.h"
#include "fs/store/tables/history_rows.h"
#include "fs/tree/history.h"
#include "fs/tree/links.h"
#include "runner/job/context.h"
#include "runner/job/records/internal.h"

/* Checkpoints are read from the last commit, which may not yet have the checkpoint of the files
 * that a job started with. */
static int find_checkpoint(struct jobs *jobs, struct revision *revision, int64_t number,
                           struct error *err)
{
	if (!revision->job.finished_at)
		jobs_commit_if_possible(jobs);
	revision->checkpoint = number;
	struct checkpoint_volumes volumes = { 0 };
	int rc = checkpoint_find(jobs->tree, revision->job.volume, (uint32_t)number, &volumes, err);
	revision->volume = volumes.artifacts;
	revision->root = checkpoint_root(&revision->job, volumes);
	return rc < 0 ? error_wrap(err, rc, "job %s", revision->job.name) : 0;
}

int jobs_find_revision(struct jobs *jobs, int64_t tenant, const char *name,
                       struct revision *out_revision, struct error *err)
{
	const char *at = strchrnul(name, '@');
	AUTO_FREE char *id = strndup(name, (size_t)(at - name));
	struct revision revision = { .checkpoint = NO_CHECKPOINT };
	uint64_t number = 0;
	if (*at && (count_parse(at + 1, &number, NULL) < 0 || number > UINT32_MAX))
		return error_msg(
			err, EINVAL,
			"'%.100s' names no checkpoint: after the @ comes a command's number, or 0",
			name);
	if (!id)
		return error_oom(err);
	int rc = tenant == ANY_TENANT
	                 ? jobs_find(jobs, id, &revision.job, err)
	                 : jobs_find_for_tenant_id(jobs, tenant, id, &revision.job, err);
	revision.volume = revision.job.volume;
	revision.root = revision.job.root;
	if (rc == 0 && *at)
		rc = find_checkpoint(jobs, &revision, (int64_t)number, err);
	if (rc == 0)
		*out_revision = revision;
	return rc;
}

/* Moves the revision to its job's newest checkpoint, which is number 0 until the first command has
 * ended. */
static int move_to_newest(struct jobs *jobs, struct revision *revision, struct error *err)
{
	struct checkpoint_row newest = { 0 };
	if (!revision->job.finished_at)
		jobs_commit_if_possible(jobs);
	int rc = checkpoint_row_newest(jobs->store, revision->job.volume, &newest, err);
	return rc < 0 ? rc : find_checkpoint(jobs, revision, newest.number, err);
}

int jobs_map_to_artifacts(struct jobs *jobs, const struct catalog_entry *job, struct buffer *path,
                          struct error *err)
{
	AUTO_VOLUME struct volume *volume = NULL;
	int rc = volume_get(jobs->tree, job->volume, &volume, err);
	if (rc < 0)
		return error_wrap(err, rc, "job %s", job->name);
	path_map_to_artifacts(path, volume_artifacts_dir(volume));
	return path->failed ? error_oom(err) : 0;
}

int jobs_find_fixed_revision(struct jobs *jobs, int64_t tenant, const char *name,
                             struct revision *out_revision, struct error *err)
{
	struct revision revision;
	int rc = jobs_find_revision(jobs, tenant, name, &revision, err);
	if (rc == 0 && revision.checkpoint == NO_CHECKPOINT && !revision.job.finished_at)
		rc = move_to_newest(jobs, &revision, err);
	if (rc == 0)
		*out_revision = revision;
	return rc;
}

/* Two trees, and which of the paths that differ between them count. */
struct revision_comparison {
	struct revision before, after;
	bool with_ignored;
	/* The paths to compare, each with its NUL; NULL for all. */
	const struct buffer *paths;
	/* Others changed files while the command ran, so only the command's own paths count. */
	bool only_own_paths;
	struct buffer own_paths; /* the hashes of those paths */
};

static void comparison_free(struct revision_comparison *comparison)
{
	buffer_free(&comparison->own_paths);
}

/* For a job whose first command hasn't ended. Files may have been uploaded before that command
 * started, so this moves the revision to the checkpoint of its start, if there is one. */
static int move_to_first_start(struct jobs *jobs, struct revision *revision, struct error *err)
{
	struct checkpoint_row row;
	int rc = checkpoint_row_any_from(jobs->store, revision->job.volume, CHECKPOINT_AT_START + 1,
	                                 &row, err);
	if (rc > 0 && row.number == CHECKPOINT_AT_START + 1)
		revision->volume = row.volume;
	return MIN(rc, 0);
}

/* Moves `after` to a command's checkpoint, and `before` to that command's base. If the command
 * never got a checkpoint, as in a job that a crash ended, `after` stays at the job's current
 * files. */
static int select_command_revisions(struct jobs *jobs, struct revision_comparison *comparison,
                                    struct error *err)
{
	struct revision *before = &comparison->before, *after = &comparison->after;
	struct revision newest = *after;
	int rc = after->checkpoint == NO_CHECKPOINT ? move_to_newest(jobs, &newest, err) : 0;
	*before = newest;
	if (rc < 0)
		return rc;
	if (after->checkpoint == NO_CHECKPOINT && newest.checkpoint == 0)
		return move_to_first_start(jobs, before, err);
	*after = newest;
	before->volume = 0;
	if (after->checkpoint == 0)
		return 0;

	int64_t job = after->job.volume;
	uint32_t number = (uint32_t)after->checkpoint;
	struct checkpoint_volumes base;
	rc = checkpoint_find_base(jobs->tree, job, number, &base, err);
	if (rc < 0)
		return error_wrap(err, rc, "job %s", after->job.name);
	before->volume = base.artifacts;
	rc = command_paths_get(jobs->store, job, number, &comparison->own_paths, err);
	comparison->only_own_paths = rc > 0;
	return MIN(rc, 0);
}

static int compare_item_paths(const void *one, const void *other)
{
	return strcmp((*(const struct tree_snapshot_item *const *)one)->path,
	              (*(const struct tree_snapshot_item *const *)other)->path);
}

/* Snapshots the revision, and lists its files and links in `out_items`, sorted by path and ending
 * in NULL. */
static int list_sorted_items(struct jobs *jobs, const struct revision *revision,
                             const struct buffer *paths, struct tree_snapshot **out_snapshot,
                             struct buffer *out_items, struct error *err)
{
	AUTO_VOLUME struct volume *volume = NULL;
	const struct tree_snapshot_item *item;
	int rc = revision->volume ? volume_get(jobs->tree, revision->volume, &volume, err) : 0;
	if (volume && revision->checkpoint == NO_CHECKPOINT)
		rc = mount_write_back(jobs->mount, volume, ALL_FILES, err);
	if (volume && rc == 0)
		rc = tree_snapshot_take_paths(volume, LINKS_AS_WRITTEN, paths, out_snapshot, err);
	if (rc < 0)
		return error_wrap(err, rc, "job %s", revision->job.name);
	for (size_t i = 0; volume && i < tree_snapshot_count(*out_snapshot); i++) {
		item = tree_snapshot_at(*out_snapshot, i);
		if (!S_ISDIR(item->mode))
			buffer_append(out_items, &item, sizeof(void *));
	}
	item = NULL;
	if (!buffer_append(out_items, &item, sizeof(void *)))
		return error_oom(err);
	qsort(out_items->data, BUFFER_COUNT(out_items, void *) - 1, sizeof(void *),
	      compare_item_paths);
	return 0;
}

static void close_content(struct content **content)
{
	content_close(*content);
}

/* Returns 1 if the two files, which are of one size, differ in content, else 0. */
static int compare_bytes(const struct changes *changes, const struct file_change *pair,
                         struct error *err)
{
	CLEANUP(close_content) struct content *before = NULL, *after = NULL;
	char old[32 * KIB], new[sizeof(old)];
	int rc = tree_snapshot_open(changes->before, pair->before, &before, err)
	                 ?: tree_snapshot_open(changes->after, pair->after, &after, err);
	for (uint64_t at = 0; rc >= 0 && at < pair->before->size; at += sizeof(old)) {
		int size = content_read(before, at, old, sizeof(old), err);
		rc = size < 0 ? size : content_read(after, at, new, sizeof(new), err);
		if (rc >= 0 && (rc != size || memcmp(old, new, (size_t)size) != 0))
			return 1;
	}
	return MIN(rc, 0);
}

/* Returns 1 if the two sides differ, else 0. A file that was open has no hash yet, and two blobs
 * may hold the same bytes. */
static int file_differs(struct jobs *jobs, const struct changes *changes,
                        const struct file_change *pair, struct error *err)
{
	const struct tree_snapshot_item *before = pair->before, *after = pair->after;
	if (!before || !after || before->mode != after->mode)
		return 1;
	if (S_ISLNK(before->mode))
		return strcmp(before->target, after->target) != 0;
	if (before->size != after->size || before->blob == after->blob)
		return before->size != after->size;
	struct blob_info old, new;
	int rc = blob_describe(jobs->store, before->blob, &old, err)
	                 ?: blob_describe(jobs->store, after->blob, &new, err);
	if (rc != 0)
		return rc;
	return old.hashed && new.hashed ? memcmp(old.sha256, new.sha256, sizeof(old.sha256)) != 0
	                                : compare_bytes(changes, pair, err);
}

/* Orders the heads of two sorted lists, where the end of a list comes last. */
static int compare_heads(const struct tree_snapshot_item *const *before,
                         const struct tree_snapshot_item *const *after)
{
	if (!*before)
		return 1;
	return *after ? compare_item_paths(before, after) : -1;
}

static int collect_changes(struct jobs *jobs, const struct tree_snapshot_item *const *before,
                           const struct tree_snapshot_item *const *after,
                           const struct revision_comparison *comparison, struct changes *changes,
                           struct error *err)
{
	AUTO_BUFFER struct buffer items = { 0 };
	while (*before || *after) {
		int order = compare_heads(before, after);
		const char *path = (order <= 0 ? *before : *after)->path;
		struct file_change pair = { order <= 0 ? *before++ : NULL,
			                    order >= 0 ? *after++ : NULL };
		if (comparison->only_own_paths && !path_hashes_have(&comparison->own_paths, path))
			continue;
		int rc = file_differs(jobs, changes, &pair, err);
		if (rc < 0)
			return rc;
		if (rc > 0 && !comparison->with_ignored &&
		    artifact_is_ignored(jobs->config.ignore, path))
			changes->ignored++;
		else if (rc > 0 && !buffer_append(&items, &pair, sizeof(pair)))
			return error_oom(err);
	}
	changes->count = BUFFER_COUNT(&items, struct file_change);
	changes->items = (void *)TAKE(items.data);
	return 0;
}

static int compare_revisions(struct jobs *jobs, const struct revision_comparison *comparison,
                             struct changes *changes, struct error *err)
{
	AUTO_BUFFER struct buffer old = { 0 }, new = { 0 };
	const struct buffer *paths = comparison->paths;
	int rc = list_sorted_items(jobs, &comparison->before, paths, &changes->before, &old, err);
	if (rc < 0)
		return rc;
	rc = list_sorted_items(jobs, &comparison->after, paths, &changes->after, &new, err);
	if (rc < 0)
		return rc;
	return collect_changes(jobs, (void *)old.data, (void *)new.data, comparison, changes, err);
}

int jobs_compare(struct jobs *jobs, const char *from, const char *to, bool with_ignored,
                 struct changes **out_changes, struct error *err)
{
	CLEANUP(comparison_free)
	struct revision_comparison comparison = { .with_ignored = with_ignored };
	int rc = jobs_find_revision(jobs, ANY_TENANT, to ?: from, &comparison.after, err);
	if (rc == 0)
		rc = to ? jobs_find_revision(jobs, ANY_TENANT, from, &comparison.before, err)
		        : select_command_revisions(jobs, &comparison, err);
	if (rc != 0)
		return rc;
	struct changes *changes = calloc(1, sizeof(*changes));
	rc = changes ? compare_revisions(jobs, &comparison, changes, err) : error_oom(err);
	if (rc == 0)
		*out_changes = TAKE(changes);
	changes_free(changes);
	return rc;
}

/* If the command's base was dropped while it ran, the files that it left count as added. */
static int compare_paths(struct jobs *jobs, const struct catalog_entry *job, uint32_t command,
                         const struct buffer *paths, struct changes *changes, struct error *err)
{
	struct checkpoint_volumes before = { 0 }, after = { 0 };
	int rc = store_sync(jobs->store, err);
	if (rc < 0)
		return rc;
	rc = checkpoint_find_base(jobs->tree, job->volume, command, &before, err);
	if (rc < 0 && rc != -ENOENT)
		return rc;
	rc = checkpoint_find(jobs->tree, job->volume, command, &after, err);
	struct revision_comparison comparison = { { *job, .volume = before.artifacts },
		                                  { *job, .volume = after.artifacts },
		                                  .paths = paths };
	return rc < 0 ? rc : compare_revisions(jobs, &comparison, changes, err);
}

int jobs_count_changes(struct jobs *jobs, const struct catalog_entry *job, uint32_t command,
                       const struct buffer *paths, struct change_counts *out_counts,
                       struct error *err)
{
	AUTO_BUFFER struct buffer counted = { 0 };
	for (const char *path = NULL; (path = buffer_next_string(paths, path));)
		if (!artifact_is_ignored(jobs->config.ignore, path))
			buffer_add_string(&counted, path);
	struct changes *changes = counted.failed ? NULL : calloc(1, sizeof(*changes));
	if (!changes)
		return error_oom(err);
	int rc = counted.size > 0 ? compare_paths(jobs, job, command, &counted, changes, err) : 0;
	*out_counts = (struct change_counts){ 0 };
	for (size_t i = 0; i < changes->count; i++) {
		const struct file_change *change = &changes->items[i];
		out_counts->added += !change->before;
		out_counts->changed += change->before && change->after;
		out_counts->removed += !change->after;
	}
	changes_free(changes);
	return rc;
}

void changes_free(struct changes *changes)
{
	if (!changes)
		return;
	free(changes->items);
	tree_snapshot_free(changes->before);
	tree_snapshot_free(changes->after);
	free(changes);
}
