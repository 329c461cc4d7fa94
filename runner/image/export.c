/* export.c - writes an image as a stream of records. See transfer.h. */
#include "runner/image/transfer.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/tree/handle.h"
#include "fs/tree/xattr.h"
#include "runner/image/unpacker_protocol.h"

struct image_export {
	struct stream_writer writer;
	const struct progress *progress;
	uint64_t done, total; /* bytes of files */
	char *block;          /* STREAM_DATA_BYTES_MAX bytes */
};

static int send_config(struct image_export *export, const json_t *config, struct error *err)
{
	AUTO_FREE char *text = json_dumps(config, JSON_COMPACT);
	if (!text)
		return error_oom(err);
	struct stream_record record = { STREAM_CONFIG, .bytes = text, .length = strlen(text) };
	return image_stream_write(&export->writer, &record, err);
}

static int send_xattrs(struct image_export *export, const struct layer_entry *entry,
                       struct error *err)
{
	AUTO_BUFFER struct buffer names = { 0 };
	int rc = layer_entry_list_xattrs(entry, &names, err);
	for (const char *name = NULL; rc == 0 && (name = buffer_next_string(&names, name));) {
		AUTO_BUFFER struct buffer value = { 0 };
		rc = volume_get_xattr(entry->volume, entry->stat.st_ino, name, &value, err);
		struct stream_record record = { STREAM_XATTR, name, .bytes = buffer_text(&value),
			                        .length = value.size };
		rc = rc ?: image_stream_write(&export->writer, &record, err);
	}
	return rc;
}

static int send_blocks(struct image_export *export, struct handle *file, struct error *err)
{
	for (uint64_t offset = 0;;) {
		int got = handle_read(file, offset, export->block, STREAM_DATA_BYTES_MAX, err);
		if (got <= 0)
			return got;
		struct stream_record data = { STREAM_DATA, .offset = offset, .bytes = export->block,
			                      .length = (size_t)got };
		offset += data.length;
		export->done += data.length;
		int rc = image_stream_write(&export->writer, &data, err)
		                 ?: progress_report(export->progress, "exporting", export->done,
		                                    export->total, err);
		if (rc < 0)
			return rc;
	}
}

static int send_data(struct image_export *export, const struct layer_entry *entry,
                     struct error *err)
{
	struct handle *file = NULL;
	int rc = handle_open(entry->volume, entry->stat.st_ino, false, &file, err)
	                 ?: send_blocks(export, file, err);
	handle_close(file);
	return rc;
}

static enum stream_kind kind_of(const struct layer_entry *entry)
{
	mode_t mode = entry->stat.st_mode;
	if (entry->first_path)
		return STREAM_HARD_LINK;
	if (S_ISDIR(mode))
		return STREAM_DIRECTORY;
	if (S_ISLNK(mode))
		return STREAM_SYMLINK;
	return S_ISREG(mode) ? STREAM_FILE : STREAM_FIFO;
}

static int send_node(struct image_export *export, const struct layer_entry *entry,
                     struct error *err)
{
	const struct stat *stat = &entry->stat;
	struct stream_record record = {
		.kind = kind_of(entry),
		.path = entry->path,
		.target = entry->first_path ?: entry->target,
		.mode = stat->st_mode & ALLPERMS,
		.uid = stat->st_uid,
		.gid = stat->st_gid,
		.mtime = stat->st_mtim.tv_sec * SECOND + stat->st_mtim.tv_nsec,
		.size = kind_of(entry) == STREAM_FILE ? (uint64_t)stat->st_size : 0,
	};
	int rc = image_stream_write(&export->writer, &record, err);
	if (rc == 0 && (record.kind == STREAM_FILE || record.kind == STREAM_DIRECTORY))
		rc = send_xattrs(export, entry, err);
	return rc < 0 || record.size == 0 ? rc : send_data(export, entry, err);
}

static int send_entry(void *context, const struct layer_entry *entry, struct error *err)
{
	int rc = send_node(context, entry, err);
	return rc < 0 ? error_wrap(err, rc, "at '%.200s'", entry->path) : 0;
}

static int send_image(struct image_export *export, const struct image_info *info, struct error *err)
{
	int rc = send_config(export, info->oci_config, err)
	                 ?: image_stream_write(&export->writer,
	                                       &(struct stream_record){ STREAM_LAYER }, err);
	if (rc < 0)
		return rc;
	return layers_walk(&info->stack, send_entry, export, err)
	               ?: image_stream_write(&export->writer, &(struct stream_record){ STREAM_END },
	                                     err);
}

int image_export(const struct image *image, const struct image_transfer *transfer,
                 struct error *err)
{
	const struct image_info *info = image_info(image);
	AUTO_FREE char *block = malloc(STREAM_DATA_BYTES_MAX);
	struct image_export export = {
		.writer = { .fd = transfer->stream, .cancel_fd = transfer->cancel_fd },
		.progress = &transfer->progress,
		.total = info->bytes,
		.block = block,
	};
	int rc = block ? send_image(&export, info, err) : error_oom(err);
	stream_writer_free(&export.writer);
	return rc;
}
