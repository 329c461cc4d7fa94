/* jobs.c - opening, serving, stopping and closing the job service. */
#include "runner/service/jobs.h"

#include "fs/base/cleanup.h"
#include "fs/mount/mountpoint.h"
#include "fs/store/tables/job_rows.h"
#include "runner/job/lifecycle/internal.h"
#include "runner/service/internal.h"

/* The free space that a new job needs, so that it isn't started only to find that it can't log its
 * first line. */
#define MIN_FREE_BYTES (16 * KIB)

int jobs_open(const struct jobs_config *config, struct jobs **out_jobs, struct error *err)
{
	AUTO_FREE struct job_service *service = calloc(1, sizeof(*service));
	if (!service)
		return error_oom(err);
	struct jobs *jobs = &service->jobs;
	jobs->config = *config;
	registry_init(&jobs->registry);
	int rc = mountpoint_clear_dead(config->store_path, err)
	                 ?: mountpoint_check_store(config->store_path, err);
	if (rc == 0)
		rc = store_open(config->store_path, config->store_bytes, &jobs->store, err);
	if (rc == 0)
		*out_jobs = &TAKE(service)->jobs;
	return rc;
}

static int load_store(struct jobs *jobs, struct error *err)
{
	int rc = tree_open(jobs->store, (struct tree_hooks){ mount_drain_requests }, &jobs->tree,
	                   err);
	if (rc < 0)
		return rc;
	rc = images_open(jobs->store, jobs->tree, &jobs->images, err) ?: jobs_load(jobs, err);
	if (rc < 0)
		return rc;
	jobs->template_roots = (struct template_roots){ jobs->images, jobs->config.templates };
	IGNORE_RESULT(images_collect(jobs->images, false, NULL)); /* `gc` tries again. */
	rc = spaces_open(jobs->tree, jobs->config.space_quotas, &jobs->spaces, err);
	if (rc < 0)
		return rc;
	return bucket_sync_open(jobs, err);
}

static int start_serving(struct jobs *jobs, const char *point, struct error *err)
{
	int rc = launcher_start(&jobs->launcher, err) ?: jobs_mount(jobs, point, err);
	if (rc < 0)
		return rc;
	rc = jobs->remote ? remote_start(jobs->remote, err) : 0;
	if (rc < 0)
		return rc;
	return retention_start(jobs, err);
}

int jobs_serve(struct jobs *jobs, const char *path, struct error *err)
{
	AUTO_FREE char *point = NULL;
	jobs->catalog = catalog_new();
	jobs->sniffer = sniffer_new();
	int rc = jobs->catalog && jobs->sniffer ? 0 : error_oom(err);
	if (rc == 0)
		rc = mountpoint_prepare(jobs->config.store_path, path, NULL, &point, err);
	template_roots_remove_cache(jobs->config.store_path);
	job_rows_drop_trials(jobs->store); /* before tree_open() drops the volumes of no job */
	if (rc < 0)
		return rc;
	return load_store(jobs, err) ?: start_serving(jobs, point, err);
}

int jobs_check_store(struct jobs *jobs, struct error *err)
{
	/* Sandboxes hide the store by its path, so the store must still be there. */
	int rc = store_check_path(jobs->store, jobs->config.store_path, err)
	                 ?: store_check_capacity(jobs->store, MIN_FREE_BYTES, err);
	return rc == -EDQUOT ? error_recode(err, ENOSPC) : rc; /* It isn't the job's quota. */
}

struct jobs_status jobs_status(struct jobs *jobs)
{
	struct jobs_status status = {
		.jobs = catalog_count(jobs->catalog),
		.running = registry_count_running(&jobs->registry, ANY_TENANT),
		.store_bytes = store_usage(jobs->store).bytes,
		.commits_fail = store_fault(jobs->store, NULL) < 0,
	};
	if (jobs_check_mounted(jobs, &status.store_fault) == 0 &&
	    jobs_check_store(jobs, &status.store_fault) == 0)
		status.store_fault.code = 0;
	return status;
}

static void stop_admitting(struct job_service *service)
{
	HOLD(&service->admission_lock);
	service->stopping = true;
}

void jobs_end_all(struct jobs *jobs)
{
	stop_admitting(service_of(jobs));
	int64_t after = 0;
	for (struct job *job; (job = registry_next_active(&jobs->registry, after));) {
		after = job_entry(job)->volume;
		job_request_end(job, END_STOPPED);
		job_release(job);
	}
	registry_wait_for_threads(&jobs->registry);
}

void jobs_stop(struct jobs *jobs)
{
	jobs_end_all(jobs);
	remote_stop(jobs->remote);
}

int jobs_close(struct jobs *jobs, struct error *err)
{
	if (!jobs)
		return 0;
	jobs_stop(jobs);
	worker_stop(&service_of(jobs)->retention);
	jobs_unmount(jobs);
	launcher_stop(jobs->launcher);
	for (struct job *job; (job = registry_next_live(&jobs->registry, 0));) {
		registry_remove(job);
		job_release(job);
	}
	int spaces_rc = spaces_close(jobs->spaces, err);
	images_close(jobs->images);
	tree_close(jobs->tree);
	remote_close(jobs->remote);
	sniffer_free(jobs->sniffer);
	catalog_free(jobs->catalog);
	int rc = store_close(jobs->store, err);
	free(service_of(jobs));
	return rc ?: spaces_rc;
}
