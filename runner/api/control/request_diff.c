/* The request `diff`: the files that differ between two checkpoints, and their bytes. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/units.h"
#include "fs/tree/links.h"
#include "runner/job/files/changes.h"
#include "runner/api/control/patch_protocol.h"
#include "runner/api/control/reply_stream.h"

struct comparison {
	struct feed feed;
	struct changes *changes;
	struct buffer top;    /* the directory that paths are relative to: "" or "a/b/" */
	struct buffer chosen; /* of struct file_change: those below it */
};

static void comparison_free(struct comparison *comparison)
{
	feed_close(&comparison->feed);
	changes_free(comparison->changes);
	buffer_free(&comparison->top);
	buffer_free(&comparison->chosen);
}

static const char *path_of(const struct file_change *change)
{
	return (change->after ?: change->before)->path;
}

/* Whether only its mode changed, so that a patch needs none of its bytes. */
static bool keeps_bytes(const struct file_change *change)
{
	const struct inventory_item *before = change->before, *after = change->after;
	return before && after && S_ISREG(before->mode) && S_ISREG(after->mode) &&
	       before->blob == after->blob;
}

static int read_top(const json_t *request, struct buffer *top, struct error *err)
{
	AUTO_FREE char *given = wire_to_bytes(json_object_get(request, "relative"));
	AUTO_BUFFER struct buffer place = { 0 };
	path_walk(&place, ARTIFACTS_PATH);
	if (!path_walk(&place, given ?: ""))
		return error_oom(err);
	if (!path_within(place.data, ARTIFACTS_PATH))
		return error_say(err, EINVAL, "--relative: '%.300s' is outside %s", given,
		                 ARTIFACTS_PATH);
	const char *below = place.data + strlen(ARTIFACTS_PATH);
	return !*below || buffer_printf(top, "%s/", below + 1) ? 0 : error_oom(err);
}

static size_t count_of(const struct inventory *inventory)
{
	return inventory ? inventory_count(inventory) : 0;
}

static bool has_top(const struct inventory *inventory, const struct buffer *top)
{
	for (size_t i = 0; i < count_of(inventory); i++) {
		const struct inventory_item *item = inventory_at(inventory, i);
		if (S_ISDIR(item->mode) && strlen(item->path) == top->size - 1 &&
		    memcmp(item->path, top->data, top->size - 1) == 0)
			return true;
	}
	return false;
}

static int compare(struct comparison *comparison, const json_t *request, struct error *err)
{
	AUTO_FREE char *from = wire_to_bytes(json_object_get(request, "from"));
	AUTO_FREE char *to = wire_to_bytes(json_object_get(request, "to"));
	if (!from || (!to && json_object_get(request, "to")))
		return error_malformed(err, "from or to");
	struct buffer *top = &comparison->top;
	int rc = read_top(request, top, err)
	                 ?: jobs_compare(comparison->feed.connection->service->jobs, from, to,
	                                 flag_at(request, "all"), &comparison->changes, err);
	if (rc == 0 && top->size > 0 && !has_top(comparison->changes->before, top) &&
	    !has_top(comparison->changes->after, top))
		return error_say(err, ENOENT,
		                 "--relative: neither side has a directory '%s/%.300s'",
		                 ARTIFACTS_PATH, top->data);
	for (size_t i = 0; rc == 0 && i < comparison->changes->count; i++) {
		const struct file_change *change = &comparison->changes->items[i];
		if (strncmp(path_of(change), buffer_text(top), top->size) == 0 &&
		    !buffer_append(&comparison->chosen, change, sizeof(*change)))
			rc = error_oom(err);
	}
	return rc;
}

