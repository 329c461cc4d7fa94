/* The requests that read, and those about the daemon itself. */
#include <fcntl.h>
#include <poll.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/tree/handle.h"
#include "runner/job/query.h"
#include "tools/jobfsd/connection.h"

#define STREAM_BLOCK (256 * KIB)

static int give(json_t *result, json_t **out_result, struct error *err)
{
	*out_result = result;
	return result ? 0 : error_oom(err);
}

static json_t *mount_as_bytes(struct jobs *jobs)
{
	AUTO_FREE char *path = jobs_mount_path(jobs);
	return path ? wire_from_bytes(path) : NULL;
}

int request_status(struct connection *connection, const json_t *request, json_t **out_result,
                   struct error *err)
{
	const struct service *service = connection->service;
	struct jobs_status status = jobs_status(service->jobs);
	AUTO_BUFFER struct buffer fault = { 0 };
	if (status.store_fault.code)
		text_as_utf8(&fault, status.store_fault.text);
	return give(
		json_pack("{s:i, s:o, s:o, s:s, s:i, s:s, s:I, s:I, s:I, s:s?}", "pid", getpid(),
	                  "mount", mount_as_bytes(service->jobs), "store",
	                  wire_from_bytes(service->store_path), "version", JOBFS_VERSION, "format",
	                  STORE_FORMAT, "started_at", time_format(service->started_at).text, "jobs",
	                  (json_int_t)status.jobs, "running_jobs", (json_int_t)status.running,
	                  "store_bytes", (json_int_t)status.store_bytes, "store_error", fault.data),
		out_result, err);
}

/* The daemon makes the directory and mounts on it with its own rights, which only its owner has. */
static int move_mount(struct connection *connection, const json_t *value, struct error *err)
{
	AUTO_FREE char *path = wire_to_bytes(value);
	if (!path || path[0] != '/')
		return error_malformed(err, "path");
	if (!connection->is_owner)
		return error_say(err, EACCES,
		                 "permission denied: only the store's owner may move its mount");
	return jobs_move_mount(connection->service->jobs, path, err);
}

int request_mount(struct connection *connection, const json_t *request, json_t **out_result,
                  struct error *err)
{
	const json_t *path = json_object_get(request, "path");
	int rc = path ? move_mount(connection, path, err) : 0;
	if (rc < 0)
		return rc;
	return give(json_pack("{s:o}", "mount", mount_as_bytes(connection->service->jobs)),
	            out_result, err);
}

int request_stop(struct connection *connection, const json_t *request, json_t **out_result,
                 struct error *err)
{
	connection->wants_stop = true;
	return 0;
}

static int find_job(struct connection *connection, const json_t *request,
                    struct catalog_entry *out_job, struct error *err)
{
	const char *name = json_string_value(json_object_get(request, "job"));
	return name ? jobs_find(connection->service->jobs, name, out_job, err)
	            : error_malformed(err, "job");
}

static int send_row(void *context, json_t *record, struct error *err)
{
	struct connection *connection = context;
	return wire_send(&connection->wire, json_pack("{s:O}", "row", record), NULL, err);
}

int request_jobs(struct connection *connection, const json_t *request, json_t **out_result,
                 struct error *err)
{
	int rc = jobs_list(connection->service->jobs, send_row, connection, err);
	return rc < 0 ? rc : give(json_object(), out_result, err);
}

int request_artifacts(struct connection *connection, const json_t *request, json_t **out_result,
                      struct error *err)
{
	struct catalog_entry job;
	int rc = find_job(connection, request, &job, err);
	if (rc == 0)
		rc = jobs_list_artifacts(connection->service->jobs, &job, send_row, connection,
		                         err);
	return rc < 0 ? rc : give(json_pack("{s:s}", "job_id", job.name), out_result, err);
}

int request_show(struct connection *connection, const json_t *request, json_t **out_result,
                 struct error *err)
{
	struct catalog_entry job;
	int rc = find_job(connection, request, &job, err);
	return rc < 0 ? rc : jobs_describe(connection->service->jobs, &job, out_result, err);
}

/* A reader that never reads mustn't keep the daemon from stopping. */
static int write_patiently(const struct service *service, int fd, const char *bytes, size_t size,
                           struct error *err)
{
	while (size > 0) {
		struct pollfd waits[] = { { fd, POLLOUT }, { service->closing_fd, POLLIN } };
		if (poll(waits, ARRAY_SIZE(waits), -1) > 0 && waits[1].revents)
			return error_say(err, ESHUTDOWN,
			                 "the daemon was stopped before the end of the file");
		ssize_t written = write(fd, bytes, size);
		if (written < 0 && errno != EAGAIN && errno != EINTR)
			return error_set(err, errno, "send the file");
		bytes += MAX(written, 0);
		size -= (size_t)MAX(written, 0);
	}
	return 0;
}

static int stream(struct connection *connection, struct handle *handle, struct error *err)
{
	int ends[2];
	AUTO_FREE char *block = malloc(STREAM_BLOCK);
	if (!block || pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	AUTO_CLOSE int reader = ends[0], writer = ends[1];
	fcntl(writer, F_SETFL, O_NONBLOCK);
	int rc = wire_send(&connection->wire, json_pack("{s:[s]}", "streams", "stdout"),
	                   &(struct wire_fds){ { reader }, 1 }, err);
	close_fd(&reader);

	for (uint64_t offset = 0; rc == 0; offset += STREAM_BLOCK) {
		int size = handle_read(handle, offset, block, STREAM_BLOCK, err);
		rc = size < 0 ? size
		              : write_patiently(connection->service, writer, block, (size_t)size,
		                                err);
		if (size < (int)STREAM_BLOCK)
			break;
	}
	return rc == -EPIPE ? 0 : rc; /* the reader had all that it wanted */
}

typedef int file_opener(struct jobs *, const struct catalog_entry *, const char *, struct handle **,
                        struct error *);

static int send_file(struct connection *connection, const json_t *request, const char *field,
                     file_opener *open_file, json_t **out_result, struct error *err)
{
	struct catalog_entry job;
	struct handle *handle = NULL;
	AUTO_FREE char *name = wire_to_bytes(json_object_get(request, field));
	int rc = name ? find_job(connection, request, &job, err) : error_malformed(err, field);
	if (rc == 0)
		rc = open_file(connection->service->jobs, &job, name, &handle, err);
	if (rc == 0)
		rc = stream(connection, handle, err);
	handle_close(handle);
	return rc < 0 ? rc : give(json_object(), out_result, err);
}

int request_cat(struct connection *connection, const json_t *request, json_t **out_result,
                struct error *err)
{
	return send_file(connection, request, "path", jobs_open_artifact, out_result, err);
}

int request_log(struct connection *connection, const json_t *request, json_t **out_result,
                struct error *err)
{
	return send_file(connection, request, "stream", jobs_open_log, out_result, err);
}
