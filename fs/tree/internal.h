/* internal.h - volumes, nodes, directories and files in memory, for this folder only.
 *
 * Locks are taken in this order: a volume's `publishing`, a file's, its volume's, the tree's, then
 * the store's own. Unless it says otherwise, a function here is called with the volume locked.
 *
 * 1. Memory is newer than the store. A changed node or entry is on a dirty list until a snapshot
 *    takes it, and a snapshot takes all of a volume's changes at once.
 * 2. A node's `blob` is content that the file really had. It changes only under the file's lock.
 * 3. A file whose blob isn't its hashed content is on its volume's `unsettled` list, or has
 *    writers and is sealed.
 * 4. A volume's bytes and files are the sum of what quota_add_node() added for each node, so a
 * change of a node's size, links or handles stands between quota_subtract_node() and
 * quota_add_node().
 * 5. Whatever changes what a path of a job's artifacts shows is in its volume's news until the
 *    record of that path was submitted.
 */
#pragma once

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/base/map.h"
#include "fs/tree/attribution.h"
#include "fs/tree/volume.h"
#include "fs/tree/writers.h"

struct tree {
	struct store *store;
	struct tree_hooks hooks;
	uint64_t name_seed; /* secret, so that a job can't choose names that collide */
	struct flusher *flusher;
	_Atomic size_t buffered;  /* bytes, of all files */
	_Atomic size_t buffering; /* volumes that have some */

	MUTEX(RANK_TREE) lock; /* for all below, and for a volume's first group */
	struct map volumes;
	int64_t last_id;
	struct list changed; /* volumes that the next snapshot takes; each holds a reference */
	struct list idle;    /* volumes with no reference, the longest idle first */
	size_t idle_weight;
};

/* A run of names that are made or removed faster than anyone could look at them. */
struct burst {
	uint64_t names;
	int64_t counted_at, ends_at;
	uint64_t published; /* paths, since it began */
};

struct change_queue {
	struct burst burst;
	struct buffer items; /* a queue, of which the first `skipped` were taken */
	size_t skipped;
	uint64_t noted, published;      /* counts of items, ever */
	uint64_t wanted;                /* someone waits until this many are published */
	_Atomic uint64_t pending_bytes; /* about the bytes that those not yet published will take */
	struct buffer held;             /* of struct completion, for when some are */
	bool has_reader;                /* by a publisher */
	bool everything;  /* an item was lost, or the records may be from before a crash */
	bool in_progress; /* some were taken and not yet published */
	pthread_cond_t added_cond, published_cond;
};

/* What only checkpoints hold, of what was replaced in this epoch. */
struct replaced_bytes {
	uint64_t bytes;
	uint64_t original_bytes; /* apart from those: what the job started with */
	int64_t original_epoch;  /* of checkpoint 0 while there is one, else -1 */
};

struct last_writer {
	int64_t asked_at;
	pid_t pid;
	uint32_t command;
};

/* Who made a change. A turn is a run of changes by one command, with no checkpoint among them. */
struct change_stamp {
	uint32_t command;  /* 0 for none */
	uint32_t sequence; /* rises from 1; 0 if nothing has changed since it was loaded */
};

/* A checkpoint, as that from which a command's changes are counted. */
struct checkpoint_base {
	uint32_t number;
	uint32_t sequence; /* the last that it shows */
	int64_t epoch;     /* likewise; set only in a command's copy */
	bool records_lag;  /* records may change in the next epoch for what happened before it */
};

struct attribution {
	struct change_stamp last;     /* of the latest change */
	uint32_t last_other_sequence; /* the latest of any other command than that change's */
	struct checkpoint_base newest;
	struct buffer running; /* the commands that have begun and not ended */
	struct map removals;   /* by path */
};

struct volume {
	struct tree *tree;
	struct map_link link;
	size_t refs;
	struct list changed_link, idle_link;
	size_t idle_weight;
	int64_t idle_since;

	struct list flusher_link; /* the settler's own */
	_Atomic uint64_t backlog; /* about the bytes that the next commit writes for it */
	_Atomic size_t orphans;   /* files that are unlinked and open */

