/* export_archive.c - writes a selection as a tar or zip archive, with libarchive. */
#include "runner/job/files/export.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"

static const struct export_format {
	const char *name;
	bool is_tar; /* and so has hard links and holes, which a zip doesn't */
	int (*add_filter)(struct archive *);
} formats[] = {
	{ "tar", true, archive_write_add_filter_none },
	{ "tar.gz", true, archive_write_add_filter_gzip },
	{ "tar.zst", true, archive_write_add_filter_zstd },
	{ "zip", false, archive_write_add_filter_none },
};

struct archiver {
	const struct export_archive_params *params;
	struct archive *archive;
	struct archive_entry *entry;
	char *zeros;      /* one block of zeros */
	uint64_t written; /* bytes of the archive so far */
	int rc;           /* the first failure, which `err` describes */
	struct error *err;
};

/* A regular file on its way into the archive. */
struct archive_copy {
	struct archiver *archiver;
	struct export_reader reader;
	uint64_t offset;
};

const struct export_format *export_format_from_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (strcmp(formats[i].name, name) == 0)
			return &formats[i];
	return NULL;
}

bool export_format_has_hard_links(const struct export_format *format)
{
	return format->is_tar;
}

/* libarchive leaks its compressor after a write that fails, so it is never told of one. */
static la_ssize_t on_archive_write(struct archive *archive, void *context, const void *bytes,
                                   size_t size)
{
	struct archiver *archiver = context;
	const struct export_archive_params *params = archiver->params;
	if (archiver->rc == 0)
		archiver->rc = params->write_block(params->context, archiver->written, bytes, size,
		                                   archiver->err);
	archiver->written += size;
	return (la_ssize_t)size;
}

/* Turns a status from libarchive into an error code. Even a warning fails, since it would mean that
 * something was changed or left out. */
static int check_status(struct archiver *archiver, la_ssize_t status)
{
	if (archiver->rc == 0 && status < ARCHIVE_OK)
		return error_msg(archiver->err, EIO, "write the archive: %s",
		                 archive_error_string(archiver->archive) ?: "libarchive failed");
	return archiver->rc;
}

static bool all_names_are_utf8(const struct export_selection *selection)
{
	for (size_t i = 0; i < selection->count; i++) {
		const struct tree_snapshot_item *item = selection->entries[i].item;
		if (!text_is_utf8(item->path) || !text_is_utf8(item->target ?: ""))
			return false;
	}
	return true;
}

/* Returns libarchive's status. */
static int open_archive(struct archiver *archiver)
{
	struct archive *archive = archiver->archive;
	int status = archiver->params->format->add_filter(archive);
	if (status != ARCHIVE_OK)
		return status;
	status = archive_write_set_bytes_per_block(archive, EXPORT_BLOCK_SIZE);
	if (status != ARCHIVE_OK)
		return status;
	status = archive_write_set_bytes_in_last_block(archive, 1);
	if (status != ARCHIVE_OK)
		return status;
	return archive_write_open2(archive, archiver, NULL, on_archive_write, NULL, NULL);
}

static int begin_archive(struct archiver *archiver, const struct export_selection *selection)
{
	struct archive *archive = archiver->archive;
	const struct export_format *format = archiver->params->format;
	int status = format->is_tar ? archive_write_set_format_pax(archive)
	                            : archive_write_set_format_zip(archive);
	/* Set only when it is needed, because GNU tar warns of the keyword that marks such
	 * names. */
	if (status == ARCHIVE_OK && format->is_tar && !all_names_are_utf8(selection))
		status = archive_write_set_format_option(archive, "pax", "hdrcharset", "BINARY");
	return check_status(archiver, status ?: open_archive(archiver));
}

/* Windows takes a backslash in a zip for a separator, so some names would lead out of the
 * folder. */
static bool escapes_on_windows(const char *path, const char *at)
{
	return *at == '\\' && (at == path || strncmp(at + 1, "..", 2) == 0 ||
	                       (at - path >= 2 && strncmp(at - 2, "..", 2) == 0));
}

static void set_entry_name(struct archiver *archiver, const char *path)
{
	if (archiver->params->format->is_tar || !strchr(path, '\\')) {
		archive_entry_copy_pathname(archiver->entry, path);
		return;
	}
	AUTO_BUFFER struct buffer name = { 0 };
	for (const char *at = path; *at; at++)
		if (escapes_on_windows(path, at))
			buffer_printf(&name, "%%5C");
		else
			buffer_append(&name, at, 1);
	if (name.failed)
		archiver->rc = archiver->rc ?: error_oom(archiver->err);
	archive_entry_copy_pathname(archiver->entry, buffer_text(&name));
}

