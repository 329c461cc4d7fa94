/* objects.h - what the bucket holds, and under which keys. docs/bucket-design.md has the reasons.
 *
 *   packs/UNTIL-RANDOM        stored chunks end to end, or one job's index
 *   jobs/STAMP-UID.json       a manifest, which makes a job visible
 *   jobs/STAMP-UID.removed    a tombstone
 *   condemned/UNTIL-RANDOM    says that this pack may be deleted at any moment
 *
 * Times are by the bucket's clock. No pack is condemned before its UNTIL, which is seconds in ten
 * digits. A STAMP has three more, which keep one host's keys of a second in order.
 */
#pragma once

#include "fs/bucket/bucket.h"
#include "fs/store/content/object.h"

enum {
	BUCKET_FORMAT = 2, /* of which format 1 is a subset */
	STAMPS_A_SECOND = 1000,
	JOB_MANIFEST_PACKS_MAX = 1000000,
};

#define INDEX_BYTES_MAX (256 * MIB)
#define PACKS "packs/"
#define CONDEMNED "condemned/"

struct pack_name {
	char text[sizeof("0123456789-") + 24];
};

/* A job's id in the bucket, which is the same on every host, whatever the job is called there. */
struct global_job_id {
	char text[32 + 1];
};

struct object_key {
	char text[64];
};

struct pack_name pack_name_new(int64_t until);
bool pack_name_parse(const char *text, struct pack_name *out_name);
int64_t pack_name_until(const struct pack_name *name);
int pack_name_compare(const void *one, const void *other); /* for qsort() */
struct object_key pack_key(const char *folder, const struct pack_name *name);

/* The id depends on `finished_at` because a backup of a running job ends that job differently, and
 * must not be taken for the same. */
struct global_job_id global_job_id_make(const char *token, int64_t finished_at);

/* The key of a manifest or a tombstone in jobs/. */
struct job_key {
	int64_t stamp;
	struct global_job_id uid;
	bool is_tombstone;
	int64_t written_at;
};

struct object_key job_key_format(const struct job_key *job_key);

/* A listing of jobs/. Start it zeroed. */
struct job_listing {
	struct buffer job_keys;   /* of struct job_key, in the order of their keys */
	struct buffer tombstones; /* the tombstones among them, sorted by uid */
};

/* Lists the keys that were stamped from the second `since` on. */
MUST_CHECK int job_listing_read(struct bucket *bucket, int64_t since,
                                struct job_listing *out_listing, struct error *err);
void job_listing_free(struct job_listing *listing);
bool job_listing_has_manifest(const struct job_listing *listing, const struct job_key *manifest);

/* Returns NULL if the job has none. */
const struct job_key *job_listing_find_tombstone(const struct job_listing *listing,
                                                 const struct global_job_id *uid);

/* A job's manifest. Start it zeroed. */
struct job_manifest {
	struct buffer packs; /* of struct pack_name: all that the job needs, and last its index */
	uint64_t index_bytes;
	unsigned char index_sha256[SHA256_BYTES];
	int64_t retention; /* of the host that ran it; 0 for ever */
};

/* The job's name is only for people who look into the bucket. */
MUST_CHECK int job_manifest_put(struct bucket *bucket, const struct job_key *job_key,
                                const char *job_name, const struct job_manifest *manifest,
                                struct error *err);

/* Fails with -ENOENT if the manifest is gone, and -EBADMSG if this version can't read it. */
MUST_CHECK int job_manifest_get(struct bucket *bucket, const struct job_key *job_key,
                                struct job_manifest *out_manifest, struct error *err);
void job_manifest_free(struct job_manifest *manifest);
