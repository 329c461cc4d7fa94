/* parse.c - reads a tarball with libarchive in a confined process, and writes it as plain
 * records. */
#include "tools/helpers/unpacker/extract.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <unistd.h>

#include "fs/base/io.h"
#include "tools/helpers/confine.h"

#define MEMORY_BYTES (512 * MIB) /* xz -9 needs 65 MiB, and zstd --long 128 */

enum {
	TAR_RECORD_SECONDS = 20 /* of CPU time, for one record */
};

static void emit(struct tar_record record, const void *bytes)
{
	if (io_write_all(STDOUT_FILENO, &record, sizeof(record)) < 0 ||
	    io_write_all(STDOUT_FILENO, bytes, record.length) < 0)
		_exit(1);
	confine_cpu_time(TAR_RECORD_SECONDS);
}

static _Noreturn void fail(const char *reason)
{
	reason = reason ?: "it is damaged";
	emit((struct tar_record){ TAR_RECORD_FAILURE, strlen(reason) }, reason);
	_exit(1);
}

static la_ssize_t read_input(struct archive *archive, void *block, const void **out_bytes)
{
	*out_bytes = block;
	ssize_t size = read(STDIN_FILENO, block, TAR_RECORD_BYTES_MAX);
	if (size < 0)
		archive_set_error(archive, errno, "%s", strerror(errno));
	return size;
}

static enum tar_record_kind kind_of(struct archive_entry *entry)
{
	if (archive_entry_hardlink(entry))
		return TAR_RECORD_HARD_LINK;
	switch (archive_entry_filetype(entry)) {
	case AE_IFDIR:
		return TAR_RECORD_DIRECTORY;
	case AE_IFREG:
		return TAR_RECORD_FILE;
	case AE_IFLNK:
		return TAR_RECORD_LINK;
	default:
		return TAR_RECORD_SPECIAL;
	}
}

static void emit_header(struct archive_entry *entry)
{
	const char *path = archive_entry_pathname(entry);
	const char *target = archive_entry_hardlink(entry) ?: archive_entry_symlink(entry) ?: "";
	if (!path)
		fail("an entry has no name");
	AUTO_BUFFER struct buffer names = { 0 };
	buffer_add_string(&names, path);
	if (!buffer_append(&names, target, strlen(target)) || names.size > TAR_RECORD_BYTES_MAX)
		fail("an entry's name is too long");
	emit((struct tar_record){ kind_of(entry), names.size, archive_entry_perm(entry),
	                          (uint64_t)archive_entry_size(entry),
	                          .mtime = archive_entry_mtime(entry) },
	     names.data);
}

static void emit_data(struct archive *archive)
{
	const void *bytes;
	size_t size;
	la_int64_t offset;
	for (int rc;
	     (rc = archive_read_data_block(archive, &bytes, &size, &offset)) != ARCHIVE_EOF;) {
		if (rc != ARCHIVE_OK)
			fail(archive_error_string(archive));
		for (size_t at = 0; at < size; at += TAR_RECORD_BYTES_MAX)
			emit((struct tar_record){ TAR_RECORD_DATA,
			                          MIN(size - at, TAR_RECORD_BYTES_MAX),
			                          .offset = (uint64_t)offset + at },
			     (const char *)bytes + at);
	}
}

void parse_tarball(void)
{
	struct error err;
	if (confine(MEMORY_BYTES, &err) < 0)
		fail(err.text);
	confine_cpu_time(TAR_RECORD_SECONDS);

	static char block[TAR_RECORD_BYTES_MAX];
	struct archive *archive = archive_read_new();
	if (!archive)
		fail("out of memory");
	archive_read_support_format_tar(archive);
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_bzip2(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_zstd(archive);
	if (archive_read_open(archive, block, NULL, read_input, NULL) != ARCHIVE_OK)
		fail("it is not a tar file, plain or compressed with gzip, bzip2, xz or zstd");

	/* A name that isn't ASCII gives ARCHIVE_WARN, and in the C locale keeps its exact bytes. */
	struct archive_entry *entry;
	for (int rc; (rc = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF;) {
		if (rc != ARCHIVE_OK && rc != ARCHIVE_WARN)
			fail(archive_error_string(archive));
		emit_header(entry);
		if (kind_of(entry) == TAR_RECORD_FILE)
			emit_data(archive);
	}
	emit((struct tar_record){ TAR_RECORD_END }, "");
	_exit(0);
}
