#include "fs/mount/mount.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/log.h"
#include "fs/mount/internal.h"
#include "fs/mount/mountpoint.h"

#define FIXED_OPTIONS "subtype=jobfs,default_permissions,nodev,nosuid,noatime"

static void on_init(void *mount, struct fuse_conn_info *connection)
{
	/* Ask for these features only. The writeback cache would move quota errors from write() to
	 * close(). A cached symbolic link couldn't differ by reader. Truncating on open and
	 * dropping set-id bits are left to the kernel. A listing always carries attributes, which
	 * are at hand, and would otherwise cost a request each. */
	connection->want = connection->capable & (FUSE_CAP_ASYNC_READ | FUSE_CAP_PARALLEL_DIROPS |
	                                          FUSE_CAP_READDIRPLUS | FUSE_CAP_ASYNC_DIO);
	connection->max_write = MIB;
	/* Past this limit the kernel would hold a RELEASE back, and a later request could overtake
	 * it. */
	connection->max_background = UINT16_MAX;
}

PRINTF_LIKE(2, 0)
static void on_log(enum fuse_log_level level, const char *format, va_list args)
{
	char text[512];
	(void)vsnprintf(text, sizeof(text), format, args);
	log_line("%.*s", (int)strcspn(text, "\n"), text);
}

static int new_session(struct mount *mount, struct error *err)
{
	struct fuse_lowlevel_ops operations = { .init = on_init };
	if (serves_layers(mount)) {
		layers_operations(&operations);
	} else {
		names_operations(&operations);
		files_operations(&operations);
		ranges_operations(&operations);
		xattrs_operations(&operations);
	}

	/* Under root, jobs are another user. Without allow_other, FUSE keeps other users out. */
	bool shared = geteuid() == 0 || mount->config.reader_group != (gid_t)-1;
	AUTO_FREE char *options = strdup(serves_layers(mount) ? "ro" : "rw");
	AUTO_BUFFER struct buffer source = { 0 };
	if (!options || !buffer_printf(&source, "fsname=%s", mount->config.store_path) ||
	    (shared && fuse_opt_add_opt(&options, "allow_other") < 0) ||
	    fuse_opt_add_opt(&options, FIXED_OPTIONS) < 0 ||
	    fuse_opt_add_opt_escaped(&options, source.data) < 0)
		return error_oom(err);

	struct fuse_args args = FUSE_ARGS_INIT(3, ((char *[]){ "jobfsd", "-o", options, NULL }));
	fuse_set_log_func(on_log);
	mount->session = fuse_session_new(&args, &operations, sizeof(operations), mount);
	fuse_opt_free_args(&args);
	if (!mount->session)
		return error_msg(err, EINVAL, "libfuse refused the options '%s'", options);
	return 0;
}

static int mount_session(struct mount *mount, struct error *err)
{
	if (fuse_session_mount(mount->session, mount->config.path) == 0)
		return 0;
	AUTO_BUFFER struct buffer detail = { 0 };
	if (mountpoint_probe_fuse(&detail, err) < 0)
		return error_wrap(err, -EPERM, "mount '%s'", mount->config.path);
	if (geteuid() == 0)
		return error_msg(
			err, EPERM,
			"the mount on '%s' was refused: look for the denial in the kernel's log "
			"or, in a container, add `--security-opt apparmor=unconfined`",
			mount->config.path);
	if (mount->config.reader_group != (gid_t)-1)
		return error_msg(
			err, EPERM,
			"the mount on '%s' was refused: without root, mount.group needs the line "
			"user_allow_other in /etc/fuse.conf",
			mount->config.path);
	return error_msg(err, EPERM,
	                 "the mount on '%s' was refused: the daemon's log in the store says why; "
	                 "mount.path in config.yaml chooses another place",
	                 mount->config.path);
}

static int start_serving(struct mount *mount, struct error *err)
{
	if (!mount->config.path || !mount->config.store_path || !mount->jobs_path)
		return error_oom(err);
	/* The threads start last. Without root, libfuse forks to mount and allocates in the child,
	 * where AddressSanitizer's allocator may be locked by a thread that was just starting. */
	int rc = new_session(mount, err) ?: mount_session(mount, err);
	if (rc == 0 && !serves_layers(mount))
		rc = workqueues_start(mount, err);
	return rc < 0 ? rc : loop_start(mount, err);
}

static void wait_for_deferred(struct mount *mount)
{
	HOLD(&mount->lock);
	while (mount->deferred > 0)
		cond_wait(&mount->answered, &mount->lock);
}

