#include "fs/store/tables/job_rows.h"

#include "fs/store/committer.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

void job_row_add(struct batch *batch, const struct job_row *job)
{
	struct db_value exit_code = job->exit_code >= 0 ? db_int(job->exit_code) : db_text(NULL);
	batch_add(
		batch,
		"INSERT OR REPLACE INTO job (volume, logs, name, nonce, status, end_reason, error,"
		" exit_code, created_at, finished_at, policy_hash, command, labels, usage, policy,"
		" token, paused, pushed, is_trial, root, image, image_name, template, user_id,"
		" group_id) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
		" ?, ?, ?, ?)",
		DB_ARGS(db_int(job->volume), db_int(job->logs), db_text(job->name),
	                db_text(job->nonce), db_text(job->status), db_text(job->end_reason),
	                db_text(job->error), exit_code, db_int(job->created_at),
	                db_id(job->finished_at), db_text(job->policy_hash), db_text(job->command),
	                db_text(job->labels), db_text(job->usage), db_text(job->policy),
	                db_text(job->token), db_int(job->is_paused), db_int(job->is_pushed),
	                db_int(job->is_trial), db_id(job->root), db_id(job->image),
	                db_text(job->image_name), db_text(job->template_name), db_int(job->uid),
	                db_int(job->gid)));
}

void job_row_put(struct store *store, const struct job_row *job)
{
	struct batch batch = { 0 };
	job_row_add(&batch, job);
	store_submit(store, &batch);
}

int job_row_drop_now(struct store *store, int64_t volume, struct error *err)
{
	return committer_delete_now(store->committer, "DELETE FROM job WHERE volume = ?", volume,
	                            err);
}

void job_rows_drop_trials(struct store *store)
{
	committer_add(store->committer, "DELETE FROM job WHERE is_trial", DB_ARGS({ DB_END }));
}

static struct job_row read_job(sqlite3_stmt *row)
{
	bool has_exit_code = sqlite3_column_type(row, 8) != SQLITE_NULL;
	return (struct job_row){
		.volume = sqlite3_column_int64(row, 0),
		.logs = sqlite3_column_int64(row, 1),
		.name = db_column_text(row, 2),
		.nonce = db_column_text(row, 3),
		.tenant = db_column_text(row, 4),
		.status = db_column_text(row, 5),
		.end_reason = db_column_text(row, 6),
		.error = db_column_text(row, 7),
		.exit_code = has_exit_code ? sqlite3_column_int(row, 8) : -1,
		.created_at = sqlite3_column_int64(row, 9),
		.finished_at = sqlite3_column_int64(row, 10),
		.policy_hash = db_column_text(row, 11),
		.command = db_column_text(row, 12),
		.labels = db_column_text(row, 13),
		.usage = db_column_text(row, 14),
		.policy = db_column_text(row, 15),
		.tenant_id = sqlite3_column_int64(row, 16),
		.bytes = db_column_count(row, 17),
		.token = db_column_text(row, 18),
		.is_paused = sqlite3_column_int(row, 19),
		.is_pushed = sqlite3_column_int(row, 20),
		.is_foreign = sqlite3_column_int(row, 21),
		.retention = sqlite3_column_int64(row, 22),
		.is_trial = sqlite3_column_int(row, 23),
		.root = sqlite3_column_int64(row, 24),
		.image = sqlite3_column_int64(row, 25),
		.image_name = db_column_text(row, 26),
		.template_name = db_column_text(row, 27),
		.uid = (uint32_t)db_column_count(row, 28),
		.gid = (uint32_t)db_column_count(row, 29),
		.artifacts_dir = db_column_text(row, 30),
	};
}

int job_rows_each(struct store *store, int64_t first, int64_t last, job_visitor *visit,
                  void *context, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(
		store, &query,
		"SELECT j.volume, logs, j.name, nonce, t.name, status, end_reason, error,"
		" exit_code, created_at, finished_at, policy_hash, command, labels, usage, policy,"
		" v.tenant, v.bytes, token, paused, pushed, NOT is_own, retention, is_trial,"
		" root, image, image_name, template, user_id, group_id, artifacts_dir"
		" FROM job j CROSS JOIN volume v ON v.id = j.volume"
		" CROSS JOIN tenant t ON t.id = v.tenant"
		" LEFT JOIN remote_job r ON r.job = j.volume WHERE j.volume BETWEEN ? AND ? ORDER "
		"BY j.volume",
		DB_ARGS(db_int(first), db_int(last)), err);
	while (rc > 0) {
		struct job_row job = read_job(query.row);
		rc = visit(context, &job, err);
		if (rc >= 0)
			rc = db_next(query.row, err);
	}
	return rc;
}
