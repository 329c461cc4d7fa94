/* sandboxes.h - the running jobs that are used as sandboxes, and their access tokens.
 *
 * A sandbox has a token for each key that has asked for one, so that revoking the key revokes the
 * token. Nothing here outlives the daemon, as no sandbox does. A sandbox that has ended may stay in
 * the set for a while.
 *
 * Ownership: sandboxes_new() hands you the set, or NULL for no memory, and sandboxes_free() ends
 *            it; NULL is fine. All that goes in or out is a copy.
 * Locking:   any thread may call, and no call waits.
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
	json_t *static_info; /* The fields of the sandbox's info that never change. */
};

struct e2b_token {
	struct catalog_entry job;
	char key_id[KEY_ID_SIZE];
	/* The access token: the key's id, a dot and random digits. */
	char text[KEY_ID_SIZE + 2 * TOKEN_RANDOM_BYTES + 1];
	/* The traffic token, which opens private ports and nothing else. */
	char traffic[2 * TOKEN_RANDOM_BYTES + 1];
};

/* The request that made a sandbox, which its client may repeat. */
struct e2b_create_request {
	const char *id; /* The Idempotency-Key; NULL or empty for none. */
	const json_t *body;
};

struct e2b_sandboxes *sandboxes_new(struct jobs *jobs);
void sandboxes_free(struct e2b_sandboxes *sandboxes);

MUST_CHECK int sandboxes_add(struct e2b_sandboxes *sandboxes, const char *tenant,
                             const struct e2b_sandbox *sandbox,
                             const struct e2b_create_request *request, struct error *err);

/* Returns 1 if a request with this id has made a sandbox, or else 0. Fails with -EEXIST if that
 * request had another body. */
MUST_CHECK int sandboxes_find_request(struct e2b_sandboxes *sandboxes, const char *tenant,
                                      const struct e2b_create_request *request,
                                      struct catalog_entry *out_job, struct error *err);

/* Returns NULL if the job isn't in the set. */
json_t *sandboxes_static_info(struct e2b_sandboxes *sandboxes, const struct catalog_entry *job);

/* Appends a struct e2b_sandbox for each of a tenant's sandboxes, oldest first. */
void sandboxes_list(struct e2b_sandboxes *sandboxes, const char *tenant, struct buffer *out);
void sandboxes_free_list(struct buffer *list);

/* Gives the key's token for the sandbox, which is the same each time. Fails with -ESRCH if the job
 * isn't in the set. */
MUST_CHECK int sandboxes_issue_token(struct e2b_sandboxes *sandboxes,
                                     const struct catalog_entry *job, const char *key_id,
                                     struct e2b_token *out_token, struct error *err);

/* Appends a struct e2b_token for each token of the sandbox with this id, or of all sandboxes for
 * NULL. */
void sandboxes_tokens(struct e2b_sandboxes *sandboxes, const char *id, struct buffer *out);
