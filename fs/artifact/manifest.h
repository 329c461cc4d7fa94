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
	const char *path;                   /* relative to /artifacts, with no ".", ".." or "//" */
	const char *written_path;           /* the path as the manifest spells it */
	const char *kind, *title, *caption; /* each may be NULL; `kind` is one that records have */
	bool wants_inline;
	/* NULL-terminated: absolute in the sandbox and as clean, and each as it was written. */
	const char *const *source_files, *const *source_names;
};

/* `path` is what the warning is about: an entry's, as it was written, or MANIFEST_NAME. `reason`
 * is valid UTF-8. */
typedef void manifest_warning_fn(void *context, const char *path, const char *reason_code,
                                 const char *reason);

/* Counts one warning, and says whether to give it. In place of the 101st it warns of the limit. */
bool manifest_count_warning(size_t *count, manifest_warning_fn *warn, void *context);

/* An entry or a field that is wrong is left out, with a warning; past a hundred, one more says so.
 * -EINVAL says why there is no manifest at all. */
MUST_CHECK int manifest_parse(const char *text, size_t size, manifest_warning_fn *warn,
                              void *context, struct manifest **out_manifest, struct error *err);
void manifest_free(struct manifest *manifest);

size_t manifest_count(const struct manifest *manifest);
const struct manifest_entry *manifest_at(const struct manifest *manifest, size_t index);
const struct manifest_entry *manifest_find(const struct manifest *manifest, const char *path);
