/* internal.h - the state of a fileops process, which has one thread and works on one path. */
#pragma once

#include <fts.h>
#include <limits.h>
#include <sys/stat.h>

#include "runner/sandbox/common/protocol.h"
#include "runner/sandbox/fileops/fileops.h"

/* A file's temporary name while it is uploaded. The suffix tells a watch that the file replaces
 * none. */
#define TEMP_NAME_PREFIX ".jobfs-upload-"
#define TEMP_NAME_SUFFIX_NEW '+'

struct temp_name {
	char name[40]; /* random, so that the job can't predict it */
};

/* The state of replacing a file. The process's working directory is the one that the path has led
 * to so far. */
struct replacement {
	bool allow_any_path;
	const char *name; /* the path's last component */
	struct temp_name temp_name;
	char current_dir[PATH_MAX];
	unsigned created_dirs; /* how many were made: the working directory and those above it */
	int temp_dir_fd;       /* where a file outside the artifacts has `temp_name`; or -1 */
};

struct fileops {
	struct wire daemon;
	const char *artifacts_dir; /* the second path of the artifacts, or NULL */
	char *path;                /* from the first request */
	const struct wire_fds *fds;
	int file; /* the file being read or written; or -1 */
	struct replacement replacement;
};

typedef int fileops_handler(struct fileops *fileops, const json_t *request, struct error *err);

/* fileops.c. Consumes the message. */
MUST_CHECK int fileops_reply(struct fileops *fileops, json_t *message, struct error *err);

/* path.c */

/* Gives a descriptor. Refuses anything in /proc. */
MUST_CHECK int fileops_open(const char *path, int flags, struct error *err);
bool fileops_is_procfs(const struct stat *file);
json_t *fileops_describe(const char *path, const struct stat *file); /* NULL for no memory */
MUST_CHECK int fileops_stat(const char *path, json_t **out_entry, struct error *err);
MUST_CHECK int fileops_reply_entry(struct fileops *fileops, const char *path, struct error *err);

/* Visits what is below a directory, parents first and by name, `depth` levels down. It follows no
 * link but those of `path`. A negative result of `visit` ends it. */
typedef int fileops_visitor(void *context, const char *path, const struct stat *file,
                            struct error *err);
MUST_CHECK int fileops_walk(const char *path, uint64_t depth, fileops_visitor *visit, void *context,
                            struct error *err);

/* replace.c */
struct temp_name temp_name_generate(bool is_new);
bool temp_name_matches(const char *name);
fileops_handler fileops_handle_stage, fileops_handle_prepare, fileops_handle_place;
void replacement_undo(struct replacement *replacement);

/* read.c */
fileops_handler fileops_handle_stat, fileops_handle_list, fileops_handle_open, fileops_handle_send;

/* modify.c */
fileops_handler fileops_handle_mkdir, fileops_handle_move, fileops_handle_remove;

/* recursive.c. fileops_move_by_copy() moves between two mounts, and changes neither the source nor
 * the target until it has a whole copy. */
MUST_CHECK int fileops_remove_tree(const char *path, struct error *err);
MUST_CHECK int fileops_move_by_copy(const char *from, const char *to, struct error *err);

/* watch.c */
fileops_handler fileops_handle_watch;
