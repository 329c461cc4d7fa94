/* internal.h - printing the daemon's answer to `diff` as a patch, by way of jobfs-patch. */
#pragma once

#include "fs/base/error.h"
#include "fs/base/wire.h"
#include "runner/api/control/patch_protocol.h"

struct changed_file {
	char *path;
	struct patch_modes modes;
};

/* `versions` is the daemon's pipe. -ENODATA if it ends early, of which the daemon tells the cause.
 * A path that would have git refuse the whole patch is left out, with a warning. */
MUST_CHECK int diff_print_patch(const struct changed_file *files, size_t count, int versions,
                                struct error *err);

/* An export to a directory: making the entries that the daemon lists.
 *
 * 1. Nothing is made until every entry is known to clash with nothing.
 * 2. Below the directory no link is followed and no name is replaced, so that a change made
 *    meanwhile can fail the export but not lead it elsewhere.
 * 3. A directory that was there already keeps its mode and times.
 * 4. After a failure, all that was made is removed again.
 */

/* Makes the `export` request, which it consumes, of the daemon of `store`. */
MUST_CHECK int export_to_directory(const char *store, json_t *request, const char *directory,
                                   struct error *err);
