#include "tools/helpers/unpacker/digest.h"

#include <stdio.h>
#include <string.h>

#include "fs/base/text.h"

#define PREFIX_SIZE strlen("sha256:")

static const EVP_MD *find_algorithm(const char *text)
{
	if (text_starts(text, "sha256:"))
		return EVP_sha256();
	return text_starts(text, "sha512:") ? EVP_sha512() : NULL;
}

int oci_digest_parse(const char *text, struct oci_digest *out_digest, struct error *err)
{
	const EVP_MD *algorithm = text ? find_algorithm(text) : NULL;
	size_t digits = algorithm ? 2 * (size_t)EVP_MD_get_size(algorithm) : 0;
	if (!algorithm || strspn(text + PREFIX_SIZE, "0123456789abcdef") != digits ||
	    text[PREFIX_SIZE + digits])
		return error_msg(err, EINVAL, "'%.140s' is no sha256 or sha512 digest" FETCH_AGAIN,
		                 text ?: "");
	memcpy(out_digest->text, text, strlen(text) + 1);
	return 0;
}

EVP_MD_CTX *oci_digest_start(const struct oci_digest *like)
{
	const EVP_MD *algorithm = like ? find_algorithm(like->text) : NULL;
	EVP_MD_CTX *hash = EVP_MD_CTX_new();
	if (hash && EVP_DigestInit_ex(hash, algorithm ?: EVP_sha256(), NULL))
		return hash;
	EVP_MD_CTX_free(hash);
	return NULL;
}

struct oci_digest oci_digest_finish(EVP_MD_CTX *hash)
{
	unsigned char bytes[EVP_MAX_MD_SIZE];
	unsigned size;
	struct oci_digest digest = { 0 };
	AUTO_BUFFER struct buffer hex = { 0 };
	if (EVP_DigestFinal_ex(hash, bytes, &size))
		(void)snprintf(digest.text, sizeof(digest.text), "sha%u:%s", size * 8,
		               text_hex(&hex, bytes, size));
	return digest;
}

struct oci_digest oci_digest_of(const struct oci_digest *like, const void *bytes, size_t size)
{
	struct oci_digest digest = { 0 };
	EVP_MD_CTX *hash = oci_digest_start(like);
	if (hash && EVP_DigestUpdate(hash, bytes, size))
		digest = oci_digest_finish(hash);
	EVP_MD_CTX_free(hash);
	return digest;
}

struct blob_path oci_digest_path(const struct oci_digest *digest)
{
	struct blob_path path;
	(void)snprintf(path.text, sizeof(path.text), "blobs/%s", digest->text);
	char *colon = strchr(path.text, ':');
	if (colon)
		*colon = '/';
	return path;
}
