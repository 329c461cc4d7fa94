/* watch.c - watches a directory, either in a streamed reply or through a watcher that the client
 * polls. */
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/api/e2b/connectrpc.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/files/files.h"
#include "runner/api/e2b/files/watchers.h"
#include "runner/api/e2b/internal.h"

/* The most that a stream sends in one go, and the most events in one reply. The rest waits for the
 * next. */
#define FRAMES_MAX (64 * KIB)
enum {
	EVENTS_MAX = 16384,
	BACKLOG_EVENTS = 64, /* After this many events, more may wait behind a full socket. */
};
#define BACKLOG_TIMEOUT (20 * MILLISECOND)

struct e2b_watch_request {
	const char *path, *watcher;
	struct file_watch_params params;
};

static const struct json_field fields[] = {
	{ "path", offsetof(struct e2b_watch_request, path), e2b_field_optional_text },
	{ "recursive", offsetof(struct e2b_watch_request, params.is_recursive), json_field_flag },
	{ "includeEntry", offsetof(struct e2b_watch_request, params.with_stat), json_field_flag },
	{ "allowNetworkMounts", 0, e2b_field_ignored }, /* A sandbox has none. */
	{ "watcherId", offsetof(struct e2b_watch_request, watcher), e2b_field_optional_text },
	E2B_FIELDS_END,
};

static json_t *describe(const struct e2b_user *user, const char *name, enum file_event change,
                        const struct file_stat *file)
{
	static const char *const types[] = {
		[FILE_EVENT_CREATED] = "EVENT_TYPE_CREATE",
		[FILE_EVENT_WRITTEN] = "EVENT_TYPE_WRITE",
		[FILE_EVENT_REMOVED] = "EVENT_TYPE_REMOVE",
		[FILE_EVENT_MOVED_FROM] = "EVENT_TYPE_RENAME",
		[FILE_EVENT_ATTRIB] = "EVENT_TYPE_CHMOD",
	};
	return json_pack("{s:o, s:s, s:o*}", "name", text_to_json(name), "type",
	                 types[MIN(change, FILE_EVENT_ATTRIB)], "entry",
	                 file ? e2b_describe_file(user, file) : NULL);
}

static int open_watch(struct http_call *call, struct file_watch **out_watch, struct error *err)
{
	struct e2b_watch_request request = { 0 };
	AUTO_USER_PATH struct e2b_user_path where = { 0 };
	int rc = json_fields_read(call->body, fields, &request, err)
	                 ?: e2b_user_path_resolve(call, request.path, &where, err);
	return rc ?: file_watch_open(&where.sandbox_path, request.params, out_watch, err);
}

struct e2b_watch_stream {
	const struct e2b_user *user;
	struct file_watch *watch;
	bool has_begun;
	struct buffer *frames; /* Valid only during take_frames(). */
};

static int append_event_frame(void *context, const char *name, enum file_event change,
                              const struct file_stat *file, struct error *err)
{
	struct e2b_watch_stream *watching = context;
	connectrpc_append_frame(
		watching->frames,
		json_pack("{s:o}", "filesystem", describe(watching->user, name, change, file)));
	return 0;
}

static int take_frames(void *context, struct buffer *frames, struct error *err)
{
	struct e2b_watch_stream *watching = context;
	if (!watching->has_begun)
		connectrpc_append_frame(frames, json_pack("{s:{}}", "start"));
	watching->has_begun = true;
	watching->frames = frames;
	int rc = 1;
	while (rc > 0 && frames->size < FRAMES_MAX)
		rc = file_watch_next(watching->watch,
		                     (struct file_event_visitor){ append_event_frame, watching },
		                     err);
	return rc < 0 ? rc : 1;
}

static void close_stream(void *context)
{
	file_watch_close(((struct e2b_watch_stream *)context)->watch);
	free(context);
}

static int stream_changes(struct http_call *call, struct error *err)
{
	AUTO_FREE struct e2b_watch_stream *watching = calloc(1, sizeof(*watching));
	if (!watching)
		return error_oom(err);
	int rc = e2b_user_from_call(call, &watching->user, err)
	                 ?: open_watch(call, &watching->watch, err);
	if (rc < 0)
		return rc;
	struct connectrpc_stream stream = { watching, file_watch_fd(watching->watch),
		                            "{\"keepalive\":{}}", take_frames, close_stream };
	watching = NULL;
	return connectrpc_reply_stream(call, &stream, err);
}

int e2b_watch(struct http_call *call, struct error *err)
{
	return connectrpc_read_request(call, stream_changes, err);
}

int e2b_create_watcher(struct http_call *call, struct error *err)
{
	struct file_watch *watch = NULL;
	struct watcher_id id;
	int rc = open_watch(call, &watch, err)
	                 ?: watchers_add(e2b_of(call)->watchers, &call->job, watch, &id, err);
	return rc ?: http_call_reply_json(call, 200, json_pack("{s:s}", "watcherId", id.text), err);
}

struct watch_event_list {
	const struct e2b_user *user;
	json_t *events;
};

static int add_change(void *context, const char *name, enum file_event change,
                      const struct file_stat *file, struct error *err)
{
	struct watch_event_list *list = context;
	json_t *event = describe(list->user, name, change, file);
	return json_array_append_new(list->events, event) < 0 ? error_oom(err) : 0;
}

static int read_batch(struct http_call *call, const char *id, struct watch_event_list *list,
                      struct error *err)
{
	int rc = 1, count = 0;
	for (; rc > 0 && json_array_size(list->events) < EVENTS_MAX; count += rc > 0)
		rc = watchers_read_events(e2b_of(call)->watchers, &call->job, id,
		                          (struct file_event_visitor){ add_change, list }, err);
	return rc < 0 ? rc : count;
}

/* If events come before a failure, they are sent, and the next call gets the failure. */
int e2b_get_watcher_events(struct http_call *call, struct error *err)
{
	AUTO_JSON json_t *events = json_array();
	struct watch_event_list list = { .events = events };
	struct e2b_watch_request request = { .watcher = "" };
	int rc = json_fields_read(call->body, fields, &request, err)
	                 ?: e2b_user_from_call(call, &list.user, err);
	while (rc == 0 && (rc = read_batch(call, request.watcher, &list, err)) >= BACKLOG_EVENTS)
		rc = http_call_poll(call, NULL, 0, clock_steady() + BACKLOG_TIMEOUT, err);
	if (rc < 0 && json_array_size(events) == 0)
		return rc;
	return http_call_reply_json(call, 200, json_pack("{s:O}", "events", events), err);
}

int e2b_remove_watcher(struct http_call *call, struct error *err)
{
	struct e2b_watch_request request = { .watcher = "" };
	int rc = json_fields_read(call->body, fields, &request, err)
	                 ?: watchers_remove(e2b_of(call)->watchers, &call->job, request.watcher,
	                                    err);
	return rc ?: http_call_reply_json(call, 200, json_object(), err);
}
