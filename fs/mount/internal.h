/* internal.h - the parts of the FUSE adapter, for this folder only.
 *
 * All jobs share one connection and a few threads, so no handler waits for a commit. It passes its
 * request to a work queue, or to a completion that the store calls, which then replies.
 *
 * A node id is a volume's id and an inode number, so it needs no table and never changes. Inode
 * numbers below ROOT_INO are virtual nodes: the directories and files around the volumes. An id
 * with VIEW_BIT names the same file or directory in the read-only view (see view.c).
 *
 * Images' layers have connections of their own, with other node ids (see layers.c). Each is a
 * `struct mount` that has only threads and exports.
 */
#pragma once

#include <fuse_lowlevel.h>

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/base/map.h"
#include "fs/mount/mount.h"
#include "fs/tree/volume.h"
#include "fs/tree/xattr.h"

/* A timeout for the kernel's caches, in seconds. */
#define CACHE_FOREVER 1e9

/* Marks a node id in the view. No volume's id is large enough to set this bit. */
#define VIEW_BIT ((fuse_ino_t)1 << 63)

/* Marks a node of a root's view that was reached only through the frozen tree (see view.c). */
#define FROZEN_BIT ((fuse_ino_t)INO_LIMIT)

/* The unlisted directory in which sandboxes are given their writable roots. */
#define ROOTS_NAME ".roots"

/* What the kernel calls a file that is opened with O_TMPFILE. */
#define TMPFILE_NAME "/"

enum virtual_ino {
	/* These have volume 0 in their node id. */
	VIRTUAL_ROOT = FUSE_ROOT_ID,
	VIRTUAL_JOBS,
	VIRTUAL_LATEST,
	VIRTUAL_SPACES,
	VIRTUAL_ROOTS, /* The directory ROOTS_NAME. */
	/* These have the volume of a job's artifacts. */
	VIRTUAL_JOB,
	VIRTUAL_JOB_JSON,
	VIRTUAL_ARTIFACTS_JSON,
	VIRTUAL_EVENTS,
	VIRTUAL_CHECKPOINTS,
	VIRTUAL_TOKEN, /* An unlisted link from a job's token to its directory. */
};

static inline fuse_ino_t node_id(int64_t volume, uint64_t ino)
{
	return (uint64_t)volume << INO_BITS | ino;
}

static inline int64_t volume_of(fuse_ino_t id)
{
	return (int64_t)((id & ~VIEW_BIT) >> INO_BITS);
}

static inline uint64_t ino_of(fuse_ino_t id)
{
	return id & (INO_LIMIT - 1);
}

static inline bool is_virtual_node(fuse_ino_t id)
{
	return ino_of(id) < ROOT_INO;
}

static inline bool in_view(fuse_ino_t id)
{
	return id & VIEW_BIT;
}

/* Work on one queue may wait for work on a later queue, never on an earlier one. The queues are
 * stopped in this order. */
enum queue_kind {
	QUEUE_WRITE_BACK, /* May wait for any request about a file. */
	QUEUE_INVALIDATE, /* May wait for reads in the view. */
	QUEUE_GENERAL,
	QUEUE_EVENTS,
	QUEUE_REMOTE_READ,
	QUEUE_UNPIN,
	QUEUES
};

struct workqueue {
	struct mount *mount;
	MUTEX(RANK_WORK_QUEUE) lock; /* Guards the fields below. */
	pthread_cond_t changed;
	struct list items;
	size_t waiting;       /* The length of `items`. */
	size_t threads, busy; /* Threads that exist, and those of them that are running work. */
	bool stopping;
};

/* A file or directory that the kernel has open. */
struct open_file {
	uint64_t number; /* The FUSE file handle. */
	_Atomic bool is_open;
	struct list link, mappable_link;
	struct map_link view_link;
	fuse_ino_t id;
	bool writes;

	/* At most one of these is used. events.jsonl needs none. */
	struct handle *handle;    /* For a regular file in a volume. */
	struct dir_cursor cursor; /* For a directory in a volume. */
	int virtual_file_fd;      /* A copy of job.json or artifacts.json, or -1. */
};

enum {
	OPEN_FILES_PER_BLOCK = 4096,
	OPEN_FILE_BLOCKS_MAX = 16384
};

/* Changes need the mount's lock. */
struct open_file_table {
	_Atomic uint64_t size;    /* The highest number that was ever given out. */
	struct list open, closed; /* Every slot is on one of these. */
	struct list mappable;     /* The open files that allow a shared, writable mapping. */
	struct map in_view;       /* The open files in the view, by node id. */
	struct open_file *blocks[OPEN_FILE_BLOCKS_MAX];
};

