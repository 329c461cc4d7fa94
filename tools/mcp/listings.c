/* The tools that list files. */
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "tools/mcp/binding.h"
#include "tools/mcp/tool_result.h"
#include "tools/mcp/file_ref.h"

enum {
	ENTRIES_MAX = 500
};

struct listing {
	json_t *entries;
	const char *top; /* what it lists of the artifacts */
};

/* -E2BIG ends the request. */
static int add_entry(struct listing *listing, json_t *entry, struct error *err)
{
	if (json_array_size(listing->entries) < ENTRIES_MAX)
		return json_array_append_new(listing->entries, entry) < 0 ? error_oom(err) : 0;
	json_decref(entry);
	return error_say(err, E2BIG, "there are more");
}

static int give_listing(int rc, const char *key, const struct listing *listing, json_t **out_result,
                        struct error *err)
{
	if (rc < 0 && rc != -E2BIG)
		return rc;
	json_t *note =
		rc < 0 ? json_sprintf("These are only the first %d: find others with a command.",
	                              ENTRIES_MAX)
		       : NULL;
	return give_facts(json_pack("{s:O, s:o*}", key, listing->entries, "note", note), out_result,
	                  err);
}

static int add_found(void *listing, const json_t *row, struct error *err)
{
	mode_t mode = (mode_t)number_in(row, "mode", 0);
	const char *type = S_ISREG(mode)   ? "file"
	                   : S_ISDIR(mode) ? "directory"
	                   : S_ISLNK(mode) ? "link"
	                                   : "other";
	AUTO_FREE char *path = wire_to_bytes(json_object_get(row, "path"));
	return add_entry(listing,
	                 json_pack("{s:o, s:s, s:O*, s:o*}", "name",
	                           text_to_json(basename(path ?: "")), "type", type, "bytes",
	                           S_ISREG(mode) ? json_object_get(row, "size") : NULL, "target",
	                           text_of_wire(json_object_get(row, "target"))),
	                 err);
}

/* Records come by path, so those of one directory follow each other. */
static int add_kept(void *context, const json_t *record, struct error *err)
{
	struct listing *listing = context;
	const char *path = text_or_empty(record, "path");
	size_t skipped = strcmp(listing->top, ".") == 0 ? 0 : strlen(listing->top);
	if (skipped && (strncmp(path, listing->top, skipped) != 0 || !strchr("/", path[skipped])))
		return 0;
	const char *name = !skipped ? path : path[skipped] ? path + skipped + 1 : basename(path);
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

static int list_kept(struct call *call, struct listing *listing, struct error *err)
{
	int rc = call_ask(call, binding_request(call, "artifacts", json_object()),
	                  &(struct receiver){ add_kept, .context = listing }, NULL, err);
	if (rc == 0 && json_array_size(listing->entries) == 0 && strcmp(listing->top, ".") != 0)
		return error_say(err, ENOENT, "no file is kept under '%s'", listing->top);
	return rc;
}

int tool_files_list(struct call *call, json_t **out_result, struct error *err)
{
	AUTO_SOURCE struct source source = { 0 };
	AUTO_JSON json_t *entries = json_array();
	int rc = source_find(call, call_text(call, "path"), &source, err);
	if (rc < 0)
		return rc;
	struct listing listing = { entries, source.kept };
	json_t *request = binding_request(
		call, "look", json_pack("{s:o}", "path", wire_from_bytes(source.path.data)));
	rc = call_ask(call, request, &(struct receiver){ add_found, .context = &listing }, NULL,
	              err);
	if ((rc == -ESRCH || rc == -EBUSY) && source.kept && json_array_clear(entries) == 0)
		rc = list_kept(call, &listing, err);
	return give_listing(rc, "entries", &listing, out_result, err);
}

static int add_artifact(void *listing, const json_t *record, struct error *err)
{
	/* clang-format off */
	return add_entry(listing, json_pack("{s:s, s:s*, s:O*, s:s*, s:s*, s:s*}",
	                 "path", text_or_empty(record, "path"),
	                 "hostPath", text_at(record, "host_path"),
	                 "bytes", json_object_get(record, "size_bytes"),
	                 "mimeType", text_at(record, "mime_type"),
	                 "status", text_at(record, "status"),
	                 "title", text_at(record, "title")), err);
	/* clang-format on */
}

int tool_artifacts_list(struct call *call, json_t **out_result, struct error *err)
{
	AUTO_JSON json_t *entries = json_array();
	struct listing listing = { entries };
	int rc = call_ask(call, binding_request(call, "artifacts", json_object()),
	                  &(struct receiver){ add_artifact, .context = &listing }, NULL, err);
	return give_listing(rc, "artifacts", &listing, out_result, err);
}
