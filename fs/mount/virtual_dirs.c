/* The virtual directories and links: the mount's root, `jobs/`, `spaces/`, `latest`, and each job's
 * own directory with its `checkpoints/`. All are made from the catalogs and the last commit. */
#include <string.h>

#include "fs/artifact/host_path.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/mount/internal.h"
#include "fs/store/tables/history_rows.h"

/* Positions 1 and 2 of a listing are "." and "..". */
enum {
	DOTS = 2
};

/* A name in the root or in a job's directory. */
struct virtual_child {
	const char *name;
	mode_t type;
	uint8_t ino;
	enum volume_kind volume; /* Which of the job's volumes holds it. */
};

static const struct virtual_child root_children[] = {
	{ "jobs", S_IFDIR, VIRTUAL_JOBS },
	{ "latest", S_IFLNK, VIRTUAL_LATEST },
	{ "spaces", S_IFDIR, VIRTUAL_SPACES },
	{ 0 },
};

static const struct virtual_child job_children[] = {
	{ "artifacts", S_IFDIR, ROOT_INO },
	{ "artifacts.json", S_IFREG, VIRTUAL_ARTIFACTS_JSON },
	{ "checkpoints", S_IFDIR, VIRTUAL_CHECKPOINTS },
	{ "events.jsonl", S_IFREG, VIRTUAL_EVENTS },
	{ "job.json", S_IFREG, VIRTUAL_JOB_JSON },
	{ "logs", S_IFDIR, ROOT_INO, VOLUME_LOGS },
	{ "root", S_IFDIR, LAYER_TOP_INO, VOLUME_ROOT },
	{ 0 },
};

/* Returns 0 for the root of a job that has none. */
static fuse_ino_t child_id(const struct virtual_child *child, const struct catalog_entry *job)
{
	if (child->volume == VOLUME_ROOT)
		return job->root ? node_id(job->root, child->ino) | VIEW_BIT : 0;
	return node_id(child->volume == VOLUME_LOGS ? job->logs : job->volume, child->ino);
}

/* A link count of 1 tells `find` that it doesn't count subdirectories. */
static struct fuse_entry_param make_entry(const struct mount *mount, fuse_ino_t id, mode_t mode,
                                          int64_t time, bool is_cacheable)
{
	struct timespec when = clock_timespec(time);
	return (struct fuse_entry_param){
		.ino = id,
		.attr = { .st_ino = id,
		          .st_mode = mode,
		          .st_nlink = 1,
		          .st_uid = mount->uid,
		          .st_gid = mount->gid,
		          .st_atim = when,
		          .st_mtim = when,
		          .st_ctim = when },
		.attr_timeout = is_cacheable ? CACHE_FOREVER : 0,
		.entry_timeout = is_cacheable ? CACHE_FOREVER : 0,
	};
}

/* Only a finished job's entry is cached. Before that, the job may be refused and its name
 * reused. */
static struct fuse_entry_param job_entry(const struct mount *mount, const struct catalog_entry *job)
{
	return make_entry(mount, node_id(job->volume, VIRTUAL_JOB), S_IFDIR | 0555, job->created_at,
	                  job->finished_at != 0);
}

static struct catalog *catalog_of(const struct mount *mount, fuse_ino_t id)
{
	return id == VIRTUAL_SPACES ? spaces_catalog(mount->config.spaces) : mount->config.catalog;
}

