/* import.h - another host's job on its way into the store: what import.c, import_content.c and
 * import_tree.c share.
 *
 * Every row of an index is checked by itself. Whether they make a tree is checked as directories
 * are loaded, as it is for any damage.
 */
#pragma once

#include "fs/store/tables/event_rows.h"
#include "fs/bucket/index.h"
#include "fs/bucket/internal.h"
#include "fs/store/gc/ref_deltas.h"
#include "fs/store/tables/tree_rows.h"

/* What an id of the index stands for here. */
struct alias {
	int64_t theirs, ours;
	uint64_t size, allocated;
	int depth;
};

struct inbound {
	struct remote *remote;
	const struct post *post;
	const struct notice *notice;
	struct index_reader reader;
	enum index_kind reached;

	struct job_row job;
	struct buffer strings;        /* the job's */
	struct buffer own_name;       /* what its own host calls it */
	struct volume_row volumes[2]; /* its artifacts and its logs */
	size_t volume_count;          /* with its checkpoints */
	bool has_root[2];
	struct buffer chunks, lists, commands; /* of struct alias, by `theirs` */
	struct buffer pins;
	struct event_mark events;

	/* Of the transaction at hand, on the committer's thread. */
	struct db *db;
	struct tally tally;
	bool is_spoiled; /* one has failed, so the rest of this no longer fits the rows */
};

/* import.c. -EBADMSG refuses the job for good, and then nothing of it is left. */
MUST_CHECK int import_job(struct remote *remote, const struct post *post,
                          const struct notice *notice, const struct buffer *index,
                          struct error *err);

/* import_content.c */
const struct alias *alias_find(const struct buffer *aliases, int64_t theirs); /* or NULL */
MUST_CHECK int alias_add(struct buffer *aliases, const struct alias *alias, struct error *err);
MUST_CHECK int import_chunk(struct inbound *in, const struct db_value *values, struct error *err);
MUST_CHECK int import_list(struct inbound *in, const struct db_value *values, struct error *err);

/* import_tree.c */
MUST_CHECK int import_volume(struct inbound *in, const struct db_value *values, struct error *err);
MUST_CHECK int import_command(struct inbound *in, const struct db_value *values, struct error *err);
MUST_CHECK int import_inode(struct inbound *in, const struct db_value *values, struct error *err);
MUST_CHECK int import_xattrs(struct inbound *in, const struct db_value *values, struct error *err);
MUST_CHECK int import_entry(struct inbound *in, const struct db_value *values, struct error *err);
MUST_CHECK int import_record(struct inbound *in, const struct db_value *values, struct error *err);

/* Runs the batch in the transaction at hand, and empties it. */
MUST_CHECK int import_batch(struct inbound *in, struct batch *batch, struct error *err);
