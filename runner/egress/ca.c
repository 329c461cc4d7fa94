/* ca.c - a job's own certificate authority, which signs a certificate for each inspected host.
 *
 * The certificates have all that RFC 5280 asks for, key identifiers and usages included, because
 * strict verifiers (Python's since 3.13, rustls, Go's) refuse those that don't.
 */
#include "runner/egress/tls.h"

#include <arpa/inet.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/encoding.h"
#include "fs/base/lock.h"

/* ca_files.h has a hash of the subject. */
#define CA_NAME "jobfs egress proxy of one job"

enum {
	DAYS_BEFORE = 1,   /* the clock may be set back while the job runs */
	DAYS_AFTER = 3650, /* the key ends with the job, however long that takes */
	SERIAL_BITS = 127,
	LEAF_CACHE_SIZE = 64,
};

struct ca_leaf {
	char *host;
	X509 *certificate;
};

struct ca {
	EVP_PKEY *key;
	X509 *certificate;
	json_t *description;
	EVP_PKEY *leaf_key; /* one for all hosts */

	MUTEX(RANK_EGRESS_CA) lock; /* guards `leaves` and `oldest` */
	struct ca_leaf leaves[LEAF_CACHE_SIZE];
	size_t oldest;
};

struct ca_extension {
	int nid;
	const char *value;
};

static const struct ca_extension ca_extensions[] = {
	{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
	{ NID_key_usage, "critical,keyCertSign,cRLSign" },
	{ NID_subject_key_identifier, "hash" },
	{ 0 },
};

static const struct ca_extension leaf_extensions[] = {
	{ NID_basic_constraints, "critical,CA:FALSE" },
	{ NID_key_usage, "critical,digitalSignature" },
	{ NID_ext_key_usage, "serverAuth" },
	{ NID_subject_key_identifier, "hash" },
	{ NID_authority_key_identifier, "keyid:always" },
	{ 0 },
};

static bool add_to_subject(X509 *certificate, int nid, const char *text)
{
	return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, MBSTRING_UTF8,
	                                  (const unsigned char *)text, -1, -1, 0);
}

static bool set_serial(X509 *certificate)
{
	BIGNUM *serial = BN_new();
	bool done = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
	            BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));
	BN_free(serial);
	return done;
}

static bool set_basic_fields(X509 *certificate, const char *name, EVP_PKEY *key)
{
	return X509_set_version(certificate, X509_VERSION_3) && set_serial(certificate) &&
	       X509_time_adj_ex(X509_getm_notBefore(certificate), -DAYS_BEFORE, 0, NULL) &&
	       X509_time_adj_ex(X509_getm_notAfter(certificate), DAYS_AFTER, 0, NULL) &&
	       add_to_subject(certificate, NID_organizationName, "jobfs") &&
	       (strlen(name) > ub_common_name ||
	        add_to_subject(certificate, NID_commonName, name)) &&
	       X509_set_pubkey(certificate, key);
}

static bool sign(const struct ca *ca, X509 *certificate, const struct ca_extension *extensions)
{
	X509V3_CTX context;
	X509V3_set_ctx(&context, ca->certificate, certificate, NULL, NULL, 0);
	for (const struct ca_extension *each = extensions; each->nid; each++) {
		X509_EXTENSION *made = X509V3_EXT_nconf_nid(NULL, &context, each->nid, each->value);
		bool added = made && X509_add_ext(certificate, made, -1);
		X509_EXTENSION_free(made);
		if (!added)
			return false;
	}
	return X509_set_issuer_name(certificate, X509_get_subject_name(ca->certificate)) &&
	       X509_sign(certificate, ca->key, EVP_sha256()) > 0;
}

/* Adds the subjectAltName. It isn't built from an extension's text form, in which a comma would
 * start another name. */
static bool set_alt_name(X509 *certificate, const char *host)
{
	struct in6_addr address;
	bool numeric =
		inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
	GENERAL_NAME *name =
		a2i_GENERAL_NAME(NULL, NULL, NULL, numeric ? GEN_IPADD : GEN_DNS, host, 0);
	GENERAL_NAMES *names = GENERAL_NAMES_new();
	bool done = name && names && sk_GENERAL_NAME_push(names, name) > 0 &&
	            X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1;
	sk_GENERAL_NAME_free(names);
	GENERAL_NAME_free(name);
	return done;
}

