#include "fs/bucket/bucket.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/env.h"
#include "fs/base/lock.h"
#include "fs/base/text.h"

#define ERROR_BYTES_MAX (64 * KIB)
#define FIRST_PAUSE (100 * MILLISECOND)
enum {
	TRIES = 3,
	CONNECT_SECONDS = 5,
	STALL_SECONDS = 30,
	IDLE_CONNECTIONS = 16,
};

struct bucket {
	const struct bucket_address *address;
	const char *key_id, *secret, *token; /* each may be NULL */
	char *signing;
	_Atomic bool is_interrupted;
	_Atomic int64_t clock_offset; /* from our steady clock to the server's */

	MUTEX(RANK_BUCKET) lock; /* for the last two */
	CURL *idle[IDLE_CONNECTIONS];
	size_t idle_count;
};

struct request {
	const char *method, *key, *query;
	const void *bytes; /* of a PUT */
	size_t size;       /* of those, or the most that the answer may have */
	const char *range;
	int64_t deadline;
};

struct answer {
	struct bucket *bucket;
	CURL *curl;
	size_t limit;
	long status;
	struct buffer body;
	char code[64], message[256]; /* S3's, of an error */
};

int bucket_open(const struct bucket_address *address, struct bucket **out_bucket, struct error *err)
{
	const char *region = address->region ?: env_value("AWS_REGION") ?: env_value("AWS_DEFAULT_REGION") ?: "us-east-1";
	AUTO_FREE struct bucket *bucket = calloc(1, sizeof(*bucket));
	if (!bucket || asprintf(&bucket->signing, "aws:amz:%s:s3", region) < 0)
		return error_oom(err);
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
		free(bucket->signing);
		return error_msg(err, EIO, "libcurl didn't start");
	}
	bucket->address = address;
	bucket->key_id = env_value("AWS_ACCESS_KEY_ID");
	bucket->secret = env_value("AWS_SECRET_ACCESS_KEY");
	bucket->token = env_value("AWS_SESSION_TOKEN");
	bucket->clock_offset = clock_wall() - clock_steady();
	*out_bucket = TAKE(bucket);
	return 0;
}

void bucket_close(struct bucket *bucket)
{
	if (!bucket)
		return;
	while (bucket->idle_count > 0)
		curl_easy_cleanup(bucket->idle[--bucket->idle_count]);
	curl_global_cleanup();
	free(bucket->signing);
	free(bucket);
}

void bucket_interrupt(struct bucket *bucket)
{
	bucket->is_interrupted = true;
}

int bucket_check_cancelled(struct bucket *bucket, struct error *err)
{
	return bucket->is_interrupted ? error_msg(err, ECANCELED, "the daemon is stopping") : 0;
}

int64_t bucket_time(struct bucket *bucket)
{
	return (clock_steady() + bucket->clock_offset) / SECOND;
}

const char *bucket_full_key(const struct bucket *bucket, const char *key, struct buffer *out)
{
	const char *prefix = bucket->address->prefix;
	buffer_printf(out, "%s%s%s", prefix ?: "", prefix ? "/" : "", key);
	return buffer_text(out);
}

static CURL *borrow_connection(struct bucket *bucket)
{
	HOLD(&bucket->lock);
	return bucket->idle_count > 0 ? bucket->idle[--bucket->idle_count] : curl_easy_init();
}

static void answer_free(struct answer *answer)
{
	struct bucket *bucket = answer->bucket;
	buffer_free(&answer->body);
	if (!answer->curl)
		return;
	curl_easy_reset(answer->curl);
	HOLD(&bucket->lock);
	if (bucket->idle_count < IDLE_CONNECTIONS)
		bucket->idle[bucket->idle_count++] = answer->curl;
	else
		curl_easy_cleanup(answer->curl);
}

static size_t on_body(const char *bytes, size_t one, size_t size, void *argument)
{
	struct answer *answer = argument;
	curl_easy_getinfo(answer->curl, CURLINFO_RESPONSE_CODE, &answer->status);
	size_t limit = answer->status / 100 == 2 ? answer->limit : ERROR_BYTES_MAX;
	return answer->body.size + size <= limit && buffer_append(&answer->body, bytes, size) ? size
	                                                                                      : 0;
}

static int on_progress(void *bucket, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
	return ((struct bucket *)bucket)->is_interrupted;
}

static void free_headers(struct curl_slist **headers)
{
	curl_slist_free_all(*headers);
}

static bool add_header(struct curl_slist **headers, const char *name, const char *value)
{
	AUTO_BUFFER struct buffer line = { 0 };
	struct curl_slist *longer = buffer_printf(&line, "%s: %s", name, value)
	                                    ? curl_slist_append(*headers, line.data)
	                                    : NULL;
	*headers = longer ?: *headers;
	return longer;
}

