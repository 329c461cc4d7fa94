/* sniffer.h - what a file's first bytes are, as libmagic says in a confined process of its own.
 *
 * Ownership: sniffer_new() hands you the sniffer, or NULL for no memory, and sniffer_free() ends it
 *            and its processes; NULL is fine. A process starts when it is first needed.
 * Locking:   any thread may call that is free to wait; sniffer_free() must run alone.
 */
#pragma once

#include "fs/base/error.h"

/* How much of a file is looked at. */
#define SNIFF_BYTES (16 * KIB)

#define MIME_UNKNOWN "application/octet-stream"

/* Text but for a few NULs or other stray bytes: a text file, or the header of a binary one. Only a
 * name can tell which, so classify_file() turns this into another type. */
#define MIME_MOSTLY_TEXT "application/x-mostly-text"

/* The first packet from a process that can work. */
#define SNIFFER_READY "ready"

struct sniffer;

struct mime_type {
	char text[128]; /* type/subtype, in ASCII with nothing that a header would need quoted */
};

struct sniffer *sniffer_new(void);
void sniffer_free(struct sniffer *sniffer);

/* Bytes that crash or stall libmagic are MIME_UNKNOWN, and none at all are text/plain. It fails
 * only if the process can't be started. */
MUST_CHECK int sniffer_examine(struct sniffer *sniffer, const void *bytes, size_t size,
                               struct mime_type *out_type, struct error *err);
