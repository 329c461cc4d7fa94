#include "tools/mcp/tool_call.h"

#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "tools/jobfs/client/connect.h"
#include "tools/mcp/binding.h"
#include "tools/mcp/tool_result.h"

#define TURN_TIMEOUT (2 * SECOND)
#define SHUTDOWN_TIMEOUT (2 * SECOND)

#define CALL_OF(each) CONTAINER_OF(each, struct tool_call, link)

/* Returns the time until which the call must wait for earlier calls, or 0. */
static int64_t turn_deadline(const struct tool_call *call, int64_t deadline)
{
	ASSERT_HELD(&call->server->lock);
	int64_t until = 0;
	LIST_EACH (each, &call->server->calls) {
		const struct tool_call *earlier = CALL_OF(each);
		if (earlier == call)
			break;
		if (!earlier->has_yielded)
			until = MAX(until, earlier->tool.handle == tool_create ? NEVER : deadline);
	}
	return call->is_cancelled ? 0 : until;
}

static void await_turn(struct tool_call *call)
{
	struct mcp_server *server = call->server;
	int64_t deadline = clock_steady() + TURN_TIMEOUT;
	HOLD(&server->lock);
	for (int64_t until; (until = turn_deadline(call, deadline)) > clock_steady();)
		cond_wait_until(&server->changed, &server->lock, until);
	call->binding = server->binding;
}

void tool_call_yield(struct tool_call *call)
{
	HOLD(&call->server->lock);
	call->has_yielded = true;
	pthread_cond_broadcast(&call->server->changed);
}

bool tool_call_is_cancelled(struct tool_call *call)
{
	HOLD(&call->server->lock);
	return call->is_cancelled;
}

bool tool_call_is_stateless(const struct tool_call *call)
{
	return call->origin.has_request_version && !call->server->has_named_conversation;
}

/* Records the connection that a cancellation shuts down. False if the call is cancelled already. */
static bool set_daemon_fd(struct tool_call *call, int fd)
{
	HOLD(&call->server->lock);
	call->daemon_fd = fd;
	return !call->is_cancelled;
}

int tool_call_request(struct tool_call *call, json_t *request,
                      const struct reply_handlers *handlers, json_t **out_result, struct error *err)
{
	AUTO_JSON json_t *unsent = request;
	AUTO_DISCONNECT struct wire wire = { .fd = -1 };
	int rc = connect_to_daemon(call->server->store, CONNECT_AUTOSTART, &wire, err);
	if (rc < 0)
		return rc;
	rc = set_daemon_fd(call, wire.fd) ? wire_send(&wire, TAKE(unsent), NULL, err)
	                                  : error_msg(err, ECANCELED, "the call was cancelled");
	rc = rc ?: request_await(&wire, handlers, out_result, err);
	set_daemon_fd(call, -1);
	return rc;
}

const char *tool_call_string_argument(const struct tool_call *call, const char *name)
{
	const char *text = json_get_text(call->arguments, name);
	return text && *text ? text : NULL;
}

static int run_tool(struct tool_call *call, json_t **out_result, struct error *err)
{
	tool_handler *handle = call->tool.handle;
	int rc = tool_registry_check_arguments(&call->tool, call->arguments, err);
	if (rc < 0)
		return rc;
	await_turn(call);
	if (handle == tool_create || handle == tool_list)
		return handle(call, out_result, err);
	if (binding_is_ambiguous(call))
		return binding_ambiguous_error(call, out_result, err);
	rc = binding_require(call, err);
	return rc ?: binding_explain_failure(call, handle(call, out_result, err), err);
}

static void call_free(struct tool_call *call)
{
	ASSERT_HELD(&call->server->lock);
	list_remove(&call->link);
	call->server->call_count--;
	pthread_cond_broadcast(&call->server->changed);
	json_decref(call->origin.id);
	json_decref(call->parameters);
	free(call);
}

static void *call_thread(void *argument)
{
	struct tool_call *call = argument;
	struct mcp_server *server = call->server;
	struct error err;
	json_t *result = NULL;
	if (run_tool(call, &result, &err) < 0)
		result = tool_result_error(err.text);
	tool_call_yield(call);
	if (!tool_call_is_cancelled(call))
		jsonrpc_reply(server, &call->origin, result);
	else
		json_decref(result);
	HOLD(&server->lock);
	call_free(call);
	return NULL;
}

static struct tool_call *find_call(struct mcp_server *server, const json_t *id)
{
	ASSERT_HELD(&server->lock);
	LIST_EACH (each, &server->calls)
		if (json_equal(CALL_OF(each)->origin.id, id) && !CALL_OF(each)->is_cancelled)
			return CALL_OF(each);
	return NULL;
}

int tool_call_start(struct mcp_server *server, const struct jsonrpc_origin *origin,
                    const struct mcp_tool *tool, const json_t *parameters, struct error *err)
{
	HOLD(&server->lock);
	if (server->call_count == TOOL_CALLS_MAX)
		return error_msg(err, EAGAIN, "%d calls are in progress, which is the limit",
		                 TOOL_CALLS_MAX);
	struct tool_call *call = malloc(sizeof(*call));
	if (!call)
		return error_oom(err);
	*call = (struct tool_call){
		.server = server,
		.arguments = json_object_get(parameters, "arguments"),
		.progress_token =
			json_object_get(json_object_get(parameters, "_meta"), "progressToken"),
		.origin = { json_incref(origin->id), origin->has_request_version },
		.tool = *tool,
		.parameters = json_incref((json_t *)parameters),
		.daemon_fd = -1,
	};
	list_init(&call->link);
	list_push(&server->calls, &call->link);
	server->call_count++;
	pthread_t thread;
	int code = pthread_create(&thread, NULL, call_thread, call);
	if (code == 0)
		return -pthread_detach(thread);
	call_free(call);
	return error_set(err, code, "start a thread");
}

static void cancel_call(struct tool_call *call)
{
	ASSERT_HELD(&call->server->lock);
	call->is_cancelled = true;
	if (call->daemon_fd >= 0)
		shutdown(call->daemon_fd, SHUT_RDWR);
	pthread_cond_broadcast(&call->server->changed);
}

void tool_call_cancel(struct mcp_server *server, const json_t *id)
{
	HOLD(&server->lock);
	struct tool_call *call = find_call(server, id);
	if (call)
		cancel_call(call);
}

void tool_call_finish_all(struct mcp_server *server)
{
	int64_t deadline = clock_steady() + SHUTDOWN_TIMEOUT;
	HOLD(&server->lock);
	while (server->call_count > 0 && cond_wait_until(&server->changed, &server->lock, deadline))
		continue;
	LIST_EACH (each, &server->calls)
		cancel_call(CALL_OF(each));
	while (server->call_count > 0)
		cond_wait(&server->changed, &server->lock);
}
