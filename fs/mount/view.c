/* The view `jobs/ID/files/`: a job's regular files and directories, read-only, and readable
 * whatever their modes are. An artifact's `host_path` leads into it.
 *
 * The kernel caches attributes by node, and a running job must see exact modes, so the view's nodes
 * have ids of their own. The job's changes don't pass through those nodes, so while the job runs
 * the kernel may cache none of their names and attributes. page_cache.c takes care of their pages.
 * Symbolic links, FIFOs and sockets are left out, so a path here leads nowhere else and never
 * blocks.
 *
 * `jobs/ID/root/` is such a view of a job's root. It shows symbolic links, with the targets that a
 * reader of the artifacts would get, and no whiteouts. The kernel doesn't learn that a job has
 * moved a directory, so a reader who entered it earlier still has it at its old depth, from which a
 * link's ".." could lead out. Once the root is frozen, the view therefore starts from a new top,
 * and only the nodes below that one have FROZEN_BIT.
 */
#include <string.h>

#include "fs/artifact/listing.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/mount/internal.h"
#include "fs/tree/links.h"

/* How long a lookup in the view keeps a file alive. A file that is replaced between a reader's
 * LOOKUP and its OPEN must still open. Waiting for the FORGET instead would keep the file in the
 * store for as long as the kernel keeps the stale name. */
#define PIN_FOR (250 * MILLISECOND)

bool view_includes(const struct volume *volume, mode_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) ||
	       (S_ISLNK(mode) && volume_kind(volume) == VOLUME_ROOT);
}

struct fuse_entry_param view_entry_of(struct mount *mount, struct volume *volume, fuse_ino_t id,
                                      const struct stat *stat, bool frozen)
{
	struct fuse_entry_param entry = entry_of(mount, volume, stat, frozen);
	entry.attr.st_ino = entry.ino;
	entry.ino |= VIEW_BIT | (id & FROZEN_BIT);
	entry.attr.st_mode |= S_ISDIR(stat->st_mode) ? 0555 : 0444;
	entry.attr_timeout = entry.entry_timeout = frozen ? CACHE_FOREVER : 0;
	if (volume_kind(volume) == VOLUME_ROOT) {
		entry.attr.st_mode &= ~(mode_t)(S_ISUID | S_ISGID);
		entry.attr.st_uid = mount->config.job_uid;
		entry.attr.st_gid = mount->config.job_gid;
	}
	if (S_ISLNK(stat->st_mode)) /* Only GETATTR gives the size of the target that is shown. */
		entry.attr_timeout = 0;
	return entry;
}

struct view_pin {
	struct work work;
	struct volume *volume; /* Holds a reference. */
	uint64_t ino;
};

static void unpin(struct mount *mount, struct work *work)
{
	struct view_pin *pin = CONTAINER_OF(work, struct view_pin, work);
	volume_forget(pin->volume, pin->ino, 1);
	volume_drop(&pin->volume);
}

/* Takes over the reference to the volume, and one lookup of the file. */
static void unpin_later(struct mount *mount, struct volume *volume, uint64_t ino)
{
	struct view_pin pin = { { .run = unpin, .due = clock_steady() + PIN_FOR }, volume, ino };
	if (work_add_copy(mount, QUEUE_UNPIN, &pin.work, sizeof(pin)) < 0)
		unpin(mount, &pin.work);
}

/* The kernel fails a lookup with ESTALE if it must move a directory's dentry to another parent
 * while any rename is in progress. With a new generation it makes a new dentry instead. */
static void reply_directory(fuse_req_t request, struct volume *volume, fuse_ino_t id,
                            const struct stat *stat, bool frozen)
{
	struct error err;
	struct fuse_entry_param entry = view_entry_of(mount_of(request), volume, id, stat, frozen);
	uint32_t generation = 0;
	int rc = volume_hash_ancestors(volume, stat->st_ino, &generation, &err);
	entry.generation = generation;
	if (rc == 0)
		fuse_reply_entry(request, &entry);
	else
		reply_status(request, rc, &err);
}

