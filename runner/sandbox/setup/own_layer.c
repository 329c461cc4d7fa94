/* own_layer.c - writing the sandbox's own layer (see root_overlay.h).
 *
 * A function that has no `err` returns 0, or -1 with errno set.
 */
#include "runner/sandbox/setup/root_overlay.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "runner/sandbox/setup/bind_mount.h"

/* One directory, as the own layer and as the preview have it. */
struct layer_directory {
	int own;
	int preview; /* -1 if the preview has none */
};

/* Something to make in the layer. */
struct layer_item {
	mode_t mode; /* with its type */
	uint32_t uid, gid;
	const char *content; /* of a link or a file */
	bool inherits;       /* the attributes of what it covers, if that has the same type */
};

static void close_directory(struct layer_directory *directory)
{
	close_fd(&directory->own);
	close_fd(&directory->preview);
}

static int create(int directory, const char *name, const struct layer_item *item)
{
	if (S_ISDIR(item->mode))
		return mkdirat(directory, name, 0700);
	if (S_ISLNK(item->mode))
		return symlinkat(item->content, directory, name);
	AUTO_CLOSE int file =
		openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file < 0)
		return -1;
	errno = -io_write_all(file, item->content, strlen(item->content));
	return errno ? -1 : 0;
}

static int set_times(int directory, const char *name, const struct stat *status)
{
	return utimensat(directory, name, (struct timespec[]){ status->st_atim, status->st_mtim },
	                 0);
}

/* In a sandbox with one id, any other gives EINVAL, and everything is the job's user's. */
static int set_attributes(const struct layer_directory *parent, const char *name,
                          struct layer_item item)
{
	struct stat covered;
	bool inherits = item.inherits &&
	                fstatat(parent->preview, name, &covered, AT_SYMLINK_NOFOLLOW) == 0 &&
	                (covered.st_mode & S_IFMT) == (item.mode & S_IFMT);
	if (inherits)
		item = (struct layer_item){ covered.st_mode, covered.st_uid, covered.st_gid };
	if (fchownat(parent->own, name, item.uid, item.gid, AT_SYMLINK_NOFOLLOW) < 0 &&
	    errno != EINVAL)
		return -1;
	if (S_ISLNK(item.mode))
		return 0;
	if (fchmodat(parent->own, name, item.mode & (S_ISDIR(item.mode) ? ALLPERMS : ACCESSPERMS),
	             0) < 0)
		return -1;
	return inherits ? set_times(parent->own, name, &covered) : 0;
}

/* Leaves alone what the layer has there already. */
static int make_item(const struct layer_directory *parent, const char *name, struct layer_item item)
{
	struct stat before;
	if (fstat(parent->own, &before) < 0)
		return -1;
	if (create(parent->own, name, &item) < 0)
		return errno == EEXIST ? 0 : -1;
	return set_attributes(parent, name, item) ?: set_times(parent->own, ".", &before);
}

/* Enters `name`, and makes it first, unless that would cover a file of the preview. */
static int descend(struct layer_directory *directory, const char *name, struct layer_item item)
{
	int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	CLEANUP(close_directory) struct layer_directory parent = *directory;
	*directory = (struct layer_directory){ -1, openat(parent.preview, name, flags) };
	if ((directory->preview < 0 && errno == ENOTDIR) || make_item(&parent, name, item) < 0)
		return -1;
	directory->own = openat(parent.own, name, flags);
	return directory->own < 0 ? -1 : 0;
}

/* Without an image the whole of a writable root is the user's. */
static struct layer_item new_directory(const struct sandbox_spec *spec)
{
	if (spec->has_image || !sandbox_spec_has_overlay(spec))
		return (struct layer_item){ S_IFDIR | 0755, .inherits = true };
	return (struct layer_item){ S_IFDIR | 0755, spec->user.uid, spec->user.gid,
		                    .inherits = true };
}

/* `path` has no links in the preview, but for its last name. It is overwritten. */
static int make_path(const struct sandbox_spec *spec, const struct layer_directory *top, char *path,
                     struct layer_item item)
{
	CLEANUP(close_directory)
	struct layer_directory directory = { dup(top->own), dup(top->preview) };
	char *rest = NULL, *name = strtok_r(path, "/", &rest);
	for (char *next; name && (next = strtok_r(NULL, "/", &rest)); name = next)
		if (descend(&directory, name, new_directory(spec)) < 0)
			return -1;
	return name ? make_item(&directory, name, item) : 0;
}

/* Whether the layer holds the entry itself, and not just its mount point. */
static bool is_held(const struct mount_entry *entry)
{
	return entry->kind == MOUNT_ENTRY_LINK || entry->kind == MOUNT_ENTRY_TEXT ||
	       (entry->kind == MOUNT_ENTRY_CA_BUNDLE && !entry->is_fixed);
}

