/* Requests about names and attributes. */
#include <limits.h>
#include <string.h>
#include <sys/statvfs.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/mount/internal.h"
#include "fs/store/tables/history_rows.h"
#include "fs/tree/links.h"
#include "fs/tree/quota.h"

enum {
	BLOCK_BYTES = 1024
};

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	if (is_virtual_node(parent)) {
		virtual_dir_lookup(request, parent, name);
		return;
	}
	if (in_view(parent)) {
		view_lookup(request, parent, name);
		return;
	}
	AUTO_VOLUME struct volume *volume = request_volume(request, parent, false);
	if (!volume)
		return;
	struct error err;
	struct stat stat;
	bool frozen = volume_is_frozen(volume);
	int rc = volume_lookup(volume, ino_of(parent), name, &stat, &err);
	if (rc == 0)
		reply_entry(request, volume, &stat, frozen);
	else if (rc == -ENOENT)
		fuse_reply_entry(request,
		                 &(struct fuse_entry_param){ .entry_timeout = CACHE_FOREVER });
	else
		reply_status(request, rc, &err);
}

static void forget(struct mount *mount, fuse_ino_t id, uint64_t lookups)
{
	if (is_virtual_node(id) || in_view(id))
		return;
	AUTO_VOLUME struct volume *volume = volume_get_cached(mount->config.tree, volume_of(id));
	if (volume)
		volume_forget(volume, ino_of(id), lookups);
}

static void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups)
{
	forget(mount_of(request), id, lookups);
	fuse_reply_none(request);
}

static void on_forget_multi(fuse_req_t request, size_t count, struct fuse_forget_data *nodes)
{
	for (size_t i = 0; i < count; i++)
		forget(mount_of(request), nodes[i].ino, nodes[i].nlookup);
	fuse_reply_none(request);
}

/* Times outside the years 1678 to 2262 are clamped, as other file systems clamp to their range. */
static int64_t time_to_store(struct timespec time, bool now)
{
	int64_t most = INT64_MAX / SECOND - 1;
	return now ? clock_wall() : MAX(-most, MIN(time.tv_sec, most)) * SECOND + time.tv_nsec;
}

static void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat *attr, int set,
                       struct fuse_file_info *info)
{
	AUTO_VOLUME struct volume *volume = request_volume(request, id, true);
	if (!volume)
		return;
	struct owner_ids owner =
		owners_to_store(mount_of(request), volume, attr->st_uid, attr->st_gid);
	uint64_t size = (uint64_t)attr->st_size;
	int64_t atime = time_to_store(attr->st_atim, set & FUSE_SET_ATTR_ATIME_NOW);
	int64_t mtime = time_to_store(attr->st_mtim, set & FUSE_SET_ATTR_MTIME_NOW);
	struct attr_change change = {
		.mode = set & FUSE_SET_ATTR_MODE ? &attr->st_mode : NULL,
		.uid = set & FUSE_SET_ATTR_UID ? &owner.uid : NULL,
		.gid = set & FUSE_SET_ATTR_GID ? &owner.gid : NULL,
		.size = set & FUSE_SET_ATTR_SIZE ? &size : NULL,
		.atime = set & FUSE_SET_ATTR_ATIME ? &atime : NULL,
		.mtime = set & FUSE_SET_ATTR_MTIME ? &mtime : NULL,
		.pid = fuse_req_ctx(request)->pid,
	};
	struct error err;
	struct stat stat;
	int rc = volume_set_attrs(volume, ino_of(id), &change, &stat, &err);
	if (rc == 0)
		reply_change(&(struct change_reply){
			.request = request,
			.id = id,
			.entry = request_entry(request, volume, &stat, false) });
	else
		reply_status(request, rc, &err);
}

enum caller_kind request_caller(fuse_req_t request)
{
	const struct mount_config *config = &mount_of(request)->config;
	return config->identify(config->context, fuse_req_ctx(request)->pid,
	                        &(struct sandbox_owner){ 0 });
}

/* Only a space has links that the host made, so elsewhere the caller isn't identified. */
static struct requester requester_of(fuse_req_t request, struct volume *volume)
{
	return (struct requester){
		fuse_req_ctx(request)->pid,
		volume_kind(volume) == VOLUME_SPACE && request_caller(request) == CALLER_HOST,
	};
}

/* A job's root is made just after its artifacts, so the search seldom takes a second step. */
static int find_root_view(const struct mount_config *config, int64_t root, struct buffer *out,
                          struct error *err)
{
	struct catalog_entry job = { .volume = root };
	while (job.root != root)
		if (!catalog_before(config->catalog, ANY_TENANT, job.volume, &job))
			return -ESTALE;
	return buffer_printf(out, "%s/jobs/%s/root", config->path, job.name) ? 0 : error_oom(err);
}

