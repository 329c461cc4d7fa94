/* auth.c - authenticates a call by key, token or signed URL, and finds its sandbox. */
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/encoding.h"
#include "fs/base/units.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/sandboxes.h"
#include "runner/job/lifecycle/lifetime.h"

#define SANDBOX_API_PORT "49983"
#define SIGNATURE_VERSION "v1_"

enum {
	USER_NAME_MAX = 64
};

/* Finds a job by its token alone, since its other names aren't sandbox ids. */
static bool find_job(struct http_call *call, const char *tenant, const char *id,
                     struct catalog_entry *out_job)
{
	return jobs_find_for_tenant(call->jobs, tenant, id, out_job, NULL) == 0 &&
	       strcmp(out_job->token, id) == 0;
}

static int find_sandbox(struct http_call *call, const char *id, struct error *err)
{
	struct catalog_entry job;
	struct job_lifetime lifetime;
	if (!find_job(call, call->key.tenant, id, &job))
		return e2b_error_not_found(call, id, NULL, err);
	call->job = job;
	int rc = jobs_get_lifetime(call->jobs, &job, &lifetime, err);
	AUTO_JSON json_t *info =
		rc == 0 ? sandboxes_static_info(e2b_of(call)->sandboxes, &job) : NULL;
	AUTO_JOB struct job *unknown = rc == 0 && !info ? job_get(call->jobs, &job) : NULL;
	return unknown ? e2b_register_sandbox(call, unknown, &(struct e2b_register_params){ true },
	                                      err)
	               : rc;
}

int e2b_auth_by_key(struct http_call *call, struct error *err)
{
	const char *secret = http_call_header(call, "X-API-Key");
	if (!secret)
		return http_call_fail(call, 401, err,
		                      "send a key in X-API-Key, as the SDK does with $E2B_API_KEY; "
		                      "'jobfs key create' makes one");
	int rc = http_call_authenticate(call, jobs_check_key, secret, err);
	const char *id = http_call_parameter(call, "sandbox");
	return rc < 0 || !id ? rc : find_sandbox(call, id, err);
}

static bool is_same_secret(const char *ours, const char *theirs)
{
	return strlen(ours) == strlen(theirs) && CRYPTO_memcmp(ours, theirs, strlen(ours)) == 0;
}

static int accept_token(struct http_call *call, const struct e2b_token *token, struct error *err)
{
	struct job_lifetime lifetime;
	int rc = http_call_authenticate(call, jobs_check_key_id, token->key_id, err);
	if (rc < 0)
		return rc;
	call->job = token->job;
	rc = jobs_get_lifetime(call->jobs, &call->job, &lifetime, err);
	return rc == 0 && lifetime.is_paused ? error_msg(err, ESRCH, "the sandbox is paused") : rc;
}

/* Explains why a token is refused. Tokens are forgotten when their sandbox ends, so the key id at a
 * token's start is proof enough to be told how the sandbox ended. */
static int refuse_token(struct http_call *call, const char *id, const char *token,
                        struct error *err)
{
	char key_id[KEY_ID_SIZE];
	(void)snprintf(key_id, sizeof(key_id), "%s", token);
	struct api_key key;
	struct catalog_entry job;
	struct job_lifetime lifetime;
	struct error why;
	int rc = jobs_check_key_id(call->jobs, key_id, &key, &why);
	if (rc < 0 && rc != -EKEYREJECTED)
		return http_call_fail(call, 401, err, "%s", why.text);
	if (rc == 0 && !find_job(call, key.tenant, id, &job))
		return e2b_error_not_found(call, id, NULL, err);
	if (rc == 0 && jobs_get_lifetime(call->jobs, &job, &lifetime, NULL) < 0)
		return e2b_error_not_found(call, id, &job, err);
	return http_call_fail(call, 401, err, "X-Access-Token: isn't a token of that sandbox");
}

