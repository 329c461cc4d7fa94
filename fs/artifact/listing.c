#include "fs/artifact/listing.h"

#include <string.h>

#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/store/job_rows.h"

static json_t *describe(const struct artifact_row *row)
{
	AUTO_BUFFER struct buffer hex = { 0 }, url = { 0 };
	buffer_printf(&url, "/v1/jobs/%s/artifacts/%s/content", row->job_id, row->artifact_id);
	if (row->exact_path)
		text_hex(&hex, row->exact_path, strlen(row->exact_path));
	return json_pack(
		"{s:s, s:s, s:s, s:s*, s:s, s:s, s:s, s:I, s:s?, s:n, s:n, s:b, s:s, s:s, s:s}",
		"artifact_id", row->artifact_id, "job_id", row->job_id, "path", row->path,
		"path_hex", hex.data, "filename", row->filename, "kind", row->kind, "mime_type",
		row->mime_type, "size_bytes", (json_int_t)row->size_bytes, "sha256", row->sha256,
		"title", "caption", "inline", false, "status", row->status, "created_at",
		row->created_at, "content_url", url.data);
}

static int add_to_page(void *page, const struct artifact_row *row, struct error *err)
{
	return json_array_append_new(page, describe(row)) < 0 ? error_oom(err) : 0;
}

int artifacts_list(struct store *store, int64_t volume, record_emitter *emit, void *context,
                   struct error *err)
{
	CLEANUP(artifact_cursor_free) struct artifact_cursor cursor = { 0 };
	for (;;) {
		AUTO_JSON json_t *page = json_array();
		int more = artifact_rows_next(store, volume, &cursor, add_to_page, page, err);
		for (size_t i = 0; more > 0 && i < json_array_size(page); i++)
			more = emit(context, json_array_get(page, i), err) ?: 1;
		if (more <= 0)
			return more;
	}
}

static int copy_path(void *out_path, const struct artifact_row *row, struct error *err)
{
	*(char **)out_path = strdup(row->exact_path ?: row->path);
	return *(char **)out_path ? 0 : error_oom(err);
}

int artifact_find_path(struct store *store, int64_t volume, const char *artifact_id,
                       char **out_path, struct error *err)
{
	*out_path = NULL;
	return artifact_row_get(store, volume, artifact_id, copy_path, out_path, err);
}
