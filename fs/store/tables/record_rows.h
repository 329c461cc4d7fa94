/* record_rows.h - artifact records as jobs.db holds them. Reads see the last commit, and
 * schema.sql explains the fields.
 *
 * Ownership: rows and their strings are borrowed for the call, but for those of record_row_get().
 * Locking:   any thread may call. A visitor holds a snapshot open, so it mustn't wait.
 */
#pragma once

#include "fs/store/tables/tree_rows.h"

struct record_row {
	const char *path, *shown;
	uint64_t key, ino;
	uint32_t mode;
	uint64_t size;
	bool hashed;
	unsigned char sha256[32];
	const char *status, *kind, *mime_type, *title, *caption, *sources;
	bool is_inline, was_published;
	int64_t created_at, author, event_digest;
};

/* Whether two rows for one path say the same. */
bool record_rows_equal(const struct record_row *one, const struct record_row *other);

void record_row_put(struct batch *batch, const struct volume_row *volume,
                    const struct record_row *record);

/* `hides` says that an earlier epoch has the path. */
void record_row_drop(struct batch *batch, const struct volume_row *volume, const char *path,
                     bool hides);

/* A record that owns its strings. Start it zeroed. */
struct stored_record {
	bool exists;
	int64_t epoch;         /* in which it was written or dropped; 0 if never */
	struct record_row row; /* without its `path` and `shown` */
	struct buffer strings;
};

MUST_CHECK int record_row_get(struct store *store, int64_t volume, const char *path,
                              int64_t last_epoch, struct stored_record *out_record,
                              struct error *err);

/* Copies `row`, which may be NULL, into an empty record. False for no memory. */
bool stored_record_set(struct stored_record *record, int64_t epoch, const struct record_row *row);
void stored_record_free(struct stored_record *record);

#define AUTO_RECORD CLEANUP(stored_record_free)

/* Appends the paths, each with its NUL, that have a record of the inode `ino`, or of any inode if
 * `ino` is 0. */
MUST_CHECK int record_paths(struct store *store, int64_t volume, uint64_t ino,
                            struct buffer *out_paths, struct error *err);

void command_row_put(struct store *store, int64_t volume, int64_t id, const char *text);

/* Appends the command's text, or nothing if there is no such command. */
MUST_CHECK int command_row_get(struct store *store, int64_t volume, int64_t id,
                               struct buffer *out_text, struct error *err);

/* A row of the view `artifacts`. */
struct artifact_row {
	const char *artifact_id, *job_id, *path, *kind, *mime_type;
	const char *exact_path; /* NULL if `path` is exact */
	int64_t size_bytes;
	const char *sha256; /* NULL while it is pending */
	const char *title, *caption;
	bool is_inline;
	const char *status, *created_at;
	const char *command, *sources; /* each may be NULL */
};

/* A negative result ends the walk, and is its result. */
typedef int artifact_visitor(void *context, const struct artifact_row *artifact, struct error *err);

struct artifact_walk {
	int64_t job;
	size_t stride;    /* about how many paths a step looks at */
	const char *glob; /* as SQL's, for a path or a title; may be NULL */
};

/* Visits the artifacts among the job's next paths after the one in `cursor`, which starts empty.
 * Returns 1, or 0 at the end. */
MUST_CHECK int artifact_rows_next(struct store *store, const struct artifact_walk *walk,
                                  struct buffer *cursor, artifact_visitor *visit, void *context,
                                  struct error *err);

/* Visits the job's artifact with this id, which ends in `key`, if there is one. */
MUST_CHECK int artifact_row_get(struct store *store, int64_t job, const char *artifact_id,
                                uint64_t key, artifact_visitor *visit, void *context,
                                struct error *err);

/* Visits one artifact of an inode in a job or a checkpoint, if there is any. The row has only its
 * id, type, hash and status. */
MUST_CHECK int artifact_row_of_inode(struct store *store, int64_t volume, uint64_t ino,
                                     artifact_visitor *visit, void *context, struct error *err);
