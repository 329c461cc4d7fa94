/* sandbox_path.c - reads, lists, moves and watches a sandbox's files through a fileops process. */
#include "runner/job/files/sandbox_path.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/job/files/fileops_call.h"
#include "runner/sandbox/common/protocol.h"

#define AUTO_FILEOPS_CALL CLEANUP(fileops_call_end)

struct file_reader {
	struct fileops_call call;
	int pipe;
};

struct file_watch {
	struct wire fileops_wire;
	size_t prefix_size; /* the length of the watched directory's path, with a slash */
};

static void file_stat_free(struct file_stat *file)
{
	free((char *)file->path);
	free((char *)file->target);
}

static struct file_stat parse_file_stat(const json_t *entry)
{
	return (struct file_stat){
		.path = wire_to_bytes(json_object_get(entry, "path")),
		.mode = (mode_t)json_get_integer(entry, "mode"),
		.size = (uint64_t)json_get_integer(entry, "size"),
		.modified = json_get_integer(entry, "modified"),
		.owner = json_get_text(entry, "owner"),
		.group = json_get_text(entry, "group"),
		.target = wire_to_bytes(json_object_get(entry, "target")),
		.xattrs = json_object_get(entry, "tags"),
	};
}

static int visit_entries(const json_t *answer, struct file_stat_visitor visitor, struct error *err)
{
	const json_t *entries = json_object_get(answer, "entries");
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < json_array_size(entries); i++) {
		CLEANUP(file_stat_free)
		struct file_stat file = parse_file_stat(json_array_get(entries, i));
		rc = file.path ? visitor.visit(visitor.context, &file, err) : error_oom(err);
	}
	return rc;
}

/* Consumes the request, and adds the path to it. */
static int begin_request(struct fileops_call *call, const struct sandbox_path *sandbox_path,
                         json_t *owned_request, json_t **out_answer, struct error *err)
{
	AUTO_JSON json_t *request = owned_request;
	int rc = fileops_call_begin(call, sandbox_path->jobs, sandbox_path->job, sandbox_path->user,
	                            sandbox_path->waiter, err);
	fileops_call_unlock_sandbox(call);
	if (rc == 0 &&
	    json_object_set_new(request, "path", wire_from_bytes(sandbox_path->path)) < 0)
		rc = error_oom(err);
	return rc ?: fileops_call_request(call, TAKE(request), NULL, out_answer, err);
}

static int finish_request(struct fileops_call *call, const char *verb, const char *path, int rc,
                          struct error *err)
{
	rc = fileops_call_finish(call, rc, err);
	return rc < 0 ? error_wrap(err, rc, "%s '%.300s'", verb, path) : 0;
}

static int run_request(const struct sandbox_path *sandbox_path, const char *verb, json_t *request,
                       struct file_stat_visitor visitor, struct error *err)
{
	AUTO_FILEOPS_CALL struct fileops_call call = { 0 };
	AUTO_JSON json_t *answer = NULL;
	int rc = begin_request(&call, sandbox_path, request, &answer, err)
	                 ?: visit_entries(answer, visitor, err);
	while (rc == 0 && json_get_flag(answer, "more")) {
		json_decref(TAKE(answer));
		rc = fileops_call_receive(&call, &answer, err)
		             ?: visit_entries(answer, visitor, err);
	}
	return finish_request(&call, verb, sandbox_path->path, rc, err);
}

int sandbox_path_stat(const struct sandbox_path *sandbox_path, struct file_stat_visitor visitor,
                      struct error *err)
{
	return run_request(sandbox_path, "look at", json_pack("{s:s}", "op", "stat"), visitor, err);
}

int sandbox_path_list(const struct sandbox_path *sandbox_path, uint32_t depth,
                      struct file_stat_visitor visitor, struct error *err)
{
	return run_request(sandbox_path, "list",
	                   json_pack("{s:s, s:I}", "op", "list", "depth", (json_int_t)depth),
	                   visitor, err);
}

int sandbox_path_mkdir(const struct sandbox_path *sandbox_path, struct file_stat_visitor visitor,
                       struct error *err)
{
	return run_request(sandbox_path, "make the directory", json_pack("{s:s}", "op", "mkdir"),
	                   visitor, err);
}

int sandbox_path_move(const struct sandbox_path *sandbox_path, const char *to,
                      struct file_stat_visitor visitor, struct error *err)
{
	return run_request(sandbox_path, "move",
	                   json_pack("{s:s, s:o}", "op", "move", "to", wire_from_bytes(to)),
	                   visitor, err);
}

