/* Slows down a job that changes names, or stages bytes, faster than they can be stored.
 *
 * Such a request is copied and set aside before any handler has seen it. It is handled after the
 * next commit, or once the publisher has caught up a little. The caller just finds the call slow,
 * and no thread waits.
 */
#include <linux/fuse.h>
#include <stdlib.h>
#include <string.h>

#include "fs/mount/internal.h"
#include "fs/tree/change_queue.h"

struct held_request {
	struct work work;
	struct mount *mount;
	size_t size;
	_Alignas(struct fuse_in_header) char request[];
};

static bool adds_to_backlog(uint32_t opcode)
{
	switch (opcode) {
	case FUSE_CREATE:
	case FUSE_MKNOD:
	case FUSE_MKDIR:
	case FUSE_SYMLINK:
	case FUSE_LINK:
	case FUSE_RENAME:
	case FUSE_RENAME2:
	case FUSE_SETATTR:
	case FUSE_SETXATTR:
	case FUSE_REMOVEXATTR:
	case FUSE_FALLOCATE:
	case FUSE_LSEEK:
	case FUSE_COPY_FILE_RANGE:
		return true;
	default:
		return false;
	}
}

static void handle_held(struct mount *mount, struct work *work)
{
	struct held_request *held = CONTAINER_OF(work, struct held_request, work);
	fuse_session_process_buf(mount->session,
	                         &(struct fuse_buf){ .size = held->size, .mem = held->request });
}

/* Queues the request even if the commit failed: the store then refuses it, with the reason. If the
 * queue has stopped, the unmount answers the request. */
static void queue_held(void *argument, int result)
{
	struct held_request *held = argument;
	struct mount *mount = held->mount;
	if (!work_add(mount, QUEUE_GENERAL, &held->work))
		free(held);
	mount_end_deferral(mount);
}

bool throttle_request(struct mount *mount, const struct fuse_buf *request)
{
	const struct fuse_in_header *header = request->mem;
	if (!adds_to_backlog(header->opcode) || is_virtual_node(header->nodeid))
		return false;
	AUTO_VOLUME struct volume *volume =
		volume_get_cached(mount->config.tree, volume_of(header->nodeid));
	if (!volume || !volume_should_throttle(volume))
		return false;
	struct held_request *held = malloc(sizeof(*held) + request->size);
	if (!held)
		return false;
	*held = (struct held_request){ .work.run = handle_held,
		                       .mount = mount,
		                       .size = request->size };
	memcpy(held->request, request->mem, request->size);
	mount_begin_deferral(mount);
	struct completion then = { queue_held, held };
	if (!change_queue_throttle(volume, then))
		store_flush_then(mount->config.store, then);
	return true;
}
