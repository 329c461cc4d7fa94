/* Importing an index's volumes and their rows. Whoever owned a file on the other host, it is the
 * jobs' user's here, and no link counts as made by the host. */
#include <limits.h>
#include <sys/stat.h>

#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/bucket/import.h"
#include "fs/store/tables/history_rows.h"
#include "fs/store/tables/record_rows.h"

/* A job that starts from the imported one goes on counting from its numbers, so they have limits.
 */
#define NEXT_ID_MAX ((int64_t)INO_LIMIT / 2)
#define EPOCH_MAX ((int64_t)INT32_MAX)
#define TOTAL_MAX (INT64_MAX / 4)

#define XATTRS_BYTES_MAX ((int64_t)(256 * KIB))
#define TEXT_BYTES_MAX ((int64_t)(4 * MIB))
enum {
	VOLUMES_MAX = 2 + 2 * CHECKPOINTS_MAX,
	WORD_MAX = 127,
};

static uint64_t as_total(const struct db_value *value)
{
	return (uint64_t)MIN(value->number, TOTAL_MAX);
}

/* The volume's totals come from another host, so it isn't `exact`: a job that starts from it counts
 * again. */
static struct volume_row read_volume(const struct job_import *in, const struct db_value *values)
{
	const struct db_value *rest = &values[INDEX_VOLUME_REST];
	return (struct volume_row){
		.tenant = in->job.tenant_id,
		.kind = (enum volume_kind)values[INDEX_VOLUME_KIND].number,
		.epoch = values[INDEX_VOLUME_EPOCH].number,
		.next_id = (uint64_t)values[INDEX_VOLUME_NEXT_ID].number,
		.bytes = as_total(&rest[0]),
		.files = as_total(&rest[1]),
		.name_bytes = as_total(&rest[2]),
		.file_names = as_total(&rest[3]),
		.incomplete_names = as_total(&rest[4]),
		.history_bytes = as_total(&rest[5]),
		.quotas = { (uint64_t)rest[6].number, (uint64_t)rest[7].number,
		            (uint64_t)rest[8].number },
	};
}

static bool is_path(const char *path)
{
	if (strlen(path) > VOLUME_PATH_MAX)
		return false;
	char copy[VOLUME_PATH_MAX + 1];
	memcpy(copy, path, strlen(path) + 1);
	for (char *rest = copy; rest;)
		if (!path_is_name(strsep(&rest, "/")))
			return false;
	return true;
}

/* Returns whether the volume's `artifacts_dir` is none, or a canonical path below "/". */
static bool read_artifacts_dir(const struct db_value *values, struct volume_row *volume)
{
	const char *path = values[INDEX_VOLUME_ARTIFACTS_DIR].bytes;
	if (values[INDEX_VOLUME_IS_HOME].number)
		path = "/home/user";
	if (!path)
		return true;
	if (path[0] != '/' || strlen(path) > ARTIFACTS_DIR_BYTES_MAX || !is_path(path + 1))
		return false;
	memcpy(volume->artifacts_dir, path, strlen(path) + 1);
	return true;
}

static int add_checkpoint(struct job_import *in, struct volume_row *view,
                          const struct db_value *values, struct error *err)
{
	const struct remote_hooks *hooks = &in->remote->hooks;
	struct checkpoint_row checkpoint = { in->job.volume,
		                             (uint32_t)values[INDEX_VOLUME_NUMBER].number,
		                             (uint32_t)values[INDEX_VOLUME_PREVIOUS].number };
	bool is_dropped = values[INDEX_VOLUME_EPOCH].type == DB_NULL;
	if (view->epoch > in->volumes[0].epoch || (is_dropped && checkpoint.number > 0) ||
	    values[INDEX_VOLUME_NUMBER].number > UINT32_MAX)
		return error_index(err, "a malformed checkpoint");
	struct batch batch = { 0 };
	int rc = is_dropped ? 0 : hooks->allocate_volume_id(hooks->context, &view->id, err);
	if (rc < 0)
		return rc;
	view->next_id = in->volumes[0].next_id;
	checkpoint.volume = view->id;
	if (!is_dropped)
		checkpoint_volume_row_put(&batch, view, in->job.volume);
	checkpoint_row_put(&batch, &checkpoint);
	return import_batch(in, &batch, err);
}

int import_volume(struct job_import *in, const struct db_value *values, struct error *err)
{
	struct volume_row volume = read_volume(in, values);
	size_t at = in->volume_count++;
	int64_t kind = VOLUME_CHECKPOINT;
	if (at < 2)
		kind = at == 0 ? VOLUME_ARTIFACTS : VOLUME_LOGS;
	if (values[INDEX_VOLUME_KIND].number != kind || at >= VOLUMES_MAX ||
	    volume.epoch > EPOCH_MAX || volume.next_id > NEXT_ID_MAX ||
	    !read_artifacts_dir(values, &volume))
		return error_index(err, "a malformed volume");
	if (kind == VOLUME_CHECKPOINT)
		return add_checkpoint(in, &volume, values, err);
	struct batch batch = { 0 };
	volume.id = at == 0 ? in->job.volume : in->job.logs;
	in->volumes[at] = volume;
	volume_row_put(&batch, &volume);
	return import_batch(in, &batch, err);
}

