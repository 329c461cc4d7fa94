/* Reading every file of every job and space, and naming those that are damaged. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/map.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/store/tables/history_rows.h"
#include "runner/service/internal.h"
#include "runner/service/maintenance.h"

/* A sound blob is read once, if it is large enough to be worth remembering. */
#define REMEMBER_FROM (256 * KIB)

struct verifier {
	struct jobs *jobs;
	const struct progress *progress;
	record_emitter *emit;
	void *context;
	bool fetches;
	struct map sound;    /* of bare links, by blob */
	struct map suspects; /* likewise: those that only checkpoints hold, and that failed */
	uint64_t files, bytes, total_bytes, remote_files;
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

static bool remember(struct map *map, int64_t blob)
{
	struct map_link *link = malloc(sizeof(*link));
	if (link)
		map_add(map, link, (uint64_t)blob);
	return link;
}

/* Closes the content. Damage is described in `why`, whose code is otherwise left at 0. */
static int read_through(struct verifier *verifier, struct content *content, int64_t blob,
                        struct error *why, struct error *err)
{
	uint64_t before = verifier->bytes;
	struct error fault;
	int rc = 0, found = 1;
	if (!verifier->fetches)
		content_set_local_only(content);
	while (found > 0 && (rc = tell_progress(verifier, err)) == 0) {
		found = content_verify_step(content, &fault);
		verifier->bytes = before + content_verified_bytes(content);
	}
	if (found == -EHOSTUNREACH) /* which says nothing of any file */
		rc = error_msg(err, EHOSTUNREACH, "%s", fault.text);
	verifier->remote_files += found == -ENODATA;
	if (found < 0 && found != -ENODATA)
		*why = fault;
	if (found == 0 && content_size(content) >= REMEMBER_FROM)
		remember(&verifier->sound, blob);
	content_close(content);
	return rc;
}

static int verify_file(struct verifier *verifier, struct tree_snapshot *snapshot,
                       const struct tree_snapshot_item *item, struct error *err)
{
	struct error why = { 0 };
	struct content *content = NULL;
	uint64_t before = verifier->bytes;
	int rc = 0;
	if (!map_find(&verifier->sound, (uint64_t)item->blob) &&
	    tree_snapshot_open(snapshot, item, &content, &why) == 0) {
		if (content_size(content) != item->size)
			error_describe(&why, EIO, false,
			               "the store is damaged: its size isn't its content's");
		rc = read_through(verifier, content, item->blob, &why, err);
	}
	verifier->files++;
	verifier->bytes = before + item->size;
	return rc ?: why.code ? report(verifier, item->path, &why, err) : 0;
}

/* Of a checkpoint only the suspects are read, and each under the first name that it is found by. */
static bool is_due(struct verifier *verifier, const struct volume *volume,
                   const struct tree_snapshot_item *item)
{
	if (!S_ISREG(item->mode) || volume_kind(volume) != VOLUME_CHECKPOINT)
		return S_ISREG(item->mode);
	AUTO_FREE struct map_link *link = map_find(&verifier->suspects, (uint64_t)item->blob);
	if (link)
		map_remove(&verifier->suspects, link);
	return link;
}

static int verify_volume(struct verifier *verifier, struct catalog *catalog, int64_t owner,
                         int64_t id, const char *folder, struct error *err)
{
	struct error why;
	struct tree_snapshot *snapshot = NULL;
	AUTO_VOLUME struct volume *volume = NULL;
	verifier->folder = folder;
	int taken = volume_get(verifier->jobs->tree, id, &volume, &why)
	                    ?: tree_snapshot_take(volume, LINKS_AS_WRITTEN, &snapshot, &why);
	if (taken != 0) {
		bool removed = !catalog_get(catalog, owner, &(struct catalog_entry){ 0 }) ||
		               (taken == -ESTALE && verifier->suspects.count > 0);
		return removed ? 0 : report(verifier, NULL, &why, err);
	}
	int rc = tell_progress(verifier, err);
	for (size_t i = 0; rc == 0 && i < tree_snapshot_count(snapshot); i++)
		if (is_due(verifier, volume, tree_snapshot_at(snapshot, i)))
			rc = verify_file(verifier, snapshot, tree_snapshot_at(snapshot, i), err);
	tree_snapshot_free(snapshot);
	return rc;
}

static int find_suspects(struct verifier *verifier, int64_t job, struct error *err)
{
	struct store *store = verifier->jobs->store;
	AUTO_BUFFER struct buffer blobs = { 0 };
	struct volume_row row;
	struct error why;
	int rc = volume_row_get(store, job, &row, &why) ?: history_blobs(store, job, &blobs, &why);
	if (rc != 0)
		return rc == -ESTALE ? 0 : report(verifier, NULL, &why, err);
	BUFFER_EACH (int64_t, blob, &blobs) {
		struct content *content = NULL;
		why.code = 0;
		if (!map_find(&verifier->sound, (uint64_t)*blob) &&
		    content_open(store, row.tenant, *blob, &content, &why) == 0)
			rc = read_through(verifier, content, *blob, &why, err);
		if (rc < 0 || (why.code && !remember(&verifier->suspects, *blob)))
			return rc ?: error_oom(err);
	}
	return 0;
}

/* Checkpoints share most of their files, so their content is read by itself, and they are walked
 * only to name what failed. What none of them has was collected meanwhile. */
static int verify_history(struct verifier *verifier, int64_t job, struct error *err)
{
	struct jobs *jobs = verifier->jobs;
	struct checkpoint_row row = { 0 };
	int rc = find_suspects(verifier, job, err);
	for (int64_t next = 0; rc == 0 && verifier->suspects.count > 0;
	     next = (int64_t)row.number + 1) {
		char folder[sizeof("checkpoints/before-4294967295/")];
		rc = checkpoint_row_any_from(jobs->store, job, next, &row, err);
		if (rc <= 0)
			break;
		(void)snprintf(folder, sizeof(folder), "checkpoints/%s%u/",
		               row.number & CHECKPOINT_AT_START ? "before-" : "",
		               row.number & ~CHECKPOINT_AT_START);
		rc = row.volume
		             ? verify_volume(verifier, jobs->catalog, job, row.volume, folder, err)
		             : 0;
	}
	map_drain(&verifier->suspects, map_free_link);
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
			                   err)
			             ?: verify_history(verifier, entry.volume, err);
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
		verifier->total_bytes = sizes.logical + sizes.history;
	return rc;
}

int jobs_verify(struct jobs *jobs, bool fetches, const struct progress *progress,
                record_emitter *emit, void *context, json_t **out_result, struct error *err)
{
	struct verifier verifier = { jobs, progress, emit, context, fetches };
	jobs_commit_if_possible(jobs);
	int rc = verify_index(&verifier, err);
	if (rc == 0)
		rc = verify_catalog(&verifier, jobs->catalog, "job_id", err);
	if (rc == 0)
		rc = verify_catalog(&verifier, spaces_catalog(jobs->spaces), "space", err);
	map_drain(&verifier.sound, map_free_link);
	if (rc < 0)
		return rc;
	*out_result = json_pack("{s:b, s:I, s:I, s:I}", "ok", !verifier.damaged, "files",
	                        (json_int_t)verifier.files, "bytes", (json_int_t)verifier.bytes,
	                        "remote_files", (json_int_t)verifier.remote_files);
	return *out_result ? 0 : error_oom(err);
}
