#include "tools/helpers/unpacker/tar_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "tools/helpers/unpacker/tar.h"

/* The layout of a tar header. */
enum {
	HEADER_SIZE = 512,
	SIZE_OFFSET = 124,
	SIZE_DIGITS = 11,
	CHECKSUM_OFFSET = 148,
	CHECKSUM_SIZE = 8,
	TYPE_OFFSET = 156,
};

/* `tar` writes to `gzip`, which writes to the spool, and the bytes are hashed at both steps. */
struct tar_writer {
	struct archive *tar, *gzip;
	EVP_MD_CTX *plain_hash, *stored_hash;
	struct spool_file *spool;
	uint64_t start; /* of the layer in the spool */
	struct archive_entry *entry;
	bool is_header_due;   /* `entry` still waits for its attributes */
	struct buffer xattrs; /* those, as pax records */
	struct buffer *held;  /* if set, it takes what `tar` writes */
	uint64_t offset;      /* of the next byte of its file */
	int spool_rc;
	struct error *err;
};

static la_ssize_t write_stored(struct archive *archive, void *context, const void *bytes,
                               size_t size)
{
	struct tar_writer *writer = context;
	if (writer->spool_rc == 0)
		writer->spool_rc = spool_append(writer->spool, bytes, size, writer->err);
	if (writer->spool_rc < 0 || !EVP_DigestUpdate(writer->stored_hash, bytes, size))
		return ARCHIVE_FATAL;
	return (la_ssize_t)size;
}

static la_ssize_t write_plain(struct archive *archive, void *context, const void *bytes,
                              size_t size)
{
	struct tar_writer *writer = context;
	if (writer->held)
		return buffer_append(writer->held, bytes, size) ? (la_ssize_t)size : ARCHIVE_FATAL;
	if (!EVP_DigestUpdate(writer->plain_hash, bytes, size))
		return ARCHIVE_FATAL;
	return archive_write_data(writer->gzip, bytes, size);
}

static int writing_failed(const struct tar_writer *writer)
{
	const char *reason =
		archive_error_string(writer->gzip) ?: archive_error_string(writer->tar);
	return writer->spool_rc
	               ?: error_msg(writer->err, EIO, "write a layer: %s",
	                            reason ?: "out of memory");
}

/* Level 1 is three times as fast as gzip's default, for a tenth more bytes. */
static bool start_gzip(struct tar_writer *writer)
{
	struct archive *gzip = writer->gzip;
	archive_entry_set_filetype(writer->entry, AE_IFREG);
	return archive_write_set_format_raw(gzip) == ARCHIVE_OK &&
	       archive_write_add_filter_gzip(gzip) == ARCHIVE_OK &&
	       archive_write_set_options(gzip, "compression-level=1,!timestamp") == ARCHIVE_OK &&
	       archive_write_set_bytes_per_block(gzip, 0) == ARCHIVE_OK &&
	       archive_write_open(gzip, writer, NULL, write_stored, NULL) == ARCHIVE_OK &&
	       archive_write_header(gzip, writer->entry) == ARCHIVE_OK;
}

/* Names keep their bytes, and each header is passed on as soon as it is written. */
static bool start_tar(struct tar_writer *writer)
{
	struct archive *tar = writer->tar;
	return archive_write_set_format_pax(tar) == ARCHIVE_OK &&
	       archive_write_set_options(tar, "hdrcharset=BINARY") == ARCHIVE_OK &&
	       archive_write_set_bytes_per_block(tar, 0) == ARCHIVE_OK &&
	       archive_write_open(tar, writer, NULL, write_plain, NULL) == ARCHIVE_OK;
}

int tar_writer_open(struct spool_file *spool, struct tar_writer **out_writer, struct error *err)
{
	CLEANUP(tar_writer_free) struct tar_writer *writer = malloc(sizeof(*writer));
	if (!writer)
		return error_oom(err);
	*writer = (struct tar_writer){
		.tar = archive_write_new(),
		.gzip = archive_write_new(),
		.plain_hash = oci_digest_start(NULL),
		.stored_hash = oci_digest_start(NULL),
		.spool = spool,
		.start = spool->range.size,
		.entry = archive_entry_new(),
		.err = err,
	};
	if (!writer->tar || !writer->gzip || !writer->plain_hash || !writer->stored_hash ||
	    !writer->entry)
		return error_oom(err);
	if (!start_gzip(writer) || !start_tar(writer))
		return writing_failed(writer);
	*out_writer = TAKE(writer);
	return 0;
}

