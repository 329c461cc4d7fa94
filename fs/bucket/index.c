#include "fs/bucket/index.h"

#include <endian.h>
#include <string.h>

#include "fs/base/text.h"
#include "fs/bucket/objects.h"

/* The largest row is an event with a command of 16 MiB, escaped. */
#define ROW_BYTES_MAX (128 * MIB)
/* Enough for some three million files. */
#define PLAIN_BYTES_MAX (4 * GIB)
#define STEP (256 * KIB)

enum value_tag {
	TAG_NULL,
	TAG_INTEGER,
	TAG_BYTES
};

/* A letter for each value, in upper case if it may be null: an (i)nteger, a (n)atural number, a
 * (f)lag, (t)ext, a (s)tring of any bytes but zero, (b)ytes, and a SHA-256 (h)ash. The values after
 * a bar are missing in format 1, and are then null. */
static const char *const types[INDEX_KINDS] = {
	[INDEX_JOB] = "ttttttTNnnttttT|TT",
	[INDEX_VOLUME] = "nNNNNNNNNNNNNNF|T",
	[INDEX_CHUNK] = "nhbnfnnn",
	[INDEX_LIST] = "nfnHb",
	[INDEX_COMMAND] = "nt",
	[INDEX_INODE] = "fnf"
			"nNNNIIINNFSN|I",
	[INDEX_XATTRS] = "fnf"
			 "nB",
	[INDEX_ENTRY] = "fnf"
			"nnSN",
	[INDEX_RECORD] = "fnf"
			 "sINNNHTTTTTFINTIF",
	[INDEX_EVENTS] = "t",
	[INDEX_COMMAND_PATHS] = "nb",
};

static void compress(struct index_writer *writer, ZSTD_EndDirective mode)
{
	ZSTD_inBuffer in = { writer->plain.data, writer->plain.size, 0 };
	writer->compressor = writer->compressor ?: ZSTD_createCCtx();
	writer->plain_bytes += in.size;
	writer->is_too_large |=
		writer->plain_bytes > PLAIN_BYTES_MAX || writer->packed.size > INDEX_BYTES_MAX;
	writer->packed.failed |= !writer->compressor || writer->plain.failed;
	for (size_t left = 1; !writer->is_too_large &&
	                      (in.pos < in.size || (mode == ZSTD_e_end && left)) &&
	                      !writer->packed.failed && buffer_reserve(&writer->packed, STEP);) {
		ZSTD_outBuffer out = { writer->packed.data + writer->packed.size, STEP, 0 };
		left = ZSTD_compressStream2(writer->compressor, &out, &in, mode);
		writer->packed.size += out.pos;
		writer->packed.failed = ZSTD_isError(left);
	}
	buffer_consume(&writer->plain, writer->plain.size);
}

static void put_value(struct buffer *out, const struct db_value *value)
{
	unsigned char tag = TAG_BYTES;
	if (value->type == DB_NULL)
		tag = TAG_NULL;
	else if (value->type == DB_INTEGER)
		tag = TAG_INTEGER;
	buffer_append(out, &tag, 1);
	if (tag == TAG_INTEGER)
		buffer_append(out, &(uint64_t){ htole64((uint64_t)value->number) },
		              sizeof(uint64_t));
	if (tag == TAG_BYTES) {
		buffer_append(out, &(uint32_t){ htole32((uint32_t)value->number) },
		              sizeof(uint32_t));
		buffer_append(out, value->bytes, (size_t)value->number);
		buffer_append(out, "", 1);
	}
}

void index_put(struct index_writer *writer, enum index_kind kind, const struct db_value *values)
{
	struct buffer *plain = &writer->plain;
	uint32_t size = 0;
	size_t start = plain->size + sizeof(size);
	buffer_append(plain, &size, sizeof(size));
	buffer_append(plain, &(unsigned char){ (unsigned char)kind }, 1);
	for (; values->type != DB_END; values++)
		put_value(plain, values);
	if (plain->failed)
		return;
	writer->is_too_large |= plain->size - start > ROW_BYTES_MAX;
	size = htole32((uint32_t)(plain->size - start));
	memcpy(plain->data + start - sizeof(size), &size, sizeof(size));
	if (plain->size >= STEP)
		compress(writer, ZSTD_e_continue);
}

int index_finish(struct index_writer *writer, struct error *err)
{
	compress(writer, ZSTD_e_end);
	if (writer->is_too_large || writer->packed.size > INDEX_BYTES_MAX)
		return error_msg(err, E2BIG, "it has more files and events than an index can hold");
	return writer->packed.failed ? error_oom(err) : 0;
}

void index_writer_free(struct index_writer *writer)
{
	ZSTD_freeCCtx(writer->compressor);
	buffer_free(&writer->plain);
	buffer_free(&writer->packed);
}

