/* record.h - an artifact's names, and its record as users see it.
 *
 * An artifact's id is "art_", its job's nonce, and a hash of its path, 32 hex digits together. So
 * it lasts as long as the path does, whatever is renamed over it, with nothing to look up.
 */
#pragma once

#include <jansson.h>

#include "fs/store/tables/record_rows.h"

enum {
	JOB_NONCE_BYTES = 8
};

/* A format that takes a job's id and an artifact's id. */
#define ARTIFACT_URL "/v1/jobs/%s/artifacts/%s/content"

#define STATUS_PENDING "pending"
#define STATUS_AVAILABLE "available"
#define STATUS_INCOMPLETE "incomplete"
#define STATUS_REJECTED "rejected"

/* The part of an id that the path gives. */
uint64_t artifact_key(const char *path);

struct artifact_id {
	char text[sizeof("art_") + 32];
};

struct artifact_id artifact_id(const char *nonce, uint64_t key);

/* The key in an artifact's id. The result is arbitrary if `id` is malformed. */
uint64_t artifact_id_key(const char *id);

/* The last component of a path. */
const char *artifact_filename(const char *path);

/* Whether a path lies below a directory with one of the names. `names` is NULL-terminated, or
 * NULL. */
bool artifact_is_ignored(const char *const *names, const char *path);

/* Gives the record as JSON for the caller to free, or NULL for no memory. */
json_t *artifact_describe(const struct artifact_row *row);