int import_command(struct job_import *in, const struct db_value *values, struct error *err)
{
	int64_t id = in->job.volume << 32 |
	             (int64_t)(BUFFER_COUNT(&in->commands, struct id_mapping) + 1);
	struct id_mapping mapping = { values[COMMAND_ID].number, id };
	int rc = id_mapping_add(&in->commands, &mapping, err);
	if (rc < 0)
		return rc;
	return db_run(in->db, "INSERT INTO command VALUES (?, ?, ?)",
	              DB_ARGS(db_int(in->job.volume), db_int(id), values[COMMAND_TEXT]), err);
}

static int64_t author_of(const struct job_import *in, const struct db_value *value)
{
	const struct id_mapping *command = id_mapping_find(&in->commands, value->number);
	return command ? command->local_id : 0;
}

/* Gives the row's volume as of the row's epoch, with a `first_id` that makes every drop write a
 * tombstone. Returns whether the epoch is valid. */
static bool find_volume(const struct job_import *in, const struct db_value *values,
                        struct volume_row *out_volume)
{
	*out_volume = in->volumes[values[ROW_IN_LOGS].number];
	out_volume->first_id = out_volume->next_id;
	bool fits = values[ROW_EPOCH].number > 0 && values[ROW_EPOCH].number <= out_volume->epoch;
	out_volume->epoch = values[ROW_EPOCH].number;
	return fits;
}

static bool is_id_in(const struct volume_row *volume, const struct db_value *id)
{
	return id->number >= ROOT_INO && (uint64_t)id->number < volume->next_id;
}

static bool is_type_for(const struct volume_row *volume, const struct inode_row *inode)
{
	uint32_t mode = inode->mode;
	if (inode->ino == ROOT_INO)
		return S_ISDIR(mode) && inode->parent == ROOT_INO;
	if (volume->kind == VOLUME_LOGS)
		return S_ISREG(mode);
	if (S_ISLNK(mode))
		return inode->size > 0 && inode->size < PATH_MAX;
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISFIFO(mode) || S_ISSOCK(mode) ||
	       S_ISCHR(mode) || S_ISBLK(mode);
}

/* An inode's sizes are taken from its content. */
static struct inode_row read_inode(const struct job_import *in, const struct db_value *values,
                                   const struct id_mapping *blob)
{
	uint32_t mode = (uint32_t)values[INODE_MODE].number & (S_IFMT | ALLPERMS);
	struct inode_row inode = {
		.ino = (uint64_t)values[INODE_INO].number,
		.parent = (uint64_t)values[INODE_PARENT].number,
		.mode = mode,
		.uid = JOB_OWNER,
		.gid = JOB_OWNER,
		.nlink = (uint32_t)MIN(values[INODE_NLINK].number, INT32_MAX),
		.atime = values[INODE_ATIME].number,
		.mtime = values[INODE_MTIME].number,
		.ctime = values[INODE_CTIME].number,
		.btime = values[INODE_BTIME].number,
		.author = author_of(in, &values[INODE_AUTHOR]),
		.incomplete = values[INODE_INCOMPLETE].number,
	};
	if (S_ISLNK(mode)) {
		inode.target = (char *)values[INODE_TARGET].bytes;
		inode.size = (uint64_t)values[INODE_TARGET].number;
	}
	if (S_ISREG(mode))
		inode.state = (enum file_state)MIN(values[INODE_STATE].number, FILE_CLOSED);
	if (S_ISREG(mode) && blob) {
		inode.blob = blob->local_id;
		inode.size = blob->size;
		inode.allocated = MIN(blob->allocated, blob->size);
	}
	return inode;
}

int import_inode(struct job_import *in, const struct db_value *values, struct error *err)
{
	struct volume_row volume;
	const struct id_mapping *blob = id_mapping_find(&in->lists, values[INODE_BLOB].number);
	struct inode_row inode = read_inode(in, values, blob);
	bool is_gone = values[ROW_GONE].number;
	if (!find_volume(in, values, &volume) || !is_id_in(&volume, &values[INODE_INO]) ||
	    (values[INODE_BLOB].number && !blob) ||
	    (is_gone ? inode.ino == ROOT_INO : !is_type_for(&volume, &inode)))
		return error_index(err, "a malformed inode");
	in->has_root[values[ROW_IN_LOGS].number] |= inode.ino == ROOT_INO;
	struct batch batch = { 0 };
	/* A second row of one key would otherwise be merged with the first, into one that is
	 * neither. */
	batch_add(&batch, "DELETE FROM inode WHERE volume = ? AND ino = ? AND epoch = ?",
	          DB_ARGS(db_int(volume.id), db_count(inode.ino), db_int(volume.epoch)));
	if (is_gone)
		inode_row_drop(&batch, &volume, inode.ino);
	else
		inode_row_put(&batch, &volume, &inode);
	return import_batch(in, &batch, err);
}

