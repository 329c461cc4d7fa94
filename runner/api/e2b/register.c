/* register.c - makes a job known as a sandbox, with the fields of its info that never change. */
#include "runner/api/e2b/internal.h"

#include <sys/sysinfo.h>

#include "fs/base/units.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/sandboxes.h"

/* The SDKs choose what to send by this version. It is the first at which they send all that they
 * can. */
#define ENVD_VERSION "0.6.4"

/* A job without a limit reports what the machine has. */
static json_t *describe_size(const struct policy *policy)
{
	uint64_t memory = (uint64_t)get_phys_pages() * (uint64_t)getpagesize();
	json_int_t cpus = (json_int_t)(policy->limits.millicpus + 999) / 1000;
	return json_pack("{s:I, s:I, s:I}", "cpuCount", cpus ?: get_nprocs(), "memoryMB",
	                 (json_int_t)((policy->limits.memory_bytes ?: memory) / MIB), "diskSizeMB",
	                 (json_int_t)(policy->limits.max_bytes / MIB));
}

int e2b_register_sandbox(struct http_call *call, struct job *job,
                         const struct e2b_register_params *params, struct error *err)
{
	const struct catalog_entry *entry = job_entry(job);
	call->job = *entry;
	AUTO_JSON json_t *record = NULL;
	int rc = jobs_describe(call->jobs, entry, &record, err);
	if (rc < 0)
		return rc;
	/* clang-format off */
	AUTO_JSON json_t *info = json_pack("{s:s, s:s, s:s, s:s, s:s, s:O, s:b, s:{s:b}, s:s}",
	                 "sandboxID", entry->token,
	                 "jobID", entry->name,
	                 "templateID", job_template_name(job) ?: DEFAULT_TEMPLATE_NAME,
	                 "clientID", "jobfs",
	                 "envdVersion", ENVD_VERSION,
	                 "metadata", json_object_get(record, "labels"),
	                 "allowInternetAccess", params->has_internet,
	                 "network", "allowPublicTraffic", !job_has_private_ports(job),
	                 "startedAt", time_format(entry->created_at).text);
	/* clang-format on */
	if (json_object_update_new(info, describe_size(job_initial_policy(job))) < 0)
		return error_oom(err);
	return sandboxes_add(e2b_of(call)->sandboxes, call->key.tenant,
	                     &(struct e2b_sandbox){ *entry, info },
	                     &(struct e2b_create_request){ params->request_id, call->body }, err);
}
