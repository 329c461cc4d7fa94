#include "runner/image/unpacker_protocol.h"

#include <linux/limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "fs/base/text.h"
#include "fs/base/units.h"

#define BATCH_BYTES (256 * KIB) /* of one read() or write() */

/* The start of a record, in the machine's byte order. The path, a NUL, the target, a NUL and the
 * bytes follow it. */
struct stream_header {
	uint32_t kind, length;
	uint32_t mode, uid, gid, unused;
	int64_t mtime;
	uint64_t size, offset;
};

static uint64_t payload_limit(uint32_t kind)
{
	return (kind == STREAM_CONFIG ? STREAM_CONFIG_BYTES_MAX : STREAM_DATA_BYTES_MAX) + 2;
}

static int wait_for(int fd, short events, int cancel_fd, struct error *err)
{
	struct pollfd waits[] = {
		{ .fd = cancel_fd, .events = POLLIN },
		{ .fd = fd, .events = events },
	};
	if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) < 0)
		return error_set(err, errno, "wait for the image's stream");
	return waits[0].revents ? error_msg(err, ECANCELED, "it was cancelled") : 0;
}

static int flush(struct stream_writer *writer, struct error *err)
{
	struct buffer *pending = &writer->pending;
	int rc = 0;
	size_t done = 0;
	while (done < pending->size &&
	       (rc = wait_for(writer->fd, POLLOUT, writer->cancel_fd, err)) == 0) {
		ssize_t written = write(writer->fd, pending->data + done, pending->size - done);
		if (written < 0 && errno != EAGAIN && errno != EINTR)
			return error_set(err, errno, "send the image");
		done += (size_t)MAX(written, 0);
	}
	buffer_consume(pending, done);
	return rc;
}

static int write_record(struct stream_writer *writer, const struct stream_record *record,
                        struct error *err)
{
	const char *path = record->path ?: "", *target = record->target ?: "";
	size_t length = strlen(path) + strlen(target) + 2 + record->length;
	if (length > payload_limit(record->kind))
		return error_msg(err, EFBIG, "a name or a value is longer than %s",
		                 size_format(payload_limit(record->kind)).text);
	struct stream_header header = {
		.kind = record->kind,
		.length = (uint32_t)length,
		.mode = record->mode,
		.uid = record->uid,
		.gid = record->gid,
		.mtime = record->mtime,
		.size = record->size,
		.offset = record->offset,
	};
	buffer_append(&writer->pending, &header, sizeof(header));
	buffer_add_string(&writer->pending, path);
	buffer_add_string(&writer->pending, target);
	if (!buffer_append(&writer->pending, record->bytes, record->length))
		return error_oom(err);
	bool is_urgent = record->kind == STREAM_PROGRESS || record->kind == STREAM_FAILURE ||
	                 record->kind == STREAM_END;
	return is_urgent || writer->pending.size >= BATCH_BYTES ? flush(writer, err) : 0;
}

int image_stream_write(struct stream_writer *writer, const struct stream_record *record,
                       struct error *err)
{
	if (record->kind != STREAM_DATA)
		return write_record(writer, record, err);
	int rc = 0;
	for (size_t at = 0; rc == 0 && at < record->length; at += STREAM_DATA_BYTES_MAX) {
		struct stream_record part = {
			.kind = STREAM_DATA,
			.offset = record->offset + at,
			.bytes = record->bytes + at,
			.length = MIN(record->length - at, STREAM_DATA_BYTES_MAX),
		};
		rc = write_record(writer, &part, err);
	}
	return rc;
}

void stream_writer_free(struct stream_writer *writer)
{
	buffer_free(&writer->pending);
}

static int refill(struct stream_reader *reader, struct error *err)
{
	buffer_consume(&reader->input, reader->input.size);
	reader->consumed = 0;
	if (!buffer_reserve(&reader->input, BATCH_BYTES))
		return error_oom(err);
	int rc = wait_for(reader->fd, POLLIN, reader->cancel_fd, err);
	if (rc < 0)
		return rc;
	ssize_t got = read(reader->fd, reader->input.data, BATCH_BYTES);
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	if (got <= 0)
		return error_msg(err, EPIPE,
		                 "the process that was reading it crashed or was killed");
	reader->input.size = (size_t)got;
	return 0;
}

/* Replaces the reader's payload with the next `size` bytes. */
static int take(struct stream_reader *reader, size_t size, struct error *err)
{
	buffer_consume(&reader->payload, reader->payload.size);
	while (reader->payload.size < size) {
		int rc = reader->consumed == reader->input.size ? refill(reader, err) : 0;
		if (rc < 0)
			return rc;
		size_t part =
			MIN(size - reader->payload.size, reader->input.size - reader->consumed);
		if (!buffer_append(&reader->payload, reader->input.data + reader->consumed, part))
			return error_oom(err);
		reader->consumed += part;
	}
	return 0;
}

static int malformed(struct error *err)
{
	return error_msg(err, EPROTO, "the stream of its files is malformed");
}

static int decode(struct stream_reader *reader, struct stream_record *record, struct error *err)
{
	struct stream_header header;
	int rc = take(reader, sizeof(header), err);
	if (rc < 0)
		return rc;
	memcpy(&header, reader->payload.data, sizeof(header));
	if (header.kind > STREAM_END || header.length > payload_limit(header.kind) ||
	    header.mode > 07777)
		return malformed(err);
	rc = take(reader, header.length, err);
	if (rc < 0)
		return rc;
	const char *path = buffer_next_string(&reader->payload, NULL);
	const char *target = path ? buffer_next_string(&reader->payload, path) : NULL;
	size_t names_size = target ? strlen(path) + strlen(target) + 2 : SIZE_MAX;
	if (names_size > header.length)
		return malformed(err);
	*record = (struct stream_record){
		.kind = header.kind,
		.path = path,
		.target = target,
		.mode = header.mode,
		.uid = header.uid,
		.gid = header.gid,
		.mtime = header.mtime,
		.size = header.size,
		.offset = header.offset,
		.bytes = path + names_size,
		.length = header.length - names_size,
	};
	return 0;
}

