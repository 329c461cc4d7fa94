/* var.c - the entries of the sandbox's /var and /run (see mount_plan.h). */
#include "runner/sandbox/setup/mount_plan.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/setup/bind_mount.h"

/* What Debian's packages generate from the files in /usr, and link to from there. */
static const char *const generated_paths[] = {
	"/var/cache/fontconfig", "/var/lib/aspell",      "/var/lib/dictionaries-common",
	"/var/lib/ghc",          "/var/lib/ghostscript", "/var/lib/ispell",
	"/var/lib/sgml-base",    "/var/lib/texmf",
};

/* The type of what a template's root or an image shows at `path`; 0 for nothing. */
static mode_t type_in_root(const struct mount_plan *plan, const char *parent, const char *path)
{
	const struct mount_entry *cover = mount_plan_find_covering(plan, path);
	bool is_shown = cover ? cover->kind == MOUNT_ENTRY_POLICY
	                      : plan->spec->has_image && mount_plan_shows_overlay(plan);
	AUTO_CLOSE int directory =
		is_shown ? bind_open_path(AT_FDCWD, parent, RESOLVE_IN_ROOT) : -1;
	struct stat status;
	if (directory < 0 ||
	    fstatat(directory, strrchr(path, '/') + 1, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	return status.st_mode & S_IFMT;
}

/* Whether the job asked for something else at `path`. A template's "/" asks for nothing there. */
static bool is_taken(const struct mount_plan *plan, const char *path)
{
	if (mount_plan_in_artifacts(plan, path))
		return true;
	const struct mount_entry *cover = mount_plan_find_covering(plan, path);
	if (cover && mount_entry_is_writable(cover))
		return strcmp(cover->target, path) == 0;
	return cover && !(plan->spec->rootfs && cover->need == NEED_OPTIONAL);
}

static void add_directory(struct mount_plan *plan, enum mount_entry_kind kind, const char *path,
                          mode_t mode)
{
	struct mount_entry *entry = mount_plan_add(plan, kind, NEED_OPTIONAL, path, NULL);
	if (entry)
		entry->mode = mode;
}

/* A writable root keeps these like the rest of it. */
static void plan_writable(struct mount_plan *plan, const char *parent, const char *path,
                          mode_t mode)
{
	if (is_taken(plan, path))
		return;
	const struct mount_entry *cover = mount_plan_find_covering(plan, path);
	bool is_kept =
		cover ? cover->kind == MOUNT_ENTRY_KEPT : sandbox_spec_is_root_writable(plan->spec);
	mode_t type = type_in_root(plan, parent, path);
	if (!type || (type == S_IFDIR && !is_kept))
		add_directory(plan, is_kept ? MOUNT_ENTRY_DIRECTORY : MOUNT_ENTRY_SCRATCH, path,
		              mode);
}

static void plan_link(struct mount_plan *plan, const char *path, const char *content)
{
	const struct mount_entry *cover = mount_plan_find_covering(plan, path);
	bool may_be_in_image = cover && cover->kind == MOUNT_ENTRY_KEPT && plan->spec->has_image;
	if (!is_taken(plan, path) && !may_be_in_image && !type_in_root(plan, "/var", path))
		mount_plan_add(plan, MOUNT_ENTRY_LINK, NEED_OPTIONAL, path, content);
}

void mount_plan_add_var(struct mount_plan *plan)
{
	plan_writable(plan, "/var", "/var/tmp", 01777);
	plan_writable(plan, "/", "/run", 0755);
	if (!is_taken(plan, "/run/lock"))
		add_directory(plan, MOUNT_ENTRY_DIRECTORY, "/run/lock", 01777);
	plan_link(plan, "/var/run", "/run");
	plan_link(plan, "/var/lock", "/run/lock");
	if (plan->spec->has_image && mount_plan_shows_overlay(plan))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(generated_paths); i++)
		if (!mount_plan_find_covering(plan, generated_paths[i]) &&
		    !mount_plan_in_artifacts(plan, generated_paths[i]))
			mount_plan_add_host(plan, MOUNT_ENTRY_SYSTEM, generated_paths[i]);
}
