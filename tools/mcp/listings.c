/* listings.c - the tools that list files. */
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "tools/mcp/binding.h"
#include "tools/mcp/file_ref.h"
#include "tools/mcp/tool_result.h"

enum {
	ENTRIES_MAX = 500
};

struct tool_listing {
	json_t *entries;
	const char *top; /* the directory to list, relative to /artifacts */
};

/* Consumes `entry`. Returns -E2BIG when the listing is full, which ends the request. */
static int add_entry(struct tool_listing *listing, json_t *entry, struct error *err)
{
	if (json_array_size(listing->entries) < ENTRIES_MAX)
		return json_array_append_new(listing->entries, entry) < 0 ? error_oom(err) : 0;
	json_decref(entry);
	return error_msg(err, E2BIG, "there are more");
}

static int set_listing_result(int rc, const char *key, const struct tool_listing *listing,
                              json_t **out_result, struct error *err)
{
	if (rc < 0 && rc != -E2BIG)
		return rc;
	json_t *note = NULL;
	if (rc == -E2BIG)
		note = json_sprintf("These are only the first %d: find others with a command.",
		                    ENTRIES_MAX);
	return tool_result_set_structured(
		json_pack("{s:O, s:o*}", key, listing->entries, "note", note), out_result, err);
}

static const char *type_name(mode_t mode)
{
	if (S_ISREG(mode))
		return "file";
	if (S_ISDIR(mode))
		return "directory";
	return S_ISLNK(mode) ? "link" : "other";
}

static int add_live_entry(void *listing, const json_t *row, struct error *err)
{
	mode_t mode = (mode_t)mcp_integer_or(row, "mode", 0);
	AUTO_FREE char *path = wire_to_bytes(json_object_get(row, "path"));
	return add_entry(listing,
	                 json_pack("{s:o, s:s, s:O*, s:o*}", "name",
	                           text_to_json(basename(path ?: "")), "type", type_name(mode),
	                           "bytes", S_ISREG(mode) ? json_object_get(row, "size") : NULL,
	                           "target",
	                           tool_result_string_from_wire(json_object_get(row, "target"))),
	                 err);
}

/* Adds the entry of `top` that is or contains an artifact. Records are sorted by path, so those of
 * one subdirectory are adjacent, and it is added once. */
static int add_stored_entry(void *context, const json_t *record, struct error *err)
{
	struct tool_listing *listing = context;
	const char *path = json_get_text_or_empty(record, "path");
	size_t skipped = strcmp(listing->top, ".") == 0 ? 0 : strlen(listing->top);
	if (skipped && (strncmp(path, listing->top, skipped) != 0 || !strchr("/", path[skipped])))
		return 0;
	const char *name = path;
	if (skipped)
		name = path[skipped] ? path + skipped + 1 : basename(path);
	size_t size = strcspn(name, "/");
	json_t *entry = json_pack("{s:s%, s:s, s:O*}", "name", name, size, "type",
	                          name[size] ? "directory" : "file", "bytes",
	                          name[size] ? NULL : json_object_get(record, "size_bytes"));
	if (!json_equal(entry,
	                json_array_get(listing->entries, json_array_size(listing->entries) - 1)))
		return add_entry(listing, entry, err);
	json_decref(entry);
	return 0;
}

/* Lists a directory from the artifact records, for a sandbox that isn't running. */
static int list_stored(struct tool_call *call, struct tool_listing *listing, struct error *err)
{
	int rc = tool_call_request(call, binding_request(call, "artifacts", json_object()),
	                           &(struct reply_handlers){ add_stored_entry, .context = listing },
	                           NULL, err);
	if (rc == 0 && json_array_size(listing->entries) == 0 && strcmp(listing->top, ".") != 0)
		return error_msg(err, ENOENT, "no file is kept under '%s'", listing->top);
	return rc;
}

int tool_files_list(struct tool_call *call, json_t **out_result, struct error *err)
{
	AUTO_FILE_REF struct file_ref source = { 0 };
	AUTO_JSON json_t *entries = json_array();
	int rc = file_ref_resolve(call, tool_call_string_argument(call, "path"), &source, err);
	if (rc < 0)
		return rc;
	struct tool_listing listing = { entries, source.artifact_path };
	json_t *request = binding_request(
		call, "look", json_pack("{s:o}", "path", wire_from_bytes(source.path.data)));
	rc = tool_call_request(call, request,
	                       &(struct reply_handlers){ add_live_entry, .context = &listing },
	                       NULL, err);
	if ((rc == -ESRCH || rc == -EBUSY) && source.artifact_path &&
	    json_array_clear(entries) == 0)
		rc = list_stored(call, &listing, err);
	return set_listing_result(rc, "entries", &listing, out_result, err);
}

static int add_artifact(void *listing, const json_t *record, struct error *err)
{
	/* clang-format off */
	return add_entry(listing, json_pack("{s:s, s:s*, s:O*, s:s*, s:s*, s:s*}",
	                 "path", json_get_text_or_empty(record, "path"),
	                 "hostPath", json_get_text(record, "host_path"),
	                 "bytes", json_object_get(record, "size_bytes"),
	                 "mimeType", json_get_text(record, "mime_type"),
	                 "status", json_get_text(record, "status"),
	                 "title", json_get_text(record, "title")), err);
	/* clang-format on */
}

int tool_artifacts_list(struct tool_call *call, json_t **out_result, struct error *err)
{
	AUTO_JSON json_t *entries = json_array();
	struct tool_listing listing = { entries };
	int rc = tool_call_request(call, binding_request(call, "artifacts", json_object()),
	                           &(struct reply_handlers){ add_artifact, .context = &listing },
	                           NULL, err);
	return set_listing_result(rc, "artifacts", &listing, out_result, err);
}
