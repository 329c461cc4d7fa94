#include "tools/mcp/file_ref.h"

#include <limits.h>
#include <string.h>

#include "fs/artifact/host_path.h"
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "tools/mcp/binding.h"

int source_job_path(struct call *call, struct buffer *out, struct error *err)
{
	AUTO_JSON json_t *sandbox = NULL;
	int rc = sandbox_ask(call, call->binding.token, json_object(), &sandbox, err);
	AUTO_FREE char *artifacts = wire_to_bytes(json_object_get(sandbox, "artifacts_path"));
	return rc < 0 || (artifacts && path_walk(out, artifacts) && path_walk(out, ".."))
	               ? rc
	               : error_oom(err);
}

/* Replaces a path that is the record's host_path with the artifact's path in the sandbox. */
static int resolve_host_path(void *context, const json_t *record, struct error *err)
{
	struct buffer *path = context;
	if (strcmp(text_or_empty(record, "host_path"), path->data) != 0)
		return 0;
	AUTO_BUFFER struct buffer exact = { 0 };
	const char *hex = text_at(record, "path_hex");
	const char *own = hex ? text_unhex(&exact, hex) : text_at(record, "path");
	return own && path_walk(path, ARTIFACTS_PATH) && path_walk(path, own) ? 0 : error_oom(err);
}

/* Turns the host's path of one of the job's files into the sandbox's. The job's directory has them
 * under `artifacts`, under `files` and, where a path can't be spelled, by their artifact ids. */
static int leave_host(struct call *call, struct source *source, struct error *err)
{
	AUTO_BUFFER struct buffer job = { 0 };
	int rc = strstr(source->path.data, "/jobs/") ? source_job_path(call, &job, err) : 0;
	if (rc < 0 || job.size == 0 || !path_within(source->path.data, job.data))
		return rc;
	const char *rest = source->path.data + job.size;
	source->log = strcmp(rest, "/logs/stdout") == 0   ? "stdout"
	              : strcmp(rest, "/logs/stderr") == 0 ? "stderr"
	                                                  : NULL;
	if (text_starts(rest, "/art_"))
		return call_ask(call, binding_request(call, "artifacts", json_object()),
		                &(struct receiver){ resolve_host_path, .context = &source->path },
		                NULL, err);
	if (!path_within(rest, ARTIFACTS_PATH) && !path_within(rest, "/" VIEW_NAME))
		return 0;
	size_t prefix = (size_t)(strchrnul(rest + 1, '/') - source->path.data);
	return buffer_splice(&source->path, 0, prefix, ARTIFACTS_PATH, strlen(ARTIFACTS_PATH))
	               ? 0
	               : error_oom(err);
}

int source_find(struct call *call, const char *path, struct source *source, struct error *err)
{
	if (path && strlen(path) >= PATH_MAX)
		return error_say(err, ENAMETOOLONG, "a path may have %d bytes", PATH_MAX - 1);
	if (path && path[0] == '~' && strchr("/", path[1]))
		return error_say(err, EINVAL,
		                 "'~' means nothing outside a command: give a path relative "
		                 "to " ARTIFACTS_PATH);
	if (!path_walk(&source->path, ARTIFACTS_PATH) || !path_walk(&source->path, path ?: "."))
		return error_oom(err);
	int rc = leave_host(call, source, err);
	if (path_within(source->path.data, ARTIFACTS_PATH))
		source->kept = source->path.size > strlen(ARTIFACTS_PATH)
		                       ? source->path.data + strlen(ARTIFACTS_PATH "/")
		                       : ".";
	return rc;
}

void source_free(struct source *source)
{
	buffer_free(&source->path);
}

/* A cancel ends the daemon's request, and with that the pipe. */
int pipe_drain(int pipe, struct taker taker, struct error *err)
{
	char block[64 * KIB];
	int rc = 1;
	for (ssize_t got; rc > 0 && (got = read(pipe, block, sizeof(block))) != 0;)
		rc = got < 0 ? error_set(err, errno, "read from the daemon")
		             : taker.take(taker.context, block, (size_t)got, err);
	return MIN(rc, 0);
}

struct reader {
	struct taker taker;
	bool has_begun;
};

static int take_stream(void *context, int pipes[3], struct error *err)
{
	struct reader *reader = context;
	reader->has_begun = true;
	return pipe_drain(pipes[STDOUT_FILENO] >= 0 ? pipes[STDOUT_FILENO] : pipes[STDERR_FILENO],
	                  reader->taker, err);
}

static json_t *request_for(const struct call *call, const char *op, const char *key,
                           const char *value, uint64_t offset)
{
	return binding_request(
		call, op,
		json_pack("{s:o, s:I}", key, wire_from_bytes(value), "offset", (json_int_t)offset));
}

int source_read(struct call *call, const struct source *source, uint64_t offset, struct taker taker,
                struct error *err)
{
	struct reader reader = { taker };
	struct receiver receiver = { .streams = take_stream, .context = &reader };
	if (source->log)
		return call_ask(call, request_for(call, "log", "stream", source->log, offset),
		                &receiver, NULL, err);
	int rc = call_ask(call, request_for(call, "fetch", "path", source->path.data, offset),
	                  &receiver, NULL, err);
	if ((rc == -ESRCH || rc == -EBUSY) && source->kept && !reader.has_begun)
		rc = call_ask(call, request_for(call, "cat", "path", source->path.data, offset),
		              &receiver, NULL, err);
	return rc;
}

struct load {
	struct buffer *out;
	size_t most;
};

static int keep_bytes(void *context, const char *bytes, size_t size, struct error *err)
{
	struct load *load = context;
	return buffer_append(load->out, bytes, size) ? load->out->size <= load->most
	                                             : error_oom(err);
}

int source_load(struct call *call, const struct source *source, size_t most, struct buffer *out,
                struct error *err)
{
	return source_read(call, source, 0,
	                   (struct taker){ keep_bytes, &(struct load){ out, most } }, err);
}