int e2b_auth_by_token(struct http_call *call, struct error *err)
{
	const char *id = http_call_header(call, "E2b-Sandbox-Id");
	const char *given = http_call_header(call, "X-Access-Token");
	const char *port = http_call_header(call, "E2b-Sandbox-Port");
	if (!id || !given)
		return http_call_fail(call, 401, err,
		                      "send a sandbox's id in E2b-Sandbox-Id, and its token in "
		                      "X-Access-Token");
	if (port && strcmp(port, SANDBOX_API_PORT) != 0)
		return error_msg(err, EINVAL, "E2b-Sandbox-Port: must be " SANDBOX_API_PORT);
	AUTO_BUFFER struct buffer tokens = { 0 };
	sandboxes_tokens(e2b_of(call)->sandboxes, id, &tokens);
	BUFFER_EACH (const struct e2b_token, token, &tokens)
		if (is_same_secret(token->text, given))
			return accept_token(call, token, err);
	return tokens.failed ? error_oom(err) : refuse_token(call, id, given, err);
}

int e2b_find_traffic_key(struct http_call *call, char out_key_id[KEY_ID_SIZE], struct error *err)
{
	const char *given = http_call_header(call, TRAFFIC_TOKEN_HEADER) ?: "";
	AUTO_BUFFER struct buffer tokens = { 0 };
	sandboxes_tokens(e2b_of(call)->sandboxes, call->job.token, &tokens);
	BUFFER_EACH (const struct e2b_token, token, &tokens) {
		if (is_same_secret(token->traffic, given)) {
			memcpy(out_key_id, token->key_id, KEY_ID_SIZE);
			return 0;
		}
	}
	return tokens.failed ? error_oom(err)
	                     : error_msg(err, EACCES, TRAFFIC_TOKEN_HEADER ": %s",
	                                 *given ? "isn't a token of this sandbox" : "is missing");
}

struct signed_url {
	const char *path, *operation, *user, *expiry, *signature;
};

static bool has_signed(const struct e2b_token *token, const struct signed_url *url)
{
	AUTO_BUFFER struct buffer text = { 0 }, signature = { 0 };
	unsigned char digest[SHA256_DIGEST_LENGTH];
	if (!buffer_printf(&text, "%s:%s:%s:%s%s%s", url->path, url->operation, url->user,
	                   token->text, url->expiry ? ":" : "", url->expiry ?: ""))
		return false;
	SHA256((const unsigned char *)text.data, text.size, digest);
	buffer_printf(&signature, SIGNATURE_VERSION);
	base64_encode(&signature, (const char *)digest, sizeof(digest));
	if (signature.failed)
		return false;
	signature.data[strcspn(signature.data, "=")] = '\0';
	return is_same_secret(signature.data, url->signature);
}

static int check_signed_url(struct http_call *call, const struct signed_url *url, struct error *err)
{
	uint64_t expiry;
	if (strlen(url->path) >= PATH_MAX || strlen(url->user) > USER_NAME_MAX)
		return error_msg(err, ENAMETOOLONG, "path or username: is too long");
	if (!url->expiry)
		return 0;
	if (count_parse(url->expiry, &expiry, NULL) < 0)
		return error_msg(err, EINVAL, "signature_expiration: must be seconds since 1970");
	if (expiry < (uint64_t)(clock_wall() / SECOND))
		return http_call_fail(call, 401, err, "signature is already expired");
	return 0;
}

/* A signed URL names no sandbox, so every token is tried. */
int e2b_auth_by_token_or_signature(struct http_call *call, struct error *err)
{
	struct signed_url url = {
		.path = http_call_query(call, "path", 0) ?: "",
		.operation = strcmp(http_call_method(call), "POST") == 0 ? "write" : "read",
		.user = http_call_query(call, "username", 0) ?: "",
		.expiry = http_call_query(call, "signature_expiration", 0),
		.signature = http_call_query(call, "signature", 0),
	};
	if (!url.signature || http_call_header(call, "X-Access-Token"))
		return e2b_auth_by_token(call, err);
	int rc = check_signed_url(call, &url, err);
	if (rc < 0)
		return rc;
	AUTO_BUFFER struct buffer tokens = { 0 };
	sandboxes_tokens(e2b_of(call)->sandboxes, NULL, &tokens);
	BUFFER_EACH (const struct e2b_token, token, &tokens)
		if (has_signed(token, &url))
			return accept_token(call, token, err);
	return http_call_fail(
		call, 401, err,
		"signature: fits no sandbox that runs. The files of one that has ended "
		"are at /v1/jobs/ID/artifacts");
}
