/* routes.c - the table of E2B's routes, and the state that they share. */
#include "runner/api/e2b/e2b.h"

#include "fs/base/cleanup.h"
#include "runner/api/e2b/files/files.h"
#include "runner/api/e2b/files/watchers.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/sandboxes.h"

struct e2b *e2b_new(struct jobs *jobs)
{
	struct e2b *e2b = malloc(sizeof(*e2b));
	if (!e2b)
		return NULL;
	*e2b = (struct e2b){ sandboxes_new(jobs), watchers_new(jobs) };
	if (!e2b->sandboxes || !e2b->watchers)
		e2b_free(TAKE(e2b));
	return e2b;
}

void e2b_free(struct e2b *e2b)
{
	if (!e2b)
		return;
	watchers_free(e2b->watchers);
	sandboxes_free(e2b->sandboxes);
	free(e2b);
}

static int reply_healthy(struct http_call *call, struct error *err)
{
	return http_call_reply_bytes(call, 204, NULL, NULL, 0, err);
}

static int refuse_unsupported(struct http_call *call, struct error *err)
{
	return error_msg(
		err, ENOTSUP,
		"jobfs doesn't offer this part of E2B's API: docs/e2b.md says what to use");
}

#define API &e2b_api_dialect
#define FILESYSTEM "/filesystem.Filesystem/"

const struct http_route e2b_routes[] = {
	{ "POST", "/sandboxes", e2b_create, BODY_JSON, .dialect = API },
	{ "POST", "/v2/sandboxes", e2b_create, BODY_JSON, .dialect = API },
	{ "GET", "/sandboxes", e2b_list, .dialect = API },
	{ "GET", "/v2/sandboxes", e2b_list, .dialect = API },
	{ "GET", "/sandboxes/{sandbox}", e2b_show, .dialect = API },
	{ "DELETE", "/sandboxes/{sandbox}", e2b_kill, .dialect = API },
	{ "POST", "/sandboxes/{sandbox}/connect", e2b_connect, BODY_JSON, .dialect = API },
	{ "POST", "/v2/sandboxes/{sandbox}/connect", e2b_connect, BODY_JSON, .dialect = API },
	{ "POST", "/sandboxes/{sandbox}/timeout", e2b_set_timeout, BODY_JSON, .dialect = API },
	{ "POST", "/sandboxes/{sandbox}/pause", e2b_pause, BODY_JSON, .dialect = API },

	{ "GET", "/health", reply_healthy, .dialect = &e2b_health_dialect },
	{ "POST", "/process.Process/Start", e2b_start_process, E2B_STREAM },
	{ "POST", "/process.Process/Connect", e2b_connect_process, E2B_STREAM },
	{ "POST", "/process.Process/StreamInput", e2b_stream_input, E2B_STREAM },
	{ "POST", "/process.Process/List", e2b_list_processes, E2B_UNARY },
	{ "POST", "/process.Process/SendInput", e2b_send_input, E2B_UNARY },
	{ "POST", "/process.Process/CloseStdin", e2b_close_stdin, E2B_UNARY },
	{ "POST", "/process.Process/SendSignal", e2b_send_signal, E2B_UNARY },
	{ "POST", "/process.Process/Update", e2b_update_process, E2B_UNARY },

	{ "GET", "/files", e2b_download, .dialect = &e2b_files_dialect },
	{ "POST", "/files", e2b_upload, BODY_STREAM, .dialect = &e2b_files_dialect },
	{ "POST", FILESYSTEM "Stat", e2b_stat, E2B_UNARY },
	{ "POST", FILESYSTEM "ListDir", e2b_list_directory, E2B_UNARY },
	{ "POST", FILESYSTEM "MakeDir", e2b_make_directory, E2B_UNARY },
	{ "POST", FILESYSTEM "Move", e2b_move, E2B_UNARY },
	{ "POST", FILESYSTEM "Remove", e2b_remove, E2B_UNARY },
	{ "POST", FILESYSTEM "WatchDir", e2b_watch, E2B_STREAM },
	{ "POST", FILESYSTEM "CreateWatcher", e2b_create_watcher, E2B_UNARY },
	{ "POST", FILESYSTEM "GetWatcherEvents", e2b_get_watcher_events, E2B_UNARY },
	{ "POST", FILESYSTEM "RemoveWatcher", e2b_remove_watcher, E2B_UNARY },

	/* What jobfs doesn't offer. These rows come last, since the first match wins. A 404 would
	 * tell the SDKs that a sandbox, a volume or a secret is merely gone. */
	{ ANY_METHOD, "/sandboxes/{path}", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/snapshots", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/templates", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/templates/{path}", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/volumes", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/volumes/{path}", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/secrets", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/secrets/{path}", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/v2/sandboxes/{path}", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/v2/templates", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/v2/templates/{path}", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/v3/templates", refuse_unsupported, .dialect = API },
	{ ANY_METHOD, "/process.Process/{path}", refuse_unsupported,
	  .dialect = &e2b_unary_dialect },
	{ ANY_METHOD, "/filesystem.Filesystem/{path}", refuse_unsupported,
	  .dialect = &e2b_unary_dialect },
	{ 0 },
};
