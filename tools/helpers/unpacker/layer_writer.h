/* layer_writer.h - turns one layer's records into a tar file, compressed with gzip, in a spool. */
#pragma once

#include "runner/image/unpacker_protocol.h"
#include "tools/helpers/unpacker/spool.h"

struct layer_writer;

/* The writer borrows `spool`, and describes the failures of all its calls in `err`. */
MUST_CHECK int layer_writer_open(struct spool_file *spool, struct layer_writer **out_writer,
                                 struct error *err);

/* Takes an entry, an XATTR or DATA, as stream_read() gave it. */
MUST_CHECK int layer_writer_add(struct layer_writer *writer, const struct stream_record *record);

MUST_CHECK int layer_writer_finish(struct layer_writer *writer, struct source_blob *out_blob);
void layer_writer_free(struct layer_writer **writer);
