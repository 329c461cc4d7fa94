/* verify.c - reading every file of every job, space and image, and naming the damaged ones. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/map.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/store/tables/history_rows.h"
#include "runner/image/layers/images.h"
#include "runner/job/context.h"
#include "runner/service/jobs.h"
#include "runner/service/maintenance.h"

/* An intact blob of at least this size is remembered, so that it is read only once. */
#define CACHED_BLOB_BYTES_MIN (256 * KIB)

struct verifier {
	struct jobs *jobs;
	const struct progress *progress;
	record_emitter *emit;
	void *context;
	bool fetches;
	struct map intact;   /* blobs that passed, as bare links keyed by id */
	struct map suspects; /* blobs that failed and that only checkpoints hold, likewise */
	struct map layers;   /* images' layers that passed, likewise */
	uint64_t faults, files, bytes, total_bytes, remote_files;

	/* What is being verified, for reports: the fields that name it, or NULL for the index. */
	json_t *subject;
	const char *folder;
};

static int report_damage(struct verifier *verifier, const char *path, const struct error *why,
                         struct error *err)
{
	AUTO_BUFFER struct buffer exact = { 0 }, text = { 0 }, hex = { 0 }, error = { 0 };
	if (path && buffer_printf(&exact, "%s%s", verifier->folder, path) &&
	    strcmp(text_as_utf8(&text, exact.data), exact.data) != 0)
		text_hex(&hex, exact.data, exact.size);
	text_as_utf8(&error, why->text);
	AUTO_JSON json_t *record = verifier->subject ? json_copy(verifier->subject) : json_object();
	json_t *fault = verifier->subject ? json_pack("{s:s?, s:s*, s:s}", "path", text.data,
	                                              "path_hex", hex.data, "error", error.data)
	                                  : json_pack("{s:s}", "error", error.data);
	verifier->faults++;
	if (json_object_update_new(record, fault) < 0)
		return error_oom(err);
	return verifier->emit(verifier->context, record, err);
}

static int report_progress(struct verifier *verifier, struct error *err)
{
	return progress_report(verifier->progress, "reading files", verifier->bytes,
	                       MAX(verifier->bytes, verifier->total_bytes), err);
}

static bool add_id(struct map *map, int64_t id)
{
	struct map_link *link = malloc(sizeof(*link));
	if (link)
		map_add(map, link, (uint64_t)id);
	return link;
}

/* Closes the content. Damage is described in `why`, whose code is otherwise left at 0. */
static int verify_content(struct verifier *verifier, struct content *content, int64_t blob,
                          struct error *why, struct error *err)
{
	uint64_t before = verifier->bytes;
	struct error fault;
	int rc = 0, step = 1;
	if (!verifier->fetches)
		content_set_local_only(content);
	while (step > 0 && (rc = report_progress(verifier, err)) == 0) {
		step = content_verify_step(content, &fault);
		verifier->bytes = before + content_verified_bytes(content);
	}
	if (step == -EHOSTUNREACH) /* An unreachable bucket says nothing of any file. */
		rc = error_msg(err, EHOSTUNREACH, "%s", fault.text);
	verifier->remote_files += step == -ENODATA;
	if (step < 0 && step != -ENODATA)
		*why = fault;
	if (step == 0 && content_size(content) >= CACHED_BLOB_BYTES_MIN)
		add_id(&verifier->intact, blob);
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
	if (!map_find(&verifier->intact, (uint64_t)item->blob) &&
	    tree_snapshot_open(snapshot, item, &content, &why) == 0) {
		if (content_size(content) != item->size)
			error_describe(&why, EIO, false,
			               "the store is damaged: its size isn't its content's");
		rc = verify_content(verifier, content, item->blob, &why, err);
	}
	verifier->files++;
	verifier->bytes = before + item->size;
	if (rc != 0 || !why.code)
		return rc;
	return report_damage(verifier, item->path, &why, err);
}

