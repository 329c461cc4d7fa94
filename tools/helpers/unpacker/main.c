/* jobfs-unpacker - finds or unpacks a template's root for the daemon, which opens no such path
 * itself. See runner/image/unpacker_protocol.h. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/wire.h"
#include "runner/image/unpacker_protocol.h"
#include "tools/helpers/unpacker/cache.h"

static int set_real_path(json_t *reply, const char *path, struct error *err)
{
	AUTO_FREE char *real = realpath(path, NULL);
	if (!real)
		return error_set(err, errno, "resolve '%s'", path);
	return json_object_set_new(reply, "path", wire_from_bytes(real)) < 0 ? error_oom(err) : 0;
}

static int find_root(const char *store, const char *path, json_t *reply, struct wire_fds *lease,
                     struct error *err)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return error_set(err, errno, "can't use '%s'", path);
	if (S_ISDIR(status.st_mode))
		return set_real_path(reply, path, err);
	if (!S_ISREG(status.st_mode))
		return error_msg(err, EINVAL, "'%s' is neither a directory nor a tarball", path);

	AUTO_CLOSE int tarball = open(path, O_RDONLY | O_CLOEXEC);
	if (tarball < 0)
		return error_set(err, errno, "can't use '%s'", path);
	struct rootfs_name name;
	int rc = rootfs_cache_enter(store, err)
	                 ?: rootfs_cache_lease(path, tarball, &name, &lease->fd[0], err);
	if (rc < 0)
		return error_wrap(err, rc, "can't unpack '%s'", path);
	lease->count = 1;
	return set_real_path(reply, name.text, err);
}

static int collect(const char *store, const json_t *paths, struct error *err)
{
	AUTO_BUFFER struct buffer keep = { 0 };
	for (size_t i = 0; i < json_array_size(paths); i++) {
		AUTO_FREE char *path = wire_to_bytes(json_array_get(paths, i));
		struct stat status;
		keep.failed |= !path;
		if (path && stat(path, &status) == 0) {
			struct rootfs_name name = rootfs_cache_name(path, &status);
			buffer_append(&keep, &name, sizeof(name));
		}
	}
	if (keep.failed)
		return error_oom(err);
	int rc = rootfs_cache_enter(store, err);
	if (rc < 0)
		return rc;
	return rootfs_cache_collect(BUFFER_ITEMS(&keep, struct rootfs_name),
	                            BUFFER_COUNT(&keep, struct rootfs_name), err);
}

static int serve(struct wire *daemon, const json_t *request)
{
	AUTO_FREE char *store = wire_to_bytes(json_object_get(request, "store"));
	AUTO_FREE char *rootfs = wire_to_bytes(json_object_get(request, "rootfs"));
	const json_t *keep = json_object_get(request, "keep");
	json_t *reply = json_object();
	struct wire_fds lease = { 0 };
	struct error err;
	int rc;
	if (!store || (!rootfs && !keep))
		rc = error_oom(&err);
	else if (rootfs)
		rc = find_root(store, rootfs, reply, &lease, &err);
	else
		rc = collect(store, keep, &err);
	if (rc < 0)
		json_object_set_new(reply, "error", wire_from_error(&err));
	return wire_send(daemon, reply, &lease, NULL);
}

int main(void)
{
	struct stat socket;
	if (fstat(STDIN_FILENO, &socket) < 0 || !S_ISSOCK(socket.st_mode)) {
		(void)fputs(UNPACKER_PROGRAM ": only jobfsd starts this; see 'jobfs --help'\n",
		            stderr);
		return 2;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	umask(022);

	struct wire daemon = { .fd = STDIN_FILENO };
	AUTO_JSON json_t *request = NULL;
	int rc = wire_receive(&daemon, NEVER, &request, NULL, NULL) ?: serve(&daemon, request);
	wire_free(&daemon);
	return rc < 0;
}
