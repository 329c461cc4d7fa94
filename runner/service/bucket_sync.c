/* bucket_sync.c - the service's side of the bucket: which jobs are pushed, and how other hosts'
 * jobs are imported. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/wire.h"
#include "runner/job/records/internal.h"
#include "runner/service/internal.h"
#include "runner/service/maintenance.h"

/* An imported job whose id is taken gets a suffix of this many digits of its nonce. Each count is
 * tried in turn. */
static const size_t suffix_digits[] = { 6, (size_t)2 * JOB_NONCE_BYTES };

static bool is_pushable(void *context, int64_t volume)
{
	struct catalog_entry job;
	return catalog_get(((struct jobs *)context)->catalog, volume, &job) && !job.is_trial;
}

static void on_changed(void *context, int64_t volume)
{
	struct jobs *jobs = context;
	HOLD(&service_of(jobs)->admission_lock);
	mount_refresh_record(jobs->mount, volume);
}

static int take_volume_id(void *context, int64_t *out_id, struct error *err)
{
	return tree_take_volume_id(((struct jobs *)context)->tree, out_id, err);
}

static bool is_hex(const char *text, size_t bytes)
{
	return strlen(text) == 2 * bytes && !text[strspn(text, "0123456789abcdef")];
}

static bool is_json(const char *text, json_type type)
{
	AUTO_JSON json_t *value = json_loads(text, 0, NULL);
	return value && json_typeof(value) == type;
}

static bool holds_strings(const char *text, json_type type)
{
	AUTO_JSON json_t *all = json_loads(text, 0, NULL);
	const char *key;
	json_t *value;
	bool all_strings = all && json_typeof(all) == type;
	json_object_foreach (all, key, value)
		all_strings &= json_is_string(value);
	for (size_t i = 0; i < json_array_size(all); i++)
		all_strings &= json_is_string(json_array_get(all, i));
	return all_strings;
}

static bool is_final_record(const struct job_row *job)
{
	return id_check("", job->name, NULL) == 0 && strcmp(job->name, "latest") != 0 &&
	       id_check("", job->tenant, NULL) == 0 && is_hex(job->nonce, JOB_NONCE_BYTES) &&
	       is_hex(job->token, TOKEN_BYTES) && is_hex(job->policy_hash, 32) &&
	       record_is_valid_end(job->status, job->end_reason) && job->finished_at > 0 &&
	       job->finished_at < INT64_MAX / 2 && holds_strings(job->command, JSON_ARRAY) &&
	       holds_strings(job->labels, JSON_OBJECT) && is_json(job->usage, JSON_OBJECT) &&
	       is_json(job->policy ?: "{}", JSON_OBJECT);
}

static bool is_name_free(struct jobs *jobs, const char *name)
{
	return !jobs_find_named(jobs, name, &(struct catalog_entry){ 0 });
}

/* Chooses a free id and token for a job that is about to be imported, and reserves the id. The
 * token can be taken if a store was restored from a backup: by this very job, or by one that began
 * as the same job and ended differently. */
static int reserve_import(void *context, struct job_row *job, const char *spare_token,
                          struct buffer *out_name, struct error *err)
{
	struct catalog_entry existing;
	struct jobs *jobs = context;
	if (!is_final_record(job))
		return error_msg(err, EBADMSG, "its record is malformed");
	HOLD(&service_of(jobs)->admission_lock);
	if (jobs_find_named(jobs, job->token, &existing)) {
		if (existing.finished_at == job->finished_at || !is_name_free(jobs, spare_token))
			return error_msg(err, EEXIST, "it is here already");
		job->token = spare_token;
	}
	char name[ID_MAX + 1];
	(void)snprintf(name, sizeof(name), "%s", job->name);
	for (size_t i = 0; i < ARRAY_SIZE(suffix_digits) && !is_name_free(jobs, name); i++)
		(void)snprintf(name, sizeof(name), "%.*s.%.*s",
		               (int)(ID_MAX - 1 - suffix_digits[i]), job->name,
		               (int)suffix_digits[i], job->nonce);
	if (!is_name_free(jobs, name))
		return error_msg(err, EBADMSG, "its id '%s' is taken", name);
	if (!buffer_printf(out_name, "%s", name))
		return error_oom(err);
	memcpy(service_of(jobs)->importing_id, name, sizeof(name));
	return 0;
}

static void rename_event(json_t *event, const char *from, const char *to)
{
	static const char *const names[] = { "job_id", "sandbox" };
	static const char *const urls[] = { "url", "content_url" };
	json_t *data = json_object_get(event, "data");
	const char *id = json_get_text(data, "artifact_id");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(json_get_text_or_empty(data, names[i]), from) == 0)
			json_object_set_new(data, names[i], json_string(to));
	for (size_t i = 0; id && i < ARRAY_SIZE(urls); i++)
		if (json_object_get(data, urls[i]))
			json_object_set_new(data, urls[i], json_sprintf(ARTIFACT_URL, to, id));
}

/* Adds the imported job to the catalog, and releases its reserved id. `job` is NULL if the import
 * failed. */
static int finish_import(void *context, const struct job_row *job, struct error *err)
{
	struct jobs *jobs = context;
	struct catalog_entry entry = job ? record_entry(job) : (struct catalog_entry){ 0 };
	HOLD(&service_of(jobs)->admission_lock);
	int rc = job && catalog_add(jobs->catalog, &entry) < 0 ? error_oom(err) : 0;
	mount_refresh_lists(jobs->mount);
	*service_of(jobs)->importing_id = '\0';
	return rc;
}

static int remove_job(void *context, int64_t volume, struct error *err)
{
	struct jobs *jobs = context;
	struct catalog_entry job;
	int rc = catalog_get(jobs->catalog, volume, &job) ? jobs_remove(jobs, &job, err) : 0;
	return rc == -ENOENT ? 0 : rc;
}

int bucket_sync_open(struct jobs *jobs, struct error *err)
{
	struct remote_hooks hooks = { jobs,           is_pushable,  on_changed,    take_volume_id,
		                      reserve_import, rename_event, finish_import, remove_job };
	const struct remote_settings *settings = jobs->config.remote;
	return settings ? remote_open(jobs->store, jobs->config.store_path, settings, &hooks,
	                              &jobs->remote, err)
	                : 0;
}

static int check_has_bucket(const struct jobs *jobs, struct error *err)
{
	if (jobs->remote)
		return 0;
	return error_msg(err, ENOTSUP, "this store has no bucket: set 'remote' in its config.yaml");
}

int jobs_confirm_bucket(struct jobs *jobs, struct error *err)
{
	return check_has_bucket(jobs, err) ?: remote_confirm_address(jobs->remote, err);
}

int jobs_sync(struct jobs *jobs, int64_t deadline, const struct progress *progress,
              struct error *err)
{
	int rc = check_has_bucket(jobs, err) ?: store_sync(jobs->store, err);
	return rc ?: remote_sync(jobs->remote, deadline, progress, err);
}

int jobs_remote_status(struct jobs *jobs, struct remote_status *out_status, struct error *err)
{
	return jobs->remote ? remote_status(jobs->remote, out_status, err) ?: 1 : 0;
}

int jobs_require_bucket(struct jobs *jobs, struct error *err)
{
	return store_needs_bucket(jobs->store, err);
}
