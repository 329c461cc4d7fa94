/* Requests about extended attributes. */
#include <string.h>

#include "fs/base/text.h"
#include "fs/mount/internal.h"

#define OVERLAY_XATTR_PREFIX "user.overlay."

static bool is_hidden(const struct volume *volume, fuse_ino_t id, const char *name)
{
	if (volume_kind(volume) != VOLUME_ROOT)
		return false;
	return xattr_is_virtual(name) || (in_view(id) && text_starts(name, OVERLAY_XATTR_PREFIX));
}

static void remove_hidden(const struct volume *volume, fuse_ino_t id, struct buffer *names)
{
	for (size_t at = 0; at < names->size;) {
		size_t size = strlen(names->data + at) + 1;
		if (is_hidden(volume, id, names->data + at))
			buffer_splice(names, at, size, NULL, 0);
		else
			at += size;
	}
}

/* Replies EOPNOTSUPP and never ENOSYS, after which the kernel would stop sending GETXATTR. */
static void on_getxattr(fuse_req_t request, fuse_ino_t id, const char *name, size_t size)
{
	if (is_virtual_node(id) || !xattr_is_supported(name)) {
		fuse_reply_err(request, xattr_is_supported(name) ? ENODATA : EOPNOTSUPP);
		return;
	}
	struct error err;
	AUTO_BUFFER struct buffer value = { 0 };
	AUTO_VOLUME struct volume *volume = request_volume(request, id, false);
	if (!volume)
		return;
	int rc;
	if (is_hidden(volume, id, name))
		rc = -ENODATA;
	else if (xattr_is_virtual(name))
		rc = virtual_xattr_get(mount_of(request), volume, ino_of(id), name, &value, &err);
	else
		rc = volume_get_xattr(volume, ino_of(id), name, &value, &err);
	reply_xattr(request, rc, &value, size, &err);
}

/* A job isn't shown the virtual attributes, which its `cp -a` and `rsync -X` would try to copy. */
static void on_listxattr(fuse_req_t request, fuse_ino_t id, size_t size)
{
	struct error err;
	AUTO_BUFFER struct buffer names = { 0 };
	if (is_virtual_node(id)) {
		reply_xattr(request, 0, &names, size, NULL);
		return;
	}
	AUTO_VOLUME struct volume *volume = request_volume(request, id, false);
	if (!volume)
		return;
	int rc = volume_list_xattrs(volume, ino_of(id), &names, &err);
	if (volume_kind(volume) == VOLUME_ROOT)
		remove_hidden(volume, id, &names);
	else if (rc == 0 && request_caller(request) != CALLER_JOB)
		rc = virtual_xattrs_list(mount_of(request), volume, ino_of(id), &names, &err);
	reply_xattr(request, rc, &names, size, &err);
}

static void on_setxattr(fuse_req_t request, fuse_ino_t id, const char *name, const char *value,
                        size_t size, int flags)
{
	struct error err;
	AUTO_VOLUME struct volume *volume = request_volume(request, id, true);
	if (!volume)
		return;
	int rc = -EOPNOTSUPP;
	if (xattr_is_supported(name))
		rc = volume_set_xattr(volume, ino_of(id), name, value, size, flags, &err);
	reply_status(request, rc, &err);
}

static void on_removexattr(fuse_req_t request, fuse_ino_t id, const char *name)
{
	on_setxattr(request, id, name, NULL, 0, 0);
}

void xattrs_operations(struct fuse_lowlevel_ops *operations)
{
	operations->getxattr = on_getxattr;
	operations->listxattr = on_listxattr;
	operations->setxattr = on_setxattr;
	operations->removexattr = on_removexattr;
}
