#include "tools/helpers/unpacker/sender.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "tools/helpers/unpacker/platform.h"

/* Real images shrink to a fifth at best. */
#define EXPANSION_MAX 100
#define REPORT_INTERVAL (100 * MILLISECOND)

static const char *const omission_texts[OMISSION_KINDS] = {
	[OMITTED_DEVICE] = "devices and sockets are left out",
	[OMITTED_CAPABILITY] = "file capabilities are left out",
	[OMITTED_MOUNT] = "what is mounted in the directory is left out",
};

void sender_expect(struct image_sender *sender, uint64_t total, uint64_t base)
{
	uint64_t limit = base + MIN(total, STREAM_BYTES_MAX) * EXPANSION_MAX;
	sender->entries = (struct allowance){ .limit = MIN(limit, STREAM_BYTES_MAX) };
	sender->decompressed = sender->entries;
	sender->total = total;
	sender->done = 0;
}

int sender_progress(struct image_sender *sender, uint64_t position, struct error *err)
{
	int64_t now = clock_steady();
	if (now < sender->next_report)
		return 0;
	sender->next_report = now + REPORT_INTERVAL;
	struct stream_record progress = {
		.kind = STREAM_PROGRESS,
		.offset = sender->done + position,
		.size = sender->total,
	};
	return image_stream_write(&sender->writer, &progress, err);
}

static int send_text(struct image_sender *sender, enum stream_kind kind, const char *text,
                     struct error *err)
{
	struct stream_record record = { .kind = kind, .bytes = text, .length = strlen(text) };
	return image_stream_write(&sender->writer, &record, err);
}

int sender_start_flat(struct image_sender *sender, struct error *err)
{
	const char *config = "{\"architecture\":\"" PLATFORM_ARCHITECTURE "\",\"os\":\"linux\","
			     "\"config\":{},\"rootfs\":{\"type\":\"layers\",\"diff_ids\":[]}}";
	return send_text(sender, STREAM_CONFIG, config, err)
	               ?: send_text(sender, STREAM_LAYER, "", err);
}

int sender_end_flat(struct image_sender *sender, struct error *err)
{
	int rc = root_shape_check(&sender->shape, err);
	const char *wrapper = root_shape_wrapper(&sender->shape);
	if (rc < 0 || !wrapper)
		return rc;
	AUTO_BUFFER struct buffer text = { 0 };
	buffer_printf(
		&text,
		"all its files are in '/%s': if that is the root, import that directory itself",
		wrapper);
	return send_text(sender, STREAM_WARNING, buffer_text(&text), err);
}

int sender_entry(struct image_sender *sender, const struct stream_record *entry, struct error *err)
{
	root_shape_add(&sender->shape, entry);
	if (entry->kind == STREAM_DEVICE)
		sender_omit(sender, OMITTED_DEVICE, entry->path);
	uint64_t size = MIN(entry->size, STREAM_BYTES_MAX) + STREAM_ENTRY_BYTES;
	return allowance_charge(&sender->entries, size, err)
	               ?: image_stream_write(&sender->writer, entry, err);
}

int sender_xattr(struct image_sender *sender, const char *path, const char *name, const void *value,
                 size_t size, struct error *err)
{
	if (strcmp(name, "security.capability") == 0)
		sender_omit(sender, OMITTED_CAPABILITY, path);
	if (!stream_keeps_xattr(name, size))
		return 0;
	struct stream_record xattr = { STREAM_XATTR, name, .bytes = value, .length = size };
	return allowance_charge(&sender->entries, size + STREAM_ENTRY_BYTES, err)
	               ?: image_stream_write(&sender->writer, &xattr, err);
}

void sender_omit(struct image_sender *sender, enum omission kind, const char *path)
{
	/* Many images have devices in /dev, which no job would see. */
	if (kind == OMITTED_DEVICE && text_starts(path, "dev/"))
		return;
	struct omission_count *omitted = &sender->omitted[kind];
	if (omitted->count++ == 0)
		(void)snprintf(omitted->first, sizeof(omitted->first), "%s", path);
}

static int send_warnings(struct image_sender *sender, struct error *err)
{
	int rc = 0;
	for (size_t kind = 0; rc == 0 && kind < OMISSION_KINDS; kind++) {
		const struct omission_count *omitted = &sender->omitted[kind];
		if (omitted->count == 0)
			continue;
		AUTO_BUFFER struct buffer text = { 0 };
		buffer_printf(&text, "%s: '/%s'", omission_texts[kind], omitted->first);
		if (omitted->count > 1)
			buffer_printf(&text, " and %" PRIu64 " more", omitted->count - 1);
		rc = send_text(sender, STREAM_WARNING, buffer_text(&text), err);
	}
	return rc;
}

int sender_finish(struct image_sender *sender, int rc, struct error *err)
{
	sender->next_report = 0;
	if (rc < 0)
		IGNORE_RESULT(send_text(sender, STREAM_FAILURE, err->text, NULL));
	else
		rc = sender_progress(sender, 0, err) ?: send_warnings(sender, err);
	if (rc == 0)
		rc = send_text(sender, STREAM_END, "", err);
	stream_writer_free(&sender->writer);
	return rc;
}

int64_t sender_time(int64_t seconds, long nanoseconds)
{
	int64_t limit = INT64_MAX / SECOND - 1;
	return MAX(MIN(seconds, limit), -limit) * SECOND + nanoseconds % SECOND;
}
