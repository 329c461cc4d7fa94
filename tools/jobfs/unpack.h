/* unpack.h - an export to a directory: making the entries that the daemon lists.
 *
 * 1. Nothing is made until every entry is known to clash with nothing.
 * 2. Below the directory no link is followed and no name is replaced, so that a change made
 *    meanwhile can fail the export but not lead it elsewhere.
 * 3. A directory that was there already keeps its mode and times.
 * 4. After a failure, all that was made is removed again.
 */
#pragma once

#include "fs/base/wire.h"

/* Makes the `export` request, which it consumes, of the daemon of `store`. */
MUST_CHECK int unpack_export(const char *store, json_t *request, const char *directory,
                             struct error *err);
