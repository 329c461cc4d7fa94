#include "runner/api/e2b/sandboxes.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/base/text.h"
#include "runner/job/lifecycle/lifetime.h"

struct e2b_sandboxes {
	struct jobs *jobs;
	MUTEX(RANK_E2B_SANDBOXES) lock; /* taken before the job service's */
	struct list all;                /* oldest first */
};

struct e2b_sandbox_entry {
	struct list link;
	struct e2b_sandbox sandbox;
	char *tenant, *request_id;
	json_t *request_body; /* NULL without a request_id */
	struct buffer tokens;
};

#define MEMBER_OF(each) CONTAINER_OF(each, struct e2b_sandbox_entry, link)

static void member_free(struct e2b_sandbox_entry *member)
{
	list_remove(&member->link);
	json_decref(member->sandbox.static_info);
	free(member->tenant);
	free(member->request_id);
	json_decref(member->request_body);
	buffer_free(&member->tokens);
	free(member);
}

struct e2b_sandboxes *sandboxes_new(struct jobs *jobs)
{
	struct e2b_sandboxes *sandboxes = calloc(1, sizeof(*sandboxes));
	if (sandboxes) {
		sandboxes->jobs = jobs;
		list_init(&sandboxes->all);
	}
	return sandboxes;
}

void sandboxes_free(struct e2b_sandboxes *sandboxes)
{
	if (!sandboxes)
		return;
	LIST_EACH (each, &sandboxes->all)
		member_free(MEMBER_OF(each));
	free(sandboxes);
}

static void forget_ended(struct e2b_sandboxes *sandboxes)
{
	struct job_lifetime unused;
	LIST_EACH (each, &sandboxes->all)
		if (jobs_get_lifetime(sandboxes->jobs, &MEMBER_OF(each)->sandbox.job, &unused,
		                      NULL) < 0)
			member_free(MEMBER_OF(each));
}

static struct e2b_sandbox_entry *find(struct e2b_sandboxes *sandboxes,
                                      const struct catalog_entry *job)
{
	LIST_EACH (each, &sandboxes->all)
		if (MEMBER_OF(each)->sandbox.job.volume == job->volume)
			return MEMBER_OF(each);
	return NULL;
}

/* Two that are made at once may come here in either order. */
static struct list *successor_of(struct e2b_sandboxes *sandboxes, const struct catalog_entry *job)
{
	LIST_EACH (each, &sandboxes->all)
		if (MEMBER_OF(each)->sandbox.job.volume > job->volume)
			return each;
	return &sandboxes->all;
}

int sandboxes_add(struct e2b_sandboxes *sandboxes, const char *tenant,
                  const struct e2b_sandbox *sandbox, const struct e2b_create_request *request,
                  struct error *err)
{
	struct e2b_sandbox_entry *member = malloc(sizeof(*member));
	if (!member)
		return error_oom(err);
	*member = (struct e2b_sandbox_entry){
		.sandbox = { sandbox->job, json_deep_copy(sandbox->static_info) },
		.tenant = strdup(tenant),
		.request_id = strdup(request->id ?: ""),
		.request_body = request->id ? json_deep_copy(request->body) : NULL
	};
	list_init(&member->link);
	if (!member->sandbox.static_info || !member->tenant || !member->request_id ||
	    (request->id && !member->request_body)) {
		member_free(member);
		return error_oom(err);
	}
	HOLD(&sandboxes->lock);
	forget_ended(sandboxes);
	if (find(sandboxes, &sandbox->job))
		member_free(member);
	else
		list_push(successor_of(sandboxes, &sandbox->job), &member->link);
	return 0;
}

int sandboxes_find_request(struct e2b_sandboxes *sandboxes, const char *tenant,
                           const struct e2b_create_request *request, struct catalog_entry *out_job,
                           struct error *err)
{
	if (!request->id || !*request->id)
		return 0;
	HOLD(&sandboxes->lock);
	forget_ended(sandboxes);
	LIST_EACH (each, &sandboxes->all) {
		const struct e2b_sandbox_entry *member = MEMBER_OF(each);
		if (strcmp(member->tenant, tenant) != 0 ||
		    strcmp(member->request_id, request->id) != 0)
			continue;
		if (!json_equal(member->request_body, request->body))
			return error_msg(err, EEXIST,
			                 "Idempotency-Key: has made a sandbox with other options, "
			                 "so use a new one");
		*out_job = member->sandbox.job;
		return 1;
	}
	return 0;
}

json_t *sandboxes_static_info(struct e2b_sandboxes *sandboxes, const struct catalog_entry *job)
{
	HOLD(&sandboxes->lock);
	const struct e2b_sandbox_entry *member = find(sandboxes, job);
	return member ? json_deep_copy(member->sandbox.static_info) : NULL;
}

void sandboxes_list(struct e2b_sandboxes *sandboxes, const char *tenant, struct buffer *out)
{
	HOLD(&sandboxes->lock);
	LIST_EACH (each, &sandboxes->all) {
		struct e2b_sandbox sandbox = MEMBER_OF(each)->sandbox;
		if (strcmp(MEMBER_OF(each)->tenant, tenant) != 0)
			continue;
		sandbox.static_info = json_deep_copy(sandbox.static_info);
		out->failed |= !sandbox.static_info;
		if (!buffer_append(out, &sandbox, sizeof(sandbox)))
			json_decref(sandbox.static_info);
	}
}

void sandboxes_free_list(struct buffer *list)
{
	BUFFER_EACH (struct e2b_sandbox, sandbox, list)
		json_decref(sandbox->static_info);
	buffer_free(list);
}

static int add_token(struct e2b_sandbox_entry *member, const char *key_id,
                     struct e2b_token *out_token, struct error *err)
{
	if (BUFFER_COUNT(&member->tokens, struct e2b_token) == SANDBOX_KEYS_MAX)
		return error_msg(err, EBUSY,
		                 "%d keys have connected to the sandbox, which is the limit: use "
		                 "one of those",
		                 SANDBOX_KEYS_MAX);
	char random[2 * TOKEN_RANDOM_BYTES + 1];
	text_random(random, sizeof(random));
	struct e2b_token token = { member->sandbox.job };
	text_random(token.traffic, sizeof(token.traffic));
	(void)snprintf(token.key_id, sizeof(token.key_id), "%s", key_id);
	(void)snprintf(token.text, sizeof(token.text), "%s.%s", key_id, random);
	if (!buffer_append(&member->tokens, &token, sizeof(token)))
		return error_oom(err);
	*out_token = token;
	return 0;
}

int sandboxes_issue_token(struct e2b_sandboxes *sandboxes, const struct catalog_entry *job,
                          const char *key_id, struct e2b_token *out_token, struct error *err)
{
	HOLD(&sandboxes->lock);
	struct e2b_sandbox_entry *member = find(sandboxes, job);
	if (!member)
		return error_msg(err, ESRCH, "the sandbox has ended");
	BUFFER_EACH (const struct e2b_token, token, &member->tokens) {
		if (strcmp(token->key_id, key_id) == 0) {
			*out_token = *token;
			return 0;
		}
	}
	return add_token(member, key_id, out_token, err);
}

void sandboxes_tokens(struct e2b_sandboxes *sandboxes, const char *id, struct buffer *out)
{
	HOLD(&sandboxes->lock);
	LIST_EACH (each, &sandboxes->all) {
		const struct e2b_sandbox_entry *member = MEMBER_OF(each);
		if (!id || strcmp(member->sandbox.job.token, id) == 0)
			buffer_append(out, buffer_text(&member->tokens), member->tokens.size);
	}
}
