/* Following a job's manifest.json as it comes, changes and goes. One that is broken, or is being
 * written, leaves the last good one in force. */
#include <string.h>

#include "fs/artifact/internal.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/store/content/content.h"

static void queue_entries(struct publisher *publisher)
{
	for (size_t i = 0; i < manifest_count(publisher->manifest); i++)
		publisher_queue(publisher, manifest_at(publisher->manifest, i)->path);
}

/* Takes `manifest`. If the records were made by one that we never read, any of them may change. */
static int adopt(struct publisher *publisher, struct manifest *manifest, bool as_recorded,
                 struct error *err)
{
	bool doubted = !publisher->manifest_is_known && !as_recorded;
	queue_entries(publisher);
	manifest_free(publisher->manifest);
	publisher->manifest = manifest;
	publisher->manifest_is_known = true;
	queue_entries(publisher);
	return doubted ? record_cache_paths(publisher->record_cache, 0, &publisher->paths, err) : 0;
}

/* A job that starts from another, or is recovered, may have records that a manifest made. */
static int seek_inherited(struct publisher *publisher, struct error *err)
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
	struct blob_info facts;
	return !publisher->manifest_is_known && row->hashed &&
	       blob_describe(publisher->config.store, file->blob, &facts, NULL) == 0 &&
	       memcmp(facts.sha256, row->sha256, sizeof(facts.sha256)) == 0;
}

static void keep_quiet(void *context, const char *path, const char *reason_code, const char *reason)
{
}

static int load(struct publisher *publisher, const struct file_snapshot *file, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 }, reason = { 0 };
	struct manifest *manifest = NULL;
	struct error why;
	bool inherited = is_inherited(publisher, file);
	manifest_warning_fn *warn = inherited ? keep_quiet : publisher_emit_warning;
	int rc = publisher_read_file(publisher, file, MANIFEST_BYTES_MAX + 1, &text, err);
	if (rc < 0)
		return rc;
	publisher->manifest_blob = file->blob;
	if (manifest_parse(buffer_text(&text), text.size, warn, publisher, &manifest, &why) == 0)
		return adopt(publisher, manifest, inherited, err);
	warn(publisher, MANIFEST_NAME, "manifest_invalid", text_as_utf8(&reason, why.text));
	return 0;
}

int manifest_watch_refresh(struct publisher *publisher, struct error *err)
{
	AUTO_FILE_SNAPSHOT struct file_snapshot file = { 0 };
	int rc = publisher->manifest_was_checked ? 0 : seek_inherited(publisher, err);
	if (rc == 0)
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
		return adopt(publisher, NULL, false, err);
	}
	return file.finalized && file.blob != publisher->manifest_blob ? load(publisher, &file, err)
	                                                               : 0;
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
	return buffer_printf(out, "it is %s",
	                     S_ISREG(file.mode)   ? "in a directory that artifacts.ignore names"
	                     : S_ISDIR(file.mode) ? "a directory"
	                     : S_ISLNK(file.mode) ? "a symbolic link"
	                                          : "not a regular file");
}

void manifest_watch_finish(struct publisher *publisher)
{
	/* A job that was recovered, or changed no file, may have a manifest that wasn't read yet.
	 */
	if (!publisher->manifest_was_checked && seek_inherited(publisher, NULL) == 0 &&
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
