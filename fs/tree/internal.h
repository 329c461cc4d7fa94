/* internal.h - volumes, nodes, directories and files in memory, for this folder only.
 *
 * Locks are taken in this order: a volume's `publish_lock`, a file's lock, its volume's, the
 * tree's, then the store's. A checkpoint alone locks two volumes: a root, then its artifacts.
 * Unless its comment says otherwise, a function here needs the volume's lock held.
 *
 * A file is sealed when its blob holds all that was written, and finalized when it also has no
 * writer and the blob is hashed. Assertions cite these invariants by number:
 *
 * 1. Memory is newer than the store. A changed node or entry is on a dirty list until a commit
 *    collects it, and a commit collects all of a volume's changes at once.
 * 2. A node's `blob` is content that the file really had. It changes only under the file's lock.
 * 3. A file that isn't finalized is on its volume's `unfinalized` list, unless it has writers and
 *    is sealed, or `finalize_failed` is set.
 * 4. A volume's bytes and files are the sum of what quota_add_node() added for each node. So each
 *    change of a node's size, links or handles lies between quota_subtract_node() and
 *    quota_add_node().
 * 5. Each change to what a path of a job's artifacts shows stays in the change queue, waiting or in
 *    the reader's batch, until the record of that path has been submitted.
 */
#pragma once

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/base/map.h"
#include "fs/base/worker.h"
#include "fs/tree/attribution.h"
#include "fs/tree/volume.h"
#include "fs/tree/writers.h"

struct tree {
	struct store *store;
	struct tree_hooks hooks;
	uint64_t name_seed; /* Secret, so that a job can't choose names whose hashes collide. */
	struct flusher *flusher;
	struct worker unloader;   /* Frees idle volumes. */
	_Atomic size_t buffered;  /* Bytes that all files hold in memory. */
	_Atomic size_t buffering; /* How many volumes have such bytes. */

	/* Guards the fields below, and those of a volume from `link` to `idle_since`. */
	MUTEX(RANK_TREE) lock;
	struct map volumes;
	int64_t last_id;
	struct list changed; /* Volumes with rows for the next commit. Each holds a reference. */
	struct list idle;    /* Frozen volumes with no reference, the longest idle first. */
	size_t idle_weight;  /* About how many nodes the idle volumes hold. */
};

/* A run of names that are made or removed faster than anyone could look at them. */
struct burst {
	uint64_t names; /* Names that were ever made or removed. */
	int64_t counted_at, ends_at;
	uint64_t published; /* Paths that were published since the burst began. */
};

struct change_queue {
	struct burst burst;
	struct buffer items; /* struct change_item. The first `skipped` were taken already. */
	size_t skipped;
	uint64_t added, published;      /* How many items were ever added, and published. */
	uint64_t wanted;                /* A thread waits until this many items are published. */
	_Atomic uint64_t pending_bytes; /* About the size of the unpublished items' records. */
	struct buffer held;             /* struct completion, to call after the next batch. */
	bool has_reader;                /* A publisher has opened the queue. */
	/* Check every path: an item was lost, or the records may predate a crash. */
	bool everything;
	bool in_progress; /* The reader has a batch that it hasn't published yet. */
	pthread_cond_t added_cond, published_cond;
};

/* The size of what was replaced in this epoch, and so is held only by checkpoints. */
struct replaced_bytes {
	uint64_t bytes;
	uint64_t original_bytes; /* What the job started with. Not included in `bytes`. */
	int64_t original_epoch;  /* The epoch of checkpoint 0, or -1 if there is none. */
};

/* Caches the latest answer of `writer_hooks.command_of`. */
struct last_writer {
	int64_t asked_at;
	pid_t pid;
	uint32_t command;
};

/* Who made a change. A run of changes by one command, with no checkpoint among them, shares one
 * sequence number. */
struct change_stamp {
	uint32_t command;  /* 0 for no command. */
	uint32_t sequence; /* Rises from 1. It is 0 if nothing has changed since loading. */
};

