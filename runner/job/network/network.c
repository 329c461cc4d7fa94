/* network.c - a job's network: connecting it as the sandbox is built, replacing its rules, and
 * disconnecting it. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/wire.h"
#include "runner/job/internal.h"
#include "runner/policy/network.h"

/* Init answers at once unless a job starves it, and then waiting for it mustn't delay a kill. */
#define BUILD_TIMEOUT (60 * SECOND)
#define UPDATE_TIMEOUT (400 * MILLISECOND)

/* A proxy that has started, with the socket and certificates that its sandbox has yet to get. */
struct pending_proxy {
	struct egress *egress;
	int handoff;
	struct buffer ca_files;
};

static void pending_proxy_free(struct pending_proxy *proxy)
{
	egress_free(proxy->egress);
	close_fd(&proxy->handoff);
	buffer_free(&proxy->ca_files);
}

static int start_proxy(struct job *job, json_t *network, struct pending_proxy *proxy,
                       struct error *err)
{
	struct egress_config config = {
		.operator_network = job->jobs->config.operator_network,
		.network = network,
		.secrets = job->plan.secrets,
		.user = launcher_job_user(job->jobs->launcher),
		.event_log = job->event_log,
		.cancel_fd = job->state.cancel_fd,
	};
	return egress_start(&config, &proxy->egress, &proxy->handoff, &proxy->ca_files, err);
}

/* Sends init the programs that the rules name, and the proxy if `proxy` has one. Call it with the
 * sandbox locked, or while the job is being built. */
static int configure_init(struct job *job, struct sandbox *sandbox, json_t *network,
                          struct pending_proxy *proxy, int64_t timeout, struct error *err)
{
	AUTO_JSON json_t *binaries = network ? network_literal_programs(network) : json_array();
	int rc = sandbox_set_binaries(sandbox, binaries, err);
	if (rc < 0 || !proxy->egress)
		return rc;
	struct sandbox_network wanted = { proxy->handoff, proxy->ca_files.data,
		                          proxy->ca_files.size };
	rc = sandbox_connect(sandbox, &wanted, clock_steady() + timeout, job->state.cancel_fd, err);
	if (rc < 0 && rc != -ETIMEDOUT)
		return rc;
	HOLD(&job->lock);
	job->network.egress = TAKE(proxy->egress);
	return 0;
}

int job_connect(struct job *job, struct sandbox *sandbox, struct error *err)
{
	json_t *network = job->plan.policy->network;
	CLEANUP(pending_proxy_free) struct pending_proxy proxy = { .handoff = -1 };
	if (!network)
		return 0;
	return start_proxy(job, network, &proxy, err)
	               ?: configure_init(job, sandbox, network, &proxy, BUILD_TIMEOUT, err);
}

void job_disconnect(struct job *job)
{
	HOLD(&job->network.policy_lock);
	egress_stop(job->network.egress);
	json_decref(TAKE(job->plan.secrets));
}

struct egress *job_egress(struct job *job)
{
	HOLD(&job->lock);
	return job->network.egress;
}

void job_add_secret_warnings(const struct job *job, json_t *warnings)
{
	struct network *network = NULL;
	if (json_object_size(job->plan.secrets) == 0 ||
	    network_load(job->plan.policy->network, &network, NULL) < 0)
		return;
	const char *name;
	const json_t *secret;
	json_object_foreach (job->plan.secrets, name, secret) {
		const json_t *hosts = json_object_get(secret, "hosts");
		for (size_t i = 0; i < json_array_size(hosts); i++) {
			const char *host = json_string_value(json_array_get(hosts, i));
			if (network_evaluate_name(network, host).action == NETWORK_DENY)
				limit_hints_add(warnings,
				                "the secret %s is bound to %s, "
				                "which the policy doesn't grant",
				                name, host);
		}
	}
	network_unref(network);
}

static int error_ended(const char *name, struct error *err)
{
	return error_msg(err, ESRCH, "the job '%s' has ended, and its policy can't change", name);
}

/* Checks that init's socket has room for a request, which a job can prevent by starving init. */
static int check_init_writable(struct job *job, struct error *err)
{
	struct sandbox *sandbox = job_lock_sandbox(job);
	if (!sandbox)
		return error_ended(job->entry.name, err);
	bool has_room = sandbox_wait_writable(sandbox, clock_steady() + UPDATE_TIMEOUT);
	job_unlock_sandbox(job);
	return has_room ? 0 : error_msg(err, EAGAIN, "the job's sandbox is too busy: try again");
}

