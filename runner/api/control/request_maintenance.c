/* The requests that look after the store: remove, measure, collect, verify, backup and confirm. */
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/service/maintenance.h"
#include "runner/api/control/reply_stream.h"

static int remove_job(struct jobs *jobs, const json_t *value, struct error *err)
{
	AUTO_FREE char *name = wire_to_bytes(value);
	struct catalog_entry job;
	int rc = name ? id_check("job id", name, err) : error_malformed(err, "jobs");
	if (rc == 0)
		rc = jobs_find(jobs, name, &job, err);
	return rc < 0 ? rc : jobs_remove(jobs, &job, err);
}

int request_remove(struct connection *connection, const json_t *request, json_t **out_result,
                   struct error *err)
{
	AUTO_FEED struct feed feed = feed_of(connection);
	struct progress progress = feed_progress(&feed);
	const json_t *names = json_object_get(request, "jobs");
	json_int_t failed = 0;
	for (size_t i = 0; i < json_array_size(names); i++) {
		struct error refusal;
		int rc = progress_report(&progress, "removing", i, json_array_size(names), err);
		if (rc == 0 &&
		    remove_job(connection->service->jobs, json_array_get(names, i), &refusal) < 0) {
			failed++;
			rc = connection_warn(connection, refusal.text, err);
		}
		if (rc < 0)
			return rc;
	}
	return request_give(json_pack("{s:I}", "failed", failed), out_result, err);
}

int request_measure(struct connection *connection, const json_t *request, json_t **out_result,
                    struct error *err)
{
	return jobs_measure(connection->service->jobs, connection_send_row, connection, out_result,
	                    err);
}

int request_collect(struct connection *connection, const json_t *request, json_t **out_result,
                    struct error *err)
{
	AUTO_FEED struct feed feed = feed_of(connection);
	struct progress progress = feed_progress(&feed);
	return jobs_collect(connection->service->jobs, &progress, out_result, err);
}

int request_verify(struct connection *connection, const json_t *request, json_t **out_result,
                   struct error *err)
{
	AUTO_FEED struct feed feed = feed_of(connection);
	struct progress progress = feed_progress(&feed);
	return jobs_verify(connection->service->jobs, flag_at(request, "remote"), &progress,
	                   connection_send_row, connection, out_result, err);
}

enum {
	BACKUP_PATIENCE_MS = 120000
};

struct backup {
	struct feed *feed;
	size_t files;    /* that were begun */
	uint64_t offset; /* in the last of them */
};

static int begin_file(void *context, const char *name, uint64_t size, struct error *err)
{
	struct backup *backup = context;
	backup->files++;
	backup->offset = 0;
	AUTO_JSON json_t *row = json_pack("{s:s}", "name", name);
	return connection_send_row(backup->feed->connection, row, err);
}

static int write_file(void *context, const void *bytes, size_t size, struct error *err)
{
	struct backup *backup = context;
	int rc = feed_block(backup->feed, backup->files - 1, backup->offset, bytes, size, err);
	backup->offset += size;
	return rc;
}

int request_backup(struct connection *connection, const json_t *request, json_t **out_result,
                   struct error *err)
{
	AUTO_FEED struct feed feed = feed_of(connection);
	struct progress progress = feed_progress(&feed);
	struct backup_sink sink = { begin_file, write_file, &(struct backup){ &feed } };
	feed.patience = BACKUP_PATIENCE_MS;
	int rc = feed_open_stream(&feed, err);
	if (rc == 0)
		rc = jobs_backup(connection->service->jobs, &sink, &progress, err);
	if (rc == 0 && (rc = jobs_need_bucket(connection->service->jobs, err)) > 0)
		rc = connection_warn(connection,
		                     "some of the store's content is only in its bucket, and so "
		                     "not in the backup",
		                     err);
	return rc < 0 ? rc : request_give(json_object(), out_result, err);
}

int request_confirm_restore(struct connection *connection, const json_t *request,
                            json_t **out_result, struct error *err)
{
	return jobs_confirm_restore(connection->service->jobs, err)
	               ?: request_give(json_object(), out_result, err);
}

int request_confirm_bucket(struct connection *connection, const json_t *request,
                           json_t **out_result, struct error *err)
{
	return jobs_confirm_bucket(connection->service->jobs, err)
	               ?: request_give(json_object(), out_result, err);
}