	MUTEX(RANK_VOLUME_PUBLISH)
	publish_lock; /* held from taking news until they are published */

	MUTEX(RANK_VOLUME) lock; /* for all below, and for its nodes, entries and files */
	struct volume_row row;
	bool frozen;
	bool partial; /* it came from the store, so a node that isn't in memory may be there */
	struct map nodes, entries;

	struct list dirty_nodes, dirty_entries;
	struct list unlinked_nodes; /* nodes that are unlinked, and that the kernel still knows */
	struct batch taken;         /* the rows of epochs that have ended since the last snapshot */
	struct buffer dropped_inodes;  /* of struct dropped_inode */
	struct buffer dropped_entries; /* of struct entry_row */
	struct buffer pins;
	bool changed, drop_unlinked, discarded;

	bool is_flusher_watching;
	bool finalize_failed; /* a file couldn't be settled */
	struct list unfinalized;
	size_t handles;
	size_t buffered;

	struct list writers; /* handles */
	pthread_cond_t writer_left;
	struct last_writer last_writer;
	struct writer_hooks writer_hooks;
	uint64_t kills;                     /* as it last counted them */
	bool all_interrupted;               /* every writer, */
	struct buffer interrupted_commands; /* or those of these commands (uint32_t) */
	struct buffer noted;                /* by volume_record_writers() */

	struct change_queue change_queue;
	struct replaced_bytes replaced;
	struct attribution attribution;
	uint64_t host_link_changes; /* counts what may have given a link of the host's a new path */

	uint64_t unlinked_bytes; /* of files that are unlinked and closed, but still known by number
	                          */
	unsigned limits_reached;
	unsigned last_reached;
	uint64_t limit_hits, bytes_written;
	char *store_refusal;
	size_t users;             /* of a space or of what was lent: the jobs that have it */
	bool discard_when_unused; /* to be discarded when it has none */
};

struct dropped_inode {
	uint64_t ino;
	bool had_xattrs;
};

struct node {
	struct map_link link;
	struct inode_row row;
	uint64_t lookups;
	struct list dirty_link, unlinked_link;
	bool stored;         /* a snapshot has taken its row */
	bool xattrs_changed; /* since then */
	bool in_change_queue;
	bool recorded;          /* a record may name it */
	bool was_in_root;       /* it may have had a name there, before it was moved */
	bool changed_directory; /* it was moved from one to another since it was loaded */
	/* When each was last replaced; 0 if not since it was loaded. */
	uint32_t row_epoch, blob_epoch;
	uint64_t blob_bytes;
	struct change_stamp stamp; /* of the last change to its content or mode */
	union {
		struct file *file;           /* of a regular file, while it is in use */
		struct directory *directory; /* of a directory, always */
	};
};

struct dir_entry {
	struct map_link link;
	struct node *parent, *node;
	uint64_t id;
	struct list dirty_link;
	struct change_stamp stamp; /* of the change that put its node at this path */
	uint32_t path_epoch;       /* in which it got this path; 0 if before it was loaded */
	bool stored, in_change_queue;
	char name[];
};

struct dir_slot {
	uint64_t id;
	struct dir_entry *entry; /* NULL once it is removed */
};

struct directory {
	struct dir_entry
		*entry; /* its own name; NULL for the root, or while its parent isn't loaded */
	bool loaded;
	struct buffer slots; /* by id */
	size_t count;        /* of slots that have an entry */
	/* `host_link_changes` + 1 when it last passed check_no_exit() in links.c. */
	uint64_t no_exit_at;
};

struct file {
	struct volume *volume;
	struct node *node;
	size_t refs; /* handles, and calls at work on it */
	size_t handles, writers;
	bool unsealed;    /* it has changed since its blob was made */
	bool hashed;      /* its blob is */
	bool written;     /* ever, so that its content may know a running hash */
	uint32_t command; /* that last opened it for writing, or wrote */
	size_t buffered;
	struct list unfinalized_link;
	int64_t due; /* for the settler */
	bool failed; /* when the settler last tried */

	FAIR_MUTEX(RANK_FILE) lock;
	struct content *content; /* opened when first needed */

