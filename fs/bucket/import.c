/* Making a job's rows from its index, a slice to a transaction. The job's own row comes with the
 * last, so a crash before that leaves only volumes with no owner, which the next start drops. */
#include <openssl/sha.h>

#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/wire.h"
#include "fs/bucket/import.h"
#include "fs/store/committer.h"
#include "fs/store/content/pins.h"
#include "fs/store/internal.h"
#include "fs/store/tables/tenant_rows.h"

/* The limits of one transaction, which an fsync may have to wait for. */
#define SLICE_TIME (20 * MILLISECOND)
#define SLICE_ROOM (2 * MIB)
enum {
	EVENT_TYPE_MAX = 64
};

int import_batch(struct job_import *in, struct batch *batch, struct error *err)
{
	int rc = batch_run(batch, in->db, err);
	buffer_free(&batch->statements);
	return rc;
}

/* The event is serialized anew, since readers rely on a line's being ASCII and starting with its id
 * and type. */
static int add_event(struct job_import *in, const char *line, size_t size, struct buffer *lines,
                     struct error *err)
{
	AUTO_JSON json_t *found = json_loadb(line, size, 0, NULL);
	json_int_t id = 0;
	const char *type = NULL, *time = NULL, *name = NULL;
	json_t *data = NULL;
	if (json_unpack(found, "{s:I, s:s, s:s, s?s, s:o}", "id", &id, "type", &type, "time", &time,
	                "name", &name, "data", &data) < 0 ||
	    (uint64_t)id != ++in->events.id || !json_is_object(data) ||
	    strlen(type) > EVENT_TYPE_MAX || type[strspn(type, "abcdefghijklmnopqrstuvwxyz._")])
		return error_index(err, "a malformed event");
	AUTO_JSON json_t *event = json_pack("{s:I, s:s, s:s, s:s*, s:O}", "id", id, "type", type,
	                                    "time", time, "name", name, "data", data);
	if (strcmp(in->remote_name.data, in->job.name) != 0)
		in->remote->hooks.rename_event(event, in->remote_name.data, in->job.name);
	if (!buffer_append_json(lines, event, EVENT_JSON) || !buffer_append(lines, "\n", 1))
		return error_oom(err);
	return 0;
}

static int import_events(struct job_import *in, const struct db_value *values, struct error *err)
{
	AUTO_BUFFER struct buffer lines = { 0 };
	int rc = 0;
	for (const char *line = values[0].bytes; rc == 0 && *line;) {
		size_t size = strcspn(line, "\n");
		rc = add_event(in, line, size, &lines, err);
		line += size + (line[size] == '\n');
	}
	if (rc < 0 || lines.size == 0)
		return rc;
	struct batch batch = { 0 };
	in->events.offset += lines.size;
	event_rows_put(&batch, in->job.volume, &lines, in->events);
	return import_batch(in, &batch, err);
}

/* Adds the row only for a checkpoint that the job has, since it is deleted with that checkpoint. */
static int import_command_paths(struct job_import *in, const struct db_value *values,
                                struct error *err)
{
	return db_run(in->db,
	              "INSERT OR REPLACE INTO command_paths SELECT job, number, ?3 FROM checkpoint"
	              " WHERE job = ?1 AND number = ?2",
	              DB_ARGS(db_int(in->job.volume), values[0], values[1]), err);
}

static int import_row(struct job_import *in, const struct index_row *row, struct error *err)
{
	static int (*const importers[INDEX_KINDS])(struct job_import *, const struct db_value *,
	                                           struct error *) = {
		[INDEX_VOLUME] = import_volume, [INDEX_CHUNK] = import_chunk,
		[INDEX_LIST] = import_list,     [INDEX_COMMAND] = import_command,
		[INDEX_INODE] = import_inode,   [INDEX_XATTRS] = import_xattrs,
		[INDEX_ENTRY] = import_entry,   [INDEX_RECORD] = import_record,
		[INDEX_EVENTS] = import_events, [INDEX_COMMAND_PATHS] = import_command_paths,
	};
	if (row->kind < in->reached || !importers[row->kind] ||
	    (row->kind > INDEX_VOLUME && in->volume_count < 2))
		return error_index(err, "rows out of order");
	in->reached = row->kind;
	return importers[row->kind](in, row->values, err);
}

