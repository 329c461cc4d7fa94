#include "fs/artifact/listing.h"

#include <string.h>

#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/store/job_rows.h"

enum {
	PAGE_ROWS = 512
};

struct page {
	json_t *records;
	int64_t last_entry;
};

static json_t *describe(const struct artifact_row *row)
{
	AUTO_BUFFER struct buffer hex = { 0 };
	if (row->exact_path)
		text_hex(&hex, row->exact_path, strlen(row->exact_path));
	return json_pack(
		"{s:s, s:s, s:s, s:s*, s:s, s:s, s:s, s:I, s:s?, s:n, s:n, s:b, s:s, s:s, s:s}",
		"artifact_id", row->artifact_id, "job_id", row->job_id, "path", row->path,
		"path_hex", hex.data, "filename", row->filename, "kind", row->kind, "mime_type",
		row->mime_type, "size_bytes", (json_int_t)row->size_bytes, "sha256", row->sha256,
		"title", "caption", "inline", false, "status", row->status, "created_at",
		row->created_at, "content_url", row->content_url);
}

static int add_to_page(void *context, const struct artifact_row *row, struct error *err)
{
	struct page *page = context;
	page->last_entry = row->entry;
	return json_array_append_new(page->records, describe(row)) < 0 ? error_oom(err) : 0;
}

int artifacts_list(struct store *store, int64_t volume, record_emitter *emit, void *context,
                   struct error *err)
{
	AUTO_JSON json_t *last = NULL;
	for (int64_t last_entry = 0;;) {
		AUTO_JSON json_t *records = json_array();
		struct page page = { records, 0 };
		int rc = artifact_rows_after(store, volume,
		                             json_string_value(json_object_get(last, "path")) ?: "",
		                             last_entry, PAGE_ROWS, add_to_page, &page, err);
		for (size_t i = 0; rc >= 0 && i < json_array_size(records); i++)
			rc = emit(context, json_array_get(records, i), err);
		if (rc < 0 || json_array_size(records) < PAGE_ROWS)
			return MIN(rc, 0);
		json_decref(last);
		last = json_incref(json_array_get(records, PAGE_ROWS - 1));
		last_entry = page.last_entry;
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
