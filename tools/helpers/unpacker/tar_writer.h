/* tar_writer.h - turns one layer's records into a tar file, compressed with gzip, in a spool. */
#pragma once

#include "runner/image/unpacker_protocol.h"
#include "tools/helpers/unpacker/spool.h"

struct tar_writer;

/* The writer borrows `spool`, and describes the failures of all its calls in `err`. */
MUST_CHECK int tar_writer_open(struct spool_file *spool, struct tar_writer **out_writer,
                               struct error *err);

/* Takes an entry, an XATTR or DATA, as image_stream_read() gave it. */
MUST_CHECK int tar_writer_add(struct tar_writer *writer, const struct stream_record *record);

MUST_CHECK int tar_writer_finish(struct tar_writer *writer, struct source_blob *out_blob);
void tar_writer_free(struct tar_writer **writer);