int virtual_node_entry(struct mount *mount, fuse_ino_t id, struct fuse_entry_param *out_entry)
{
	struct catalog *catalog = mount->config.catalog;
	struct catalog_entry job;
	/* Only the root, `jobs/` and `spaces/` keep other users out. The kernel has one mode for
	 * all callers, so what lies below them can be readable by anyone. */
	mode_t private_mode = S_IFDIR | 0500 | (mount->config.reader_group == (gid_t)-1 ? 0 : 0050);
	if (id == VIRTUAL_ROOT) {
		*out_entry = make_entry(mount, id, private_mode, mount->started_at, true);
	} else if (id == VIRTUAL_JOBS || id == VIRTUAL_SPACES) {
		*out_entry =
			make_entry(mount, id, private_mode | (id == VIRTUAL_SPACES ? S_IWUSR : 0),
		                   catalog_changed_at(catalog_of(mount, id)), true);
	} else if (id == VIRTUAL_ROOTS) {
		*out_entry = make_entry(mount, id, S_IFDIR | 0500, mount->started_at, true);
	} else if (id == VIRTUAL_LATEST) {
		if (!catalog_latest(catalog, ANY_TENANT, &job))
			return -ENOENT;
		*out_entry = make_entry(mount, id, S_IFLNK | 0777, job.created_at, false);
		out_entry->attr.st_size = (off_t)(strlen("jobs/") + strlen(job.name));
	} else if (!catalog_get(mount->config.catalog, volume_of(id), &job)) {
		return -ESTALE;
	} else if (ino_of(id) == VIRTUAL_JOB) {
		*out_entry = job_entry(mount, &job);
	} else if (ino_of(id) == VIRTUAL_TOKEN) {
		*out_entry = make_entry(mount, id, S_IFLNK | 0777, job.created_at, false);
		out_entry->attr.st_size = (off_t)strlen(job.name);
	} else {
		mode_t mode = ino_of(id) == VIRTUAL_CHECKPOINTS ? S_IFDIR | 0555 : S_IFREG | 0444;
		*out_entry = make_entry(mount, id, mode, job.finished_at ?: clock_wall(),
		                        job.finished_at != 0);
	}
	return 0;
}

static bool is_virtual_file(fuse_ino_t id)
{
	return ino_of(id) == VIRTUAL_JOB_JSON || ino_of(id) == VIRTUAL_ARTIFACTS_JSON ||
	       ino_of(id) == VIRTUAL_EVENTS;
}

/* A checkpoint may be dropped and an export may end, so the kernel may not cache their names. */
static void reply_volume_root(fuse_req_t request, fuse_ino_t id)
{
	struct stat stat;
	bool frozen;
	AUTO_VOLUME struct volume *volume = request_stat(request, id, &stat, &frozen);
	if (!volume)
		return;
	struct fuse_entry_param entry = request_entry(request, volume, &stat, frozen);
	if (volume_kind(volume) == VOLUME_CHECKPOINT || volume_kind(volume) == VOLUME_ROOT)
		entry.entry_timeout = 0;
	fuse_reply_entry(request, &entry);
}

/* Checkpoint 0 isn't listed, but exists for a job that started with files. */
static fuse_ino_t find_checkpoint(struct mount *mount, int64_t job, const char *name)
{
	struct checkpoint_row row = { 0 };
	uint64_t number = 0;
	bool is_plain = !name[strspn(name, "0123456789")] && (name[0] != '0' || !name[1]);
	if (!is_plain || count_parse(name, &number, NULL) < 0 ||
	    checkpoint_row_from(mount->config.store, job, (int64_t)number, &row, NULL) <= 0)
		return 0;
	return row.number == number && row.volume ? node_id(row.volume, ROOT_INO) : 0;
}

