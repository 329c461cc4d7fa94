/* internal.h - a clerk, for this folder only. It is a process with one thread and one errand. */
#pragma once

#include <fts.h>
#include <limits.h>
#include <sys/stat.h>

#include "runner/sandbox/common/protocol.h"
#include "runner/sandbox/fileops/fileops.h"

/* The names that a file has on its way into place. The mark at the end is for a watcher. */
#define TEMP_NAME_PREFIX ".jobfs-upload-"
#define TEMP_NAME_SUFFIX_NEW '+'

struct temp_name {
	char name[40]; /* which the job can't foresee */
};

/* Its working directory is the one that the path has led to so far. */
struct replacement {
	bool allow_any_path;
	const char *name; /* the last of the path */
	struct temp_name temp_name;
	char current_dir[PATH_MAX];
	unsigned created_dirs; /* directories: this one and those above it */
	int temp_dir_fd; /* the directory in which a file outside the artifacts has that name; or -1
	                  */
};

struct fileops {
	struct wire daemon;
	bool has_home_layout;
	char *path; /* of its first request */
	const struct wire_fds *fds;
	int file; /* that it has opened */
	struct replacement replacement;
};

typedef int fileops_handler(struct fileops *fileops, const json_t *request, struct error *err);

/* clerk.c. Consumes the message. */
MUST_CHECK int fileops_reply(struct fileops *fileops, json_t *message, struct error *err);

/* reach.c */
MUST_CHECK int fileops_open(const char *path, int flags,
                            struct error *err); /* gives a descriptor */
bool fileops_is_procfs(const struct stat *file);
json_t *fileops_describe(const char *path, const struct stat *file); /* NULL for no memory */
MUST_CHECK int fileops_stat(const char *path, json_t **out_entry, struct error *err);
MUST_CHECK int fileops_reply_entry(struct fileops *fileops, const char *path, struct error *err);

/* Goes through what is below a directory, parents first and by name, `depth` levels down. It
 * follows no link but those of `path`. A negative result of `visit` ends it. */
typedef int fileops_visitor(void *context, const char *path, const struct stat *file,
                            struct error *err);
MUST_CHECK int fileops_walk(const char *path, uint64_t depth, fileops_visitor *visit, void *context,
                            struct error *err);

/* replace.c */
struct temp_name temp_name_generate(bool is_new);
bool temp_name_matches(const char *name);
fileops_handler fileops_handle_stage, fileops_handle_prepare, fileops_handle_place;
void replacement_undo(struct replacement *work);

/* browse.c */
fileops_handler fileops_handle_stat, fileops_handle_list, fileops_handle_open, fileops_handle_send;

/* change.c */
fileops_handler fileops_handle_mkdir, fileops_handle_move, fileops_handle_remove;

/* transfer.c. The second is for two mounts, and touches neither end until it has a whole copy. */
MUST_CHECK int fileops_remove_tree(const char *path, struct error *err);
MUST_CHECK int fileops_move_by_copy(const char *from, const char *to, struct error *err);

/* watch.c */
fileops_handler fileops_handle_watch;