/* The system's CA bundle is a link, so that no copy-up brings the job's CA into the upper. */
static struct layer_item describe_item(const struct sandbox_spec *spec,
                                       const struct mount_entry *entry)
{
	struct layer_item item = new_directory(spec);
	item.content = is_held(entry) ? entry->source : "";
	item.inherits = entry->kind == MOUNT_ENTRY_TEXT && !entry->mode;
	if (entry->kind == MOUNT_ENTRY_KEPT ||
	    (entry->kind == MOUNT_ENTRY_DIRECTORY && entry->mode)) {
		item.mode = S_IFDIR | (entry->mode ?: 0755);
		item.uid = spec->user.uid;
		item.gid = spec->user.gid;
	} else if (is_held(entry) && entry->kind != MOUNT_ENTRY_TEXT) {
		item.mode = S_IFLNK;
	} else if (entry->is_file || entry->kind == MOUNT_ENTRY_TEXT ||
	           entry->kind == MOUNT_ENTRY_CA_BUNDLE) {
		item.mode = S_IFREG | (entry->mode ?: 0644);
	}
	return item;
}

/* A file of ours replaces whatever the image has at its path, a link too. So does the mount point
 * of a path that every sandbox has. */
static bool replaces(const struct sandbox_spec *spec, const struct mount_entry *entry)
{
	bool is_artifacts_dir =
		spec->artifacts_dir && strcmp(entry->target, spec->artifacts_dir) == 0;
	return is_held(entry) || (entry->is_fixed && !is_artifacts_dir);
}

static int write_entry(const struct sandbox_spec *spec, const struct layer_directory *top,
                       const struct mount_entry *entry, const char *parent)
{
	AUTO_BUFFER struct buffer path = { 0 };
	if (replaces(spec, entry)) {
		if (bind_resolve_target(top->preview, parent, &path) < 0 ||
		    !buffer_printf(&path, "%s", strrchr(entry->target, '/')))
			return -1;
	} else {
		AUTO_CLOSE int found = bind_open_path(top->preview, entry->target, RESOLVE_IN_ROOT);
		if (found >= 0)
			return 0;
		if (bind_resolve_target(top->preview, entry->target, &path) < 0)
			return -1;
	}
	return make_path(spec, top, path.data, describe_item(spec, entry));
}

/* Whether the error is about what the image or the upper has on the way. */
static bool is_obstacle(int code)
{
	return code == ENOTDIR || code == ELOOP || code == ENAMETOOLONG;
}

static int add_entry(const struct mount_plan *plan, const struct layer_directory *top,
                     struct mount_entry *entry, struct error *err)
{
	AUTO_FREE char *copy = strdup(entry->target);
	if (!copy)
		return error_oom(err);
	const char *parent = dirname(copy);
	const struct mount_entry *cover = mount_plan_find_covering(plan, parent);
	bool is_in_overlay =
		cover ? mount_plan_binds_overlay(plan, cover) : mount_plan_shows_overlay(plan);
	bool is_kept = entry->kind == MOUNT_ENTRY_KEPT;
	if (!is_kept && (!is_in_overlay || mount_plan_binds_overlay(plan, entry)))
		return 0;
	if (write_entry(plan->spec, top, entry, parent) < 0 && !is_obstacle(errno))
		return error_set(err, errno, "put '%s' in the sandbox", entry->name);
	entry->skipped =
		is_kept ? !cover && sandbox_spec_is_root_writable(plan->spec) : is_held(entry);
	return 0;
}

int own_layer_write(struct mount_plan *plan, int layer, int preview, struct error *err)
{
	const struct layer_directory top = { layer, preview };
	if (set_attributes(&top, ".", new_directory(plan->spec)) < 0)
		return error_set(err, errno, "make the sandbox's own layer");
	int rc = 0;
	MOUNT_PLAN_EACH (entry, plan)
		if (rc == 0 && !entry->skipped && entry->kind < MOUNT_ENTRY_EXPECTED)
			rc = add_entry(plan, &top, entry, err);
	return rc;
}

/* Of two entries at one path the layer holds neither, so that their order decides what shows. */
static int add_etc_entry(const struct mount_plan *plan, const struct mount_entry *etc,
                         const struct layer_directory *top, struct mount_entry *entry,
                         struct error *err)
{
	AUTO_FREE char *copy = strdup(entry->target);
	if (!copy)
		return error_oom(err);
	const char *parent = dirname(copy);
	if (mount_plan_find_covering(plan, parent) != etc)
		return 0;
	entry->skipped = is_held(entry);
	if (entry->skipped && mount_plan_find_covering(plan, entry->target) != etc) {
		entry->skipped = false;
		return 0;
	}
	if (write_entry(plan->spec, top, entry, parent) < 0 && !is_obstacle(errno))
		return error_set(err, errno, "put '%s' in the sandbox", entry->name);
	return 0;
}

int own_layer_write_etc(struct mount_plan *plan, const struct mount_entry *etc, int layer,
                        struct error *err)
{
	const struct layer_directory top = { layer, etc->tree };
	if (make_item(&top, "etc", new_directory(plan->spec)) < 0)
		return error_set(err, errno, "make the sandbox's /etc");
	int rc = 0;
	MOUNT_PLAN_EACH (entry, plan)
		if (rc == 0 && !entry->skipped && entry->kind < MOUNT_ENTRY_EXPECTED)
			rc = add_etc_entry(plan, etc, &top, entry, err);
	return rc;
}