static int send_rows(struct comparison *comparison, struct error *err)
{
	BUFFER_EACH (const struct file_change, change, &comparison->chosen) {
		AUTO_JSON json_t *row =
			json_pack("{s:o, s:i, s:i}", "path",
		                  wire_from_bytes(path_of(change) + comparison->top.size), "before",
		                  change->before ? (int)change->before->mode : 0, "after",
		                  change->after ? (int)change->after->mode : 0);
		int rc = connection_send_row(comparison->feed.connection, row, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int check_for_patch(struct comparison *comparison, const struct file_change *change,
                           struct error *err)
{
	uint64_t before = change->before ? change->before->size : 0;
	uint64_t after = change->after ? change->after->size : 0;
	if (!keeps_bytes(change) && MAX(before, after) > PATCH_FILE_MAX)
		return error_say(err, EFBIG,
		                 "'%.300s' has %s, and a patch takes files of up to %s: choose a "
		                 "directory with --relative, or use `jobfs export`",
		                 path_of(change), size_format(MAX(before, after)).text,
		                 size_format(PATCH_FILE_MAX).text);
	if (!change->after || !change->after->cut)
		return 0;
	return connection_warn_of_cut(comparison->feed.connection, path_of(change), err);
}

/* Whether a change's path starts with these bytes. The changes are in order of their paths. */
static bool has_change_below(const struct changes *changes, const char *start, size_t size)
{
	size_t first = FIRST_NOT(at, changes->count,
	                         strncmp(path_of(&changes->items[at]), start, size) < 0);
	return first < changes->count && strncmp(path_of(&changes->items[first]), start, size) == 0;
}

/* Where a project seems to lie on the first side: the outermost repository with a change, or else
 * the only directory. `out` gets "a/b/", or stays empty for the top. True if it has .git. */
static bool find_project(const struct changes *changes, struct buffer *out)
{
	const struct inventory_item *only = NULL, *git = NULL;
	size_t at_top = 0;
	for (size_t i = 0; i < count_of(changes->before); i++) {
		const struct inventory_item *item = inventory_at(changes->before, i);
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

/* Run in the wrong place, git refuses only a patch that changes a file. It puts new files in a
 * directory too many, and skips those outside its working directory, and says nothing of either. */
static int tell_where_to_apply(struct comparison *comparison, struct error *err)
{
	AUTO_BUFFER struct buffer project = { 0 }, text = { 0 };
	bool is_repository = find_project(comparison->changes, &project);
	if (comparison->top.size > 0 || project.size == 0 ||
	    !has_change_below(comparison->changes, project.data, project.size))
		return 0;
	buffer_printf(&text,
	              "the patch has paths that start with '%.200s': to apply it inside that "
	              "project, make it with --relative '%.200s'",
	              project.data, project.data);
	if (!is_repository)
		buffer_printf(&text, ". Below the top of a repository, git apply also needs "
		                     "--directory=\"$(git rev-parse --show-prefix)\"");
	return connection_warn(comparison->feed.connection, buffer_text(&text), err);
}

static int send_content(struct feed *feed, struct content *content, struct error *err)
{
	uint64_t size = content_size(content);
	AUTO_FREE char *block = malloc(FEED_BLOCK);
	int rc = block ? feed_write(feed, &size, sizeof(size), err) : error_oom(err);
	for (uint64_t offset = 0; rc == 0 && offset < size; offset += FEED_BLOCK) {
		int got = content_read(content, offset, block, FEED_BLOCK, err);
		rc = got < 0 ? got : feed_write(feed, block, (size_t)got, err);
	}
	return rc;
}

/* As one parcel, which is empty for a NULL item. */
static int send_version(struct feed *feed, struct inventory *inventory,
                        const struct inventory_item *item, struct error *err)
{
	if (!item || !S_ISREG(item->mode)) {
		const char *target = item ? item->target : "";
		uint64_t size = strlen(target);
		return feed_write(feed, &size, sizeof(size), err)
		               ?: feed_write(feed, target, size, err);
	}
	struct content *content = NULL;
	int rc = inventory_open(inventory, item, &content, err) ?: send_content(feed, content, err);
	content_close(content);
	return rc < 0 ? error_wrap(err, rc, "'%.300s'", item->path) : 0;
}

static int send_versions(struct comparison *comparison, struct error *err)
{
	struct feed *feed = &comparison->feed;
	struct changes *changes = comparison->changes;
	int rc = 0;
	BUFFER_EACH (const struct file_change, change, &comparison->chosen)
		rc = rc ?: check_for_patch(comparison, change, err);
	rc = rc ?: tell_where_to_apply(comparison, err);
	rc = rc ?: feed_open_stream(feed, err);
	BUFFER_EACH (const struct file_change, change, &comparison->chosen) {
		struct file_change sent = keeps_bytes(change) ? (struct file_change){ 0 } : *change;
		rc = rc ?: send_version(feed, changes->before, sent.before, err);
		rc = rc ?: send_version(feed, changes->after, sent.after, err);
	}
	return rc;
}

int request_diff(struct connection *connection, const json_t *request, json_t **out_result,
                 struct error *err)
{
	CLEANUP(comparison_free) struct comparison comparison = { feed_of(connection) };
	int rc = compare(&comparison, request, err) ?: send_rows(&comparison, err);
	if (rc == 0 && flag_at(request, "patch"))
		rc = send_versions(&comparison, err);
	if (rc < 0)
		return rc;
	const struct changes *changes = comparison.changes;
	size_t outside = changes->count - BUFFER_COUNT(&comparison.chosen, struct file_change);
	return request_give(json_pack("{s:I, s:I}", "ignored", (json_int_t)changes->ignored,
	                              "outside", (json_int_t)outside),
	                    out_result, err);
}
