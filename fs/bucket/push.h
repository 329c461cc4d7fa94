/* push.h - a finished job on its way to the bucket: what describe.c and upload.c give push.c.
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
	struct buffer epochs;  /* of int64_t, rising: those of its checkpoints */
	struct buffer authors; /* likewise: the commands that its rows name */
	struct reachable reachable;
	struct buffer places; /* of struct remote_place_row, one for each chunk of the reach */
	struct buffer packs,
		reused; /* of struct pack_name, sorted: all of those, and the older ones */
};

void job_push_free(struct job_push *job_push);

/* describe.c: fills in up to `reach`, and once there are `packs` writes the index. */
MUST_CHECK int job_push_scan(struct job_push *job_push, struct error *err);
MUST_CHECK int job_push_write_index(const struct job_push *job_push, struct index_writer *writer,
                                    struct error *err);

/* upload.c: sends the chunks that have no place yet, and fills in the rest. */
MUST_CHECK int job_push_upload_chunks(struct job_push *job_push, struct error *err);
