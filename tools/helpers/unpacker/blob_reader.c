#include "tools/helpers/unpacker/blob_reader.h"

#include <archive.h>
#include <string.h>
#include <zlib.h>

#include "fs/base/cleanup.h"
#include "fs/base/units.h"
#include "runner/image/unpacker_protocol.h"
#include "tools/helpers/confine.h"

enum {
	BLOCK_BYTES = 256 * 1024,
	BLOCK_SECONDS = 20, /* of CPU time, to decompress and handle one block */
	GZIP_WINDOW = MAX_WBITS + 16,
};

struct blob_reader {
	const struct source_blob *blob;
	struct allowance *allowance;
	uint64_t position;
	EVP_MD_CTX *stored_hash, *plain_hash; /* NULL where none is needed */
	bool has_ended;

	/* gzip is left to zlib itself, because libarchive doesn't check its CRC. */
	bool is_gzip, is_between_members;
	z_stream gzip;
	struct archive *other;
	struct error read_error; /* of libarchive's callback */

	unsigned char stored[BLOCK_BYTES], plain[BLOCK_BYTES];
};

int file_range_read(const struct file_range *range, uint64_t offset, void *bytes, size_t size,
                    struct error *err)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(range->fd, (char *)bytes + done, size - done,
		                    (off_t)(range->offset + offset + done));
		if (got < 0)
			return error_set(err, errno, "read it");
		if (got == 0)
			return error_msg(err, ESTALE, "it changed while it was read: try again");
		done += (size_t)got;
	}
	return 0;
}

int allowance_charge(struct allowance *allowance, uint64_t size, struct error *err)
{
	if (size <= allowance->limit - allowance->used) {
		allowance->used += size;
		return 0;
	}
	if (allowance->limit == STREAM_BYTES_MAX)
		return error_msg(err, EFBIG,
		                 "it unpacks to more than %s, the limit for any image: "
		                 "leave out its largest files, sparse ones too",
		                 size_format(STREAM_BYTES_MAX).text);
	return error_msg(err, EFBIG,
	                 "it unpacks to more than %s, the limit for one of its size: "
	                 "unpack it yourself, and name the directory",
	                 size_format(allowance->limit).text);
}

/* Fills `stored`, and returns the number of bytes. */
static int read_stored(struct blob_reader *reader, struct error *err)
{
	const struct file_range *range = &reader->blob->range;
	size_t size = MIN(range->size - reader->position, BLOCK_BYTES);
	int rc = file_range_read(range, reader->position, reader->stored, size, err);
	if (rc < 0)
		return rc;
	reader->position += size;
	if (reader->stored_hash && !EVP_DigestUpdate(reader->stored_hash, reader->stored, size))
		return error_oom(err);
	return (int)size;
}

static int damaged(const char *reason, struct error *err)
{
	return error_msg(err, EINVAL, "it can't be decompressed (%s)" FETCH_AGAIN,
	                 reason ?: "damaged data");
}

/* A gzip file is a series of members. As gzip does, this ignores whatever else follows them. */
static int next_from_gzip(struct blob_reader *reader, struct error *err)
{
	z_stream *gzip = &reader->gzip;
	gzip->next_out = reader->plain;
	gzip->avail_out = BLOCK_BYTES;
	while (gzip->avail_out == BLOCK_BYTES) {
		if (gzip->avail_in == 0) {
			int size = read_stored(reader, err);
			if (size < 0)
				return size;
			gzip->next_in = reader->stored;
			gzip->avail_in = (unsigned)size;
		}
		if (reader->is_between_members && (gzip->avail_in == 0 || *gzip->next_in != 0x1f))
			return 0;
		int status = inflate(gzip, Z_NO_FLUSH);
		reader->is_between_members = status == Z_STREAM_END;
		if (status == Z_STREAM_END)
			status = inflateReset(gzip);
		if (status != Z_OK)
			return damaged(status == Z_BUF_ERROR ? "truncated gzip data" : gzip->msg,
			               err);
	}
	return BLOCK_BYTES - (int)gzip->avail_out;
}

static la_ssize_t feed_other(struct archive *archive, void *context, const void **out_bytes)
{
	struct blob_reader *reader = context;
	*out_bytes = reader->stored;
	int size = read_stored(reader, &reader->read_error);
	return size < 0 ? ARCHIVE_FATAL : size;
}

static int other_failed(struct blob_reader *reader, struct error *err)
{
	if (reader->read_error.code)
		return error_msg(err, reader->read_error.code, "%s", reader->read_error.text);
	return damaged(archive_error_string(reader->other), err);
}

