#include "tools/helpers/unpacker/export.h"

#include <archive.h>
#include <archive_entry.h>
#include <regex.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/wire.h"
#include "tools/helpers/unpacker/platform.h"
#include "tools/helpers/unpacker/tar_writer.h"

#define MEDIA_TYPE "application/vnd.oci.image."

struct oci_export {
	json_t *config;
	struct buffer layers; /* struct source_blob */
	int fd;
	struct archive *archive;
	int write_errno;
	struct error *err;
};

static void end_export(struct oci_export *export)
{
	export->write_errno = ECANCELED; /* so that an unfinished archive gets no end */
	archive_write_free(export->archive);
	json_decref(export->config);
	buffer_free(&export->layers);
}

static int end_layer(struct oci_export *export, struct tar_writer **writer)
{
	struct source_blob layer;
	int rc = tar_writer_finish(*writer, &layer);
	tar_writer_free(writer);
	if (rc == 0 && !buffer_append(&export->layers, &layer, sizeof(layer)))
		return error_oom(export->err);
	return rc;
}

static int read_image(struct oci_export *export, int stream, struct spool_file *spool)
{
	CLEANUP(stream_reader_free) struct stream_reader reader = { .fd = stream, .cancel_fd = -1 };
	CLEANUP(tar_writer_free) struct tar_writer *writer = NULL;
	struct stream_record record;
	int rc;
	while ((rc = image_stream_read(&reader, &record, export->err)) == 0) {
		if (record.kind == STREAM_END)
			return end_layer(export, &writer);
		if (record.kind == STREAM_CONFIG)
			export->config = json_loadb(record.bytes, record.length, 0, NULL);
		else if (record.kind == STREAM_LAYER)
			rc = (writer ? end_layer(export, &writer) : 0)
			             ?: tar_writer_open(spool, &writer, export->err);
		else if (record.kind != STREAM_PROGRESS && record.kind != STREAM_WARNING)
			rc = tar_writer_add(writer, &record);
		if (rc < 0)
			break;
	}
	return rc;
}

static la_ssize_t write_output(struct archive *archive, void *context, const void *bytes,
                               size_t size)
{
	struct oci_export *export = context;
	if (export->write_errno == 0)
		export->write_errno = -io_write_all(export->fd, bytes, size);
	return export->write_errno ? ARCHIVE_FATAL : (la_ssize_t)size;
}

static int output_failed(const struct oci_export *export)
{
	return error_set(export->err, export->write_errno ?: ENOMEM, "write the archive");
}

static int open_archive(struct oci_export *export)
{
	struct archive *archive = export->archive = archive_write_new();
	if (!archive || archive_write_set_format_pax_restricted(archive) != ARCHIVE_OK ||
	    archive_write_set_bytes_per_block(archive, 0) != ARCHIVE_OK ||
	    archive_write_open(archive, export, NULL, write_output, NULL) != ARCHIVE_OK)
		return output_failed(export);
	return 0;
}

static int add_header(struct oci_export *export, const char *name, mode_t mode, uint64_t size)
{
	struct archive_entry *entry = archive_entry_new();
	if (!entry)
		return error_oom(export->err);
	archive_entry_copy_pathname(entry, name);
	archive_entry_set_mode(entry, mode);
	archive_entry_set_size(entry, (la_int64_t)size);
	int status = archive_write_header(export->archive, entry);
	archive_entry_free(entry);
	return status == ARCHIVE_OK ? 0 : output_failed(export);
}

static int add_bytes(struct oci_export *export, const void *bytes, size_t size)
{
	return archive_write_data(export->archive, bytes, size) == (la_ssize_t)size
	               ? 0
	               : output_failed(export);
}

static int add_layer(struct oci_export *export, const struct source_blob *layer)
{
	const struct file_range *range = &layer->range;
	int rc = add_header(export, oci_digest_path(&layer->digest).text, AE_IFREG | 0644,
	                    range->size);
	char block[64 * KIB];
	for (uint64_t at = 0; rc == 0 && at < range->size; at += sizeof(block)) {
		size_t size = MIN(range->size - at, sizeof(block));
		rc = file_range_read(range, at, block, size, export->err)
		             ?: add_bytes(export, block, size);
	}
	return rc;
}

/* Adds a JSON file and consumes `value`. With a NULL `name` it is a blob, which `out_blob` gets. */
static int add_document(struct oci_export *export, const char *name, json_t *value,
                        struct source_blob *out_blob)
{
	AUTO_JSON json_t *owned = value;
	AUTO_BUFFER struct buffer text = { 0 };
	if (!owned || !buffer_append_json(&text, owned, JSON_COMPACT))
		return error_oom(export->err);
	struct oci_digest digest = oci_digest_of(NULL, text.data, text.size);
	struct blob_path path = oci_digest_path(&digest);
	if (!name)
		*out_blob = (struct source_blob){ .range.size = text.size, .digest = digest };
	return add_header(export, name ?: path.text, AE_IFREG | 0644, text.size)
	               ?: add_bytes(export, text.data, text.size);
}

static json_t *describe(const char *media_type, const struct source_blob *blob)
{
	return json_pack("{s:s, s:s, s:I}", "mediaType", media_type, "digest", blob->digest.text,
	                 "size", (json_int_t)blob->range.size);
}

