#include "runner/job/files/sandbox_path.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/job/context.h"
#include "runner/job/files/fileops_call.h"
#include "runner/job/records/internal.h"
#include "runner/sandbox/common/protocol.h"

#define AUTO_ERRAND CLEANUP(fileops_call_end)

struct file_reader {
	struct fileops_call fileops_call;
	int pipe;
};

struct file_watch {
	struct wire fileops_wire;
	size_t top_size; /* of its directory's path, with a slash */
};

static void facts_free(struct file_stat *file)
{
	free((char *)file->path);
	free((char *)file->target);
}

static struct file_stat read_facts(const json_t *entry)
{
	return (struct file_stat){
		.path = wire_to_bytes(json_object_get(entry, "path")),
		.mode = (mode_t)json_get_integer(entry, "mode"),
		.size = (uint64_t)json_get_integer(entry, "size"),
		.modified = json_get_integer(entry, "modified"),
		.is_own = json_get_flag(entry, "is_own"),
		.is_own_group = json_get_flag(entry, "is_own_group"),
		.target = wire_to_bytes(json_object_get(entry, "target")),
		.xattrs = json_object_get(entry, "tags"),
	};
}

static int give_entries(const json_t *answer, struct file_stat_visitor visitor, struct error *err)
{
	const json_t *entries = json_object_get(answer, "entries");
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < json_array_size(entries); i++) {
		CLEANUP(facts_free) struct file_stat file = read_facts(json_array_get(entries, i));
		rc = file.path ? visitor.visit(visitor.context, &file, err) : error_oom(err);
	}
	return rc;
}

/* Consumes the request, and adds the path to it. */
static int begin(struct fileops_call *fileops_call, const struct sandbox_path *sandbox_path,
                 json_t *resource_usage, json_t **out_answer, struct error *err)
{
	AUTO_JSON json_t *request = resource_usage;
	int rc = fileops_call_begin(fileops_call, sandbox_path->jobs, sandbox_path->job,
	                            sandbox_path->waiter, err);
	fileops_call_unlock_sandbox(fileops_call);
	if (rc == 0 &&
	    json_object_set_new(request, "path", wire_from_bytes(sandbox_path->path)) < 0)
		rc = error_oom(err);
	return rc ?: fileops_call_request(fileops_call, TAKE(request), NULL, out_answer, err);
}

static int conclude(struct fileops_call *fileops_call, const char *verb, const char *path, int rc,
                    struct error *err)
{
	rc = fileops_call_finish(fileops_call, rc, err);
	return rc < 0 ? error_wrap(err, rc, "%s '%.300s'", verb, path) : 0;
}

static int run(const struct sandbox_path *sandbox_path, const char *verb, json_t *request,
               struct file_stat_visitor visitor, struct error *err)
{
	AUTO_ERRAND struct fileops_call fileops_call = { 0 };
	AUTO_JSON json_t *answer = NULL;
	int rc = begin(&fileops_call, sandbox_path, request, &answer, err)
	                 ?: give_entries(answer, visitor, err);
	while (rc == 0 && json_get_flag(answer, "more")) {
		json_decref(TAKE(answer));
		rc = fileops_call_receive(&fileops_call, &answer, err)
		             ?: give_entries(answer, visitor, err);
	}
	return conclude(&fileops_call, verb, sandbox_path->path, rc, err);
}

int sandbox_path_stat(const struct sandbox_path *sandbox_path, struct file_stat_visitor visitor,
                      struct error *err)
{
	return run(sandbox_path, "look at", json_pack("{s:s}", "op", "stat"), visitor, err);
}

int sandbox_path_list(const struct sandbox_path *sandbox_path, uint32_t depth,
                      struct file_stat_visitor visitor, struct error *err)
{
	return run(sandbox_path, "list",
	           json_pack("{s:s, s:I}", "op", "list", "depth", (json_int_t)depth), visitor, err);
}

int sandbox_path_mkdir(const struct sandbox_path *sandbox_path, struct file_stat_visitor visitor,
                       struct error *err)
{
	return run(sandbox_path, "make the directory", json_pack("{s:s}", "op", "mkdir"), visitor,
	           err);
}

int sandbox_path_move(const struct sandbox_path *sandbox_path, const char *to,
                      struct file_stat_visitor visitor, struct error *err)
{
	return run(sandbox_path, "move",
	           json_pack("{s:s, s:o}", "op", "move", "to", wire_from_bytes(to)), visitor, err);
}

