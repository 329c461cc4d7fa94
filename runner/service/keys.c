/* keys.c - creating, checking, revoking and listing API keys. */
#include "runner/service/keys.h"

#include <openssl/sha.h>
#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/store/tables/tenant_rows.h"
#include "runner/job/context.h"

enum {
	KEYS_MAX = 10000,
	NOTE_MAX = 256,
};

/* For this long, a caller who presents an expired or revoked key is told which it is. */
#define DEAD_KEY_RETENTION (SECOND * 60 * 60 * 24 * 30)

/* Fills `text` with the prefix and then random hex digits. */
static void generate_random(char *text, size_t size, const char *prefix)
{
	size_t at = (size_t)(stpcpy(text, prefix) - text);
	text_random(text + at, size - at);
}

static int hash_secret(const char *secret, unsigned char out_hash[KEY_HASH_BYTES],
                       struct error *err)
{
	return SHA256((const unsigned char *)secret, strlen(secret), out_hash) ? 0 : error_oom(err);
}

static struct api_key key_of(const struct key_row *row)
{
	struct api_key key = { .expires_at = row->expires_at ?: NEVER,
		               .is_sign_in = row->is_sign_in };
	(void)snprintf(key.id, sizeof(key.id), "%s", row->id);
	(void)snprintf(key.tenant, sizeof(key.tenant), "%s", row->tenant);
	return key;
}

static int check_params(const struct api_key_params *params, struct error *err)
{
	if (params->note && strlen(params->note) > NOTE_MAX)
		return error_msg(err, E2BIG, "a key's note may have %d bytes", NOTE_MAX);
	if (params->lifetime < 0 || params->lifetime > NEVER / 2)
		return error_msg(err, ERANGE, "a key can't last for that long");
	return id_check("tenant name", params->tenant, err);
}

int jobs_create_key(struct jobs *jobs, const struct api_key_params *params, struct api_key *out_key,
                    char out_secret[KEY_SECRET_SIZE], struct error *err)
{
	char id[KEY_ID_SIZE], secret[KEY_SECRET_SIZE];
	unsigned char hash[KEY_HASH_BYTES];
	generate_random(id, sizeof(id), "key_");
	generate_random(secret, sizeof(secret), "e2b_");
	int rc = check_params(params, err) ?: hash_secret(secret, hash, err);
	if (rc < 0)
		return rc;

	AUTO_BUFFER struct buffer note = { 0 };
	int64_t now = clock_wall();
	struct key_row row = {
		.id = id,
		.tenant = params->tenant,
		.note = params->note ? text_as_utf8(&note, params->note) : NULL,
		.is_sign_in = params->is_sign_in,
		.created_at = now,
		.expires_at = params->lifetime ? now + params->lifetime : 0,
	};
	struct key_purge purge = { now - DEAD_KEY_RETENTION, KEYS_MAX };
	rc = note.failed ? error_oom(err) : key_row_add_now(jobs->store, &row, hash, purge, err);
	if (rc < 0)
		return rc;
	*out_key = key_of(&row);
	memcpy(out_secret, secret, sizeof(secret));
	return 0;
}

static bool has_expired(const struct key_row *row)
{
	return row->expires_at && row->expires_at <= clock_wall();
}

static int accept_key(void *out_key, const struct key_row *row, struct error *err)
{
	if (row->revoked_at)
		return error_msg(err, EKEYREVOKED, "the key was revoked");
	if (has_expired(row))
		return error_msg(err, EKEYEXPIRED, "the key expired at %s",
		                 time_format(row->expires_at).text);
	*(struct api_key *)out_key = key_of(row);
	return 0;
}

static int return_key_if_found(const struct api_key *found, struct api_key *out_key,
                               struct error *err)
{
	if (!*found->id)
		return error_msg(err, EKEYREJECTED, "the key is not known here");
	*out_key = *found;
	return 0;
}

/* The time that the search takes reveals only hashes, from which nobody can derive a key. */
int jobs_check_key(struct jobs *jobs, const char *secret, struct api_key *out_key,
                   struct error *err)
{
	unsigned char hash[KEY_HASH_BYTES];
	struct api_key key = { 0 };
	int rc = hash_secret(secret, hash, err)
	                 ?: key_rows_each(jobs->store, hash, accept_key, &key, err);
	return rc ?: return_key_if_found(&key, out_key, err);
}

int jobs_check_key_id(struct jobs *jobs, const char *id, struct api_key *out_key, struct error *err)
{
	struct api_key key = { 0 };
	return key_row_visit(jobs->store, id, accept_key, &key, err)
	               ?: return_key_if_found(&key, out_key, err);
}

/* An unknown id may be the secret key itself, so the error doesn't quote it. */
int jobs_revoke_key(struct jobs *jobs, const char *key_id, struct error *err)
{
	int rc = key_row_revoke_now(jobs->store, key_id, clock_wall(), err);
	if (rc == 0)
		return error_msg(err, ENOENT, "no key has that id: `jobfs key ls` lists them");
	return MIN(rc, 0);
}

static json_t *time_or_null(int64_t time)
{
	return time ? json_string(time_format(time).text) : json_null();
}

static const char *key_status(const struct key_row *row)
{
	if (row->revoked_at)
		return "revoked";
	return has_expired(row) ? "expired" : "active";
}

static int describe_key(void *records, const struct key_row *row, struct error *err)
{
	json_t *record = json_pack("{s:s, s:s, s:s?, s:o, s:o, s:o, s:s}", "key_id", row->id,
	                           "tenant", row->tenant, "note", row->note, "created_at",
	                           time_or_null(row->created_at), "expires_at",
	                           time_or_null(row->expires_at), "revoked_at",
	                           time_or_null(row->revoked_at), "status", key_status(row));
	return json_array_append_new(records, record) < 0 ? error_oom(err) : 0;
}

/* The records are gathered first, since `emit` may wait. */
int jobs_list_keys(struct jobs *jobs, record_emitter *emit, void *context, struct error *err)
{
	AUTO_JSON json_t *records = json_array();
	int rc = key_rows_each(jobs->store, NULL, describe_key, records, err);
	for (size_t i = 0; rc == 0 && i < json_array_size(records); i++)
		rc = emit(context, json_array_get(records, i), err);
	return rc;
}
