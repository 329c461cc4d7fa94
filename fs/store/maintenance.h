/* maintenance.h - long work on a whole store, safe beside everything else.
 *
 * Locking: any thread may call that is free to wait. Collections take turns.
 */
#pragma once

#include "fs/store/store.h"

/* Receives frequent reports of how far the work has got. A negative result ends the work, and is
 * its result. `step` is a few words such as "rewriting packs"; `total` is 0 if it isn't known. */
struct progress {
	int (*report)(void *context, const char *step, uint64_t done, uint64_t total,
	              struct error *err);
	void *context;
};

static inline int progress_report(const struct progress *progress, const char *step, uint64_t done,
                                  uint64_t total, struct error *err)
{
	return progress->report(progress->context, step, done, total, err);
}

/* The store's sizes as of the last commit. */
struct store_sizes {
	uint64_t logical;    /* the sizes of all files */
	uint64_t allocated;  /* `logical` without the holes */
	uint64_t history;    /* what only checkpoints hold */
	uint64_t unique;     /* `allocated` and `history`, with shared chunks counted once */
	uint64_t compressed; /* `unique` after compression */
	uint64_t on_disk;    /* with rows, logs and garbage */
};

MUST_CHECK int store_measure(struct store *store, struct store_sizes *out_sizes, struct error *err);

/* Gives the disk back all that nothing refers to. It works on a full disk, and may be killed at
 * any point. */
MUST_CHECK int store_collect(struct store *store, const struct progress *progress,
                             struct error *err);

/* Checks jobs.db's pages and its counts of references, and drops what is cached, so that the reads
 * which follow come from the files. -EIO for damage. */
MUST_CHECK int store_check_index(struct store *store, struct error *err);

/* Returns 1 if some of the store's content is only in a bucket, and so would be in no backup. */
MUST_CHECK int store_needs_bucket(struct store *store, struct error *err);

/* A restored job is one that the store had when it was first opened as a copy. The copy may be all
 * that is left of it, so until the restore is confirmed neither retention nor the bucket removes
 * it, and its content isn't evicted. */
bool store_is_restored_job(struct store *store, int64_t job);
MUST_CHECK int store_count_restored_jobs(struct store *store, uint64_t *out_count,
                                         struct error *err);
MUST_CHECK int store_confirm_restore(struct store *store, struct error *err);

/* Receives the files of a backup, one after another. */
struct backup_sink {
	/* `name` is "jobs.db", which comes first, or "packs/" and a file's name. */
	int (*begin)(void *context, const char *name, uint64_t size, struct error *err);
	int (*write)(void *context, const void *bytes, size_t size, struct error *err);
	void *context;
};

/* Copies the store as of one commit. Meanwhile its packs aren't collected, and while jobs.db is
 * being copied its log grows, so the sink mustn't wait without end. */
MUST_CHECK int store_backup(struct store *store, const struct backup_sink *sink,
                            const struct progress *progress, struct error *err);
