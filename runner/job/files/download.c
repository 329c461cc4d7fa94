/* download.c - pins a file's current content, and finds its hash and type. */
#include "runner/job/files/download.h"

#include <string.h>

#include "fs/artifact/classify.h"
#include "fs/artifact/record.h"
#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "fs/store/content/content.h"
#include "fs/tree/change_queue.h"
#include "fs/tree/handle.h"
#include "fs/tree/links.h"
#include "fs/tree/volume.h"
#include "runner/job/context.h"
#include "runner/job/job.h"

struct download {
	struct download_info info;
	struct file_snapshot file; /* pins the blob */
	struct content *content;
	bool is_rejected;
	char path[];
};

void download_close(struct download *download)
{
	if (!download)
		return;
	content_close(download->content);
	file_snapshot_free(&download->file);
	free(download);
}

const struct download_info *download_info(const struct download *download)
{
	return &download->info;
}

int download_read(struct download *download, uint64_t offset, void *out, size_t size,
                  struct error *err)
{
	return content_read(download->content, offset, out, size, err);
}

/* The handle is closed at once, or a slow reader would keep a removed file in the job's quota. */
static int snapshot_path(struct jobs *jobs, struct volume *volume, const char *path,
                         struct file_snapshot *out_file, struct error *err)
{
	uint64_t ino = 0;
	struct stat found = { 0 };
	int rc = volume_resolve(volume, path, &ino, err) ?: volume_stat(volume, ino, &found, err);
	if (rc < 0)
		return rc == -EXDEV ? error_msg(err, ENOENT, "it leads out of the job's artifacts")
		                    : rc;
	if (!S_ISREG(found.st_mode))
		return S_ISDIR(found.st_mode) ? error_msg(err, EISDIR, "it is a directory")
		                              : error_msg(err, EINVAL, "it is not a regular file");
	struct handle *handle = NULL;
	rc = handle_open(volume, ino, false, &handle, err);
	if (rc < 0)
		return rc;
	rc = mount_write_back(jobs->mount, volume, ino, err) ?: handle_seal(handle, err);
	if (rc == 0)
		rc = volume_snapshot_inode(volume, ino, out_file, err);
	handle_close(handle);
	return rc;
}

static int open_content(struct download *download, struct error *err)
{
	const struct file_snapshot *file = &download->file;
	struct blob_info blob = { 0 };
	int rc = content_open(file->store, file->tenant, file->blob, &download->content, err);
	if (rc == 0 && file->finalized)
		rc = blob_describe(file->store, file->blob, &blob, err);
	if (rc < 0)
		return rc;
	content_set_streaming(download->content);
	download->info.size = content_size(download->content);
	AUTO_BUFFER struct buffer hex = { 0 };
	if (blob.hashed && text_hex(&hex, blob.sha256, sizeof(blob.sha256)) && !hex.failed)
		memcpy(download->info.sha256, hex.data, sizeof(download->info.sha256));
	return 0;
}

static int download_open(struct jobs *jobs, int64_t id, const char *path,
                         struct download **out_download, struct error *err)
{
	AUTO_DOWNLOAD struct download *download = calloc(1, sizeof(*download) + strlen(path) + 1);
	if (!download)
		return error_oom(err);
	download->info.path = memcpy(download->path, path, strlen(path) + 1);
	AUTO_VOLUME struct volume *volume = NULL;
	int rc = volume_get(jobs->tree, id, &volume, err);
	if (rc < 0)
		return rc;
	rc = snapshot_path(jobs, volume, path, &download->file, err) ?: open_content(download, err);
	if (rc == 0)
		*out_download = TAKE(download);
	return rc;
}

static void set_type(struct download *download, const char *mime_type, bool is_rejected)
{
	struct mime_type *type = &download->info.type;
	download->is_rejected = is_rejected;
	(void)snprintf(type->text, sizeof(type->text), "%s",
	               is_rejected ? MIME_UNKNOWN : mime_type);
}

/* A record is written a moment after its file, so its type counts only if the hashes match. */
static int take_type_from_row(void *context, const struct artifact_row *row, struct error *err)
{
	struct download *download = context;
	if (*download->info.sha256 && strcmp(row->sha256 ?: "", download->info.sha256) == 0)
		set_type(download, row->mime_type, strcmp(row->status, STATUS_REJECTED) == 0);
	return 0;
}

