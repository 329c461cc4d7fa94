/* idmap.c - id-mapped binds, which show a job its caller's files as its own (see sources.h). */
#include "runner/sandbox/setup/sources.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/namespaces.h"

/* The kernel refuses a map that has an id twice. */
static size_t add_group(gid_t *gids, size_t count, gid_t gid)
{
	for (size_t i = 0; i < count; i++)
		if (gids[i] == gid)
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

static int map_and_open(pid_t holder, const struct idmap *map)
{
	char process[16], path[48];
	(void)snprintf(process, sizeof(process), "%d", holder);
	(void)snprintf(path, sizeof(path), "/proc/%d/ns/user", holder);
	gid_t gids[JOB_GROUPS_MAX + 1];
	size_t count = list_groups(map, gids);
	if (namespaces_map_ids(process, map->uid, gids, count, map->user) < 0)
		return -1;
	return open(path, O_RDONLY | O_CLOEXEC);
}

/* A user namespace can only be made with a process in it, so a child stays in it until a pipe
 * closes. */
static int make_namespace(const struct idmap *map)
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
	int namespace = map_and_open(holder, map);
	close_fd(&release_end);
	waitpid(holder, NULL, 0);
	return namespace;
}

bool idmap_apply(struct idmap *map, int tree, uid_t uid, gid_t gid)
{
	if (map->namespace < 0 || map->uid != uid || map->gid != gid) {
		idmap_free(map);
		map->uid = uid;
		map->gid = gid;
		map->namespace = make_namespace(map);
		if (map->namespace < 0)
			return false;
	}
	/* One mount below that can't be mapped shouldn't cost the job the rest. */
	struct mount_attr change = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = map->namespace };
	if (mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof(change)) == 0)
		return true;
	return mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof(change)) == 0;
}

void idmap_free(struct idmap *map)
{
	close_fd(&map->namespace);
}
