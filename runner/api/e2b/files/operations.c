/* operations.c - the calls that stat, list, make, move and remove a sandbox's files. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "runner/api/e2b/files/files.h"
#include "runner/api/e2b/internal.h"

/* A listing is one message, with no pages. This size holds some 250,000 entries. */
#define LISTING_MAX (64 * MIB)

/* The fields of all these requests. Each call reads only those that it needs. */
struct e2b_file_request {
	const char *path, *destination;
	uint32_t depth;
	struct e2b_user_path where;
	struct buffer entries; /* The reply's entries, as JSON separated by commas. */
};

#define AT(member) offsetof(struct e2b_file_request, member)
#define AUTO_REQUEST CLEANUP(request_free)

static const struct json_field fields[] = {
	{ "path", AT(path), e2b_field_optional_text },
	{ "source", AT(path), e2b_field_optional_text },
	{ "destination", AT(destination), e2b_field_optional_text },
	{ "depth", AT(depth), e2b_field_uint32 },
	E2B_FIELDS_END,
};

static void request_free(struct e2b_file_request *request)
{
	e2b_user_path_free(&request->where);
	buffer_free(&request->entries);
}

static int read_request(struct http_call *call, struct e2b_file_request *request, struct error *err)
{
	return json_fields_read(call->body, fields, request, err)
	               ?: e2b_user_path_resolve(call, request->path, &request->where, err);
}

/* Refuses an absent path, which would otherwise mean the home directory. */
static int require(const char *field, const char *path, struct error *err)
{
	return path ? 0 : error_msg(err, EINVAL, "%s: is required", field);
}

static int add_entry(void *context, const struct file_stat *file, struct error *err)
{
	struct e2b_file_request *request = context;
	AUTO_JSON json_t *entry = e2b_describe_file(request->where.user, file);
	if (request->entries.size > 0)
		buffer_append(&request->entries, ",", 1);
	if (!buffer_append_json(&request->entries, entry, JSON_COMPACT))
		return error_oom(err);
	if (request->entries.size > LISTING_MAX)
		return error_msg(err, EMSGSIZE, "the list is larger than %s: ask for less depth",
		                 size_format(LISTING_MAX).text);
	return 0;
}

static struct file_stat_visitor entry_visitor(struct e2b_file_request *request)
{
	return (struct file_stat_visitor){ add_entry, request };
}

static int reply_between(struct http_call *call, const char *head, struct buffer *entries,
                         const char *tail, struct error *err)
{
	if (!buffer_splice(entries, 0, 0, head, strlen(head)) ||
	    !buffer_printf(entries, "%s", tail))
		return error_oom(err);
	return http_call_reply_bytes(call, 200, "application/json", entries->data, entries->size,
	                             err);
}

static int reply_entry(struct http_call *call, struct e2b_file_request *request, struct error *err)
{
	return reply_between(call, "{\"entry\":", &request->entries, "}", err);
}

int e2b_stat(struct http_call *call, struct error *err)
{
	AUTO_REQUEST struct e2b_file_request request = { 0 };
	int rc = read_request(call, &request, err)
	                 ?: sandbox_path_stat(&request.where.sandbox_path, entry_visitor(&request),
	                                      err);
	if (rc == -ENOTDIR) /* Such a path doesn't exist. */
		return error_msg(err, ENOENT, "look at '%.300s': a part of it is no directory",
		                 request.path);
	return rc ?: reply_entry(call, &request, err);
}

int e2b_list_directory(struct http_call *call, struct error *err)
{
	AUTO_REQUEST struct e2b_file_request request = { 0 };
	int rc = read_request(call, &request, err)
	                 ?: sandbox_path_list(&request.where.sandbox_path, request.depth ?: 1,
	                                      entry_visitor(&request), err);
	return rc ?: reply_between(call, "{\"entries\":[", &request.entries, "]}", err);
}

int e2b_make_directory(struct http_call *call, struct error *err)
{
	AUTO_REQUEST struct e2b_file_request request = { 0 };
	int rc = read_request(call, &request, err)
	                 ?: sandbox_path_mkdir(&request.where.sandbox_path, entry_visitor(&request),
	                                       err);
	return rc ?: reply_entry(call, &request, err);
}

int e2b_move(struct http_call *call, struct error *err)
{
	AUTO_REQUEST struct e2b_file_request request = { 0 };
	AUTO_BUFFER struct buffer to = { 0 };
	int rc = read_request(call, &request, err);
	if (rc < 0)
		return rc;
	rc = require("source", request.path, err)
	             ?: require("destination", request.destination, err);
	if (rc < 0)
		return rc;
	rc = e2b_user_resolve_path(request.where.user, request.destination, &to, err);
	if (rc < 0)
		return rc;
	rc = sandbox_path_move(&request.where.sandbox_path, to.data, entry_visitor(&request), err);
	return rc ?: reply_entry(call, &request, err);
}

int e2b_remove(struct http_call *call, struct error *err)
{
	AUTO_REQUEST struct e2b_file_request request = { 0 };
	int rc = read_request(call, &request, err) ?: require("path", request.path, err);
	if (rc < 0)
		return rc;
	rc = sandbox_path_remove(&request.where.sandbox_path, err);
	return rc ?: http_call_reply_json(call, 200, json_object(), err);
}