/* A checkpoint from which a command's changes are counted. */
struct checkpoint_base {
	uint32_t number;
	uint32_t sequence; /* The last sequence number that the checkpoint shows. */
	int64_t epoch;     /* The last epoch that it shows. Set only in a running command's copy. */
	bool records_lag;  /* Records may change in the next epoch for changes made before it. */
};

struct attribution {
	struct change_stamp last;     /* The stamp of the latest change. */
	uint32_t last_other_sequence; /* The latest sequence number of any other command. */
	struct checkpoint_base newest;
	struct buffer running; /* struct running_command: begun and not ended. */
	struct map removals;   /* struct removal, by path. */
};

struct volume {
	struct tree *tree;
	struct map_link link;
	size_t refs;
	struct list changed_link, idle_link;
	size_t idle_weight;
	int64_t idle_since;

	struct list flusher_link; /* Only flusher.c uses this. */
	_Atomic uint64_t backlog; /* About how much the next commit writes for this volume. */
	_Atomic size_t orphans;   /* How many files are unlinked and open. */

	/* Held from taking a batch of changes until it is published. */
	MUTEX(RANK_VOLUME_PUBLISH) publish_lock;

	/* Guards the fields below, and the volume's nodes, entries and files. */
	MUTEX(RANK_VOLUME) lock;
	struct volume_row row;
	bool frozen;
	bool partial; /* Loaded from the store, so a node that isn't in memory may be there. */
	struct map nodes, entries;

	struct list dirty_nodes, dirty_entries;
	struct list unlinked_nodes; /* Unlinked nodes that the kernel still knows. */
	struct batch taken;         /* The rows of epochs that have ended since the last commit. */
	struct buffer dropped_inodes;  /* struct dropped_inode */
	struct buffer dropped_entries; /* struct entry_row */
	struct buffer pins;            /* Keeps new blobs until their rows are committed. */
	bool changed;                  /* The volume is on the tree's `changed` list. */
	bool drop_unlinked;            /* The next commit drops the rows of unlinked inodes. */
	bool discarded;                /* volume_discard() was called. */

	bool is_flusher_watching;
	bool finalize_failed; /* A file couldn't be finalized. */
	struct list unfinalized;
	size_t handles;
	size_t buffered; /* Bytes that the volume's files hold in memory. */

	struct list writers; /* The handles that are open for writing. */
	pthread_cond_t writer_left;
	struct last_writer last_writer;
	struct writer_hooks writer_hooks;
	uint64_t kills;       /* The latest result of `writer_hooks.kills`. */
	bool all_interrupted; /* Every writer's file is marked incomplete. */
	/* The commands (uint32_t) whose writers' files are marked incomplete. */
	struct buffer interrupted_commands;
	struct buffer recorded_writers; /* What volume_record_writers() found. */

	struct change_queue change_queue;
	struct replaced_bytes replaced;
	struct attribution attribution;
	/* Counts the changes that may have added, moved or removed a link that the host made, or
	 * turned it into a job's. */
	uint64_t host_link_changes;

	/* The size of the files that are unlinked and closed, but that the kernel still knows. */
	uint64_t unlinked_bytes;
	unsigned limits_reached;
	unsigned last_reached;
	uint64_t limit_hits, bytes_written;
	char *store_refusal;      /* The text of the store's last refusal, or NULL. */
	size_t users;             /* The jobs that have acquired this space or checkpoint. */
	bool discard_when_unused; /* Discard the volume when its last user releases it. */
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
	bool stored;         /* A commit has collected its row. */
	bool xattrs_changed; /* Its xattrs have changed since a commit collected them. */
	bool in_change_queue;
	bool recorded;          /* A record may name it. */
	bool was_in_top;        /* It may have had a name in volume_top() before it was moved. */
	bool is_linkable;       /* It was made without a name, and has had none yet. */
	bool changed_directory; /* It has moved to another directory since it was loaded. */
	/* The epochs in which the row and the blob were last replaced; 0 if not since loading. */
	uint32_t row_epoch, blob_epoch;
	uint64_t blob_bytes;       /* What keeping the blob would cost a checkpoint. */
	struct change_stamp stamp; /* The last change to its content or mode. */
	union {
		struct file *file;           /* For a regular file, while it is in use. */
		struct directory *directory; /* For a directory, always. */
	};
};

