/* upload.c - the daemon's side of replacing a file through a fileops process. */
#include "runner/job/files/upload.h"

#include <limits.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/tree/change_queue.h"
#include "fs/tree/handle.h"
#include "fs/tree/volume.h"
#include "runner/job/files/fileops_call.h"
#include "runner/job/internal.h"
#include "runner/sandbox/common/protocol.h"

struct upload {
	struct fileops_call call;
	int pipe;
	uint64_t ino; /* 0 unless it is among the artifacts */
	char path[];
};

static int check_path(const char *path, struct error *err)
{
	if (strlen(path) + sizeof(ARTIFACTS_PATH "/") > PATH_MAX)
		return error_msg(err, ENAMETOOLONG, "a path may have %zu bytes",
		                 PATH_MAX - sizeof(ARTIFACTS_PATH "/"));
	for (size_t size;; path += size + 1) {
		size = strcspn(path, "/");
		if (size <= 2 && strspn(path, ".") == size)
			return error_msg(err, EINVAL,
			                 "no name in a path may be empty, '.' or '..'");
		if (size > NAME_MAX)
			return error_msg(err, ENAMETOOLONG, "a name may have %d bytes", NAME_MAX);
		if (!path[size])
			return 0;
	}
}

static int finish_step(struct upload *upload, int rc, struct error *err)
{
	rc = fileops_call_finish(&upload->call, rc, err);
	return rc < 0 ? error_wrap(err, rc, "write '%.300s'", upload->path) : 0;
}

static int read_inode(const struct upload *upload, const json_t *answer, uint64_t *out_ino,
                      struct error *err)
{
	uint64_t in_mount = (uint64_t)json_get_integer(answer, "inode");
	if (mount_volume_of(in_mount) != upload->call.job->entry.volume)
		return error_msg(err, EPERM, "it is not among the job's artifacts");
	*out_ino = in_mount & (((uint64_t)1 << INO_BITS) - 1);
	return 0;
}

static int check_size(struct job *job, uint64_t size, struct error *err)
{
	struct quotas quotas = volume_usage(job->files.artifacts).quotas;
	if (size > quotas.bytes)
		return fileops_call_quota_error(LIMIT_BYTES, quotas, err);
	return size > quotas.file_bytes ? fileops_call_quota_error(LIMIT_FILE_BYTES, quotas, err)
	                                : 0;
}

/* While the file has a temporary name, the sandbox is locked, so that the job's end doesn't leave
 * that name behind. */
static int create_temporary(struct upload *upload, const struct upload_params *params,
                            struct error *err)
{
	AUTO_BUFFER struct buffer path = { 0 };
	if (!buffer_printf(&path, "%s%s", params->allow_any_path ? "" : ARTIFACTS_PATH "/",
	                   params->path))
		return error_oom(err);
	AUTO_CLOSE int fileops_end = fileops_call_pipe(STDOUT_FILENO, &upload->pipe, err);
	if (fileops_end < 0)
		return fileops_end;
	AUTO_JSON json_t *answer = NULL;
	json_t *request = json_pack("{s:s, s:o, s:b, s:O*}", "op", "stage", "path",
	                            wire_from_bytes(path.data), "anywhere", params->allow_any_path,
	                            "tags", params->xattrs);
	int rc = fileops_call_request(&upload->call, request,
	                              &(struct wire_fds){ { fileops_end }, 1 }, &answer, err);
	if (rc < 0 || !json_object_get(answer, "inode"))
		return rc;
	return read_inode(upload, answer, &upload->ino, err)
	               ?: check_size(upload->call.job, params->size, err);
}

int upload_begin(struct jobs *jobs, const struct catalog_entry *entry,
                 const struct upload_params *params, struct upload **out_upload, struct error *err)
{
	size_t size = strlen(params->path) + 1;
	struct upload *upload = malloc(sizeof(*upload) + size);
	if (!upload)
		return error_oom(err);
	*upload = (struct upload){ .pipe = -1 };
	memcpy(upload->path, params->path, size);
	int rc = params->allow_any_path ? 0 : check_path(params->path, err);
	rc = rc
	             ?: fileops_call_begin(&upload->call, jobs, entry, params->user, params->waiter,
	                                   err);
	rc = finish_step(upload, rc ?: create_temporary(upload, params, err), err);
	if (rc < 0)
		upload_close(upload);
	else
		*out_upload = upload;
	return rc;
}

