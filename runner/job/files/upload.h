/* upload.h - a file on its way into the artifacts of a job that runs.
 *
 * It is written inside the sandbox, with the job's rights and under its quotas, and has no name
 * until it is whole. So an upload that is never finished leaves nothing, and the old file as it
 * was. The job doesn't idle meanwhile.
 *
 * Ownership: upload_begin() hands you the upload and upload_close() ends it; NULL is fine. After a
 *            failure it is good for nothing else.
 * Locking:   one thread at a time for each upload, and one that is free to wait.
 */
#pragma once

#include "runner/job/job.h"
#include "runner/job/records/query.h"

struct upload;

struct upload_params {
	/* Relative to the artifacts. Missing directories are made. Links to directories are
	 * followed within the job, and a link that the path ends in is replaced. */
	const char *path;
	uint64_t size; /* at least; if that can never fit, it is refused at once */

	/* The path is absolute instead, and may lead wherever the job can write, as may a last
	 * link. */
	bool allow_any_path;
	const json_t *xattrs; /* an object of strings (see runner/sandbox/fileops/fileops.h); may be
	                         NULL */
	struct waiter waiter;
};

/* Waits for a sandbox that is being built. Each of these three gives -ESRCH once the job is ending,
 * and -EDQUOT with the name of a quota. */
MUST_CHECK int upload_begin(struct jobs *jobs, const struct catalog_entry *job,
                            const struct upload_params *order, struct upload **out_upload,
                            struct error *err);
MUST_CHECK int upload_write(struct upload *upload, const void *bytes, size_t size,
                            struct error *err);

struct upload_result {
	bool replaced;
	json_t *record; /* yours; NULL if it is no artifact, or the job has removed it since */
};

/* Returns once the file, its record and its event are durable. With NULL for the receipt, that is
 * left to uploads_commit(), which does it for any number. */
MUST_CHECK int upload_finish(struct upload *upload, struct upload_result *out_receipt,
                             struct error *err);
void upload_close(struct upload *upload);

MUST_CHECK int uploads_commit(struct jobs *jobs, const struct catalog_entry *job,
                              struct error *err);