struct dir_entry {
	struct map_link link;
	struct node *parent, *node;
	uint64_t id;
	struct list dirty_link;
	struct change_stamp stamp; /* The change that put its node at this path. */
	uint32_t path_epoch;       /* When it got this path; 0 if before it was loaded. */
	bool stored, in_change_queue;
	char name[];
};

struct dir_slot {
	uint64_t id;
	struct dir_entry *entry; /* NULL once the entry is removed. */
};

struct directory {
	/* The directory's own name. NULL for the root, or while its parent isn't loaded. */
	struct dir_entry *entry;
	bool loaded;
	bool is_top;         /* It is volume_top(). */
	struct buffer slots; /* struct dir_slot, sorted by id. */
	size_t count;        /* How many slots have an entry. */
	/* The result of check_no_exit() in links.c, and `host_link_changes` + 1 as of that check.
	 */
	bool has_exit;
	uint64_t exit_checked_at;
};

struct file {
	struct volume *volume;
	struct node *node;
	size_t refs; /* Its handles, and the calls that are working on it. */
	size_t handles, writers;
	bool unsealed;    /* It has changed since its blob was made. */
	bool hashed;      /* Its blob is hashed. */
	bool written;     /* It was ever written, so its content may hold a running hash. */
	uint32_t command; /* The command that last opened it for writing, or wrote. */
	size_t buffered;
	struct list unfinalized_link;
	int64_t due; /* The steady time at which the flusher takes it. */
	bool failed; /* The flusher's last attempt failed. */

	FAIR_MUTEX(RANK_FILE) lock; /* Guards `content`. */
	struct content *content;    /* Opened when first needed. */

	/* Keeps the blob once the volume is discarded. The volume's lock guards it. */
	struct buffer pins;
};

struct handle {
	struct file *file;
	bool writes, was_incomplete;

	/* Only for a writer. The volume's lock guards these. */
	struct list writer_link;
	uint32_t command;
	uint64_t kills; /* The count of kills when its process was last known to be alive. */
};

/* tree.c: these need no lock. */
struct volume *volume_ref(struct volume *volume);
/* NULL for no memory. */
struct volume *tree_add_volume(struct tree *tree, const struct volume_row *row);

/* dirty_rows.c */
void volume_mark_changed(struct volume *volume);
void node_mark_dirty(struct volume *volume, struct node *node);
void entry_mark_dirty(struct volume *volume, struct dir_entry *entry);
void entry_mark_dropped(struct volume *volume, struct dir_entry *entry);
void volume_take_rows(struct volume *volume, struct batch *batch);
/* The store's commit hook. It is called with no lock held. */
void tree_collect_dirty_rows(void *context, struct batch *batch);

/* change_queue.c */
void change_queue_add_node(struct volume *volume, struct node *node);
void change_queue_count_name(struct volume *volume); /* A name was made or removed. */
void change_queue_add_entry(struct volume *volume, struct dir_entry *entry);
bool change_queue_is_drained(const struct volume *volume);

/* writers.c */
uint32_t volume_command_of(struct volume *volume, pid_t pid); /* 0 for no command. */
void writer_add(struct handle *handle, pid_t pid);
void writer_note_write(struct handle *handle);
void writer_remove(struct handle *handle);
bool volume_is_interrupted(const struct volume *volume, uint32_t command);
void volume_forget_recorded(struct volume *volume, uint64_t ino);

