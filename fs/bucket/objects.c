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
#define NOTICE_END ".json"
#define TOMBSTONE_END ".removed"
#define NOTICE_BYTES_MAX (NOTICE_PACKS_MAX * (sizeof(struct pack_name) + 3) + KIB)
/* 56 bytes of memory each. */
#define POSTS_MAX 50000000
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

/* What follows so many digits, a hyphen and so many hex digits, or NULL. */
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
	const char *end =
		text ? after_name(text, UNTIL_DIGITS, sizeof(out_name->text) - UNTIL_DIGITS - 2)
		     : NULL;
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

struct key pack_key(const char *folder, const struct pack_name *name)
{
	struct key key;
	(void)snprintf(key.text, sizeof(key.text), "%s%s", folder, name->text);
	return key;
}

/* Not the token itself, which is a secret, since keys appear in logs. */
struct uid uid_of_job(const char *token, int64_t finished_at)
{
	char text[96];
	(void)snprintf(text, sizeof(text), "%.64s %" PRId64, token, finished_at);
	unsigned char hash[SHA256_BYTES];
	struct uid uid;
	SHA256((const unsigned char *)text, strlen(text), hash);
	for (size_t i = 0; i < sizeof(uid.text) / 2; i++)
		(void)snprintf(uid.text + 2 * i, 3, "%02x", hash[i]);
	return uid;
}

struct key post_key(const struct post *post)
{
	struct key key;
	(void)snprintf(key.text, sizeof(key.text), JOBS STAMP "-%s%s", as_stamp(post->stamp),
	               post->uid.text, post->is_tombstone ? TOMBSTONE_END : NOTICE_END);
	return key;
}

static int add_post(void *context, const struct bucket_item *item, struct error *err)
{
	struct board *board = context;
	struct post post = { .written_at = item->written_at };
	const char *end = after_name(item->name, STAMP_DIGITS, sizeof(post.uid.text) - 1);
	post.is_tombstone = end && strcmp(end, TOMBSTONE_END) == 0;
	if (!end || (!post.is_tombstone && strcmp(end, NOTICE_END) != 0))
		return 0;
	if (BUFFER_COUNT(&board->posts, struct post) == POSTS_MAX)
		return error_say(err, EBADMSG, "it has more than %d jobs", POSTS_MAX);
	post.stamp = strtoll(item->name, NULL, 10);
	memcpy(post.uid.text, item->name + STAMP_DIGITS + 1, sizeof(post.uid.text) - 1);
	bool added = buffer_append(&board->posts, &post, sizeof(post)) &&
	             (!post.is_tombstone || buffer_append(&board->tombstones, &post, sizeof(post)));
	return added ? 0 : error_oom(err);
}

static int compare_uids(const void *one, const void *other)
{
	return strcmp(((const struct post *)one)->uid.text, ((const struct post *)other)->uid.text);
}

static int compare_keys(const void *one, const void *other)
{
	const struct post *a = one, *b = other;
	return (a->stamp > b->stamp) - (a->stamp < b->stamp) ?: compare_uids(a, b) ?: a->is_tombstone - b->is_tombstone;
}

int board_read(struct bucket *bucket, int64_t since, struct board *out_board, struct error *err)
{
	char after[24] = "";
	if (since > 0)
		(void)snprintf(after, sizeof(after), STAMP, as_stamp(since * STAMPS_A_SECOND));
	int rc = bucket_list(bucket, JOBS, after, add_post, out_board, err);
	BUFFER_SORT(&out_board->tombstones, struct post, compare_uids);
	return rc;
}

void board_free(struct board *board)
{
	buffer_free(&board->posts);
	buffer_free(&board->tombstones);
}

bool board_has_notice(const struct board *board, const struct post *notice)
{
	return BUFFER_FIND(&board->posts, struct post, notice, compare_keys);
}

const struct post *board_tombstone(const struct board *board, const struct uid *uid)
{
	return BUFFER_FIND(&board->tombstones, struct post, &(struct post){ .uid = *uid },
	                   compare_uids);
}

int notice_put(struct bucket *bucket, const struct post *post, const char *job_name,
               const struct notice *notice, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 }, hex = { 0 };
	if (BUFFER_COUNT(&notice->packs, struct pack_name) > NOTICE_PACKS_MAX)
		return error_say(err, E2BIG, "its content is in more than %d packs",
		                 NOTICE_PACKS_MAX);
	buffer_printf(&text,
	              "{\"format\":%d,\"job_id\":\"%s\",\"retention_ms\":%" PRId64
	              ",\"index_bytes\":%" PRIu64 ",\"index_sha256\":\"%s\",\"packs\":[",
	              BUCKET_FORMAT, job_name, (notice->retention + MILLISECOND - 1) / MILLISECOND,
	              notice->index_bytes, text_hex(&hex, notice->index_sha256, SHA256_BYTES));
	BUFFER_EACH (struct pack_name, pack, &notice->packs)
		buffer_printf(&text, "%s\"%s\"", (char *)pack == notice->packs.data ? "" : ",",
		              pack->text);
	if (!buffer_printf(&text, "]}\n") || hex.failed)
		return error_oom(err);
	return bucket_put(bucket, post_key(post).text, text.data, text.size, err);
}

static bool take_notice(json_t *json, struct notice *notice)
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
	notice->retention = retention * MILLISECOND;
	notice->index_bytes = (uint64_t)bytes;
	memcpy(notice->index_sha256, hash.data, SHA256_BYTES);
	for (size_t i = 0; i < json_array_size(packs); i++) {
		struct pack_name pack;
		if (!pack_name_parse(json_string_value(json_array_get(packs, i)), &pack))
			return false;
		buffer_append(&notice->packs, &pack, sizeof(pack));
	}
	return json_array_size(packs) > 0;
}

int notice_get(struct bucket *bucket, const struct post *post, struct notice *out_notice,
               struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	struct key key = post_key(post);
	int rc = bucket_get(bucket, key.text, NOTICE_BYTES_MAX, &text, err);
	if (rc < 0)
		return rc;
	AUTO_JSON json_t *json = json_loadb(buffer_text(&text), text.size, 0, NULL);
	json_int_t format = integer_at(json, "format");
	if (format > BUCKET_FORMAT)
		return error_say(err, EBADMSG,
		                 "the bucket's '%s' is from a newer jobfs: upgrade this one",
		                 key.text);
	if (format < 1 || !take_notice(json, out_notice))
		return error_say(err, EBADMSG, "the bucket's '%s' is malformed", key.text);
	return out_notice->packs.failed ? error_oom(err) : 0;
}

void notice_free(struct notice *notice)
{
	buffer_free(&notice->packs);
}