	struct buffer pins; /* of its blob once its volume is discarded; under the volume's lock */
};

struct handle {
	struct file *file;
	bool writes, was_incomplete;

	/* Of a writer, under the volume's lock. */
	struct list writer_link;
	uint32_t command;
	uint64_t kills; /* as counted when its process was last known to be alive */
};

/* tree.c; needs no lock */
struct volume *volume_ref(struct volume *volume);
/* NULL for no memory. */
struct volume *tree_add_volume(struct tree *tree, const struct volume_row *row);

/* snapshot.c */
void volume_mark_changed(struct volume *volume);
void node_mark_dirty(struct volume *volume, struct node *node);
void entry_mark_dirty(struct volume *volume, struct dir_entry *entry);
void entry_mark_dropped(struct volume *volume, struct dir_entry *entry);
void volume_take_rows(struct volume *volume, struct batch *batch);
void tree_collect_dirty_rows(void *context, struct batch *batch); /* with no lock held */

/* news.c */
void change_queue_add_node(struct volume *volume, struct node *node);
void change_queue_count_name(struct volume *volume); /* that was made or removed */
void change_queue_add_entry(struct volume *volume, struct dir_entry *entry);
bool change_queue_is_drained(const struct volume *volume);

/* writers.c */
uint32_t volume_command_of(struct volume *volume, pid_t pid); /* 0 for none */
void writer_add(struct handle *handle, pid_t pid);
void writer_note_write(struct handle *handle);
void writer_remove(struct handle *handle);
bool volume_is_interrupted(const struct volume *volume, uint32_t command);
void volume_forget_recorded(struct volume *volume, uint64_t ino);

/* attribution.c */
void attribution_set_content(struct volume *volume, struct node *node, uint32_t command);
void attribution_set_name(struct volume *volume, struct dir_entry *entry, uint32_t command);
/* Call it while the entry still has the path that it is to lose. */
void attribution_set_removal(struct volume *volume, struct dir_entry *entry, uint32_t command);
/* Call these two, in this order, just before the epoch ends. */
MUST_CHECK int attribution_end_command(struct volume *volume, uint32_t number,
                                       struct command_changes *out_changes, struct error *err);
void attribution_note_checkpoint(struct volume *volume, uint32_t number);
void attribution_free(struct attribution *attribution);

/* history.c: call each before what a checkpoint may hold is replaced or dropped */
void history_charge_row(struct volume *volume, struct node *node);
void history_charge_blob(struct volume *volume, struct node *node);
void history_charge_bytes(struct volume *volume, uint64_t bytes);
void history_note_blob(struct node *node); /* but this once the node has a new one */

/* node.c */
struct node *node_new(struct volume *volume, const struct inode_row *row); /* NULL for no memory */
struct node *node_cached(struct volume *volume, uint64_t ino);
MUST_CHECK int node_get(struct volume *volume, uint64_t ino, struct node **out_node,
                        struct error *err);
struct node *node_walk(struct volume *volume, struct node *after);
void node_stat(const struct volume *volume, const struct node *node, struct stat *out_stat);
mode_t node_frozen_mode(const struct node *node);
void node_touch(struct volume *volume, struct node *node, bool modified);
void node_set_incomplete(struct volume *volume, struct node *node, bool cut);
void node_set_links(struct volume *volume, struct node *node, uint32_t nlink);
void node_end_if_unused(struct volume *volume, struct node *node);
void node_free(struct node *node); /* only its memory */
MUST_CHECK int volume_check_writable(const struct volume *volume, struct error *err);

/* directory.c */
MUST_CHECK int directory_get(struct volume *volume, uint64_t ino, struct node **out_node,
                             struct error *err); /* with its entries loaded */
struct dir_entry *directory_find(struct volume *volume, const struct node *parent,
                                 const char *name);
/* The path is relative to the root and clean, and no link is followed. Gives NULL for none. */
MUST_CHECK int directory_find_path(struct volume *volume, const char *path,
                                   struct dir_entry **out_entry, struct error *err);
