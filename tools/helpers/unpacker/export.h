/* export.h - turns a stream into an OCI archive, which `docker load` takes too. */
#pragma once

#include "tools/helpers/unpacker/spool.h"

/* The layers wait in `spool`, since a tar header needs a blob's digest and size before its bytes.
 * Nothing is written to `archive` until the whole stream has been read. */
MUST_CHECK int export_archive(int stream, int archive, const char *name, struct spool_file *spool,
                              struct error *err);
