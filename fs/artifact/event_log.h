/* event_log.h - a job's events: lines of JSON, with ids that rise from 1.
 *
 * Readers see only what is committed, so an event is stored before it is sent.
 *
 * Ownership: journal_new() and journal_resume() hand you the journal, and journal_free() ends it;
 *            NULL is fine. It borrows the store.
 * Locking:   any thread may call, with any lock held but the tree's. Only journal_resume() and
 *            journal_read() touch the disk.
 */
#pragma once

#include <jansson.h>

#include "fs/store/batch.h"
#include "fs/store/tables/job_rows.h"

struct journal;

/* For a new job, by the volume of its artifacts; NULL for no memory. */
struct journal *journal_new(struct store *store, int64_t job);

/* For one that a dead daemon left. */
MUST_CHECK int journal_resume(struct store *store, int64_t job, struct journal **out_journal,
                              struct error *err);
void journal_free(struct journal *journal);

/* Consumes `data`. The event goes into the next commit, with all that was changed before it. */
void journal_add(struct journal *journal, const char *type, json_t *data);

/* The same, in one commit with the job's row. */
void journal_add_with_row(struct journal *journal, const char *type, json_t *data,
                          const struct job_row *row);

/* Events that have no ids yet, and rows to commit with them. Start it zeroed. */
struct draft {
	struct buffer tails;
	struct batch rows;
};

/* Consumes `data`. `name` may be NULL. */
void draft_add(struct draft *draft, const char *type, const char *name, json_t *data);

/* As journal_add() of each, and as store_submit(). Empties the draft. */
uint64_t journal_submit(struct journal *journal, struct draft *draft);

/* Of all its lines. */
uint64_t journal_size(struct journal *journal);

/* Has each later event add 1 to an eventfd. A follower then calls store_sync(), and reads. */
MUST_CHECK int journal_follow(struct journal *journal, int eventfd, struct error *err);
void journal_unfollow(struct journal *journal, int eventfd);

/* Appends the next few whole lines with an id above *after, and moves that on. 0 at the end. */
MUST_CHECK int journal_read(struct store *store, int64_t job, uint64_t *after, struct buffer *out,
                            struct error *err);
