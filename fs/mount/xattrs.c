/* Requests about extended attributes. */
#include "fs/mount/internal.h"

/* A size of 0 asks how large the value is. */
static void reply_bytes(fuse_req_t request, int rc, const struct buffer *bytes, size_t size,
                        const struct error *err)
{
	if (rc < 0 || (size > 0 && bytes->size > size))
		reply_status(request, rc ?: -ERANGE, err);
	else if (size == 0)
		fuse_reply_xattr(request, bytes->size);
	else
		fuse_reply_buf(request, bytes->data, bytes->size);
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
	if (xattr_is_virtual(name))
		rc = virtual_xattr_get(mount_of(request), volume, ino_of(id), name, &value, &err);
	else
		rc = volume_get_xattr(volume, ino_of(id), name, &value, &err);
	reply_bytes(request, rc, &value, size, &err);
}

/* A job isn't shown the virtual attributes, which its `cp -a` and `rsync -X` would try to copy. */
static void on_listxattr(fuse_req_t request, fuse_ino_t id, size_t size)
{
	struct error err;
	AUTO_BUFFER struct buffer names = { 0 };
	if (is_virtual_node(id)) {
		reply_bytes(request, 0, &names, size, NULL);
		return;
	}
	AUTO_VOLUME struct volume *volume = request_volume(request, id, false);
	if (!volume)
		return;
	int rc = volume_list_xattrs(volume, ino_of(id), &names, &err);
	if (rc == 0 && request_caller(request) != CALLER_JOB)
		rc = virtual_xattrs_list(mount_of(request), volume, ino_of(id), &names, &err);
	reply_bytes(request, rc, &names, size, &err);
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
