#include "runner/sandbox/setup/root_overlay.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/setup/bind_mount.h"
#include "runner/sandbox/setup/rootfs.h"
#include "runner/sandbox/setup/sources.h"

/* Paths in the stage. They are relative, since the job's mount table shows those of the layers. */
#define OWN_LAYER "own"
#define PREVIEW "preview"
#define MERGED "merged"
#define UPPER MOUNT_PLAN_UPPER_NAME "/upper"
#define WORK MOUNT_PLAN_UPPER_NAME "/work"

static int open_new_directory(const char *path)
{
	return mkdir(path, 0755) < 0 ? -1 : open(path, O_PATH | O_CLOEXEC);
}

/* Linux 6.1 takes no detached mount as a layer. */
static int attach_layers(struct mount_plan *plan, struct error *err)
{
	MOUNT_PLAN_EACH (entry, plan) {
		if (entry->kind > MOUNT_ENTRY_UPPER)
			continue;
		AUTO_CLOSE int mount_point = open_new_directory(entry->target);
		if (mount_point < 0 || bind_attach(entry->tree, mount_point) < 0)
			return error_set(err, errno, "mount a layer of the job's root");
		entry->skipped = true;
	}
	return 0;
}

/* Returns 1 if the copy of /etc is a layer. */
static int attach_etc(struct mount_plan *plan, struct error *err)
{
	MOUNT_PLAN_EACH (entry, plan) {
		if (entry->kind != MOUNT_ENTRY_ETC || !mount_plan_shows_overlay(plan))
			continue;
		entry->skipped = true;
		return etc_overlay_attach_copy(entry, err) ?: 1;
	}
	return 0;
}

/* Mounts the image's layers below the layer `top`, and gives the overlay's root. `rest` follows
 * them in the options. */
static int mount_overlay(const struct sandbox_spec *spec, const char *path, const char *top,
                         const char *rest, struct error *err)
{
	AUTO_BUFFER struct buffer options = { 0 };
	buffer_printf(&options, "userxattr,index=off,lowerdir=%s", top);
	for (size_t i = 0; spec->layers && spec->layers[i]; i++)
		buffer_printf(&options, "%s%zu", *top || i > 0 ? ":" : "", i);
	if (!buffer_printf(&options, "%s", rest))
		return error_oom(err);
	unsigned long flags = MS_NODEV | MS_NOATIME | (spec->allow_sudo ? 0 : MS_NOSUID);
	if (mkdir(path, 0755) < 0 || mount("overlay", path, "overlay", flags, options.data) < 0)
		return diagnose_setup(errno, "mount the overlay of the job's root", err);
	int root = open(path, O_PATH | O_CLOEXEC);
	return root < 0 ? error_set(err, errno, "open the job's root") : root;
}

static int complete_plan(struct mount_plan *plan, int preview, struct error *err)
{
	if (fchdir(preview) < 0)
		return error_set(err, errno, "enter the job's root");
	int rc = mount_plan_complete(plan, err);
	if (rc == 0 && chdir(STAGE_PATH) < 0)
		return error_set(err, errno, "leave the job's root");
	return rc;
}

/* The preview has an empty layer, since overlayfs wants two. It goes when the stage does. */
static int make_own_layer(struct mount_plan *plan, bool has_etc, struct error *err)
{
	const struct sandbox_spec *spec = plan->spec;
	AUTO_CLOSE int layer = open_new_directory(OWN_LAYER);
	if (layer < 0)
		return error_set(err, errno, "make the sandbox's own layer");
	const char *rest =
		has_etc ? ":" ETC_COPY_LAYER ",xino=off" : ":" TMPFS_EMPTY_DIRECTORY ",xino=off";
	AUTO_CLOSE int preview =
		mount_overlay(spec, PREVIEW, spec->writable_root ? UPPER : "", rest, err);
	if (preview < 0)
		return preview;
	return complete_plan(plan, preview, err) ?: own_layer_write(plan, layer, preview, err);
}

/* If it can't use its work directory, overlayfs mounts itself read-only and reports no error. */
static int prepare_for_writing(const struct sandbox_spec *spec, int root, struct error *err)
{
	struct statvfs mount;
	struct stat top;
	if (fstatvfs(root, &mount) < 0 || fstat(root, &top) < 0)
		return error_set(err, errno, "examine the job's root");
	if (mount.f_flag & ST_RDONLY)
		return error_msg(err, EROFS,
		                 "the job's root can't be written to: raise --root-bytes, or free "
		                 "space in the store");
	if (!spec->has_image && (top.st_uid != spec->user.uid || top.st_gid != spec->user.gid) &&
	    fchownat(root, "", spec->user.uid, spec->user.gid, AT_EMPTY_PATH) < 0)
		return error_set(err, errno, "give the job's root to its user");
	return 0;
}

int root_overlay_mount(struct mount_plan *plan, struct error *err)
{
	const struct sandbox_spec *spec = plan->spec;
	int has_etc = attach_layers(plan, err) ?: attach_etc(plan, err);
	int rc = has_etc < 0 ? has_etc : make_own_layer(plan, has_etc, err);
	if (rc < 0)
		return rc;
	/* Without xino, a file would be on another device than its directory. */
	char rest[128];
	(void)snprintf(rest, sizeof(rest), "%s,xino=on%s", has_etc ? ":" ETC_COPY_LAYER : "",
	               spec->writable_root ? ",upperdir=" UPPER ",workdir=" WORK : "");
	AUTO_CLOSE int root = mount_overlay(spec, MERGED, OWN_LAYER, rest, err);
	if (root < 0)
		return root;
	rc = spec->writable_root ? prepare_for_writing(spec, root, err) : 0;
	if (rc == 0 && mount_plan_shows_overlay(plan) &&
	    mount(MERGED, TMPFS_NEW_ROOT, NULL, MS_BIND, NULL) < 0)
		return error_set(err, errno, "mount the job's root");
	return rc;
}

