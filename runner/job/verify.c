/* Reading every file of every job and space, and naming those that are damaged. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/map.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/job/internal.h"
#include "runner/job/upkeep.h"

/* A sound blob is read once, if it is large enough to be worth remembering. */
#define REMEMBER_FROM (256 * KIB)

struct verifier {
	struct jobs *jobs;
	const struct progress *progress;
	record_emitter *emit;
	void *context;
	struct map sound; /* of bare links, by blob */
	uint64_t files, bytes, total_bytes;
	bool damaged;

	/* Where it is. */
	const char *kind, *name, *folder;
};

static int report(struct verifier *verifier, const char *path, const struct error *why,
                  struct error *err)
{
	AUTO_BUFFER struct buffer exact = { 0 }, text = { 0 }, hex = { 0 }, error = { 0 };
	if (path && buffer_printf(&exact, "%s%s", verifier->folder, path) &&
	    strcmp(text_as_utf8(&text, exact.data), exact.data) != 0)
		text_hex(&hex, exact.data, exact.size);
	text_as_utf8(&error, why->text);
	AUTO_JSON json_t *record =
		verifier->kind
			? json_pack("{s:s, s:s?, s:s*, s:s}", verifier->kind, verifier->name,
	                            "path", text.data, "path_hex", hex.data, "error", error.data)
			: json_pack("{s:s}", "error", error.data);
	verifier->damaged = true;
	return record ? verifier->emit(verifier->context, record, err) : error_oom(err);
}

static int tell_progress(struct verifier *verifier, struct error *err)
{
	return progress_report(verifier->progress, "reading files", verifier->bytes,
	                       MAX(verifier->bytes, verifier->total_bytes), err);
}

static void remember(struct verifier *verifier, const struct inventory_item *item)
{
	struct map_link *link = item->size >= REMEMBER_FROM ? malloc(sizeof(*link)) : NULL;
	if (link)
		map_add(&verifier->sound, link, (uint64_t)item->blob);
}

static int verify_file(struct verifier *verifier, struct inventory *inventory,
                       const struct inventory_item *item, struct error *err)
{
	struct error why;
	struct content *content = NULL;
	uint64_t before = verifier->bytes;
	bool known = map_find(&verifier->sound, (uint64_t)item->blob);
	int rc = 0, found = known ? 0 : inventory_open(inventory, item, &content, &why) ?: 1;
	if (found > 0 && content_size(content) != item->size)
		found = error_say(&why, EIO, "the store is damaged: its size isn't its content's");
	while (found > 0 && (rc = tell_progress(verifier, err)) == 0) {
		found = content_check_some(content, &why);
		verifier->bytes = before + content_checked(content);
	}
	content_close(content);
	verifier->files++;
	verifier->bytes = before + item->size;
	if (found == 0 && !known)
		remember(verifier, item);
	return rc ?: found < 0 ? report(verifier, item->path, &why, err) : 0;
}

static int verify_volume(struct verifier *verifier, struct catalog *catalog, int64_t owner,
                         int64_t id, const char *folder, struct error *err)
{
	struct error why;
	struct inventory *inventory = NULL;
	AUTO_VOLUME struct volume *volume = NULL;
	verifier->folder = folder;
	if ((volume_get(verifier->jobs->tree, id, &volume, &why)
	             ?: inventory_take(volume, &inventory, &why)) != 0) {
		bool removed = !catalog_get(catalog, owner, &(struct catalog_entry){ 0 });
		return removed ? 0 : report(verifier, NULL, &why, err);
	}
	int rc = tell_progress(verifier, err);
	for (size_t i = 0; rc == 0 && i < inventory_count(inventory); i++)
		if (S_ISREG(inventory_at(inventory, i)->mode))
			rc = verify_file(verifier, inventory, inventory_at(inventory, i), err);
	inventory_free(inventory);
	return rc;
}

static int verify_catalog(struct verifier *verifier, struct catalog *catalog, const char *kind,
                          struct error *err)
{
	int rc = 0;
	for (struct catalog_entry entry = { 0 };
	     rc == 0 && catalog_next(catalog, entry.volume, &entry);) {
		verifier->kind = kind;
		verifier->name = entry.name;
		rc = verify_volume(verifier, catalog, entry.volume, entry.volume,
		                   entry.logs ? "artifacts/" : "", err);
		if (rc == 0 && entry.logs)
			rc = verify_volume(verifier, catalog, entry.volume, entry.logs, "logs/",
			                   err);
		verifier->name = NULL;
	}
	return rc;
}

static int verify_index(struct verifier *verifier, struct error *err)
{
	struct store *store = verifier->jobs->store;
	struct error why;
	struct store_sizes sizes;
	int rc = progress_report(verifier->progress, "checking the index", 0, 0, err);
	if (rc == 0 && store_check_index(store, &why) < 0)
		rc = report(verifier, NULL, &why, err);
	if (store_measure(store, &sizes, NULL) == 0)
		verifier->total_bytes = sizes.logical;
	return rc;
}

int jobs_verify(struct jobs *jobs, const struct progress *progress, record_emitter *emit,
                void *context, json_t **out_result, struct error *err)
{
	struct verifier verifier = { jobs, progress, emit, context };
	jobs_commit_if_possible(jobs);
	int rc = verify_index(&verifier, err) ?: verify_catalog(&verifier, jobs->catalog, "job_id", err)
	         ?: verify_catalog(&verifier, spaces_catalog(jobs->spaces), "space", err);
	map_drain(&verifier.sound, map_free_link);
	if (rc < 0)
		return rc;
	*out_result = json_pack("{s:b, s:I, s:I}", "ok", !verifier.damaged, "files",
	                        (json_int_t)verifier.files, "bytes", (json_int_t)verifier.bytes);
	return *out_result ? 0 : error_oom(err);
}
