/* The read-only mounts of images' layers, which only overlayfs and templates' binds use.
 *
 * A layer never changes, so the kernel caches all of it for good, links too. OPEN and OPENDIR are
 * answered with ENOSYS, after which the kernel sends neither again on this connection: using a file
 * that it has cached takes no request at all. A READ then comes with no file handle.
 *
 * The kernel caches no extended attribute, and overlayfs asks for some whenever a job first uses a
 * file. So the layers that have none share a connection on which GETXATTR too is answered with
 * ENOSYS, and the others have a second one.
 *
 * A node id is the number of an export and an inode number, since the owners that are shown depend
 * on the export. No thread of the daemon ever waits for these connections, so they end with the
 * daemon once the launcher has aborted the store's.
 */
#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"
#include "fs/tree/handle.h"
#include "fs/tree/links.h"

/* What a request about a node is served from. */
struct layer_request {
	fuse_req_t request;
	struct exported_volume export;
	struct volume *volume;
	struct error err;
};

static void layer_request_end(struct layer_request *layer)
{
	volume_drop(&layer->volume);
}

#define AUTO_LAYER_REQUEST CLEANUP(layer_request_end)

static int find_layer(struct layer_request *layer, fuse_ino_t id)
{
	struct mount *mount = mount_of(layer->request);
	if (!export_find_number(mount, (uint32_t)volume_of(id), &layer->export))
		return -ESTALE;
	return volume_get(mount->config.tree, layer->export.volume, &layer->volume, &layer->err);
}

/* Overlayfs takes all layers for one file system, so st_ino must differ between them. */
static struct fuse_entry_param layer_entry(const struct layer_request *layer,
                                           const struct stat *stat)
{
	struct fuse_entry_param entry = {
		.ino = node_id(layer->export.number, stat->st_ino),
		.attr = *stat,
		.attr_timeout = CACHE_FOREVER,
		.entry_timeout = CACHE_FOREVER,
	};
	entry.attr.st_ino = entry.ino;
	owners_show_to_user(&mount_of(layer->request)->config, layer->export.user, &entry.attr);
	return entry;
}

static void on_init(void *mount, struct fuse_conn_info *connection)
{
	connection->want = connection->capable & (FUSE_CAP_ASYNC_READ | FUSE_CAP_PARALLEL_DIROPS |
	                                          FUSE_CAP_READDIRPLUS | FUSE_CAP_CACHE_SYMLINKS);
	connection->max_background = UINT16_MAX;
}

static void look_up_export(fuse_req_t request, const char *name)
{
	AUTO_LAYER_REQUEST struct layer_request layer = { request };
	struct mount *mount = mount_of(request);
	if (!export_find_name(mount, name, &layer.export)) {
		fuse_reply_err(request, ENOENT);
		return;
	}
	struct stat stat;
	int rc = find_layer(&layer, node_id(layer.export.number, LAYER_TOP_INO))
	                 ?: volume_stat(layer.volume, LAYER_TOP_INO, &stat, &layer.err);
	if (rc == 0) {
		struct fuse_entry_param entry = layer_entry(&layer, &stat);
		rc = fuse_reply_entry(request, &entry);
	} else {
		reply_status(request, rc, &layer.err);
	}
	if (rc < 0)
		export_forget(mount, layer.export.number, 1);
}

/* A frozen volume keeps no node for the sake of a lookup, so those aren't forgotten. */
static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	if (parent == FUSE_ROOT_ID) {
		look_up_export(request, name);
		return;
	}
	AUTO_LAYER_REQUEST struct layer_request layer = { request };
	struct fuse_entry_param entry = { .entry_timeout = CACHE_FOREVER };
	struct stat stat;
	int rc = find_layer(&layer, parent)
	                 ?: volume_lookup(layer.volume, ino_of(parent), name, &stat, &layer.err);
	if (rc == 0)
		entry = layer_entry(&layer, &stat);
	if (rc == 0 || rc == -ENOENT)
		fuse_reply_entry(request, &entry);
	else
		reply_status(request, rc, &layer.err);
}

/* libfuse also calls this for each node of a BATCH_FORGET. */
static void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups)
{
	if (ino_of(id) == LAYER_TOP_INO)
		export_forget(mount_of(request), (uint32_t)volume_of(id), lookups);
	fuse_reply_none(request);
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	if (id == FUSE_ROOT_ID) {
		virtual_node_getattr(request, id, info);
		return;
	}
	AUTO_LAYER_REQUEST struct layer_request layer = { request };
	struct stat stat;
	int rc = find_layer(&layer, id) ?: volume_stat(layer.volume, ino_of(id), &stat, &layer.err);
	if (rc != 0) {
		reply_status(request, rc, &layer.err);
		return;
	}
	struct fuse_entry_param entry = layer_entry(&layer, &stat);
	reply_getattr(request, info, layer.volume, &entry);
}