struct dir_entry *directory_find_id(const struct node *parent, uint64_t id);
size_t directory_path_size(const struct node *node); /* with a '/' at its end, unless it is "" */
void directory_path(const struct node *node, struct buffer *out);
struct dir_entry *entry_new(struct node *parent, const char *name); /* NULL for no memory */
void entry_insert(struct volume *volume, struct dir_entry *entry, uint64_t id, struct node *node);
void entry_point_to(struct dir_entry *entry, struct node *node);
void entry_remove(struct volume *volume, struct dir_entry *entry);

void entry_path(const struct dir_entry *entry, struct buffer *out);

/* Visits each entry below a directory, with the size of its path from there. */
typedef void entry_visitor(struct volume *, struct dir_entry *, size_t path_size, void *context);
MUST_CHECK int directory_walk(struct volume *volume, struct node *top, entry_visitor *visit,
                              void *context, struct error *err);

/* names.c */
MUST_CHECK int name_find(struct volume *volume, struct dir_name place, struct node **out_parent,
                         struct dir_entry **out_entry,
                         struct error *err); /* a NULL entry if free */
MUST_CHECK int name_check_removable(struct volume *volume, struct node *node, bool is_directory,
                                    struct error *err);
size_t name_path_size(const struct node *parent, const char *name);
MUST_CHECK int name_check_path(size_t path_size, struct error *err);
void name_add(struct volume *volume, struct dir_entry *entry, struct node *node, uint32_t command);
void name_remove(struct volume *volume, struct dir_entry *entry);
void node_unlink(struct volume *volume, struct node *parent, struct node *node);

/* quota.c */
void quota_add_node(struct volume *volume, const struct node *node);
void quota_subtract_node(struct volume *volume, const struct node *node);
/* Counts all nodes again, for an assertion. It suits only a volume that is wholly in memory. */
bool quota_totals_match_nodes(struct volume *volume);
uint64_t quota_name_cost(const struct node *parent, const char *name);
uint64_t quota_record_cost(uint64_t name_cost);
uint64_t quota_row_cost(uint64_t name_cost); /* on disk, at the very most */
MUST_CHECK int quota_admit_to_store(struct volume *volume, uint64_t bytes, struct error *err);
void quota_note_store_error(struct volume *volume, const struct error *why);
void quota_wait_for_releases(struct volume *volume, uint64_t bytes); /* with no lock held */
MUST_CHECK int quota_admit_names(struct volume *volume, uint64_t files, int64_t name_bytes,
                                 struct error *err);
MUST_CHECK int quota_admit_bytes(struct volume *volume, struct node *node, uint64_t end,
                                 size_t written, struct error *err);

/* file.c */
MUST_CHECK int file_get(struct volume *volume, struct node *node, struct file **out_file,
                        struct error *err);
void file_put(struct file *file);
void file_free(struct file *file);
void file_note_staged(struct file *file);  /* before what it has buffered is, not by a write */
void file_update_state(struct file *file); /* after a change of `writers`, `unsealed` or `hashed` */
/* Whether its files hold so much in memory that the settler, or if `hard` a writer, must act. */
bool volume_has_memory_pressure(const struct volume *volume, bool hard);

/* file.c; with no lock held, and but for the first with a reference */
MUST_CHECK int file_acquire(struct volume *volume, uint64_t ino, struct file **out_file,
                            struct error *err);
void file_release(struct file *file);
MUST_CHECK int file_seal(struct file *file, struct error *err);
MUST_CHECK int file_flush_step(struct file *file, struct error *err);
MUST_CHECK int file_resize(struct file *file, uint64_t size, pid_t pid, struct error *err);

/* file.c; with the file's lock held, and for the second the volume's too */
MUST_CHECK int file_load(struct file *file, struct error *err);
void file_note_content(struct file *file, bool modified);

/* links.c */
/* Gives the target of a link in `directory` for a reader of a copy of the volume. */
void link_target_in_copy(struct volume *volume, const struct node *link, uint64_t directory,
                         struct buffer *out);

/* settler.c; the first two with no lock held */
MUST_CHECK int flusher_start(struct tree *tree, struct error *err);
void flusher_stop(struct tree *tree);
void flusher_watch(struct volume *volume);
