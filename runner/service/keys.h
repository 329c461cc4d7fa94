/* keys.h - the keys with which a tenant reaches its jobs from outside the host.
 *
 * The store has only a key's SHA-256, which is enough since a key is 256 random bits.
 *
 * Locking: any thread may call, and calls may block.
 */
#pragma once

#include "fs/artifact/listing.h"
#include "fs/base/path.h"
#include "runner/service/jobs.h"

enum {
	KEY_ID_SIZE = sizeof("key_") + 12,
	KEY_SECRET_SIZE = sizeof("e2b_") + 64, /* the form that E2B's clients insist on */
};

struct api_key {
	char id[KEY_ID_SIZE]; /* not secret */
	char tenant[ID_MAX + 1];
	int64_t expires_at; /* by the wall clock; or NEVER */
	bool is_sign_in;
};

struct api_key_params {
	const char *tenant; /* created if it is new */
	int64_t lifetime;   /* 0 for ever */
	const char *note;   /* what the key is for; may be NULL */
	bool is_sign_in;    /* made for one browser, and ends when that browser signs out */
};

/* Creates a key durably. It makes room by deleting keys that expired or were revoked a month ago
 * or, if the store has as many keys as it may, all such keys; -EDQUOT if that doesn't help. */
MUST_CHECK int jobs_create_key(struct jobs *jobs, const struct api_key_params *params,
                               struct api_key *out_key, char out_secret[KEY_SECRET_SIZE],
                               struct error *err);

/* Looks up a key by its secret, cheaply enough for every request. An unusable key gives
 * -EKEYREJECTED, -EKEYEXPIRED or -EKEYREVOKED, with a text for whoever presented it. */
MUST_CHECK int jobs_check_key(struct jobs *jobs, const char *secret, struct api_key *out_key,
                              struct error *err);

/* As jobs_check_key(), for a caller who has proved in another way that the key is theirs. */
MUST_CHECK int jobs_check_key_id(struct jobs *jobs, const char *id, struct api_key *out_key,
                                 struct error *err);

/* Revokes a key durably. -ENOENT if there is no such key, usable or not. Ending the requests in
 * progress with the key is up to the front end. */
MUST_CHECK int jobs_revoke_key(struct jobs *jobs, const char *key_id, struct error *err);

/* Emits {key_id, tenant, note, created_at, expires_at, revoked_at, status}, oldest first. */
MUST_CHECK int jobs_list_keys(struct jobs *jobs, record_emitter *emit, void *context,
                              struct error *err);
