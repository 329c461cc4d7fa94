/* upload.h - writing a file into the artifacts of a running job.
 *
 * The file is written inside the sandbox, with the job's rights and under its quotas, and has no
 * name until it is whole. So an upload that is never finished leaves nothing, and the old file as
 * it was. The job doesn't idle meanwhile.
 *
 * Ownership: upload_begin() hands you the upload and upload_close() ends it; NULL is fine. After a
 *            failure it can only be closed.
 * Locking:   one thread at a time for each upload, and calls may block.
 */
#pragma once

#include "runner/job/job.h"
#include "runner/job/records/query.h"

struct upload;

struct upload_params {
	/* Relative to the artifacts. Missing directories are made. Links to directories are
	 * followed within the job, and a link that the path ends in is replaced. */
	const char *path;
	/* A lower bound on the size. An upload that can never fit is refused at once. */
	uint64_t size;

	/* If set, `path` is absolute, and may lead wherever the job can write. So may a link that
	 * the path ends in. */
	bool allow_any_path;
	/* An object of strings (see runner/sandbox/fileops/fileops.h); may be NULL. */
	const json_t *xattrs;
	struct waiter waiter;
	const char *user; /* whose rights apply; NULL for the job's user */
};

/* Waits for a sandbox that is being built. upload_begin(), upload_write() and upload_finish() give
 * -ESRCH once the job is ending, and -EDQUOT with the name of a quota. */
MUST_CHECK int upload_begin(struct jobs *jobs, const struct catalog_entry *job,
                            const struct upload_params *params, struct upload **out_upload,
                            struct error *err);
MUST_CHECK int upload_write(struct upload *upload, const void *bytes, size_t size,
                            struct error *err);

struct upload_result {
	bool replaced;
	/* The caller's. NULL if the file is no artifact, or the job has removed it since. */
	json_t *record;
};

/* Returns once the file, its record and its event are durable. With a NULL `out_result` it doesn't
 * wait for that: one uploads_commit() then makes any number of uploads durable. */
MUST_CHECK int upload_finish(struct upload *upload, struct upload_result *out_result,
                             struct error *err);
void upload_close(struct upload *upload);

MUST_CHECK int uploads_commit(struct jobs *jobs, const struct catalog_entry *job,
                              struct error *err);
