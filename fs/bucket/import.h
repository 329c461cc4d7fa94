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

/* Maps an id of the index to the id that it has in this store. */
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
	enum index_kind reached; /* the kind of the last row; INDEX_KINDS at the end */

	struct job_row job;
	struct buffer strings;        /* holds the strings of `job` */
	struct buffer remote_name;    /* what its own host calls it */
	struct volume_row volumes[2]; /* its artifacts and its logs */
	size_t volume_count;          /* with its checkpoints */
	bool has_root[2];
	struct buffer chunks, lists, commands; /* of struct id_mapping, sorted by remote_id */
	struct buffer pins;
	struct event_position events;

	/* The state of the current transaction, on the committer's thread. */
	struct db *db;
	struct ref_deltas ref_deltas;
	bool has_failed; /* a transaction failed, so this state no longer fits the rows */
};

/* import.c. -EBADMSG refuses the job for good, and then nothing of it is left. */
MUST_CHECK int import_job(struct remote *remote, const struct job_key *job_key,
                          const struct job_manifest *manifest, const struct buffer *index,
                          struct error *err);

/* import_content.c. id_mapping_find() returns NULL for an unknown id. */
const struct id_mapping *id_mapping_find(const struct buffer *mappings, int64_t remote_id);
MUST_CHECK int id_mapping_add(struct buffer *mappings, const struct id_mapping *mapping,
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

/* Runs the batch in the current transaction, and empties it. */
MUST_CHECK int import_batch(struct job_import *in, struct batch *batch, struct error *err);
