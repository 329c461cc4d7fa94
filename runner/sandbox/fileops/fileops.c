#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/sandbox/fileops/internal.h"

static const struct {
	const char *op;
	fileops_handler *serve;
} requests[] = {
	{ "stage", fileops_handle_stage }, { "prepare", fileops_handle_prepare },
	{ "place", fileops_handle_place }, { "stat", fileops_handle_stat },
	{ "list", fileops_handle_list },   { "open", fileops_handle_open },
	{ "send", fileops_handle_send },   { "mkdir", fileops_handle_mkdir },
	{ "move", fileops_handle_move },   { "remove", fileops_handle_remove },
	{ "watch", fileops_handle_watch },
};

int fileops_reply(struct fileops *fileops, json_t *message, struct error *err)
{
	return wire_send(&fileops->daemon, message, NULL, err);
}

static int serve_request(struct fileops *fileops, struct wire_fds *fds, struct error *err)
{
	AUTO_JSON json_t *request = NULL;
	int rc = wire_receive(&fileops->daemon, NEVER, &request, fds, err);
	if (rc < 0)
		return rc;
	if (!fileops->path)
		fileops->path = wire_to_bytes(json_object_get(request, "path"));
	if (!fileops->path)
		return error_oom(err);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		if (strcmp(json_get_text_or_empty(request, "op"), requests[i].op) == 0)
			return requests[i].serve(fileops, request, err);
	return error_msg(err, EPROTO, "fileops has no such request");
}

void fileops_serve(int socket, int remount_result, const struct sandbox_spec *spec)
{
	struct error err;
	struct wire_fds fds = { 0 };
	struct fileops fileops = {
		.daemon = { .fd = STDIN_FILENO, .accepts_fds = true },
		.artifacts_dir = spec->artifacts_dir,
		.fds = &fds,
		.file = -1,
		.replacement.temp_dir_fd = -1,
	};
	if (dup2(socket, STDIN_FILENO) < 0 ||
	    (remount_result >= 0 && dup2(remount_result, STDOUT_FILENO) < 0) ||
	    close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
		_exit(1);
	if (remount_result >= 0) /* most requests need no grant, so a failure stops none */
		IGNORE_RESULT(message_await_remount(STDOUT_FILENO, NULL));
	while (serve_request(&fileops, &fds, &err) == 0)
		wire_fds_close(&fds);
	wire_fds_close(&fds);
	replacement_undo(&fileops.replacement);
	_exit(fileops_reply(&fileops, message_from_error(&err), NULL) < 0);
}
