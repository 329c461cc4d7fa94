/* job_rows.h - jobs and their artifacts as jobs.db holds them. Reads see the last commit.
 *
 * Ownership: rows and their strings are borrowed for the call, both ways.
 * Locking:   any thread may call. A visitor holds a snapshot open, so it mustn't wait.
 */
#pragma once

#include "fs/store/store.h"

struct job_row {
	int64_t volume, logs;
	const char *name, *nonce, *tenant;
	const char *status, *end_reason, *error; /* the last two may be NULL */
	int exit_code;                           /* -1 for none */
	int64_t created_at, finished_at;         /* 0 until then */
	const char *policy_hash;
	const char *command, *labels, *usage; /* JSON */
};

/* A row of the view `artifacts`. */
struct artifact_row {
	int64_t entry;
	const char *artifact_id, *job_id, *path, *filename, *kind, *mime_type;
	const char *exact_path; /* NULL if `path` is exact */
	int64_t size_bytes;
	const char *sha256; /* NULL while it is pending */
	const char *status, *created_at, *content_url;
};

/* A negative result ends the walk, and is its result. */
typedef int job_visitor(void *context, const struct job_row *job, struct error *err);
typedef int artifact_visitor(void *context, const struct artifact_row *artifact, struct error *err);

/* Goes into the next commit, which holds the job's volumes as they are now or later. */
void job_row_put(struct store *store, const struct job_row *job);

/* The jobs whose volume is from `first` to `last`, oldest first. */
MUST_CHECK int job_rows_each(struct store *store, int64_t first, int64_t last, job_visitor *visit,
                             void *context, struct error *err);

/* Up to `limit` artifacts in the order of their paths, after the one with this path and entry;
 * "" and 0 at first. */
MUST_CHECK int artifact_rows_after(struct store *store, int64_t volume, const char *path,
                                   int64_t entry, int limit, artifact_visitor *visit, void *context,
                                   struct error *err);

/* The artifact with this id, if there is one. */
MUST_CHECK int artifact_row_get(struct store *store, int64_t volume, const char *artifact_id,
                                artifact_visitor *visit, void *context, struct error *err);