int upload_write(struct upload *upload, const void *bytes, size_t size, struct error *err)
{
	struct fileops_call *call = &upload->call;
	int rc = 0;
	for (size_t done = 0; rc == 0 && done < size;) {
		ssize_t written = write(upload->pipe, (const char *)bytes + done, size - done);
		if (written >= 0)
			done += (size_t)written;
		else if (errno == EAGAIN)
			rc = fileops_call_poll(call, upload->pipe, POLLOUT,
			                       clock_steady() + FILEOPS_TIMEOUT, err);
		else
			rc = fileops_call_receive(call, NULL, err)
			             ?: error_set(err, EIO, "pass it on");
	}
	return finish_step(upload, rc, err);
}

/* The daemon's handle keeps the file alive once the fileops process has closed it. If it were
 * opened any earlier, the file of a stalled upload would count in its job's final usage. */
static int finish_writing(struct upload *upload, struct handle **out_handle, struct error *err)
{
	struct error why;
	int open_rc = upload->ino ? handle_open(upload->call.job->files.artifacts, upload->ino,
	                                        false, out_handle, &why)
	                          : 0;
	close_fd(&upload->pipe);
	int rc = fileops_call_receive(&upload->call, NULL, err);
	if (rc == 0 && open_rc < 0)
		return error_msg(err, -open_rc, "%s", why.text);
	if (rc < 0 || !upload->ino)
		return rc;
	return handle_finalize(*out_handle, clock_steady() + FILEOPS_TIMEOUT, err);
}

static int move_into_place(struct upload *upload, struct handle *handle, json_t **out_answer,
                           struct error *err)
{
	struct fileops_call *call = &upload->call;
	AUTO_JSON json_t *ready = NULL;
	int rc = fileops_call_lock_sandbox(call, err);
	if (rc < 0)
		return rc;
	rc = fileops_call_request(call, json_pack("{s:s}", "op", "prepare"), NULL, &ready, err);
	if (rc < 0)
		return rc;
	struct dir_name temporary = { .name = json_get_text_or_empty(ready, "name") };
	if (handle) {
		rc = read_inode(upload, ready, &temporary.directory, err);
		if (rc < 0)
			return rc;
		rc = fileops_call_lock_sandbox(call, err)
		             ?: handle_link(handle, temporary.directory, temporary.name, err);
		if (rc < 0)
			return rc;
	}
	rc = fileops_call_request(call, json_pack("{s:s}", "op", "place"), NULL, out_answer, err);
	if (rc < 0 && handle)
		IGNORE_RESULT(volume_remove(call->job->files.artifacts, temporary.directory,
		                            temporary.name, false, (struct requester){ 0 }, NULL));
	return rc;
}

/* If the job ends meanwhile, job_finalize() makes the record. */
static int wait_for_record(struct job *job, const json_t *placed, json_t **out_record,
                           struct error *err)
{
	AUTO_FREE char *path = wire_to_bytes(json_object_get(placed, "path"));
	if (!path)
		return error_oom(err);
	struct artifact_id id = artifact_id(
		job->record.nonce, artifact_key(path + strnlen(path, strlen(ARTIFACTS_PATH "/"))));
	volume_wait_published(job->files.artifacts, true, NEVER);
	int rc = store_sync(job->jobs->store, err);
	if (rc < 0)
		return rc;
	rc = artifact_find(job->jobs->store, job->entry.volume, id.text, out_record, err);
	return rc ?: jobs_add_host_path(job->jobs, *out_record, err);
}

int upload_finish(struct upload *upload, struct upload_result *out_result, struct error *err)
{
	struct handle *handle = NULL;
	AUTO_JSON json_t *placed = NULL;
	int rc = finish_writing(upload, &handle, err)
	                 ?: move_into_place(upload, handle, &placed, err);
	handle_close(handle);
	rc = finish_step(upload, rc, err);
	json_t *record = NULL;
	if (rc == 0 && out_result && upload->ino)
		rc = wait_for_record(upload->call.job, placed, &record, err);
	if (rc == 0 && out_result)
		*out_result = (struct upload_result){ json_get_flag(placed, "replaced"), record };
	return rc;
}

void upload_close(struct upload *upload)
{
	if (!upload)
		return;
	fileops_call_end(&upload->call);
	close_fd(&upload->pipe);
	free(upload);
}

int uploads_commit(struct jobs *jobs, const struct catalog_entry *entry, struct error *err)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	if (job)
		volume_wait_published(job->files.artifacts, true, NEVER);
	return store_sync(jobs->store, err);
}