/* The volumes that a connection shows to overlayfs (see exports.c). */
struct export_table {
	MUTEX(RANK_ROOT_EXPORTS) lock; /* Guards the fields below, and each export. */
	struct map by_volume, by_number;
	uint32_t last_number;
};

enum mount_kind {
	MOUNT_OF_STORE,
	MOUNT_OF_LAYERS, /* Only for layers that have no extended attributes. */
	MOUNT_OF_XATTR_LAYERS,
	MOUNT_KINDS
};

struct mount {
	enum mount_kind kind;
	struct mount_config config; /* Owns its copies of `path` and `store_path`. */
	uid_t uid;                  /* The owner of the virtual nodes. */
	gid_t gid;
	int64_t started_at;
	struct fuse_session *session;
	struct fuse_loop *loop;
	char *jobs_path; /* The path of `jobs/` that readers are given. */
	struct workqueue queues[QUEUES];
	struct list event_indexes; /* Only the thread of QUEUE_EVENTS uses these. */
	struct export_table exports;

	MUTEX(RANK_LAYER_MOUNT) layers_lock;
	/* The mounts of layers, newest first. One that someone has unmounted stays in the list,
	 * since sandboxes may still use it. */
	struct mount *next;

	MUTEX(RANK_MOUNT) lock;  /* Guards the fields below. */
	pthread_cond_t answered; /* Signalled when `deferred` falls to 0. */
	size_t deferred;         /* Requests that a completion has yet to answer. */
	struct open_file_table open_files;
};

static inline struct mount *mount_of(fuse_req_t request)
{
	return fuse_req_userdata(request);
}

static inline bool serves_layers(const struct mount *mount)
{
	return mount->kind != MOUNT_OF_STORE;
}

/* mount.c: gives a mount of layers, which it starts if there is none of that kind. */
MUST_CHECK int mount_get_layers(struct mount *mount, enum mount_kind kind,
                                struct mount **out_layers, struct error *err);

/* exports.c */

/* A volume as it is shown to the jobs of one user. */
struct exported_volume {
	int64_t volume;
	struct sandbox_owner user;
	uint32_t number; /* Stands for the volume in a layer's node ids. */
};

/* Each returns whether there is such an export. Finding one by its name counts a lookup. */
bool export_find_name(struct mount *mount, const char *name, struct exported_volume *out_export);
bool export_find_number(struct mount *mount, uint32_t number, struct exported_volume *out_export);
bool export_find_volume(struct mount *mount, int64_t volume, struct exported_volume *out_export);
void export_forget(struct mount *mount, uint32_t number, uint64_t lookups);
void exports_free(struct mount *mount);

/* owners.c */

/* These turn a stored uid and gid into the host's. The first is for a root or a layer. */
void owners_show_to_user(const struct mount_config *config, struct sandbox_owner user,
                         struct stat *stat);
void owners_show(struct mount *mount, struct volume *volume, struct stat *stat);
/* Whether jobs are shown different owners for this file, given its stored attributes. */
bool owners_vary(const struct mount *mount, struct volume *volume, const struct stat *stat);
/* As owners_show(), for a file whose owners vary. Hold no volume's lock. */
void owners_show_to_caller(fuse_req_t request, struct stat *stat);

struct owner_ids {
	uint32_t uid, gid;
};

struct owner_ids owners_to_store(struct mount *mount, struct volume *volume, uid_t uid, gid_t gid);

/* open_file.c */
void open_files_init(struct mount *mount);
/* Also closes the files that are still open, since the kernel releases none after an unmount. */
void open_files_free(struct mount *mount);
/* Sets `info->fh` to the new file's number. NULL for no memory. */
struct open_file *open_file_new(struct mount *mount, fuse_ino_t id, struct fuse_file_info *info);
void open_file_close(struct mount *mount, struct open_file *file); /* NULL is fine. */
/* NULL if no open file has the number. The kernel releases no file while a request about it is
 * unanswered, so the result is valid until the reply. */
struct open_file *open_file_find(struct mount *mount, uint64_t number);
/* Gives the open file that a request names. If there is none, replies EBADF and gives NULL. */
struct open_file *request_file(fuse_req_t request, const struct fuse_file_info *info);
/* As request_file(), for a request that needs a regular file in a volume. */
struct handle *request_handle(fuse_req_t request, const struct fuse_file_info *info);

