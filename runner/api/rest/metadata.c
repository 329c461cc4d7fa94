/* metadata.c - the routes that describe the daemon itself: /openapi.json and /metrics. */
#include <inttypes.h>

#include "runner/api/rest/internal.h"

static const char openapi[] =
#include "runner/api/rest/openapi.json.inc"
	;

int rest_openapi(struct http_call *call, struct error *err)
{
	return http_call_reply_bytes(call, 200, "application/json", openapi, sizeof(openapi) - 1,
	                             err);
}

static void declare(struct buffer *text, const char *name, const char *type, const char *help)
{
	buffer_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* A tenant's name is an id, so it needs no escape. */
static void add_tenant_metrics(struct buffer *text, const char *tenant,
                               const struct job_counts *counts, const struct http_stats *stats)
{
	declare(text, "jobfs_jobs", "gauge", "Jobs that are kept, by status.");
	for (size_t i = 0; i < JOB_STATUSES; i++)
		buffer_printf(text, "jobfs_jobs{tenant=\"%s\",status=\"%s\"} %" PRIu64 "\n", tenant,
		              job_statuses[i], counts->by_status[i]);
	declare(text, "jobfs_artifact_bytes", "gauge", "The logical size of those jobs' files.");
	buffer_printf(text, "jobfs_artifact_bytes{tenant=\"%s\"} %" PRIu64 "\n", tenant,
	              counts->bytes);
	declare(text, "jobfs_http_requests_in_flight", "gauge", "Requests, streams included.");
	buffer_printf(text, "jobfs_http_requests_in_flight{tenant=\"%s\"} %" PRIu64 "\n", tenant,
	              stats->calls);
}

static void add_gauge(struct buffer *text, const char *name, const char *help, uint64_t value)
{
	declare(text, name, "gauge", help);
	buffer_printf(text, "%s %" PRIu64 "\n", name, value);
}

static void add_daemon_metrics(struct buffer *text, struct jobs *jobs,
                               const struct http_stats *stats)
{
	struct jobs_status status = jobs_status(jobs);
	declare(text, "jobfs_build_info", "gauge", "The daemon's version.");
	buffer_printf(text, "jobfs_build_info{version=\"" JOBFS_VERSION "\"} 1\n");
	add_gauge(text, "jobfs_store_bytes", "The size of the store.", status.store_bytes);
	add_gauge(text, "jobfs_store_writable",
	          "1 unless the store is full, unmounted, or failing to commit.",
	          !status.store_fault.code);
	add_gauge(text, "jobfs_http_connections", "Open connections.", stats->connections);
	declare(text, "jobfs_http_responses_total", "counter", "Responses, by class of status.");
	for (size_t i = 0; i < ARRAY_SIZE(stats->replies); i++)
		buffer_printf(text, "jobfs_http_responses_total{class=\"%zuxx\"} %" PRIu64 "\n",
		              i + 1, stats->replies[i]);
}

int rest_metrics(struct http_call *call, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	struct http_stats stats = http_call_stats(call);
	struct job_counts counts;
	int rc = jobs_count(call->jobs, call->key.tenant, &counts, err);
	if (rc < 0)
		return rc;
	add_tenant_metrics(&text, call->key.tenant, &counts, &stats);
	add_daemon_metrics(&text, call->jobs, &stats);
	return text.failed ? error_oom(err)
	                   : http_call_reply_bytes(call, 200,
	                                           "text/plain; version=0.0.4; charset=utf-8",
	                                           text.data, text.size, err);
}
