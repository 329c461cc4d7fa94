/* request_diff.c - the request `diff`: the files that differ between two checkpoints, and their
 * bytes. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/units.h"
#include "fs/tree/links.h"
#include "runner/api/control/patch_protocol.h"
#include "runner/api/control/reply_stream.h"
#include "runner/job/files/revision_root.h"

struct diff_state {
	struct reply_stream reply_stream;
	struct changes *changes;
	struct buffer top;    /* The directory that paths are relative to: "", "a/b/" or "/a/". */
	struct buffer chosen; /* A struct file_change for each change below `top`. */
	size_t ignored, outside; /* How many changes were left out. */
};

static void diff_state_free(struct diff_state *diff)
{
	reply_stream_close(&diff->reply_stream);
	changes_free(diff->changes);
	buffer_free(&diff->top);
	buffer_free(&diff->chosen);
}

static const char *path_of(const struct file_change *change)
{
	return (change->after ?: change->before)->path;
}

/* Whether only the file's mode changed, so that a patch needs none of its bytes. */
static bool keeps_bytes(const struct file_change *change)
{
	const struct tree_snapshot_item *before = change->before, *after = change->after;
	return before && after && S_ISREG(before->mode) && S_ISREG(after->mode) &&
	       before->blob == after->blob;
}

static int read_top(struct jobs *jobs, const json_t *request, const char *revision_name,
                    struct buffer *top, struct error *err)
{
	AUTO_FREE char *given = wire_to_bytes(json_object_get(request, "relative"));
	AUTO_BUFFER struct buffer resolved = { 0 };
	path_resolve_lexically(&resolved, ARTIFACTS_PATH);
	if (!path_resolve_lexically(&resolved, given ?: ""))
		return error_oom(err);
	struct revision revision;
	int rc = jobs_find_revision(jobs, ANY_TENANT, revision_name, &revision, err)
	                 ?: jobs_map_to_artifacts(jobs, &revision.job, &resolved, err);
	if (rc < 0)
		return rc;
	if (!path_within(resolved.data, ARTIFACTS_PATH))
		return error_msg(err, EINVAL, "--relative: '%.300s' is outside %s", given,
		                 ARTIFACTS_PATH);
	const char *below = resolved.data + strlen(ARTIFACTS_PATH);
	return !*below || buffer_printf(top, "%s/", below + 1) ? 0 : error_oom(err);
}

static size_t count_of(const struct tree_snapshot *snapshot)
{
	return snapshot ? tree_snapshot_count(snapshot) : 0;
}

static bool has_top(const struct tree_snapshot *snapshot, const struct buffer *top)
{
	for (size_t i = 0; i < count_of(snapshot); i++) {
		const struct tree_snapshot_item *item = tree_snapshot_at(snapshot, i);
		if (S_ISDIR(item->mode) && strlen(item->path) == top->size - 1 &&
		    memcmp(item->path, top->data, top->size - 1) == 0)
			return true;
	}
	return false;
}

static int compare(struct diff_state *diff, const json_t *request, const char *from, const char *to,
                   struct error *err)
{
	struct buffer *top = &diff->top;
	struct jobs *jobs = diff->reply_stream.connection->service->jobs;
	int rc = read_top(jobs, request, to ?: from, top, err);
	if (rc < 0)
		return rc;
	rc = jobs_compare(jobs, from, to, json_get_flag(request, "all"), &diff->changes, err);
	if (rc < 0)
		return rc;
	if (top->size > 0 && !has_top(diff->changes->before, top) &&
	    !has_top(diff->changes->after, top))
		return error_msg(err, ENOENT,
		                 "--relative: neither side has a directory '%s/%.300s'",
		                 ARTIFACTS_PATH, top->data);
	for (size_t i = 0; i < diff->changes->count; i++) {
		const struct file_change *change = &diff->changes->items[i];
		if (strncmp(path_of(change), buffer_text(top), top->size) == 0 &&
		    !buffer_append(&diff->chosen, change, sizeof(*change)))
			return error_oom(err);
	}
	return 0;
}

/* A mode is 0 for a side that has no such file. */
static int send_row(struct diff_state *diff, const char *path, mode_t before, mode_t after,
                    struct error *err)
{
	AUTO_JSON json_t *row = json_pack("{s:o, s:i, s:i}", "path", wire_from_bytes(path),
	                                  "before", (int)before, "after", (int)after);
	return control_send_row(diff->reply_stream.connection, row, err);
}