/* reply.c */
/* Replies with a result: 0 or a negative errno. Logs `err` for EIO, which means damage. */
void reply_status(fuse_req_t request, int rc, const struct error *err);
/* For these three, read `frozen` from the volume before reading `stat`. Only entry_of() may be
 * called with the volume locked, and it gives the owners that the host is shown. */
struct fuse_entry_param entry_of(struct mount *mount, struct volume *volume,
                                 const struct stat *stat, bool frozen);
struct fuse_entry_param request_entry(fuse_req_t request, struct volume *volume,
                                      const struct stat *stat, bool frozen);
void reply_entry(fuse_req_t request, struct volume *volume, const struct stat *stat, bool frozen);

/* Closes the open file if the reply doesn't reach the kernel. */
void reply_open(fuse_req_t request, const struct fuse_file_info *info);
/* As reply_open(), after making an open file that has no handle. */
void reply_open_bare(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
/* Call these around a request that a completion answers. mount_stop() waits for each. */
void mount_begin_deferral(struct mount *mount);
void mount_end_deferral(struct mount *mount);
/* Gives a completion that replies to the request with its result. */
struct completion defer_status(fuse_req_t request);
/* Answers GETXATTR or LISTXATTR, whose `size` is 0 to ask how large the value is. */
void reply_xattr(fuse_req_t request, int rc, const struct buffer *bytes, size_t size,
                 const struct error *err);

/* Gives a reference to a node's volume. If the node is virtual, the volume is gone, or `to_change`
 * is set and the mount may not change the node, it replies with the error and gives NULL. */
struct volume *request_volume(fuse_req_t request, fuse_ino_t id, bool to_change);
/* As request_volume() for reading, and also gives what entry_of() needs of the node. If the node
 * can't be read, it replies with the error and gives NULL. */
struct volume *request_stat(fuse_req_t request, fuse_ino_t id, struct stat *out_stat,
                            bool *out_frozen);

/* A reply to READDIR or READDIRPLUS that is being filled. */
struct readdir_reply {
	fuse_req_t request;
	bool plus;
	char *bytes;
	size_t size, used;
};

/* An entry whose `ino` is 0 gives only a name, an inode number and a type. Returns false if the
 * reply is full. */
bool readdir_reply_add(struct readdir_reply *reply, const char *name,
                       const struct fuse_entry_param *entry, uint64_t position);

/* names.c */
enum caller_kind request_caller(fuse_req_t request);
struct node_spec request_node_spec(fuse_req_t request, struct volume *volume, mode_t mode);

/* rewrite.c */
/* Makes TMPFILE into a CREATE of TMPFILE_NAME, and STATX into a GETATTR. Leaves any other request
 * as it is. */
void rewrite_request(const struct fuse_buf *request);
/* Whether a GETATTR was made from a STATX, and so must be answered with reply_statx(). */
bool getattr_is_statx(const struct fuse_file_info *info);
void reply_statx(fuse_req_t request, const struct fuse_entry_param *entry, int64_t btime);
/* Answers either kind of GETATTR, for a node in a volume. */
void reply_getattr(fuse_req_t request, const struct fuse_file_info *info, struct volume *volume,
                   const struct fuse_entry_param *entry);

/* virtual_dirs.c */
MUST_CHECK int virtual_node_entry(struct mount *mount, fuse_ino_t id,
                                  struct fuse_entry_param *out_entry);
void virtual_dir_lookup(fuse_req_t request, fuse_ino_t parent, const char *name);
int64_t virtual_node_birth_time(struct mount *mount, fuse_ino_t id);
void virtual_node_getattr(fuse_req_t request, fuse_ino_t id, const struct fuse_file_info *info);
void virtual_node_readlink(fuse_req_t request, fuse_ino_t id);
void virtual_dir_make_space(fuse_req_t request, const char *name, mode_t mode);
MUST_CHECK int virtual_dir_list(struct mount *mount, fuse_ino_t id, uint64_t after,
                                struct readdir_reply *reply);

/* virtual_files.c */
enum virtual_file_op {
	VIRTUAL_FILE_LOOKUP,
	VIRTUAL_FILE_GETATTR,
	VIRTUAL_FILE_STATX,
	VIRTUAL_FILE_OPEN
};

void virtual_file_reply(fuse_req_t request, fuse_ino_t id, enum virtual_file_op kind);

enum {
	EVENTS_UNFINISHED = 1 /* From events_file_size(): queue the request again. */
};

/* events_file.c: call these two only on QUEUE_EVENTS, or after that queue has stopped. */
MUST_CHECK int events_file_size(struct mount *mount, int64_t job, off_t *out_size,
                                struct error *err);
void events_file_free_indexes(struct mount *mount);

/* events_file.c */
void events_file_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
void events_file_read(fuse_req_t request, int64_t job, uint64_t offset, size_t size);

/* view.c */
bool view_includes(const struct volume *volume, mode_t mode);
/* As entry_of(), for a node in the view. `id` is that node's or its directory's. */
struct fuse_entry_param view_entry_of(struct mount *mount, struct volume *volume, fuse_ino_t id,
                                      const struct stat *stat, bool frozen);
void view_lookup(fuse_req_t request, fuse_ino_t parent, const char *name);
void view_lookup_top(fuse_req_t request, fuse_ino_t id);
void view_lookup_artifact(fuse_req_t request, int64_t job, const char *artifact_id);
void view_reply_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);