static bool make_headers(const struct bucket *bucket, const struct request *request,
                         struct curl_slist **headers)
{
	unsigned char hash[SHA256_DIGEST_LENGTH];
	AUTO_BUFFER struct buffer hex = { 0 };
	SHA256(request->bytes ?: "", request->bytes ? request->size : 0, hash);
	return add_header(headers, "x-amz-content-sha256", text_hex(&hex, hash, sizeof(hash))) &&
	       (!bucket->token || add_header(headers, "x-amz-security-token", bucket->token)) &&
	       (!request->bytes ||
	        (add_header(headers, "If-None-Match", "*") &&
	         add_header(headers, "Content-Type", "application/octet-stream")));
}

static void set_connection(struct answer *answer, int64_t deadline)
{
	const struct bucket *bucket = answer->bucket;
	CURL *curl = answer->curl;
	curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, bucket->signing);
	curl_easy_setopt(curl, CURLOPT_USERNAME, bucket->key_id);
	curl_easy_setopt(curl, CURLOPT_PASSWORD, bucket->secret);
	if (env_value("AWS_CA_BUNDLE"))
		curl_easy_setopt(curl, CURLOPT_CAINFO, env_value("AWS_CA_BUNDLE"));
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "jobfs/" JOBFS_VERSION);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)KIB);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
	if (deadline != NEVER)
		curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
		                 (long)MAX(clock_poll_timeout(deadline), 1));
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, bucket);
}

static bool set_request(struct answer *answer, const struct request *request,
                        const struct curl_slist *headers)
{
	const struct bucket_address *address = answer->bucket->address;
	CURL *curl = answer->curl;
	AUTO_BUFFER struct buffer url = { 0 };
	buffer_printf(&url, "%s/%s%s", address->endpoint, address->name,
	              request->query ? "?" : "/");
	if (request->query)
		buffer_printf(&url, "%s", request->query);
	else
		bucket_full_key(answer->bucket, request->key, &url);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
	curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
	curl_easy_setopt(curl, CURLOPT_RANGE, request->range);
	if (request->bytes) {
		curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)MIB);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->size);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->bytes);
	}
	answer->limit = request->method[0] == 'G' ? request->size : ERROR_BYTES_MAX;
	return !url.failed && curl_easy_setopt(curl, CURLOPT_URL, url.data) == CURLE_OK;
}

static void note_time(struct answer *answer)
{
	struct curl_header *date;
	time_t time =
		curl_easy_header(answer->curl, "Date", 0, CURLH_HEADER, -1, &date) == CURLHE_OK
			? curl_getdate(date->value, NULL)
			: -1;
	if (time > 0 && time < INT64_MAX / 2 / SECOND)
		answer->bucket->clock_offset = time * SECOND - clock_steady();
}

/* The rest of an error may quote the request, with its token. */
static int take_error(void *context, const char *path, const char *text, struct error *err)
{
	struct answer *answer = context;
	if (strcmp(path, "/Error/Code") == 0)
		(void)snprintf(answer->code, sizeof(answer->code), "%s", text);
	if (strcmp(path, "/Error/Message") == 0)
		(void)snprintf(answer->message, sizeof(answer->message), "%s", text);
	return 0;
}

static bool may_pass(const struct answer *answer)
{
	long status = answer->status;
	return (status >= 500 && status != 501) || status == 408 || status == 409 ||
	       status == 429 || strcmp(answer->code, "RequestTimeout") == 0;
}

/* -EAGAIN for what may pass. */
static int judge(struct answer *answer, const struct request *request, struct error *err)
{
	long status = answer->status;
	if (status / 100 == 2 || (status == 412 && request->bytes))
		return 0;
	IGNORE_RESULT(xml_read(&answer->body, take_error, answer, NULL));
	bool is_of_object =
		request->key && !request->bytes && strcmp(answer->code, "NoSuchBucket") != 0;
	if (status == 404 && is_of_object)
		return error_msg(err, ENOENT, "the bucket has no '%s'", request->key);
	if (status == 416)
		return error_msg(err, EBADMSG, "the bucket's '%s' is too short", request->key);
	bool is_barred = is_of_object && request->method[0] == 'G' &&
	                 (strcmp(answer->code, "AccessDenied") == 0 ||
	                  strcmp(answer->code, "InvalidObjectState") == 0);
	return error_msg(err,
	                 may_pass(answer) ? EAGAIN
	                 : is_barred      ? EACCES
	                                  : EHOSTUNREACH,
	                 "the bucket answered %s %s with %ld%s%s%s%s", request->method,
	                 request->key ?: "of a listing", status, *answer->code ? " " : "",
	                 answer->code, *answer->message ? ": " : "", answer->message);
}