static int add_job(struct job_import *in, struct error *err)
{
	if (!in->has_root[0] || !in->has_root[1])
		return error_index(err, "no files");
	struct batch batch = { 0 };
	job_row_add(&batch, &in->job);
	batch_add(&batch,
	          "INSERT INTO remote_job (job, uid, stamp, is_own, retention) VALUES (?, ?, ?, 0, "
	          "?)",
	          DB_ARGS(db_int(in->job.volume), db_text(in->job_key->uid.text),
	                  db_int(in->job_key->stamp), db_int(in->job.retention)));
	BUFFER_EACH (struct pack_name, pack, &in->manifest->packs)
		remote_use_row_put(&batch, pack, in->job.volume);
	return import_batch(in, &batch, err);
}

/* Imports the index's next row or, after the last, adds the job's own. */
static int import_next(struct job_import *in, struct error *err)
{
	struct index_row row;
	int rc = index_next(&in->reader, &row, err);
	if (rc < 0)
		return rc;
	if (rc > 0)
		return import_row(in, &row, err);
	in->reached = INDEX_KINDS;
	return add_job(in, err);
}

static int import_rows(struct db *db, void *context, struct error *err)
{
	struct job_import *in = context;
	int64_t until = clock_steady() + SLICE_TIME;
	in->db = db;
	while (in->reached < INDEX_KINDS && clock_steady() < until) {
		int rc = import_next(in, err);
		if (rc != 0)
			return rc;
	}
	int rc = ref_deltas_write(&in->ref_deltas, OBJECT_LIST, db, err);
	return rc ?: ref_deltas_write(&in->ref_deltas, OBJECT_CHUNK, db, err);
}

/* On a full disk the committer runs this again, but a slice that has failed can't be repeated. */
static int import_slice(struct db *db, void *context, struct error *err)
{
	struct job_import *in = context;
	if (in->has_failed)
		return error_msg(err, ENOSPC, "the disk is full");
	int rc = db_transaction(db, import_rows, in, err);
	in->has_failed = rc < 0;
	return rc;
}

/* Copies the job's row with its strings, since the index's own bytes don't last. */
static int copy_job_row(struct job_import *in, const struct db_value *values, struct error *err)
{
	struct job_row *job = &in->job;
	const char **strings[] = {
		[JOB_NAME] = &job->name,
		[JOB_NONCE] = &job->nonce,
		[JOB_TOKEN] = &job->token,
		[JOB_TENANT] = &job->tenant,
		[JOB_STATUS] = &job->status,
		[JOB_END_REASON] = &job->end_reason,
		[JOB_ERROR] = &job->error,
		[JOB_POLICY_HASH] = &job->policy_hash,
		[JOB_COMMAND] = &job->command,
		[JOB_LABELS] = &job->labels,
		[JOB_USAGE] = &job->usage,
		[JOB_POLICY] = &job->policy,
		[JOB_IMAGE_NAME] = &job->image_name,
		[JOB_TEMPLATE_NAME] = &job->template_name,
	};
	const struct db_value *exit_code = &values[JOB_EXIT_CODE];
	*job = (struct job_row){
		.exit_code =
			exit_code->type == DB_NULL ? -1 : (int)MIN(exit_code->number, UINT8_MAX),
		.created_at = values[JOB_CREATED_AT].number,
		.finished_at = values[JOB_FINISHED_AT].number,
		.is_pushed = true,
		.is_foreign = true,
		.retention = in->manifest->retention,
	};
	if (!buffer_reserve(&in->strings, in->reader.next) ||
	    !buffer_printf(&in->remote_name, "%s", (const char *)values[JOB_NAME].bytes))
		return error_oom(err);
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
		if (!strings[i] || !values[i].bytes)
			continue;
		*strings[i] = in->strings.data + in->strings.size;
		buffer_append(&in->strings, values[i].bytes, (size_t)values[i].number + 1);
	}
	struct global_job_id uid = global_job_id_make(values[JOB_TOKEN].bytes, job->finished_at);
	return strcmp(uid.text, in->job_key->uid.text) == 0 ? 0 : error_index(err, "another job");
}