static int replace_rules(struct job *job, json_t *network, struct error *err)
{
	CLEANUP(pending_proxy_free) struct pending_proxy proxy = { .handoff = -1 };
	int rc = check_init_writable(job, err);
	if (rc < 0)
		return rc;
	if (job->network.egress)
		rc = egress_set_policy(job->network.egress, network, err);
	else if (network)
		rc = start_proxy(job, network, &proxy, err);
	if (rc < 0)
		return rc;
	struct sandbox *sandbox = job_lock_sandbox(job);
	if (!sandbox)
		return error_ended(job->entry.name, err);
	rc = configure_init(job, sandbox, network, &proxy, UPDATE_TIMEOUT, err);
	job_unlock_sandbox(job);
	return rc;
}

/* What a job's record and its attestation are to say of a new policy. */
struct policy_update {
	struct policy *policy;
	char *description;
	json_t *attestation;
	bool changes_immutable_sections;
};

static void policy_update_free(struct policy_update *update)
{
	policy_free(update->policy);
	free(update->description);
	json_decref(update->attestation);
}

static void free_policy(struct policy **policy)
{
	policy_free(*policy);
}

/* The new network rules are those that `jobfs run` would take from the policy file. Parsing the
 * file again, on top of the job's own policy, shows whether it asks for other changes too. */
static int parse_update(struct job *job, const char *name, const char *text,
                        struct policy_update *update, struct error *err)
{
	const struct jobs_config *config = &job->jobs->config;
	const struct policy *own = job->plan.policy;
	CLEANUP(free_policy) struct policy *named = NULL, *over_own = NULL, *whole = NULL;
	int rc = policy_choose(name, text, plan_base_policy(config, &job->plan), &named, err);
	if (rc != 0)
		return rc;
	rc = operator_network_apply(config->operator_network, own, named, &update->policy, err);
	if (rc != 0)
		return rc;
	update->changes_immutable_sections =
		text && policy_choose(name, text, own, &over_own, NULL) == 0 &&
		operator_network_apply(config->operator_network, over_own, named, &whole, NULL) ==
			0 &&
		strcmp(whole->hash, update->policy->hash) != 0;
	return 0;
}

/* Runs before anything changes, so that no later failure can keep the change from being
 * recorded. */
static int describe_update(struct job *job, struct policy_update *update, struct error *err)
{
	AUTO_JSON json_t *described = policy_describe(update->policy);
	json_int_t version = json_get_integer(job->network.attestation, "policy_version");
	update->description = json_dumps(described, JSON_COMPACT | JSON_REAL_PRECISION(15));
	update->attestation = json_deep_copy(job->network.attestation);
	if (json_object_update_new(update->attestation,
	                           json_pack("{s:I, s:s}", "policy_version", version + 1,
	                                     "policy_hash", update->policy->hash)) < 0 ||
	    !update->description)
		return error_oom(err);
	return 0;
}

static void record_update(struct job *job, struct policy_update *update)
{
	ASSERT_HELD(&job->network.policy_lock);
	HOLD(&job->lock);
	policy_free(job->network.current_policy);
	free(job->record.policy);
	json_decref(job->network.attestation);
	job->network.current_policy = TAKE(update->policy);
	job->network.attestation = TAKE(update->attestation);
	job->record.row.policy = job->record.policy = TAKE(update->description);
	job->record.row.policy_hash = job->network.current_policy->hash;
	event_log_add_with_row(job->event_log, "sandbox.attestation",
	                       json_deep_copy(job->network.attestation), &job->record.row);
}

static int update_policy(struct job *job, const char *name, const char *text,
                         struct policy_change *out_change, struct error *err)
{
	CLEANUP(policy_update_free) struct policy_update update = { 0 };
	job_await_phase(job, PHASE_RUNNING);
	HOLD(&job->network.policy_lock);
	if (job_end_reason(job) != END_NONE)
		return error_ended(job->entry.name, err);
	bool had_network = job->network.egress != NULL;
	int rc = parse_update(job, name, text, &update, err) ?: describe_update(job, &update, err);
	if (rc != 0)
		return rc;
	rc = replace_rules(job, update.policy->network, err);
	if (rc != 0)
		return rc;
	record_update(job, &update);
	HOLD(&job->lock);
	*out_change = (struct policy_change){
		.version = json_get_integer(job->network.attestation, "policy_version"),
		.changes_immutable_sections = update.changes_immutable_sections,
		.excludes_running_commands = !had_network && job->network.egress &&
		                             job->record.resource_usage.commands > 0,
	};
	memcpy(out_change->hash, job->network.current_policy->hash, sizeof(out_change->hash));
	return 0;
}

int jobs_set_policy(struct jobs *jobs, const struct catalog_entry *entry, const char *name,
                    const char *text, struct policy_change *out_change, struct error *err)
{
	struct job *job = job_get(jobs, entry);
	int rc = job ? update_policy(job, name, text, out_change, err)
	             : error_ended(entry->name, err);
	job_release(job);
	if (rc == 0)
		jobs_commit_if_possible(jobs);
	return rc;
}
