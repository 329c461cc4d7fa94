/* layer_writer.h - applies the entries of an image's tar files, in their order, to one new layer.
 *
 * A path is resolved as umoci does it: the symbolic links before its last name are followed as in a
 * chroot, and missing directories are made. A directory's time changes only by its own entry.
 *
 * Ownership: layer_writer_open() hands you the writer and layer_writer_close() ends it, which
 *            discards the layer unless it was taken.
 * Locking:   one thread at a time, which must be free to wait for the store.
 */
#pragma once

#include "fs/tree/tree.h"
#include "runner/image/unpacker_protocol.h"

struct layer_writer;

/* With `is_strict`, a path is refused if it leads through a link or a file, or if its entry would
 * replace a directory. */
MUST_CHECK int layer_writer_open(struct tree *tree, int64_t tenant, bool is_strict,
                                 struct layer_writer **out_writer, struct error *err);
void layer_writer_close(struct layer_writer **writer);

/* Takes a LAYER, an entry, an XATTR, a DATA or the END, as image_stream_read() has checked it. */
MUST_CHECK int layer_writer_apply(struct layer_writer *writer, const struct stream_record *record,
                                  struct error *err);

/* After the END, hands over the reference to the layer, which isn't frozen yet. */
struct volume *layer_writer_take(struct layer_writer *writer);
