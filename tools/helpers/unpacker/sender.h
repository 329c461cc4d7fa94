/* sender.h - writes an import's stream, with its progress, its limit, and its warnings. */
#pragma once

#include "runner/image/unpacker_protocol.h"
#include "tools/helpers/unpacker/blob_reader.h"
#include "tools/helpers/unpacker/root_shape.h"

/* What an image can't hold. */
enum omission {
	OMITTED_DEVICE,
	OMITTED_CAPABILITY,
	OMITTED_MOUNT,
	OMISSION_KINDS,
};

/* Initialize a sender as { .writer = { stream, -1 } }. */
struct image_sender {
	struct stream_writer writer;
	struct allowance entries;      /* the sizes that they declare */
	struct allowance decompressed; /* the bytes of all tar files */
	uint64_t total;                /* of the source's bytes, or 0 if unknown */
	uint64_t done;                 /* of those, the bytes before the current blob or file */
	int64_t next_report;
	struct root_shape shape;
	struct omission_count {
		uint64_t count;
		char first[200];
	} omitted[OMISSION_KINDS];
};

/* Sets the limits for a source of `total` bytes that may always unpack to `base` bytes. */
void sender_expect(struct image_sender *sender, uint64_t total, uint64_t base);

/* Reports now and then that `position` bytes after `done` are read. */
MUST_CHECK int sender_progress(struct image_sender *sender, uint64_t position, struct error *err);

/* Sends CONFIG for a source that has none, and starts its only layer. */
MUST_CHECK int sender_start_flat(struct image_sender *sender, struct error *err);

/* Fails or warns if what was sent since then doesn't look like a root. */
MUST_CHECK int sender_end_flat(struct image_sender *sender, struct error *err);

/* Counts an entry against the limit and sends it. */
MUST_CHECK int sender_entry(struct image_sender *sender, const struct stream_record *entry,
                            struct error *err);

/* Sends an attribute of a directory or a file, if it is one that images keep. */
MUST_CHECK int sender_xattr(struct image_sender *sender, const char *path, const char *name,
                            const void *value, size_t size, struct error *err);

void sender_omit(struct image_sender *sender, enum omission kind, const char *path);

/* Ends the stream: with FAILURE and the text of `err` if `rc` is negative. Frees the sender, and
 * returns `rc` or the failure to send. */
int sender_finish(struct image_sender *sender, int rc, struct error *err);

/* A time in nanoseconds, or the nearest that fits. */
int64_t sender_time(int64_t seconds, long nanoseconds);
