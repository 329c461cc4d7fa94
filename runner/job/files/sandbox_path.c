#include "runner/job/files/sandbox_path.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/job/files/fileops_call.h"
#include "runner/job/internal.h"
#include "runner/sandbox/common/protocol.h"

#define AUTO_ERRAND CLEANUP(errand_end)

struct outflow {
	struct errand errand;
	int pipe;
};

struct watch {
	struct wire clerk;
	size_t top_size; /* of its directory's path, with a slash */
};

static void facts_free(struct file_facts *file)
{
	free((char *)file->path);
	free((char *)file->target);
}

static struct file_facts read_facts(const json_t *entry)
{
	return (struct file_facts){
		.path = wire_to_bytes(json_object_get(entry, "path")),
		.mode = (mode_t)integer_at(entry, "mode"),
		.size = (uint64_t)integer_at(entry, "size"),
		.modified = integer_at(entry, "modified"),
		.is_own = flag_at(entry, "is_own"),
		.is_own_group = flag_at(entry, "is_own_group"),
		.target = wire_to_bytes(json_object_get(entry, "target")),
		.tags = json_object_get(entry, "tags"),
	};
}

static int give_entries(const json_t *answer, struct facts_taker taker, struct error *err)
{
	const json_t *entries = json_object_get(answer, "entries");
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < json_array_size(entries); i++) {
		CLEANUP(facts_free) struct file_facts file = read_facts(json_array_get(entries, i));
		rc = file.path ? taker.take(taker.context, &file, err) : error_oom(err);
	}
	return rc;
}

/* Consumes the request, and adds the path to it. */
static int begin(struct errand *errand, const struct spot *spot, json_t *consumed,
                 json_t **out_answer, struct error *err)
{
	AUTO_JSON json_t *request = consumed;
	int rc = errand_begin(errand, spot->jobs, spot->job, spot->patience, err);
	errand_let_go(errand);
	if (rc == 0 && json_object_set_new(request, "path", wire_from_bytes(spot->path)) < 0)
		rc = error_oom(err);
	return rc ?: errand_ask(errand, TAKE(request), NULL, out_answer, err);
}

static int conclude(struct errand *errand, const char *verb, const char *path, int rc,
                    struct error *err)
{
	rc = errand_conclude(errand, rc, err);
	return rc < 0 ? error_wrap(err, rc, "%s '%.300s'", verb, path) : 0;
}

static int run(const struct spot *spot, const char *verb, json_t *request, struct facts_taker taker,
               struct error *err)
{
	AUTO_ERRAND struct errand errand = { 0 };
	AUTO_JSON json_t *answer = NULL;
	int rc = begin(&errand, spot, request, &answer, err) ?: give_entries(answer, taker, err);
	while (rc == 0 && flag_at(answer, "more")) {
		json_decref(TAKE(answer));
		rc = errand_hear(&errand, &answer, err) ?: give_entries(answer, taker, err);
	}
	return conclude(&errand, verb, spot->path, rc, err);
}

int spot_stat(const struct spot *spot, struct facts_taker taker, struct error *err)
{
	return run(spot, "look at", json_pack("{s:s}", "op", "stat"), taker, err);
}

int spot_list(const struct spot *spot, uint32_t depth, struct facts_taker taker, struct error *err)
{
	return run(spot, "list", json_pack("{s:s, s:I}", "op", "list", "depth", (json_int_t)depth),
	           taker, err);
}

int spot_make_directory(const struct spot *spot, struct facts_taker taker, struct error *err)
{
	return run(spot, "make the directory", json_pack("{s:s}", "op", "mkdir"), taker, err);
}

int spot_move(const struct spot *spot, const char *to, struct facts_taker taker, struct error *err)
{
	return run(spot, "move", json_pack("{s:s, s:o}", "op", "move", "to", wire_from_bytes(to)),
	           taker, err);
}

int spot_remove(const struct spot *spot, struct error *err)
{
	AUTO_ERRAND struct errand errand = { 0 };
	int rc = begin(&errand, spot, json_pack("{s:s}", "op", "remove"), NULL, err);
	return conclude(&errand, "remove", spot->path, rc, err);
}

