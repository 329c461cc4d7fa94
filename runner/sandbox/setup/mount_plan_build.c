/* mount_plan_build.c - from a spec to the entries of its mount plan (see mount_plan.h). */
#include "runner/sandbox/setup/mount_plan.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "fs/base/text.h"

struct fixed_entry {
	enum mount_entry_kind kind;
	const char *target;
	const char *source;
};

static const struct fixed_entry fixed_entries[] = {
	{ MOUNT_ENTRY_SCRATCH, HOME_PATH },
	{ MOUNT_ENTRY_SCRATCH, "/tmp" },
	{ MOUNT_ENTRY_SCRATCH, "/dev/shm" },
	{ MOUNT_ENTRY_DIRECTORY, INPUTS_PATH },
	{ MOUNT_ENTRY_DIRECTORY, "/proc" },
	{ MOUNT_ENTRY_DIRECTORY, "/sys" },
	{ MOUNT_ENTRY_DIRECTORY, CA_STORES_PATH },
	{ MOUNT_ENTRY_DIRECTORY, "/dev/pts" },
	{ MOUNT_ENTRY_DEVICE, "/dev/null", "/dev/null" },
	{ MOUNT_ENTRY_DEVICE, "/dev/zero", "/dev/zero" },
	{ MOUNT_ENTRY_DEVICE, "/dev/full", "/dev/full" },
	{ MOUNT_ENTRY_DEVICE, "/dev/random", "/dev/random" },
	{ MOUNT_ENTRY_DEVICE, "/dev/urandom", "/dev/urandom" },
	{ MOUNT_ENTRY_DEVICE, "/dev/tty", "/dev/tty" }, /* the job's own terminal, or none */
	{ MOUNT_ENTRY_LINK, "/dev/ptmx", "pts/ptmx" },
	{ MOUNT_ENTRY_LINK, "/dev/fd", "/proc/self/fd" },
	{ MOUNT_ENTRY_LINK, "/dev/stdin", "/proc/self/fd/0" },
	{ MOUNT_ENTRY_LINK, "/dev/stdout", "/proc/self/fd/1" },
	{ MOUNT_ENTRY_LINK, "/dev/stderr", "/proc/self/fd/2" },
};

/* What a root in memory has in itself, and an overlay needs mounts for. */
static const struct fixed_entry fixed_on_overlay[] = {
	{ MOUNT_ENTRY_TMPFS, "/dev" },
	{ MOUNT_ENTRY_TMPFS, "/sys" },
	{ MOUNT_ENTRY_TMPFS, INPUTS_PATH },
	{ MOUNT_ENTRY_TMPFS, SPACES_PATH },
	{ MOUNT_ENTRY_TMPFS, CA_STORES_PATH },
	{ MOUNT_ENTRY_CA_BUNDLE, CA_BUNDLE_PATH, CA_BUNDLE_PATH },
};

static const char *const merged_usr[] = { "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32" };

static void add_fixed(struct mount_plan *plan, struct fixed_entry fixed)
{
	struct mount_entry *entry =
		mount_plan_add(plan, fixed.kind, NEED_ALWAYS, fixed.target, fixed.source);
	if (!entry)
		return;
	entry->is_fixed = true;
	if (fixed.kind == MOUNT_ENTRY_SCRATCH && strcmp(fixed.target, HOME_PATH) != 0)
		entry->mode = 01777;
}

static void plan_fixed_entries(struct mount_plan *plan)
{
	const struct sandbox_spec *spec = plan->spec;
	for (size_t i = 0; i < ARRAY_SIZE(fixed_entries); i++)
		add_fixed(plan, fixed_entries[i]);
	for (size_t i = 0; mount_plan_shows_overlay(plan) && i < ARRAY_SIZE(fixed_on_overlay); i++)
		add_fixed(plan, fixed_on_overlay[i]);
	add_fixed(plan,
	          (struct fixed_entry){ MOUNT_ENTRY_ARTIFACTS, ARTIFACTS_PATH, spec->artifacts });
	if (spec->artifacts_dir)
		add_fixed(plan, (struct fixed_entry){ MOUNT_ENTRY_ARTIFACTS, spec->artifacts_dir,
		                                      spec->artifacts });
}