static int read_job(struct job_import *in, const struct buffer *index, struct error *err)
{
	unsigned char hash[SHA256_BYTES];
	struct index_row row;
	if (memcmp(SHA256((unsigned char *)buffer_text(index), index->size, hash),
	           in->manifest->index_sha256, SHA256_BYTES) != 0)
		return error_msg(err, EBADMSG, "its index doesn't match its hash");
	int rc = index_next(&in->reader, &row, err);
	if (rc <= 0 || row.kind != INDEX_JOB)
		return rc < 0 ? rc : error_index(err, "no job");
	return copy_job_row(in, row.values, err);
}

/* Other hosts' records mustn't take the room that this one's jobs need. */
static int check_room(struct store *store, struct error *err)
{
	struct store_usage usage = store_usage(store);
	if (usage.available < MIN((usage.bytes + usage.available) / 4, GIB))
		return error_msg(err, ENOSPC,
		                 "the store is too full to take in more of the bucket's jobs");
	return store_admit(store, SLICE_ROOM, err);
}

static int allocate_ids(struct job_import *in, struct error *err)
{
	const struct remote_hooks *hooks = &in->remote->hooks;
	int rc = tenant_row_add_now(in->remote->store, in->job.tenant, &in->job.tenant_id, err);
	if (rc != 0)
		return rc;
	rc = hooks->allocate_volume_id(hooks->context, &in->job.volume, err);
	return rc ?: hooks->allocate_volume_id(hooks->context, &in->job.logs, err);
}

static int make_rows(struct job_import *in, struct error *err)
{
	struct store *store = in->remote->store;
	int rc = allocate_ids(in, err);
	while (rc == 0 && in->reached < INDEX_KINDS) {
		rc = bucket_check_cancelled(in->remote->bucket, err) ?: check_room(store, err);
		rc = rc ?: committer_run(store->committer, import_slice, in, err);
	}
	if (rc < 0) {
		IGNORE_RESULT(volume_row_drop_now(store, in->job.volume, NULL));
		IGNORE_RESULT(volume_row_drop_now(store, in->job.logs, NULL));
	}
	in->job.bytes = in->volumes[0].bytes;
	return rc;
}

static void job_import_free(struct job_import *in)
{
	index_reader_free(&in->reader);
	buffer_free(&in->strings);
	buffer_free(&in->remote_name);
	buffer_free(&in->chunks);
	buffer_free(&in->lists);
	buffer_free(&in->commands);
	ref_deltas_free(&in->ref_deltas);
	pins_release(in->remote->store->pins, &in->pins);
}

int import_job(struct remote *remote, const struct job_key *job_key,
               const struct job_manifest *manifest, const struct buffer *index, struct error *err)
{
	const struct remote_hooks *hooks = &remote->hooks;
	CLEANUP(job_import_free)
	struct job_import in = { remote, job_key, manifest,
		                 .reader.packed = { index->data, index->size } };
	AUTO_BUFFER struct buffer name = { 0 };
	int rc = read_job(&in, index, err);
	if (rc < 0)
		return rc;
	rc = hooks->begin_import(hooks->context, &in.job, job_key->uid.text, &name, err);
	if (rc < 0)
		return rc;
	in.job.name = name.data;
	rc = make_rows(&in, err);
	int finished = hooks->finish_import(hooks->context, rc == 0 ? &in.job : NULL,
	                                    rc == 0 ? err : NULL);
	return rc ?: finished;
}
