/* internal.h - a job's record, as it is kept in memory, stored and shown. See
 * runner/job/internal.h.
 *
 * Ownership: JSON and strings that are handed out are the caller's, and NULL for no memory.
 */
#pragma once

#include "fs/artifact/event_log.h"
#include "fs/artifact/record.h"
#include "fs/mount/mount.h"
#include "fs/store/tables/job_rows.h"
#include "runner/job/lifecycle/internal.h"
#include "runner/job/network/denials.h"

/* How records are encoded. ASCII is safe to print on a terminal, and 15 digits show 0.1 as 0.1. */
#define RECORD_JSON (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

enum {
	EXIT_TIMEOUT = 124,
	EXIT_JOBFS_FAILED = 125,
	EXIT_SIGNALLED = 128,
	EXIT_KILLED = 137,
};

/* How often a job had met its limits when it, or one of its commands, began. */
struct limit_hits {
	uint64_t artifacts, logs, root, oom_kills;
	unsigned limits_reached;
	uint64_t spaces[SANDBOX_SPACES_MAX];
	uint64_t network[DENIAL_TYPES];
};

/* What a job's processes have used. */
struct job_usage {
	struct sandbox_usage usage;
	uint64_t oom_kills;
	uint32_t commands;
};

/* The job's lock guards these, except for the first three, which are set before the job runs. */
struct job_record {
	char nonce[2 * JOB_NONCE_BYTES + 1];
	char *command;
	struct limit_hits limit_hits;

	/* What readers are shown. Its strings are constants or the job's own. */
	struct job_row row;
	char *labels, *usage, *policy, *error;
	struct job_usage resource_usage;
	json_t *failure_hints; /* Of the command that the job ended with; may be NULL. */
	json_t *limit_hints;   /* Set once the job has finished. */
};

/* live_record.c */
struct job_usage job_get_usage(struct job *job); /* With the job locked. */
json_t *job_describe(struct job *job);           /* Locks the job. */
/* Sets the entry's status and size to the job's current ones. Locks the job. */
void job_update_entry(struct job *job, struct catalog_entry *entry);

/* limit_hints.c */
struct limit_hits job_get_limit_hits(struct job *job);
void limit_hints_add(json_t *hints, const char *format, ...) PRINTF_LIKE(2, 3);
json_t *limit_hints_build(struct job *job, const struct limit_hits *before,
                          enum end_reason end_reason);

/* record.c */
int outcome_exit_code(const struct job_outcome *outcome);
const char *outcome_reason(const struct job_outcome *outcome);
void record_set_outcome(struct job_row *row, const struct job_outcome *outcome);
/* `root` may be NULL. `resource_usage` is NULL if a crash has lost it. */
char *record_usage(struct volume *artifacts, struct volume *root, const struct job_row *row,
                   const struct job_usage *resource_usage);
bool record_is_valid_end(const char *status, const char *reason);
struct catalog_entry record_entry(const struct job_row *row);
json_t *record_describe(const struct job_row *row);
json_t *record_argv(const char *const *argv);
/* Puts the row into the next commit, together with its job.status event. */
void record_put(struct event_log *event_log, const struct job_row *row);

/* list.c */
unsigned job_status_number(const char *status); /* Its index in job_statuses. */

/* query.c */
/* If the job is still running, commits its latest artifact records. */
void jobs_commit_if_live(struct jobs *jobs, const struct catalog_entry *job);
bool jobs_find_named(struct jobs *jobs, const char *id_or_token, struct catalog_entry *out_job);
MUST_CHECK int jobs_find_for_tenant_id(struct jobs *jobs, int64_t tenant, const char *name,
                                       struct catalog_entry *out_job, struct error *err);
/* A filter on jobs. It may look only at the row's name, command and labels. */
typedef bool job_predicate(const void *context, const struct job_row *row);
/* As jobs_describe(), but gives NULL for a job that is gone or that `passes` rejects. No record is
 * built for a rejected job. */
MUST_CHECK int jobs_describe_if(struct jobs *jobs, const struct catalog_entry *job,
                                job_predicate *passes, const void *context, json_t **out_record,
                                struct error *err);
/* The mount's callback for the content of job.json and artifacts.json. */
int jobs_write_virtual_file(void *jobs, int64_t volume, enum virtual_file which, FILE *out,
                            struct error *err);
