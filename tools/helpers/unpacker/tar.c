#include "tools/helpers/unpacker/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <fnmatch.h>
#include <search.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "fs/base/text.h"

enum {
	TAR_BLOCK_BYTES = 512,
	NAMES_TO_JUDGE = 16,
};

struct tar_reader {
	struct image_sender *sender;
	enum tar_use use;
	struct blob_reader *blob;
	struct archive *archive;
	struct error blob_error; /* of libarchive's callback */
	uint64_t bytes_fed;
	bool is_file_whole; /* all data of the current entry have been read */

	struct buffer path, target;
	void *devices; /* a tsearch() tree of their paths */
	uint64_t entries;
	bool has_bin, has_oci_layout, has_manifest, has_repositories;
};

static void close_tar(struct tar_reader *tar)
{
	archive_read_free(tar->archive);
	blob_reader_close(&tar->blob);
	buffer_free(&tar->path);
	buffer_free(&tar->target);
	tdestroy(tar->devices, free);
}

#define AUTO_TAR CLEANUP(close_tar)

/* A layer of `umoci insert` ends right after its last file, without the padding. */
static la_ssize_t feed(struct archive *archive, void *context, const void **out_bytes)
{
	static const char padding[TAR_BLOCK_BYTES];
	struct tar_reader *tar = context;
	int size = blob_reader_next(tar->blob, out_bytes, &tar->blob_error);
	if (size < 0)
		return ARCHIVE_FATAL;
	if (size == 0 && tar->use == TAR_LAYER && tar->is_file_whole) {
		*out_bytes = padding;
		size = (int)(-tar->bytes_fed % TAR_BLOCK_BYTES);
	}
	tar->bytes_fed += (uint64_t)size;
	return size;
}

/* Describes a failure of libarchive. `reason` may be NULL for its own words. */
static int tar_failed(struct tar_reader *tar, const char *reason, struct error *err)
{
	if (tar->blob_error.code)
		return error_msg(err, tar->blob_error.code, "%s", tar->blob_error.text);
	if (reason)
		return error_msg(err, EINVAL, "%s", reason);
	return error_msg(err, EINVAL, "it is damaged (%.200s)" FETCH_AGAIN,
	                 archive_error_string(tar->archive) ?: "a bad header");
}

static int open_tar(struct tar_reader *tar, struct error *err)
{
	tar->archive = archive_read_new();
	if (!tar->archive)
		return error_oom(err);
	archive_read_support_format_tar(tar->archive);
	if (tar->use == TAR_LAYER)
		archive_read_support_format_empty(tar->archive);
	if (archive_read_open(tar->archive, tar, NULL, feed, NULL) == ARCHIVE_OK)
		return 0;
	return tar_failed(
		tar, "it is not a tar file, plain or compressed with gzip, bzip2, xz or zstd", err);
}

const char *tar_clean_path(struct buffer *out, const char *path)
{
	buffer_consume(out, out->size);
	if (!path_resolve_lexically(out, path))
		return NULL;
	buffer_consume(out, 1);
	return out->data;
}

/* Returns 1 and sets `path`, or 0 at the end. A name that isn't ASCII gives ARCHIVE_WARN, and in
 * the C locale keeps its exact bytes. */
static int next_header(struct tar_reader *tar, struct archive_entry **out_entry, struct error *err)
{
	tar->is_file_whole = false;
	int status = archive_read_next_header(tar->archive, out_entry);
	if (status == ARCHIVE_EOF && !tar->blob_error.code)
		return 0;
	if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
		return tar_failed(tar, NULL, err);
	const char *path = archive_entry_pathname(*out_entry);
	if (!path)
		return tar_failed(tar, "an entry has no name", err);
	return tar_clean_path(&tar->path, path) ? 1 : error_oom(err);
}