/* Decompresses until `wanted` bytes are unread. Returns 1 if they are, and 0 if the index ended
 * first. */
static int fill(struct index_reader *reader, size_t wanted, struct error *err)
{
	struct buffer *plain = &reader->plain;
	if (plain->size - reader->next >= wanted)
		return 1;
	buffer_consume(plain, reader->next);
	reader->next = 0;
	reader->decompressor = reader->decompressor ?: ZSTD_createDCtx();
	while (plain->size < wanted && !reader->has_ended) {
		if (!reader->decompressor || !buffer_reserve(plain, STEP))
			return error_oom(err);
		ZSTD_outBuffer out = { plain->data + plain->size, STEP, 0 };
		size_t left = ZSTD_decompressStream(reader->decompressor, &out, &reader->packed);
		plain->size += out.pos;
		reader->plain_bytes += out.pos;
		reader->has_ended = left == 0;
		if (ZSTD_isError(left) ||
		    (left > 0 && out.pos == 0 && reader->packed.pos == reader->packed.size))
			return error_index(err, "bytes that aren't zstd's");
		if (reader->plain_bytes > PLAIN_BYTES_MAX)
			return error_index(err, "more than 4 GiB");
	}
	return plain->size >= wanted;
}

struct index_cursor {
	const char *next, *end;
};

static bool take(struct index_cursor *cursor, void *out, size_t size)
{
	if ((size_t)(cursor->end - cursor->next) < size)
		return false;
	memcpy(out, cursor->next, size);
	cursor->next += size;
	return true;
}

static bool take_integer(struct index_cursor *cursor, char type, struct db_value *value)
{
	uint64_t bits = 0;
	if (!take(cursor, &bits, sizeof(bits)))
		return false;
	*value = db_count(le64toh(bits));
	return type == 'i' ||
	       (value->number >= 0 && (type == 'n' || (type == 'f' && value->number <= 1)));
}

static bool take_bytes(struct index_cursor *cursor, char type, struct db_value *value)
{
	uint32_t size = 0;
	if (!take(cursor, &size, sizeof(size)))
		return false;
	size = le32toh(size);
	const char *bytes = cursor->next;
	if ((size_t)(cursor->end - bytes) <= size || bytes[size])
		return false;
	cursor->next += size + 1;
	*value = (struct db_value){ type == 't' ? DB_TEXT : DB_BYTES, size, bytes };
	return type == 'b' || (type == 'h' && size == SHA256_BYTES) ||
	       (strlen(bytes) == size && (type == 's' || (type == 't' && text_is_utf8(bytes))));
}

static bool take_value(struct index_cursor *cursor, char letter, struct db_value *value)
{
	char type = (char)(letter | 0x20);
	unsigned char tag = 0;
	*value = (struct db_value){ DB_NULL };
	if (!take(cursor, &tag, 1))
		return false;
	if (tag == TAG_NULL)
		return letter != type;
	if (tag == TAG_INTEGER)
		return take_integer(cursor, type, value);
	return tag == TAG_BYTES && take_bytes(cursor, type, value);
}

static bool take_row(struct index_cursor *cursor, struct index_row *row)
{
	unsigned char kind = 0;
	if (!take(cursor, &kind, 1) || kind == 0 || kind >= INDEX_KINDS)
		return false;
	row->kind = kind;
	struct db_value *value = row->values;
	bool has_ended = false;
	for (const char *letter = types[kind]; *letter; letter++) {
		if (*letter == '|')
			has_ended = cursor->next == cursor->end;
		else if (has_ended)
			*value++ = (struct db_value){ DB_NULL };
		else if (!take_value(cursor, *letter, value++))
			return false;
	}
	*value = (struct db_value){ DB_END };
	return cursor->next == cursor->end;
}

int index_next(struct index_reader *reader, struct index_row *out_row, struct error *err)
{
	uint32_t size = 0;
	int rc = fill(reader, sizeof(size), err);
	if (rc <= 0)
		return rc == 0 && reader->plain.size > 0 ? error_index(err, "half a row") : rc;
	memcpy(&size, reader->plain.data + reader->next, sizeof(size));
	size = le32toh(size);
	reader->next += sizeof(size);
	rc = size <= ROW_BYTES_MAX ? fill(reader, size, err) : 0;
	if (rc < 0)
		return rc;
	const char *start = reader->plain.data + reader->next;
	if (rc == 0 || !take_row(&(struct index_cursor){ start, start + size }, out_row))
		return error_index(err, "a malformed row");
	reader->next += size;
	return 1;
}

void index_reader_free(struct index_reader *reader)
{
	ZSTD_freeDCtx(reader->decompressor);
	buffer_free(&reader->plain);
}
