#include "runner/image/template_root.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "fs/base/child.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/wire.h"
#include "runner/image/unpacker_protocol.h"

static int exchange(struct wire *wire, json_t *request, int cancel_fd, json_t **out_answer,
                    struct wire_fds *out_fds, struct error *err)
{
	struct pollfd waits[] = {
		{ .fd = cancel_fd, .events = POLLIN },
		{ .fd = wire->fd, .events = POLLIN },
	};
	int rc = wire_send(wire, json_incref(request), NULL, err);
	if (rc == 0 && TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) < 0)
		return error_set(err, errno, "wait for " UNPACKER_PROGRAM);
	if (waits[0].revents)
		return error_msg(err, ECANCELED, "the job was cancelled");
	if (rc == 0)
		rc = wire_receive(wire, NEVER, out_answer, out_fds, err);
	if (rc == -ECONNRESET || rc == -EPIPE)
		return error_msg(err, EIO, UNPACKER_PROGRAM " was killed");
	const json_t *failure = json_object_get(*out_answer, "error");
	return failure ? wire_to_error(failure, err) : rc;
}

/* A template's path may lie on our own mount, so even a stat() of it is left to jobfs-unpacker.
 * `out_answer` and `out_fds` start empty, and are the caller's after a failure too. */
static int call_unpacker(json_t *request, int cancel_fd, json_t **out_answer,
                         struct wire_fds *out_fds, struct error *err)
{
	AUTO_CHILD struct child unpacker = { 0 };
	int rc = child_start(UNPACKER_PROGRAM, SOCK_STREAM, &unpacker, err);
	if (rc < 0)
		return rc;
	struct wire wire = { .fd = unpacker.socket, .accepts_fds = true };
	rc = exchange(&wire, request, cancel_fd, out_answer, out_fds, err);
	wire_free(&wire);
	return rc;
}

int template_root(const struct job_template *template, const char *store_path, int cancel_fd,
                  struct template_root *out_root, struct error *err)
{
	if (!template->rootfs) {
		*out_root = TEMPLATE_ROOT_NONE;
		return 0;
	}
	AUTO_JSON json_t *request = json_pack("{s:o, s:o}", "store", wire_from_bytes(store_path),
	                                      "rootfs", wire_from_bytes(template->rootfs));
	AUTO_JSON json_t *answer = NULL;
	CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
	int rc = call_unpacker(request, cancel_fd, &answer, &fds, err);
	if (rc < 0)
		return rc == -ECANCELED ? rc : error_wrap(err, rc, "template '%s'", template->name);
	char *path = wire_to_bytes(json_object_get(answer, "path"));
	if (!path)
		return error_oom(err);
	*out_root = (struct template_root){ path, fds.count ? fds.fd[--fds.count] : -1 };
	return 0;
}

void template_release(struct template_root *root)
{
	free(TAKE(root->path));
	close_fd(&root->lease);
}

int templates_collect(const struct templates *templates, const char *store_path, struct error *err)
{
	AUTO_BUFFER struct buffer cache = { 0 };
	if (buffer_printf(&cache, "%s/" ROOTFS_CACHE, store_path) && access(cache.data, F_OK) < 0)
		return 0;
	AUTO_JSON json_t *keep = json_array();
	for (size_t i = 0; i < templates->count; i++) {
		const char *rootfs = templates->items[i].rootfs;
		if (rootfs && json_array_append_new(keep, wire_from_bytes(rootfs)) < 0)
			return error_oom(err);
	}
	AUTO_JSON json_t *request =
		json_pack("{s:o, s:O}", "store", wire_from_bytes(store_path), "keep", keep);
	AUTO_JSON json_t *answer = NULL;
	int rc = call_unpacker(request, -1, &answer, NULL, err);
	return rc < 0 ? error_wrap(err, rc, "collect unpacked templates") : 0;
}
