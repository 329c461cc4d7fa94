/* Builds a path's record from the file or link that is there. */
#include <openssl/sha.h>
#include <string.h>

#include "fs/artifact/internal.h"
#include "fs/base/cleanup.h"
#include "fs/base/log.h"
#include "fs/base/text.h"
#include "fs/store/content/content.h"

int publisher_read_file(struct publisher *publisher, const struct file_snapshot *file, size_t limit,
                        struct buffer *out, struct error *err)
{
	size_t size = MIN(limit, file->size);
	struct content *content = NULL;
	if (!buffer_reserve(out, size))
		return error_oom(err);
	int rc = content_open(publisher->config.store, file->tenant, file->blob, &content, err);
	if (rc == 0)
		rc = content_read(content, 0, out->data, size, err);
	content_close(content);
	if (rc >= 0)
		out->data[out->size = (size_t)rc] = '\0';
	return MIN(rc, 0);
}

/* A file that can't be examined is published all the same, with no type. */
static void sniff(struct publisher *publisher, const struct file_snapshot *file,
                  struct blob_info *info)
{
	struct error err;
	struct mime_type type = { MIME_UNKNOWN };
	AUTO_BUFFER struct buffer start = { 0 };
	int rc = publisher_read_file(publisher, file, SNIFF_BYTES, &start, &err);
	if (rc == 0)
		rc = sniffer_examine(publisher->config.sniffer, buffer_text(&start), start.size,
		                     &type, &err);
	if (rc < 0)
		log_line("examine a file of job %s: %s", publisher->config.job_id, err.text);
	else if (file->blob)
		blob_put_type(&publisher->event_batch.rows, file->blob, type.text);
	(void)snprintf(info->type, sizeof(info->type), "%s", type.text);
}

/* A record that is being built, and the storage for its strings. */
struct record_builder {
	struct record_row row;
	struct blob_info info;
	struct classification classification;
	char *sources;
};

static void builder_free(struct record_builder *builder)
{
	free(builder->sources);
}

/* Whether both records have the same hash. `old` may be NULL. */
static bool has_content_of(const struct record_row *row, const struct record_row *old)
{
	return old && old->hashed && row->hashed &&
	       memcmp(old->sha256, row->sha256, sizeof(row->sha256)) == 0;
}

static struct manifest_entry find_entry(const struct publisher *publisher,
                                        const struct record_row *row, const struct record_row *old)
{
	const struct manifest_entry *entry = manifest_find(publisher->manifest, row->path);
	if (publisher->manifest_is_known || !old)
		return entry ? *entry : (struct manifest_entry){ 0 };
	return (struct manifest_entry){ .kind = has_content_of(row, old) ? old->kind : NULL,
		                        .title = old->title,
		                        .caption = old->caption,
		                        .wants_inline = old->is_inline };
}

/* A source's hash should be the one from when the artifact was made, so an unchanged artifact keeps
 * its hashes. */
static void set_sources(struct publisher *publisher, const struct manifest_entry *entry,
                        const struct record_row *old, struct record_builder *builder)
{
	struct record_row *row = &builder->row;
	const char *kept =
		has_content_of(row, old) && old->author == row->author ? old->sources : NULL;
	if (!publisher->manifest_is_known)
		row->sources = kept;
	else if (row->hashed && entry->path)
		row->sources = builder->sources = provenance_sources(publisher, entry, kept);
}

static const char *status_of(const struct record_builder *builder, const struct file_snapshot *file)
{
	if (!builder->row.hashed)
		return STATUS_PENDING;
	if (builder->classification.reason_code)
		return STATUS_REJECTED;
	return file->incomplete ? STATUS_INCOMPLETE : STATUS_AVAILABLE;
}

static int build_file_record(struct publisher *publisher, const struct file_snapshot *file,
                             const struct record_row *old, struct record_builder *builder,
                             struct error *err)
{
	struct record_row *row = &builder->row;
	struct blob_info *info = &builder->info;
	int rc =
		file->finalized ? blob_describe(publisher->config.store, file->blob, info, err) : 0;
	if (rc < 0)
		return rc;
	row->hashed = info->hashed;
	memcpy(row->sha256, info->sha256, sizeof(row->sha256));
	if (row->hashed && !*info->type)
		sniff(publisher, file, info);

	struct manifest_entry entry = find_entry(publisher, row, old);
	classify_file(
		&(struct classify_input){ .filename = artifact_filename(row->path),
	                                  .sniffed = row->hashed ? info->type : NULL,
	                                  .kind = entry.kind,
	                                  .allow_extensions = publisher->config.allow_extensions,
	                                  .incomplete = file->incomplete },
		&builder->classification);
	row->status = status_of(builder, file);
	row->kind = builder->classification.kind;
	row->mime_type = builder->classification.mime_type;
	row->title = entry.title;
	row->caption = entry.caption;
	row->is_inline =
		entry.wants_inline && builder->classification.is_raster && !file->incomplete;
	row->author = file->author;
	row->created_at = old ? old->created_at : file->changed_at;
	row->event_digest = old ? old->event_digest : 0;
	row->was_published = old && old->was_published;
	set_sources(publisher, &entry, old, builder);
	publisher_emit_record(publisher, row, &builder->classification);
	return 0;
}

static int update_record(struct publisher *publisher, const char *path,
                         const struct file_snapshot *found, const struct cached_record *cached,
                         struct error *err)
{
	const struct stored_record *stored = &cached->record;
	const struct record_row *old = stored->exists && stored->row.status ? &stored->row : NULL;
	if (old && old->was_published && !S_ISREG(found->mode))
		publisher_emit_removal(publisher, path);
	if (!S_ISREG(found->mode) && !S_ISLNK(found->mode))
		return record_cache_put(publisher->record_cache, path, cached, NULL,
		                        &publisher->event_batch.rows, err);

	AUTO_BUFFER struct buffer shown = { 0 };
	CLEANUP(builder_free)
	struct record_builder builder = {
		.row = { .path = path,
		         .shown = strcmp(text_as_utf8(&shown, path), path) == 0 ? NULL : shown.data,
		         .key = artifact_key(path),
		         .ino = found->ino,
		         .mode = found->mode,
		         .size = found->size },
	};
	int rc = shown.failed ? error_oom(err) : 0;
	if (S_ISLNK(found->mode))
		builder.row.hashed = SHA256((const unsigned char *)buffer_text(&found->target),
		                            found->target.size, builder.row.sha256);
	else if (rc == 0)
		rc = build_file_record(publisher, found, old, &builder, err);
	if (rc < 0)
		return rc;
	return record_cache_put(publisher->record_cache, path, cached, &builder.row,
	                        &publisher->event_batch.rows, err);
}

int publisher_build_record(struct publisher *publisher, const char *path, struct error *err)
{
	AUTO_FILE_SNAPSHOT struct file_snapshot found = { 0 };
	struct cached_record cached = { 0 };
	int rc = record_cache_get(publisher->record_cache, path, &cached, err);
	if (rc == 0 && !artifact_is_ignored(publisher->config.ignore, path))
		rc = volume_snapshot_path(publisher->config.volume, path, &found, err);
	if (rc == 0)
		rc = update_record(publisher, path, &found, &cached, err);
	stored_record_free(&cached.record);
	return rc;
}
