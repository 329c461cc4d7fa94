/* push.h - a finished job on its way to the bucket: what push_index.c and push_chunks.c give
 * push.c.
 *
 * A job that is removed meanwhile may seem to have less, or fail to be read.
 */
#pragma once

#include "fs/bucket/index.h"
#include "fs/bucket/internal.h"
#include "fs/bucket/reachable.h"

struct job_push {
	struct remote *remote;
	int64_t job, logs;
	struct buffer epochs;  /* of int64_t, rising: the epochs of its checkpoints */
	struct buffer authors; /* of int64_t, rising: the commands that its rows name */
	struct reachable reachable;
	struct buffer places; /* of struct remote_place_row, one for each reachable chunk */
	struct buffer packs;  /* of struct pack_name, sorted: the packs of all those places */
	struct buffer reused; /* those of `packs` that were in the bucket before this attempt */
};

void job_push_free(struct job_push *job_push);

/* push_index.c: job_push_scan() fills in `epochs`, `authors` and `reachable`.
 * job_push_write_index() needs all fields. */
MUST_CHECK int job_push_scan(struct job_push *job_push, struct error *err);
MUST_CHECK int job_push_write_index(const struct job_push *job_push, struct index_writer *writer,
                                    struct error *err);

/* push_chunks.c: sends the chunks that have no place yet, and fills in the remaining fields. */
MUST_CHECK int job_push_upload_chunks(struct job_push *job_push, struct error *err);
