/* image.c - the fuzz targets for an image's archive, and for the stream that the daemon reads. */
#include <fcntl.h>
#include <sys/mman.h>

#include "fs/base/io.h"
#include "fs/base/path.h"
#include "tests/fuzz/targets.h"
#include "tools/helpers/unpacker/import.h"

#define STREAM_ROOM (4 * MIB) /* a write past it fails, which ends a bomb early */

static void check_path(const char *path)
{
	AUTO_BUFFER struct buffer resolved = { 0 };
	REQUIRE(path_resolve_lexically(&resolved, path) && strcmp(resolved.data + 1, path) == 0);
	REQUIRE(strlen(path) <= STREAM_PATH_BYTES_MAX);
}

/* Returns 0 at END, and otherwise the reader's failure. */
static int read_stream(int fd, struct error *err)
{
	CLEANUP(stream_reader_free) struct stream_reader reader = { .fd = fd, .cancel_fd = -1 };
	struct stream_record record;
	uint64_t size = 0, end = 0;
	int rc;
	while ((rc = image_stream_read(&reader, &record, err)) == 0 && record.kind != STREAM_END) {
		REQUIRE(record.bytes[record.length] == '\0');
		if (stream_is_entry(record.kind)) {
			check_path(record.path);
			size = record.kind == STREAM_FILE ? record.size : 0;
			end = 0;
		}
		if (record.kind == STREAM_HARD_LINK)
			check_path(record.target);
		if (record.kind == STREAM_DATA) {
			REQUIRE(record.offset >= end && record.offset + record.length <= size);
			end = record.offset + record.length;
		}
	}
	return rc;
}

void fuzz_image_stream(const char *data, size_t size)
{
	AUTO_CLOSE int fd = fuzz_socket(data, size);
	int rc = read_stream(fd, NULL);
	REQUIRE(rc == 0 || rc == -EPROTO || rc == -EFBIG || rc == -EINVAL || rc == -EPIPE);
}

static int stay_unconfined(struct error *err)
{
	return 0;
}

/* Whatever the source holds, the stream is well formed, and ends in END only after a success. */
void fuzz_image(const char *data, size_t size)
{
	AUTO_CLOSE int file = memfd_create("source", MFD_CLOEXEC);
	AUTO_CLOSE int stream = memfd_create("stream", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	REQUIRE(io_write_all(file, data, size) == 0);
	REQUIRE(ftruncate(stream, STREAM_ROOM) == 0 &&
	        fcntl(stream, F_ADD_SEALS, F_SEAL_GROW) == 0);

	struct import_source source = { file, .tmpdir = P_tmpdir, .confine = stay_unconfined };
	struct image_sender sender = { .writer = { stream, -1 } };
	struct error err;
	int rc = sender_finish(&sender, import_send(&sender, &source, &err), &err);
	if (rc == -EPERM)
		return;
	REQUIRE(lseek(stream, 0, SEEK_SET) == 0);
	int read_rc = read_stream(stream, &err);
	REQUIRE(read_rc == 0 ? rc == 0 : !strstr(err.text, "the stream of its files is malformed"));
}
