/* The request `export`: a job's artifacts as an archive, or as entries for the client to make. */
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/job/files/export.h"
#include "runner/api/control/reply_stream.h"

/* Where the blocks of one file go. */
struct outlet {
	struct feed *feed;
	size_t file;
};

static int send_block(void *context, uint64_t offset, const void *bytes, size_t size,
                      struct error *err)
{
	const struct outlet *outlet = context;
	return feed_block(outlet->feed, outlet->file, offset, bytes, size, err);
}

static int send_entry(struct feed *feed, const struct selection *selection,
                      const struct member *member, struct error *err)
{
	const struct inventory_item *item = member->item;
	AUTO_JSON json_t *row = json_pack(
		"{s:o, s:I, s:I, s:I, s:I, s:o, s:I}", "path", wire_from_bytes(item->path), "mode",
		(json_int_t)member->mode, "atime", (json_int_t)item->atime, "mtime",
		(json_int_t)item->mtime, "size", (json_int_t)item->size, "target",
		wire_from_bytes(item->target ?: ""), "original",
		(json_int_t)((member->original ?: member) - selection->members));
	return connection_send_row(feed->connection, row, err);
}

static int send_content(struct feed *feed, struct selection *selection, size_t index,
                        struct error *err)
{
	CLEANUP(reading_close) struct reading reading = { 0 };
	return reading_open(&reading, selection, &selection->members[index], err)
	               ?: reading_copy(&reading, send_block, &(struct outlet){ feed, index }, err);
}

static int send_entries(struct feed *feed, struct selection *selection, struct error *err)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < selection->count; i++)
		rc = send_entry(feed, selection, &selection->members[i], err);
	if (rc == 0)
		rc = feed_open_stream(feed, err);
	for (size_t i = 0; rc == 0 && i < selection->count; i++)
		if (member_has_content(&selection->members[i]))
			rc = send_content(feed, selection, i, err);
	return rc;
}

static int send_archive(struct feed *feed, struct selection *selection,
                        const struct archive_format *format, locale_t utf8, struct error *err)
{
	const struct caller *caller = &feed->connection->caller;
	struct outlet outlet = { feed };
	struct archive_order order = {
		format, caller->uid, caller->gid, utf8, send_block, &outlet
	};
	return feed_open_stream(feed, err) ?: archiver_write(selection, &order, err);
}

static int warn_of_cuts(struct connection *connection, const struct selection *selection,
                        struct error *err)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < selection->count; i++) {
		const struct inventory_item *item = selection->members[i].item;
		if (item->cut)
			rc = connection_warn_of_cut(connection, item->path, err);
	}
	return rc;
}

static int export(struct connection *connection, const json_t *request, char *const *globs,
                  locale_t utf8, struct error *err)
{
	const char *name = text_at(request, "format");
	const struct archive_format *format = name ? archive_format_named(name) : NULL;
	if (!globs || (name && !format))
		return error_malformed(err, "include or format");

	AUTO_FEED struct feed feed = feed_of(connection);
	CLEANUP(selection_free) struct selection selection = { feed_progress(&feed) };
	struct catalog_entry job;
	int rc = request_find_job(connection, request, &job, err);
	if (rc == 0)
		rc = selection_make(&selection, connection->service->jobs, &job, globs,
		                    !format || archive_format_has_hard_links(format), err);
	if (rc == 0)
		rc = format ? send_archive(&feed, &selection, format, utf8, err)
		            : send_entries(&feed, &selection, err);
	return rc < 0 ? rc : warn_of_cuts(connection, &selection, err);
}

/* fnmatch() and libarchive learn from the thread's locale what a character is. */
int request_export(struct connection *connection, const json_t *request, json_t **out_result,
                   struct error *err)
{
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	if (!utf8)
		return error_set(err, errno, "load the locale C.UTF-8");
	locale_t usual = uselocale(utf8);
	char **globs = wire_to_vector(json_object_get(request, "include"));
	int rc = export(connection, request, globs, utf8, err);
	wire_vector_free(globs);
	uselocale(usual);
	freelocale(utf8);
	return rc < 0 ? rc : request_give(json_object(), out_result, err);
}