int sandbox_path_remove(const struct sandbox_path *sandbox_path, struct error *err)
{
	AUTO_FILEOPS_CALL struct fileops_call call = { 0 };
	int rc = begin_request(&call, sandbox_path, json_pack("{s:s}", "op", "remove"), NULL, err);
	return finish_request(&call, "remove", sandbox_path->path, rc, err);
}

int file_reader_open(const struct sandbox_path *sandbox_path, struct file_reader **out_reader,
                     uint64_t *out_size, struct error *err)
{
	struct file_reader *reader = malloc(sizeof(*reader));
	if (!reader)
		return error_oom(err);
	*reader = (struct file_reader){ .pipe = -1 };
	AUTO_JSON json_t *answer = NULL;
	int rc = begin_request(&reader->call, sandbox_path, json_pack("{s:s}", "op", "open"),
	                       &answer, err);
	rc = finish_request(&reader->call, "read", sandbox_path->path, rc, err);
	if (rc < 0) {
		file_reader_close(reader);
		return rc;
	}
	*out_size = (uint64_t)json_get_integer(answer, "size");
	*out_reader = reader;
	return 0;
}

int file_reader_set_range(struct file_reader *reader, uint64_t start, uint64_t end,
                          struct error *err)
{
	AUTO_CLOSE int fileops_end = fileops_call_pipe(STDIN_FILENO, &reader->pipe, err);
	if (fileops_end < 0)
		return fileops_end;
	json_t *request = json_pack("{s:s, s:I, s:I}", "op", "send", "start", (json_int_t)start,
	                            "end", (json_int_t)end);
	int rc = wire_send(&reader->call.fileops_wire, request,
	                   &(struct wire_fds){ { fileops_end }, 1 }, err);
	return fileops_call_finish(&reader->call, rc, err);
}

ssize_t file_reader_read(struct file_reader *reader, void *bytes, size_t size, struct error *err)
{
	struct fileops_call *call = &reader->call;
	int rc = 0;
	ssize_t got = 0;
	while (rc == 0 && (got = read(reader->pipe, bytes, size)) < 0)
		rc = fileops_call_poll(call, reader->pipe, POLLIN, clock_steady() + FILEOPS_TIMEOUT,
		                       err);
	if (got > 0)
		return got;
	return fileops_call_finish(call, rc ?: fileops_call_receive(call, NULL, err), err);
}

void file_reader_close(struct file_reader *reader)
{
	if (!reader)
		return;
	fileops_call_end(&reader->call);
	close_fd(&reader->pipe);
	free(reader);
}

int file_watch_open(const struct sandbox_path *sandbox_path, struct file_watch_params params,
                    struct file_watch **out_watch, struct error *err)
{
	AUTO_FREE struct file_watch *watch = malloc(sizeof(*watch));
	if (!watch)
		return error_oom(err);
	AUTO_FILEOPS_CALL struct fileops_call call = { 0 };
	json_t *request = json_pack("{s:s, s:b, s:b}", "op", "watch", "recursive",
	                            params.is_recursive, "with_entries", params.with_stat);
	int rc = finish_request(&call, "watch", sandbox_path->path,
	                        begin_request(&call, sandbox_path, request, NULL, err), err);
	if (rc < 0)
		return rc;
	*watch = (struct file_watch){ call.fileops_wire, strlen(sandbox_path->path) +
		                                                 (sandbox_path->path[1] != '\0') };
	call.fileops_wire = (struct wire){ -1 };
	*out_watch = TAKE(watch);
	return 0;
}

int file_watch_next(struct file_watch *watch, struct file_event_visitor visitor, struct error *err)
{
	AUTO_JSON json_t *message = NULL;
	int rc = wire_receive(&watch->fileops_wire, 0, &message, NULL, err);
	if (rc == -ETIMEDOUT)
		return 0;
	rc = rc ?: message_to_error(message, err);
	if (rc < 0)
		return rc == -ECONNRESET ? fileops_call_lost_error(err) : rc;
	AUTO_FREE char *path = wire_to_bytes(json_object_get(message, "path"));
	if (!path)
		return error_oom(err);
	CLEANUP(file_stat_free)
	struct file_stat file = parse_file_stat(json_object_get(message, "entry"));
	rc = visitor.visit(visitor.context, path + strnlen(path, watch->prefix_size),
	                   (enum file_event)json_get_integer(message, "change"),
	                   file.path ? &file : NULL, err);
	return rc ?: 1;
}

int file_watch_fd(const struct file_watch *watch)
{
	return watch->fileops_wire.fd;
}

void file_watch_close(struct file_watch *watch)
{
	if (!watch)
		return;
	close_fd(&watch->fileops_wire.fd);
	wire_free(&watch->fileops_wire);
	free(watch);
}
