/* path.h - checking and resolving paths and names, and the fixed paths of a sandbox. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/error.h"

enum {
	ID_MAX = 64
};

/* Whether `path` is `dir` or lies below it. Both are absolute and canonical. */
bool path_within(const char *path, const char *dir);

/* As path_within(), for any of a NULL-terminated list. */
bool path_within_any(const char *path, const char *const *dirs);

/* Whether a directory could have an entry of this name, other than "." and "..". */
bool path_is_name(const char *name);

/* Whether any component of `path` is "..". */
bool path_has_dotdot(const char *path);

/* Resolves `path` against `dir` and leaves the result in `dir`. It works on the text alone, as `cd`
 * does, and leaves no ".", ".." or extra slash. An empty `dir`, or an absolute `path`, starts at
 * "/". Returns false for no memory. */
bool path_resolve_lexically(struct buffer *dir, const char *path);

/* As `mkdir -p`: missing parents get mode 0755 and the last directory `mode`, less the umask. */
MUST_CHECK int path_make_directories(const char *path, unsigned mode, struct error *err);

/* The path of another of our programs, which lies beside the running one. The caller frees it. */
MUST_CHECK int path_of_program(const char *name, char **out_path, struct error *err);

/* Checks [A-Za-z0-9][A-Za-z0-9._-]{0,63}, which is safe as a file name and in a URL.
 * `what` names the thing in the error, such as "job id". */
MUST_CHECK int id_check(const char *what, const char *id, struct error *err);

/* Where a sandbox sees its artifacts and its spaces. */
#define ARTIFACTS_PATH "/artifacts"
#define SPACES_PATH "/spaces"

/* The longest `artifacts_dir`: a second path at which a sandbox sees its artifacts. */
enum {
	ARTIFACTS_DIR_BYTES_MAX = 255
};

/* Rewrites a canonical path under `artifacts_dir`, which may be NULL, as the same path under
 * ARTIFACTS_PATH. */
void path_map_to_artifacts(struct buffer *path, const char *artifacts_dir);