/* libarchive percent-encodes the names of attributes in the only records that Go's archive/tar
 * reads, and neither of them decodes those. So the records are made here. */
static int add_xattr(struct tar_writer *writer, const struct stream_record *xattr)
{
	if (strchr(xattr->path, '='))
		return error_msg(writer->err, EINVAL,
		                 "a layer can't hold the attribute '%.100s' of '/%.200s', since "
		                 "its name has '=': remove it in a job, and commit that",
		                 xattr->path, archive_entry_pathname(writer->entry));
	/* A record starts with its size, which counts its own digits. */
	size_t rest = strlen(" SCHILY.xattr.=\n") + strlen(xattr->path) + xattr->length;
	size_t size = rest;
	while (size < rest + (size_t)snprintf(NULL, 0, "%zu", size))
		size++;
	buffer_printf(&writer->xattrs, "%zu SCHILY.xattr.%s=", size, xattr->path);
	buffer_append(&writer->xattrs, xattr->bytes, xattr->length);
	return buffer_append(&writer->xattrs, "\n", 1) ? 0 : error_oom(writer->err);
}

/* Turns a copy of any header into that of `size` bytes of pax records. */
static void make_pax_header(char *header, size_t size)
{
	header[TYPE_OFFSET] = 'x';
	(void)snprintf(header + SIZE_OFFSET, SIZE_DIGITS + 1, "%0*o", SIZE_DIGITS, (unsigned)size);
	memset(header + CHECKSUM_OFFSET, ' ', CHECKSUM_SIZE);
	unsigned sum = 0;
	for (size_t i = 0; i < HEADER_SIZE; i++)
		sum += (unsigned char)header[i];
	(void)snprintf(header + CHECKSUM_OFFSET, CHECKSUM_SIZE, "%06o", sum);
}

/* libarchive writes the entry's header last, after pax records of its own if it needs any. The
 * attributes must join those, since Go reads only one set. */
static int write_header_with_xattrs(struct tar_writer *writer)
{
	static const char padding[HEADER_SIZE];
	AUTO_BUFFER struct buffer held = { 0 };
	AUTO_BUFFER struct buffer out = { 0 };
	writer->held = &held;
	int status = archive_write_header(writer->tar, writer->entry);
	writer->held = NULL;
	if (status != ARCHIVE_OK || held.size < HEADER_SIZE)
		return writing_failed(writer);
	size_t own_size = held.size > HEADER_SIZE ? strtoul(held.data + SIZE_OFFSET, NULL, 8) : 0;
	size_t size = own_size + writer->xattrs.size;
	buffer_append(&out, held.data, HEADER_SIZE + own_size);
	buffer_append(&out, writer->xattrs.data, writer->xattrs.size);
	buffer_append(&out, padding, -size % HEADER_SIZE);
	if (!buffer_append(&out, held.data + held.size - HEADER_SIZE, HEADER_SIZE))
		return error_oom(writer->err);
	make_pax_header(out.data, size);
	buffer_free(&writer->xattrs);
	return write_plain(writer->tar, writer, out.data, out.size) == (la_ssize_t)out.size
	               ? 0
	               : writing_failed(writer);
}

/* libarchive fills what the file before lacks with zeros. */
static int write_due_header(struct tar_writer *writer)
{
	if (!writer->is_header_due)
		return 0;
	writer->is_header_due = false;
	writer->offset = 0;
	if (archive_write_finish_entry(writer->tar) != ARCHIVE_OK)
		return writing_failed(writer);
	if (writer->xattrs.size > 0)
		return write_header_with_xattrs(writer);
	return archive_write_header(writer->tar, writer->entry) == ARCHIVE_OK
	               ? 0
	               : writing_failed(writer);
}

