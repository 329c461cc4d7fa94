/* sandbox_path.h - the files of a running sandbox, by their paths in it and with its rights.
 *
 * upload.h writes such a file. Paths are absolute and canonical in spelling, and none leads into
 * /proc. Each call gives -ESRCH once the job is ending, and -EBUSY while it is paused.
 *
 * Ownership: what a visitor gets is borrowed. Close each file_reader and file_watch; NULL is fine.
 * Locking:   any thread may call, and calls may block. One thread at a time may use each reader or
 *            watch.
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
	const char *user; /* whose rights apply; NULL for the job's user */
};

struct file_stat {
	const char *path;
	mode_t mode;
	uint64_t size;
	int64_t modified;
	const char *owner, *group; /* NULL for those of the call's user */
	const char *target;        /* of a link: the absolute path that it leads to; or NULL */
	const json_t *xattrs;      /* an object of wire bytes; or NULL */
};

struct file_stat_visitor {
	int (*visit)(void *context, const struct file_stat *file, struct error *err);
	void *context;
};

MUST_CHECK int sandbox_path_stat(const struct sandbox_path *sandbox_path,
                                 struct file_stat_visitor visitor, struct error *err);

/* Visits parents before their children, and siblings in order of name. */
MUST_CHECK int sandbox_path_list(const struct sandbox_path *sandbox_path, uint32_t depth,
                                 struct file_stat_visitor visitor, struct error *err);

/* Both create missing parents, and pass the resulting entry to the visitor. sandbox_path_mkdir()
 * gives -EEXIST if the directory exists. */
MUST_CHECK int sandbox_path_mkdir(const struct sandbox_path *sandbox_path,
                                  struct file_stat_visitor visitor, struct error *err);
MUST_CHECK int sandbox_path_move(const struct sandbox_path *sandbox_path, const char *to,
                                 struct file_stat_visitor visitor, struct error *err);

/* Removes a file, or a directory with its content. A missing path is no failure. */
MUST_CHECK int sandbox_path_remove(const struct sandbox_path *sandbox_path, struct error *err);

/* Reads a regular file: open it, set the range once, and read until file_reader_read() returns 0 at
 * the range's end. */
struct file_reader;

MUST_CHECK int file_reader_open(const struct sandbox_path *sandbox_path,
                                struct file_reader **out_reader, uint64_t *out_size,
                                struct error *err);
MUST_CHECK int file_reader_set_range(struct file_reader *reader, uint64_t start, uint64_t end,
                                     struct error *err);
MUST_CHECK ssize_t file_reader_read(struct file_reader *reader, void *bytes, size_t size,
                                    struct error *err);
void file_reader_close(struct file_reader *reader);

/* Watches a directory. A watch doesn't keep its job from being idle. Events that aren't read wait
 * in the kernel, up to a limit. */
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
                               struct file_watch_params params, struct file_watch **out_watch,
                               struct error *err);

/* Never blocks. Returns 1 after visiting a change, or 0 if none is waiting. Call it until it
 * returns 0 before each poll() on file_watch_fd(). */
MUST_CHECK int file_watch_next(struct file_watch *watch, struct file_event_visitor visitor,
                               struct error *err);
int file_watch_fd(const struct file_watch *watch);
void file_watch_close(struct file_watch *watch);
