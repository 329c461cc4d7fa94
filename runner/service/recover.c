/* recover.c - reading the jobs at start, and finishing those that a dead daemon left running. */
#include <inttypes.h>
#include <string.h>

#include "fs/artifact/publisher.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/log.h"
#include "fs/base/wire.h"
#include "fs/tree/freeze.h"
#include "fs/tree/quota.h"
#include "runner/job/records/internal.h"
#include "runner/service/internal.h"

struct job_loader {
	struct jobs *jobs;
	struct buffer volumes; /* of struct volume *, to keep in memory until they are committed */
};

/* Damage to one job mustn't keep the others from being served. */
static struct volume *recover_volume(struct job_loader *loader, const char *job, int64_t id)
{
	struct error err;
	struct volume *volume = NULL;
	int rc = volume_get(loader->jobs->tree, id, &volume, &err);
	if (rc == 0) {
		buffer_append(&loader->volumes, &volume, sizeof(struct volume *));
		rc = volume_recover(volume, &err);
	}
	if (rc < 0)
		log_line("recover job %s: %s", job, err.text);
	return volume;
}

/* Parses the policy without its network rules, which an earlier release may have accepted and this
 * one refuses. */
static int parse_stored_policy(const struct jobs *jobs, const char *stored,
                               struct policy **out_policy, struct error *err)
{
	AUTO_JSON json_t *values = json_loads(stored, 0, NULL);
	AUTO_BUFFER struct buffer text = { 0 };
	json_object_del(values, "network_policies");
	if (!buffer_append_json(&text, values, 0))
		return error_msg(err, EINVAL, "its policy can't be read");
	return policy_parse("its policy", text.data, text.size, jobs->config.default_policy,
	                    out_policy, err);
}

static int publish_files(struct jobs *jobs, const struct job_row *row, struct volume *volume,
                         struct event_log *event_log, struct error *err)
{
	struct policy *policy = NULL;
	struct publisher *publisher = NULL;
	int rc = row->policy ? parse_stored_policy(jobs, row->policy, &policy, err) : 0;
	struct publisher_config config = {
		.store = jobs->store,
		.volume = volume,
		.event_log = event_log,
		.sniffer = jobs->sniffer,
		.job_id = row->name,
		.nonce = row->nonce,
		.ignore = jobs->config.ignore,
		.allow_extensions = policy ? (const char *const *)policy->allow_extensions : NULL,
	};
	if (rc == 0)
		rc = publisher_start(&config, &publisher, err) ?: publisher_flush(publisher, err);
	publisher_stop(publisher);
	policy_free(policy);
	return rc;
}

static void recover_job(struct job_loader *loader, const struct job_row *stored,
                        struct catalog_entry *entry)
{
	struct jobs *jobs = loader->jobs;
	struct job_row row = *stored;
	struct event_log *event_log = NULL;
	struct error err;
	recover_volume(loader, row.name, row.logs);
	struct volume *root = row.root ? recover_volume(loader, row.name, row.root) : NULL;
	struct volume *artifacts = recover_volume(loader, row.name, row.volume);
	if (event_log_resume(jobs->store, row.volume, &event_log, &err) < 0 ||
	    (artifacts && publish_files(jobs, &row, artifacts, event_log, &err) < 0))
		log_line("recover job %s: %s", row.name, err.text);

	row.finished_at = clock_wall();
	AUTO_FREE char *usage = artifacts ? record_usage(artifacts, root, &row, NULL) : NULL;
	row.usage = usage ?: "{}";
	record_set_outcome(&row, &(struct job_outcome){ END_DAEMON_LOST });
	if (event_log)
		record_put(event_log, &row);
	else
		job_row_put(jobs->store, &row);
	event_log_free(event_log);
	log_line("job %s was running when the last daemon died", row.name);
	entry->finished_at = row.finished_at;
	entry->status = job_status_number(row.status);
	entry->bytes = artifacts ? volume_usage(artifacts).bytes : row.bytes;
}

static int load_job(void *context, const struct job_row *row, struct error *err)
{
	struct job_loader *loader = context;
	if (row->is_trial) /* jobs_serve() is deleting it */
		return 0;
	struct catalog_entry entry = record_entry(row);
	if (!row->finished_at)
		recover_job(loader, row, &entry);
	return catalog_add(loader->jobs->catalog, &entry) < 0 ? error_oom(err) : 0;
}

static void log_restored_jobs(struct jobs *jobs)
{
	uint64_t count = 0;
	if (store_count_restored_jobs(jobs->store, &count, NULL) == 0 && count > 0)
		log_line("the store is a copy, so neither retention nor the bucket removes the "
		         "jobs that it came with (%" PRIu64 ") until `jobfs confirm restore`",
		         count);
}

int jobs_load(struct jobs *jobs, struct error *err)
{
	struct job_loader loader = { jobs };
	int rc = job_rows_each(jobs->store, 0, INT64_MAX, load_job, &loader, err);
	/* On a full disk the files can still be read, and the store tries again by itself. The
	 * volumes then stay in memory, where they are newer, until the tree is closed. */
	bool durable = loader.volumes.size == 0 || store_sync(jobs->store, NULL) == 0;
	for (size_t i = 0; durable && i < BUFFER_COUNT(&loader.volumes, struct volume *); i++)
		volume_drop(&BUFFER_ITEMS(&loader.volumes, struct volume *)[i]);
	buffer_free(&loader.volumes);
	log_restored_jobs(jobs);
	return rc;
}