/* An image has its own home for root. */
static void plan_root_home(struct mount_plan *plan)
{
	if (plan->spec->has_image || mount_plan_in_artifacts(plan, ACCOUNT_ROOT_HOME))
		return;
	if (sandbox_spec_is_root_writable(plan->spec))
		mount_plan_add(plan, MOUNT_ENTRY_KEPT, NEED_OPTIONAL, ACCOUNT_ROOT_HOME, NULL);
	else if (plan->spec->has_fake_root)
		mount_plan_add(plan, MOUNT_ENTRY_SCRATCH, NEED_ALWAYS, ACCOUNT_ROOT_HOME, NULL);
}

static void plan_layers(struct mount_plan *plan)
{
	const struct sandbox_spec *spec = plan->spec;
	for (size_t i = 0; spec->layers && spec->layers[i]; i++) {
		char name[24];
		(void)snprintf(name, sizeof(name), "%zu", i);
		mount_plan_add(plan, MOUNT_ENTRY_LAYER, NEED_ALWAYS, name, spec->layers[i]);
	}
	if (spec->writable_root)
		mount_plan_add(plan, MOUNT_ENTRY_UPPER, NEED_ALWAYS, MOUNT_PLAN_UPPER_NAME,
		               spec->writable_root);
}

static void plan_merged_usr(struct mount_plan *plan)
{
	for (size_t i = 0; i < ARRAY_SIZE(merged_usr); i++) {
		char link[16] = "";
		const char *path = merged_usr[i];
		if (readlink(path + 1, link, sizeof(link) - 1) > 0 &&
		    text_starts(link + (link[0] == '/'), "usr/"))
			mount_plan_add(plan, MOUNT_ENTRY_LINK, NEED_ALWAYS, path, link);
	}
}

static const struct mount_entry *find(const struct mount_plan *plan, enum mount_entry_kind kind,
                                      const char *target)
{
	MOUNT_PLAN_EACH (entry, plan)
		if (entry->kind == kind && strcmp(entry->target, target) == 0)
			return entry;
	return NULL;
}

/* Normalizes `path`, and /lib/x as /usr/lib/x, so that comparing two such paths tells which lies in
 * which. */
static const char *simplify(const struct mount_plan *plan, const char *path, struct buffer *out)
{
	path_resolve_lexically(out, path);
	for (size_t i = 0; i < ARRAY_SIZE(merged_usr); i++) {
		const struct mount_entry *link = find(plan, MOUNT_ENTRY_LINK, merged_usr[i]);
		if (link && link->need == NEED_ALWAYS &&
		    path_within(buffer_text(out), link->target)) {
			const char *real = link->source + (link->source[0] == '/');
			buffer_splice(out, 1, strlen(link->target) - 1, real, strlen(real));
		}
	}
	return buffer_text(out);
}

/* Adds an entry for a path that a user wrote. */
static struct mount_entry *add_named(struct mount_plan *plan, enum mount_entry_kind kind,
                                     enum mount_entry_need need, const char *name,
                                     const char *source)
{
	AUTO_BUFFER struct buffer target = { 0 };
	simplify(plan, name, &target);
	plan->entries.failed |= target.failed;
	struct mount_entry *entry = mount_plan_add(plan, kind, need, buffer_text(&target), source);
	if (entry)
		entry->name = name;
	return entry;
}

/* Whether the sandbox has its own `path`, whatever the root has there. Only the host's /sys can
 * take the place of the sandbox's. */
static bool is_provided(const struct mount_plan *plan, const char *path)
{
	bool is_hosts_root = !plan->spec->rootfs && !plan->spec->has_image;
	return mount_plan_is_reserved(plan, path) || path_within(path, INPUTS_PATH) ||
	       (!is_hosts_root && path_within(path, "/sys")) ||
	       find(plan, MOUNT_ENTRY_SCRATCH, path);
}

/* For a policy that lists "/". The root stays the sandbox's own, so that mount points can be made
 * in it, and gets an entry for each name in the host's. */