static int name_entry(struct tar_writer *writer, const struct stream_record *record)
{
	const char *path = record->path, *slash = strrchr(path, '/');
	const char *base = slash ? slash + 1 : path;
	if (text_starts(base, WHITEOUT_PREFIX))
		return error_msg(
			writer->err, EINVAL,
			"a layer can't hold '/%.200s', since '" WHITEOUT_PREFIX
			"' marks a deleted file there: rename it in a job, and commit that",
			path);
	AUTO_BUFFER struct buffer name = { 0 };
	if (record->kind == STREAM_WHITEOUT || record->kind == STREAM_DEVICE)
		buffer_printf(&name, "%.*s" WHITEOUT_PREFIX "%s", (int)(base - path), path, base);
	else if (record->kind == STREAM_OPAQUE)
		buffer_printf(&name, "%s%s" OPAQUE_NAME, path, *path ? "/" : "");
	else
		buffer_printf(&name, "%s", *path ? path : ".");
	if (name.failed)
		return error_oom(writer->err);
	archive_entry_copy_pathname(writer->entry, name.data);
	return 0;
}

static int start_entry(struct tar_writer *writer, const struct stream_record *record)
{
	static const unsigned types[STREAM_OPAQUE + 1] = {
		[STREAM_DIRECTORY] = AE_IFDIR,
		[STREAM_SYMLINK] = AE_IFLNK,
		[STREAM_FIFO] = AE_IFIFO,
	};
	struct archive_entry *entry = archive_entry_clear(writer->entry);
	archive_entry_set_mode(entry, (types[record->kind] ?: AE_IFREG) | record->mode);
	archive_entry_set_uid(entry, record->uid);
	archive_entry_set_gid(entry, record->gid);
	archive_entry_set_size(entry, (la_int64_t)record->size);
	archive_entry_set_mtime(entry, record->mtime / SECOND, record->mtime % SECOND);
	if (record->kind == STREAM_SYMLINK)
		archive_entry_copy_symlink(entry, record->target);
	if (record->kind == STREAM_HARD_LINK)
		archive_entry_copy_hardlink(entry, record->target);
	writer->is_header_due = true;
	return name_entry(writer, record);
}

static int write_bytes(struct tar_writer *writer, const void *bytes, size_t size)
{
	writer->offset += size;
	return archive_write_data(writer->tar, bytes, size) == (la_ssize_t)size
	               ? 0
	               : writing_failed(writer);
}

static int write_data(struct tar_writer *writer, const struct stream_record *data)
{
	static const char zeros[16 * KIB];
	int rc = 0;
	while (rc == 0 && writer->offset < data->offset)
		rc = write_bytes(writer, zeros, MIN(data->offset - writer->offset, sizeof(zeros)));
	return rc ?: write_bytes(writer, data->bytes, data->length);
}

int tar_writer_add(struct tar_writer *writer, const struct stream_record *record)
{
	if (record->kind == STREAM_XATTR)
		return add_xattr(writer, record);
	int rc = write_due_header(writer);
	if (rc < 0)
		return rc;
	return record->kind == STREAM_DATA ? write_data(writer, record)
	                                   : start_entry(writer, record);
}

int tar_writer_finish(struct tar_writer *writer, struct source_blob *out_blob)
{
	int rc = write_due_header(writer);
	if (rc < 0)
		return rc;
	if (archive_write_close(writer->tar) != ARCHIVE_OK ||
	    archive_write_close(writer->gzip) != ARCHIVE_OK || writer->spool_rc < 0)
		return writing_failed(writer);
	const struct file_range *all = &writer->spool->range;
	*out_blob = (struct source_blob){
		.range = { all->fd, writer->start, all->size - writer->start },
		.digest = oci_digest_finish(writer->stored_hash),
		.diff_id = oci_digest_finish(writer->plain_hash),
	};
	return 0;
}

void tar_writer_free(struct tar_writer **writer)
{
	if (!*writer)
		return;
	/* Freeing an unfinished archive writes its end, which the callback then refuses. */
	(*writer)->spool_rc = -ECANCELED;
	archive_write_free((*writer)->tar);
	archive_write_free((*writer)->gzip);
	archive_entry_free((*writer)->entry);
	buffer_free(&(*writer)->xattrs);
	EVP_MD_CTX_free((*writer)->plain_hash);
	EVP_MD_CTX_free((*writer)->stored_hash);
	free(TAKE(*writer));
}
