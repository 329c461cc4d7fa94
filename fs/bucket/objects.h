/* objects.h - what the bucket holds, and under which keys. docs/bucket-design.md has the reasons.
 *
 *   packs/UNTIL-RANDOM        stored chunks end to end, or one job's index
 *   jobs/STAMP-UID.json       a notice, which makes a job visible
 *   jobs/STAMP-UID.removed    a tombstone
 *   condemned/UNTIL-RANDOM    says that this pack may be deleted at any moment
 *
 * Times are by the bucket's clock. No pack is condemned before its UNTIL, which is seconds in ten
 * digits. A STAMP has three more, which keep one host's posts of a second in order.
 */
#pragma once

#include "fs/store/content/object.h"
#include "fs/bucket/bucket.h"

enum {
	BUCKET_FORMAT = 2, /* of which format 1 is a subset */
	STAMPS_A_SECOND = 1000,
	NOTICE_PACKS_MAX = 1000000,
};

#define INDEX_BYTES_MAX (256 * MIB)
#define PACKS "packs/"
#define CONDEMNED "condemned/"

struct pack_name {
	char text[sizeof("0123456789-") + 24];
};

/* The same on every host, whatever the job is called there. */
struct uid {
	char text[32 + 1];
};

struct key {
	char text[64];
};

struct pack_name pack_name_new(int64_t until);
bool pack_name_parse(const char *text, struct pack_name *out_name);
int64_t pack_name_until(const struct pack_name *name);
int pack_name_compare(const void *one, const void *other); /* for qsort() */
struct key pack_key(const char *folder, const struct pack_name *name);

/* A backup of a job that was running ends it differently, and must not be taken for the same. */
struct uid uid_of_job(const char *token, int64_t finished_at);

/* A name in jobs/. */
struct post {
	int64_t stamp;
	struct uid uid;
	bool is_tombstone;
	int64_t written_at;
};

struct key post_key(const struct post *post);

/* A listing of jobs/. Start it zeroed. */
struct board {
	struct buffer posts;      /* of struct post, in the order of their keys */
	struct buffer tombstones; /* those again, by uid */
};

/* Lists the posts from the second `since` on. */
MUST_CHECK int board_read(struct bucket *bucket, int64_t since, struct board *out_board,
                          struct error *err);
void board_free(struct board *board);
bool board_has_notice(const struct board *board, const struct post *notice);
const struct post *board_tombstone(const struct board *board, const struct uid *uid); /* or NULL */

/* Start it zeroed. */
struct notice {
	struct buffer packs; /* of struct pack_name: all that the job needs, and last its index */
	uint64_t index_bytes;
	unsigned char index_sha256[SHA256_BYTES];
	int64_t retention; /* of the host that ran it; 0 for ever */
};

/* The job's name is only for people who look into the bucket. */
MUST_CHECK int notice_put(struct bucket *bucket, const struct post *post, const char *job_name,
                          const struct notice *notice, struct error *err);

/* -ENOENT if it is gone, and -EBADMSG if it isn't one that this version reads. */
MUST_CHECK int notice_get(struct bucket *bucket, const struct post *post, struct notice *out_notice,
                          struct error *err);
void notice_free(struct notice *notice);