/* Returns 0 if there is no such name. */
static fuse_ino_t find_child(struct mount *mount, fuse_ino_t parent, const char *name)
{
	struct catalog_entry job = { 0 };
	struct exported_volume root;
	if (parent == VIRTUAL_ROOT && strcmp(name, ROOTS_NAME) == 0)
		return VIRTUAL_ROOTS;
	if (parent == VIRTUAL_ROOTS)
		return export_find_name(mount, name, &root) ? node_id(root.volume, ROOT_INO) : 0;
	if (parent == VIRTUAL_JOBS && catalog_find_token(mount->config.catalog, name, &job))
		return node_id(job.volume, VIRTUAL_TOKEN);
	if (parent == VIRTUAL_JOBS || parent == VIRTUAL_SPACES) {
		if (!catalog_find(catalog_of(mount, parent), name, &job))
			return 0;
		return node_id(job.volume, parent == VIRTUAL_JOBS ? VIRTUAL_JOB : ROOT_INO);
	}
	if (parent != VIRTUAL_ROOT && !catalog_get(mount->config.catalog, volume_of(parent), &job))
		return 0;
	if (ino_of(parent) == VIRTUAL_CHECKPOINTS)
		return find_checkpoint(mount, job.volume, name);
	const struct virtual_child *child = parent == VIRTUAL_ROOT ? root_children : job_children;
	while (child->name && strcmp(child->name, name) != 0)
		child++;
	return child->name ? child_id(child, &job) : 0;
}

/* A miss is never cached here, since the next job may take the name. The names that lead into the
 * view aren't listed, or a copy of a job's directory would hold each file twice. */
void virtual_dir_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct fuse_entry_param entry;
	fuse_ino_t id = find_child(mount_of(request), parent, name);
	bool in_job = ino_of(parent) == VIRTUAL_JOB;
	if (in_job && strcmp(name, VIEW_NAME) == 0)
		view_lookup_top(request, node_id(volume_of(parent), ROOT_INO));
	else if (in_view(id))
		view_lookup_top(request, id);
	else if (in_job && text_starts(name, "art_"))
		view_lookup_artifact(request, volume_of(parent), name);
	else if (!is_virtual_node(id))
		reply_volume_root(request, id);
	else if (is_virtual_file(id))
		virtual_file_reply(request, id, VIRTUAL_FILE_LOOKUP);
	else if (id != 0 && virtual_node_entry(mount_of(request), id, &entry) == 0)
		fuse_reply_entry(request, &entry);
	else
		fuse_reply_err(request, ENOENT);
}

int64_t virtual_node_birth_time(struct mount *mount, fuse_ino_t id)
{
	struct catalog_entry job;
	bool is_in_job = catalog_get(mount->config.catalog, volume_of(id), &job);
	return is_in_job ? job.created_at : mount->started_at;
}

void virtual_node_getattr(fuse_req_t request, fuse_ino_t id, const struct fuse_file_info *info)
{
	bool is_statx = getattr_is_statx(info);
	if (is_virtual_file(id)) {
		virtual_file_reply(request, id,
		                   is_statx ? VIRTUAL_FILE_STATX : VIRTUAL_FILE_GETATTR);
		return;
	}
	struct fuse_entry_param entry;
	int rc = virtual_node_entry(mount_of(request), id, &entry);
	if (rc != 0)
		reply_status(request, rc, NULL);
	else if (is_statx)
		reply_statx(request, &entry, virtual_node_birth_time(mount_of(request), id));
	else
		fuse_reply_attr(request, &entry.attr, entry.attr_timeout);
}

void virtual_node_readlink(fuse_req_t request, fuse_ino_t id)
{
	struct catalog *catalog = mount_of(request)->config.catalog;
	struct catalog_entry job;
	bool exists;
	if (id == VIRTUAL_LATEST)
		exists = catalog_latest(catalog, ANY_TENANT, &job);
	else
		exists = catalog_get(catalog, volume_of(id), &job);
	if (!exists) {
		fuse_reply_err(request, ENOENT);
		return;
	}
	char target[sizeof("jobs/") + ID_MAX];
	(void)snprintf(target, sizeof(target), "%s%s", id == VIRTUAL_LATEST ? "jobs/" : "",
	               job.name);
	fuse_reply_readlink(request, target);
}

void virtual_dir_make_space(fuse_req_t request, const char *name, mode_t mode)
{
	struct error err;
	AUTO_VOLUME struct volume *volume = NULL;
	int rc = spaces_make(mount_of(request)->config.spaces, name, mode, &volume, &err);
	if (rc == 0)
		reply_volume_root(request, node_id(volume_id(volume), ROOT_INO));
	else
		reply_status(request, rc, &err);
}