/* attribution.c */
void attribution_set_content(struct volume *volume, struct node *node, uint32_t command);
void attribution_set_name(struct volume *volume, struct dir_entry *entry, uint32_t command);
/* Call this while the entry still has the path that it is about to lose. */
void attribution_set_removal(struct volume *volume, struct dir_entry *entry, uint32_t command);
/* Call these two, in this order, just before the epoch ends. */
MUST_CHECK int attribution_end_command(struct volume *volume, uint32_t number,
                                       struct command_changes *out_changes, struct error *err);
void attribution_note_checkpoint(struct volume *volume, uint32_t number);
void attribution_free(struct attribution *attribution);

/* history.c: call these three before replacing or dropping what a checkpoint may hold. */
void history_charge_row(struct volume *volume, struct node *node);
void history_charge_blob(struct volume *volume, struct node *node);
void history_charge_bytes(struct volume *volume, uint64_t bytes);
void history_note_blob(struct node *node); /* Call this after the node has got a new blob. */

/* node.c */
struct node *node_new(struct volume *volume, const struct inode_row *row); /* NULL for no memory. */
struct node *node_cached(struct volume *volume, uint64_t ino);
MUST_CHECK int node_get(struct volume *volume, uint64_t ino, struct node **out_node,
                        struct error *err);
struct node *node_walk(struct volume *volume, struct node *after);
void node_stat(const struct volume *volume, const struct node *node, struct stat *out_stat);
/* Whether the volume shows every file as readable, and hides special files. */
bool volume_is_for_readers(const struct volume *volume);
mode_t node_shown_mode(const struct volume *volume, const struct node *node);
void node_touch(struct volume *volume, struct node *node, bool modified);
void node_set_incomplete(struct volume *volume, struct node *node, bool incomplete);
void node_set_links(struct volume *volume, struct node *node, uint32_t nlink);
/* Makes a link that the host made count as a job's, once a job has moved it or linked it. */
void node_clear_by_host(struct volume *volume, struct node *node);
void node_end_if_unused(struct volume *volume, struct node *node);
void node_free(struct node *node); /* Frees only its memory, and needs no lock. */
MUST_CHECK int volume_check_writable(const struct volume *volume, struct error *err);

/* directory.c */
/* Gives a directory, with its entries loaded. */
MUST_CHECK int directory_get(struct volume *volume, uint64_t ino, struct node **out_node,
                             struct error *err);
struct dir_entry *directory_find(struct volume *volume, const struct node *parent,
                                 const char *name);
/* The path is clean and relative to volume_top(), and no link is followed. Gives NULL for none. */
MUST_CHECK int directory_find_path(struct volume *volume, const char *path,
                                   struct dir_entry **out_entry, struct error *err);
struct dir_entry *directory_find_id(const struct node *parent, uint64_t id);
/* The paths that these give are relative to volume_top(). A directory's ends with a '/', unless it
 * is "". */
size_t directory_path_size(const struct node *node);
void directory_path(const struct node *node, struct buffer *out);
/* NULL for no memory. */
struct dir_entry *entry_new(struct node *parent, const char *name);
void entry_insert(struct volume *volume, struct dir_entry *entry, uint64_t id, struct node *node);
void entry_point_to(struct dir_entry *entry, struct node *node);
void entry_remove(struct volume *volume, struct dir_entry *entry);

void entry_path(const struct dir_entry *entry, struct buffer *out);

/* Visits each entry below a directory, with the size of its path from there. */
typedef void entry_visitor(struct volume *, struct dir_entry *, size_t path_size, void *context);
MUST_CHECK int directory_walk(struct volume *volume, struct node *top, entry_visitor *visit,
                              void *context, struct error *err);

/* names.c */
/* Gives a NULL entry if the name is free. */
MUST_CHECK int name_find(struct volume *volume, struct dir_name where, struct node **out_parent,
                         struct dir_entry **out_entry, struct error *err);
MUST_CHECK int name_check_removable(struct volume *volume, struct node *node, bool is_directory,
                                    struct error *err);
