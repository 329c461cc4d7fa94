/* internal.h - the parts of the FUSE adapter, for this folder only.
 *
 * All jobs share one connection and a few threads, so no handler waits for a commit: it hands its
 * request to whoever will know the answer.
 *
 * A node id is a volume's id and an inode number, so it needs no table and never changes. Numbers
 * below ROOT_INO are the frame: the directories and files around the volumes.
 */
#pragma once

#include <fuse_lowlevel.h>

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/mount/mount.h"
#include "fs/tree/volume.h"
#include "fs/tree/xattr.h"

/* In seconds. */
#define CACHE_FOR_GOOD 1e9

enum frame_ino {
	/* With volume 0. */
	FRAME_ROOT = FUSE_ROOT_ID,
	FRAME_JOBS,
	FRAME_LATEST,
	FRAME_SPACES,
	/* With the volume of a job's artifacts. */
	FRAME_JOB,
	FRAME_JOB_JSON,
	FRAME_ARTIFACTS_JSON,
	FRAME_EVENTS,
	FRAME_CHECKPOINTS,
	FRAME_TOKEN, /* a link to the job, which isn't listed */
};

static inline fuse_ino_t node_id(int64_t volume, uint64_t ino)
{
	return (uint64_t)volume << INO_BITS | ino;
}

static inline int64_t volume_of(fuse_ino_t id)
{
	return (int64_t)(id >> INO_BITS);
}

static inline uint64_t ino_of(fuse_ino_t id)
{
	return id & (((uint64_t)1 << INO_BITS) - 1);
}

static inline bool in_frame(fuse_ino_t id)
{
	return ino_of(id) < ROOT_INO;
}

struct mount {
	struct mount_config config; /* with strings of its own */
	uid_t uid;                  /* of the frame */
	gid_t gid;
	int64_t started_at;
	struct fuse_session *session;
	struct loop *loop;
	struct errands *errands;

	pthread_mutex_t lock; /* for all below */
	pthread_cond_t answered;
	size_t deferred;    /* requests that the store will answer */
	struct list opened; /* what the kernel hasn't released, and won't after an unmount */
	struct list far_reads;
	size_t far_threads;
};

/* What a FUSE file handle points to: one of the three, or for events none. */
struct opened {
	struct list link;
	bool writes;
	struct handle *handle;
	struct listing listing;
	int document; /* a descriptor, or -1 */
};

static inline struct mount *mount_of(fuse_req_t request)
{
	return fuse_req_userdata(request);
}

static inline struct opened *opened_of(const struct fuse_file_info *info)
{
	return (struct opened *)(uintptr_t)info->fh; /* NOLINT(performance-no-int-to-ptr) */
}

/* reply.c */
void reply_status(fuse_req_t request, int rc, const struct error *err); /* logs damage */
/* For these three, ask whether the volume is `frozen` before asking for `stat`. */
struct fuse_entry_param entry_of(const struct mount *mount, struct volume *volume,
                                 const struct stat *stat, bool frozen);
void reply_entry(fuse_req_t request, struct volume *volume, const struct stat *stat, bool frozen);
void reply_attr(fuse_req_t request, struct volume *volume, const struct stat *stat, bool frozen);
/* NULL for no memory. */
struct opened *opened_new(struct mount *mount, struct fuse_file_info *info);
void opened_free(struct mount *mount, struct opened *opened);
void reply_open(fuse_req_t request, const struct fuse_file_info *info);
void reply_open_bare(fuse_req_t request, struct fuse_file_info *info); /* with a new `opened` */
void mount_begin_deferral(struct mount *mount);                        /* the mount outlasts each */
void mount_end_deferral(struct mount *mount);
struct completion defer_status(fuse_req_t request);
struct completion defer_written(fuse_req_t request);
uint32_t owner_to_store(uint32_t id, uint32_t job_id);

/* Gives the volume of a node that isn't in the frame; with `to_change`, of one that the mount may
 * change. Otherwise it replies with the error and gives NULL. */
