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

	MUTEX(RANK_BUCKET) lock; /* Guards the fields below. */
	CURL *idle[IDLE_CONNECTIONS];
	size_t idle_count;
};

struct bucket_request {
	const char *method, *key, *query;
	const void *bytes; /* of a PUT */
	size_t size;       /* of `bytes`, or the most that the response may have */
	const char *range;
	int64_t deadline;
};

struct bucket_response {
	struct bucket *bucket;
	CURL *curl;
	size_t limit;
	long status;
	struct buffer body;
	char code[64], message[256]; /* from the body of an S3 error */
};

static const char *region_of(const struct bucket_address *address)
{
	if (address->region)
		return address->region;
	const char *region = env_value("AWS_REGION") ?: env_value("AWS_DEFAULT_REGION");
	return region ?: "us-east-1";
}

int bucket_open(const struct bucket_address *address, struct bucket **out_bucket, struct error *err)
{
	const char *region = region_of(address);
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

static CURL *acquire_connection(struct bucket *bucket)
{
	HOLD(&bucket->lock);
	return bucket->idle_count > 0 ? bucket->idle[--bucket->idle_count] : curl_easy_init();
}

static void response_free(struct bucket_response *response)
{
	struct bucket *bucket = response->bucket;
	buffer_free(&response->body);
	if (!response->curl)
		return;
	curl_easy_reset(response->curl);
	HOLD(&bucket->lock);
	if (bucket->idle_count < IDLE_CONNECTIONS)
		bucket->idle[bucket->idle_count++] = response->curl;
	else
		curl_easy_cleanup(response->curl);
}

static size_t on_body(const char *bytes, size_t one, size_t size, void *argument)
{
	struct bucket_response *response = argument;
	curl_easy_getinfo(response->curl, CURLINFO_RESPONSE_CODE, &response->status);
	size_t limit = response->status / 100 == 2 ? response->limit : ERROR_BYTES_MAX;
	if (response->body.size + size > limit)
		return 0;
	return buffer_append(&response->body, bytes, size) ? size : 0;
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
	if (!buffer_printf(&line, "%s: %s", name, value))
		return false;
	struct curl_slist *longer = curl_slist_append(*headers, line.data);
	*headers = longer ?: *headers;
	return longer;
}

static bool make_headers(const struct bucket *bucket, const struct bucket_request *request,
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

static void set_connection(struct bucket_response *response, int64_t deadline)
{
	const struct bucket *bucket = response->bucket;
	CURL *curl = response->curl;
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
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, response);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, bucket);
}

static bool set_request(struct bucket_response *response, const struct bucket_request *request,
                        const struct curl_slist *headers)
{
	const struct bucket_address *address = response->bucket->address;
	CURL *curl = response->curl;
	AUTO_BUFFER struct buffer url = { 0 };
	buffer_printf(&url, "%s/%s%s", address->endpoint, address->name,
	              request->query ? "?" : "/");
	if (request->query)
		buffer_printf(&url, "%s", request->query);
	else
		bucket_full_key(response->bucket, request->key, &url);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
	curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
	curl_easy_setopt(curl, CURLOPT_RANGE, request->range);
	if (request->bytes) {
		curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)MIB);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->size);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->bytes);
	}
	response->limit = request->method[0] == 'G' ? request->size : ERROR_BYTES_MAX;
	return !url.failed && curl_easy_setopt(curl, CURLOPT_URL, url.data) == CURLE_OK;
}

static void update_clock_offset(struct bucket_response *response)
{
	struct curl_header *date;
	if (curl_easy_header(response->curl, "Date", 0, CURLH_HEADER, -1, &date) != CURLHE_OK)
		return;
	time_t time = curl_getdate(date->value, NULL);
	if (time > 0 && time < INT64_MAX / 2 / SECOND)
		response->bucket->clock_offset = time * SECOND - clock_steady();
}

/* Keeps only the code and the message, since the rest of an error may quote the request with its
 * token. */
static int parse_error_element(void *context, const char *path, const char *text, struct error *err)
{
	struct bucket_response *response = context;
	if (strcmp(path, "/Error/Code") == 0)
		(void)snprintf(response->code, sizeof(response->code), "%s", text);
	if (strcmp(path, "/Error/Message") == 0)
		(void)snprintf(response->message, sizeof(response->message), "%s", text);
	return 0;
}

static bool is_transient(const struct bucket_response *response)
{
	long status = response->status;
	return (status >= 500 && status != 501) || status == 408 || status == 409 ||
	       status == 429 || strcmp(response->code, "RequestTimeout") == 0;
}