/* virtual_xattrs.c: as volume_get_xattr() and volume_list_xattrs(). */
MUST_CHECK int virtual_xattr_get(struct mount *mount, struct volume *volume, uint64_t ino,
                                 const char *name, struct buffer *out_value, struct error *err);
MUST_CHECK int virtual_xattrs_list(struct mount *mount, struct volume *volume, uint64_t ino,
                                   struct buffer *out_names, struct error *err);

/* workqueue.c */

/* The first member of a struct that holds the arguments of `run`. The queue frees that struct after
 * `run` has returned. */
struct work {
	void (*run)(struct mount *mount, struct work *work);
	int64_t due; /* The earliest steady time to run. It must not fall along a queue. */
	struct list link;
};

MUST_CHECK int workqueues_start(struct mount *mount, struct error *err);
void workqueues_stop(struct mount *mount); /* Waits until all queued work is done. */
/* Takes work from malloc(). Once the queue has stopped, it returns false and doesn't take it. */
bool work_add(struct mount *mount, enum queue_kind kind, struct work *work);
/* Queues a copy of the `size` bytes that start with `work`. */
MUST_CHECK int work_add_copy(struct mount *mount, enum queue_kind kind, const struct work *work,
                             size_t size);
/* As work_add_copy(), but on failure it replies to the request with the error. */
void work_add_request(fuse_req_t request, enum queue_kind kind, const struct work *work,
                      size_t size);

/* page_cache.c */
void page_cache_drop(struct mount *mount, fuse_ino_t id); /* Call only from a work queue. */
bool page_cache_may_be_dirty(struct mount *mount, fuse_ino_t id);

/* The answer to a request that may have changed a file's content. */
struct change_reply {
	struct work work;
	fuse_req_t request;
	fuse_ino_t id;
	int result;
	bool is_count;                 /* `result` is a count of bytes, unless it is an error. */
	struct fuse_entry_param entry; /* The new attributes, for SETATTR. */
};

/* Sends the reply once readers in the view can't get the old content. Never waits. */
void reply_change(struct change_reply *reply);

/* remote_read.c: answers a read that must wait for the bucket. */
void remote_read_start(fuse_req_t request, struct handle *handle, uint64_t offset, size_t size);

/* throttle.c: returns true if it has set the request aside, to be handled later. */
bool throttle_request(struct mount *mount, const struct fuse_buf *request);

/* poller.c: a thread waits in poller_wait_turn(), and then reads requests for as long as
 * poller_should_continue() is true. `thread` is any address that identifies the calling thread. */
struct poller;

MUST_CHECK int poller_new(int connection, struct poller **out_poller, struct error *err);
void poller_stop(struct poller *poller); /* Makes poller_wait_turn() return false. */
void poller_free(struct poller *poller);
bool poller_wait_turn(struct poller *poller, const void *thread);
void poller_note_request(struct poller *poller, const void *thread, const struct fuse_buf *request);
bool poller_should_continue(struct poller *poller, const void *thread, bool has_served);

/* loop.c */
MUST_CHECK int loop_start(struct mount *mount, struct error *err);
void loop_stop(struct mount *mount);

/* Each fills in the operations that it serves. */
void names_operations(struct fuse_lowlevel_ops *operations);
void layers_operations(struct fuse_lowlevel_ops *operations);
void files_operations(struct fuse_lowlevel_ops *operations);
void ranges_operations(struct fuse_lowlevel_ops *operations);
void xattrs_operations(struct fuse_lowlevel_ops *operations);