static void on_readlink(fuse_req_t request, fuse_ino_t id)
{
	AUTO_LAYER_REQUEST struct layer_request layer = { request };
	AUTO_BUFFER struct buffer target = { 0 };
	int rc = find_layer(&layer, id)
	                 ?: volume_read_link(layer.volume, ino_of(id), &target, &layer.err);
	if (rc == 0)
		fuse_reply_readlink(request, buffer_text(&target));
	else
		reply_status(request, rc, &layer.err);
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	fuse_reply_err(request, ENOSYS);
}

static int open_file(struct layer_request *layer, fuse_ino_t id, struct handle **out_handle)
{
	return find_layer(layer, id)
	               ?: handle_open(layer->volume, ino_of(id), false, out_handle, &layer->err);
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
	AUTO_LAYER_REQUEST struct layer_request layer = { request };
	AUTO_FREE char *bytes = malloc(size);
	struct handle *handle = NULL;
	int rc = bytes ? open_file(&layer, id, &handle) : -ENOMEM;
	if (rc == 0)
		rc = handle_read(handle, (uint64_t)offset, bytes, size, &layer.err);
	if (rc >= 0)
		fuse_reply_buf(request, bytes, (size_t)rc);
	else
		reply_status(request, rc, &layer.err);
	handle_close(handle);
}

/* Overlayfs looks for holes when it copies a file up. */
static void on_lseek(fuse_req_t request, fuse_ino_t id, off_t offset, int whence,
                     struct fuse_file_info *info)
{
	AUTO_LAYER_REQUEST struct layer_request layer = { request };
	struct handle *handle = NULL;
	uint64_t found = 0;
	int rc = open_file(&layer, id, &handle)
	                 ?: handle_seek(handle, (uint64_t)offset, whence == SEEK_HOLE, &found,
	                                &layer.err);
	if (rc == 0)
		fuse_reply_lseek(request, (off_t)found);
	else
		reply_status(request, rc, &layer.err);
	handle_close(handle);
}

struct layer_listing {
	struct layer_request layer;
	struct readdir_reply reply;
};

static bool add_entry(void *context, const char *name, const struct stat *stat, uint64_t position)
{
	struct layer_listing *listing = context;
	struct fuse_entry_param entry = layer_entry(&listing->layer, stat);
	return readdir_reply_add(&listing->reply, name, &entry, position);
}

static void list_directory(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset, bool plus)
{
	AUTO_FREE char *bytes = malloc(size);
	struct layer_listing listing = { { request }, { request, plus, bytes, size, 0 } };
	struct layer_request *layer = &listing.layer;
	struct dir_cursor cursor = { .after = (uint64_t)offset };
	int rc = bytes ? 0 : -ENOMEM;
	if (rc == 0 && id != FUSE_ROOT_ID)
		rc = find_layer(layer, id)
		             ?: volume_list(layer->volume, ino_of(id), &cursor, add_entry, &listing,
		                            &layer->err);
	if (rc == 0)
		fuse_reply_buf(request, bytes, listing.reply.used);
	else
		reply_status(request, rc, &layer->err);
	layer_request_end(layer);
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
	list_directory(request, id, size, offset, false);
}

static void on_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *info)
{
	list_directory(request, id, size, offset, true);
}

static void on_getxattr(fuse_req_t request, fuse_ino_t id, const char *name, size_t size)
{
	AUTO_LAYER_REQUEST struct layer_request layer = { request };
	AUTO_BUFFER struct buffer value = { 0 };
	int rc = -EOPNOTSUPP;
	if (mount_of(request)->kind == MOUNT_OF_LAYERS)
		rc = -ENOSYS;
	else if (id != FUSE_ROOT_ID && xattr_is_supported(name))
		rc = find_layer(&layer, id)
		             ?: volume_get_xattr(layer.volume, ino_of(id), name, &value,
		                                 &layer.err);
	reply_xattr(request, rc, &value, size, &layer.err);
}

static void on_listxattr(fuse_req_t request, fuse_ino_t id, size_t size)
{
	AUTO_LAYER_REQUEST struct layer_request layer = { request };
	AUTO_BUFFER struct buffer names = { 0 };
	int rc = 0;
	if (id != FUSE_ROOT_ID)
		rc = find_layer(&layer, id)
		             ?: volume_list_xattrs(layer.volume, ino_of(id), &names, &layer.err);
	reply_xattr(request, rc, &names, size, &layer.err);
}

void layers_operations(struct fuse_lowlevel_ops *operations)
{
	operations->init = on_init;
	operations->lookup = on_lookup;
	operations->forget = on_forget;
	operations->getattr = on_getattr;
	operations->readlink = on_readlink;
	operations->open = operations->opendir = on_open;
	operations->read = on_read;
	operations->lseek = on_lseek;
	operations->readdir = on_readdir;
	operations->readdirplus = on_readdirplus;
	operations->getxattr = on_getxattr;
	operations->listxattr = on_listxattr;
}
