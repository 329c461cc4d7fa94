/* internal.h - a clerk, for this folder only. It is a process with one thread and one errand. */
#pragma once

#include <fts.h>
#include <limits.h>
#include <sys/stat.h>

#include "runner/sandbox/fileops/fileops.h"
#include "runner/sandbox/common/protocol.h"

/* The names that a file has on its way into place. The mark at the end is for a watcher. */
#define SPARE_PREFIX ".jobfs-upload-"
#define SPARE_MARK_NEW '+'

struct spare {
	char name[40]; /* which the job can't foresee */
};

/* Its working directory is the one that the path has led to so far. */
struct replacement {
	bool goes_anywhere;
	const char *name; /* the last of the path */
	struct spare spare;
	char here[PATH_MAX];
	unsigned made; /* directories: this one and those above it */
	int holder; /* the directory in which a file outside the artifacts has that name; or -1 */
};

struct clerk {
	struct wire daemon;
	bool in_residence;
	char *path; /* of its first request */
	const struct wire_fds *fds;
	int file; /* that it has opened */
	struct replacement replacement;
};

typedef int clerk_task(struct clerk *clerk, const json_t *request, struct error *err);

/* clerk.c. Consumes the message. */
MUST_CHECK int clerk_answer(struct clerk *clerk, json_t *message, struct error *err);

/* reach.c */
MUST_CHECK int reach_open(const char *path, int flags, struct error *err); /* gives a descriptor */
bool reach_is_shut(const struct stat *file);
json_t *reach_describe(const char *path, const struct stat *file); /* NULL for no memory */
MUST_CHECK int reach_look(const char *path, json_t **out_entry, struct error *err);
MUST_CHECK int reach_answer_entry(struct clerk *clerk, const char *path, struct error *err);

/* Goes through what is below a directory, parents first and by name, `depth` levels down. It
 * follows no link but those of `path`. A negative result of `visit` ends it. */
typedef int reach_visitor(void *context, const char *path, const struct stat *file,
                          struct error *err);
MUST_CHECK int reach_walk(const char *path, uint64_t depth, reach_visitor *visit, void *context,
                          struct error *err);

/* replace.c */
struct spare spare_choose(bool is_new);
bool is_spare(const char *name);
clerk_task serve_stage, serve_prepare, serve_place;
void replacement_undo(struct replacement *work);

/* browse.c */
clerk_task serve_stat, serve_list, serve_open, serve_send;

/* change.c */
clerk_task serve_mkdir, serve_move, serve_remove;

/* transfer.c. The second is for two mounts, and touches neither end until it has a whole copy. */
MUST_CHECK int tree_remove(const char *path, struct error *err);
MUST_CHECK int tree_transfer(const char *from, const char *to, struct error *err);

/* watch.c */
clerk_task serve_watch;
