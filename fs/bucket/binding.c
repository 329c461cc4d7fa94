/* Binding a store to one bucket. Against any other bucket, the store would drop other hosts' jobs
 * as lost and push its own to whoever reads there, so a change must be confirmed. */
#include <string.h>

#include "fs/bucket/internal.h"
#include "fs/bucket/periodic_task.h"
#include "fs/store/reader_pool.h"

#define HOW_TO_CONFIRM                                                                             \
	"correct 'remote' in the store's config.yaml and restart its daemon, or accept the "       \
	"change with `jobfs confirm bucket`"

/* BUCKET/PREFIX */
struct bucket_path {
	char text[1024];
};

static struct bucket_path path_of(const struct bucket_address *address)
{
	struct bucket_path path;
	(void)snprintf(path.text, sizeof(path.text), "%s/%s", address->name, address->prefix ?: "");
	return path;
}

/* Returns 1 if the settings name the recorded address, and 0 if none is recorded or only the
 * endpoint differs. */
static int compare_address(struct remote *remote, struct error *err)
{
	const struct bucket_address *address = &remote->settings->address;
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(remote->store, &query,
	                           "SELECT endpoint, path FROM remote_address", NULL, err);
	if (rc <= 0)
		return rc;
	const char *recorded = db_column_text(query.row, 1) ?: "";
	if (strcmp(recorded, path_of(address).text) != 0)
		return error_msg(err, EXDEV,
		                 "the store's bucket and prefix were '%.300s', and are now "
		                 "'%.300s': " HOW_TO_CONFIRM,
		                 recorded, path_of(address).text);
	return strcmp(db_column_text(query.row, 0) ?: "", address->endpoint) == 0;
}

/* A server may have several names. Its bucket is ours if it knows any job that we know. */
static int check_by_content(struct remote *remote, struct error *err)
{
	AUTO_BUFFER struct buffer pushed = { 0 };
	int rc = rows_collect(remote->store, "SELECT 1 FROM job WHERE pushed LIMIT 1", NULL,
	                      &pushed, err);
	if (rc < 0 || pushed.size == 0)
		return rc;
	struct remote_job_row known;
	CLEANUP(job_listing_free) struct job_listing listing = { 0 };
	rc = job_listing_read(remote->bucket, 0, &listing, err);
	BUFFER_EACH (struct job_key, job_key, &listing.job_keys)
		rc = rc ?: remote_job_row_get(remote->store, &job_key->uid, &known, err);
	if (rc != 0)
		return MIN(rc, 0);
	const struct bucket_address *address = &remote->settings->address;
	return error_msg(err, EXDEV,
	                 "'%.300s/%.300s' has none of the jobs that the store's bucket "
	                 "had: " HOW_TO_CONFIRM,
	                 address->endpoint, path_of(address).text);
}

int binding_check(struct remote *remote, struct error *err)
{
	if (remote->is_accepted)
		return 0;
	int rc = compare_address(remote, err) ?: check_by_content(remote, err);
	if (rc < 0)
		return rc;
	remote->is_recorded |= rc > 0;
	remote->is_accepted = true;
	return 0;
}

int binding_record(struct remote *remote, struct error *err)
{
	if (remote->is_recorded)
		return 0;
	const struct bucket_address *address = &remote->settings->address;
	struct batch batch = { 0 };
	batch_add(&batch, "INSERT OR REPLACE INTO remote_address VALUES (1, ?, ?)",
	          DB_ARGS(db_text(address->endpoint), db_text(path_of(address).text)));
	int rc = batch_commit_now(remote->store, &batch, err);
	remote->is_recorded |= rc == 0;
	return rc;
}

int remote_confirm_address(struct remote *remote, struct error *err)
{
	int rc = binding_record(remote, err);
	if (rc < 0)
		return rc;
	remote->is_accepted = true;
	periodic_task_request_run(remote->follower);
	periodic_task_request_run(remote->pusher);
	return 0;
}
