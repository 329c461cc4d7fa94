#include "runner/job/network/ca_stores.h"

#include <arpa/inet.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#include "fs/base/json.h"
#include "runner/job/network/egress.h"
#include "runner/sandbox/common/ca_files.h"

#define JKS_MAGIC 0xfeedfeed

enum {
	JKS_VERSION = 2,
	JKS_TRUSTED_CERTIFICATE = 2,
};

/* What precedes a JKS file's bytes in its checksum: the usual password in UTF-16, and a constant.
 */
static const char jks_salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";

static const char firefox_policy[] =
	"{\"policies\": {\"Certificates\": {\"Install\": [\"" CA_FILE(CA_FILE_ALONE) "\"]}}}\n";

/* NSS adds the entry of its own module, which opens the user's database, if the list lacks it. */
static const char nss_modules[] =
	"library=libsoftokn3.so\n"
	"name=jobfs\n"
	"parameters=configdir='sql:" CA_STORES_PATH "' tokenDescription='jobfs' flags=readOnly\n\n";

/* Moves `*pem` past its first certificate, or returns false if it has none. `base64` gets the body,
 * with no white space. */
static bool next_certificate(const char **pem, struct buffer *base64)
{
	const char *start = strstr(*pem, PEM_BEGIN);
	if (!start)
		return false;
	buffer_consume(base64, base64->size);
	const char *at = start + strlen(PEM_BEGIN);
	while (*at && *at != '-') {
		size_t size = strcspn(at, "- \t\r\n");
		buffer_append(base64, at, size);
		at += size + strspn(at + size, " \t\r\n");
	}
	*pem = at;
	return true;
}

/* Decodes into an empty buffer in one call, since base64_decode() is slow for a whole bundle. */
static bool decode_der(struct buffer *der, const char *base64)
{
	size_t length = strlen(base64);
	if (!buffer_reserve(der, length + 1))
		return false;
	int size = EVP_DecodeBlock((unsigned char *)der->data, (const unsigned char *)base64,
	                           (int)length);
	size -= (int)(length - strcspn(base64, "="));
	der->size = (size_t)MAX(size, 0);
	return size > 0;
}

static void jks_add_number(struct buffer *out, size_t number)
{
	buffer_append(out, &(uint32_t){ htonl((uint32_t)number) }, sizeof(uint32_t));
}

static void jks_add_text(struct buffer *out, const char *text)
{
	buffer_append(out, &(uint16_t){ htons((uint16_t)strlen(text)) }, sizeof(uint16_t));
	buffer_append(out, text, strlen(text));
}

static void jks_add_certificate(struct buffer *out, size_t index, const struct buffer *der)
{
	char alias[24];
	(void)snprintf(alias, sizeof(alias), "%zu", index);
	jks_add_number(out, JKS_TRUSTED_CERTIFICATE);
	jks_add_text(out, alias);
	buffer_append(out, &(uint64_t){ 0 }, sizeof(uint64_t)); /* when it was added */
	jks_add_text(out, "X.509");
	jks_add_number(out, der->size);
	buffer_append(out, der->data, der->size);
}

/* JKS is the format that every version of Java reads. */
static void jks_encode(struct buffer *out, const char *pem)
{
	AUTO_BUFFER struct buffer base64 = { 0 }, entries = { 0 };
	size_t count = 0;
	while (next_certificate(&pem, &base64)) {
		AUTO_BUFFER struct buffer der = { 0 };
		if (decode_der(&der, buffer_text(&base64)))
			jks_add_certificate(&entries, count++, &der);
		out->failed |= der.failed;
	}
	out->failed |= base64.failed || entries.failed;
	buffer_append(out, jks_salt, sizeof(jks_salt) - 1);
	jks_add_number(out, JKS_MAGIC);
	jks_add_number(out, JKS_VERSION);
	jks_add_number(out, count);
	if (!buffer_append(out, entries.data, entries.size))
		return;
	unsigned char checksum[SHA_DIGEST_LENGTH];
	SHA1((const unsigned char *)out->data, out->size, checksum);
	buffer_consume(out, sizeof(jks_salt) - 1);
	buffer_append(out, checksum, sizeof(checksum));
}

static void add_bytes(struct buffer *out, const char *name, const char *bytes, size_t size)
{
	struct ca_file_header header = { .size = (uint32_t)size };
	(void)snprintf(header.name, sizeof(header.name), "%s", name);
	buffer_append(out, &header, sizeof(header));
	buffer_append(out, bytes, size);
}

static void add_text(struct buffer *out, const char *name, const char *text)
{
	add_bytes(out, name, text, strlen(text));
}

static void add_buffer(struct buffer *out, const char *name, const struct buffer *content)
{
	out->failed |= content->failed;
	add_bytes(out, name, content->data, content->size);
}

static void add_nss_database(struct buffer *out, const char *base64, const json_t *ready)
{
	AUTO_BUFFER struct buffer whole = { 0 }, subject = { 0 }, serial = { 0 }, database = { 0 };
	if (!decode_der(&whole, base64) ||
	    !decode_der(&subject, json_get_text_or_empty(ready, "ca_subject")) ||
	    !decode_der(&serial, json_get_text_or_empty(ready, "ca_serial")))
		return;
	nss_database_encode(&database, &(struct nss_certificate){ whole, subject, serial });
	add_buffer(out, "cert9.db", &database);
	add_buffer(out, "key4.db", &database);
	add_text(out, CA_FILE_NSS_MODULES, nss_modules);
}

void ca_stores_encode(struct buffer *out, const struct buffer *bundle, const json_t *ready)
{
	AUTO_BUFFER struct buffer java = { 0 }, base64 = { 0 }, chromium = { 0 };
	add_buffer(out, CA_FILE_BUNDLE, bundle);
	jks_encode(&java, buffer_text(bundle));
	add_buffer(out, CA_FILE_JAVA, &java);

	const char *own = json_get_text_or_empty(ready, "ca");
	add_text(out, CA_FILE_ALONE, own);
	next_certificate(&own, &base64);
	buffer_printf(&chromium, "{\"CACertificates\": [\"%s\"]}\n", buffer_text(&base64));
	add_buffer(out, CA_FILE_CHROMIUM, &chromium);
	add_text(out, CA_FILE_FIREFOX, firefox_policy);
	add_nss_database(out, buffer_text(&base64), ready);
	out->failed |= base64.failed;
}
