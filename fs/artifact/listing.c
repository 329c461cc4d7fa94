#include "fs/artifact/listing.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "fs/artifact/record.h"
#include "fs/base/wire.h"

/* The limit for the text in a page's records, which could otherwise reach gigabytes. */
#define PAGE_TEXT_MAX (8 * MIB)

enum {
	ROWS_PER_QUERY = 512
};

static int add_to_page(void *page, const struct artifact_row *row, struct error *err)
{
	return json_array_append_new(page, artifact_describe(row)) < 0 ? error_oom(err) : 0;
}

int artifacts_list(struct store *store, int64_t volume, record_emitter *emit, void *context,
                   struct error *err)
{
	AUTO_BUFFER struct buffer cursor = { 0 };
	struct artifact_walk walk = { volume, ROWS_PER_QUERY };
	for (;;) {
		AUTO_JSON json_t *page = json_array();
		int more = artifact_rows_next(store, &walk, &cursor, add_to_page, page, err);
		for (size_t i = 0; more > 0 && i < json_array_size(page); i++)
			more = emit(context, json_array_get(page, i), err) ?: 1;
		if (more <= 0)
			return more;
	}
}

/* SQLite folds case only in ASCII, so each letter becomes a set of its upper and lower case. */
static int append_glob(const char *search, struct buffer *out, struct error *err)
{
	wchar_t letters[ARTIFACT_SEARCH_MAX + 1];
	size_t count = mbstowcs(letters, search, ARRAY_SIZE(letters));
	if (count > ARTIFACT_SEARCH_MAX)
		return error_msg(err, EINVAL, "a search must be at most %d characters of UTF-8",
		                 ARTIFACT_SEARCH_MAX);
	buffer_printf(out, "*");
	for (size_t i = 0; i < count; i++) {
		wint_t c = (wint_t)letters[i];
		if (towlower(c) != towupper(c) || wcschr(L"*?[", letters[i]))
			buffer_printf(out, "[%lc%lc%lc]", c, towlower(c), towupper(c));
		else
			buffer_printf(out, "%lc", c);
	}
	return buffer_printf(out, "*") ? 0 : error_oom(err);
}

static int make_glob(const char *search, struct buffer *out, struct error *err)
{
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	if (!utf8)
		return error_set(err, errno, "load the locale C.UTF-8");
	locale_t usual = uselocale(utf8);
	int rc = append_glob(search, out, err);
	uselocale(usual);
	freelocale(utf8);
	return rc;
}

struct artifact_paging {
	size_t wanted, text_bytes;
	json_t *records;     /* The records from the current query. */
	struct buffer *last; /* The path of the last record that was taken. */
	bool has_more;
};

static int take_if_room(void *context, const struct artifact_row *row, struct error *err)
{
	struct artifact_paging *paging = context;
	paging->has_more = paging->wanted == 0 || paging->text_bytes >= PAGE_TEXT_MAX;
	if (paging->has_more)
		return -ECANCELED;
	paging->wanted--;
	const char *texts[] = { row->path, row->title, row->caption, row->command, row->sources };
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		paging->text_bytes += strlen(texts[i] ?: "");
	const char *path = row->exact_path ?: row->path;
	if (!buffer_splice(paging->last, 0, paging->last->size, path, strlen(path)))
		return error_oom(err);
	return add_to_page(paging->records, row, err);
}

int artifacts_list_page(struct store *store, int64_t volume, struct artifact_page *page,
                        record_emitter *emit, void *context, struct error *err)
{
	AUTO_BUFFER struct buffer glob = { 0 }, reached = { 0 };
	int rc = page->search && *page->search ? make_glob(page->search, &glob, err) : 0;
	if (rc < 0 || !buffer_printf(&reached, "%s", buffer_text(&page->cursor)))
		return rc ?: error_oom(err);
	struct artifact_walk walk = { volume,
		                      glob.data ? ROWS_PER_QUERY : MIN(page->limit, ROWS_PER_QUERY),
		                      glob.data };
	struct artifact_paging paging = { page->limit, .last = &page->cursor };
	for (int more = 1; more > 0;) {
		AUTO_JSON json_t *records = paging.records = json_array();
		more = artifact_rows_next(store, &walk, &reached, take_if_room, &paging, err);
		rc = paging.has_more ? 0 : MIN(more, 0);
		for (size_t i = 0; rc == 0 && i < json_array_size(records); i++)
			rc = emit(context, json_array_get(records, i), err);
		if (rc < 0)
			return rc;
	}
	if (!paging.has_more)
		buffer_free(&page->cursor);
	return 0;
}

static int describe(void *out_record, const struct artifact_row *row, struct error *err)
{
	*(json_t **)out_record = artifact_describe(row);
	return *(json_t **)out_record ? 0 : error_oom(err);
}

int artifact_find(struct store *store, int64_t volume, const char *artifact_id, json_t **out_record,
                  struct error *err)
{
	*out_record = NULL;
	return artifact_row_get(store, volume, artifact_id, artifact_id_key(artifact_id), describe,
	                        out_record, err);
}

static int copy_path(void *out_path, const struct artifact_row *row, struct error *err)
{
	if (strcmp(row->status, STATUS_REJECTED) == 0)
		return error_msg(err, EPERM, "it was rejected, so only its path '%.300s' reads it",
		                 row->path);
	*(char **)out_path = strdup(row->exact_path ?: row->path);
	return *(char **)out_path ? 0 : error_oom(err);
}

int artifact_find_path(struct store *store, int64_t volume, const char *artifact_id,
                       char **out_path, struct error *err)
{
	*out_path = NULL;
	return artifact_row_get(store, volume, artifact_id, artifact_id_key(artifact_id), copy_path,
	                        out_path, err);
}
