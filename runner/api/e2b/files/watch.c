/* Watching a directory: in a stream, or by asking again and again. */
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/files/files.h"
#include "runner/api/e2b/files/watchers.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/connectrpc.h"

/* Of a reply, or of what is sent in one go. The rest waits for the next. */
#define FRAMES_MAX (64 * KIB)
enum {
	EVENTS_MAX = 16384,
	EVENTS_OF_A_BACKLOG = 64, /* past which more may wait behind a full socket */
};
#define BACKLOG_PATIENCE (20 * MILLISECOND)

struct request {
	const char *path, *watcher;
	struct watch_order order;
};

static const struct field fields[] = {
	{ "path", offsetof(struct request, path), field_optional },
	{ "recursive", offsetof(struct request, order.is_recursive), field_flag },
	{ "includeEntry", offsetof(struct request, order.with_facts), field_flag },
	{ "allowNetworkMounts", 0, field_ignored }, /* a sandbox has none */
	{ "watcherId", offsetof(struct request, watcher), field_optional },
	MESSAGE_END,
};

static json_t *describe(const struct guest *guest, const char *name, enum file_event change,
                        const struct file_facts *file)
{
	static const char *const types[] = {
		[FILE_MADE] = "EVENT_TYPE_CREATE",    [FILE_WRITTEN] = "EVENT_TYPE_WRITE",
		[FILE_REMOVED] = "EVENT_TYPE_REMOVE", [FILE_MOVED_AWAY] = "EVENT_TYPE_RENAME",
		[FILE_RESTATED] = "EVENT_TYPE_CHMOD",
	};
	return json_pack("{s:o, s:s, s:o*}", "name", text_to_json(name), "type",
	                 types[MIN(change, FILE_RESTATED)], "entry",
	                 file ? entry_describe(guest, file) : NULL);
}

static int open_watch(struct call *call, struct watch **out_watch, struct error *err)
{
	struct request request = { 0 };
	AUTO_WHEREABOUTS struct whereabouts where = { 0 };
	int rc = fields_read(call->body, fields, &request, err)
	                 ?: whereabouts_find(call, request.path, &where, err);
	return rc ?: watch_open(&where.spot, request.order, out_watch, err);
}

struct vigil {
	const struct guest *guest;
	struct watch *watch;
	bool has_begun;
	struct buffer *frames; /* while it is taking them */
};

static int frame_change(void *context, const char *name, enum file_event change,
                        const struct file_facts *file, struct error *err)
{
	struct vigil *vigil = context;
	rpc_frame(vigil->frames,
	          json_pack("{s:o}", "filesystem", describe(vigil->guest, name, change, file)));
	return 0;
}

static int take_frames(void *context, struct buffer *frames, struct error *err)
{
	struct vigil *vigil = context;
	if (!vigil->has_begun)
		rpc_frame(frames, json_pack("{s:{}}", "start"));
	vigil->has_begun = true;
	vigil->frames = frames;
	int rc = 1;
	while (rc > 0 && frames->size < FRAMES_MAX)
		rc = watch_take(vigil->watch, (struct change_taker){ frame_change, vigil }, err);
	return rc < 0 ? rc : 1;
}

static void close_vigil(void *context)
{
	watch_close(((struct vigil *)context)->watch);
	free(context);
}

static int stream_changes(struct call *call, struct error *err)
{
	AUTO_FREE struct vigil *vigil = calloc(1, sizeof(*vigil));
	int rc = vigil ? guest_of(call, &vigil->guest, err) ?: open_watch(call, &vigil->watch, err)
	               : error_oom(err);
	if (rc < 0)
		return rc;
	struct rpc_stream stream = { vigil, watch_fd(vigil->watch), "{\"keepalive\":{}}",
		                     take_frames, close_vigil };
	vigil = NULL;
	return rpc_reply_stream(call, &stream, err);
}

int e2b_watch(struct call *call, struct error *err)
{
	return rpc_take_request(call, stream_changes, err);
}

int e2b_create_watcher(struct call *call, struct error *err)
{
	struct watch *watch = NULL;
	struct watcher_id id;
	int rc = open_watch(call, &watch, err)
	                 ?: watchers_add(call->e2b->watchers, &call->job, watch, &id, err);
	return rc ?: call_reply_json(call, 200, json_pack("{s:s}", "watcherId", id.text), err);
}

struct harvest {
	const struct guest *guest;
	json_t *events;
};

static int add_change(void *context, const char *name, enum file_event change,
                      const struct file_facts *file, struct error *err)
{
	struct harvest *harvest = context;
	return json_array_append_new(harvest->events,
	                             describe(harvest->guest, name, change, file)) < 0
	               ? error_oom(err)
	               : 0;
}

static int take_batch(struct call *call, const char *id, struct harvest *harvest, struct error *err)
{
	int rc = 1, count = 0;
	for (; rc > 0 && json_array_size(harvest->events) < EVENTS_MAX; count += rc > 0)
		rc = watchers_take(call->e2b->watchers, &call->job, id,
		                   (struct change_taker){ add_change, harvest }, err);
	return rc < 0 ? rc : count;
}

/* A failure waits for the next call if there are events before it. */
int e2b_take_watcher_events(struct call *call, struct error *err)
{
	AUTO_JSON json_t *events = json_array();
	struct harvest harvest = { .events = events };
	struct request request = { .watcher = "" };
	int rc = fields_read(call->body, fields, &request, err)
	                 ?: guest_of(call, &harvest.guest, err);
	while (rc == 0 &&
	       (rc = take_batch(call, request.watcher, &harvest, err)) >= EVENTS_OF_A_BACKLOG)
		rc = call_await(call, NULL, 0, clock_steady() + BACKLOG_PATIENCE, err);
	if (rc < 0 && json_array_size(events) == 0)
		return rc;
	return call_reply_json(call, 200, json_pack("{s:O}", "events", events), err);
}

int e2b_remove_watcher(struct call *call, struct error *err)
{
	struct request request = { .watcher = "" };
	int rc = fields_read(call->body, fields, &request, err)
	                 ?: watchers_remove(call->e2b->watchers, &call->job, request.watcher, err);
	return rc ?: call_reply_json(call, 200, json_object(), err);
}
