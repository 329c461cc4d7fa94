/* job_rows.h - jobs as jobs.db holds them. Reads see the last commit.
 *
 * Ownership: rows and their strings are borrowed for the call, both ways.
 * Locking:   any thread may call. A visitor holds a snapshot open, so it mustn't wait.
 */
#pragma once

#include "fs/store/batch.h"
#include "fs/store/store.h"

struct job_row {
	int64_t volume, logs;
	const char *name, *nonce, *token, *tenant;
	const char *status, *end_reason, *error; /* the last two may be NULL */
	int exit_code;                           /* -1 for none */
	int64_t created_at, finished_at;         /* 0 until then */
	bool is_paused, is_pushed;
	bool is_trial; /* it only tries a policy, and isn't kept */
	const char *policy_hash;
	const char *command, *labels, *usage, *policy; /* JSON; the last may be NULL */
	/* The volume of its changes to its root, and its image. Each is 0 for none, as it is in a
	 * job that came from the bucket. */
	int64_t root, image;
	const char *image_name, *template_name; /* may be NULL */
	uint32_t uid, gid;                      /* of its user, in the sandbox */

	/* These come from the job's volume, and are ignored when the row is written. */
	int64_t tenant_id;
	uint64_t bytes;
	const char *artifacts_dir; /* may be NULL */

	/* These are ignored likewise: whether another host ran the job, and for how long that host
	 * keeps its jobs. */
	bool is_foreign;
	int64_t retention;
};

/* A negative result ends the walk, and is its result. */
typedef int job_visitor(void *context, const struct job_row *job, struct error *err);

/* Puts the row into the next commit, which holds the job's volumes as they are now or later. */
void job_row_put(struct store *store, const struct job_row *job);
void job_row_add(struct batch *batch, const struct job_row *job); /* for store_submit() */

/* Deletes the row at once and durably, even while commits are failing for lack of room. It waits.
 */
MUST_CHECK int job_row_drop_now(struct store *store, int64_t volume, struct error *err);

/* Has the next commit delete every trial job. */
void job_rows_drop_trials(struct store *store);

/* Visits the jobs whose volume is from `first` to `last`, oldest first. */
MUST_CHECK int job_rows_each(struct store *store, int64_t first, int64_t last, job_visitor *visit,
                             void *context, struct error *err);
