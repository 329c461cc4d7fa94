/* changes.h - checkpoints by name, and what differs between two of them.
 *
 * Ownership: jobs_compare() hands you the changes and changes_free() ends them; NULL is fine.
 * Locking:   any thread may call, and calls may block. One thread at a time may use each set of
 *            changes.
 */
#pragma once

#include "fs/artifact/publisher.h"
#include "fs/tree/history.h"
#include "fs/tree/tree_snapshot.h"
#include "runner/job/records/query.h"

enum {
	NO_CHECKPOINT = -1
};

/* JOB@N or, with NO_CHECKPOINT, the job's files as they are. */
struct revision {
	struct catalog_entry job;
	int64_t checkpoint;
	int64_t volume; /* 0 for the empty tree that a job started with */
	int64_t root;   /* the changes to its root; 0 for none */
};

/* Resolves "JOB" or "JOB@N", where JOB may be "latest", among the jobs of a tenant or of
 * ANY_TENANT. */
MUST_CHECK int jobs_find_revision(struct jobs *jobs, int64_t tenant, const char *name,
                                  struct revision *out_revision, struct error *err);

/* As path_map_to_artifacts(), with the job's artifacts_dir. */
MUST_CHECK int jobs_map_to_artifacts(struct jobs *jobs, const struct catalog_entry *job,
                                     struct buffer *path, struct error *err);

/* The root of one of the job's checkpoints. A root that can't change is in none, but is the job's
 * own throughout. */
static inline int64_t checkpoint_root(const struct catalog_entry *job,
                                      struct checkpoint_volumes volumes)
{
	return volumes.root ?: (volumes.artifacts ? job->root : 0);
}

/* As jobs_find_revision(), but the result can't change any more: a running job resolves to its
 * newest checkpoint. */
MUST_CHECK int jobs_find_fixed_revision(struct jobs *jobs, int64_t tenant, const char *name,
                                        struct revision *out_revision, struct error *err);

/* A regular file or a link that was added, removed, or changed in content, type or mode. */
struct file_change {
	/* One of the two may be NULL. A link's target is as it was written. */
	const struct tree_snapshot_item *before, *after;
};

struct changes {
	struct tree_snapshot *before, *after; /* to open the items with; NULL for an empty tree */
	struct file_change *items;            /* sorted by path */
	size_t count;
	size_t ignored; /* changes left out for lying below a name of artifacts.ignore */
};

/* Gives the changes between two revisions. With a NULL `to`, `from` names a command, by default the
 * job's last, and the changes are those that belong to that command (see fs/tree/attribution.h). */
MUST_CHECK int jobs_compare(struct jobs *jobs, const char *from, const char *to, bool with_ignored,
                            struct changes **out_changes, struct error *err);
void changes_free(struct changes *changes);

/* Counts which of the paths, each with its NUL, a command has changed. Call it once the command's
 * checkpoint is taken. It commits, unless all the paths are ignored. */
MUST_CHECK int jobs_count_changes(struct jobs *jobs, const struct catalog_entry *job,
                                  uint32_t command, const struct buffer *paths,
                                  struct change_counts *out_counts, struct error *err);
