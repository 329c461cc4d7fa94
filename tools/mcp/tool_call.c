#include "tools/mcp/tool_call.h"

#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "tools/jobfs/client/connect.h"
#include "tools/mcp/binding.h"
#include "tools/mcp/tool_result.h"

#define TURN_PATIENCE (2 * SECOND)
#define LAST_PATIENCE (2 * SECOND)

#define CALL_OF(each) CONTAINER_OF(each, struct call, link)

/* With the lock held: until when it has to wait for those before it, or 0. */
static int64_t wait_of(const struct call *call, int64_t deadline)
{
	int64_t until = 0;
	LIST_EACH (each, &call->server->calls) {
		const struct call *earlier = CALL_OF(each);
		if (earlier == call)
			break;
		if (!earlier->has_let_go)
			until = MAX(until, earlier->tool.handle == tool_create ? NEVER : deadline);
	}
	return call->is_cancelled ? 0 : until;
}

static void await_turn(struct call *call)
{
	struct server *server = call->server;
	int64_t deadline = clock_steady() + TURN_PATIENCE;
	HOLD(&server->lock);
	for (int64_t until; (until = wait_of(call, deadline)) > clock_steady();)
		cond_wait_until(&server->changed, &server->lock, until);
	call->binding = server->binding;
}

void call_let_go(struct call *call)
{
	HOLD(&call->server->lock);
	call->has_let_go = true;
	pthread_cond_broadcast(&call->server->changed);
}

bool call_is_cancelled(struct call *call)
{
	HOLD(&call->server->lock);
	return call->is_cancelled;
}

bool call_is_stateless(const struct call *call)
{
	return call->asker.is_modern && !call->server->has_named_conversation;
}

/* False if it was cancelled. */
static bool set_daemon(struct call *call, int fd)
{
	HOLD(&call->server->lock);
	call->daemon = fd;
	return !call->is_cancelled;
}

int call_ask(struct call *call, json_t *request, const struct receiver *receiver,
             json_t **out_result, struct error *err)
{
	AUTO_JSON json_t *unsent = request;
	AUTO_CONNECTION struct wire wire = { .fd = -1 };
	int rc = reach_daemon(call->server->store, TO_USE, &wire, err);
	if (rc < 0)
		return rc;
	rc = set_daemon(call, wire.fd) ? wire_send(&wire, TAKE(unsent), NULL, err)
	                               : error_say(err, ECANCELED, "the call was cancelled");
	rc = rc ?: request_await(&wire, receiver, out_result, err);
	set_daemon(call, -1);
	return rc;
}

const char *call_text(const struct call *call, const char *name)
{
	const char *text = text_at(call->arguments, name);
	return text && *text ? text : NULL;
}

static int perform(struct call *call, json_t **out_result, struct error *err)
{
	tool_handler *handle = call->tool.handle;
	int rc = catalog_check_arguments(&call->tool, call->arguments, err);
	if (rc < 0)
		return rc;
	await_turn(call);
	if (handle == tool_create || handle == tool_list)
		return handle(call, out_result, err);
	if (binding_is_ambiguous(call))
		return binding_refuse_ambiguous(call, out_result, err);
	rc = binding_require(call, err);
	return rc ?: binding_explain(call, handle(call, out_result, err), err);
}

/* With the lock held. */
static void call_free(struct call *call)
{
	list_remove(&call->link);
	call->server->call_count--;
	pthread_cond_broadcast(&call->server->changed);
	json_decref(call->asker.id);
	json_decref(call->parameters);
	free(call);
}

static void *run(void *argument)
{
	struct call *call = argument;
	struct server *server = call->server;
	struct error err;
	json_t *result = NULL;
	if (perform(call, &result, &err) < 0)
		result = result_of_failure(err.text);
	call_let_go(call);
	if (!call_is_cancelled(call))
		rpc_answer(server, &call->asker, result);
	else
		json_decref(result);
	HOLD(&server->lock);
	call_free(call);
	return NULL;
}

static struct call *find(struct server *server, const json_t *id)
{
	LIST_EACH (each, &server->calls)
		if (json_equal(CALL_OF(each)->asker.id, id) && !CALL_OF(each)->is_cancelled)
			return CALL_OF(each);
	return NULL;
}

int call_start(struct server *server, const struct asker *asker, const struct tool *tool,
               const json_t *parameters, struct error *err)
{
	HOLD(&server->lock);
	if (server->call_count == CALLS_MAX)
		return error_say(err, EAGAIN, "%d calls are in progress, which is the limit",
		                 CALLS_MAX);
	struct call *call = malloc(sizeof(*call));
	if (!call)
		return error_oom(err);
	*call = (struct call){
		.server = server,
		.arguments = json_object_get(parameters, "arguments"),
		.progress_token =
			json_object_get(json_object_get(parameters, "_meta"), "progressToken"),
		.asker = { json_incref(asker->id), asker->is_modern },
		.tool = *tool,
		.parameters = json_incref((json_t *)parameters),
		.daemon = -1,
	};
	list_init(&call->link);
	list_push(&server->calls, &call->link);
	server->call_count++;
	pthread_t thread;
	int code = pthread_create(&thread, NULL, run, call);
	if (code == 0)
		return -pthread_detach(thread);
	call_free(call);
	return error_set(err, code, "start a thread");
}

static void cancel(struct call *call)
{
	call->is_cancelled = true;
	if (call->daemon >= 0)
		shutdown(call->daemon, SHUT_RDWR);
	pthread_cond_broadcast(&call->server->changed);
}

void calls_cancel(struct server *server, const json_t *id)
{
	HOLD(&server->lock);
	struct call *call = find(server, id);
	if (call)
		cancel(call);
}

void calls_finish(struct server *server)
{
	int64_t deadline = clock_steady() + LAST_PATIENCE;
	HOLD(&server->lock);
	while (server->call_count > 0 && cond_wait_until(&server->changed, &server->lock, deadline))
		continue;
	LIST_EACH (each, &server->calls)
		cancel(CALL_OF(each));
	while (server->call_count > 0)
		pthread_cond_wait(&server->changed, &server->lock);
}
