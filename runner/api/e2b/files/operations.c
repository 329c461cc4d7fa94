/* The calls about names: looking at them, listing, making, moving and removing them. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "runner/api/e2b/files/files.h"
#include "runner/api/e2b/internal.h"

/* A listing is one message, with no pages. This holds some 250,000 entries. */
#define LISTING_MAX (64 * MIB)

/* All that these requests may have. Each call looks at its own part. */
struct request {
	const char *path, *destination;
	uint32_t depth;
	struct whereabouts where;
	struct buffer entries; /* of the reply, as JSON with commas between */
};

#define AT(member) offsetof(struct request, member)
#define AUTO_REQUEST CLEANUP(request_free)

static const struct field fields[] = {
	{ "path", AT(path), field_optional },
	{ "source", AT(path), field_optional },
	{ "destination", AT(destination), field_optional },
	{ "depth", AT(depth), field_whole },
	MESSAGE_END,
};

static void request_free(struct request *request)
{
	whereabouts_free(&request->where);
	buffer_free(&request->entries);
}

static int read_request(struct call *call, struct request *request, struct error *err)
{
	return fields_read(call->body, fields, request, err)
	               ?: whereabouts_find(call, request->path, &request->where, err);
}

/* Left out, it would stand for the home. */
static int require(const char *field, const char *path, struct error *err)
{
	return path ? 0 : error_say(err, EINVAL, "%s: is required", field);
}

static int add_entry(void *context, const struct file_facts *file, struct error *err)
{
	struct request *request = context;
	AUTO_JSON json_t *entry = entry_describe(request->where.guest, file);
	if (request->entries.size > 0)
		buffer_append(&request->entries, ",", 1);
	if (!buffer_append_json(&request->entries, entry, JSON_COMPACT))
		return error_oom(err);
	if (request->entries.size > LISTING_MAX)
		return error_say(err, EMSGSIZE, "the list is larger than %s: ask for less depth",
		                 size_format(LISTING_MAX).text);
	return 0;
}

static struct facts_taker taker_for(struct request *request)
{
	return (struct facts_taker){ add_entry, request };
}

static int reply_between(struct call *call, const char *head, struct buffer *entries,
                         const char *tail, struct error *err)
{
	if (!buffer_splice(entries, 0, 0, head, strlen(head)) ||
	    !buffer_printf(entries, "%s", tail))
		return error_oom(err);
	return call_reply_bytes(call, 200, "application/json", entries->data, entries->size, err);
}

static int reply_entry(struct call *call, struct request *request, struct error *err)
{
	return reply_between(call, "{\"entry\":", &request->entries, "}", err);
}

int e2b_stat(struct call *call, struct error *err)
{
	AUTO_REQUEST struct request request = { 0 };
	int rc = read_request(call, &request, err)
	                 ?: spot_stat(&request.where.spot, taker_for(&request), err);
	if (rc == -ENOTDIR) /* so that it doesn't exist */
		return error_say(err, ENOENT, "look at '%.300s': a part of it is no directory",
		                 request.path);
	return rc ?: reply_entry(call, &request, err);
}

int e2b_list_directory(struct call *call, struct error *err)
{
	AUTO_REQUEST struct request request = { 0 };
	int rc = read_request(call, &request, err)
	                 ?: spot_list(&request.where.spot, request.depth ?: 1, taker_for(&request),
	                              err);
	return rc ?: reply_between(call, "{\"entries\":[", &request.entries, "]}", err);
}

int e2b_make_directory(struct call *call, struct error *err)
{
	AUTO_REQUEST struct request request = { 0 };
	int rc = read_request(call, &request, err)
	                 ?: spot_make_directory(&request.where.spot, taker_for(&request), err);
	return rc ?: reply_entry(call, &request, err);
}

int e2b_move(struct call *call, struct error *err)
{
	AUTO_REQUEST struct request request = { 0 };
	AUTO_BUFFER struct buffer to = { 0 };
	int rc = read_request(call, &request, err) ?: require("source", request.path, err);
	rc = rc ?: require("destination", request.destination, err);
	rc = rc ?: guest_resolve(request.where.guest, request.destination, &to, err);
	rc = rc ?: spot_move(&request.where.spot, to.data, taker_for(&request), err);
	return rc ?: reply_entry(call, &request, err);
}

int e2b_remove(struct call *call, struct error *err)
{
	AUTO_REQUEST struct request request = { 0 };
	int rc = read_request(call, &request, err) ?: require("path", request.path, err);
	rc = rc ?: spot_remove(&request.where.spot, err);
	return rc ?: call_reply_json(call, 200, json_object(), err);
}