/* Turns the response's status into an errno, which is -EAGAIN for a transient failure. */
static int check_response(struct bucket_response *response, const struct bucket_request *request,
                          struct error *err)
{
	long status = response->status;
	if (status / 100 == 2 || (status == 412 && request->bytes))
		return 0;
	IGNORE_RESULT(xml_read(&response->body, parse_error_element, response, NULL));
	bool is_of_object =
		request->key && !request->bytes && strcmp(response->code, "NoSuchBucket") != 0;
	if (status == 404 && is_of_object)
		return error_msg(err, ENOENT, "the bucket has no '%s'", request->key);
	if (status == 416)
		return error_msg(err, EBADMSG, "the bucket's '%s' is too short", request->key);
	bool is_denied = is_of_object && request->method[0] == 'G' &&
	                 (strcmp(response->code, "AccessDenied") == 0 ||
	                  strcmp(response->code, "InvalidObjectState") == 0);
	int code = is_denied ? EACCES : EHOSTUNREACH;
	return error_msg(err, is_transient(response) ? EAGAIN : code,
	                 "the bucket answered %s %s with %ld%s%s%s%s", request->method,
	                 request->key ?: "of a listing", status, *response->code ? " " : "",
	                 response->code, *response->message ? ": " : "", response->message);
}

static int try_once(struct bucket *bucket, const struct bucket_request *request,
                    const struct curl_slist *headers, struct buffer *out, struct error *err)
{
	char why[CURL_ERROR_SIZE] = "";
	CLEANUP(response_free)
	struct bucket_response response = { bucket, acquire_connection(bucket) };
	if (!response.curl || !set_request(&response, request, headers))
		return error_oom(err);
	set_connection(&response, request->deadline);
	curl_easy_setopt(response.curl, CURLOPT_ERRORBUFFER, why);
	CURLcode code = bucket->is_interrupted ? CURLE_ABORTED_BY_CALLBACK
	                                       : curl_easy_perform(response.curl);
	curl_easy_getinfo(response.curl, CURLINFO_RESPONSE_CODE, &response.status);
	update_clock_offset(&response);
	if (code == CURLE_ABORTED_BY_CALLBACK)
		return bucket_check_cancelled(bucket, err);
	if (response.body.failed)
		return error_oom(err);
	bool is_truncated = code == CURLE_WRITE_ERROR;
	if (code != CURLE_OK && !is_truncated)
		return error_msg(err, code == CURLE_OPERATION_TIMEDOUT ? EHOSTUNREACH : EAGAIN,
		                 "the bucket can't be reached: %s",
		                 *why ? why : curl_easy_strerror(code));
	int rc = check_response(&response, request, err);
	if (rc < 0)
		return rc;
	if (is_truncated || (request->range && response.body.size != request->size))
		return error_msg(err, EBADMSG, "the bucket's '%s' has the wrong size",
		                 request->key ?: "listing");
	if (out && !buffer_append(out, response.body.data, response.body.size))
		return error_oom(err);
	return 0;
}

static int perform(struct bucket *bucket, const struct bucket_request *request, struct buffer *out,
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
	struct bucket_request request = { "PUT", key, .bytes = bytes ?: "", .size = size,
		                          .deadline = NEVER };
	return perform(bucket, &request, NULL, err);
}

int bucket_get(struct bucket *bucket, const char *key, size_t limit, struct buffer *out,
               struct error *err)
{
	return perform(bucket,
	               &(struct bucket_request){ "GET", key, .size = limit, .deadline = NEVER },
	               out, err);
}

int bucket_get_range(struct bucket *bucket, const char *key, uint64_t offset, size_t size,
                     int64_t deadline, struct buffer *out, struct error *err)
{
	char range[48];
	(void)snprintf(range, sizeof(range), "%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
	struct bucket_request request = { "GET", key, .size = size, .range = range,
		                          .deadline = deadline };
	return perform(bucket, &request, out, err);
}

int bucket_query(struct bucket *bucket, const char *query, size_t limit, struct buffer *out,
                 struct error *err)
{
	struct bucket_request request = { "GET", .query = query, .size = limit, .deadline = NEVER };
	return perform(bucket, &request, out, err);
}

int bucket_has(struct bucket *bucket, const char *key, struct error *err)
{
	int rc = perform(bucket, &(struct bucket_request){ "HEAD", key, .deadline = NEVER }, NULL,
	                 err);
	if (rc == -ENOENT)
		return 0;
	return rc ?: 1;
}

int bucket_delete(struct bucket *bucket, const char *key, struct error *err)
{
	int rc = perform(bucket, &(struct bucket_request){ "DELETE", key, .deadline = NEVER }, NULL,
	                 err);
	return rc == -ENOENT ? 0 : rc;
}
