/* import.c - makes an image of a stream of records. See transfer.h. */
#include "runner/image/transfer.h"

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/json_scan.h"
#include "fs/base/wire.h"
#include "runner/image/layer_writer.h"

enum {
	NOBODY_ID = 65534
};

struct import {
	const struct image_transfer *transfer;
	struct layer_writer *writer;
	json_t *config;
	struct buffer path; /* of the last entry */
	uint64_t unmapped_owners;
};

static void import_free(struct import *import)
{
	layer_writer_close(&import->writer);
	json_decref(import->config);
	buffer_free(&import->path);
}

static int warn(const struct image_transfer *transfer, const char *text, struct error *err)
{
	return transfer->warn ? transfer->warn(transfer->progress.context, text, err) : 0;
}

/* Checks the configuration at once, so that a bad one doesn't wait for the layers. */
static int read_config(struct import *import, const struct stream_record *record, struct error *err)
{
	struct json_scan scan = { 0 };
	for (size_t i = 0; i < record->length; i++)
		json_scan_step(&scan, record->bytes[i]);
	int rc = json_scan_check(&scan, "its configuration", err);
	if (rc < 0)
		return rc;
	json_error_t why;
	bool was_replaced;
	import->config = json_load_replacing(record->bytes, record->length, &was_replaced, &why);
	if (!json_is_object(import->config))
		return error_msg(err, EINVAL, "its configuration is not a JSON object: %s",
		                 import->config ? "it is an array" : why.text);
	CLEANUP(image_config_free) struct image_config config = { 0 };
	rc = image_config_parse(import->config, &config, err);
	if (rc < 0 || !was_replaced)
		return rc;
	return warn(import->transfer,
	            "each NUL or lone surrogate in its configuration became U+FFFD", err);
}

/* An id that no sandbox has becomes nobody's, without the set-id bit that was meant for it. */
static void map_owner(struct import *import, struct stream_record *entry)
{
	import->unmapped_owners += entry->uid >= SANDBOX_IDS || entry->gid >= SANDBOX_IDS;
	if (entry->uid >= SANDBOX_IDS) {
		entry->uid = NOBODY_ID;
		entry->mode &= ~(uint32_t)S_ISUID;
	}
	if (entry->gid >= SANDBOX_IDS) {
		entry->gid = NOBODY_ID;
		entry->mode &= ~(uint32_t)S_ISGID;
	}
}

static int warn_of_owners(const struct import *import, struct error *err)
{
	if (import->unmapped_owners == 0)
		return 0;
	AUTO_BUFFER struct buffer text = { 0 };
	buffer_printf(&text, "owners and groups above %d became %d, in %ju of the image's files",
	              SANDBOX_IDS - 1, NOBODY_ID, (uintmax_t)import->unmapped_owners);
	return warn(import->transfer, buffer_text(&text), err);
}

static int apply_to_layer(struct import *import, struct stream_record *record, struct error *err)
{
	if (stream_is_entry(record->kind)) {
		import->path.size = 0;
		buffer_printf(&import->path, "%s", record->path);
		map_owner(import, record);
	}
	int rc = layer_writer_apply(import->writer, record, err);
	return rc < 0 ? error_wrap(err, rc, "at '%.200s'", buffer_text(&import->path)) : 0;
}

static int apply_record(struct import *import, struct stream_record *record, struct error *err)
{
	const struct progress *progress = &import->transfer->progress;
	switch (record->kind) {
	case STREAM_CONFIG:
		return read_config(import, record, err);
	case STREAM_WARNING:
		return warn(import->transfer, record->bytes, err);
	case STREAM_PROGRESS:
		if (!progress->report)
			return 0;
		return progress_report(progress, "importing", record->offset, record->size, err);
	default:
		return apply_to_layer(import, record, err);
	}
}

static int apply_stream(struct import *import, struct error *err)
{
	CLEANUP(stream_reader_free)
	struct stream_reader reader = { import->transfer->stream, import->transfer->cancel_fd };
	struct stream_record record;
	do {
		int rc = image_stream_read(&reader, &record, err)
		                 ?: apply_record(import, &record, err);
		if (rc < 0)
			return rc;
	} while (record.kind != STREAM_END);
	return warn_of_owners(import, err);
}

int image_import(struct images *images, struct image_draft draft,
                 const struct image_transfer *transfer, struct image **out_image, struct error *err)
{
	CLEANUP(import_free) struct import import = { transfer };
	int rc = layer_writer_open(images_tree(images), draft.tenant, draft.source != NULL,
	                           &import.writer, err)
	                 ?: apply_stream(&import, err);
	if (rc < 0)
		return rc;
	AUTO_VOLUME struct volume *layer = layer_writer_take(import.writer);
	draft.layer = layer;
	draft.oci_config = import.config;
	return images_add(images, &draft, out_image, err);
}
