#include "tools/mcp/file_ref.h"

#include <limits.h>
#include <string.h>

#include "fs/artifact/host_path.h"
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "tools/mcp/binding.h"

int file_ref_job_path(struct tool_call *call, struct buffer *out, struct error *err)
{
	AUTO_JSON json_t *sandbox = NULL;
	int rc = binding_query_sandbox(call, call->binding.token, json_object(), &sandbox, err);
	if (rc < 0)
		return rc;
	AUTO_FREE char *artifacts = wire_to_bytes(json_object_get(sandbox, "artifacts_path"));
	if (!artifacts || !path_resolve_lexically(out, artifacts) ||
	    !path_resolve_lexically(out, ".."))
		return error_oom(err);
	return 0;
}

/* Replaces a path that is the record's host_path with the artifact's path in the sandbox. */
static int resolve_host_path(void *context, const json_t *record, struct error *err)
{
	struct buffer *path = context;
	if (strcmp(json_get_text_or_empty(record, "host_path"), path->data) != 0)
		return 0;
	AUTO_BUFFER struct buffer exact = { 0 };
	const char *hex = json_get_text(record, "path_hex");
	const char *relative = hex ? text_unhex(&exact, hex) : json_get_text(record, "path");
	if (!relative || !path_resolve_lexically(path, ARTIFACTS_PATH) ||
	    !path_resolve_lexically(path, relative))
		return error_oom(err);
	return 0;
}

/* Turns the host's path of one of the job's files into the sandbox's. The job's directory has them
 * under `artifacts`, under `files` and, where a path can't be spelled, by their artifact ids. */
static int map_host_path(struct tool_call *call, struct file_ref *source, struct error *err)
{
	AUTO_BUFFER struct buffer job = { 0 };
	int rc = strstr(source->path.data, "/jobs/") ? file_ref_job_path(call, &job, err) : 0;
	if (rc < 0 || job.size == 0 || !path_within(source->path.data, job.data))
		return rc;
	const char *rest = source->path.data + job.size;
	if (strcmp(rest, "/logs/stdout") == 0)
		source->log = "stdout";
	else if (strcmp(rest, "/logs/stderr") == 0)
		source->log = "stderr";
	if (text_starts(rest, "/art_"))
		return tool_call_request(
			call, binding_request(call, "artifacts", json_object()),
			&(struct reply_handlers){ resolve_host_path, .context = &source->path },
			NULL, err);
	if (!path_within(rest, ARTIFACTS_PATH) && !path_within(rest, "/" VIEW_NAME))
		return 0;
	size_t prefix = (size_t)(strchrnul(rest + 1, '/') - source->path.data);
	if (!buffer_splice(&source->path, 0, prefix, ARTIFACTS_PATH, strlen(ARTIFACTS_PATH)))
		return error_oom(err);
	return 0;
}

int file_ref_resolve(struct tool_call *call, const char *path, struct file_ref *source,
                     struct error *err)
{
	if (path && strlen(path) >= PATH_MAX)
		return error_msg(err, ENAMETOOLONG, "a path may have %d bytes", PATH_MAX - 1);
	if (path && path[0] == '~' && strchr("/", path[1]))
		return error_msg(err, EINVAL,
		                 "'~' means nothing outside a command: give a path relative "
		                 "to " ARTIFACTS_PATH);
	if (!path_resolve_lexically(&source->path, ARTIFACTS_PATH) ||
	    !path_resolve_lexically(&source->path, path ?: "."))
		return error_oom(err);
	const char *artifacts_dir = call->binding.artifacts_dir;
	int rc = map_host_path(call, source, err);
	path_map_to_artifacts(&source->path, *artifacts_dir ? artifacts_dir : NULL);
	if (path_within(source->path.data, ARTIFACTS_PATH))
		source->artifact_path = source->path.size > strlen(ARTIFACTS_PATH)
		                                ? source->path.data + strlen(ARTIFACTS_PATH "/")
		                                : ".";
	return rc;
}

void file_ref_free(struct file_ref *source)
{
	buffer_free(&source->path);
}

/* Needs no check for cancellation, which ends the daemon's request and so closes the pipe. */
int byte_consumer_drain_pipe(int pipe, struct byte_consumer consumer, struct error *err)
{
	char block[64 * KIB];
	int rc = 1;
	for (ssize_t got; rc > 0 && (got = read(pipe, block, sizeof(block))) != 0;)
		rc = got < 0 ? error_set(err, errno, "read from the daemon")
		             : consumer.consume(consumer.context, block, (size_t)got, err);
	return MIN(rc, 0);
}

struct file_ref_reader {
	struct byte_consumer consumer;
	bool has_begun;
};

static int read_stream(void *context, int pipes[3], struct error *err)
{
	struct file_ref_reader *reader = context;
	reader->has_begun = true;
	int pipe = pipes[STDOUT_FILENO] >= 0 ? pipes[STDOUT_FILENO] : pipes[STDERR_FILENO];
	return byte_consumer_drain_pipe(pipe, reader->consumer, err);
}

static json_t *read_request(const struct tool_call *call, const char *op, const char *key,
                            const char *value, uint64_t offset)
{
	return binding_request(
		call, op,
		json_pack("{s:o, s:I}", key, wire_from_bytes(value), "offset", (json_int_t)offset));
}

int file_ref_read(struct tool_call *call, const struct file_ref *source, uint64_t offset,
                  struct byte_consumer consumer, struct error *err)
{
	struct file_ref_reader reader = { consumer };
	struct reply_handlers handlers = { .streams = read_stream, .context = &reader };
	if (source->log)
		return tool_call_request(call,
		                         read_request(call, "log", "stream", source->log, offset),
		                         &handlers, NULL, err);
	int rc = tool_call_request(call,
	                           read_request(call, "fetch", "path", source->path.data, offset),
	                           &handlers, NULL, err);
	if ((rc == -ESRCH || rc == -EBUSY) && source->artifact_path && !reader.has_begun)
		rc = tool_call_request(call,
		                       read_request(call, "cat", "path", source->path.data, offset),
		                       &handlers, NULL, err);
	return rc;
}

struct file_ref_buffer {
	struct buffer *out;
	size_t max_size;
};

static int append_bytes(void *context, const char *bytes, size_t size, struct error *err)
{
	struct file_ref_buffer *load = context;
	if (!buffer_append(load->out, bytes, size))
		return error_oom(err);
	return load->out->size <= load->max_size;
}

int file_ref_load(struct tool_call *call, const struct file_ref *source, size_t max_size,
                  struct buffer *out, struct error *err)
{
	return file_ref_read(
		call, source, 0,
		(struct byte_consumer){ append_bytes, &(struct file_ref_buffer){ out, max_size } },
		err);
}
