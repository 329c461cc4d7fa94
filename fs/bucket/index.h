/* index.h - a job's index: all of it but its chunks, as one zstd frame of rows.
 *
 * A row is its size in four bytes, its kind in one, and its values. A value is the byte 0 for null;
 * 1 and eight bytes for an integer; or 2, a size in four bytes, that many and a zero. Numbers are
 * little-endian. Rows come in the order of their kinds below, and name only what came before.
 *
 * Rows keep their epochs, and all of a job's layers become one. So each checkpoint is still just an
 * epoch. Ids are the writer's own, and rise within their kind.
 */
#pragma once

#include <zstd.h>

#include "fs/base/buffer.h"
#include "fs/store/db.h"

/* The kinds of rows. The enums below list each kind's values. */
enum index_kind {
	INDEX_JOB = 1,
	INDEX_VOLUME, /* the artifacts, the logs, and each checkpoint in the order of time */
	INDEX_CHUNK,
	INDEX_LIST,
	INDEX_COMMAND,
	INDEX_INODE,
	INDEX_XATTRS,
	INDEX_ENTRY,
	INDEX_RECORD,
	INDEX_EVENTS,        /* one value: whole lines */
	INDEX_COMMAND_PATHS, /* the `number` and `hashes` of the table command_paths */
	INDEX_KINDS,
};

enum {
	JOB_NAME,
	JOB_NONCE,
	JOB_TOKEN,
	JOB_TENANT,
	JOB_STATUS,
	JOB_END_REASON,
	JOB_ERROR,
	JOB_EXIT_CODE,
	JOB_CREATED_AT,
	JOB_FINISHED_AT,
	JOB_POLICY_HASH,
	JOB_COMMAND,
	JOB_LABELS,
	JOB_USAGE,
	JOB_POLICY,
	JOB_IMAGE_NAME,
	JOB_TEMPLATE_NAME,
};

/* A volume's kind, and its values from `bytes` to `max_files` at INDEX_VOLUME_REST, are the columns
 * of the table `volume`. A checkpoint 0 that was dropped has a null epoch. */
enum {
	INDEX_VOLUME_KIND,
	INDEX_VOLUME_NUMBER,
	INDEX_VOLUME_PREVIOUS,
	INDEX_VOLUME_EPOCH,
	INDEX_VOLUME_NEXT_ID,
	INDEX_VOLUME_REST,
	INDEX_VOLUME_IS_HOME = INDEX_VOLUME_REST + 9, /* format 1's way to say "/home/user" */
	INDEX_VOLUME_ARTIFACTS_DIR,
};

/* A chunk's pack is a position in the manifest's list of packs. */
enum {
	INDEX_CHUNK_ID,
	INDEX_CHUNK_SHA256,
	INDEX_CHUNK_XXH3,
	INDEX_CHUNK_SIZE,
	INDEX_CHUNK_CODEC,
	INDEX_CHUNK_STORED_SIZE,
	INDEX_CHUNK_PACK,
	INDEX_CHUNK_OFFSET,
};

/* Each item of a list is its start, size and skip in four bytes each, and its id in eight. */
enum {
	LIST_ID,
	LIST_DEPTH,
	LIST_SIZE,
	LIST_SHA256,
	LIST_ITEMS,
};
enum {
	INDEX_ITEM_BYTES = 20
};

enum {
	COMMAND_ID,
	COMMAND_TEXT,
};

/* Rows of inodes, xattrs, entries and records start with these values: whether the row belongs to
 * the logs' volume, and two columns of its table. */
enum {
	ROW_IN_LOGS,
	ROW_EPOCH,
	ROW_GONE,
	ROW_REST,
};

enum {
	INODE_INO = ROW_REST,
	INODE_PARENT,
	INODE_MODE,
	INODE_NLINK,
	INODE_ATIME,
	INODE_MTIME,
	INODE_CTIME,
	INODE_BLOB,
	INODE_STATE,
	INODE_INCOMPLETE,
	INODE_TARGET,
	INODE_AUTHOR,
	INODE_BTIME,
};
enum {
	XATTRS_INO = ROW_REST,
	XATTRS_DATA,
};
enum {
	ENTRY_PARENT = ROW_REST,
	ENTRY_ID,
	ENTRY_NAME,
	ENTRY_INO,
};
enum {
	RECORD_PATH = ROW_REST,
	RECORD_KEY,
	RECORD_INO,
	RECORD_MODE,
	RECORD_SIZE,
	RECORD_SHA256,
	RECORD_STATUS,
	RECORD_KIND,
	RECORD_MIME_TYPE,
	RECORD_TITLE,
	RECORD_CAPTION,
	RECORD_INLINE,
	RECORD_CREATED_AT,
	RECORD_AUTHOR,
	RECORD_SOURCES,
	RECORD_EVENT_DIGEST,
	RECORD_WAS_PUBLISHED,
};

enum {
	INDEX_VALUES_MAX = 24
};

/* Start a writer zeroed. A failure shows in index_finish(). */
struct index_writer {
	ZSTD_CCtx *compressor;
	struct buffer plain, packed;
	uint64_t plain_bytes;
	bool is_too_large;
};

void index_put(struct index_writer *writer, enum index_kind kind, const struct db_value *values);
/* The index is then in writer->packed. */
MUST_CHECK int index_finish(struct index_writer *writer, struct error *err);
void index_writer_free(struct index_writer *writer);

/* Start a reader zeroed, but for `packed`. */
struct index_reader {
	ZSTD_inBuffer packed;
	ZSTD_DCtx *decompressor;
	struct buffer plain;
	size_t next; /* the offset of the next row in `plain` */
	uint64_t plain_bytes;
	bool has_ended;
};

/* A row's values have the types that its kind asks for, and end with DB_END. Text is UTF-8, and a
 * null has the number 0. The values last until the next index_next(). */
struct index_row {
	enum index_kind kind;
	struct db_value values[INDEX_VALUES_MAX];
};

/* Returns 1 with a row, 0 at the end, or -EBADMSG. */
MUST_CHECK int index_next(struct index_reader *reader, struct index_row *out_row,
                          struct error *err);
void index_reader_free(struct index_reader *reader);

#define error_index(err, what) error_msg(err, EBADMSG, "its index has %s", what)