/* The history goes, since tools expect it to have a step for each layer. */
static json_t *make_config(const struct oci_export *export)
{
	json_t *diff_ids = json_array();
	bool failed = false;
	BUFFER_EACH (struct source_blob, layer, &export->layers)
		failed |= json_array_append_new(diff_ids, json_string(layer->diff_id.text)) < 0;
	json_t *rootfs = json_pack("{s:s, s:o}", "type", "layers", "diff_ids", diff_ids);
	AUTO_JSON json_t *platform =
		json_pack("{s:s, s:s}", "architecture", PLATFORM_ARCHITECTURE, "os", "linux");
	json_object_del(export->config, "history");
	failed |= json_object_set_new(export->config, "rootfs", rootfs) < 0;
	failed |= json_object_update(export->config, platform) < 0;
	return failed ? NULL : json_incref(export->config);
}

static json_t *make_manifest(const struct oci_export *export, const struct source_blob *config)
{
	AUTO_JSON json_t *layers = json_array();
	BUFFER_EACH (struct source_blob, layer, &export->layers)
		if (json_array_append_new(layers, describe(MEDIA_TYPE "layer.v1.tar+gzip", layer)) <
		    0)
			return NULL;
	return json_pack("{s:i, s:s, s:o, s:O}", "schemaVersion", 2, "mediaType",
	                 MEDIA_TYPE "manifest.v1+json", "config",
	                 describe(MEDIA_TYPE "config.v1+json", config), "layers", layers);
}

static json_t *make_index(const struct source_blob *manifest, const char *name)
{
	AUTO_JSON json_t *descriptor = describe(MEDIA_TYPE "manifest.v1+json", manifest);
	json_t *annotations = json_pack("{s:s}", "org.opencontainers.image.ref.name", name);
	if (json_object_set_new(descriptor, "annotations", annotations) < 0)
		return NULL;
	return json_pack("{s:i, s:s, s:[O]}", "schemaVersion", 2, "mediaType",
	                 MEDIA_TYPE "index.v1+json", "manifests", descriptor);
}

/* The grammar of a name with a tag. Docker and podman load no archive that has another in it. */
#define HOST_PART "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?"
#define HOST HOST_PART "((\\." HOST_PART ")+(:[0-9]+)?|:[0-9]+)"
#define PATH_PART "[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*"
#define DOCKER_NAME "^(" HOST "/)?" PATH_PART "(/" PATH_PART ")*:[a-zA-Z0-9_][a-zA-Z0-9_.-]*$"

enum {
	DOCKER_TAG_MAX = 128,
	DOCKER_REPOSITORY_MAX = 237, /* 255, less the prefix that a short name gets */
};

/* Returns NULL for a name that Docker doesn't take. */
static json_t *make_docker_name(const char *name)
{
	const char *tag = strchrnul(strrchr(name, '/') ?: name, ':');
	AUTO_JSON json_t *tagged = json_sprintf("%s%s", name, *tag ? "" : ":latest");
	regex_t grammar;
	if (!tagged || tag - name > DOCKER_REPOSITORY_MAX || strlen(tag) > DOCKER_TAG_MAX + 1 ||
	    regcomp(&grammar, DOCKER_NAME, REG_EXTENDED | REG_NOSUB) != 0)
		return NULL;
	bool is_valid = regexec(&grammar, json_string_value(tagged), 0, NULL, 0) == 0;
	regfree(&grammar);
	return is_valid ? TAKE(tagged) : NULL;
}

/* What `docker load` reads. */
static json_t *make_docker_list(const struct oci_export *export, const struct source_blob *config,
                                const char *name)
{
	AUTO_JSON json_t *layers = json_array();
	BUFFER_EACH (struct source_blob, layer, &export->layers)
		if (json_array_append_new(layers,
		                          json_string(oci_digest_path(&layer->digest).text)) < 0)
			return NULL;
	return json_pack("[{s:s, s:[o*], s:O}]", "Config", oci_digest_path(&config->digest).text,
	                 "RepoTags", make_docker_name(name), "Layers", layers);
}

static int add_blobs(struct oci_export *export, struct source_blob *out_config,
                     struct source_blob *out_manifest)
{
	int rc = add_header(export, "blobs", AE_IFDIR | 0755, 0)
	                 ?: add_header(export, "blobs/sha256", AE_IFDIR | 0755, 0);
	BUFFER_EACH (struct source_blob, layer, &export->layers)
		rc = rc ?: add_layer(export, layer);
	if (rc == 0)
		rc = add_document(export, NULL, make_config(export), out_config);
	return rc ?: add_document(export, NULL, make_manifest(export, out_config), out_manifest);
}

static int write_archive(struct oci_export *export, const char *name)
{
	struct source_blob config, manifest;
	int rc = open_archive(export) ?: add_blobs(export, &config, &manifest);
	if (rc == 0)
		rc = add_document(export, "oci-layout",
		                  json_pack("{s:s}", "imageLayoutVersion", "1.0.0"), NULL);
	if (rc == 0)
		rc = add_document(export, "index.json", make_index(&manifest, name), NULL);
	if (rc == 0)
		rc = add_document(export, "manifest.json", make_docker_list(export, &config, name),
		                  NULL);
	if (rc == 0 && (archive_write_close(export->archive) != ARCHIVE_OK || export->write_errno))
		return output_failed(export);
	return rc;
}

int export_archive(int stream, int archive, const char *name, struct spool_file *spool,
                   struct error *err)
{
	CLEANUP(end_export) struct oci_export export = { .fd = archive, .err = err };
	int rc = read_image(&export, stream, spool);
	if (rc == 0 && !json_is_object(export.config))
		return error_msg(err, EPROTO, "its configuration is no JSON object");
	return rc ?: write_archive(&export, name);
}