static void stop(struct mount *mount)
{
	workqueues_stop(mount); /* First, since their work may wait for the FUSE threads. */
	loop_stop(mount);
	wait_for_deferred(mount);
	events_file_free_indexes(mount);
	if (mount->session && fuse_session_fd(mount->session) >= 0)
		fuse_session_unmount(mount->session);
	if (mount->session)
		fuse_session_destroy(mount->session);
	if (serves_layers(mount) && mount->config.path)
		rmdir(mount->config.path);
	open_files_free(mount);
	exports_free(mount);
	free(mount->jobs_path);
	free((char *)mount->config.path);
	free((char *)mount->config.store_path);
	free(mount);
}

static int start(const struct mount_config *config, enum mount_kind kind, struct mount **out_mount,
                 struct error *err)
{
	struct mount *mount = calloc(1, sizeof(*mount));
	if (!mount)
		return error_oom(err);
	mount->kind = kind;
	mount->config = *config;
	mount->config.path = strdup(config->path);
	mount->config.store_path = strdup(config->store_path);
	mount->uid = geteuid();
	mount->gid = config->reader_group == (gid_t)-1 ? getegid() : config->reader_group;
	mount->started_at = clock_wall();
	open_files_init(mount);
	list_init(&mount->event_indexes);
	struct buffer jobs_path = { 0 };
	buffer_printf(&jobs_path, config->jobs_path ? "%s" : "%s/jobs",
	              config->jobs_path ?: config->path);
	mount->jobs_path = buffer_take(&jobs_path);

	int rc = start_serving(mount, err);
	if (rc < 0) {
		stop(mount);
		return rc;
	}
	*out_mount = mount;
	return 0;
}

int mount_start(const struct mount_config *config, struct mount **out_mount, struct error *err)
{
	return start(config, MOUNT_OF_STORE, out_mount, err);
}

/* The next export starts another mount. */
static void on_layers_lost(void *context)
{
	log_line("the images' layers were unmounted by someone else");
}

static int start_layers(struct mount *mount, enum mount_kind kind, struct mount **out_layers,
                        struct error *err)
{
	AUTO_FREE char *point = NULL;
	int rc = mountpoint_prepare_layers(mount->config.store_path, mount->config.path,
	                                   kind == MOUNT_OF_XATTR_LAYERS ? ".xattr" : "", &point,
	                                   err);
	if (rc != 0)
		return rc;
	struct mount_config config = mount->config;
	config.path = point;
	config.reader_group = (gid_t)-1;
	config.on_lost = on_layers_lost;
	struct mount *layers = NULL;
	rc = start(&config, kind, &layers, err);
	if (rc != 0)
		return rc;
	layers->next = mount->next;
	*out_layers = mount->next = layers;
	return 0;
}

int mount_get_layers(struct mount *mount, enum mount_kind kind, struct mount **out_layers,
                     struct error *err)
{
	HOLD(&mount->layers_lock);
	struct mount *layers = mount->next;
	while (layers && layers->kind != kind)
		layers = layers->next;
	if (layers && mountpoint_is_mounted(mount->config.store_path, layers->config.path)) {
		*out_layers = layers;
		return 0;
	}
	int rc = start_layers(mount, kind, out_layers, err);
	return rc < 0 ? error_wrap(err, rc, "mount the images' layers") : 0;
}

void mount_stop(struct mount *mount)
{
	while (mount) {
		struct mount *next = mount->next;
		stop(mount);
		mount = next;
	}
}

int64_t mount_volume_of(uint64_t st_ino)
{
	return volume_of(st_ino);
}

const char *mount_path(const struct mount *mount)
{
	return mount->config.path;
}

const char *mount_jobs_path(const struct mount *mount)
{
	return mount->jobs_path;
}

/* With a negative offset this drops no pages, so it takes no lock that a request could hold. */
static void invalidate_attrs(struct mount *mount, fuse_ino_t id)
{
	fuse_lowlevel_notify_inval_inode(mount->session, id, -1, 0);
}

/* Never invalidate the root. The kernel would ignore a GETATTR reply that was on its way, and until
 * it has had one it takes the root's mode for 0. */
void mount_refresh_lists(struct mount *mount)
{
	invalidate_attrs(mount, VIRTUAL_JOBS);
	invalidate_attrs(mount, VIRTUAL_SPACES);
}

void mount_forget_job(struct mount *mount, const char *name)
{
	fuse_lowlevel_notify_inval_entry(mount->session, VIRTUAL_JOBS, name, strlen(name));
}

void mount_refresh_record(struct mount *mount, int64_t job)
{
	invalidate_attrs(mount, node_id(job, VIRTUAL_JOB_JSON));
}

void mount_refresh_node(struct mount *mount, int64_t volume, uint64_t ino)
{
	invalidate_attrs(mount, node_id(volume, ino));
}
