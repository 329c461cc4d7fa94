/* spool.h - an unnamed temporary file, which is opened before the process is confined. */
#pragma once

#include "tools/helpers/unpacker/blob_reader.h"

struct spool_file {
	struct file_range range; /* all that was appended */
	const char *directory;   /* borrowed */
	int open_errno;
};

/* A failure is reported by spool_append(), since the spool may never be needed. */
struct spool_file spool_open(const char *directory);
MUST_CHECK int spool_append(struct spool_file *spool, const void *bytes, size_t size,
                            struct error *err);
void spool_close(struct spool_file *spool);

#define AUTO_SPOOL CLEANUP(spool_close)
