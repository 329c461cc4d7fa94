/* internal.h - the parts of the publisher, for this folder only.
 *
 * The publisher's thread works in cycles. Each takes a batch of paths that may have changed,
 * compares what is at each path with its record, and submits the new rows together with their
 * events. So the order of changes doesn't matter, and examining a path twice costs only time.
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
	/* Values of `manifest_blob`. */
	MANIFEST_IS_ABSENT = -1,
	MANIFEST_IS_LINK = -2,
};

struct publisher {
	struct publisher_config config;
	pthread_t thread;

	/* Only the publisher's thread uses the fields from here to `source_deadline`. */
	struct record_cache *record_cache;
	struct event_batch event_batch;
	uint64_t ticket;     /* The commit that rows were last submitted to. */
	uint64_t backlog;    /* How many bytes were submitted to that commit. */
	struct buffer paths; /* The paths to examine in this cycle, each with its NUL. */
	bool is_log_full;    /* The event log has reached its limit. */

	struct manifest *manifest;
	bool manifest_is_known;    /* If not, records keep what an earlier manifest said. */
	bool manifest_was_checked; /* `inherited_manifest` was looked up. */
	int64_t manifest_blob;     /* The blob that was last read, or why there is none. */
	struct stored_record inherited_manifest;

	/* This cycle's hashes by path, with null for an unreadable source. */
	json_t *source_hashes;
	/* Has the path of each artifact that lacks a source's hash, and whether a warning was
	 * given. */
	json_t *missing_sources;
	bool flushing;
	int64_t source_deadline;

	MUTEX(RANK_PUBLISHER_READER) reader_lock; /* Held while `reader` is used or changed. */
	struct source_reader reader;

	MUTEX(RANK_PUBLISHER) lock; /* Guards the fields below. */
	struct change_counts counts;
	size_t flush_waiters;
	struct error failure; /* The last failure since a flush began. Its code is 0 for none. */
	struct {
		int64_t id;
		char *text;
	} commands[RECENT_COMMANDS]; /* The latest commands, whose rows may not be committed yet. */
};

/* publisher.c */
void publisher_queue(struct publisher *publisher, const char *path);

/* build_record.c */
MUST_CHECK int publisher_build_record(struct publisher *publisher, const char *path,
                                      struct error *err);
MUST_CHECK int publisher_read_file(struct publisher *publisher, const struct file_snapshot *file,
                                   size_t limit, struct buffer *out, struct error *err);

/* events.c */
/* Emits a record's events if it has changed, and updates `event_digest` and `was_published`. */
void publisher_emit_record(struct publisher *publisher, struct record_row *row,
                           const struct classification *classification);
void publisher_emit_removal(struct publisher *publisher, const char *path);
manifest_warning_fn publisher_emit_warning;

/* manifest_watch.c: reads the manifest again, and queues the paths whose entries may have
 * changed. */
MUST_CHECK int manifest_watch_refresh(struct publisher *publisher, struct error *err);

/* Warns of each entry that has no artifact. Call it once, after the thread has ended. */
void manifest_watch_finish(struct publisher *publisher);

/* provenance.c */
const char *provenance_command(struct publisher *publisher, int64_t author, struct buffer *out);
void provenance_begin_cycle(struct publisher *publisher, bool flushing);
/* Gives the hashes of an entry's sources as JSON to free, or NULL for none. It reuses the hashes in
 * the JSON `kept`, which may be NULL. */
char *provenance_sources(struct publisher *publisher, const struct manifest_entry *entry,
                         const char *kept);
