/* The requests about a file of a sandbox that runs, by its path in it. */
#include <fcntl.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/job/files/sandbox_path.h"
#include "runner/job/files/upload.h"
#include "runner/api/control/reply_stream.h"

struct place {
	struct catalog_entry job;
	struct spot spot;
	char *block; /* FEED_BLOCK bytes */
};

#define AUTO_PLACE CLEANUP(place_free)

static void place_free(struct place *place)
{
	free((char *)place->spot.path);
	free(place->block);
}

static int find_place(struct connection *connection, const json_t *request, struct place *place,
                      struct error *err)
{
	place->spot = (struct spot){ connection->service->jobs, &place->job,
		                     wire_to_bytes(json_object_get(request, "path")),
		                     connection_patience(connection) };
	place->block = malloc(FEED_BLOCK);
	if (!place->spot.path || place->spot.path[0] != '/')
		return error_malformed(err, "path");
	return place->block ? request_find_job(connection, request, &place->job, err)
	                    : error_oom(err);
}

/* Gives our end. */
static int open_input(struct connection *connection, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	fcntl(ours, F_SETFL, O_NONBLOCK);
	return wire_send(&connection->wire, json_pack("{s:[s]}", "streams", "stdin"),
	                 &(struct wire_fds){ { theirs }, 1 }, err)
	               ?: take_fd(&ours);
}

static int pass_in(struct connection *connection, struct place *place, struct upload *upload,
                   uint64_t size, struct error *err)
{
	const struct patience *patience = &place->spot.patience;
	AUTO_CLOSE int input = open_input(connection, err);
	int rc = input;
	while (rc >= 0 && size > 0) {
		ssize_t got = read(input, place->block, MIN(size, FEED_BLOCK));
		if (got == 0)
			return error_say(err, EPIPE, "the client sent only a part of the file");
		rc = got < 0 ? patience->await(patience->context, &(struct pollfd){ input, POLLIN },
		                               1, NEVER, err)
		             : upload_write(upload, place->block, (size_t)got, err);
		size -= (uint64_t)MAX(got, 0);
	}
	return MIN(rc, 0);
}

int request_put(struct connection *connection, const json_t *request, json_t **out_result,
                struct error *err)
{
	AUTO_PLACE struct place place = { 0 };
	int rc = find_place(connection, request, &place, err);
	struct upload_order order = { place.spot.path, count_at(request, "size"),
		                      .goes_anywhere = true, .patience = place.spot.patience };
	struct upload *upload = NULL;
	struct upload_receipt receipt = { 0 };
	rc = rc ?: upload_begin(place.spot.jobs, &place.job, &order, &upload, err);
	rc = rc ?: pass_in(connection, &place, upload, order.size, err);
	rc = rc ?: upload_finish(upload, &receipt, err);
	upload_close(upload);
	if (rc != 0)
		return rc;
	return request_give(
		json_pack("{s:b, s:o?}", "replaced", receipt.replaced, "record", receipt.record),
		out_result, err);
}

static int pass_out(struct connection *connection, struct place *place, struct outflow *outflow,
                    struct error *err)
{
	AUTO_FEED struct feed feed = feed_of(connection);
	ssize_t got = 0;
	int rc = feed_open_stream(&feed, err);
	while (rc == 0 && (got = outflow_read(outflow, place->block, FEED_BLOCK, err)) > 0)
		rc = feed_write(&feed, place->block, (size_t)got, err);
	/* A reader that has left had all that it wanted. */
	return got < 0 ? (int)got : rc == -EPIPE ? 0 : rc;
}

int request_fetch(struct connection *connection, const json_t *request, json_t **out_result,
                  struct error *err)
{
	AUTO_PLACE struct place place = { 0 };
	struct outflow *outflow = NULL;
	uint64_t size = 0;
	int rc = find_place(connection, request, &place, err)
	                 ?: outflow_open(&place.spot, &outflow, &size, err);
	rc = rc ?: outflow_choose(outflow, MIN(count_at(request, "offset"), size), size, err);
	rc = rc ?: pass_out(connection, &place, outflow, err);
	outflow_close(outflow);
	return rc ?: request_give(json_object(), out_result, err);
}

static int send_entry(void *connection, const struct file_facts *file, struct error *err)
{
	AUTO_JSON json_t *row =
		json_pack("{s:o, s:i, s:I, s:o*}", "path", wire_from_bytes(file->path), "mode",
	                  (int)file->mode, "size", (json_int_t)file->size, "target",
	                  file->target ? wire_from_bytes(file->target) : NULL);
	return connection_send_row(connection, row, err);
}

int request_look(struct connection *connection, const json_t *request, json_t **out_result,
                 struct error *err)
{
	AUTO_PLACE struct place place = { 0 };
	struct facts_taker taker = { send_entry, connection };
	int rc = find_place(connection, request, &place, err)
	                 ?: spot_list(&place.spot, 1, taker, err);
	if (rc == -ENOTDIR)
		rc = spot_stat(&place.spot, taker, err);
	return rc ?: request_give(json_object(), out_result, err);
}
