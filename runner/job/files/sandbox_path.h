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
struct spot {
	struct jobs *jobs;
	const struct catalog_entry *job;
	const char *path;
	struct patience patience;
};

struct file_facts {
	const char *path;
	mode_t mode;
	uint64_t size;
	int64_t modified;
	bool is_own, is_own_group; /* the job's user's */
	const char *target;        /* of a link: the absolute path that it leads to; or NULL */
	const json_t *tags;        /* an object of wire bytes; or NULL */
};

struct facts_taker {
	int (*take)(void *context, const struct file_facts *file, struct error *err);
	void *context;
};

MUST_CHECK int spot_stat(const struct spot *spot, struct facts_taker taker, struct error *err);

/* Parents first, and by name. */
MUST_CHECK int spot_list(const struct spot *spot, uint32_t depth, struct facts_taker taker,
                         struct error *err);

/* These two make missing parents, and tell of the result. The first gives -EEXIST if there is such
 * a directory. */
MUST_CHECK int spot_make_directory(const struct spot *spot, struct facts_taker taker,
                                   struct error *err);
MUST_CHECK int spot_move(const struct spot *spot, const char *to, struct facts_taker taker,
                         struct error *err);

/* With all that is in it. Finding nothing is no failure. */
MUST_CHECK int spot_remove(const struct spot *spot, struct error *err);

/* A regular file on its way out. */
struct outflow;

MUST_CHECK int outflow_open(const struct spot *spot, struct outflow **out_outflow,
                            uint64_t *out_size, struct error *err);
MUST_CHECK int outflow_choose(struct outflow *outflow, uint64_t start, uint64_t end,
                              struct error *err); /* once */
MUST_CHECK ssize_t outflow_read(struct outflow *outflow, void *bytes, size_t size,
                                struct error *err); /* 0 after those */
void outflow_close(struct outflow *outflow);

/* It doesn't keep its job from idling. What isn't taken waits in the kernel, up to a limit. */
struct watch;

struct watch_order {
	bool is_recursive, with_facts;
};

struct change_taker {
	/* `name` is relative to the watched directory, and `file` may be NULL. */
	int (*take)(void *context, const char *name, enum file_event change,
	            const struct file_facts *file, struct error *err);
	void *context;
};

MUST_CHECK int watch_open(const struct spot *spot, struct watch_order order,
                          struct watch **out_watch, struct error *err);

/* Never waits: 1 for a change, and then 0. Call it until 0 before each poll() on watch_fd(). */
MUST_CHECK int watch_take(struct watch *watch, struct change_taker taker, struct error *err);
int watch_fd(const struct watch *watch);
void watch_close(struct watch *watch);
