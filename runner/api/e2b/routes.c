#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/files/files.h"

static int answer_health(struct call *call, struct error *err)
{
	return call_reply_bytes(call, 204, NULL, NULL, 0, err);
}

static int refuse(struct call *call, struct error *err)
{
	return error_say(
		err, ENOTSUP,
		"jobfs doesn't offer this part of E2B's API: docs/e2b.md says what to use");
}

#define CONTROL &control_dialect

static const struct route control_routes[] = {
	{ "POST", "/sandboxes", e2b_create, BODY_JSON, .dialect = CONTROL },
	{ "POST", "/v2/sandboxes", e2b_create, BODY_JSON, .dialect = CONTROL },
	{ "GET", "/sandboxes", e2b_list, .dialect = CONTROL },
	{ "GET", "/v2/sandboxes", e2b_list, .dialect = CONTROL },
	{ "GET", "/sandboxes/{sandbox}", e2b_show, .dialect = CONTROL },
	{ "DELETE", "/sandboxes/{sandbox}", e2b_kill, .dialect = CONTROL },
	{ "POST", "/sandboxes/{sandbox}/connect", e2b_connect, BODY_JSON, .dialect = CONTROL },
	{ "POST", "/v2/sandboxes/{sandbox}/connect", e2b_connect, BODY_JSON, .dialect = CONTROL },
	{ "POST", "/sandboxes/{sandbox}/timeout", e2b_set_timeout, BODY_JSON, .dialect = CONTROL },
	{ "POST", "/sandboxes/{sandbox}/pause", e2b_pause, BODY_JSON, .dialect = CONTROL },
	{ 0 },
};

static const struct route process_routes[] = {
	{ "GET", "/health", answer_health, .dialect = &health_dialect },
	{ "POST", "/process.Process/Start", e2b_start_process, STREAM },
	{ "POST", "/process.Process/Connect", e2b_connect_process, STREAM },
	{ "POST", "/process.Process/StreamInput", e2b_stream_input, STREAM },
	{ "POST", "/process.Process/List", e2b_list_processes, UNARY },
	{ "POST", "/process.Process/SendInput", e2b_send_input, UNARY },
	{ "POST", "/process.Process/CloseStdin", e2b_close_stdin, UNARY },
	{ "POST", "/process.Process/SendSignal", e2b_send_signal, UNARY },
	{ "POST", "/process.Process/Update", e2b_update_process, UNARY },
	{ 0 },
};

/* A 404 would tell the SDKs that a sandbox, a volume or a secret is merely gone. */
static const struct route unoffered_routes[] = {
	{ ANY_METHOD, "/sandboxes/{path}", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/snapshots", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/templates", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/templates/{path}", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/volumes", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/volumes/{path}", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/secrets", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/secrets/{path}", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/v2/sandboxes/{path}", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/v2/templates", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/v2/templates/{path}", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/v3/templates", refuse, .dialect = CONTROL },
	{ ANY_METHOD, "/process.Process/{path}", refuse, .dialect = &unary_dialect },
	{ ANY_METHOD, "/filesystem.Filesystem/{path}", refuse, .dialect = &unary_dialect },
	{ 0 },
};

const struct route *const e2b_tables[] = {
	control_routes, process_routes, e2b_file_routes, unoffered_routes, NULL,
};

#define SERVICE "/filesystem.Filesystem/"

const struct route e2b_file_routes[] = {
	{ "GET", "/files", e2b_download, .dialect = &files_dialect },
	{ "POST", "/files", e2b_upload, BODY_STREAM, .dialect = &files_dialect },
	{ "POST", SERVICE "Stat", e2b_stat, UNARY },
	{ "POST", SERVICE "ListDir", e2b_list_directory, UNARY },
	{ "POST", SERVICE "MakeDir", e2b_make_directory, UNARY },
	{ "POST", SERVICE "Move", e2b_move, UNARY },
	{ "POST", SERVICE "Remove", e2b_remove, UNARY },
	{ "POST", SERVICE "WatchDir", e2b_watch, STREAM },
	{ "POST", SERVICE "CreateWatcher", e2b_create_watcher, UNARY },
	{ "POST", SERVICE "GetWatcherEvents", e2b_take_watcher_events, UNARY },
	{ "POST", SERVICE "RemoveWatcher", e2b_remove_watcher, UNARY },
	{ 0 },
};