/* Follows a clean relative path, without following links. Counts a lookup unless the result is a
 * directory. */
static int walk_path(struct volume *volume, uint64_t directory, const char *path,
                     struct stat *out_stat, struct error *err)
{
	AUTO_FREE char *copy = strdup(path);
	if (!copy)
		return error_oom(err);
	for (char *rest = copy; rest; directory = out_stat->st_ino) {
		int rc = volume_lookup(volume, directory, strsep(&rest, "/"), out_stat, err);
		if (rc < 0)
			return rc;
		bool is_directory = S_ISDIR(out_stat->st_mode);
		bool is_shown = rest ? is_directory : view_includes(volume, out_stat->st_mode);
		if (is_directory || !is_shown)
			volume_forget(volume, out_stat->st_ino, 1);
		if (!is_shown)
			return -ENOENT;
	}
	return 0;
}

/* A finished job's artifact is already read-only and readable, so the view gives its ordinary node,
 * and shares that node's page cache. */
static void look_up(fuse_req_t request, fuse_ino_t parent, const char *path, bool only_file)
{
	AUTO_VOLUME struct volume *volume = request_volume(request, parent, false);
	if (!volume)
		return;
	struct error err;
	struct stat stat = { 0 };
	bool frozen = volume_is_frozen(volume);
	int rc = walk_path(volume, ino_of(parent), path, &stat, &err);
	if (rc < 0 || (only_file && !S_ISREG(stat.st_mode))) {
		reply_status(request, rc ?: -ENOENT, &err);
	} else if (S_ISDIR(stat.st_mode)) {
		reply_directory(request, volume, parent, &stat, frozen);
	} else if (frozen && volume_kind(volume) != VOLUME_ROOT) {
		reply_entry(request, volume, &stat, frozen);
	} else {
		struct mount *mount = mount_of(request);
		struct fuse_entry_param entry = view_entry_of(mount, volume, parent, &stat, frozen);
		fuse_reply_entry(request, &entry);
		unpin_later(mount, TAKE(volume), stat.st_ino);
	}
}

void view_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	look_up(request, parent, name, false);
}

void view_lookup_top(fuse_req_t request, fuse_ino_t id)
{
	struct stat stat;
	bool frozen;
	AUTO_VOLUME struct volume *volume = request_stat(request, id, &stat, &frozen);
	if (!volume)
		return;
	if (frozen && volume_kind(volume) == VOLUME_ROOT)
		id |= FROZEN_BIT;
	reply_directory(request, volume, id, &stat, frozen);
}

void view_lookup_artifact(fuse_req_t request, int64_t job, const char *artifact_id)
{
	struct error err;
	AUTO_FREE char *path = NULL;
	int rc = artifact_find_path(mount_of(request)->config.store, job, artifact_id, &path, &err);
	if (rc == 0 && path)
		look_up(request, node_id(job, ROOT_INO), path, true);
	else
		reply_status(request, rc == 0 || rc == -EPERM ? -ENOENT : rc, &err);
}

struct deferred_open {
	struct work work;
	fuse_req_t request;
	fuse_ino_t id;
	struct fuse_file_info info;
};

static void open_after_write_back(struct mount *mount, struct work *work)
{
	const struct deferred_open *task = CONTAINER_OF(work, struct deferred_open, work);
	page_cache_drop(mount, task->id & ~VIEW_BIT);
	reply_open(task->request, &task->info);
}

void view_reply_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	struct mount *mount = mount_of(request);
	/* The file may have changed while nobody had it open in the view. */
	info->keep_cache = false;
	struct deferred_open task = { { .run = open_after_write_back }, request, id, *info };
	if (!page_cache_may_be_dirty(mount, id & ~VIEW_BIT) ||
	    work_add_copy(mount, QUEUE_WRITE_BACK, &task.work, sizeof(task)) < 0)
		reply_open(request, info);
}
