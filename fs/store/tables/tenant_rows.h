/* tenant_rows.h - tenants and their keys as jobs.db holds them. A tenant is never removed.
 *
 * A function whose name ends in _now writes at once and durably, even while commits are failing.
 * It waits.
 *
 * Ownership: rows and their strings are borrowed for the call, both ways.
 * Locking:   any thread may call. A visitor holds a snapshot open, so it mustn't wait.
 */
#pragma once

#include "fs/store/store.h"

enum {
	NO_TENANT = -1, /* an id that nothing belongs to */
	KEY_HASH_BYTES = 32,
};

/* Gives the id of the tenant with this name, or NO_TENANT. */
MUST_CHECK int tenant_row_find(struct store *store, const char *name, int64_t *out_id,
                               struct error *err);

/* As tenant_row_find(), but adds the tenant if there is none. */
MUST_CHECK int tenant_row_add_now(struct store *store, const char *name, int64_t *out_id,
                                  struct error *err);

struct key_row {
	const char *id, *tenant;
	const char *note;                           /* may be NULL */
	int64_t created_at, expires_at, revoked_at; /* the last two may be 0 */
	bool is_sign_in;
};

/* Which keys are deleted to make room for a new one: those that expired or were revoked before
 * `dead_before` and then, if `most` keys are still left, all that are expired or revoked. */
struct key_purge {
	int64_t dead_before;
	int64_t most;
};

/* Adds a key, and its tenant if that is new. -EDQUOT if the store still has `purge.most` keys. */
MUST_CHECK int key_row_add_now(struct store *store, const struct key_row *key,
                               const unsigned char hash[KEY_HASH_BYTES], struct key_purge purge,
                               struct error *err);

/* Revokes a key, and returns whether it exists. A key that was revoked before keeps the earlier
 * time. */
MUST_CHECK int key_row_revoke_now(struct store *store, const char *id, int64_t time,
                                  struct error *err);

/* A negative result ends the walk, and is its result. */
typedef int key_visitor(void *context, const struct key_row *key, struct error *err);

/* Visits the key with this hash if there is one or, if `hash` is NULL, all keys, oldest first. */
MUST_CHECK int key_rows_each(struct store *store, const unsigned char *hash, key_visitor *visit,
                             void *context, struct error *err);

/* Visits the key with this id, if there is one. */
MUST_CHECK int key_row_visit(struct store *store, const char *id, key_visitor *visit, void *context,
                             struct error *err);
