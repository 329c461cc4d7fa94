/* Replies to the kernel, and the conversion of the tree's attributes for them. */
#include "fs/base/cleanup.h"
#include "fs/base/log.h"
#include "fs/mount/internal.h"

void reply_status(fuse_req_t request, int rc, const struct error *err)
{
	if (rc == -EIO && err)
		log_line("%s", err->text);
	fuse_reply_err(request, rc < 0 ? -rc : 0);
}

struct volume *request_volume(fuse_req_t request, fuse_ino_t id, bool to_change)
{
	struct error err;
	AUTO_VOLUME struct volume *volume = NULL;
	int rc = -EROFS;
	if (!is_virtual_node(id) && !(to_change && in_view(id)))
		rc = volume_get(mount_of(request)->config.tree, volume_of(id), &volume, &err);
	if (rc == 0 && to_change && volume_kind(volume) == VOLUME_LOGS)
		rc = -EROFS;
	if (rc == 0)
		return TAKE(volume);
	reply_status(request, rc, &err);
	return NULL;
}

struct volume *request_stat(fuse_req_t request, fuse_ino_t id, struct stat *out_stat,
                            bool *out_frozen)
{
	AUTO_VOLUME struct volume *volume = request_volume(request, id, false);
	if (!volume)
		return NULL;
	struct error err;
	*out_frozen = volume_is_frozen(volume);
	int rc = volume_stat(volume, ino_of(id), out_stat, &err);
	if (rc == 0)
		return TAKE(volume);
	reply_status(request, rc, &err);
	return NULL;
}

void reply_xattr(fuse_req_t request, int rc, const struct buffer *bytes, size_t size,
                 const struct error *err)
{
	if (rc < 0 || (size > 0 && bytes->size > size))
		reply_status(request, rc ?: -ERANGE, err);
	else if (size == 0)
		fuse_reply_xattr(request, bytes->size);
	else
		fuse_reply_buf(request, bytes->data, bytes->size);
}

struct fuse_entry_param entry_of(struct mount *mount, struct volume *volume,
                                 const struct stat *stat, bool frozen)
{
	/* Logs grow without a request, and FIFOs and sockets vanish when their job ends. */
	bool grows = !frozen && volume_kind(volume) == VOLUME_LOGS;
	/* A link's size depends on the target that a caller is shown. Only GETATTR gives it. */
	bool varies = S_ISLNK(stat->st_mode);
	bool vanishes = S_ISFIFO(stat->st_mode) || S_ISSOCK(stat->st_mode);
	/* Only overlayfs reads a root, which is shown exactly as it is. */
	bool is_exact = volume_kind(volume) == VOLUME_ROOT;
	struct fuse_entry_param entry = {
		.ino = node_id(volume_id(volume), stat->st_ino),
		.attr = *stat,
		.attr_timeout = (grows || varies) && !is_exact ? 0 : CACHE_FOREVER,
		.entry_timeout = vanishes && !is_exact ? 0 : CACHE_FOREVER,
	};
	/* Overlayfs's `xino` needs the top bits of st_ino, which a volume's id could reach. */
	entry.attr.st_ino = is_exact ? stat->st_ino : entry.ino;
	owners_show(mount, volume, &entry.attr);
	/* chmod() and unlink() check the owner that the last lookup gave, without asking again. */
	if (owners_vary(mount, volume, stat))
		entry.attr_timeout = entry.entry_timeout = 0;
	return entry;
}

struct fuse_entry_param request_entry(fuse_req_t request, struct volume *volume,
                                      const struct stat *stat, bool frozen)
{
	struct fuse_entry_param entry = entry_of(mount_of(request), volume, stat, frozen);
	if (owners_vary(mount_of(request), volume, stat)) {
		entry.attr.st_uid = stat->st_uid;
		entry.attr.st_gid = stat->st_gid;
		owners_show_to_caller(request, &entry.attr);
	}
	return entry;
}

/* The kernel counts a lookup only if the reply reaches it, and the reply to an interrupted call
 * doesn't. */
void reply_entry(fuse_req_t request, struct volume *volume, const struct stat *stat, bool frozen)
{
	struct fuse_entry_param entry = request_entry(request, volume, stat, frozen);
	if (fuse_reply_entry(request, &entry) < 0)
		volume_forget(volume, stat->st_ino, 1);
}

void reply_open(fuse_req_t request, const struct fuse_file_info *info)
{
	struct mount *mount = mount_of(request);
	if (fuse_reply_open(request, info) < 0)
		open_file_close(mount, open_file_find(mount, info->fh));
}

void reply_open_bare(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	if (open_file_new(mount_of(request), id, info))
		reply_open(request, info);
	else
		fuse_reply_err(request, ENOMEM);
}

void mount_begin_deferral(struct mount *mount)
{
	HOLD(&mount->lock);
	mount->deferred++;
}

void mount_end_deferral(struct mount *mount)
{
	HOLD(&mount->lock);
	if (--mount->deferred == 0)
		pthread_cond_signal(&mount->answered);
}

static void answer_status(void *request, int result)
{
	struct mount *mount = mount_of(request);
	reply_status(request, result, NULL);
	mount_end_deferral(mount);
}

struct completion defer_status(fuse_req_t request)
{
	mount_begin_deferral(mount_of(request));
	return (struct completion){ answer_status, request };
}

bool readdir_reply_add(struct readdir_reply *reply, const char *name,
                       const struct fuse_entry_param *entry, uint64_t position)
{
	char *at = reply->bytes + reply->used;
	size_t room = reply->size - reply->used;
	size_t size;
	if (reply->plus)
		size = fuse_add_direntry_plus(reply->request, at, room, name, entry,
		                              (off_t)position);
	else
		size = fuse_add_direntry(reply->request, at, room, name, &entry->attr,
		                         (off_t)position);
	if (size > room)
		return false;
	reply->used += size;
	return true;
}
