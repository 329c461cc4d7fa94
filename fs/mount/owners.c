/* The owners of files: as they are stored, and as the kernel is told of them.
 *
 * On the host a job's user has the jobs' uid and gid, whichever ids it has in its sandbox. Any
 * other id of a sandbox is `id_range` plus that id. The store holds neither, as they differ between
 * hosts:
 *
 * - A root or a layer holds plain sandbox ids, so what is shown depends on the user of its export.
 * - Any other volume holds JOB_OWNER, SANDBOX_OWNER(), or an id of the host's own.
 *
 * Without a range a sandbox has one id, which is shown as the owner of all that jobs have made.
 */
#include "fs/mount/internal.h"

/* Stands for the user's id where no sandbox is concerned. */
#define NO_USER SANDBOX_IDS

/* One kind of id: uids or gids. */
struct id_map {
	uint32_t job;   /* The jobs' id on the host. */
	uint32_t range; /* As `id_range`. */
	uint32_t user;  /* The sandbox id that is mapped to `job`, or NO_USER. */
};

static struct id_map uid_map(const struct mount_config *config, struct sandbox_owner user)
{
	return (struct id_map){ config->job_uid, user.has_id_range ? config->id_range : 0,
		                user.uid };
}

static struct id_map gid_map(const struct mount_config *config, struct sandbox_owner user)
{
	return (struct id_map){ config->job_gid, user.has_id_range ? config->id_range : 0,
		                user.gid };
}

static const struct sandbox_owner no_user = { NO_USER, NO_USER, true };

/* An image may hold ids that no sandbox has. Those are shown as the highest but one, `nobody`. */
static uint32_t show_sandbox_id(struct id_map map, uint32_t id)
{
	if (!map.range || id == map.user || id == JOB_OWNER)
		return map.job;
	return map.range + (id < SANDBOX_IDS ? id : SANDBOX_IDS - 2);
}

static uint32_t show_stored_id(struct id_map map, uint32_t id)
{
	if (is_sandbox_owner(id))
		return show_sandbox_id(map, sandbox_id_of(id));
	return id == JOB_OWNER ? map.job : id;
}

static void show_stored(const struct mount_config *config, struct sandbox_owner user,
                        struct stat *stat)
{
	stat->st_uid = show_stored_id(uid_map(config, user), stat->st_uid);
	stat->st_gid = show_stored_id(gid_map(config, user), stat->st_gid);
}

void owners_show_to_user(const struct mount_config *config, struct sandbox_owner user,
                         struct stat *stat)
{
	stat->st_uid = show_sandbox_id(uid_map(config, user), stat->st_uid);
	stat->st_gid = show_sandbox_id(gid_map(config, user), stat->st_gid);
}

static struct sandbox_owner user_of_root(struct mount *mount, const struct volume *root)
{
	struct exported_volume export;
	if (export_find_volume(mount, volume_id(root), &export))
		return export.user;
	return (struct sandbox_owner){ 0 };
}

void owners_show(struct mount *mount, struct volume *volume, struct stat *stat)
{
	if (volume_kind(volume) == VOLUME_ROOT)
		owners_show_to_user(&mount->config, user_of_root(mount, volume), stat);
	else
		show_stored(&mount->config, no_user, stat);
}

bool owners_vary(const struct mount *mount, struct volume *volume, const struct stat *stat)
{
	return mount->config.id_range && volume_kind(volume) == VOLUME_SPACE &&
	       (is_sandbox_owner(stat->st_uid) || is_sandbox_owner(stat->st_gid));
}

/* A job's user must be able to edit what another job left in a space, so it is shown as the owner.
 * Only a real root needs no such help, and neither do a job's other users. */
void owners_show_to_caller(fuse_req_t request, struct stat *stat)
{
	const struct mount_config *config = &mount_of(request)->config;
	const struct fuse_ctx *caller = fuse_req_ctx(request);
	struct sandbox_owner user;
	if (config->identify(config->context, caller->pid, &user) != CALLER_JOB)
		user = no_user;
	else if (caller->uid == config->job_uid && user.uid != 0)
		user.has_id_range = false;
	show_stored(config, user, stat);
}

static bool is_in_range(struct id_map map, uint32_t id)
{
	return map.range && id >= map.range && id - map.range < SANDBOX_IDS;
}

static uint32_t to_sandbox_id(struct id_map map, uint32_t id)
{
	return is_in_range(map, id) ? id - map.range : map.user;
}

/* Between the jobs' gid and the range lie the gids that stand for a caller's groups. */
static uint32_t to_stored_id(struct id_map map, uint32_t id)
{
	if (id == map.job || (id > map.job && id < map.range))
		return JOB_OWNER;
	return is_in_range(map, id) ? SANDBOX_OWNER(id - map.range) : id;
}

struct owner_ids owners_to_store(struct mount *mount, struct volume *volume, uid_t uid, gid_t gid)
{
	const struct mount_config *config = &mount->config;
	if (volume_kind(volume) != VOLUME_ROOT)
		return (struct owner_ids){ to_stored_id(uid_map(config, no_user), uid),
			                   to_stored_id(gid_map(config, no_user), gid) };
	struct sandbox_owner user = user_of_root(mount, volume);
	return (struct owner_ids){ to_sandbox_id(uid_map(config, user), uid),
		                   to_sandbox_id(gid_map(config, user), gid) };
}