/* A path with no record of its own may lead through a link to a file that has one. */
static int find_type_in_records(struct jobs *jobs, int64_t volume, struct download *download,
                                struct error *err)
{
	AUTO_RECORD struct stored_record stored = { 0 };
	int rc = record_row_get(jobs->store, volume, download->path, INT64_MAX, &stored, err);
	if (rc < 0)
		return rc;
	if (!stored.exists || !stored.row.status)
		return artifact_row_of_inode(jobs->store, volume, download->file.ino,
		                             take_type_from_row, download, err);
	AUTO_BUFFER struct buffer hex = { 0 };
	struct artifact_row row = {
		.sha256 = text_hex(&hex, stored.row.sha256, sizeof(stored.row.sha256)),
		.mime_type = stored.row.mime_type,
		.status = stored.row.status,
	};
	return take_type_from_row(download, &row, err);
}

/* Finds the type as the publisher does, or would if the file weren't ignored. */
static int sniff_type(struct jobs *jobs, const struct job *live, struct download *download,
                      struct error *err)
{
	char start[SNIFF_BYTES];
	struct mime_type sniffed;
	int size = download_read(download, 0, start, sizeof(start), err);
	int rc = size < 0 ? size
	                  : sniffer_examine(jobs->sniffer, start, (size_t)size, &sniffed, err);
	if (rc < 0)
		return rc;
	struct classify_input input = { .filename = artifact_filename(download->path),
		                        .sniffed = sniffed.text,
		                        .incomplete = download->file.incomplete ||
		                                      !download->file.finalized };
	if (live && !artifact_is_ignored(jobs->config.ignore, download->path))
		input.allow_extensions =
			(const char *const *)job_initial_policy(live)->allow_extensions;
	struct classification classification;
	classify_file(&input, &classification);
	set_type(download, classification.mime_type, classification.reason_code);
	return 0;
}

/* The job is looked up first: if it has finished by then, its records are final. */
int jobs_download_file(struct jobs *jobs, const struct catalog_entry *job, const char *path,
                       struct download **out_download, struct error *err)
{
	struct job *live = job_get(jobs, job);
	AUTO_DOWNLOAD struct download *download = NULL;
	int rc = download_open(jobs, job->volume, path, &download, err);
	rc = rc ?: find_type_in_records(jobs, job->volume, download, err);
	if (rc == 0 && !*download->info.type.text)
		rc = sniff_type(jobs, live, download, err);
	job_release(live);
	if (rc != 0)
		return error_wrap(err, rc, "'%.300s' of job %s", path, job->name);
	*out_download = TAKE(download);
	return 0;
}

static int copy_path(void *path, const struct artifact_row *row, struct error *err)
{
	return buffer_printf(path, "%s", row->exact_path ?: row->path) ? 0 : error_oom(err);
}

/* No commit is needed: whoever knows an id has it from a committed record. */
int jobs_download_artifact(struct jobs *jobs, const struct catalog_entry *job,
                           const char *artifact_id, struct download **out_download,
                           struct error *err)
{
	AUTO_BUFFER struct buffer path = { 0 };
	int rc = artifact_row_get(jobs->store, job->volume, artifact_id,
	                          artifact_id_key(artifact_id), copy_path, &path, err);
	if (rc == 0 && !path.data)
		return error_msg(err, ENOENT, "the job '%s' has no artifact '%.100s'", job->name,
		                 artifact_id);
	AUTO_DOWNLOAD struct download *download = NULL;
	rc = rc ?: jobs_download_file(jobs, job, path.data, &download, err);
	if (rc != 0)
		return rc;
	if (download->is_rejected)
		return error_msg(err, ENOENT, "it was rejected, so only its path '%.300s' reads it",
		                 path.data);
	*out_download = TAKE(download);
	return 0;
}

int jobs_download_log(struct jobs *jobs, const struct catalog_entry *job, const char *name,
                      struct download **out_download, struct error *err)
{
	if (strcmp(name, "stdout") != 0 && strcmp(name, "stderr") != 0)
		return error_msg(err, ENOENT, "a job's logs are stdout and stderr, not '%.40s'",
		                 name);
	int rc = download_open(jobs, job->logs, name, out_download, err);
	if (rc != 0)
		return error_wrap(err, rc, "the log '%s' of job %s", name, job->name);
	set_type(*out_download, "text/plain", false);
	return 0;
}