struct volume *request_volume(fuse_req_t request, fuse_ino_t id, bool to_change);

/* A reply to READDIR or READDIRPLUS that is being filled. */
struct page {
	fuse_req_t request;
	bool plus;
	char *bytes;
	size_t size, used;
};

/* An entry whose `ino` is 0 gives only a name, a number and a type. False once it is full. */
bool page_add(struct page *page, const char *name, const struct fuse_entry_param *entry,
              uint64_t position);

/* names.c */
enum caller_kind caller_of(fuse_req_t request);
struct creation creation_of(fuse_req_t request, mode_t mode);

/* frame.c */
MUST_CHECK int frame_entry(struct mount *mount, fuse_ino_t id, struct fuse_entry_param *out_entry);
void frame_lookup(fuse_req_t request, fuse_ino_t parent, const char *name);
void frame_getattr(fuse_req_t request, fuse_ino_t id);
void frame_readlink(fuse_req_t request, fuse_ino_t id);
void frame_make_space(fuse_req_t request, const char *name, mode_t mode);
MUST_CHECK int frame_list(struct mount *mount, fuse_ino_t id, uint64_t after, struct page *page);

/* documents.c */
enum document_task {
	DOCUMENT_LOOKUP,
	DOCUMENT_GETATTR,
	DOCUMENT_OPEN
};

void documents_answer(fuse_req_t request, fuse_ino_t id, enum document_task kind);

/* events.c */
MUST_CHECK int events_measure(struct mount *mount, int64_t job, struct stat *stat,
                              struct error *err);
void events_open(fuse_req_t request, struct fuse_file_info *info);
MUST_CHECK int events_read(struct mount *mount, int64_t job, uint64_t offset, char *out,
                           size_t size, struct error *err);

/* badges.c: as their likes in xattr.h */
MUST_CHECK int badge_get(struct mount *mount, struct volume *volume, uint64_t ino, const char *name,
                         struct buffer *out_value, struct error *err);
MUST_CHECK int badges_list(struct mount *mount, struct volume *volume, uint64_t ino,
                           struct buffer *out_names, struct error *err);

/* errands.c */
struct errand { /* the first member of what `run` needs */
	void (*run)(struct mount *mount, struct errand *errand);
	struct list link;
};

MUST_CHECK int errands_start(struct mount *mount, struct error *err);
void errands_stop(struct mount *mount); /* once those that it has are done */
/* It frees the errand after running it. False, and it isn't taken, once stopped. */
bool errands_add(struct mount *mount, struct errand *errand);
void errands_answer(fuse_req_t request, const struct errand *errand, size_t size); /* by a copy */

/* afar.c: answers a read that must wait for the bucket */
void afar_read(fuse_req_t request, struct handle *handle, uint64_t offset, size_t size);

/* backlog.c */
bool backlog_hold(struct mount *mount, const struct fuse_buf *request); /* true if it took it */

/* vigil.c: a worker awaits its turn, and then reads for as long as it is to go on */
struct vigil;

MUST_CHECK int vigil_new(int connection, struct vigil **out_vigil, struct error *err);
void vigil_stop(struct vigil *vigil); /* then vigil_await() is false */
void vigil_free(struct vigil *vigil);
bool vigil_await(struct vigil *vigil, const void *worker);
void vigil_note_request(struct vigil *vigil, const void *worker, const struct fuse_buf *request);
bool vigil_goes_on(struct vigil *vigil, const void *worker, bool has_served);

/* loop.c */
MUST_CHECK int loop_start(struct mount *mount, struct error *err);
void loop_stop(struct mount *mount);

/* Each fills in the operations that it serves. */
void names_operations(struct fuse_lowlevel_ops *operations);
void files_operations(struct fuse_lowlevel_ops *operations);
void ranges_operations(struct fuse_lowlevel_ops *operations);
void xattrs_operations(struct fuse_lowlevel_ops *operations);