static int plan_host_root(struct mount_plan *plan, struct error *err)
{
	DIR *root = opendir(".");
	if (!root)
		return error_set(err, errno, "list the policy's path '/'");
	size_t count = 0;
	for (const struct dirent *item;
	     (item = readdir(root)) && ++count <= EXPAND_DIR_NAMES_MAX;) {
		char path[NAME_MAX + 2];
		(void)snprintf(path, sizeof(path), "/%s", item->d_name);
		if (strcmp(path, "/.") != 0 && strcmp(path, "/..") != 0 &&
		    !is_provided(plan, path) && !find(plan, MOUNT_ENTRY_LINK, path))
			mount_plan_add_host(plan, MOUNT_ENTRY_POLICY, path);
	}
	closedir(root);
	if (count > EXPAND_DIR_NAMES_MAX)
		return error_msg(err, E2BIG, "can't show '/', which has more than %d names",
		                 EXPAND_DIR_NAMES_MAX);
	return 0;
}

static void plan_read_write(struct mount_plan *plan)
{
	enum mount_entry_kind writable =
		plan->spec->writable_root ? MOUNT_ENTRY_KEPT : MOUNT_ENTRY_SCRATCH;
	for (char **path = plan->spec->policy->read_write; *path; path++) {
		if (mount_plan_in_artifacts(plan, *path) || find(plan, MOUNT_ENTRY_SCRATCH, *path))
			continue;
		enum mount_entry_kind kind =
			mount_plan_is_reserved(plan, *path) ? MOUNT_ENTRY_EXPECTED : writable;
		add_named(plan, kind, NEED_LISTED, *path, NULL);
	}
}

static bool lists_part_of(char *const *paths, const char *directory)
{
	while (*paths && !path_within(*paths, directory))
		paths++;
	return *paths != NULL;
}

/* Of the sandbox's own paths, inputs are read-only anyway, plan_space() checks the spaces, and
 * Landlock can shut a device or the whole of /proc. The rest are there to be written to. */
static bool can_be_read_only(const struct mount_plan *plan, const char *path)
{
	if (path_within(path, "/proc"))
		return !lists_part_of(plan->spec->policy->read_write, "/proc");
	return path_within(path, INPUTS_PATH) || path_within(path, SPACES_PATH) ||
	       path_within(path, "/sys") || find(plan, MOUNT_ENTRY_DEVICE, path);
}

static int plan_own_read_only(struct mount_plan *plan, const char *path, struct error *err)
{
	if (can_be_read_only(plan, path)) {
		add_named(plan, MOUNT_ENTRY_EXPECTED_READ_ONLY, NEED_LISTED, path, NULL);
		return 0;
	}
	int rc = error_msg(err, EEXIST,
	                   "the policy lists '%s' as read_only, but the sandbox never shows the "
	                   "host's there, and can't make its own read-only: take it off the list",
	                   path);
	return mount_plan_degrade(plan, rc, err);
}

/* A ready policy's list is meant for the host's root, and an image is shown whole in its place. */
static int plan_read_only(struct mount_plan *plan, struct error *err)
{
	if (plan->spec->has_image && !plan->spec->policy->limits_paths)
		return 0;
	int rc = 0;
	for (char **path = plan->spec->policy->read_only; rc == 0 && *path; path++) {
		if (strcmp(*path, "/") == 0)
			rc = plan->spec->has_image ? 0 : plan_host_root(plan, err);
		else if (is_provided(plan, *path))
			rc = plan_own_read_only(plan, *path, err);
		else
			add_named(plan, MOUNT_ENTRY_POLICY, NEED_LISTED, *path, *path);
	}
	return rc;
}

static void plan_grants(struct mount_plan *plan)
{
	for (size_t i = 0; i < plan->spec->grant_count; i++) {
		const struct grant *grant = &plan->spec->grants[i];
		if (grant->kind == GRANT_COPY)
			continue;
		struct mount_entry *entry = add_named(plan, MOUNT_ENTRY_GRANT, NEED_ALWAYS,
		                                      grant->target, grant->source);
		if (entry)
			entry->grant = grant;
	}
}

/* The first of `paths` that names the directory, a part of it, or all the spaces; or NULL. */
static const char *find_overlap(char *const *paths, const char *directory)
{
	for (; *paths; paths++)
		if (path_within(*paths, directory) || strcmp(*paths, SPACES_PATH) == 0)
			return *paths;
	return NULL;
}

