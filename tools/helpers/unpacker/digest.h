/* digest.h - OCI's digests, such as "sha256:" and 64 hex digits. */
#pragma once

#include <openssl/evp.h>

#include "fs/base/error.h"

struct oci_digest {
	char text[sizeof("sha512:") + 2 * (size_t)EVP_MAX_MD_SIZE]; /* "" for none */
};

/* Fails unless `text`, which may be NULL, is a SHA-256 or SHA-512 digest. */
MUST_CHECK int oci_digest_parse(const char *text, struct oci_digest *out_digest, struct error *err);

/* Starts a hash with the algorithm of the digest `like`, or with SHA-256 if that is NULL. Feed it
 * with EVP_DigestUpdate(), and free it with EVP_MD_CTX_free(). NULL for no memory. */
EVP_MD_CTX *oci_digest_start(const struct oci_digest *like);
struct oci_digest oci_digest_finish(EVP_MD_CTX *hash);

/* The digest of some bytes, or none for no memory. */
struct oci_digest oci_digest_of(const struct oci_digest *like, const void *bytes, size_t size);

/* The path of that blob in an OCI layout. */
struct blob_path {
	char text[sizeof("blobs/") + sizeof(struct oci_digest)];
};

struct blob_path oci_digest_path(const struct oci_digest *digest);

/* How an error ends if its cause is a damaged source. */
#define FETCH_AGAIN ": download or save the image again"
