/* volume.h - the names and attributes in one volume.
 *
 * Calls fail with the errno that the system call would. Permissions are the caller's business.
 * Changes are visible at once, and durable after the next commit.
 *
 * Ownership: a call that gives a `struct stat` for a name counts one lookup of that node. An
 *            unlinked node lasts until its lookups are forgotten and its handles closed.
 * Locking:   any thread may call. Nothing here waits for a commit.
 */
#pragma once

#include <sys/stat.h>

#include "fs/tree/tree.h"

/* In a `struct stat`, st_ino is the number within the volume, and an owner may be JOB_OWNER.
 * A frozen volume, unless it is a root layer, shows every file as readable and no special file. */
MUST_CHECK int volume_stat(struct volume *volume, uint64_t ino, struct stat *out_stat,
                           struct error *err);
MUST_CHECK int volume_birth_time(struct volume *volume, uint64_t ino, int64_t *out_btime,
                                 struct error *err);
MUST_CHECK int volume_lookup(struct volume *volume, uint64_t directory, const char *name,
                             struct stat *out_stat, struct error *err);
void volume_forget(struct volume *volume, uint64_t ino, uint64_t lookups);
bool volume_is_frozen(struct volume *volume);

/* The position of a listing. Set `after` to 0 to start, or to an earlier entry's `position`. Names
 * that are made after the start aren't listed, so a program that renames what it lists comes to an
 * end. */
struct dir_cursor {
	uint64_t after, before;
	/* Count a lookup for each name that the visitor takes, but "." and "..". */
	bool counts_lookups;
};

/* Returns whether it took the entry; if not, the listing stops. Called with the volume locked. */
typedef bool dir_visitor(void *context, const char *name, const struct stat *stat,
                         uint64_t position);

MUST_CHECK int volume_list(struct volume *volume, uint64_t directory, struct dir_cursor *cursor,
                           dir_visitor *visit, void *context, struct error *err);

/* Who asks for a change of names. */
struct requester {
	pid_t pid; /* 0 if there is no process. */
	/* The requester is known not to be a job. A symbolic link that no job has made or moved is
	 * shown unchanged to every reader. */
	bool is_host;
};

struct file_snapshot;

struct node_spec {
	mode_t mode; /* Includes the file type. */
	uint32_t uid, gid;
	const char *target; /* A symbolic link's target. */
	struct requester requester;
	uint32_t device;
	int64_t btime; /* Its birth time, or 0 for now. */
	/* If not NULL, a regular file starts with the content of this file of a frozen volume (see
	 * change_queue.h), without a copy. The quotas count it. -EXDEV if it is another tenant's.
	 */
	const struct file_snapshot *content;
};

/* A new node takes the group of a set-gid directory, except in an image's layer. */
MUST_CHECK int volume_make(struct volume *volume, uint64_t directory, const char *name,
                           const struct node_spec *spec, struct stat *out_stat, struct error *err);
MUST_CHECK int volume_link(struct volume *volume, uint64_t ino, uint64_t directory,
                           const char *name, struct requester requester, struct stat *out_stat,
                           struct error *err);
MUST_CHECK int volume_remove(struct volume *volume, uint64_t directory, const char *name,
                             bool is_directory, struct requester requester, struct error *err);

struct dir_name {
	uint64_t directory;
	const char *name;
};

/* `flags` are those of renameat2(). Only a job's root takes RENAME_WHITEOUT. */
MUST_CHECK int volume_rename(struct volume *volume, struct dir_name from, struct dir_name to,
                             unsigned flags, struct requester requester, struct error *err);

/* Each field that isn't NULL is set. */
struct attr_change {
	const mode_t *mode;
	const uint32_t *uid, *gid;
	const uint64_t *size;
	const int64_t *atime, *mtime;
	pid_t pid; /* The process that asks, or 0. */
};

MUST_CHECK int volume_set_attrs(struct volume *volume, uint64_t ino,
                                const struct attr_change *change, struct stat *out_stat,
                                struct error *err);