static int send_rows(struct diff_state *diff, struct error *err)
{
	BUFFER_EACH (const struct file_change, change, &diff->chosen) {
		int rc = send_row(diff, path_of(change) + diff->top.size,
		                  change->before ? change->before->mode : 0,
		                  change->after ? change->after->mode : 0, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* As among the artifacts, directories don't count. */
static mode_t file_mode(const struct layer_entry *entry)
{
	return entry && !S_ISDIR(entry->stat.st_mode) ? entry->stat.st_mode : 0;
}

static int send_root_change(void *context, const struct layer_entry *before,
                            const struct layer_entry *after, struct error *err)
{
	struct diff_state *diff = context;
	AUTO_BUFFER struct buffer path = { 0 };
	if (!file_mode(before) && !file_mode(after))
		return 0;
	if (!buffer_printf(&path, "/%s", (after ?: before)->path))
		return error_oom(err);
	if (strncmp(path.data, buffer_text(&diff->top), diff->top.size) == 0)
		return send_row(diff, path.data + diff->top.size, file_mode(before),
		                file_mode(after), err);
	diff->outside++;
	return 0;
}

static int send_root_changes(struct diff_state *diff, const json_t *request, const char *from,
                             const char *to, struct error *err)
{
	AUTO_FREE char *given = wire_to_bytes(json_object_get(request, "relative"));
	if (given && !path_resolve_lexically(&diff->top, given))
		return error_oom(err);
	if (diff->top.size > 1 && !buffer_printf(&diff->top, "/"))
		return error_oom(err);
	return jobs_compare_roots(diff->reply_stream.connection->service->jobs, from, to,
	                          send_root_change, diff, err);
}

static int check_for_patch(struct diff_state *diff, const struct file_change *change,
                           struct error *err)
{
	uint64_t before = change->before ? change->before->size : 0;
	uint64_t after = change->after ? change->after->size : 0;
	if (!keeps_bytes(change) && MAX(before, after) > PATCH_FILE_MAX)
		return error_msg(err, EFBIG,
		                 "'%.300s' has %s, and a patch takes files of up to %s: choose a "
		                 "directory with --relative, or use `jobfs export`",
		                 path_of(change), size_format(MAX(before, after)).text,
		                 size_format(PATCH_FILE_MAX).text);
	if (!change->after || !change->after->incomplete)
		return 0;
	return control_warn_incomplete(diff->reply_stream.connection, path_of(change), err);
}

/* Whether any change's path starts with these bytes. The changes are sorted by path. */
static bool has_change_below(const struct changes *changes, const char *start, size_t size)
{
	size_t first = LOWER_BOUND(at, changes->count,
	                           strncmp(path_of(&changes->items[at]), start, size) < 0);
	return first < changes->count && strncmp(path_of(&changes->items[first]), start, size) == 0;
}

/* Guesses where a project lies on the first side: the outermost repository with a change, or else
 * the only directory. `out` gets "a/b/", or stays empty for the top. Returns whether the project
 * has .git. */
static bool find_project(const struct changes *changes, struct buffer *out)
{
	const struct tree_snapshot_item *only = NULL, *git = NULL;
	size_t at_top = 0;
	for (size_t i = 0; i < count_of(changes->before); i++) {
		const struct tree_snapshot_item *item = tree_snapshot_at(changes->before, i);
		const char *name = basename(item->path);
		if (name == item->path)
			only = at_top++ == 0 && S_ISDIR(item->mode) ? item : NULL;
		if (strcmp(name, ".git") == 0 && (!git || strlen(item->path) < strlen(git->path)) &&
		    has_change_below(changes, item->path, (size_t)(name - item->path)))
			git = item;
	}
	if (git)
		buffer_append(out, git->path, strlen(git->path) - strlen(".git"));
	else if (only)
		buffer_printf(out, "%s/", only->path);
	return git;
}

/* Warns where the patch must be applied. In the wrong directory, git refuses only a patch that
 * changes a file. It silently puts new files one directory too deep, and skips files outside its
 * working directory. */
static int warn_where_to_apply(struct diff_state *diff, struct error *err)
{
	AUTO_BUFFER struct buffer project = { 0 }, text = { 0 };
	bool is_repository = find_project(diff->changes, &project);
	if (diff->top.size > 0 || project.size == 0 ||
	    !has_change_below(diff->changes, project.data, project.size))
		return 0;
	buffer_printf(&text,
	              "the patch has paths that start with '%.200s': to apply it inside that "
	              "project, make it with --relative '%.200s'",
	              project.data, project.data);
	if (!is_repository)
		buffer_printf(&text, ". Below the top of a repository, git apply also needs "
		                     "--directory=\"$(git rev-parse --show-prefix)\"");
	return control_send_warning(diff->reply_stream.connection, buffer_text(&text), err);
}

static int send_content(struct reply_stream *reply_stream, struct content *content,
                        struct error *err)
{
	uint64_t size = content_size(content);
	AUTO_FREE char *block = malloc(EXPORT_BLOCK_SIZE);
	int rc =
		block ? reply_stream_write(reply_stream, &size, sizeof(size), err) : error_oom(err);
	for (uint64_t offset = 0; rc == 0 && offset < size; offset += EXPORT_BLOCK_SIZE) {
		int got = content_read(content, offset, block, EXPORT_BLOCK_SIZE, err);
		rc = got < 0 ? got : reply_stream_write(reply_stream, block, (size_t)got, err);
	}
	return rc;
}

/* Sends one side of a change as one frame, which is empty for a NULL item. */
static int send_version(struct reply_stream *reply_stream, struct tree_snapshot *snapshot,
                        const struct tree_snapshot_item *item, struct error *err)
{
	if (!item || !S_ISREG(item->mode)) {
		const char *target = item ? item->target : "";
		uint64_t size = strlen(target);
		return reply_stream_write(reply_stream, &size, sizeof(size), err)
		               ?: reply_stream_write(reply_stream, target, size, err);
	}
	struct content *content = NULL;
	int rc = tree_snapshot_open(snapshot, item, &content, err)
	                 ?: send_content(reply_stream, content, err);
	content_close(content);
	return rc < 0 ? error_wrap(err, rc, "'%.300s'", item->path) : 0;
}

static int check_changes(struct diff_state *diff, struct error *err)
{
	BUFFER_EACH (const struct file_change, change, &diff->chosen) {
		int rc = check_for_patch(diff, change, err);
		if (rc < 0)
			return rc;
	}
	return warn_where_to_apply(diff, err);
}

static int send_versions(struct diff_state *diff, struct error *err)
{
	struct reply_stream *reply_stream = &diff->reply_stream;
	struct changes *changes = diff->changes;
	int rc = check_changes(diff, err) ?: reply_stream_open(reply_stream, err);
	if (rc < 0)
		return rc;
	BUFFER_EACH (const struct file_change, change, &diff->chosen) {
		struct file_change sent = keeps_bytes(change) ? (struct file_change){ 0 } : *change;
		rc = send_version(reply_stream, changes->before, sent.before, err);
		if (rc < 0)
			return rc;
		rc = send_version(reply_stream, changes->after, sent.after, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int send_changes(struct diff_state *diff, const json_t *request, const char *from,
                        const char *to, struct error *err)
{
	int rc = compare(diff, request, from, to, err) ?: send_rows(diff, err);
	if (rc < 0)
		return rc;
	diff->ignored = diff->changes->ignored;
	diff->outside = diff->changes->count - BUFFER_COUNT(&diff->chosen, struct file_change);
	return json_get_flag(request, "patch") ? send_versions(diff, err) : 0;
}

int control_handle_diff(struct control_connection *connection, const json_t *request,
                        json_t **out_result, struct error *err)
{
	AUTO_FREE char *from = wire_to_bytes(json_object_get(request, "from"));
	AUTO_FREE char *to = wire_to_bytes(json_object_get(request, "to"));
	if (!from || (!to && json_object_get(request, "to")))
		return error_malformed_request(err, "from or to");
	CLEANUP(diff_state_free) struct diff_state diff = { reply_stream_init(connection) };
	int rc = json_get_flag(request, "root") ? send_root_changes(&diff, request, from, to, err)
	                                        : send_changes(&diff, request, from, to, err);
	if (rc < 0)
		return rc;
	return control_set_result(json_pack("{s:I, s:I}", "ignored", (json_int_t)diff.ignored,
	                                    "outside", (json_int_t)diff.outside),
	                          out_result, err);
}
