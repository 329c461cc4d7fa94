/* event_rows.h - a job's events.jsonl as jobs.db holds it, in runs of whole lines. Reads see the
 * last commit.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/store/batch.h"
#include "fs/store/store.h"

/* The flags with which jansson writes a line. */
#define EVENT_JSON (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

/* A position between two lines. */
struct event_position {
	uint64_t id; /* of the line before it */
	uint64_t offset;
};

/* Stores a run of lines. `end` is the position after the last of them. */
void event_rows_put(struct batch *batch, int64_t job, const struct buffer *lines,
                    struct event_position end);

MUST_CHECK int event_rows_end(struct store *store, int64_t job, struct event_position *out_end,
                              struct error *err);

/* Appends the first run that has a line after the id `id`, and gives the run's end. Returns 1, or 0
 * if there is none. */
MUST_CHECK int event_rows_past_id(struct store *store, int64_t job, uint64_t id, struct buffer *out,
                                  struct event_position *out_end, struct error *err);