int import_xattrs(struct job_import *in, const struct db_value *values, struct error *err)
{
	struct volume_row volume;
	if (!find_volume(in, values, &volume) || !is_id_in(&volume, &values[XATTRS_INO]) ||
	    values[XATTRS_DATA].number > XATTRS_BYTES_MAX)
		return error_index(err, "malformed extended attributes");
	struct inode_row inode = { .ino = (uint64_t)values[XATTRS_INO].number,
		                   .xattrs = (char *)values[XATTRS_DATA].bytes,
		                   .xattrs_size = (uint32_t)values[XATTRS_DATA].number };
	struct batch batch = { 0 };
	inode_row_put_xattrs(&batch, &volume, &inode);
	return import_batch(in, &batch, err);
}

int import_entry(struct job_import *in, const struct db_value *values, struct error *err)
{
	struct volume_row volume;
	struct entry_row entry = { (uint64_t)values[ENTRY_PARENT].number,
		                   (uint64_t)values[ENTRY_ID].number,
		                   (uint64_t)values[ENTRY_INO].number, values[ENTRY_NAME].bytes };
	bool is_gone = values[ROW_GONE].number;
	if (!find_volume(in, values, &volume) || !is_id_in(&volume, &values[ENTRY_ID]) ||
	    (!is_gone && (!entry.name || !path_is_name(entry.name))))
		return error_index(err, "a malformed name");
	struct batch batch = { 0 };
	if (is_gone)
		entry_row_drop(&batch, &volume, &entry);
	else
		entry_row_put(&batch, &volume, &entry);
	return import_batch(in, &batch, err);
}

/* A record's status, kind and type go into HTTP headers without escaping. */
static bool is_word(const char *text)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-._/";
	return text && *text && strlen(text) <= WORD_MAX && !text[strspn(text, allowed)];
}

static bool is_valid_record(const struct record_row *record, const struct db_value *values)
{
	AUTO_JSON json_t *sources = json_loads(record->sources ?: "{}", 0, NULL);
	int64_t text_bytes = values[RECORD_TITLE].number + values[RECORD_CAPTION].number +
	                     values[RECORD_SOURCES].number;
	return json_is_object(sources) && text_bytes <= TEXT_BYTES_MAX && record->created_at >= 0 &&
	       (!record->status ||
	        (is_word(record->status) && is_word(record->kind) && is_word(record->mime_type)));
}

static struct record_row read_record(const struct job_import *in, const struct db_value *values)
{
	struct record_row record = {
		.path = values[RECORD_PATH].bytes,
		.key = (uint64_t)values[RECORD_KEY].number,
		.ino = (uint64_t)values[RECORD_INO].number,
		.mode = (uint32_t)values[RECORD_MODE].number,
		.size = (uint64_t)values[RECORD_SIZE].number,
		.hashed = values[RECORD_SHA256].bytes,
		.status = values[RECORD_STATUS].bytes,
		.kind = values[RECORD_KIND].bytes,
		.mime_type = values[RECORD_MIME_TYPE].bytes,
		.title = values[RECORD_TITLE].bytes,
		.caption = values[RECORD_CAPTION].bytes,
		.is_inline = values[RECORD_INLINE].number,
		.created_at = values[RECORD_CREATED_AT].number,
		.author = author_of(in, &values[RECORD_AUTHOR]),
		.sources = values[RECORD_SOURCES].bytes,
		.event_digest = values[RECORD_EVENT_DIGEST].number,
		.was_published = values[RECORD_WAS_PUBLISHED].number,
	};
	if (values[RECORD_SHA256].bytes)
		memcpy(record.sha256, values[RECORD_SHA256].bytes, SHA256_BYTES);
	return record;
}

int import_record(struct job_import *in, const struct db_value *values, struct error *err)
{
	struct volume_row volume;
	struct record_row record = read_record(in, values);
	if (!find_volume(in, values, &volume) || !is_path(record.path) ||
	    !is_valid_record(&record, values))
		return error_index(err, "a malformed record");
	AUTO_BUFFER struct buffer shown = { 0 };
	struct batch batch = { 0 };
	if (strcmp(text_as_utf8(&shown, record.path), record.path) != 0)
		record.shown = buffer_text(&shown);
	if (values[ROW_GONE].number)
		record_row_drop(&batch, &volume, record.path, true);
	else
		record_row_put(&batch, &volume, &record);
	return import_batch(in, &batch, err);
}
