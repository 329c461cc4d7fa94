/* event_log.h - a job's events: lines of JSON, with ids that rise from 1.
 *
 * Readers see only what is committed, so an event is stored before it is sent.
 *
 * Ownership: event_log_new() and event_log_resume() hand you the log, and event_log_free() ends it;
 *            NULL is fine. It borrows the store.
 * Locking:   any thread may call, with any lock held but the tree's. Only event_log_resume() and
 *            event_log_read() touch the disk.
 */
#pragma once

#include <jansson.h>

#include "fs/store/batch.h"
#include "fs/store/tables/job_rows.h"

struct event_log;

/* Makes the log of a new job. `job` is the volume of its artifacts. NULL for no memory. */
struct event_log *event_log_new(struct store *store, int64_t job);

/* Continues the log of a job that a dead daemon left. */
MUST_CHECK int event_log_resume(struct store *store, int64_t job, struct event_log **out_log,
                                struct error *err);
void event_log_free(struct event_log *event_log);

/* Consumes `data`. The event goes into the next commit, with all that was changed before it. */
void event_log_add(struct event_log *event_log, const char *type, json_t *data);

/* As event_log_add(), in the same commit as the job's row. */
void event_log_add_with_row(struct event_log *event_log, const char *type, json_t *data,
                            const struct job_row *row);

/* Events that have no ids yet, and rows to commit with them. Start it zeroed. */
struct event_batch {
	struct buffer tails; /* Each event's line, from after its id. */
	struct batch rows;
};

/* Consumes `data`. `name` may be NULL. */
void event_batch_add(struct event_batch *event_batch, const char *type, const char *name,
                     json_t *data);

/* Adds the events, and submits the rows with them. Empties the batch, and returns the ticket of
 * store_submit(). */
uint64_t event_log_submit(struct event_log *event_log, struct event_batch *event_batch);

/* The size of all the log's lines, in bytes. */
uint64_t event_log_size(struct event_log *event_log);

/* Makes each later event add 1 to an eventfd. A follower then calls store_sync(), and reads. */
MUST_CHECK int event_log_follow(struct event_log *event_log, int eventfd, struct error *err);
void event_log_unfollow(struct event_log *event_log, int eventfd);

/* Appends the next few whole lines with an id above *after, and advances that. Returns 0 at the
 * end. */
MUST_CHECK int event_log_read(struct store *store, int64_t job, uint64_t *after, struct buffer *out,
                              struct error *err);
