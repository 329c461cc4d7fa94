#include "fs/bucket/objects.h"

#include <inttypes.h>
#include <openssl/sha.h>

#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"

#define JOBS "jobs/"
#define UNTIL "%010" PRId64
#define STAMP "%013" PRId64
#define JOB_MANIFEST_END ".json"
#define TOMBSTONE_END ".removed"
#define JOB_MANIFEST_BYTES_MAX (JOB_MANIFEST_PACKS_MAX * (sizeof(struct pack_name) + 3) + KIB)
/* Each key of a listing takes 56 bytes of memory. */
#define JOB_KEYS_MAX 50000000
#define UNTIL_MAX 9999999999
#define STAMP_MAX 9999999999999

enum {
	UNTIL_DIGITS = 10,
	STAMP_DIGITS = 13,
};

static int64_t as_stamp(int64_t time)
{
	return MIN(MAX(time, 0), STAMP_MAX);
}

/* Returns what follows `digits` digits, a hyphen and `hex_digits` hex digits, or NULL if the text
 * doesn't start so. */
static const char *after_name(const char *text, size_t digits, size_t hex_digits)
{
	bool fits = strspn(text, "0123456789") == digits && text[digits] == '-' &&
	            strspn(text + digits + 1, "0123456789abcdef") == hex_digits;
	return fits ? text + digits + 1 + hex_digits : NULL;
}

struct pack_name pack_name_new(int64_t until)
{
	struct pack_name name;
	(void)snprintf(name.text, sizeof(name.text), UNTIL "-", MIN(MAX(until, 0), UNTIL_MAX));
	text_random(name.text + UNTIL_DIGITS + 1, sizeof(name.text) - UNTIL_DIGITS - 1);
	return name;
}

bool pack_name_parse(const char *text, struct pack_name *out_name)
{
	if (!text)
		return false;
	const char *end = after_name(text, UNTIL_DIGITS, sizeof(out_name->text) - UNTIL_DIGITS - 2);
	if (!end || *end)
		return false;
	memcpy(out_name->text, text, sizeof(out_name->text));
	return true;
}

int64_t pack_name_until(const struct pack_name *name)
{
	return strtoll(name->text, NULL, 10);
}

int pack_name_compare(const void *one, const void *other)
{
	return strcmp(one, other);
}

struct object_key pack_key(const char *folder, const struct pack_name *name)
{
	struct object_key key;
	(void)snprintf(key.text, sizeof(key.text), "%s%s", folder, name->text);
	return key;
}

/* The id is a hash, since the token is a secret and keys appear in logs. */
struct global_job_id global_job_id_make(const char *token, int64_t finished_at)
{
	char text[96];
	(void)snprintf(text, sizeof(text), "%.64s %" PRId64, token, finished_at);
	unsigned char hash[SHA256_BYTES];
	struct global_job_id uid;
	SHA256((const unsigned char *)text, strlen(text), hash);
	for (size_t i = 0; i < sizeof(uid.text) / 2; i++)
		(void)snprintf(uid.text + 2 * i, 3, "%02x", hash[i]);
	return uid;
}

struct object_key job_key_format(const struct job_key *job_key)
{
	struct object_key key;
	(void)snprintf(key.text, sizeof(key.text), JOBS STAMP "-%s%s", as_stamp(job_key->stamp),
	               job_key->uid.text, job_key->is_tombstone ? TOMBSTONE_END : JOB_MANIFEST_END);
	return key;
}

static int add_job_key(void *context, const struct bucket_item *item, struct error *err)
{
	struct job_listing *listing = context;
	struct job_key job_key = { .written_at = item->written_at };
	const char *end = after_name(item->name, STAMP_DIGITS, sizeof(job_key.uid.text) - 1);
	job_key.is_tombstone = end && strcmp(end, TOMBSTONE_END) == 0;
	if (!end || (!job_key.is_tombstone && strcmp(end, JOB_MANIFEST_END) != 0))
		return 0;
	if (BUFFER_COUNT(&listing->job_keys, struct job_key) == JOB_KEYS_MAX)
		return error_msg(err, EBADMSG, "it has more than %d jobs", JOB_KEYS_MAX);
	job_key.stamp = strtoll(item->name, NULL, 10);
	memcpy(job_key.uid.text, item->name + STAMP_DIGITS + 1, sizeof(job_key.uid.text) - 1);
	bool added = buffer_append(&listing->job_keys, &job_key, sizeof(job_key)) &&
	             (!job_key.is_tombstone ||
	              buffer_append(&listing->tombstones, &job_key, sizeof(job_key)));
	return added ? 0 : error_oom(err);
}

static int compare_uids(const void *one, const void *other)
{
	return strcmp(((const struct job_key *)one)->uid.text,
	              ((const struct job_key *)other)->uid.text);
}

