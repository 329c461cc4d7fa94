/* query.h - reading jobs, running or finished. A `name` is a job's id, its token or "latest".
 *
 * Ownership: JSON that is handed out is the caller's.
 * Locking:   any thread may call, and calls may block.
 */
#pragma once

#include "fs/artifact/listing.h"
#include "fs/tree/catalog.h"
#include "runner/job/config.h"

MUST_CHECK int jobs_find(struct jobs *jobs, const char *name, struct catalog_entry *out_job,
                         struct error *err);

/* Finds a job by its token alone, which is proof that the caller may know of the job. */
bool jobs_find_token(struct jobs *jobs, const char *token, struct catalog_entry *out_job);

/* As jobs_find(), among one tenant's jobs: another tenant's job doesn't exist, and "latest" is this
 * tenant's latest. */
MUST_CHECK int jobs_find_for_tenant(struct jobs *jobs, const char *tenant, const char *name,
                                    struct catalog_entry *out_job, struct error *err);

MUST_CHECK int jobs_describe(struct jobs *jobs, const struct catalog_entry *job,
                             json_t **out_record, struct error *err);

enum {
	JOB_STATUSES = 5,
	JOB_SEARCH_MAX = 1024,
};

extern const char *const job_statuses[JOB_STATUSES];

struct job_counts {
	uint64_t by_status[JOB_STATUSES]; /* in the order of job_statuses */
	uint64_t bytes;                   /* the logical size of their files */
};

/* Counts one tenant's jobs as they are now, from memory. */
MUST_CHECK int jobs_count(struct jobs *jobs, const char *tenant, struct job_counts *out_counts,
                          struct error *err);

/* Each field may be NULL. */
struct job_filter {
	const json_t *labels;   /* an object, all of which a job must have */
	const json_t *statuses; /* an array, of which a job must have one */
	const char *tenant;
	const char *search; /* text in a job's id, labels or command, in any letter case */
};

/* Emits the records of the jobs that pass the filter, oldest first. */
MUST_CHECK int jobs_list(struct jobs *jobs, const struct job_filter *filter, record_emitter *emit,
                         void *context, struct error *err);

/* Emits at most `limit` records, newest first. *cursor is 0 for the first page, and is set to that
 * of the next, or to 0 after the last. */
MUST_CHECK int jobs_list_page(struct jobs *jobs, const struct job_filter *filter, size_t limit,
                              uint64_t *cursor, record_emitter *emit, void *context,
                              struct error *err);

/* Gives the path at which readers on this host find the jobs' directories, to free. */
MUST_CHECK int jobs_host_directory(struct jobs *jobs, char **out_path, struct error *err);

/* Adds `host_path` to a record from the store, which may be NULL. The records and events that the
 * job service hands out have it already. */
MUST_CHECK int jobs_add_host_path(struct jobs *jobs, json_t *record, struct error *err);

MUST_CHECK int jobs_list_artifacts(struct jobs *jobs, const struct catalog_entry *job,
                                   record_emitter *emit, void *context, struct error *err);

/* Takes whole lines of JSON. A negative result ends the reading, and is its result. */
typedef int line_emitter(void *context, const void *lines, size_t size, struct error *err);

/* Emits the events with an id above *after, and advances *after. Each event is durable. See also
 * lifecycle/follower.h. */
MUST_CHECK int jobs_read_events(struct jobs *jobs, const struct catalog_entry *job, uint64_t *after,
                                line_emitter *emit, void *context, struct error *err);

/* The steps of jobs_read_events(), for a reader that paces itself. jobs_commit_if_possible() makes
 * all events so far readable, unless the store is failing; the other two see only the last
 * commit. */
void jobs_commit_if_possible(struct jobs *jobs);
MUST_CHECK int jobs_last_event(struct jobs *jobs, const struct catalog_entry *job, uint64_t *out_id,
                               struct error *err);
/* Appends the next few lines to `out`. Returns 0 at the end. */
MUST_CHECK int jobs_read_event_batch(struct jobs *jobs, const struct catalog_entry *job,
                                     uint64_t *after, struct buffer *out, struct error *err);

/* These two give a handle to read and close. `path` may be an artifact's id; its links are followed
 * only within the job. `stream` is "stdout" or "stderr". */
struct handle;
MUST_CHECK int jobs_open_artifact(struct jobs *jobs, const struct catalog_entry *job,
                                  const char *path, struct handle **out_handle, struct error *err);
MUST_CHECK int jobs_open_log(struct jobs *jobs, const struct catalog_entry *job, const char *stream,
                             struct handle **out_handle, struct error *err);

/* These two read a job's artifact records, a page or one at a time. The records are durable, and up
 * to date even for a running job. */
MUST_CHECK int jobs_page_artifacts(struct jobs *jobs, const struct catalog_entry *job,
                                   struct artifact_page *page, record_emitter *emit, void *context,
                                   struct error *err);

MUST_CHECK int jobs_describe_artifact(struct jobs *jobs, const struct catalog_entry *job,
                                      const char *artifact_id, json_t **out_record,
                                      struct error *err);
