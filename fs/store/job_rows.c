#include "fs/store/job_rows.h"

#include <string.h>

#include "fs/store/committer.h"
#include "fs/store/internal.h"
#include "fs/store/workbench.h"

#define ARTIFACT_SELECT                                                                            \
	"SELECT entry, artifact_id, job_id, path, filename, kind, mime_type, exact_path,"          \
	" size_bytes, sha256, status, created_at FROM artifact_detail"

enum {
	PAGE_ROWS = 512
};

void job_row_put(struct store *store, const struct job_row *job)
{
	struct db_value exit_code = job->exit_code >= 0 ? db_int(job->exit_code) : db_text(NULL);
	committer_add(
		store->committer,
		"INSERT OR REPLACE INTO job (volume, logs, name, nonce, status, end_reason, error,"
		" exit_code, created_at, finished_at, policy_hash, command, labels, usage)"
		" VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		DB_ARGS(db_int(job->volume), db_int(job->logs), db_text(job->name),
	                db_text(job->nonce), db_text(job->status), db_text(job->end_reason),
	                db_text(job->error), exit_code, db_int(job->created_at),
	                db_id(job->finished_at), db_text(job->policy_hash), db_text(job->command),
	                db_text(job->labels), db_text(job->usage)));
}

int job_row_drop_now(struct store *store, int64_t volume, struct error *err)
{
	return committer_delete_now(store->committer, "DELETE FROM job WHERE volume = ?", volume,
	                            err);
}

static struct job_row read_job(sqlite3_stmt *row)
{
	return (struct job_row){
		.volume = sqlite3_column_int64(row, 0),
		.logs = sqlite3_column_int64(row, 1),
		.name = db_column_text(row, 2),
		.nonce = db_column_text(row, 3),
		.tenant = db_column_text(row, 4),
		.status = db_column_text(row, 5),
		.end_reason = db_column_text(row, 6),
		.error = db_column_text(row, 7),
		.exit_code = sqlite3_column_type(row, 8) == SQLITE_NULL
		                     ? -1
		                     : sqlite3_column_int(row, 8),
		.created_at = sqlite3_column_int64(row, 9),
		.finished_at = sqlite3_column_int64(row, 10),
		.policy_hash = db_column_text(row, 11),
		.command = db_column_text(row, 12),
		.labels = db_column_text(row, 13),
		.usage = db_column_text(row, 14),
	};
}

int job_rows_each(struct store *store, int64_t first, int64_t last, job_visitor *visit,
                  void *context, struct error *err)
{
	AUTO_QUERY struct query query = { 0 };
	int rc = query_first(
		store, &query,
		"SELECT j.volume, logs, j.name, nonce, t.name, status, end_reason, error,"
		" exit_code, created_at, finished_at, policy_hash, command, labels, usage"
		" FROM job j CROSS JOIN volume v ON v.id = j.volume"
		" CROSS JOIN tenant t ON t.id = v.tenant"
		" WHERE j.volume BETWEEN ? AND ? ORDER BY j.volume",
		DB_ARGS(db_int(first), db_int(last)), err);
	while (rc > 0) {
		struct job_row job = read_job(query.row);
		rc = visit(context, &job, err);
		if (rc >= 0)
			rc = db_next(query.row, err);
	}
	return rc;
}

static struct artifact_row read_artifact(sqlite3_stmt *row)
{
	return (struct artifact_row){

		.artifact_id = db_column_text(row, 1),
		.job_id = db_column_text(row, 2),
		.path = db_column_text(row, 3),
		.filename = db_column_text(row, 4),
		.kind = db_column_text(row, 5),
		.mime_type = db_column_text(row, 6),
		.exact_path = db_column_text(row, 7),
		.size_bytes = sqlite3_column_int64(row, 8),
		.sha256 = db_column_text(row, 9),
		.status = db_column_text(row, 10),
		.created_at = db_column_text(row, 11),

	};
}

void artifact_cursor_free(struct artifact_cursor *cursor)
{
	buffer_free(&cursor->path);
	buffer_free(&cursor->filename);
}

static bool set_text(struct buffer *buffer, const char *text)
{
	return text && buffer_splice(buffer, 0, buffer->size, text, strlen(text));
}

static int enter_next_folder(struct db *db, int64_t volume, struct artifact_cursor *cursor,
                             struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc = db_first(
		db,
		"SELECT ino, path FROM current_folder WHERE volume = ? AND (path, ino) > (?, ?)"
		" ORDER BY path, ino LIMIT 1",
		DB_ARGS(db_int(volume), db_text(buffer_text(&cursor->path)),
	                db_int(cursor->folder)),
		&row, err);
	if (rc <= 0)
		return rc;
	cursor->folder = sqlite3_column_int64(row, 0);
	cursor->entry = 0;
	buffer_free(&cursor->filename);
	return set_text(&cursor->path, db_column_text(row, 1)) ? 1 : error_oom(err);
}

static int visit_page(struct db *db, int64_t volume, struct artifact_cursor *cursor,
                      artifact_visitor *visit, void *context, struct error *err)
{
	AUTO_BUFFER struct buffer after = cursor->filename; /* bound, so it mustn't change */
	AUTO_RESET sqlite3_stmt *row = NULL;
	cursor->filename = (struct buffer){ 0 };
	int count = 0;
	int rc = db_first(
		db,
		ARTIFACT_SELECT " WHERE volume = ? AND folder = ? AND (filename, entry) > (?, ?)"
				" ORDER BY filename, entry LIMIT ?",
		DB_ARGS(db_int(volume), db_int(cursor->folder), db_text(buffer_text(&after)),
	                db_int(cursor->entry), db_int(PAGE_ROWS)),
		&row, err);
	for (; rc > 0; count++) {
		struct artifact_row artifact = read_artifact(row);
		cursor->entry = sqlite3_column_int64(row, 0);
		rc = set_text(&cursor->filename, artifact.filename) ? visit(context, &artifact, err)
		                                                    : error_oom(err);
		if (rc >= 0)
			rc = db_next(row, err);
	}
	cursor->within = count == PAGE_ROWS;
	return rc ?: 1;
}

int artifact_rows_next(struct store *store, int64_t volume, struct artifact_cursor *cursor,
                       artifact_visitor *visit, void *context, struct error *err)
{
	AUTO_RETURN struct workbench *bench = NULL;
	int rc = workbench_borrow(store, &bench, err)
	                 ?: cursor->within ? 1
	                                   : enter_next_folder(bench->db, volume, cursor, err);
	return rc > 0 ? visit_page(bench->db, volume, cursor, visit, context, err) : rc;
}

int artifact_row_get(struct store *store, int64_t volume, const char *artifact_id,
                     artifact_visitor *visit, void *context, struct error *err)
{
	AUTO_QUERY struct query query = { 0 };
	int rc = query_first(store, &query, ARTIFACT_SELECT " WHERE volume = ? AND artifact_id = ?",
	                     DB_ARGS(db_int(volume), db_text(artifact_id)), err);
	if (rc <= 0)
		return rc;
	struct artifact_row artifact = read_artifact(query.row);
	return visit(context, &artifact, err);
}
