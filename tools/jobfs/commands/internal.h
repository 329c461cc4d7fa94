/* internal.h - the parts of `jobfs diff`, `export` and `image` that have their own files. */
#pragma once

#include "fs/base/error.h"
#include "fs/base/wire.h"
#include "runner/api/control/patch_protocol.h"
#include "tools/jobfs/command.h"

struct changed_file {
	char *path;
	struct patch_modes modes;
};

/* diff_patch.c: prints the files as a patch. `versions` is the daemon's pipe with their content.
 * -ENODATA if that pipe ends early, in which case the daemon's reply has the cause. A path that
 * would make git refuse the whole patch is left out, with a warning. */
MUST_CHECK int diff_print_patch(const struct changed_file *files, size_t count, int versions,
                                struct error *err);

/* export_directory.c: creates the entries that the daemon lists.
 *
 * 1. Nothing is made until every entry is known to clash with nothing.
 * 2. Below the directory no link is followed and no name is replaced, so that a change made
 *    meanwhile can fail the export but not lead it elsewhere.
 * 3. A directory that was there already keeps its mode and times.
 * 4. After a failure, all that was made is removed again.
 */

/* Sends the `export` request, which it consumes, to the daemon of `store`, and writes the files. */
MUST_CHECK int export_to_directory(const char *store, json_t *request, const char *directory,
                                   struct error *err);

/* image_transfer.c: passes an image between a file and the daemon, through jobfs-unpacker. The
 * request takes its options from `call`. */

/* Where large temporary files go. */
const char *image_temporary_dir(void);

/* Builds a request about the image `name`. NULL for no memory. */
json_t *image_request(const struct invocation *call, const char *op, const char *name);

/* `path` is "-" for stdin. Errors call the source `title`. */
MUST_CHECK int image_import_file(const struct invocation *call, const char *path, const char *title,
                                 const char *name, json_t **out_image, struct error *err);

/* `path` is "-" for stdout, and otherwise must not exist. */
MUST_CHECK int image_export_file(const struct invocation *call, const char *name, const char *path,
                                 struct error *err);

/* image_pull.c: fetches `reference` with skopeo, and imports it. `name` may be NULL. */
MUST_CHECK int image_pull(const struct invocation *call, const char *reference, const char *name,
                          json_t **out_image, struct error *err);
