/* listen_address.c - checks of a listener's address and TLS certificate. */
#include "runner/service/settings.h"

#include <openssl/pem.h>
#include <string.h>

#include "fs/base/units.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

int listen_address_parse(const char *text, struct listen_address *out_address, struct error *err)
{
	const char *colon = strrchr(text, ':'), *host = text;
	size_t size = colon ? (size_t)(colon - text) : 0;
	bool is_bracketed = size > 2 && text[0] == '[' && text[size - 1] == ']';
	if (is_bracketed) {
		host++;
		size -= 2;
	}
	uint64_t port;
	if (count_parse(colon ? colon + 1 : text, &port, NULL) < 0 || port > UINT16_MAX ||
	    size >= sizeof(out_address->host) ||
	    strspn(host, is_bracketed ? HOST_CHARACTERS ":" : HOST_CHARACTERS) < size)
		return error_msg(err, EINVAL,
		                 "'%.100s' isn't HOST:PORT, such as " DEFAULT_LISTEN
		                 " or [::1]:8750, with a port up to 65535",
		                 text);
	(void)snprintf(out_address->host, sizeof(out_address->host), "%.*s", size ? (int)size : -1,
	               size ? host : "127.0.0.1");
	(void)snprintf(out_address->port, sizeof(out_address->port), "%u", (uint16_t)port);
	return 0;
}

int tls_pair_check(const char *certificate_text, const char *key_text, struct error *err)
{
	static char no_password[] = ""; /* or OpenSSL would ask a terminal for one */
	BIO *certificates = BIO_new_mem_buf(certificate_text, -1);
	BIO *keys = BIO_new_mem_buf(key_text, -1);
	X509 *certificate = PEM_read_bio_X509(certificates, NULL, NULL, no_password);
	EVP_PKEY *key = PEM_read_bio_PrivateKey(keys, NULL, NULL, no_password);
	const char *fault = NULL;
	if (!certificate)
		fault = "the TLS certificate's file has no certificate in PEM form";
	else if (!key)
		fault = "the TLS key's file has no private key in PEM form without a password";
	else if (X509_check_private_key(certificate, key) != 1)
		fault = "the TLS key isn't that of the first certificate";
	EVP_PKEY_free(key);
	X509_free(certificate);
	BIO_free(keys);
	BIO_free(certificates);
	return fault ? error_msg(err, EINVAL, "%s", fault) : 0;
}