/* Of a checkpoint only the suspects are read, and each under the first name that it is found by. */
static bool should_verify(struct verifier *verifier, const struct volume *volume,
                          const struct tree_snapshot_item *item)
{
	enum volume_kind kind = volume_kind(volume);
	if (!S_ISREG(item->mode) || (kind != VOLUME_CHECKPOINT && kind != VOLUME_ROOT_CHECKPOINT))
		return S_ISREG(item->mode);
	AUTO_FREE struct map_link *link = map_find(&verifier->suspects, (uint64_t)item->blob);
	if (link)
		map_remove(&verifier->suspects, link);
	return link;
}

/* `catalog` is NULL for a volume that can't be removed meanwhile. */
static int verify_volume(struct verifier *verifier, struct catalog *catalog, int64_t owner,
                         int64_t id, const char *folder, struct error *err)
{
	struct error why;
	struct tree_snapshot *snapshot = NULL;
	AUTO_VOLUME struct volume *volume = NULL;
	verifier->folder = folder;
	int snapshot_rc = volume_get(verifier->jobs->tree, id, &volume, &why)
	                          ?: tree_snapshot_take(volume, LINKS_AS_WRITTEN, &snapshot, &why);
	if (snapshot_rc != 0) {
		bool removed =
			(catalog && !catalog_get(catalog, owner, &(struct catalog_entry){ 0 })) ||
			(snapshot_rc == -ESTALE && verifier->suspects.count > 0);
		return removed ? 0 : report_damage(verifier, NULL, &why, err);
	}
	int rc = report_progress(verifier, err);
	for (size_t i = 0; rc == 0 && i < tree_snapshot_count(snapshot); i++)
		if (should_verify(verifier, volume, tree_snapshot_at(snapshot, i)))
			rc = verify_file(verifier, snapshot, tree_snapshot_at(snapshot, i), err);
	tree_snapshot_free(snapshot);
	return rc;
}

static int find_suspects(struct verifier *verifier, int64_t volume, struct error *err)
{
	struct store *store = verifier->jobs->store;
	AUTO_BUFFER struct buffer blobs = { 0 };
	struct volume_row row;
	struct error why;
	int rc = volume_row_get(store, volume, &row, &why)
	                 ?: history_blobs(store, volume, &blobs, &why);
	if (rc != 0)
		return rc == -ESTALE ? 0 : report_damage(verifier, NULL, &why, err);
	BUFFER_EACH (int64_t, blob, &blobs) {
		struct content *content = NULL;
		why.code = 0;
		if (!map_find(&verifier->intact, (uint64_t)*blob) &&
		    content_open(store, row.tenant, *blob, &content, &why) == 0)
			rc = verify_content(verifier, content, *blob, &why, err);
		if (rc < 0 || (why.code && !add_id(&verifier->suspects, *blob)))
			return rc ?: error_oom(err);
	}
	return 0;
}

/* Checkpoints share most of their files, so their content is read blob by blob, and they are walked
 * only to name what failed. A suspect that no checkpoint has was collected meanwhile. */
static int verify_history(struct verifier *verifier, const struct catalog_entry *job,
                          bool is_of_root, struct error *err)
{
	struct jobs *jobs = verifier->jobs;
	struct checkpoint_row row = { 0 };
	int rc = find_suspects(verifier, is_of_root ? job->root : job->volume, err);
	for (int64_t next = 0; rc == 0 && verifier->suspects.count > 0;
	     next = (int64_t)row.number + 1) {
		char folder[sizeof("root-checkpoints/before-4294967295/")];
		rc = checkpoint_row_any_from(jobs->store, job->volume, next, &row, err);
		if (rc <= 0)
			break;
		(void)snprintf(folder, sizeof(folder), "%scheckpoints/%s%u/",
		               is_of_root ? "root-" : "",
		               row.number & CHECKPOINT_AT_START ? "before-" : "",
		               row.number & ~CHECKPOINT_AT_START);
		int64_t view = is_of_root ? row.root : row.volume;
		rc = view ? verify_volume(verifier, jobs->catalog, job->volume, view, folder, err)
		          : 0;
	}
	map_drain(&verifier->suspects, map_free_link);
	return rc;
}