/* A policy may list a space, but can't change what the job may do in it, and mustn't seem to. */
static int plan_space(struct mount_plan *plan, const struct sandbox_space *space, struct error *err)
{
	AUTO_BUFFER struct buffer source = { 0 }, target = { 0 };
	if (!buffer_printf(&source, "%s/spaces/%s", plan->spec->mount, space->name) ||
	    !buffer_printf(&target, SPACES_PATH "/%s", space->name))
		return error_oom(err);
	enum mount_entry_kind kind =
		space->read_only ? MOUNT_ENTRY_READ_ONLY_SPACE : MOUNT_ENTRY_SPACE;
	add_fixed(plan, (struct fixed_entry){ kind, target.data, source.data });

	const struct policy *policy = plan->spec->policy;
	const char *contrary = find_overlap(
		space->read_only ? policy->read_write : policy->read_only, target.data);
	if (!contrary)
		return 0;
	int rc = error_msg(err, EEXIST,
	                   "the policy lists '%s' as %s, but the space is not: change the "
	                   "policy, or use --space %s%s",
	                   contrary, space->read_only ? "read_write" : "read_only", space->name,
	                   space->read_only ? "" : ":ro");
	return mount_plan_degrade(plan, rc, err);
}

/* Whether the sandbox has anything at `path`. A link counts, since scratch at its end would hide
 * what is shown there. */
static bool is_shown(const struct mount_plan *plan, const char *path)
{
	MOUNT_PLAN_EACH (entry, plan)
		if (path_within(path, entry->target) &&
		    (entry->kind != MOUNT_ENTRY_ETC || mount_plan_etc_has(entry, path)))
			return true;
	return is_provided(plan, path) ||
	       (mount_plan_shows_overlay(plan) && mount_plan_root_has(path));
}

static int warn_of_scratch(struct mount_plan *plan, const char *what, const char *path,
                           const char *advice, struct error *err)
{
	AUTO_BUFFER struct buffer warning = { 0 };
	buffer_printf(&warning,
	              "%s '%s' is new scratch, and what the job writes there is discarded: "
	              "only " ARTIFACTS_PATH " is kept%s",
	              what, path, advice);
	return warning.failed ? error_oom(err) : mount_plan_warn(plan, warning.data, err);
}

/* A copy that goes where the sandbox has nothing gets scratch. That is at its parent if it can be,
 * since the copy may be a file. */
static int plan_copy(struct mount_plan *plan, const char *target, struct error *err)
{
	AUTO_BUFFER struct buffer path = { 0 };
	if (is_shown(plan, simplify(plan, target, &path)))
		return 0;
	path_resolve_lexically(&path, "..");
	plan->entries.failed |= path.failed;
	const char *parent = buffer_text(&path);
	bool is_at_top = strcmp(parent, "/") == 0;
	if (!is_at_top && is_shown(plan, parent))
		return 0;
	mount_plan_add(plan, MOUNT_ENTRY_SCRATCH, NEED_ALWAYS, is_at_top ? target : parent, NULL);
	return warn_of_scratch(plan, "the copy", target, "", err);
}

/* include_workdir makes scratch only where the sandbox has nothing, so that it hides nothing. That
 * is also where a mistyped /artifacts or a forgotten --ro leads. */
static int plan_workdir(struct mount_plan *plan, struct error *err)
{
	const char *workdir = plan->spec->workdir;
	AUTO_BUFFER struct buffer path = { 0 };
	if (is_shown(plan, simplify(plan, workdir, &path)))
		return 0;
	if (sandbox_spec_is_root_writable(plan->spec)) {
		add_named(plan, MOUNT_ENTRY_KEPT, NEED_OPTIONAL, workdir, NULL);
		return 0;
	}
	if (!plan->spec->policy->include_workdir)
		return 0;
	add_named(plan, MOUNT_ENTRY_SCRATCH, NEED_ALWAYS, workdir, NULL);
	return warn_of_scratch(plan, "the working directory", workdir,
	                       ", and --ro shows a directory of the host", err);
}

