/* Listing a bucket, page by page. An object that a listing skipped could be collected while it is
 * in use, so whatever isn't a whole listing in order is a failure. */
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "fs/base/text.h"
#include "fs/bucket/bucket.h"

/* A page has 1,000 keys of at most 1 KiB, which escaping triples. */
#define PAGE_BYTES_MAX (8 * MIB)
enum {
	PAGES_MAX = 200000
};

#define RESULT "/ListBucketResult"

struct bucket_lister {
	bucket_visitor *visit;
	void *context;
	struct buffer folder, last; /* whole keys */

	struct buffer key, token;
	struct bucket_item item;
	bool has_end, is_truncated; /* of the page */
};

static void lister_free(struct bucket_lister *lister)
{
	buffer_free(&lister->folder);
	buffer_free(&lister->last);
	buffer_free(&lister->key);
	buffer_free(&lister->token);
}

static int set_text(struct buffer *buffer, const char *text, struct error *err)
{
	buffer_consume(buffer, buffer->size);
	return text && buffer_printf(buffer, "%s", text) ? 0 : error_oom(err);
}

static int parse_key(struct bucket_lister *lister, const char *escaped, struct error *err)
{
	char *key = curl_easy_unescape(NULL, escaped, 0, NULL);
	int rc = set_text(&lister->key, key, err);
	curl_free(key);
	return rc;
}

static int64_t parse_time(const char *text)
{
	struct tm parts = { 0 };
	return strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) ? timegm(&parts) : 0;
}

static int end_item(struct bucket_lister *lister, struct error *err)
{
	const char *key = buffer_text(&lister->key);
	struct bucket_item item = lister->item;
	lister->item = (struct bucket_item){ 0 };
	if (!text_starts(key, lister->folder.data) || item.written_at <= 0)
		return error_msg(err, EBADMSG, "it has listed '%.200s' wrongly", key);
	item.name = key + lister->folder.size;
	/* Skips a key that isn't ours. It may have been sorted by other bytes than it is spelled
	 * with here. */
	if (!*item.name || item.name[strspn(item.name, "0123456789abcdefghijklmnopqrstuvwxyz.-")])
		return 0;
	if (strcmp(key, buffer_text(&lister->last)) <= 0)
		return error_msg(err, EBADMSG, "it has listed '%.200s' out of order", key);
	return set_text(&lister->last, key, err) ?: lister->visit(lister->context, &item, err);
}

static int parse_element(void *context, const char *path, const char *text, struct error *err)
{
	struct bucket_lister *lister = context;
	if (strcmp(path, RESULT "/Contents/Key") == 0)
		return parse_key(lister, text, err);
	if (strcmp(path, RESULT "/Contents") == 0)
		return end_item(lister, err);
	if (strcmp(path, RESULT "/NextContinuationToken") == 0)
		return set_text(&lister->token, text, err);
	if (strcmp(path, RESULT "/Contents/Size") == 0)
		lister->item.bytes = strtoull(text, NULL, 10);
	if (strcmp(path, RESULT "/Contents/LastModified") == 0)
		lister->item.written_at = parse_time(text);
	if (strcmp(path, RESULT "/IsTruncated") == 0) {
		lister->is_truncated = strcmp(text, "true") == 0;
		lister->has_end = lister->is_truncated || strcmp(text, "false") == 0;
	}
	return 0;
}

static void add_parameter(struct buffer *query, const char *name, const char *value)
{
	char *escaped = curl_easy_escape(NULL, value, 0);
	query->failed |= !escaped;
	buffer_printf(query, "%s%s=%s", query->size > 0 ? "&" : "", name, escaped ?: "");
	curl_free(escaped);
}

/* Returns 1 if another page follows. */
static int read_page(struct bucket *bucket, struct bucket_lister *lister, struct error *err)
{
	AUTO_BUFFER struct buffer query = { 0 }, page = { 0 }, token = lister->token;
	lister->token = (struct buffer){ 0 };
	if (token.size > 0)
		add_parameter(&query, "continuation-token", token.data);
	add_parameter(&query, "encoding-type", "url");
	add_parameter(&query, "list-type", "2");
	add_parameter(&query, "prefix", lister->folder.data);
	if (token.size == 0 && lister->last.size > lister->folder.size)
		add_parameter(&query, "start-after", lister->last.data);
	if (query.failed)
		return error_oom(err);

	lister->has_end = false;
	int rc = bucket_query(bucket, query.data, PAGE_BYTES_MAX, &page, err);
	rc = rc ?: xml_read(&page, parse_element, lister, err);
	bool has_next_page =
		lister->token.size > 0 && strcmp(lister->token.data, buffer_text(&token)) != 0;
	if (rc == 0 && (!lister->has_end || (lister->is_truncated && !has_next_page)))
		return error_msg(err, EBADMSG, "its listing has no end");
	return rc ?: lister->is_truncated;
}

int bucket_list(struct bucket *bucket, const char *folder, const char *after, bucket_visitor *visit,
                void *context, struct error *err)
{
	CLEANUP(lister_free) struct bucket_lister lister = { visit, context };
	if (!buffer_printf(&lister.last, "%s%s", bucket_full_key(bucket, folder, &lister.folder),
	                   after) ||
	    lister.folder.failed)
		return error_oom(err);
	int rc = 1;
	for (int pages = 0; rc > 0 && pages < PAGES_MAX; pages++)
		rc = read_page(bucket, &lister, err);
	if (rc > 0)
		rc = error_msg(err, EBADMSG, "its listing has more than %d pages", PAGES_MAX);
	return rc == -EBADMSG ? error_wrap(err, -EHOSTUNREACH, "list the bucket") : rc;
}