static int try_once(struct bucket *bucket, const struct request *request,
                    const struct curl_slist *headers, struct buffer *out, struct error *err)
{
	char why[CURL_ERROR_SIZE] = "";
	CLEANUP(answer_free) struct answer answer = { bucket, borrow_connection(bucket) };
	if (!answer.curl || !set_request(&answer, request, headers))
		return error_oom(err);
	set_connection(&answer, request->deadline);
	curl_easy_setopt(answer.curl, CURLOPT_ERRORBUFFER, why);
	CURLcode code =
		bucket->is_interrupted ? CURLE_ABORTED_BY_CALLBACK : curl_easy_perform(answer.curl);
	curl_easy_getinfo(answer.curl, CURLINFO_RESPONSE_CODE, &answer.status);
	note_time(&answer);
	if (code == CURLE_ABORTED_BY_CALLBACK)
		return bucket_check_cancelled(bucket, err);
	if (answer.body.failed)
		return error_oom(err);
	bool is_cut = code == CURLE_WRITE_ERROR;
	if (code != CURLE_OK && !is_cut)
		return error_msg(err, code == CURLE_OPERATION_TIMEDOUT ? EHOSTUNREACH : EAGAIN,
		                 "the bucket can't be reached: %s",
		                 *why ? why : curl_easy_strerror(code));
	int rc = judge(&answer, request, err);
	if (rc == 0 && (is_cut || (request->range && answer.body.size != request->size)))
		return error_msg(err, EBADMSG, "the bucket's '%s' has the wrong size",
		                 request->key ?: "listing");
	if (rc == 0 && out && !buffer_append(out, answer.body.data, answer.body.size))
		return error_oom(err);
	return rc;
}

static int perform(struct bucket *bucket, const struct request *request, struct buffer *out,
                   struct error *err)
{
	if (!bucket->key_id || !bucket->secret)
		return error_msg(
			err, EHOSTUNREACH,
			"the bucket needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, which the "
			"daemon was started without");
	CLEANUP(free_headers) struct curl_slist *headers = NULL;
	if (!make_headers(bucket, request, &headers))
		return error_oom(err);
	int rc = try_once(bucket, request, headers, out, err);
	for (int64_t tries = 1; rc == -EAGAIN && tries < TRIES; tries++) {
		int64_t pause =
			FIRST_PAUSE * tries * tries / 2 + arc4random_uniform(FIRST_PAUSE / 2);
		if (clock_steady() + pause > request->deadline)
			break;
		nanosleep(&(struct timespec){ .tv_nsec = pause }, NULL);
		rc = try_once(bucket, request, headers, out, err);
	}
	return rc == -EAGAIN ? error_recode(err, EHOSTUNREACH) : rc;
}

int bucket_put(struct bucket *bucket, const char *key, const void *bytes, size_t size,
               struct error *err)
{
	struct request request = { "PUT", key, .bytes = bytes ?: "", .size = size,
		                   .deadline = NEVER };
	return perform(bucket, &request, NULL, err);
}

int bucket_get(struct bucket *bucket, const char *key, size_t limit, struct buffer *out,
               struct error *err)
{
	return perform(bucket, &(struct request){ "GET", key, .size = limit, .deadline = NEVER },
	               out, err);
}

int bucket_get_range(struct bucket *bucket, const char *key, uint64_t offset, size_t size,
                     int64_t deadline, struct buffer *out, struct error *err)
{
	char range[48];
	(void)snprintf(range, sizeof(range), "%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
	struct request request = { "GET", key, .size = size, .range = range, .deadline = deadline };
	return perform(bucket, &request, out, err);
}

int bucket_query(struct bucket *bucket, const char *query, size_t limit, struct buffer *out,
                 struct error *err)
{
	struct request request = { "GET", .query = query, .size = limit, .deadline = NEVER };
	return perform(bucket, &request, out, err);
}

int bucket_has(struct bucket *bucket, const char *key, struct error *err)
{
	int rc = perform(bucket, &(struct request){ "HEAD", key, .deadline = NEVER }, NULL, err);
	return rc == -ENOENT ? 0 : rc ?: 1;
}

int bucket_delete(struct bucket *bucket, const char *key, struct error *err)
{
	int rc = perform(bucket, &(struct request){ "DELETE", key, .deadline = NEVER }, NULL, err);
	return rc == -ENOENT ? 0 : rc;
}