/* Whether `kept`, which is the overlay's directory `kept_path`, has the files of `listed` at a
 * place that the read-only mount of `listed` doesn't cover. */
static bool exposes(int root, const struct mount_entry *kept, const char *kept_path,
                    const struct mount_entry *listed)
{
	AUTO_BUFFER struct buffer path = { 0 };
	if (bind_resolve_target(root, listed->source, &path) < 0 ||
	    !path_within(path.data, kept_path))
		return false;
	if (!path_within(listed->target, kept->target))
		return true;
	return strcmp(kept_path, kept->target) != 0 &&
	       strcmp(path.data + strlen(kept_path), listed->target + strlen(kept->target)) != 0;
}

/* A link to "/" would make all that the policy leaves out writable, and another link could do that
 * to a read_only path. If "/" is the overlay, mounts land where the links lead, and rootfs.c checks
 * what they cover. */
static int check_kept(const struct mount_plan *plan, int root, const struct mount_entry *entry,
                      struct error *err)
{
	AUTO_BUFFER struct buffer resolved = { 0 };
	if (bind_resolve_target(root, entry->name, &resolved) < 0)
		return error_set(err, errno, "use the policy's path '%s'", entry->name);
	if (mount_plan_is_reserved(plan, resolved.data))
		return error_msg(
			err, EEXIST,
			"can't use the policy's path '%s': a link in the job's root leads it "
			"to '%s', which is the sandbox's own",
			entry->name, resolved.data);
	if (!plan->spec->has_image || mount_plan_shows_overlay(plan))
		return 0;
	MOUNT_PLAN_EACH (listed, plan)
		if (listed->kind == MOUNT_ENTRY_POLICY &&
		    exposes(root, entry, resolved.data, listed))
			return error_msg(
				err, EEXIST,
				"can't use the policy's path '%s': through a link in the job's "
				"root it would make '%s' writable: list paths with no link in them",
				entry->name, listed->name);
	return 0;
}

static int open_kept(const struct mount_plan *plan, int root, struct mount_entry *entry,
                     struct error *err)
{
	int rc = check_kept(plan, root, entry, err);
	if (rc < 0)
		return rc;
	AUTO_BUFFER struct buffer created = { 0 };
	AUTO_CLOSE int source = bind_open_target(root, entry->name, false, &created);
	entry->tree = source < 0 ? -1 : bind_open(source, "", 0);
	return entry->tree < 0 ? error_set(err, errno, "use the policy's path '%s'", entry->name)
	                       : 0;
}

static int open_read_only(int root, struct mount_entry *entry, struct error *err)
{
	AUTO_CLOSE int source = bind_open_path(root, entry->source, RESOLVE_IN_ROOT);
	struct stat status;
	if (source >= 0 && fstat(source, &status) == 0) {
		entry->is_file = !S_ISDIR(status.st_mode);
		entry->tree = bind_open(source, "", MOUNT_ATTR_RDONLY);
	}
	if (entry->tree >= 0)
		return 0;
	int rc = error_msg(err, errno, "%s",
	                   errno == ENOENT ? "the image has no such file" : strerror(errno));
	return sources_wrap_error(entry, rc, err);
}

/* A link that passes through a part that the policy leaves out leads the read-only mount to another
 * place than its files, which a read_write path may show. */
static int check_read_only(const struct mount_plan *plan, int root, const struct mount_entry *entry,
                           struct error *err)
{
	if (entry->kind != MOUNT_ENTRY_POLICY || mount_plan_shows_overlay(plan))
		return 0;
	AUTO_CLOSE int new_root = open(TMPFS_NEW_ROOT, O_PATH | O_CLOEXEC);
	AUTO_BUFFER struct buffer files = { 0 }, place = { 0 };
	if (bind_resolve_target(root, entry->source, &files) < 0 ||
	    bind_resolve_target(new_root, entry->target, &place) < 0 ||
	    strcmp(files.data, place.data) == 0)
		return 0;
	MOUNT_PLAN_EACH (kept, plan)
		if (kept->kind == MOUNT_ENTRY_KEPT && kept->resolved_target &&
		    path_within(files.data, kept->resolved_target))
			return error_msg(
				err, EEXIST,
				"can't use the policy's path '%s': through a link in the job's "
				"root it would stay writable in '%s': list paths with no link in "
				"them",
				entry->name, kept->name);
	return 0;
}

int root_overlay_open_entry(const struct mount_plan *plan, struct mount_entry *entry,
                            struct error *err)
{
	AUTO_CLOSE int root = open(MERGED, O_PATH | O_CLOEXEC);
	if (root < 0)
		return error_set(err, errno, "open the job's root");
	if (entry->kind == MOUNT_ENTRY_KEPT)
		return open_kept(plan, root, entry, err);
	return check_read_only(plan, root, entry, err) ?: open_read_only(root, entry, err);
}
