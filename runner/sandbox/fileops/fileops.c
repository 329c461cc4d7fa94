#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/sandbox/fileops/internal.h"

static const struct {
	const char *op;
	clerk_task *serve;
} requests[] = {
	{ "stage", serve_stage },   { "prepare", serve_prepare }, { "place", serve_place },
	{ "stat", serve_stat },     { "list", serve_list },       { "open", serve_open },
	{ "send", serve_send },     { "mkdir", serve_mkdir },     { "move", serve_move },
	{ "remove", serve_remove }, { "watch", serve_watch },
};

int clerk_answer(struct clerk *clerk, json_t *message, struct error *err)
{
	return wire_send(&clerk->daemon, message, NULL, err);
}

static int serve_request(struct clerk *clerk, struct wire_fds *fds, struct error *err)
{
	AUTO_JSON json_t *request = NULL;
	int rc = wire_receive(&clerk->daemon, NEVER, &request, fds, err);
	if (rc < 0)
		return rc;
	if (!clerk->path)
		clerk->path = wire_to_bytes(json_object_get(request, "path"));
	if (!clerk->path)
		return error_oom(err);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		if (strcmp(text_or_empty(request, "op"), requests[i].op) == 0)
			return requests[i].serve(clerk, request, err);
	return error_say(err, EPROTO, "a clerk has no such request");
}

static _Noreturn void run(int socket, bool in_residence)
{
	struct error err;
	struct wire_fds fds = { 0 };
	struct clerk clerk = {
		.daemon = { .fd = STDIN_FILENO, .accepts_fds = true },
		.in_residence = in_residence,
		.fds = &fds,
		.file = -1,
		.replacement.holder = -1,
	};
	if (dup2(socket, STDIN_FILENO) < 0 || close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
		_exit(1);
	while (serve_request(&clerk, &fds, &err) == 0)
		wire_fds_close(&fds);
	wire_fds_close(&fds);
	replacement_undo(&clerk.replacement);
	_exit(clerk_answer(&clerk, message_from_error(&err), NULL) < 0);
}

/* The child is no more dumpable than init. */
void clerk_start(int socket, bool in_residence)
{
	pid_t pid = fork();
	if (pid == 0)
		run(socket, in_residence);
	if (pid > 0)
		return;
	struct error err;
	error_describe(&err, errno, errno != EAGAIN, "%s",
	               errno == EAGAIN ? "the job has as many processes as limits.pids allows"
	                               : "start a process in the sandbox");
	IGNORE_RESULT(wire_send(&(struct wire){ socket }, message_from_error(&err), NULL, NULL));
}