int outflow_open(const struct spot *spot, struct outflow **out_outflow, uint64_t *out_size,
                 struct error *err)
{
	struct outflow *outflow = malloc(sizeof(*outflow));
	if (!outflow)
		return error_oom(err);
	*outflow = (struct outflow){ .pipe = -1 };
	AUTO_JSON json_t *answer = NULL;
	int rc = begin(&outflow->errand, spot, json_pack("{s:s}", "op", "open"), &answer, err);
	rc = conclude(&outflow->errand, "read", spot->path, rc, err);
	if (rc < 0) {
		outflow_close(outflow);
		return rc;
	}
	*out_size = (uint64_t)integer_at(answer, "size");
	*out_outflow = outflow;
	return 0;
}

int outflow_choose(struct outflow *outflow, uint64_t start, uint64_t end, struct error *err)
{
	AUTO_CLOSE int theirs = errand_pipe(STDIN_FILENO, &outflow->pipe, err);
	if (theirs < 0)
		return theirs;
	json_t *request = json_pack("{s:s, s:I, s:I}", "op", "send", "start", (json_int_t)start,
	                            "end", (json_int_t)end);
	int rc = wire_send(&outflow->errand.clerk, request, &(struct wire_fds){ { theirs }, 1 },
	                   err);
	return errand_conclude(&outflow->errand, rc, err);
}

ssize_t outflow_read(struct outflow *outflow, void *bytes, size_t size, struct error *err)
{
	struct errand *errand = &outflow->errand;
	int rc = 0;
	ssize_t got = 0;
	while (rc == 0 && (got = read(outflow->pipe, bytes, size)) < 0)
		rc = errand_await(errand, outflow->pipe, POLLIN, clock_steady() + CLERK_PATIENCE,
		                  err);
	return got > 0 ? got : errand_conclude(errand, rc ?: errand_hear(errand, NULL, err), err);
}

void outflow_close(struct outflow *outflow)
{
	if (!outflow)
		return;
	errand_end(&outflow->errand);
	close_fd(&outflow->pipe);
	free(outflow);
}

int watch_open(const struct spot *spot, struct watch_order order, struct watch **out_watch,
               struct error *err)
{
	AUTO_FREE struct watch *watch = malloc(sizeof(*watch));
	if (!watch)
		return error_oom(err);
	AUTO_ERRAND struct errand errand = { 0 };
	json_t *request = json_pack("{s:s, s:b, s:b}", "op", "watch", "recursive",
	                            order.is_recursive, "with_entries", order.with_facts);
	int rc = conclude(&errand, "watch", spot->path, begin(&errand, spot, request, NULL, err),
	                  err);
	if (rc < 0)
		return rc;
	*watch = (struct watch){ errand.clerk, strlen(spot->path) + (spot->path[1] != '\0') };
	errand.clerk = (struct wire){ -1 };
	*out_watch = TAKE(watch);
	return 0;
}

int watch_take(struct watch *watch, struct change_taker taker, struct error *err)
{
	AUTO_JSON json_t *news = NULL;
	int rc = wire_receive(&watch->clerk, 0, &news, NULL, err);
	if (rc == -ETIMEDOUT)
		return 0;
	rc = rc ?: message_to_error(news, err);
	if (rc < 0)
		return rc == -ECONNRESET ? error_clerk_lost(err) : rc;
	AUTO_FREE char *path = wire_to_bytes(json_object_get(news, "path"));
	if (!path)
		return error_oom(err);
	CLEANUP(facts_free) struct file_facts file = read_facts(json_object_get(news, "entry"));
	return taker.take(taker.context, path + strnlen(path, watch->top_size),
	                  (enum file_event)integer_at(news, "change"), file.path ? &file : NULL,
	                  err)
	               ?: 1;
}

int watch_fd(const struct watch *watch)
{
	return watch->clerk.fd;
}

void watch_close(struct watch *watch)
{
	if (!watch)
		return;
	close_fd(&watch->clerk.fd);
	wire_free(&watch->clerk);
	free(watch);
}