static size_t depth(const char *path)
{
	size_t slashes = 0;
	for (; *path; path++)
		slashes += *path == '/';
	return slashes;
}

/* Parents come before what lies in them. The artifacts and spaces come after everything: as the
 * only parts of the host that are writable, they are the only ones in which a mount point could be
 * made. */
static int compare_entries(const void *left, const void *right)
{
	const struct mount_entry *a = left, *b = right;
	if (a->kind < MOUNT_ENTRY_ARTIFACTS && b->kind < MOUNT_ENTRY_ARTIFACTS &&
	    depth(a->target) != depth(b->target))
		return depth(a->target) < depth(b->target) ? -1 : 1;
	return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->target, b->target);
}

static int plan_spaces(struct mount_plan *plan, struct error *err)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < plan->spec->space_count; i++)
		rc = plan_space(plan, &plan->spec->spaces[i], err);
	return rc;
}

static int plan_copies(struct mount_plan *plan, struct error *err)
{
	if (sandbox_spec_is_root_writable(plan->spec))
		return 0;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < plan->spec->grant_count; i++)
		if (plan->spec->grants[i].kind == GRANT_COPY)
			rc = plan_copy(plan, plan->spec->grants[i].target, err);
	return rc;
}

static int warn_if_nothing_is_kept(struct mount_plan *plan, struct error *err)
{
	if (!plan->spec->writable_root || sandbox_spec_is_root_writable(plan->spec))
		return 0;
	MOUNT_PLAN_EACH (entry, plan)
		if (entry->kind == MOUNT_ENTRY_KEPT)
			return 0;
	return mount_plan_warn(plan,
	                       "the root is read-only, because the policy has a read_only list: "
	                       "put the paths that the job may change in its read_write list",
	                       err);
}

static void plan_system_paths(struct mount_plan *plan)
{
	mount_plan_add_etc(plan);
	mount_plan_add_var(plan);
}

static int sort_entries(struct mount_plan *plan, struct error *err)
{
	if (plan->entries.failed)
		return error_oom(err);
	BUFFER_SORT(&plan->entries, struct mount_entry, compare_entries);
	return 0;
}

int mount_plan_build(struct mount_plan *plan, struct error *err)
{
	const char *root = plan->spec->rootfs ?: "/";
	if (chdir(root) < 0)
		return error_set(err, errno, "enter the root file system '%s'", root);
	plan_layers(plan);
	plan_fixed_entries(plan);
	plan_root_home(plan);
	if (!plan->spec->has_image)
		plan_merged_usr(plan);
	plan_read_write(plan);
	int rc = plan_read_only(plan, err) ?: plan_spaces(plan, err);
	if (rc < 0)
		return rc;
	plan_grants(plan);
	if (!plan->spec->has_image)
		plan_system_paths(plan);
	if (plan->etc_copy && plan->etc_copy->socket >= 0)
		close(plan->etc_copy->socket);
	if (!sandbox_spec_has_overlay(plan->spec))
		rc = plan_copies(plan, err) ?: plan_workdir(plan, err);
	if (rc == 0 && !plan->spec->has_image)
		rc = mount_plan_expand_dirs(plan, err);
	return rc ?: sort_entries(plan, err);
}

/* Applies the links of a merged /usr to the paths that were added before them. */
static void simplify_targets(struct mount_plan *plan)
{
	MOUNT_PLAN_EACH (entry, plan) {
		if (entry->kind <= MOUNT_ENTRY_LINK || entry->is_fixed)
			continue;
		AUTO_BUFFER struct buffer target = { 0 };
		simplify(plan, entry->target, &target);
		plan->entries.failed |= target.failed;
		entry->target = buffer_take(&target) ?: entry->target;
	}
}

int mount_plan_complete(struct mount_plan *plan, struct error *err)
{
	if (plan->spec->has_image && !mount_plan_shows_overlay(plan)) {
		plan_merged_usr(plan);
		simplify_targets(plan);
	}
	if (plan->spec->has_image)
		plan_system_paths(plan);
	int rc = plan_copies(plan, err) ?: plan_workdir(plan, err);
	if (rc < 0)
		return rc;
	return warn_if_nothing_is_kept(plan, err) ?: sort_entries(plan, err);
}
