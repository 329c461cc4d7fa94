/* request_export.c - the request `export`: a job's artifacts as an archive, or as entries from
 * which the client makes a directory. */
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/api/control/reply_stream.h"
#include "runner/job/files/export.h"

/* Where the blocks of one file go. */
struct block_target {
	struct reply_stream *reply_stream;
	size_t file;
};

static int send_block(void *context, uint64_t offset, const void *bytes, size_t size,
                      struct error *err)
{
	const struct block_target *target = context;
	return reply_stream_write_block(target->reply_stream, target->file, offset, bytes, size,
	                                err);
}

static int send_entry(struct reply_stream *reply_stream, const struct export_selection *selection,
                      const struct export_entry *entry, struct error *err)
{
	const struct tree_snapshot_item *item = entry->item;
	AUTO_JSON json_t *row = json_pack(
		"{s:o, s:I, s:I, s:I, s:I, s:o, s:I}", "path", wire_from_bytes(item->path), "mode",
		(json_int_t)entry->mode, "atime", (json_int_t)item->atime, "mtime",
		(json_int_t)item->mtime, "size", (json_int_t)item->size, "target",
		wire_from_bytes(item->target ?: ""), "original",
		(json_int_t)((entry->hard_link_target ?: entry) - selection->entries));
	return control_send_row(reply_stream->connection, row, err);
}

static int send_content(struct reply_stream *reply_stream, struct export_selection *selection,
                        size_t index, struct error *err)
{
	CLEANUP(export_reader_close) struct export_reader reader = { 0 };
	return export_reader_open(&reader, selection, &selection->entries[index], err)
	               ?: export_reader_copy(&reader, send_block,
	                                     &(struct block_target){ reply_stream, index }, err);
}

static int send_entries(struct reply_stream *reply_stream, struct export_selection *selection,
                        struct error *err)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < selection->count; i++)
		rc = send_entry(reply_stream, selection, &selection->entries[i], err);
	if (rc == 0)
		rc = reply_stream_open(reply_stream, err);
	for (size_t i = 0; rc == 0 && i < selection->count; i++)
		if (export_entry_has_content(&selection->entries[i]))
			rc = send_content(reply_stream, selection, i, err);
	return rc;
}

static int send_archive(struct reply_stream *reply_stream, struct export_selection *selection,
                        const struct export_format *format, locale_t utf8, struct error *err)
{
	const struct caller *caller = &reply_stream->connection->caller;
	struct block_target target = { reply_stream };
	struct export_archive_params params = { format, caller->uid, caller->gid,
		                                utf8,   send_block,  &target };
	return reply_stream_open(reply_stream, err)
	               ?: export_archive_write(selection, &params, err);
}

static int warn_of_incomplete(struct control_connection *connection,
                              const struct export_selection *selection, struct error *err)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < selection->count; i++) {
		const struct tree_snapshot_item *item = selection->entries[i].item;
		if (item->incomplete)
			rc = control_warn_incomplete(connection, item->path, err);
	}
	return rc;
}

static int export(struct control_connection *connection, const json_t *request, char *const *globs,
                  locale_t utf8, struct error *err)
{
	const char *name = json_get_text(request, "format");
	const struct export_format *format = name ? export_format_from_name(name) : NULL;
	if (!globs || (name && !format))
		return error_malformed_request(err, "include or format");

	AUTO_REPLY_STREAM struct reply_stream reply_stream = reply_stream_init(connection);
	CLEANUP(export_selection_free)
	struct export_selection selection = { reply_stream_progress(&reply_stream) };
	struct catalog_entry job;
	int rc = control_find_job(connection, request, &job, err);
	if (rc < 0)
		return rc;
	rc = export_selection_init(&selection, connection->service->jobs, &job, globs,
	                           !format || export_format_has_hard_links(format), err);
	if (rc < 0)
		return rc;
	rc = format ? send_archive(&reply_stream, &selection, format, utf8, err)
	            : send_entries(&reply_stream, &selection, err);
	return rc < 0 ? rc : warn_of_incomplete(connection, &selection, err);
}

/* fnmatch() and libarchive learn from the thread's locale what a character is. */
int control_handle_export(struct control_connection *connection, const json_t *request,
                          json_t **out_result, struct error *err)
{
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	if (!utf8)
		return error_set(err, errno, "load the locale C.UTF-8");
	locale_t previous = uselocale(utf8);
	char **globs = wire_to_vector(json_object_get(request, "include"));
	int rc = export(connection, request, globs, utf8, err);
	wire_vector_free(globs);
	uselocale(previous);
	freelocale(utf8);
	return rc < 0 ? rc : control_set_result(json_object(), out_result, err);
}
