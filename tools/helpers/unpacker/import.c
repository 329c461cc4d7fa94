#include "tools/helpers/unpacker/import.h"

#include <poll.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/units.h"
#include "tools/helpers/unpacker/directory.h"
#include "tools/helpers/unpacker/manifest.h"
#include "tools/helpers/unpacker/spool.h"
#include "tools/helpers/unpacker/tar.h"

/* What a source may unpack to however small it is: it may be mostly a file of zeros. */
#define IMAGE_BYTES_ALWAYS_ALLOWED (4 * GIB)
#define TEMPLATE_BYTES_ALWAYS_ALLOWED (256 * MIB)

#define AUTO_CHOSEN CLEANUP(chosen_image_free)

static int send_layers(struct image_sender *sender, const struct chosen_image *image,
                       struct error *err)
{
	const struct source_blob *layers = BUFFER_ITEMS(&image->layers, struct source_blob);
	size_t count = BUFFER_COUNT(&image->layers, struct source_blob);
	uint64_t total = 0;
	for (size_t i = 0; i < count; i++)
		total += layers[i].range.size;
	sender_expect(sender, total, IMAGE_BYTES_ALWAYS_ALLOWED);

	struct stream_record config = { STREAM_CONFIG, .bytes = image->config.data,
		                        .length = image->config.size };
	struct stream_record start = { STREAM_LAYER };
	int rc = image_stream_write(&sender->writer, &config, err);
	if (rc == 0 && count == 0)
		return image_stream_write(&sender->writer, &start, err);
	for (size_t i = 0; rc == 0 && i < count; i++) {
		rc = image_stream_write(&sender->writer, &start, err)
		             ?: tar_send(sender, &layers[i], TAR_LAYER, err);
		if (rc < 0)
			error_prepend(err, "layer %zu of %zu", i + 1, count);
	}
	return rc;
}

static int start_flat(struct image_sender *sender, const struct import_source *source,
                      struct error *err)
{
	if (source->ref)
		return error_msg(err, EINVAL,
		                 "it is a root file system, which holds no named images: "
		                 "leave out --ref");
	return sender_start_flat(sender, err);
}

static int send_directory(struct image_sender *sender, const struct import_source *source,
                          struct error *err)
{
	AUTO_MEMBERS struct image_members members = { .directory = source->fd };
	AUTO_CHOSEN struct chosen_image image = { 0 };
	int rc = manifest_choose(&members, source->ref, &image, err);
	if (rc < 0)
		return rc;
	if (rc > 0)
		return source->confine(err) ?: send_layers(sender, &image, err);
	sender_expect(sender, 0, STREAM_BYTES_MAX);
	rc = start_flat(sender, source, err) ?: directory_send(sender, source->fd, err);
	return rc ?: sender_end_flat(sender, err);
}

static int decompress(struct image_sender *sender, const struct source_blob *blob,
                      struct spool_file *spool, struct error *err)
{
	AUTO_BLOB_READER struct blob_reader *reader = NULL;
	int rc = blob_reader_open(blob, &sender->decompressed, &reader, err);
	while (rc == 0) {
		const void *bytes;
		int size = blob_reader_next(reader, &bytes, err);
		if (size <= 0)
			return size;
		rc = spool_append(spool, bytes, (size_t)size, err)
		             ?: sender_progress(sender, blob_reader_position(reader), err);
	}
	return rc;
}

/* Returns 1 after sending the image in a plain tar file, and 0 if it holds none. */
static int send_archive(struct image_sender *sender, const struct file_range *tar, const char *ref,
                        struct error *err)
{
	AUTO_MEMBERS struct image_members members = { .directory = -1 };
	AUTO_CHOSEN struct chosen_image image = { 0 };
	int rc = members_index(&members, tar, err) ?: manifest_choose(&members, ref, &image, err);
	if (members.is_cut && rc != 0)
		return error_msg(err, EFBIG,
		                 "the archive has more than %d entries: "
		                 "unpack it, and name the directory",
		                 MEMBERS_MAX);
	return rc <= 0 ? rc : send_layers(sender, &image, err) ?: 1;
}

/* An archive's manifest may come after its layers, so a compressed one is decompressed first. */
static int send_file(struct image_sender *sender, const struct import_source *source,
                     const struct file_range *file, struct error *err)
{
	AUTO_SPOOL struct spool_file plain = spool_open(source->tmpdir);
	struct source_blob blob = { *file };
	bool is_compressed = false;
	sender_expect(sender, file->size, IMAGE_BYTES_ALWAYS_ALLOWED);
	int rc = source->confine(err)
	                 ?: tar_may_hold_image(&blob, sender->decompressed, &is_compressed, err);
	if (rc > 0) {
		rc = is_compressed ? decompress(sender, &blob, &plain, err) : 0;
		if (rc == 0)
			rc = send_archive(sender, is_compressed ? &plain.range : file, source->ref,
			                  err);
	}
	if (rc != 0)
		return MIN(rc, 0);
	sender_expect(sender, file->size, IMAGE_BYTES_ALWAYS_ALLOWED);
	rc = start_flat(sender, source, err) ?: tar_send(sender, &blob, TAR_FLAT, err);
	return rc ?: sender_end_flat(sender, err);
}

static int copy_pipe(struct image_sender *sender, int pipe, struct spool_file *copy,
                     struct error *err)
{
	int rc = 0;
	while (rc == 0 && copy->range.size <= STREAM_BYTES_MAX) {
		char block[64 * KIB];
		poll(&(struct pollfd){ .fd = pipe, .events = POLLIN }, 1, -1);
		ssize_t size = read(pipe, block, sizeof(block));
		if (size <= 0)
			return size < 0 ? error_set(err, errno, "read it") : 0;
		rc = spool_append(copy, block, (size_t)size, err)
		             ?: sender_progress(sender, copy->range.size, err);
	}
	return rc
	               ?: error_msg(err, EFBIG, "it is larger than %s",
	                            size_format(STREAM_BYTES_MAX).text);
}

int import_send(struct image_sender *sender, const struct import_source *source, struct error *err)
{
	struct stat status;
	if (fstat(source->fd, &status) < 0)
		return error_set(err, errno, "examine it");
	if (S_ISDIR(status.st_mode))
		return send_directory(sender, source, err);
	if (S_ISREG(status.st_mode))
		return send_file(sender, source,
		                 &(struct file_range){ source->fd, 0, (uint64_t)status.st_size },
		                 err);
	if (!S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode))
		return error_msg(err, EINVAL,
		                 "it is a terminal or a device: name an archive or a directory");
	AUTO_SPOOL struct spool_file copy = spool_open(source->tmpdir);
	return copy_pipe(sender, source->fd, &copy, err)
	               ?: send_file(sender, source, &copy.range, err);
}

int import_send_template(struct image_sender *sender, const struct file_range *tarball,
                         struct error *err)
{
	sender_expect(sender, tarball->size, TEMPLATE_BYTES_ALWAYS_ALLOWED);
	return sender_start_flat(sender, err)
	               ?: tar_send(sender, &(struct source_blob){ *tarball }, TAR_TEMPLATE, err);
}
