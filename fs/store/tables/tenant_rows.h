/* tenant_rows.h - tenants and their keys as jobs.db holds them. A tenant is never removed.
 *
 * What ends in _now is done at once and durably, even while commits are failing, and waits.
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

/* Gives NO_TENANT for a name that is new. */
MUST_CHECK int tenant_row_find(struct store *store, const char *name, int64_t *out_id,
                               struct error *err);

/* The same, but adds such a one. */
MUST_CHECK int tenant_row_add_now(struct store *store, const char *name, int64_t *out_id,
                                  struct error *err);

struct key_row {
	const char *id, *tenant;
	const char *note;                           /* may be NULL */
	int64_t created_at, expires_at, revoked_at; /* the last two may be 0 */
	bool is_sign_in;
};

/* What is forgotten to make room for a key: those that expired or were revoked before a time and,
 * if `most` are left, all that are of no use. */
struct key_purge {
	int64_t dead_before;
	int64_t most;
};

/* Adds its tenant too. -EDQUOT if there is no room. */
MUST_CHECK int key_row_add_now(struct store *store, const struct key_row *key,
                               const unsigned char hash[KEY_HASH_BYTES], struct key_purge room,
                               struct error *err);

/* Returns whether there is such a key. One that was revoked before keeps that time. */
MUST_CHECK int key_row_revoke_now(struct store *store, const char *id, int64_t time,
                                  struct error *err);

/* A negative result ends the walk, and is its result. */
typedef int key_visitor(void *context, const struct key_row *key, struct error *err);

/* The key with this hash if there is one, or with NULL all of them, oldest first. */
MUST_CHECK int key_rows_each(struct store *store, const unsigned char *hash, key_visitor *visit,
                             void *context, struct error *err);

/* The key with this id, if there is one. */
MUST_CHECK int key_row_visit(struct store *store, const char *id, key_visitor *visit, void *context,
                             struct error *err);
