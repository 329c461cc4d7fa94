/* internal.h - the parts of the publisher, for this folder only.
 *
 * Its thread works in cycles. Each takes a bulletin of paths that may have changed, compares what
 * is at each of them now with its record, and submits the new rows together with their events. So
 * no order of changes matters, and a path that is looked at twice costs only time.
 */
#pragma once

#include "fs/artifact/classify.h"
#include "fs/artifact/manifest.h"
#include "fs/artifact/record.h"
#include "fs/artifact/record_cache.h"
#include "fs/base/lock.h"
#include "fs/tree/change_queue.h"

enum {
	RECENT_COMMANDS = 64,
	MANIFEST_IS_ABSENT = -1,
	MANIFEST_IS_LINK = -2,
};

struct publisher {
	struct publisher_config config;
	pthread_t thread;

	/* Its thread's own. */
	struct record_cache *record_cache;
	struct event_batch event_batch;
	uint64_t ticket, backlog; /* the last commit that was submitted to, and how many bytes */
	struct buffer paths;      /* to look at in this cycle, each with its NUL */
	bool is_log_full;         /* the journal is full */

	struct manifest *manifest;
	bool manifest_is_known; /* if not, records keep what an earlier one said */
	bool manifest_was_checked;
	int64_t manifest_blob; /* that was last read, or why there is none */
	struct stored_record inherited_manifest;

	json_t *source_hashes;   /* of this cycle, by path; null for one that couldn't be read */
	json_t *missing_sources; /* by the path of each artifact that lacks one: whether it was said
	                          */
	bool flushing;
	int64_t source_deadline;

	MUTEX(RANK_PUBLISHER_READER) reader_lock; /* held while `reader` is used or changed */
	struct source_reader reader;

	MUTEX(RANK_PUBLISHER) lock; /* for all below */
	struct change_counts counts;
	size_t flush_waiters;
	struct error failure; /* since the last flush; code 0 for none */
	struct {
		int64_t id;
		char *text;
	} commands[RECENT_COMMANDS]; /* which may not be committed yet */
};

/* publisher.c */
void publisher_queue(struct publisher *publisher, const char *path);

/* appraise.c */
MUST_CHECK int publisher_build_record(struct publisher *publisher, const char *path,
                                      struct error *err);
MUST_CHECK int publisher_read_file(struct publisher *publisher, const struct file_snapshot *file,
                                   size_t limit, struct buffer *out, struct error *err);

/* announce.c */
void publisher_emit_record(struct publisher *publisher,
                           struct record_row *row, /* notes what was told */
                           const struct classification *classification);
void publisher_emit_removal(struct publisher *publisher, const char *path);
manifest_warning_fn publisher_emit_warning;

/* annotations.c: queues the paths whose entries in the manifest may have changed */
MUST_CHECK int manifest_watch_refresh(struct publisher *publisher, struct error *err);

/* Warns of each entry that has no artifact. Call it once, after the thread has ended. */
void manifest_watch_finish(struct publisher *publisher);

/* provenance.c */
const char *provenance_command(struct publisher *publisher, int64_t author, struct buffer *out);
void provenance_begin_cycle(struct publisher *publisher, bool flushing);
/* JSON to free, or NULL for none. It keeps the hashes in `kept`, which may be NULL. */
char *provenance_sources(struct publisher *publisher, const struct manifest_entry *entry,
                         const char *kept);
