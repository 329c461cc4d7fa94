/* idmap.c - id-mapped binds, which change the owners that a job sees (see sources.h). */
#include "runner/sandbox/setup/sources.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/namespaces.h"

/* The user namespaces of idmap_show_root() and idmap_give_to_root(), or -1. All jobs use the same
 * two, since making one takes a fork. */
static int root_namespace = -1, job_user_namespace = -1;

static bool has_group(const gid_t *gids, size_t count, gid_t gid)
{
	for (size_t i = 0; i < count; i++)
		if (gids[i] == gid)
			return true;
	return false;
}

/* The kernel refuses a map that has an id twice. */
static size_t add_group(gid_t *gids, size_t count, gid_t gid)
{
	if (has_group(gids, count, gid))
		return count;
	gids[count] = gid;
	return count + 1;
}

static size_t list_groups(const struct idmap *map, gid_t gids[JOB_GROUPS_MAX + 1])
{
	const struct caller *caller = map->caller;
	size_t count = add_group(gids, 0, map->gid), room = 1 + map->user.group_count;
	if (count < room)
		count = add_group(gids, count, caller->gid);
	for (size_t i = 0; i < caller->group_count && count < room; i++)
		count = add_group(gids, count, caller->groups[i]);
	return count;
}

static int map_and_open(pid_t holder, const struct id_maps *maps)
{
	char process[16], path[48];
	(void)snprintf(process, sizeof(process), "%d", holder);
	(void)snprintf(path, sizeof(path), "/proc/%d/ns/user", holder);
	return id_maps_write(maps, process) < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);
}

/* A user namespace can only be made with a process in it, so a child stays in it until a pipe
 * closes. */
static int make_namespace(const struct id_maps *maps)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	AUTO_CLOSE int wait_end = ends[0];
	AUTO_CLOSE int release_end = ends[1];

	pid_t holder = namespaces_fork(CLONE_NEWUSER);
	if (holder == 0) {
		char byte;
		close_fd(&release_end);
		_exit(read(wait_end, &byte, 1) < 0);
	}
	if (holder < 0)
		return -1;
	int namespace = map_and_open(holder, maps);
	close_fd(&release_end);
	waitpid(holder, NULL, 0);
	return namespace;
}

static int make_callers_namespace(const struct idmap *map)
{
	gid_t gids[JOB_GROUPS_MAX + 1];
	size_t count = list_groups(map, gids);
	CLEANUP(id_maps_free) struct id_maps maps = { 0 };
	id_maps_add(&maps, map->uid, gids, count, map->user);
	if (map->shows_root && map->uid != 0)
		buffer_printf(&maps.users, "0 %d 1\n", ID_RANGE_START);
	if (map->shows_root && !has_group(gids, count, 0))
		buffer_printf(&maps.groups, "0 %d 1\n", ID_RANGE_START);
	return make_namespace(&maps);
}

static bool set_idmap(int tree, int namespace, unsigned flags)
{
	struct mount_attr change = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = namespace };
	return mount_setattr(tree, "", AT_EMPTY_PATH | flags, &change, sizeof(change)) == 0;
}

/* Beside root's, every id stays as it is, so that an overlay still checks its caller's rights. */
void idmap_prepare(struct job_user user)
{
	if (!identity_can_show_root())
		return;
	CLEANUP(id_maps_free) struct id_maps maps = { 0 };
	id_maps_add_range(&maps, 0, ID_RANGE_START, 1);
	id_maps_add_range(&maps, 1, 1, ID_RANGE_START - 1);
	root_namespace = make_namespace(&maps);

	id_maps_free(&maps);
	id_maps_add(&maps, user.uid, &user.gid, 1,
	            (struct job_user){ ID_RANGE_START, ID_RANGE_START });
	job_user_namespace = make_namespace(&maps);
}

void idmap_show_root(int tree, bool is_recursive)
{
	if (root_namespace >= 0 && !(is_recursive && set_idmap(tree, root_namespace, AT_RECURSIVE)))
		set_idmap(tree, root_namespace, 0);
}

void idmap_give_to_root(int tree)
{
	if (job_user_namespace >= 0)
		set_idmap(tree, job_user_namespace, 0);
}

bool idmap_apply(struct idmap *map, int tree, uid_t uid, gid_t gid)
{
	if (map->namespace < 0 || map->uid != uid || map->gid != gid) {
		close_fd(&map->namespace);
		map->uid = uid;
		map->gid = gid;
		map->namespace = make_callers_namespace(map);
		if (map->namespace < 0)
			return false;
	}
	/* One mount below that can't be mapped shouldn't cost the job the rest. */
	return set_idmap(tree, map->namespace, AT_RECURSIVE) || set_idmap(tree, map->namespace, 0);
}

void idmap_free(struct idmap *map)
{
	close_fd(&map->namespace);
	close_fd(&root_namespace);
	close_fd(&job_user_namespace);
}
