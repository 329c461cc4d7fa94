/* sniffer.h - the MIME type of a file's first bytes, from libmagic in a confined process.
 *
 * Ownership: sniffer_new() hands you the sniffer, or NULL for no memory, and sniffer_free() ends it
 *            and its processes; NULL is fine. A process starts when it is first needed.
 * Locking:   any thread may call, and the calls may wait. sniffer_free() must run alone.
 */
#pragma once

#include "fs/base/error.h"

/* How much of a file is looked at. */
#define SNIFF_BYTES (16 * KIB)

#define MIME_UNKNOWN "application/octet-stream"

/* The type of text with a few NULs or other stray bytes: a text file, or the header of a binary
 * one. Only the file's name can tell which, so classify_file() turns this into another type. */
#define MIME_MOSTLY_TEXT "application/x-mostly-text"

/* The first packet from a process that has started successfully. */
#define SNIFFER_READY "ready"

struct sniffer;

struct mime_type {
	char text[128]; /* type/subtype, in ASCII that needs no quoting in an HTTP header. */
};

struct sniffer *sniffer_new(void);
void sniffer_free(struct sniffer *sniffer);

/* Bytes that crash or stall libmagic give MIME_UNKNOWN, and an empty file gives text/plain. The
 * call fails only if the process can't be started. */
MUST_CHECK int sniffer_examine(struct sniffer *sniffer, const void *bytes, size_t size,
                               struct mime_type *out_type, struct error *err);
