/* download.h - one of a job's files as it stood at one moment, with the hash and the type of
 * exactly those bytes. Nothing that happens to the file or to its job later changes them.
 *
 * Ownership: jobs_download_*() hand you the download and download_close() ends it; NULL is fine.
 * Locking:   one thread at a time for each download, and calls may block.
 */
#pragma once

#include "fs/artifact/sniffer.h"
#include "runner/job/records/query.h"

struct download;

struct download_info {
	const char *path; /* as it was asked for, or the artifact's exact one */
	uint64_t size;
	char sha256[65];       /* "" while the file is being written or hashed */
	struct mime_type type; /* MIME_UNKNOWN for a file that is rejected as an artifact */
};

/* Links are followed only within the job. A link that leads out of it is -ENOENT. */
MUST_CHECK int jobs_download_file(struct jobs *jobs, const struct catalog_entry *job,
                                  const char *path, struct download **out_download,
                                  struct error *err);

/* Gives -ENOENT for a file that is rejected as an artifact, even before its record says so. */
MUST_CHECK int jobs_download_artifact(struct jobs *jobs, const struct catalog_entry *job,
                                      const char *artifact_id, struct download **out_download,
                                      struct error *err);

/* `name` is "stdout" or "stderr". */
MUST_CHECK int jobs_download_log(struct jobs *jobs, const struct catalog_entry *job,
                                 const char *name, struct download **out_download,
                                 struct error *err);

void download_close(struct download *download);

static inline void download_cleanup(struct download **download)
{
	download_close(*download);
}

#define AUTO_DOWNLOAD CLEANUP(download_cleanup)

const struct download_info *download_info(const struct download *download);

/* Returns the count of bytes read, which is short only at the end. */
MUST_CHECK int download_read(struct download *download, uint64_t offset, void *out, size_t size,
                             struct error *err);