size_t name_path_size(const struct node *parent, const char *name);
MUST_CHECK int name_check_path(size_t path_size, struct error *err);
void name_add(struct volume *volume, struct dir_entry *entry, struct node *node, uint32_t command);
/* Makes the node for a new entry, which name_add() then takes. The caller has checked the quotas.
 */
MUST_CHECK int name_make_node(struct volume *volume, struct node *parent,
                              const struct node_spec *spec, struct node **out_node,
                              struct error *err);
void name_remove(struct volume *volume, struct dir_entry *entry);
void node_unlink(struct volume *volume, struct node *parent, struct node *node);

/* quota.c */
void quota_add_node(struct volume *volume, const struct node *node);
void quota_subtract_node(struct volume *volume, const struct node *node);
/* Takes the files that are unlinked and open out of a copy of the volume's row. */
void quota_subtract_orphans(struct volume *volume, struct volume_row *totals);
/* Counts all nodes again, for an assertion. It suits only a volume that is wholly in memory. */
bool quota_totals_match_nodes(struct volume *volume);
uint64_t quota_name_cost(const struct node *parent, const char *name);
uint64_t quota_record_cost(uint64_t name_cost);
uint64_t quota_row_cost(uint64_t name_cost); /* An upper bound for the bytes on disk. */
MUST_CHECK int quota_admit_to_store(struct volume *volume, uint64_t bytes, struct error *err);
void quota_note_store_error(struct volume *volume, const struct error *why);
void quota_wait_for_releases(struct volume *volume, uint64_t bytes); /* Hold no lock. */
/* Whether such a node, and a name for it, is admitted whatever the quotas and the store's room. */
bool quota_is_exempt(const struct volume *volume, mode_t mode, uint32_t device);
MUST_CHECK int quota_admit_names(struct volume *volume, uint64_t files, int64_t name_bytes,
                                 struct error *err);
MUST_CHECK int quota_admit_growth(struct volume *volume, uint64_t size, uint64_t end,
                                  struct error *err);
/* For a file that is to get its first name. The quotas haven't counted it while it was closed. */
MUST_CHECK int quota_admit_unnamed(struct volume *volume, const struct node *node,
                                   struct error *err);
MUST_CHECK int quota_admit_bytes(struct volume *volume, struct node *node, uint64_t end,
                                 size_t written, struct error *err);

/* file.c */
MUST_CHECK int file_get(struct volume *volume, struct node *node, struct file **out_file,
                        struct error *err);
void file_put(struct file *file);
void file_free(struct file *file);
/* Call this before staging the file's buffer for any reason but a write. */
void file_note_staged(struct file *file);
/* Call this after a change of `writers`, `unsealed` or `hashed`. */
void file_update_state(struct file *file);
/* Whether the volume's files hold so much in memory that the flusher must act or, with `hard`, that
 * a writer must. */
bool volume_has_memory_pressure(const struct volume *volume, bool hard);

/* file.c: hold no lock for these. All but file_acquire() need a reference to the file. */
MUST_CHECK int file_acquire(struct volume *volume, uint64_t ino, struct file **out_file,
                            struct error *err);
void file_release(struct file *file);
MUST_CHECK int file_seal(struct file *file, struct error *err);
MUST_CHECK int file_flush_step(struct file *file, struct error *err);
MUST_CHECK int file_resize(struct file *file, uint64_t size, pid_t pid, struct error *err);

/* file.c: hold the file's lock for these, and for file_note_content() the volume's too. Only
 * recovery goes without the file's lock, as nobody else has the file yet. */
MUST_CHECK int file_load(struct file *file, struct error *err);
void file_note_content(struct file *file, bool modified);

/* links.c */
/* Gives the target of a link in `directory` for a reader of a copy of the volume. */
void link_target_in_copy(struct volume *volume, const struct node *link, uint64_t directory,
                         struct buffer *out);

/* flusher.c: hold no lock to start or stop it. */
MUST_CHECK int flusher_start(struct tree *tree, struct error *err);
void flusher_stop(struct tree *tree);
void flusher_watch(struct volume *volume);
