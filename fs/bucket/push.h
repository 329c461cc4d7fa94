/* push.h - a finished job on its way to the bucket: what describe.c and upload.c give push.c.
 *
 * A job that is removed meanwhile may seem to have less, or fail to be read.
 */
#pragma once

#include "fs/bucket/index.h"
#include "fs/bucket/internal.h"
#include "fs/bucket/reachable.h"

struct outbound {
	struct remote *remote;
	int64_t job, logs;
	struct buffer epochs;  /* of int64_t, rising: those of its checkpoints */
	struct buffer authors; /* likewise: the commands that its rows name */
	struct reach reach;
	struct buffer places; /* of struct place_row, one for each chunk of the reach */
	struct buffer packs,
		reused; /* of struct pack_name, sorted: all of those, and the older ones */
};

void outbound_free(struct outbound *outbound);

/* describe.c: fills in up to `reach`, and once there are `packs` writes the index. */
MUST_CHECK int outbound_survey(struct outbound *outbound, struct error *err);
MUST_CHECK int outbound_describe(const struct outbound *outbound, struct index_writer *writer,
                                 struct error *err);

/* upload.c: sends the chunks that have no place yet, and fills in the rest. */
MUST_CHECK int outbound_upload(struct outbound *outbound, struct error *err);
