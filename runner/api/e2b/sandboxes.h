/* sandboxes.h - the running jobs that were used as sandboxes, and the tokens that open them.
 *
 * A sandbox has a token for each key that has asked for one, so that the token dies with its key.
 * Nothing here outlives the daemon, as no sandbox does. One that has ended may linger for a while.
 *
 * Ownership: sandboxes_new() hands you the set, or NULL for no memory, and sandboxes_free() ends
 *            it; NULL is fine. All that goes in or out is a copy.
 * Locking:   any thread may call, and none waits.
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/job/records/query.h"
#include "runner/service/keys.h"

enum {
	SANDBOX_KEYS_MAX = 64,
	TOKEN_RANDOM_BYTES = 32,
};

struct e2b_sandboxes;

struct e2b_sandbox {
	struct catalog_entry job;
	json_t *static_info; /* the fields of its info that never change */
};

struct e2b_token {
	struct catalog_entry job;
	char key_id[KEY_ID_SIZE];
	char text[KEY_ID_SIZE + 2 * TOKEN_RANDOM_BYTES + 1]; /* that id, a dot and random digits */
	char traffic[2 * TOKEN_RANDOM_BYTES + 1]; /* opens private ports, and nothing else */
};

/* The request that made a sandbox, which its client may repeat. */
struct e2b_create_request {
	const char *id; /* its Idempotency-Key; NULL or empty for none */
	const json_t *body;
};

struct e2b_sandboxes *sandboxes_new(struct jobs *jobs);
void sandboxes_free(struct e2b_sandboxes *sandboxes);

MUST_CHECK int sandboxes_add(struct e2b_sandboxes *sandboxes, const char *tenant,
                             const struct e2b_sandbox *sandbox,
                             const struct e2b_create_request *request, struct error *err);

/* 1 if a request with that id has made one, and else 0. -EEXIST if it had another body. */
MUST_CHECK int sandboxes_find_request(struct e2b_sandboxes *sandboxes, const char *tenant,
                                      const struct e2b_create_request *request,
                                      struct catalog_entry *out_job, struct error *err);

/* NULL if it is none of them. */
json_t *sandboxes_static_info(struct e2b_sandboxes *sandboxes, const struct catalog_entry *job);

/* Appends a struct e2b_sandbox for each of a tenant's, oldest first. */
void sandboxes_list(struct e2b_sandboxes *sandboxes, const char *tenant, struct buffer *out);
void sandboxes_free_list(struct buffer *list);

/* The same one each time. -ESRCH if it is none of them. */
MUST_CHECK int sandboxes_issue_token(struct e2b_sandboxes *sandboxes,
                                     const struct catalog_entry *job, const char *key_id,
                                     struct e2b_token *out_token, struct error *err);

/* Appends a struct e2b_token for each of the sandbox with that id, or for NULL of all of them. */
void sandboxes_tokens(struct e2b_sandboxes *sandboxes, const char *id, struct buffer *out);
