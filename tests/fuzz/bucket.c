/* bucket.c - fuzz targets for what a bucket sends: a job's index, and S3's XML. */
#include "fs/bucket/bucket.h"
#include "fs/bucket/index.h"
#include "tests/fuzz/targets.h"

/* The input is the rows before compression, which a fuzzer couldn't get past. Rows that are
 * accepted are written back as the same bytes. */
void fuzz_index(const char *data, size_t size)
{
	size_t capacity = ZSTD_compressBound(size);
	AUTO_FREE char *packed = malloc(capacity);
	REQUIRE(packed);
	size_t packed_size = ZSTD_compress(packed, capacity, data, size, 1);
	REQUIRE(!ZSTD_isError(packed_size));

	struct index_reader reader = { .packed = { packed, packed_size, 0 } };
	struct index_writer writer = { 0 };
	struct index_row row;
	struct error err;
	int rc;
	while ((rc = index_next(&reader, &row, &err)) > 0)
		index_put(&writer, row.kind, row.values);
	REQUIRE(rc == 0 || rc == -EBADMSG);
	REQUIRE(writer.plain.size <= size);
	REQUIRE(fuzz_equal(&writer.plain, data, rc == 0 ? size : writer.plain.size));
	index_writer_free(&writer);
	index_reader_free(&reader);
}

static int check_element(void *context, const char *path, const char *text, struct error *err)
{
	REQUIRE(path[0] == '/' && path[1] && text);
	return 0;
}

void fuzz_xml(const char *data, size_t size)
{
	AUTO_BUFFER struct buffer document = { 0 };
	struct error err;
	REQUIRE(buffer_append(&document, data, size));
	int rc = xml_read(&document, check_element, NULL, &err);
	REQUIRE(rc == 0 || rc == -EBADMSG);
}
