/* import.h - another host's job on its way into the store: what import.c, import_content.c and
 * import_tree.c share.
 *
 * Every row of an index is checked by itself. Whether they make a tree is checked as directories
 * are loaded, as it is for any damage.
 */
#pragma once

#include "fs/bucket/index.h"
#include "fs/bucket/internal.h"
#include "fs/store/gc/ref_deltas.h"
#include "fs/store/tables/event_rows.h"
#include "fs/store/tables/tree_rows.h"

/* What an id of the index stands for here. */
struct id_mapping {
	int64_t remote_id, local_id;
	uint64_t size, allocated;
	int depth;
};

struct job_import {
	struct remote *remote;
	const struct job_key *job_key;
	const struct job_manifest *manifest;
	struct index_reader reader;
	enum index_kind reached;

	struct job_row job;
	struct buffer strings;        /* the job's */
	struct buffer remote_name;    /* what its own host calls it */
	struct volume_row volumes[2]; /* its artifacts and its logs */
	size_t volume_count;          /* with its checkpoints */
	bool has_root[2];
	struct buffer chunks, lists, commands; /* of struct id_mapping, by `theirs` */
	struct buffer pins;
	struct event_position events;

	/* Of the transaction at hand, on the committer's thread. */
	struct db *db;
	struct ref_deltas ref_deltas;
	bool has_failed; /* one has failed, so the rest of this no longer fits the rows */
};

/* import.c. -EBADMSG refuses the job for good, and then nothing of it is left. */
MUST_CHECK int import_job(struct remote *remote, const struct job_key *job_key,
                          const struct job_manifest *manifest, const struct buffer *index,
                          struct error *err);

/* import_content.c */
const struct id_mapping *id_mapping_find(const struct buffer *aliases,
                                         int64_t remote_id); /* or NULL */
MUST_CHECK int id_mapping_add(struct buffer *aliases, const struct id_mapping *alias,
                              struct error *err);
MUST_CHECK int import_chunk(struct job_import *in, const struct db_value *values,
                            struct error *err);
MUST_CHECK int import_list(struct job_import *in, const struct db_value *values, struct error *err);

/* import_tree.c */
MUST_CHECK int import_volume(struct job_import *in, const struct db_value *values,
                             struct error *err);
MUST_CHECK int import_command(struct job_import *in, const struct db_value *values,
                              struct error *err);
MUST_CHECK int import_inode(struct job_import *in, const struct db_value *values,
                            struct error *err);
MUST_CHECK int import_xattrs(struct job_import *in, const struct db_value *values,
                             struct error *err);
MUST_CHECK int import_entry(struct job_import *in, const struct db_value *values,
                            struct error *err);
MUST_CHECK int import_record(struct job_import *in, const struct db_value *values,
                             struct error *err);

/* Runs the batch in the transaction at hand, and empties it. */
MUST_CHECK int import_batch(struct job_import *in, struct batch *batch, struct error *err);
