#include "runner/api/control/connection.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/api/control/protocol.h"

/* A client sends its request as soon as it is greeted. */
#define REQUEST_TIMEOUT (60 * SECOND)

/* Every request that the socket offers. */
static const struct control_operation {
	const char *name;
	control_handler *handle;
	/* If only the owner may ask: the action, as the refusal words it. */
	const char *owner_only;
} operations[] = {
	{ "status", control_handle_status },
	{ "mount", control_handle_mount }, /* The handler lets only the owner move the mount. */
	{ "stop", control_handle_stop, .owner_only = "stop it" },
	{ "serve", control_handle_serve, .owner_only = "turn HTTP on or off" },
	{ "port", control_handle_port },
	{ "jobs", control_handle_jobs },
	{ "artifacts", control_handle_artifacts },
	{ "show", control_handle_show },
	{ "cat", control_handle_cat },
	{ "log", control_handle_log },
	{ "events", control_handle_events },
	{ "run", control_handle_run },
	{ "exec", control_handle_exec },
	{ "sandbox", control_handle_sandbox },
	{ "kill", control_handle_kill },
	{ "put", control_handle_put },
	{ "fetch", control_handle_fetch },
	{ "look", control_handle_list_files },
	{ "set_policy", control_handle_set_policy },
	{ "finish", control_handle_finish },
	{ "cancel", control_handle_cancel },
	{ "wait", control_handle_wait },
	{ "export", control_handle_export },
	{ "diff", control_handle_diff },
	{ "explain", control_handle_explain },
	{ "try_policy", control_handle_try_policy },
	{ "suggest", control_handle_suggest },
	{ "remove", control_handle_remove },
	{ "import_image", control_handle_import_image },
	{ "export_image", control_handle_export_image },
	{ "images", control_handle_images },
	{ "show_image", control_handle_show_image },
	{ "remove_image", control_handle_remove_image },
	{ "share_image", control_handle_share_image, .owner_only = "share an image" },
	{ "commit", control_handle_commit },
	{ "measure", control_handle_measure },
	{ "collect", control_handle_collect },
	{ "verify", control_handle_verify },
	{ "sync", control_handle_sync },
	{ "backup", control_handle_backup, .owner_only = "back it up" },
	{ "confirm_restore", control_handle_confirm_restore, .owner_only = "confirm a restore" },
	{ "confirm_bucket", control_handle_confirm_bucket, .owner_only = "confirm its bucket" },
	{ "create_key", control_handle_create_key, .owner_only = "make a key" },
	{ "keys", control_handle_keys, .owner_only = "list its keys" },
	{ "revoke_key", control_handle_revoke_key, .owner_only = "revoke a key" },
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

/* Checks the caller's credentials. The socket's mode allows the same callers, but someone may have
 * changed that mode. */
static int authorize_caller(struct control_connection *connection, struct buffer *groups,
                            struct error *err)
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
	return error_msg(
		err, EACCES,
		"permission denied: the store '%s' is only for its owner and the members of "
		"its control.group",
		connection->service->store_path);
}

static int dispatch(struct control_connection *connection, const json_t *request,
                    json_t **out_result, struct error *err)
{
	const char *name = json_get_text_or_empty(request, "op");
	for (const struct control_operation *op = operations;
	     op < operations + ARRAY_SIZE(operations); op++) {
		if (strcmp(op->name, name) != 0)
			continue;
		if (op->owner_only && !connection->is_owner)
			return error_msg(err, EACCES,
			                 "permission denied: only the store's owner may %s",
			                 op->owner_only);
		return op->handle(connection, request, out_result, err);
	}
	return error_malformed_request(err, "op");
}

int control_set_result(json_t *result, json_t **out_result, struct error *err)
{
	*out_result = result;
	return result ? 0 : error_oom(err);
}

int control_find_job(struct control_connection *connection, const json_t *request,
                     struct catalog_entry *out_job, struct error *err)
{
	const char *name = json_get_text(request, "job");
	return name ? jobs_find(connection->service->jobs, name, out_job, err)
	            : error_malformed_request(err, "job");
}

int control_wait_readable(struct control_connection *connection, int fd, const int pipes[2],
                          struct error *err)
{
	struct pollfd waits[] = { { fd, POLLIN },
		                  { connection->wire.fd, POLLRDHUP },
		                  { pipes ? pipes[0] : -1 },
		                  { pipes ? pipes[1] : -1 } };
	poll(waits, ARRAY_SIZE(waits), -1);
	if (waits[1].revents || waits[2].revents || waits[3].revents)
		return error_msg(err, EPIPE, "the client has gone");
	return 0;
}

/* The job service waits for one descriptor at a time. */
static int poll_for_waiter(void *context, struct pollfd *waits, size_t count, int64_t deadline,
                           struct error *err)
{
	const struct control_connection *connection = context;
	struct pollfd all[] = { waits[0],
		                { connection->wire.fd, POLLRDHUP },
		                { connection->service->closing_fd, POLLIN } };
	int ready = poll(all, ARRAY_SIZE(all), clock_poll_timeout(deadline));
	waits[0] = all[0];
	return all[1].revents || all[2].revents
	               ? error_msg(err, EPIPE, "the client has gone, or the daemon is stopping")
	               : ready != 0;
}

struct waiter control_waiter(struct control_connection *connection)
{
	return (struct waiter){ poll_for_waiter, connection };
}

int control_send_row(void *context, json_t *record, struct error *err)
{
	struct control_connection *connection = context;
	return wire_send(&connection->wire, json_pack("{s:O}", "row", record), NULL, err);
}

int control_send_warning(struct control_connection *connection, const char *text, struct error *err)
{
	return wire_send(&connection->wire, json_pack("{s:o}", "warning", wire_from_bytes(text)),
	                 NULL, err);
}

int control_warn_incomplete(struct control_connection *connection, const char *path,
                            struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	buffer_printf(&text, "'%s' is incomplete: its writer was cut off", path);
	return control_send_warning(connection, buffer_text(&text), err);
}

void control_send_result(struct control_connection *connection, json_t *result,
                         const struct error *failure)
{
	AUTO_JSON json_t *owned = result;
	json_t *message = failure ? json_pack("{s:o}", "error", wire_from_error(failure))
	                          : json_pack("{s:O}", "result", owned);
	/* If the send fails, the client has gone, or learns of it from the end of the
	 * connection. */
	if (wire_send(&connection->wire, message, NULL, NULL) < 0)
		shutdown(connection->wire.fd, SHUT_RDWR);
}

static int receive_request(struct control_connection *connection, json_t **out_request,
                           struct error *err)
{
	json_t *greeting = json_pack("{s:i}", "protocol", CONTROL_PROTOCOL_VERSION);
	int rc = wire_send(&connection->wire, greeting, NULL, err);
	if (rc < 0)
		return rc;
	return wire_receive(&connection->wire, clock_steady() + REQUEST_TIMEOUT, out_request, NULL,
	                    err);
}

void control_connection_serve(struct control_connection *connection)
{
	struct error err;
	AUTO_BUFFER struct buffer groups = { 0 };
	AUTO_JSON json_t *request = NULL;
	json_t *result = NULL;
	int rc = authorize_caller(connection, &groups, &err)
	                 ?: receive_request(connection, &request, &err);
	if (rc == 0)
		rc = dispatch(connection, request, &result, &err);
	if (!connection->wants_stop)
		control_send_result(connection, result, rc < 0 ? &err : NULL);
}