/* Returns 1 if there is content, and 0 if there is none. */
static int start_other(struct blob_reader *reader, struct error *err)
{
	struct archive *other = reader->other = archive_read_new();
	if (!other)
		return error_oom(err);
	archive_read_support_format_raw(other);
	archive_read_support_format_empty(other);
	archive_read_support_filter_bzip2(other);
	archive_read_support_filter_xz(other);
	archive_read_support_filter_zstd(other);
	struct archive_entry *entry;
	int status = archive_read_open(other, reader, NULL, feed_other, NULL)
	                     ?: archive_read_next_header(other, &entry);
	if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
		return other_failed(reader, err);

	/* A plain blob needs to be hashed only once. */
	const struct source_blob *blob = reader->blob;
	if (!blob_reader_is_compressed(reader) &&
	    strcmp(blob->digest.text, blob->diff_id.text) == 0)
		EVP_MD_CTX_free(TAKE(reader->plain_hash));
	return status == ARCHIVE_OK;
}

static int next_from_other(struct blob_reader *reader, const void **out_bytes, struct error *err)
{
	int rc = reader->other ? 1 : start_other(reader, err);
	if (rc <= 0)
		return rc;
	size_t size;
	la_int64_t offset;
	int status = archive_read_data_block(reader->other, out_bytes, &size, &offset);
	if (status == ARCHIVE_EOF)
		return 0;
	return status == ARCHIVE_OK ? (int)size : other_failed(reader, err);
}

int blob_reader_open(const struct source_blob *blob, struct allowance *allowance,
                     struct blob_reader **out_reader, struct error *err)
{
	char magic[3] = "";
	int rc = file_range_read(&blob->range, 0, magic, MIN(blob->range.size, sizeof(magic)), err);
	if (rc < 0)
		return rc;
	AUTO_BLOB_READER struct blob_reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return error_oom(err);
	reader->blob = blob;
	reader->allowance = allowance;
	reader->is_gzip = memcmp(magic, "\x1f\x8b\x08", sizeof(magic)) == 0;
	reader->stored_hash = *blob->digest.text ? oci_digest_start(&blob->digest) : NULL;
	reader->plain_hash = *blob->diff_id.text ? oci_digest_start(&blob->diff_id) : NULL;
	if ((*blob->digest.text && !reader->stored_hash) ||
	    (*blob->diff_id.text && !reader->plain_hash) ||
	    (reader->is_gzip && inflateInit2(&reader->gzip, GZIP_WINDOW) != Z_OK))
		return error_oom(err);
	*out_reader = TAKE(reader);
	return 0;
}

void blob_reader_close(struct blob_reader **reader)
{
	if (!*reader)
		return;
	inflateEnd(&(*reader)->gzip);
	archive_read_free((*reader)->other);
	EVP_MD_CTX_free((*reader)->stored_hash);
	EVP_MD_CTX_free((*reader)->plain_hash);
	free(TAKE(*reader));
}

int blob_reader_next(struct blob_reader *reader, const void **out_bytes, struct error *err)
{
	confine_cpu_time(BLOCK_SECONDS);
	*out_bytes = reader->plain;
	if (reader->has_ended)
		return 0;
	int size = reader->is_gzip ? next_from_gzip(reader, err)
	                           : next_from_other(reader, out_bytes, err);
	reader->has_ended = size <= 0;
	if (size <= 0)
		return size;
	if (reader->plain_hash && !EVP_DigestUpdate(reader->plain_hash, *out_bytes, (size_t)size))
		return error_oom(err);
	return allowance_charge(reader->allowance, (uint64_t)size, err) ?: size;
}

bool blob_reader_is_compressed(const struct blob_reader *reader)
{
	return reader->is_gzip || archive_filter_code(reader->other, 0) > ARCHIVE_FILTER_NONE;
}

uint64_t blob_reader_position(const struct blob_reader *reader)
{
	return reader->position;
}

static int check_hash(EVP_MD_CTX *hash, const struct oci_digest *expected, const char *what,
                      struct error *err)
{
	if (!hash)
		return 0;
	struct oci_digest found = oci_digest_finish(hash);
	if (strcmp(found.text, expected->text) == 0)
		return 0;
	return error_msg(err, EINVAL, "its %s is %s, but should be %s" FETCH_AGAIN, what,
	                 found.text, expected->text);
}

static int check_stored(struct blob_reader *reader, struct error *err)
{
	int size = reader->stored_hash != NULL;
	while (size > 0) {
		confine_cpu_time(BLOCK_SECONDS);
		size = read_stored(reader, err);
	}
	return size ?: check_hash(reader->stored_hash, &reader->blob->digest, "digest", err);
}

int blob_reader_finish(struct blob_reader *reader, int rc, struct error *err)
{
	for (int size = 1; rc == 0 && size > 0;) {
		const void *bytes;
		size = blob_reader_next(reader, &bytes, err);
		rc = MIN(size, 0);
	}
	if (rc < 0)
		return rc == -EINVAL ? check_stored(reader, err) ?: rc : rc;
	return check_stored(reader, err)
	               ?: check_hash(reader->plain_hash, &reader->blob->diff_id,
	                             "uncompressed digest (diff_id)", err);
}
