/* remote.h - an S3 bucket behind the store, which other hosts share.
 *
 * Its threads push the jobs that have finished, list those of other hosts, evict what the bucket
 * holds, and sweep it. Another host's job has its rows here and its chunks there: see
 * fs/store/content/fetch_set.h for reading.
 *
 * Ownership: remote_open() hands you the remote and remote_close() ends it, before the store and
 *            after every reader; NULL is fine. It borrows the settings.
 * Locking:   any thread may call that is free to wait.
 */
#pragma once

#include <jansson.h>

#include "fs/bucket/bucket.h"
#include "fs/store/maintenance.h"
#include "fs/store/tables/job_rows.h"

struct remote;

struct remote_settings {
	struct bucket_address address; /* with a NULL endpoint for none */
	uint64_t cache_bytes;
	int64_t grace;     /* how long the bucket keeps what nobody refers to */
	int64_t retention; /* of this host's jobs; 0 for ever */
};

/* What the remote needs of whoever owns the jobs. The remote's threads call these with no lock
 * held, except that the committer calls `allocate_volume_id` and `rename_event`, which mustn't
 * wait. */
struct remote_hooks {
	void *context;
	bool (*is_pushable)(void *context, int64_t job);
	void (*on_changed)(void *context, int64_t job); /* the job's `is_pushed` has changed */
	int (*allocate_volume_id)(void *context, int64_t *out_id, struct error *err);

	/* `begin_import` checks another host's job, and gives it a name that stays free until
	 * `finish_import`, whose job is NULL if the import failed. If the job's token is taken, it
	 * gets the spare one. Jobs are imported one at a time. -EBADMSG refuses the job, and
	 * -EEXIST says that it is already here. */
	int (*begin_import)(void *context, struct job_row *job, const char *spare_token,
	                    struct buffer *out_name, struct error *err);
	void (*rename_event)(json_t *event, const char *from, const char *to);
	int (*finish_import)(void *context, const struct job_row *job, struct error *err);

	/* Removes a job that the bucket no longer has. -EBUSY while a running job reads it. */
	int (*remove)(void *context, int64_t job, struct error *err);
};

/* Between remote_open() and remote_start(), files can be read, and no hook is called yet. */
MUST_CHECK int remote_open(struct store *store, const char *store_path,
                           const struct remote_settings *settings, const struct remote_hooks *hooks,
                           struct remote **out_remote, struct error *err);
MUST_CHECK int remote_start(struct remote *remote, struct error *err);

/* Ends the remote's threads, and fails all that waits for the bucket. It may be called twice. */
void remote_stop(struct remote *remote);
void remote_close(struct remote *remote);

/* Says that a job has finished or was removed, durably. It takes NULL, and doesn't wait. */
void remote_wake(struct remote *remote);

/* A store refuses any bucket but the one that it has listed before. This binds the store to the
 * bucket that the settings name. */
MUST_CHECK int remote_confirm_address(struct remote *remote, struct error *err);

/* Returns once every job that has finished by now is pushed, every removal has its tombstone in
 * the bucket, and the bucket's jobs are imported. With a steady deadline of NEVER it gives up on a
 * bucket that has failed for half a minute. */
MUST_CHECK int remote_sync(struct remote *remote, int64_t deadline, const struct progress *progress,
                           struct error *err);

struct remote_status {
	uint64_t waiting_jobs, waiting_bytes, waiting_removals;
	uint64_t cached_bytes;
	int64_t listed_at;     /* 0 for not yet */
	uint64_t refused_jobs; /* jobs of the bucket that aren't shown */
	struct error refusal;  /* why the last of those was refused */
	struct error fault;    /* code 0 if all works */
};

MUST_CHECK int remote_status(struct remote *remote, struct remote_status *out_status,
                             struct error *err);

/* Fetches all that a volume shows, and keeps it from eviction until remote_end_restore(), which is
 * due only after a success. Both take a NULL remote, with which remote_restore() only checks that
 * nothing is missing. */
MUST_CHECK int remote_restore(struct store *store, struct remote *remote, int64_t volume,
                              struct error *err);
void remote_end_restore(struct remote *remote);

struct sweep_result {
	uint64_t freed_bytes;
	uint64_t waiting_bytes; /* that no job has, and that are still within the grace */
};

/* Deletes from the bucket what no host can need. */
MUST_CHECK int remote_sweep(struct remote *remote, const struct progress *progress,
                            struct sweep_result *out_result, struct error *err);
