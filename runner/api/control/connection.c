#include "runner/api/control/connection.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/api/control/protocol.h"

/* A client sends its request as soon as it is greeted. */
#define REQUEST_PATIENCE (60 * SECOND)

/* All that the socket offers. */
static const struct operation {
	const char *name;
	request_handler *handle;
	const char *owner_only; /* what it does, in the words of a refusal */
} operations[] = {
	{ "status", request_status },
	{ "mount", request_mount }, /* which lets only the owner move it */
	{ "stop", request_stop, .owner_only = "stop it" },
	{ "serve", request_serve, .owner_only = "turn HTTP on or off" },
	{ "port", request_port },
	{ "jobs", request_jobs },
	{ "artifacts", request_artifacts },
	{ "show", request_show },
	{ "cat", request_cat },
	{ "log", request_log },
	{ "events", request_events },
	{ "run", request_run },
	{ "exec", request_exec },
	{ "sandbox", request_sandbox },
	{ "kill", request_kill },
	{ "put", request_put },
	{ "fetch", request_fetch },
	{ "look", request_look },
	{ "set_policy", request_set_policy },
	{ "finish", request_finish },
	{ "cancel", request_cancel },
	{ "wait", request_wait },
	{ "export", request_export },
	{ "diff", request_diff },
	{ "explain", request_explain },
	{ "try_policy", request_try_policy },
	{ "suggest", request_suggest },
	{ "remove", request_remove },
	{ "measure", request_measure },
	{ "collect", request_collect },
	{ "verify", request_verify },
	{ "sync", request_sync },
	{ "backup", request_backup, .owner_only = "back it up" },
	{ "confirm_restore", request_confirm_restore, .owner_only = "confirm a restore" },
	{ "confirm_bucket", request_confirm_bucket, .owner_only = "confirm its bucket" },
	{ "create_key", request_create_key, .owner_only = "make a key" },
	{ "keys", request_keys, .owner_only = "list its keys" },
	{ "revoke_key", request_revoke_key, .owner_only = "revoke a key" },
};

static int read_groups(int fd, struct buffer *out_groups, struct error *err)
{
	socklen_t size = 0;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) < 0 && errno != ERANGE)
		return error_set(err, errno, "ask for the caller's groups");
	if (!buffer_reserve(out_groups, size))
		return error_oom(err);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, out_groups->data, &size) < 0)
		return error_set(err, errno, "ask for the caller's groups");
	out_groups->size = size;
	return 0;
}

static bool is_member(const struct caller *caller, gid_t group)
{
	for (size_t i = 0; i < caller->group_count; i++)
		if (caller->groups[i] == group)
			return true;
	return caller->gid == group;
}

/* The socket's mode says the same, but that is a file's, and anyone may have changed it. */
static int identify(struct connection *connection, struct buffer *groups, struct error *err)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);
	if (getsockopt(connection->wire.fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return error_set(err, errno, "ask who the caller is");
	int rc = read_groups(connection->wire.fd, groups, err);
	if (rc < 0)
		return rc;
	connection->caller = (struct caller){ peer.uid, peer.gid, BUFFER_ITEMS(groups, gid_t),
		                              BUFFER_COUNT(groups, gid_t) };
	connection->is_owner = peer.uid == geteuid() || peer.uid == 0;

	gid_t group = connection->service->settings->control_group;
	if (connection->is_owner || (group != NO_GROUP && is_member(&connection->caller, group)))
		return 0;
	return error_say(
		err, EACCES,
		"permission denied: the store '%s' is only for its owner and the members of "
		"its control.group",
		connection->service->store_path);
}

static int dispatch(struct connection *connection, const json_t *request, json_t **out_result,
                    struct error *err)
{
	const char *name = text_or_empty(request, "op");
	for (const struct operation *op = operations; op < operations + ARRAY_SIZE(operations);
	     op++) {
		if (strcmp(op->name, name) != 0)
			continue;
		if (op->owner_only && !connection->is_owner)
			return error_say(err, EACCES,
			                 "permission denied: only the store's owner may %s",
			                 op->owner_only);
		return op->handle(connection, request, out_result, err);
	}
	return error_malformed(err, "op");
}

int request_give(json_t *result, json_t **out_result, struct error *err)
{
	*out_result = result;
	return result ? 0 : error_oom(err);
}

int request_find_job(struct connection *connection, const json_t *request,
                     struct catalog_entry *out_job, struct error *err)
{
	const char *name = text_at(request, "job");
	return name ? jobs_find(connection->service->jobs, name, out_job, err)
	            : error_malformed(err, "job");
}

int connection_await(struct connection *connection, int fd, const int pipes[2], struct error *err)
{
	struct pollfd waits[] = { { fd, POLLIN },
		                  { connection->wire.fd, POLLRDHUP },
		                  { pipes ? pipes[0] : -1 },
		                  { pipes ? pipes[1] : -1 } };
	poll(waits, ARRAY_SIZE(waits), -1);
	if (waits[1].revents || waits[2].revents || waits[3].revents)
		return error_say(err, EPIPE, "the client has gone");
	return 0;
}

/* The job service waits for one descriptor at a time. */
static int await_one(void *context, struct pollfd *waits, size_t count, int64_t deadline,
                     struct error *err)
{
	const struct connection *connection = context;
	struct pollfd all[] = { waits[0],
		                { connection->wire.fd, POLLRDHUP },
		                { connection->service->closing_fd, POLLIN } };
	int ready = poll(all, ARRAY_SIZE(all), clock_poll_timeout(deadline));
	waits[0] = all[0];
	return all[1].revents || all[2].revents
	               ? error_say(err, EPIPE, "the client has gone, or the daemon is stopping")
	               : ready != 0;
}

struct patience connection_patience(struct connection *connection)
{
	return (struct patience){ await_one, connection };
}

int connection_send_row(void *context, json_t *record, struct error *err)
{
	struct connection *connection = context;
	return wire_send(&connection->wire, json_pack("{s:O}", "row", record), NULL, err);
}

int connection_warn(struct connection *connection, const char *text, struct error *err)
{
	return wire_send(&connection->wire, json_pack("{s:o}", "warning", wire_from_bytes(text)),
	                 NULL, err);
}

int connection_warn_of_cut(struct connection *connection, const char *path, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	buffer_printf(&text, "'%s' is incomplete: its writer was cut off", path);
	return connection_warn(connection, buffer_text(&text), err);
}

void connection_conclude(struct connection *connection, json_t *result, const struct error *failure)
{
	AUTO_JSON json_t *owned = result;
	json_t *message = failure ? json_pack("{s:o}", "error", wire_from_error(failure))
	                          : json_pack("{s:O}", "result", owned);
	/* A client that can't be told has gone, or learns from the end of the connection. */
	if (wire_send(&connection->wire, message, NULL, NULL) < 0)
		shutdown(connection->wire.fd, SHUT_RDWR);
}

void connection_serve(struct connection *connection)
{
	struct error err;
	AUTO_BUFFER struct buffer groups = { 0 };
	AUTO_JSON json_t *request = NULL;
	json_t *result = NULL;
	int rc = identify(connection, &groups, &err);
	if (rc == 0)
		rc = wire_send(&connection->wire, json_pack("{s:i}", "protocol", PROTOCOL), NULL,
		               &err);
	if (rc == 0)
		rc = wire_receive(&connection->wire, clock_steady() + REQUEST_PATIENCE, &request,
		                  NULL, &err);
	if (rc == 0)
		rc = dispatch(connection, request, &result, &err);
	if (!connection->wants_stop)
		connection_conclude(connection, result, rc < 0 ? &err : NULL);
}