static int check_path(const char *path, struct error *err)
{
	if (strlen(path) > STREAM_PATH_BYTES_MAX)
		return error_msg(err, EFBIG, "its path is longer than %d bytes",
		                 STREAM_PATH_BYTES_MAX);
	for (int depth = 1; depth <= STREAM_DEPTH_MAX; depth++) {
		size_t size = strcspn(path, "/");
		if (size > NAME_MAX)
			return error_msg(err, EFBIG, "%s", strerror(ENAMETOOLONG));
		if (size <= 2 && strspn(path, ".") == size)
			return malformed(err);
		if (!path[size])
			return 0;
		path += size + 1;
	}
	return error_msg(err, EFBIG, "it is nested deeper than %d", STREAM_DEPTH_MAX);
}

static int check_names(const struct stream_record *entry, struct error *err)
{
	if (!*entry->path && entry->kind != STREAM_DIRECTORY && entry->kind != STREAM_OPAQUE)
		return error_msg(err, EPROTO, "it would replace a directory, the top one");
	int rc = *entry->path ? check_path(entry->path, err) : 0;
	if (rc < 0 || (entry->kind != STREAM_SYMLINK && entry->kind != STREAM_HARD_LINK))
		return rc;
	if (!*entry->target)
		return error_msg(err, EPROTO, "it is a link with no target");
	if (strlen(entry->target) >= PATH_MAX)
		return error_msg(err, EFBIG, "its target is longer than %d bytes", PATH_MAX - 1);
	return entry->kind == STREAM_HARD_LINK ? check_path(entry->target, err) : 0;
}

static int charge(struct stream_reader *reader, uint64_t size, struct error *err)
{
	reader->bytes += MIN(size, STREAM_BYTES_MAX) + STREAM_ENTRY_BYTES;
	if (reader->bytes > STREAM_BYTES_MAX)
		return error_msg(err, EFBIG, "the image unpacks to more than %s",
		                 size_format(STREAM_BYTES_MAX).text);
	return 0;
}

static int check_entry(struct stream_reader *reader, const struct stream_record *entry,
                       struct error *err)
{
	if (reader->layers == 0 || (entry->kind != STREAM_FILE && entry->size > 0))
		return malformed(err);
	if (++reader->entries > STREAM_ENTRIES_MAX)
		return error_msg(err, EFBIG, "the image has more than %d entries",
		                 STREAM_ENTRIES_MAX);
	reader->last = entry->kind;
	reader->file_size = entry->size;
	reader->file_offset = 0;
	int rc = check_names(entry, err) ?: charge(reader, entry->size, err);
	return rc < 0 ? error_wrap(err, rc, "at '%.200s'", *entry->path ? entry->path : ".") : 0;
}

bool stream_keeps_xattr(const char *name, size_t value_size)
{
	return text_starts(name, "user.") && strlen(name) > strlen("user.") &&
	       strlen(name) <= XATTR_NAME_MAX && value_size <= XATTR_SIZE_MAX &&
	       !text_starts(name, "user.overlay.") && !text_starts(name, "user.jobfs.");
}

static int check_xattr(struct stream_reader *reader, const struct stream_record *xattr,
                       struct error *err)
{
	bool has_owner = reader->last == STREAM_DIRECTORY || reader->last == STREAM_FILE;
	if (reader->entries == 0 || !has_owner || !stream_keeps_xattr(xattr->path, xattr->length))
		return malformed(err);
	return charge(reader, xattr->length, err);
}

static int check_data(struct stream_reader *reader, const struct stream_record *data,
                      struct error *err)
{
	if ((reader->last != STREAM_FILE && reader->last != STREAM_DATA) || data->length == 0)
		return malformed(err);
	if (data->offset < reader->file_offset || data->offset > reader->file_size ||
	    data->length > reader->file_size - data->offset)
		return error_msg(err, EPROTO, "a file's data don't agree with its size");
	reader->last = STREAM_DATA;
	reader->file_offset = data->offset + data->length;
	return 0;
}

static int check_record(struct stream_reader *reader, const struct stream_record *record,
                        struct error *err)
{
	switch (record->kind) {
	case STREAM_XATTR:
		return check_xattr(reader, record, err);
	case STREAM_DATA:
		return check_data(reader, record, err);
	case STREAM_CONFIG:
		if (reader->has_config)
			return malformed(err);
		reader->has_config = true;
		return 0;
	case STREAM_LAYER:
		reader->last = STREAM_LAYER;
		if (++reader->layers > STREAM_LAYERS_MAX)
			return error_msg(err, EFBIG, "the image has more than %d layers",
			                 STREAM_LAYERS_MAX);
		return reader->has_config ? 0 : malformed(err);
	case STREAM_PROGRESS:
	case STREAM_WARNING:
		return 0;
	case STREAM_FAILURE:
		return error_msg(err, EINVAL, "%s", record->bytes);
	case STREAM_END:
		return reader->layers > 0 ? 0 : malformed(err);
	default:
		return check_entry(reader, record, err);
	}
}

int image_stream_read(struct stream_reader *reader, struct stream_record *out_record,
                      struct error *err)
{
	struct stream_record record;
	int rc = decode(reader, &record, err) ?: check_record(reader, &record, err);
	if (rc == 0)
		*out_record = record;
	return rc;
}

void stream_reader_free(struct stream_reader *reader)
{
	buffer_free(&reader->input);
	buffer_free(&reader->payload);
}