int sandbox_path_remove(const struct sandbox_path *sandbox_path, struct error *err)
{
	AUTO_ERRAND struct fileops_call fileops_call = { 0 };
	int rc = begin(&fileops_call, sandbox_path, json_pack("{s:s}", "op", "remove"), NULL, err);
	return conclude(&fileops_call, "remove", sandbox_path->path, rc, err);
}

int file_reader_open(const struct sandbox_path *sandbox_path, struct file_reader **out_reader,
                     uint64_t *out_size, struct error *err)
{
	struct file_reader *file_reader = malloc(sizeof(*file_reader));
	if (!file_reader)
		return error_oom(err);
	*file_reader = (struct file_reader){ .pipe = -1 };
	AUTO_JSON json_t *answer = NULL;
	int rc = begin(&file_reader->fileops_call, sandbox_path, json_pack("{s:s}", "op", "open"),
	               &answer, err);
	rc = conclude(&file_reader->fileops_call, "read", sandbox_path->path, rc, err);
	if (rc < 0) {
		file_reader_close(file_reader);
		return rc;
	}
	*out_size = (uint64_t)json_get_integer(answer, "size");
	*out_reader = file_reader;
	return 0;
}

int file_reader_set_range(struct file_reader *file_reader, uint64_t start, uint64_t end,
                          struct error *err)
{
	AUTO_CLOSE int theirs = fileops_call_pipe(STDIN_FILENO, &file_reader->pipe, err);
	if (theirs < 0)
		return theirs;
	json_t *request = json_pack("{s:s, s:I, s:I}", "op", "send", "start", (json_int_t)start,
	                            "end", (json_int_t)end);
	int rc = wire_send(&file_reader->fileops_call.fileops_wire, request,
	                   &(struct wire_fds){ { theirs }, 1 }, err);
	return fileops_call_finish(&file_reader->fileops_call, rc, err);
}

ssize_t file_reader_read(struct file_reader *file_reader, void *bytes, size_t size,
                         struct error *err)
{
	struct fileops_call *fileops_call = &file_reader->fileops_call;
	int rc = 0;
	ssize_t got = 0;
	while (rc == 0 && (got = read(file_reader->pipe, bytes, size)) < 0)
		rc = fileops_call_poll(fileops_call, file_reader->pipe, POLLIN,
		                       clock_steady() + FILEOPS_TIMEOUT, err);
	return got > 0 ? got
	               : fileops_call_finish(fileops_call,
	                                     rc ?: fileops_call_receive(fileops_call, NULL, err),
	                                     err);
}

void file_reader_close(struct file_reader *file_reader)
{
	if (!file_reader)
		return;
	fileops_call_end(&file_reader->fileops_call);
	close_fd(&file_reader->pipe);
	free(file_reader);
}

int file_watch_open(const struct sandbox_path *sandbox_path, struct file_watch_params order,
                    struct file_watch **out_watch, struct error *err)
{
	AUTO_FREE struct file_watch *watch = malloc(sizeof(*watch));
	if (!watch)
		return error_oom(err);
	AUTO_ERRAND struct fileops_call fileops_call = { 0 };
	json_t *request = json_pack("{s:s, s:b, s:b}", "op", "watch", "recursive",
	                            order.is_recursive, "with_entries", order.with_stat);
	int rc = conclude(&fileops_call, "watch", sandbox_path->path,
	                  begin(&fileops_call, sandbox_path, request, NULL, err), err);
	if (rc < 0)
		return rc;
	*watch =
		(struct file_watch){ fileops_call.fileops_wire,
		                     strlen(sandbox_path->path) + (sandbox_path->path[1] != '\0') };
	fileops_call.fileops_wire = (struct wire){ -1 };
	*out_watch = TAKE(watch);
	return 0;
}

int file_watch_next(struct file_watch *watch, struct file_event_visitor visitor, struct error *err)
{
	AUTO_JSON json_t *news = NULL;
	int rc = wire_receive(&watch->fileops_wire, 0, &news, NULL, err);
	if (rc == -ETIMEDOUT)
		return 0;
	rc = rc ?: message_to_error(news, err);
	if (rc < 0)
		return rc == -ECONNRESET ? fileops_call_lost_error(err) : rc;
	AUTO_FREE char *path = wire_to_bytes(json_object_get(news, "path"));
	if (!path)
		return error_oom(err);
	CLEANUP(facts_free) struct file_stat file = read_facts(json_object_get(news, "entry"));
	return visitor.visit(visitor.context, path + strnlen(path, watch->top_size),
	                     (enum file_event)json_get_integer(news, "change"),
	                     file.path ? &file : NULL, err)
	               ?: 1;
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