/* Appends the path at which the host sees the top of a volume. */
static int find_top(const struct mount_config *config, const struct volume *volume,
                    struct buffer *out, struct error *err)
{
	enum volume_kind kind = volume_kind(volume);
	if (kind == VOLUME_ROOT)
		return find_root_view(config, volume_id(volume), out, err);
	struct checkpoint_row checkpoint = { .job = volume_id(volume) };
	struct catalog_entry owner;
	int rc = 0;
	if (kind == VOLUME_CHECKPOINT)
		rc = checkpoint_row_of(config->store, volume_id(volume), &checkpoint, err);
	if (rc < 0)
		return rc;
	struct catalog *catalog =
		kind == VOLUME_SPACE ? spaces_catalog(config->spaces) : config->catalog;
	if (!catalog_get(catalog, checkpoint.job, &owner))
		return -ESTALE;
	if (kind == VOLUME_CHECKPOINT)
		buffer_printf(out, "%s/jobs/%s/checkpoints/%u", config->path, owner.name,
		              checkpoint.number);
	else
		buffer_printf(out, kind == VOLUME_SPACE ? "%s/spaces/%s" : "%s/jobs/%s/artifacts",
		              config->path, owner.name);
	return out->failed ? error_oom(err) : 0;
}

static bool shows_written_target(fuse_req_t request, struct volume *volume, fuse_ino_t id)
{
	if (volume_kind(volume) == VOLUME_ROOT)
		return !in_view(id);
	return request_caller(request) == CALLER_JOB;
}

static int read_link(fuse_req_t request, struct volume *volume, fuse_ino_t id, struct buffer *out,
                     struct error *err)
{
	const struct mount_config *config = &mount_of(request)->config;
	uint64_t ino = ino_of(id);
	if (shows_written_target(request, volume, id))
		return volume_read_link(volume, ino, out, err);

	AUTO_BUFFER struct buffer root = { 0 };
	int rc = find_top(config, volume, &root, err);
	if (rc < 0)
		return rc;
	struct volume_roots roots = { .inside = ARTIFACTS_PATH, .outside = root.data };
	if (volume_kind(volume) == VOLUME_SPACE)
		roots.inside = root.data + strlen(config->path);
	if (volume_kind(volume) == VOLUME_ROOT)
		roots.inside = "/";
	bool is_stale = in_view(id) && !(id & FROZEN_BIT);
	return volume_read_link_outside(volume, ino, roots, is_stale, out, err);
}

/* Archivers read only `st_size` bytes of a link's target. The kernel has one cache for all callers,
 * so it may cache the size only if all of them are shown the same target. */
static void set_link_size(fuse_req_t request, struct volume *volume, struct fuse_entry_param *entry)
{
	AUTO_BUFFER struct buffer target = { 0 };
	if (volume_link_is_plain(volume, ino_of(entry->ino)))
		entry->attr_timeout = entry->entry_timeout;
	else if (read_link(request, volume, entry->ino, &target, NULL) == 0)
		entry->attr.st_size = (off_t)target.size;
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	if (is_virtual_node(id)) {
		virtual_node_getattr(request, id, info);
		return;
	}
	struct stat stat;
	bool frozen;
	AUTO_VOLUME struct volume *volume = request_stat(request, id, &stat, &frozen);
	if (!volume)
		return;
	struct fuse_entry_param entry;
	if (in_view(id))
		entry = view_entry_of(mount_of(request), volume, id, &stat, frozen);
	else
		entry = request_entry(request, volume, &stat, frozen);
	if (S_ISLNK(stat.st_mode))
		set_link_size(request, volume, &entry);
	reply_getattr(request, info, volume, &entry);
}

static void on_readlink(fuse_req_t request, fuse_ino_t id)
{
	if (is_virtual_node(id)) {
		virtual_node_readlink(request, id);
		return;
	}
	AUTO_VOLUME struct volume *volume = request_volume(request, id, false);
	if (!volume)
		return;
	struct error err;
	AUTO_BUFFER struct buffer target = { 0 };
	int rc = read_link(request, volume, id, &target, &err);
	if (rc == 0)
		fuse_reply_readlink(request, buffer_text(&target));
	else
		reply_status(request, rc, &err);
}

struct node_spec request_node_spec(fuse_req_t request, struct volume *volume, mode_t mode)
{
	const struct fuse_ctx *caller = fuse_req_ctx(request);
	struct owner_ids owner =
		owners_to_store(mount_of(request), volume, caller->uid, caller->gid);
	return (struct node_spec){ mode, owner.uid, owner.gid, .requester.pid = caller->pid };
}

/* `target` is NULL except for a symbolic link, and `device` is 0 except for a device. */
static void make_node(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                      const char *target, uint32_t device)
{
	AUTO_VOLUME struct volume *volume = request_volume(request, parent, true);
	if (!volume)
		return;
	struct error err;
	struct stat stat;
	struct node_spec spec = request_node_spec(request, volume, mode);
	spec.target = target;
	spec.device = device;
	if (target)
		spec.requester = requester_of(request, volume);
	int rc = volume_make(volume, ino_of(parent), name, &spec, &stat, &err);
	if (rc == 0)
		reply_entry(request, volume, &stat, false);
	else
		reply_status(request, rc, &err);
}

