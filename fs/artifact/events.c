/* The events about artifacts. */
#include <string.h>
#include <xxhash.h>

#include "fs/artifact/internal.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"

/* The limit of a job's events, before compression. No quota counts events, and a job can make them
 * for as long as it runs. */
#define EVENT_LOG_BYTES_MAX GIB

static json_t *warning(const char *path, const char *reason_code, const char *reason)
{
	AUTO_BUFFER struct buffer shown = { 0 };
	return json_pack("{s:s, s:s, s:s}", "path", text_as_utf8(&shown, path), "reason", reason,
	                 "reason_code", reason_code);
}

static bool log_has_room(struct publisher *publisher)
{
	if (publisher->is_log_full ||
	    event_log_size(publisher->config.event_log) < EVENT_LOG_BYTES_MAX)
		return !publisher->is_log_full;
	publisher->is_log_full = true;
	event_batch_add(
		&publisher->event_batch, "artifact.warning", NULL,
		warning("", "too_many_events",
	                "the job has 1 GiB of events, so its artifacts get no more; they are "
	                "still kept and listed"));
	return false;
}

void publisher_emit_warning(void *context, const char *path, const char *reason_code,
                            const char *reason)
{
	struct publisher *publisher = context;
	if (log_has_room(publisher))
		event_batch_add(&publisher->event_batch, "artifact.warning", NULL,
		                warning(path, reason_code, reason));
}

void publisher_emit_removal(struct publisher *publisher, const char *path)
{
	AUTO_BUFFER struct buffer shown = { 0 };
	struct artifact_id id = artifact_id(publisher->config.nonce, artifact_key(path));
	if (log_has_room(publisher))
		event_batch_add(&publisher->event_batch, "artifact.removed", NULL,
		                json_pack("{s:s, s:s}", "artifact_id", id.text, "file_path",
		                          text_as_utf8(&shown, path)));
}

static void emit_update(struct publisher *publisher, const struct record_row *row)
{
	AUTO_BUFFER struct buffer hash = { 0 }, command = { 0 };
	struct artifact_id id = artifact_id(publisher->config.nonce, row->key);
	struct short_text created_at = time_format(row->created_at);
	struct artifact_row artifact = {
		.artifact_id = id.text,
		.job_id = publisher->config.job_id,
		.path = row->shown ?: row->path,
		.exact_path = row->shown ? row->path : NULL,
		.kind = row->kind,
		.mime_type = row->mime_type,
		.size_bytes = (int64_t)row->size,
		.sha256 = text_hex(&hash, row->sha256, sizeof(row->sha256)),
		.title = row->title,
		.caption = row->caption,
		.is_inline = row->is_inline,
		.status = row->status,
		.created_at = created_at.text,
		.command = provenance_command(publisher, row->author, &command),
		.sources = row->sources,
	};
	json_t *data = artifact_describe(&artifact);
	json_object_set_new(data, "type", json_string("file"));
	json_object_set(data, "url", json_object_get(data, "content_url"));
	json_object_set(data, "file_path", json_object_get(data, "path"));
	event_batch_add(&publisher->event_batch, "artifact.update",
	                artifact_filename(artifact.path), data);
}

static uint64_t digest_text(uint64_t digest, const char *text)
{
	return XXH3_64bits_withSeed(text ?: "", text ? strlen(text) + 1 : 0, digest);
}

/* A digest of what a UI shows. It leaves out provenance, so that writing the same bytes again emits
 * no event. It also leaves out all that is specific to the job, so that a job which starts from
 * another emits none for the files that it inherits. */
static int64_t digest_record(const struct record_row *row, const char *reason_code)
{
	uint64_t digest = XXH3_64bits_withSeed(row->sha256, sizeof(row->sha256), row->is_inline);
	if (reason_code)
		return (int64_t)digest_text(digest, reason_code);
	const char *texts[] = { row->status, row->kind, row->mime_type, row->title, row->caption };
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		digest = digest_text(digest, texts[i]);
	return (int64_t)digest;
}

void publisher_emit_record(struct publisher *publisher, struct record_row *row,
                           const struct classification *classification)
{
	int64_t digest = digest_record(row, classification->reason_code);
	if (!row->hashed || digest == row->event_digest || !log_has_room(publisher))
		return;
	row->event_digest = digest;
	/* A rejected file gets an update only if an earlier event has shown it to a UI. */
	row->was_published |= !classification->reason_code;
	if (row->was_published)
		emit_update(publisher, row);
	if (classification->reason_code)
		publisher_emit_warning(publisher, row->path, classification->reason_code,
		                       classification->reason);
	else if (strcmp(row->status, STATUS_INCOMPLETE) == 0)
		publisher_emit_warning(publisher, row->path, "incomplete",
		                       "its writer was cut off by a kill, a crash or a quota");
}