static int verify_job(struct verifier *verifier, const struct catalog_entry *job, struct error *err)
{
	struct catalog *catalog = verifier->jobs->catalog;
	int rc = verify_volume(verifier, catalog, job->volume, job->volume, "artifacts/", err);
	rc = rc ?: verify_volume(verifier, catalog, job->volume, job->logs, "logs/", err);
	rc = rc ?: verify_history(verifier, job, false, err);
	if (rc < 0 || !job->root)
		return rc;
	rc = verify_volume(verifier, catalog, job->volume, job->root, "root/", err);
	return rc ?: verify_history(verifier, job, true, err);
}

static int verify_catalog(struct verifier *verifier, struct catalog *catalog, const char *kind,
                          struct error *err)
{
	int rc = 0;
	for (struct catalog_entry entry = { 0 };
	     rc == 0 && catalog_next(catalog, entry.volume, &entry);) {
		AUTO_JSON json_t *subject = json_pack("{s:s}", kind, entry.name);
		if (!subject)
			return error_oom(err);
		verifier->subject = subject;
		if (entry.logs)
			rc = verify_job(verifier, &entry, err);
		else
			rc = verify_volume(verifier, catalog, entry.volume, entry.volume, "", err);
		verifier->subject = NULL;
	}
	return rc;
}

/* Images share layers. An intact one is read once, and a damaged one is reported for each image. */
static int verify_layer(struct verifier *verifier, int64_t layer, struct error *err)
{
	if (map_find(&verifier->layers, (uint64_t)layer))
		return 0;
	uint64_t faults = verifier->faults;
	int rc = verify_volume(verifier, NULL, 0, layer, "", err);
	if (verifier->faults == faults)
		add_id(&verifier->layers, layer);
	return rc;
}

static int verify_image(struct verifier *verifier, struct image *image, struct error *err)
{
	const struct layer_stack *stack = &image_info(image)->stack;
	AUTO_JSON json_t *record = image_describe(image, false);
	AUTO_JSON json_t *subject = json_pack(
		"{s:O, s:O, s:O}", "image", json_object_get(record, "name"), "image_id",
		json_object_get(record, "id"), "tenant", json_object_get(record, "tenant"));
	int rc = subject ? 0 : error_oom(err);
	verifier->subject = subject;
	for (size_t i = 0; rc == 0 && i < stack->count; i++)
		rc = verify_layer(verifier, stack->layers[i], err);
	verifier->subject = NULL;
	return rc;
}

static int verify_images(struct verifier *verifier, struct error *err)
{
	for (int64_t after = 0;;) {
		AUTO_IMAGE struct image *image = images_next(jobs_images(verifier->jobs), after);
		int rc = image ? verify_image(verifier, image, err) : 0;
		if (!image || rc < 0)
			return rc;
		after = image_info(image)->id;
	}
}

static int verify_index(struct verifier *verifier, struct error *err)
{
	struct store *store = verifier->jobs->store;
	struct error why;
	struct store_sizes sizes;
	int rc = progress_report(verifier->progress, "checking the index", 0, 0, err);
	if (rc == 0 && store_check_index(store, &why) < 0)
		rc = report_damage(verifier, NULL, &why, err);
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
	if (rc == 0)
		rc = verify_images(&verifier, err);
	map_drain(&verifier.intact, map_free_link);
	map_drain(&verifier.layers, map_free_link);
	if (rc < 0)
		return rc;
	*out_result = json_pack("{s:b, s:I, s:I, s:I}", "ok", verifier.faults == 0, "files",
	                        (json_int_t)verifier.files, "bytes", (json_int_t)verifier.bytes,
	                        "remote_files", (json_int_t)verifier.remote_files);
	return *out_result ? 0 : error_oom(err);
}
