#include "runner/api/e2b/sandboxes.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/base/text.h"
#include "runner/job/lifecycle/lifetime.h"

struct e2b_sandboxes {
	struct jobs *jobs;
	MUTEX(RANK_E2B_SANDBOXES) lock; /* Guards the list and its entries. */
	struct list all;                /* Oldest first. */
};

struct e2b_sandbox_entry {
	struct list link;
	struct e2b_sandbox sandbox;
	char *tenant, *request_id;
	json_t *request_body; /* NULL without a request_id */
	struct buffer tokens;
};

#define ENTRY_OF(each) CONTAINER_OF(each, struct e2b_sandbox_entry, link)

static void entry_free(struct e2b_sandbox_entry *entry)
{
	list_remove(&entry->link);
	json_decref(entry->sandbox.static_info);
	free(entry->tenant);
	free(entry->request_id);
	json_decref(entry->request_body);
	buffer_free(&entry->tokens);
	free(entry);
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
		entry_free(ENTRY_OF(each));
	free(sandboxes);
}

static void remove_ended(struct e2b_sandboxes *sandboxes)
{
	ASSERT_HELD(&sandboxes->lock);
	struct job_lifetime unused;
	LIST_EACH (each, &sandboxes->all)
		if (jobs_get_lifetime(sandboxes->jobs, &ENTRY_OF(each)->sandbox.job, &unused,
		                      NULL) < 0)
			entry_free(ENTRY_OF(each));
}

static struct e2b_sandbox_entry *find(struct e2b_sandboxes *sandboxes,
                                      const struct catalog_entry *job)
{
	LIST_EACH (each, &sandboxes->all)
		if (ENTRY_OF(each)->sandbox.job.volume == job->volume)
			return ENTRY_OF(each);
	return NULL;
}

/* Finds where a job belongs in the list, since two that are made at once may be added in either
 * order. */
static struct list *successor_of(struct e2b_sandboxes *sandboxes, const struct catalog_entry *job)
{
	LIST_EACH (each, &sandboxes->all)
		if (ENTRY_OF(each)->sandbox.job.volume > job->volume)
			return each;
	return &sandboxes->all;
}

int sandboxes_add(struct e2b_sandboxes *sandboxes, const char *tenant,
                  const struct e2b_sandbox *sandbox, const struct e2b_create_request *request,
                  struct error *err)
{
	struct e2b_sandbox_entry *entry = malloc(sizeof(*entry));
	if (!entry)
		return error_oom(err);
	*entry = (struct e2b_sandbox_entry){
		.sandbox = { sandbox->job, json_deep_copy(sandbox->static_info) },
		.tenant = strdup(tenant),
		.request_id = strdup(request->id ?: ""),
		.request_body = request->id ? json_deep_copy(request->body) : NULL
	};
	list_init(&entry->link);
	if (!entry->sandbox.static_info || !entry->tenant || !entry->request_id ||
	    (request->id && !entry->request_body)) {
		entry_free(entry);
		return error_oom(err);
	}
	HOLD(&sandboxes->lock);
	remove_ended(sandboxes);
	if (find(sandboxes, &sandbox->job))
		entry_free(entry);
	else
		list_push(successor_of(sandboxes, &sandbox->job), &entry->link);
	return 0;
}

int sandboxes_find_request(struct e2b_sandboxes *sandboxes, const char *tenant,
                           const struct e2b_create_request *request, struct catalog_entry *out_job,
                           struct error *err)
{
	if (!request->id || !*request->id)
		return 0;
	HOLD(&sandboxes->lock);
	remove_ended(sandboxes);
	LIST_EACH (each, &sandboxes->all) {
		const struct e2b_sandbox_entry *entry = ENTRY_OF(each);
		if (strcmp(entry->tenant, tenant) != 0 ||
		    strcmp(entry->request_id, request->id) != 0)
			continue;
		if (!json_equal(entry->request_body, request->body))
			return error_msg(err, EEXIST,
			                 "Idempotency-Key: has made a sandbox with other options, "
			                 "so use a new one");
		*out_job = entry->sandbox.job;
		return 1;
	}
	return 0;
}

json_t *sandboxes_static_info(struct e2b_sandboxes *sandboxes, const struct catalog_entry *job)
{
	HOLD(&sandboxes->lock);
	const struct e2b_sandbox_entry *entry = find(sandboxes, job);
	return entry ? json_deep_copy(entry->sandbox.static_info) : NULL;
}

void sandboxes_list(struct e2b_sandboxes *sandboxes, const char *tenant, struct buffer *out)
{
	HOLD(&sandboxes->lock);
	LIST_EACH (each, &sandboxes->all) {
		struct e2b_sandbox sandbox = ENTRY_OF(each)->sandbox;
		if (strcmp(ENTRY_OF(each)->tenant, tenant) != 0)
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

static int add_token(struct e2b_sandbox_entry *entry, const char *key_id,
                     struct e2b_token *out_token, struct error *err)
{
	if (BUFFER_COUNT(&entry->tokens, struct e2b_token) == SANDBOX_KEYS_MAX)
		return error_msg(err, EBUSY,
		                 "%d keys have connected to the sandbox, which is the limit: use "
		                 "one of those",
		                 SANDBOX_KEYS_MAX);
	char random[2 * TOKEN_RANDOM_BYTES + 1];
	text_random(random, sizeof(random));
	struct e2b_token token = { entry->sandbox.job };
	text_random(token.traffic, sizeof(token.traffic));
	(void)snprintf(token.key_id, sizeof(token.key_id), "%s", key_id);
	(void)snprintf(token.text, sizeof(token.text), "%s.%s", key_id, random);
	if (!buffer_append(&entry->tokens, &token, sizeof(token)))
		return error_oom(err);
	*out_token = token;
	return 0;
}

int sandboxes_issue_token(struct e2b_sandboxes *sandboxes, const struct catalog_entry *job,
                          const char *key_id, struct e2b_token *out_token, struct error *err)
{
	HOLD(&sandboxes->lock);
	struct e2b_sandbox_entry *entry = find(sandboxes, job);
	if (!entry)
		return error_msg(err, ESRCH, "the sandbox has ended");
	BUFFER_EACH (const struct e2b_token, token, &entry->tokens) {
		if (strcmp(token->key_id, key_id) == 0) {
			*out_token = *token;
			return 0;
		}
	}
	return add_token(entry, key_id, out_token, err);
}

void sandboxes_tokens(struct e2b_sandboxes *sandboxes, const char *id, struct buffer *out)
{
	HOLD(&sandboxes->lock);
	LIST_EACH (each, &sandboxes->all) {
		const struct e2b_sandbox_entry *entry = ENTRY_OF(each);
		if (!id || strcmp(entry->sandbox.job.token, id) == 0)
			buffer_append(out, buffer_text(&entry->tokens), entry->tokens.size);
	}
}
