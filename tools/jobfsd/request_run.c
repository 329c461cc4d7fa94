/* The request `run`: decoding it, and standing between the client and its job. */
#include <poll.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "tools/jobfsd/connection.h"

/* A request, and all that it borrows. */
struct run {
	struct job_request request;
	char **command, **env;
	char *workdir;
	struct policy *policy;
	struct buffer grants;
	struct buffer spaces; /* whose names are the message's */
};

static void run_free(struct run *run)
{
	for (size_t i = 0; i < BUFFER_COUNT(&run->grants, struct grant); i++) {
		free((char *)BUFFER_ITEMS(&run->grants, struct grant)[i].source);
		free((char *)BUFFER_ITEMS(&run->grants, struct grant)[i].target);
	}
	buffer_free(&run->grants);
	buffer_free(&run->spaces);
	wire_vector_free(run->command);
	wire_vector_free(run->env);
	free(run->workdir);
	policy_free(run->policy);
}

static int decode_policy(struct run *run, const json_t *value, const struct policy *defaults,
                         struct error *err)
{
	const json_t *given = json_object_get(value, "text");
	AUTO_FREE char *name = wire_to_bytes(json_object_get(value, "name"));
	AUTO_FREE char *text = wire_to_bytes(given);
	if (!name || (given && !text))
		return error_malformed(err, "policy");
	return text ? policy_parse(name, text, strlen(text), defaults, &run->policy, err)
	            : policy_builtin(name, &run->policy, err);
}

static int decode_grants(struct run *run, const json_t *array, struct error *err)
{
	if (!buffer_reserve(&run->grants, json_array_size(array) * sizeof(struct grant)))
		return error_oom(err);
	for (size_t i = 0; i < json_array_size(array); i++) {
		const json_t *item = json_array_get(array, i);
		struct grant grant = {
			.source = wire_to_bytes(json_object_get(item, "source")),
			.target = wire_to_bytes(json_object_get(item, "target")),
			.device = (uint64_t)json_integer_value(json_object_get(item, "device")),
			.inode = (uint64_t)json_integer_value(json_object_get(item, "inode")),
		};
		buffer_append(&run->grants, &grant, sizeof(grant));
		if (!grant.source || !grant.target || grant.source[0] != '/' ||
		    grant.target[0] != '/')
			return error_malformed(err, "grants");
	}
	return 0;
}

static int decode_spaces(struct run *run, json_t *object, struct error *err)
{
	const char *name;
	const json_t *read_only;
	json_object_foreach (object, name, read_only) {
		struct sandbox_space space = { name, json_is_true(read_only) };
		if (!buffer_append(&run->spaces, &space, sizeof(space)))
			return error_oom(err);
	}
	return 0;
}

static uint64_t count_at(const json_t *message, const char *key)
{
	json_int_t count = json_integer_value(json_object_get(message, key));
	return (uint64_t)MAX(count, 0);
}

static int decode(struct connection *connection, const json_t *message, struct run *run,
                  struct error *err)
{
	const json_t *env = json_object_get(message, "env");
	const json_t *workdir = json_object_get(message, "workdir");
	const json_t *policy = json_object_get(message, "policy");
	run->command = wire_to_vector(json_object_get(message, "command"));
	run->env = wire_to_vector(env);
	run->workdir = wire_to_bytes(workdir);
	if (!run->command || (env && !run->env) || (workdir && !run->workdir))
		return error_malformed(err, "command, env or workdir");
	int rc = decode_grants(run, json_object_get(message, "grants"), err);
	if (rc == 0)
		rc = decode_spaces(run, json_object_get(message, "spaces"), err);
	if (rc == 0 && policy)
		rc = decode_policy(run, policy, connection->service->settings->default_policy, err);

	uint64_t timeout = MIN(count_at(message, "timeout"), INT64_MAX / 2);
	run->request = (struct job_request){
		.caller = connection->caller,
		.id = json_string_value(json_object_get(message, "id")),
		.command = (const char *const *)run->command,
		.env = (const char *const *)run->env,
		.labels = json_object_get(message, "labels"),
		.workdir = run->workdir,
		.policy = run->policy,
		.grants = BUFFER_ITEMS(&run->grants, struct grant),
		.grant_count = BUFFER_COUNT(&run->grants, struct grant),
		.spaces = BUFFER_ITEMS(&run->spaces, struct sandbox_space),
		.space_count = BUFFER_COUNT(&run->spaces, struct sandbox_space),
		.quotas = { count_at(message, "max_bytes"), count_at(message, "max_file_bytes"),
		            count_at(message, "max_files") },
		.timeout = json_object_get(message, "timeout") ? (int64_t)timeout : -1,
	};
	return rc;
}

/* Returns whether the client is still there. */
static bool hear_client(struct connection *connection, struct job *job)
{
	for (;;) {
		AUTO_JSON json_t *message = NULL;
		int rc = wire_receive(&connection->wire, 0, &message, NULL, NULL);
		if (rc < 0)
			return rc == -ETIMEDOUT;
		if (json_is_true(json_object_get(message, "cancel")))
			job_cancel(job);
		else
			job_signal(job,
			           (int)json_integer_value(json_object_get(message, "signal")));
	}
}

/* Returns when the job has ended, or false as soon as the client has gone. */
static bool attend(struct connection *connection, struct job *job)
{
	for (bool ended = false; !ended;) {
		if (!hear_client(connection, job))
			return false;
		struct pollfd waits[] = { { connection->wire.fd, POLLIN },
			                  { job_news_fd(job), POLLIN } };
		poll(waits, ARRAY_SIZE(waits), -1);
		AUTO_JSON json_t *warnings = job_take_news(job, &ended);
		for (size_t i = 0; i < json_array_size(warnings); i++)
			if (wire_send(&connection->wire,
			              json_pack("{s:O}", "warning", json_array_get(warnings, i)),
			              NULL, NULL) < 0)
				return false;
	}
	return true;
}

static int conclude(struct jobs *jobs, struct job *job, json_t **out_result, struct error *err)
{
	struct job_result result;
	int rc = job_result(job, &result, err);
	if (rc < 0)
		return rc;
	AUTO_FREE char *path = jobs_artifacts_path(
		jobs, json_string_value(json_object_get(result.record, "job_id")));
	*out_result = json_pack("{s:o, s:o?, s:o, s:b}", "job", result.record, "notes",
	                        result.notes, "artifacts_path", path ? wire_from_bytes(path) : NULL,
	                        "output_cut", result.output_cut);
	return *out_result ? 0 : error_oom(err);
}

int request_run(struct connection *connection, const json_t *request, json_t **out_result,
                struct error *err)
{
	struct jobs *jobs = connection->service->jobs;
	CLEANUP(run_free) struct run run = { 0 };
	struct wire_fds stdio = { .count = 3 };
	struct job *job = NULL;
	int rc = decode(connection, request, &run, err);
	if (rc == 0)
		rc = job_start(jobs, &run.request, stdio.fd, &job, err);
	if (rc < 0)
		return rc;

	rc = wire_send(&connection->wire,
	               json_pack("{s:[sss]}", "streams", "stdin", "stdout", "stderr"), &stdio,
	               NULL);
	wire_fds_close(&stdio);
	if (rc < 0 || !attend(connection, job))
		job_cancel(job);
	rc = conclude(jobs, job, out_result, err);
	job_release(job);
	return rc;
}
