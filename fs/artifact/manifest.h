/* manifest.h - what a job's manifest.json says of its artifacts.
 *
 * Ownership: manifest_parse() hands you the manifest and manifest_free() ends it; NULL is fine, and
 *            is an empty manifest to the other calls. Entries last as long as it does.
 * Locking:   a manifest never changes.
 */
#pragma once

#include "fs/base/error.h"

#define MANIFEST_NAME "manifest.json"
#define MANIFEST_BYTES_MAX (4 * MIB)

struct manifest;

struct manifest_entry {
	const char *path;         /* Relative to /artifacts, with no ".", ".." or "//". */
	const char *written_path; /* The path as the manifest spells it. */
	/* Each may be NULL. `kind` is a valid kind of record. */
	const char *kind, *title, *caption;
	bool wants_inline;
	/* The sources, in two NULL-terminated lists: as clean, absolute paths in the sandbox, and
	 * as they were written. */
	const char *const *source_files, *const *source_names;
};

/* `path` is what the warning is about: an entry's, as it was written, or MANIFEST_NAME. `reason`
 * is valid UTF-8. */
typedef void manifest_warning_fn(void *context, const char *path, const char *reason_code,
                                 const char *reason);

/* Counts one warning, and returns whether to give it. In place of the 101st it warns of the
 * limit. */
bool manifest_count_warning(size_t *count, manifest_warning_fn *warn, void *context);

/* A wrong entry or field is left out, with a warning. After a hundred warnings, a last one says
 * that there are more. -EINVAL says why the whole manifest is unusable. An entry's path may be
 * under `artifacts_dir` too, unless that is NULL. */
MUST_CHECK int manifest_parse(const char *text, size_t size, const char *artifacts_dir,
                              manifest_warning_fn *warn, void *context,
                              struct manifest **out_manifest, struct error *err);
void manifest_free(struct manifest *manifest);

size_t manifest_count(const struct manifest *manifest);
const struct manifest_entry *manifest_at(const struct manifest *manifest, size_t index);
const struct manifest_entry *manifest_find(const struct manifest *manifest, const char *path);