static void describe_entry(struct archiver *archiver, const struct export_entry *member)
{
	const struct tree_snapshot_item *item = member->item;
	struct archive_entry *entry = archive_entry_clear(archiver->entry);
	struct timespec atime = clock_timespec(item->atime), mtime = clock_timespec(item->mtime);
	set_entry_name(archiver, item->path);
	archive_entry_set_mode(entry, member->mode);
	archive_entry_set_uid(entry, archiver->params->uid);
	archive_entry_set_gid(entry, archiver->params->gid);
	archive_entry_set_atime(entry, atime.tv_sec, atime.tv_nsec);
	archive_entry_set_mtime(entry, mtime.tv_sec, mtime.tv_nsec);
	archive_entry_set_size(entry,
	                       export_entry_has_content(member) ? (la_int64_t)item->size : 0);
	if (member->hard_link_target)
		archive_entry_copy_hardlink(entry, member->hard_link_target->item->path);
	if (S_ISLNK(member->mode))
		archive_entry_copy_symlink(entry, item->target);
}

/* libarchive takes a file without extents to have no holes, so one that is all hole gets an empty
 * extent. It drops one that spans the file by itself. */
static void describe_holes(struct archive_entry *entry, const struct buffer *extents)
{
	if (extents->size == 0)
		archive_entry_sparse_add_entry(entry, 0, 0);
	BUFFER_EACH (const struct export_extent, extent, extents)
		archive_entry_sparse_add_entry(entry, (la_int64_t)extent->offset,
		                               (la_int64_t)extent->size);
}

/* A zip says of each name whether it is UTF-8, and libarchive goes by the thread's locale. */
static int write_header(struct archiver *archiver, const struct export_entry *member)
{
	uselocale(text_is_utf8(member->item->path) ? archiver->params->utf8 : LC_GLOBAL_LOCALE);
	int status = archive_write_header(archiver->archive, archiver->entry);
	uselocale(archiver->params->utf8);
	return check_status(archiver, status);
}

static int write_data(struct archive_copy *copy, const void *bytes, size_t size)
{
	copy->offset += size;
	return check_status(copy->archiver,
	                    archive_write_data(copy->archiver->archive, bytes, size));
}

/* libarchive wants the zeros of a hole even where it leaves them out. */
static int write_hole(struct archive_copy *copy, uint64_t end, struct error *err)
{
	int rc = 0;
	while (rc == 0 && copy->offset < end)
		rc = write_data(copy, copy->archiver->zeros,
		                MIN(EXPORT_BLOCK_SIZE, end - copy->offset))
		             ?: export_reader_report_progress(&copy->reader, copy->offset, err);
	return rc;
}

static int write_block(void *copy, uint64_t offset, const void *bytes, size_t size,
                       struct error *err)
{
	return write_hole(copy, offset, err) ?: write_data(copy, bytes, size);
}

static int write_file(struct archive_copy *copy, const struct export_entry *member,
                      struct error *err)
{
	describe_holes(copy->archiver->entry, &copy->reader.extents);
	int rc = write_header(copy->archiver, member);
	if (rc < 0)
		return rc;
	rc = export_reader_copy(&copy->reader, write_block, copy, err);
	if (rc < 0)
		return rc;
	return write_hole(copy, member->item->size, err);
}

static int add_member(struct archiver *archiver, struct export_selection *selection,
                      const struct export_entry *member, struct error *err)
{
	describe_entry(archiver, member);
	if (!export_entry_has_content(member))
		return write_header(archiver, member);

	struct archive_copy copy = { archiver };
	int rc = export_reader_open(&copy.reader, selection, member, err);
	if (rc == 0)
		rc = write_file(&copy, member, err);
	export_reader_close(&copy.reader);
	return rc;
}

/* Only closing frees all of libarchive's memory, but closing would first pad a tar's unfinished
 * file to its full size. */
static int end_archive(struct archiver *archiver, int rc)
{
	archiver->rc = rc;
	if (rc < 0 && archiver->params->format->is_tar)
		archive_write_fail(archiver->archive);
	return check_status(archiver, archive_write_close(archiver->archive));
}

static int write_all(struct archiver *archiver, struct export_selection *selection,
                     struct error *err)
{
	int rc = begin_archive(archiver, selection);
	if (rc < 0)
		return rc;
	for (size_t i = 0; rc == 0 && i < selection->count; i++)
		rc = add_member(archiver, selection, &selection->entries[i], err);
	return end_archive(archiver, rc);
}

int export_archive_write(struct export_selection *selection,
                         const struct export_archive_params *params, struct error *err)
{
	AUTO_FREE char *zeros = calloc(1, EXPORT_BLOCK_SIZE);
	struct archiver archiver = { params, archive_write_new(), archive_entry_new(), zeros,
		                     .err = err };
	int rc = archiver.archive && archiver.entry && zeros ? write_all(&archiver, selection, err)
	                                                     : error_oom(err);
	archive_entry_free(archiver.entry);
	archive_write_free(archiver.archive);
	return rc;
}