static int compare_keys(const void *one, const void *other)
{
	const struct job_key *a = one, *b = other;
	if (a->stamp != b->stamp)
		return a->stamp < b->stamp ? -1 : 1;
	return compare_uids(a, b) ?: a->is_tombstone - b->is_tombstone;
}

int job_listing_read(struct bucket *bucket, int64_t since, struct job_listing *out_listing,
                     struct error *err)
{
	char after[24] = "";
	if (since > 0)
		(void)snprintf(after, sizeof(after), STAMP, as_stamp(since * STAMPS_A_SECOND));
	int rc = bucket_list(bucket, JOBS, after, add_job_key, out_listing, err);
	BUFFER_SORT(&out_listing->tombstones, struct job_key, compare_uids);
	return rc;
}

void job_listing_free(struct job_listing *listing)
{
	buffer_free(&listing->job_keys);
	buffer_free(&listing->tombstones);
}

bool job_listing_has_manifest(const struct job_listing *listing, const struct job_key *manifest)
{
	return BUFFER_FIND(&listing->job_keys, struct job_key, manifest, compare_keys);
}

const struct job_key *job_listing_find_tombstone(const struct job_listing *listing,
                                                 const struct global_job_id *uid)
{
	return BUFFER_FIND(&listing->tombstones, struct job_key, &(struct job_key){ .uid = *uid },
	                   compare_uids);
}

int job_manifest_put(struct bucket *bucket, const struct job_key *job_key, const char *job_name,
                     const struct job_manifest *manifest, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 }, hex = { 0 };
	if (BUFFER_COUNT(&manifest->packs, struct pack_name) > JOB_MANIFEST_PACKS_MAX)
		return error_msg(err, E2BIG, "its content is in more than %d packs",
		                 JOB_MANIFEST_PACKS_MAX);
	buffer_printf(&text,
	              "{\"format\":%d,\"job_id\":\"%s\",\"retention_ms\":%" PRId64
	              ",\"index_bytes\":%" PRIu64 ",\"index_sha256\":\"%s\",\"packs\":[",
	              BUCKET_FORMAT, job_name,
	              (manifest->retention + MILLISECOND - 1) / MILLISECOND, manifest->index_bytes,
	              text_hex(&hex, manifest->index_sha256, SHA256_BYTES));
	BUFFER_EACH (struct pack_name, pack, &manifest->packs)
		buffer_printf(&text, "%s\"%s\"", (char *)pack == manifest->packs.data ? "" : ",",
		              pack->text);
	if (!buffer_printf(&text, "]}\n") || hex.failed)
		return error_oom(err);
	return bucket_put(bucket, job_key_format(job_key).text, text.data, text.size, err);
}

static bool parse_manifest(json_t *json, struct job_manifest *manifest)
{
	AUTO_BUFFER struct buffer hash = { 0 };
	json_int_t retention = 0, bytes = 0;
	const char *hex = NULL;
	json_t *packs = NULL;
	if (json_unpack(json, "{s:I, s:I, s:s, s:o}", "retention_ms", &retention, "index_bytes",
	                &bytes, "index_sha256", &hex, "packs", &packs) < 0 ||
	    retention < 0 || retention > INT64_MAX / 2 / MILLISECOND || bytes <= 0 ||
	    bytes > (json_int_t)INDEX_BYTES_MAX || !text_unhex(&hash, hex) ||
	    hash.size != SHA256_BYTES)
		return false;
	manifest->retention = retention * MILLISECOND;
	manifest->index_bytes = (uint64_t)bytes;
	memcpy(manifest->index_sha256, hash.data, SHA256_BYTES);
	for (size_t i = 0; i < json_array_size(packs); i++) {
		struct pack_name pack;
		if (!pack_name_parse(json_string_value(json_array_get(packs, i)), &pack))
			return false;
		buffer_append(&manifest->packs, &pack, sizeof(pack));
	}
	return json_array_size(packs) > 0;
}

int job_manifest_get(struct bucket *bucket, const struct job_key *job_key,
                     struct job_manifest *out_manifest, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	struct object_key key = job_key_format(job_key);
	int rc = bucket_get(bucket, key.text, JOB_MANIFEST_BYTES_MAX, &text, err);
	if (rc < 0)
		return rc;
	AUTO_JSON json_t *json = json_loadb(buffer_text(&text), text.size, 0, NULL);
	json_int_t format = json_get_integer(json, "format");
	if (format > BUCKET_FORMAT)
		return error_msg(err, EBADMSG,
		                 "the bucket's '%s' is from a newer jobfs: upgrade this one",
		                 key.text);
	if (format < 1 || !parse_manifest(json, out_manifest))
		return error_msg(err, EBADMSG, "the bucket's '%s' is malformed", key.text);
	return out_manifest->packs.failed ? error_oom(err) : 0;
}

void job_manifest_free(struct job_manifest *manifest)
{
	buffer_free(&manifest->packs);
}