/* Only the host's root can make a device other than a whiteout, and with `nodev` nobody can open
 * it. */
static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                     dev_t device)
{
	bool is_device = S_ISCHR(mode) || S_ISBLK(mode);
	make_node(request, parent, name, mode, NULL, is_device ? (uint32_t)device : 0);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
	if (parent == VIRTUAL_SPACES)
		virtual_dir_make_space(request, name, mode);
	else
		make_node(request, parent, name, S_IFDIR | (mode & ALLPERMS), NULL, 0);
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
	make_node(request, parent, name, S_IFLNK | ACCESSPERMS, target, 0);
}

static bool in_same_volume(fuse_ino_t id, fuse_ino_t directory)
{
	return !is_virtual_node(id) && !in_view(id) && volume_of(id) == volume_of(directory);
}

static void on_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
	AUTO_VOLUME struct volume *volume = request_volume(request, parent, true);
	if (!volume)
		return;
	struct error err;
	struct stat stat;
	int rc = -EXDEV;
	if (in_same_volume(id, parent))
		rc = volume_link(volume, ino_of(id), ino_of(parent), name,
		                 requester_of(request, volume), &stat, &err);
	if (rc == 0)
		reply_entry(request, volume, &stat, false);
	else
		reply_status(request, rc, &err);
}

static void remove_name(fuse_req_t request, fuse_ino_t parent, const char *name, bool is_directory)
{
	struct error err;
	AUTO_VOLUME struct volume *volume = request_volume(request, parent, true);
	if (volume)
		reply_status(request,
		             volume_remove(volume, ino_of(parent), name, is_directory,
		                           (struct requester){ fuse_req_ctx(request)->pid }, &err),
		             &err);
}

static void on_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	remove_name(request, parent, name, false);
}

static void on_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct error err;
	if (parent == VIRTUAL_SPACES)
		reply_status(request, spaces_remove(mount_of(request)->config.spaces, name, &err),
		             &err);
	else
		remove_name(request, parent, name, true);
}

static void on_rename(fuse_req_t request, fuse_ino_t parent, const char *name,
                      fuse_ino_t new_parent, const char *new_name, unsigned flags)
{
	struct error err;
	if (parent == VIRTUAL_SPACES) {
		struct spaces *spaces = mount_of(request)->config.spaces;
		int rc =
			new_parent == parent ? spaces_rename(spaces, name, new_name, &err) : -EXDEV;
		reply_status(request, rc, &err);
		return;
	}
	AUTO_VOLUME struct volume *volume = request_volume(request, parent, true);
	if (!volume)
		return;
	struct dir_name from = { ino_of(parent), name }, to = { ino_of(new_parent), new_name };
	int rc = -EXDEV;
	if (in_same_volume(new_parent, parent))
		rc = volume_rename(volume, from, to, flags, requester_of(request, volume), &err);
	reply_status(request, rc, &err);
}

static uint64_t quota_left(uint64_t quota, uint64_t used)
{
	return quota - MIN(used, quota);
}

/* A job sees only its quota, since the store's free space would show what others are doing. */
static void on_statfs(fuse_req_t request, fuse_ino_t id)
{
	struct statvfs result = { .f_bsize = BLOCK_BYTES,
		                  .f_frsize = BLOCK_BYTES,
		                  .f_namemax = NAME_MAX };
	if (is_virtual_node(id)) {
		struct store_usage usage = store_usage(mount_of(request)->config.store);
		result.f_blocks = (usage.bytes + usage.available) / BLOCK_BYTES;
		result.f_bfree = usage.available / BLOCK_BYTES;
	} else {
		AUTO_VOLUME struct volume *volume = request_volume(request, id, false);
		if (!volume)
			return;
		struct volume_usage usage = volume_usage(volume);
		result.f_blocks = usage.quotas.bytes / BLOCK_BYTES;
		result.f_bfree = quota_left(usage.quotas.bytes, usage.bytes) / BLOCK_BYTES;
		result.f_files = usage.quotas.files;
		result.f_ffree = result.f_favail = quota_left(usage.quotas.files, usage.files);
	}
	result.f_bavail = result.f_bfree;
	fuse_reply_statfs(request, &result);
}

void names_operations(struct fuse_lowlevel_ops *operations)
{
	operations->lookup = on_lookup;
	operations->forget = on_forget;
	operations->forget_multi = on_forget_multi;
	operations->getattr = on_getattr;
	operations->setattr = on_setattr;
	operations->readlink = on_readlink;
	operations->mknod = on_mknod;
	operations->mkdir = on_mkdir;
	operations->symlink = on_symlink;
	operations->link = on_link;
	operations->unlink = on_unlink;
	operations->rmdir = on_rmdir;
	operations->rename = on_rename;
	operations->statfs = on_statfs;
}
