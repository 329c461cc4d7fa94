/* mhd_callbacks.c - a request's course, as libmicrohttpd reports it: its head, its body, and its end. */
#include "fs/base/cleanup.h"
#include "fs/base/units.h"
#include "runner/api/http/internal.h"

/* Most clients read no reply until they have sent all, so this much is read for their sake. */
#define DROPPED_MAX (256 * MIB)

void intake_connection(void *premises, struct MHD_Connection *connection, void **peer,
                       enum MHD_ConnectionNotificationCode code)
{
	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		peer_leave(*peer);
		return;
	}
	*peer = peer_join(
		((struct premises *)premises)->peers,
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
}

void *intake_target(void *context, const char *target, struct MHD_Connection *connection)
{
	const struct premises *premises = context;
	struct peer *peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
	                            ->socket_context;
	size_t size = strlen(target ?: "") + 1;
	struct visit *visit = peer ? malloc(sizeof(*visit) + size) : NULL;
	if (!visit)
		return NULL;
	*visit = (struct visit){
		{ premises->jobs, premises->settings, premises->e2b }, premises, connection, peer
	};
	memcpy(visit->target, target ?: "", size);
	return visit;
}

static void close_sink(struct visit *visit)
{
	if (visit->sink.close)
		visit->sink.close(visit->sink.context);
	visit->sink = (struct sink){ 0 };
}

static void fail(struct visit *visit, const struct error *failure)
{
	close_sink(visit);
	reply_failure(visit, failure);
}

/* 0 for one that comes in chunks. */
static uint64_t announced_size(const struct visit *visit)
{
	uint64_t size = 0;
	const char *length = call_header(&visit->call, "Content-Length");
	return length && count_parse(length, &size, NULL) < 0 ? UINT64_MAX : size;
}

static int prepare_for_body(struct visit *visit, struct error *err)
{
	enum body_kind kind = visit->route->body;
	const struct dialect *dialect = visit->route->dialect;
	const char *coding = call_header(&visit->call, "Content-Encoding");
	if (kind == BODY_NONE)
		return 0;
	if (coding && !(dialect && dialect->takes_coded_bodies) &&
	    strcasecmp(coding, "identity") != 0)
		return call_refuse(&visit->call, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, err,
		                   "Content-Encoding: the body must be sent as it is");
	return kind == BODY_JSON ? body_expect(visit, announced_size(visit), err)
	                         : visit->route->handle(&visit->call, err);
}

static enum MHD_Result take_head(struct visit *visit, const char *path)
{
	struct error err;
	int rc = router_find(visit, path, &err)
	                 ?: access_admit(visit, &err) ?: prepare_for_body(visit, &err);
	visit_restart_clock(visit);
	if (rc == 0)
		return MHD_YES;
	fail(visit, &err);
	bool spares_body =
		call_header(&visit->call, "Expect") || announced_size(visit) > DROPPED_MAX;
	return spares_body || !visit->reply ? reply_send(visit) : MHD_YES;
}

static int collect(struct visit *visit, const char *bytes, size_t size, struct error *err)
{
	int rc = body_expect(visit, visit->json.size + size, err);
	return rc < 0 || buffer_append(&visit->json, bytes, size) ? rc : error_oom(err);
}

static enum MHD_Result take_bytes(struct visit *visit, const char *bytes, size_t size)
{
	if (visit->reply || visit->route->body == BODY_NONE)
		return (visit->dropped += size) <= DROPPED_MAX ? MHD_YES : MHD_NO;
	struct error err;
	int rc = visit->sink.write ? visit->sink.write(visit->sink.context, bytes, size, &err)
	                           : collect(visit, bytes, size, &err);
	visit_restart_clock(visit);
	if (rc == 0)
		return MHD_YES;
	fail(visit, &err);
	return visit->reply ? MHD_YES : MHD_NO;
}

static int answer(struct visit *visit, struct error *err)
{
	if (visit->sink.finish)
		return visit->sink.finish(visit->sink.context, err);
	int rc = visit->route->body == BODY_JSON ? body_parse(visit, err) : 0;
	return rc < 0 ? rc : visit->route->handle(&visit->call, err);
}

static enum MHD_Result take_end(struct visit *visit)
{
	struct error err;
	if (!visit->reply && answer(visit, &err) < 0)
		fail(visit, &err);
	close_sink(visit);
	return reply_send(visit);
}

enum MHD_Result intake_request(void *premises, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *bytes,
                               size_t *size, void **context)
{
	struct visit *visit = *context;
	if (!visit)
		return MHD_NO;
	if (!visit->method) {
		visit->method = method;
		visit->call.is_head = strcmp(method, "HEAD") == 0;
		return take_head(visit, path);
	}
	size_t taken = *size;
	*size = 0;
	return taken > 0 ? take_bytes(visit, bytes, taken) : take_end(visit);
}

void intake_done(void *premises, struct MHD_Connection *connection, void **context,
                 enum MHD_RequestTerminationCode code)
{
	AUTO_FREE struct visit *visit = TAKE(*context);
	if (!visit)
		return;
	close_sink(visit);
	reply_drop(visit);
	peer_rest(visit->peer, visit->status);
	json_decref((json_t *)visit->call.body);
	buffer_free(&visit->parameters);
	buffer_free(&visit->query);
	buffer_free(&visit->json);
	buffer_free(&visit->headers);
}