static bool add_name(struct readdir_reply *reply, const char *name, fuse_ino_t id, mode_t type,
                     uint64_t position)
{
	struct fuse_entry_param entry = { .attr = { .st_ino = id, .st_mode = type } };
	return readdir_reply_add(reply, name, &entry, position);
}

static void list_catalog(struct mount *mount, fuse_ino_t id, uint64_t after,
                         struct readdir_reply *reply)
{
	struct catalog_entry item = { .volume = (int64_t)(after - DOTS) };
	for (bool has_room = true;
	     has_room && catalog_next(catalog_of(mount, id), item.volume, &item);) {
		uint64_t position = (uint64_t)item.volume + DOTS;
		struct fuse_entry_param job = job_entry(mount, &item);
		if (id == VIRTUAL_JOBS)
			has_room = readdir_reply_add(reply, item.name, &job, position);
		else
			has_room = add_name(reply, item.name, node_id(item.volume, ROOT_INO),
			                    S_IFDIR, position);
	}
}

static void list_children(struct mount *mount, const struct virtual_child *children,
                          const struct catalog_entry *job, uint64_t after,
                          struct readdir_reply *reply)
{
	for (uint64_t at = 0; children[at].name; at++) {
		const struct virtual_child *child = &children[at];
		uint64_t position = at + 1 + DOTS;
		struct catalog_entry latest;
		fuse_ino_t id = child_id(child, job) & ~VIEW_BIT;
		if (id == VIRTUAL_LATEST &&
		    !catalog_latest(mount->config.catalog, ANY_TENANT, &latest))
			continue;
		if (position > after && id &&
		    !add_name(reply, child->name, id, child->type, position))
			return;
	}
}

static int list_checkpoints(struct mount *mount, int64_t job, uint64_t after,
                            struct readdir_reply *reply)
{
	struct checkpoint_row row;
	for (int64_t next = (int64_t)(after - DOTS) + 1;; next = (int64_t)row.number + 1) {
		char name[sizeof("4294967295")];
		int rc = checkpoint_row_from(mount->config.store, job, next, &row, NULL);
		if (rc <= 0)
			return rc;
		(void)snprintf(name, sizeof(name), "%u", row.number);
		if (!add_name(reply, name, node_id(row.volume, ROOT_INO), S_IFDIR,
		              (uint64_t)row.number + DOTS))
			return 0;
	}
}

static fuse_ino_t parent_of(fuse_ino_t id)
{
	if (ino_of(id) == VIRTUAL_CHECKPOINTS)
		return node_id(volume_of(id), VIRTUAL_JOB);
	return ino_of(id) == VIRTUAL_JOB ? VIRTUAL_JOBS : VIRTUAL_ROOT;
}

int virtual_dir_list(struct mount *mount, fuse_ino_t id, uint64_t after,
                     struct readdir_reply *reply)
{
	struct catalog_entry job = { 0 };
	if (volume_of(id) && !catalog_get(mount->config.catalog, volume_of(id), &job))
		return -ENOENT;
	if ((after < 1 && !add_name(reply, ".", id, S_IFDIR, 1)) ||
	    (after < DOTS && !add_name(reply, "..", parent_of(id), S_IFDIR, DOTS)))
		return 0;
	if (ino_of(id) == VIRTUAL_CHECKPOINTS)
		return list_checkpoints(mount, job.volume, MAX(after, DOTS), reply);
	if (id == VIRTUAL_JOBS || id == VIRTUAL_SPACES)
		list_catalog(mount, id, MAX(after, DOTS), reply);
	else if (id != VIRTUAL_ROOTS)
		list_children(mount, job.volume ? job_children : root_children, &job, after, reply);
	return 0;
}
