/* event_rows.h - a job's events.jsonl as jobs.db holds it, in runs of whole lines. Reads see the
 * last commit.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/store/batch.h"
#include "fs/store/store.h"

/* How jansson writes a line. */
#define EVENT_JSON (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

/* A place between two lines. */
struct event_position {
	uint64_t id; /* of the line before it */
	uint64_t offset;
};

/* `end` is the place after the last of the lines. */
void event_rows_put(struct batch *batch, int64_t job, const struct buffer *lines,
                    struct event_position end);

MUST_CHECK int event_rows_end(struct store *store, int64_t job, struct event_position *out_end,
                              struct error *err);

/* Appends the first run that goes past a line's id, and gives its end. Returns 1, or 0 if there is
 * none. */
MUST_CHECK int event_rows_past_id(struct store *store, int64_t job, uint64_t id, struct buffer *out,
                                  struct event_position *out_end, struct error *err);
