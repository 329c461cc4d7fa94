/* Follows a job's manifest.json as it appears, changes and is removed. While the file is broken or
 * is being written, the last good manifest stays in force. */
#include <string.h>

#include "fs/artifact/internal.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/store/content/content.h"
#include "fs/tree/links.h"

static void queue_entries(struct publisher *publisher)
{
	for (size_t i = 0; i < manifest_count(publisher->manifest); i++)
		publisher_queue(publisher, manifest_at(publisher->manifest, i)->path);
}

/* Takes over `manifest`. If the records came from a manifest that this publisher never read, any of
 * them may change. `as_recorded` says that `manifest` is the very one that they came from. */
static int set_manifest(struct publisher *publisher, struct manifest *manifest, bool as_recorded,
                        struct error *err)
{
	bool checks_all_records = !publisher->manifest_is_known && !as_recorded;
	queue_entries(publisher);
	manifest_free(publisher->manifest);
	publisher->manifest = manifest;
	publisher->manifest_is_known = true;
	queue_entries(publisher);
	if (!checks_all_records)
		return 0;
	return record_cache_paths(publisher->record_cache, 0, &publisher->paths, err);
}

/* A job that starts from another, or is recovered, may have records that a manifest made. */
static int find_inherited(struct publisher *publisher, struct error *err)
{
	struct cached_record cached = { 0 };
	int rc = record_cache_get(publisher->record_cache, MANIFEST_NAME, &cached, err);
	stored_record_free(&publisher->inherited_manifest);
	publisher->inherited_manifest = cached.record;
	publisher->manifest_was_checked = rc == 0;
	publisher->manifest_is_known = rc == 0 && !cached.record.exists;
	return rc;
}

static bool is_inherited(struct publisher *publisher, const struct file_snapshot *file)
{
	const struct record_row *row = &publisher->inherited_manifest.row;
	struct blob_info info;
	return !publisher->manifest_is_known && row->hashed &&
	       blob_describe(publisher->config.store, file->blob, &info, NULL) == 0 &&
	       memcmp(info.sha256, row->sha256, sizeof(info.sha256)) == 0;
}

static void ignore_warning(void *context, const char *path, const char *reason_code,
                           const char *reason)
{
}

static int load(struct publisher *publisher, const struct file_snapshot *file, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 }, reason = { 0 };
	struct manifest *manifest = NULL;
	struct error why;
	bool inherited = is_inherited(publisher, file);
	manifest_warning_fn *warn = inherited ? ignore_warning : publisher_emit_warning;
	int rc = publisher_read_file(publisher, file, MANIFEST_BYTES_MAX + 1, &text, err);
	if (rc < 0)
		return rc;
	publisher->manifest_blob = file->blob;
	if (manifest_parse(buffer_text(&text), text.size,
	                   volume_artifacts_dir(publisher->config.volume), warn, publisher,
	                   &manifest, &why) == 0)
		return set_manifest(publisher, manifest, inherited, err);
	warn(publisher, MANIFEST_NAME, "manifest_invalid", text_as_utf8(&reason, why.text));
	return 0;
}

int manifest_watch_refresh(struct publisher *publisher, struct error *err)
{
	AUTO_FILE_SNAPSHOT struct file_snapshot file = { 0 };
	int rc = publisher->manifest_was_checked ? 0 : find_inherited(publisher, err);
	if (rc < 0)
		return rc;
	rc = volume_snapshot_path(publisher->config.volume, MANIFEST_NAME, &file, err);
	if (rc < 0)
		return rc;
	if (S_ISLNK(file.mode) && publisher->manifest_blob != MANIFEST_IS_LINK)
		publisher_emit_warning(
			publisher, MANIFEST_NAME, "manifest_invalid",
			"it is a symbolic link, which isn't followed: write the file itself");
	if (!S_ISREG(file.mode)) {
		publisher->manifest_blob =
			S_ISLNK(file.mode) ? MANIFEST_IS_LINK : MANIFEST_IS_ABSENT;
		return set_manifest(publisher, NULL, false, err);
	}
	if (!file.finalized || file.blob == publisher->manifest_blob)
		return 0;
	return load(publisher, &file, err);
}

static const char *describe_non_artifact(mode_t mode)
{
	if (S_ISREG(mode))
		return "in a directory that artifacts.ignore names";
	if (S_ISDIR(mode))
		return "a directory";
	return S_ISLNK(mode) ? "a symbolic link" : "not a regular file";
}

/* Appends why there is no artifact at `path`. Returns false if there is one, or may be. */
static bool explain_unmatched(struct publisher *publisher, const char *path, struct buffer *out)
{
	AUTO_FILE_SNAPSHOT struct file_snapshot file = { 0 };
	if (volume_snapshot_path(publisher->config.volume, path, &file, NULL) < 0 ||
	    (S_ISREG(file.mode) && !artifact_is_ignored(publisher->config.ignore, path)))
		return false;
	buffer_printf(out, "its entry in " MANIFEST_NAME " describes no artifact: ");
	if (file.mode == 0)
		return buffer_printf(out, "there is no file " ARTIFACTS_PATH "/%s", path);
	return buffer_printf(out, "it is %s", describe_non_artifact(file.mode));
}

void manifest_watch_finish(struct publisher *publisher)
{
	/* A job that was recovered, or changed no file, may have an unread manifest. */
	if (!publisher->manifest_was_checked && find_inherited(publisher, NULL) == 0 &&
	    !publisher->manifest_is_known)
		IGNORE_RESULT(manifest_watch_refresh(publisher, NULL));
	size_t warnings = 0;
	for (size_t i = 0; i < manifest_count(publisher->manifest); i++) {
		const struct manifest_entry *entry = manifest_at(publisher->manifest, i);
		AUTO_BUFFER struct buffer reason = { 0 };
		if (explain_unmatched(publisher, entry->path, &reason) &&
		    manifest_count_warning(&warnings, publisher_emit_warning, publisher))
			publisher_emit_warning(publisher, entry->written_path,
			                       "manifest_entry_unmatched", reason.data);
	}
}
