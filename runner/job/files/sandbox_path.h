/* sandbox_path.h - the files of a sandbox that runs, by their paths in it and with its rights.
 *
 * Writing one is in upload.h. Paths are absolute and canonical in spelling, and none leads into
 * /proc. Each call gives -ESRCH once the job is ending, and -EBUSY while it is paused.
 *
 * Ownership: what a visitor gets is borrowed. Close an outflow or a watch; NULL is fine.
 * Locking:   any thread may call that is free to wait; one at a time for each outflow or watch.
 */
#pragma once

#include <sys/types.h>

#include "runner/job/job.h"
#include "runner/job/records/query.h"
#include "runner/sandbox/fileops/fileops.h"

/* A path in a job's sandbox. */
struct sandbox_path {
	struct jobs *jobs;
	const struct catalog_entry *job;
	const char *path;
	struct waiter waiter;
};

struct file_stat {
	const char *path;
	mode_t mode;
	uint64_t size;
	int64_t modified;
	bool is_own, is_own_group; /* the job's user's */
	const char *target;        /* of a link: the absolute path that it leads to; or NULL */
	const json_t *xattrs;      /* an object of wire bytes; or NULL */
};

struct file_stat_visitor {
	int (*visit)(void *context, const struct file_stat *file, struct error *err);
	void *context;
};

MUST_CHECK int sandbox_path_stat(const struct sandbox_path *sandbox_path,
                                 struct file_stat_visitor visitor, struct error *err);

/* Parents first, and by name. */
MUST_CHECK int sandbox_path_list(const struct sandbox_path *sandbox_path, uint32_t depth,
                                 struct file_stat_visitor visitor, struct error *err);

/* These two make missing parents, and tell of the result. The first gives -EEXIST if there is such
 * a directory. */
MUST_CHECK int sandbox_path_mkdir(const struct sandbox_path *sandbox_path,
                                  struct file_stat_visitor visitor, struct error *err);
MUST_CHECK int sandbox_path_move(const struct sandbox_path *sandbox_path, const char *to,
                                 struct file_stat_visitor visitor, struct error *err);

/* With all that is in it. Finding nothing is no failure. */
MUST_CHECK int sandbox_path_remove(const struct sandbox_path *sandbox_path, struct error *err);

/* A regular file on its way out. */
struct file_reader;

MUST_CHECK int file_reader_open(const struct sandbox_path *sandbox_path,
                                struct file_reader **out_reader, uint64_t *out_size,
                                struct error *err);
MUST_CHECK int file_reader_set_range(struct file_reader *file_reader, uint64_t start, uint64_t end,
                                     struct error *err); /* once */
MUST_CHECK ssize_t file_reader_read(struct file_reader *file_reader, void *bytes, size_t size,
                                    struct error *err); /* 0 after those */
void file_reader_close(struct file_reader *file_reader);

/* It doesn't keep its job from idling. What isn't taken waits in the kernel, up to a limit. */
struct file_watch;

struct file_watch_params {
	bool is_recursive, with_stat;
};

struct file_event_visitor {
	/* `name` is relative to the watched directory, and `file` may be NULL. */
	int (*visit)(void *context, const char *name, enum file_event change,
	             const struct file_stat *file, struct error *err);
	void *context;
};

MUST_CHECK int file_watch_open(const struct sandbox_path *sandbox_path,
                               struct file_watch_params order, struct file_watch **out_watch,
                               struct error *err);

/* Never waits: 1 for a change, and then 0. Call it until 0 before each poll() on file_watch_fd().
 */
MUST_CHECK int file_watch_next(struct file_watch *watch, struct file_event_visitor visitor,
                               struct error *err);
int file_watch_fd(const struct file_watch *watch);
void file_watch_close(struct file_watch *watch);
