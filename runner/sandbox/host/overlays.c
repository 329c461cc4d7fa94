/* overlays.c - keeping a sandbox's view of the host's directories up to date.
 *
 * The daemon refreshes every overlay itself (overlay.h). A name that a process has pinned survives
 * that, so while processes run it also has the launcher check for those (setup/remount.h).
 */
#include <sys/socket.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "runner/sandbox/common/overlay.h"
#include "runner/sandbox/host/internal.h"

#define REFRESH_INTERVAL SECOND

void overlays_keep_spec(struct sandbox_overlays *overlays, json_t *spec, const char *store)
{
	struct stat status = { 0 };
	stat(store, &status);
	overlays->spec =
		json_pack("{s:O, s:I, s:I}", "spec", spec, "store_device",
	                  (json_int_t)status.st_dev, "store_inode", (json_int_t)status.st_ino);
}

int overlays_add(struct sandbox_overlays *overlays, struct wire_fds *fds, struct error *err)
{
	if (fds->count != 1)
		return error_set(err, EMFILE, "take the sandbox's descriptors");
	if (!buffer_append(&overlays->contexts, &fds->fd[0], sizeof(int)))
		return error_oom(err);
	take_fd(&fds->fd[0]);
	return 0;
}

static void receive_remounted(struct sandbox_overlays *overlays)
{
	while (overlays->receiver.fd >= 0) {
		AUTO_JSON json_t *message = NULL;
		CLEANUP(wire_fds_close) struct wire_fds fds = { 0 };
		if (wire_receive(&overlays->receiver, 0, &message, &fds, NULL) < 0 ||
		    overlays_add(overlays, &fds, NULL) < 0)
			return;
	}
}

static void refresh(struct sandbox_overlays *overlays)
{
	ASSERT_HELD(&overlays->lock);
	receive_remounted(overlays);
	overlays->refreshed_at = clock_steady();
	BUFFER_EACH (int, context, &overlays->contexts)
		overlay_refresh(*context);
}

static bool has_processes(const struct sandbox *sandbox)
{
	return sandbox->running > 0 || sandbox->others_alive;
}

int64_t sandbox_refresh_if_due(struct sandbox *sandbox)
{
	struct sandbox_overlays *overlays = &sandbox->overlays;
	if (!has_processes(sandbox))
		return NEVER;
	HOLD(&overlays->lock);
	if (overlays->contexts.size == 0)
		return NEVER;
	if (clock_steady() >= overlays->refreshed_at + REFRESH_INTERVAL)
		refresh(overlays);
	return overlays->refreshed_at + REFRESH_INTERVAL;
}

static int make_socket_pair(int *out_first, int *out_second, struct error *err)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, errno, "make a socket");
	*out_first = pair[0];
	*out_second = pair[1];
	return 0;
}

/* Most sandboxes never need these descriptors, so they are made on first use. */
static int prepare_remount(struct sandbox_overlays *overlays, struct error *err)
{
	if (overlays->spec_file < 0) {
		int rc = channel_write_json(overlays->spec, &overlays->spec_file, err);
		if (rc < 0)
			return rc;
	}
	if (overlays->sender >= 0)
		return 0;
	return make_socket_pair(&overlays->receiver.fd, &overlays->sender, err);
}

static int start_remount(struct sandbox *sandbox, int *out_result, struct error *err)
{
	const struct sandbox_overlays *overlays = &sandbox->overlays;
	AUTO_CLOSE int reader = -1, writer = -1;
	int rc = make_socket_pair(&reader, &writer, err);
	if (rc < 0)
		return rc;
	struct wire_fds fds = { .count = REMOUNT_FD_COUNT };
	fds.fd[REMOUNT_FD_SPEC] = overlays->spec_file;
	fds.fd[REMOUNT_FD_NAMESPACE] = overlays->namespace;
	fds.fd[REMOUNT_FD_PROC] = sandbox->proc;
	fds.fd[REMOUNT_FD_OVERLAYS] = overlays->sender;
	fds.fd[REMOUNT_FD_RESULT] = writer;
	rc = launcher_request(sandbox->launcher, "remount", &fds, err);
	if (rc == 0)
		*out_result = take_fd(&reader);
	return rc;
}

int overlays_update(struct sandbox *sandbox, int *out_result, struct error *err)
{
	struct sandbox_overlays *overlays = &sandbox->overlays;
	{
		HOLD(&overlays->lock);
		refresh(overlays);
		if (overlays->namespace < 0 || !has_processes(sandbox) ||
		    BUFFER_COUNT(&overlays->contexts, int) >= OVERLAYS_MAX)
			return 0;
		int rc = prepare_remount(overlays, err);
		if (rc < 0)
			return rc;
	}
	return start_remount(sandbox, out_result, err);
}

void overlays_free(struct sandbox_overlays *overlays)
{
	BUFFER_EACH (int, context, &overlays->contexts)
		close_fd(context);
	buffer_free(&overlays->contexts);
	close_fd(&overlays->namespace);
	close_fd(&overlays->spec_file);
	close_fd(&overlays->sender);
	close_fd(&overlays->receiver.fd);
	wire_free(&overlays->receiver);
	json_decref(overlays->spec);
}