static enum stream_kind kind_of(struct archive_entry *entry)
{
	if (archive_entry_hardlink(entry))
		return STREAM_HARD_LINK;
	switch (archive_entry_filetype(entry)) {
	case AE_IFDIR:
		return STREAM_DIRECTORY;
	case AE_IFREG:
		return STREAM_FILE;
	case AE_IFLNK:
		return STREAM_SYMLINK;
	case AE_IFIFO:
		return STREAM_FIFO;
	default:
		return STREAM_DEVICE;
	}
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* Remembers which paths are devices, so that a hard link to one is left out as well. */
static int track_devices(struct tar_reader *tar, struct stream_record *record, struct error *err)
{
	if (record->kind == STREAM_HARD_LINK && tfind(record->target, &tar->devices, compare_paths))
		*record = (struct stream_record){ STREAM_DEVICE, record->path };
	char **found = tfind(record->path, &tar->devices, compare_paths);
	if (found) {
		AUTO_FREE char *known = *found;
		tdelete(known, &tar->devices, compare_paths);
	}
	if (record->kind != STREAM_DEVICE)
		return 0;
	char *path = strdup(record->path);
	if (path && tsearch(path, &tar->devices, compare_paths))
		return 0;
	free(path);
	return error_oom(err);
}

static int describe_entry(struct tar_reader *tar, struct archive_entry *entry,
                          struct stream_record *record, struct error *err)
{
	*record = (struct stream_record){ kind_of(entry), tar->path.data };
	if (record->kind == STREAM_HARD_LINK) {
		record->target = tar_clean_path(&tar->target, archive_entry_hardlink(entry));
		return record->target ? 0 : error_oom(err);
	}
	record->target = record->kind == STREAM_SYMLINK ? archive_entry_symlink(entry) : NULL;
	record->size = record->kind == STREAM_FILE ? (uint64_t)archive_entry_size(entry) : 0;
	record->mode = archive_entry_perm(entry) & 07777;
	record->uid = (uint32_t)MIN((uint64_t)archive_entry_uid(entry), UINT32_MAX);
	record->gid = (uint32_t)MIN((uint64_t)archive_entry_gid(entry), UINT32_MAX);
	record->mtime = sender_time(archive_entry_mtime(entry), archive_entry_mtime_nsec(entry));
	return 0;
}

/* Only the name makes a whiteout, whatever the entry's type. */
static int apply_layer_rules(struct tar_reader *tar, struct stream_record *record,
                             struct error *err)
{
	char *path = tar->path.data, *slash = strrchr(path, '/');
	char *name = slash ? slash + 1 : path;
	if (!text_starts(name, WHITEOUT_PREFIX))
		return 0;
	if (strcmp(name, OPAQUE_NAME) == 0) {
		*(slash ?: path) = '\0';
		*record = (struct stream_record){ STREAM_OPAQUE, path };
		return 0;
	}
	const char *removed = name + strlen(WHITEOUT_PREFIX);
	if (!path_is_name(removed))
		return error_msg(err, EINVAL, "it is a whiteout that names no file");
	memmove(name, removed, strlen(removed) + 1);
	*record = (struct stream_record){ STREAM_WHITEOUT, path };
	return 0;
}

/* With these modes and owners, a job sees the same under root as rootless. */
static int apply_template_rules(struct archive_entry *entry, struct stream_record *record,
                                struct error *err)
{
	if (path_has_dotdot(archive_entry_pathname(entry)) ||
	    path_has_dotdot(archive_entry_hardlink(entry) ?: ""))
		return error_msg(err, EINVAL, "a path with '..' could lead out of the root");
	if (record->kind == STREAM_FIFO)
		record->kind = STREAM_DEVICE;
	if (record->kind == STREAM_DIRECTORY)
		record->mode = 0755;
	if (record->kind == STREAM_FILE)
		record->mode = record->mode & 0111 ? 0755 : 0644;
	record->uid = record->gid = 0;
	return 0;
}

static int send_xattrs(struct tar_reader *tar, struct archive_entry *entry, struct error *err)
{
	const char *name;
	const void *value;
	size_t size;
	int rc = 0;
	archive_entry_xattr_reset(entry);
	while (rc == 0 && archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
		rc = sender_xattr(tar->sender, tar->path.data, name, value, size, err);
	return rc;
}

static int send_data(struct tar_reader *tar, uint64_t file_size, struct error *err)
{
	for (;;) {
		const void *bytes;
		size_t size;
		la_int64_t offset;
		int status = archive_read_data_block(tar->archive, &bytes, &size, &offset);
		if (status != ARCHIVE_OK)
			return status == ARCHIVE_EOF ? 0 : tar_failed(tar, NULL, err);
		struct stream_record data = { STREAM_DATA, .offset = (uint64_t)offset,
			                      .bytes = bytes, .length = size };
		tar->is_file_whole = data.offset + size == file_size;
		int rc = image_stream_write(&tar->sender->writer, &data, err)
		                 ?: sender_progress(tar->sender, blob_reader_position(tar->blob),
		                                    err);
		if (rc < 0)
			return rc;
	}
}

static int send_entry(struct tar_reader *tar, struct archive_entry *entry, struct error *err)
{
	struct stream_record record;
	int rc = describe_entry(tar, entry, &record, err);
	if (rc == 0 && tar->use == TAR_LAYER)
		rc = apply_layer_rules(tar, &record, err);
	if (rc == 0 && tar->use == TAR_TEMPLATE)
		rc = apply_template_rules(entry, &record, err);
	if (rc == 0)
		rc = track_devices(tar, &record, err) ?: sender_entry(tar->sender, &record, err);
	bool has_xattrs = record.kind == STREAM_FILE || record.kind == STREAM_DIRECTORY;
	if (rc == 0 && has_xattrs && tar->use != TAR_TEMPLATE)
		rc = send_xattrs(tar, entry, err);
	if (rc == 0 && record.kind == STREAM_FILE)
		rc = send_data(tar, record.size, err);
	if (rc < 0)
		return error_wrap(err, rc, "at '%.200s'", archive_entry_pathname(entry));
	return sender_progress(tar->sender, blob_reader_position(tar->blob), err);
}

static void note_name(struct tar_reader *tar)
{
	const char *path = tar->path.data;
	tar->entries++;
	tar->has_bin |= strcmp(path, "bin") == 0 || text_starts(path, "bin/");
	tar->has_oci_layout |= strcmp(path, "oci-layout") == 0;
	tar->has_manifest |= strcmp(path, "manifest.json") == 0;
	tar->has_repositories |= strcmp(path, "repositories") == 0;
}

static int check_root(const struct tar_reader *tar, struct error *err)
{
	if (tar->entries == 0)
		return error_msg(err, EINVAL, "it is empty");
	if (tar->has_bin || !(tar->has_oci_layout || (tar->has_manifest && tar->has_repositories)))
		return 0;
	if (tar->use == TAR_FLAT)
		return error_msg(err, EINVAL,
		                 "it holds an image's layers among other files: "
		                 "unpack it, and name the directory");
	return error_msg(err, EINVAL,
	                 "it holds an image's layers, as 'docker save' writes them: use "
	                 "'jobfs image import', or 'docker export' on a container of that image");
}

static int send_entries(struct tar_reader *tar, struct error *err)
{
	struct archive_entry *entry;
	int rc;
	while ((rc = next_header(tar, &entry, err)) > 0) {
		note_name(tar);
		rc = send_entry(tar, entry, err);
		if (rc < 0)
			return rc;
	}
	return rc < 0 || tar->use == TAR_LAYER ? rc : check_root(tar, err);
}

int tar_send(struct image_sender *sender, const struct source_blob *blob, enum tar_use use,
             struct error *err)
{
	AUTO_TAR struct tar_reader tar = { .sender = sender, .use = use };
	int rc = blob_reader_open(blob, &sender->decompressed, &tar.blob, err);
	if (rc < 0)
		return rc;
	rc = open_tar(&tar, err) ?: send_entries(&tar, err);
	sender->done += blob->range.size;
	return blob_reader_finish(tar.blob, rc, err);
}

static bool is_name_in_image_archive(const char *path)
{
	static const char *const patterns[] = {
		"blobs",  "blobs/*", "blobs/*/*", "oci-layout", "repositories", "sha256:*",
		"*.json", "*.tar",   "*.tar.*",   "*.tgz",      "*/layer.tar",
	};
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], path, FNM_PATHNAME) == 0)
			return true;
	return false;
}

int tar_may_hold_image(const struct source_blob *blob, struct allowance allowance,
                       bool *out_is_compressed, struct error *err)
{
	AUTO_TAR struct tar_reader tar = { .use = TAR_FLAT };
	int rc = blob_reader_open(blob, &allowance, &tar.blob, err);
	if (rc < 0 || open_tar(&tar, NULL) < 0)
		return rc;
	*out_is_compressed = blob_reader_is_compressed(tar.blob);
	struct archive_entry *entry;
	for (int i = 0; i < NAMES_TO_JUDGE && next_header(&tar, &entry, NULL) > 0; i++) {
		if (is_name_in_image_archive(tar.path.data))
			return 1;
		if ((uint64_t)archive_entry_size(entry) > allowance.limit)
			break;
	}
	return 0;
}