static char *as_pem(X509 *certificate)
{
	BIO *memory = BIO_new(BIO_s_mem());
	char *pem = NULL;
	if (memory && PEM_write_bio_X509(memory, certificate)) {
		char *bytes;
		long size = BIO_get_mem_data(memory, &bytes);
		pem = strndup(bytes, (size_t)size);
	}
	BIO_free(memory);
	return pem;
}

/* Consumes `der`, of which an i2d function returned the `size`. */
static json_t *as_base64(unsigned char *der, int size)
{
	AUTO_BUFFER struct buffer text = { 0 };
	if (size > 0)
		base64_encode(&text, (const char *)der, (size_t)size);
	OPENSSL_free(der);
	return text.failed ? NULL : json_string(text.data);
}

static json_t *describe(X509 *certificate)
{
	AUTO_FREE char *pem = as_pem(certificate);
	unsigned char *subject = NULL, *serial = NULL;
	int subject_size = i2d_X509_NAME(X509_get_subject_name(certificate), &subject);
	int serial_size = i2d_ASN1_INTEGER(X509_get_serialNumber(certificate), &serial);
	return json_pack("{s:o, s:o, s:s}", "ca_subject", as_base64(subject, subject_size),
	                 "ca_serial", as_base64(serial, serial_size), "ca", pem);
}

int ca_create(struct ca **out_ca, struct error *err)
{
	AUTO_FREE struct ca *ca = malloc(sizeof(*ca));
	if (!ca)
		return error_oom(err);
	*ca = (struct ca){
		.key = EVP_EC_gen("P-256"),
		.leaf_key = EVP_EC_gen("P-256"),
		.certificate = X509_new(),
	};
	if (ca->key && ca->leaf_key && ca->certificate &&
	    set_basic_fields(ca->certificate, CA_NAME, ca->key) &&
	    sign(ca, ca->certificate, ca_extensions))
		ca->description = describe(ca->certificate);
	if (!ca->description) {
		EVP_PKEY_free(ca->key);
		EVP_PKEY_free(ca->leaf_key);
		X509_free(ca->certificate);
		return error_msg(err, EIO, "OpenSSL can't make the job's CA");
	}
	*out_ca = TAKE(ca);
	return 0;
}

json_t *ca_description(const struct ca *ca)
{
	return ca->description;
}

static void leaf_free(struct ca_leaf *leaf)
{
	free(leaf->host);
	X509_free(leaf->certificate);
}

/* Finds the host's certificate in the cache, or makes it. The result is valid while the lock is
 * held. */
static X509 *find_or_make_leaf(struct ca *ca, const char *host)
{
	ASSERT_HELD(&ca->lock);
	for (size_t i = 0; i < LEAF_CACHE_SIZE && ca->leaves[i].host; i++)
		if (strcmp(ca->leaves[i].host, host) == 0)
			return ca->leaves[i].certificate;

	struct ca_leaf leaf = { strdup(host), X509_new() };
	if (!leaf.host || !leaf.certificate ||
	    !set_basic_fields(leaf.certificate, host, ca->leaf_key) ||
	    !set_alt_name(leaf.certificate, host) || !sign(ca, leaf.certificate, leaf_extensions)) {
		leaf_free(&leaf);
		return NULL;
	}
	leaf_free(&ca->leaves[ca->oldest]);
	ca->leaves[ca->oldest] = leaf;
	ca->oldest = (ca->oldest + 1) % LEAF_CACHE_SIZE;
	return leaf.certificate;
}

bool ca_issue_certificate(struct ca *ca, const char *host, SSL *session)
{
	HOLD(&ca->lock);
	X509 *leaf = find_or_make_leaf(ca, host);
	return leaf && SSL_use_cert_and_key(session, leaf, ca->leaf_key, NULL, 1) == 1;
}
